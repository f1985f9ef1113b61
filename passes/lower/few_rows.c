// Finding products of few rows, and what can be computed at their start.
#include "passes/lower/few_rows.h"

#include "ir/interpreter/walk.h"
#include "passes/support/match.h"
#include "passes/support/rewrite.h"

enum {
  MOST_ROWS = 3,
  SHORTEST_SIDE = 32, // of the weights; a smaller product has too few threads to share its rows
  // Every few columns repeat the prologue. Past these, that costs more than its own launch would.
  MOST_COLUMNS = 32768,
  DEEPEST = 16384,
  MOST_REDUCTIONS = 2, // one after another: a layer norm's
};

static int64_t last_extent(const irc_type *type) {
  return type->rank > 0 ? type->dims[type->rank - 1] : 1;
}

static irc_few_rows describe(const irc_function *function, const irc_instruction *contract) {
  const irc_instruction *left = irc_operand(function, contract, 0);
  irc_ints labels = irc_get_ints(contract, "lhs");
  irc_ints result = irc_get_ints(contract, "result");
  irc_few_rows found = {.depth = last_extent(&left->type)};
  if (irc_instruction_varies(function, contract) || found.depth < SHORTEST_SIDE ||
      found.depth > DEEPEST || found.depth % 4 != 0 ||
      (contract->type.dtype != IRC_F32 && !irc_is_half(contract->type.dtype)) ||
      irc_op_is(irc_at(function, irc_view_source(function, contract->operands[0]))->op,
                IRC_TRAIT_DECODES)) {
    return (irc_few_rows){0};
  }
  found.rows = irc_type_count(&left->type) / found.depth;
  int64_t columns = irc_type_count(&irc_operand(function, contract, 1)->type) / found.depth;
  bool fits = found.rows > 0 && found.rows <= MOST_ROWS && columns >= SHORTEST_SIDE &&
              irc_type_count(&contract->type) == found.rows * columns;
  for (int d = 0; d < labels.count; d++) {
    bool summed = irc_label_position(result, labels.items[d]) < 0;
    bool shared = irc_label_position(irc_get_ints(contract, "rhs"), labels.items[d]) >= 0;
    fits &= summed == shared && summed == (d == labels.count - 1);
  }
  return fits ? found : (irc_few_rows){0};
}

irc_few_rows *irc_find_few_rows(const irc_function *function) {
  irc_few_rows *products = IRC_NEW(irc_few_rows, function->instructions.count);
  bool *constant = irc_find_compact_weights(function);
  for (irc_value v = 0; v < function->instructions.count; v++) {
    const irc_instruction *instruction = irc_at(function, v);
    irc_op op = instruction->op;
    constant[v] |=
        irc_op_is(op, IRC_TRAIT_CONSTANT) ||
        ((irc_is_plain_view(op) || op == IRC_OP_CAST) && constant[instruction->operands[0]]);
    if (op == IRC_OP_CONTRACT && constant[instruction->operands[1]]) {
      products[v] = describe(function, instruction);
    }
  }
  free(constant);
  return products;
}

static bool keeps_order(const irc_instruction *transpose) {
  irc_ints perm = irc_get_ints(transpose, "perm");
  int64_t last = -1;
  for (int d = 0; d < perm.count; d++) {
    if (transpose->type.dims[d] != 1 && perm.items[d] < last) {
      return false;
    }
    last = transpose->type.dims[d] != 1 ? perm.items[d] : last;
  }
  return true;
}

// Whether a slice only reverses an axis of two, and so swaps neighbouring columns or whole vectors.
static bool swaps_columns(const irc_function *function, const irc_instruction *slice,
                          int64_t columns) {
  const irc_type *type = &slice->type;
  int64_t distance = 0;
  for (int d = 0; d < type->rank; d++) {
    if (type->dims[d] > 1 && irc_get_ints(slice, "steps").items[d] < 0) {
      distance = distance == 0 && type->dims[d] == 2 ? irc_stride(type, d) : -1;
    }
  }
  return irc_same_shape(type, &irc_operand(function, slice, 0)->type) && distance > 0 &&
         (distance == 1 || distance % 4 == 0) && columns % (2 * distance) == 0;
}

// The product that a value is, apart from reshapes and pointwise ops with constants, if just one
// other instruction reads any of those steps. Otherwise IRC_NO_VALUE.
static irc_value product_under(const irc_function *function, const irc_few_rows *products,
                               const int *uses, irc_value value) {
  int others = uses[value] - 1;
  while (products[value].rows == 0) {
    const irc_instruction *step = irc_at(function, value);
    bool passes = irc_op_is(step->op, IRC_TRAIT_POINTWISE) || step->op == IRC_OP_RESHAPE;
    int varying = 0;
    for (int i = 0; passes && i < step->operand_count; i++) {
      irc_value source = irc_view_source(function, step->operands[i]);
      if (!irc_op_is(irc_at(function, source)->op, IRC_TRAIT_CONSTANT)) {
        value = step->operands[i];
        varying++;
      }
    }
    if (varying != 1 ||
        irc_type_count(&irc_at(function, value)->type) != irc_type_count(&step->type)) {
      return IRC_NO_VALUE;
    }
    others += uses[value] - 1;
  }
  return others == 1 ? value : IRC_NO_VALUE;
}

bool *irc_find_epilogue_views(const irc_function *function, irc_few_rows *products) {
  bool *views = IRC_NEW(bool, function->instructions.count);
  bool *follows = IRC_NEW(bool, function->instructions.count);
  int *uses = irc_count_uses(function);
  for (irc_value v = 0; v < function->instructions.count; v++) {
    const irc_instruction *view = irc_at(function, v);
    follows[v] = products[v].rows > 0;
    for (int i = 0; i < view->operand_count; i++) {
      follows[v] |=
          follows[view->operands[i]] && irc_op_is(view->op, IRC_TRAIT_POINTWISE | IRC_TRAIT_VIEW);
    }
    views[v] = follows[v] && view->op == IRC_OP_TRANSPOSE && keeps_order(view);
    irc_value product = follows[v] && view->op == IRC_OP_SLICE
                            ? product_under(function, products, uses, view->operands[0])
                            : IRC_NO_VALUE;
    if (product != IRC_NO_VALUE) {
      views[v] =
          swaps_columns(function, view, irc_type_count(&view->type) / products[product].rows);
      products[product].is_swapped |= views[v];
    }
  }
  free(uses);
  free(follows);
  return views;
}

bool irc_products_are_alike(const irc_function *function, const irc_instruction *a,
                            const irc_instruction *b) {
  return a->operands[0] == b->operands[0] && irc_same_type(&a->type, &b->type) &&
         irc_same_labels(a, b) &&
         irc_same_shape(&irc_operand(function, a, 1)->type, &irc_operand(function, b, 1)->type);
}

// What all of a value's users have in common.
typedef struct {
  enum { UNUSED, FOR_PRODUCTS, FOR_OTHERS } purpose;
  irc_few_rows shape;
  int reductions; // the most between it and a product
} demand;

static void add_demand(demand *d, demand next) {
  if (d->purpose == UNUSED) {
    *d = next;
  } else if (next.purpose == FOR_OTHERS || d->shape.rows != next.shape.rows ||
             d->shape.depth != next.shape.depth) {
    d->purpose = FOR_OTHERS;
  }
  d->reductions = (int)irc_max(d->reductions, next.reductions);
}

static bool has_whole_rows(const irc_type *type, irc_few_rows shape) {
  return irc_type_count(type) == shape.rows * shape.depth && last_extent(type) == shape.depth;
}

// Whether each element comes from its own row alone.
static bool stays_in_row(const irc_function *function, const irc_instruction *instruction,
                         irc_few_rows shape) {
  const irc_type *type = &instruction->type;
  if (irc_instruction_varies(function, instruction)) {
    return false;
  }
  if (irc_op_is(instruction->op, IRC_TRAIT_REDUCTION)) {
    const irc_type *elements = &irc_operand(function, instruction, 0)->type;
    return has_whole_rows(elements, shape) && irc_type_count(type) == shape.rows;
  }
  return (irc_op_is(instruction->op, IRC_TRAIT_POINTWISE) || instruction->op == IRC_OP_RESHAPE ||
          instruction->op == IRC_OP_BROADCAST) &&
         (has_whole_rows(type, shape) || irc_type_count(type) == shape.rows);
}

static demand *find_demands(const irc_function *function, const irc_few_rows *products,
                            const bool *kept) {
  demand *demands = IRC_NEW(demand, function->instructions.count);
  for (irc_value v = function->instructions.count - 1; v >= 0; v--) {
    const irc_instruction *instruction = irc_at(function, v);
    demand *own = &demands[v];
    own->reductions += irc_op_is(instruction->op, IRC_TRAIT_REDUCTION);
    if (own->purpose != FOR_PRODUCTS || kept[v] || own->reductions > MOST_REDUCTIONS ||
        !stays_in_row(function, instruction, own->shape)) {
      own->purpose = FOR_OTHERS;
    }
    bool takes_prologue = products[v].rows > 0 &&
                          irc_type_count(&instruction->type) <= products[v].rows * MOST_COLUMNS;
    for (int i = 0; i < instruction->operand_count; i++) {
      add_demand(&demands[instruction->operands[i]],
                 takes_prologue && i == 0 ? (demand){FOR_PRODUCTS, products[v]} : *own);
    }
  }
  return demands;
}

void irc_mark_prologues(const irc_function *function, const irc_few_rows *products,
                        const bool *kept, bool *marks) {
  demand *demands = find_demands(function, products, kept);
  int *uses = irc_count_uses(function);
  for (irc_value v = 0; v < function->instructions.count; v++) {
    const irc_instruction *instruction = irc_at(function, v);
    if (demands[v].purpose != FOR_PRODUCTS) {
      continue;
    }
    marks[v] = irc_op_is(instruction->op, IRC_TRAIT_REDUCTION);
    for (int i = 0; i < instruction->operand_count; i++) {
      irc_value operand = instruction->operands[i];
      // What is only reduced, such as a square, goes along with its reduction.
      marks[operand] |= irc_op_is(instruction->op, IRC_TRAIT_REDUCTION) && uses[operand] == 1 &&
                        demands[operand].purpose == FOR_PRODUCTS;
      marks[v] |= marks[operand];
    }
  }
  free(uses);
  free(demands);
}
