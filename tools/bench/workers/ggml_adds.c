// A chain of adds on ggml's CPU back end.
// Usage: ggml_adds THREADS ADDS SIDE WIDTH X B RESULT, where the last three are files of floats.
#include "tools/bench/workers/serve.h"

#include <ggml-alloc.h>
#include <ggml-backend.h>
#include <ggml-cpu.h>

typedef struct {
  struct ggml_cgraph *graph;
  struct ggml_cplan plan;
} chain;

static void run(void *context, int64_t runs) {
  chain *self = context;
  while (runs-- > 0) {
    if (ggml_graph_compute(self->graph, &self->plan) != GGML_STATUS_SUCCESS) {
      abort();
    }
  }
}

// Marked as an output too, or the allocator would write a result over it.
static struct ggml_tensor *new_input(struct ggml_context *context, int64_t side, int64_t width) {
  struct ggml_tensor *input = ggml_new_tensor_3d(context, GGML_TYPE_F32, width, side, side);
  ggml_set_input(input);
  ggml_set_output(input);
  return input;
}

int main(int argc, char **argv) {
  if (argc != 8) {
    return EXIT_FAILURE;
  }
  int threads = atoi(argv[1]);
  int adds = atoi(argv[2]);
  size_t capacity = (size_t)adds + 8;
  struct ggml_context *context = ggml_init((struct ggml_init_params){
      .mem_size = capacity * ggml_tensor_overhead() + ggml_graph_overhead_custom(capacity, false),
      .no_alloc = true});
  struct ggml_tensor *x = new_input(context, atoi(argv[3]), atoi(argv[4]));
  struct ggml_tensor *b = new_input(context, atoi(argv[3]), atoi(argv[4]));
  struct ggml_tensor *y = x;
  for (int i = 0; i < adds; i++) {
    y = ggml_add(context, y, b);
  }
  ggml_set_output(y);
  chain self = {ggml_new_graph_custom(context, capacity, false)};
  ggml_build_forward_expand(self.graph, y);
  // The graph allocator lets each add work in place, which is ggml's fastest way.
  if (!ggml_gallocr_alloc_graph(ggml_gallocr_new(ggml_backend_cpu_buffer_type()), self.graph)) {
    return EXIT_FAILURE;
  }
  struct ggml_threadpool_params pool = ggml_threadpool_params_default(threads);
  self.plan = ggml_graph_plan(self.graph, threads, ggml_threadpool_new(&pool));
  self.plan.work_data = malloc(self.plan.work_size + 1);

  size_t count = (size_t)ggml_nelements(x);
  transfer_floats(argv[5], "rb", x->data, count);
  transfer_floats(argv[6], "rb", b->data, count);
  run(&self, 2);
  transfer_floats(argv[7], "wb", y->data, count);
  serve(run, &self);
  return EXIT_SUCCESS;
}
