// Attention with an online softmax. A workgroup takes some queries of one head through the keys, a
// block at a time, so the scores never leave shared memory.
#include "targets/vulkan/schedule/attention.h"

#include "targets/loop/pointwise.h"
#include "targets/vulkan/schedule/iterations.h"
#include "targets/vulkan/schedule/mma.h"

#include <float.h>
#include <math.h>
#include <stdio.h>

enum {
  MOST_SCORES = 8, // vectors for one thread in a block
  MOST_SPLITS = 16,
  KEY_ALIGNMENT = 8, // of a block, so that it may be read in whole pieces along the keys
  // The most rows that read their keys straight into registers. Higher: the keys are read once for
  // every few rows. Lower: tiles are mostly padding.
  FEW_ROWS = 16,
};

// A block's values take the place of its keys, and at the end the results take the place of all.
typedef struct {
  irc_panel query, key, value, scores, weights, factors, results;
  int starts[4]; // of the keys, the scores, the weights and the factors
  int words;
} attention_layout;

typedef struct {
  irc_shader shader;
  irc_loops *b;
  const irc_kernel *kernel;
  const irc_attention *a;
  attention_layout layout;
  irc_mma mma;
  irc_staging query, key, value;
  irc_attention_sink sink;
  bool online; // there may be more than one block
  irc_reg first_query, split;
  irc_keys keys; // the workgroup's

  // In the softmax and at the end, a cluster of threads shares each query.
  int cluster;
  irc_reg row, member;
  irc_point at_query;
  irc_keys seen;
  irc_reg live;        // whether that query exists
  irc_reg peak, total; // variables: the largest score so far, and this thread's sum of weights
} attender;

static int64_t extent(const irc_kernel *kernel, int axis) {
  return kernel->axes[axis].extent;
}

static irc_axes head_axes(const irc_kernel *kernel) {
  return irc_kernel_axes(kernel, false) & ~irc_axis_bit(kernel->attention.query_axis) &
         ~irc_axis_bit(kernel->attention.value_axis);
}

static attention_layout lay_out(const irc_gpu_job *job, const irc_gpu_choice *choice) {
  const irc_kernel *kernel = job->kernel;
  const irc_attention *a = &kernel->attention;
  bool halves = choice->matrices;
  irc_matrix_shape atom = irc_mma_atom(job->gpu, halves, false);
  int depth = (int)irc_round_up(extent(kernel, a->depth_axis), irc_max(atom.depth, 8));
  int width =
      (int)irc_round_up(extent(kernel, a->value_axis), (int64_t)atom.columns * choice->across);
  irc_axes keys = irc_axis_bit(a->key_axis);
  int pad_interval = halves ? 1 : 4;
  attention_layout l = {{choice->rows, depth, true, halves},
                        {choice->columns, depth,
                         irc_runs_along_depth(kernel, a->key, keys, irc_axis_bit(a->depth_axis)),
                         halves, pad_interval},
                        {width, choice->columns,
                         irc_runs_along_depth(kernel, a->value, irc_axis_bit(a->value_axis), keys),
                         halves, pad_interval},
                        irc_result_panel(choice->rows, choice->columns, 1),
                        {choice->rows, choice->columns, true, halves},
                        irc_result_panel(choice->rows, atom.columns, 1),
                        irc_result_panel(choice->rows, width, 1)};
  l.starts[0] = irc_panel_words(&l.query);
  l.starts[1] = l.starts[0] + (int)irc_max(irc_panel_words(&l.key), irc_panel_words(&l.value));
  l.starts[2] = l.starts[1] + (halves ? irc_panel_words(&l.scores) : 0);
  l.starts[3] = l.starts[2] + irc_panel_words(&l.weights);
  l.words = (int)irc_max(l.starts[3] + irc_panel_words(&l.factors), irc_panel_words(&l.results));
  return l;
}

static void allocate_panels(attender *t) {
  attention_layout *l = &t->layout;
  irc_reg memory = irc_loop_array(t->b, IRC_LOOP_SHARED, IRC_U32, l->words);
  irc_panel *panels[] = {&l->query,   &l->key,     &l->value,  &l->scores,
                         &l->weights, &l->factors, &l->results};
  const int starts[] = {0, l->starts[0], l->starts[0], l->starts[1], l->starts[2], l->starts[3], 0};
  for (int i = 0; i < IRC_COUNT(panels); i++) {
    panels[i]->memory = memory;
    panels[i]->start = irc_loop_int(t->b, starts[i]);
  }
}

static irc_staging make_staging(const attender *t, irc_panel panel, int node, int line_axis,
                                int depth_axis) {
  return (irc_staging){&t->shader,
                       panel,
                       node,
                       irc_axis_bit(line_axis),
                       irc_axis_bit(depth_axis),
                       irc_round_up(extent(t->kernel, line_axis), panel.lines),
                       irc_round_up(extent(t->kernel, depth_axis), panel.depth)};
}

// The query's point at up to four places along an axis. Sets *valid to whether they exist.
static irc_point along(const attender *t, int axis, irc_reg position, int64_t reach,
                       irc_reg *valid) {
  irc_point point = t->at_query;
  int lanes = irc_natural_lanes(t->kernel, irc_axis_bit(axis));
  position =
      irc_clamp_position(t->b, position, reach - lanes + 1, extent(t->kernel, axis) - lanes, valid);
  irc_point_place(&point, irc_axis_bit(axis), position, lanes);
  return point;
}

// Scales and masks the products for four keys.
static irc_reg score_four(const attender *t, irc_reg products, irc_reg key) {
  irc_loops *b = t->b;
  int lanes = irc_natural_lanes(t->kernel, irc_axis_bit(t->a->key_axis));
  irc_reg scores[4] = {0};
  for (int i = 0; i < 4; i += lanes) {
    irc_reg valid = IRC_NO_REG;
    irc_point point = along(t, t->a->key_axis, irc_loop_plus(b, key, i), t->key.line_reach, &valid);
    irc_known product = {t->kernel->stages.items[0].accumulator,
                         irc_loop_part(b, products, i, lanes)};
    scores[i] = irc_body_value(&point, t->a->score, &product, 1);
    if (valid) {
      scores[i] = irc_loop_select(b, valid, scores[i], irc_loop_number(b, IRC_F32, -INFINITY));
    }
  }
  irc_reg four = lanes == 4 ? scores[0] : irc_loop_join_four(b, scores);
  return irc_attention_is_positional(t->a) ? irc_attention_hide(b, four, key, t->seen) : four;
}

// Where in the block this thread's nth vector of scores is. It takes whole pieces of the weights.
static irc_reg own_column(const attender *t, int nth) {
  int piece = irc_piece_elements(&t->layout.weights);
  int within = nth * 4 % piece;
  return irc_loop_plus(t->b, irc_loop_times(t->b, t->member, piece),
                       (((nth * 4) - within) * t->cluster) + within);
}

static void store_factor(const attender *t, irc_reg factor) {
  irc_loops *b = t->b;
  const irc_panel *panel = &t->layout.factors;
  int pieces = panel->depth / 4;
  for (int first = 0; first < pieces; first += t->cluster) {
    irc_reg valid = IRC_NO_REG;
    irc_reg piece = irc_clamp_position(b, irc_loop_plus(b, t->member, first), first + t->cluster,
                                       pieces - 1, &valid);
    irc_panel_store(b, panel, irc_panel_offset(b, panel, t->row, irc_loop_times(b, piece, 4)),
                    irc_loop_splat(b, factor, 4), valid);
  }
}

// The peak is never below -FLT_MAX, so a block that is all masked gives weights of 0 and no NaN. A
// NaN score reaches the total through its own weight.
static void weigh_block(attender *t, irc_reg first_key) {
  irc_loops *b = t->b;
  const attention_layout *l = &t->layout;
  int count = l->scores.depth / 4 / t->cluster;
  irc_reg values[MOST_SCORES] = {0};
  irc_reg old_peak = irc_loop_get(b, t->peak);
  irc_reg peak = old_peak;
  for (int i = 0; i < count; i++) {
    irc_reg column = own_column(t, i);
    irc_reg products =
        irc_panel_load(b, &l->scores, irc_panel_offset(b, &l->scores, t->row, column));
    values[i] = score_four(t, products, irc_loop_add(b, first_key, column));
    peak = irc_loop_binary(b, IRC_LOOP_MAX, values[i], peak);
  }
  peak = irc_loop_combine_lanes(b, IRC_OP_MAX, peak);
  peak = irc_shader_combine(&t->shader, IRC_OP_MAX, peak, t->cluster, 1);
  irc_loop_set(b, t->peak, peak);
  irc_reg total = irc_loop_get(b, t->total);
  if (t->online) {
    irc_reg factor = irc_loop_exp_nonpositive(b, irc_loop_binary(b, IRC_LOOP_SUB, old_peak, peak));
    total = irc_loop_binary(b, IRC_LOOP_MUL, total, factor);
    store_factor(t, factor);
  }
  for (int i = 0; i < count; i++) {
    values[i] = irc_loop_exp_nonpositive(b, irc_loop_binary(b, IRC_LOOP_SUB, values[i], peak));
    total = irc_loop_binary(b, IRC_LOOP_ADD, total, values[i]);
  }
  irc_loop_set(b, t->total, total);
  for (int i = 0; i < count; i += l->weights.halves ? 2 : 1) {
    irc_reg piece =
        l->weights.halves ? irc_loop_pack_halves(b, values[i], values[i + 1]) : values[i];
    irc_panel_store(b, &l->weights, irc_panel_offset(b, &l->weights, t->row, own_column(t, i)),
                    piece, IRC_NO_REG);
  }
}

static irc_registers fetch_block(const attender *t, const irc_staging *staging, irc_reg first_key) {
  irc_reg zero = irc_loop_int(t->b, 0);
  return staging == &t->key ? irc_staging_load(staging, first_key, zero)
                            : irc_staging_load(staging, zero, first_key);
}

// Stores a block of keys or values, and fetches the next.
static void advance(const attender *t, const irc_staging *staging, const irc_registers *prefetched,
                    irc_reg first_key, irc_reg end) {
  irc_loops *b = t->b;
  irc_registers values = irc_registers_get(b, *prefetched);
  irc_staging_store(staging, &values, irc_loop_int(b, 0));
  if (t->online) {
    irc_reg next = irc_loop_plus(b, first_key, t->layout.key.lines);
    irc_loop_if(b, irc_loop_binary(b, IRC_LOOP_LT, next, end));
    irc_registers_set(b, prefetched, fetch_block(t, staging, next));
    irc_loop_end(b);
  }
}

// The most that one workgroup takes.
static int64_t most_blocks(const irc_attention_sizes *sizes, int splits, int block) {
  int64_t keys = irc_min(sizes->most_seen + KEY_ALIGNMENT, sizes->keys);
  return irc_ceil_div(keys, (int64_t)splits * block);
}

static irc_sums attend(attender *t) {
  irc_loops *b = t->b;
  const attention_layout *l = &t->layout;
  irc_reg zero = irc_loop_int(b, 0);
  irc_registers queries = irc_staging_load(&t->query, t->first_query, zero);
  irc_registers keys = irc_registers_variables(b, fetch_block(t, &t->key, t->keys.begin));
  irc_registers values = irc_registers_variables(b, fetch_block(t, &t->value, t->keys.begin));
  irc_staging_store(&t->query, &queries, zero);
  irc_sums results = irc_sums_zero(&t->mma, l->query.lines, l->value.lines);
  irc_registers running = irc_registers_variables(b, results.values);
  irc_reg end = t->keys.end;
  // The constant bound lets the loop's iterations be counted.
  irc_reg count =
      irc_loop_binary_int(b, IRC_LOOP_MIN, irc_loop_scaled(b, end, t->keys.begin, -1),
                          most_blocks(&t->sink.sizes, t->sink.splits, l->key.lines) * l->key.lines);

  irc_reg first_key = irc_loop_add(b, t->keys.begin, irc_loop_for(b, zero, count, l->key.lines));
  advance(t, &t->key, &keys, first_key, end);
  irc_loop_barrier(b);
  irc_sums products = irc_sums_zero(&t->mma, l->query.lines, l->key.lines);
  irc_mma_multiply(&t->mma, &l->query, &l->key, 0, l->key.depth, &products);
  irc_mma_store(&t->mma, &products, 0, &l->scores);
  irc_loop_barrier(b);
  advance(t, &t->value, &values, first_key, end);
  weigh_block(t, first_key);
  irc_loop_barrier(b);
  results.values = irc_registers_get(b, running);
  if (t->online) {
    irc_mma_scale(&t->mma, &l->factors, &results);
  }
  irc_mma_multiply(&t->mma, &l->weights, &l->value, 0, l->value.depth, &results);
  irc_registers_set(b, &running, results.values);
  irc_loop_barrier(b);
  irc_loop_end(b);

  results.values = irc_registers_get(b, running);
  return results;
}

static void finish(attender *t, const irc_sums *results) {
  irc_loops *b = t->b;
  const irc_panel *panel = &t->layout.results;
  irc_mma_store(&t->mma, results, 0, panel);
  irc_reg total = irc_loop_combine_lanes(b, IRC_OP_ADD, irc_loop_get(b, t->total));
  total = irc_shader_combine(&t->shader, IRC_OP_ADD, total, t->cluster, 1);
  irc_softmax_part part = {irc_loop_get(b, t->peak), total};
  irc_loop_barrier(b);
  int span = 4 * t->cluster;
  int64_t width = irc_round_up(t->sink.sizes.width, 4);
  for (int first = 0; first < width; first += span) {
    irc_reg valid = t->live;
    irc_reg column = irc_clamp_position(b, irc_loop_plus(b, irc_loop_times(b, t->member, 4), first),
                                        first + span - 3, width - 4, &valid);
    part.sums = irc_panel_load(b, panel, irc_panel_offset(b, panel, t->row, column));
    irc_attention_sink_put(&t->sink, t->at_query, t->split, column, part, valid);
  }
}

// Causal chunks go from last to first, so that the longest start soonest.
static void place_workgroup(attender *t, int rows) {
  irc_loops *b = t->b;
  int64_t chunks = irc_ceil_div(t->sink.sizes.queries, rows);
  irc_reg head = t->shader.group;
  t->split = irc_take_digit(b, &head, t->sink.splits);
  irc_reg chunk = head;
  if (t->a->causal) {
    head = irc_take_digit(b, &chunk, irc_kernel_points(t->kernel, head_axes(t->kernel)));
    chunk = irc_loop_scaled(b, irc_loop_int(b, chunks - 1), chunk, -1);
  } else {
    chunk = irc_take_digit(b, &head, chunks);
  }
  t->first_query = irc_loop_times(b, chunk, rows);
  irc_point_unflatten(&t->shader.point, head_axes(t->kernel), head);
}

static void find_keys(attender *t) {
  irc_loops *b = t->b;
  const irc_point *head = &t->shader.point;
  irc_reg start = irc_attention_start(head);
  irc_reg query = t->at_query.at[t->a->query_axis];
  t->seen = irc_attention_keys(head, start, query, query);
  bool floats = t->a->offset != IRC_NO_NODE || t->a->window || t->sink.splits > 1;
  t->online = floats || t->sink.sizes.keys > t->layout.key.lines;
  t->keys = (irc_keys){irc_loop_int(b, 0), irc_loop_int(b, t->sink.sizes.keys)};
  if (t->online) {
    t->keys = irc_attention_keys(head, start, t->first_query,
                                 irc_loop_plus(b, t->first_query, t->layout.query.lines - 1));
  }
  if (floats) {
    // A weight of 0 would not keep out a NaN from the unused part of a cache.
    t->value.lowest_depth = t->keys.begin;
    t->value.highest_depth = irc_loop_plus(b, t->keys.end, -1);
    t->key.line_reach = INT32_MAX;
    t->keys.begin =
        irc_loop_times(b, irc_loop_quotient(b, t->keys.begin, KEY_ALIGNMENT), KEY_ALIGNMENT);
    t->keys = irc_attention_part(b, t->keys, t->split, t->sink.splits, t->layout.key.lines);
  }
}

static void emit(irc_gpu_job *job, const irc_gpu_choice *choice) {
  const irc_kernel *kernel = job->kernel;
  const irc_attention *a = &kernel->attention;
  int64_t queries = extent(kernel, a->query_axis);
  int64_t chunks = irc_ceil_div(queries, choice->rows);
  attender t = {.kernel = kernel,
                .a = a,
                .layout = lay_out(job, choice),
                .sink = irc_attention_sink_new(job, choice->splits),
                .cluster = choice->threads / choice->rows};
  t.shader =
      irc_shader_begin(job, kernel, choice->threads,
                       chunks * irc_kernel_points(kernel, head_axes(kernel)) * choice->splits);
  irc_loops *b = t.b = t.shader.b;
  allocate_panels(&t);
  place_workgroup(&t, choice->rows);
  t.mma = irc_mma_new(&t.shader, choice, false);
  t.query = make_staging(&t, t.layout.query, a->query, a->query_axis, a->depth_axis);
  t.key = make_staging(&t, t.layout.key, a->key, a->key_axis, a->depth_axis);
  t.value = make_staging(&t, t.layout.value, a->value, a->value_axis, a->key_axis);
  t.row = t.shader.thread;
  t.member = irc_take_digit(b, &t.row, t.cluster);
  t.at_query = t.shader.point;
  t.at_query.at[a->query_axis] = irc_clamp_position(b, irc_loop_add(b, t.first_query, t.row),
                                                    chunks * choice->rows, queries - 1, &t.live);
  find_keys(&t);
  t.peak = irc_loop_variable(b, irc_loop_number(b, IRC_F32, -FLT_MAX));
  t.total = irc_loop_variable(b, irc_loop_splat(b, irc_loop_number(b, IRC_F32, 0), 4));
  irc_sums results = attend(&t);
  finish(&t, &results);
  irc_shader_end(&t.shader, NULL);
  irc_attention_sink_end(&t.sink, job);
}

// The cycles of a product in one workgroup: its arithmetic, or its reading of shared memory.
static double product_cycles(const irc_gpu_choice *c, int columns, int depth) {
  double reads = (double)((c->rows * c->across) + (columns * c->down)) * depth / 64;
  return fmax(reads, (double)c->rows * columns * depth / (c->matrices ? 700 : 110));
}

static int64_t count_groups(const irc_kernel *kernel, const irc_gpu_choice *c) {
  return irc_kernel_points(kernel, head_axes(kernel)) * c->splits *
         irc_ceil_div(extent(kernel, kernel->attention.query_axis), c->rows);
}

static double estimate(const irc_gpu_job *job, const irc_gpu_choice *c, const attention_layout *l) {
  double groups = (double)count_groups(job->kernel, c);
  double blocks = (double)irc_ceil_div(irc_attention_measure(job->kernel).usually_seen,
                                       (int64_t)c->columns * c->splits);
  double each = ceil(groups / job->gpu->processors);
  double resident = fmin(each, fmin(floor(16384.0 / (l->words + 256)), 512.0 / c->threads));
  double busy = product_cycles(c, c->columns, l->key.depth) +
                product_cycles(c, l->value.lines, c->columns) + (c->rows * c->columns / 4.0) +
                ((irc_panel_words(&l->key) + irc_panel_words(&l->value)) / 16.0);
  double waiting = 600 + (busy * 128 / c->threads);
  double cycles = each * blocks * (busy + (waiting / resident));
  cycles += irc_attention_merge_cycles(job, c->splits);
  // A software device spends longer compiling a large shader than running it.
  return job->gpu->software
             ? cycles * pow(((c->rows * c->columns) + (l->words / 4.0)) / c->threads, 2)
             : cycles;
}

typedef struct {
  const irc_gpu_job *job;
  irc_gpu_choices *choices;
  int most_passes;    // pieces of one operand that a thread holds
  int64_t most_steps; // iterations of its loops
} planner;

static void offer(const planner *p, irc_gpu_choice choice) {
  const irc_gpu_job *job = p->job;
  irc_matrix_shape atom = irc_mma_atom(job->gpu, choice.matrices, false);
  attention_layout l = lay_out(job, &choice);
  int cluster = choice.threads / choice.rows;
  int widest = (int)irc_max(choice.columns, l.value.lines);
  int sums = choice.rows * widest / (choice.down * choice.across * atom.rows * atom.columns);
  int passes = (int)irc_max(irc_staging_passes(&l.query, false, choice.threads),
                            irc_max(irc_staging_passes(&l.key, false, choice.threads),
                                    irc_staging_passes(&l.value, false, choice.threads)));
  // Without subgroups, a cluster meets in a word of shared memory for each thread.
  if (cluster == 0 || choice.rows % (choice.down * atom.rows) != 0 ||
      choice.columns % (choice.across * atom.columns) != 0 || choice.columns % atom.depth != 0 ||
      choice.columns % (cluster * irc_piece_elements(&l.weights)) != 0 ||
      choice.columns > cluster * 4 * MOST_SCORES || sums > 16 || passes > p->most_passes ||
      (l.words + choice.threads) * 4 > job->gpu->shared_memory) {
    return;
  }
  irc_attention_sizes sizes = irc_attention_measure(job->kernel);
  int rolled_steps = ((l.key.depth + choice.columns) / atom.depth) + 3;
  for (choice.splits = 1; choice.splits <= MOST_SPLITS; choice.splits *= 2) {
    int64_t blocks = most_blocks(&sizes, choice.splits, choice.columns);
    choice.rolled = job->gpu->software && blocks * rolled_steps <= p->most_steps;
    choice.cost = blocks <= p->most_steps ? estimate(job, &choice, &l) : INFINITY;
    char split[32] = "";
    if (choice.splits > 1) {
      snprintf(split, sizeof split, ", split %d", choice.splits);
    }
    irc_gpu_offer(p->choices, choice, "%d queries x %d keys, %dx%d %s%s", choice.rows,
                  choice.columns, choice.down, choice.across,
                  choice.matrices ? "subgroups" : "threads", split);
    if (blocks < 8 || count_groups(job->kernel, &choice) >= 2 * (int64_t)job->gpu->processors) {
      break;
    }
  }
}

static void offer_grids(const planner *p, irc_gpu_choice choice) {
  const irc_gpu_job *job = p->job;
  int worker = choice.matrices ? job->gpu->subgroup_size : 1;
  int fewest = choice.matrices ? 1 : 4;
  for (choice.down = fewest; choice.down <= 8 * fewest; choice.down *= 2) {
    for (choice.across = fewest; choice.across <= 8 * fewest; choice.across *= 2) {
      choice.threads = choice.down * choice.across * worker;
      if (choice.threads >= 32 && choice.threads <= irc_gpu_threads(job->gpu, 512)) {
        offer(p, choice);
      }
    }
  }
}

static void offer_blocks(const planner *p, bool matrices) {
  irc_gpu_choice choice = {emit, .slices = 1, .matrices = matrices};
  for (choice.rows = 8; choice.rows <= 128; choice.rows *= 2) {
    for (choice.columns = 16; choice.columns <= 256; choice.columns *= 2) {
      offer_grids(p, choice);
    }
  }
}

void irc_offer_attention(const irc_gpu_job *job, irc_gpu_choices *choices) {
  const irc_kernel *kernel = job->kernel;
  const irc_attention *a = &kernel->attention;
  bool matrices = irc_gpu_has(job->gpu, irc_gpu_matrix_feature(job->gpu)) &&
                  irc_is_widened_half(kernel, a->query) && irc_is_widened_half(kernel, a->key) &&
                  irc_is_widened_half(kernel, a->value);
  planner p = {job, choices, 8, irc_gpu_most_steps(job)};
  irc_attention_sizes sizes = irc_attention_measure(kernel);
  if (sizes.queries == 1 || sizes.rows <= FEW_ROWS) {
    irc_offer_attention_rows(job, choices);
    return;
  }
  if (matrices) {
    offer_blocks(&p, true);
  }
  // With Vulkan's least shared memory, the widest heads fit only in the smallest block, where each
  // of a few threads holds twice as much.
  for (; choices->count == 0 && p.most_passes <= 16; p.most_passes *= 2) {
    offer_blocks(&p, false);
  }
  if (choices->count == 0) {
    irc_offer_attention_rows(job, choices);
  }
}
