// RoiAlign when each region decides how many samples its bins take. The samples of a bin form a
// grid, so each axis gives a weight to each pixel, however many samples there are.
#include "ir/onnx/operators/images/regions.h"

// Samples are over half a pixel apart, so this many cover all within one pixel of any other.
enum { NEARBY_SAMPLES = 6 };

irc_onnx_regions irc_onnx_read_regions(irc_onnx_node *n, int axis, int rank) {
  irc_value corners = irc_onnx_ranked_input(n, 1, 2, 2);
  bool centred = n->opset >= 16 && irc_onnx_choice(n, "coordinate_transformation_mode",
                                                   "half_pixel output_half_pixel") == 0;
  corners = plus(n, times(n, corners, irc_onnx_float(n, "spatial_scale", 1)), centred ? -0.5 : 0);
  irc_value start = irc_onnx_along(n, pick(n, corners, 1, 1 - axis), 0, rank);
  irc_value size = subtract(n, irc_onnx_along(n, pick(n, corners, 1, 3 - axis), 0, rank), start);
  size = centred ? size : with_number(n, IRC_OP_MAX, size, 1);
  int64_t bins = irc_onnx_size(n, axis == 0 ? "output_height" : "output_width", 1, 1);
  return (irc_onnx_regions){bins, start, with_number(n, IRC_OP_DIV, size, (double)bins)};
}

// Along one axis. Each broadcasts to [region, bin, pixel, nearby sample].
typedef struct {
  irc_value count;              // of a bin's samples
  irc_value overhangs;          // whether one is at or past the edge, where a weight is 0
  irc_value is_lower, is_upper; // whether the pixel is one of the two that the sample blends
  irc_value fraction;           // the upper one's weight
} axis_samples;

static axis_samples find_samples(irc_onnx_node *n, irc_value x, int axis) {
  irc_onnx_regions regions = irc_onnx_read_regions(n, axis, 4);
  irc_dtype dtype = dtype_of(n, regions.start);
  int64_t extent = size_of(n, x, 2 + axis);
  int64_t last = size_sub(n, extent, 1);
  irc_value count = unary(n, IRC_OP_CEIL, regions.bin_size);
  irc_value step = divide(n, regions.bin_size, with_number(n, IRC_OP_MAX, count, 1));
  irc_value bins = irc_onnx_positions(n, dtype, regions.bins, 1, 4);
  irc_value start = add(n, regions.start, multiply(n, bins, regions.bin_size));
  irc_value margin = times(n, step, 0.5);
  irc_value final = subtract(n, add(n, start, regions.bin_size), margin);
  irc_value overhangs =
      binary(n, IRC_OP_OR, with_number(n, IRC_OP_LESS_EQUAL, add(n, start, margin), 0),
             with_size(n, IRC_OP_GREATER_EQUAL, final, last));

  irc_value pixel = irc_onnx_positions(n, dtype, extent, 2, 4);
  irc_value first = plus(n, divide(n, subtract(n, plus(n, pixel, -1), start), step), -0.5);
  first = masked(n, with_number(n, IRC_OP_GREATER, first, 0), unary(n, IRC_OP_FLOOR, first), 0);
  irc_value sample = add(n, first, irc_onnx_positions(n, dtype, NEARBY_SAMPLES, 3, 4));
  irc_value position = add(n, start, multiply(n, plus(n, sample, 0.5), step));
  irc_value counts =
      binary(n, IRC_OP_AND, binary(n, IRC_OP_LESS, sample, count),
             binary(n, IRC_OP_EQUAL, position, clamp_to_sizes(n, position, -1, extent)));
  position = clamp_to_sizes(n, position, 0, last);
  irc_value lower = unary(n, IRC_OP_FLOOR, position);
  irc_value upper = with_size(n, IRC_OP_MIN, plus(n, lower, 1), last);
  return (axis_samples){count, overhangs,
                        binary(n, IRC_OP_AND, counts, binary(n, IRC_OP_EQUAL, pixel, lower)),
                        binary(n, IRC_OP_AND, counts, binary(n, IRC_OP_EQUAL, pixel, upper)),
                        subtract(n, position, lower)};
}

// [region, bin, pixel]: each pixel's weights, reduced. `absent` stands for a weight that it lacks.
static irc_value pixel_weights(irc_onnx_node *n, const axis_samples *s, irc_op reduction,
                               double absent) {
  irc_value lower = masked(n, s->is_lower, subtract_from(n, 1, s->fraction), absent);
  irc_value both =
      binary(n, irc_op_combiner(reduction), lower, masked(n, s->is_upper, s->fraction, absent));
  return irc_reduce(n->b, reduction, both, IRC_INTS(3), false);
}

static irc_value contract(irc_onnx_node *n, irc_value a, const int64_t *a_labels, int a_rank,
                          irc_value b, const int64_t *b_labels, int b_rank, const int64_t *labels,
                          int rank) {
  return irc_emit(n->b, IRC_OP_CONTRACT, IRC_OPERANDS(a, b),
                  IRC_ATTRS(irc_ints_attr("lhs", a_labels, a_rank),
                            irc_ints_attr("rhs", b_labels, b_rank),
                            irc_ints_attr("result", labels, rank)));
}

static irc_value average_of_samples(irc_onnx_node *n, irc_value x, irc_value images) {
  enum { REGION, IMAGE, CHANNEL, Y, X, ROW, COLUMN };
  irc_value weights[2];
  for (int axis = 0; axis < 2; axis++) {
    axis_samples s = find_samples(n, x, axis);
    weights[axis] = divide(n, pixel_weights(n, &s, IRC_OP_REDUCE_SUM, 0),
                           squeeze(n, with_number(n, IRC_OP_MAX, s.count, 1), 3));
  }
  irc_value is_own = binary(n, IRC_OP_EQUAL, irc_onnx_along(n, images, 0, 4),
                            irc_onnx_positions(n, IRC_I64, size_of(n, x, 0), 2, 4));
  irc_value rows = contract(n, masked(n, is_own, unsqueeze(n, weights[0], 2), 0),
                            IRC_INTS(REGION, ROW, IMAGE, Y), x, IRC_INTS(IMAGE, CHANNEL, Y, X),
                            IRC_INTS(REGION, ROW, CHANNEL, X));
  return contract(n, rows, IRC_INTS(REGION, ROW, CHANNEL, X), weights[1],
                  IRC_INTS(REGION, COLUMN, X), IRC_INTS(REGION, CHANNEL, ROW, COLUMN));
}

// Weights are never negative, so the largest weighted pixel can be found one axis at a time.
static irc_value largest_of_samples(irc_onnx_node *n, irc_value x, irc_value images) {
  irc_value y = irc_gather(n->b, x, images, 0);
  for (int axis = 0; axis < 2; axis++) {
    axis_samples s = find_samples(n, x, axis);
    irc_value most =
        irc_onnx_regroup(n, pixel_weights(n, &s, IRC_OP_REDUCE_MAX, -1), 1, 0, IRC_INTS(1, 1));
    irc_value least = reshape_like(n, pixel_weights(n, &s, IRC_OP_REDUCE_MIN, 1), most);
    y = unsqueeze(n, irc_onnx_move_axis(n, y, 2, 3), 3);
    y = masked(n, with_number(n, IRC_OP_GREATER_EQUAL, most, 0),
               binary(n, IRC_OP_MAX, multiply(n, y, most), multiply(n, y, least)), -INFINITY);
    y = irc_reduce(n->b, IRC_OP_REDUCE_MAX, y, IRC_INTS(4), false);
    irc_value has_zero = binary(n, IRC_OP_OR, s.overhangs, with_number(n, IRC_OP_LESS, s.count, 1));
    y = where(n, irc_onnx_move_axis(n, has_zero, 1, 3), with_number(n, IRC_OP_MAX, y, 0), y);
  }
  return y;
}

irc_value irc_onnx_align_adaptively(irc_onnx_node *n, irc_value x, irc_value images, bool largest) {
  images = irc_onnx_fit_axis(n, images, 0, size_of(n, input(n, 1), 0));
  return largest ? largest_of_samples(n, x, images) : average_of_samples(n, x, images);
}
