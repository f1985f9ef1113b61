// Loops. A short one is unrolled. The rest run with the model, unless their shapes or sequences
// forbid it: then they too are unrolled, which freezes the inputs that decide them.
#include "ir/onnx/operators/control/subgraphs.h"

#include <string.h>

// Higher: compiling takes longer. Lower: rounds no longer fuse with each other or with constants.
enum { MOST_UNROLLED_ROUNDS = 16 };
// Scan outputs have room for a loop's limit, unless that is so high that it stands for none.
enum { HIGHEST_REAL_LIMIT = 1 << 16, ROOM_WITHOUT_LIMIT = 1024 };

static bool is_surely_true(irc_onnx_node *n, irc_onnx_value condition) {
  return is_known(n, condition_of(n, condition)) && is_true(n, condition);
}

// What each round of a loop gave.
typedef struct round {
  const irc_onnx_value *outputs;
  const struct round *previous;
} round_outputs;

static const round_outputs *run_round(irc_onnx_node *n, const irc_proto_graph *body,
                                      const irc_onnx_value *inputs, int input_count,
                                      const round_outputs *previous) {
  round_outputs *latest = irc_onnx_allocate(n, 1, sizeof *latest);
  *latest = (round_outputs){irc_onnx_import_subgraph(n, body, inputs, input_count), previous};
  return latest;
}

// One output of each of `count` rounds, in order, as a sequence.
static irc_onnx_value collect(irc_onnx_node *n, const round_outputs *latest, int64_t count,
                              int position) {
  irc_value *items = irc_onnx_allocate(n, count, sizeof *items);
  for (int64_t i = count - 1; latest != NULL; i--, latest = latest->previous) {
    items[i] = tensor_of(n, latest->outputs[position]);
  }
  return (irc_onnx_value){IRC_ONNX_SEQUENCE, .items = items, .count = (int)count};
}

// A scan output of no rounds. The rest of its shape is as declared, or else as a round would give.
static irc_value no_rounds(irc_onnx_node *n, const irc_proto_graph *body,
                           const irc_onnx_value *inputs, int input_count, int position) {
  const irc_proto_port *port = &body->outputs.items[position];
  bool declared = port->has_shape && port->dims.count < IRC_MAX_RANK && port->element_type != 0;
  irc_type type = {.rank = 1};
  for (int axis = 0; declared && axis < port->dims.count; axis++) {
    type.dims[type.rank++] = port->dims.items[axis].extent;
    declared = port->dims.items[axis].extent >= 0;
  }
  if (declared) {
    irc_dtype_from_onnx(port->element_type, &type.dtype, n->importer->diag);
    return irc_broadcast(n->b, irc_number(n->b, type.dtype, 0), type.dims, type.rank);
  }
  irc_value one = tensor_of(n, irc_onnx_import_subgraph(n, body, inputs, input_count)[position]);
  return slice(n, unsqueeze(n, one, 0), 0, 0, 0);
}

// A body may declare its counter and its condition as vectors of one element.
static irc_onnx_value as_declared(irc_onnx_node *n, irc_value x, const irc_proto_port *port) {
  return tensor_value(port->has_shape ? irc_reshape(n->b, x, (int64_t[]){1}, port->dims.count > 0)
                                      : x);
}

enum { COUNTER, CONDITION, FIRST_CARRIED };

static int carried_by_loop(const irc_onnx_node *n) {
  return (int)irc_max(n->input_count - FIRST_CARRIED, 0);
}

static const irc_proto_port *body_port(irc_onnx_node *n, int position) {
  const irc_proto_graph *body = irc_onnx_graph(n, "body");
  int *positions = irc_onnx_allocate(n, body->inputs.count, sizeof *positions);
  irc_onnx_sort_inputs(body, positions);
  REQUIRE(n, body->inputs.count >= FIRST_CARRIED, "its body lacks a counter and a condition");
  return &body->inputs.items[positions[position]];
}

// Imports a round whose random numbers follow from its counter.
static irc_onnx_value *import_round(irc_onnx_node *n, irc_value counter,
                                    const irc_onnx_value *inputs, int count) {
  irc_onnx_importer *importer = n->importer;
  irc_value outer = importer->round;
  irc_value round = cast(n, counter, IRC_U64);
  round = outer != 0 ? add(n, round, outer) : round;
  importer->round = multiply(
      n, round,
      irc_splat(n->b, &(irc_type){IRC_U64}, (irc_scalar){.u = UINT64_C(0xd1342543de82ef95)}));
  irc_onnx_value *outputs = irc_onnx_import_subgraph(n, irc_onnx_graph(n, "body"), inputs, count);
  importer->round = outer;
  return outputs;
}

static irc_value limit_of(irc_onnx_node *n) {
  return has_input(n, COUNTER)
             ? cast(n, irc_reshape(n->b, input(n, COUNTER), NULL, 0), IRC_I64)
             : irc_splat(n->b, &(irc_type){IRC_I64}, (irc_scalar){.i = INT64_MAX});
}

// The length of the scan outputs: a size that the limit is, or else a dimension to be set.
static int64_t count_rounds(irc_onnx_node *n, irc_value limit, bool may_stop, bool *is_new) {
  int64_t most =
      irc_onnx_find_size(n, limit, 0, may_stop ? IRC_ONNX_FREEZE_NOTHING : IRC_ONNX_FREEZE_GIVEN);
  *is_new = may_stop || most == IRC_ONNX_COMPUTED;
  if (!*is_new) {
    return size_max(n, most, 0);
  }
  bool is_real =
      most != IRC_ONNX_COMPUTED && irc_size_high(sizes_of(n), most) <= HIGHEST_REAL_LIMIT;
  return irc_onnx_new_dim(n, is_real ? most : ROOM_WITHOUT_LIMIT, n->output_count == 1 ? 0 : -1);
}

static void run_loop(irc_onnx_node *n) {
  int carried = carried_by_loop(n);
  irc_value limit = limit_of(n);
  irc_onnx_loop loop = irc_onnx_begin_loop(n, FIRST_CARRIED + n->output_count);
  irc_onnx_value *inputs = irc_onnx_allocate(n, FIRST_CARRIED + carried, sizeof *inputs);
  irc_value *kept = irc_onnx_allocate(n, n->output_count, sizeof *kept);
  irc_value counter = irc_onnx_carry(n, &loop, irc_number(n->b, IRC_I64, 0), "round");
  inputs[COUNTER] = as_declared(n, counter, body_port(n, COUNTER));
  inputs[CONDITION] = as_declared(n, irc_number(n->b, IRC_BOOL, 1), body_port(n, CONDITION));
  for (int i = 0; i < carried; i++) {
    kept[i] = irc_onnx_carry(n, &loop, input(n, FIRST_CARRIED + i),
                             n->proto->inputs.items[FIRST_CARRIED + i]);
    inputs[FIRST_CARRIED + i] = tensor_value(kept[i]);
  }
  const irc_onnx_value *outputs = import_round(n, counter, inputs, FIRST_CARRIED + carried);
  irc_value condition = IRC_NO_VALUE;
  if (has_input(n, CONDITION) && is_surely_true(n, outputs[0])) {
    limit = is_surely_true(n, n->inputs[CONDITION])
                ? limit
                : masked(n, condition_of(n, n->inputs[CONDITION]), limit, 0);
  } else if (has_input(n, CONDITION)) {
    condition = irc_onnx_carry(n, &loop, condition_of(n, n->inputs[CONDITION]), "goes_on");
    irc_onnx_pass_on(n, &loop, condition, condition_of(n, outputs[0]));
  }
  for (int i = 0; i < carried; i++) {
    irc_onnx_pass_on(n, &loop, kept[i], tensor_of(n, outputs[1 + i]));
  }
  bool is_new = false;
  int64_t rounds =
      carried < n->output_count ? count_rounds(n, limit, condition != IRC_NO_VALUE, &is_new) : 0;
  for (int i = carried; i < n->output_count; i++) {
    kept[i] = irc_onnx_collect(n, &loop, tensor_of(n, outputs[1 + i]), counter,
                               is_new ? irc_size_bound(rounds) : rounds);
  }
  irc_onnx_pass_on(n, &loop, counter, plus(n, counter, 1));
  irc_onnx_end_loop(n, &loop, limit, condition);
  if (is_new) {
    irc_set_dim(n->b, rounds, irc_onnx_final(&loop, counter));
  }
  for (int i = 0; i < n->output_count; i++) {
    irc_value y = irc_onnx_final(&loop, kept[i]);
    irc_onnx_set_output(n, i, i >= carried && is_new ? slice(n, y, 0, 0, rounds) : y);
  }
}

static bool goes_on(irc_onnx_node *n, irc_onnx_value condition, bool may_freeze) {
  REQUIRE(n, may_freeze || !has_input(n, CONDITION) || is_known(n, condition_of(n, condition)),
          "its condition depends on the data");
  return !has_input(n, CONDITION) || is_true(n, condition);
}

// Whether the first round has passed its condition on, or given a constant, as a counted loop does.
static bool never_stops(irc_onnx_node *n, irc_onnx_value before, irc_onnx_value after) {
  irc_value condition = tensor_of(n, after);
  return !has_input(n, CONDITION) || condition == before.tensor ||
         (irc_at(n->b->function, condition)->op == IRC_OP_CONST && is_true(n, after));
}

// Unless it `must`, it freezes no input and gives up on a long loop.
static void unroll(irc_onnx_node *n, bool must) {
  const irc_proto_graph *body = irc_onnx_graph(n, "body");
  int carried = carried_by_loop(n);
  REQUIRE(n, must || is_known(n, limit_of(n)), "its count depends on the data");
  int64_t limit = has_input(n, COUNTER) ? irc_onnx_known_int(n, COUNTER) : INT64_MAX;
  irc_onnx_value *inputs = irc_onnx_allocate(n, FIRST_CARRIED + carried, sizeof *inputs);
  memcpy(inputs, n->inputs, (size_t)n->input_count * sizeof *inputs);
  const irc_proto_port *counter = body_port(n, COUNTER);
  inputs[COUNTER] = as_declared(n, irc_number(n->b, IRC_I64, 0), counter);
  inputs[CONDITION] =
      as_declared(n, has_input(n, CONDITION) ? input(n, CONDITION) : irc_number(n->b, IRC_BOOL, 1),
                  body_port(n, CONDITION));
  const round_outputs *latest = NULL;
  int64_t count = 0;
  while (count < limit && goes_on(n, inputs[CONDITION], must)) {
    REQUIRE(n, must || count < MOST_UNROLLED_ROUNDS, "it has many rounds");
    latest = run_round(n, body, inputs, FIRST_CARRIED + carried, latest);
    // Finding out late would cost nested loops a power of MOST_UNROLLED_ROUNDS.
    REQUIRE(n,
            must || count > 0 || limit <= MOST_UNROLLED_ROUNDS ||
                !never_stops(n, inputs[CONDITION], latest->outputs[0]),
            "it has many rounds");
    memcpy(inputs + CONDITION, latest->outputs, (size_t)(1 + carried) * sizeof *inputs);
    inputs[COUNTER] = as_declared(n, irc_number(n->b, IRC_I64, (double)++count), counter);
  }
  memcpy(n->outputs, inputs + FIRST_CARRIED, (size_t)carried * sizeof *inputs);
  for (int i = carried; i < n->output_count; i++) {
    irc_onnx_value all = collect(n, latest, count, 1 + i);
    irc_onnx_set_output(n, i,
                        count > 0 ? irc_onnx_stack(n, all.items, all.count, 0)
                                  : no_rounds(n, body, inputs, FIRST_CARRIED + carried, 1 + i));
  }
}

static void unroll_if_short(irc_onnx_node *n) {
  unroll(n, false);
}

static void unroll_anyway(irc_onnx_node *n) {
  unroll(n, true);
}

static irc_value import_loop(irc_onnx_node *n) {
  REQUIRE(n, n->output_count >= carried_by_loop(n), "it has fewer outputs than carried values");
  REQUIRE(n, has_input(n, COUNTER) || has_input(n, CONDITION), "the loop never ends");
  require_outputs(n, irc_onnx_graph(n, "body"), 1 + n->output_count);
  if (!irc_onnx_attempt(n, unroll_if_short, irc_onnx_allocate(n, 1, sizeof(irc_diag)))) {
    irc_onnx_run_or_decide(n, run_loop, unroll_anyway);
  }
  return IRC_NO_VALUE;
}

static int64_t list_item(irc_onnx_node *n, const char *name, int position) {
  irc_ints list = irc_onnx_ints(n, name);
  return position < list.count ? list.items[position] : 0;
}

// Of `count` inputs, the initial states come first, then the tensors that are scanned.
static int carried_by_scan(irc_onnx_node *n, int count) {
  int64_t scanned = irc_onnx_size(n, "num_scan_inputs", 1, 0);
  REQUIRE(n, scanned <= count && n->output_count >= count - scanned,
          "'num_scan_inputs' does not fit its inputs and outputs");
  require_outputs(n, irc_onnx_graph(n, "body"), n->output_count);
  return count - (int)scanned;
}

static int scanned_axis(irc_onnx_node *n, irc_value x, int position) {
  return irc_onnx_axis(n, list_item(n, "scan_input_axes", position), rank_of(n, x));
}

static irc_value with_steps(irc_onnx_node *n, irc_value x, int axis, int64_t steps) {
  x = irc_onnx_fit_axis(n, x, axis, steps);
  REQUIRE(n, size_of(n, x, axis) == steps, "its scanned inputs differ in length");
  return x;
}

// From the rounds' order along the first axis.
static irc_value arrange_scan_output(irc_onnx_node *n, irc_value y, int position) {
  y = list_item(n, "scan_output_directions", position) != 0 ? irc_onnx_reverse(n, y, 0) : y;
  return irc_onnx_move_axis(
      n, y, 0, irc_onnx_axis(n, list_item(n, "scan_output_axes", position), rank_of(n, y)));
}

static irc_onnx_value *scan(irc_onnx_node *n, const irc_value *given, int count) {
  const irc_proto_graph *body = irc_onnx_graph(n, "body");
  int carried = carried_by_scan(n, count);
  int scanned = count - carried;
  irc_onnx_value *inputs = irc_onnx_allocate(n, count, sizeof *inputs);
  for (int i = 0; i < carried; i++) {
    inputs[i] = tensor_value(given[i]);
  }
  const round_outputs *latest = NULL;
  int64_t steps = extent_of(n, given[carried], scanned_axis(n, given[carried], 0));
  for (int64_t step = 0; step < steps; step++) {
    for (int i = 0; i < scanned; i++) {
      irc_value x = given[carried + i];
      int axis = scanned_axis(n, x, i);
      x = with_steps(n, x, axis, steps);
      bool backwards = list_item(n, n->opset < 9 ? "directions" : "scan_input_directions", i) != 0;
      inputs[carried + i] = tensor_value(pick(n, x, axis, backwards ? steps - 1 - step : step));
    }
    latest = run_round(n, body, inputs, count, latest);
    memcpy(inputs, latest->outputs, (size_t)carried * sizeof *inputs);
  }
  for (int i = 0; steps == 0 && i < scanned; i++) {
    irc_value x = given[carried + i];
    int axis = scanned_axis(n, x, i);
    inputs[carried + i] = tensor_value(pick(n, irc_onnx_pad_axis(n, x, axis, 0, 1, 0), axis, 0));
  }
  irc_onnx_value *outputs = irc_onnx_allocate(n, n->output_count, sizeof *outputs);
  memcpy(outputs, inputs, (size_t)carried * sizeof *inputs);
  for (int i = carried; i < n->output_count; i++) {
    irc_onnx_value all = collect(n, latest, steps, i);
    irc_value y = steps > 0 ? irc_onnx_stack(n, all.items, all.count, 0)
                            : no_rounds(n, body, inputs, count, i);
    outputs[i] = tensor_value(arrange_scan_output(n, y, i - carried));
  }
  return outputs;
}

// At opset 8, every input and output has a batch axis in front, and the first input is lengths.
static void scan_each_item(irc_onnx_node *n) {
  REQUIRE(n, !has_input(n, 0), "'sequence_lens' is not supported");
  int64_t batch = extent_of(n, input(n, 1), 0);
  irc_value *given = irc_onnx_allocate(n, n->input_count - 1, sizeof *given);
  round_outputs *items = irc_onnx_allocate(n, batch, sizeof *items);
  const round_outputs *latest = NULL;
  for (int64_t item = 0; item < batch; item++) {
    for (int i = 1; i < n->input_count; i++) {
      given[i - 1] = pick(n, input(n, i), 0, item);
    }
    items[item] = (round_outputs){scan(n, given, n->input_count - 1), latest};
    latest = &items[item];
  }
  for (int i = 0; i < n->output_count; i++) {
    irc_onnx_value all = collect(n, latest, batch, i);
    irc_onnx_set_output(n, i, irc_onnx_stack(n, all.items, all.count, 0));
  }
}

static void unroll_scan(irc_onnx_node *n) {
  irc_value *given = irc_onnx_allocate(n, n->input_count, sizeof *given);
  for (int i = 0; i < n->input_count; i++) {
    given[i] = input(n, i);
  }
  n->outputs = scan(n, given, n->input_count);
}

static int64_t steps_of_scan(irc_onnx_node *n) {
  irc_value first = input(n, carried_by_scan(n, n->input_count));
  return size_of(n, first, scanned_axis(n, first, 0));
}

static irc_value scanned_item(irc_onnx_node *n, irc_value x, int position, irc_value counter) {
  int axis = scanned_axis(n, x, position);
  x = with_steps(n, x, axis, steps_of_scan(n));
  x = list_item(n, "scan_input_directions", position) != 0 ? irc_onnx_reverse(n, x, axis) : x;
  return irc_gather(n->b, x, counter, axis);
}

static void run_scan(irc_onnx_node *n) {
  int carried = carried_by_scan(n, n->input_count);
  int64_t steps = steps_of_scan(n);
  irc_onnx_loop loop = irc_onnx_begin_loop(n, 1 + n->output_count);
  irc_onnx_value *inputs = irc_onnx_allocate(n, n->input_count, sizeof *inputs);
  irc_value *kept = irc_onnx_allocate(n, n->output_count, sizeof *kept);
  irc_value counter = irc_onnx_carry(n, &loop, irc_number(n->b, IRC_I64, 0), "round");
  for (int i = 0; i < n->input_count; i++) {
    inputs[i] =
        tensor_value(i < carried ? irc_onnx_carry(n, &loop, input(n, i), n->proto->inputs.items[i])
                                 : scanned_item(n, input(n, i), i - carried, counter));
  }
  const irc_onnx_value *outputs = import_round(n, counter, inputs, n->input_count);
  for (int i = 0; i < n->output_count; i++) {
    if (i < carried) {
      kept[i] = inputs[i].tensor;
      irc_onnx_pass_on(n, &loop, kept[i], tensor_of(n, outputs[i]));
    } else {
      kept[i] = irc_onnx_collect(n, &loop, tensor_of(n, outputs[i]), counter, steps);
    }
  }
  irc_onnx_pass_on(n, &loop, counter, plus(n, counter, 1));
  irc_onnx_end_loop(n, &loop, irc_size_value(n->b, steps), IRC_NO_VALUE);
  for (int i = 0; i < n->output_count; i++) {
    irc_value y = irc_onnx_final(&loop, kept[i]);
    irc_onnx_set_output(n, i, i < carried ? y : arrange_scan_output(n, y, i - carried));
  }
}

static irc_value import_scan(irc_onnx_node *n) {
  if (n->opset < 9) {
    scan_each_item(n);
  } else if (!irc_varies(steps_of_scan(n)) && steps_of_scan(n) <= MOST_UNROLLED_ROUNDS) {
    unroll_scan(n);
  } else {
    irc_onnx_run_or_decide(n, run_scan, unroll_scan);
  }
  return IRC_NO_VALUE;
}

static irc_value import_sequence_map(irc_onnx_node *n) {
  const irc_proto_graph *body = irc_onnx_graph(n, "body");
  require_outputs(n, body, n->output_count);
  int count = irc_onnx_sequence_input(n, 0).count;
  irc_onnx_value *inputs = irc_onnx_allocate(n, n->input_count, sizeof *inputs);
  const round_outputs *latest = NULL;
  for (int item = 0; item < count; item++) {
    for (int i = 0; i < n->input_count; i++) {
      bool mapped = n->inputs[i].kind == IRC_ONNX_SEQUENCE;
      REQUIRE(n, !mapped || n->inputs[i].count == count, "the sequences differ in length");
      inputs[i] = mapped ? tensor_value(n->inputs[i].items[item]) : n->inputs[i];
    }
    latest = run_round(n, body, inputs, n->input_count, latest);
  }
  for (int i = 0; i < n->output_count; i++) {
    n->outputs[i] = collect(n, latest, count, i);
  }
  return IRC_NO_VALUE;
}

static const irc_onnx_operator operators[] = {
    {"Loop", import_loop},
    {"Scan", import_scan, .note = "no `sequence_lens`"},
    {"SequenceMap", import_sequence_map, .note = "unrolled"},
};

IRC_ONNX_FAMILY(irc_onnx_loops, "Loops", operators);
