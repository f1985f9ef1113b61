// The expression for one element of a value in a kernel's body.
#include "targets/kernel/lower_value.h"

#include "passes/support/shape.h"

#include <assert.h>

irc_index irc_lower_axis(irc_kernel *kernel, int64_t extent, bool reduced) {
  return irc_index_axis(&kernel->indices, irc_kernel_add_axis(kernel, extent, reduced), extent);
}

int irc_lower_cast(irc_kernel *kernel, int node, irc_dtype to) {
  return irc_node_pointwise(kernel, IRC_OP_CAST, to, node, IRC_NO_NODE, IRC_NO_NODE);
}

int irc_lower_binary(irc_kernel *kernel, irc_op op, int x, int y) {
  return irc_node_pointwise(kernel, op, irc_kernel_node(kernel, x)->dtype, x, y, IRC_NO_NODE);
}

int irc_lower_number(irc_kernel *kernel, irc_dtype dtype, double value) {
  return irc_node_constant(kernel, dtype, irc_scalar_from_double(dtype, value));
}

irc_place irc_reshape_place(irc_kernel *kernel, const irc_place *place, const irc_type *from,
                            const irc_type *to) {
  irc_indices *pool = &kernel->indices;
  irc_place result = {place->guard};
  for (irc_axis_run run = {0}; irc_next_axis_run(pool->sizes, from, to, &run);) {
    irc_index flat = place->at[run.from_begin];
    for (int d = run.from_begin + 1; d < run.from_end; d++) {
      flat = irc_index_add(pool, place->at[d], flat, from->dims[d]);
    }
    for (int d = run.to_end - 1; d > run.to_begin; d--) {
      result.at[d] = irc_index_mod(pool, flat, to->dims[d]);
      flat = irc_index_div(pool, flat, to->dims[d]);
    }
    result.at[run.to_begin] = flat;
  }
  return result;
}

irc_place irc_broadcast_place(const irc_place *place, const irc_type *to, const irc_type *from) {
  irc_place result = {place->guard};
  for (int d = 0; d < from->rank; d++) {
    result.at[d] = from->dims[d] == 1 ? 0 : place->at[d + to->rank - from->rank];
  }
  return result;
}

irc_index irc_place_offset(irc_kernel *kernel, const irc_place *place, const irc_type *type,
                           const irc_site *site) {
  irc_index offset = irc_index_constant(&kernel->indices, site->start);
  for (int d = 0; d < type->rank; d++) {
    if (type->dims[d] > 1) {
      offset = irc_index_add(&kernel->indices, offset, place->at[d], site->strides[d]);
    }
  }
  return offset;
}

// IRC_NO_NODE stands for true, here and in the result.
static int both(irc_kernel *kernel, int x, int y) {
  if (y == IRC_NO_NODE || x == y) {
    return x;
  }
  const irc_node *node = irc_kernel_node(kernel, y);
  if (node->kind == IRC_NODE_CONSTANT && node->value.u) {
    return x;
  }
  return x == IRC_NO_NODE ? y : irc_lower_binary(kernel, IRC_OP_AND, x, y);
}

int irc_lower_padded(irc_lowering *l, irc_value value, irc_place place, int inside, int fill) {
  irc_kernel *kernel = l->kernel;
  const irc_type *type = &irc_at(l->body, value)->type;
  if (irc_type_count(type) == 0) {
    return fill;
  }
  for (int d = 0; d < type->rank; d++) {
    inside = both(kernel, inside, irc_node_in_range(kernel, place.at[d], type->dims[d]));
  }
  place.guard = both(kernel, place.guard, inside);
  int element = irc_lower_value(l, value, &place);
  // A guarded load gives 0 already.
  const irc_node *filler = irc_kernel_node(kernel, fill);
  int load = irc_kernel_load_under(kernel, element);
  if (inside == IRC_NO_NODE ||
      (load != IRC_NO_NODE && filler->kind == IRC_NODE_CONSTANT && filler->value.u == 0)) {
    return element;
  }
  return irc_node_pointwise(kernel, IRC_OP_WHERE, type->dtype, inside, element, fill);
}

static int lower_pad(irc_lowering *l, const irc_instruction *pad, const irc_place *place) {
  irc_kernel *kernel = l->kernel;
  irc_indices *pool = &kernel->indices;
  irc_ints before = irc_get_ints(pad, "before");
  irc_ints interior = irc_get_ints(pad, "interior");
  irc_place source = {place->guard};
  int on_element = IRC_NO_NODE;
  for (int d = 0; d < pad->type.rank; d++) {
    irc_index shifted =
        irc_index_affine(pool, place->at[d], 1, irc_size_mul(pool->sizes, before.items[d], -1));
    irc_index gap = irc_index_mod(pool, shifted, interior.items[d] + 1);
    on_element = both(kernel, on_element, irc_node_in_range(kernel, gap, 1));
    source.at[d] = irc_index_div(pool, shifted, interior.items[d] + 1);
  }
  // A fill that stands for the whole result must, like any load, give 0 outside an outer padding.
  bool only_fill = irc_type_count(&irc_operand(l->body, pad, 0)->type) == 0;
  irc_place scalar = {only_fill ? place->guard : IRC_NO_NODE};
  int fill = pad->operand_count > 1 ? irc_lower_value(l, pad->operands[1], &scalar)
                                    : irc_lower_number(kernel, pad->type.dtype, 0);
  return irc_lower_padded(l, pad->operands[0], source, on_element, fill);
}

static irc_place view_place(irc_lowering *l, const irc_instruction *view, const irc_place *place) {
  irc_indices *pool = &l->kernel->indices;
  const irc_type *from = &irc_operand(l->body, view, 0)->type;
  if (view->op == IRC_OP_RESHAPE) {
    return irc_reshape_place(l->kernel, place, &view->type, from);
  }
  if (view->op == IRC_OP_BROADCAST) {
    return irc_broadcast_place(place, &view->type, from);
  }
  irc_place source = {place->guard};
  int sliding = view->type.rank - from->rank;
  for (int d = 0; d < from->rank; d++) {
    int k = d - (from->rank - sliding);
    irc_index at = view->type.dims[d] == 1 ? 0 : place->at[d];
    if (view->op == IRC_OP_TRANSPOSE) {
      source.at[irc_get_ints(view, "perm").items[d]] = at;
    } else if (view->op == IRC_OP_SLICE) {
      source.at[d] = irc_index_affine(pool, at, irc_get_ints(view, "steps").items[d],
                                      irc_slice_start(pool->sizes, view, d, from->dims[d]));
    } else if (k < 0) {
      source.at[d] = at;
    } else {
      irc_index start = irc_index_affine(pool, at, irc_get_ints(view, "strides").items[k], 0);
      source.at[d] = irc_index_add(pool, start, place->at[from->rank + k],
                                   irc_get_ints(view, "dilations").items[k]);
    }
  }
  return source;
}

static int lower_gather(irc_lowering *l, const irc_instruction *gather, const irc_place *place) {
  irc_kernel *kernel = l->kernel;
  const irc_type *table = &irc_operand(l->body, gather, 0)->type;
  int axis = (int)irc_get_int(gather, "axis");
  irc_place index_place = *place;
  irc_place source = *place;
  if (gather->op == IRC_OP_GATHER) {
    int index_rank = irc_operand(l->body, gather, 1)->type.rank;
    index_place = (irc_place){place->guard};
    for (int d = 0; d < index_rank; d++) {
      index_place.at[d] = place->at[axis + d];
    }
    for (int d = axis + 1; d < table->rank; d++) {
      source.at[d] = place->at[d + index_rank - 1];
    }
  }
  int index = irc_lower_value(l, gather->operands[1], &index_place);
  int position = irc_node_position(kernel, index, table->dims[axis], 1);
  source.at[axis] = irc_index_node(&kernel->indices, position, table->dims[axis],
                                   irc_kernel_node(kernel, position)->axes);
  return irc_lower_value(l, gather->operands[0], &source);
}

static int lower_unpack(irc_lowering *l, const irc_instruction *unpack, const irc_place *place) {
  irc_kernel *kernel = l->kernel;
  irc_indices *pool = &kernel->indices;
  int64_t bits = irc_get_int(unpack, "bits");
  int last = unpack->type.rank - 1;
  irc_place byte = *place;
  byte.at[last] = irc_index_div(pool, place->at[last], 8 / bits);
  int field = irc_lower_value(l, unpack->operands[0], &byte);
  if (bits == 8) {
    return irc_lower_cast(kernel, field, unpack->type.dtype);
  }
  irc_index shift = irc_index_affine(pool, irc_index_mod(pool, place->at[last], 8 / bits), bits, 0);
  field =
      irc_lower_binary(kernel, IRC_OP_SHIFT_RIGHT, field, irc_node_index(kernel, IRC_U8, shift));
  field = irc_lower_binary(kernel, IRC_OP_AND, field,
                           irc_lower_number(kernel, IRC_U8, (1 << bits) - 1));
  if (unpack->type.dtype == IRC_U8) {
    return field;
  }
  int sign = 1 << (bits - 1);
  field = irc_lower_binary(kernel, IRC_OP_XOR, field, irc_lower_number(kernel, IRC_U8, sign));
  return irc_lower_binary(kernel, IRC_OP_SUB, irc_lower_cast(kernel, field, IRC_I8),
                          irc_lower_number(kernel, IRC_I8, sign));
}

// A parameter of `dequantize`. One that no place can lie outside of is read with no guard.
static int lower_parameter(irc_lowering *l, const irc_instruction *dequantize, int operand,
                           const irc_place *place) {
  irc_indices *pool = &l->kernel->indices;
  const irc_type *type = &irc_operand(l->body, dequantize, operand)->type;
  int axis = (int)irc_get_int(dequantize, "axis");
  irc_type shape = irc_parameter_shape(type, axis, dequantize->type.rank);
  irc_place block = irc_broadcast_place(place, &dequantize->type, &shape);
  block.at[axis] = irc_index_div(pool, block.at[axis], irc_get_int(dequantize, "block"));
  bool inside = true;
  for (int d = 0; d < shape.rank; d++) {
    inside &= irc_index_is_within(pool, block.at[d], shape.dims[d]);
  }
  block.guard = inside ? IRC_NO_NODE : block.guard;
  block = irc_reshape_place(l->kernel, &block, &shape, type);
  return irc_lower_cast(l->kernel, irc_lower_value(l, dequantize->operands[operand], &block),
                        irc_working_type(dequantize->type.dtype));
}

// targets/kernel/factor.c recognises this form.
static int lower_dequantize(irc_lowering *l, const irc_instruction *dequantize,
                            const irc_place *place) {
  irc_kernel *kernel = l->kernel;
  int value = irc_lower_cast(kernel, irc_lower_value(l, dequantize->operands[0], place),
                             irc_working_type(dequantize->type.dtype));
  if (dequantize->operand_count > 2) {
    value = irc_lower_binary(kernel, IRC_OP_SUB, value, lower_parameter(l, dequantize, 2, place));
  }
  value = irc_lower_binary(kernel, IRC_OP_MUL, value, lower_parameter(l, dequantize, 1, place));
  if (dequantize->operand_count > 3) {
    value = irc_lower_binary(kernel, IRC_OP_ADD, value, lower_parameter(l, dequantize, 3, place));
  }
  return irc_lower_cast(kernel, value, dequantize->type.dtype);
}

static int lower_pointwise(irc_lowering *l, const irc_instruction *op, const irc_place *place) {
  int nodes[3] = {IRC_NO_NODE, IRC_NO_NODE, IRC_NO_NODE};
  for (int i = 0; i < op->operand_count; i++) {
    irc_place source = irc_broadcast_place(place, &op->type, &irc_operand(l->body, op, i)->type);
    nodes[i] = irc_lower_value(l, op->operands[i], &source);
  }
  return irc_node_pointwise(l->kernel, op->op, op->type.dtype, nodes[0], nodes[1], nodes[2]);
}

static int lower_reduction(irc_lowering *l, const irc_instruction *reduce, const irc_place *place) {
  irc_kernel *kernel = l->kernel;
  const irc_type *from = &irc_operand(l->body, reduce, 0)->type;
  irc_op combiner = irc_op_combiner(reduce->op);
  int64_t count = irc_combined_count(l->body, reduce);
  if (count == 0) {
    return irc_node_constant(kernel, from->dtype, irc_op_identity(combiner, from->dtype));
  }
  if (count == 1) {
    irc_place source = irc_reshape_place(kernel, place, &reduce->type, from);
    return irc_lower_value(l, reduce->operands[0], &source);
  }
  // Fusion has seen to it that the place is in the current row.
  irc_place source = irc_reshape_place(kernel, &l->rows_place, l->rows_type, from);
  int input = irc_lower_value(l, reduce->operands[0], &source);
  irc_axes axes = irc_kernel_axes(kernel, false);
  axes &= kernel->kind == IRC_KERNEL_CONTRACTION ? irc_kernel_node(kernel, input)->axes : axes;
  int accumulator = irc_kernel_add_stage(kernel, combiner, input, axes);
  return irc_lower_cast(kernel, accumulator, from->dtype);
}

static int lower_instruction(irc_lowering *l, irc_value value, const irc_place *place) {
  irc_kernel *kernel = l->kernel;
  const irc_instruction *instruction = irc_at(l->body, value);
  irc_op op = instruction->op;
  irc_scalar uniform = {.u = 0};
  if (irc_type_count(&instruction->type) == 0 || irc_constant_uniform(instruction, &uniform)) {
    return irc_node_constant(kernel, instruction->type.dtype, uniform);
  }
  if (op == IRC_OP_PARAM) {
    irc_index offset =
        irc_place_offset(kernel, place, &instruction->type, &l->sites[l->call->operands[value]]);
    return irc_node_load(kernel, value, offset, place->guard);
  }
  if (op == IRC_OP_IOTA) {
    return irc_node_index(kernel, instruction->type.dtype,
                          place->at[irc_get_int(instruction, "axis")]);
  }
  if (op == IRC_OP_SIZE) {
    return irc_node_index(kernel, IRC_I64,
                          irc_index_constant(&kernel->indices, irc_get_int(instruction, "of")));
  }
  if (op == IRC_OP_PAD) {
    return lower_pad(l, instruction, place);
  }
  if (op == IRC_OP_GATHER || op == IRC_OP_GATHER_ELEMENTS) {
    return lower_gather(l, instruction, place);
  }
  if (irc_op_is(op, IRC_TRAIT_DECODES)) {
    return op == IRC_OP_UNPACK ? lower_unpack(l, instruction, place)
                               : lower_dequantize(l, instruction, place);
  }
  if (irc_op_is(op, IRC_TRAIT_POINTWISE)) {
    return lower_pointwise(l, instruction, place);
  }
  if (irc_op_is(op, IRC_TRAIT_REDUCTION)) {
    return lower_reduction(l, instruction, place);
  }
  if (irc_op_is(op, IRC_TRAIT_CONTRACTION)) {
    return irc_lower_contraction(l, instruction, place);
  }
  assert(op == IRC_OP_COPY || irc_op_is(op, IRC_TRAIT_VIEW));
  irc_place source = op == IRC_OP_COPY ? *place : view_place(l, instruction, place);
  return irc_lower_value(l, instruction->operands[0], &source);
}

int irc_lower_value(irc_lowering *l, irc_value value, const irc_place *place) {
  const irc_instruction *instruction = irc_at(l->body, value);
  struct {
    irc_value value;
    irc_place place;
  } key = {value, {IRC_NO_NODE}};
  // An accumulator is made once, however its place is spelt, and again only for swapped columns.
  if (!irc_op_is(instruction->op, IRC_TRAIT_REDUCTION | IRC_TRAIT_CONTRACTION) ||
      irc_combined_count(l->body, instruction) < 2) {
    key.place = irc_broadcast_place(place, &instruction->type, &instruction->type);
    place = &key.place;
  } else if (instruction->op == IRC_OP_CONTRACT) {
    key.place.at[0] = (irc_index)irc_first_element(l->kernel, place, &instruction->type);
  }
  int node = irc_table_find(&l->lowered, &key, sizeof key);
  if (node < 0) {
    node = lower_instruction(l, value, place);
    irc_table_put(&l->lowered, &key, sizeof key, node);
  }
  return node;
}
