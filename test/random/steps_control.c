// The generator's branches and loops, whose bodies are small random programs.
#include "test/random/generator.h"

#include "passes/lower/in_place.h"

enum { MOST_SHARED = 3, MOST_DEPTH = 2 };

// A body before its parameters are moved to the front. Those after the shared ones are its own.
typedef struct {
  irc_function *draft;
  irc_value results[MOST_SHARED + 1];
} body;

typedef struct {
  irc_type types[MOST_SHARED + 1]; // of the shared parameters, and of the results
  int count;
  bool decides; // the first is the condition of a `while`
} interface;

// One small integer, which no rounding can change.
static irc_value small_count(generator *g) {
  irc_value count = irc_number(&g->b, IRC_I64, (double)PICK(g, -1, 0, 1, 2, 2, 3, 3, 5));
  if (chance(g, 40)) {
    return count;
  }
  if (chance(g, 50)) {
    return irc_unary(&g->b, IRC_OP_COPY, count);
  }
  return irc_binary_number(&g->b, IRC_OP_AND, new_input(g, (irc_type){IRC_I64}), 3);
}

static irc_value any_condition(generator *g) {
  if (chance(g, 25)) {
    irc_value x = earlier(g, 0);
    irc_value largest = irc_emit(&g->b, IRC_OP_REDUCE_MAX, &x, 1, IRC_NO_ATTRS);
    return irc_binary_number(&g->b, IRC_OP_GREATER, irc_cast(&g->b, largest, IRC_F32), 0.6);
  }
  return irc_binary_number(&g->b, IRC_OP_GREATER, small_count(g), 1);
}

// Mostly something that the body has made, in the parameter's type.
static irc_value next_value(generator *g, irc_value param, irc_type type) {
  irc_function *draft = g->b.function;
  for (irc_value v = draft->instructions.count - 1; v > param; v--) {
    if (irc_is_update(irc_at(draft, v)->op) && irc_same_type(&irc_at(draft, v)->type, &type) &&
        chance(g, 70)) {
      return v;
    }
  }
  if (chance(g, 12)) {
    return param;
  }
  irc_value x = any_value(g, type);
  return chance(g, 50)
             ? x
             : irc_binary(&g->b, type.dtype == IRC_BOOL ? IRC_OP_XOR : IRC_OP_SUB, x, param);
}

static body make_body(generator *g, const interface *shared) {
  generator outer = *g;
  body made = {g->b.function = irc_function_new("draft")};
  g->pool = (__typeof__(g->pool)){0};
  g->depth++;
  for (int i = 0; i < shared->count; i++) {
    irc_value param = irc_param(&g->b, NULL, &shared->types[i]);
    IRC_PUSH(g->pool, param);
  }
  for (int64_t left = between(g, 0, 3); left > 0; left--) {
    add_step(g);
  }
  for (int i = 0; i < shared->count; i++) {
    made.results[i] =
        i == 0 && shared->decides ? any_condition(g) : next_value(g, i, shared->types[i]);
  }
  free(g->pool.items);
  g->pool = outer.pool;
  g->b.function = outer.b.function;
  g->depth--;
  return made;
}

static bool is_own_param(const body *b, const interface *shared, irc_value v) {
  return v >= shared->count && irc_at(b->draft, v)->op == IRC_OP_PARAM;
}

// It takes the shared parameters, and then those of each body in turn. Returns its position.
static int finish_body(generator *g, const interface *shared, const body *bodies, int count,
                       int which) {
  irc_builder b = {g->b.module, irc_function_new("body"), g->b.diag};
  IRC_PUSH(b.module->functions, b.function);
  const irc_function *draft = bodies[which].draft;
  irc_value *mapped = IRC_NEW(irc_value, draft->instructions.count);
  for (int i = 0; i < shared->count; i++) {
    mapped[i] = irc_param(&b, "carried", &shared->types[i]);
  }
  for (int i = 0; i < count; i++) {
    for (irc_value v = 0; v < bodies[i].draft->instructions.count; v++) {
      irc_value param = is_own_param(&bodies[i], shared, v)
                            ? irc_param(&b, "captured", &irc_at(bodies[i].draft, v)->type)
                            : IRC_NO_VALUE;
      if (i == which && param != IRC_NO_VALUE) {
        mapped[v] = param;
      }
    }
  }
  copy_draft(&b, draft, mapped);
  for (int i = 0; i < shared->count; i++) {
    irc_return(&b, mapped[bodies[which].results[i]], NULL);
  }
  free(mapped);
  return b.module->functions.count - 1;
}

irc_value step_control(generator *g) {
  if (g->depth == MOST_DEPTH) {
    return IRC_NO_VALUE;
  }
  irc_op op = (irc_op)PICK(g, IRC_OP_IF, IRC_OP_FOR, IRC_OP_FOR, IRC_OP_WHILE);
  interface shared = {.decides = op == IRC_OP_WHILE};
  IRC_VECTOR(irc_value) operands = {0};
  irc_value decider = op == IRC_OP_IF ? any_condition(g) : small_count(g);
  IRC_PUSH(operands, decider);
  for (int64_t count = shared.decides + between(g, 1, MOST_SHARED); shared.count < count;) {
    irc_value x = shared.count == 0 && shared.decides ? any_condition(g) : earlier(g, 0);
    shared.types[shared.count++] = *irc_type_of(&g->b, x);
    IRC_PUSH(operands, x);
  }
  body bodies[2] = {0};
  irc_attr attrs[2];
  int count = op == IRC_OP_IF ? 2 : 1;
  for (int i = 0; i < count && !irc_failed(g->b.diag); i++) {
    bodies[i] = make_body(g, &shared);
    for (irc_value v = 0; v < bodies[i].draft->instructions.count; v++) {
      if (is_own_param(&bodies[i], &shared, v)) {
        irc_value argument = any_value(g, irc_at(bodies[i].draft, v)->type);
        IRC_PUSH(operands, argument);
      }
    }
  }
  for (int i = 0; i < count && !irc_failed(g->b.diag); i++) {
    const char *name = op != IRC_OP_IF ? "body" : i == 0 ? "then" : "else";
    attrs[i] = irc_int_attr(name, finish_body(g, &shared, bodies, count, i));
  }
  irc_value first = irc_failed(g->b.diag)
                        ? IRC_NO_VALUE
                        : irc_emit(&g->b, op, operands.items, operands.count, attrs, count);
  for (int i = shared.count - 1; first != IRC_NO_VALUE && i > 0; i--) {
    IRC_PUSH(g->pool, first + i);
  }
  irc_function_free(bodies[0].draft);
  irc_function_free(bodies[1].draft);
  free(operands.items);
  return first;
}
