// Deciding how to make up each input: indices stay in range, and masks let everything through.
#include "passes/pass.h"

#include "ir/attention.h"

#include <string.h>

enum { MOST_FACTORS = 4 }; // a larger input is data, and no list of settings

typedef struct {
  bool is_score;     // comes from a contraction, element by element
  bool is_maximised; // goes, element by element, to the maximum that starts a softmax
  bool is_mask;
  bool decides_extent;
  bool is_factor; // of such a value, as a speed is
  int64_t length; // of the positions that it is a limit for, in such a value; or 0
  int64_t limit;  // as irc_fill's
  int64_t rows;   // of the shortest table that all its elements index as they are, or 0
} role;

// Whether the operand's elements reach the result as they are, but for their type.
static bool passes_through(const irc_instruction *instruction, int position) {
  irc_op op = instruction->op;
  if (op == IRC_OP_WHERE) {
    return position > 0;
  }
  if (op == IRC_OP_GATHER || op == IRC_OP_GATHER_ELEMENTS) {
    return position == 0;
  }
  return op == IRC_OP_CAST || op == IRC_OP_CONCAT ||
         irc_op_is(op, IRC_TRAIT_VIEW | IRC_TRAIT_OPAQUE);
}

static bool is_elementwise(const irc_instruction *instruction, int position) {
  return irc_op_is(instruction->op, IRC_TRAIT_POINTWISE) || passes_through(instruction, position);
}

// The limit on an operand that keeps `limit` on the sum or product of it and a constant.
static int64_t limit_before_arithmetic(const irc_function *function,
                                       const irc_instruction *instruction, int position,
                                       int64_t limit) {
  const irc_instruction *other = irc_operand(function, instruction, 1 - position);
  irc_scalar value;
  if (limit == 0 || !irc_constant_uniform(other, &value)) {
    return limit;
  }
  double amount = irc_scalar_to_double(other->type.dtype, value);
  if (!(amount >= 1 && amount < (double)limit)) {
    return limit;
  }
  return instruction->op == IRC_OP_ADD ? limit - (int64_t)amount
                                       : irc_ceil_div(limit, (int64_t)amount);
}

static int64_t operand_limit(const irc_function *function, const irc_instruction *instruction,
                             int position, int64_t limit) {
  irc_op op = instruction->op;
  if (position == 1 &&
      (op == IRC_OP_GATHER || op == IRC_OP_GATHER_ELEMENTS || op == IRC_OP_SCATTER)) {
    return irc_size_bound(
        irc_operand(function, instruction, 0)->type.dims[irc_get_int(instruction, "axis")]);
  }
  if (position == 2 && op == IRC_OP_UPDATE_SLICE) {
    int64_t axis = irc_get_int(instruction, "axis");
    return irc_size_bound(instruction->type.dims[axis]) -
           irc_size_bound(irc_operand(function, instruction, 1)->type.dims[axis]) + 1;
  }
  if (op == IRC_OP_ATTENTION && position > 0 &&
      position == irc_attention_offset(function, instruction)) {
    const irc_type *keys = &irc_operand(function, instruction, 1)->type;
    int64_t queries = instruction->type.dims[instruction->type.rank - 2];
    return irc_max(irc_size_bound(keys->dims[keys->rank - 2]) - irc_size_bound(queries), 0) + 1;
  }
  if (op == IRC_OP_ADD || op == IRC_OP_MUL) {
    return limit_before_arithmetic(function, instruction, position, limit);
  }
  return passes_through(instruction, position) ? limit : 0;
}

static int64_t rows_indexed(const irc_function *function, const irc_instruction *instruction,
                            int position, int64_t rows) {
  irc_op op = instruction->op;
  if (op == IRC_OP_GATHER && position == 1) {
    bool fixed = !irc_type_varies(&irc_operand(function, instruction, 0)->type);
    return fixed ? operand_limit(function, instruction, position, 0) : 0;
  }
  bool widens = op == IRC_OP_CAST && instruction->type.dtype == IRC_I64 &&
                irc_is_integer(irc_operand(function, instruction, 0)->type.dtype);
  return widens || op == IRC_OP_RESHAPE || op == IRC_OP_TRANSPOSE || op == IRC_OP_BROADCAST ? rows
                                                                                            : 0;
}

static void tighten(int64_t *limit, int64_t other) {
  if (other > 0 && (*limit == 0 || other < *limit)) {
    *limit = other;
  }
}

static void find_scores(const irc_function *function, role *roles) {
  for (irc_value v = 0; v < function->instructions.count; v++) {
    const irc_instruction *instruction = irc_at(function, v);
    roles[v].is_score = instruction->op == IRC_OP_CONTRACT;
    for (int i = 0; i < instruction->operand_count; i++) {
      roles[v].is_score |=
          is_elementwise(instruction, i) && roles[instruction->operands[i]].is_score;
    }
  }
}

static int64_t count_of_positions(const irc_function *function, const irc_instruction *x) {
  while (x->op == IRC_OP_CAST || x->op == IRC_OP_RESHAPE || x->op == IRC_OP_BROADCAST) {
    x = irc_operand(function, x, 0);
  }
  return x->op == IRC_OP_IOTA ? irc_size_bound(x->type.dims[irc_get_int(x, "axis")]) : 0;
}

static void pass_extent_back(const irc_function *function, const irc_instruction *instruction,
                             int position, role user, role *operand) {
  irc_op op = instruction->op;
  operand->decides_extent |= user.decides_extent || op == IRC_OP_SET_DIM;
  operand->is_factor |= user.decides_extent && (op == IRC_OP_MUL || op == IRC_OP_DIV);
  if (user.decides_extent && op == (position == 1 ? IRC_OP_LESS : IRC_OP_GREATER)) {
    operand->length =
        count_of_positions(function, irc_operand(function, instruction, 1 - position));
  }
  if (passes_through(instruction, position)) {
    operand->is_factor |= user.is_factor;
    operand->length = irc_max(operand->length, user.length);
  }
}

static void pass_roles_back(const irc_function *function, irc_value v, role *roles) {
  const irc_instruction *instruction = irc_at(function, v);
  role user = roles[v];
  for (int i = 0; i < instruction->operand_count; i++) {
    role *operand = &roles[instruction->operands[i]];
    tighten(&operand->limit, operand_limit(function, instruction, i, user.limit));
    tighten(&operand->rows, rows_indexed(function, instruction, i, user.rows));
    pass_extent_back(function, instruction, i, user, operand);
    operand->is_maximised |= instruction->op == IRC_OP_REDUCE_MAX;
    operand->is_mask |=
        instruction->op == IRC_OP_ATTENTION && i == 3 && irc_attention_mask(function, instruction);
    if (is_elementwise(instruction, i)) {
      operand->is_maximised |= user.is_maximised;
      operand->is_mask |=
          user.is_mask || (user.is_maximised && user.is_score && !operand->is_score);
    }
  }
}

static role *find_roles(const irc_module *module, const irc_function *function);

static void take_roles_in_bodies(const irc_module *module, const irc_instruction *control,
                                 role *roles) {
  for (int which = 0; which < irc_body_count(control); which++) {
    role *inner = find_roles(module, irc_nth_body(module, control, which));
    for (int i = 1; i < control->operand_count; i++) {
      role *operand = &roles[control->operands[i]];
      tighten(&operand->limit, inner[i - 1].limit);
      operand->is_mask |= inner[i - 1].is_mask;
    }
    free(inner);
  }
}

static role *find_roles(const irc_module *module, const irc_function *function) {
  role *roles = IRC_NEW(role, function->instructions.count);
  find_scores(function, roles);
  for (irc_value v = function->instructions.count - 1; v >= function->param_count; v--) {
    pass_roles_back(function, v, roles);
    if (irc_owns_bodies(module, irc_at(function, v))) {
      take_roles_in_bodies(module, irc_at(function, v), roles);
    }
  }
  return roles;
}

void irc_infer_fills(const irc_module *module, const irc_function *function, irc_fill *fills) {
  role *roles = find_roles(module, function);
  for (irc_value v = 0; v < function->param_count; v++) {
    const irc_instruction *param = irc_at(function, v);
    bool named_mask = param->name != NULL && strcasestr(param->name, "mask") != NULL;
    bool used_as_mask = roles[v].is_mask && !irc_is_float(param->type.dtype) && roles[v].limit == 0;
    fills[v] =
        (irc_fill){named_mask || used_as_mask ? IRC_FILL_ONES : IRC_FILL_RANDOM, roles[v].limit};
    if (irc_is_integer(param->type.dtype) && roles[v].length > 0 && roles[v].limit == 0) {
      fills[v] = (irc_fill){IRC_FILL_LIMIT, roles[v].length};
    } else if (irc_is_float(param->type.dtype) && roles[v].is_factor &&
               !irc_type_varies(&param->type) && irc_type_count(&param->type) <= MOST_FACTORS) {
      fills[v].kind = IRC_FILL_ONES;
    } else if (fills[v].kind == IRC_FILL_RANDOM && roles[v].rows > 0 &&
               roles[v].rows == roles[v].limit) {
      fills[v].kind = IRC_FILL_INDICES;
    }
  }
  free(roles);
}
