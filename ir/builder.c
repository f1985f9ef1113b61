// Building instructions.
#include "ir/builder.h"

#include "ir/attributes.h"
#include "ir/typing/typing.h"
#include "runtime/base/limits.h"

#include <assert.h>
#include <string.h>

// Takes an instruction whose attributes are already in the function's arena.
static irc_value append(irc_builder *b, const irc_instruction *instruction) {
  irc_function *function = b->function;
  if (function->instructions.count >= IRC_MAX_INSTRUCTIONS) {
    irc_fail(b->diag, IRC_BAD_INPUT, "the program is past the limit of %d instructions",
             IRC_MAX_INSTRUCTIONS);
    return IRC_NO_VALUE;
  }
  irc_instruction *copy = irc_arena_copy(&function->arena, instruction, sizeof *instruction);
  copy->operands = irc_arena_copy(&function->arena, instruction->operands,
                                  (size_t)instruction->operand_count * sizeof(irc_value));
  IRC_PUSH(function->instructions, copy);
  return function->instructions.count - 1;
}

static bool can_build(irc_builder *b, const irc_instruction *instruction) {
  for (int i = 0; i < instruction->operand_count; i++) {
    irc_value operand = instruction->operands[i];
    if (operand < 0 || operand >= b->function->instructions.count ||
        irc_at(b->function, operand)->result_count == 0) {
      return irc_fail(b->diag, IRC_BAD_INPUT, "%s: operand %d is missing",
                      irc_op_name(instruction->op), i + 1);
    }
  }
  return !irc_failed(b->diag);
}

static irc_value build(irc_builder *b, irc_instruction instruction) {
  instruction.origin = b->origin;
  instruction.line = b->line;
  instruction.column = b->column;
  instruction.offset = -1;
  if (!can_build(b, &instruction) ||
      !irc_infer(b->module, b->function, &instruction, &b->function->arena, b->diag)) {
    return IRC_NO_VALUE;
  }
  return append(b, &instruction);
}

irc_value irc_emit(irc_builder *b, irc_op op, const irc_value *operands, int operand_count,
                   const irc_attr *attrs, int attr_count) {
  irc_value first =
      build(b, (irc_instruction){op, {0}, operands, operand_count, attrs, attr_count});
  for (int i = 1; first != IRC_NO_VALUE && i < irc_at(b->function, first)->result_count; i++) {
    irc_type type = irc_result_type(b->module, irc_at(b->function, first), i);
    if (build(b, (irc_instruction){IRC_OP_RESULT, type, &first, 1}) == IRC_NO_VALUE) {
      return IRC_NO_VALUE;
    }
  }
  return first;
}

irc_value irc_emit_leaf(irc_builder *b, irc_op op, const irc_type *type, const irc_attr *attrs,
                        int attr_count) {
  return build(b, (irc_instruction){op, *type, .attrs = attrs, .attr_count = attr_count});
}

irc_value irc_clone(irc_builder *b, const irc_instruction *instruction, const irc_value *operands) {
  irc_instruction copy = *instruction;
  copy.operands = operands;
  if (!can_build(b, &copy)) {
    return IRC_NO_VALUE;
  }
  irc_attr *attrs = IRC_ARENA_NEW(&b->function->arena, irc_attr, copy.attr_count);
  for (int i = 0; i < copy.attr_count; i++) {
    attrs[i] = irc_attr_copy(&b->function->arena, &copy.attrs[i]);
  }
  copy.attrs = attrs;
  return append(b, &copy);
}

const irc_type *irc_type_of(const irc_builder *b, irc_value value) {
  static const irc_type none = {IRC_F32};
  return value == IRC_NO_VALUE ? &none : &irc_at(b->function, value)->type;
}

void irc_set_name(irc_builder *b, irc_value value, const char *name) {
  if (value != IRC_NO_VALUE) {
    irc_at(b->function, value)->name = name ? irc_arena_string(&b->module->arena, name) : NULL;
  }
}

irc_value irc_param(irc_builder *b, const char *name, const irc_type *type) {
  assert(b->function->param_count == b->function->instructions.count);
  irc_value value = irc_emit_leaf(b, IRC_OP_PARAM, type, IRC_NO_ATTRS);
  b->function->param_count = b->function->instructions.count;
  irc_set_name(b, value, name);
  return value;
}

void irc_return(irc_builder *b, irc_value value, const char *name) {
  if (value == IRC_NO_VALUE) {
    irc_fail(b->diag, IRC_BAD_INPUT, "an output is missing");
    return;
  }
  const char *kept = name ? irc_arena_string(&b->module->arena, name) : NULL;
  IRC_PUSH(b->function->outputs, (irc_output){value, kept});
}

irc_value irc_read_state(irc_builder *b, int state) {
  irc_value value = irc_emit(b, IRC_OP_STATE, NULL, 0, IRC_ATTRS(irc_int_attr("state", state)));
  if (value != IRC_NO_VALUE) {
    // Like a parameter, it is no work of any source instruction.
    irc_at(b->function, value)->origin = 0;
    irc_at(b->function, value)->name = b->module->states.items[state].name;
  }
  return value;
}

void irc_store_state(irc_builder *b, int state, irc_value value) {
  irc_emit(b, IRC_OP_STORE, &value, 1, IRC_ATTRS(irc_int_attr("state", state)));
}

static irc_value with_data(irc_builder *b, irc_value value, const void *data) {
  if (value != IRC_NO_VALUE) {
    irc_at(b->function, value)->data = data ? data : "";
    irc_at(b->function, value)->written_out = true;
  }
  return value;
}

irc_value irc_const(irc_builder *b, const irc_tensor *tensor) {
  irc_value value =
      with_data(b, irc_emit_leaf(b, IRC_OP_CONST, &tensor->type, IRC_NO_ATTRS), tensor->data);
  if (value != IRC_NO_VALUE && irc_type_count(&tensor->type) > 0) {
    const char *bytes = tensor->data;
    size_t size = (size_t)irc_dtype_size(tensor->type.dtype);
    irc_at(b->function, value)->splat =
        memcmp(bytes, bytes + size, irc_type_bytes(&tensor->type) - size) == 0;
  }
  return value;
}

irc_value irc_splat(irc_builder *b, const irc_type *type, irc_scalar value) {
  if (irc_type_varies(type)) {
    return irc_broadcast(b, irc_splat(b, &(irc_type){type->dtype}, value), type->dims, type->rank);
  }
  void *element = irc_arena_allocate(&b->module->arena, sizeof value);
  irc_scalar_store(type->dtype, element, 0, value);
  irc_value splat = with_data(b, irc_emit_leaf(b, IRC_OP_CONST, type, IRC_NO_ATTRS), element);
  if (splat != IRC_NO_VALUE) {
    irc_at(b->function, splat)->splat = irc_type_count(type) > 0;
    irc_at(b->function, splat)->written_out = irc_type_count(type) <= 1;
  }
  return splat;
}

irc_value irc_number(irc_builder *b, irc_dtype dtype, double value) {
  return irc_splat(b, &(irc_type){dtype}, irc_scalar_from_double(dtype, value));
}

irc_value irc_const_ints(irc_builder *b, const int64_t *items, int count) {
  const void *data = irc_arena_copy(&b->module->arena, items, (size_t)count * sizeof *items);
  return irc_const(b, &(irc_tensor){{IRC_I64, 1, {count}}, data});
}

irc_value irc_random(irc_builder *b, const irc_type *type, int64_t seed, double scale) {
  return irc_emit_leaf(b, IRC_OP_RANDOM, type,
                       IRC_ATTRS(irc_int_attr("seed", seed), irc_float_attr("scale", scale)));
}

irc_value irc_load(irc_builder *b, const irc_tensor *tensor, const char *file, const char *key) {
  irc_value value =
      irc_emit_leaf(b, IRC_OP_LOAD, &tensor->type,
                    IRC_ATTRS(irc_string_attr("file", file), irc_string_attr("key", key)));
  return with_data(b, value, tensor->data);
}

irc_value irc_iota(irc_builder *b, const irc_type *type, int axis) {
  return irc_emit_leaf(b, IRC_OP_IOTA, type, IRC_ATTRS(irc_int_attr("axis", axis)));
}

irc_value irc_size_value(irc_builder *b, int64_t size) {
  return irc_size_number(b, IRC_I64, size);
}

irc_value irc_size_number(irc_builder *b, irc_dtype dtype, int64_t size) {
  if (!irc_varies(size)) {
    return irc_splat(b, &(irc_type){dtype},
                     irc_scalar_cast((irc_scalar){.i = size}, IRC_I64, dtype));
  }
  return irc_cast(b, irc_emit(b, IRC_OP_SIZE, NULL, 0, IRC_ATTRS(irc_int_attr("of", size))), dtype);
}

void irc_set_dim(irc_builder *b, int64_t dim, irc_value value) {
  irc_emit(b, IRC_OP_SET_DIM, IRC_OPERANDS(irc_cast(b, value, IRC_I64)),
           IRC_ATTRS(irc_int_attr("dim", dim)));
}

irc_value irc_unary(irc_builder *b, irc_op op, irc_value x) {
  return irc_emit(b, op, &x, 1, IRC_NO_ATTRS);
}

irc_value irc_binary(irc_builder *b, irc_op op, irc_value x, irc_value y) {
  return irc_emit(b, op, IRC_OPERANDS(x, y), IRC_NO_ATTRS);
}

irc_value irc_binary_number(irc_builder *b, irc_op op, irc_value x, double number) {
  return irc_binary(b, op, x, irc_number(b, irc_type_of(b, x)->dtype, number));
}

irc_value irc_where(irc_builder *b, irc_value condition, irc_value x, irc_value y) {
  return irc_emit(b, IRC_OP_WHERE, IRC_OPERANDS(condition, x, y), IRC_NO_ATTRS);
}

irc_value irc_cast(irc_builder *b, irc_value x, irc_dtype to) {
  if (irc_type_of(b, x)->dtype == to) {
    return x;
  }
  return irc_emit(b, IRC_OP_CAST, &x, 1, IRC_ATTRS(irc_int_attr("to", to)));
}

static irc_value change_shape(irc_builder *b, irc_op op, irc_value x, const int64_t *shape,
                              int rank) {
  const irc_type *type = irc_type_of(b, x);
  bool same = rank == type->rank;
  for (int d = 0; same && d < rank; d++) {
    same = shape[d] == type->dims[d];
  }
  return same ? x : irc_emit(b, op, &x, 1, IRC_ATTRS(irc_ints_attr("shape", shape, rank)));
}

irc_value irc_reshape(irc_builder *b, irc_value x, const int64_t *shape, int rank) {
  return change_shape(b, IRC_OP_RESHAPE, x, shape, rank);
}

irc_value irc_broadcast(irc_builder *b, irc_value x, const int64_t *shape, int rank) {
  return change_shape(b, IRC_OP_BROADCAST, x, shape, rank);
}

irc_value irc_transpose(irc_builder *b, irc_value x, const int64_t *perm, int rank) {
  bool same = rank == irc_type_of(b, x)->rank;
  for (int d = 0; same && d < rank; d++) {
    same = perm[d] == d;
  }
  return same ? x
              : irc_emit(b, IRC_OP_TRANSPOSE, &x, 1, IRC_ATTRS(irc_ints_attr("perm", perm, rank)));
}

irc_value irc_slice_axis(irc_builder *b, irc_value x, int axis, int64_t start, int64_t end,
                         int64_t step) {
  const irc_type *type = irc_type_of(b, x);
  if (axis >= -type->rank && axis < type->rank && start == 0 && step == 1 &&
      irc_size_at_most(b->module->sizes, type->dims[axis < 0 ? axis + type->rank : axis], end)) {
    return x;
  }
  return irc_emit(b, IRC_OP_SLICE, &x, 1,
                  IRC_ATTRS(irc_ints_attr("starts", &start, 1), irc_ints_attr("ends", &end, 1),
                            irc_ints_attr("axes", IRC_INTS(axis)),
                            irc_ints_attr("steps", &step, 1)));
}

irc_value irc_reduce(irc_builder *b, irc_op op, irc_value x, const int64_t *axes, int count,
                     bool keep_dims) {
  if (count == 0) {
    return x;
  }
  return irc_emit(
      b, op, &x, 1,
      IRC_ATTRS(irc_ints_attr("axes", axes, count), irc_int_attr("keep_dims", keep_dims)));
}

irc_value irc_concat(irc_builder *b, const irc_value *parts, int count, int axis) {
  return irc_emit(b, IRC_OP_CONCAT, parts, count, IRC_ATTRS(irc_int_attr("axis", axis)));
}

irc_value irc_gather(irc_builder *b, irc_value x, irc_value indices, int axis) {
  return irc_emit(b, IRC_OP_GATHER, IRC_OPERANDS(x, indices),
                  IRC_ATTRS(irc_int_attr("axis", axis)));
}

irc_value irc_update_slice(irc_builder *b, irc_value x, irc_value update, irc_value start,
                           int axis) {
  return irc_emit(b, IRC_OP_UPDATE_SLICE, IRC_OPERANDS(x, update, start),
                  IRC_ATTRS(irc_int_attr("axis", axis)));
}
