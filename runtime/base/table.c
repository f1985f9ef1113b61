// A hash table with open addressing.
#include "runtime/base/table.h"

#include <string.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

// Slots are read at random, so they are kept small enough for a large table to stay in cache.
struct irc_table_slot {
  uint32_t hash;
  int entry; // its position in `entries`, plus one; 0 in a free slot
};

struct irc_table_entry {
  const void *key;
  size_t size;
  int value;
};

uint64_t irc_hash(const void *data, size_t size) {
  return XXH3_64bits(data, size);
}

static bool has_key(const struct irc_table_entry *entry, const void *key, size_t size) {
  return entry->size == size && (size == 0 || memcmp(entry->key, key, size) == 0);
}

static struct irc_table_slot *probe(const irc_table *table, const void *key, size_t size,
                                    uint32_t hash) {
  for (size_t at = hash;; at++) {
    struct irc_table_slot *slot = &table->slots[at & (table->capacity - 1)];
    if (slot->entry == 0 ||
        (slot->hash == hash && has_key(&table->entries[slot->entry - 1], key, size))) {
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
    if (old[i].entry == 0) {
      continue;
    }
    size_t at = old[i].hash & (table->capacity - 1);
    while (table->slots[at].entry != 0) {
      at = (at + 1) & (table->capacity - 1);
    }
    table->slots[at] = old[i];
  }
  free(old);
}

static struct irc_table_entry *claim(irc_table *table, const void *key, size_t size, int value) {
  if (table->count * 2 >= table->capacity) {
    enlarge(table);
  }
  uint32_t hash = (uint32_t)irc_hash(key, size);
  struct irc_table_slot *slot = probe(table, key, size, hash);
  if (slot->entry == 0) {
    table->entries =
        irc_grow(table->entries, (int)table->count, &table->entry_capacity, sizeof *table->entries);
    table->entries[table->count++] =
        (struct irc_table_entry){irc_arena_copy(&table->keys, key, size), size, value};
    *slot = (struct irc_table_slot){hash, (int)table->count};
  }
  return &table->entries[slot->entry - 1];
}

int irc_table_find(const irc_table *table, const void *key, size_t size) {
  if (table->count == 0) {
    return -1;
  }
  const struct irc_table_slot *slot = probe(table, key, size, (uint32_t)irc_hash(key, size));
  return slot->entry ? table->entries[slot->entry - 1].value : -1;
}

void irc_table_put(irc_table *table, const void *key, size_t size, int value) {
  claim(table, key, size, value)->value = value;
}

int irc_table_intern(irc_table *table, const void *key, size_t size, int fresh) {
  return claim(table, key, size, fresh)->value;
}

void irc_table_free(irc_table *table) {
  free(table->slots);
  free(table->entries);
  irc_arena_free(&table->keys);
  *table = (irc_table){0};
}
