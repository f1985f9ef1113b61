// The machine's ceilings, in plain C and OpenMP, so that they owe nothing to irc.
// Usage: ceiling KIND AMOUNT, where one run does AMOUNT operations (fma, int8-dot) or moves
// AMOUNT bytes, counting those read and those written.
#include "tools/bench/workers/serve.h"

#include <string.h>
#include <sys/mman.h>

#ifdef __AVX512F__
#include <immintrin.h>
enum { VECTOR_BYTES = 64, CHAINS = 24 };
#define STREAM(to, value) _mm512_stream_ps((float *)(to), value)
#elif defined(__AVX__)
#include <immintrin.h>
enum { VECTOR_BYTES = 32, CHAINS = 12 };
#define STREAM(to, value) _mm256_stream_ps((float *)(to), value)
#else
enum { VECTOR_BYTES = 16, CHAINS = 12 };
#define STREAM(to, value) (*(to) = (value))
#endif

typedef float vector __attribute__((vector_size(VECTOR_BYTES)));
typedef int32_t integers __attribute__((vector_size(VECTOR_BYTES)));

// The machine's fastest exact way to add products of bytes to 32-bit sums, and the number that it
// adds to each lane. vpmaddubsw is not one: it saturates.
#if defined(__AVX512VNNI__) || (defined(__AVXVNNI__) && !defined(__AVX512F__))
#define DOT_NAME "vpdpbusd"
#ifdef __AVX512VNNI__
#define DOT(sum, a, b) __asm__ volatile("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b))
#else
#define DOT(sum, a, b) __asm__ volatile("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b))
#endif
enum { DOT_PRODUCTS = 4 };
#elif defined(__AVX512BW__) || (defined(__AVX2__) && !defined(__AVX512F__))
#define DOT_NAME "vpmaddwd+vpaddd"
#define DOT(sum, a, b)                                                                             \
  do {                                                                                             \
    integers pairs;                                                                                \
    __asm__ volatile("vpmaddwd %3, %2, %1; vpaddd %1, %0, %0"                                      \
                     : "+v"(sum), "=&v"(pairs)                                                     \
                     : "v"(a), "v"(b));                                                            \
  } while (0)
enum { DOT_PRODUCTS = 2 };
#elif defined(__ARM_FEATURE_DOTPROD)
#define DOT_NAME "sdot"
#define DOT(sum, a, b) __asm__ volatile("sdot %0.4s, %1.16b, %2.16b" : "+w"(sum) : "w"(a), "w"(b))
enum { DOT_PRODUCTS = 4 };
#endif

// Threads draw chunks from a counter, so that a slow core does not hold up a fast one.
enum { CHUNK_BYTES = 1 << 20, CHUNK = CHUNK_BYTES / VECTOR_BYTES, HUGE_PAGE = 2 << 20 };
enum { FMA_STEPS = 4096, CHUNK_FLOPS = FMA_STEPS * CHAINS * VECTOR_BYTES / 2, SUMS = 8 };

// Each returns a value that depends on all that it read or computed.
typedef vector chunk_function(const vector *from, vector *to);

static vector multiply_add(const vector *from, vector *to) {
  (void)to;
  vector sums[CHAINS];
#pragma GCC unroll 24
  for (int chain = 0; chain < CHAINS; chain++) {
    sums[chain] = from[chain];
  }
  vector factor = from[CHAINS];
  vector term = from[CHAINS + 1];
  for (int step = 0; step < FMA_STEPS; step++) {
#pragma GCC unroll 24
    for (int chain = 0; chain < CHAINS; chain++) {
      sums[chain] = sums[chain] * factor + term;
    }
  }
#pragma GCC unroll 24
  for (int chain = 0; chain < CHAINS; chain++) {
    term += sums[chain];
  }
  return term;
}

#ifdef DOT
static vector dot_bytes(const vector *from, vector *to) {
  (void)to;
  integers sums[CHAINS] = {0};
  integers a = (integers)from[0];
  integers b = (integers)from[1];
  for (int step = 0; step < FMA_STEPS; step++) {
#pragma GCC unroll 24
    for (int chain = 0; chain < CHAINS; chain++) {
      DOT(sums[chain], a, b);
    }
  }
  return from[0]; // volatile instructions run though nothing reads their sums
}
#endif

__attribute__((always_inline)) static inline vector add_up(const vector *from, int streams) {
  int run = SUMS / streams; // vectors from each stream in a step
  vector sums[SUMS] = {0};
  for (int i = 0; i < CHUNK / SUMS; i++) {
#pragma GCC unroll 8
    for (int sum = 0; sum < SUMS; sum++) {
      sums[sum] += from[sum / run * (CHUNK / streams) + i * run + sum % run];
    }
  }
  return sums[0] + sums[1] + sums[2] + sums[3] + sums[4] + sums[5] + sums[6] + sums[7];
}

static vector read_in_order(const vector *from, vector *to) {
  (void)to;
  return add_up(from, 1);
}

static vector read_2_streams(const vector *from, vector *to) {
  (void)to;
  return add_up(from, 2);
}

static vector read_4_streams(const vector *from, vector *to) {
  (void)to;
  return add_up(from, 4);
}

static vector read_streams(const vector *from, vector *to) {
  (void)to;
  return add_up(from, SUMS);
}

static vector copy_by_library(const vector *from, vector *to) {
  memcpy(to, from, CHUNK_BYTES);
  return from[0];
}

static vector copy_past_cache(const vector *from, vector *to) {
  for (int i = 0; i < CHUNK; i++) {
    STREAM(&to[i], from[i]);
  }
  __sync_synchronize();
  return from[0];
}

typedef struct {
  const char *name;
  chunk_function *function;
  int buffers;             // that a chunk passes through
  int products;            // that an instruction adds to each lane, where there are no buffers
  const char *instruction; // where it depends on the machine
} kind;

typedef struct {
  const kind *kind;
  int64_t amount;
  vector *from, *to;
  float total;
} ceiling;

static void run(void *context, int64_t runs) {
  ceiling *self = context;
  int buffers = self->kind->buffers;
  int64_t unit =
      buffers ? (int64_t)buffers * CHUNK_BYTES : (int64_t)self->kind->products * CHUNK_FLOPS;
  int64_t chunks = (self->amount * runs + unit / 2) / unit;
  int64_t period = buffers ? (self->amount + unit - 1) / unit : 1;
  float total = 0;
#pragma omp parallel for schedule(dynamic) reduction(+ : total)
  for (int64_t chunk = 0; chunk < chunks; chunk++) {
    int64_t offset = chunk % period * CHUNK;
    vector *to = buffers == 2 ? self->to + offset : NULL;
    total += self->kind->function(self->from + offset, to)[0];
  }
  self->total += total;
}

static vector *new_buffer(int64_t bytes) {
  size_t size = (size_t)(bytes / HUGE_PAGE + 1) * HUGE_PAGE;
  float *data = aligned_alloc(HUGE_PAGE, size);
  if (data == NULL) {
    abort();
  }
  madvise(data, size, MADV_HUGEPAGE);
  for (size_t i = 0; i < size / sizeof *data; i++) {
    data[i] = (float)(i % 1021 + 1) / 1024;
  }
  return (vector *)data;
}

int main(int argc, char **argv) {
  static const kind kinds[] = {
      {"fma", multiply_add, 0, 1},
#ifdef DOT
      {"int8-dot", dot_bytes, 0, DOT_PRODUCTS, DOT_NAME},
#endif
      {"read", read_in_order, 1},
      {"read-2-streams", read_2_streams, 1},
      {"read-4-streams", read_4_streams, 1},
      {"read-streams", read_streams, 1},
      {"copy", copy_by_library, 2},
      {"copy-streaming", copy_past_cache, 2},
  };
  for (size_t i = 0; argc == 3 && i < sizeof kinds / sizeof *kinds; i++) {
    if (strcmp(argv[1], kinds[i].name) == 0) {
      ceiling self = {&kinds[i], strtoll(argv[2], NULL, 10)};
      int64_t bytes = kinds[i].buffers ? self.amount / kinds[i].buffers + CHUNK_BYTES : 0;
      self.from = new_buffer(bytes);
      self.to = new_buffer(kinds[i].buffers == 2 ? bytes : 0);
      if (kinds[i].instruction != NULL) {
        printf("%s %d\n", kinds[i].instruction, kinds[i].products);
      }
      serve(run, &self);
      free(self.from);
      free(self.to);
      return self.total > 0 ? EXIT_SUCCESS : EXIT_FAILURE;
    }
  }
  fputs("usage: ceiling KIND AMOUNT; this machine's kinds are", stderr);
  for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++) {
    fprintf(stderr, " %s", kinds[i].name);
  }
  fputs("\n", stderr);
  return EXIT_FAILURE;
}
