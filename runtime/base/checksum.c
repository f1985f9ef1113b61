// A checksum of much data, computed on every core.
#include "runtime/base/checksum.h"

#include "runtime/base/host.h"
#include "runtime/base/parallel.h"
#include "runtime/base/table.h"

#include <string.h>

enum {
  PIECE_BYTES = 2 << 20,
  BYTES_PER_THREAD = 16 << 20, // less is not worth starting one
};

typedef struct {
  const char *data;
  size_t size;
  char *copy;
} piece;

typedef struct {
  IRC_VECTOR(piece) pieces;
  uint64_t *hashes;
  const irc_store *store;
} piece_list;

static bool hash_piece(void *context, int index, irc_diag *diag) {
  (void)diag;
  const piece_list *list = context;
  const piece *p = &list->pieces.items[index];
  list->hashes[index] = irc_hash(p->copy ? memcpy(p->copy, p->data, p->size) : p->data, p->size);
  if (list->store != NULL) {
    irc_store_evict(list->store, p->data, p->size);
  }
  return true;
}

uint64_t irc_checksum(const irc_bytes *parts, int count, void *const *copies,
                      const irc_store *store) {
  piece_list list = {.store = store};
  int64_t total = 0;
  for (int i = 0; i < count; i++) {
    for (size_t at = 0; at < parts[i].size; at += PIECE_BYTES) {
      size_t size = (size_t)irc_min((int64_t)(parts[i].size - at), PIECE_BYTES);
      char *copy = copies != NULL ? (char *)copies[i] + at : NULL;
      IRC_PUSH(list.pieces, (piece){(const char *)parts[i].data + at, size, copy});
    }
    total += (int64_t)parts[i].size;
  }
  list.hashes = IRC_NEW(uint64_t, list.pieces.count);
  int threads = (int)irc_min(total / BYTES_PER_THREAD, irc_default_threads());
  irc_diag never = {0};
  irc_parallel_for(list.pieces.count, threads, hash_piece, &list, &never);
  uint64_t checksum = irc_hash(list.hashes, (size_t)list.pieces.count * sizeof *list.hashes);
  free(list.hashes);
  free(list.pieces.items);
  return checksum;
}
