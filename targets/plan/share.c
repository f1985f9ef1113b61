// Finding equal constants. Weights that are loaded from one place have one address already, and
// are hardly read here: only the same work done twice, such as folding, is compared in full.
#include "targets/plan/share.h"

#include <string.h>

enum { SAMPLE_BYTES = 256 };

// The slot for the first data with this key. It is NULL if the key is new.
static const void **slot_for(irc_shared_constants *shared, const void *key, size_t size) {
  int position = irc_table_intern(&shared->positions, key, size, shared->data.count);
  if (position == shared->data.count) {
    IRC_PUSH(shared->data, NULL);
  }
  return &shared->data.items[position];
}

static const void *share_random(irc_shared_constants *shared, irc_module *module,
                                irc_instruction *random, irc_diag *diag) {
  struct {
    irc_type type;
    int64_t seed;
    double scale;
  } key = {random->type, irc_get_int(random, "seed"), irc_get_float(random, "scale")};
  const void **first = slot_for(shared, &key, sizeof key);
  if (*first == NULL) {
    *first = irc_constant_data(module, random, diag);
  }
  return *first;
}

// The first data with the same size and hash, if it is equal; otherwise NULL.
static const void *find_equal(irc_shared_constants *shared, const void *data, size_t size,
                              size_t hashed) {
  uint64_t key[] = {size, hashed, irc_hash(data, hashed)};
  const void **first = slot_for(shared, key, sizeof key);
  *first = *first != NULL ? *first : data;
  return *first == data || memcmp(*first, data, size) == 0 ? *first : NULL;
}

const void *irc_shared_data(irc_shared_constants *shared, irc_module *module,
                            irc_instruction *constant, irc_diag *diag) {
  if (constant->op == IRC_OP_RANDOM) {
    return share_random(shared, module, constant, diag);
  }
  const void *data = irc_constant_data(module, constant, diag);
  size_t size = irc_type_bytes(&constant->type);
  if (data == NULL || size == 0) {
    return data;
  }
  const void *equal = find_equal(shared, data, size, size < SAMPLE_BYTES ? size : SAMPLE_BYTES);
  equal = equal != NULL ? equal : find_equal(shared, data, size, size);
  return equal != NULL ? equal : data;
}

void irc_shared_constants_free(irc_shared_constants *shared) {
  irc_table_free(&shared->positions);
  free((void *)shared->data.items);
}
