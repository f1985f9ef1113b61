// Resize and Upsample. Each axis is resampled in turn, by a gather at constant places and a sum
// with constant weights.
#include "ir/onnx/node.h"

typedef enum { NEAREST, LINEAR, CUBIC } interpolation;
typedef enum { PREFER_FLOOR, PREFER_CEIL, FLOOR, CEIL, TOWARDS_LARGER_IMAGE } rounding;
typedef enum {
  HALF_PIXEL,
  HALF_PIXEL_SYMMETRIC,
  PYTORCH_HALF_PIXEL,
  ALIGN_CORNERS,
  ASYMMETRIC,
  TF_HALF_PIXEL,
  TF_CROP,
} transformation;

// Up to this many taps are added one by one, which fuses better than a reduction.
enum { MOST_UNROLLED_TAPS = 4 };

typedef struct {
  interpolation mode;
  rounding rounding;
  transformation transformation;
  bool antialias, exclude_outside;
  double cubic_a;
} method;

typedef struct {
  int axis;
  int64_t from, to;
  double scaled, unscaled; // the scale as a fraction, so that whole positions come out exactly
  double start, end;       // of the region, from 0 to 1
} resizing;

static double source_position(const method *m, const resizing *r, int64_t index) {
  double x = (double)index;
  double last = (double)r->from - 1;
  double length = (double)r->from * r->scaled / r->unscaled;
  double centred = (x + 0.5) * r->unscaled / r->scaled - 0.5;
  switch (m->transformation) {
  case HALF_PIXEL:
    return centred;
  case HALF_PIXEL_SYMMETRIC:
    return centred + (double)r->from / 2 * (1 - (double)r->to / length);
  case PYTORCH_HALF_PIXEL:
    return r->to > 1 ? centred : 0;
  case ALIGN_CORNERS:
    return r->to > 1 ? x * last / ((double)r->to - 1) : 0;
  case ASYMMETRIC:
    return x * r->unscaled / r->scaled;
  case TF_HALF_PIXEL:
    return centred + 0.5;
  case TF_CROP:
    return r->to > 1 ? r->start * last + x * (r->end - r->start) * last / ((double)r->to - 1)
                     : (r->start + r->end) * last / 2;
  }
  return 0;
}

static double nearest(const method *m, const resizing *r, double position) {
  switch (m->rounding) {
  case PREFER_FLOOR:
    return ceil(position - 0.5);
  case PREFER_CEIL:
    return floor(position + 0.5);
  case FLOOR:
    return floor(position);
  case CEIL:
    return ceil(position);
  case TOWARDS_LARGER_IMAGE:
    return r->scaled < r->unscaled ? ceil(position) : floor(position);
  }
  return 0;
}

static int64_t clamped_place(const resizing *r, double place) {
  return (int64_t)fmin(fmax(place, 0), (double)r->from - 1);
}

static irc_value resize_nearest(irc_onnx_node *n, irc_value x, const method *m, const resizing *r) {
  irc_type type = {IRC_I64, 1, {r->to}};
  int64_t *places = irc_onnx_new_elements(n, &type);
  int64_t factor = r->to / r->from;
  bool repeats = r->to % r->from == 0;
  for (int64_t i = 0; i < r->to; i++) {
    places[i] = clamped_place(r, nearest(m, r, source_position(m, r, i)));
    repeats = repeats && places[i] == i / factor;
  }
  return repeats ? irc_onnx_repeat_each(n, x, r->axis, factor)
                 : irc_gather(n->b, x, constant(n, &type, places), r->axis);
}

static double filter(const method *m, double distance) {
  double d = fabs(distance);
  double a = m->cubic_a;
  if (m->mode == LINEAR) {
    return fmax(1 - d, 0);
  }
  return d <= 1 ? ((a + 2) * d - (a + 3)) * d * d + 1 : d < 2 ? (((d - 5) * d + 8) * d - 4) * a : 0;
}

// The filter's width grows by this, to average over all that a smaller image leaves out.
static double stretch_of(const method *m, const resizing *r) {
  return m->antialias ? fmax(r->unscaled / r->scaled, 1) : 1;
}

// Fills tables of [taps, outputs]. Returns whether each output is just the input at its own place.
static bool fill_taps(const method *m, const resizing *r, int64_t taps, int64_t *places,
                      double *weights) {
  bool identity = r->from == r->to;
  int64_t taps_before = taps / 2 - 1;
  for (int64_t i = 0; i < r->to; i++) {
    double position = source_position(m, r, i);
    identity = identity && position == (double)i;
    double total = 0;
    for (int64_t tap = 0; tap < taps; tap++) {
      double place = floor(position) + (double)(tap - taps_before);
      bool counts = !m->exclude_outside || (place >= 0 && place < (double)r->from);
      places[tap * r->to + i] = clamped_place(r, place);
      weights[tap * r->to + i] = counts ? filter(m, (place - position) / stretch_of(m, r)) : 0;
      total += weights[tap * r->to + i];
    }
    for (int64_t tap = 0; total != 0 && tap < taps; tap++) {
      weights[tap * r->to + i] /= total;
    }
  }
  return identity;
}

static irc_value resize_filtered(irc_onnx_node *n, irc_value x, const method *m,
                                 const resizing *r) {
  int64_t taps = 2 * (int64_t)ceil((m->mode == LINEAR ? 1 : 2) * stretch_of(m, r));
  irc_type place_type = {IRC_I64, 2, {taps, r->to}};
  irc_type factor_type = {dtype_of(n, x), 2, {taps, r->to}};
  int64_t *places = irc_onnx_new_elements(n, &place_type);
  void *rounded = irc_onnx_new_elements(n, &factor_type);
  double *weights = irc_onnx_allocate(n, taps * r->to, sizeof *weights);
  if (fill_taps(m, r, taps, places, weights)) {
    return x;
  }
  for (int64_t i = 0; i < taps * r->to; i++) {
    irc_scalar_store(factor_type.dtype, rounded, i, (irc_scalar){.f = weights[i]});
  }
  irc_value indices = constant(n, &place_type, places);
  irc_value factors = constant(n, &factor_type, rounded);
  for (int axis = r->axis + 1; axis < rank_of(n, x); axis++) {
    factors = unsqueeze(n, factors, 2);
  }
  if (taps > MOST_UNROLLED_TAPS) {
    return sum_over(n, multiply(n, irc_gather(n->b, x, indices, r->axis), factors), r->axis);
  }
  irc_value sum = IRC_NO_VALUE;
  for (int64_t tap = 0; tap < taps; tap++) {
    irc_value term = multiply(n, irc_gather(n->b, x, pick(n, indices, 0, tap), r->axis),
                              pick(n, factors, 0, tap));
    sum = tap == 0 ? term : add(n, sum, term);
  }
  return sum;
}

static irc_value extrapolate(irc_onnx_node *n, irc_value y, const method *m, const resizing *r) {
  irc_type type = {IRC_BOOL, 1, {r->to}};
  bool *inside = irc_onnx_new_elements(n, &type);
  for (int64_t i = 0; i < r->to; i++) {
    double position = source_position(m, r, i);
    inside[i] = position >= 0 && position <= (double)r->from - 1;
  }
  return masked(n, irc_onnx_along(n, constant(n, &type, inside), r->axis, rank_of(n, y)), y,
                irc_onnx_float(n, "extrapolation_value", 0));
}

static method read_method(irc_onnx_node *n) {
  int mode = irc_onnx_choice(n, "mode", "nearest linear cubic bilinear");
  method m = {mode > CUBIC ? LINEAR : (interpolation)mode, TOWARDS_LARGER_IMAGE, ASYMMETRIC};
  if (n->opset >= 11 && n->variant == 0) {
    m.rounding = (rounding)irc_onnx_choice(n, "nearest_mode",
                                           "round_prefer_floor round_prefer_ceil floor ceil");
    m.transformation = (transformation)irc_onnx_choice(
        n, "coordinate_transformation_mode",
        "half_pixel half_pixel_symmetric pytorch_half_pixel align_corners asymmetric "
        "tf_half_pixel_for_nn tf_crop_and_resize");
  }
  m.antialias = irc_onnx_int(n, "antialias", 0) != 0;
  m.exclude_outside = irc_onnx_int(n, "exclude_outside", 0) != 0;
  m.cubic_a = irc_onnx_float(n, "cubic_coeff_a", -0.75);
  return m;
}

static bool is_given(irc_onnx_node *n, int position) {
  return has_input(n, position) && irc_type_count(type_of(n, input(n, position))) != 0;
}

static const double *known_numbers(irc_onnx_node *n, int position, int count) {
  const irc_tensor *tensor = irc_onnx_evaluate(n->importer, input(n, position));
  irc_dtype dtype = tensor->type.dtype;
  REQUIRE(n, irc_type_count(&tensor->type) == count, "'%s' should have %d numbers, but is %s",
          n->proto->inputs.items[position], count, irc_type_name(&tensor->type).text);
  double *numbers = irc_onnx_allocate(n, count, sizeof *numbers);
  for (int i = 0; i < count; i++) {
    numbers[i] = irc_scalar_to_double(dtype, irc_scalar_load(dtype, tensor->data, i));
  }
  return numbers;
}

static const double *read_scales(irc_onnx_node *n, int count) {
  if (n->opset >= 9) {
    return known_numbers(n, n->opset >= 11 && n->variant == 0 ? 2 : 1, count);
  }
  double *scales = irc_onnx_allocate(n, count, sizeof *scales);
  if (n->opset < 7 && count == 4) {
    scales[0] = scales[1] = 1;
    scales[2] = irc_onnx_float(n, "height_scale", 0);
    scales[3] = irc_onnx_float(n, "width_scale", 0);
    return scales;
  }
  const irc_proto_attribute *list = irc_onnx_required(n, "scales");
  REQUIRE(n, list->floats.count == count, "'scales' should have %d numbers", count);
  for (int i = 0; i < count; i++) {
    scales[i] = list->floats.items[i];
  }
  return scales;
}

static void set_extent(irc_onnx_node *n, resizing *r, double extent) {
  REQUIRE(n, extent >= 0 && extent <= INT32_MAX && (r->from > 0 || extent == 0),
          "axis %d cannot be resized from %" PRId64 " to %g", r->axis, r->from, extent);
  r->to = (int64_t)extent;
}

static void use_sizes(irc_onnx_node *n, resizing *axes, int count) {
  enum { STRETCH, NOT_LARGER, NOT_SMALLER };
  int policy = irc_onnx_choice(n, "keep_aspect_ratio_policy", "stretch not_larger not_smaller");
  const double *sizes = known_numbers(n, 3, count);
  int deciding = 0;
  for (int i = 0; i < count; i++) {
    bool smaller = sizes[i] * (double)axes[deciding].from < sizes[deciding] * (double)axes[i].from;
    deciding = smaller == (policy == NOT_LARGER) ? i : deciding;
  }
  for (int i = 0; i < count; i++) {
    resizing *r = &axes[i];
    r->scaled = sizes[policy == STRETCH ? i : deciding];
    r->unscaled = (double)axes[policy == STRETCH ? i : deciding].from;
    set_extent(n, r,
               policy == STRETCH ? sizes[i] : round((double)r->from * r->scaled / r->unscaled));
  }
}

// Returns the number of axes.
static int read_axes(irc_onnx_node *n, irc_value x, const method *m, resizing *axes) {
  irc_ints list = irc_onnx_axes_or_all(n, irc_onnx_ints(n, "axes"), rank_of(n, x));
  bool cropped = m->transformation == TF_CROP && is_given(n, 1);
  const double *region = cropped ? known_numbers(n, 1, 2 * list.count) : NULL;
  const double *scales = is_given(n, 3) ? NULL : read_scales(n, list.count);
  for (int i = 0; i < list.count; i++) {
    int axis = (int)list.items[i];
    axes[i] = (resizing){axis, extent_of(n, x, axis), .unscaled = 1, .end = 1};
    if (region != NULL) {
      axes[i].start = region[i];
      axes[i].end = region[list.count + i];
    }
    if (scales != NULL) {
      axes[i].scaled = scales[i];
      // In single precision, as the exporter had it: 10 times 0.7 is 7.
      set_extent(n, &axes[i], floorf((float)axes[i].from * (float)scales[i]));
    }
  }
  if (scales == NULL) {
    use_sizes(n, axes, list.count);
  }
  return list.count;
}

static irc_value import_resize(irc_onnx_node *n) {
  irc_value x = input(n, 0);
  irc_dtype dtype = dtype_of(n, x);
  method m = read_method(n);
  resizing axes[IRC_MAX_RANK];
  int count = read_axes(n, x, &m, axes);
  if (m.mode != NEAREST) {
    x = cast(n, x, dtype == IRC_F64 ? IRC_F64 : IRC_F32);
  }
  for (int i = 0; i < count; i++) {
    const resizing *r = &axes[i];
    x = r->to == 0          ? slice(n, x, r->axis, 0, 0)
        : m.mode == NEAREST ? resize_nearest(n, x, &m, r)
                            : resize_filtered(n, x, &m, r);
  }
  for (int i = 0; m.transformation == TF_CROP && i < count; i++) {
    x = extrapolate(n, x, &m, &axes[i]);
  }
  return cast(n, m.mode == NEAREST || irc_is_float(dtype) ? x : unary(n, IRC_OP_ROUND, x), dtype);
}

static const irc_onnx_operator operators[] = {
    {"Resize", import_resize, .known = "roi, scales, sizes"},
    {"Upsample", import_resize, 1, .label = "resize", .known = "scales"},
};

IRC_ONNX_FAMILY(irc_onnx_resizing, "Resizing", operators);
