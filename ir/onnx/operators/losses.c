// Classification losses.
#include "ir/onnx/node/node.h"

static irc_value negative_log_likelihood(irc_onnx_node *n, irc_value log_probabilities) {
  enum { MEAN, SUM, NONE };
  irc_value labels = input(n, 1);
  irc_value chosen =
      squeeze(n, gather_elements(n, log_probabilities, unsqueeze(n, labels, 1), 1), 1);
  irc_value weights = has_input(n, 2) ? irc_gather(n->b, input(n, 2), labels, 0)
                                      : broadcast_like(n, number_like(n, chosen, 1), chosen);
  irc_value losses = unary(n, IRC_OP_NEG, multiply(n, chosen, weights));
  if (irc_onnx_attribute(n, "ignore_index") != NULL) {
    irc_value counts =
        with_number(n, IRC_OP_NOT_EQUAL, labels, (double)irc_onnx_int(n, "ignore_index", 0));
    losses = masked(n, counts, losses, 0);
    weights = masked(n, counts, weights, 0);
  }
  int reduction = irc_onnx_choice(n, "reduction", "mean sum none");
  if (reduction == NONE) {
    return losses;
  }
  irc_ints axes = irc_onnx_axis_range(n, 0, rank_of(n, losses));
  irc_value total = reduce(n, IRC_OP_REDUCE_SUM, losses, axes, false);
  return reduction == SUM ? total
                          : divide(n, total, reduce(n, IRC_OP_REDUCE_SUM, weights, axes, false));
}

static irc_value import_likelihood(irc_onnx_node *n) {
  return negative_log_likelihood(n, input(n, 0));
}

static irc_value import_cross_entropy(irc_onnx_node *n) {
  irc_value log_probabilities = on_axis(n, IRC_OP_LOG_SOFTMAX, input(n, 0), 1);
  irc_onnx_set_output(n, 1, log_probabilities);
  return negative_log_likelihood(n, log_probabilities);
}

static const irc_onnx_operator operators[] = {
    {"NegativeLogLikelihoodLoss", import_likelihood, .widen = true},
    {"SoftmaxCrossEntropyLoss", import_cross_entropy, .widen = true},
};

IRC_ONNX_FAMILY(irc_onnx_losses, "Losses", operators);
