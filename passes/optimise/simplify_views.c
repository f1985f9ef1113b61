// simplify's rules for views: merging neighbours, moving broadcasts to the end of a chain, and
// turning gathers into slices.
#include "passes/optimise/simplify.h"
#include "passes/support/constants.h"
#include "passes/support/shape.h"

enum { MOST_INDEX_WORK = 1 << 18 }; // spent on finding the indices of one gather

// Element i along axis d is starts[d] + i * steps[d], for i below counts[d].
typedef struct {
  int64_t starts[IRC_MAX_RANK], steps[IRC_MAX_RANK], counts[IRC_MAX_RANK];
} selection;

static selection select_all(const irc_type *type) {
  selection all = {0};
  for (int d = 0; d < type->rank; d++) {
    all.steps[d] = 1;
    all.counts[d] = type->dims[d];
  }
  return all;
}

static selection selection_of(const irc_instruction *slice) {
  selection chosen = select_all(&slice->type);
  for (int d = 0; d < slice->type.rank; d++) {
    chosen.starts[d] = irc_get_ints(slice, "starts").items[d];
    chosen.steps[d] = chosen.counts[d] > 1 ? irc_get_ints(slice, "steps").items[d] : 1;
  }
  return chosen;
}

static bool is_fixed_slice(const irc_simplifier *s) {
  irc_instruction slice = *s->instruction;
  slice.operands = s->operands;
  return irc_is_fixed_slice(s->b->function, &slice);
}

// Only an axis that is taken whole has a count that varies.
static irc_value build_slice(irc_builder *b, irc_value x, const selection *chosen) {
  const irc_type *type = irc_type_of(b, x);
  int64_t ends[IRC_MAX_RANK];
  bool is_whole = true;
  for (int d = 0; d < type->rank; d++) {
    int64_t last = chosen->starts[d] + (irc_size_bound(chosen->counts[d]) - 1) * chosen->steps[d];
    // -1 would count from the end.
    ends[d] = chosen->steps[d] > 0 ? last + 1
              : last > 0           ? last - 1
                                   : -irc_size_bound(type->dims[d]) - 1;
    ends[d] = irc_varies(chosen->counts[d]) ? chosen->counts[d] : ends[d];
    is_whole &= chosen->counts[d] == type->dims[d] && (chosen->steps[d] == 1 || type->dims[d] == 1);
  }
  if (is_whole) {
    return x;
  }
  return irc_emit(b, IRC_OP_SLICE, IRC_OPERANDS(x),
                  IRC_ATTRS(irc_ints_attr("starts", chosen->starts, type->rank),
                            irc_ints_attr("ends", ends, type->rank),
                            irc_ints_attr("steps", chosen->steps, type->rank)));
}

static irc_value build_reshape(irc_simplifier *s, irc_value x, const irc_type *type) {
  // A reshape that compares sizes as it runs must stay.
  if (irc_definition(s, x)->op == IRC_OP_RESHAPE && !irc_same_shape(irc_type_of(s->b, x), type) &&
      irc_same_count(s->b->module->sizes, irc_type_of(s->b, x),
                     irc_type_of(s->b, irc_definition(s, x)->operands[0]))) {
    x = irc_look_through(s, x);
  }
  return irc_reshape(s->b, x, type->dims, type->rank);
}

// The type of what is broadcast, with leading ones up to the result's rank.
static irc_type source_type(const irc_simplifier *s, const irc_instruction *broadcast) {
  const irc_type *source = irc_type_of(s->b, broadcast->operands[0]);
  irc_type type = broadcast->type;
  int added = type.rank - source->rank;
  for (int d = 0; d < type.rank; d++) {
    type.dims[d] = d < added ? 1 : source->dims[d - added];
  }
  return type;
}

// A reshape regroups runs of axes. It can come before a broadcast if no run mixes axes that are
// repeated with axes that are not; `shape` is then what it gives.
static bool reshape_before_broadcast(const irc_type *source, const irc_type *from,
                                     const irc_type *to, irc_type *shape) {
  *shape = *to;
  int axis = 0;
  int64_t left = 1; // of the run that is being divided among the result's axes
  bool repeated = false;
  for (int d = 0; d < to->rank; d++) {
    while (left % to->dims[d] != 0) {
      bool next_repeated = source->dims[axis] != from->dims[axis];
      if (from->dims[axis] > 1) {
        if (left > 1 && next_repeated != repeated) {
          return false;
        }
        repeated = next_repeated;
      }
      left *= from->dims[axis++];
    }
    left /= to->dims[d];
    shape->dims[d] = repeated ? 1 : to->dims[d];
  }
  return true;
}

// The same where extents vary, and so cannot be divided one by one.
static bool regroup_before_broadcast(irc_sizes *sizes, const irc_type *source, const irc_type *from,
                                     const irc_type *to, irc_type *shape) {
  *shape = *to;
  for (irc_axis_run run = {0}; irc_next_axis_run(sizes, from, to, &run);) {
    bool repeated = source->dims[run.from_begin] == 1;
    for (int d = run.from_begin; d < run.from_end; d++) {
      if (from->dims[d] != 1 && (source->dims[d] == 1) != repeated) {
        return false;
      }
    }
    for (int d = run.to_begin; repeated && d < run.to_end; d++) {
      shape->dims[d] = 1;
    }
  }
  return irc_same_count(sizes, from, to);
}

// The view, applied to the operand of the broadcast that it reads.
static irc_value view_before_broadcast(irc_simplifier *s, irc_value repeated) {
  const irc_instruction *view = s->instruction;
  const irc_instruction *broadcast = irc_definition(s, repeated);
  irc_type source = source_type(s, broadcast);
  if (view->op == IRC_OP_BROADCAST) {
    return irc_look_through(s, repeated);
  }
  if (view->op == IRC_OP_RESHAPE) {
    irc_type shape;
    bool moves = irc_type_varies(&broadcast->type) || irc_type_varies(&view->type)
                     ? regroup_before_broadcast(s->b->module->sizes, &source, &broadcast->type,
                                                &view->type, &shape)
                     : reshape_before_broadcast(&source, &broadcast->type, &view->type, &shape);
    return moves ? build_reshape(s, irc_look_through(s, repeated), &shape) : IRC_NO_VALUE;
  }
  if (view->op == IRC_OP_TRANSPOSE) {
    irc_value x = build_reshape(s, irc_look_through(s, repeated), &source);
    return irc_transpose(s->b, x, irc_get_ints(view, "perm").items, source.rank);
  }
  if (!is_fixed_slice(s)) {
    return IRC_NO_VALUE;
  }
  selection chosen = selection_of(view);
  for (int d = 0; d < source.rank; d++) {
    if (source.dims[d] == 1) {
      chosen.starts[d] = 0;
      chosen.steps[d] = chosen.counts[d] = 1;
    }
  }
  return build_slice(s->b, build_reshape(s, irc_look_through(s, repeated), &source), &chosen);
}

static irc_value merge_views(irc_simplifier *s, irc_value x) {
  const irc_instruction *outer = s->instruction;
  const irc_instruction *inner = irc_definition(s, x);
  int rank = outer->type.rank;
  if (outer->op == IRC_OP_RESHAPE) {
    return irc_same_count(s->b->module->sizes, &inner->type, irc_type_of(s->b, inner->operands[0]))
               ? build_reshape(s, x, &outer->type)
               : IRC_NO_VALUE;
  }
  if (outer->op == IRC_OP_TRANSPOSE) {
    int64_t perm[IRC_MAX_RANK];
    for (int d = 0; d < rank; d++) {
      perm[d] = irc_get_ints(inner, "perm").items[irc_get_ints(outer, "perm").items[d]];
    }
    return irc_transpose(s->b, irc_look_through(s, x), perm, rank);
  }
  if (!is_fixed_slice(s) || !irc_is_fixed_slice(s->b->function, inner)) {
    return IRC_NO_VALUE;
  }
  selection first = selection_of(inner);
  selection chosen = selection_of(outer);
  for (int d = 0; d < rank; d++) {
    chosen.starts[d] = first.starts[d] + chosen.starts[d] * first.steps[d];
    chosen.steps[d] *= first.steps[d];
  }
  return build_slice(s->b, irc_look_through(s, x), &chosen);
}

static bool changes_nothing(const irc_instruction *view, const irc_type *operand) {
  if (view->op == IRC_OP_WINDOW || !irc_same_shape(&view->type, operand)) {
    return false;
  }
  for (int d = 0; d < operand->rank; d++) {
    if ((view->op == IRC_OP_TRANSPOSE && irc_get_ints(view, "perm").items[d] != d) ||
        (view->op == IRC_OP_SLICE && selection_of(view).steps[d] != 1) ||
        (view->op == IRC_OP_PAD && (irc_get_ints(view, "before").items[d] != 0 ||
                                    irc_get_ints(view, "after").items[d] != 0))) {
      return false;
    }
  }
  return true;
}

irc_value irc_simplify_view(irc_simplifier *s) {
  irc_value x = s->operands[0];
  const irc_instruction *inner = irc_definition(s, x);
  const irc_type *type = &s->instruction->type;
  if (changes_nothing(s->instruction, &inner->type)) {
    return x;
  }
  if (inner->op == IRC_OP_BROADCAST) {
    irc_value small = view_before_broadcast(s, x);
    return small == IRC_NO_VALUE ? small : irc_broadcast(s->b, small, type->dims, type->rank);
  }
  return inner->op == s->instruction->op ? merge_views(s, x) : IRC_NO_VALUE;
}

static int64_t position_of(const irc_tensor *indices, int64_t i, int64_t extent) {
  double index = irc_element(indices, i);
  index += index < 0 ? (double)extent : 0;
  return index < 0 ? 0 : index >= (double)extent ? extent - 1 : (int64_t)index;
}

// Whether the gather's positions are constant and evenly spaced, in row-major order. On an axis
// that varies, they must be there in every run.
static bool find_progression(const irc_simplifier *s, int64_t extent, int64_t *start,
                             int64_t *step) {
  bool varies = irc_varies(extent);
  extent = irc_size_low(s->b->module->sizes, extent);
  irc_store store = {0};
  irc_tensor indices;
  bool even = irc_try_evaluate(s->b->module, s->b->function, s->operands[1], MOST_INDEX_WORK,
                               &store, &indices);
  if (even) {
    int64_t count = irc_type_count(&indices.type);
    *start = position_of(&indices, 0, extent);
    *step = count > 1 ? position_of(&indices, 1, extent) - *start : 1;
    for (int64_t i = 0; even && i < count; i++) {
      double index = irc_element(&indices, i);
      even = position_of(&indices, i, extent) == *start + i * *step &&
             (!varies || (*step >= 0 && index >= 0 && index < (double)extent));
    }
  }
  irc_store_free(&store);
  return even;
}

irc_value irc_simplify_gather(irc_simplifier *s) {
  const irc_type *table = irc_type_of(s->b, s->operands[0]);
  const irc_type *indices = irc_type_of(s->b, s->operands[1]);
  const irc_type *type = &s->instruction->type;
  int axis = (int)irc_get_int(s->instruction, "axis");
  selection chosen = select_all(table);
  if (table->dims[axis] == 0 ||
      !find_progression(s, table->dims[axis], &chosen.starts[axis], &chosen.steps[axis])) {
    return IRC_NO_VALUE;
  }
  irc_type shape = *type;
  chosen.counts[axis] = irc_type_count(indices);
  if (chosen.steps[axis] == 0) {
    chosen.steps[axis] = chosen.counts[axis] = 1;
    for (int d = 0; d < indices->rank; d++) {
      shape.dims[axis + d] = 1;
    }
  }
  irc_value part = build_reshape(s, build_slice(s->b, s->operands[0], &chosen), &shape);
  return irc_broadcast(s->b, part, type->dims, type->rank);
}
