// Attention, and the operators that go with it in language models.
#include "ir/onnx/operators/attention.h"

enum { QUERY, KEY, VALUE, MASK, PAST_KEY, PAST_VALUE, KEY_COUNTS };

irc_value irc_onnx_split_heads(irc_onnx_node *n, irc_value x, int64_t heads) {
  x = irc_onnx_regroup(n, x, 2, 1, IRC_INTS(heads, extent_of(n, x, 2) / heads));
  return irc_onnx_move_axis(n, x, 2, 1);
}

irc_value irc_onnx_join_heads(irc_onnx_node *n, irc_value x) {
  return merge_axes(n, irc_onnx_move_axis(n, x, 1, 2), 2, 4);
}

static irc_value input_by_heads(irc_onnx_node *n, int position, const char *head_count) {
  irc_value x = irc_onnx_ranked_input(n, position, 3, 4);
  return rank_of(n, x) == 4 ? x : irc_onnx_split_heads(n, x, irc_onnx_size(n, head_count, 1, 0));
}

// Neighbouring heads share one of x's.
static irc_value share_heads(irc_onnx_node *n, irc_value x, int64_t heads) {
  int64_t own = extent_of(n, x, 1);
  REQUIRE(n, own > 0 && heads % own == 0, "%" PRId64 " heads cannot share %" PRId64, heads, own);
  return irc_onnx_repeat_each(n, x, 1, heads / own);
}

static irc_value both(irc_onnx_node *n, irc_value allowed, irc_value condition) {
  return allowed == IRC_NO_VALUE ? condition : binary(n, IRC_OP_AND, allowed, condition);
}

// Which keys each query may see, going by positions alone. IRC_NO_VALUE stands for all.
static irc_value allowed_keys(irc_onnx_node *n, int64_t query_count, int64_t key_count,
                              bool causal) {
  irc_value keys = irc_onnx_positions(n, IRC_I64, key_count, 3, 4);
  irc_value queries = irc_onnx_positions(n, IRC_I64, query_count, 2, 4);
  irc_value allowed = IRC_NO_VALUE;
  if (has_input(n, PAST_KEY)) {
    queries = plus_size(n, queries, size_of(n, input(n, PAST_KEY), 2));
  } else if (has_input(n, KEY_COUNTS)) {
    irc_value counts = irc_onnx_along(n, input(n, KEY_COUNTS), 0, 4);
    queries = add(n, queries, plus_size(n, counts, size_sub(n, 0, query_count)));
    allowed = binary(n, IRC_OP_LESS, keys, counts);
  }
  irc_value ahead = subtract(n, keys, queries);
  int64_t left = irc_onnx_int(n, "left_window_size", -1);
  int64_t right = causal ? 0 : irc_onnx_int(n, "right_window_size", -1);
  if (left >= 0) {
    allowed = both(n, allowed, with_number(n, IRC_OP_GREATER_EQUAL, ahead, -(double)left));
  }
  if (right >= 0) {
    allowed = both(n, allowed, with_number(n, IRC_OP_LESS_EQUAL, ahead, (double)right));
  }
  return allowed;
}

// A bool mask, one to add to the scores, or IRC_NO_VALUE.
static irc_value attention_mask(irc_onnx_node *n, irc_value q, irc_value k, bool causal) {
  int64_t key_count = size_of(n, k, 2);
  irc_value allowed = allowed_keys(n, size_of(n, q, 2), key_count, causal);
  if (!has_input(n, MASK)) {
    return allowed;
  }
  irc_value mask = irc_onnx_ranked_input(n, MASK, 1, 4);
  bool additive = dtype_of(n, mask) != IRC_BOOL;
  mask = additive ? cast(n, mask, dtype_of(n, q)) : mask;
  // A short mask hides the keys past its end. Opset 23 only broadcasts.
  if (n->opset > 23 || size_of(n, mask, -1) != 1) {
    int64_t missing = size_max(n, size_sub(n, key_count, size_of(n, mask, -1)), 0);
    mask = irc_onnx_pad_axis(n, mask, -1, 0, missing, additive ? -INFINITY : 0);
    mask = irc_onnx_fit_axis(n, mask, -1, key_count);
  }
  if (!additive || allowed == IRC_NO_VALUE) {
    return both(n, allowed, mask);
  }
  return masked(n, allowed, mask, -INFINITY);
}

static irc_value weights_of(irc_onnx_node *n, irc_value scores, irc_value sinks) {
  irc_value largest = irc_reduce(n->b, IRC_OP_REDUCE_MAX, scores, IRC_INTS(-1), true);
  if (sinks == IRC_NO_VALUE) {
    return masked(n, with_number(n, IRC_OP_NOT_EQUAL, largest, -INFINITY),
                  on_axis(n, IRC_OP_SOFTMAX, scores, -1), 0);
  }
  sinks = widened(n, sinks);
  largest = binary(n, IRC_OP_MAX, largest, sinks);
  irc_value powers = unary(n, IRC_OP_EXP, subtract(n, scores, largest));
  irc_value total = irc_reduce(n->b, IRC_OP_REDUCE_SUM, powers, IRC_INTS(-1), true);
  return divide(n, powers, add(n, total, unary(n, IRC_OP_EXP, subtract(n, sinks, largest))));
}

irc_value irc_onnx_attend_in_steps(irc_onnx_node *n, const irc_value *operands, double scale,
                                   irc_value sinks, irc_value *stages) {
  irc_dtype dtype = dtype_of(n, operands[QUERY]);
  irc_value keys = irc_onnx_move_axis(n, widened(n, operands[KEY]), -1, -2);
  irc_value scores = times(n, binary(n, IRC_OP_MATMUL, widened(n, operands[QUERY]), keys), scale);
  stages[IRC_ONNX_SCALED] = cast(n, scores, dtype);
  double cap = irc_onnx_float(n, "softcap", 0);
  scores = cap > 0 ? times(n, unary(n, IRC_OP_TANH, times(n, scores, 1 / cap)), cap) : scores;
  stages[IRC_ONNX_CAPPED] = cast(n, scores, dtype);
  irc_value mask = operands[MASK];
  scores = mask == IRC_NO_VALUE            ? scores
           : dtype_of(n, mask) == IRC_BOOL ? masked(n, mask, scores, -INFINITY)
                                           : add(n, scores, widened(n, mask));
  stages[IRC_ONNX_MASKED] = cast(n, scores, dtype);
  irc_value weights = weights_of(n, scores, sinks);
  stages[IRC_ONNX_WEIGHTS] = cast(n, weights, dtype);
  return cast(n, binary(n, IRC_OP_MATMUL, weights, widened(n, operands[VALUE])), dtype);
}

static irc_value attend_and_show(irc_onnx_node *n, const irc_value *operands, double scale) {
  irc_value stages[IRC_ONNX_STAGES];
  irc_value y = irc_onnx_attend_in_steps(n, operands, scale, IRC_NO_VALUE, stages);
  int64_t shown = irc_onnx_int(n, "qk_matmul_output_mode", 0);
  REQUIRE(n, shown >= 0 && shown < IRC_ONNX_STAGES,
          "'qk_matmul_output_mode' should be from 0 to 3");
  irc_onnx_set_output(n, 3, stages[shown]);
  return y;
}

static irc_value import_attention(irc_onnx_node *n) {
  irc_value q = input_by_heads(n, QUERY, "q_num_heads");
  irc_value operands[4] = {q};
  for (int i = 0; i < 2; i++) {
    irc_value x = input_by_heads(n, KEY + i, "kv_num_heads");
    if (has_input(n, PAST_KEY + i)) {
      x = irc_onnx_concat(n, IRC_OPERANDS(input(n, PAST_KEY + i), x), 2);
    }
    irc_onnx_set_output(n, 1 + i, x);
    operands[KEY + i] = share_heads(n, cast(n, x, dtype_of(n, q)), extent_of(n, q, 1));
  }
  double scale = irc_onnx_float(n, "scale", 1 / sqrt((double)extent_of(n, q, 3)));
  bool in_steps = irc_onnx_wants_output(n, 3) || irc_onnx_float(n, "softcap", 0) > 0;
  bool causal = irc_onnx_int(n, "is_causal", 0) != 0;
  bool plainly_causal = causal && !in_steps && !has_input(n, PAST_KEY) && !has_input(n, KEY_COUNTS);
  operands[MASK] = attention_mask(n, q, operands[KEY], causal && !plainly_causal);
  bool has_mask = operands[MASK] != IRC_NO_VALUE;
  irc_value y = in_steps ? attend_and_show(n, operands, scale)
                         : irc_onnx_attend(n, operands, has_mask ? 4 : 3,
                                           IRC_ATTRS(irc_float_attr("scale", scale),
                                                     irc_int_attr("causal", plainly_causal),
                                                     irc_int_attr("zero_masked_rows", has_mask)));
  return rank_of(n, input(n, QUERY)) == 3 ? irc_onnx_join_heads(n, y) : y;
}

irc_value irc_onnx_rotate(irc_onnx_node *n, irc_value x, irc_value cosines, irc_value sines,
                          int64_t rotated, bool interleaved) {
  int64_t size = extent_of(n, x, 3);
  // The axis that tells the two halves of each pair apart, once the rotated part is split in two.
  int pair_axis = interleaved ? 4 : 3;
  int64_t shape[] = {rotated / 2, rotated / 2};
  shape[pair_axis - 3] = 2;
  irc_value pairs = irc_onnx_regroup(n, slice(n, x, 3, 0, rotated), 3, 1, shape, 2);
  cosines = unsqueeze(n, unsqueeze(n, cosines, 1), pair_axis);
  sines = unsqueeze(n, unsqueeze(n, sines, 1), pair_axis);
  irc_value signs =
      plus(n, times(n, irc_onnx_positions(n, dtype_of(n, x), 2, pair_axis, 5), 2), -1);
  irc_value turned = multiply(n, irc_onnx_reverse(n, pairs, pair_axis), multiply(n, sines, signs));
  irc_value y = merge_axes(n, add(n, multiply(n, pairs, cosines), turned), 3, 5);
  return rotated == size
             ? y
             : irc_onnx_concat(n, IRC_OPERANDS(y, slice(n, x, 3, rotated, size - rotated)), 3);
}

static irc_value rotation_factors(irc_onnx_node *n, int position) {
  irc_value cache = input(n, position);
  return has_input(n, 3) ? irc_gather(n->b, cache, input(n, 3), 0) : cache;
}

static irc_value import_rotary_embedding(irc_onnx_node *n) {
  irc_value x = input_by_heads(n, 0, "num_heads");
  int64_t rotated = irc_onnx_size(n, "rotary_embedding_dim", 0, 0);
  irc_value cosines = rotation_factors(n, 1);
  irc_value y = irc_onnx_rotate(n, x, cosines, rotation_factors(n, 2),
                                rotated != 0 ? rotated : extent_of(n, x, 3),
                                irc_onnx_int(n, "interleaved", 0) != 0);
  return rank_of(n, input(n, 0)) == 3 ? irc_onnx_join_heads(n, y) : y;
}

static irc_value import_causal_conv(irc_onnx_node *n) {
  irc_value x = irc_onnx_ranked_input(n, 0, 3, 3);
  irc_value weights = irc_onnx_ranked_input(n, 1, 3, 3);
  int64_t dilation = irc_onnx_size(n, "dilation", 1, 1);
  int64_t history = irc_onnx_product(n, extent_of(n, weights, 2) - 1, dilation);
  int64_t length = size_of(n, x, 2);
  irc_value all = has_input(n, 3) ? irc_onnx_concat(n, IRC_OPERANDS(input(n, 3), x), 2)
                                  : irc_onnx_pad_axis(n, x, 2, history, 0, 0);
  irc_onnx_set_output(n, 1, slice(n, all, 2, length, history));
  if (length == 0) {
    return x;
  }
  irc_value y = irc_emit(n->b, IRC_OP_CONV, (irc_value[]){all, weights, optional_input(n, 2)},
                         has_input(n, 2) ? 3 : 2,
                         IRC_ATTRS(irc_ints_attr("dilations", &dilation, 1),
                                   irc_int_attr("groups", extent_of(n, x, 1))));
  return irc_onnx_choice(n, "activation", "none silu swish") != 0 ? unary(n, IRC_OP_SILU, y) : y;
}

// Each is f32[batch, head, token, size], and the last two may be IRC_NO_VALUE.
typedef struct {
  irc_value queries, keys, values, decays, rates;
} token_series;

static irc_value series_input(irc_onnx_node *n, int position, int64_t heads) {
  return irc_onnx_split_heads(n, cast(n, irc_onnx_ranked_input(n, position, 3, 3), IRC_F32), heads);
}

static token_series read_series(irc_onnx_node *n) {
  enum { GATED_DELTA, GATED, DELTA };
  int rule = irc_onnx_choice(n, "update_rule", "gated_delta gated delta linear");
  int64_t query_heads = irc_onnx_size(n, "q_num_heads", 1, 0);
  int64_t key_heads = irc_onnx_size(n, "kv_num_heads", 1, 0);
  int64_t heads = irc_max(irc_onnx_size(n, "v_num_heads", 0, 0), key_heads);
  token_series series = {
      share_heads(n, series_input(n, 0, query_heads), irc_max(heads, query_heads)),
      share_heads(n, series_input(n, 1, key_heads), heads), series_input(n, 2, heads), IRC_NO_VALUE,
      IRC_NO_VALUE};
  if (rule == GATED_DELTA || rule == GATED) {
    series.decays = unary(n, IRC_OP_EXP, series_input(n, 4, heads));
  }
  if (rule == GATED_DELTA || rule == DELTA) {
    series.rates = series_input(n, 5, extent_of(n, input(n, 5), -1) == 1 ? 1 : heads);
  }
  return series;
}

static irc_value next_state(irc_onnx_node *n, const token_series *series, irc_value state,
                            int64_t token) {
  irc_value key = slice(n, series->keys, 2, token, 1);
  irc_value update = slice(n, series->values, 2, token, 1);
  if (series->decays != IRC_NO_VALUE) {
    state = multiply(n, state, unsqueeze(n, pick(n, series->decays, 2, token), 3));
  }
  if (series->rates != IRC_NO_VALUE) {
    update = subtract(n, update, binary(n, IRC_OP_MATMUL, key, state));
    update = multiply(n, update, slice(n, series->rates, 2, token, 1));
  }
  return add(n, state, multiply(n, irc_onnx_move_axis(n, key, 3, 2), update));
}

static irc_value import_linear_attention(irc_onnx_node *n) {
  token_series series = read_series(n);
  int64_t batch = size_of(n, series.keys, 0);
  int64_t heads = extent_of(n, series.keys, 1);
  int64_t tokens = extent_of(n, series.keys, 2);
  int64_t size = extent_of(n, series.keys, 3);
  irc_value state = has_input(n, 3) ? cast(n, input(n, 3), IRC_F32) : irc_number(n->b, IRC_F32, 0);
  state = irc_broadcast(n->b, state, IRC_INTS(batch, heads, size, extent_of(n, series.values, 3)));
  irc_value *states = irc_onnx_allocate(n, tokens, sizeof *states);
  irc_value *outputs = irc_onnx_allocate(n, tokens, sizeof *outputs);
  for (int64_t token = 0; token < tokens; token++) {
    state = states[token] = next_state(n, &series, state, token);
    irc_value queries =
        irc_reshape(n->b, pick(n, series.queries, 2, token), IRC_INTS(batch, heads, -1, size));
    outputs[token] = merge_axes(n, binary(n, IRC_OP_MATMUL, queries, state), 1, 4);
  }
  irc_dtype dtype = dtype_of(n, input(n, 0));
  irc_dtype state_dtype = has_input(n, 3) ? dtype_of(n, input(n, 3)) : dtype;
  irc_onnx_set_output(n, 1, cast(n, state, state_dtype));
  irc_value trajectory = tokens > 0 ? irc_onnx_stack(n, states, (int)tokens, 1)
                                    : slice(n, unsqueeze(n, state, 1), 1, 0, 0);
  irc_onnx_set_output(n, 2, cast(n, trajectory, state_dtype));
  double scale = irc_onnx_float(n, "scale", 0);
  int64_t width = irc_onnx_product(n, extent_of(n, series.queries, 1), extent_of(n, state, 3));
  irc_value y = tokens > 0 ? irc_onnx_stack(n, outputs, (int)tokens, 1)
                           : irc_reshape(n->b, trajectory, IRC_INTS(batch, 0, width));
  return cast(n, times(n, y, scale != 0 ? scale : 1 / sqrt((double)size)), dtype);
}

static const irc_onnx_operator operators[] = {
    {"Attention", import_attention},
    {"CausalConvWithState", import_causal_conv, .widen = true},
    {"LinearAttention", import_linear_attention, .note = "unrolled"},
    {"RotaryEmbedding", import_rotary_embedding, .widen = true},
};

IRC_ONNX_FAMILY(irc_onnx_attention, "Attention", operators);
