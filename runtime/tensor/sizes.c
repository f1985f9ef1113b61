// The table of sizes: its handles, its values in a run, and its text.
#include "runtime/tensor/sizes.h"

#include "runtime/base/printable.h"
#include "runtime/tensor/tensor.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define LARGEST (INT64_C(1) << 62)

void irc_sizes_free(irc_sizes *sizes) {
  free(sizes->nodes.items);
  irc_table_free(&sizes->ids);
  irc_arena_free(&sizes->names);
}

// The bound is at least 2, so that a count of 1 or 0 is one that every run has.
static int64_t handle_of(int position, int64_t high) {
  int64_t bound = irc_min(irc_max(high, 2), (INT64_C(1) << IRC_SIZE_BOUND_BITS) - 1);
  return ((((int64_t)IRC_SIZE_TAG << IRC_SIZE_POSITION_BITS) + position) << IRC_SIZE_BOUND_BITS) +
         bound;
}

int64_t irc_sizes_handle(const irc_sizes *sizes, int position) {
  return handle_of(position, sizes->nodes.items[position].high);
}

int64_t irc_sizes_add(irc_sizes *sizes, irc_size_node node) {
  int position = sizes->nodes.count;
  if (position == (1 << IRC_SIZE_POSITION_BITS) - 1) {
    sizes->full = true;
  } else {
    node.name = node.name ? irc_arena_string(&sizes->names, node.name) : NULL;
    IRC_PUSH(sizes->nodes, node);
  }
  return handle_of(position, node.high);
}

void irc_sizes_catch_up(irc_sizes *to, const irc_sizes *from) {
  for (int i = to->nodes.count; i < from->nodes.count; i++) {
    irc_sizes_add(to, from->nodes.items[i]);
  }
}

int64_t irc_sizes_find(const irc_sizes *sizes, const char *name) {
  for (int i = 0; i < sizes->nodes.count; i++) {
    const irc_size_node *node = &sizes->nodes.items[i];
    if (node->op == IRC_SIZE_DIM && strcmp(node->name, name) == 0) {
      return irc_sizes_handle(sizes, i);
    }
  }
  return 0;
}

const irc_size_node *irc_size_node_of(const irc_sizes *sizes, int64_t size) {
  int position = irc_size_position(size);
  bool found = irc_varies(size) && sizes != NULL && position < sizes->nodes.count &&
               irc_sizes_handle(sizes, position) == size;
  return found ? &sizes->nodes.items[position] : NULL;
}

int64_t irc_size_low(const irc_sizes *sizes, int64_t size) {
  const irc_size_node *node = irc_size_node_of(sizes, size);
  return node ? node->low : size;
}

int64_t irc_size_high(const irc_sizes *sizes, int64_t size) {
  const irc_size_node *node = irc_size_node_of(sizes, size);
  return node ? node->high : size;
}

irc_type irc_type_at_bounds(const irc_sizes *sizes, const irc_type *type) {
  irc_type largest = *type;
  for (int d = 0; d < type->rank && d < IRC_MAX_RANK; d++) {
    largest.dims[d] = irc_size_high(sizes, type->dims[d]);
  }
  return largest;
}

bool irc_type_check_in(const irc_sizes *sizes, const irc_type *type, irc_diag *diag) {
  irc_type largest = irc_type_at_bounds(sizes, type);
  return irc_type_check(&largest, diag);
}

static int64_t saturate(int64_t value, bool overflowed, bool negative) {
  if (overflowed) {
    return negative ? -LARGEST : LARGEST;
  }
  return irc_min(irc_max(value, -LARGEST), LARGEST);
}

int64_t irc_size_calculate(irc_size_op op, int64_t a, int64_t b, int64_t c) {
  int64_t result = 0;
  bool overflowed = false;
  switch (op) {
  case IRC_SIZE_DIM:
    break;
  case IRC_SIZE_ADD:
    overflowed = __builtin_add_overflow(a, b, &result);
    return saturate(result, overflowed, a < 0);
  case IRC_SIZE_MUL:
    overflowed = __builtin_mul_overflow(a, b, &result);
    return saturate(result, overflowed, (a < 0) != (b < 0));
  case IRC_SIZE_DIV:
    a = saturate(a, false, false);
    return b == 0 ? 0 : (a / b) - (a % b != 0 && (a < 0) != (b < 0));
  case IRC_SIZE_MIN:
    return irc_min(a, b);
  case IRC_SIZE_MAX:
    return irc_max(a, b);
  case IRC_SIZE_IF_NEGATIVE:
    return a < 0 ? b : c;
  }
  return result;
}

int64_t *irc_sizes_new_values(const irc_sizes *sizes) {
  int64_t *values = IRC_NEW(int64_t, sizes->nodes.count);
  for (int i = 0; i < sizes->nodes.count; i++) {
    values[i] = sizes->nodes.items[i].high;
  }
  irc_sizes_evaluate(sizes, values);
  return values;
}

void irc_sizes_evaluate(const irc_sizes *sizes, int64_t *values) {
  for (int i = 0; i < sizes->nodes.count; i++) {
    const irc_size_node *node = &sizes->nodes.items[i];
    if (node->op != IRC_SIZE_DIM) {
      values[i] = irc_size_calculate(node->op, irc_size_in(values, node->operands[0]),
                                     irc_size_in(values, node->operands[1]),
                                     irc_size_in(values, node->operands[2]));
    }
  }
}

bool irc_sizes_set(const irc_sizes *sizes, int64_t *values, int64_t dim, int64_t value,
                   irc_diag *diag) {
  const irc_size_node *node = irc_size_node_of(sizes, dim);
  if (value < node->low || value > node->high) {
    return irc_fail(diag, IRC_BAD_INPUT,
                    "the dimension '%s' needs to be %" PRId64 ", but its range is %" PRId64
                    "..%" PRId64,
                    node->name, value, node->low, node->high);
  }
  values[irc_size_position(dim)] = value;
  return true;
}

irc_type irc_type_in(const int64_t *values, const irc_type *type) {
  irc_type real = *type;
  for (int d = 0; d < type->rank; d++) {
    real.dims[d] = irc_size_in(values, type->dims[d]);
  }
  return real;
}

static bool does_not_fit(const irc_sizes *sizes, const int64_t *values,
                         const irc_sized_input *input, irc_diag *diag) {
  bool agreed = values != NULL && irc_type_varies(&input->declared);
  irc_type wanted = agreed ? irc_type_in(values, &input->declared) : input->declared;
  return irc_fail(diag, IRC_BAD_INPUT, "the input '%s' is %s, but must be %s%s%s", input->name,
                  irc_type_name(&input->given).text, irc_type_name_in(sizes, &input->declared).text,
                  agreed ? ", which in this run is " : "",
                  agreed ? irc_type_name(&wanted).text : "");
}

bool irc_sizes_bind(const irc_sizes *sizes, int64_t *values, const irc_sized_input *inputs,
                    int count, irc_diag *diag) {
  // The first axis that has a dimension decides it.
  for (int i = count - 1; i >= 0; i--) {
    const irc_sized_input *input = &inputs[i];
    if (input->given.rank != input->declared.rank) {
      return does_not_fit(sizes, NULL, input, diag);
    }
    for (int d = input->given.rank - 1; d >= 0; d--) {
      if (irc_size_is_dim(sizes, input->declared.dims[d]) &&
          !irc_sizes_set(sizes, values, input->declared.dims[d], input->given.dims[d], diag)) {
        irc_diag_prefix(diag, "the input '%s' is %s: ", input->name,
                        irc_type_name(&input->given).text);
        return false;
      }
    }
  }
  irc_sizes_evaluate(sizes, values);
  for (int i = 0; i < count; i++) {
    irc_type wanted = irc_type_in(values, &inputs[i].declared);
    if (!irc_same_shape(&wanted, &inputs[i].given)) {
      return does_not_fit(sizes, values, &inputs[i], diag);
    }
  }
  return true;
}

bool *irc_sizes_involved(const irc_sizes *sizes, int64_t size) {
  bool *involved = IRC_NEW(bool, sizes->nodes.count + 1);
  involved[irc_varies(size) ? irc_size_position(size) : sizes->nodes.count] = true;
  for (int i = sizes->nodes.count - 1; i >= 0; i--) {
    const int64_t *operands = sizes->nodes.items[i].operands;
    for (int j = 0; involved[i] && j < 3; j++) {
      involved[irc_varies(operands[j]) ? irc_size_position(operands[j]) : i] = true;
    }
  }
  return involved;
}

bool irc_sizes_refuse(const irc_sizes *sizes, const int64_t *values, int64_t need, const char *what,
                      irc_diag *diag) {
  bool *involved = irc_sizes_involved(sizes, need);
  irc_text dims = {0};
  for (int i = 0; i < sizes->nodes.count; i++) {
    const irc_size_node *node = &sizes->nodes.items[i];
    if (involved[i] && node->op == IRC_SIZE_DIM) {
      irc_text_format(&dims, "%s'%s' is %" PRId64, dims.size ? " and " : " when ", node->name,
                      values[i]);
    }
  }
  irc_fail(diag, IRC_BAD_INPUT, "the shapes of %s do not fit%s", what, irc_text_string(&dims));
  irc_text_free(&dims);
  free(involved);
  return false;
}

typedef enum { IN_SUM, IN_PRODUCT, IN_DIVISOR } setting;

static void add_size(irc_text *text, const irc_sizes *sizes, int64_t size, setting where);

// A product with a number has that as its second operand.
static int64_t coefficient(const irc_sizes *sizes, int64_t size) {
  const irc_size_node *node = irc_size_node_of(sizes, size);
  if (node == NULL) {
    return size;
  }
  return node->op == IRC_SIZE_MUL && !irc_varies(node->operands[1]) ? node->operands[1] : 1;
}

// One term of a sum, without its sign.
static void add_magnitude(irc_text *text, const irc_sizes *sizes, int64_t size) {
  const irc_size_node *node = irc_size_node_of(sizes, size);
  int64_t factor = coefficient(sizes, size);
  if (factor == 1) {
    add_size(text, sizes, size, IN_SUM);
    return;
  }
  if (node == NULL || factor != -1) {
    irc_text_format(text, "%" PRIu64 "%s", factor < 0 ? -(uint64_t)factor : (uint64_t)factor,
                    node ? " * " : "");
  }
  if (node != NULL) {
    add_size(text, sizes, node->operands[0], IN_PRODUCT);
  }
}

static void add_operation(irc_text *text, const irc_sizes *sizes, const irc_size_node *node) {
  static const char *const functions[IRC_SIZE_OP_COUNT] = {
      [IRC_SIZE_MIN] = "min", [IRC_SIZE_MAX] = "max", [IRC_SIZE_IF_NEGATIVE] = "if_negative"};
  const int64_t *operands = node->operands;
  if (node->op == IRC_SIZE_DIM) {
    irc_text_add_word(text, node->name);
  } else if (node->op == IRC_SIZE_ADD) {
    add_size(text, sizes, operands[0], IN_SUM);
    irc_text_add(text, coefficient(sizes, operands[1]) < 0 ? " - " : " + ");
    add_magnitude(text, sizes, operands[1]);
  } else if (functions[node->op] == NULL) {
    add_size(text, sizes, operands[0], IN_PRODUCT);
    irc_text_add(text, node->op == IRC_SIZE_MUL ? " * " : " / ");
    add_size(text, sizes, operands[1], node->op == IRC_SIZE_MUL ? IN_PRODUCT : IN_DIVISOR);
  } else {
    irc_text_add(text, functions[node->op]);
    for (int i = 0; i < (node->op == IRC_SIZE_IF_NEGATIVE ? 3 : 2); i++) {
      irc_text_add(text, i ? ", " : "(");
      add_size(text, sizes, operands[i], IN_SUM);
    }
    irc_text_add(text, ")");
  }
}

static void add_size(irc_text *text, const irc_sizes *sizes, int64_t size, setting where) {
  // Shared parts are written out each time, so a size can be longer than any text should be.
  enum { LONGEST = 1 << 16 };
  const irc_size_node *node = irc_size_node_of(sizes, size);
  if (node == NULL || text->size > LONGEST) {
    irc_text_format(text, node ? "..." : "%" PRId64, size);
    return;
  }
  bool is_loose = node->op == IRC_SIZE_ADD || node->op == IRC_SIZE_DIV;
  bool bracketed =
      (is_loose && where != IN_SUM) || (node->op == IRC_SIZE_MUL && where == IN_DIVISOR);
  irc_text_add(text, bracketed ? "(" : "");
  if (coefficient(sizes, size) != 1) {
    irc_text_add(text, coefficient(sizes, size) < 0 ? "-" : "");
    add_magnitude(text, sizes, size);
  } else {
    add_operation(text, sizes, node);
  }
  irc_text_add(text, bracketed ? ")" : "");
}

void irc_text_add_size(irc_text *text, const irc_sizes *sizes, int64_t size) {
  irc_text own = {0};
  add_size(&own, sizes, size, IN_SUM);
  irc_text_add(text, irc_text_string(&own));
  irc_text_free(&own);
}

void irc_text_add_type(irc_text *text, const irc_sizes *sizes, const irc_type *type) {
  irc_text_format(text, "%s[", irc_dtype_name(type->dtype));
  for (int d = 0; d < type->rank; d++) {
    irc_text_add(text, d ? ", " : "");
    irc_text_add_size(text, sizes, type->dims[d]);
  }
  irc_text_add(text, "]");
}

static irc_type_text take_text(irc_text *text) {
  irc_type_text name;
  snprintf(name.text, sizeof name.text, "%s", irc_text_string(text));
  irc_text_free(text);
  return name;
}

irc_type_text irc_size_name(const irc_sizes *sizes, int64_t size) {
  irc_text text = {0};
  irc_text_add_size(&text, sizes, size);
  return take_text(&text);
}

irc_type_text irc_type_name_in(const irc_sizes *sizes, const irc_type *type) {
  irc_text text = {0};
  irc_text_add_type(&text, sizes, type);
  return take_text(&text);
}
