// Matrices in shared memory, and filling them from a kernel's operands.
#include "targets/vulkan/schedule/panel.h"

#include "targets/vulkan/schedule/integers.h"

#include <assert.h>

// The words of one line, or of one depth.
static int run_words(const irc_panel *panel) {
  return (panel->along_depth ? panel->depth : panel->lines) / (panel->halves ? 2 : 1);
}

// Threads that read different runs together find them in different banks, thanks to a gap of one
// piece. Across an f32 panel they all read the same run.
static int gap_words(const irc_panel *panel) {
  return panel->along_depth || panel->halves ? IRC_PIECE_WORDS : 0;
}

static int pad_interval(const irc_panel *panel) {
  return panel->along_depth && panel->pad_interval > 1 ? panel->pad_interval : 1;
}

int irc_panel_pitch(const irc_panel *panel) {
  assert(pad_interval(panel) == 1);
  return run_words(panel) + gap_words(panel);
}

int irc_panel_distance(const irc_panel *panel, int lines, int depth) {
  int runs = panel->along_depth ? lines : depth;
  int within = panel->along_depth ? depth : lines;
  return (runs * run_words(panel)) + (runs / pad_interval(panel) * gap_words(panel)) +
         (within / irc_piece_elements(panel) * IRC_PIECE_WORDS);
}

int irc_panel_words(const irc_panel *panel) {
  return panel->along_depth ? irc_panel_distance(panel, panel->lines, 0)
                            : irc_panel_distance(panel, 0, panel->depth);
}

static irc_reg piece_offset(irc_loops *b, const irc_panel *panel, irc_reg run, irc_reg piece) {
  irc_reg offset = irc_loop_scaled(b, panel->start, piece, IRC_PIECE_WORDS);
  if (pad_interval(panel) == 1) {
    return irc_loop_scaled(b, offset, run, irc_panel_pitch(panel));
  }
  offset =
      irc_loop_scaled(b, offset, irc_loop_quotient(b, run, pad_interval(panel)), gap_words(panel));
  return irc_loop_scaled(b, offset, run, run_words(panel));
}

irc_reg irc_panel_offset(irc_loops *b, const irc_panel *panel, irc_reg line, irc_reg depth) {
  irc_reg piece =
      irc_loop_quotient(b, panel->along_depth ? depth : line, irc_piece_elements(panel));
  return piece_offset(b, panel, panel->along_depth ? line : depth, piece);
}

irc_reg irc_panel_load(irc_loops *b, const irc_panel *panel, irc_reg offset) {
  irc_reg words = irc_loop_load(b, panel->memory, offset, IRC_PIECE_WORDS, IRC_NO_REG);
  return irc_loop_bitcast(b, words, panel->integers ? IRC_I32 : IRC_F32);
}

void irc_panel_store(irc_loops *b, const irc_panel *panel, irc_reg offset, irc_reg value,
                     irc_reg mask) {
  irc_loop_store(b, panel->memory, offset, irc_loop_bitcast(b, value, IRC_U32), mask);
}

// The operand of a cast from `dtype`, or IRC_NO_NODE if the node is something else.
static int cast_from(const irc_kernel *kernel, int id, irc_dtype dtype) {
  const irc_node *node = irc_kernel_node(kernel, id);
  bool cast = node->kind == IRC_NODE_POINTWISE && node->op == IRC_OP_CAST &&
              irc_kernel_node(kernel, node->operands[0])->dtype == dtype;
  return cast ? node->operands[0] : IRC_NO_NODE;
}

bool irc_is_widened_half(const irc_kernel *kernel, int node) {
  return cast_from(kernel, node, IRC_F16) != IRC_NO_NODE;
}

bool irc_runs_along_depth(const irc_kernel *kernel, int node, irc_axes line_axes,
                          irc_axes depth_axes) {
  int load = irc_kernel_largest_load(kernel, node);
  int64_t along = irc_load_stride(kernel, load, irc_last_axis(depth_axes));
  int64_t across = irc_load_stride(kernel, load, irc_last_axis(line_axes));
  return along == 1 || across == 0 || along <= across;
}

// The node that is fetched. Packing f32 into a panel of halves is itself the cast to f16.
static int source_node(const irc_staging *staging) {
  const irc_kernel *kernel = staging->shader->point.kernel;
  if (!staging->panel.halves) {
    return staging->panel.integers ? irc_bytes_under(kernel, staging->node) : staging->node;
  }
  int half = cast_from(kernel, staging->node, IRC_F16);
  int wide = cast_from(kernel, half, IRC_F32);
  return wide != IRC_NO_NODE ? wide : half;
}

// Whether a position among the axes can be used as it is, with no division into coordinates.
static bool is_flat(const irc_staging *staging, irc_axes axes) {
  const irc_kernel *kernel = staging->shader->point.kernel;
  int id = irc_kernel_load_under(kernel, staging->node);
  if (id == IRC_NO_NODE) {
    return false;
  }
  const irc_node *load = irc_kernel_node(kernel, id);
  irc_axes irregular = irc_index_sum(&kernel->indices, load->index).tangled;
  irregular |= load->guard == IRC_NO_NODE ? 0 : irc_kernel_node(kernel, load->guard)->axes;
  int64_t stride = irc_index_stride(&kernel->indices, load->index, irc_last_axis(axes));
  for (irc_axes rest = axes; rest != 0; rest &= ~irc_axis_bit(irc_last_axis(rest))) {
    int axis = irc_last_axis(rest);
    if (irc_index_stride(&kernel->indices, load->index, axis) != stride) {
      return false;
    }
    stride = irc_size_mul(kernel->indices.sizes, stride, irc_axis_size(kernel, axis));
  }
  return (irregular & axes) == 0;
}

static void place(const irc_staging *staging, irc_point *point, irc_axes axes, irc_reg position) {
  bool flat = is_flat(staging, axes);
  irc_point_unflatten(point, axes, flat ? irc_loop_int(point->b, 0) : position);
  if (flat) {
    point->at[irc_last_axis(axes)] = position;
  }
}

static bool reads_along_depth(const irc_staging *staging) {
  return staging->panel.along_depth || staging->transposed;
}

static irc_axes run_axes(const irc_staging *staging) {
  return reads_along_depth(staging) ? staging->depth_axes : staging->line_axes;
}

// Whether so many neighbours always lie along one axis.
static bool holds_vectors(const irc_staging *staging, int lanes) {
  if (staging->highest_depth && reads_along_depth(staging)) {
    return false;
  }
  irc_axes axes = run_axes(staging);
  axes = is_flat(staging, axes) ? axes : irc_axis_bit(irc_last_axis(axes));
  return irc_kernel_divides(staging->shader->point.kernel, axes, lanes);
}

// The place of `span` neighbours. Its mask tells whether they are within the depth.
static irc_point locate(const irc_staging *staging, irc_reg line, irc_reg depth, int span) {
  irc_point point = staging->shader->point;
  int64_t lines = irc_kernel_size(point.kernel, staging->line_axes);
  int64_t extent = irc_kernel_size(point.kernel, staging->depth_axes);
  int line_span = reads_along_depth(staging) ? 1 : span;
  line = irc_clamp_position(point.b, line, staging->line_reach - line_span + 1,
                            irc_loop_less(point.b, lines, line_span), NULL);
  if (staging->highest_depth) {
    depth = irc_loop_binary(point.b, IRC_LOOP_MAX, depth, staging->lowest_depth);
    depth = irc_loop_binary(point.b, IRC_LOOP_MIN, depth, staging->highest_depth);
  } else if (irc_varies(extent) || staging->depth_reach > extent) {
    point.mask = irc_loop_below(point.b, depth, extent);
  }
  place(staging, &point, staging->line_axes, line);
  place(staging, &point, staging->depth_axes, depth);
  point.vector_axis = irc_last_axis(run_axes(staging));
  return point;
}

// `lanes` elements, from `skip` past the start of a piece.
static irc_reg read_elements(const irc_staging *staging, irc_reg line, irc_reg depth, int skip,
                             int lanes) {
  irc_loops *b = staging->shader->b;
  bool along = reads_along_depth(staging);
  irc_point point = locate(staging, irc_loop_plus(b, line, along ? 0 : skip),
                           irc_loop_plus(b, depth, along ? skip : 0), lanes);
  point.lanes = lanes;
  irc_reg value = irc_body_value(&point, source_node(staging), NULL, 0);
  if (point.mask && irc_kernel_load_under(point.kernel, staging->node) == IRC_NO_NODE) {
    value = irc_loop_select(b, point.mask, value, irc_loop_number(b, irc_loop_dtype(b, value), 0));
  }
  return value;
}

static irc_reg read_four(const irc_staging *staging, irc_reg line, irc_reg depth, int skip) {
  if (holds_vectors(staging, 4)) {
    return read_elements(staging, line, depth, skip, 4);
  }
  irc_reg lanes[4];
  for (int i = 0; i < 4; i++) {
    lanes[i] = read_elements(staging, line, depth, skip + i, 1);
  }
  return irc_loop_join_four(staging->shader->b, lanes);
}

// A piece of a load of f16 or bytes in one access, and its place; IRC_NO_REG if they do not lie so.
static irc_reg read_bits(const irc_staging *staging, int node, irc_reg line, irc_reg depth,
                         irc_point *point) {
  irc_loops *b = staging->shader->b;
  const irc_kernel *kernel = staging->shader->point.kernel;
  const irc_node *load = irc_kernel_node(kernel, node);
  int count = irc_piece_depths(&staging->panel);
  int axis = irc_last_axis(run_axes(staging));
  bool guarded = load->guard != IRC_NO_NODE;
  if (load->kind != IRC_NODE_LOAD || irc_dtype_size(load->dtype) * count != 16 ||
      !holds_vectors(staging, count) || irc_load_stride(kernel, node, axis) != 1 ||
      irc_index_stride(&kernel->indices, load->index, axis) != 1 ||
      (guarded && (irc_kernel_node(kernel, load->guard)->axes & irc_axis_bit(axis)))) {
    return IRC_NO_REG;
  }
  *point = locate(staging, line, depth, count);
  irc_reg offset = irc_body_index(point, load->index);
  if (irc_loop_known_multiple(b, offset) < count) {
    return IRC_NO_REG;
  }
  irc_reg guard = guarded ? irc_body_value(point, load->guard, NULL, 0) : IRC_NO_REG;
  return irc_loop_load_bits(b, irc_body_buffer(point, load->buffer), offset,
                            irc_loop_both(b, guard, point->mask));
}

// Sixteen depths of bytes, as a piece and the word that is to be ORed into it where it is padding.
static void read_bytes(const irc_staging *staging, irc_reg line, irc_reg depth, irc_reg items[2]) {
  irc_loops *b = staging->shader->b;
  const irc_kernel *kernel = staging->shader->point.kernel;
  const irc_node *top = irc_kernel_node(kernel, source_node(staging));
  bool padded = top->kind == IRC_NODE_POINTWISE && top->op == IRC_OP_WHERE &&
                irc_kernel_node(kernel, top->operands[1])->guard == top->operands[0] &&
                !(irc_kernel_node(kernel, top->operands[2])->axes & staging->depth_axes);
  irc_point point;
  items[0] =
      read_bits(staging, padded ? top->operands[1] : source_node(staging), line, depth, &point);
  items[1] = irc_loop_number(b, IRC_U32, 0);
  if (items[0] && padded) {
    irc_reg fill = irc_body_value(&point, top->operands[2], NULL, 0);
    fill = irc_loop_pack_bytes(b, irc_loop_splat(b, fill, 4));
    fill = irc_loop_select(b, irc_body_value(&point, top->operands[0], NULL, 0), items[1], fill);
    items[1] = point.mask ? irc_loop_select(b, point.mask, fill, items[1]) : fill;
  } else if (!items[0]) {
    irc_reg words[IRC_PIECE_WORDS];
    for (int i = 0; i < IRC_PIECE_WORDS; i++) {
      words[i] = irc_loop_pack_bytes(b, read_four(staging, line, depth, 4 * i));
    }
    items[0] = irc_loop_join_four(b, words);
  }
}

// A thread's share of one pass: a piece, or when transposed the same piece of four lines.
typedef struct {
  irc_reg run, piece;
  irc_reg valid;
} slot;

static int count_slots(const irc_panel *panel, bool transposed) {
  return panel->lines * panel->depth / irc_piece_elements(panel) / (transposed ? 4 : 1);
}

int irc_staging_passes(const irc_panel *panel, bool transposed, int threads) {
  return (int)irc_ceil_div(count_slots(panel, transposed), threads) * (transposed ? 4 : 1);
}

static slot find_slot(const irc_staging *staging, int first) {
  irc_loops *b = staging->shader->b;
  const irc_panel *panel = &staging->panel;
  int threads = staging->shader->threads;
  int slots = count_slots(panel, staging->transposed || staging->reader.packed != NULL);
  int pieces =
      (reads_along_depth(staging) ? panel->depth : panel->lines) / irc_piece_elements(panel);
  // Where passes differ by whole runs, their addresses differ by constants.
  int runs = first % pieces == 0 ? first / pieces : 0;
  slot s = {irc_loop_plus(b, staging->shader->thread, first - (runs * pieces))};
  s.piece = irc_take_digit(b, &s.run, pieces);
  s.run = irc_clamp_position(b, irc_loop_plus(b, s.run, runs),
                             irc_ceil_div(first + threads, pieces), (slots / pieces) - 1, &s.valid);
  return s;
}

static void fetch_piece(const irc_staging *staging, irc_reg line, irc_reg depth,
                        irc_registers *prefetched) {
  assert(prefetched->count + 2 <= IRC_MOST_REGISTERS);
  if (staging->panel.integers) {
    read_bytes(staging, line, depth, &prefetched->items[prefetched->count]);
    prefetched->count += 2;
    return;
  }
  irc_point point;
  irc_reg bits = staging->panel.halves
                     ? read_bits(staging, source_node(staging), line, depth, &point)
                     : IRC_NO_REG;
  prefetched->items[prefetched->count++] = bits ? bits : read_four(staging, line, depth, 0);
  if (staging->panel.halves && !bits) {
    prefetched->items[prefetched->count++] = read_four(staging, line, depth, 4);
  }
}

// Where a slot's four lines of packed weights start.
static irc_point locate_packed(const irc_staging *staging, slot s, irc_reg first_line,
                               irc_reg first_depth) {
  irc_point point = staging->shader->point;
  irc_loops *b = point.b;
  int span = staging->reader.span;
  int64_t lines =
      irc_round_up(irc_kernel_points(point.kernel, staging->line_axes), IRC_PACKED_LINES);
  irc_point_unflatten(&point, staging->line_axes,
                      irc_clamp_position(b, irc_loop_scaled(b, first_line, s.run, IRC_PACKED_LINES),
                                         staging->line_reach - IRC_PACKED_LINES + 1,
                                         lines - IRC_PACKED_LINES, NULL));
  // Past the depth the other factor is 0, so the last span can stand in.
  irc_point_unflatten(
      &point, staging->depth_axes,
      irc_clamp_position(b, irc_loop_scaled(b, first_depth, s.piece, span),
                         staging->depth_reach - span + 1,
                         irc_kernel_points(point.kernel, staging->depth_axes) - span, NULL));
  return point;
}

// The first two registers say where the rest came from.
static irc_registers load_packed(const irc_staging *staging, irc_reg first_line,
                                 irc_reg first_depth) {
  irc_registers prefetched = {{first_line, first_depth}, 2};
  int accesses = irc_packed_accesses(staging->reader.packed, staging->reader.span);
  for (int first = 0; first < count_slots(&staging->panel, true);
       first += staging->shader->threads, prefetched.count += accesses) {
    assert(prefetched.count + accesses <= IRC_MOST_REGISTERS);
    irc_point point = locate_packed(staging, find_slot(staging, first), first_line, first_depth);
    irc_packed_fetch(&staging->reader, &point, &prefetched.items[prefetched.count]);
  }
  return prefetched;
}

irc_registers irc_staging_load(const irc_staging *staging, irc_reg first_line,
                               irc_reg first_depth) {
  irc_loops *b = staging->shader->b;
  if (staging->reader.packed != NULL) {
    return load_packed(staging, first_line, first_depth);
  }
  bool along = reads_along_depth(staging);
  int runs = staging->transposed ? 4 : 1;
  irc_registers prefetched = {0};
  for (int first = 0; first < count_slots(&staging->panel, staging->transposed);
       first += staging->shader->threads) {
    slot s = find_slot(staging, first);
    irc_reg within = irc_loop_times(b, s.piece, irc_piece_depths(&staging->panel));
    for (int i = 0; i < runs; i++) {
      irc_reg run = irc_loop_plus(b, irc_loop_times(b, s.run, runs), i);
      fetch_piece(staging, irc_loop_add(b, first_line, along ? run : within),
                  irc_loop_add(b, first_depth, along ? within : run), &prefetched);
    }
  }
  return prefetched;
}

// Stores lane k of the four vectors as a piece, in run `first` + k.
static void store_transposed(irc_loops *b, const irc_panel *panel, const irc_reg *vectors,
                             irc_reg first, irc_reg piece, irc_reg valid) {
  for (int k = 0; k < 4; k++) {
    irc_reg lanes[4];
    for (int i = 0; i < 4; i++) {
      lanes[i] = irc_loop_extract(b, vectors[i], k);
    }
    irc_panel_store(b, panel, piece_offset(b, panel, irc_loop_plus(b, first, k), piece),
                    irc_loop_join_four(b, lanes), valid);
  }
}

static void store_packed(const irc_staging *staging, const irc_panel *panel,
                         const irc_registers *prefetched) {
  irc_loops *b = staging->shader->b;
  const irc_reg *next = prefetched->items + 2;
  for (int first = 0; first < count_slots(panel, true); first += staging->shader->threads) {
    slot s = find_slot(staging, first);
    irc_point point = locate_packed(staging, s, prefetched->items[0], prefetched->items[1]);
    if (s.valid) {
      irc_loop_if(b, s.valid);
    }
    irc_span span = irc_packed_span(&staging->reader, &point, next);
    irc_reg words[IRC_PIECE_WORDS];
    for (int i = 0; i < IRC_PIECE_WORDS; i++) {
      words[i] = panel->integers ? irc_span_bytes(&span, 4 * i)
                 : panel->halves ? irc_span_halves(&span, 2 * i)
                                 : irc_span_weights(&span, i);
    }
    store_transposed(b, panel, words, irc_loop_times(b, s.run, IRC_PACKED_LINES), s.piece,
                     IRC_NO_REG);
    if (s.valid) {
      irc_loop_end(b);
    }
    next += irc_packed_accesses(staging->reader.packed, staging->reader.span);
  }
}

void irc_staging_store(const irc_staging *staging, const irc_registers *prefetched, irc_reg shift) {
  irc_loops *b = staging->shader->b;
  irc_panel panel = staging->panel;
  panel.start = irc_loop_add(b, panel.start, shift);
  if (staging->reader.packed != NULL) {
    store_packed(staging, &panel, prefetched);
    return;
  }
  const irc_reg *next = prefetched->items;
  for (int first = 0; first < count_slots(&panel, staging->transposed);
       first += staging->shader->threads) {
    slot s = find_slot(staging, first);
    if (staging->transposed) {
      store_transposed(b, &panel, next, irc_loop_times(b, s.piece, 4), s.run, s.valid);
      next += 4;
      continue;
    }
    irc_reg value = *next++;
    if (panel.halves && irc_loop_dtype(b, value) == IRC_F32) {
      value = irc_loop_pack_halves(b, value, *next++);
    } else if (panel.integers) {
      value = irc_loop_binary(b, IRC_LOOP_OR, value, *next++);
    }
    irc_panel_store(b, &panel, piece_offset(b, &panel, s.run, s.piece), value, s.valid);
  }
}

irc_registers irc_registers_variables(irc_loops *b, irc_registers values) {
  for (int i = 0; i < values.count; i++) {
    values.items[i] = irc_loop_variable(b, values.items[i]);
  }
  return values;
}

irc_registers irc_registers_get(irc_loops *b, irc_registers variables) {
  for (int i = 0; i < variables.count; i++) {
    variables.items[i] = irc_loop_get(b, variables.items[i]);
  }
  return variables;
}

void irc_registers_set(irc_loops *b, const irc_registers *variables, irc_registers values) {
  assert(variables->count == values.count);
  for (int i = 0; i < values.count; i++) {
    irc_loop_set(b, variables->items[i], values.items[i]);
  }
}
