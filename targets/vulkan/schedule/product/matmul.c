// The code of a tiled matrix product. A workgroup takes one tile of the result through the depth in
// steps, and fetches a later step's operands while it multiplies the present one's.
#include "targets/vulkan/schedule/product/matmul.h"

#include "targets/vulkan/schedule/integers.h"

enum {
  MOST_AHEAD = 4,
  FEW_STEPS = 8,
  VECTORS_AT_ONCE = 4, // whose epilogues are computed before any is stored
  MOST_PRELOADED = 16, // vectors of a round through shared memory, whose operands are loaded ahead
};

// A place in the result, with what its epilogue has already loaded.
typedef struct {
  irc_point point;
  irc_knowns knowns;
} output;

// Four neighbouring columns: one output, or four if the columns do not come in whole vectors.
typedef struct {
  output outputs[4];
  int count;
  irc_reg offset; // in the epilogue's panel
} output_vector;

typedef struct {
  irc_shader shader;
  irc_loops *b;
  const irc_gpu_choice *choice;
  irc_gpu_matmul m;
  irc_matmul_layout layout;
  irc_mma mma;
  irc_staging stagings[2];
  irc_reg first_lines[2]; // the tile's first row and column
  irc_reg split;
  int64_t steps;
  irc_registers prefetched[MOST_AHEAD][2]; // variables
  irc_sums sums;                           // likewise
  irc_panel epilogue;                      // where the result passes through shared memory
  int partials;                            // the buffer that a split sum goes to
  irc_index flat;                          // the place in each split's part of it
  bool prepared; // `vectors` are all that this thread finishes, and were placed before the loop
  output_vector vectors[2 * MOST_PRELOADED];
} tiler;

static int step_depths(const tiler *t) {
  return t->choice->depth * (t->m.dots ? 4 : 1);
}

static irc_dtype sum_type(const tiler *t) {
  return t->m.dots ? IRC_I32 : IRC_F32;
}

static irc_registers fetch(const tiler *t, int side, irc_reg step) {
  irc_reg depth = irc_loop_scaled(t->b, step, t->split, t->steps);
  return irc_staging_load(&t->stagings[side], t->first_lines[side],
                          irc_loop_times(t->b, depth, step_depths(t)));
}

static void refetch(const tiler *t, int slot, irc_reg step) {
  for (int side = 0; side < 2; side++) {
    irc_registers_set(t->b, &t->prefetched[slot][side], fetch(t, side, step));
  }
}

// Where a step's panels lie.
static irc_reg stage_shift(const tiler *t, irc_reg counter, int extra) {
  irc_loops *b = t->b;
  irc_reg step =
      t->choice->ahead % 2 == 0 ? irc_loop_int(b, extra) : irc_loop_plus(b, counter, extra);
  return irc_loop_times(b, irc_loop_remainder(b, step, t->choice->buffers), t->layout.stage_words);
}

static void store_stage(const tiler *t, int slot, irc_reg shift) {
  for (int side = 0; side < 2; side++) {
    irc_registers values = irc_registers_get(t->b, t->prefetched[slot][side]);
    irc_staging_store(&t->stagings[side], &values, shift);
  }
}

static void multiply(const tiler *t, irc_reg shift, int first, int end) {
  irc_panel left = t->stagings[0].panel;
  irc_panel right = t->stagings[1].panel;
  left.start = irc_loop_add(t->b, left.start, shift);
  right.start = irc_loop_add(t->b, right.start, shift);
  irc_sums sums = t->sums;
  sums.values = irc_registers_get(t->b, t->sums.values);
  irc_mma_multiply(&t->mma, &left, &right, first, end, &sums);
  irc_registers_set(t->b, &t->sums.values, sums.values);
}

// With no branch round the next fetch, the driver can mix it with the arithmetic, and the last step
// fetches itself again. That pays where a workgroup has its multiprocessor to itself. It lost time
// with smaller tiles, deeper pipelines and operands that are not along the depth.
static bool fetches_among_products(const tiler *t) {
  const irc_gpu_choice *c = t->choice;
  return c->matrices && c->ahead == 1 && t->steps >= FEW_STEPS &&
         c->rows * c->columns > 128 * 128 && t->m.left.along_depth && t->m.right.along_depth &&
         t->m.right.packed == NULL;
}

static void emit_step(const tiler *t, irc_reg counter, int slot) {
  irc_loops *b = t->b;
  const irc_gpu_choice *choice = t->choice;
  irc_reg shift = stage_shift(t, counter, slot);
  if (choice->buffers == 1 && t->steps > 1) {
    irc_loop_barrier(b);
  }
  store_stage(t, slot, shift);
  irc_loop_barrier(b);
  if (t->steps > slot + choice->ahead) {
    irc_reg later = irc_loop_plus(b, counter, slot + choice->ahead);
    if (fetches_among_products(t)) {
      refetch(t, slot, irc_loop_binary_int(b, IRC_LOOP_MIN, later, t->steps - 1));
    } else {
      irc_loop_if(b, irc_loop_below(b, later, t->steps));
      refetch(t, slot, later);
      irc_loop_end(b);
    }
  }
  multiply(t, shift, 0, choice->depth / choice->slices);
}

// The next step's panels are filled in the middle of this one's arithmetic. There is no branch to
// keep the driver from mixing the two, so the last steps fetch the very last one again.
static void emit_interleaved_step(const tiler *t, irc_reg counter, int slot) {
  irc_loops *b = t->b;
  const irc_gpu_choice *choice = t->choice;
  int depth = choice->depth / choice->slices;
  int half = depth / t->mma.atom.depth / 2 * t->mma.atom.depth;
  int next = (slot + 1) % choice->ahead;
  irc_reg later = irc_loop_plus(b, counter, slot + 1 + choice->ahead);
  irc_loop_barrier(b);
  multiply(t, stage_shift(t, counter, slot), 0, half);
  store_stage(t, next, stage_shift(t, counter, slot + 1));
  refetch(t, next, irc_loop_binary_int(b, IRC_LOOP_MIN, later, t->steps - 1));
  multiply(t, stage_shift(t, counter, slot), half, depth);
}

static void emit_steps(tiler *t) {
  irc_loops *b = t->b;
  const irc_gpu_choice *choice = t->choice;
  irc_reg zero = irc_loop_int(b, 0);
  t->sums = irc_sums_zero(&t->mma, choice->rows, choice->columns);
  t->sums.values = irc_registers_variables(b, t->sums.values);
  if (choice->interleaved) {
    store_stage(t, 0, zero);
    refetch(t, 0, irc_loop_int(b, choice->ahead));
  }
  // Steps past a depth that varies would only add zeros.
  int64_t depth = irc_kernel_size(t->shader.point.kernel, t->m.depth_axes);
  int64_t steps =
      irc_size_min(b->sizes, t->steps, irc_size_ceil_div(b->sizes, depth, step_depths(t)));
  irc_reg counter = irc_loop_for(b, zero, irc_loop_int(b, steps), choice->ahead);
  for (int slot = 0; slot < choice->ahead; slot++) {
    if (slot > 0 && slot == t->steps % choice->ahead) {
      irc_loop_break_if(b, irc_loop_binary_int(b, IRC_LOOP_EQ, counter, t->steps - slot));
    }
    (choice->interleaved ? emit_interleaved_step : emit_step)(t, counter, slot);
  }
  irc_loop_end(b);
  t->sums.values = irc_registers_get(b, t->sums.values);
}

static void place_vector(const tiler *t, irc_reg row, irc_reg column, irc_reg valid,
                         output_vector *c) {
  irc_loops *b = t->b;
  int lanes = irc_natural_lanes(t->shader.point.kernel, t->m.right.axes);
  irc_point point = t->shader.point;
  row = irc_clamp_position(b, irc_loop_add(b, t->first_lines[0], row), t->stagings[0].line_reach,
                           irc_loop_less(b, irc_kernel_size(point.kernel, t->m.left.axes), 1),
                           &valid);
  irc_point_unflatten(&point, t->m.left.axes, row);
  c->count = 4 / lanes;
  for (int i = 0; i < c->count; i++) {
    output *o = &c->outputs[i];
    *o = (output){point};
    o->point.mask = valid;
    irc_reg position = irc_loop_plus(b, irc_loop_add(b, t->first_lines[1], column), i);
    position = irc_clamp_position(
        b, position, t->stagings[1].line_reach - lanes + 1,
        irc_loop_less(b, irc_kernel_size(point.kernel, t->m.right.axes), lanes), &o->point.mask);
    irc_point_place(&o->point, t->m.right.axes, position, lanes);
  }
}

// Clamping keeps an output's loads in range, so only its store needs the mask.
static irc_reg run_epilogue(const tiler *t, output *o, irc_reg sum) {
  const irc_kernel *kernel = o->point.kernel;
  if (t->choice->splits > 1) {
    return sum;
  }
  irc_point point = o->point;
  point.mask = IRC_NO_REG;
  o->knowns.items[o->knowns.count++] = (irc_known){kernel->stages.items[0].accumulator, sum};
  return irc_body_value(&point, kernel->result, o->knowns.items, o->knowns.count);
}

static void store_output(const tiler *t, const irc_point *point, irc_reg value) {
  const irc_kernel *kernel = point->kernel;
  if (t->choice->splits == 1) {
    irc_body_store(point, kernel->output, kernel->store, value);
    return;
  }
  int64_t points = irc_kernel_points(kernel, irc_kernel_axes(kernel, false));
  irc_reg offset = irc_loop_scaled(t->b, irc_body_index(point, t->flat), t->split, points);
  irc_loop_store(t->b, irc_body_buffer(point, t->partials), offset, value, point->mask);
}

static void finish_vectors(const tiler *t, output_vector *vectors, const irc_reg *sums, int count) {
  irc_reg values[VECTORS_AT_ONCE][4] = {0};
  for (int i = 0; i < count; i++) {
    output_vector *c = &vectors[i];
    for (int j = 0; j < c->count; j++) {
      irc_reg sum = c->count == 1 ? sums[i] : irc_loop_extract(t->b, sums[i], j);
      values[i][j] = run_epilogue(t, &c->outputs[j], sum);
    }
  }
  for (int i = 0; i < count; i++) {
    for (int j = 0; j < vectors[i].count; j++) {
      store_output(t, &vectors[i].outputs[j].point, values[i][j]);
    }
  }
}

static void place_own_vectors(tiler *t, int first, int count) {
  int columns = t->choice->columns / t->mma.across / 4;
  for (int i = 0; i < count; i++) {
    place_vector(t, irc_sums_row(&t->mma, (first + i) / columns),
                 irc_sums_column(&t->mma, (first + i) % columns), IRC_NO_REG, &t->vectors[i]);
  }
}

static void finish_from_registers(tiler *t) {
  for (int first = 0; first < t->sums.values.count; first += VECTORS_AT_ONCE) {
    int count = (int)irc_min(VECTORS_AT_ONCE, t->sums.values.count - first);
    if (!t->prepared) {
      place_own_vectors(t, first, count);
    }
    finish_vectors(t, t->vectors, &t->sums.values.items[first], count);
  }
}

static int epilogue_passes(const tiler *t) {
  return (int)irc_ceil_div(t->layout.epilogue_rows * t->choice->columns / 4, t->choice->threads);
}

// `first_pass` and the `count` after it are below `reach`.
static void place_staged_vectors(const tiler *t, output_vector *vectors, int first_row,
                                 irc_reg first_pass, int count, int reach) {
  irc_loops *b = t->b;
  int threads = t->choice->threads;
  int across = t->choice->columns / 4;
  for (int i = 0; i < count; i++) {
    irc_reg pass = irc_loop_plus(b, first_pass, i);
    bool regular = threads % across == 0;
    irc_reg row = irc_loop_scaled(b, t->shader.thread, pass, regular ? 0 : threads);
    irc_reg column = irc_loop_times(b, irc_take_digit(b, &row, across), 4);
    irc_reg valid = IRC_NO_REG;
    row = irc_clamp_position(b, irc_loop_scaled(b, row, pass, regular ? threads / across : 0),
                             irc_ceil_div((int64_t)reach * threads, across),
                             t->layout.epilogue_rows - 1, &valid);
    place_vector(t, irc_loop_plus(b, row, first_row), column, valid, &vectors[i]);
    vectors[i].offset = irc_panel_offset(b, &t->epilogue, row, column);
  }
}

static irc_reg sum_slices(const tiler *t, irc_reg offset) {
  irc_reg sum = irc_panel_load(t->b, &t->epilogue, offset);
  for (int slice = 1; slice < t->choice->slices; slice++) {
    int distance = irc_panel_distance(&t->epilogue, slice * t->layout.epilogue_rows, 0);
    irc_reg part = irc_panel_load(t->b, &t->epilogue, irc_loop_plus(t->b, offset, distance));
    sum = irc_loop_binary(t->b, IRC_LOOP_ADD, sum, part);
  }
  return sum;
}

static void preload_vectors(const tiler *t, output_vector *vectors, int count) {
  const irc_kernel *kernel = t->shader.point.kernel;
  bool *marks = IRC_NEW(bool, kernel->nodes.count);
  irc_kernel_mark(kernel, kernel->result, marks);
  for (output_vector *c = vectors; c < vectors + count; c++) {
    for (output *o = c->outputs; o < c->outputs + c->count; o++) {
      irc_point point = o->point;
      point.mask = IRC_NO_REG;
      irc_preload(&point, marks, irc_kernel_axes(kernel, false), &o->knowns);
    }
  }
  free(marks);
}

// Whether a large tile's epilogue reads an operand as large as the result, such as a residual, and
// has the registers to load it ahead.
static bool streams_operand(const tiler *t) {
  const irc_kernel *kernel = t->shader.point.kernel;
  irc_axes axes = irc_node_axes(kernel, irc_kernel_largest_load(kernel, kernel->result));
  return t->choice->matrices && !t->shader.job->gpu->replicates_factors && !t->prepared &&
         t->choice->splits == 1 && epilogue_passes(t) <= MOST_PRELOADED &&
         irc_natural_lanes(kernel, t->m.right.axes) > 1 && (axes & t->m.left.axes) &&
         (axes & t->m.right.axes);
}

static output_vector *round_vectors(tiler *t, int row) {
  return &t->vectors[row / t->layout.epilogue_rows % 2 == 0 ? 0 : MOST_PRELOADED];
}

static void preload_round(tiler *t, int row) {
  int passes = epilogue_passes(t);
  place_staged_vectors(t, round_vectors(t, row), row, irc_loop_int(t->b, 0), passes, passes);
  preload_vectors(t, round_vectors(t, row), passes);
}

static bool preloads_before_steps(const tiler *t) {
  return streams_operand(t) && t->steps <= FEW_STEPS;
}

// A tile's few threads must each have many loads on their way, or the memory waits for them.
static void finish_streaming(tiler *t) {
  int passes = epilogue_passes(t);
  int rows = t->layout.epilogue_rows;
  if (!preloads_before_steps(t)) {
    preload_round(t, 0);
  }
  for (int row = 0; row < t->choice->rows; row += rows) {
    irc_loop_barrier(t->b);
    irc_mma_store(&t->mma, &t->sums, row, &t->epilogue);
    if (row + rows < t->choice->rows) {
      preload_round(t, row + rows);
    }
    irc_loop_barrier(t->b);
    for (int i = 0; i < passes; i++) {
      output_vector *vector = &round_vectors(t, row)[i];
      irc_reg sum = sum_slices(t, vector->offset);
      finish_vectors(t, vector, &sum, 1);
    }
  }
}

// Through shared memory, where slices meet and a matrix's elements find their places.
static void finish_through_memory(tiler *t) {
  irc_loops *b = t->b;
  int passes = epilogue_passes(t);
  int count = (int)irc_ceil_div(passes, irc_ceil_div(passes, VECTORS_AT_ONCE));
  for (int row = 0; row < t->choice->rows; row += t->layout.epilogue_rows) {
    irc_loop_barrier(b);
    irc_mma_store(&t->mma, &t->sums, row, &t->epilogue);
    irc_loop_barrier(b);
    irc_reg zero = irc_loop_int(b, 0);
    irc_reg pass = irc_loop_for(b, zero, irc_loop_int(b, passes), count);
    if (!t->prepared) {
      place_staged_vectors(t, t->vectors, row, pass, count, (int)irc_round_up(passes, count));
    }
    irc_reg sums[VECTORS_AT_ONCE];
    for (int i = 0; i < count; i++) {
      sums[i] = sum_slices(t, t->vectors[i].offset);
    }
    finish_vectors(t, t->vectors, sums, count);
    irc_loop_end(b);
  }
}

// A small tile is over so soon that waiting for a bias or a residual afterwards would show.
static void prepare_epilogue(tiler *t) {
  const irc_gpu_choice *choice = t->choice;
  bool direct = t->layout.epilogue_rows == 0;
  int count = direct ? choice->rows * choice->columns / 4 / choice->threads : epilogue_passes(t);
  t->prepared = choice->splits == 1 && count <= VECTORS_AT_ONCE &&
                (direct || t->layout.epilogue_rows == choice->rows);
  if (!t->prepared) {
    return;
  }
  if (direct) {
    place_own_vectors(t, 0, count);
  } else {
    place_staged_vectors(t, t->vectors, 0, irc_loop_int(t->b, 0), count, count);
  }
  preload_vectors(t, t->vectors, count);
}

static void begin_tile(tiler *t, irc_gpu_job *job) {
  const irc_gpu_choice *choice = t->choice;
  const irc_gpu_factor *factors[] = {&t->m.left, &t->m.right};
  irc_panel panels[] = {t->layout.left, t->layout.right};
  irc_sizes *sizes = job->kernel->indices.sizes;
  int64_t tiles[] = {
      irc_size_ceil_div(sizes, irc_kernel_size(job->kernel, t->m.left.axes), choice->rows),
      irc_size_ceil_div(sizes, irc_kernel_size(job->kernel, t->m.right.axes), choice->columns)};
  int64_t parts =
      irc_size_mul(sizes, irc_kernel_size(job->kernel, t->m.batch_axes), choice->splits);
  t->shader = irc_shader_begin(job, job->kernel, choice->threads,
                               irc_size_mul(sizes, irc_size_mul(sizes, tiles[0], tiles[1]), parts));
  irc_loops *b = t->b = t->shader.b;
  irc_reg memory = irc_loop_array(b, IRC_LOOP_SHARED, IRC_U32, t->layout.words);
  // Workgroups that run together share the larger factor's lines.
  irc_reg rest = t->shader.group;
  for (int i = 0, side = t->m.left.lines > t->m.right.lines; i < 2; i++, side = !side) {
    irc_panel panel = panels[side];
    panel.memory = memory;
    panel.start = irc_loop_int(b, side == 0 ? 0 : irc_panel_words(&panels[0]));
    t->first_lines[side] = irc_loop_times(b, irc_take_digit(b, &rest, tiles[side]), panel.lines);
    t->stagings[side] = (irc_staging){&t->shader,
                                      panel,
                                      factors[side]->node,
                                      factors[side]->axes,
                                      t->m.depth_axes,
                                      irc_round_up(factors[side]->lines, panel.lines),
                                      t->steps * choice->splits * step_depths(t),
                                      factors[side]->along_depth && !panel.along_depth};
    t->stagings[side].reader =
        irc_packed_open(&t->shader, factors[side]->packed, irc_piece_depths(&panel));
  }
  t->split = irc_take_digit(b, &rest, choice->splits);
  irc_point_unflatten(&t->shader.point, t->m.batch_axes, rest);
  t->mma = irc_mma_new(&t->shader, choice, !t->layout.left.along_depth);
  t->epilogue = irc_result_panel(t->layout.epilogue_rows, choice->columns, choice->slices);
  for (int side = 0; t->m.dots && side < 2; side++) {
    int bytes = irc_bytes_under(job->kernel, factors[side]->node);
    t->mma.signs[side] = irc_is_signed(irc_kernel_node(job->kernel, bytes)->dtype);
  }
  t->epilogue.integers = t->m.dots;
  t->epilogue.memory = memory;
  t->epilogue.start = irc_loop_int(b, 0);
}

static void emit_sum_of_splits(const tiler *t, irc_gpu_job *job) {
  irc_kernel *kernel = job->kernel;
  int64_t points = irc_kernel_points(kernel, irc_kernel_axes(kernel, false));
  int sum = irc_node_load(kernel, t->partials, t->flat, IRC_NO_NODE);
  for (int split = 1; split < t->choice->splits; split++) {
    irc_index index = irc_index_affine(&kernel->indices, t->flat, 1, split * points);
    int part = irc_node_load(kernel, t->partials, index, IRC_NO_NODE);
    sum = irc_node_pointwise(kernel, IRC_OP_ADD, sum_type(t), sum, part, IRC_NO_NODE);
  }
  irc_kernel *map = irc_kernel_extract(kernel, kernel->result, kernel->output, kernel->store, sum);
  irc_emit_step(job, map, "finish");
  irc_kernel_free(map);
}

void irc_gpu_matmul_emit(irc_gpu_job *job, const irc_gpu_choice *choice) {
  tiler *t = IRC_NEW(tiler, 1);
  t->choice = choice;
  irc_gpu_matmul_describe(job, &t->m);
  t->layout = irc_gpu_matmul_layout(job->gpu, &t->m, choice);
  t->steps = irc_matmul_steps(&t->m, choice);
  if (choice->splits > 1) {
    irc_axes parallel = irc_kernel_axes(job->kernel, false);
    t->flat = irc_kernel_flat_index(job->kernel, parallel);
    t->partials = irc_gpu_temporary(job, sum_type(t),
                                    irc_kernel_points(job->kernel, parallel) * choice->splits);
  }
  begin_tile(t, job);
  for (int slot = 0; slot < choice->ahead; slot++) {
    for (int side = 0; side < 2; side++) {
      t->prefetched[slot][side] =
          irc_registers_variables(t->b, fetch(t, side, irc_loop_int(t->b, slot)));
    }
  }
  prepare_epilogue(t);
  if (preloads_before_steps(t)) {
    preload_round(t, 0);
  }
  emit_steps(t);
  if (t->layout.epilogue_rows == 0) {
    finish_from_registers(t);
  } else if (streams_operand(t)) {
    finish_streaming(t);
  } else {
    finish_through_memory(t);
  }
  irc_shader_end(&t->shader, NULL);
  if (choice->splits > 1) {
    emit_sum_of_splits(t, job);
  }
  free(t);
}
