// The user's cache folder, $XDG_CACHE_HOME/irc or ~/.cache/irc. Nothing in it is needed: what is
// missing, damaged or cannot be written is made again.
#ifndef IRC_RUNTIME_BASE_CACHE_FOLDER_H
#define IRC_RUNTIME_BASE_CACHE_FOLDER_H

#include "runtime/base/file.h"
#include "runtime/base/text.h"

// Appends the path of an entry, and makes the folder. Returns false when there is no such folder,
// or IRC_NO_CACHE is set in the environment.
bool irc_cache_path(const char *name, irc_text *path);

// Entries with a checksum. Loading gives no data unless the entry is there and whole.
irc_bytes irc_cache_load(const char *name, irc_store *store);
void irc_cache_save(const char *name, irc_bytes contents);

// The bytes that the folder may hold: IRC_CACHE_MB megabytes, or 4,096 if that is not set.
size_t irc_cache_limit(void);

// Removes the entries that have gone longest unused, until `room` more bytes fit. Tuning results,
// which are small and slow to make again, stay.
void irc_cache_trim(size_t room);

#endif
