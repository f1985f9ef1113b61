// What is checked for every op, and the helpers of the type rules.
#include "ir/typing/typing.h"

#include "ir/typing/rules.h"

#include <assert.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

typedef enum { ANY, NUMBER, FLOAT, INTEGER, BITS } operand_types;
enum { MANY = INT_MAX };

static const struct {
  int fewest, most;
  operand_types types;
  irc_type_rule *rule;
} signatures[IRC_OP_COUNT] = {
#define IRC_OP(id, name, fewest, most, traits, types, attributes, rule)                            \
  {fewest, most, types, irc_rule_##rule},
#include "ir/ops.def"
#undef IRC_OP
};

bool irc_rule_fail(irc_typing *t, const char *format, ...) {
  char message[sizeof t->diag->message];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);
  return irc_fail(t->diag, IRC_BAD_INPUT, "%s: %s", irc_op_name(t->instruction->op), message);
}

bool irc_rule_needs(irc_typing *t, int64_t a, int64_t b) {
  if (irc_size_at_most(t->sizes, a, b)) {
    return true;
  }
  int64_t room = irc_size_sub(t->sizes, b, a);
  t->instruction->need = irc_size_min(t->sizes, t->instruction->need, room);
  return irc_size_high(t->sizes, room) >= 0;
}

irc_attr *irc_rule_attr(irc_typing *t, const char *name) {
  int position = 0;
  while (strcmp(t->attrs[position].name, name) != 0) {
    position++;
    assert(position < t->instruction->attr_count);
  }
  return &t->attrs[position];
}

bool irc_rule_given(irc_typing *t, const char *name) {
  return t->given[irc_rule_attr(t, name) - t->attrs];
}

void irc_rule_set_ints(irc_typing *t, const char *name, const int64_t *items, int count) {
  irc_rule_attr(t, name)->list =
      (irc_ints){irc_arena_copy(t->arena, items, (size_t)count * sizeof *items), count};
}

bool irc_rule_wrap_axis(irc_typing *t, int64_t *axis, int rank) {
  if (*axis < -rank || *axis >= rank) {
    return irc_rule_fail(t, "axis %" PRId64 " is out of range for a tensor of rank %d", *axis,
                         rank);
  }
  *axis += *axis < 0 ? rank : 0;
  return true;
}

int irc_rule_axis(irc_typing *t) {
  int64_t *axis = &irc_rule_attr(t, "axis")->integer;
  return irc_rule_wrap_axis(t, axis, t->result->rank) ? (int)*axis : -1;
}

int irc_rule_axes(irc_typing *t, const char *name, int64_t *axes) {
  irc_ints list = irc_get_ints(t->instruction, name);
  bool given = irc_rule_given(t, name);
  int count = given ? list.count : t->result->rank;
  bool seen[IRC_MAX_RANK] = {0};
  for (int i = 0; i < count; i++) {
    int64_t axis = given ? list.items[i] : i;
    if (!irc_rule_wrap_axis(t, &axis, t->result->rank)) {
      return -1;
    }
    if (seen[axis]) {
      irc_rule_fail(t, "'%s' names axis %" PRId64 " twice", name, axis);
      return -1;
    }
    seen[axis] = true;
    axes[i] = axis;
  }
  return count;
}

const int64_t *irc_rule_list(irc_typing *t, const char *name, int count, int64_t fallback,
                             int64_t lowest, int64_t highest) {
  irc_ints list =
      irc_rule_given(t, name) ? irc_get_ints(t->instruction, name) : (irc_ints){&fallback, 1};
  if (list.count != count && list.count != 1) {
    irc_rule_fail(t, "'%s' needs %d item%s for %s, but has %d", name, count, count == 1 ? "" : "s",
                  IRC_OPERAND_TEXT(t, 0), list.count);
    return NULL;
  }
  int64_t *items = IRC_ARENA_NEW(t->arena, int64_t, count);
  for (int i = 0; i < count; i++) {
    items[i] = list.items[i % list.count];
    bool low = !irc_rule_needs(t, lowest, items[i]);
    if (low || irc_size_high(t->sizes, items[i]) > highest) {
      irc_rule_fail(t, "'%s' holds %s, but its items must be at %s %" PRId64, name,
                    IRC_SIZE_TEXT(t, items[i]), low ? "least" : "most", low ? lowest : highest);
      return NULL;
    }
  }
  irc_rule_attr(t, name)->list = (irc_ints){items, count};
  return items;
}

bool irc_rule_same_dtype(irc_typing *t, int first, int last) {
  for (int i = first + 1; i <= last && i < t->instruction->operand_count; i++) {
    if (irc_rule_operand(t, i)->dtype != irc_rule_operand(t, first)->dtype) {
      return irc_rule_fail(t, "%s and %s have different element types; use cast",
                           IRC_OPERAND_TEXT(t, first), IRC_OPERAND_TEXT(t, i));
    }
  }
  return true;
}

bool irc_broadcast_shape(irc_type *shape, const irc_type *other) {
  irc_type wide = {shape->dtype, (int)irc_max(shape->rank, other->rank)};
  for (int back = 1; back <= wide.rank; back++) {
    int64_t a = back <= shape->rank ? shape->dims[shape->rank - back] : 1;
    int64_t b = back <= other->rank ? other->dims[other->rank - back] : 1;
    if (a != b && a != 1 && b != 1) {
      return false;
    }
    wide.dims[wide.rank - back] = a == 1 ? b : a;
  }
  *shape = wide;
  return true;
}

bool irc_broadcasts_to(const irc_type *from, const irc_type *to) {
  irc_type wide = *to;
  return irc_broadcast_shape(&wide, from) && irc_same_shape(&wide, to);
}

static bool check_operand_count(irc_typing *t) {
  int fewest = signatures[t->instruction->op].fewest;
  int most = signatures[t->instruction->op].most;
  int count = t->instruction->operand_count;
  if (count >= fewest && count <= most) {
    return true;
  }
  int bound = count < fewest ? fewest : most;
  const char *side = count < fewest ? "at least " : "at most ";
  return irc_fail(t->diag, IRC_BAD_INPUT, "%s takes %s%d operand%s, but has %d",
                  irc_op_name(t->instruction->op), fewest == most ? "" : side, bound,
                  bound == 1 ? "" : "s", count);
}

static bool check_element_type(irc_typing *t) {
  irc_dtype dtype = t->result->dtype;
  const char *wanted = NULL;
  switch (signatures[t->instruction->op].types) {
  case ANY:
    break;
  case NUMBER:
    wanted = dtype != IRC_BOOL ? NULL : "floats or integers";
    break;
  case FLOAT:
    wanted = irc_is_float(dtype) ? NULL : "floats";
    break;
  case INTEGER:
    wanted = irc_is_integer(dtype) ? NULL : "integers";
    break;
  case BITS:
    wanted = !irc_is_float(dtype) ? NULL : "integers or bools";
    break;
  }
  return wanted == NULL ||
         irc_fail(t->diag, IRC_BAD_INPUT, "%s takes %s, not %s", irc_op_name(t->instruction->op),
                  wanted, IRC_TYPE_TEXT(t, t->result));
}

// An integer may stand for the kinds that are numbers too.
static bool convert_attr(irc_typing *t, irc_attr *attr, irc_attr_kind kind) {
  bool from_integer = attr->kind == IRC_ATTR_INT;
  bool fits =
      attr->kind == kind || (from_integer && kind != IRC_ATTR_INTS && kind != IRC_ATTR_STRING);
  if (fits && kind == IRC_ATTR_FLOAT && from_integer) {
    attr->number = (double)attr->integer;
  } else if (fits && kind == IRC_ATTR_BOOL) {
    attr->integer = attr->integer != 0;
  } else if (fits && (kind == IRC_ATTR_DTYPE || kind == IRC_ATTR_FUNCTION)) {
    int end = kind == IRC_ATTR_DTYPE ? IRC_DTYPE_COUNT : t->module->functions.count;
    fits = attr->integer >= 0 && attr->integer < end;
  }
  attr->kind = kind;
  return fits || irc_rule_fail(t, "'%s' has the wrong kind of value", attr->name);
}

static bool check_sizes(irc_typing *t, const irc_attr *attr, bool may_vary) {
  irc_ints numbers = irc_attr_numbers(attr);
  for (int i = 0; i < numbers.count && t->sizes->nodes.count > 0; i++) {
    const irc_size_node *size = irc_size_node_of(t->sizes, numbers.items[i]);
    if (size != NULL && !may_vary) {
      return irc_rule_fail(t, "'%s' cannot vary, but holds %s", attr->name,
                           IRC_SIZE_TEXT(t, numbers.items[i]));
    }
    if (size ? irc_max(-size->low, size->high) > IRC_MAX_ELEMENTS
             : may_vary && irc_varies(numbers.items[i])) {
      return irc_rule_fail(t, "'%s' holds a size that is past the limit of 2^40", attr->name);
    }
  }
  return true;
}

static bool collect_attrs(irc_typing *t) {
  irc_instruction *instruction = t->instruction;
  irc_attr_spec specs[IRC_MAX_ATTRS];
  int count = irc_attr_specs(instruction->op, specs);
  t->attrs = IRC_ARENA_NEW(t->arena, irc_attr, count);
  for (int i = 0; i < instruction->attr_count; i++) {
    int at = irc_attr_find(instruction->op, specs, count, instruction->attrs[i].name, t->diag);
    if (at < 0) {
      return false;
    }
    if (t->given[at]) {
      return irc_rule_fail(t, "'%s' is given twice", specs[at].name);
    }
    t->given[at] = true;
    t->attrs[at] = irc_attr_copy(t->arena, &instruction->attrs[i]);
    if (!convert_attr(t, &t->attrs[at], specs[at].kind) ||
        !check_sizes(t, &t->attrs[at], specs[at].may_vary)) {
      return false;
    }
  }
  for (int at = 0; at < count; at++) {
    if (t->given[at]) {
      continue;
    }
    if (specs[at].required) {
      return irc_fail(t->diag, IRC_BAD_INPUT, "%s needs the attribute '%s'",
                      irc_op_name(instruction->op), specs[at].name);
    }
    irc_attr fallback = irc_attr_default(&specs[at]);
    t->attrs[at] = irc_attr_copy(t->arena, &fallback);
  }
  instruction->attrs = t->attrs;
  instruction->attr_count = count;
  return true;
}

bool irc_infer(const irc_module *module, const irc_function *function, irc_instruction *instruction,
               irc_arena *arena, irc_diag *diag) {
  irc_typing t = {module,         function,     instruction,           &instruction->type,
                  .arena = arena, .diag = diag, .sizes = module->sizes};
  instruction->need = 0;
  if (!check_operand_count(&t) || !collect_attrs(&t)) {
    return false;
  }
  if (instruction->operand_count > 0 && instruction->op != IRC_OP_RESULT) {
    instruction->type = *irc_rule_operand(&t, 0);
  }
  instruction->result_count = !irc_op_is(instruction->op, IRC_TRAIT_NO_RESULT);
  if (!irc_type_check_in(t.sizes, t.result, diag) || !check_element_type(&t) ||
      !signatures[instruction->op].rule(&t) || !irc_type_check_in(t.sizes, t.result, diag)) {
    return false;
  }
  for (int d = 0; d < t.result->rank; d++) {
    irc_rule_needs(&t, 0, t.result->dims[d]);
  }
  // Types are hashed and compared whole.
  for (int d = t.result->rank; d < IRC_MAX_RANK; d++) {
    t.result->dims[d] = 0;
  }
  return true;
}
