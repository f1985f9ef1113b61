// Operators that read images at computed, fractional coordinates.
#include "ir/onnx/operators/images/convolutions.h"
#include "ir/onnx/operators/images/regions.h"
#include "ir/onnx/operators/images/resizing.h"

typedef enum { LINEAR, NEAREST, CUBIC } interpolation;
typedef enum { ZEROS, BORDER, REFLECTION } padding;

enum { MOST_TAPS = 4, MOST_SAMPLED_AXES = 4 };

typedef struct {
  interpolation mode;
  padding padding;
  bool align_corners; // reflect about the centres of the edge pixels, not about their outsides
  irc_op combine;     // of the weighted taps
} sampler;

// What one axis contributes to a sample.
typedef struct {
  int count;
  int64_t extent;
  irc_value places[MOST_TAPS], weights[MOST_TAPS], inside[MOST_TAPS];
} taps;

// About the edge pixels' centres, or with a margin of 0.5 about their outsides.
static irc_value reflect(irc_onnx_node *n, irc_value position, int64_t extent, double margin) {
  int64_t span = size_sub(n, extent, margin == 0);
  if (irc_size_high(sizes_of(n), span) <= 0) {
    return position;
  }
  int64_t period = irc_onnx_product(n, size_max(n, span, 1), 2);
  irc_value phase = with_size(n, IRC_OP_MOD, plus(n, position, margin), period);
  irc_value high = plus(n, size_like(n, position, extent), margin - 1);
  return subtract(n, high, unary(n, IRC_OP_ABS, with_size(n, IRC_OP_SUB, phase, span)));
}

static taps find_taps(irc_onnx_node *n, const sampler *s, irc_value position, int64_t extent) {
  taps t = {s->mode == NEAREST ? 1 : s->mode == LINEAR ? 2 : 4, extent};
  double margin = s->align_corners ? 0 : 0.5;
  irc_value below = s->mode == NEAREST ? position : unary(n, IRC_OP_FLOOR, position);
  irc_value fraction = subtract(n, position, below);
  for (int i = 0; i < t.count; i++) {
    int offset = s->mode == CUBIC ? i - 1 : i;
    irc_value place = plus(n, below, offset);
    place = s->padding == REFLECTION ? reflect(n, place, extent, margin) : place;
    place = s->mode == NEAREST ? unary(n, IRC_OP_ROUND, place) : place;
    irc_value clamped = clamp_to_sizes(n, place, 0, size_sub(n, extent, 1));
    t.places[i] = cast(n, clamped, IRC_I64);
    t.inside[i] = binary(n, IRC_OP_EQUAL, place, clamped);
    irc_value distance =
        offset > 0 ? subtract_from(n, offset, fraction) : plus(n, fraction, -offset);
    t.weights[i] = s->mode == CUBIC ? irc_onnx_cubic_weight(n, distance, -0.75, i == 1 || i == 2)
                                    : subtract_from(n, 1, distance);
  }
  return t;
}

// `pixels` is [pixel, channel], and `row` numbers the pixel by the axes before `axes`.
static irc_value blend(irc_onnx_node *n, const sampler *s, irc_value pixels, irc_value row,
                       const taps *axes, int count) {
  if (count == 0) {
    return irc_gather(n->b, pixels, row, 0);
  }
  irc_value result = IRC_NO_VALUE;
  for (int i = 0; i < axes->count; i++) {
    irc_value next = add(n, times_size(n, row, axes->extent), axes->places[i]);
    irc_value term = blend(n, s, pixels, next, axes + 1, count - 1);
    int last = rank_of(n, axes->places[i]);
    if (s->padding == ZEROS) {
      term = masked(n, unsqueeze(n, axes->inside[i], last), term, 0);
    }
    if (s->mode != NEAREST) {
      term = multiply(n, term, cast(n, unsqueeze(n, axes->weights[i], last), dtype_of(n, term)));
    }
    result = i == 0 ? term : binary(n, s->combine, result, term);
  }
  return result;
}

// x is [image, channel, spatial...]. `images` and the positions, in pixels and one for each spatial
// axis, broadcast to some shape; the result has that shape, then the channels.
static irc_value sample(irc_onnx_node *n, const sampler *s, irc_value x, irc_value images,
                        const irc_value *positions) {
  int rank = rank_of(n, x);
  taps axes[MOST_SAMPLED_AXES];
  for (int i = 0; i < rank - 2; i++) {
    axes[i] = find_taps(n, s, positions[i], size_of(n, x, 2 + i));
  }
  irc_value pixels = merge_axes(n, irc_onnx_move_axis(n, x, 1, rank - 1), 0, rank - 1);
  return blend(n, s, pixels, images, axes, rank - 2);
}

static irc_value import_grid_sample(irc_onnx_node *n) {
  irc_value x = irc_onnx_ranked_input(n, 0, 3, 2 + MOST_SAMPLED_AXES);
  int rank = rank_of(n, x);
  irc_value grid = irc_onnx_ranked_input(n, 1, rank, rank);
  REQUIRE(n, extent_of(n, grid, -1) == rank - 2, "the grid should hold %d coordinates", rank - 2);
  sampler s = {
      (interpolation)(irc_onnx_choice(n, "mode", "linear nearest cubic bilinear nearest bicubic") %
                      3),
      (padding)irc_onnx_choice(n, "padding_mode", "zeros border reflection"),
      irc_onnx_int(n, "align_corners", 0) != 0, IRC_OP_ADD};
  irc_value positions[MOST_SAMPLED_AXES];
  for (int i = 0; i < rank - 2; i++) {
    irc_value unit = plus(n, pick(n, grid, rank - 1, rank - 3 - i), 1);
    irc_value span = size_like(n, unit, size_sub(n, size_of(n, x, 2 + i), s.align_corners));
    positions[i] = plus(n, multiply(n, unit, times(n, span, 0.5)), s.align_corners ? 0 : -0.5);
  }
  irc_dtype dtype = dtype_of(n, x);
  x = irc_is_float(dtype) || s.mode == NEAREST ? x : cast(n, x, IRC_F32);
  irc_value images = irc_onnx_positions(n, IRC_I64, size_of(n, x, 0), 0, rank - 1);
  return cast(n, irc_onnx_move_axis(n, sample(n, &s, x, images, positions), rank - 1, 1), dtype);
}

static irc_value import_affine_grid(irc_onnx_node *n) {
  irc_value theta = irc_onnx_ranked_input(n, 0, 3, 3);
  irc_ints size = irc_onnx_shape_input(n, 1, IRC_ONNX_FREEZE);
  int count = size.count - 2;
  REQUIRE(n, (count == 2 || count == 3) && extent_of(n, theta, 2) == count + 1,
          "'size' should have 4 or 5 numbers, to match 'theta'");
  bool align_corners = irc_onnx_int(n, "align_corners", 0) != 0;
  for (int i = 0; i < count; i++) {
    theta = unsqueeze(n, theta, 1);
  }
  irc_value grid = pick(n, theta, count + 2, count);
  for (int i = 0; i < count; i++) {
    irc_value unit = irc_onnx_positions(n, dtype_of(n, theta), size.items[2 + i], 1 + i, count + 2);
    int64_t span = size_max(n, size_sub(n, size.items[2 + i], align_corners), 1);
    irc_value step = with_size(n, IRC_OP_DIV, number_like(n, unit, 2), span);
    unit = multiply(n, plus(n, unit, align_corners ? 0 : 0.5), step);
    grid = add(n, grid, multiply(n, plus(n, unit, -1), pick(n, theta, count + 2, count - 1 - i)));
  }
  return grid;
}

// Along one axis of the image, in a shape of [region, row, column, sample row, sample column].
static irc_value region_positions(irc_onnx_node *n, int axis, int64_t samples) {
  irc_onnx_regions regions = irc_onnx_read_regions(n, axis, 5);
  irc_dtype dtype = dtype_of(n, regions.start);
  irc_value within = plus(n, irc_onnx_positions(n, dtype, samples, 3 + axis, 5), 0.5);
  irc_value steps = add(n, irc_onnx_positions(n, dtype, regions.bins, 1 + axis, 5),
                        with_number(n, IRC_OP_DIV, within, (double)samples));
  return add(n, regions.start, multiply(n, steps, regions.bin_size));
}

static irc_value import_roi_align(irc_onnx_node *n) {
  irc_value x = irc_onnx_ranked_input(n, 0, 4, 4);
  int64_t samples = irc_onnx_size(n, "sampling_ratio", 0, 0);
  bool largest = irc_onnx_choice(n, "mode", "avg max") == 1;
  irc_value images = irc_onnx_along(n, cast(n, input(n, 2), IRC_I64), 0, 1);
  if (samples == 0) {
    return irc_onnx_align_adaptively(n, x, images, largest);
  }
  sampler s = {LINEAR, BORDER, .combine = largest ? IRC_OP_MAX : IRC_OP_ADD};
  irc_value positions[MOST_SAMPLED_AXES] = {0};
  irc_value near = irc_number(n->b, IRC_BOOL, 1);
  for (int axis = 0; axis < 2; axis++) {
    int64_t extent = size_of(n, x, 2 + axis);
    irc_value position = region_positions(n, axis, samples);
    near = binary(n, IRC_OP_AND, near,
                  binary(n, IRC_OP_EQUAL, position, clamp_to_sizes(n, position, -1, extent)));
    positions[axis] = clamp_to_sizes(n, position, 0, size_sub(n, extent, 1));
  }
  images = irc_onnx_along(n, images, 0, 5);
  irc_value y = masked(n, unsqueeze(n, near, 5), sample(n, &s, x, images, positions), 0);
  y = irc_reduce(n->b, largest ? IRC_OP_REDUCE_MAX : IRC_OP_REDUCE_MEAN, y, IRC_INTS(3, 4), false);
  return irc_onnx_move_axis(n, y, 3, 1);
}

// Along one spatial axis, in a shape of [image and offset group, kernel..., output...].
static irc_value deformed_positions(irc_onnx_node *n, const irc_onnx_window *window,
                                    irc_value offsets, int i) {
  int count = window->count;
  int rank = 1 + 2 * count;
  irc_dtype dtype = dtype_of(n, offsets);
  irc_value shift = irc_onnx_regroup(n, pick(n, offsets, 2, i), 1, 1, window->kernel, count);
  irc_value tap = irc_onnx_positions(n, dtype, window->kernel[i], 1 + i, rank);
  irc_value output =
      irc_onnx_positions(n, dtype, size_of(n, shift, 1 + count + i), 1 + count + i, rank);
  irc_value regular = add(n, times(n, tap, (double)window->dilations[i]),
                          times(n, output, (double)window->strides[i]));
  return add(n, plus_size(n, regular, size_sub(n, 0, window->pads[i])), shift);
}

static irc_value import_deform_conv(irc_onnx_node *n) {
  irc_value x = irc_onnx_ranked_input(n, 0, 3, 2 + MOST_SAMPLED_AXES);
  int rank = rank_of(n, x);
  irc_value weights = irc_onnx_ranked_input(n, 1, rank, rank);
  irc_value offsets = irc_onnx_ranked_input(n, 2, rank, rank);
  irc_onnx_window window = irc_onnx_read_window(n, x, weights);
  int64_t groups = irc_onnx_size(n, "group", 1, 1);
  int64_t offset_groups = irc_onnx_size(n, "offset_group", 1, 1);
  int64_t images = irc_onnx_product(n, size_of(n, x, 0), offset_groups);
  int64_t kernel = irc_onnx_span(n, weights, 2, rank);
  int64_t outputs = irc_onnx_span(n, offsets, 2, rank);
  irc_type result = *type_of(n, offsets);
  result.dims[1] = extent_of(n, weights, 0);

  offsets = irc_onnx_regroup(n, offsets, 0, 2, IRC_INTS(images, kernel, window.count));
  irc_value positions[MOST_SAMPLED_AXES] = {0};
  for (int i = 0; i < window.count; i++) {
    positions[i] = deformed_positions(n, &window, offsets, i);
  }
  irc_value y = sample(n, &(sampler){LINEAR, ZEROS, .combine = IRC_OP_ADD},
                       irc_onnx_regroup(n, x, 0, 2, IRC_INTS(images, -1)),
                       irc_onnx_positions(n, IRC_I64, images, 0, 1 + 2 * window.count), positions);
  y = irc_reshape(n->b, irc_onnx_move_axis(n, y, -1, 1), IRC_INTS(images, -1, kernel, outputs));
  if (has_input(n, 4)) {
    y = multiply(n, y, irc_reshape(n->b, input(n, 4), IRC_INTS(images, 1, kernel, outputs)));
  }
  y = irc_reshape(n->b, y, IRC_INTS(size_of(n, x, 0), groups, -1, outputs));
  weights = irc_reshape(n->b, weights, IRC_INTS(groups, result.dims[1] / groups, -1));
  y = irc_reshape(n->b, binary(n, IRC_OP_MATMUL, weights, y), result.dims, rank);
  return has_input(n, 3) ? add(n, y, irc_onnx_along(n, input(n, 3), 1, rank)) : y;
}

static const irc_onnx_operator operators[] = {
    {"AffineGrid", import_affine_grid, .widen = true},
    {"DeformConv", import_deform_conv, .widen = true},
    {"GridSample", import_grid_sample, .widen = true, .note = "up to four spatial axes"},
    {"RoiAlign", import_roi_align, .widen = true},
};

IRC_ONNX_FAMILY(irc_onnx_sampling, "Sampling", operators);
