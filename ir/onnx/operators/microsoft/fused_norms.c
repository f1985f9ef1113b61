// Layer norms that ONNX Runtime fuses with a residual, or with BERT's embeddings.
#include "ir/onnx/operators/quantising.h"

static double epsilon_of(irc_onnx_node *n) {
  return irc_onnx_float(n, "epsilon", 1e-12);
}

// Over the last axis. `bias` may be IRC_NO_VALUE.
static irc_value normalise(irc_onnx_node *n, irc_op op, irc_value x, irc_value scale,
                           irc_value bias) {
  return irc_emit(n->b, op, (irc_value[]){x, scale, bias}, bias != IRC_NO_VALUE ? 3 : 2,
                  IRC_ATTRS(irc_float_attr("epsilon", epsilon_of(n))));
}

static irc_value wide_input(irc_onnx_node *n, int position) {
  return widened(n, input(n, position));
}

static irc_value row_mean(irc_onnx_node *n, irc_value x) {
  return irc_reduce(n->b, IRC_OP_REDUCE_MEAN, x, IRC_INTS(-1), true);
}

static irc_value import_skip_norm(irc_onnx_node *n) {
  enum { X, SKIP, SCALE, SHIFT };
  irc_op op = (irc_op)n->variant;
  bool centres = op == IRC_OP_LAYER_NORM;
  int bias = centres ? SHIFT + 1 : SHIFT;
  irc_dtype dtype = dtype_of(n, input(n, X));
  irc_value sum = wide_input(n, X);
  // The bias comes first, as the end of the product that made x.
  sum = has_input(n, bias) ? add(n, sum, wide_input(n, bias)) : sum;
  sum = add(n, sum, wide_input(n, SKIP));
  if (irc_onnx_wants_output(n, 1) || irc_onnx_wants_output(n, 2)) {
    irc_value mean = row_mean(n, sum);
    mean = centres ? mean : broadcast_like(n, number_like(n, sum, 0), mean);
    irc_value deviation = subtract(n, sum, mean);
    irc_value variance = plus(n, row_mean(n, multiply(n, deviation, deviation)), epsilon_of(n));
    irc_onnx_set_output(n, 1, cast(n, mean, IRC_F32));
    irc_onnx_set_output(n, 2, cast(n, unary(n, IRC_OP_RSQRT, variance), IRC_F32));
  }
  irc_onnx_set_output(n, 3, cast(n, sum, dtype));
  irc_value shift = centres && has_input(n, SHIFT) ? wide_input(n, SHIFT) : IRC_NO_VALUE;
  return cast(n, normalise(n, op, sum, wide_input(n, SCALE), shift), dtype);
}

// The quantised form has a scale for each of the five weights after these, and then a zero point.
enum { WORD_IDS, SEGMENT_IDS, WORDS, POSITIONS, SEGMENTS, SCALE, SHIFT, MASK, POSITION_IDS };
enum { PLAIN, QUANTISED };

static irc_value weights(irc_onnx_node *n, int position) {
  if (n->variant == PLAIN) {
    return input(n, position);
  }
  int scale = MASK + 1 + position - WORDS;
  irc_onnx_quantised table = {input(n, position), input(n, scale), input(n, scale + MASK - WORDS)};
  return irc_onnx_dequantize(n, table, -1, 1);
}

static irc_value embedded(irc_onnx_node *n, int table, irc_value ids) {
  return widened(n, irc_gather(n->b, weights(n, table), ids, 0));
}

static irc_value import_embed_norm(irc_onnx_node *n) {
  irc_value ids = irc_onnx_ranked_input(n, WORD_IDS, 2, 2);
  irc_dtype dtype = dtype_of(n, weights(n, WORDS));
  irc_value sum = embedded(n, WORDS, ids);
  sum = add(n, sum,
            n->variant == PLAIN && has_input(n, POSITION_IDS)
                ? embedded(n, POSITIONS, input(n, POSITION_IDS))
                : widened(n, slice(n, weights(n, POSITIONS), 0, 0, size_of(n, ids, 1))));
  if (has_input(n, SEGMENT_IDS) || has_input(n, SEGMENTS)) {
    sum = add(n, sum, embedded(n, SEGMENTS, input(n, SEGMENT_IDS)));
  }
  irc_value is_word = has_input(n, MASK) ? with_number(n, IRC_OP_EQUAL, input(n, MASK), 1)
                                         : broadcast_like(n, irc_number(n->b, IRC_BOOL, 0), ids);
  irc_onnx_set_output(n, 1, sum_over(n, cast(n, is_word, IRC_I32), 1));
  irc_onnx_set_output(n, 2, cast(n, sum, dtype));
  irc_value scale = widened(n, weights(n, SCALE));
  return cast(n, normalise(n, IRC_OP_LAYER_NORM, sum, scale, widened(n, weights(n, SHIFT))), dtype);
}

static const irc_onnx_operator operators[] = {
    {"EmbedLayerNormalization", import_embed_norm, PLAIN, .label = "embed_layer_norm"},
    {"QEmbedLayerNormalization", import_embed_norm, QUANTISED, .label = "embed_layer_norm"},
    {"SkipLayerNormalization", import_skip_norm, IRC_OP_LAYER_NORM, .label = "skip_layer_norm"},
    {"SkipSimplifiedLayerNormalization", import_skip_norm, IRC_OP_RMS_NORM,
     .label = "skip_rms_norm"},
};

IRC_ONNX_MICROSOFT_FAMILY(irc_onnx_fused_norms, "norms", operators);
