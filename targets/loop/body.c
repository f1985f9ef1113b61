// Emitting a kernel's scalar expressions at given indices and width.
// A value that is the same in every lane stays a scalar until it meets a vector.
#include "targets/loop/body.h"

#include "targets/loop/pointwise.h"

#include <assert.h>

typedef struct {
  const irc_point *point;
  irc_loops *b;
  const irc_kernel *kernel;
  irc_reg *values; // of the nodes emitted so far, then two for each index: see emit_index
} body;

static body begin_body(const irc_point *point) {
  const irc_kernel *kernel = point->kernel;
  int count = kernel->nodes.count + (2 * kernel->indices.sums.count);
  return (body){point, point->b, kernel, IRC_NEW(irc_reg, count)};
}

void irc_point_unflatten(irc_point *point, irc_axes axes, irc_reg position) {
  int64_t highest = irc_kernel_points(point->kernel, axes);
  while (axes) {
    int axis = irc_last_axis(axes);
    int64_t extent = irc_axis_size(point->kernel, axis);
    axes &= ~irc_axis_bit(axis);
    point->at[axis] =
        axes ? irc_loop_small_remainder(point->b, position, highest, extent) : position;
    position = axes ? irc_loop_small_quotient(point->b, position, highest, extent) : position;
  }
}

static irc_axes lane_axes(const irc_point *point) {
  return point->lanes > 1 ? irc_axis_bit(point->vector_axis) : 0;
}

static irc_reg emit_node(body *e, int id);

// With `each_lane`, the result is a vector if it differs between lanes. Without, it is the first's.
static irc_reg emit_index(body *e, irc_index index, bool each_lane) {
  irc_loops *b = e->b;
  // Every digit of a reshape divides the same sum, so a chain of them branches at each link.
  irc_reg *known = &e->values[e->kernel->nodes.count + (2 * index) + each_lane];
  if (*known) {
    return *known;
  }
  const irc_indices *pool = &e->kernel->indices;
  irc_sum sum = irc_index_sum(pool, index);
  irc_reg uniform = irc_loop_int(b, sum.constant);
  irc_reg varying = irc_loop_int(b, 0);
  for (int i = 0; i < sum.term_count; i++) {
    const irc_atom *base = NULL;
    int64_t factor = irc_index_gather_terms(pool, sum, i, &base);
    if (factor == 0 || base == NULL) {
      uniform = irc_loop_plus(b, uniform, factor);
      continue;
    }
    irc_atom atom = *base;
    irc_reg part = IRC_NO_REG;
    switch (atom.kind) {
    case IRC_ATOM_SCALED: // never a base
    case IRC_ATOM_AXIS:
      part = e->point->at[atom.operand];
      assert(part);
      if (each_lane && (atom.axes & lane_axes(e->point))) {
        varying =
            irc_loop_scaled(b, varying, irc_loop_ramp(b, b->index_type, e->point->lanes), factor);
      }
      break;
    case IRC_ATOM_DIV:
      part = irc_loop_small_quotient(b, emit_index(e, atom.operand, each_lane),
                                     irc_index_sum(pool, atom.operand).high, atom.amount);
      break;
    case IRC_ATOM_MOD:
      part = irc_loop_small_remainder(b, emit_index(e, atom.operand, each_lane),
                                      irc_index_sum(pool, atom.operand).high, atom.amount);
      break;
    case IRC_ATOM_NODE:
      part = emit_node(e, atom.operand);
      part = each_lane ? part : irc_loop_extract(b, part, 0);
      break;
    }
    irc_reg *total = irc_loop_lanes(b, part) > 1 ? &varying : &uniform;
    *total = irc_loop_scaled(b, *total, part, factor);
  }
  *known = irc_loop_add(b, uniform, varying);
  return *known;
}

static bool has_stride(const body *e, irc_index index, int64_t stride) {
  const irc_indices *pool = &e->kernel->indices;
  return e->point->lanes > 1 && !(irc_index_sum(pool, index).tangled & lane_axes(e->point)) &&
         irc_index_stride(pool, index, e->point->vector_axis) == stride;
}

static bool is_contiguous(const body *e, irc_index index) {
  return has_stride(e, index, 1);
}

irc_reg irc_body_buffer(const irc_point *point, int buffer) {
  return irc_loop_buffer(point->b, buffer, point->kernel->buffers.items[buffer].dtype);
}

// The mask for one of those loads: that of the lane which wants each element, if any does.
static irc_reg mask_every_other(irc_loops *b, irc_reg mask, int lanes, int second) {
  if (!mask || irc_loop_lanes(b, mask) == 1) {
    return mask;
  }
  int *picks = IRC_NEW(int, lanes);
  for (int i = 0; i < lanes; i++) {
    picks[i] = i % 2 == second ? (i + (second * (lanes - 1))) / 2 : lanes;
  }
  irc_reg none = irc_loop_splat(b, irc_loop_number(b, IRC_BOOL, 0), lanes);
  mask = irc_loop_shuffle(b, mask, none, picks, lanes);
  free(picks);
  return mask;
}

// Test by test, so that those which are the same in every lane or every round stay cheap.
static irc_reg guard_every_other(body *e, int guard, int second) {
  if (guard == IRC_NO_NODE) {
    return IRC_NO_REG;
  }
  const irc_node *node = irc_kernel_node(e->kernel, guard);
  if (node->kind != IRC_NODE_POINTWISE || node->op != IRC_OP_AND) {
    return mask_every_other(e->b, emit_node(e, guard), e->point->lanes, second);
  }
  irc_reg first = guard_every_other(e, node->operands[0], second);
  return irc_loop_both(e->b, first, guard_every_other(e, node->operands[1], second));
}

// Two loads and a shuffle, which are far quicker than a gather. The second starts at the first's
// last element, so that it ends at the last one that is wanted.
static irc_reg load_every_other(body *e, const irc_node *node) {
  irc_loops *b = e->b;
  int lanes = e->point->lanes;
  irc_reg memory = irc_body_buffer(e->point, node->buffer);
  irc_reg first = emit_index(e, node->index, false);
  irc_reg halves[2];
  for (int i = 0; i < 2; i++) {
    irc_reg mask = guard_every_other(e, node->guard, i);
    mask = irc_loop_both(b, mask, mask_every_other(b, e->point->mask, lanes, i));
    irc_reg offset = irc_loop_plus(b, first, (int64_t)i * (lanes - 1));
    halves[i] = irc_loop_convert(b, irc_loop_load(b, memory, offset, lanes, mask),
                                 irc_working_type(node->dtype));
  }
  int *picks = IRC_NEW(int, lanes);
  for (int i = 0; i < lanes; i++) {
    picks[i] = (2 * i) + (2 * i >= lanes);
  }
  irc_reg value = irc_loop_shuffle(b, halves[0], halves[1], picks, lanes);
  free(picks);
  return value;
}

// Those of a guard's tests that are the same in every lane.
static irc_reg uniform_tests(body *e, int guard) {
  const irc_node *node = irc_kernel_node(e->kernel, guard);
  if (node->kind == IRC_NODE_POINTWISE && node->op == IRC_OP_AND) {
    irc_reg first = uniform_tests(e, node->operands[0]);
    return irc_loop_both(e->b, first, uniform_tests(e, node->operands[1]));
  }
  irc_reg test = emit_node(e, guard);
  return irc_loop_lanes(e->b, test) == 1 ? test : IRC_NO_REG;
}

// A CPU's gather takes as long whatever its mask, so a row of padding branches round it.
static irc_reg gather_guarded(body *e, const irc_node *node, irc_reg offsets, irc_reg mask) {
  irc_loops *b = e->b;
  int lanes = e->point->lanes;
  irc_dtype working = irc_working_type(node->dtype);
  irc_reg memory = irc_body_buffer(e->point, node->buffer);
  irc_reg needed = uniform_tests(e, node->guard);
  if (!needed) {
    return irc_loop_convert(b, irc_loop_load(b, memory, offsets, lanes, mask), working);
  }
  irc_reg value = irc_loop_variable(b, irc_loop_splat(b, irc_loop_number(b, working, 0), lanes));
  irc_loop_if(b, needed);
  irc_loop_set(b, value,
               irc_loop_convert(b, irc_loop_load(b, memory, offsets, lanes, mask), working));
  irc_loop_end(b);
  return irc_loop_get(b, value);
}

static irc_reg emit_load(body *e, const irc_node *node) {
  irc_loops *b = e->b;
  const irc_point *point = e->point;
  if (point->loads_unaligned && has_stride(e, node->index, 2)) {
    return load_every_other(e, node);
  }
  bool contiguous = is_contiguous(e, node->index);
  irc_reg offset = emit_index(e, node->index, !contiguous);
  irc_reg mask = node->guard == IRC_NO_NODE ? IRC_NO_REG : emit_node(e, node->guard);
  bool vector = contiguous || irc_loop_lanes(b, offset) > 1 || irc_loop_lanes(b, mask) > 1;
  if (vector) {
    offset = contiguous ? offset : irc_loop_splat(b, offset, point->lanes);
    mask = irc_loop_both(b, mask, point->mask);
  } else if (point->mask) {
    // The lanes that exist come first, so the first tells whether any does.
    mask = irc_loop_both(b, mask, irc_loop_extract(b, point->mask, 0));
  }
  if (point->loads_unaligned && vector && !contiguous && node->guard != IRC_NO_NODE) {
    return gather_guarded(e, node, offset, mask);
  }
  irc_reg memory = irc_body_buffer(point, node->buffer);
  irc_reg value = irc_loop_load(b, memory, offset, vector ? point->lanes : 1, mask);
  return irc_loop_convert(b, value, irc_working_type(node->dtype));
}

static irc_reg emit_in_range(body *e, const irc_node *node) {
  irc_dtype natural = e->b->index_type == IRC_I32 ? IRC_U32 : IRC_U64;
  irc_reg index = irc_loop_bitcast(e->b, emit_index(e, node->index, true), natural);
  return irc_loop_below(e->b, index, node->value.i);
}

static irc_reg emit_position(body *e, const irc_node *node) {
  irc_loops *b = e->b;
  int64_t extent = node->value.i;
  irc_reg x = emit_node(e, node->operands[0]);
  irc_dtype dtype = irc_loop_dtype(b, x);
  if (dtype != IRC_U64 && dtype != IRC_I64) {
    x = irc_loop_convert(b, x,
                         dtype == IRC_U32 && b->index_type == IRC_I32 ? dtype : b->index_type);
  }
  if (irc_is_signed(dtype)) {
    irc_reg wrapped = irc_loop_binary_int(b, IRC_LOOP_ADD, x, extent);
    x = irc_loop_select(b, irc_loop_below(b, x, 0), wrapped, x);
    x = irc_loop_binary_int(b, IRC_LOOP_MAX, x, 0);
  }
  return irc_loop_convert(
      b, irc_loop_binary_int(b, IRC_LOOP_MIN, x, irc_loop_less(b, extent, node->span)),
      b->index_type);
}

static irc_reg emit_pointwise(body *e, const irc_node *node) {
  irc_reg operands[3] = {0};
  irc_dtype from = node->dtype;
  for (int i = 0; i < IRC_COUNT(operands) && node->operands[i] != IRC_NO_NODE; i++) {
    operands[i] = emit_node(e, node->operands[i]);
    from = irc_kernel_node(e->kernel, node->operands[i])->dtype;
  }
  return irc_loop_pointwise(e->b, node->op, from, node->dtype, operands);
}

static irc_reg emit_node(body *e, int id) {
  if (e->values[id]) {
    return e->values[id];
  }
  const irc_node *node = irc_kernel_node(e->kernel, id);
  irc_reg value = IRC_NO_REG;
  switch (node->kind) {
  case IRC_NODE_CONSTANT:
    value = irc_loop_constant(e->b, irc_working_type(node->dtype), node->value);
    break;
  case IRC_NODE_LOAD:
    value = emit_load(e, node);
    break;
  case IRC_NODE_INDEX:
    value = emit_index(e, node->index, true);
    if (node->dtype != e->b->index_type) {
      value = irc_loop_pointwise(e->b, IRC_OP_CAST, e->b->index_type, node->dtype, &value);
    }
    break;
  case IRC_NODE_IN_RANGE:
    value = emit_in_range(e, node);
    break;
  case IRC_NODE_POINTWISE:
    value = emit_pointwise(e, node);
    break;
  case IRC_NODE_POSITION:
    value = emit_position(e, node);
    break;
  case IRC_NODE_ACCUMULATOR:
    break;
  }
  assert(value);
  e->values[id] = value;
  return value;
}

irc_reg irc_body_value(const irc_point *point, int node, const irc_known *known, int known_count) {
  body e = begin_body(point);
  for (int i = 0; i < known_count; i++) {
    e.values[known[i].node] = known[i].value;
  }
  irc_reg value = irc_loop_splat(e.b, emit_node(&e, node), point->lanes);
  free(e.values);
  return value;
}

irc_reg irc_body_index(const irc_point *point, irc_index index) {
  body e = begin_body(point);
  irc_reg value = emit_index(&e, index, false);
  free(e.values);
  return value;
}

void irc_body_store(const irc_point *point, int buffer, irc_index index, irc_reg value) {
  body e = begin_body(point);
  bool contiguous = is_contiguous(&e, index);
  irc_reg offset = emit_index(&e, index, !contiguous);
  irc_reg memory = irc_body_buffer(point, buffer);
  value = irc_loop_convert(e.b, value, irc_loop_dtype(e.b, memory));
  value = irc_loop_splat(e.b, value, point->lanes);
  int64_t line = IRC_ALIGNMENT / irc_dtype_size(irc_loop_dtype(e.b, memory));
  if (point->stream && contiguous && !point->mask && point->lanes >= line &&
      (point->stream == IRC_STREAM_ALIGNED || irc_loop_known_multiple(e.b, offset) >= line)) {
    irc_loop_stream(e.b, memory, offset, value);
  } else {
    irc_loop_store(e.b, memory, offset, value, point->mask);
  }
  free(e.values);
}

void irc_body_finish(const irc_point *point, const irc_known *known, int known_count) {
  const irc_kernel *kernel = point->kernel;
  irc_body_store(point, kernel->output, kernel->store,
                 irc_body_value(point, kernel->result, known, known_count));
}
