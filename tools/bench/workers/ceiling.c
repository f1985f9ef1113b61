// The machine's ceilings, in plain C and OpenMP, so that they owe nothing to irc.
// Usage: ceiling KIND AMOUNT, where one run does AMOUNT floating-point operations (fma) or moves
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

// Threads draw chunks from a counter, so that a slow core does not hold up a fast one.
enum { CHUNK_BYTES = 1 << 20, CHUNK = CHUNK_BYTES / VECTOR_BYTES, HUGE_PAGE = 2 << 20 };
enum { FMA_STEPS = 4096, CHUNK_FLOPS = FMA_STEPS * CHAINS * VECTOR_BYTES / 2, STREAMS = 8 };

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

static inline vector add_up(const vector *from, int stream_stride, int step) {
  vector sums[STREAMS] = {0};
  for (int i = 0; i < CHUNK / STREAMS; i++) {
#pragma GCC unroll 8
    for (int stream = 0; stream < STREAMS; stream++) {
      sums[stream] += from[stream * stream_stride + i * step];
    }
  }
  return sums[0] + sums[1] + sums[2] + sums[3] + sums[4] + sums[5] + sums[6] + sums[7];
}

static vector read_in_order(const vector *from, vector *to) {
  (void)to;
  return add_up(from, 1, STREAMS);
}

static vector read_streams(const vector *from, vector *to) {
  (void)to;
  return add_up(from, CHUNK / STREAMS, 1);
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
  int buffers; // that a chunk passes through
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
  int64_t unit = buffers ? (int64_t)buffers * CHUNK_BYTES : CHUNK_FLOPS;
  int64_t chunks = (self->amount * runs + unit / 2) / unit;
  int64_t period = buffers ? (self->amount + unit - 1) / unit : 1;
  float total = 0;
#pragma omp parallel for schedule(dynamic) reduction(+ : total)
  for (int64_t chunk = 0; chunk < chunks; chunk++) {
    int64_t offset = chunk % period * CHUNK;
    total += self->kind->function(self->from + offset, self->to + offset)[0];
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
      {"fma", multiply_add, 0},
      {"read", read_in_order, 1},
      {"read-streams", read_streams, 1},
      {"copy", copy_by_library, 2},
      {"copy-streaming", copy_past_cache, 2},
  };
  for (size_t i = 0; argc == 3 && i < sizeof kinds / sizeof *kinds; i++) {
    if (strcmp(argv[1], kinds[i].name) == 0) {
      ceiling self = {&kinds[i], strtoll(argv[2], NULL, 10)};
      int64_t bytes = kinds[i].buffers ? self.amount / kinds[i].buffers + CHUNK_BYTES : 0;
      self.from = new_buffer(bytes);
      self.to = new_buffer(bytes);
      serve(run, &self);
      free(self.from);
      free(self.to);
      return self.total > 0 ? EXIT_SUCCESS : EXIT_FAILURE;
    }
  }
  fputs("usage: ceiling fma|read|read-streams|copy|copy-streaming AMOUNT\n", stderr);
  return EXIT_FAILURE;
}
