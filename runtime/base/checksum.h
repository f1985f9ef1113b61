// A checksum of much data, computed on every core.
#ifndef IRC_RUNTIME_BASE_CHECKSUM_H
#define IRC_RUNTIME_BASE_CHECKSUM_H

#include "runtime/base/file.h"

// Cuts each part into pieces of 2 MiB, and gives the XXH3-64 of the pieces' XXH3-64s. Stored files
// hold the result. Where `copies` is not NULL, part i is also copied to copies[i]. Parts that lie
// in a file mapped by `store`, which may be NULL, leave resident memory once read.
uint64_t irc_checksum(const irc_bytes *parts, int count, void *const *copies,
                      const irc_store *store);

#endif
