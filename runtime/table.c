// A hash table with open addressing.
#include "runtime/table.h"

#include <string.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

struct irc_table_slot {
  const void *key; // NULL in a free slot
  size_t size;
  uint32_t hash;
  int value;
};

uint64_t irc_hash(const void *data, size_t size) {
  return XXH3_64bits(data, size);
}

static struct irc_table_slot *probe(const irc_table *table, const void *key, size_t size,
                                    uint32_t hash) {
  for (size_t at = hash;; at++) {
    struct irc_table_slot *slot = &table->slots[at & (table->capacity - 1)];
    if (slot->key == NULL || (slot->hash == hash && slot->size == size &&
                              (size == 0 || memcmp(slot->key, key, size) == 0))) {
      return slot;
    }
  }
}

static void enlarge(irc_table *table) {
  struct irc_table_slot *old = table->slots;
  size_t old_capacity = table->capacity;
  table->capacity = old_capacity ? old_capacity * 2 : 32;
  table->slots = IRC_NEW(struct irc_table_slot, table->capacity);
  for (size_t i = 0; i < old_capacity; i++) {
    if (old[i].key) {
      *probe(table, old[i].key, old[i].size, old[i].hash) = old[i];
    }
  }
  free(old);
}

static struct irc_table_slot *claim(irc_table *table, const void *key, size_t size, int value) {
  if (table->count * 2 >= table->capacity) {
    enlarge(table);
  }
  uint32_t hash = (uint32_t)irc_hash(key, size);
  struct irc_table_slot *slot = probe(table, key, size, hash);
  if (slot->key == NULL) {
    *slot = (struct irc_table_slot){irc_arena_copy(&table->keys, key, size), size, hash, value};
    table->count++;
  }
  return slot;
}

int irc_table_find(const irc_table *table, const void *key, size_t size) {
  if (table->count == 0) {
    return -1;
  }
  const struct irc_table_slot *slot = probe(table, key, size, (uint32_t)irc_hash(key, size));
  return slot->key ? slot->value : -1;
}

void irc_table_put(irc_table *table, const void *key, size_t size, int value) {
  claim(table, key, size, value)->value = value;
}

int irc_table_intern(irc_table *table, const void *key, size_t size, int fresh) {
  return claim(table, key, size, fresh)->value;
}

void irc_table_free(irc_table *table) {
  free(table->slots);
  irc_arena_free(&table->keys);
  *table = (irc_table){0};
}
