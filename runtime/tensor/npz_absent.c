// What a cross build that found no minizip has in place of npz.c.
#include "runtime/tensor/tensor_file.h"

bool irc_npz_read(irc_bytes file, irc_npz_filter *wanted, irc_arena *arena, irc_store *store,
                  irc_named_tensor **tensors, int *count, irc_diag *diag) {
  (void)file, (void)wanted, (void)arena, (void)store, (void)tensors;
  *count = 0;
  return irc_fail(diag, IRC_UNAVAILABLE,
                  "this build cannot read .npz files; give --data a folder of .npy files");
}
