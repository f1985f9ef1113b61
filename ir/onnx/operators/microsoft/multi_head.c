// ONNX Runtime's attention for encoders and for older decoders, with or without the projection.
#include "ir/onnx/operators/attention.h"
#include "ir/onnx/operators/quantising.h"

enum { Q, K, V, PARTS };

static int64_t head_count(irc_onnx_node *n) {
  return irc_onnx_size(n, "num_heads", 1, 0);
}

// Which keys count, as [batch, 1, query, key] or what broadcasts to that.
static irc_value visible_keys(irc_onnx_node *n, irc_value mask, irc_value q, int64_t keys,
                              int64_t past) {
  int64_t batch = size_of(n, q, 0);
  int rank = rank_of(n, mask);
  if (rank == 4) {
    mask = slice(n, slice(n, mask, 2, past, size_of(n, q, 2)), 3, 0, keys);
  }
  if (rank > 1) {
    mask = rank == 4 ? mask : irc_onnx_regroup(n, mask, 1, 0, (int64_t[]){1, 1}, 4 - rank);
    return with_number(n, IRC_OP_GREATER, mask, 0);
  }
  // Each item's end, then either its start or the offsets of a packed batch.
  int64_t twice = irc_onnx_product(n, batch, 2);
  int64_t count = size_of(n, mask, 0);
  REQUIRE(n, count == batch || count == twice || count == irc_size_affine(sizes_of(n), batch, 3, 2),
          "a mask of %s does not fit a batch of %s", type_text(n, mask).text,
          irc_size_name(sizes_of(n), batch).text);
  irc_value places = irc_onnx_positions(n, dtype_of(n, mask), keys, 3, 4);
  irc_value visible =
      binary(n, IRC_OP_LESS, places, irc_onnx_along(n, slice(n, mask, 0, 0, batch), 0, 4));
  if (count != twice) {
    return visible;
  }
  irc_value starts = irc_onnx_along(n, slice(n, mask, 0, batch, batch), 0, 4);
  return binary(n, IRC_OP_AND, visible, binary(n, IRC_OP_GREATER_EQUAL, places, starts));
}

// The parts are [batch, head, token, size], and the first `past` keys come before the queries.
// `mask` and `bias` may be IRC_NO_VALUE.
static irc_value attend(irc_onnx_node *n, const irc_value *parts, int64_t past, irc_value mask,
                        irc_value bias) {
  irc_value q = parts[Q];
  int64_t queries = size_of(n, q, 2);
  int64_t keys = size_of(n, parts[K], 2);
  if (mask != IRC_NO_VALUE) {
    irc_value penalty = where(n, visible_keys(n, mask, q, keys, past), number_like(n, q, 0),
                              number_like(n, q, irc_onnx_float(n, "mask_filter_value", -10000)));
    bias = bias != IRC_NO_VALUE ? add(n, bias, penalty) : penalty;
  }
  double scale = irc_onnx_float(n, "scale", 0);
  scale = scale != 0 ? scale : 1 / sqrt((double)extent_of(n, q, 3));
  bool causal = irc_onnx_int(n, "unidirectional", 0) != 0 && irc_size_bound(queries) > 1;
  irc_value operands[5] = {q, parts[K], parts[V], bias};
  if (irc_onnx_wants_output(n, 3)) {
    irc_value stages[IRC_ONNX_STAGES];
    if (causal) {
      irc_value ahead = subtract(n, irc_onnx_positions(n, IRC_I64, keys, 1, 2),
                                 irc_onnx_positions(n, IRC_I64, queries, 0, 2));
      operands[PARTS] = masked(n, with_size(n, IRC_OP_LESS_EQUAL, ahead, past),
                               bias != IRC_NO_VALUE ? bias : number_like(n, q, 0), -INFINITY);
    }
    irc_value y = irc_onnx_attend_in_steps(n, operands, scale, IRC_NO_VALUE, stages);
    irc_onnx_set_output(n, 3, stages[IRC_ONNX_MASKED]);
    return irc_onnx_join_heads(n, y);
  }
  int count = bias != IRC_NO_VALUE ? PARTS + 1 : PARTS;
  if (causal && past != 0) {
    operands[count++] = irc_size_value(n->b, past);
  }
  return irc_onnx_join_heads(n, irc_onnx_attend(n, operands, count,
                                                IRC_ATTRS(irc_float_attr("scale", scale),
                                                          irc_int_attr("causal", causal))));
}

// `projected` is [batch, token, the queries, keys and values side by side].
static irc_value attend_to_self(irc_onnx_node *n, irc_value projected, irc_value mask,
                                irc_value past, irc_value bias) {
  REQUIRE(n, irc_onnx_int(n, "do_rotary", 0) == 0, "'do_rotary' is not supported");
  REQUIRE(n, irc_onnx_int(n, "past_present_share_buffer", 0) == 0,
          "'past_present_share_buffer' is not supported");
  int64_t sizes[PARTS];
  irc_onnx_sizes(n, "qkv_hidden_sizes", PARTS, 0, extent_of(n, projected, 2) / PARTS, sizes);
  irc_value *parts = irc_onnx_split(n, projected, 2, sizes, 0, PARTS);
  for (int i = Q; i < PARTS; i++) {
    parts[i] = irc_onnx_split_heads(n, parts[i], head_count(n));
    if (i != Q && past != IRC_NO_VALUE) {
      parts[i] = irc_onnx_concat(n, IRC_OPERANDS(pick(n, past, 0, i - K), parts[i]), 2);
    }
  }
  if (irc_onnx_wants_output(n, 1)) {
    irc_onnx_set_output(n, 1, irc_onnx_stack(n, parts + K, 2, 0));
  }
  return attend(n, parts, past != IRC_NO_VALUE ? size_of(n, past, 3) : 0, mask, bias);
}

static irc_value import_attention(irc_onnx_node *n) {
  enum { X, WEIGHTS, BIAS, MASK, PAST, SCORE_BIAS };
  irc_value x = irc_onnx_ranked_input(n, X, 3, 3);
  irc_value y = widened(n, x);
  y = binary(n, IRC_OP_MATMUL, y, widened(n, irc_onnx_ranked_input(n, WEIGHTS, 2, 2)));
  y = has_input(n, BIAS) ? add(n, y, widened(n, input(n, BIAS))) : y;
  return attend_to_self(n, cast(n, y, dtype_of(n, x)), optional_input(n, MASK),
                        optional_input(n, PAST), optional_input(n, SCORE_BIAS));
}

static irc_value import_quantised_attention(irc_onnx_node *n) {
  enum { X, WEIGHTS, BIAS, X_SCALE, WEIGHT_SCALE, MASK, X_ZERO, WEIGHT_ZERO, PAST };
  irc_value y = irc_onnx_quantised_product(
      n, irc_onnx_quantised_input(n, X, X_SCALE, X_ZERO),
      irc_onnx_quantised_input(n, WEIGHTS, WEIGHT_SCALE, WEIGHT_ZERO), IRC_NO_VALUE);
  y = cast(n, add(n, y, widened(n, input(n, BIAS))), dtype_of(n, input(n, BIAS)));
  return attend_to_self(n, y, optional_input(n, MASK), optional_input(n, PAST), IRC_NO_VALUE);
}

// The queries, keys or values of MultiHeadAttention as [batch, token, head * size], or as they are
// if they come from a cache. Packed ones are [batch, token, head, part, size].
static irc_value unpacked_part(irc_onnx_node *n, int part) {
  for (int holder = Q; holder <= part && holder < V; holder++) {
    if (rank_of(n, input(n, holder)) == 5) {
      return merge_axes(n, pick(n, input(n, holder), 3, part - holder), 2, 4);
    }
  }
  return irc_onnx_ranked_input(n, part, 3, part == Q ? 3 : 4);
}

static irc_value import_multi_head_attention(irc_onnx_node *n) {
  enum { BIAS = PARTS, MASK, SCORE_BIAS, PAST_KEY, PAST_VALUE, PAST_LENGTH, BEAMS };
  REQUIRE(n, !has_input(n, PAST_LENGTH) && !has_input(n, BEAMS),
          "'past_sequence_length' and 'cache_indirection' are not supported");
  irc_value parts[PARTS];
  for (int i = Q; i < PARTS; i++) {
    irc_value x = unpacked_part(n, i);
    if (rank_of(n, x) == 3 && has_input(n, BIAS)) {
      int64_t start =
          i == Q ? 0 : i * irc_onnx_product(n, extent_of(n, parts[Q], 3), head_count(n));
      x = add(n, x, slice(n, input(n, BIAS), 0, start, extent_of(n, x, 2)));
    }
    x = rank_of(n, x) == 3 ? irc_onnx_split_heads(n, x, head_count(n)) : x;
    if (i != Q) {
      x = has_input(n, PAST_KEY)
              ? irc_onnx_concat(n, IRC_OPERANDS(input(n, PAST_KEY + i - K), x), 2)
              : x;
      irc_onnx_set_output(n, i, x);
    }
    parts[i] = x;
  }
  int64_t past = has_input(n, PAST_KEY) ? size_of(n, input(n, PAST_KEY), 2) : 0;
  return attend(n, parts, past, optional_input(n, MASK), optional_input(n, SCORE_BIAS));
}

static const irc_onnx_operator operators[] = {
    {"Attention", import_attention, .note = "no `do_rotary` or shared buffer"},
    {"MultiHeadAttention", import_multi_head_attention, .note = "no shared buffer"},
    {"QAttention", import_quantised_attention, .label = "qattention",
     .note = "no `do_rotary` or shared buffer"},
};

IRC_ONNX_MICROSOFT_FAMILY(irc_onnx_multi_head, "attention", operators);
