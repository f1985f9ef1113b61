// The attention and the rotary embedding that ONNX Runtime's builder of language models writes.
#include "ir/onnx/operators/attention.h"

// `positions` is [batch, token], or broadcasts to that.
static irc_value rotate(irc_onnx_node *n, irc_value x, irc_value positions, int cosine_table,
                        int64_t rotated, const char *interleaving) {
  irc_value factors[2];
  for (int i = 0; i < 2; i++) {
    irc_value table = slice(n, irc_onnx_ranked_input(n, cosine_table + i, 2, 2), 1, 0, rotated / 2);
    factors[i] = widened(n, irc_gather(n->b, table, positions, 0));
  }
  irc_value y = irc_onnx_rotate(n, widened(n, x), factors[0], factors[1], rotated,
                                irc_onnx_int(n, interleaving, 0) != 0);
  return cast(n, y, dtype_of(n, x));
}

static irc_value import_rotary_embedding(irc_onnx_node *n) {
  enum { X, POSITIONS, COSINES };
  irc_value x = irc_onnx_ranked_input(n, X, 3, 4);
  int64_t rotated = irc_onnx_size(n, "rotary_embedding_dim", 0, 0);
  rotated = rotated != 0 ? rotated : 2 * extent_of(n, input(n, COSINES), 1);
  REQUIRE(n, rotated > 0, "the table of cosines is empty");
  bool flat = rank_of(n, x) == 3;
  int64_t heads = irc_onnx_size(n, "num_heads", 0, 0);
  if (flat) {
    x = irc_onnx_split_heads(n, x, heads != 0 ? heads : irc_max(extent_of(n, x, 2) / rotated, 1));
  }
  irc_value positions = irc_onnx_ranked_input(n, POSITIONS, 0, 2);
  if (rank_of(n, positions) < 2) {
    positions = add(n, irc_reshape(n->b, positions, NULL, 0),
                    irc_onnx_positions(n, dtype_of(n, positions), size_of(n, x, 2), 1, 2));
  }
  irc_value y = rotate(n, x, positions, COSINES, rotated, "interleaved");
  return flat ? irc_onnx_join_heads(n, y) : y;
}

// The inputs of GroupQueryAttention.
enum {
  Q,
  K,
  V,
  PAST_KEY,
  PAST_VALUE,
  LAST_KEYS,
  LONGEST,
  COSINES,
  SINES,
  POSITIONS,
  SCORE_BIAS,
  SINKS,
  KEY_SCALE,
  VALUE_SCALE,
  QUERY_NORM,
  KEY_NORM,
  QUERY_COUNTS
};

typedef struct {
  irc_onnx_node *n;
  int64_t heads, shared_heads, tokens, longest;
  int64_t capacity;         // of the cache that it gives
  bool is_prompt;           // nothing is cached yet, and each item's padding is among its tokens
  bool may_be_prompt;       // of several items, and only a run can tell
  irc_value totals, starts; // i32[batch, 1]: each item's keys, and those from before this step
} decoding;

static void read_parts(decoding *d, irc_value *parts) {
  irc_onnx_node *n = d->n;
  const int64_t heads[] = {d->heads, d->shared_heads, d->shared_heads};
  irc_value queries = irc_onnx_ranked_input(n, Q, 3, 3);
  int64_t size = extent_of(n, queries, 2) / (d->heads + 2 * d->shared_heads);
  const irc_value *packed =
      has_input(n, K)
          ? NULL
          : irc_onnx_split(n, queries, 2,
                           (int64_t[]){heads[Q] * size, heads[K] * size, heads[V] * size}, 0, 3);
  for (int i = Q; i <= V; i++) {
    parts[i] = irc_onnx_split_heads(
        n, packed != NULL ? packed[i] : irc_onnx_ranked_input(n, i, 3, 3), heads[i]);
    parts[i] = irc_onnx_fit_axis(n, parts[i], 2, d->tokens);
    REQUIRE(n, size_of(n, parts[i], 2) == d->tokens,
            "it should have a key and a value for each query");
  }
}

static void prepare_queries_and_keys(const decoding *d, irc_value *parts) {
  irc_onnx_node *n = d->n;
  irc_value steps = irc_onnx_positions(n, IRC_I32, d->tokens, 1, 2);
  irc_value positions = add(n, d->starts, steps);
  if (has_input(n, POSITIONS)) {
    positions = irc_onnx_ranked_input(n, POSITIONS, 2, 2);
  }
  // A prompt's positions count on from the first one given.
  int64_t earlier = size_sub(n, d->longest, d->tokens);
  if (has_input(n, POSITIONS) && !has_input(n, QUERY_COUNTS) &&
      irc_size_low(sizes_of(n), earlier) <= 0) {
    positions = cast(n, positions, IRC_I32);
    irc_value counted = add(n, slice(n, slice(n, positions, 0, 0, 1), 1, 0, 1), steps);
    positions = d->is_prompt
                    ? counted
                    : where(n, irc_size_number(n->b, IRC_BOOL, earlier), positions, counted);
  }
  for (int i = Q; i <= K; i++) {
    if (has_input(n, QUERY_NORM) || has_input(n, KEY_NORM)) {
      double epsilon = irc_onnx_float(n, i == Q ? "q_norm_epsilon" : "k_norm_epsilon",
                                      irc_onnx_float(n, "qk_norm_epsilon", 1e-6));
      parts[i] = irc_emit(n->b, IRC_OP_RMS_NORM, IRC_OPERANDS(parts[i], input(n, QUERY_NORM + i)),
                          IRC_ATTRS(irc_float_attr("epsilon", epsilon)));
    }
    if (irc_onnx_int(n, "do_rotary", 0) != 0) {
      parts[i] = rotate(n, parts[i], positions, COSINES, 2 * extent_of(n, input(n, COSINES), 1),
                        "rotary_interleaved");
    }
  }
}

// Each item's past entries, then the fresh ones, then zeros.
static irc_value extend_cache(const decoding *d, int past_position, irc_value fresh) {
  irc_onnx_node *n = d->n;
  if (d->is_prompt) {
    return irc_onnx_pad_axis(n, fresh, 2, 0, size_sub(n, d->capacity, d->tokens), 0);
  }
  irc_value past = irc_onnx_ranked_input(n, past_position, 4, 4);
  irc_value starts = irc_onnx_along(n, d->starts, 0, 4);
  irc_value is_past =
      binary(n, IRC_OP_LESS, irc_onnx_positions(n, IRC_I32, d->capacity, 2, 4), starts);
  past =
      masked(n, is_past,
             irc_onnx_pad_axis(n, past, 2, 0, size_sub(n, d->capacity, size_of(n, past, 2)), 0), 0);
  if (size_of(n, fresh, 0) == 1) {
    return irc_emit(n->b, IRC_OP_UPDATE_SLICE,
                    IRC_OPERANDS(past, fresh, irc_reshape(n->b, starts, NULL, 0)),
                    IRC_ATTRS(irc_int_attr("axis", 2)));
  }
  irc_value places = add(n, starts, irc_onnx_positions(n, IRC_I32, d->tokens, 2, 4));
  return scatter(n, past, broadcast_like(n, places, fresh), fresh, 2, "none");
}

// Splits the heads on axis 1 into [shared head, those that share it]. One head stands for all.
static irc_value in_groups(const decoding *d, irc_value x) {
  int64_t heads = extent_of(d->n, x, 1);
  int64_t groups = heads == 1 ? 1 : d->shared_heads;
  return irc_onnx_regroup(d->n, x, 1, 1, IRC_INTS(groups, heads / groups));
}

static irc_value restrict_mask(irc_onnx_node *n, irc_value mask, irc_value visible) {
  if (mask == IRC_NO_VALUE) {
    return visible;
  }
  return dtype_of(n, mask) == IRC_BOOL ? binary(n, IRC_OP_AND, mask, visible)
                                       : masked(n, visible, mask, -INFINITY);
}

static irc_value attend_in_steps(const decoding *d, irc_value *operands, double scale, bool causal,
                                 int64_t window) {
  irc_onnx_node *n = d->n;
  int64_t keys = size_of(n, operands[K], 3);
  irc_value queries =
      add(n, irc_onnx_along(n, d->starts, 0, 5), irc_onnx_positions(n, IRC_I32, d->tokens, 3, 5));
  irc_value behind = subtract(n, queries, irc_onnx_positions(n, IRC_I32, keys, 4, 5));
  if (causal) {
    operands[3] = restrict_mask(n, operands[3], with_number(n, IRC_OP_GREATER_EQUAL, behind, 0));
  }
  if (window > 0) {
    operands[3] =
        restrict_mask(n, operands[3], with_number(n, IRC_OP_LESS, behind, (double)window));
  }
  irc_value sinks = IRC_NO_VALUE;
  if (has_input(n, SINKS)) {
    sinks = in_groups(d, irc_onnx_along(n, input(n, SINKS), 1, 4));
  } else if (irc_onnx_int(n, "smooth_softmax", 0) == 1) {
    sinks = number_like(n, operands[Q], 0);
  }
  irc_value stages[IRC_ONNX_STAGES];
  irc_value y = irc_onnx_attend_in_steps(n, operands, scale, sinks, stages);
  irc_value shown =
      stages[irc_onnx_int(n, "qk_output", 0) == 1 ? IRC_ONNX_MASKED : IRC_ONNX_WEIGHTS];
  shown = masked(n, with_number(n, IRC_OP_NOT_EQUAL, shown, -INFINITY), shown, 0);
  irc_onnx_set_output(n, 3, slice(n, merge_axes(n, shown, 1, 3), 3, 0, d->longest));
  return y;
}

static irc_value attend(const decoding *d, const irc_value *parts) {
  irc_onnx_node *n = d->n;
  int64_t keys = size_of(n, parts[K], 2);
  double scale = irc_onnx_float(n, "scale", 0);
  scale = scale != 0 ? scale : 1 / sqrt((double)extent_of(n, parts[Q], 3));
  bool causal = irc_onnx_int(n, "causal", 1) != 0;
  int64_t window = irc_onnx_size(n, "local_window_size", -1, -1);
  bool in_steps = irc_onnx_float(n, "softcap", 0) > 0 || has_input(n, SINKS) ||
                  irc_onnx_int(n, "smooth_softmax", 0) == 1 || irc_onnx_wants_output(n, 3);
  irc_value operands[5] = {in_groups(d, parts[Q]), in_groups(d, parts[K]), in_groups(d, parts[V]),
                           IRC_NO_VALUE};
  if (has_input(n, SCORE_BIAS)) {
    irc_value bias = irc_onnx_ranked_input(n, SCORE_BIAS, 4, 4);
    operands[3] =
        in_groups(d, irc_onnx_pad_axis(n, bias, 3, 0, size_sub(n, keys, size_of(n, bias, 3)), 0));
  }
  // After the prompt, the offset tells the `attention` op where each item's keys end.
  if (d->is_prompt || in_steps || d->may_be_prompt) {
    irc_value is_real = binary(n, IRC_OP_LESS, irc_onnx_positions(n, IRC_I32, keys, 4, 5),
                               irc_onnx_along(n, d->totals, 0, 5));
    operands[3] = restrict_mask(n, operands[3], is_real);
  }
  if (in_steps) {
    return attend_in_steps(d, operands, scale, causal, window);
  }
  int count = operands[3] != IRC_NO_VALUE ? 4 : 3;
  if (!d->is_prompt) {
    operands[count++] = irc_onnx_along(n, d->starts, 0, size_of(n, d->starts, 0) == 1 ? 0 : 5);
  }
  return irc_onnx_attend(n, operands, count,
                         IRC_ATTRS(irc_float_attr("scale", scale), irc_int_attr("causal", causal),
                                   irc_int_attr("window", irc_max(window, 0)),
                                   irc_int_attr("zero_masked_rows",
                                                (d->is_prompt || d->may_be_prompt) && window > 0)));
}

static decoding read_decoding(irc_onnx_node *n) {
  REQUIRE(n, !has_input(n, KEY_SCALE) && !has_input(n, VALUE_SCALE),
          "a quantised cache is not supported");
  REQUIRE(n, irc_onnx_int(n, "sliding_window_cache", 0) == 0,
          "'sliding_window_cache' is not supported");
  decoding d = {n, irc_onnx_size(n, "num_heads", 1, 0), irc_onnx_size(n, "kv_num_heads", 1, 0),
                size_of(n, input(n, Q), 1)};
  REQUIRE(n, d.heads % d.shared_heads == 0, "%" PRId64 " heads cannot share %" PRId64, d.heads,
          d.shared_heads);
  irc_ints totals = irc_onnx_shape_input(n, LONGEST, IRC_ONNX_FREEZE);
  REQUIRE(n, totals.count == 1, "'total_sequence_length' should be one number");
  irc_sizes *s = sizes_of(n);
  d.longest = totals.items[0];
  if (!has_input(n, PAST_KEY) && (irc_varies(d.longest) || irc_varies(d.tokens))) {
    d.longest = d.tokens;
  }
  REQUIRE(n,
          irc_size_high(s, d.longest) >= irc_size_low(s, d.tokens) &&
              irc_size_high(s, d.longest) <= INT32_MAX,
          "a total length of %s does not fit %s tokens", irc_size_name(s, d.longest).text,
          irc_size_name(s, d.tokens).text);
  d.capacity =
      size_max(n, d.longest, has_input(n, PAST_KEY) ? size_of(n, input(n, PAST_KEY), 2) : 0);
  d.is_prompt = d.longest == d.tokens && !has_input(n, QUERY_COUNTS);
  d.may_be_prompt =
      !d.is_prompt && size_of(n, input(n, Q), 0) != 1 && irc_size_bound(d.tokens) > 1 &&
      irc_size_low(s, size_sub(n, d.longest, d.tokens)) <= 0 && !has_input(n, QUERY_COUNTS);
  // ONNX Runtime refuses counts outside these bounds, which made-up inputs may be.
  d.totals = clamp_to_sizes(
      n, plus(n, irc_onnx_along(n, cast(n, input(n, LAST_KEYS), IRC_I32), 0, 2), 1), 1, d.capacity);
  irc_value fresh = has_input(n, QUERY_COUNTS)
                        ? irc_onnx_along(n, cast(n, input(n, QUERY_COUNTS), IRC_I32), 0, 2)
                        : irc_size_number(n->b, IRC_I32, d.tokens);
  d.starts = d.is_prompt ? irc_number(n->b, IRC_I32, 0)
                         : clamp_to_sizes(n, subtract(n, d.totals, fresh), 0,
                                          size_sub(n, d.capacity, d.tokens));
  return d;
}

static irc_value import_group_query_attention(irc_onnx_node *n) {
  decoding d = read_decoding(n);
  irc_value parts[3];
  read_parts(&d, parts);
  prepare_queries_and_keys(&d, parts);
  for (int i = K; i <= V; i++) {
    irc_value cache = extend_cache(&d, PAST_KEY + i - K, parts[i]);
    irc_onnx_set_output(n, i, cache);
    parts[i] = d.is_prompt ? parts[i] : cache;
  }
  return irc_onnx_join_heads(n, merge_axes(n, attend(&d, parts), 1, 3));
}

static const irc_onnx_operator operators[] = {
    {"GroupQueryAttention", import_group_query_attention, .note = "no quantised or sliding cache"},
    {"RotaryEmbedding", import_rotary_embedding},
};

IRC_ONNX_MICROSOFT_FAMILY(irc_onnx_decoders, "language models", operators);
