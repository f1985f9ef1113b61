// Convolution, pooling and their inverses.
#include "ir/onnx/operators/images/convolutions.h"

typedef enum { PADS_GIVEN, SAME_UPPER, SAME_LOWER, VALID } auto_pad;

static auto_pad auto_pad_of(irc_onnx_node *n) {
  return (auto_pad)irc_onnx_choice(n, "auto_pad", "NOTSET SAME_UPPER SAME_LOWER VALID");
}

static irc_value image_input(irc_onnx_node *n) {
  return irc_onnx_ranked_input(n, 0, 3, IRC_MAX_RANK);
}

static int64_t reach_of(irc_onnx_node *n, const irc_onnx_window *window, int i) {
  return irc_onnx_product(n, window->kernel[i] - 1, window->dilations[i]) + 1;
}

// The extent that `count` windows cover.
static int64_t covered(irc_onnx_node *n, const irc_onnx_window *window, int i, int64_t count) {
  return size_add(n, irc_onnx_product(n, size_sub(n, count, 1), window->strides[i]),
                  reach_of(n, window, i));
}

static void share_padding(irc_onnx_node *n, irc_onnx_window *window, int i, int64_t total,
                          auto_pad mode) {
  window->pads[i] =
      mode == SAME_UPPER ? size_div(n, total, 2) : size_sub(n, total, size_div(n, total, 2));
  window->pads[window->count + i] = size_sub(n, total, window->pads[i]);
}

static irc_onnx_window read_steps(irc_onnx_node *n, int count) {
  irc_onnx_window window = {count};
  irc_onnx_sizes(n, "strides", count, 1, 1, window.strides);
  irc_onnx_sizes(n, "dilations", count, 1, 1, window.dilations);
  if (auto_pad_of(n) == PADS_GIVEN) {
    irc_onnx_sizes(n, "pads", 2 * count, 0, 0, window.pads);
  }
  // ONNX's shape inference rounds up under VALID too, whatever its text says.
  bool may_round_up = auto_pad_of(n) == PADS_GIVEN || auto_pad_of(n) == VALID;
  window.ceil_mode = may_round_up && irc_onnx_int(n, "ceil_mode", 0) != 0;
  return window;
}

irc_onnx_window irc_onnx_read_window(irc_onnx_node *n, irc_value x, irc_value weights) {
  REQUIRE(n, rank_of(n, x) >= 3, "%s has no spatial axes", type_text(n, x).text);
  irc_onnx_window window = read_steps(n, rank_of(n, x) - 2);
  if (weights == IRC_NO_VALUE) {
    irc_onnx_sizes(n, "kernel_shape", window.count, 1, 0, window.kernel);
  }
  auto_pad mode = auto_pad_of(n);
  for (int i = 0; i < window.count; i++) {
    if (weights != IRC_NO_VALUE) {
      window.kernel[i] = extent_of(n, weights, 2 + i);
    }
    if (mode == SAME_UPPER || mode == SAME_LOWER) {
      int64_t extent = size_of(n, x, 2 + i);
      int64_t needed =
          covered(n, &window, i, irc_size_ceil_div(sizes_of(n), extent, window.strides[i]));
      share_padding(n, &window, i, size_max(n, size_sub(n, needed, extent), 0), mode);
    }
  }
  return window;
}

// `extra` holds the op's attributes other than strides, pads and dilations.
static irc_value emit_windowed(irc_onnx_node *n, irc_op op, const irc_onnx_window *window,
                               const irc_value *operands, int operand_count, const irc_attr *extra,
                               int extra_count) {
  irc_attr attrs[6] = {irc_ints_attr("strides", window->strides, window->count),
                       irc_ints_attr("pads", window->pads, 2 * window->count),
                       irc_ints_attr("dilations", window->dilations, window->count)};
  for (int i = 0; i < extra_count; i++) {
    attrs[3 + i] = extra[i];
  }
  return irc_emit(n->b, op, operands, operand_count, attrs, 3 + extra_count);
}

irc_value irc_onnx_convolve(irc_onnx_node *n, irc_value x, irc_value weights, irc_value bias) {
  irc_onnx_window window = irc_onnx_read_window(n, x, weights);
  return emit_windowed(n, IRC_OP_CONV, &window, (irc_value[]){x, weights, bias},
                       bias != IRC_NO_VALUE ? 3 : 2,
                       IRC_ATTRS(irc_int_attr("groups", irc_onnx_size(n, "group", 1, 1))));
}

static irc_value import_conv(irc_onnx_node *n) {
  return irc_onnx_convolve(n, input(n, 0), input(n, 1), optional_input(n, 2));
}

static irc_value import_conv_transpose(irc_onnx_node *n) {
  irc_value x = image_input(n);
  irc_onnx_window window = irc_onnx_read_window(n, x, input(n, 1));
  int64_t extra[IRC_MAX_RANK];
  irc_onnx_sizes(n, "output_padding", window.count, 0, 0, extra);
  irc_ints shape = irc_onnx_ints(n, "output_shape");
  REQUIRE(n, shape.count == 0 || shape.count == window.count || shape.count == window.count + 2,
          "'output_shape' should have %d numbers", window.count);
  auto_pad mode = auto_pad_of(n);
  bool sized = shape.count != 0 || mode == SAME_UPPER || mode == SAME_LOWER;
  for (int i = 0; sized && i < window.count; i++) {
    int64_t extent = shape.count != 0 ? extent_of(n, x, 2 + i) : size_of(n, x, 2 + i);
    int64_t wanted = shape.count != 0
                         ? irc_onnx_product(n, shape.items[shape.count - window.count + i], 1)
                         : irc_onnx_product(n, extent, window.strides[i]);
    int64_t surplus = size_sub(n, covered(n, &window, i, extent), wanted) + extra[i];
    share_padding(n, &window, i, irc_max(surplus, 0), mode);
    extra[i] += irc_max(-surplus, 0);
  }
  return emit_windowed(n, IRC_OP_CONV_TRANSPOSE, &window,
                       (irc_value[]){x, input(n, 1), optional_input(n, 2)}, has_input(n, 2) ? 3 : 2,
                       IRC_ATTRS(irc_int_attr("groups", irc_onnx_size(n, "group", 1, 1)),
                                 irc_ints_attr("output_padding", extra, window.count)));
}

static irc_value pool(irc_onnx_node *n, irc_op op, irc_value x, const irc_onnx_window *window) {
  const irc_attr attrs[] = {
      irc_ints_attr("kernel", window->kernel, window->count),
      irc_int_attr("ceil_mode", window->ceil_mode),
      irc_int_attr("count_pads", irc_onnx_int(n, "count_include_pad", 0) != 0)};
  return emit_windowed(n, op, window, IRC_OPERANDS(x), attrs, op == IRC_OP_AVG_POOL ? 3 : 2);
}

irc_value irc_onnx_pool(irc_onnx_node *n, irc_op op, irc_value x) {
  irc_onnx_window window = irc_onnx_read_window(n, x, IRC_NO_VALUE);
  return pool(n, op, x, &window);
}

static irc_value import_average_pool(irc_onnx_node *n) {
  return irc_onnx_pool(n, IRC_OP_AVG_POOL, input(n, 0));
}

// The shape of `pooled`, with a last axis that runs over each window's elements.
static irc_value windows_of(irc_onnx_node *n, irc_value x, const irc_onnx_window *window,
                            irc_value pooled, double fill) {
  for (int i = 0; i < window->count; i++) {
    int64_t needed = covered(n, window, i, size_of(n, pooled, 2 + i));
    int64_t after =
        size_max(n, size_sub(n, needed, size_add(n, size_of(n, x, 2 + i), window->pads[i])), 0);
    x = irc_onnx_pad_axis(n, x, 2 + i, window->pads[i], after, fill);
  }
  x = irc_emit(n->b, IRC_OP_WINDOW, IRC_OPERANDS(x),
               IRC_ATTRS(irc_ints_attr("sizes", window->kernel, window->count),
                         irc_ints_attr("strides", window->strides, window->count),
                         irc_ints_attr("dilations", window->dilations, window->count)));
  return merge_axes(n, x, 2 + window->count, rank_of(n, x));
}

// Renumbers places in x so that the first spatial axis varies fastest.
static irc_value column_major(irc_onnx_node *n, irc_value places, irc_value x) {
  int rank = rank_of(n, x);
  irc_value result = irc_number(n->b, IRC_I64, 0);
  for (int axis = rank - 1; axis >= 2; axis--) {
    int64_t extent = size_of(n, x, axis);
    result = add(n, times_size(n, result, extent), with_size(n, IRC_OP_REM, places, extent));
    places = with_size(n, IRC_OP_DIV, places, extent);
  }
  return add(n, result, times_size(n, places, irc_onnx_span(n, x, 2, rank)));
}

static irc_value import_max_pool(irc_onnx_node *n) {
  irc_value x = input(n, 0);
  irc_onnx_window window = irc_onnx_read_window(n, x, IRC_NO_VALUE);
  irc_value y = pool(n, IRC_OP_MAX_POOL, x, &window);
  if (irc_onnx_wants_output(n, 1)) {
    int last = rank_of(n, x);
    int64_t count = irc_type_count(type_of(n, x));
    irc_value places = reshape_like(n, irc_onnx_positions(n, IRC_I64, count_of(n, x), 0, 1), x);
    irc_value elements = windows_of(n, x, &window, y, 0);
    irc_value wins = binary(n, IRC_OP_OR, binary(n, IRC_OP_EQUAL, elements, unsqueeze(n, y, last)),
                            binary(n, IRC_OP_NOT_EQUAL, elements, elements));
    // Padding has the place `count`, which no element's place exceeds.
    places = masked(n, wins, windows_of(n, places, &window, y, (double)count), (double)count);
    places = irc_reduce(n->b, IRC_OP_REDUCE_MIN, places, IRC_INTS(last), false);
    irc_onnx_set_output(n, 1,
                        irc_onnx_int(n, "storage_order", 0) ? column_major(n, places, x) : places);
  }
  return y;
}

static irc_value lp_norm(irc_onnx_node *n, irc_value x, irc_ints axes, bool keep_dims) {
  double p = (double)irc_onnx_size(n, "p", 1, 2);
  irc_value powers = with_number(n, IRC_OP_POW, unary(n, IRC_OP_ABS, x), p);
  return with_number(n, IRC_OP_POW, reduce(n, IRC_OP_REDUCE_SUM, powers, axes, keep_dims), 1 / p);
}

static irc_value import_lp_pool(irc_onnx_node *n) {
  irc_value x = input(n, 0);
  irc_onnx_window window = irc_onnx_read_window(n, x, IRC_NO_VALUE);
  irc_value elements = windows_of(n, x, &window, pool(n, IRC_OP_AVG_POOL, x, &window), 0);
  return lp_norm(n, elements, irc_onnx_axis_range(n, rank_of(n, x), rank_of(n, x) + 1), false);
}

static irc_ints spatial_axes(irc_onnx_node *n) {
  return irc_onnx_axis_range(n, 2, rank_of(n, irc_onnx_ranked_input(n, 0, 2, IRC_MAX_RANK)));
}

static irc_value import_global_pool(irc_onnx_node *n) {
  return reduce(n, (irc_op)n->variant, input(n, 0), spatial_axes(n), true);
}

static irc_value import_global_lp_pool(irc_onnx_node *n) {
  return lp_norm(n, input(n, 0), spatial_axes(n), true);
}

static irc_value import_max_unpool(irc_onnx_node *n) {
  irc_value x = image_input(n);
  irc_onnx_window window = irc_onnx_read_window(n, x, IRC_NO_VALUE);
  irc_type shape = *type_of(n, x);
  for (int i = 0; i < window.count; i++) {
    shape.dims[2 + i] = size_sub(n, covered(n, &window, i, shape.dims[2 + i]),
                                 size_add(n, window.pads[i], window.pads[window.count + i]));
  }
  irc_ints extents = has_input(n, 2) ? irc_onnx_shape_input(n, 2, IRC_ONNX_FREEZE)
                                     : (irc_ints){shape.dims, shape.rank};
  irc_value zeros = irc_broadcast(n->b, number_like(n, x, 0), extents.items, extents.count);
  irc_value flat = scatter(n, irc_onnx_along(n, zeros, 0, 1), irc_onnx_along(n, input(n, 1), 0, 1),
                           irc_onnx_along(n, x, 0, 1), 0, "none");
  return reshape_like(n, flat, zeros);
}

// Adds up one spatial axis: x's axis 2 runs over the kernel, and its axis `axis` over the windows.
static irc_value overlap_add(irc_onnx_node *n, irc_value x, const irc_onnx_window *window, int i,
                             int64_t extent) {
  int rank = rank_of(n, x) - 1;
  int axis = rank - window->count + i;
  int64_t before[IRC_MAX_RANK] = {0};
  int64_t after[IRC_MAX_RANK] = {0};
  int64_t interior[IRC_MAX_RANK] = {0};
  interior[axis] = window->strides[i] - 1;
  int64_t spread = irc_onnx_product(n, extent_of(n, x, axis + 1) - 1, window->strides[i]) + 1;
  irc_value sum = IRC_NO_VALUE;
  for (int64_t k = 0; k < window->kernel[i]; k++) {
    before[axis] = k * window->dilations[i] - window->pads[i];
    after[axis] = extent - before[axis] - spread;
    irc_value part = irc_emit(n->b, IRC_OP_PAD, IRC_OPERANDS(pick(n, x, 2, k)),
                              IRC_ATTRS(irc_ints_attr("before", before, rank),
                                        irc_ints_attr("after", after, rank),
                                        irc_ints_attr("interior", interior, rank)));
    sum = k == 0 ? part : add(n, sum, part);
  }
  return sum;
}

static irc_value import_col2im(irc_onnx_node *n) {
  irc_value x = irc_onnx_ranked_input(n, 0, 3, 3);
  irc_ints image = irc_onnx_known_ints(n, 1);
  irc_ints block = irc_onnx_known_ints(n, 2);
  int count = image.count;
  REQUIRE(n, count == block.count && count >= 1 && 2 + 2 * count <= IRC_MAX_RANK,
          "the image and the block should have the same rank, from 1 to %d", IRC_MAX_RANK / 2 - 1);
  irc_onnx_window window = read_steps(n, count);
  int64_t shape[IRC_MAX_RANK] = {size_of(n, x, 0), extent_of(n, x, 1)};
  for (int i = 0; i < count; i++) {
    REQUIRE(n, block.items[i] > 0 && image.items[i] > 0, "a block or an image is empty");
    window.kernel[i] = shape[2 + i] = block.items[i];
    shape[1] /= block.items[i];
    int64_t padded =
        irc_onnx_product(n, image.items[i], 1) + window.pads[i] + window.pads[count + i];
    REQUIRE(n, padded >= reach_of(n, &window, i), "the block is larger than the image");
    shape[2 + count + i] = (padded - reach_of(n, &window, i)) / window.strides[i] + 1;
  }
  x = irc_reshape(n->b, x, shape, 2 + 2 * count);
  for (int i = 0; i < count; i++) {
    x = overlap_add(n, x, &window, i, image.items[i]);
  }
  return x;
}

static const irc_onnx_operator operators[] = {
    {"AveragePool", import_average_pool, .label = "avg_pool"},
    {"Col2Im", import_col2im, .widen = true, .label = "col2im",
     .known = "image_shape, block_shape"},
    {"Conv", import_conv},
    {"ConvTranspose", import_conv_transpose},
    {"GlobalAveragePool", import_global_pool, IRC_OP_REDUCE_MEAN},
    {"GlobalLpPool", import_global_lp_pool, .widen = true},
    {"GlobalMaxPool", import_global_pool, IRC_OP_REDUCE_MAX},
    {"LpPool", import_lp_pool, .widen = true},
    {"MaxPool", import_max_pool},
    {"MaxUnpool", import_max_unpool},
};

IRC_ONNX_FAMILY(irc_onnx_convolutions, "Convolution and pooling", operators);
