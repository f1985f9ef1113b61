// A hash table from byte strings to non-negative integers.
#ifndef IRC_RUNTIME_BASE_TABLE_H
#define IRC_RUNTIME_BASE_TABLE_H

#include "runtime/base/memory.h"

// Zero it before use. Keys are copied; a struct used as a key must have no padding.
typedef struct {
  struct irc_table_slot *slots;
  size_t count, capacity;
  struct irc_table_entry *entries; // in the order added
  int entry_capacity;
  irc_arena keys;
} irc_table;

uint64_t irc_hash(const void *data, size_t size);

// Returns -1 when the key is absent.
int irc_table_find(const irc_table *table, const void *key, size_t size);
void irc_table_put(irc_table *table, const void *key, size_t size, int value);
// Returns the key's value, which is `fresh` when the key was absent.
int irc_table_intern(irc_table *table, const void *key, size_t size, int fresh);
void irc_table_free(irc_table *table);

#endif
