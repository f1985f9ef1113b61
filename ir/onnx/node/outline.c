// Copying stretches of the draft into the functions of branches and loops.
#include "ir/onnx/node/outline.h"

#include "ir/extract.h"

#include <assert.h>
#include <string.h>

enum { MOST_BODIES = 2 };

typedef struct {
  irc_onnx_node *n;
  const irc_onnx_body *bodies;
  int body_count, result_count;
  IRC_VECTOR(irc_value) params; // the draft's value for each
  bool *wanted[MOST_BODIES];
} outliner;

// A state is read outside, so that whoever evaluates the draft can see that it is.
static bool is_outside(const irc_function *draft, const irc_onnx_body *body, irc_value v) {
  irc_op op = irc_at(draft, v)->op;
  return v < body->start || op == IRC_OP_PARAM || op == IRC_OP_STATE;
}

void irc_onnx_claim_dims(irc_onnx_node *n, const irc_onnx_body *body, irc_value start) {
  irc_onnx_record_sources(n->importer);
  for (irc_value v = start; v < irc_onnx_draft_end(n); v++) {
    irc_onnx_fact *fact = &n->importer->facts.items[v];
    if (irc_at(n->b->function, v)->op == IRC_OP_SET_DIM && fact->owner == NULL) {
      fact->owner = body->results;
    }
  }
}

static bool *find_wanted(const outliner *o, const irc_onnx_body *body) {
  irc_onnx_importer *importer = o->n->importer;
  const irc_function *draft = importer->draft.function;
  bool *wanted = IRC_NEW(bool, draft->instructions.count);
  irc_value *given = irc_new_value_map(draft);
  for (irc_value v = 0; v < body->end; v++) {
    given[v] = is_outside(draft, body, v) ? v : IRC_NO_VALUE;
    wanted[v] = importer->facts.items[v].owner == body->results;
  }
  for (int i = 0; i < o->result_count; i++) {
    wanted[body->results[i]] = true;
  }
  irc_want_operands(draft, given, wanted);
  free(given);
  return wanted;
}

static void add_captures(outliner *o) {
  const irc_function *draft = o->n->b->function;
  bool *is_param = IRC_NEW(bool, draft->instructions.count);
  for (int i = 0; i < o->params.count; i++) {
    is_param[o->params.items[i]] = true;
  }
  for (int i = 0; i < o->body_count; i++) {
    for (irc_value v = 0; v < o->bodies[i].end; v++) {
      if (o->wanted[i][v] && !is_param[v] && is_outside(draft, &o->bodies[i], v)) {
        is_param[v] = true;
        IRC_PUSH(o->params, v);
      }
    }
  }
  free(is_param);
}

// Returns the function's position.
static int outline(const outliner *o, int which, const char *name) {
  irc_onnx_importer *importer = o->n->importer;
  const irc_function *draft = importer->draft.function;
  const irc_onnx_body *body = &o->bodies[which];
  irc_builder b = {importer->module, irc_function_new(name), importer->diag};
  IRC_PUSH(b.module->functions, b.function);
  irc_value *map = irc_new_value_map(draft);
  for (int i = 0; i < o->params.count; i++) {
    const irc_instruction *outer = irc_at(draft, o->params.items[i]);
    map[o->params.items[i]] = irc_param(&b, outer->name, &outer->type);
  }
  for (irc_value v = body->start; v < body->end; v++) {
    if (o->wanted[which][v]) {
      irc_onnx_give_origin(importer, v);
    }
  }
  irc_extract(&b, draft, map, o->wanted[which]);
  for (int i = 0; i < o->result_count; i++) {
    irc_return(&b, map[body->results[i]], irc_at(draft, body->results[i])->name);
  }
  free(map);
  return b.module->functions.count - 1;
}

// The first parameters take `initial`, and the rest are what the bodies read from outside.
static irc_value emit_control(outliner o, irc_op op, irc_value decider, const irc_value *initial) {
  static const char *const attributes[] = {"then", "else"};
  irc_onnx_record_sources(o.n->importer);
  int carried = o.params.count;
  for (int i = 0; i < o.body_count; i++) {
    o.wanted[i] = find_wanted(&o, &o.bodies[i]);
  }
  add_captures(&o);
  irc_attr attrs[MOST_BODIES];
  for (int i = 0; i < o.body_count; i++) {
    const char *name = op == IRC_OP_IF ? attributes[i] : "body";
    attrs[i] = irc_int_attr(name, outline(&o, i, name));
    free(o.wanted[i]);
  }
  irc_value *operands = IRC_NEW(irc_value, 1 + o.params.count);
  operands[0] = decider;
  for (int i = 0; i < o.params.count; i++) {
    operands[1 + i] = i < carried ? initial[i] : o.params.items[i];
  }
  irc_value first = irc_emit(o.n->b, op, operands, 1 + o.params.count, attrs, o.body_count);
  free(operands);
  free(o.params.items);
  irc_onnx_check(o.n->importer);
  return first;
}

irc_value irc_onnx_emit_if(irc_onnx_node *n, irc_value condition, const irc_onnx_body branches[2],
                           int count) {
  irc_onnx_check(n->importer);
  return emit_control((outliner){n, branches, 2, count}, IRC_OP_IF, condition, NULL);
}

irc_onnx_loop irc_onnx_begin_loop(irc_onnx_node *n, int most_carried) {
  irc_value *values = irc_onnx_allocate(n, 3 * (int64_t)most_carried, sizeof *values);
  return (irc_onnx_loop){{irc_onnx_draft_end(n), .results = values},
                         values + most_carried,
                         values + (2 * (int64_t)most_carried),
                         .capacity = most_carried,
                         .first_size = sizes_of(n)->nodes.count};
}

irc_value irc_onnx_carry(irc_onnx_node *n, irc_onnx_loop *loop, irc_value initial,
                         const char *name) {
  assert(loop->count < loop->capacity);
  irc_value current = irc_emit_leaf(n->b, IRC_OP_PARAM, type_of(n, initial), IRC_NO_ATTRS);
  irc_set_name(n->b, current, name);
  loop->initial[loop->count] = initial;
  loop->current[loop->count] = loop->body.results[loop->count] = current;
  loop->count++;
  return current;
}

static int position_of(const irc_onnx_loop *loop, irc_value current) {
  int position = 0;
  while (loop->current[position] != current) {
    position++;
  }
  return position;
}

void irc_onnx_pass_on(irc_onnx_node *n, irc_onnx_loop *loop, irc_value current, irc_value next) {
  REQUIRE(n, irc_same_type(type_of(n, current), type_of(n, next)),
          "a round turns a carried %s into %s", type_text(n, current).text,
          type_text(n, next).text);
  loop->body.results[position_of(loop, current)] = next;
  if (irc_at(n->b->function, next)->name == NULL) {
    irc_set_name(n->b, next, irc_at(n->b->function, current)->name);
  }
}

static void move_to_front(irc_value *values, int position) {
  irc_value moved = values[position];
  values[position] = values[0];
  values[0] = moved;
}

void irc_onnx_end_loop(irc_onnx_node *n, irc_onnx_loop *loop, irc_value limit,
                       irc_value condition) {
  irc_onnx_check(n->importer);
  if (condition != IRC_NO_VALUE) {
    int position = position_of(loop, condition);
    move_to_front(loop->initial, position);
    move_to_front(loop->current, position);
    move_to_front(loop->body.results, position);
  }
  loop->body.end = irc_onnx_draft_end(n);
  irc_onnx_claim_dims(n, &loop->body, loop->body.start);
  outliner o = {n, &loop->body, 1, loop->count};
  for (int i = 0; i < loop->count; i++) {
    IRC_PUSH(o.params, loop->current[i]);
  }
  emit_control(o, condition != IRC_NO_VALUE ? IRC_OP_WHILE : IRC_OP_FOR, limit, loop->initial);
}

// The loop's own instruction follows its body.
irc_value irc_onnx_final(const irc_onnx_loop *loop, irc_value current) {
  return loop->body.end + position_of(loop, current);
}

static bool is_set_by_round(const irc_sizes *sizes, const irc_onnx_loop *loop, int64_t size) {
  bool *involved = irc_sizes_involved(sizes, size);
  bool found = false;
  for (int i = loop->first_size; i < sizes->nodes.count; i++) {
    found |= involved[i] && sizes->nodes.items[i].op == IRC_SIZE_DIM;
  }
  free(involved);
  return found;
}

irc_value irc_onnx_collect(irc_onnx_node *n, irc_onnx_loop *loop, irc_value item,
                           irc_value position, int64_t extent) {
  for (int axis = 0; axis < rank_of(n, item); axis++) {
    REQUIRE(n, !is_set_by_round(sizes_of(n), loop, size_of(n, item, axis)),
            "each round computes the shape of a scan output, %s", type_text(n, item).text);
  }
  irc_value row = unsqueeze(n, item, 0);
  irc_type all = *type_of(n, row);
  all.dims[0] = extent;
  irc_value zeros = irc_broadcast(n->b, number_like(n, item, 0), all.dims, all.rank);
  irc_value items = irc_onnx_carry(n, loop, zeros, "collected");
  irc_onnx_pass_on(n, loop, items, irc_update_slice(n->b, items, row, position, 0));
  return items;
}
