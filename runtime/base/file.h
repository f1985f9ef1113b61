// Files: whole or not at all when writing, and within the model's folder when reading weights.
#ifndef IRC_RUNTIME_BASE_FILE_H
#define IRC_RUNTIME_BASE_FILE_H

#include "runtime/base/store.h"

// Writes the parts one after another, then renames the file into place. "-" is standard output.
bool irc_file_write(const char *path, const irc_bytes *parts, int count, irc_diag *diag);

// Makes a folder and its parents.
bool irc_folder_make(const char *path, irc_diag *diag);

// Whether two files, which need not exist, are in one folder.
bool irc_file_same_folder(const char *a, const char *b);

// Makes the file called `name` beside one path appear beside another, as a hard link or else a
// copy. It fails rather than replace a file with other contents.
bool irc_file_bring(const char *from_beside, const char *name, const char *to_beside,
                    irc_diag *diag);

// Maps the file that a model at `model_path` refers to. The reference may not leave the model's
// folder, except through the kind of symbolic link that a model hub's cache makes.
const void *irc_file_map_beside(irc_store *store, const char *model_path, const char *reference,
                                size_t *size, irc_diag *diag);

// Fails, saying what the bytes are, when they are something often mistaken for a model or its
// weights: a Git LFS pointer, a PyTorch checkpoint, a web page.
bool irc_file_reject_lookalike(const void *bytes, size_t size, irc_diag *diag);

#endif
