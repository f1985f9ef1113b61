// fuse: wraps each stored value, with all that is computed on the way to it, in a `kernel`.
#include "passes/lower/fuse.h"

#include "ir/origin.h"
#include "passes/lower/in_place.h"
#include "passes/support/bodies.h"

#include <string.h>

typedef struct {
  irc_rewrite r;
  const bool *stored;
  int *visit;       // the last kernel that each old value was collected for, from 1
  irc_value *inner; // its value in that kernel's body
  int kernel_count;
  bool copies_parts; // each concatenation keeps its launches
  IRC_VECTOR(irc_value) inputs, members;
} outliner;

bool irc_is_fused(const irc_function *function) {
  for (irc_value v = 0; v < function->instructions.count; v++) {
    if (irc_at(function, v)->op == IRC_OP_KERNEL) {
      return true;
    }
  }
  return false;
}

static void collect(outliner *o, irc_value value, bool is_root) {
  const irc_instruction *instruction = irc_at(o->r.old, value);
  irc_scalar uniform;
  if (o->visit[value] == o->kernel_count) {
    return;
  }
  o->visit[value] = o->kernel_count;
  if (o->stored[value] && !is_root && !irc_constant_uniform(instruction, &uniform)) {
    IRC_PUSH(o->inputs, value);
    return;
  }
  for (int i = 0; i < instruction->operand_count; i++) {
    collect(o, instruction->operands[i], false);
  }
  IRC_PUSH(o->members, value);
}

static irc_builder begin_body(outliner *o) {
  irc_module *module = o->r.b.module;
  const char *name = irc_arena_format(&module->arena, "kernel%d", o->kernel_count);
  irc_builder body = o->r.b;
  body.function = irc_function_new(name);
  IRC_PUSH(module->functions, body.function);
  return body;
}

static irc_value call_body(outliner *o, irc_builder *body, irc_value result,
                           const irc_value *inputs, int count) {
  irc_return(body, result, "result");
  int position = o->r.b.module->functions.count - 1;
  return irc_emit(&o->r.b, IRC_OP_KERNEL, inputs, count, IRC_ATTRS(irc_int_attr("body", position)));
}

// A kernel stands for the instructions that do work in it, or else for the views that it copies.
static irc_origin merge_origins(const outliner *o) {
  irc_origin work = 0;
  irc_origin views = 0;
  for (int i = 0; i < o->members.count; i++) {
    const irc_instruction *member = irc_at(o->r.old, o->members.items[i]);
    if (!irc_op_is(member->op, IRC_TRAIT_CONSTANT)) {
      irc_origin *set = irc_op_is(member->op, IRC_TRAIT_VIEW | IRC_TRAIT_DECODES) ? &views : &work;
      *set = irc_origin_merge(o->r.b.module, *set, member->origin);
    }
  }
  return work ? work : views;
}

static void outline(outliner *o) {
  irc_rewrite *r = &o->r;
  o->kernel_count++;
  o->inputs.count = o->members.count = 0;
  collect(o, r->value, true);
  irc_builder body = begin_body(o);
  body.origin = 0;
  for (int i = 0; i < o->inputs.count; i++) {
    irc_value *input = &o->inputs.items[i];
    const irc_instruction *source = irc_at(r->old, *input);
    o->inner[*input] = irc_param(&body, source->name ? source->name : "input", &source->type);
    *input = r->mapped[*input];
  }
  for (int i = 0; i < o->members.count; i++) {
    const irc_instruction *member = irc_at(r->old, o->members.items[i]);
    for (int j = 0; j < member->operand_count; j++) {
      r->operands[j] = o->inner[member->operands[j]];
      if (member->op == IRC_OP_CONCAT && o->copies_parts) {
        r->operands[j] = irc_unary(&body, IRC_OP_COPY, r->operands[j]);
      }
    }
    irc_value copy = irc_clone(&body, member, r->operands);
    irc_at(body.function, copy)->has_layout = false;
    o->inner[o->members.items[i]] = copy;
  }
  r->b.origin = merge_origins(o);
  irc_value call = call_body(o, &body, o->inner[r->value], o->inputs.items, o->inputs.count);
  irc_rewrite_replace(r, call);
  if (call != IRC_NO_VALUE) {
    irc_instruction *kernel = irc_at(r->b.function, call);
    kernel->has_layout = r->instruction->has_layout;
    memcpy(kernel->layout, r->instruction->layout, sizeof kernel->layout);
  }
}

static irc_value copy_kernel(outliner *o, irc_value value, irc_origin origin) {
  o->kernel_count++;
  o->r.b.origin = origin;
  irc_builder body = begin_body(o);
  const irc_instruction *source = irc_at(o->r.b.function, value);
  irc_scalar uniform;
  // A kernel writes a uniform constant without ever having it in memory.
  bool is_uniform = irc_constant_uniform(source, &uniform);
  irc_value input = is_uniform ? irc_splat(&body, &source->type, uniform)
                               : irc_param(&body, "input", &source->type);
  return call_body(o, &body, irc_unary(&body, IRC_OP_COPY, input), &value, !is_uniform);
}

// What the caller reads needs a row-major buffer of its own.
static irc_value own_buffer(outliner *o, irc_value value, bool is_taken) {
  const irc_instruction *source = irc_at(o->r.b.function, value);
  if (irc_is_computed(source) && !source->has_layout && !is_taken) {
    return value;
  }
  // A further copy names one source: n equal outputs would otherwise list n sources each.
  bool abridged = is_taken && source->origin != 0;
  irc_origin origin =
      abridged ? irc_origin_first(o->r.b.module, source->origin).id : source->origin;
  irc_value call = copy_kernel(o, value, origin);
  irc_at(o->r.b.function, call)->name = source->name;
  return call;
}

static void fuse_instruction(outliner *o) {
  irc_rewrite *r = &o->r;
  irc_op op = r->instruction->op;
  if (!o->stored[r->value]) {
    irc_rewrite_drop(r);
  } else if (op == IRC_OP_EXPECT) {
    r->operands[0] = own_buffer(o, r->operands[0], false);
    r->operands[1] = own_buffer(o, r->operands[1], false);
  } else if (op == IRC_OP_DELAY && irc_at(r->b.function, r->operands[0])->has_layout) {
    r->operands[0] = own_buffer(o, r->operands[0], false);
  } else if (op != IRC_OP_KERNEL && !irc_op_is(op, IRC_TRAIT_INTERNAL | IRC_TRAIT_CONSTANT |
                                                       IRC_TRAIT_EFFECT | IRC_TRAIT_CONTROL)) {
    outline(o);
  }
}

static void give_outputs_buffers(outliner *o) {
  irc_rewrite *r = &o->r;
  bool *taken = IRC_NEW(bool, r->old->instructions.count);
  for (int i = 0; i < r->old->outputs.count; i++) {
    irc_output output = r->old->outputs.items[i];
    irc_return(&r->b, own_buffer(o, r->mapped[output.value], taken[output.value]), output.name);
    taken[output.value] = true;
  }
  free(taken);
}

static bool form_kernels(irc_module *module, irc_function *function, const irc_pass_facts *facts,
                         int *kernel_count, irc_diag *diag) {
  bool *stored = irc_choose_stored(module->sizes, function, facts);
  outliner o = {irc_rewrite_begin(module, function, diag), stored,
                IRC_NEW(int, function->instructions.count),
                IRC_NEW(irc_value, function->instructions.count),
                .copies_parts = facts->fusion != IRC_FUSE_ALL};
  while (irc_rewrite_next(&o.r)) {
    fuse_instruction(&o);
  }
  if (!irc_failed(diag) && !function->is_body) {
    give_outputs_buffers(&o);
  }
  *kernel_count = o.kernel_count;
  free(stored);
  free(o.visit);
  free(o.inner);
  free(o.inputs.items);
  free(o.members.items);
  return irc_rewrite_end(&o.r);
}

// Copies each stored value that does not lie in its state. Those that are other states go first,
// as that frees the memory which they lie in.
static bool copy_to_states(irc_module *module, irc_function *function, int *kernel_count,
                           irc_diag *diag) {
  irc_residence *residences = irc_find_residences(module, function);
  IRC_VECTOR(const irc_instruction *) stores[2] = {0};
  outliner o = {irc_rewrite_begin(module, function, diag), .kernel_count = *kernel_count};
  while (irc_rewrite_next(&o.r)) {
    const irc_instruction *store = o.r.instruction;
    if (store->op == IRC_OP_STORE &&
        residences[store->operands[0]].state != irc_get_int(store, "state")) {
      IRC_PUSH(stores[irc_operand(function, store, 0)->op != IRC_OP_STATE], store);
      irc_rewrite_drop(&o.r);
    }
  }
  for (int turn = 0; turn < IRC_COUNT(stores); turn++) {
    for (int i = 0; i < stores[turn].count && !irc_failed(diag); i++) {
      const irc_instruction *store = stores[turn].items[i];
      irc_value copy = copy_kernel(&o, o.r.mapped[store->operands[0]], store->origin);
      irc_clone(&o.r.b, store, &copy);
    }
    free((void *)stores[turn].items);
  }
  *kernel_count = o.kernel_count;
  free(residences);
  return irc_rewrite_end(&o.r);
}

// The same for a body's outputs.
static bool copy_to_results(irc_module *module, irc_function *body, int *kernel_count,
                            irc_diag *diag) {
  irc_residence *residences = irc_find_residences(module, body);
  outliner o = {irc_rewrite_begin(module, body, diag), .kernel_count = *kernel_count};
  while (irc_rewrite_next(&o.r)) {
  }
  irc_value *results = IRC_NEW(irc_value, body->outputs.count);
  for (int turn = 0; turn < 2; turn++) {
    for (int i = 0; i < body->outputs.count && !irc_failed(diag); i++) {
      irc_value value = body->outputs.items[i].value;
      if (turn == (value >= body->carried)) {
        bool lies_there = residences[value].state == i;
        results[i] = lies_there ? o.r.mapped[value]
                                : copy_kernel(&o, o.r.mapped[value], irc_at(body, value)->origin);
        irc_set_name(&o.r.b, lies_there ? IRC_NO_VALUE : results[i], body->outputs.items[i].name);
      }
    }
  }
  for (int i = 0; i < body->outputs.count; i++) {
    irc_return(&o.r.b, results[i], body->outputs.items[i].name);
  }
  *kernel_count = o.kernel_count;
  free(results);
  free(residences);
  return irc_rewrite_end(&o.r);
}

// A branch or a loop overwrites what it carries, so it gets a copy of any that it may not.
static bool copy_carried(irc_module *module, irc_function *function, int *kernel_count,
                         irc_diag *diag) {
  irc_residence *residences = irc_find_residences(module, function);
  outliner o = {irc_rewrite_begin(module, function, diag), .kernel_count = *kernel_count};
  irc_rewrite *r = &o.r;
  while (irc_rewrite_next(r)) {
    const irc_function *body =
        irc_owns_bodies(module, r->instruction) ? irc_body(module, r->instruction) : NULL;
    for (int i = 0; body != NULL && i < body->carried && !irc_failed(diag); i++) {
      if (residences[r->value + i].first == r->value + i) {
        r->operands[1 + i] = copy_kernel(&o, r->operands[1 + i], r->instruction->origin);
        irc_set_name(&r->b, r->operands[1 + i], irc_at(body, i)->name);
      }
    }
  }
  *kernel_count = o.kernel_count;
  free(residences);
  return irc_rewrite_end(r);
}

bool irc_pass_fuse(irc_module *module, irc_function *function, const irc_pass_facts *facts,
                   irc_diag *diag) {
  int kernel_count = 0;
  bool has_states = function->is_body || module->states.count > 0;
  bool ok =
      (!has_states || irc_is_fused(function) || irc_reserve_states(module, function, diag)) &&
      form_kernels(module, function, facts, &kernel_count, diag) &&
      (!irc_has_bodies(module, function) || copy_carried(module, function, &kernel_count, diag));
  // When states trade values, one copy is made while its state is still to be read. The second
  // round copies that again, after every read.
  for (int round = 0; ok && has_states && round < 2; round++) {
    ok = (function->is_body ? copy_to_results : copy_to_states)(module, function, &kernel_count,
                                                                diag);
  }
  return ok;
}
