// simplify: rewrites each instruction to a cheaper or more regular one that gives the same values,
// to within a rounding, NaN and infinities included. This file drives the rules, and has those for
// the larger ops.
#include "passes/optimise/simplify.h"

#include "ir/origin.h"
#include "passes/pass.h"
#include "passes/support/rewrite.h"

irc_value irc_look_through(irc_simplifier *s, irc_value value) {
  const irc_instruction *instruction = irc_definition(s, value);
  if (instruction->origin != s->instruction->origin) {
    s->absorbed = irc_origin_merge(s->b->module, s->absorbed, instruction->origin);
  }
  return instruction->operands[0];
}

// With keep_dims, a result broadcasts against its operand, which is the form that row kernels fuse.
static irc_value simplify_reduction(irc_simplifier *s) {
  const irc_instruction *reduce = s->instruction;
  const irc_type *input = irc_type_of(s->b, s->operands[0]);
  const irc_type *type = &reduce->type;
  if (irc_type_count(input) == 0) {
    return irc_splat(s->b, type, irc_op_identity(irc_op_combiner(reduce->op), type->dtype));
  }
  if (irc_type_count(input) == irc_type_count(type)) {
    return irc_reshape(s->b, s->operands[0], type->dims, type->rank);
  }
  if (irc_get_int(reduce, "keep_dims")) {
    return IRC_NO_VALUE;
  }
  irc_ints axes = irc_get_ints(reduce, "axes");
  irc_value kept = irc_reduce(s->b, reduce->op, s->operands[0], axes.items, axes.count, true);
  if (kept != IRC_NO_VALUE) {
    irc_at(s->b->function, kept)->name = reduce->name;
  }
  return irc_reshape(s->b, kept, type->dims, type->rank);
}

static bool pads_only_space_with_zeros(const irc_simplifier *s, const irc_instruction *pad) {
  double fill = 0;
  if (pad->operand_count > 1 && !irc_uniform_number(s->b->function, pad->operands[1], &fill)) {
    return false;
  }
  irc_ints before = irc_get_ints(pad, "before");
  irc_ints after = irc_get_ints(pad, "after");
  irc_ints interior = irc_get_ints(pad, "interior");
  for (int d = 0; d < pad->type.rank; d++) {
    if (irc_varies(before.items[d]) || irc_varies(after.items[d]) || before.items[d] < 0 ||
        after.items[d] < 0 || interior.items[d] != 0 ||
        (d < 2 && before.items[d] + after.items[d] != 0)) {
      return false;
    }
  }
  return fill == 0;
}

static irc_value simplify_conv(irc_simplifier *s) {
  const irc_instruction *conv = s->instruction;
  const irc_instruction *pad = irc_definition(s, s->operands[0]);
  if (pad->op != IRC_OP_PAD || !pads_only_space_with_zeros(s, pad)) {
    return IRC_NO_VALUE;
  }
  irc_sizes *sizes = s->b->module->sizes;
  int spatial = conv->type.rank - 2;
  irc_ints own = irc_get_ints(conv, "pads");
  int64_t pads[2 * IRC_MAX_RANK];
  for (int d = 0; d < spatial; d++) {
    pads[d] = irc_size_add(sizes, own.items[d], irc_get_ints(pad, "before").items[2 + d]);
    pads[spatial + d] =
        irc_size_add(sizes, own.items[spatial + d], irc_get_ints(pad, "after").items[2 + d]);
  }
  irc_value operands[] = {irc_look_through(s, s->operands[0]), s->operands[1],
                          s->operands[conv->operand_count - 1]};
  return irc_emit(
      s->b, IRC_OP_CONV, operands, conv->operand_count,
      IRC_ATTRS(irc_ints_attr("pads", pads, 2 * spatial),
                irc_ints_attr("strides", irc_get_ints(conv, "strides").items, spatial),
                irc_ints_attr("dilations", irc_get_ints(conv, "dilations").items, spatial),
                irc_int_attr("groups", irc_get_int(conv, "groups"))));
}

static irc_value simplify_concat(irc_simplifier *s) {
  irc_value *parts = IRC_NEW(irc_value, s->instruction->operand_count);
  int count = 0;
  for (int i = 0; i < s->instruction->operand_count; i++) {
    if (irc_type_count(irc_type_of(s->b, s->operands[i])) > 0) {
      parts[count++] = s->operands[i];
    }
  }
  irc_value result = count == 1 ? parts[0] : IRC_NO_VALUE;
  if (count > 1 && count < s->instruction->operand_count) {
    result = irc_concat(s->b, parts, count, (int)irc_get_int(s->instruction, "axis"));
  }
  free(parts);
  return result;
}

static irc_value apply_rules(irc_simplifier *s) {
  irc_op op = s->instruction->op;
  const irc_type *type = &s->instruction->type;
  if (irc_type_count(type) == 0 ||
      (op == IRC_OP_CONTRACT && (irc_type_count(irc_type_of(s->b, s->operands[0])) == 0 ||
                                 irc_type_count(irc_type_of(s->b, s->operands[1])) == 0))) {
    return irc_splat(s->b, type, (irc_scalar){0});
  }
  if (irc_op_is(op, IRC_TRAIT_POINTWISE)) {
    return irc_simplify_pointwise(s);
  }
  if (irc_op_is(op, IRC_TRAIT_VIEW)) {
    return irc_simplify_view(s);
  }
  if (irc_op_is(op, IRC_TRAIT_REDUCTION)) {
    return simplify_reduction(s);
  }
  if (op == IRC_OP_GATHER) {
    return irc_simplify_gather(s);
  }
  if (op == IRC_OP_CONCAT) {
    return simplify_concat(s);
  }
  return op == IRC_OP_CONV ? simplify_conv(s) : IRC_NO_VALUE;
}

// What each origin has gained. All the primitives of one source instruction gain it alike, so that
// they keep one origin, by which --no-fuse knows them.
typedef struct {
  irc_origin *origins;
  int count;
} gains;

static void gain(irc_module *module, gains *gained, irc_origin owner, irc_origin more) {
  if (owner != 0 && owner < gained->count && owner != more) {
    gained->origins[owner] = irc_origin_merge(module, gained->origins[owner], more);
  }
}

static irc_origin with_gains(irc_module *module, const gains *gained, irc_origin origin) {
  return origin < gained->count ? irc_origin_merge(module, origin, gained->origins[origin])
                                : origin;
}

static void replace(irc_rewrite *r, irc_value replacement, irc_origin absorbed, gains *gained) {
  irc_module *module = r->b.module;
  const irc_instruction *instruction = irc_at(r->b.function, replacement);
  gain(module, gained, r->b.origin, with_gains(module, gained, absorbed));
  if (replacement < r->first_built && !irc_op_is(instruction->op, IRC_TRAIT_CONSTANT)) {
    if (instruction->origin != r->b.origin) {
      gain(module, gained, instruction->origin, with_gains(module, gained, r->b.origin));
    }
    r->b.origin = 0;
  }
  irc_rewrite_replace(r, replacement);
}

static void apply_gains(irc_module *module, const irc_function *function, gains *gained) {
  for (irc_origin origin = 1; origin < gained->count; origin++) {
    gained->origins[origin] = with_gains(module, gained, origin);
  }
  for (irc_value v = function->param_count; v < function->instructions.count; v++) {
    irc_instruction *instruction = irc_at(function, v);
    if (instruction->origin < gained->count) {
      instruction->origin = gained->origins[instruction->origin];
    }
  }
}

bool irc_pass_simplify(irc_module *module, irc_function *function, const irc_pass_facts *facts,
                       irc_diag *diag) {
  (void)facts;
  if (irc_is_scheduled(function)) {
    return true;
  }
  gains gained = {IRC_NEW(irc_origin, module->origins.count + 1), module->origins.count + 1};
  irc_rewrite r = irc_rewrite_begin(module, function, diag);
  while (irc_rewrite_next(&r)) {
    if (irc_is_pure(r.instruction) && !irc_op_is(r.instruction->op, IRC_TRAIT_CONSTANT)) {
      irc_simplifier s = {&r.b, r.instruction, r.operands};
      irc_value replacement = apply_rules(&s);
      // Other steps may come to another spelling of a size that varies.
      if (replacement != IRC_NO_VALUE &&
          irc_same_type(irc_type_of(&r.b, replacement), &r.instruction->type)) {
        replace(&r, replacement, s.absorbed, &gained);
      }
    }
  }
  apply_gains(module, r.b.function, &gained);
  free(gained.origins);
  return irc_rewrite_end(&r);
}
