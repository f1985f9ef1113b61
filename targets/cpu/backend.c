// The CPU back end: picks a scheduler for each kernel.
#include "targets/plan/backend.h"
#include "targets/cpu/llvm/generate.h"
#include "targets/cpu/schedule/schedule.h"
#include "targets/kernel/factor.h"

typedef struct {
  irc_backend base;
  irc_cpu_machine machine;
} cpu_backend;

// Tiles of floats serve any number of rows. Compact weights are decoded in other ways for few, and
// one query reads its keys where they lie.
static irc_variants variants(irc_backend *backend, const irc_kernel *kernel) {
  int weights = IRC_NO_NODE;
  const irc_attention *a = &kernel->attention;
  if (backend->options->schedule == IRC_SCHEDULE_PLAIN) {
    return (irc_variants){0};
  }
  if (kernel->kind == IRC_KERNEL_ATTENTION &&
      irc_axis_size(kernel, a->query_axis) != irc_axis_size(kernel, a->key_axis)) {
    return (irc_variants){irc_axis_bit(a->query_axis), {1}};
  }
  if (kernel->kind == IRC_KERNEL_CONTRACTION) {
    weights = irc_node_is_constant(kernel, kernel->lhs) ? kernel->lhs : kernel->rhs;
  }
  if (weights == IRC_NO_NODE || irc_kernel_node(kernel, weights)->kind == IRC_NODE_LOAD ||
      !irc_node_is_constant(kernel, weights)) {
    return (irc_variants){0};
  }
  return (irc_variants){irc_kernel_axes(kernel, false) & ~irc_node_axes(kernel, weights),
                        {1, IRC_CPU_MOST_POINTER_ROWS}};
}

static bool schedule(irc_backend *backend, irc_plan *plan, irc_kernel *kernel) {
  irc_cpu_context c = {&((cpu_backend *)backend)->machine, backend->options, plan};
  switch (kernel->kind) {
  case IRC_KERNEL_MAP:
    irc_cpu_map(&c, kernel, NULL);
    break;
  case IRC_KERNEL_CONTRACTION:
    if (c.options->schedule == IRC_SCHEDULE_PLAIN ||
        !(irc_cpu_grouped(&c, kernel) || irc_cpu_matmul(&c, kernel))) {
      irc_cpu_rows(&c, kernel);
    }
    break;
  case IRC_KERNEL_ROWS:
    irc_cpu_rows(&c, kernel);
    break;
  case IRC_KERNEL_ATTENTION:
    irc_cpu_attention(&c, kernel);
    break;
  case IRC_KERNEL_LINE:
    if (!irc_cpu_lines_across(&c, kernel)) {
      irc_cpu_lines(&c, kernel);
    }
    break;
  }
  return !irc_failed(irc_plan_diag(plan));
}

static bool generate(irc_backend *backend, irc_loops *const *code, irc_executable *executable,
                     irc_diag *diag) {
  return irc_cpu_generate(&((cpu_backend *)backend)->machine, backend->options, code, executable,
                          diag);
}

static irc_loops *ceiling(irc_backend *backend, irc_ceiling_kernel kernel) {
  const irc_cpu_machine *machine = &((cpu_backend *)backend)->machine;
  if (kernel == IRC_CEILING_MATRIX) {
    return NULL;
  }
  irc_dot_kind byte_dot = machine->dots & IRC_CPU_DOTS_MIXED_BYTES  ? IRC_DOT_MIXED_BYTES
                          : machine->dots & IRC_CPU_DOTS_LIKE_BYTES ? IRC_DOT_SIGNED_BYTES
                                                                    : IRC_DOT_BYTE_PAIRS;
  irc_loops *b = irc_loops_new(IRC_I64);
  irc_emit_ceiling(b, kernel,
                   (irc_ceiling_shape){.lanes = machine->vector_bytes / (int)sizeof(float),
                                       .threads = 1,
                                       .accumulators = machine->vector_registers * 3 / 4,
                                       .streams = true,
                                       .byte_dot = byte_dot});
  return b;
}

static void destroy(irc_backend *backend) {
  free(backend);
}

irc_backend *irc_cpu_backend_new(const irc_compile_options *options, irc_diag *diag) {
  cpu_backend *backend = IRC_NEW(cpu_backend, 1);
  backend->base = (irc_backend){options, schedule, generate, destroy, ceiling, variants};
  if (!irc_cpu_machine_describe(options->cpu, &backend->machine, diag)) {
    free(backend);
    return NULL;
  }
  return &backend->base;
}
