// Small allocations: the heap, growable arrays and arenas.
// These abort when memory runs out. Anything whose size a user decides, such as tensor data, comes
// from runtime/base/store.h, which reports failure.
#ifndef IRC_RUNTIME_BASE_MEMORY_H
#define IRC_RUNTIME_BASE_MEMORY_H

#include "runtime/base/diag.h"

#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#define IRC_COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))

// Zeroed, and never NULL. Release it with free.
__attribute__((returns_nonnull, malloc)) void *irc_allocate(size_t count, size_t size);
#define IRC_NEW(type, count) ((type *)irc_allocate((size_t)(count), sizeof(type)))

// A growable array. Zero it before use, and free its items after. Pushing moves the items.
#define IRC_VECTOR(type)                                                                           \
  struct {                                                                                         \
    type *items;                                                                                   \
    int count, capacity;                                                                           \
  }
// The pushed expression must not itself push to the same vector.
#define IRC_PUSH(vector, ...)                                                                      \
  ((vector).items = (__typeof__((vector).items))irc_grow(                                          \
       (void *)(vector).items, (vector).count, &(vector).capacity, sizeof *(vector).items),        \
   (vector).items[(vector).count] = (__VA_ARGS__), (void)(vector).count++)
__attribute__((returns_nonnull)) void *irc_grow(void *items, int count, int *capacity, size_t size);

// Memory that is freed in one go. Zero it before use.
typedef struct {
  struct irc_arena_block *blocks;
  size_t used, capacity; // of the newest block
} irc_arena;

// Zeroed, aligned for any scalar, and never NULL.
__attribute__((returns_nonnull)) void *irc_arena_allocate(irc_arena *arena, size_t size);
#define IRC_ARENA_NEW(arena, type, count)                                                          \
  ((type *)irc_arena_allocate(arena, (size_t)(count) * sizeof(type)))
void *irc_arena_copy(irc_arena *arena, const void *data, size_t size);
char *irc_arena_string(irc_arena *arena, const char *string);
IRC_PRINTF(2) char *irc_arena_format(irc_arena *arena, const char *format, ...);
void irc_arena_free(irc_arena *arena);

static inline int64_t irc_min(int64_t a, int64_t b) {
  return a < b ? a : b;
}

static inline int64_t irc_max(int64_t a, int64_t b) {
  return a > b ? a : b;
}

static inline int64_t irc_ceil_div(int64_t value, int64_t divisor) {
  return (value + divisor - 1) / divisor;
}

// The greatest. That of 0 and a number is the number.
static inline int64_t irc_common_divisor(int64_t a, int64_t b) {
  return b ? irc_common_divisor(b, a % b) : llabs(a);
}

static inline int64_t irc_round_up(int64_t value, int64_t multiple) {
  return irc_ceil_div(value, multiple) * multiple;
}

#endif
