// Products with few rows. A cluster of threads shares some columns, and each thread takes spans of
// their depth straight from memory. It asks for its first weights before anything else, so the
// stages that prepare the rows, such as a norm's, run while those are on their way.
#include "targets/vulkan/schedule/product/matvec.h"

#include "targets/loop/pointwise.h"

// All that a thread loads for one turn of its loop.
typedef struct {
  irc_reg items[IRC_MATVEC_FETCHED];
  int count;
} fetched;

typedef struct {
  irc_shader shader;
  irc_loops *b;
  const irc_kernel *kernel;
  const irc_gpu_choice *choice;
  irc_matvec m;
  irc_packed_reader readers[IRC_MOST_PRODUCTS];
  int vectors;
  int64_t spacing;      // from one of a thread's vectors of columns to the next
  int stride;           // between the threads of a cluster
  int64_t steps, reach; // a thread's spans, and the columns that the whole grid covers
  irc_reg member, first_column;
  irc_known totals[IRC_MATVEC_ROWS][IRC_MATVEC_STAGES]; // of the prologue
  irc_reg sums[IRC_MOST_PRODUCTS][IRC_MATVEC_ROWS * IRC_MATVEC_VECTORS];
} writer;

static irc_point at_row(const writer *w, irc_point point, int row) {
  irc_point_unflatten(&point, w->m.row_axes, irc_loop_int(w->b, row));
  return point;
}

static irc_point at_depth(irc_point point, const irc_matvec *m, int depth) {
  int inner = irc_last_axis(m->depth_axes);
  point.at[inner] = irc_loop_plus(point.b, point.at[inner], depth);
  point.vector_axis = inner;
  point.lanes = 4;
  return point;
}

// The start of the span that the thread takes at a step, which is below `reach`.
static irc_point at_step(const writer *w, irc_reg step, int64_t reach, irc_reg *valid) {
  const irc_gpu_choice *choice = w->choice;
  irc_point point = w->shader.point;
  irc_reg span =
      irc_clamp_position(w->b, irc_loop_scaled(w->b, w->member, step, choice->cluster),
                         reach * choice->cluster, (w->m.depth / choice->depth) - 1, valid);
  irc_point_unflatten(&point, w->m.depth_axes, irc_loop_times(w->b, span, choice->depth));
  return point;
}

static irc_reg vector_column(const writer *w, int vector) {
  irc_reg column = irc_loop_plus(w->b, w->first_column, w->spacing * vector);
  return irc_clamp_position(w->b, column, w->reach - 3, irc_round_up(w->m.columns, 4) - 4, NULL);
}

static irc_point at_column(const writer *w, irc_point point, irc_reg column) {
  irc_point_unflatten(&point, w->m.column_axes, column);
  return point;
}

// Plain weights come in spans of four depths, which makes four accesses either way.
static void fetch_plain(const writer *w, const irc_matvec_product *p, irc_point point,
                        irc_reg column, irc_reg *items) {
  irc_loops *b = w->b;
  for (int i = 0; i < 4; i++) {
    irc_point at = at_depth(point, &w->m, p->along_depth ? 0 : i);
    if (p->along_depth) {
      at = at_column(w, at,
                     irc_clamp_position(b, irc_loop_plus(b, column, i),
                                        irc_round_up(w->m.columns, 4), w->m.columns - 1, NULL));
    } else {
      irc_point_place(&at, w->m.column_axes, column, 4);
    }
    items[i] = irc_body_value(&at, p->weights, NULL, 0);
    // To widen them here would be to wait for them here.
    const irc_statement *last = irc_loop_at(b, items[i]);
    if (last->op == IRC_LOOP_CONVERT && irc_loop_at(b, last->args[0])->op == IRC_LOOP_LOAD) {
      items[i] = last->args[0];
    }
  }
}

static int span_accesses(const irc_packed_reader *reader) {
  return reader->packed != NULL ? irc_packed_accesses(reader->packed, reader->span) : 4;
}

static int64_t step_reach(const writer *w, int slot) {
  return irc_round_up(w->steps, w->choice->unroll) - w->choice->unroll + slot + 1;
}

static fetched fetch(const writer *w, irc_reg first_step) {
  fetched f = {0};
  for (int slot = 0; slot < w->choice->unroll; slot++) {
    irc_point point = at_step(w, irc_loop_plus(w->b, first_step, slot), step_reach(w, slot), NULL);
    for (int p = 0; p < w->m.product_count; p++) {
      for (int v = 0; v < w->vectors; v++, f.count += span_accesses(&w->readers[p])) {
        if (w->readers[p].packed != NULL) {
          irc_point at = at_column(w, point, vector_column(w, v));
          irc_packed_fetch(&w->readers[p], &at, &f.items[f.count]);
        } else {
          fetch_plain(w, &w->m.products[p], point, vector_column(w, v), &f.items[f.count]);
        }
      }
    }
  }
  return f;
}

static irc_reg add_product(irc_loops *b, irc_reg sum, irc_reg x, irc_reg y) {
  if (sum && irc_loop_dtype(b, x) == IRC_F32) {
    return irc_loop_fma(b, x, y, sum);
  }
  irc_reg term = irc_loop_binary(b, IRC_LOOP_MUL, x, y);
  return sum ? irc_loop_binary(b, IRC_LOOP_ADD, sum, term) : term;
}

static irc_reg plain_weights(const writer *w, const irc_matvec_product *p, const irc_reg *items,
                             int depth) {
  irc_reg lanes[4];
  for (int i = 0; i < 4; i++) {
    lanes[i] = irc_loop_extract(w->b, irc_loop_convert(w->b, items[i], w->m.dtype), depth);
  }
  return p->along_depth ? irc_loop_join_four(w->b, lanes)
                        : irc_loop_convert(w->b, items[depth], w->m.dtype);
}

// One row's elements in a span, and their sum, once something has needed it.
typedef struct {
  irc_reg elements[IRC_LONGEST_SPAN];
  irc_reg sum;
} row_span;

static irc_reg sum_of(const writer *w, row_span *row) {
  for (int k = row->sum ? w->choice->depth : 0; k < w->choice->depth; k++) {
    row->sum =
        k == 0 ? row->elements[0] : irc_loop_binary(w->b, IRC_LOOP_ADD, row->sum, row->elements[k]);
  }
  return row->sum;
}

// A span has one scale and one offset, so they apply to its sums.
static void multiply_vector(writer *w, int p, int vector, const irc_point *point,
                            const irc_reg *items, row_span *rows, irc_reg valid) {
  irc_loops *b = w->b;
  irc_span span = {0};
  if (w->readers[p].packed != NULL) {
    irc_point at = at_column(w, *point, vector_column(w, vector));
    span = irc_packed_span(&w->readers[p], &at, items);
  }
  irc_reg parts[IRC_MATVEC_ROWS] = {0};
  for (int r = 0; r < w->m.rows && !span.scale; r++) {
    parts[r] = w->sums[p][(r * w->vectors) + vector];
  }
  for (int k = 0; k < w->choice->depth; k++) {
    irc_reg weights =
        span.b ? irc_span_centred(&span, k) : plain_weights(w, &w->m.products[p], items, k);
    for (int r = 0; r < w->m.rows; r++) {
      parts[r] = add_product(b, parts[r], rows[r].elements[k], weights);
    }
  }
  for (int r = 0; r < w->m.rows; r++) {
    irc_reg *sum = &w->sums[p][(r * w->vectors) + vector];
    irc_reg next = span.scale ? add_product(b, *sum, parts[r], span.scale) : parts[r];
    next = span.offset ? add_product(b, next, sum_of(w, &rows[r]), span.offset) : next;
    *sum = valid ? irc_loop_select(b, valid, next, *sum) : next;
  }
}

// What each row's factors load at each four depths of a turn.
typedef irc_knowns turn_knowns[IRC_MATVEC_UNROLLED][IRC_MATVEC_ROWS][IRC_LONGEST_SPAN / 4];

static void preload_rows(const writer *w, turn_knowns *knowns) {
  bool *marks = IRC_NEW(bool, w->kernel->nodes.count);
  for (int p = 0; p < w->m.product_count; p++) {
    irc_kernel_mark(w->kernel, w->m.products[p].left, marks);
  }
  for (int slot = 0; slot < w->choice->unroll; slot++) {
    irc_point point = at_step(w, irc_loop_int(w->b, slot), step_reach(w, slot), NULL);
    for (int r = 0; r < w->m.rows; r++) {
      for (int k = 0; k < w->choice->depth; k += 4) {
        irc_point at = at_depth(at_row(w, point, r), &w->m, k);
        irc_preload(&at, marks, w->m.depth_axes, &(*knowns)[slot][r][k / 4]);
      }
    }
  }
  free(marks);
}

static irc_reg row_value(const writer *w, const irc_point *point, int row, int depth, int node,
                         irc_knowns knowns, int stages) {
  irc_point at = at_depth(at_row(w, *point, row), &w->m, depth);
  for (int i = 0; i < stages; i++) {
    knowns.items[knowns.count++] = w->totals[row][i];
  }
  return irc_body_value(&at, node, knowns.items, knowns.count);
}

static void multiply(writer *w, irc_reg first_step, const fetched *f, turn_knowns *knowns) {
  const irc_reg *items = f->items;
  for (int slot = 0; slot < w->choice->unroll; slot++) {
    irc_reg valid = IRC_NO_REG;
    irc_point point =
        at_step(w, irc_loop_plus(w->b, first_step, slot), step_reach(w, slot), &valid);
    row_span rows[IRC_MATVEC_ROWS];
    for (int p = 0; p < w->m.product_count; p++) {
      int left = w->m.products[p].left;
      for (int r = 0; r < w->m.rows && (p == 0 || left != w->m.products[p - 1].left); r++) {
        rows[r].sum = IRC_NO_REG;
        for (int k = 0; k < w->choice->depth; k += 4) {
          irc_reg four =
              row_value(w, &point, r, k, left, (*knowns)[slot][r][k / 4], w->m.prologue_count);
          for (int i = 0; i < 4; i++) {
            rows[r].elements[k + i] = irc_loop_extract(w->b, four, i);
          }
        }
      }
      for (int v = 0; v < w->vectors; v++, items += span_accesses(&w->readers[p])) {
        multiply_vector(w, p, v, &point, items, rows, valid);
      }
    }
  }
}

static irc_reg reduce_prologue(writer *w, int index, int row, turn_knowns *knowns) {
  irc_loops *b = w->b;
  const irc_stage *stage = &w->kernel->stages.items[index];
  irc_dtype dtype = irc_kernel_node(w->kernel, stage->accumulator)->dtype;
  irc_reg identity = irc_loop_constant(b, dtype, irc_op_identity(stage->combiner, dtype));
  irc_reg running = irc_loop_variable(b, irc_loop_splat(b, identity, 4));
  irc_reg zero = irc_loop_int(b, 0);
  irc_reg step = irc_loop_for(b, zero, irc_loop_int(b, w->steps), w->choice->unroll);
  irc_reg total = irc_loop_get(b, running);
  for (int slot = 0; slot < w->choice->unroll; slot++) {
    irc_reg valid = IRC_NO_REG;
    irc_point point = at_step(w, irc_loop_plus(b, step, slot), step_reach(w, slot), &valid);
    irc_reg next = total;
    for (int k = 0; k < w->choice->depth; k += 4) {
      irc_reg x = row_value(w, &point, row, k, stage->input, (*knowns)[slot][row][k / 4], index);
      next = irc_loop_combine(b, stage->combiner, next, x);
    }
    total = valid ? irc_loop_select(b, valid, next, total) : next;
  }
  irc_loop_set(b, running, total);
  irc_loop_end(b);
  total = irc_loop_combine_lanes(b, stage->combiner, irc_loop_get(b, running));
  return irc_shader_combine(&w->shader, stage->combiner, total, w->choice->cluster, w->stride);
}

static int sum_count(const writer *w) {
  return (int)w->m.rows * w->vectors;
}

// Each turn asks for the next one's weights before it multiplies its own.
static void multiply_in_turns(writer *w, fetched f, turn_knowns *knowns) {
  irc_loops *b = w->b;
  int unroll = w->choice->unroll;
  irc_reg running[IRC_MOST_PRODUCTS][IRC_MATVEC_ROWS * IRC_MATVEC_VECTORS];
  fetched carried = f;
  for (int i = 0; i < f.count; i++) {
    carried.items[i] = irc_loop_variable(b, f.items[i]);
  }
  for (int i = 0; i < w->m.product_count * sum_count(w); i++) {
    running[i / sum_count(w)][i % sum_count(w)] = irc_loop_variable(b, w->sums[0][0]);
  }
  irc_reg zero = irc_loop_int(b, 0);
  irc_reg step = irc_loop_for(b, zero, irc_loop_int(b, w->steps), unroll);
  for (int i = 0; i < f.count; i++) {
    f.items[i] = irc_loop_get(b, carried.items[i]);
  }
  irc_loop_if(b, irc_loop_below(b, step, w->steps - unroll));
  fetched next = fetch(w, irc_loop_plus(b, step, unroll));
  for (int i = 0; i < f.count; i++) {
    irc_loop_set(b, carried.items[i], next.items[i]);
  }
  irc_loop_end(b);
  for (int i = 0; i < w->m.product_count * sum_count(w); i++) {
    int p = i / sum_count(w);
    w->sums[p][i % sum_count(w)] = irc_loop_get(b, running[p][i % sum_count(w)]);
  }
  multiply(w, step, &f, knowns);
  for (int i = 0; i < w->m.product_count * sum_count(w); i++) {
    int p = i / sum_count(w);
    irc_loop_set(b, running[p][i % sum_count(w)], w->sums[p][i % sum_count(w)]);
  }
  irc_loop_end(b);
  for (int i = 0; i < w->m.product_count * sum_count(w); i++) {
    int p = i / sum_count(w);
    w->sums[p][i % sum_count(w)] = irc_loop_get(b, running[p][i % sum_count(w)]);
  }
}

static irc_reg has_bit(const writer *w, int bit) {
  irc_reg masked = irc_loop_binary_int(w->b, IRC_LOOP_AND, w->member, bit);
  return irc_loop_binary_int(w->b, IRC_LOOP_NE, masked, 0);
}

// Pairs of threads trade halves of their sums until each has one, so that member i ends with the
// whole of sum i, modulo `owners`.
static irc_reg gather_sum(writer *w, irc_reg *sums, int owners) {
  irc_loops *b = w->b;
  for (int i = sum_count(w); i < owners; i++) {
    sums[i] = sums[0];
  }
  for (int bit = 1, count = owners / 2; bit < owners; bit *= 2, count /= 2) {
    for (int i = 0; i < count; i++) {
      irc_reg even = sums[2 * i], odd = sums[(2 * i) + 1];
      irc_reg given = irc_loop_select(b, has_bit(w, bit), even, odd);
      sums[i] = irc_loop_binary(b, IRC_LOOP_ADD, irc_loop_select(b, has_bit(w, bit), odd, even),
                                irc_shader_exchange(&w->shader, given, bit * w->stride));
    }
  }
  return irc_shader_combine(&w->shader, IRC_OP_ADD, sums[0], w->choice->cluster / owners,
                            w->stride * owners);
}

// Four neighbouring columns of one row: one output, or four if they are no vector of the result.
typedef struct {
  irc_point points[4];
  irc_knowns knowns[4];
  int count;
  irc_reg row;
} outputs;

static void place_outputs(const writer *w, int owners, outputs *o) {
  irc_loops *b = w->b;
  int lanes = irc_natural_lanes(w->kernel, w->m.column_axes);
  irc_reg valid = irc_loop_below(b, w->member, sum_count(w));
  irc_reg row = irc_loop_remainder(b, w->member, owners);
  irc_reg column =
      irc_loop_scaled(b, w->first_column, irc_take_digit(b, &row, w->vectors), w->spacing);
  o->row = irc_clamp_position(b, row, owners / w->vectors, w->m.rows - 1, NULL);
  o->count = 4 / lanes;
  bool *marks = IRC_NEW(bool, w->kernel->nodes.count);
  irc_kernel_mark(w->kernel, w->kernel->result, marks);
  for (int i = 0; i < o->count; i++) {
    irc_point *point = &o->points[i];
    *point = w->shader.point;
    irc_reg exists = valid;
    irc_point_unflatten(point, w->m.row_axes, o->row);
    irc_point_place(point, w->m.column_axes,
                    irc_clamp_position(b, irc_loop_plus(b, column, i), w->reach - lanes + 1,
                                       w->m.columns - lanes, &exists),
                    lanes);
    irc_preload(point, marks, irc_kernel_axes(w->kernel, false), &o->knowns[i]);
    point->mask = exists;
  }
  free(marks);
}

static void finish(writer *w, int owners, outputs *o) {
  irc_loops *b = w->b;
  irc_reg totals[IRC_MATVEC_STAGES];
  for (int stage = 0; stage < w->m.prologue_count; stage++) {
    totals[stage] = w->totals[0][stage].value;
    for (int r = 1; r < w->m.rows; r++) {
      totals[stage] = irc_loop_select(b, irc_loop_below(b, o->row, r), totals[stage],
                                      w->totals[r][stage].value);
    }
  }
  for (int p = 0; p < w->m.product_count; p++) {
    totals[w->m.products[p].stage] = gather_sum(w, w->sums[p], owners);
  }
  int last = w->kernel->stages.count - 1;
  if (w->kernel->swap_distance == 1) {
    totals[last] = irc_loop_shuffle(b, totals[last - 1], totals[last - 1], (int[]){1, 0, 3, 2}, 4);
  } else if (w->kernel->swap_distance > 1) {
    totals[last] = irc_shader_exchange(&w->shader, totals[last - 1], w->stride);
  }
  for (int i = 0; i < o->count; i++) {
    irc_knowns *knowns = &o->knowns[i];
    for (int stage = 0; stage < w->kernel->stages.count; stage++) {
      knowns->items[knowns->count++] =
          (irc_known){w->kernel->stages.items[stage].accumulator,
                      o->count == 1 ? totals[stage] : irc_loop_extract(b, totals[stage], i)};
    }
    irc_loop_if(b, o->points[i].mask);
    o->points[i].mask = IRC_NO_REG;
    irc_body_finish(&o->points[i], knowns->items, knowns->count);
    irc_loop_end(b);
  }
}

static void begin(writer *w, irc_gpu_job *job) {
  const irc_gpu_choice *choice = w->choice;
  int clusters = choice->threads / choice->cluster;
  int64_t blocks = irc_ceil_div(w->m.columns, choice->columns);
  w->vectors = choice->columns / clusters / 4;
  w->stride = choice->along ? 1 : clusters;
  w->steps = irc_ceil_div(w->m.depth / choice->depth, choice->cluster);
  w->shader = irc_shader_begin(job, job->kernel, choice->threads,
                               blocks * irc_kernel_points(job->kernel, w->m.batch_axes));
  irc_loops *b = w->b = w->shader.b;
  irc_reg slow = w->shader.thread, batch = w->shader.group;
  irc_reg fast = irc_take_digit(b, &slow, choice->along ? choice->cluster : clusters);
  irc_reg cluster = clusters == 1 ? irc_loop_int(b, 0) : choice->along ? slow : fast;
  w->member = choice->along ? fast : slow;
  cluster = irc_loop_scaled(b, cluster, irc_take_digit(b, &batch, blocks), clusters);
  // Columns that are swapped go to one cluster, as its two vectors.
  w->spacing = irc_max(4, job->kernel->swap_distance);
  w->reach = irc_round_up(blocks * choice->columns, w->spacing * w->vectors);
  w->first_column = irc_loop_times(b, irc_take_digit(b, &cluster, w->spacing / 4), 4);
  w->first_column = irc_loop_scaled(b, w->first_column, cluster, w->spacing * w->vectors);
  irc_point_unflatten(&w->shader.point, w->m.batch_axes, batch);
  for (int p = 0; p < w->m.product_count; p++) {
    const irc_packed *packed =
        irc_find_packed(job, w->m.products[p].weights, w->m.column_axes, choice->depth);
    w->readers[p] = irc_packed_open(&w->shader, packed, choice->depth);
    for (int i = 0; i < sum_count(w); i++) {
      w->sums[p][i] = irc_loop_splat(b, irc_loop_number(b, w->m.dtype, 0), 4);
    }
  }
}

void irc_matvec_emit(irc_gpu_job *job, const irc_gpu_choice *choice) {
  writer *w = IRC_NEW(writer, 1);
  turn_knowns *knowns = IRC_NEW(turn_knowns, 1);
  outputs *o = IRC_NEW(outputs, 1);
  w->kernel = job->kernel;
  w->choice = choice;
  irc_matvec_describe(job->kernel, &w->m);
  begin(w, job);
  irc_reg zero = irc_loop_int(w->b, 0);
  bool loops = w->steps > choice->unroll;
  int owners = (int)irc_power_of_two_above(sum_count(w));
  fetched first = fetch(w, zero);
  if (!loops) {
    preload_rows(w, knowns);
  }
  place_outputs(w, owners, o);
  for (int stage = 0; stage < w->m.prologue_count; stage++) {
    for (int row = 0; row < w->m.rows; row++) {
      w->totals[row][stage] = (irc_known){w->kernel->stages.items[stage].accumulator,
                                          reduce_prologue(w, stage, row, knowns)};
    }
  }
  if (loops) {
    multiply_in_turns(w, first, knowns);
  } else {
    multiply(w, zero, &first, knowns);
  }
  finish(w, owners, o);
  irc_shader_end(&w->shader, NULL);
  free(o);
  free(knowns);
  free(w);
}
