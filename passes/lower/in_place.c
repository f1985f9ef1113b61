// Updates in place, and values that lie in a state's memory.
#include "passes/lower/in_place.h"

#include "ir/footprint.h"
#include "ir/origin.h"
#include "passes/support/rewrite.h"

#include <string.h>

// A reshape whose sizes only a run can compare may have an operand that overflows its memory.
static bool is_sure_reshape(const irc_instruction *instruction) {
  return instruction->op == IRC_OP_RESHAPE && instruction->need == 0;
}

irc_value irc_before_reshapes(const irc_function *function, irc_value value) {
  while (is_sure_reshape(irc_at(function, value))) {
    value = irc_at(function, value)->operands[0];
  }
  return value;
}

bool irc_is_computed(const irc_instruction *instruction) {
  irc_op op = instruction->op;
  return op == IRC_OP_KERNEL || op == IRC_OP_DELAY || op == IRC_OP_RESULT ||
         (irc_op_is(op, IRC_TRAIT_CONTROL) && instruction->result_count > 0);
}

// A delay copies to memory of its own.
static bool can_be_placed(const irc_instruction *instruction) {
  return irc_is_computed(instruction) && instruction->op != IRC_OP_DELAY;
}

// The instruction that the value is a result of.
static irc_value maker_of(const irc_function *function, irc_value value) {
  const irc_instruction *instruction = irc_at(function, value);
  return instruction->op == IRC_OP_RESULT ? instruction->operands[0] : value;
}

static int state_of(const irc_instruction *instruction) {
  return (int)irc_get_int(instruction, "state");
}

static int state_count(const irc_module *module, const irc_function *function) {
  return function->is_body ? function->outputs.count : module->states.count;
}

// The state that this is the old value of, or IRC_NO_STATE.
static int state_read_by(const irc_function *function, irc_value value) {
  const irc_instruction *instruction = irc_at(function, value);
  if (instruction->op == IRC_OP_STATE) {
    return state_of(instruction);
  }
  return value < function->carried ? value : IRC_NO_STATE;
}

// What a function does with one state.
typedef struct {
  irc_value read, stored; // or IRC_NO_VALUE
} state_use;

static state_use *find_state_uses(const irc_module *module, const irc_function *function) {
  state_use *uses = IRC_NEW(state_use, state_count(module, function));
  for (int i = 0; i < state_count(module, function); i++) {
    uses[i] = (state_use){IRC_NO_VALUE,
                          function->is_body ? function->outputs.items[i].value : IRC_NO_VALUE};
  }
  for (irc_value v = 0; v < function->instructions.count; v++) {
    const irc_instruction *instruction = irc_at(function, v);
    if (state_read_by(function, v) != IRC_NO_STATE) {
      uses[state_read_by(function, v)].read = v;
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
  for (int i = 0; i < state_count(module, function); i++) {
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
  for (int i = 0; !function->is_body && i < function->outputs.count; i++) {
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
  while (uses[value] == 1 && is_sure_reshape(irc_at(body, value))) {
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

// The operand that the value would overwrite if it could, or IRC_NO_VALUE.
static irc_value destination_of(const analysis *a, irc_value v) {
  irc_value maker = maker_of(a->function, v);
  const irc_instruction *instruction = irc_at(a->function, maker);
  if (instruction->op == IRC_OP_KERNEL) {
    irc_value position = updated_parameter(irc_body(a->module, instruction));
    return position == IRC_NO_VALUE ? IRC_NO_VALUE : instruction->operands[position];
  }
  if (!irc_owns_bodies(a->module, instruction) ||
      v - maker >= irc_body(a->module, instruction)->carried) {
    return IRC_NO_VALUE;
  }
  irc_value old = instruction->operands[1 + v - maker];
  int readers = 0;
  for (int i = 0; i < instruction->operand_count; i++) {
    readers += instruction->operands[i] == old;
  }
  return readers == 1 ? old : IRC_NO_VALUE;
}

// The operand whose memory the value takes over, or IRC_NO_VALUE.
static irc_value overwritten_by(const analysis *a, irc_value v) {
  irc_value old = destination_of(a, v);
  if (old == IRC_NO_VALUE) {
    return IRC_NO_VALUE;
  }
  const irc_instruction *source = irc_at(a->function, old);
  irc_value end = a->residences[v].last;
  int state = state_read_by(a->function, old);
  // A state's memory has to end the run with the value that is stored in it.
  bool is_writable = state != IRC_NO_STATE ? a->states[state].stored == end && !a->read_by_host[end]
                                           : can_be_placed(source) && !a->read_by_host[old];
  bool is_last_reader = a->last[old] == maker_of(a->function, v);
  return is_writable && is_last_reader && lie_alike(source, irc_at(a->function, v)) ? old
                                                                                    : IRC_NO_VALUE;
}

static void find_chains(analysis *a) {
  int count = a->function->instructions.count;
  irc_residence *residences = a->residences;
  for (irc_value v = 0; v < count; v++) {
    residences[v] = (irc_residence){v, v, state_read_by(a->function, v)};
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

// Whether a kernel goes element by element, and reads this operand only at the place that it is
// about to write.
static bool reads_in_step(const irc_module *module, const irc_instruction *kernel,
                          irc_value operand) {
  if (kernel->op != IRC_OP_KERNEL) {
    return false;
  }
  const irc_function *body = irc_body(module, kernel);
  bool *follows = IRC_NEW(bool, body->instructions.count);
  bool in_step = true;
  for (irc_value v = 0; in_step && v < body->instructions.count; v++) {
    const irc_instruction *instruction = irc_at(body, v);
    irc_op op = instruction->op;
    follows[v] = v < body->param_count && kernel->operands[v] == operand;
    for (int i = 0; i < instruction->operand_count; i++) {
      follows[v] |= follows[instruction->operands[i]];
    }
    bool keeps_places =
        v < body->param_count || op == IRC_OP_RESHAPE || irc_op_is(op, IRC_TRAIT_POINTWISE);
    in_step = follows[v] ? keeps_places &&
                               irc_type_count(&instruction->type) == irc_type_count(&kernel->type)
                         : !irc_op_is(op, IRC_TRAIT_REDUCTION | IRC_TRAIT_CONTRACTION);
  }
  free(follows);
  return in_step;
}

// Whether the state's old value has been read for the last time when this one is written.
static bool is_vacant(const analysis *a, state_use use, irc_value value) {
  irc_value maker = maker_of(a->function, value);
  return use.read == IRC_NO_VALUE || a->last[use.read] < maker ||
         (a->function->is_body && a->last[use.read] == maker &&
          reads_in_step(a->module, irc_at(a->function, maker), use.read));
}

// A new value is computed straight into its state if the old one has been read for the last time.
static void claim_state(analysis *a, int state) {
  state_use use = a->states[state];
  if (use.stored == IRC_NO_VALUE || a->read_by_host[use.stored] ||
      irc_at(a->function, use.stored)->has_layout) {
    return;
  }
  irc_value first = a->residences[use.stored].first;
  if (can_be_placed(irc_at(a->function, first)) && a->residences[first].state == IRC_NO_STATE &&
      is_vacant(a, use, first)) {
    a->residences[first].state = state;
  }
}

irc_residence *irc_find_residences(const irc_module *module, const irc_function *function) {
  analysis a = {module, function, find_state_uses(module, function),
                .read_by_host = find_read_by_host(function),
                .residences = IRC_NEW(irc_residence, function->instructions.count)};
  a.last = find_last_reads(module, function, a.states);
  find_chains(&a);
  for (int state = 0; state < state_count(module, function); state++) {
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
    bool continues = irc_is_update(instruction->op) || is_sure_reshape(instruction);
    roots[v] = continues ? roots[instruction->operands[0]] : v;
  }
  for (int i = 0; i < state_count(module, function); i++) {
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
  for (; is_sure_reshape(irc_at(r->old, value)); value = irc_at(r->old, value)->operands[0]) {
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
  for (int i = 0; !r->old->is_body && i < r->old->outputs.count; i++) {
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
