// Updates in place, and values that lie in a state's memory.
#include "passes/lower/in_place.h"

#include "ir/footprint.h"
#include "ir/origin.h"
#include "passes/support/rewrite.h"

#include <string.h>

irc_value irc_before_reshapes(const irc_function *function, irc_value value) {
  while (irc_at(function, value)->op == IRC_OP_RESHAPE) {
    value = irc_at(function, value)->operands[0];
  }
  return value;
}

static int state_of(const irc_instruction *instruction) {
  return (int)irc_get_int(instruction, "state");
}

// What a function does with one state.
typedef struct {
  irc_value read, stored; // or IRC_NO_VALUE
} state_use;

static state_use *find_state_uses(const irc_module *module, const irc_function *function) {
  state_use *uses = IRC_NEW(state_use, module->states.count);
  for (int i = 0; i < module->states.count; i++) {
    uses[i] = (state_use){IRC_NO_VALUE, IRC_NO_VALUE};
  }
  for (irc_value v = 0; v < function->instructions.count; v++) {
    const irc_instruction *instruction = irc_at(function, v);
    if (instruction->op == IRC_OP_STATE) {
      uses[state_of(instruction)].read = v;
    } else if (instruction->op == IRC_OP_STORE) {
      uses[state_of(instruction)].stored = irc_before_reshapes(function, instruction->operands[0]);
    }
  }
  return uses;
}

// As irc_find_last_uses, but what is stored is needed past the end.
static irc_value *find_last_reads(const irc_module *module, const irc_function *function,
                                  const state_use *states) {
  irc_value *last = irc_find_last_uses(function);
  for (int i = 0; i < module->states.count; i++) {
    if (states[i].stored != IRC_NO_VALUE) {
      last[states[i].stored] = function->instructions.count;
    }
  }
  return last;
}

// The host reads outputs, and the operands of an `expect`, from buffers of their own.
static bool *find_read_by_host(const irc_function *function) {
  bool *read = IRC_NEW(bool, function->instructions.count);
  for (irc_value v = 0; v < function->instructions.count; v++) {
    const irc_instruction *instruction = irc_at(function, v);
    for (int i = 0; instruction->op == IRC_OP_EXPECT && i < instruction->operand_count; i++) {
      read[instruction->operands[i]] = true;
    }
  }
  for (int i = 0; i < function->outputs.count; i++) {
    read[function->outputs.items[i].value] = true;
  }
  return read;
}

// The parameter that a kernel's body updates and does not otherwise read, or IRC_NO_VALUE.
static irc_value updated_parameter(const irc_function *body) {
  if (body->outputs.count != 1 || !irc_is_update(irc_at(body, body->outputs.items[0].value)->op)) {
    return IRC_NO_VALUE;
  }
  int *uses = irc_count_uses(body);
  irc_value value = irc_at(body, body->outputs.items[0].value)->operands[0];
  while (uses[value] == 1 && irc_at(body, value)->op == IRC_OP_RESHAPE) {
    value = irc_at(body, value)->operands[0];
  }
  bool is_private = uses[value] == 1 && value < body->param_count;
  free(uses);
  return is_private ? value : IRC_NO_VALUE;
}

static bool lie_alike(const irc_instruction *a, const irc_instruction *b) {
  if (!a->has_layout || !b->has_layout) {
    return a->has_layout == b->has_layout;
  }
  return irc_same_type(&a->type, &b->type) &&
         memcmp(a->layout, b->layout, (size_t)a->type.rank) == 0;
}

typedef struct {
  const irc_module *module;
  const irc_function *function;
  state_use *states;
  irc_value *last;
  bool *read_by_host;
  irc_residence *residences;
} analysis;

// The operand whose memory the instruction can update, or IRC_NO_VALUE.
static irc_value overwritten_by(const analysis *a, irc_value v) {
  const irc_instruction *kernel = irc_at(a->function, v);
  irc_value position =
      kernel->op == IRC_OP_KERNEL ? updated_parameter(irc_body(a->module, kernel)) : IRC_NO_VALUE;
  if (position == IRC_NO_VALUE) {
    return IRC_NO_VALUE;
  }
  irc_value old = kernel->operands[position];
  const irc_instruction *source = irc_at(a->function, old);
  irc_value end = a->residences[v].last;
  // A state's memory has to end the run with the value that is stored in it.
  bool is_writable = source->op == IRC_OP_STATE
                         ? a->states[state_of(source)].stored == end && !a->read_by_host[end]
                         : source->op == IRC_OP_KERNEL && !a->read_by_host[old];
  return is_writable && a->last[old] == v && lie_alike(source, kernel) ? old : IRC_NO_VALUE;
}

static void find_chains(analysis *a) {
  int count = a->function->instructions.count;
  irc_residence *residences = a->residences;
  for (irc_value v = 0; v < count; v++) {
    const irc_instruction *instruction = irc_at(a->function, v);
    residences[v] = (irc_residence){
        v, v, instruction->op == IRC_OP_STATE ? state_of(instruction) : IRC_NO_STATE};
  }
  for (irc_value v = count - 1; v >= 0; v--) {
    irc_value old = overwritten_by(a, v);
    if (old != IRC_NO_VALUE) {
      residences[old].last = residences[v].last;
      residences[v].first = old;
    }
  }
  for (irc_value v = 0; v < count; v++) {
    residences[v].first = residences[residences[v].first].first;
  }
}

// A new value is computed straight into its state if the old one has been read for the last time.
static void claim_state(analysis *a, int state) {
  state_use use = a->states[state];
  if (use.stored == IRC_NO_VALUE || a->read_by_host[use.stored] ||
      irc_at(a->function, use.stored)->has_layout) {
    return;
  }
  irc_value first = a->residences[use.stored].first;
  if (irc_at(a->function, first)->op == IRC_OP_KERNEL &&
      a->residences[first].state == IRC_NO_STATE &&
      (use.read == IRC_NO_VALUE || a->last[use.read] < first)) {
    a->residences[first].state = state;
  }
}

irc_residence *irc_find_residences(const irc_module *module, const irc_function *function) {
  analysis a = {module, function, find_state_uses(module, function),
                .read_by_host = find_read_by_host(function),
                .residences = IRC_NEW(irc_residence, function->instructions.count)};
  a.last = find_last_reads(module, function, a.states);
  find_chains(&a);
  for (int state = 0; state < module->states.count; state++) {
    claim_state(&a, state);
  }
  for (irc_value v = 0; v < function->instructions.count; v++) {
    a.residences[v].state = a.residences[a.residences[v].first].state;
  }
  free(a.states);
  free(a.last);
  free(a.read_by_host);
  return a.residences;
}

// Marks the updates that lead from a state to the value that is stored in it.
static bool *find_reserved(const irc_module *module, const irc_function *function,
                           const state_use *states) {
  bool *reserved = IRC_NEW(bool, function->instructions.count);
  irc_value *roots = IRC_NEW(irc_value, function->instructions.count);
  for (irc_value v = 0; v < function->instructions.count; v++) {
    const irc_instruction *instruction = irc_at(function, v);
    bool continues = irc_is_update(instruction->op) || instruction->op == IRC_OP_RESHAPE;
    roots[v] = continues ? roots[instruction->operands[0]] : v;
  }
  for (int i = 0; i < module->states.count; i++) {
    irc_value v = states[i].stored;
    for (; v != IRC_NO_VALUE && roots[v] == states[i].read && v != roots[v];
         v = irc_at(function, v)->operands[0]) {
      reserved[v] = irc_is_update(irc_at(function, v)->op);
    }
  }
  free(roots);
  return reserved;
}

static irc_value copy_of(irc_builder *b, irc_value value) {
  irc_value copy = irc_unary(b, IRC_OP_COPY, value);
  if (copy != IRC_NO_VALUE) {
    irc_at(b->function, copy)->name = irc_at(b->function, value)->name;
  }
  return copy;
}

// A store takes the elements in any shape, so the reshapes before it need no kernel.
static void store_again(irc_rewrite *r, const irc_instruction *store) {
  irc_value value = store->operands[0];
  r->b.origin = store->origin;
  r->b.line = store->line;
  r->b.column = store->column;
  for (; irc_at(r->old, value)->op == IRC_OP_RESHAPE; value = irc_at(r->old, value)->operands[0]) {
    r->b.origin = irc_origin_merge(r->b.module, irc_at(r->old, value)->origin, r->b.origin);
  }
  // A kernel writes a uniform constant without ever having it in memory.
  bool is_constant = irc_op_is(irc_at(r->old, value)->op, IRC_TRAIT_CONSTANT);
  irc_store_state(&r->b, state_of(store),
                  is_constant ? copy_of(&r->b, r->mapped[value]) : r->mapped[value]);
}

// The stores come last, where they find the copies.
static void finish_reserving(irc_rewrite *r, bool *reserved) {
  for (irc_value v = 0; v < r->old->instructions.count; v++) {
    if (irc_at(r->old, v)->op == IRC_OP_STORE) {
      store_again(r, irc_at(r->old, v));
    }
  }
  for (int i = 0; i < r->old->outputs.count; i++) {
    irc_value value = r->old->outputs.items[i].value;
    if (reserved[value]) {
      r->b.origin = irc_at(r->old, value)->origin;
      r->mapped[value] = copy_of(&r->b, r->mapped[value]);
      reserved[value] = false;
    }
  }
}

bool irc_reserve_states(irc_module *module, irc_function *function, irc_diag *diag) {
  state_use *states = find_state_uses(module, function);
  irc_value *last = find_last_reads(module, function, states);
  bool *reserved = find_reserved(module, function, states);
  irc_rewrite r = irc_rewrite_begin(module, function, diag);
  while (irc_rewrite_next(&r)) {
    const irc_instruction *instruction = r.instruction;
    if (instruction->op == IRC_OP_STORE) {
      irc_rewrite_drop(&r);
    }
    for (int i = 0; instruction->op == IRC_OP_EXPECT && i < instruction->operand_count; i++) {
      r.operands[i] =
          reserved[instruction->operands[i]] ? copy_of(&r.b, r.operands[i]) : r.operands[i];
    }
    irc_value old =
        reserved[r.value] ? irc_before_reshapes(function, instruction->operands[0]) : IRC_NO_VALUE;
    if (old != IRC_NO_VALUE && last[old] > r.value) {
      r.mapped[old] = copy_of(&r.b, r.mapped[old]);
      reserved[old] = false;
    }
  }
  if (!irc_failed(diag)) {
    finish_reserving(&r, reserved);
  }
  free(states);
  free(last);
  free(reserved);
  return irc_rewrite_end(&r);
}
