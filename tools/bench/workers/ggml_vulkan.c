// One operation on ggml's Vulkan back end. X and Y are files of ROWS by COLUMNS floats.
// Usage: ggml_vulkan OPERATION ROWS COLUMNS RESULT X [Y]
#include "tools/bench/workers/serve.h"

#include <ggml-alloc.h>
#include <ggml-backend.h>
#include <ggml-vulkan.h>
#include <string.h>

typedef struct {
  ggml_backend_t backend;
  struct ggml_cgraph *graph;
} work;

static void run(void *context, int64_t runs) {
  work *self = context;
  while (runs-- > 0) {
    if (ggml_backend_graph_compute(self->backend, self->graph) != GGML_STATUS_SUCCESS) {
      abort();
    }
  }
}

// A product is of X and the transpose of Y, which is the order that ggml is written for.
static struct ggml_tensor *apply(struct ggml_context *context, const char *operation,
                                 struct ggml_tensor *x, struct ggml_tensor *y) {
  if (strncmp(operation, "matmul", strlen("matmul")) == 0) {
    struct ggml_tensor *product = ggml_mul_mat(context, y, x);
    ggml_mul_mat_set_prec(product, GGML_PREC_F32);
    return product;
  }
  if (strcmp(operation, "transpose") == 0) {
    return ggml_cont(context, ggml_transpose(context, x));
  }
  if (strcmp(operation, "chain") == 0) {
    return ggml_tanh(context, ggml_mul(context, ggml_add(context, x, y), x));
  }
  if (strcmp(operation, "row-sums") == 0) {
    return ggml_sum_rows(context, x);
  }
  return strcmp(operation, "softmax") == 0 ? ggml_soft_max(context, x) : ggml_add(context, x, y);
}

static void fill(struct ggml_tensor *tensor, const char *path) {
  size_t count = (size_t)ggml_nelements(tensor);
  float *floats = malloc(count * sizeof *floats);
  ggml_fp16_t *halves = malloc(count * sizeof *halves);
  transfer_floats(path, "rb", floats, count);
  if (tensor->type == GGML_TYPE_F16) {
    ggml_fp32_to_fp16_row(floats, halves, (int64_t)count);
  }
  ggml_backend_tensor_set(tensor, tensor->type == GGML_TYPE_F16 ? (void *)halves : floats, 0,
                          ggml_nbytes(tensor));
  free(halves);
  free(floats);
}

int main(int argc, char **argv) {
  if (argc != 6 && argc != 7) {
    return EXIT_FAILURE;
  }
  struct ggml_context *context = ggml_init((struct ggml_init_params){
      .mem_size = 16 * ggml_tensor_overhead() + ggml_graph_overhead(), .no_alloc = true});
  enum ggml_type type = strcmp(argv[1], "matmul-f16") == 0 ? GGML_TYPE_F16 : GGML_TYPE_F32;
  struct ggml_tensor *inputs[2] = {0};
  for (int i = 0; i < argc - 5; i++) {
    inputs[i] = ggml_new_tensor_2d(context, type, atoi(argv[3]), atoi(argv[2]));
  }
  struct ggml_tensor *result = apply(context, argv[1], inputs[0], inputs[1]);
  work self = {ggml_backend_vk_init(0), ggml_new_graph(context)};
  ggml_build_forward_expand(self.graph, result);
  if (self.backend == NULL || ggml_backend_alloc_ctx_tensors(context, self.backend) == NULL) {
    return EXIT_FAILURE;
  }
  for (int i = 0; i < argc - 5; i++) {
    fill(inputs[i], argv[5 + i]);
  }
  run(&self, 2);
  float *floats = malloc(ggml_nbytes(result));
  ggml_backend_tensor_get(result, floats, 0, ggml_nbytes(result));
  transfer_floats(argv[4], "wb", floats, (size_t)ggml_nelements(result));
  free(floats);
  serve(run, &self);
  return EXIT_SUCCESS;
}
