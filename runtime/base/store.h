// Large memory: tensor data and mapped files, owned together and freed in one go.
#ifndef IRC_RUNTIME_BASE_STORE_H
#define IRC_RUNTIME_BASE_STORE_H

#include "runtime/base/memory.h"

enum { IRC_ALIGNMENT = 64 }; // bytes: a cache line, and the widest vector

typedef struct {
  const void *data;
  size_t size;
} irc_bytes;

// Zero it before use.
typedef struct {
  IRC_VECTOR(struct irc_store_region) regions;
  char *next; // the unused end of the newest anonymous region
  size_t left;
} irc_store;

// Zeroed and aligned to IRC_ALIGNMENT, on huge pages once the store is large. Fails with
// IRC_UNAVAILABLE, before touching anything, when the machine has no room for `size` bytes.
void *irc_store_allocate(irc_store *store, size_t size, irc_diag *diag);

// Maps a whole file for reading. A pipe or the like is read to its end.
const void *irc_store_map(irc_store *store, const char *path, size_t *size, irc_diag *diag);

// Fails if a mapped file has been written to since, so that what was read may be a mixture. Reading
// past the end of one that has shrunk raises SIGBUS.
bool irc_store_check_files(const irc_store *store, irc_diag *diag);

// Says that these bytes will not be read soon. If they are part of a mapped file they leave
// resident memory, and stay readable.
void irc_store_evict(const irc_store *store, const void *data, size_t size);

// Copies bytes and evicts them, a piece at a time, so that they are never resident twice.
void irc_store_move(const irc_store *store, void *to, const void *from, size_t size);

// Gives the system back what lies outside these ranges, which it sorts. They may overlap, and lie
// elsewhere. A mapped file stays readable.
void irc_store_keep_only(irc_store *store, irc_bytes *kept, int count);

void irc_store_free(irc_store *store);

// The bytes that this process could still use, by the limits of the machine, of its control groups
// and on its address space.
size_t irc_available_memory(void);

// The bytes that `ulimit -v` and `ulimit -d` still allow, or INT64_MAX. A signal handler may call
// it.
int64_t irc_address_space_left(void);

// Fails with IRC_UNAVAILABLE unless there is room for `size` bytes. Memory that is allocated but
// untouched still counts as available, so check the sum of several blocks before allocating them.
bool irc_memory_check(double size, const char *what, irc_diag *diag);

#endif
