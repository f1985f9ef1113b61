// Attention with an online softmax. A workgroup takes some queries of one head through the keys, a
// block at a time, so the scores never leave shared memory.
#include "targets/vulkan/schedule/attention/blocks.h"

#include "targets/loop/pointwise.h"

#include <float.h>
#include <math.h>

enum {
  KEY_ALIGNMENT = 8, // of a block, so that it may be read in whole pieces along the keys
};

static int64_t extent(const irc_kernel *kernel, int axis) {
  return kernel->axes[axis].extent;
}

static irc_axes head_axes(const irc_kernel *kernel) {
  return irc_kernel_axes(kernel, false) & ~irc_axis_bit(kernel->attention.query_axis) &
         ~irc_axis_bit(kernel->attention.value_axis);
}

irc_attention_layout irc_attention_lay_out(const irc_gpu_job *job, const irc_gpu_choice *choice) {
  const irc_kernel *kernel = job->kernel;
  const irc_attention *a = &kernel->attention;
  bool halves = choice->matrices;
  irc_matrix_shape atom = irc_mma_atom(job->gpu, halves, false);
  int depth = (int)irc_round_up(extent(kernel, a->depth_axis), irc_max(atom.depth, 8));
  int width =
      (int)irc_round_up(extent(kernel, a->value_axis), (int64_t)atom.columns * choice->across);
  irc_axes keys = irc_axis_bit(a->key_axis);
  int pad_interval = halves ? 1 : 4;
  irc_attention_layout l = {
      {choice->rows, depth, true, halves},
      {choice->columns, depth,
       irc_runs_along_depth(kernel, a->key, keys, irc_axis_bit(a->depth_axis)), halves,
       pad_interval},
      {width, choice->columns,
       irc_runs_along_depth(kernel, a->value, irc_axis_bit(a->value_axis), keys), halves,
       pad_interval},
      irc_result_panel(choice->rows, choice->columns, 1),
      {choice->rows, choice->columns, true, halves},
      irc_result_panel(choice->rows, atom.columns, 1),
      irc_result_panel(choice->rows, width, 1)};
  int query = irc_panel_words(&l.query), key = irc_panel_words(&l.key);
  int value = irc_panel_words(&l.value);
  if (choice->in_registers) {
    l.weights.depth = atom.depth;
    l.starts[1] = key;
    l.starts[3] = (int)irc_max(query, key + value);
  } else {
    l.starts[0] = l.starts[1] = query;
    l.starts[2] = query + (int)irc_max(key, value);
    l.starts[3] = l.starts[2] + (halves ? irc_panel_words(&l.scores) : 0);
  }
  l.starts[4] = l.starts[3] + irc_panel_words(&l.weights);
  l.words = (int)irc_max(l.starts[4] + irc_panel_words(&l.factors), irc_panel_words(&l.results));
  return l;
}

static void allocate_panels(irc_attender *t) {
  irc_attention_layout *l = &t->layout;
  irc_reg memory = irc_loop_array(t->b, IRC_LOOP_SHARED, IRC_U32, l->words);
  irc_panel *panels[] = {&l->query,   &l->key,     &l->value,  &l->scores,
                         &l->weights, &l->factors, &l->results};
  const int starts[] = {0, l->starts[0], l->starts[1], l->starts[2], l->starts[3], l->starts[4], 0};
  for (int i = 0; i < IRC_COUNT(panels); i++) {
    panels[i]->memory = memory;
    panels[i]->start = irc_loop_int(t->b, starts[i]);
  }
}

static irc_staging make_staging(const irc_attender *t, irc_panel panel, int node, int line_axis,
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
static irc_point along(const irc_attender *t, int axis, irc_reg position, int64_t reach,
                       irc_reg *valid) {
  irc_point point = t->at_query;
  int lanes = irc_natural_lanes(t->kernel, irc_axis_bit(axis));
  position = irc_clamp_position(t->b, position, reach - lanes + 1,
                                irc_loop_less(t->b, irc_axis_size(t->kernel, axis), lanes), valid);
  irc_point_place(&point, irc_axis_bit(axis), position, lanes);
  return point;
}

// Scales and masks the products for four keys.
static irc_reg score_four(const irc_attender *t, irc_reg products, irc_reg key) {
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
static irc_reg own_column(const irc_attender *t, int nth) {
  int piece = irc_piece_elements(&t->layout.weights);
  int within = nth * 4 % piece;
  return irc_loop_plus(t->b, irc_loop_times(t->b, t->member, piece),
                       (((nth * 4) - within) * t->cluster) + within);
}

static void store_factor(const irc_attender *t, irc_reg factor) {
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
static void weigh_block(irc_attender *t, irc_reg first_key) {
  irc_loops *b = t->b;
  const irc_attention_layout *l = &t->layout;
  int count = l->scores.depth / 4 / t->cluster;
  irc_reg values[IRC_MOST_SCORES] = {0};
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

irc_registers irc_attender_fetch(const irc_attender *t, const irc_staging *staging,
                                 irc_reg first_key) {
  irc_reg zero = irc_loop_int(t->b, 0);
  return staging == &t->key ? irc_staging_load(staging, first_key, zero)
                            : irc_staging_load(staging, zero, first_key);
}

void irc_attender_advance(const irc_attender *t, const irc_staging *staging,
                          const irc_registers *prefetched, irc_reg first_key) {
  irc_loops *b = t->b;
  irc_registers values = irc_registers_get(b, *prefetched);
  irc_staging_store(staging, &values, irc_loop_int(b, 0));
  if (t->online) {
    irc_reg next = irc_loop_plus(b, first_key, t->layout.key.lines);
    // The last block fetches itself again. After a branch, NVIDIA's driver would wait for the
    // loads.
    next = irc_loop_select(b, irc_loop_binary(b, IRC_LOOP_LT, next, t->keys.end), next, first_key);
    irc_registers_set(b, prefetched, irc_attender_fetch(t, staging, next));
  }
}

int64_t irc_attention_most_blocks(const irc_attention_sizes *sizes, int splits, int block) {
  int64_t keys = irc_min(sizes->most_seen + KEY_ALIGNMENT, sizes->keys);
  return irc_ceil_div(keys, (int64_t)splits * block);
}

irc_reg irc_attender_for_blocks(const irc_attender *t) {
  irc_loops *b = t->b;
  int block = t->layout.key.lines;
  irc_reg zero = irc_loop_int(b, 0);
  // The constant bound lets the loop's iterations be counted.
  irc_reg count =
      irc_loop_binary_int(b, IRC_LOOP_MIN, irc_loop_scaled(b, t->keys.end, t->keys.begin, -1),
                          irc_attention_most_blocks(&t->sink.sizes, t->sink.splits, block) * block);
  return irc_loop_add(b, t->keys.begin, irc_loop_for(b, zero, count, block));
}

static irc_sums attend(irc_attender *t) {
  irc_loops *b = t->b;
  const irc_attention_layout *l = &t->layout;
  irc_reg zero = irc_loop_int(b, 0);
  irc_registers queries = irc_staging_load(&t->query, t->first_query, zero);
  irc_registers keys = irc_registers_variables(b, irc_attender_fetch(t, &t->key, t->keys.begin));
  irc_registers values =
      irc_registers_variables(b, irc_attender_fetch(t, &t->value, t->keys.begin));
  irc_staging_store(&t->query, &queries, zero);
  irc_sums results = irc_sums_zero(&t->mma, l->query.lines, l->value.lines);
  irc_registers running = irc_registers_variables(b, results.values);

  irc_reg first_key = irc_attender_for_blocks(t);
  irc_attender_advance(t, &t->key, &keys, first_key);
  irc_loop_barrier(b);
  irc_sums products = irc_sums_zero(&t->mma, l->query.lines, l->key.lines);
  irc_mma_multiply(&t->mma, &l->query, &l->key, 0, l->key.depth, &products);
  irc_mma_store(&t->mma, &products, 0, &l->scores);
  irc_loop_barrier(b);
  irc_attender_advance(t, &t->value, &values, first_key);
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

static void finish(irc_attender *t, const irc_sums *results) {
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
static void place_workgroup(irc_attender *t, int rows) {
  irc_loops *b = t->b;
  int64_t chunks = irc_size_ceil_div(b->sizes, t->sink.sizes.run.queries, rows);
  irc_reg head = t->shader.group;
  t->split = irc_take_digit(b, &head, t->sink.splits);
  irc_reg chunk = head;
  if (t->a->causal) {
    head = irc_take_digit(b, &chunk, irc_kernel_size(t->kernel, head_axes(t->kernel)));
    chunk = irc_loop_scaled(b, irc_loop_int(b, irc_loop_less(b, chunks, 1)), chunk, -1);
  } else {
    chunk = irc_take_digit(b, &head, chunks);
  }
  t->first_query = irc_loop_times(b, chunk, rows);
  irc_point_unflatten(&t->shader.point, head_axes(t->kernel), head);
}

static void find_keys(irc_attender *t) {
  irc_loops *b = t->b;
  const irc_point *head = &t->shader.point;
  irc_reg start = t->start = irc_attention_start(head);
  irc_reg query = t->at_query.at[t->a->query_axis];
  t->seen = irc_attention_keys(head, start, query, query);
  bool floats = t->a->offset != IRC_NO_NODE || t->a->window || t->sink.splits > 1;
  t->online = floats || t->sink.sizes.keys > t->layout.key.lines;
  t->keys = (irc_keys){irc_loop_int(b, 0), irc_loop_int(b, t->sink.sizes.run.keys)};
  if (t->online) {
    t->keys = irc_attention_keys(head, start, t->first_query,
                                 irc_loop_plus(b, t->first_query, t->layout.query.lines - 1));
  }
  if (!t->layout.value.along_depth &&
      !irc_kernel_divides(t->kernel, irc_axis_bit(t->a->key_axis), t->layout.key.lines)) {
    // Clamping is cheaper than a mask on each load.
    t->value.lowest_depth = irc_loop_int(b, 0);
    t->value.highest_depth = irc_loop_int(b, irc_loop_less(b, t->sink.sizes.run.keys, 1));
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

void irc_attention_emit(irc_gpu_job *job, const irc_gpu_choice *choice) {
  const irc_kernel *kernel = job->kernel;
  const irc_attention *a = &kernel->attention;
  irc_sizes *s = kernel->indices.sizes;
  int64_t queries = irc_axis_size(kernel, a->query_axis);
  int64_t chunks = irc_size_ceil_div(s, queries, choice->rows);
  int64_t heads = irc_kernel_size(kernel, head_axes(kernel));
  irc_attender t = {.kernel = kernel,
                    .a = a,
                    .layout = irc_attention_lay_out(job, choice),
                    .sink = irc_attention_sink_new(job, choice->splits),
                    .cluster = choice->threads / choice->rows};
  t.shader = irc_shader_begin(job, kernel, choice->threads,
                              irc_size_mul(s, chunks, irc_size_mul(s, heads, choice->splits)));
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
                                                    irc_size_mul(s, chunks, choice->rows),
                                                    irc_loop_less(b, queries, 1), &t.live);
  find_keys(&t);
  t.peak = irc_loop_variable(b, irc_loop_number(b, IRC_F32, -FLT_MAX));
  t.total = irc_loop_variable(b, irc_loop_splat(b, irc_loop_number(b, IRC_F32, 0), 4));
  irc_sums results = choice->in_registers ? irc_attend_in_registers(&t) : attend(&t);
  finish(&t, &results);
  irc_shader_end(&t.shader, NULL);
  irc_attention_sink_end(&t.sink, job);
}
