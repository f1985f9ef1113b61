// RNN, GRU and LSTM: one product for all the inputs, and then a loop over the sequence.
#include "ir/onnx/operators/recurrent.h"

#include "ir/onnx/node/outline.h"
#include "ir/onnx/operators/activations.h"
#include "ir/onnx/operators/quantising.h"

typedef enum { RNN, GRU, LSTM } cell_kind;
enum {
  X,
  WEIGHTS,
  RECURRENCE,
  BIAS,
  LENGTHS,
  INITIAL_HIDDEN,
  INITIAL_CELL,
  PEEPHOLES,
  WEIGHT_SCALE
};
enum { MOST_FUNCTIONS = 3 };

static const struct {
  int gate_count, function_count;
  const char *functions[MOST_FUNCTIONS];
} kinds[] = {
    [RNN] = {1, 1, {"Tanh"}},
    [GRU] = {3, 2, {"Sigmoid", "Tanh"}},
    [LSTM] = {4, 3, {"Sigmoid", "Tanh", "Tanh"}},
};

// One direction's parameters. The gates lie side by side along the last axis of each.
typedef struct {
  irc_onnx_node *n;
  int64_t size;
  irc_onnx_activation functions[MOST_FUNCTIONS];
  irc_onnx_quantised recurrence;        // [size, gates * size]; floats if it has no scale
  irc_value recurrence_bias, peepholes; // vectors, or IRC_NO_VALUE
} cell;

typedef struct {
  irc_value hidden, memory; // [batch, size]
} state;

// The inputs' part of the gates' sums, at every step, and the step in hand.
typedef struct {
  irc_value all, time;
} projection;

static irc_value gates(const cell *c, irc_value x, int first, int count) {
  return slice(c->n, x, rank_of(c->n, x) - 1, first * c->size, count * c->size);
}

// Each reader has a gather of its own, which so fuses into it.
static irc_value gates_now(const cell *c, projection projected, int first, int count) {
  return irc_gather(c->n->b, gates(c, projected.all, first, count), projected.time, 0);
}

static irc_value activate(const cell *c, int function, irc_value x) {
  double limit = irc_onnx_float(c->n, "clip", INFINITY);
  return irc_onnx_activate(c->n, c->functions[function],
                           isinf(limit) ? x : clamp(c->n, x, -limit, limit));
}

static irc_value product(irc_onnx_node *n, irc_value x, irc_onnx_quantised weights) {
  return weights.scale == IRC_NO_VALUE
             ? binary(n, IRC_OP_MATMUL, x, weights.codes)
             : irc_onnx_quantised_product(n, irc_onnx_quantize_dynamically(n, x), weights,
                                          IRC_NO_VALUE);
}

static irc_value recur(const cell *c, irc_value hidden, int first, int count) {
  irc_onnx_quantised weights = c->recurrence;
  weights.codes = gates(c, weights.codes, first, count);
  irc_value y = product(c->n, hidden, weights);
  return c->recurrence_bias == IRC_NO_VALUE
             ? y
             : add(c->n, y, gates(c, c->recurrence_bias, first, count));
}

static irc_value gru_step(const cell *c, projection projected, irc_value hidden) {
  irc_onnx_node *n = c->n;
  bool reset_last = irc_onnx_int(n, "linear_before_reset", 0) != 0;
  irc_value recurrent = recur(c, hidden, 0, reset_last ? 3 : 2);
  irc_value update =
      activate(c, 0, add(n, gates_now(c, projected, 0, 1), gates(c, recurrent, 0, 1)));
  irc_value reset =
      activate(c, 0, add(n, gates_now(c, projected, 1, 1), gates(c, recurrent, 1, 1)));
  irc_value carried = reset_last ? multiply(n, reset, gates(c, recurrent, 2, 1))
                                 : recur(c, multiply(n, reset, hidden), 2, 1);
  irc_value candidate = activate(c, 1, add(n, gates_now(c, projected, 2, 1), carried));
  return add(n, multiply(n, subtract_from(n, 1, update), candidate), multiply(n, update, hidden));
}

static irc_value lstm_gate(const cell *c, irc_value sums, int gate, irc_value memory) {
  irc_value sum = gates(c, sums, gate, 1);
  if (c->peepholes != IRC_NO_VALUE) {
    sum = add(c->n, sum, multiply(c->n, gates(c, c->peepholes, gate, 1), memory));
  }
  return activate(c, 0, sum);
}

static state lstm_step(const cell *c, projection projected, state before) {
  enum { INPUT_GATE, OUTPUT_GATE, FORGET_GATE, CANDIDATE };
  irc_onnx_node *n = c->n;
  irc_value sums = add(n, gates_now(c, projected, 0, 4), recur(c, before.hidden, 0, 4));
  irc_value admit = lstm_gate(c, sums, INPUT_GATE, before.memory);
  irc_value keep = irc_onnx_int(n, "input_forget", 0) != 0
                       ? subtract_from(n, 1, admit)
                       : lstm_gate(c, sums, FORGET_GATE, before.memory);
  irc_value candidate = activate(c, 1, gates(c, sums, CANDIDATE, 1));
  irc_value memory = add(n, multiply(n, keep, before.memory), multiply(n, admit, candidate));
  irc_value shown = lstm_gate(c, sums, OUTPUT_GATE, memory);
  return (state){multiply(n, shown, irc_onnx_activate(n, c->functions[2], memory)), memory};
}

static state step(const cell *c, projection projected, state before) {
  if (c->n->variant == LSTM) {
    return lstm_step(c, projected, before);
  }
  before.hidden =
      c->n->variant == GRU
          ? gru_step(c, projected, before.hidden)
          : activate(c, 0, add(c->n, gates_now(c, projected, 0, 1), recur(c, before.hidden, 0, 1)));
  return before;
}

static double take_parameter(const irc_proto_attribute *list, int *next, double fallback) {
  return list != NULL && *next < list->floats.count ? list->floats.items[(*next)++] : fallback;
}

// The lists of parameters have entries only for the functions that take them.
static void read_functions(irc_onnx_node *n, int direction, cell *c) {
  const irc_proto_attribute *names = irc_onnx_attribute(n, "activations");
  int count = kinds[n->variant].function_count;
  int next_alpha = 0;
  int next_beta = 0;
  for (int i = 0; i < count * (direction + 1); i++) {
    const char *usual = kinds[n->variant].functions[i % count];
    irc_onnx_activation f = irc_onnx_find_activation(
        n, names != NULL && i < names->strings.count ? names->strings.items[i] : usual);
    if (f.parameter_count > 0) {
      f.alpha = take_parameter(irc_onnx_attribute(n, "activation_alpha"), &next_alpha, f.alpha);
    }
    if (f.parameter_count > 1) {
      f.beta = take_parameter(irc_onnx_attribute(n, "activation_beta"), &next_beta, f.beta);
    }
    c->functions[i % count] = f;
  }
}

// Between the node's layout and one with the batch on axis 1, either way.
static irc_value swap_if_batch_first(irc_onnx_node *n, irc_value x) {
  return irc_onnx_int(n, "layout", 0) != 0 ? irc_onnx_move_axis(n, x, 0, 1) : x;
}

static irc_value initial_state(const cell *c, int position, int direction, irc_value x) {
  irc_onnx_node *n = c->n;
  irc_value start = has_input(n, position)
                        ? pick(n, swap_if_batch_first(n, input(n, position)), 0, direction)
                        : number_like(n, x, 0);
  start = has_input(n, position) ? irc_onnx_fit_axis(n, start, 0, size_of(n, x, 1)) : start;
  return irc_broadcast(n->b, start, IRC_INTS(size_of(n, x, 1), c->size));
}

// As the right operand of a product. Quantised weights come that way round.
static irc_onnx_quantised read_weights(irc_onnx_node *n, int position, int direction) {
  irc_value weights = pick(n, irc_onnx_ranked_input(n, position, 3, 3), 0, direction);
  if (irc_onnx_is_standard(n->proto->domain)) {
    return (irc_onnx_quantised){irc_onnx_move_axis(n, weights, 0, 1), IRC_NO_VALUE, IRC_NO_VALUE};
  }
  int scale_position = WEIGHT_SCALE + 2 * (position - WEIGHTS);
  irc_value scale = pick(n, input(n, scale_position), 0, direction);
  return (irc_onnx_quantised){weights, scale, pick(n, input(n, scale_position + 1), 0, direction)};
}

// Moves the state on by the step at `time`, and returns that step's output. A sequence that has
// ended keeps its state, and outputs zeros.
static irc_value advance(const cell *c, irc_value projected, irc_value time, state *now) {
  irc_onnx_node *n = c->n;
  state next = step(c, (projection){projected, time}, *now);
  if (!has_input(n, LENGTHS)) {
    *now = next;
    return unsqueeze(n, next.hidden, 0);
  }
  irc_value lengths = cast(n, irc_onnx_along(n, input(n, LENGTHS), 0, 2), IRC_I64);
  lengths = irc_onnx_fit_axis(n, lengths, 0, size_of(n, now->hidden, 0));
  irc_value running = binary(n, IRC_OP_GREATER, lengths, time);
  *now = (state){where(n, running, next.hidden, now->hidden),
                 where(n, running, next.memory, now->memory)};
  return unsqueeze(n, masked(n, running, next.hidden, 0), 0);
}

static irc_value run_steps(const cell *c, irc_value projected, bool backwards, state *now) {
  irc_onnx_node *n = c->n;
  int64_t steps = size_of(n, projected, 0);
  if (steps <= 1) {
    return steps == 0 ? unsqueeze(n, gates(c, projected, 0, 1), 1)
                      : unsqueeze(n, advance(c, projected, irc_number(n->b, IRC_I64, 0), now), 0);
  }
  irc_value count = irc_size_value(n->b, steps);
  irc_value first = irc_size_value(n->b, backwards ? size_sub(n, steps, 1) : 0);
  irc_onnx_loop loop = irc_onnx_begin_loop(n, 4);
  irc_value time = irc_onnx_carry(n, &loop, first, "time");
  state before = {irc_onnx_carry(n, &loop, now->hidden, "hidden")};
  before.memory = irc_onnx_carry(n, &loop, now->memory, "cell");
  state after = before;
  irc_value outputs = irc_onnx_collect(n, &loop, advance(c, projected, time, &after), time, steps);
  irc_onnx_pass_on(n, &loop, before.hidden, after.hidden);
  irc_onnx_pass_on(n, &loop, before.memory, after.memory);
  irc_onnx_pass_on(n, &loop, time, plus(n, time, backwards ? -1 : 1));
  irc_onnx_end_loop(n, &loop, count, IRC_NO_VALUE);
  *now = (state){irc_onnx_final(&loop, before.hidden), irc_onnx_final(&loop, before.memory)};
  return irc_onnx_final(&loop, outputs);
}

// Returns the hidden state at every step, [step, 1, batch, size].
static irc_value run_direction(irc_onnx_node *n, int direction, bool backwards, state *last) {
  irc_value x = swap_if_batch_first(n, irc_onnx_ranked_input(n, X, 3, 3));
  irc_onnx_quantised recurrence = read_weights(n, RECURRENCE, direction);
  cell c = {n, extent_of(n, recurrence.codes, 0), .recurrence = recurrence, IRC_NO_VALUE,
            IRC_NO_VALUE};
  read_functions(n, direction, &c);
  int gate_count = kinds[n->variant].gate_count;
  irc_value projected = product(n, x, read_weights(n, WEIGHTS, direction));
  if (has_input(n, BIAS)) {
    irc_value biases = pick(n, input(n, BIAS), 0, direction);
    irc_value own = gates(&c, biases, 0, gate_count);
    irc_value recurrent = gates(&c, biases, gate_count, gate_count);
    // Only a reset gate that comes last keeps the two apart.
    bool is_apart = n->variant == GRU && irc_onnx_int(n, "linear_before_reset", 0) != 0;
    projected = add(n, projected, is_apart ? own : add(n, own, recurrent));
    c.recurrence_bias = is_apart ? recurrent : IRC_NO_VALUE;
  }
  if (has_input(n, PEEPHOLES)) {
    c.peepholes = pick(n, input(n, PEEPHOLES), 0, direction);
  }
  state now = {initial_state(&c, INITIAL_HIDDEN, direction, x),
               initial_state(&c, INITIAL_CELL, direction, x)};
  int64_t steps = size_of(n, x, 0);
  irc_value outputs = run_steps(&c, projected, backwards, &now);
  // An empty sequence ends in zeros, whatever its initial state.
  irc_value has_run = with_number(n, IRC_OP_GREATER, irc_size_value(n->b, steps), 0);
  if (has_input(n, LENGTHS)) {
    has_run = binary(n, IRC_OP_AND, has_run,
                     with_number(n, IRC_OP_GREATER, irc_onnx_along(n, input(n, LENGTHS), 0, 2), 0));
  }
  *last = irc_size_low(sizes_of(n), steps) > 0 && !has_input(n, LENGTHS)
              ? now
              : (state){masked(n, has_run, now.hidden, 0), masked(n, has_run, now.memory, 0)};
  return outputs;
}

static irc_value import_recurrent(irc_onnx_node *n) {
  enum { FORWARD, REVERSE, BIDIRECTIONAL };
  int direction = irc_onnx_choice(n, "direction", "forward reverse bidirectional");
  int count = direction == BIDIRECTIONAL ? 2 : 1;
  irc_value outputs[2];
  irc_value hidden[2];
  irc_value memory[2];
  for (int i = 0; i < count; i++) {
    state last;
    outputs[i] = run_direction(n, i, direction == REVERSE || i == 1, &last);
    hidden[i] = last.hidden;
    memory[i] = last.memory;
  }
  irc_onnx_set_output(n, 1, swap_if_batch_first(n, irc_onnx_stack(n, hidden, count, 0)));
  irc_onnx_set_output(n, 2, swap_if_batch_first(n, irc_onnx_stack(n, memory, count, 0)));
  irc_value y = irc_concat(n->b, outputs, count, 1);
  return irc_onnx_int(n, "layout", 0) != 0 ? irc_onnx_move_axis(n, y, 2, 0) : y;
}

irc_value irc_onnx_import_quantised_lstm(irc_onnx_node *n) {
  n->variant = LSTM;
  return import_recurrent(n);
}

static const irc_onnx_operator operators[] = {
    {"GRU", import_recurrent, GRU, .widen = true},
    {"LSTM", import_recurrent, LSTM, .widen = true},
    {"RNN", import_recurrent, RNN, .widen = true},
};

IRC_ONNX_FAMILY(irc_onnx_recurrent, "Recurrent layers", operators);
