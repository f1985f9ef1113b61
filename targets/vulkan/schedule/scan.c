// Large running sums. Each thread takes a short run of a line. The runs' totals are lines too, and
// are scanned in the same way, after which each run goes on from the total before it.
#include "targets/loop/pointwise.h"
#include "targets/vulkan/schedule/shader.h"

enum {
  RUN = 16,
  // With fewer elements, the launches cost more than they gain. A shorter line is one thread's
  // work.
  FEWEST_ELEMENTS = 1 << 17,
  SHORTEST_LINE = 4 * RUN,
  OPERAND = -1,
};

// Lines of totals in a temporary, which are scanned in place; or the kernel's operand and result.
typedef struct {
  int buffer;
  int64_t length;
} level;

typedef struct {
  irc_shader shader;
  irc_reg line, run;
} runner;

static int64_t count_lines(const irc_kernel *kernel) {
  return irc_kernel_points(kernel, irc_kernel_axes(kernel, false));
}

static int line_axis(const irc_kernel *kernel) {
  return irc_last_axis(irc_kernel_axes(kernel, true));
}

// Whether neighbouring threads take neighbouring runs of a line, and not neighbouring lines.
static bool goes_along(const irc_kernel *kernel) {
  return kernel->line.stride == 1;
}

static irc_reg total_offset(const runner *r, level l, irc_reg position) {
  const irc_kernel *kernel = r->shader.point.kernel;
  return goes_along(kernel) ? irc_loop_scaled(r->shader.b, position, r->line, l.length)
                            : irc_loop_scaled(r->shader.b, r->line, position, count_lines(kernel));
}

static int lanes_of(const irc_kernel *kernel, level l) {
  return goes_along(kernel) && l.length % 4 == 0 ? 4 : 1;
}

// Places past the end repeat the last. Their sums follow all the others, so they do no harm.
static irc_reg place_in_run(const runner *r, level l, int nth, irc_reg *valid) {
  irc_loops *b = r->shader.b;
  return irc_clamp_position(b, irc_loop_plus(b, irc_loop_times(b, r->run, RUN), nth),
                            irc_round_up(l.length, RUN) - RUN + nth + 1,
                            l.length - lanes_of(r->shader.point.kernel, l), valid);
}

static void sum_run(const runner *r, level l, irc_reg sums[RUN]) {
  irc_loops *b = r->shader.b;
  irc_point point = r->shader.point;
  int lanes = lanes_of(point.kernel, l);
  for (int first = 0; first < RUN; first += lanes) {
    irc_reg place = place_in_run(r, l, first, NULL);
    irc_point_place(&point, irc_axis_bit(line_axis(point.kernel)), place, lanes);
    irc_reg x = l.buffer == OPERAND ? irc_body_value(&point, point.kernel->line.input, NULL, 0)
                                    : irc_loop_load(b, irc_body_buffer(&point, l.buffer),
                                                    total_offset(r, l, place), lanes, IRC_NO_REG);
    for (int i = first; i < first + lanes; i++) {
      sums[i] = irc_loop_extract(b, x, i - first);
      sums[i] = i > 0 ? irc_loop_binary(b, IRC_LOOP_ADD, sums[i - 1], sums[i]) : sums[i];
    }
  }
}

static void store_run(const runner *r, level l, const irc_reg sums[RUN]) {
  irc_loops *b = r->shader.b;
  const irc_point *point = &r->shader.point;
  const irc_kernel *kernel = point->kernel;
  irc_reg memory = irc_body_buffer(point, l.buffer == OPERAND ? kernel->output : l.buffer);
  int lanes = lanes_of(kernel, l);
  for (int first = 0; first < RUN; first += lanes) {
    irc_reg valid = IRC_NO_REG;
    irc_reg place = place_in_run(r, l, first, &valid);
    irc_reg offset = l.buffer == OPERAND ? irc_loop_scaled(b, irc_body_index(point, kernel->store),
                                                           place, kernel->line.stride)
                                         : total_offset(r, l, place);
    irc_reg value = lanes == 4 ? irc_loop_join_four(b, &sums[first]) : sums[first];
    irc_loop_store(b, memory, offset, irc_loop_convert(b, value, irc_loop_dtype(b, memory)), valid);
  }
}

// Stores each run's total; or with `finishes`, its running sums from the scanned total before it.
static void emit_pass(irc_gpu_job *job, int threads, level l, level totals, bool finishes) {
  const irc_kernel *kernel = job->kernel;
  int64_t count = count_lines(kernel) * totals.length;
  runner r = {irc_shader_begin(job, kernel, threads, irc_ceil_div(count, threads))};
  irc_loops *b = r.shader.b;
  irc_reg slow = irc_loop_scaled(b, r.shader.thread, r.shader.group, threads);
  irc_loop_if(b, irc_loop_below(b, slow, count));
  irc_reg fast = irc_take_digit(b, &slow, goes_along(kernel) ? totals.length : count_lines(kernel));
  r.line = goes_along(kernel) ? slow : fast;
  r.run = goes_along(kernel) ? fast : slow;
  irc_point_unflatten(&r.shader.point, irc_kernel_axes(kernel, false), r.line);
  irc_reg before = IRC_NO_REG;
  if (finishes && totals.length > 1) {
    before = irc_loop_load(b, irc_body_buffer(&r.shader.point, totals.buffer),
                           total_offset(&r, totals, irc_loop_plus(b, r.run, -1)), 1,
                           irc_loop_binary_int(b, IRC_LOOP_NE, r.run, 0));
  }
  irc_reg sums[RUN];
  sum_run(&r, l, sums);
  for (int i = 0; i < RUN && before; i++) {
    sums[i] = irc_loop_binary(b, IRC_LOOP_ADD, before, sums[i]);
  }
  if (finishes) {
    store_run(&r, l, sums);
  } else {
    irc_loop_store(b, irc_body_buffer(&r.shader.point, totals.buffer),
                   total_offset(&r, totals, r.run), sums[RUN - 1], IRC_NO_REG);
  }
  irc_loop_end(b);
  irc_shader_end(&r.shader, job->launches.count == 0 ? NULL : finishes ? "finish" : "totals");
}

static void scan_level(irc_gpu_job *job, int threads, level l) {
  const irc_kernel *kernel = job->kernel;
  level totals = {.length = irc_ceil_div(l.length, RUN)};
  if (totals.length > 1) {
    totals.buffer =
        irc_gpu_temporary(job, irc_working_type(kernel->buffers.items[kernel->output].dtype),
                          count_lines(kernel) * totals.length);
    emit_pass(job, threads, l, totals, false);
    scan_level(job, threads, totals);
  }
  emit_pass(job, threads, l, totals, true);
}

static void emit(irc_gpu_job *job, const irc_gpu_choice *choice) {
  scan_level(job, choice->threads,
             (level){OPERAND, job->kernel->axes[line_axis(job->kernel)].extent});
}

void irc_offer_scan(const irc_gpu_job *job, irc_gpu_choices *choices) {
  const irc_kernel *kernel = job->kernel;
  if (kernel->line.op != IRC_OP_CUMSUM || irc_kernel_varying(kernel)) {
    return;
  }
  int64_t length = kernel->axes[line_axis(kernel)].extent;
  bool lines_suffice = !goes_along(kernel) && count_lines(kernel) >= irc_gpu_capacity(job->gpu);
  if (length > SHORTEST_LINE && length * count_lines(kernel) >= FEWEST_ELEMENTS && !lines_suffice) {
    irc_gpu_offer(choices, (irc_gpu_choice){emit, .threads = irc_gpu_threads(job->gpu, 128)},
                  "runs of %d, then their totals", RUN);
  }
}
