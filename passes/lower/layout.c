// layout: chooses the order of each value's axes in memory. Convolutions run channels-last, and
// everything else follows its operands, so copies are needed only where the program meets its
// caller, who sees row-major tensors.
#include "passes/lower/layout.h"

#include "passes/lower/fuse.h"
#include "passes/lower/in_place.h"
#include "passes/pass.h"
#include "passes/support/match.h"
#include "passes/support/rewrite.h"
#include "passes/support/shape.h"

#include <string.h>

// A convolution with fewer input channels than this does not gain from having them innermost.
enum { FEW_CHANNELS = 8 };

// How a value lies in memory, or would if it were stored.
typedef struct {
  int64_t strides[IRC_MAX_RANK]; // only their order matters
  enum { FOLLOWS_NOTHING, FOLLOWS_MEMORY, FOLLOWS_CONTRACTION } claim;
  bool row_major;          // and so is everything that it is a view of
  bool shuffled;           // axis 1 merges axes that lie the other way round in memory
  irc_value channels_last; // a copy that has been made of it, or 0
  irc_value for_caller;    // likewise
} placement;

typedef struct {
  irc_rewrite r;
  const irc_pass_facts *facts;
  IRC_VECTOR(placement) placements; // of the new values
} planner;

void irc_layout_strides(const irc_instruction *instruction, int64_t *strides) {
  int64_t stride = 1;
  for (int i = instruction->type.rank - 1; i >= 0; i--) {
    int axis = instruction->has_layout ? instruction->layout[i] : i;
    strides[axis] = stride;
    stride *= irc_size_bound(instruction->type.dims[axis]);
  }
}

void irc_layout_steps(irc_sizes *sizes, const irc_instruction *instruction, int64_t *steps) {
  int64_t step = 1;
  for (int i = instruction->type.rank - 1; i >= 0; i--) {
    int axis = instruction->has_layout ? instruction->layout[i] : i;
    steps[axis] = step;
    step = irc_size_mul(sizes, step, instruction->type.dims[axis]);
  }
}

// Orders the axes by falling stride, leaving those of extent 1 where they are.
static void set_layout(irc_instruction *instruction, const int64_t *strides) {
  const irc_type *type = &instruction->type;
  instruction->has_layout = false;
  for (int i = 0; i < type->rank; i++) {
    instruction->layout[i] = (int8_t)i;
  }
  for (int i = 0; i < type->rank; i++) {
    for (int j = i + 1; j < type->rank && type->dims[i] > 1; j++) {
      int8_t outer = instruction->layout[i];
      int8_t inner = instruction->layout[j];
      if (type->dims[j] > 1 && strides[inner] > strides[outer]) {
        instruction->layout[i] = inner;
        instruction->layout[j] = outer;
        instruction->has_layout = true;
      }
    }
  }
}

static void set_channels_last(irc_instruction *instruction) {
  int64_t strides[IRC_MAX_RANK] = {0};
  for (int d = 0; d < instruction->type.rank; d++) {
    strides[d] = d == 1 ? 0 : IRC_MAX_RANK - d;
  }
  set_layout(instruction, strides);
}

static void reshape_strides(irc_sizes *sizes, const irc_type *from, const int64_t *strides,
                            const irc_type *to, placement *result) {
  for (irc_axis_run run = {0};
       irc_type_count(from) > 0 && irc_next_axis_run(sizes, from, to, &run);) {
    int64_t stride = strides[run.from_end - 1];
    result->shuffled |= run.to_begin == 1 && strides[run.from_begin] < stride;
    // Each reshape of a transposed value makes them larger.
    stride = irc_min(stride, INT64_MAX / irc_type_count(to));
    for (int d = run.to_end - 1; d >= run.to_begin; d--) {
      result->strides[d] = stride;
      stride *= irc_size_bound(to->dims[d]);
    }
  }
}

static placement place_view(const planner *p, const irc_instruction *view) {
  const irc_type *from = irc_type_of(&p->r.b, view->operands[0]);
  placement source = p->placements.items[view->operands[0]];
  placement result = {.claim = source.claim ? FOLLOWS_MEMORY : FOLLOWS_NOTHING};
  bool same_count = irc_type_count(from) == irc_type_count(&view->type);
  if (view->op == IRC_OP_RESHAPE || (view->op == IRC_OP_BROADCAST && same_count)) {
    reshape_strides(p->r.b.module->sizes, from, source.strides, &view->type, &result);
    result.claim = source.claim;
    result.row_major = source.row_major;
  } else if (view->op == IRC_OP_BROADCAST) {
    result.claim = FOLLOWS_NOTHING;
  } else {
    for (int d = 0; d < view->type.rank; d++) {
      int axis = d < from->rank ? d : d - (view->type.rank - from->rank);
      bool transposed = view->op == IRC_OP_TRANSPOSE;
      result.strides[d] = source.strides[transposed ? irc_get_ints(view, "perm").items[d] : axis];
    }
  }
  return result;
}

// The operand that a pointwise op or a concatenation takes its layout from, or IRC_NO_VALUE.
static irc_value leading_operand(const planner *p, const irc_instruction *instruction) {
  irc_value best = IRC_NO_VALUE;
  int64_t best_score = 0;
  for (int i = 0; i < instruction->operand_count; i++) {
    irc_value operand = instruction->operands[i];
    const placement *place = &p->placements.items[operand];
    const irc_type *type = irc_type_of(&p->r.b, operand);
    int64_t score = irc_type_count(type);
    if (instruction->op != IRC_OP_CONCAT) {
      score = irc_same_shape(type, &instruction->type) ? (place->claim * 2) + !place->row_major : 0;
    }
    if (place->claim != FOLLOWS_NOTHING && score > best_score) {
      best = operand;
      best_score = score;
    }
  }
  return best;
}

static void follow_reduction(const planner *p, irc_instruction *reduce) {
  const placement *source = &p->placements.items[reduce->operands[0]];
  irc_ints axes = irc_get_ints(reduce, "axes");
  bool keep_dims = irc_get_int(reduce, "keep_dims");
  int64_t strides[IRC_MAX_RANK] = {0};
  for (int d = 0, next = 0, kept = 0; kept < reduce->type.rank; d++) {
    bool reduced = next < axes.count && axes.items[next] == d;
    next += reduced;
    if (keep_dims || !reduced) {
      strides[kept++] = source->strides[d];
    }
  }
  set_layout(reduce, strides);
}

static placement place_stored(const planner *p, irc_instruction *instruction) {
  irc_op op = instruction->op;
  placement result = {.claim = FOLLOWS_MEMORY};
  if (irc_op_is(op, IRC_TRAIT_POINTWISE) || op == IRC_OP_CONCAT) {
    irc_value leader = leading_operand(p, instruction);
    if (leader == IRC_NO_VALUE) {
      result.claim = FOLLOWS_NOTHING;
    } else {
      // The stride of an axis of extent 1, as parts are stacked along, says nothing.
      if (op != IRC_OP_CONCAT || !p->placements.items[leader].row_major) {
        set_layout(instruction, p->placements.items[leader].strides);
      }
      result.claim = op == IRC_OP_CONCAT ? FOLLOWS_MEMORY : p->placements.items[leader].claim;
    }
  } else if (op == IRC_OP_GATHER && irc_type_of(&p->r.b, instruction->operands[1])->rank == 1) {
    const placement *table = &p->placements.items[instruction->operands[0]];
    if (table->claim != FOLLOWS_NOTHING) {
      set_layout(instruction, table->strides);
    }
  } else if (op == IRC_OP_DEQUANTIZE) {
    const placement *codes = &p->placements.items[instruction->operands[0]];
    result.claim = codes->claim;
    if (codes->claim != FOLLOWS_NOTHING) {
      set_layout(instruction, codes->strides);
    }
  } else if (irc_is_update(op)) {
    // To work in place, it lies as its destination does.
    const irc_instruction *old = irc_at(p->r.b.function, instruction->operands[0]);
    instruction->has_layout = old->has_layout;
    memcpy(instruction->layout, old->layout, sizeof old->layout);
  } else if (irc_op_is(op, IRC_TRAIT_REDUCTION)) {
    follow_reduction(p, instruction);
  } else if (irc_op_is(op, IRC_TRAIT_CONTRACTION)) {
    result.claim = FOLLOWS_CONTRACTION;
  } else if (irc_op_is(op, IRC_TRAIT_CONSTANT) || op == IRC_OP_IOTA) {
    result.claim = FOLLOWS_NOTHING;
  }
  if (op == IRC_OP_CONV) {
    set_channels_last(instruction);
  }
  irc_layout_strides(instruction, result.strides);
  result.row_major = !instruction->has_layout;
  return result;
}

// Places the values that have been built since the last call.
static void catch_up(planner *p) {
  const irc_function *function = p->r.b.function;
  while (p->placements.count < function->instructions.count) {
    irc_instruction *instruction = irc_at(function, p->placements.count);
    placement place = irc_op_is(instruction->op, IRC_TRAIT_VIEW) ? place_view(p, instruction)
                                                                 : place_stored(p, instruction);
    IRC_PUSH(p->placements, place);
  }
}

static irc_value copy_for_caller(planner *p, irc_value value) {
  placement *place = &p->placements.items[value];
  if (!place->row_major && !place->for_caller) {
    const irc_instruction *source = irc_at(p->r.b.function, value);
    irc_builder b = p->r.b;
    b.origin = source->origin;
    place->for_caller = irc_unary(&b, IRC_OP_COPY, value);
    irc_at(b.function, place->for_caller)->name = source->name;
  }
  return place->row_major ? value : place->for_caller;
}

static irc_value copy_channels_last(planner *p, irc_value x) {
  placement *place = &p->placements.items[x];
  const irc_type *type = irc_type_of(&p->r.b, x);
  bool innermost = !place->shuffled;
  for (int d = 2; d < type->rank; d++) {
    innermost = innermost && (type->dims[d] == 1 || place->strides[d] > place->strides[1]);
  }
  const irc_instruction *source = irc_at(p->r.b.function, x);
  // The copy stays narrow, so that the convolution can multiply it so.
  bool widens =
      source->op == IRC_OP_CAST && irc_is_half(irc_operand(p->r.b.function, source, 0)->type.dtype);
  if (!innermost && (widens || source->op == IRC_OP_DEQUANTIZE)) {
    irc_value operands[IRC_MOST_DEQUANTIZE_OPERANDS];
    memcpy(operands, source->operands, (size_t)source->operand_count * sizeof *operands);
    operands[0] = copy_channels_last(p, operands[0]);
    return irc_reemit(&p->r.b, source, operands);
  }
  if (!innermost && !place->channels_last) {
    place->channels_last = irc_unary(&p->r.b, IRC_OP_COPY, x);
    set_channels_last(irc_at(p->r.b.function, place->channels_last));
  }
  return innermost ? x : place->channels_last;
}

// Whether padding the codes with their zero point, or with 0 if they have none, pads this with 0.
static bool pads_as_codes(const irc_function *function, const irc_instruction *x) {
  bool pads = x->op == IRC_OP_DEQUANTIZE && x->operand_count < 4;
  for (int i = 1; pads && i < x->operand_count; i++) {
    const irc_type *type = &irc_operand(function, x, i)->type;
    pads = irc_type_count(type) == 1 &&
           (i == 1 || type->dtype == irc_operand(function, x, 0)->type.dtype);
  }
  return pads;
}

static irc_value padded_copy(irc_builder *b, irc_value x, const int64_t *before,
                             const int64_t *after) {
  const irc_instruction *source = irc_at(b->function, x);
  int rank = source->type.rank;
  const irc_attr attrs[] = {irc_ints_attr("before", before, rank),
                            irc_ints_attr("after", after, rank)};
  if (!pads_as_codes(b->function, source)) {
    return irc_unary(b, IRC_OP_COPY, irc_emit(b, IRC_OP_PAD, &x, 1, attrs, IRC_COUNT(attrs)));
  }
  irc_value operands[IRC_MOST_DEQUANTIZE_OPERANDS];
  int count = source->operand_count;
  memcpy(operands, source->operands, (size_t)count * sizeof *operands);
  irc_value padded[] = {operands[0],
                        count > 2 ? irc_reshape(b, operands[2], NULL, 0) : IRC_NO_VALUE};
  operands[0] = irc_unary(b, IRC_OP_COPY,
                          irc_emit(b, IRC_OP_PAD, padded, count - 1, attrs, IRC_COUNT(attrs)));
  return irc_reemit(b, source, operands);
}

// Builds the current convolution on its new operands, with one attribute changed.
static void replace_convolution(irc_rewrite *r, irc_attr changed) {
  const irc_instruction *conv = r->instruction;
  irc_attr *attrs = IRC_NEW(irc_attr, conv->attr_count);
  for (int i = 0; i < conv->attr_count; i++) {
    attrs[i] = strcmp(conv->attrs[i].name, changed.name) == 0 ? changed : conv->attrs[i];
  }
  irc_rewrite_replace(
      r, irc_emit(&r->b, IRC_OP_CONV, r->operands, conv->operand_count, attrs, conv->attr_count));
  free(attrs);
}

// With the padding in memory, a row of the window is read in one run, with no test for each pixel.
static void pad_in_memory(planner *p) {
  irc_rewrite *r = &p->r;
  const irc_instruction *conv = r->instruction;
  irc_ints pads = irc_get_ints(conv, "pads");
  int rank = conv->type.rank;
  int64_t before[IRC_MAX_RANK] = {0};
  int64_t after[IRC_MAX_RANK] = {0};
  static const int64_t none[2 * IRC_MAX_RANK] = {0};
  if (memcmp(pads.items, none, (size_t)pads.count * sizeof *none) == 0) {
    return;
  }
  for (int d = 2; d < rank; d++) {
    before[d] = pads.items[d - 2];
    after[d] = pads.items[d - 2 + rank - 2];
  }
  r->operands[0] = padded_copy(&r->b, r->operands[0], before, after);
  replace_convolution(r, irc_ints_attr("pads", none, pads.count));
}

// A depthwise convolution with a few filters for each channel would fill only that many lanes of
// a vector. With each channel said that many times over, it has one filter for each.
static bool repeat_channels(planner *p) {
  irc_rewrite *r = &p->r;
  const irc_instruction *conv = r->instruction;
  irc_type type = *irc_type_of(&r->b, r->operands[0]);
  int64_t groups = irc_get_int(conv, "groups");
  int64_t times = conv->type.dims[1] / groups;
  if (groups == 1 || groups != type.dims[1] || times < 2 || times > FEW_CHANNELS ||
      irc_at(r->b.function, r->operands[0])->op == IRC_OP_DEQUANTIZE) {
    return false;
  }
  irc_type split = {type.dtype, type.rank + 1, {type.dims[0], groups, 1}};
  memcpy(split.dims + 3, type.dims + 2, (size_t)(type.rank - 2) * sizeof *type.dims);
  irc_value x = irc_reshape(&r->b, copy_channels_last(p, r->operands[0]), split.dims, split.rank);
  split.dims[2] = times;
  type.dims[1] *= times;
  x = irc_reshape(&r->b, irc_broadcast(&r->b, x, split.dims, split.rank), type.dims, type.rank);
  catch_up(p);
  r->operands[0] = copy_channels_last(p, x);
  replace_convolution(r, irc_int_attr("groups", type.dims[1]));
  return true;
}

static void prepare_convolution(planner *p) {
  if (repeat_channels(p)) {
    return;
  }
  irc_value x = p->r.operands[0];
  int64_t channels = irc_type_of(&p->r.b, x)->dims[1];
  if (channels >= FEW_CHANNELS || irc_get_int(p->r.instruction, "groups") > 1) {
    p->r.operands[0] = copy_channels_last(p, x);
  } else if (p->facts->pad_narrow_convolutions) {
    pad_in_memory(p);
  }
}

// Attention's heads are nearly always transposed back next to each other, so store them that way.
static void anticipate_transpose(planner *p, const int *uses) {
  const irc_instruction *transpose = p->r.instruction;
  irc_value source = p->r.operands[0];
  irc_instruction *attention = irc_at(p->r.b.function, source);
  irc_ints perm = irc_get_ints(transpose, "perm");
  if (attention->op != IRC_OP_ATTENTION || uses[transpose->operands[0]] != 1 ||
      perm.items[perm.count - 1] != perm.count - 1) {
    return;
  }
  int64_t strides[IRC_MAX_RANK] = {0};
  for (int d = 0; d < perm.count; d++) {
    strides[perm.items[d]] = perm.count - d;
  }
  set_layout(attention, strides);
  p->placements.items[source] = place_stored(p, attention);
}

// Whether the reshape merges axes that lie the other way round in memory.
static bool interleaves(irc_sizes *sizes, const irc_type *from, const int64_t *strides,
                        const irc_type *to) {
  for (irc_axis_run run = {0};
       irc_type_count(from) > 0 && irc_next_axis_run(sizes, from, to, &run);) {
    int64_t outer = INT64_MAX;
    for (int d = run.from_begin; d < run.from_end; d++) {
      if (from->dims[d] > 1 && strides[d] > outer) {
        return true;
      }
      outer = from->dims[d] > 1 ? strides[d] : outer;
    }
  }
  return false;
}

// Group norm merges channels with pixels, and reduces them. Transposing first costs far less than
// gathering each element in every pass over the group.
static void prepare_reduced_reshape(planner *p) {
  irc_rewrite *r = &p->r;
  irc_value x = r->operands[0];
  const placement *place = &p->placements.items[x];
  if (place->claim != FOLLOWS_NOTHING && interleaves(r->b.module->sizes, irc_type_of(&r->b, x),
                                                     place->strides, &r->instruction->type)) {
    r->operands[0] = irc_unary(&r->b, IRC_OP_COPY, x);
  }
}

// Sampling an image gathers all the channels of each pixel, which had better lie together. With one
// axis of indices, the result follows the table instead.
static void prepare_gather(planner *p) {
  irc_rewrite *r = &p->r;
  const irc_type *table = irc_type_of(&r->b, r->operands[0]);
  const placement *place = &p->placements.items[r->operands[0]];
  int last = table->rank - 1;
  if (place->claim != FOLLOWS_NOTHING && irc_type_of(&r->b, r->operands[1])->rank > 1 &&
      table->dims[last] >= FEW_CHANNELS &&
      place->strides[last] > place->strides[irc_get_int(r->instruction, "axis")] &&
      irc_type_count(&r->instruction->type) >= irc_type_count(table) / FEW_CHANNELS) {
    r->operands[0] = copy_for_caller(p, r->operands[0]);
  }
}

// Marks the operands of reductions. The caller frees the result.
static bool *find_reduced(const irc_function *function) {
  bool *reduced = IRC_NEW(bool, function->instructions.count);
  for (int i = 0; i < function->instructions.count; i++) {
    const irc_instruction *instruction = irc_at(function, i);
    if (irc_op_is(instruction->op, IRC_TRAIT_REDUCTION)) {
      reduced[instruction->operands[0]] = true;
    }
  }
  return reduced;
}

bool irc_pass_layout(irc_module *module, irc_function *function, const irc_pass_facts *facts,
                     irc_diag *diag) {
  if (irc_is_fused(function)) {
    return true;
  }
  int *uses = irc_count_uses(function);
  bool *reduced = find_reduced(function);
  planner p = {irc_rewrite_begin(module, function, diag), facts};
  irc_rewrite *r = &p.r;
  while (irc_rewrite_next(r)) {
    catch_up(&p);
    if (r->instruction->op == IRC_OP_CONV) {
      prepare_convolution(&p);
    } else if (r->instruction->op == IRC_OP_TRANSPOSE) {
      anticipate_transpose(&p, uses);
    } else if (r->instruction->op == IRC_OP_GATHER) {
      prepare_gather(&p);
    } else if (r->instruction->op == IRC_OP_RESHAPE && reduced[r->value]) {
      prepare_reduced_reshape(&p);
    } else if (irc_op_is(r->instruction->op, IRC_TRAIT_EFFECT | IRC_TRAIT_CONTROL)) {
      for (int i = 0; i < r->instruction->operand_count; i++) {
        r->operands[i] = copy_for_caller(&p, r->operands[i]);
      }
    }
  }
  for (int i = 0; i < r->old->outputs.count && !irc_failed(diag); i++) {
    catch_up(&p);
    irc_value *output = &r->mapped[r->old->outputs.items[i].value];
    *output = copy_for_caller(&p, *output);
  }
  free(reduced);
  free(uses);
  free(p.placements.items);
  return irc_rewrite_end(r);
}
