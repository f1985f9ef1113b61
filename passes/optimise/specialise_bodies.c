// specialise_bodies: fits each branch and loop to its place. Constants move into the bodies, where
// they can be folded and packed; what nothing reads is dropped; a constant condition picks its
// branch; and a branch that updates an argument comes to carry it.
#include "ir/extract.h"
#include "passes/optimise/dce.h"
#include "passes/pass.h"
#include "passes/support/bodies.h"
#include "passes/support/match.h"

#include <string.h>

enum { MOST_BODIES = 2 };

typedef struct {
  const irc_function *function;
  irc_value *map;
  bool *wanted;
} old_body;

typedef struct {
  irc_rewrite r;
  bool *is_constant; // of the old values
  int *uses;

  // The instruction in hand.
  old_body bodies[MOST_BODIES];
  int body_count;
  IRC_VECTOR(int) arguments, results; // the old positions of those that stay, in their new order
  int carried;
} specialiser;

static bool *find_constants(const irc_function *function) {
  bool *is_constant = IRC_NEW(bool, function->instructions.count);
  for (irc_value v = function->param_count; v < function->instructions.count; v++) {
    const irc_instruction *instruction = irc_at(function, v);
    is_constant[v] = irc_is_pure(instruction);
    for (int i = 0; i < instruction->operand_count; i++) {
      is_constant[v] &= is_constant[instruction->operands[i]];
    }
  }
  return is_constant;
}

static irc_value argument(const specialiser *s, int position) {
  return s->r.instruction->operands[1 + position];
}

static bool is_used(const specialiser *s, int result) {
  return s->uses[s->r.value + result] > 0;
}

static void want_result(specialiser *s, int result) {
  for (old_body *body = s->bodies; body < s->bodies + s->body_count; body++) {
    body->wanted[body->function->outputs.items[result].value] = true;
  }
}

static void follow_wants(specialiser *s) {
  for (old_body *body = s->bodies; body < s->bodies + s->body_count; body++) {
    irc_want_operands(body->function, body->map, body->wanted);
  }
}

static bool is_read(const specialiser *s, int position) {
  return s->bodies[0].wanted[position] || s->bodies[s->body_count - 1].wanted[position];
}

// A carried value stays if it is read after the loop, or by the round for another that stays.
static void choose_carried(specialiser *s) {
  int count = s->r.instruction->result_count;
  bool *stays = IRC_NEW(bool, count);
  for (bool grew = true; grew;) {
    follow_wants(s);
    grew = false;
    for (int i = 0; i < count; i++) {
      bool decides = i == 0 && s->r.instruction->op == IRC_OP_WHILE;
      if (!stays[i] && (decides || is_used(s, i) || is_read(s, i))) {
        stays[i] = grew = true;
        want_result(s, i);
      }
    }
  }
  for (int i = 0; i < count; i++) {
    if (stays[i]) {
      IRC_PUSH(s->arguments, i);
      IRC_PUSH(s->results, i);
    }
  }
  free(stays);
}

// The argument whose memory the branch's result had best take over, or -1. That saves a copy where
// a branch updates the argument, or returns one that nothing else needs.
static int argument_to_carry(const specialiser *s, int result, const bool *is_taken) {
  for (const old_body *body = s->bodies; body < s->bodies + s->body_count; body++) {
    irc_value value = body->function->outputs.items[result].value;
    irc_value root = value;
    while (irc_is_update(irc_at(body->function, root)->op)) {
      root = irc_at(body->function, root)->operands[0];
    }
    if (root >= body->function->param_count || is_taken[root] ||
        s->is_constant[argument(s, root)]) {
      continue;
    }
    irc_value outer = argument(s, root);
    bool is_writable = outer >= s->r.old->param_count || outer < s->r.old->carried;
    if (root != value || (is_writable && s->uses[outer] == 1)) {
      return root;
    }
  }
  return -1;
}

// The carried ones come first.
static void choose_branch_results(specialiser *s, bool *is_taken) {
  int count = s->r.instruction->result_count;
  bool *is_carried = IRC_NEW(bool, count);
  for (int i = 0; i < count; i++) {
    int position = is_used(s, i) ? argument_to_carry(s, i, is_taken) : -1;
    if (position >= 0) {
      is_carried[i] = is_taken[position] = true;
      IRC_PUSH(s->arguments, position);
      IRC_PUSH(s->results, i);
    }
  }
  for (int i = 0; i < count; i++) {
    if (is_used(s, i)) {
      want_result(s, i);
    }
    if (is_used(s, i) && !is_carried[i]) {
      IRC_PUSH(s->results, i);
    }
  }
  follow_wants(s);
  free(is_carried);
}

static void choose_interface(specialiser *s) {
  int count = s->r.instruction->operand_count - 1;
  bool *is_taken = IRC_NEW(bool, count);
  s->arguments.count = s->results.count = 0;
  if (s->r.instruction->op == IRC_OP_IF) {
    choose_branch_results(s, is_taken);
  } else {
    choose_carried(s);
    memset(is_taken, true, (size_t)s->r.instruction->result_count);
  }
  s->carried = s->arguments.count;
  for (int i = 0; i < count; i++) {
    if (!is_taken[i] && is_read(s, i) && !s->is_constant[argument(s, i)]) {
      IRC_PUSH(s->arguments, i);
    }
  }
  free(is_taken);
}

// Gives the parameters that are read, and are still without a value, copies of their arguments.
static void sink_constants(const specialiser *s, irc_builder *b, old_body *body) {
  irc_value *map = irc_new_value_map(s->r.old);
  bool *wanted = IRC_NEW(bool, s->r.old->instructions.count);
  for (int i = 0; i < body->function->param_count; i++) {
    wanted[argument(s, i)] |= body->wanted[i] && body->map[i] == IRC_NO_VALUE;
  }
  irc_extract(b, s->r.old, map, wanted);
  for (int i = 0; i < body->function->param_count; i++) {
    body->map[i] = body->map[i] == IRC_NO_VALUE ? map[argument(s, i)] : body->map[i];
  }
  free(wanted);
  free(map);
}

static int rebuild_body(const specialiser *s, old_body *body) {
  irc_builder b = irc_begin_body(&s->r.b, body->function->name, s->carried);
  for (int i = 0; i < s->arguments.count; i++) {
    const irc_instruction *param = irc_at(body->function, s->arguments.items[i]);
    body->map[s->arguments.items[i]] = irc_param(&b, param->name, &param->type);
  }
  sink_constants(s, &b, body);
  irc_extract(&b, body->function, body->map, body->wanted);
  for (int i = 0; i < s->results.count; i++) {
    irc_output output = body->function->outputs.items[s->results.items[i]];
    irc_return(&b, body->map[output.value], output.name);
  }
  return b.module->functions.count - 1;
}

static void rebuild(specialiser *s) {
  irc_rewrite *r = &s->r;
  choose_interface(s);
  int positions[MOST_BODIES] = {0};
  for (int i = 0; i < s->body_count; i++) {
    positions[i] = rebuild_body(s, &s->bodies[i]);
  }
  irc_value *operands = IRC_NEW(irc_value, 1 + s->arguments.count);
  operands[0] = r->operands[0];
  for (int i = 0; i < s->arguments.count; i++) {
    operands[1 + i] = r->operands[1 + s->arguments.items[i]];
  }
  irc_value first =
      irc_emit_control(&r->b, r->instruction->op, operands, 1 + s->arguments.count, positions);
  for (int i = 0; first != IRC_NO_VALUE && i < s->results.count; i++) {
    irc_rewrite_result(r, s->results.items[i], first + i);
  }
  free(operands);
}

static void take_branch(specialiser *s, old_body *body) {
  irc_rewrite *r = &s->r;
  memcpy(body->map, r->operands + 1, (size_t)body->function->param_count * sizeof *body->map);
  for (int i = 0; i < r->instruction->result_count; i++) {
    want_result(s, i);
  }
  irc_extract(&r->b, body->function, body->map, body->wanted);
  for (int i = 0; i < r->instruction->result_count; i++) {
    r->mapped[r->value + i] = body->map[body->function->outputs.items[i].value];
  }
}

static void specialise(specialiser *s) {
  irc_rewrite *r = &s->r;
  s->body_count = irc_body_count(r->instruction);
  for (int i = 0; i < s->body_count; i++) {
    const irc_function *function = irc_nth_body(r->b.module, r->instruction, i);
    s->bodies[i] = (old_body){function, irc_new_value_map(function),
                              IRC_NEW(bool, function->instructions.count)};
    irc_want_effects(r->b.module, function, s->bodies[i].wanted);
  }
  double decision = 0;
  bool is_decided = irc_uniform_number(r->b.function, r->operands[0], &decision);
  if (is_decided && r->instruction->op == IRC_OP_IF) {
    take_branch(s, &s->bodies[decision == 0]);
  } else if (is_decided && decision <= 0) {
    memcpy(&r->mapped[r->value], r->operands + 1,
           (size_t)r->instruction->result_count * sizeof *r->mapped);
  } else {
    rebuild(s);
  }
  irc_rewrite_drop(r);
  for (int i = 0; i < s->body_count; i++) {
    free(s->bodies[i].map);
    free(s->bodies[i].wanted);
  }
}

// Unlike irc_count_uses, it tells a first result's readers from the `result`s after it.
static int *count_readers(const irc_function *function) {
  int *uses = irc_count_uses(function);
  for (irc_value v = 0; v < function->instructions.count; v++) {
    uses[v] -= (int)irc_max(irc_at(function, v)->result_count - 1, 0);
  }
  return uses;
}

bool irc_pass_specialise_bodies(irc_module *module, irc_function *function,
                                const irc_pass_facts *facts, irc_diag *diag) {
  (void)facts;
  if (!irc_has_bodies(module, function) || irc_is_scheduled(function)) {
    return true;
  }
  specialiser s = {irc_rewrite_begin(module, function, diag), find_constants(function),
                   count_readers(function)};
  for (irc_value replaced = IRC_NO_VALUE; irc_rewrite_next(&s.r);) {
    if (irc_owns_bodies(module, s.r.instruction)) {
      replaced = s.r.value;
      specialise(&s);
    } else if (irc_follows_replaced(&s.r, replaced)) {
      irc_rewrite_drop(&s.r);
    }
  }
  free(s.is_constant);
  free(s.uses);
  free(s.arguments.items);
  free(s.results.items);
  bool ok = irc_rewrite_end(&s.r);
  irc_remove_unused_functions(module);
  return ok;
}
