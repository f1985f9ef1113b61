// Counting a thread's loop iterations.
#include "targets/vulkan/schedule/iterations.h"

#include "targets/loop/pointwise.h"

#include <math.h>

// An upper bound on end - begin, or INFINITY. No loop begins below 0.
static double longest_span(const irc_loops *code, irc_reg begin, irc_reg end) {
  irc_scalar first = {0};
  irc_scalar limit;
  irc_loop_is_constant(code, begin, &first);
  if (irc_loop_is_constant(code, end, &limit)) {
    return (double)(limit.i - first.i);
  }
  const irc_statement *s = irc_loop_at(code, end);
  if (s->op == IRC_LOOP_FRAGMENT_LENGTH) {
    return IRC_FRAGMENT_ELEMENTS;
  }
  if (s->op == IRC_LOOP_MIN) {
    return fmin(longest_span(code, begin, s->args[0]), longest_span(code, begin, s->args[1]));
  }
  if (s->op != IRC_LOOP_ADD || !irc_loop_is_constant(code, s->args[1], &limit)) {
    return INFINITY;
  }
  // The builder gathers constants, so that the two ends may be offsets from a third value.
  const irc_statement *start = irc_loop_at(code, begin);
  bool shared = start->op == IRC_LOOP_ADD && start->args[0] == s->args[0] &&
                irc_loop_is_constant(code, start->args[1], &first);
  return s->args[0] == begin ? (double)limit.i : shared ? (double)(limit.i - first.i) : INFINITY;
}

// Counts up to the end of the block that *reg is in, and leaves *reg there. Threads run in
// lockstep, so both sides of a branch count.
static double count_block(const irc_loops *code, irc_reg *reg) {
  double count = 0;
  for (; *reg < code->statements.count && irc_loop_at(code, *reg)->op != IRC_LOOP_END; ++*reg) {
    const irc_statement *s = irc_loop_at(code, *reg);
    if (s->op == IRC_LOOP_IF) {
      ++*reg;
      count += count_block(code, reg);
    } else if (s->op == IRC_LOOP_FOR) {
      double span = longest_span(code, s->args[0], s->args[1]);
      double trips = isfinite(span) ? ceil(fmax(span, 0) / (double)s->immediate.i) : 1;
      ++*reg;
      count += (trips + 1) * (1 + count_block(code, reg));
    }
  }
  return count;
}

double irc_count_iterations(const irc_loops *code) {
  irc_reg reg = 1;
  return count_block(code, &reg);
}

// Some pointwise ops, such as an integer power, are loops themselves.
static double iterations_in_expressions(const irc_kernel *kernel) {
  enum { LANES = 4 };
  irc_loops *b = irc_loops_new(IRC_I32);
  for (int id = 0; id < kernel->nodes.count; id++) {
    const irc_node *node = irc_kernel_node(kernel, id);
    if (node->kind != IRC_NODE_POINTWISE) {
      continue;
    }
    irc_reg operands[3] = {0};
    irc_dtype from = node->dtype;
    for (int i = 0; i < IRC_COUNT(operands) && node->operands[i] != IRC_NO_NODE; i++) {
      from = irc_kernel_node(kernel, node->operands[i])->dtype;
      irc_reg any = irc_loop_splat(b, irc_loop_number(b, irc_working_type(from), 0), LANES);
      operands[i] = irc_loop_get(b, irc_loop_variable(b, any));
    }
    irc_loop_pointwise(b, node->op, from, node->dtype, operands);
  }
  double count = irc_count_iterations(b);
  irc_loops_free(b);
  return count;
}

int64_t irc_gpu_most_steps(const irc_gpu_job *job) {
  if (irc_gpu_has(job->gpu, IRC_GPU_LONG_LOOPS)) {
    return INT32_MAX;
  }
  double each = 1 + iterations_in_expressions(job->kernel);
  return (int64_t)fmax(1, IRC_GPU_CAPPED_ITERATIONS / 2.0 / each);
}
