// Map kernels that read along one axis and write along another. A block is transposed into scratch
// memory, so that both the reads and the writes go in long runs.
#include "targets/cpu/schedule/tile.h"
#include "targets/loop/pointwise.h"

enum { MOST_TRANSPOSED_LOADS = 4 };

typedef struct {
  const irc_kernel *kernel;
  irc_loops *b;
  int row_axis, column_axis; // the result runs along the columns
  int lanes;
  int64_t rows, columns, pitch; // of a block
  // When the result bypasses the caches: the elements in a cache line, and how many columns a block
  // has beyond its own, so that each row can start on a line. The next block starts with those.
  int line, overlap;
  irc_known loads[MOST_TRANSPOSED_LOADS];
  irc_reg blocks[MOST_TRANSPOSED_LOADS];
  int load_count;
} transposer;

static void find_loads(transposer *t) {
  const irc_kernel *kernel = t->kernel;
  bool *live = irc_kernel_live_nodes(kernel);
  for (int id = 0; id < kernel->nodes.count && t->load_count < MOST_TRANSPOSED_LOADS; id++) {
    const irc_node *node = irc_kernel_node(kernel, id);
    if (!live[id] || node->kind != IRC_NODE_LOAD || node->dtype == IRC_BOOL ||
        irc_index_sum(&kernel->indices, node->index).irregular ||
        llabs(irc_index_step(&kernel->indices, node->index, t->column_axis)) <= 1) {
      continue;
    }
    for (int axis = 0; axis < t->column_axis; axis++) {
      if (irc_index_step(&kernel->indices, node->index, axis) == 1 &&
          (t->load_count == 0 || axis == t->row_axis)) {
        t->row_axis = axis;
        t->loads[t->load_count++].node = id;
        break;
      }
    }
  }
  free(live);
}

static irc_reg block_offset(const transposer *t, const irc_point *origin, const irc_point *point) {
  irc_loops *b = t->b;
  irc_reg row = irc_loop_scaled(b, point->at[t->row_axis], origin->at[t->row_axis], -1);
  irc_reg column = irc_loop_scaled(b, point->at[t->column_axis], origin->at[t->column_axis], -1);
  return irc_loop_scaled(b, column, row, t->pitch);
}

static irc_reg block_end(const transposer *t, const irc_point *origin, int axis, int64_t size) {
  irc_reg end = irc_loop_plus(t->b, origin->at[axis], size);
  return irc_loop_binary_int(t->b, IRC_LOOP_MIN, end, irc_axis_size(t->kernel, axis));
}

// The processor's own prefetcher does not keep up with so many runs at once.
static void prefetch_tile(const transposer *t, irc_point point, int load) {
  irc_loops *b = t->b;
  const irc_node *node = irc_kernel_node(t->kernel, load);
  int64_t stride = irc_index_stride(&t->kernel->indices, node->index, t->column_axis);
  int64_t ahead =
      IRC_CPU_STREAMED_READ_AHEAD / irc_dtype_size(t->kernel->buffers.items[node->buffer].dtype);
  irc_reg offset = irc_body_index(&point, node->index);
  for (int i = 0; i < t->lanes; i++) {
    irc_loop_prefetch(b, irc_body_buffer(&point, node->buffer),
                      irc_loop_plus(b, offset, (i * stride) + ahead), 2);
  }
}

static void read_block(const transposer *t, const irc_point *origin, irc_reg first, int load) {
  irc_loops *b = t->b;
  irc_reg column_end = block_end(t, origin, t->column_axis, t->columns + t->overlap);
  irc_reg row_end = block_end(t, origin, t->row_axis, t->rows);
  irc_reg column = irc_loop_for(b, first, column_end, t->lanes);
  irc_point point = irc_point_along(*origin, t->column_axis, column, t->lanes);
  point.at[t->row_axis] = irc_loop_for(b, origin->at[t->row_axis], row_end, t->lanes);
  if (t->line && !t->overlap) {
    prefetch_tile(t, point, t->loads[load].node);
  }
  irc_reg vectors[IRC_MOST_LANES];
  irc_load_block(&point, t->loads[load].node, t->row_axis, vectors);
  irc_reg offset = block_offset(t, origin, &point);
  for (int i = 0; i < t->lanes; i++) {
    irc_loop_store(b, t->blocks[load], irc_loop_plus(b, offset, i * t->pitch), vectors[i],
                   IRC_NO_REG);
  }
  irc_loop_end(b);
  irc_loop_end(b);
}

static void write_vector(transposer *t, const irc_point *origin, const irc_point *point) {
  for (int i = 0; i < t->load_count; i++) {
    irc_reg offset = block_offset(t, origin, point);
    t->loads[i].value = irc_loop_load(t->b, t->blocks[i], offset, point->lanes, IRC_NO_REG);
  }
  irc_body_finish(point, t->loads, t->load_count);
}

static void write_columns(transposer *t, const irc_point *origin, irc_point point,
                          irc_range columns) {
  point.vector_axis = t->column_axis;
  point.at[t->column_axis] = irc_loop_for(t->b, columns.begin, columns.end, point.lanes);
  write_vector(t, origin, &point);
  irc_loop_end(t->b);
}

// Writes the lines that start in the block. The first and last blocks also have the row's ends.
static void stream_row(transposer *t, const irc_point *origin, irc_point point) {
  irc_loops *b = t->b;
  irc_reg first = origin->at[t->column_axis];
  irc_reg width = irc_loop_int(b, t->kernel->axes[t->column_axis].extent);
  irc_reg offset = irc_loop_unary(b, IRC_LOOP_NEG, irc_body_index(&point, t->kernel->store));
  irc_reg begin = irc_loop_add(b, first, irc_loop_binary_int(b, IRC_LOOP_AND, offset, t->line - 1));
  irc_reg left = irc_loop_scaled(b, width, begin, -1);
  irc_reg whole = irc_loop_add(b, begin, irc_loop_binary_int(b, IRC_LOOP_AND, left, -t->line));
  irc_reg end = irc_loop_binary(b, IRC_LOOP_MIN, irc_loop_plus(b, begin, t->columns), whole);
  irc_loop_if(b, irc_loop_binary_int(b, IRC_LOOP_EQ, first, 0));
  write_columns(t, origin, point, (irc_range){first, begin});
  irc_loop_end(b);
  irc_loop_if(b, irc_loop_binary(b, IRC_LOOP_LT, whole, irc_loop_plus(b, begin, t->columns)));
  write_columns(t, origin, point,
                (irc_range){irc_loop_binary(b, IRC_LOOP_MAX, whole, begin), width});
  irc_loop_end(b);
  point.lanes = t->line;
  point.stream = IRC_STREAM_ALIGNED;
  write_columns(t, origin, point, (irc_range){begin, end});
}

// Each row that is written fetches its share of the block beside this one, a run at a time, so that
// memory moves both ways at once.
static void prefetch_next_block(const transposer *t, irc_point next, irc_reg row, int load) {
  irc_loops *b = t->b;
  const irc_node *node = irc_kernel_node(t->kernel, load);
  int64_t stride = irc_index_stride(&t->kernel->indices, node->index, t->column_axis);
  int64_t line = IRC_ALIGNMENT / irc_dtype_size(node->dtype);
  irc_reg done = irc_loop_times(b, irc_loop_scaled(b, row, next.at[t->row_axis], -1), t->columns);
  next.at[t->column_axis] = irc_loop_plus(b, next.at[t->column_axis], t->columns + t->overlap);
  irc_reg start = irc_body_index(&next, node->index);
  for (int64_t i = 0; i < t->columns; i += line) {
    irc_reg element = irc_loop_plus(b, done, i);
    irc_reg run = irc_loop_scaled(b, start, irc_loop_quotient(b, element, t->rows), stride);
    irc_loop_prefetch(b, irc_body_buffer(&next, node->buffer),
                      irc_loop_add(b, run, irc_loop_remainder(b, element, t->rows)), 2);
  }
}

static void carry_overlap(const transposer *t, const irc_point *origin, irc_point point) {
  irc_loops *b = t->b;
  irc_reg row = block_offset(t, origin, &point);
  for (int i = 0; i < t->load_count; i++) {
    for (int column = 0; column < t->overlap; column += t->lanes) {
      irc_reg from = irc_loop_plus(b, row, t->columns + column);
      irc_loop_store(b, t->blocks[i], irc_loop_plus(b, row, column),
                     irc_loop_load(b, t->blocks[i], from, t->lanes, IRC_NO_REG), IRC_NO_REG);
    }
  }
}

static void write_block(transposer *t, const irc_point *origin) {
  irc_loops *b = t->b;
  irc_reg column_end = block_end(t, origin, t->column_axis, t->columns);
  irc_reg row_end = block_end(t, origin, t->row_axis, t->rows);
  irc_point point = *origin;
  point.at[t->row_axis] = irc_loop_for(b, origin->at[t->row_axis], row_end, 1);
  if (t->line) {
    for (int i = 0; t->overlap && i < t->load_count; i++) {
      prefetch_next_block(t, *origin, point.at[t->row_axis], t->loads[i].node);
    }
    stream_row(t, origin, point);
    carry_overlap(t, origin, point);
  } else {
    irc_reg column = irc_loop_for(b, origin->at[t->column_axis], column_end, t->lanes);
    point = irc_point_along(point, t->column_axis, column, t->lanes);
    write_vector(t, origin, &point);
    irc_loop_end(b);
  }
  irc_loop_end(b);
}

static void choose_blocks(const irc_cpu_context *c, transposer *t, int64_t height, int64_t width) {
  const irc_kernel *kernel = t->kernel;
  int64_t rows = IRC_CPU_TRANSPOSE_BLOCK;
  int64_t columns = IRC_CPU_TRANSPOSE_BLOCK;
  if (irc_cpu_streams(c, kernel) && width >= IRC_CPU_STREAMED_WRITE_RUN &&
      irc_index_stride(&kernel->indices, kernel->store, t->column_axis) == 1 &&
      irc_index_sum(&kernel->indices, kernel->store).tangled == 0) {
    irc_sum store = irc_index_sum(&kernel->indices, kernel->store);
    t->line = IRC_ALIGNMENT / irc_dtype_size(kernel->buffers.items[kernel->output].dtype);
    t->overlap = store.constant % t->line ? t->line : 0;
    for (int i = 0; i < store.term_count; i++) {
      irc_term term = store.terms[i];
      bool shifts = term.factor > 1 || kernel->indices.atoms.items[term.atom].kind == IRC_ATOM_NODE;
      t->overlap = shifts && term.factor % t->line ? t->line : t->overlap;
    }
    rows = IRC_CPU_STREAMED_READ_RUN;
    // The next block is then in the cache too.
    columns = IRC_CPU_STREAMED_WRITE_RUN / (t->overlap ? 2 : 1);
  }
  int64_t granule = irc_max(t->lanes, t->line);
  t->rows = irc_round_up(irc_ceil_div(height, irc_ceil_div(height, rows)), granule);
  t->columns = irc_round_up(irc_ceil_div(width, irc_ceil_div(width, columns)), granule);
  t->pitch = (irc_ceil_div(t->columns + t->overlap, granule) | 1) * granule;
}

bool irc_cpu_transpose(const irc_cpu_context *c, const irc_kernel *kernel, const char *step) {
  transposer t = {kernel, .column_axis = kernel->axis_count - 1,
                  .lanes = (int)irc_min(irc_cpu_lanes(c, kernel), 16)};
  if (kernel->axis_count < 2) {
    return false;
  }
  find_loads(&t);
  int64_t height = kernel->axes[t.row_axis].extent;
  int64_t width = kernel->axes[t.column_axis].extent;
  if (t.load_count == 0 || irc_min(height, width) < 3) {
    return false;
  }
  while (t.lanes / 2 >= irc_min(height, width)) {
    t.lanes /= 2;
  }
  irc_axes others =
      irc_kernel_axes(kernel, false) & ~irc_axis_bit(t.row_axis) & ~irc_axis_bit(t.column_axis);
  choose_blocks(c, &t, height, width);
  irc_sizes *s = kernel->indices.sizes;
  irc_axes all = irc_kernel_axes(kernel, false);
  int64_t down = irc_size_ceil_div(s, irc_axis_size(kernel, t.row_axis), t.rows);
  int64_t across = irc_size_ceil_div(s, irc_axis_size(kernel, t.column_axis), t.columns);
  int64_t blocks = irc_size_mul(s, irc_kernel_size(kernel, others), irc_size_mul(s, down, across));
  double vectors = (double)irc_kernel_points(kernel, all) / t.lanes;
  double cycles = vectors * (8 + irc_kernel_cost(kernel, kernel->result));
  int64_t tasks = irc_size_min(s, blocks, irc_cpu_run_tasks(c, kernel, all, cycles));

  irc_loops *b = t.b = irc_loops_for(kernel, IRC_I64);
  for (int i = 0; i < t.load_count; i++) {
    irc_dtype dtype = irc_working_type(irc_kernel_node(kernel, t.loads[i].node)->dtype);
    t.blocks[i] = irc_loop_array(b, IRC_LOOP_SCRATCH, dtype, t.rows * t.pitch);
  }
  irc_range share = irc_even_share(b, irc_loop_id_of(b, IRC_ID_GROUP_X), tasks, blocks);
  irc_reg block = irc_loop_for(b, share.begin, share.end, 1);
  irc_point origin = irc_point_new(b, kernel);
  // Blocks follow the reads, unless each has something for the one beside it.
  irc_reg row = t.overlap ? irc_loop_quotient(b, block, across) : block;
  irc_reg column = t.overlap ? block : irc_loop_quotient(b, block, down);
  origin.at[t.row_axis] = irc_loop_times(b, irc_loop_remainder(b, row, down), t.rows);
  irc_reg first = irc_loop_times(b, irc_loop_remainder(b, column, across), t.columns);
  origin.at[t.column_axis] = first;
  irc_point_unflatten(&origin, others, irc_loop_quotient(b, block, irc_size_mul(s, down, across)));
  if (t.overlap) {
    irc_reg follows = irc_loop_both(b, irc_loop_binary_int(b, IRC_LOOP_NE, first, 0),
                                    irc_loop_binary(b, IRC_LOOP_NE, block, share.begin));
    first = irc_loop_select(b, follows, irc_loop_plus(b, first, t.overlap), first);
  }
  for (int i = 0; i < t.load_count; i++) {
    read_block(&t, &origin, first, i);
  }
  write_block(&t, &origin);
  irc_loop_end(b);
  irc_cpu_launch(c, kernel, b, (irc_launch_shape){{tasks}, .step = step},
                 "transpose, %dx%d tiles in %dx%d blocks", t.lanes, t.lanes, (int)t.rows,
                 (int)t.columns);
  return true;
}
