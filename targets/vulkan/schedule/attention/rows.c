// Attention for a few rows, which is bound by reading the keys and values. They go straight to
// registers: a cluster of threads takes a key at a time, a few columns each, and keeps an online
// softmax of its own for all of the workgroup's rows. The clusters' parts are merged at the end.
#include "targets/loop/pointwise.h"
#include "targets/vulkan/schedule/attention/parts.h"
#include "targets/vulkan/schedule/iterations.h"

#include <float.h>
#include <math.h>

enum {
  MOST_ROWS = 4,
  MOST_VECTORS = 8, // of one key or value, in a thread
  MOST_UNROLL = 4,
  MOST_SPLITS = 64,
};

typedef struct {
  irc_point point;
  irc_keys seen;
  irc_reg query[MOST_VECTORS];
  irc_reg peak, total, sums[MOST_VECTORS]; // variables
} row_state;

typedef struct {
  irc_shader shader;
  irc_loops *b;
  const irc_attention *a;
  const irc_gpu_choice *choice;
  irc_attention_sink sink;
  int key_vectors, value_vectors; // in a thread
  irc_reg member, cluster;        // this thread's place in its cluster, and which that is
  irc_reg first_row, split;
  row_state rows[MOST_ROWS];
} attender;

static int vectors_of(int64_t extent, int cluster) {
  return (int)irc_ceil_div(extent, (int64_t)cluster * 4);
}

// The clusters that can merge their parts without shared memory.
static int clusters_in_subgroup(const irc_gpu *gpu, const irc_gpu_choice *choice) {
  bool exchanges = irc_gpu_has(gpu, IRC_GPU_SUBGROUPS) && choice->threads % gpu->subgroup_size == 0;
  return exchanges ? (int)irc_max(gpu->subgroup_size / choice->cluster, 1) : 1;
}

static int parts_in_memory(const irc_gpu *gpu, const irc_gpu_choice *choice) {
  return choice->threads / choice->cluster / clusters_in_subgroup(gpu, choice);
}

// The most keys that one workgroup takes.
static int64_t longest_split(const irc_attention_sizes *sizes, const irc_gpu_choice *choice) {
  return irc_round_up(irc_ceil_div(sizes->most_seen, choice->splits),
                      choice->threads / choice->cluster);
}

static irc_reg own_column(const attender *t, int nth) {
  return irc_loop_plus(t->b, irc_loop_times(t->b, t->member, 4),
                       (int64_t)nth * t->choice->cluster * 4);
}

// This thread's nth vector of a query, a key or a value, with zeros past the end.
static irc_reg read_vector(const attender *t, irc_point point, int node, int axis, int nth) {
  irc_loops *b = t->b;
  int lanes = irc_natural_lanes(point.kernel, irc_axis_bit(axis));
  int64_t reach = ((int64_t)(nth + 1) * t->choice->cluster * 4) - 3;
  irc_reg values[4] = {0};
  for (int i = 0; i < 4; i += lanes) {
    irc_reg valid = IRC_NO_REG;
    irc_reg at = irc_clamp_position(b, irc_loop_plus(b, own_column(t, nth), i), reach + i,
                                    point.kernel->axes[axis].extent - lanes, &valid);
    irc_point_place(&point, irc_axis_bit(axis), at, lanes);
    values[i] = irc_body_value(&point, node, NULL, 0);
    if (valid) {
      values[i] = irc_loop_select(b, valid, values[i], irc_loop_number(b, IRC_F32, 0));
    }
  }
  return lanes == 4 ? values[0] : irc_loop_join_four(b, values);
}

// Rows past the last repeat it, and then *valid is false.
static irc_point at_row(const attender *t, irc_reg row, irc_reg *valid) {
  int64_t rows = t->sink.sizes.rows;
  row = irc_clamp_position(t->b, irc_loop_add(t->b, t->first_row, row),
                           irc_round_up(rows, t->choice->rows),
                           irc_loop_less(t->b, t->sink.sizes.run.rows, 1), valid);
  return irc_attention_row(t->shader.point, &t->sink.sizes, row);
}

// Returns the workgroup's keys.
static irc_keys begin_rows(attender *t) {
  irc_loops *b = t->b;
  irc_reg start = irc_attention_start(&t->shader.point);
  irc_reg zero = irc_loop_number(b, IRC_F32, 0);
  for (int r = 0; r < t->choice->rows; r++) {
    row_state *row = &t->rows[r];
    row->point = at_row(t, irc_loop_int(b, r), NULL);
    irc_reg query = row->point.at[t->a->query_axis];
    row->seen = irc_attention_keys(&t->shader.point, start, query, query);
    for (int i = 0; i < t->key_vectors; i++) {
      row->query[i] = read_vector(t, row->point, t->a->query, t->a->depth_axis, i);
    }
    row->peak = irc_loop_variable(b, irc_loop_number(b, IRC_F32, -FLT_MAX));
    row->total = irc_loop_variable(b, zero);
    for (int i = 0; i < t->value_vectors; i++) {
      row->sums[i] = irc_loop_variable(b, irc_loop_splat(b, zero, 4));
    }
  }
  irc_keys keys = {t->rows[0].seen.begin, t->rows[t->choice->rows - 1].seen.end};
  keys = irc_attention_part(b, keys, t->split, t->choice->splits,
                            t->choice->threads / t->choice->cluster);
  for (int r = 0; r < t->choice->rows; r++) {
    t->rows[r].seen.end = irc_loop_binary(b, IRC_LOOP_MIN, t->rows[r].seen.end, keys.end);
  }
  return keys;
}

// A key and its value. One past the workgroup's last reads that again, and gets no weight.
typedef struct {
  irc_reg position, read_at;
  irc_reg key[MOST_VECTORS], value[MOST_VECTORS];
} entry;

static irc_reg score_of(attender *t, const row_state *row, const entry *e) {
  irc_loops *b = t->b;
  irc_reg dot = irc_loop_binary(b, IRC_LOOP_MUL, row->query[0], e->key[0]);
  for (int i = 1; i < t->key_vectors; i++) {
    dot = irc_loop_fma(b, row->query[i], e->key[i], dot);
  }
  dot = irc_loop_combine_lanes(b, IRC_OP_ADD, dot);
  irc_point point = row->point;
  point.at[t->a->key_axis] = e->read_at;
  irc_known product = {point.kernel->stages.items[0].accumulator,
                       irc_shader_combine(&t->shader, IRC_OP_ADD, dot, t->choice->cluster, 1)};
  return irc_attention_hide(b, irc_body_value(&point, t->a->score, &product, 1), e->position,
                            row->seen);
}

static irc_reg weight_of(irc_loops *b, irc_reg score, irc_reg peak) {
  return irc_loop_exp_nonpositive(b, irc_loop_binary(b, IRC_LOOP_SUB, score, peak));
}

static void attend_row(attender *t, const row_state *row, const entry *entries) {
  irc_loops *b = t->b;
  irc_reg weights[MOST_UNROLL];
  irc_reg old_peak = irc_loop_get(b, row->peak);
  irc_reg peak = old_peak;
  for (int u = 0; u < t->choice->unroll; u++) {
    weights[u] = score_of(t, row, &entries[u]);
    peak = irc_loop_binary(b, IRC_LOOP_MAX, weights[u], peak);
  }
  irc_loop_set(b, row->peak, peak);
  irc_reg factor = weight_of(b, old_peak, peak);
  irc_reg total = irc_loop_binary(b, IRC_LOOP_MUL, irc_loop_get(b, row->total), factor);
  for (int u = 0; u < t->choice->unroll; u++) {
    weights[u] = weight_of(b, weights[u], peak);
    total = irc_loop_binary(b, IRC_LOOP_ADD, total, weights[u]);
  }
  irc_loop_set(b, row->total, total);
  for (int i = 0; i < t->value_vectors; i++) {
    irc_reg sums = irc_loop_binary(b, IRC_LOOP_MUL, irc_loop_get(b, row->sums[i]), factor);
    for (int u = 0; u < t->choice->unroll; u++) {
      sums = irc_loop_fma(b, weights[u], entries[u].value[i], sums);
    }
    irc_loop_set(b, row->sums[i], sums);
  }
}

static void attend(attender *t, irc_keys keys) {
  irc_loops *b = t->b;
  int64_t clusters = t->choice->threads / t->choice->cluster;
  // The constant bound lets the loop's iterations be counted.
  irc_reg count = irc_loop_binary_int(b, IRC_LOOP_MIN, irc_loop_scaled(b, keys.end, keys.begin, -1),
                                      longest_split(&t->sink.sizes, t->choice));
  irc_reg done = irc_loop_for(b, irc_loop_int(b, 0), count, clusters * t->choice->unroll);
  irc_reg first = irc_loop_add(b, irc_loop_add(b, keys.begin, t->cluster), done);
  entry entries[MOST_UNROLL] = {0};
  for (int u = 0; u < t->choice->unroll; u++) {
    entry *e = &entries[u];
    e->position = irc_loop_plus(b, first, u * clusters);
    e->read_at = irc_loop_binary(b, IRC_LOOP_MIN, e->position, irc_loop_plus(b, keys.end, -1));
    irc_point point = t->shader.point;
    point.at[t->a->key_axis] = e->read_at;
    for (int i = 0; i < t->key_vectors; i++) {
      e->key[i] = read_vector(t, point, t->a->key, t->a->depth_axis, i);
    }
    for (int i = 0; i < t->value_vectors; i++) {
      e->value[i] = read_vector(t, point, t->a->value, t->a->value_axis, i);
    }
  }
  for (int r = 0; r < t->choice->rows; r++) {
    attend_row(t, &t->rows[r], entries);
  }
  irc_loop_end(b);
}

// Merges the clusters of each subgroup, and stores a part for each subgroup and row.
static void store_parts(attender *t, irc_reg memory, int parts) {
  irc_loops *b = t->b;
  irc_shader *shader = &t->shader;
  const irc_attention_sizes *sizes = &t->sink.sizes;
  int stride = t->choice->cluster;
  int near = clusters_in_subgroup(shader->job->gpu, t->choice);
  irc_reg place = t->cluster;
  irc_reg leads = irc_loop_below(b, irc_take_digit(b, &place, near), 1);
  for (int r = 0; r < t->choice->rows; r++) {
    const row_state *row = &t->rows[r];
    irc_reg peak = irc_loop_get(b, row->peak);
    irc_softmax_part part = {irc_shader_combine(shader, IRC_OP_MAX, peak, near, stride)};
    irc_reg factor = near > 1 ? weight_of(b, peak, part.peak) : irc_loop_number(b, IRC_F32, 1);
    irc_reg total = irc_loop_binary(b, IRC_LOOP_MUL, irc_loop_get(b, row->total), factor);
    part.total = irc_shader_combine(shader, IRC_OP_ADD, total, near, stride);
    for (int i = 0; i < t->value_vectors; i++) {
      irc_reg sums = irc_loop_binary(b, IRC_LOOP_MUL, irc_loop_get(b, row->sums[i]), factor);
      part.sums = irc_softmax_add_across(shader, sums, near, stride);
      irc_reg valid = leads;
      irc_reg column = irc_clamp_position(b, own_column(t, i), ((i + 1) * stride * 4) - 3,
                                          irc_round_up(sizes->width, 4) - 4, &valid);
      irc_softmax_store(b, sizes, memory, irc_loop_plus(b, place, (int64_t)r * parts), column, part,
                        valid);
    }
  }
}

static void end_rows(attender *t) {
  irc_loops *b = t->b;
  const irc_attention_sizes *sizes = &t->sink.sizes;
  int parts = parts_in_memory(t->shader.job->gpu, t->choice);
  irc_reg memory = irc_loop_array(b, IRC_LOOP_SHARED, IRC_F32,
                                  (int64_t)t->choice->rows * parts * irc_softmax_part_size(sizes));
  store_parts(t, memory, parts);
  irc_loop_barrier(b);
  int cluster = irc_softmax_merge_cluster(t->shader.job->gpu, parts);
  int64_t vectors = irc_ceil_div(sizes->width, 4);
  int64_t items = t->choice->rows * vectors;
  int at_once = t->choice->threads / cluster;
  irc_reg place = t->shader.thread;
  irc_reg valid = irc_loop_below(b, irc_take_digit(b, &place, cluster), 1);
  irc_reg done = irc_loop_for(b, irc_loop_int(b, 0), irc_loop_int(b, items), at_once);
  irc_reg row = irc_clamp_position(b, irc_loop_add(b, done, place), irc_round_up(items, at_once),
                                   items - 1, &valid);
  irc_reg column = irc_loop_times(b, irc_take_digit(b, &row, vectors), 4);
  irc_softmax_part part =
      irc_softmax_merge(&t->shader, sizes, memory, irc_loop_times(b, row, parts), parts, column);
  irc_point point = at_row(t, row, &valid);
  irc_attention_sink_put(&t->sink, point, t->split, column, part, valid);
  irc_loop_end(b);
}

static void emit(irc_gpu_job *job, const irc_gpu_choice *choice) {
  attender t = {.a = &job->kernel->attention,
                .choice = choice,
                .sink = irc_attention_sink_new(job, choice->splits)};
  const irc_attention_sizes *sizes = &t.sink.sizes;
  irc_sizes *s = job->kernel->indices.sizes;
  int64_t chunks = irc_size_ceil_div(s, sizes->run.rows, choice->rows);
  t.shader =
      irc_shader_begin(job, job->kernel, choice->threads,
                       irc_size_mul(s, chunks, irc_size_mul(s, sizes->run.heads, choice->splits)));
  irc_loops *b = t.b = t.shader.b;
  t.key_vectors = vectors_of(sizes->depth, choice->cluster);
  t.value_vectors = vectors_of(sizes->width, choice->cluster);
  irc_reg group = t.shader.group;
  t.first_row = irc_loop_times(b, irc_take_digit(b, &group, chunks), choice->rows);
  irc_point_unflatten(&t.shader.point, sizes->head_axes,
                      irc_take_digit(b, &group, sizes->run.heads));
  t.split = group;
  t.cluster = t.shader.thread;
  t.member = irc_take_digit(b, &t.cluster, choice->cluster);
  attend(&t, begin_rows(&t));
  end_rows(&t);
  irc_shader_end(&t.shader, NULL);
  irc_attention_sink_end(&t.sink, job);
}

static int registers_of(const irc_attention_sizes *s, const irc_gpu_choice *c) {
  int vectors = vectors_of(s->depth, c->cluster) + vectors_of(s->width, c->cluster);
  return 24 + (vectors * ((4 * c->rows) + (2 * c->unroll))) + (c->rows * c->unroll);
}

static double estimate(const irc_gpu_job *job, const irc_attention_sizes *s,
                       const irc_gpu_choice *c) {
  double groups = (double)(s->heads * irc_ceil_div(s->rows, c->rows) * c->splits);
  double each = ceil(groups / job->gpu->processors);
  double resident = fmin(each, fmax(1, floor(65536.0 / c->threads / registers_of(s, c))));
  double steps = ceil((double)s->usually_seen / c->splits * c->cluster / c->threads / c->unroll);
  double vectors = vectors_of(s->depth, c->cluster) + vectors_of(s->width, c->cluster);
  double per_key = (vectors * (7 + (4 * c->rows))) + (c->rows * (22 + (3 * log2(c->cluster))));
  double step = (c->unroll * per_key) + (c->rows * (16 + (2 * vectors)));
  double once = 100 + (c->rows * ((12 * vectors) + 40)) + 100;
  double busy = ((steps * step) + once) * c->threads / 100;
  double waiting = (steps * (900 + step)) + 1500;
  double cycles = (each * busy) + (ceil(each / resident) * waiting);
  // A software device spends longer compiling a large shader than running it.
  cycles *= job->gpu->software ? c->unroll * c->unroll : 1;
  return cycles + irc_attention_merge_cycles(job, c->splits);
}

static void offer(const irc_gpu_job *job, const irc_attention_sizes *s, irc_gpu_choice choice,
                  irc_gpu_choices *choices) {
  const irc_gpu *gpu = job->gpu;
  // Without subgroups, a cluster meets in a word of shared memory for each thread.
  int64_t words =
      (choice.rows * parts_in_memory(gpu, &choice) * irc_softmax_part_size(s)) + choice.threads;
  if (words * 4 > gpu->shared_memory || registers_of(s, &choice) > 200 ||
      registers_of(s, &choice) * choice.threads > 65536) {
    return;
  }
  int64_t at_once = (int64_t)choice.threads / choice.cluster * choice.unroll;
  int64_t groups = s->heads * irc_ceil_div(s->rows, choice.rows);
  int64_t most_steps = irc_gpu_most_steps(job) / choice.rows / choice.unroll;
  for (choice.splits = 1; choice.splits <= MOST_SPLITS; choice.splits *= 2) {
    bool ends = irc_ceil_div(longest_split(s, &choice), at_once) <= most_steps;
    choice.cost = ends ? estimate(job, s, &choice) : INFINITY;
    irc_gpu_offer(choices, choice, "%d queries x %d keys in registers, %dx%d threads, split %d",
                  choice.rows, (int)at_once, choice.threads / choice.cluster, choice.cluster,
                  choice.splits);
    if (ends && (choice.splits * at_once >= s->most_seen ||
                 groups * choice.splits * choice.threads * 2 >= irc_gpu_capacity(gpu))) {
      break;
    }
  }
}

void irc_offer_attention_rows(const irc_gpu_job *job, irc_gpu_choices *choices) {
  irc_attention_sizes s = irc_attention_measure(job->kernel);
  int64_t widest = irc_max(s.depth, s.width);
  int fewest = (int)irc_power_of_two_above(vectors_of(widest, MOST_VECTORS));
  int most = (int)irc_max(
      fewest, irc_min(irc_power_of_two_above(vectors_of(widest, 2)), job->gpu->subgroup_size));
  irc_gpu_choice choice = {emit};
  for (choice.rows = 1; choice.rows <= MOST_ROWS; choice.rows++) {
    if (irc_ceil_div(s.rows, irc_ceil_div(s.rows, choice.rows)) != choice.rows) {
      continue;
    }
    for (choice.cluster = (int)irc_max(fewest, most / 2); choice.cluster <= most;
         choice.cluster *= 2) {
      for (choice.threads = 64; choice.threads <= irc_gpu_threads(job->gpu, 1024);
           choice.threads *= 2) {
        for (choice.unroll = 1; choice.unroll <= MOST_UNROLL; choice.unroll *= 2) {
          offer(job, &s, choice, choices);
        }
      }
    }
  }
}
