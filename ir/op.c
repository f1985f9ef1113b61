// Ops' names and traits.
#include "ir/op.h"

#include <assert.h>
#include <string.h>

enum {
  INTERNAL = IRC_TRAIT_INTERNAL,
  LOWERED = IRC_TRAIT_LOWERED,
  CONSTANT = IRC_TRAIT_CONSTANT,
  POINTWISE = IRC_TRAIT_POINTWISE,
  COMMUTATIVE = IRC_TRAIT_COMMUTATIVE,
  COSTLY = IRC_TRAIT_COSTLY,
  VIEW = IRC_TRAIT_VIEW,
  REDUCTION = IRC_TRAIT_REDUCTION,
  CONTRACTION = IRC_TRAIT_CONTRACTION,
  SEQUENTIAL = IRC_TRAIT_SEQUENTIAL,
  COMPOSITE = IRC_TRAIT_COMPOSITE,
  OPAQUE = IRC_TRAIT_OPAQUE,
  EFFECT = IRC_TRAIT_EFFECT,
  NO_RESULT = IRC_TRAIT_NO_RESULT,
  DECODES = IRC_TRAIT_DECODES,
  CONTROL = IRC_TRAIT_CONTROL,
};

static const struct {
  const char *name;
  unsigned traits;
} ops[IRC_OP_COUNT] = {
#define IRC_OP(id, name, fewest, most, traits, ...) {name, traits},
#include "ir/ops.def"
#undef IRC_OP
};

const char *irc_op_name(irc_op op) {
  return ops[op].name;
}

bool irc_op_find(const char *name, irc_op *op) {
  for (int i = 0; i < IRC_OP_COUNT; i++) {
    if (ops[i].name[0] == name[0] && strcmp(ops[i].name, name) == 0) {
      *op = (irc_op)i;
      return !irc_op_is(*op, IRC_TRAIT_INTERNAL);
    }
  }
  return false;
}

bool irc_op_is(irc_op op, unsigned traits) {
  return (ops[op].traits & traits) != 0;
}

irc_op irc_op_combiner(irc_op op) {
  if (op == IRC_OP_REDUCE_PROD || op == IRC_OP_CUMPROD) {
    return IRC_OP_MUL;
  }
  if (op == IRC_OP_REDUCE_MIN || op == IRC_OP_REDUCE_MAX) {
    return op == IRC_OP_REDUCE_MIN ? IRC_OP_MIN : IRC_OP_MAX;
  }
  assert(op == IRC_OP_REDUCE_SUM || op == IRC_OP_CUMSUM || irc_op_is(op, IRC_TRAIT_CONTRACTION));
  return IRC_OP_ADD;
}

irc_scalar irc_op_identity(irc_op combiner, irc_dtype dtype) {
  if (combiner == IRC_OP_MIN || combiner == IRC_OP_MAX) {
    return combiner == IRC_OP_MIN ? irc_scalar_highest(dtype) : irc_scalar_lowest(dtype);
  }
  assert(combiner == IRC_OP_ADD || combiner == IRC_OP_MUL);
  return irc_scalar_from_double(dtype, combiner == IRC_OP_MUL);
}

irc_type irc_parameter_shape(const irc_type *parameter, int axis, int rank) {
  if (parameter->rank > rank) {
    return *parameter;
  }
  irc_type shape = {parameter->dtype, rank};
  int first = parameter->rank == 1 ? axis : rank - parameter->rank;
  for (int d = 0; d < rank; d++) {
    shape.dims[d] = d >= first && d < first + parameter->rank ? parameter->dims[d - first] : 1;
  }
  return shape;
}
