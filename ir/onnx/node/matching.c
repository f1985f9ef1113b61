// Where an operator needs two extents to be equal and they are different sizes, one tensor is
// reshaped to the other's, which each run checks. A size that varies never broadcasts.
#include "ir/onnx/node/node.h"

irc_value irc_onnx_fit_axis(irc_onnx_node *n, irc_value x, int axis, int64_t size) {
  axis = irc_onnx_axis(n, axis, rank_of(n, x));
  int64_t own = size_of(n, x, axis);
  return irc_varies(own) || irc_varies(size) ? irc_onnx_regroup(n, x, axis, 1, &size, 1) : x;
}

// A fixed size is preferred, then a dimension to a formula, then the lower bound.
static bool is_plainer(irc_onnx_node *n, int64_t a, int64_t b) {
  const irc_sizes *s = sizes_of(n);
  if (!irc_varies(a) || !irc_varies(b)) {
    return !irc_varies(a);
  }
  if (irc_size_is_dim(s, a) != irc_size_is_dim(s, b)) {
    return irc_size_is_dim(s, a);
  }
  int64_t room = irc_size_high(s, b) - irc_size_high(s, a);
  return room != 0 ? room > 0 : irc_size_position(a) < irc_size_position(b);
}

void irc_onnx_match_axis(irc_onnx_node *n, irc_value *values, int count, int from_end,
                         bool broadcasts) {
  bool found = false;
  int64_t common = 1;
  for (int pass = 0; pass < 2; pass++) {
    for (int i = 0; i < count; i++) {
      if (values[i] == IRC_NO_VALUE || rank_of(n, values[i]) < from_end) {
        continue;
      }
      int64_t own = size_of(n, values[i], -from_end);
      bool is_unit = broadcasts && irc_size_high(sizes_of(n), own) == 1;
      if (pass == 0 && own != (broadcasts ? 1 : -1)) {
        bool has_unit = broadcasts && irc_size_high(sizes_of(n), common) == 1;
        common =
            !found || (is_unit != has_unit ? has_unit : is_plainer(n, own, common)) ? own : common;
        found = true;
      } else if (pass == 1 && own != common && !(broadcasts && own == 1)) {
        bool stretches = is_unit && irc_size_high(sizes_of(n), common) != 1;
        values[i] = irc_onnx_fit_axis(n, values[i], -from_end, stretches ? 1 : common);
      }
    }
  }
}

void irc_onnx_match_broadcast(irc_onnx_node *n, irc_value *values, int count, int skipped) {
  for (int from_end = skipped + 1; sizes_of(n)->nodes.count > 0 && from_end <= IRC_MAX_RANK;
       from_end++) {
    irc_onnx_match_axis(n, values, count, from_end, true);
  }
}

void irc_onnx_match_pair(irc_onnx_node *n, irc_value *x, int x_axis, irc_value *y, int y_axis) {
  int64_t a = size_of(n, *x, x_axis);
  int64_t b = size_of(n, *y, y_axis);
  *x = irc_onnx_fit_axis(n, *x, x_axis, is_plainer(n, a, b) ? a : b);
  *y = irc_onnx_fit_axis(n, *y, y_axis, is_plainer(n, a, b) ? a : b);
}

irc_value irc_onnx_fit_shape(irc_onnx_node *n, irc_value x, const irc_type *shape) {
  for (int back = 1; back <= irc_min(rank_of(n, x), shape->rank); back++) {
    if (size_of(n, x, -back) != 1) {
      x = irc_onnx_fit_axis(n, x, -back, shape->dims[shape->rank - back]);
    }
  }
  return x;
}

irc_value irc_onnx_binary(irc_onnx_node *n, irc_op op, irc_value x, irc_value y) {
  irc_value operands[] = {x, y};
  irc_onnx_check(n->importer);
  if (op == IRC_OP_MATMUL && rank_of(n, x) > 0 && rank_of(n, y) > 0) {
    irc_onnx_match_pair(n, &operands[0], -1, &operands[1], rank_of(n, y) > 1 ? -2 : -1);
  }
  irc_onnx_match_broadcast(n, operands, 2, op == IRC_OP_MATMUL ? 2 : 0);
  return irc_binary(n->b, op, operands[0], operands[1]);
}

irc_value irc_onnx_attend(irc_onnx_node *n, const irc_value *given, int count,
                          const irc_attr *attrs, int attr_count) {
  enum { QUERY, KEY, VALUE, MASK, MOST };
  irc_value operands[MOST + 1] = {given[QUERY], given[KEY], given[VALUE]};
  irc_onnx_match_axis(n, operands + KEY, 2, 2, false);
  for (int i = MASK; i < count; i++) {
    irc_type scores = {.rank = 2,
                       .dims = {size_of(n, operands[QUERY], -2), size_of(n, operands[KEY], -2)}};
    operands[i] = irc_onnx_fit_shape(n, given[i], &scores);
  }
  irc_onnx_match_broadcast(n, operands, count, 2);
  return irc_emit(n->b, IRC_OP_ATTENTION, operands, count, attrs, attr_count);
}
