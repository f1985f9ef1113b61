// Decides which values are stored, walking from the outputs back to the inputs.
//
// Each stored value starts a group. Its operands are claimed for the group by a route: the way that
// their elements map to the group's. A value joins if all its users claim it by one route in one
// group, so that no value is computed twice. Views are free, and are repeated for each user.
#include "passes/lower/fuse.h"

#include "ir/footprint.h"
#include "passes/lower/few_rows.h"
#include "passes/lower/in_place.h"
#include "passes/support/match.h"
#include "passes/support/rewrite.h"
#include "passes/support/shape.h"
#include "runtime/base/table.h"

enum {
  MOST_MEMBERS = 256,  // more lengthens compiling faster than it saves memory traffic
  MOST_INPUTS = 14,    // more streams than this defeat the prefetchers
  MOST_REDUCTIONS = 4, // each one computes all that comes before it again
  LONGEST_VIEW_CHAIN = 24,
  LONGEST_DECODING = 400, // steps from a compact weight's bytes to one of its elements
  // Few rows longer than this are shared among threads, which takes a kernel for each reduction.
  LONG_ROW = 1 << 16,
  MANY_ROWS = 32,
};

// Route 0 keeps every element at its row-major position.
typedef struct {
  int parent;
  int rows;     // for a broadcast, how it divides the elements into rows; otherwise -1
  bool repeats; // elements are read more than once
  bool closed;  // nothing may be computed along it
} route;

typedef struct {
  enum { UNCLAIMED, CLAIMED, CONTESTED } state;
  irc_value group;
  int route;
} claim;

typedef struct {
  int members, inputs, reductions;
  bool has_contraction;
  const irc_instruction *lone_product; // its contraction, if that has few rows and no partner yet
  bool has_codes;                      // of a contraction, which it quantises and then reads
  int rows;                            // of its reductions, or -1
  int element_route, row_route;
} group;

typedef struct {
  const irc_function *function;
  const irc_pass_facts *facts;
  irc_sizes *sizes;
  bool epilogues_only;
  bool *stored;
  bool *has_epilogue;        // a group that the first walk found a contraction for
  bool *follows_contraction; // by pointwise ops, with no bytes on the way
  bool *follows_reduction;   // by pointwise ops, reshapes and broadcasts
  bool *is_free;             // repeated for each user
  int *rows;                 // the rows of the reduction that the value is computed from, or -1
  irc_value *due; // the first update that overwrites what the value reads, or past the end
  irc_few_rows *products;
  bool *is_epilogue_view; // of those; both are NULL unless the target fuses them
  claim *claims;
  group *groups;
  IRC_VECTOR(route) routes;
  irc_table route_ids, row_ids;
} fuser;

// Names the way that the marked axes divide a shape into rows, whatever reshapes lie between.
static int name_rows(fuser *f, const irc_type *type, const bool *reduced) {
  int64_t runs[IRC_MAX_RANK + 1] = {1}; // kept and reduced extents by turns
  int last = 0;
  for (int d = 0; d < type->rank; d++) {
    if (type->dims[d] != 1 && reduced[d] != last % 2) {
      runs[++last] = 1;
    }
    runs[last] = irc_size_mul(f->sizes, runs[last], type->dims[d]);
  }
  return irc_table_intern(&f->row_ids, runs, (size_t)(last + 1) * sizeof *runs,
                          (int)f->row_ids.count);
}

static int reduction_rows(fuser *f, const irc_instruction *reduce) {
  bool reduced[IRC_MAX_RANK] = {0};
  irc_ints axes = irc_get_ints(reduce, "axes");
  for (int i = 0; i < axes.count; i++) {
    reduced[axes.items[i]] = true;
  }
  return name_rows(f, &irc_operand(f->function, reduce, 0)->type, reduced);
}

// What tells one way of going on from a route from any other. Two claims on a value agree only if
// they took the same steps. Broadcasts that make the same rows are one step, wherever they stand,
// but no other two instructions or operands are taken to map their elements alike.
typedef struct {
  enum { BY_BROADCAST, BY_REDUCTION, BY_OPERAND, BY_DEAD_END } kind;
  irc_value user; // with `operand`, for BY_OPERAND
  int operand;
} step;

static int extend(fuser *f, route next, step by) {
  const route *parent = &f->routes.items[next.parent];
  next.repeats |= parent->repeats;
  next.closed |= parent->closed || f->epilogues_only;
  int64_t key[] = {next.parent, next.rows, next.repeats, next.closed, by.kind, by.user, by.operand};
  int id = irc_table_intern(&f->route_ids, key, sizeof key, f->routes.count);
  if (id == f->routes.count) {
    IRC_PUSH(f->routes, next);
  }
  return id;
}

static int broadcast_route(fuser *f, irc_value root, int parent, const irc_type *from,
                           const irc_type *to) {
  if (irc_type_count(from) == irc_type_count(to)) {
    return parent;
  }
  bool spread[IRC_MAX_RANK] = {0};
  for (int d = 0, skipped = to->rank - from->rank; d < to->rank; d++) {
    spread[d] = d < skipped || from->dims[d - skipped] != to->dims[d];
  }
  int rows = name_rows(f, to, spread);
  const group *g = &f->groups[root];
  if (g->rows == rows && g->element_route == parent) {
    return g->row_route;
  }
  return extend(f, (route){parent, rows, .repeats = true}, (step){BY_BROADCAST});
}

static int view_route(fuser *f, irc_value root, int parent, irc_value value) {
  const irc_instruction *view = irc_at(f->function, value);
  // A kernel tells its rows from its elements by their counts.
  if (view->op == IRC_OP_RESHAPE &&
      !irc_same_count(f->sizes, &view->type, &irc_operand(f->function, view, 0)->type)) {
    return extend(f, (route){parent, -1}, (step){BY_OPERAND, value});
  }
  if (view->op == IRC_OP_RESHAPE || view->op == IRC_OP_CAST || view->op == IRC_OP_DEQUANTIZE ||
      (f->is_epilogue_view != NULL && f->is_epilogue_view[value])) {
    return parent;
  }
  if (view->op == IRC_OP_BROADCAST) {
    return broadcast_route(f, root, parent, &irc_operand(f->function, view, 0)->type, &view->type);
  }
  return extend(
      f, (route){parent, -1, .repeats = view->op == IRC_OP_WINDOW || view->op == IRC_OP_UNPACK},
      (step){BY_OPERAND, value});
}

static void claim_value(fuser *f, irc_value value, irc_value root, int by);

static void claim_closed(fuser *f, irc_value value, irc_value root) {
  claim_value(f, value, root, extend(f, (route){0, -1, .closed = true}, (step){BY_DEAD_END}));
}

static void claim_through(fuser *f, irc_value value, irc_value root, int by) {
  const irc_instruction *view = irc_at(f->function, value);
  if (view->operand_count > 0) {
    claim_value(f, view->operands[0], root, view_route(f, root, by, value));
  }
  for (int i = 1; i < view->operand_count; i++) {
    claim_closed(f, view->operands[i], root);
  }
}

static void claim_value(fuser *f, irc_value value, irc_value root, int by) {
  if (f->is_free[value] && !f->stored[value]) {
    claim_through(f, value, root, by);
    return;
  }
  claim *c = &f->claims[value];
  f->groups[root].inputs += c->state == UNCLAIMED || c->group != root;
  bool agrees =
      c->state == UNCLAIMED || (c->state == CLAIMED && c->group == root && c->route == by);
  *c = (claim){agrees ? CLAIMED : CONTESTED, root, by};
}

static void claim_operands(fuser *f, irc_value value, irc_value root, int by) {
  const irc_instruction *user = irc_at(f->function, value);
  if (irc_op_is(user->op, IRC_TRAIT_VIEW | IRC_TRAIT_DECODES)) {
    claim_through(f, value, root, by);
    return;
  }
  for (int i = 0; i < user->operand_count; i++) {
    const irc_type *type = &irc_operand(f->function, user, i)->type;
    int onward = 0;
    if (irc_op_is(user->op, IRC_TRAIT_POINTWISE)) {
      onward = broadcast_route(f, root, by, type, &user->type);
    } else if (irc_op_is(user->op, IRC_TRAIT_REDUCTION)) {
      onward = f->groups[root].element_route;
    } else if (user->op == IRC_OP_UPDATE_SLICE && i == 1) {
      onward = by; // the kernel goes over the update's elements
    } else {
      bool gathered = (user->op == IRC_OP_GATHER || user->op == IRC_OP_GATHER_ELEMENTS) && i == 0;
      route next = {by, -1, gathered && irc_type_count(&user->type) > irc_type_count(type),
                    irc_op_is(user->op, IRC_TRAIT_CONTRACTION) || user->op == IRC_OP_ARG_SORT};
      onward = extend(f, next, (step){BY_OPERAND, value, i});
    }
    claim_value(f, user->operands[i], root, onward);
  }
}

// Whether the route is the broadcast of one value for each row, back over the group's elements.
static bool leads_to_rows(const fuser *f, claim c, int rows) {
  const group *g = &f->groups[c.group];
  route by = f->routes.items[c.route];
  if (rows < 0 || g->has_contraction || f->has_epilogue[c.group]) {
    return false;
  }
  return g->rows < 0 ? by.parent == 0 && by.rows == rows
                     : g->rows == rows && g->row_route == c.route;
}

static bool admit_reduction(fuser *f, irc_value value, claim c) {
  const irc_instruction *reduce = irc_at(f->function, value);
  group *g = &f->groups[c.group];
  int rows = f->rows[value];
  if (c.route == 0 && g->rows < 0 && !g->has_contraction && !f->has_epilogue[c.group]) {
    g->rows = rows;
    g->element_route = extend(f, (route){0, -1}, (step){BY_REDUCTION});
    g->reductions = 1;
    return true;
  }
  int64_t count = irc_type_count(&reduce->type);
  int64_t elements = irc_type_count(&irc_operand(f->function, reduce, 0)->type);
  if ((count < MANY_ROWS && elements > count * LONG_ROW) || g->reductions == MOST_REDUCTIONS ||
      !leads_to_rows(f, c, rows)) {
    return false;
  }
  g->reductions++;
  g->rows = rows;
  g->row_route = c.route;
  return true;
}

static bool admit_contraction(fuser *f, irc_value value, claim c) {
  const irc_instruction *contraction = irc_at(f->function, value);
  group *g = &f->groups[c.group];
  const irc_instruction *root = irc_at(f->function, c.group);
  root = root->op == IRC_OP_UPDATE_SLICE ? irc_operand(f->function, root, 1) : root;
  // The result is written in the contraction's own order. Attention's axes cannot be split.
  bool same_shape = irc_same_shape(&root->type, &contraction->type);
  bool has_few_rows =
      f->products != NULL && f->products[value].rows > 0 && !f->products[value].is_swapped;
  bool joins = has_few_rows && g->lone_product != NULL &&
               irc_products_are_alike(f->function, g->lone_product, contraction);
  if (c.route != 0 || (g->has_contraction && !joins) || g->rows >= 0 ||
      (!same_shape && contraction->op == IRC_OP_ATTENTION)) {
    return false;
  }
  g->has_contraction = true;
  g->lone_product = has_few_rows && !joins ? contraction : NULL;
  return true;
}

static bool admit(fuser *f, irc_value value) {
  const irc_instruction *instruction = irc_at(f->function, value);
  claim c = f->claims[value];
  if (c.state != CLAIMED || f->stored[value] || f->facts->fusion == IRC_FUSE_NOTHING) {
    return false;
  }
  const group *g = &f->groups[c.group];
  route by = f->routes.items[c.route];
  if (by.closed || c.group >= f->due[value] || g->members >= MOST_MEMBERS ||
      g->inputs + instruction->operand_count > MOST_INPUTS ||
      (f->facts->fusion == IRC_FUSE_WITHIN_SOURCE &&
       instruction->origin != irc_at(f->function, c.group)->origin)) {
    return false;
  }
  irc_op op = instruction->op;
  if (irc_op_is(op, IRC_TRAIT_CONTRACTION)) {
    return admit_contraction(f, value, c);
  }
  if (irc_op_is(op, IRC_TRAIT_REDUCTION)) {
    return !f->epilogues_only && admit_reduction(f, value, c);
  }
  // What follows a reduction is better in that kernel, which can write in a concatenation's buffer.
  const irc_instruction *root = irc_at(f->function, c.group);
  if (f->follows_reduction[value] && root->op == IRC_OP_CONCAT && !irc_type_varies(&root->type)) {
    return false;
  }
  // Of two quantised products that meet, the one that is stored should be stored as its codes.
  if (op == IRC_OP_CAST && irc_dtype_size(instruction->type.dtype) == 1 &&
      irc_is_integer(instruction->type.dtype) && f->follows_contraction[value] && !by.repeats) {
    bool is_first = !g->has_codes && !g->has_contraction;
    f->groups[c.group].has_codes = true;
    return is_first;
  }
  bool each_element =
      irc_op_is(op, IRC_TRAIT_POINTWISE) || op == IRC_OP_GATHER || op == IRC_OP_GATHER_ELEMENTS;
  return each_element && (!by.repeats || leads_to_rows(f, c, f->rows[value]));
}

// Sets `starts` for each value that starts a group.
static void walk(fuser *f, bool *starts) {
  const irc_function *function = f->function;
  for (irc_value v = 0; v < function->instructions.count; v++) {
    f->claims[v] = (claim){UNCLAIMED};
    f->groups[v] = (group){.rows = -1};
  }
  for (irc_value v = function->instructions.count - 1; v >= 0; v--) {
    starts[v] = false;
    if (f->is_free[v] && !f->stored[v]) {
      continue;
    }
    claim c = f->claims[v];
    if (admit(f, v)) {
      f->groups[c.group].members++;
      f->groups[c.group].inputs--;
    } else {
      starts[v] = true;
      c = (claim){CLAIMED, v, 0};
      irc_op op = irc_at(function, v)->op;
      f->groups[v].has_contraction = irc_op_is(op, IRC_TRAIT_CONTRACTION);
      if (irc_op_is(op, IRC_TRAIT_REDUCTION)) {
        admit_reduction(f, v, c);
      }
    }
    claim_operands(f, v, c.group, c.route);
  }
}

// Widening from 16 bits belongs with the load. So does narrowing, if the wide value is kept anyway.
static bool is_free_cast(const fuser *f, const irc_instruction *cast, const int *uses) {
  if (cast->op != IRC_OP_CAST || f->facts->fusion != IRC_FUSE_ALL) {
    return false;
  }
  irc_value source = cast->operands[0];
  irc_dtype from = irc_at(f->function, source)->type.dtype;
  if (irc_is_half(from) || !irc_is_half(cast->type.dtype)) {
    return irc_is_half(from) && cast->type.dtype == IRC_F32;
  }
  while (uses[source] == 1 && irc_op_is(irc_at(f->function, source)->op, IRC_TRAIT_VIEW)) {
    source = irc_at(f->function, source)->operands[0];
  }
  return from == IRC_F32 && (uses[source] > 1 || source < f->function->param_count);
}

static bool is_size(const irc_function *function, const irc_instruction *instruction) {
  return instruction->op == IRC_OP_SIZE ||
         (instruction->op == IRC_OP_CAST &&
          is_size(function, irc_operand(function, instruction, 0)));
}

static int inherited_rows(const fuser *f, const irc_instruction *instruction) {
  int rows = -1;
  bool keeps_rows =
      irc_op_is(instruction->op, IRC_TRAIT_POINTWISE) || instruction->op == IRC_OP_RESHAPE;
  for (int i = 0; i < instruction->operand_count && keeps_rows && rows < 0; i++) {
    const irc_type *type = &irc_operand(f->function, instruction, i)->type;
    if (irc_type_count(type) == irc_type_count(&instruction->type)) {
      rows = f->rows[instruction->operands[i]];
    }
  }
  return rows;
}

static void survey(fuser *f) {
  const irc_function *function = f->function;
  int *uses = irc_count_uses(function);
  bool *compact = irc_find_compact_weights(function);
  int *chain = IRC_NEW(int, function->instructions.count);
  for (irc_value v = 0; v < function->instructions.count; v++) {
    const irc_instruction *instruction = irc_at(function, v);
    irc_op op = instruction->op;
    irc_scalar uniform;
    f->is_free[v] = irc_op_is(op, IRC_TRAIT_VIEW | IRC_TRAIT_DECODES) || compact[v] ||
                    op == IRC_OP_IOTA || is_size(function, instruction) ||
                    irc_constant_uniform(instruction, &uniform) ||
                    is_free_cast(f, instruction, uses);
    for (int i = 0; i < instruction->operand_count; i++) {
      irc_value operand = instruction->operands[i];
      const irc_instruction *source = irc_at(function, operand);
      f->follows_contraction[v] |=
          irc_op_is(op, IRC_TRAIT_POINTWISE) &&
          (irc_op_is(source->op, IRC_TRAIT_CONTRACTION) ||
           (f->follows_contraction[operand] && irc_dtype_size(source->type.dtype) > 1));
      f->follows_reduction[v] |=
          (irc_op_is(op, IRC_TRAIT_POINTWISE) || op == IRC_OP_RESHAPE || op == IRC_OP_BROADCAST) &&
          (irc_op_is(source->op, IRC_TRAIT_REDUCTION) || f->follows_reduction[operand]);
      chain[v] += f->is_free[v] ? chain[operand] + 1 : 0;
      f->stored[operand] |=
          op == IRC_OP_KERNEL || irc_op_is(op, IRC_TRAIT_EFFECT | IRC_TRAIT_CONTROL);
    }
    if (chain[v] > (compact[v] ? LONGEST_DECODING : LONGEST_VIEW_CHAIN)) {
      f->stored[v] = true;
      chain[v] = 0;
    }
    f->rows[v] = irc_op_is(op, IRC_TRAIT_REDUCTION) ? reduction_rows(f, instruction)
                                                    : inherited_rows(f, instruction);
  }
  for (int i = 0; i < function->outputs.count; i++) {
    f->stored[function->outputs.items[i].value] = true;
  }
  free(chain);
  free(compact);
  free(uses);
}

// For each value, the update that is its last reader and could so overwrite it; or past the end.
static irc_value *find_overwriters(const fuser *f) {
  const irc_function *function = f->function;
  int count = function->instructions.count;
  irc_value *last = irc_find_last_uses(function);
  irc_value *overwriters = IRC_NEW(irc_value, count);
  for (irc_value v = 0; v < count; v++) {
    overwriters[v] = count;
    if (irc_is_update(irc_at(function, v)->op)) {
      irc_value old = irc_before_reshapes(function, irc_at(function, v)->operands[0]);
      bool is_writable = (old >= function->param_count || old < function->carried) &&
                         !f->is_free[old] &&
                         !irc_op_is(irc_at(function, old)->op, IRC_TRAIT_CONSTANT);
      overwriters[old] = is_writable && last[old] <= v ? v : overwriters[old];
    }
  }
  free(last);
  return overwriters;
}

// Fusion puts a read off until the end of its group. That must not take it to or past an update of
// what it reads, which could then not be in place. A view that lives so long is stored instead.
static void keep_reads_early(fuser *f) {
  const irc_function *function = f->function;
  int count = function->instructions.count;
  irc_value *overwriters = find_overwriters(f);
  for (irc_value v = 0; v < count; v++) {
    const irc_instruction *user = irc_at(function, v);
    f->due[v] = count;
    for (int i = 0; i < user->operand_count; i++) {
      irc_value operand = user->operands[i];
      irc_value due = f->is_free[operand] && !f->stored[operand] ? f->due[operand] : count;
      bool is_late = due < v || (due == v && i > 0);
      if (is_late && irc_type_bytes(&irc_at(function, operand)->type) <=
                         irc_type_bytes(&irc_at(function, due)->type)) {
        f->stored[operand] = true;
        due = count;
      }
      f->due[v] = (irc_value)irc_min(f->due[v], irc_min(due, overwriters[operand]));
    }
  }
  free(overwriters);
}

static void repeat_prologues(fuser *f) {
  int count = f->function->instructions.count;
  bool *kept = IRC_NEW(bool, count);
  bool *repeated = IRC_NEW(bool, count);
  for (irc_value v = 0; v < count; v++) {
    kept[v] = f->stored[v] || f->due[v] < count;
  }
  irc_mark_prologues(f->function, f->products, kept, repeated);
  for (irc_value v = 0; v < count; v++) {
    f->is_free[v] |= repeated[v];
  }
  free(repeated);
  free(kept);
}

bool *irc_choose_stored(irc_sizes *sizes, const irc_function *function,
                        const irc_pass_facts *facts) {
  int count = function->instructions.count;
  fuser f = {function,
             facts,
             sizes,
             .stored = IRC_NEW(bool, count),
             .has_epilogue = IRC_NEW(bool, count),
             .follows_contraction = IRC_NEW(bool, count),
             .follows_reduction = IRC_NEW(bool, count),
             .is_free = IRC_NEW(bool, count),
             .rows = IRC_NEW(int, count),
             .due = IRC_NEW(irc_value, count),
             .claims = IRC_NEW(claim, count),
             .groups = IRC_NEW(group, count)};
  IRC_PUSH(f.routes, (route){-1, -1});
  survey(&f);
  keep_reads_early(&f);
  if (facts->fuse_few_rows && facts->fusion == IRC_FUSE_ALL) {
    f.products = irc_find_few_rows(function);
    f.is_epilogue_view = irc_find_epilogue_views(function, f.products);
    repeat_prologues(&f);
  }

  // Pointwise work is cheapest while a contraction's tile is in registers, so that has first pick.
  bool *starts = IRC_NEW(bool, count);
  f.epilogues_only = true;
  walk(&f, starts);
  for (irc_value v = 0; v < count; v++) {
    f.has_epilogue[v] = starts[v] && f.groups[v].has_contraction;
    f.stored[v] |= f.has_epilogue[v];
  }
  f.epilogues_only = false;
  walk(&f, starts);

  free(f.stored);
  free(f.has_epilogue);
  free(f.follows_contraction);
  free(f.follows_reduction);
  free(f.is_free);
  free(f.rows);
  free(f.due);
  free(f.products);
  free(f.is_epilogue_view);
  free(f.claims);
  free(f.groups);
  free(f.routes.items);
  irc_table_free(&f.route_ids);
  irc_table_free(&f.row_ids);
  return starts;
}
