// Scheduling scans, sorts and scatters. A short line is one thread's work; a long one is shared.
#include "targets/loop/line.h"

#include "targets/loop/pointwise.h"
#include "targets/vulkan/schedule/iterations.h"
#include "targets/vulkan/schedule/shader.h"

enum {
  LONGEST_SERIAL_SCAN = 64,
  SCATTER_BATCH = 16,   // updates whose loads a thread waits for together
  FIRST_RUN = 128,      // a sort ranks so many elements against each other before it merges
  SCATTER_RUN = 1 << 14 // updates of one line in one launch, so that none runs for long
};

static int line_axis(const irc_kernel *kernel) {
  return irc_last_axis(irc_kernel_axes(kernel, true));
}

static int64_t count_lines(const irc_kernel *kernel) {
  return irc_kernel_points(kernel, irc_kernel_axes(kernel, false));
}

static int64_t lines_in_run(const irc_kernel *kernel) {
  return irc_kernel_size(kernel, irc_kernel_axes(kernel, false));
}

static int64_t longest_line(const irc_kernel *kernel) {
  return irc_size_bound(kernel->line.extent);
}

// Begins a launch with `each` threads to a line. Sets *place to the thread's number within its
// line.
static irc_shader begin_lines(irc_gpu_job *job, int threads, int64_t each, irc_reg *place) {
  irc_sizes *sizes = job->kernel->indices.sizes;
  int64_t count = irc_size_mul(sizes, lines_in_run(job->kernel), each);
  irc_shader shader =
      irc_shader_begin(job, job->kernel, threads, irc_size_ceil_div(sizes, count, threads));
  irc_loops *b = shader.b;
  irc_reg line = irc_loop_scaled(b, shader.thread, shader.group, threads);
  irc_loop_if(b, irc_loop_below(b, line, count));
  *place = irc_take_digit(b, &line, each);
  irc_point_unflatten(&shader.point, irc_kernel_axes(job->kernel, false), line);
  return shader;
}

static void end_lines(irc_shader *shader, const char *step) {
  irc_loop_end(shader->b);
  irc_shader_end(shader, step);
}

static irc_reg read_input(irc_point point, irc_reg position) {
  point.at[line_axis(point.kernel)] = position;
  return irc_body_value(&point, point.kernel->line.input, NULL, 0);
}

// In the result, or in a buffer that is laid out like it.
static irc_reg result_offset(const irc_point *point, irc_reg position) {
  const irc_kernel *kernel = point->kernel;
  return irc_loop_scaled(point->b, irc_body_index(point, kernel->store), position,
                         kernel->line.stride);
}

static void store_at(const irc_point *point, int buffer, irc_reg position, irc_reg value) {
  irc_reg memory = irc_body_buffer(point, buffer);
  value = irc_loop_convert(point->b, value, irc_loop_dtype(point->b, memory));
  irc_loop_store(point->b, memory, result_offset(point, position), value, IRC_NO_REG);
}

static void emit_in_order(irc_gpu_job *job, const irc_gpu_choice *choice) {
  irc_reg place = IRC_NO_REG;
  irc_shader shader = begin_lines(job, choice->threads, 1, &place);
  irc_emit_line(&shader.point);
  end_lines(&shader, NULL);
}

// An update that has the same target as an earlier one of the batch goes on from that one's result.
static void scatter_batch(irc_point point, irc_reg first, int64_t end) {
  irc_loops *b = point.b;
  const irc_line *line = &point.kernel->line;
  irc_reg memory = irc_body_buffer(&point, point.kernel->output);
  irc_dtype dtype = irc_loop_dtype(b, memory);
  irc_reg offsets[SCATTER_BATCH], masks[SCATTER_BATCH], values[SCATTER_BATCH];
  for (int i = 0; i < SCATTER_BATCH; i++) {
    masks[i] = IRC_NO_REG;
    point.at[line_axis(point.kernel)] = irc_clamp_position(b, irc_loop_plus(b, first, i), INT32_MAX,
                                                           irc_loop_less(b, end, 1), &masks[i]);
    irc_reg offset = result_offset(&point, irc_line_target(&point, &masks[i]));
    offsets[i] = irc_loop_select(b, masks[i], offset, irc_loop_int(b, -1));
    values[i] = irc_body_value(&point, line->input, NULL, 0);
    if (line->combiner != IRC_OP_COPY) {
      irc_reg old = irc_loop_load(b, memory, offset, 1, masks[i]);
      for (int j = 0; j < i; j++) {
        old =
            irc_loop_select(b, irc_loop_binary(b, IRC_LOOP_EQ, offsets[j], offset), values[j], old);
      }
      values[i] = irc_loop_combine(b, line->combiner,
                                   irc_loop_convert(b, old, irc_working_type(dtype)), values[i]);
    }
    values[i] = irc_loop_convert(b, values[i], dtype);
  }
  for (int i = 0; i < SCATTER_BATCH; i++) {
    irc_loop_store(b, memory, offsets[i], values[i], masks[i]);
  }
}

static void emit_scatter(irc_gpu_job *job, const irc_gpu_choice *choice) {
  int64_t updates = job->kernel->axes[line_axis(job->kernel)].extent;
  int64_t run = irc_min(SCATTER_RUN, irc_gpu_most_steps(job));
  for (int64_t first = 0; first < updates; first += run) {
    irc_reg place = IRC_NO_REG;
    irc_shader shader = begin_lines(job, choice->threads, 1, &place);
    irc_loops *b = shader.b;
    int64_t end =
        irc_size_min(b->sizes, first + run, irc_axis_size(job->kernel, line_axis(job->kernel)));
    if (choice->unroll > 1) {
      irc_reg begin = irc_loop_int(b, first);
      scatter_batch(shader.point, irc_loop_for(b, begin, irc_loop_int(b, end), SCATTER_BATCH), end);
      irc_loop_end(b);
    } else {
      irc_emit_scatter(&shader.point, first, end);
    }
    end_lines(&shader, first == 0 ? NULL : "more");
  }
}

// Combines `initial` and the elements from `first` up to `end`. With `before`, also stores each
// running total.
static irc_reg scan_part(const irc_point *point, irc_reg first, irc_reg end, irc_reg initial,
                         irc_reg before) {
  irc_loops *b = point->b;
  irc_op combiner = irc_op_combiner(point->kernel->line.op);
  irc_reg running = irc_loop_variable(b, initial);
  irc_reg i = irc_loop_for(b, first, end, 1);
  irc_reg next = irc_loop_combine(b, combiner, irc_loop_get(b, running), read_input(*point, i));
  irc_loop_set(b, running, next);
  if (before) {
    store_at(point, point->kernel->output, i, irc_loop_combine(b, combiner, before, next));
  }
  irc_loop_end(b);
  return irc_loop_get(b, running);
}

// The sum of the values of the threads before this one.
static irc_reg sum_before(const irc_shader *shader, irc_reg value, irc_reg zero) {
  irc_loops *b = shader->b;
  irc_reg sums = irc_loop_array(b, IRC_LOOP_SHARED, irc_loop_dtype(b, value), shader->threads);
  irc_reg earlier = zero;
  for (int distance = 1; distance < shader->threads; distance *= 2) {
    irc_loop_store(b, sums, shader->thread, irc_loop_binary(b, IRC_LOOP_ADD, earlier, value),
                   IRC_NO_REG);
    irc_loop_barrier(b);
    irc_reg exists = irc_loop_binary(b, IRC_LOOP_LE, irc_loop_int(b, distance), shader->thread);
    irc_reg other = irc_loop_load(b, sums, irc_loop_plus(b, shader->thread, -distance), 1, exists);
    earlier = irc_loop_binary(b, IRC_LOOP_ADD, earlier, other);
    irc_loop_barrier(b);
  }
  return earlier;
}

// A line that is too long for one launch is scanned in segments, each of which hands its total on.
typedef struct {
  int64_t first, end;
  int64_t number, count;
  int carries; // a buffer with a total for each line and segment, if there are several
} segment;

static irc_dtype scan_type(const irc_kernel *kernel) {
  return irc_working_type(kernel->buffers.items[kernel->output].dtype);
}

static irc_reg scan_identity(const irc_point *point) {
  irc_dtype dtype = scan_type(point->kernel);
  return irc_loop_constant(point->b, dtype,
                           irc_op_identity(irc_op_combiner(point->kernel->line.op), dtype));
}

static irc_reg carry_offset(const irc_shader *shader, int64_t number) {
  irc_kernel *kernel = shader->job->kernel;
  irc_index line = irc_kernel_flat_index(kernel, irc_kernel_axes(kernel, false));
  return irc_loop_plus(shader->b, irc_body_index(&shader->point, line),
                       number * count_lines(kernel));
}

static irc_reg carry_in(const irc_shader *shader, const segment *s) {
  return s->number == 0 ? scan_identity(&shader->point)
                        : irc_loop_load(shader->b, irc_body_buffer(&shader->point, s->carries),
                                        carry_offset(shader, s->number - 1), 1, IRC_NO_REG);
}

static void carry_out(const irc_shader *shader, const segment *s, irc_reg total, irc_reg mask) {
  if (s->number + 1 < s->count) {
    irc_loop_store(shader->b, irc_body_buffer(&shader->point, s->carries),
                   carry_offset(shader, s->number), total, mask);
  }
}

static const char *segment_step(const segment *s) {
  return s->number == 0 ? NULL : "more";
}

// A sum starts afresh, so that it does not stall. A product goes on from the carry, so that it
// overflows where the product in order does.
static void emit_serial_segment(irc_gpu_job *job, int threads, const segment *s) {
  irc_reg place = IRC_NO_REG;
  irc_shader shader = begin_lines(job, threads, 1, &place);
  irc_loops *b = shader.b;
  irc_op combiner = irc_op_combiner(job->kernel->line.op);
  irc_reg identity = scan_identity(&shader.point);
  irc_reg carry = carry_in(&shader, s);
  irc_reg before = combiner == IRC_OP_ADD ? carry : identity;
  irc_reg first = irc_loop_int(b, s->first);
  irc_reg own = scan_part(&shader.point, first, irc_loop_int(b, s->end),
                          combiner == IRC_OP_ADD ? identity : carry, before);
  carry_out(&shader, s, irc_loop_combine(b, combiner, before, own), IRC_NO_REG);
  end_lines(&shader, segment_step(s));
}

// A workgroup takes each line. A thread sums its part, learns the sum before it, and goes again.
static void emit_shared_segment(irc_gpu_job *job, int threads, const segment *s) {
  const irc_kernel *kernel = job->kernel;
  irc_shader shader = irc_shader_begin(job, kernel, threads, lines_in_run(kernel));
  irc_loops *b = shader.b;
  irc_point_unflatten(&shader.point, irc_kernel_axes(kernel, false), shader.group);
  int64_t each = irc_size_ceil_div(
      b->sizes, irc_size_max(b->sizes, irc_loop_less(b, s->end, s->first), 0), threads);
  irc_reg first = irc_loop_plus(b, irc_loop_times(b, shader.thread, each), s->first);
  irc_reg end = irc_loop_binary_int(b, IRC_LOOP_MIN, irc_loop_plus(b, first, each), s->end);
  irc_reg zero = irc_loop_number(b, scan_type(kernel), 0);
  irc_reg own = scan_part(&shader.point, first, end, zero, IRC_NO_REG);
  irc_reg before = sum_before(&shader, own, zero);
  before = s->number == 0 ? before : irc_loop_binary(b, IRC_LOOP_ADD, carry_in(&shader, s), before);
  scan_part(&shader.point, first, end, zero, before);
  if (s->count > 1) {
    carry_out(&shader, s, irc_loop_binary(b, IRC_LOOP_ADD, before, own),
              irc_loop_binary_int(b, IRC_LOOP_EQ, shader.thread, threads - 1));
  }
  irc_shader_end(&shader, segment_step(s));
}

static void emit_segments(irc_gpu_job *job, int threads, int64_t length,
                          void (*emit)(irc_gpu_job *, int, const segment *)) {
  const irc_kernel *kernel = job->kernel;
  segment s = {.count = irc_ceil_div(longest_line(kernel), length)};
  if (s.count > 1) {
    s.carries = irc_gpu_temporary(job, scan_type(kernel), (s.count - 1) * count_lines(kernel));
  }
  for (; s.number < s.count; s.number++) {
    s.first = s.number * length;
    s.end = irc_size_min(kernel->indices.sizes, s.first + length, kernel->line.extent);
    emit(job, threads, &s);
  }
}

static void emit_serial_scan(irc_gpu_job *job, const irc_gpu_choice *choice) {
  emit_segments(job, choice->threads, irc_gpu_most_steps(job), emit_serial_segment);
}

static void emit_shared_sum(irc_gpu_job *job, const irc_gpu_choice *choice) {
  emit_segments(job, choice->threads, choice->threads * irc_ceil_div(irc_gpu_most_steps(job), 2),
                emit_shared_segment);
}

static irc_reg at_most_extent(const irc_point *point, irc_reg position) {
  return irc_loop_binary_int(point->b, IRC_LOOP_MIN, position, point->kernel->line.extent);
}

static irc_reg run_start(irc_loops *b, irc_reg position, int64_t run) {
  return irc_loop_times(b, irc_loop_quotient(b, position, run), run);
}

// Each element counts those of its run that come before it.
static void emit_ranks(irc_gpu_job *job, int threads, int buffer) {
  irc_reg own = IRC_NO_REG;
  irc_shader shader = begin_lines(job, threads, job->kernel->line.extent, &own);
  irc_loops *b = shader.b;
  irc_reg first = run_start(b, own, FIRST_RUN);
  irc_reg end = at_most_extent(&shader.point, irc_loop_plus(b, first, FIRST_RUN));
  irc_reg rank = irc_loop_variable(b, first);
  irc_reg other = irc_loop_for(b, first, end, 1);
  irc_reg ahead = irc_loop_convert(b, irc_line_precedes(&shader.point, other, own), b->index_type);
  irc_loop_set(b, rank, irc_loop_add(b, irc_loop_get(b, rank), ahead));
  irc_loop_end(b);
  store_at(&shader.point, buffer, irc_loop_get(b, rank), own);
  end_lines(&shader, NULL);
}

static irc_reg item_at(const irc_point *point, int buffer, irc_reg position) {
  irc_reg item = irc_loop_load(point->b, irc_body_buffer(point, buffer),
                               result_offset(point, position), 1, IRC_NO_REG);
  return irc_loop_convert(point->b, item, point->b->index_type);
}

// Merges pairs of sorted runs: each element finds its place in the other run by bisection.
static void emit_merge(irc_gpu_job *job, int threads, int64_t run, int from, int to) {
  irc_reg own = IRC_NO_REG;
  irc_shader shader = begin_lines(job, threads, job->kernel->line.extent, &own);
  irc_loops *b = shader.b;
  const irc_point *point = &shader.point;
  irc_reg item = item_at(point, from, own);
  irc_reg other = irc_loop_binary_int(b, IRC_LOOP_XOR, run_start(b, own, run), run);
  irc_reg first = at_most_extent(point, other);
  irc_reg low = irc_loop_variable(b, first);
  irc_reg high = irc_loop_variable(b, at_most_extent(point, irc_loop_plus(b, other, run)));
  irc_loop_count(b, 64);
  irc_reg left = irc_loop_get(b, low);
  irc_reg right = irc_loop_get(b, high);
  irc_loop_break_if(b, irc_loop_binary(b, IRC_LOOP_EQ, left, right));
  irc_reg middle = irc_loop_quotient(b, irc_loop_add(b, left, right), 2);
  irc_reg before = irc_line_precedes(point, item_at(point, from, middle), item);
  irc_loop_set(b, low, irc_loop_select(b, before, irc_loop_plus(b, middle, 1), left));
  irc_loop_set(b, high, irc_loop_select(b, before, right, middle));
  irc_loop_end(b);
  irc_reg place = irc_loop_add(b, run_start(b, own, 2 * run), irc_loop_remainder(b, own, run));
  store_at(point, to, irc_loop_add(b, place, irc_loop_scaled(b, irc_loop_get(b, low), first, -1)),
           item);
  end_lines(&shader, "merge");
}

// The positions go to and fro between the result and a temporary, and end in the result.
static void emit_merge_sort(irc_gpu_job *job, const irc_gpu_choice *choice) {
  const irc_kernel *kernel = job->kernel;
  int merges =
      __builtin_ctzll(irc_power_of_two_above(irc_ceil_div(longest_line(kernel), FIRST_RUN)));
  irc_buffer result = kernel->buffers.items[kernel->output];
  const int buffers[] = {kernel->output,
                         merges > 0 ? irc_gpu_temporary(job, result.dtype, result.count) : -1};
  emit_ranks(job, choice->threads, buffers[merges % 2]);
  for (int64_t run = FIRST_RUN; merges > 0; run *= 2, merges--) {
    emit_merge(job, choice->threads, run, buffers[merges % 2], buffers[(merges - 1) % 2]);
  }
}

void irc_offer_line(const irc_gpu_job *job, bool plain, irc_gpu_choices *choices) {
  const irc_kernel *kernel = job->kernel;
  irc_gpu_choice choice = {emit_in_order, .threads = 64};
  const char *name = "a line a thread";
  // A heap sort's inner loop is bounded by the bits of a position.
  int64_t steps = longest_line(kernel) * (kernel->line.op == IRC_OP_ARG_SORT ? 2 * 64 : 1);
  bool too_long = steps > irc_gpu_most_steps(job);
  if (kernel->line.op == IRC_OP_SCATTER) {
    choice.emit = emit_scatter;
    bool batches = !plain && kernel->axes[line_axis(kernel)].extent >= 4 * SCATTER_BATCH;
    choice.unroll = batches ? SCATTER_BATCH : 1;
    name = batches ? "a line a thread, in batches" : name;
  } else if (kernel->line.op == IRC_OP_ARG_SORT && (!plain || too_long)) {
    choice.emit = emit_merge_sort;
    name = "ranks, then merges";
  } else if (kernel->line.op == IRC_OP_CUMSUM && longest_line(kernel) > LONGEST_SERIAL_SCAN &&
             count_lines(kernel) < irc_gpu_capacity(job->gpu) / 4 && !plain) {
    choice.emit = emit_shared_sum;
    choice.threads =
        irc_gpu_threads(job->gpu, irc_max(32, irc_min(1024, longest_line(kernel) / 4)));
    name = "a line a workgroup";
  } else if (too_long) {
    choice.emit = emit_serial_scan;
  }
  irc_gpu_offer(choices, choice, "%s", name);
}
