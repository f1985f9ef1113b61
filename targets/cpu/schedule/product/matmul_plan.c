// Chooses a matrix product's operands, tile, blocks and tasks, from its shape and the machine.
#include "targets/cpu/schedule/product/matmul.h"
#include "targets/plan/pack.h"

#include <math.h>

static bool choose_operands(const irc_kernel *kernel, irc_matmul *m) {
  irc_axes parallel = irc_kernel_axes(kernel, false);
  m->column_axis = irc_last_axis(parallel);
  m->dtype = irc_kernel_node(kernel, kernel->lhs)->dtype;
  if (m->column_axis < 0 || irc_dtype_size(m->dtype) < 4) {
    return false;
  }
  irc_axes column = irc_axis_bit(m->column_axis);
  bool swapped = irc_kernel_node(kernel, kernel->lhs)->axes & column;
  m->left = swapped ? kernel->rhs : kernel->lhs;
  m->right = swapped ? kernel->lhs : kernel->rhs;
  irc_axes right_axes = irc_kernel_node(kernel, m->right)->axes;
  if ((irc_kernel_node(kernel, m->left)->axes & column) || !(right_axes & column)) {
    return false;
  }
  m->batch_axes = parallel & right_axes & ~column;
  m->row_axes = parallel & ~right_axes;
  m->batches = irc_kernel_points(kernel, m->batch_axes);
  m->rows = irc_kernel_points(kernel, m->row_axes);
  m->columns = kernel->axes[m->column_axis].extent;
  m->depth = irc_kernel_points(kernel, irc_kernel_axes(kernel, true));
  m->run.batches = irc_kernel_size(kernel, m->batch_axes);
  m->run.rows = irc_kernel_size(kernel, m->row_axes);
  int load = irc_kernel_load_under(kernel, m->right);
  // Packing a window or a broadcast would multiply its size.
  m->constant_right =
      irc_is_packable(kernel, m->right) &&
      (double)m->batches * (double)m->depth * (double)m->columns <=
          (double)kernel->buffers.items[irc_kernel_node(kernel, load)->buffer].count;

  m->stored_right = m->right;
  while (m->constant_right && m->dtype == IRC_F32 && m->stored_right != load &&
         !irc_is_half(irc_kernel_node(kernel, m->stored_right)->dtype)) {
    m->stored_right = irc_kernel_node(kernel, m->stored_right)->operands[0];
  }
  if (!irc_is_half(irc_kernel_node(kernel, m->stored_right)->dtype)) {
    m->stored_right = m->right;
  }
  m->is_quantised = (irc_is_float(m->dtype) || m->dtype == IRC_I32) &&
                    irc_compact_describe(kernel, m->right, &m->weights);
  if (m->is_quantised) {
    m->constant_right = false;
    return true;
  }

  int last = irc_last_axis(irc_kernel_axes(kernel, true));
  bool dot_products = kernel->axes[last].extent >= 32 &&
                      irc_read_stride(kernel, m->left, last) == 1 &&
                      irc_read_stride(kernel, m->right, last) == 1;
  // Packing at run time pays only when several rows share the panel.
  return !(dot_products && m->columns < 4) && (m->constant_right || m->rows >= 3);
}

int irc_inner_axis(const irc_kernel *kernel, const irc_node *load) {
  irc_axes irregular = irc_index_sum(&kernel->indices, load->index).tangled;
  irregular |= load->guard == IRC_NO_NODE ? 0 : irc_kernel_node(kernel, load->guard)->axes;
  int best = -1;
  int64_t best_score = 0;
  for (int axis = 0; axis < kernel->axis_count; axis++) {
    int64_t stride = irc_index_stride(&kernel->indices, load->index, axis);
    int64_t score = kernel->axes[axis].extent * (stride == 1 ? 8 : 1);
    if (kernel->axes[axis].reduced && !(irregular & irc_axis_bit(axis)) && score >= best_score &&
        (stride >= 0 || load->guard == IRC_NO_NODE)) {
      best = axis;
      best_score = score;
    }
  }
  return best;
}

static int left_temporary(const irc_cpu_context *c, irc_kernel *kernel, const irc_matmul *m,
                          int64_t count) {
  return irc_plan_temporary(c->plan, kernel, irc_kernel_node(kernel, m->left)->dtype,
                            irc_size_add(kernel->indices.sizes, count, m->step.depth - 1));
}

void irc_copy_left(const irc_cpu_context *c, irc_kernel *kernel, irc_matmul *m) {
  irc_axes axes = irc_kernel_node(kernel, m->left)->axes;
  int copy = left_temporary(c, kernel, m, irc_kernel_size(kernel, axes));
  irc_index index = irc_kernel_flat_index(kernel, axes);
  irc_kernel *map = irc_kernel_extract(kernel, m->left, copy, index, IRC_NO_NODE);
  irc_cpu_map(c, map, "copy");
  irc_kernel_free(map);
  m->left = irc_node_load(kernel, copy, index, IRC_NO_NODE);
}

void irc_convert_left(const irc_cpu_context *c, irc_kernel *kernel, irc_matmul *m) {
  irc_node load = *irc_kernel_node(kernel, irc_kernel_load_under(kernel, m->left));
  int64_t count = irc_buffer_size(&kernel->buffers.items[load.buffer]);
  int wide = left_temporary(c, kernel, m, count);
  irc_kernel *map = irc_kernel_like(kernel, IRC_KERNEL_MAP);
  int source = irc_kernel_add_buffer(map, kernel->buffers.items[load.buffer]);
  map->output = irc_kernel_add_buffer(map, kernel->buffers.items[wide]);
  map->store = irc_index_axis(&map->indices, irc_kernel_add_axis(map, count, false), count);
  map->result = irc_kernel_repeat_casts(map, irc_node_load(map, source, map->store, IRC_NO_NODE),
                                        kernel, m->left);
  irc_cpu_map(c, map, "convert");
  irc_kernel_free(map);
  m->left = irc_node_load(kernel, wide, load.index, load.guard);
}

// Of its buffer, as a part of a long concatenation does.
static bool reads_little(const irc_kernel *kernel, const irc_node *load) {
  return irc_kernel_points(kernel, load->axes) < kernel->buffers.items[load->buffer].count / 4;
}

int irc_prepare_left(const irc_cpu_context *c, irc_kernel *kernel, irc_matmul *m) {
  int load = irc_kernel_load_under(kernel, m->left);
  int inner = load == IRC_NO_NODE ? -1 : irc_inner_axis(kernel, irc_kernel_node(kernel, load));
  if (inner < 0 || (load != m->left && reads_little(kernel, irc_kernel_node(kernel, load)))) {
    irc_copy_left(c, kernel, m);
    return irc_inner_axis(kernel, irc_kernel_node(kernel, m->left));
  }
  if (load != m->left) {
    irc_convert_left(c, kernel, m);
  }
  return inner;
}

// Where both operands are bf16, and a step can read two neighbouring depths of the left one.
static void try_bf16_pairs(const irc_cpu_context *c, irc_kernel *kernel, irc_matmul *m) {
  const irc_node *left = irc_kernel_node(kernel, m->left);
  int load = irc_kernel_load_under(kernel, m->left);
  if (!(c->machine->dots & IRC_CPU_DOTS_BF16) || !m->constant_right || load == IRC_NO_NODE ||
      load == m->left || irc_kernel_node(kernel, m->stored_right)->dtype != IRC_BF16 ||
      irc_kernel_node(kernel, left->operands[0])->dtype != IRC_BF16) {
    return;
  }
  int inner = irc_inner_axis(kernel, irc_kernel_node(kernel, load));
  if (inner >= 0 && irc_read_stride(kernel, load, inner) == 1 &&
      irc_kernel_divides(kernel, irc_axis_bit(inner), 2)) {
    m->left = left->operands[0];
    m->step = (irc_step){2, IRC_DOT_BF16, IRC_BF16};
  }
}

// Cycles for one step of k over so many rows of the result.
static double set_tile(const irc_cpu_context *c, irc_matmul *m, int vectors, int64_t rows,
                       int64_t most_rows) {
  int64_t all_vectors = irc_ceil_div(m->columns, m->lanes);
  m->vectors = vectors;
  m->panels = irc_ceil_div(all_vectors, vectors);
  m->tiling = irc_tile_rows(rows, irc_min(most_rows, irc_tile_most_rows(c->machine, vectors)));
  int last = (int)(all_vectors - ((m->panels - 1) * vectors));
  return ((double)(m->panels - 1) * irc_tiling_cycles(&m->tiling, vectors)) +
         irc_tiling_cycles(&m->tiling, last);
}

static int best_vectors(const irc_cpu_context *c, irc_matmul *m, int64_t rows, int64_t most_rows) {
  int best = 1;
  double least = INFINITY;
  for (int vectors = 1; vectors <= irc_min(4, irc_ceil_div(m->columns, m->lanes)); vectors++) {
    double cycles = set_tile(c, m, vectors, rows, most_rows);
    if (cycles <= least * 1.001) {
      best = vectors;
      least = cycles;
    }
  }
  return best;
}

// Memory gives most to one stream. Wide vectors of integers keep up with it, if each block has a
// sum of its own. Other tiles must share each load of the left operand, or overlap their sums.
static int weight_streams(const irc_matmul *m) {
  return m->is_integer && m->block && m->lanes >= 8 ? 1 : IRC_CPU_WEIGHT_STREAMS;
}

static double choose_tile(const irc_cpu_context *c, const irc_kernel *kernel, irc_matmul *m) {
  enum { MANY_ROWS = 840 }; // every height of tile divides it
  const irc_node *left = irc_kernel_node(kernel, m->left);
  bool one_pointer = left->guard == IRC_NO_NODE && (m->row_axes & (m->row_axes - 1)) == 0 &&
                     irc_index_sum(&kernel->indices, left->index).tangled == 0;
  // Where the rows vary, there is code for every height.
  int64_t most_rows =
      one_pointer && !irc_varies(m->run.rows) ? IRC_CPU_MOST_TILE_ROWS : IRC_CPU_MOST_POINTER_ROWS;
  int vectors = 0;
  if (m->is_quantised) {
    vectors = m->rows <= IRC_CPU_FEW_ROWS ? weight_streams(m)
              : m->block && m->is_integer ? IRC_CPU_BLOCK_VECTORS
                                          : irc_max(c->machine->vector_registers / 8, 2);
    vectors = (int)irc_min(vectors, irc_ceil_div(m->columns, m->lanes));
    // Beside two broadcasts, a dot that does not add needs a register for its product.
    bool adds = !m->step.chain && m->step.depth != 2;
    int64_t spare = c->machine->vector_registers - vectors - (adds ? 2 : 3);
    most_rows = irc_min(most_rows, spare / vectors);
    if (m->block && m->is_integer) {
      most_rows = irc_min(most_rows, IRC_CPU_MOST_BLOCK_ROWS);
    }
  } else if (m->constant_right) {
    vectors = irc_shareable_vectors(c, m, best_vectors(c, m, MANY_ROWS, IRC_CPU_MOST_POINTER_ROWS));
  } else {
    vectors = best_vectors(c, m, m->rows, most_rows);
  }
  return set_tile(c, m, vectors, m->rows, most_rows);
}

// Whether the right operand is stored in another form than the step multiplies.
static bool needs_decoding(const irc_matmul *m) {
  if (m->is_quantised) {
    return m->step.depth < 4 || m->weights.bits < 8;
  }
  return m->stored_right != m->right && m->step.depth == 1;
}

bool irc_plan_matmul(const irc_cpu_context *c, irc_kernel *kernel, irc_matmul *m) {
  if (!choose_operands(kernel, m)) {
    return false;
  }
  m->step.depth = 1;
  m->lanes = c->machine->vector_bytes / irc_dtype_size(m->dtype);
  while (m->lanes > 4 && m->lanes / 2 >= m->columns) {
    m->lanes /= 2;
  }
  if (m->is_quantised && !irc_plan_quantised(c, kernel, m)) {
    return false;
  }
  try_bf16_pairs(c, kernel, m);
  int inner = m->is_quantised ? m->blocks.inner : irc_prepare_left(c, kernel, m);
  m->cycles =
      choose_tile(c, kernel, m) * (double)m->batches * ((double)m->depth / m->step.depth + 8);
  m->expands = needs_decoding(m) && m->tiling.count >= IRC_CPU_TILES_THAT_SHARE_DECODING;
  if (m->is_quantised) {
    double bytes = (double)(m->batches * m->depth * m->columns) * m->weights.bits / 8;
    m->cycles = fmax(m->cycles, bytes / IRC_CPU_MEMORY_BYTES_PER_CYCLE);
  }
  if (!irc_multiplies_codes(m)) {
    int64_t step_bytes = irc_matmul_width(m) * irc_dtype_size(m->dtype) / m->step.depth;
    int64_t deepest =
        irc_min(c->machine->l2_bytes / IRC_CPU_L2_PER_BLOCK / step_bytes, IRC_CPU_SUM_BLOCK);
    irc_axes reduced = irc_kernel_axes(kernel, true);
    m->blocks = reduced & irc_kernel_varying(kernel)
                    ? irc_partition_in_runs(kernel, reduced, inner, deepest / 16 * 16)
                    : irc_partition_axes(kernel, reduced, inner, irc_ceil_div(m->depth, deepest),
                                         m->is_quantised ? 32 : 16);
  }
  irc_plan_matmul_tasks(c, kernel, m);
  return true;
}
