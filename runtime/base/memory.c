// Small allocations: the heap, growable arrays and arenas.
#include "runtime/base/memory.h"

#include <stdalign.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

struct irc_arena_block {
  struct irc_arena_block *next;
  alignas(16) char bytes[];
};

enum { SMALLEST_BLOCK = 2048, LARGEST_BLOCK = 1 << 20 };

static void *checked(void *memory) {
  if (memory == NULL) {
    abort();
  }
  return memory;
}

void *irc_allocate(size_t count, size_t size) {
  return checked(calloc(count ? count : 1, size ? size : 1));
}

void *irc_grow(void *items, int count, int *capacity, size_t size) {
  if (count < *capacity) {
    return items;
  }
  *capacity = count < 4 ? 8 : count * 2;
  return checked(realloc(items, (size_t)*capacity * size));
}

void *irc_arena_allocate(irc_arena *arena, size_t size) {
  size = (size + 15) & ~(size_t)15;
  if (arena->blocks == NULL || arena->used + size > arena->capacity) {
    int64_t doubled = irc_max(SMALLEST_BLOCK, (int64_t)arena->capacity * 2);
    arena->capacity = (size_t)irc_max((int64_t)size, irc_min(doubled, LARGEST_BLOCK));
    struct irc_arena_block *block = irc_allocate(1, sizeof *block + arena->capacity);
    block->next = arena->blocks;
    arena->blocks = block;
    arena->used = 0;
  }
  arena->used += size;
  return arena->blocks->bytes + arena->used - size;
}

void *irc_arena_copy(irc_arena *arena, const void *data, size_t size) {
  void *copy = irc_arena_allocate(arena, size);
  return size ? memcpy(copy, data, size) : copy;
}

char *irc_arena_string(irc_arena *arena, const char *string) {
  return irc_arena_copy(arena, string, strlen(string) + 1);
}

char *irc_arena_format(irc_arena *arena, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  size_t size = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
  va_end(arguments);
  char *string = irc_arena_allocate(arena, size);
  va_start(arguments, format);
  vsnprintf(string, size, format, arguments);
  va_end(arguments);
  return string;
}

void irc_arena_free(irc_arena *arena) {
  while (arena->blocks) {
    struct irc_arena_block *next = arena->blocks->next;
    free(arena->blocks);
    arena->blocks = next;
  }
  *arena = (irc_arena){0};
}
