// Scheduling row kernels. A cluster of threads shares each row, and keeps a short row in registers
// from one stage to the next. Where rows are few and long, workgroups share them too: each stage is
// then a launch that leaves partial results, which the later launches combine.
#include "targets/loop/pointwise.h"
#include "targets/vulkan/schedule/iterations.h"
#include "targets/vulkan/schedule/shader.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum {
  UNROLL = 4,        // loads in flight in a loop
  MOST_KEPT = 32,    // steps of a row that is written out with no loop
  MOST_STEPS = 8192, // for one thread, so that a sum does not stall and no launch runs for long
};

typedef struct {
  irc_point point;
  irc_reg valid; // whether the place is within the row
  irc_knowns knowns;
} place;

typedef struct {
  irc_shader shader;
  const irc_kernel *kernel;
  const irc_gpu_choice *choice;
  const int *partials;  // a buffer for each stage, when rows are split
  int64_t rows, length; // both in units of one access
  int64_t steps;        // for one thread
  struct {
    int64_t rows, length, steps;
  } run;      // the same as sizes, where those are at the bounds
  int stride; // between the threads of a cluster
  irc_reg row, member, split;
  irc_reg live;      // whether the row exists
  irc_known *totals; // of the stages so far
  int total_count;
  place *kept; // one for each step, or NULL
} row_writer;

static int lanes_along(const irc_gpu_choice *choice) {
  return choice->along ? choice->lanes : 1;
}

static int lanes_across(const irc_gpu_choice *choice) {
  return choice->along ? 1 : choice->lanes;
}

static int64_t count_points(const irc_kernel *kernel, bool reduced) {
  return irc_kernel_points(kernel, irc_kernel_axes(kernel, reduced));
}

static bool stores_rows(const irc_kernel *kernel) {
  return (irc_index_sum(&kernel->indices, kernel->store).axes & irc_kernel_axes(kernel, true)) != 0;
}

// `step` is below `reach`.
static place place_at(const row_writer *w, irc_reg step, int64_t reach) {
  irc_loops *b = w->shader.b;
  const irc_gpu_choice *choice = w->choice;
  place at = {w->shader.point};
  irc_reg position = irc_loop_scaled(b, step, w->split, w->run.steps);
  position = irc_loop_scaled(b, w->member, position, choice->cluster);
  reach = ((choice->splits - 1) * w->steps + reach) * choice->cluster;
  position = irc_clamp_position(b, position, reach, irc_loop_less(b, w->run.length, 1), &at.valid);
  irc_point_place(&at.point, irc_kernel_axes(w->kernel, true),
                  irc_loop_times(b, position, lanes_along(choice)), lanes_along(choice));
  return at;
}

static irc_reg evaluate(const row_writer *w, const place *at, int node) {
  int count = at->knowns.count;
  irc_known *known = IRC_NEW(irc_known, count + w->total_count + 1);
  memcpy(known, at->knowns.items, count * sizeof *known);
  memcpy(known + count, w->totals, w->total_count * sizeof *known);
  irc_reg value = irc_body_value(&at->point, node, known, count + w->total_count);
  free(known);
  return value;
}

static irc_reg identity(const row_writer *w, const irc_stage *stage, int lanes) {
  irc_dtype dtype = irc_kernel_node(w->kernel, stage->accumulator)->dtype;
  irc_reg value = irc_loop_constant(w->shader.b, dtype, irc_op_identity(stage->combiner, dtype));
  return irc_loop_splat(w->shader.b, value, lanes);
}

static irc_reg accumulate(const row_writer *w, const irc_stage *stage, const place *at,
                          irc_reg total) {
  irc_loops *b = w->shader.b;
  irc_reg next;
  if (w->kernel->kind == IRC_KERNEL_CONTRACTION) {
    irc_reg lhs = evaluate(w, at, w->kernel->lhs);
    next = irc_loop_fma(b, lhs, evaluate(w, at, w->kernel->rhs), total);
  } else {
    next = irc_loop_combine(b, stage->combiner, total, evaluate(w, at, stage->input));
  }
  return at->valid ? irc_loop_select(b, at->valid, next, total) : next;
}

static irc_reg reduce_own_steps(const row_writer *w, const irc_stage *stage) {
  irc_loops *b = w->shader.b;
  irc_reg total = identity(w, stage, w->choice->lanes);
  if (w->kept != NULL) {
    for (int step = 0; step < w->steps; step++) {
      total = accumulate(w, stage, &w->kept[step], total);
    }
    return total;
  }
  int unroll = w->choice->unroll;
  irc_reg running = irc_loop_variable(b, total);
  irc_reg zero = irc_loop_int(b, 0);
  irc_reg step = irc_loop_for(b, zero, irc_loop_int(b, w->run.steps), unroll);
  total = irc_loop_get(b, running);
  for (int i = 0; i < unroll; i++) {
    place at = place_at(w, irc_loop_plus(b, step, i), w->steps);
    total = accumulate(w, stage, &at, total);
  }
  irc_loop_set(b, running, total);
  irc_loop_end(b);
  return irc_loop_get(b, running);
}

static irc_reg reduce_stage(row_writer *w, const irc_stage *stage) {
  irc_reg total = reduce_own_steps(w, stage);
  if (w->choice->along) {
    total = irc_loop_combine_lanes(w->shader.b, stage->combiner, total);
  }
  return irc_shader_combine(&w->shader, stage->combiner, total, w->choice->cluster, w->stride);
}

// Neighbouring threads read neighbouring partial results.
static irc_reg partial_offset(const row_writer *w, irc_reg split) {
  irc_loops *b = w->shader.b;
  return w->choice->along
             ? irc_loop_scaled(b, split, w->row, w->choice->splits)
             : irc_loop_times(b, irc_loop_scaled(b, w->row, split, w->rows), w->choice->lanes);
}

static irc_reg reduce_partials(row_writer *w, int index) {
  irc_loops *b = w->shader.b;
  const irc_gpu_choice *choice = w->choice;
  const irc_stage *stage = &w->kernel->stages.items[index];
  irc_reg partials = irc_body_buffer(&w->shader.point, w->partials[index]);
  irc_reg running = irc_loop_variable(b, identity(w, stage, lanes_across(choice)));
  irc_reg split = irc_loop_for(b, w->member, irc_loop_int(b, choice->splits), choice->cluster);
  irc_reg value =
      irc_loop_load(b, partials, partial_offset(w, split), lanes_across(choice), IRC_NO_REG);
  irc_loop_set(b, running, irc_loop_combine(b, stage->combiner, irc_loop_get(b, running), value));
  irc_loop_end(b);
  return irc_shader_combine(&w->shader, stage->combiner, irc_loop_get(b, running), choice->cluster,
                            w->stride);
}

// Whether this thread is the one that stores its row's single result.
static irc_reg leads(const row_writer *w) {
  irc_loops *b = w->shader.b;
  return irc_loop_both(b, w->live,
                       w->choice->cluster > 1 ? irc_loop_below(b, w->member, 1) : IRC_NO_REG);
}

static void store_places(const row_writer *w, place *places, int count) {
  const irc_kernel *kernel = w->kernel;
  irc_reg values[MOST_KEPT];
  for (int i = 0; i < count; i++) {
    values[i] = evaluate(w, &places[i], kernel->result);
  }
  for (int i = 0; i < count; i++) {
    places[i].point.mask = irc_loop_both(w->shader.b, w->live, places[i].valid);
    irc_body_store(&places[i].point, kernel->output, kernel->store, values[i]);
  }
}

static void store_result(const row_writer *w) {
  irc_loops *b = w->shader.b;
  if (!stores_rows(w->kernel)) {
    store_places(w, &(place){w->shader.point, leads(w)}, 1);
  } else if (w->kept != NULL) {
    store_places(w, w->kept, (int)w->steps);
  } else {
    irc_reg zero = irc_loop_int(b, 0);
    irc_reg step = irc_loop_for(b, zero, irc_loop_int(b, w->run.steps), w->choice->unroll);
    place places[UNROLL];
    for (int i = 0; i < w->choice->unroll; i++) {
      places[i] = place_at(w, irc_loop_plus(b, step, i), w->steps);
    }
    store_places(w, places, w->choice->unroll);
    irc_loop_end(b);
  }
}

static int kernel_cost(const irc_kernel *kernel) {
  int cost = stores_rows(kernel) ? irc_kernel_cost(kernel, kernel->result) : 0;
  for (int i = 0; i < kernel->stages.count; i++) {
    cost += irc_kernel_cost(kernel, kernel->stages.items[i].input);
  }
  return cost;
}

// Written out in full, a row's loads are all in flight at once, and none is repeated.
static bool keeps_row(const irc_kernel *kernel, const irc_gpu_choice *choice, int64_t steps) {
  bool once = kernel->stages.count == 1 && !stores_rows(kernel);
  return choice->unroll > 1 && choice->splits == 1 && steps <= (once ? MOST_KEPT : 8) &&
         steps * kernel_cost(kernel) <= 512;
}

static void keep_row(row_writer *w) {
  bool *live = irc_kernel_live_nodes(w->kernel);
  w->kept = IRC_NEW(place, w->steps);
  for (int step = 0; step < w->steps; step++) {
    place *at = &w->kept[step];
    *at = place_at(w, irc_loop_int(w->shader.b, step), step + 1);
    irc_preload(&at->point, live, irc_kernel_axes(w->kernel, true), &at->knowns);
  }
  free(live);
}

static row_writer begin_rows(irc_gpu_job *job, const irc_gpu_choice *choice, int splits) {
  const irc_kernel *kernel = job->kernel;
  int width = choice->threads / choice->cluster;
  row_writer w = {.kernel = kernel,
                  .choice = choice,
                  .rows = count_points(kernel, false) / lanes_across(choice),
                  .length = count_points(kernel, true) / lanes_along(choice),
                  .stride = choice->along ? 1 : width,
                  .totals = IRC_NEW(irc_known, kernel->stages.count + 1)};
  w.steps = irc_ceil_div(w.length, (int64_t)choice->cluster * choice->splits);
  irc_sizes *s = kernel->indices.sizes;
  w.run.rows = irc_size_div(s, irc_kernel_size(kernel, irc_kernel_axes(kernel, false)),
                            lanes_across(choice));
  w.run.length =
      irc_size_div(s, irc_kernel_size(kernel, irc_kernel_axes(kernel, true)), lanes_along(choice));
  w.run.steps = irc_size_ceil_div(s, w.run.length, (int64_t)choice->cluster * choice->splits);
  int64_t blocks = irc_size_ceil_div(s, w.run.rows, width);
  w.shader = irc_shader_begin(job, kernel, choice->threads, irc_size_mul(s, blocks, splits));
  irc_loops *b = w.shader.b;
  irc_reg slow = w.shader.thread, block = w.shader.group;
  irc_reg fast = irc_take_digit(b, &slow, choice->along ? choice->cluster : width);
  w.member = choice->cluster == 1 ? irc_loop_int(b, 0) : choice->along ? fast : slow;
  w.split = irc_take_digit(b, &block, splits);
  w.row =
      irc_clamp_position(b, irc_loop_scaled(b, choice->along ? slow : fast, block, width),
                         irc_size_mul(s, blocks, width), irc_loop_less(b, w.run.rows, 1), &w.live);
  irc_point_place(&w.shader.point, irc_kernel_axes(kernel, false),
                  irc_loop_times(b, w.row, lanes_across(choice)), lanes_across(choice));
  if (keeps_row(kernel, choice, w.steps)) {
    keep_row(&w);
  } else {
    w.steps = irc_round_up(w.steps, choice->unroll);
    w.run.steps = irc_size_round_up(s, w.run.steps, choice->unroll);
  }
  return w;
}

static void end_rows(row_writer *w, const char *step) {
  irc_shader_end(&w->shader, step);
  free(w->totals);
  free(w->kept);
}

static void add_total(row_writer *w, irc_reg total) {
  int accumulator = w->kernel->stages.items[w->total_count].accumulator;
  w->totals[w->total_count++] = (irc_known){accumulator, total};
}

static void emit_whole(irc_gpu_job *job, const irc_gpu_choice *choice) {
  row_writer w = begin_rows(job, choice, 1);
  for (int i = 0; i < w.kernel->stages.count; i++) {
    add_total(&w, reduce_stage(&w, &w.kernel->stages.items[i]));
  }
  store_result(&w);
  end_rows(&w, NULL);
}

static void emit_split(irc_gpu_job *job, const irc_gpu_choice *choice) {
  const irc_kernel *kernel = job->kernel;
  int stages = kernel->stages.count;
  int *partials = IRC_NEW(int, stages + 1);
  for (int i = 0; i < stages; i++) {
    irc_dtype dtype = irc_kernel_node(kernel, kernel->stages.items[i].accumulator)->dtype;
    partials[i] = irc_gpu_temporary(job, dtype, count_points(kernel, false) * choice->splits);
  }
  for (int stage = 0; stage <= stages; stage++) {
    row_writer w =
        begin_rows(job, choice, stage < stages || stores_rows(kernel) ? choice->splits : 1);
    w.partials = partials;
    for (int i = 0; i < stage; i++) {
      add_total(&w, reduce_partials(&w, i));
    }
    if (stage < stages) {
      irc_reg total = reduce_stage(&w, &kernel->stages.items[stage]);
      irc_reg memory = irc_body_buffer(&w.shader.point, partials[stage]);
      irc_reg offset = partial_offset(&w, w.split);
      irc_loop_store(w.shader.b, memory, offset, total, leads(&w));
    } else {
      store_result(&w);
    }
    end_rows(&w, stage == 0 ? NULL : stage < stages ? "stage" : "finish");
  }
  free(partials);
}

// Whether the largest operand is nearer to contiguous along the rows than across them.
static bool reads_along(const irc_kernel *kernel) {
  int load = IRC_NO_NODE;
  // If neighbouring rows share one factor of a product, the other one decides.
  irc_axes parallel = irc_kernel_axes(kernel, false);
  if (kernel->kind == IRC_KERNEL_CONTRACTION && irc_natural_lanes(kernel, parallel) > 1) {
    irc_axes last = irc_axis_bit(irc_last_axis(parallel));
    bool has_left = irc_kernel_node(kernel, kernel->lhs)->axes & last;
    load = irc_kernel_largest_load(kernel, has_left ? kernel->lhs : kernel->rhs);
  }
  for (int i = 0; i < kernel->stages.count && load == IRC_NO_NODE; i++) {
    load = irc_kernel_largest_load(kernel, kernel->stages.items[i].input);
  }
  int64_t along = irc_load_stride(kernel, load, irc_last_axis(irc_kernel_axes(kernel, true)));
  int64_t across = irc_load_stride(kernel, load, irc_last_axis(irc_kernel_axes(kernel, false)));
  return count_points(kernel, false) == 1 || across == 0 || along <= across;
}

// The most threads that have room in shared memory to combine each type of total.
static int most_threads(const irc_gpu_job *job, int lanes, int wanted) {
  const irc_kernel *kernel = job->kernel;
  bool seen[IRC_DTYPE_COUNT] = {0};
  int64_t bytes = 0;
  for (int i = 0; i < kernel->stages.count; i++) {
    irc_dtype dtype = irc_kernel_node(kernel, kernel->stages.items[i].accumulator)->dtype;
    bytes += seen[dtype] ? 0 : lanes * irc_max(4, irc_dtype_size(dtype));
    seen[dtype] = true;
  }
  return irc_gpu_threads(job->gpu, irc_min(wanted, job->gpu->shared_memory / irc_max(1, bytes)));
}

// `most_steps` is for one pass over a row, or over its partial results.
static void offer(const irc_gpu_job *job, irc_gpu_choice choice, int64_t most_steps,
                  irc_gpu_choices *choices) {
  int64_t length = count_points(job->kernel, true) / lanes_along(&choice);
  int64_t own_steps = irc_min(most_steps, MOST_STEPS);
  while (length / (choice.cluster * own_steps) > choice.cluster * most_steps &&
         choice.cluster < choice.threads) {
    choice.cluster *= 2;
  }
  choice.splits = (int)irc_max(choice.splits, irc_ceil_div(length, choice.cluster * own_steps));
  choice.emit = choice.splits > 1 ? emit_split : emit_whole;
  char split[32] = "";
  if (choice.splits > 1) {
    snprintf(split, sizeof split, ", split %d ways", choice.splits);
  }
  irc_gpu_offer(choices, choice, "%d lanes %s rows, %d of %d threads a row%s", choice.lanes,
                choice.along ? "along" : "across", choice.cluster, choice.threads, split);
}

static int usual_cluster(const irc_gpu *gpu, const irc_gpu_choice *choice, int64_t rows,
                         int64_t length) {
  int64_t cluster = irc_power_of_two_above(irc_ceil_div(length, UNROLL));
  int64_t to_fill = irc_power_of_two_above(irc_ceil_div(irc_gpu_capacity(gpu), rows));
  if (choice->along) {
    return irc_gpu_threads(gpu, irc_min(cluster, gpu->software ? 32 : to_fill > 1024 ? 1024 : 256));
  }
  // Eight neighbouring threads are enough to read whole cache lines.
  int64_t width = irc_min(irc_power_of_two_above(rows), 32 / choice->lanes);
  return (int)irc_min(irc_min(length <= MOST_KEPT ? 1 : cluster, to_fill),
                      irc_gpu_threads(gpu, 256) / width);
}

// Splitting costs a launch for each stage, so a thread must be left with a good many steps.
static int usual_splits(const irc_gpu_job *job, int cluster, int64_t rows, int64_t length) {
  int64_t steps = length / cluster;
  int64_t to_fill = 2 * irc_gpu_capacity(job->gpu) / (rows * cluster);
  return steps < 32 || to_fill < 4 ? 1 : (int)irc_min(to_fill, steps / UNROLL);
}

void irc_offer_rows(const irc_gpu_job *job, bool plain, irc_gpu_choices *choices) {
  const irc_kernel *kernel = job->kernel;
  const irc_gpu *gpu = job->gpu;
  irc_gpu_choice choice = {
      .threads = irc_gpu_threads(gpu, 128), .lanes = 1, .unroll = 1, .cluster = 1, .splits = 1};
  int64_t most_steps = irc_max(1, irc_gpu_most_steps(job) / (kernel->stages.count + 1));
  if (plain) {
    offer(job, choice, most_steps, choices);
    return;
  }
  choice.along = reads_along(kernel);
  choice.lanes = irc_natural_lanes(kernel, irc_kernel_axes(kernel, choice.along));
  choice.unroll = UNROLL;
  int64_t rows = count_points(kernel, false) / lanes_across(&choice);
  int64_t length = count_points(kernel, true) / lanes_along(&choice);
  int widest = most_threads(job, lanes_across(&choice), choice.along ? 1024 : 256);
  int usual = (int)irc_min(usual_cluster(gpu, &choice, rows, length), widest);
  // A small window is in several pieces, so threads that shared it would not read neighbours.
  bool is_window = __builtin_popcountll(irc_kernel_axes(kernel, true)) > 1 && length <= MOST_KEPT;
  usual = is_window && rows >= irc_gpu_capacity(gpu) ? 1 : usual;
  for (choice.cluster = (int)irc_max(1, usual / 4); choice.cluster <= irc_min(4 * usual, widest);
       choice.cluster *= 2) {
    int64_t width = choice.along ? 1 : irc_min(irc_power_of_two_above(rows), 32 / choice.lanes);
    int least = rows * choice.cluster >= irc_gpu_capacity(gpu) ? 256 : 64;
    choice.threads = (int)irc_min(irc_max(least, choice.cluster * width), widest);
    int splits = usual_splits(job, choice.cluster, rows, length);
    const int options[] = {splits, splits / 4, splits > 4 ? 1 : 0};
    for (int i = 0; i < IRC_COUNT(options); i++) {
      choice.splits = options[i];
      choice.cost = fabs(log2((double)choice.cluster / usual)) + i;
      if (options[i] > (i == 1)) {
        offer(job, choice, most_steps, choices);
      }
    }
  }
}
