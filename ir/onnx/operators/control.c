// Branches and loops, which are decided and unrolled when importing.
#include "ir/onnx/node.h"

#include <string.h>

static void require_outputs(irc_onnx_node *n, const irc_proto_graph *graph, int count) {
  REQUIRE(n, graph->outputs.count == count, "its subgraph should give %d outputs, but gives %d",
          count, graph->outputs.count);
}

static irc_value tensor_of(irc_onnx_node *n, irc_onnx_value value) {
  REQUIRE(n, value.kind == IRC_ONNX_TENSOR && !value.packed, "its subgraph should give a tensor");
  return value.tensor;
}

static bool is_true(irc_onnx_node *n, irc_onnx_value condition) {
  const irc_type *type = type_of(n, tensor_of(n, condition));
  REQUIRE(n, type->dtype == IRC_BOOL && irc_type_count(type) == 1,
          "the condition should be one bool, but is %s", irc_type_name(type).text);
  return irc_scalar_load(IRC_BOOL, irc_onnx_evaluate(n->importer, condition.tensor)->data, 0).u !=
         0;
}

static irc_value import_if(irc_onnx_node *n) {
  bool taken = is_true(n, tensor_value(input(n, 0)));
  const irc_proto_graph *branch = irc_onnx_graph(n, taken ? "then_branch" : "else_branch");
  require_outputs(n, branch, n->output_count);
  n->outputs = irc_onnx_import_subgraph(n, branch, NULL, 0);
  return IRC_NO_VALUE;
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

static irc_value import_loop(irc_onnx_node *n) {
  enum { COUNTER, CONDITION, FIRST_CARRIED };
  const irc_proto_graph *body = irc_onnx_graph(n, "body");
  int carried = (int)irc_max(n->input_count - FIRST_CARRIED, 0);
  REQUIRE(n, n->output_count >= carried, "it has fewer outputs than carried values");
  REQUIRE(n, has_input(n, COUNTER) || has_input(n, CONDITION), "the loop never ends");
  require_outputs(n, body, 1 + n->output_count);
  int64_t limit = has_input(n, COUNTER) ? irc_onnx_known_int(n, COUNTER) : INT64_MAX;
  irc_onnx_value *inputs = irc_onnx_allocate(n, FIRST_CARRIED + carried, sizeof *inputs);
  memcpy(inputs, n->inputs, (size_t)n->input_count * sizeof *inputs);
  int *positions = irc_onnx_allocate(n, body->inputs.count, sizeof *positions);
  irc_onnx_sort_inputs(body, positions);
  REQUIRE(n, body->inputs.count >= FIRST_CARRIED, "its body lacks a counter and a condition");
  const irc_proto_port *counter = &body->inputs.items[positions[COUNTER]];
  inputs[COUNTER] = as_declared(n, irc_number(n->b, IRC_I64, 0), counter);
  inputs[CONDITION] =
      as_declared(n, has_input(n, CONDITION) ? input(n, CONDITION) : irc_number(n->b, IRC_BOOL, 1),
                  &body->inputs.items[positions[CONDITION]]);
  const round_outputs *latest = NULL;
  int64_t count = 0;
  while (count < limit && (!has_input(n, CONDITION) || is_true(n, inputs[CONDITION]))) {
    latest = run_round(n, body, inputs, FIRST_CARRIED + carried, latest);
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
  return IRC_NO_VALUE;
}

static int64_t list_item(irc_onnx_node *n, const char *name, int position) {
  irc_ints list = irc_onnx_ints(n, name);
  return position < list.count ? list.items[position] : 0;
}

// `given` holds the initial states, then the tensors that are scanned.
static irc_onnx_value *scan(irc_onnx_node *n, const irc_value *given, int count) {
  const irc_proto_graph *body = irc_onnx_graph(n, "body");
  int64_t scanned = irc_onnx_size(n, "num_scan_inputs", 1, 0);
  REQUIRE(n, scanned <= count && n->output_count >= count - scanned,
          "'num_scan_inputs' does not fit its inputs and outputs");
  require_outputs(n, body, n->output_count);
  int carried = count - (int)scanned;
  irc_onnx_value *inputs = irc_onnx_allocate(n, count, sizeof *inputs);
  for (int i = 0; i < carried; i++) {
    inputs[i] = tensor_value(given[i]);
  }
  const round_outputs *latest = NULL;
  const irc_type *first = type_of(n, given[carried]);
  int64_t steps = first->dims[irc_onnx_axis(n, list_item(n, "scan_input_axes", 0), first->rank)];
  for (int64_t step = 0; step < steps; step++) {
    for (int i = 0; i < scanned; i++) {
      irc_value x = given[carried + i];
      int axis = irc_onnx_axis(n, list_item(n, "scan_input_axes", i), rank_of(n, x));
      bool backwards = list_item(n, n->opset < 9 ? "directions" : "scan_input_directions", i) != 0;
      inputs[carried + i] = tensor_value(pick(n, x, axis, backwards ? steps - 1 - step : step));
    }
    latest = run_round(n, body, inputs, count, latest);
    memcpy(inputs, latest->outputs, (size_t)carried * sizeof *inputs);
  }
  for (int i = 0; steps == 0 && i < scanned; i++) {
    irc_value x = given[carried + i];
    int axis = irc_onnx_axis(n, list_item(n, "scan_input_axes", i), rank_of(n, x));
    inputs[carried + i] = tensor_value(pick(n, irc_onnx_pad_axis(n, x, axis, 0, 1, 0), axis, 0));
  }
  irc_onnx_value *outputs = irc_onnx_allocate(n, n->output_count, sizeof *outputs);
  memcpy(outputs, inputs, (size_t)carried * sizeof *inputs);
  for (int i = carried; i < n->output_count; i++) {
    irc_onnx_value all = collect(n, latest, steps, i);
    irc_value y = steps > 0 ? irc_onnx_stack(n, all.items, all.count, 0)
                            : no_rounds(n, body, inputs, count, i);
    y = list_item(n, "scan_output_directions", i - carried) != 0 ? irc_onnx_reverse(n, y, 0) : y;
    int axis = irc_onnx_axis(n, list_item(n, "scan_output_axes", i - carried), rank_of(n, y));
    outputs[i] = tensor_value(irc_onnx_move_axis(n, y, 0, axis));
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

static irc_value import_scan(irc_onnx_node *n) {
  if (n->opset < 9) {
    scan_each_item(n);
    return IRC_NO_VALUE;
  }
  irc_value *given = irc_onnx_allocate(n, n->input_count, sizeof *given);
  for (int i = 0; i < n->input_count; i++) {
    given[i] = input(n, i);
  }
  n->outputs = scan(n, given, n->input_count);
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
    {"If", import_if, .known = "cond"},
    {"Loop", import_loop, .known = "M, cond", .note = "unrolled"},
    {"Scan", import_scan, .note = "unrolled; no `sequence_lens`"},
    {"SequenceMap", import_sequence_map, .note = "unrolled"},
};

IRC_ONNX_FAMILY(irc_onnx_control, "Control flow", operators);
