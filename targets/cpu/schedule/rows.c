// Row kernels. The vectors lie along the row, or across several rows, whichever way memory runs.
#include "targets/cpu/schedule/rows.h"

#include "targets/cpu/schedule/schedule.h"
#include "targets/cpu/schedule/walk.h"
#include "targets/loop/pointwise.h"
#include "targets/plan/pack.h"

#include <assert.h>

typedef struct {
  const irc_kernel *kernel;
  irc_loops *b;
  bool along; // the vectors lie along the row
  int lanes, unroll;
  irc_partition blocks; // of a row
  irc_known *known;     // the finished stages, then the kept node
  int known_count;

  // A costly value that one stage computes and the result needs again is kept in scratch memory.
  int kept_stage;
  irc_reg kept;

  int stage;
  irc_reg wide, narrow; // its accumulators
} reducer;

irc_reg irc_cpu_accumulate(const irc_point *point, const irc_stage *stage, irc_reg total,
                           const irc_known *known, int known_count) {
  irc_loops *b = point->b;
  const irc_node *input = irc_kernel_node(point->kernel, stage->input);
  if (stage->combiner == IRC_OP_ADD && input->kind == IRC_NODE_POINTWISE &&
      input->op == IRC_OP_MUL && (input->dtype == IRC_F32 || input->dtype == IRC_F64)) {
    irc_reg x = irc_body_value(point, input->operands[0], known, known_count);
    irc_reg y = irc_body_value(point, input->operands[1], known, known_count);
    return irc_loop_fma(b, x, y, total);
  }
  // The first operand of a maximum is tested for NaN, and that test should not wait for the total.
  irc_reg value = irc_body_value(point, stage->input, known, known_count);
  return irc_loop_combine(b, stage->combiner, value, total);
}

irc_reg irc_cpu_stage_identity(const irc_point *point, const irc_stage *stage, int lanes) {
  irc_dtype dtype = irc_kernel_node(point->kernel, stage->accumulator)->dtype;
  irc_reg identity = irc_loop_constant(point->b, dtype, irc_op_identity(stage->combiner, dtype));
  return irc_loop_splat(point->b, identity, lanes);
}

// Combines halves until the vector has so many lanes, or fills it up with the identity.
static irc_reg resize(const reducer *r, const irc_point *point, irc_reg x, int lanes) {
  irc_loops *b = r->b;
  const irc_stage *stage = &r->kernel->stages.items[r->stage];
  for (int half = irc_loop_lanes(b, x) / 2; half >= lanes; half /= 2) {
    irc_reg low = irc_loop_part(b, x, 0, half);
    x = irc_loop_combine(b, stage->combiner, low, irc_loop_part(b, x, half, half));
  }
  if (irc_loop_lanes(b, x) == 1 && lanes > 1) {
    return irc_loop_insert(b, irc_cpu_stage_identity(point, stage, lanes), 0, x);
  }
  int width = irc_loop_lanes(b, x);
  int picks[64];
  for (int lane = 0; lane < lanes && width < lanes; lane++) {
    picks[lane] = (int)irc_min(lane, width);
  }
  return width == lanes
             ? x
             : irc_loop_shuffle(b, x, irc_cpu_stage_identity(point, stage, width), picks, lanes);
}

static irc_reg kept_offset(const reducer *r, const irc_point *point) {
  irc_reg offset = irc_loop_int(r->b, 0);
  for (int axis = 0; axis < r->kernel->axis_count; axis++) {
    if (r->kernel->axes[axis].reduced) {
      int64_t extent = r->kernel->axes[axis].extent;
      offset = irc_loop_scaled(r->b, point->at[axis], offset, extent);
    }
  }
  return offset;
}

static void accumulate(void *context, const irc_point *point) {
  reducer *r = context;
  irc_loops *b = r->b;
  const irc_stage *stage = &r->kernel->stages.items[r->stage];
  bool keeps = r->kept && r->stage == r->kept_stage;
  if (!keeps && (!r->along || (point->lanes == irc_loop_lanes(b, r->wide) && !point->mask))) {
    irc_reg total = irc_loop_get(b, r->wide);
    irc_loop_set(b, r->wide, irc_cpu_accumulate(point, stage, total, r->known, r->known_count));
    return;
  }
  irc_reg value = irc_body_value(point, stage->input, r->known, r->known_count);
  if (keeps) {
    irc_loop_store(b, r->kept, kept_offset(r, point), value, point->mask);
  }
  if (point->mask) {
    value = irc_loop_select(b, point->mask, value, irc_cpu_stage_identity(point, stage, 1));
  }
  value = resize(r, point, value, r->lanes);
  irc_loop_set(b, r->narrow,
               irc_loop_combine(b, stage->combiner, irc_loop_get(b, r->narrow), value));
}

// A narrow window is written out, so that its tests for padding leave the loops.
static bool is_narrow_window(const reducer *r) {
  enum { WIDEST = 5, COSTLIEST = 16 };
  return !r->along && !irc_varies(r->blocks.columns) && r->blocks.columns <= WIDEST &&
         r->blocks.count == 1 &&
         irc_kernel_cost(r->kernel, r->kernel->stages.items[r->stage].input) <= COSTLIEST;
}

static void accumulate_window(reducer *r, irc_point point) {
  irc_point_unflatten(&point, r->blocks.outer, irc_loop_count(r->b, r->blocks.rows));
  for (int64_t tap = 0; tap < r->blocks.columns; tap++) {
    point.at[r->blocks.inner] = irc_loop_int(r->b, tap);
    accumulate(r, &point);
  }
  irc_loop_end(r->b);
}

static irc_visitor row_visitor(reducer *r, void (*emit)(void *, const irc_point *)) {
  return (irc_visitor){emit, r, r->along ? r->lanes * r->unroll : 1, r->along ? r->lanes : 1};
}

static irc_reg reduce_block(reducer *r, const irc_point *point, irc_reg block) {
  irc_loops *b = r->b;
  const irc_stage *stage = &r->kernel->stages.items[r->stage];
  irc_visitor visitor = row_visitor(r, accumulate);
  int wide = r->along ? visitor.widest : point->lanes;
  r->wide = irc_loop_variable(b, irc_cpu_stage_identity(point, stage, wide));
  r->narrow = irc_loop_variable(b, irc_cpu_stage_identity(point, stage, r->lanes));
  if (is_narrow_window(r)) {
    accumulate_window(r, *point);
  } else {
    irc_walk_part(*point, &r->blocks, block, &visitor);
  }
  irc_reg total = irc_loop_get(b, r->wide);
  if (!r->along) {
    return total;
  }
  total = resize(r, point, total, r->lanes);
  if (r->kept || irc_size_divisor(b->sizes, r->blocks.columns) % wide != 0) {
    total = irc_loop_combine(b, stage->combiner, total, irc_loop_get(b, r->narrow));
  }
  return total;
}

// Each block starts from the identity, so that a long sum does not stall.
static irc_reg reduce_blocks(reducer *r, const irc_point *point, irc_range blocks) {
  irc_loops *b = r->b;
  const irc_stage *stage = &r->kernel->stages.items[r->stage];
  irc_reg result = IRC_NO_REG;
  if (irc_partition_count(&r->blocks) == 1) {
    result = reduce_block(r, point, blocks.begin);
  } else {
    int lanes = r->along ? r->lanes : point->lanes;
    irc_reg total = irc_loop_variable(b, irc_cpu_stage_identity(point, stage, lanes));
    irc_reg part = reduce_block(r, point, irc_loop_for(b, blocks.begin, blocks.end, 1));
    irc_loop_set(b, total, irc_loop_combine(b, stage->combiner, irc_loop_get(b, total), part));
    irc_loop_end(b);
    result = irc_loop_get(b, total);
  }
  return r->along ? irc_loop_combine_lanes(b, stage->combiner, result) : result;
}

static void finish(void *context, const irc_point *point) {
  reducer *r = context;
  if (r->kept) {
    irc_reg value = irc_loop_load(r->b, r->kept, kept_offset(r, point), point->lanes, point->mask);
    r->known[r->known_count] = (irc_known){r->kernel->stages.items[r->kept_stage].input, value};
  }
  irc_body_finish(point, r->known, r->known_count + (r->kept ? 1 : 0));
}

static bool stores_each_element(const irc_kernel *kernel) {
  return (irc_index_sum(&kernel->indices, kernel->store).axes & irc_kernel_axes(kernel, true)) != 0;
}

static void emit_row(void *context, const irc_point *point) {
  reducer *r = context;
  const irc_kernel *kernel = r->kernel;
  irc_reg zero = irc_loop_int(r->b, 0);
  irc_range all = {zero, irc_loop_int(r->b, irc_partition_count(&r->blocks))};
  r->known_count = 0;
  for (r->stage = 0; r->stage < kernel->stages.count; r->stage++) {
    irc_reg value = reduce_blocks(r, point, all);
    r->known[r->known_count++] = (irc_known){kernel->stages.items[r->stage].accumulator, value};
  }
  if (!stores_each_element(kernel)) {
    finish(r, point);
    return;
  }
  irc_visitor visitor = row_visitor(r, finish);
  irc_partition row =
      irc_partition_axes(kernel, irc_kernel_axes(kernel, true), r->blocks.inner, 1, 1);
  irc_walk_part(*point, &row, zero, &visitor);
}

static void keep_costly_value(const irc_cpu_context *c, reducer *r, int64_t length) {
  const irc_kernel *kernel = r->kernel;
  if (!r->along || r->lanes == 1 || length * 8 > c->machine->l2_bytes) {
    return;
  }
  bool *needed = IRC_NEW(bool, kernel->nodes.count);
  irc_kernel_mark(kernel, kernel->result, needed);
  for (int i = 0; i < kernel->stages.count && !r->kept; i++) {
    int input = kernel->stages.items[i].input;
    irc_dtype dtype = irc_working_type(irc_kernel_node(kernel, input)->dtype);
    if (needed[input] && stores_each_element(kernel) && irc_kernel_cost(kernel, input) > 12) {
      r->kept_stage = i;
      r->kept = irc_loop_array(r->b, IRC_LOOP_SCRATCH, dtype, length);
    }
  }
  free(needed);
}

static bool lies_along(const irc_kernel *kernel) {
  int across = irc_last_axis(irc_kernel_axes(kernel, false));
  int along = irc_last_axis(irc_kernel_axes(kernel, true));
  if (across < 0) {
    return true;
  }
  int input = kernel->stages.items[0].input;
  bool runs_along = irc_read_stride(kernel, input, along) == 1;
  bool runs_across = irc_read_stride(kernel, input, across) == 1;
  int64_t length = kernel->axes[along].extent;
  int64_t width = kernel->axes[across].extent;
  if (runs_across) {
    return width < 4 && length >= 16;
  }
  return runs_along ? length >= 8 || length >= width : length > width;
}

// Turns constants, such as depthwise filters, so that they too run across the rows.
static void pack_across(const irc_cpu_context *c, irc_kernel *kernel) {
  int across = irc_last_axis(irc_kernel_axes(kernel, false));
  bool *live = irc_kernel_live_nodes(kernel);
  for (int id = 0; id < kernel->nodes.count; id++) {
    irc_node *node = &kernel->nodes.items[id];
    if (!live[id] || node->kind != IRC_NODE_LOAD || !irc_is_packable(kernel, id) ||
        llabs(irc_index_stride(&kernel->indices, node->index, across)) <= 1 ||
        irc_kernel_points(kernel, node->axes) > kernel->buffers.items[node->buffer].count) {
      continue;
    }
    irc_axes others = node->axes & ~irc_axis_bit(across);
    int64_t width = kernel->axes[across].extent;
    int packed = irc_pack(c->plan, kernel, id, &(irc_packing){0, others, -1, across, width});
    if (packed >= 0) {
      irc_index column = irc_index_axis(&kernel->indices, across, width);
      node->buffer = packed;
      node->index =
          irc_index_add(&kernel->indices, column, irc_kernel_flat_index(kernel, others), width);
    }
  }
  free(live);
}

static double estimate_cycles(const reducer *r) {
  const irc_kernel *kernel = r->kernel;
  double cost = stores_each_element(kernel) ? 2 + irc_kernel_cost(kernel, kernel->result) : 0;
  for (int i = 0; i < kernel->stages.count; i++) {
    cost += 1 + irc_kernel_cost(kernel, kernel->stages.items[i].input);
  }
  double rows = (double)irc_kernel_points(kernel, irc_kernel_axes(kernel, false));
  double length = (double)irc_kernel_points(kernel, irc_kernel_axes(kernel, true));
  return rows * ((length * cost * 0.5 / r->lanes) + (r->along ? 20 * kernel->stages.count : 0));
}

typedef struct {
  reducer *r;
  irc_range blocks;
  int partials;
  irc_index index;
} partial_sum;

static void emit_partial(void *context, const irc_point *point) {
  partial_sum *p = context;
  irc_body_store(point, p->partials, p->index, reduce_blocks(p->r, point, p->blocks));
}

static irc_visitor parallel_visitor(const reducer *r, void (*emit)(void *, const irc_point *),
                                    void *context) {
  return (irc_visitor){emit, context, r->along ? 1 : r->lanes * r->unroll, r->along ? 1 : r->lanes};
}

// With too few rows to go round, each task reduces a piece of every row. The kernel is left as the
// reduction of those pieces.
static void split_rows(const irc_cpu_context *c, irc_kernel *kernel, reducer *r, int64_t tasks) {
  irc_axes parallel = irc_kernel_axes(kernel, false);
  irc_axes reduced = irc_kernel_axes(kernel, true);
  irc_stage *stage = &kernel->stages.items[0];
  int64_t rows = irc_kernel_points(kernel, parallel);
  int piece = irc_kernel_add_axis(kernel, tasks, true);
  irc_index index = irc_index_add(&kernel->indices, irc_kernel_flat_index(kernel, parallel),
                                  irc_index_axis(&kernel->indices, piece, tasks), rows);
  irc_dtype dtype = irc_kernel_node(kernel, stage->accumulator)->dtype;
  partial_sum p = {r, .partials = irc_plan_temporary(c->plan, kernel, dtype, rows * tasks),
                   .index = index};
  kernel->axes[piece].extent = 1;

  irc_point point = irc_point_new(r->b, kernel);
  point.at[piece] = irc_loop_id_of(r->b, IRC_ID_GROUP_X);
  p.blocks = irc_even_share(r->b, point.at[piece], tasks, irc_partition_count(&r->blocks));
  irc_partition all = irc_partition_axes(kernel, parallel, irc_last_axis(parallel), 1, 1);
  irc_visitor visitor = parallel_visitor(r, emit_partial, &p);
  irc_walk_part(point, &all, irc_loop_int(r->b, 0), &visitor);
  irc_cpu_launch(c, kernel, r->b, (irc_launch_shape){{tasks}}, "rows in %d pieces, %d x %d lanes",
                 (int)tasks, r->unroll, r->lanes);

  for (int axis = 0; axis < piece; axis++) {
    kernel->axes[axis] = reduced & irc_axis_bit(axis) ? (irc_axis){1, true} : kernel->axes[axis];
  }
  kernel->axes[piece].extent = tasks;
  stage->input = irc_node_load(kernel, p.partials, index, IRC_NO_NODE);
}

static reducer choose_vectors(const irc_cpu_context *c, const irc_kernel *kernel) {
  reducer r = {kernel, .lanes = irc_cpu_lanes(c, kernel), .unroll = 1};
  r.along = r.lanes == 1 || lies_along(kernel);
  int cost = 0;
  for (int i = 0; i < kernel->stages.count; i++) {
    cost += irc_kernel_cost(kernel, kernel->stages.items[i].input);
  }
  if (r.lanes > 1) {
    r.unroll = cost > 16 ? c->machine->vector_registers / 16 : IRC_CPU_UNROLL;
  }
  int64_t length = kernel->axes[irc_last_axis(irc_kernel_axes(kernel, r.along))].extent;
  if (r.lanes > 1 && cost <= 3 && length >= (int64_t)r.lanes * 64) {
    r.unroll = IRC_CPU_LONG_CHAIN_UNROLL;
  }
  while (r.along && r.unroll > 1 && (int64_t)r.lanes * r.unroll > length) {
    r.unroll /= 2;
  }
  while (r.along && r.lanes / 2 >= length) {
    r.lanes /= 2;
  }
  return r;
}

static void schedule_rows(const irc_cpu_context *c, irc_kernel *kernel, const char *step) {
  reducer r = choose_vectors(c, kernel);
  if (!r.along) {
    pack_across(c, kernel);
    if (!step && irc_cpu_stencil(c, kernel)) {
      return;
    }
  }
  irc_axes parallel = irc_kernel_axes(kernel, false);
  irc_axes reduced = irc_kernel_axes(kernel, true);
  int64_t length = irc_kernel_points(kernel, reduced);
  irc_axes varying = irc_kernel_varying(kernel);
  int64_t tasks =
      varying ? irc_cpu_threads(c, estimate_cycles(&r)) : irc_cpu_tasks(c, estimate_cycles(&r));
  irc_visitor visitor = parallel_visitor(&r, emit_row, &r);
  irc_partition rows =
      irc_partition_axes(kernel, parallel, irc_last_axis(parallel), tasks, visitor.widest);
  bool splits = !step && !(varying & parallel) &&
                irc_partition_count(&rows) < irc_min(tasks, c->options->threads) &&
                kernel->stages.count == 1 && !stores_each_element(kernel) && length >= tasks * 256;
  int64_t granule = r.along ? r.lanes * r.unroll : 1;
  int64_t blocks =
      irc_round_up(irc_ceil_div(length, granule * IRC_CPU_SUM_BLOCK), splits ? tasks : 1);
  r.blocks = irc_partition_axes(kernel, reduced, irc_last_axis(reduced), blocks, granule);
  if (blocks > 1 && (varying & reduced) == irc_axis_bit(r.blocks.inner) && !r.blocks.outer &&
      !splits) {
    r.blocks = irc_partition_in_runs(kernel, reduced, r.blocks.inner, granule * IRC_CPU_SUM_BLOCK);
  }
  r.b = irc_loops_for(kernel, IRC_I64);
  if (splits && irc_partition_count(&r.blocks) > 1) {
    split_rows(c, kernel, &r, irc_min(tasks, irc_partition_count(&r.blocks)));
    schedule_rows(c, kernel, "join");
    return;
  }
  if (varying) {
    tasks = irc_cpu_run_tasks(c, kernel, varying, estimate_cycles(&r));
    rows = irc_partition_axes(kernel, parallel, irc_last_axis(parallel), tasks, visitor.widest);
  }
  r.known = IRC_NEW(irc_known, kernel->stages.count + 1);
  keep_costly_value(c, &r, length);
  irc_point point = irc_point_new(r.b, kernel);
  point.loads_unaligned = true;
  irc_walk_part(point, &rows, irc_loop_id_of(r.b, IRC_ID_GROUP_X), &visitor);
  free(r.known);
  irc_launch_shape shape = {{irc_partition_count(&rows)}, .step = step};
  if (r.lanes == 1) {
    irc_cpu_launch(c, kernel, r.b, shape, "scalar rows");
  } else {
    irc_cpu_launch(c, kernel, r.b, shape, "%s rows, %d x %d lanes", r.along ? "along" : "across",
                   r.unroll, r.lanes);
  }
}

void irc_cpu_rows(const irc_cpu_context *c, irc_kernel *kernel) {
  assert(kernel->stages.count > 0);
  schedule_rows(c, kernel, NULL);
}
