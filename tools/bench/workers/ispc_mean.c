// The worker for mean.ispc. Usage: ispc_mean COUNT X RESULT, where the last two are files of
// floats.
#include "tools/bench/workers/serve.h"

float mean(const float *values, int count);

typedef struct {
  float *values;
  int count;
  float result;
} problem;

static void run(void *context, int64_t runs) {
  problem *self = context;
  while (runs-- > 0) {
    self->result = mean(self->values, self->count);
  }
}

int main(int argc, char **argv) {
  if (argc != 4) {
    return EXIT_FAILURE;
  }
  problem self = {.count = atoi(argv[1])};
  self.values = aligned_alloc(64, ((size_t)self.count / 16 + 1) * 64);
  transfer_floats(argv[2], "rb", self.values, (size_t)self.count);
  run(&self, 1);
  transfer_floats(argv[3], "wb", &self.result, 1);
  serve(run, &self);
  free(self.values);
  return EXIT_SUCCESS;
}
