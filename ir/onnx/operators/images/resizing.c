// Resize and Upsample. Each axis is resampled in turn, by gathers and a weighted sum. Places and
// weights are instructions, which fold to tables only while they are small.
#include "ir/onnx/operators/images/resizing.h"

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
  double scale;
  double start, end; // of the region, from 0 to 1
} resizing;

static irc_value over(irc_onnx_node *n, irc_value x, double divisor) {
  return with_number(n, IRC_OP_DIV, x, divisor);
}

// Where each output lies in the input. The steps are ONNX Runtime's, in f32: their rounding decides
// which pixel is nearest, so that three steps at a scale of 1/3 are 9, not just under it.
static irc_value source_positions(irc_onnx_node *n, const method *m, const resizing *r,
                                  irc_dtype dtype) {
  irc_value x = irc_onnx_positions(n, dtype, r->to, 0, 1);
  double last = (double)r->from - 1;
  double steps = (double)r->to - 1;
  irc_value centres = over(n, plus(n, x, 0.5), r->scale);
  float shortfall = 1 - (float)r->to / ((float)r->scale * (float)r->from);
  switch (m->transformation) {
  case HALF_PIXEL:
    return plus(n, centres, -0.5);
  case HALF_PIXEL_SYMMETRIC:
    return plus(n, centres, (float)r->from / 2 * shortfall - 0.5);
  case PYTORCH_HALF_PIXEL:
    return r->to > 1 ? plus(n, centres, -0.5) : x;
  case ALIGN_CORNERS:
    return r->to > 1 ? over(n, times(n, x, last), steps) : x;
  case ASYMMETRIC:
    return over(n, x, r->scale);
  case TF_HALF_PIXEL:
    return centres;
  case TF_CROP:
    return r->to > 1 ? plus(n, over(n, times(n, times(n, x, r->end - r->start), last), steps),
                            r->start * last)
                     : plus(n, x, (r->start + r->end) * last / 2);
  }
  return IRC_NO_VALUE;
}

static irc_value nearest(irc_onnx_node *n, const method *m, const resizing *r, irc_value position) {
  // A position this close to the middle of two pixels is a tie.
  const double slack = 1e-6;
  irc_value below = unary(n, IRC_OP_FLOOR, position);
  if (m->rounding == PREFER_FLOOR || m->rounding == PREFER_CEIL) {
    double middle = m->rounding == PREFER_FLOOR ? 0.5 + slack : 0.5 - slack;
    irc_value up = with_number(n, IRC_OP_GREATER, subtract(n, position, below), middle);
    return where(n, up, plus(n, below, 1), below);
  }
  bool up = m->rounding == CEIL || (m->rounding == TOWARDS_LARGER_IMAGE && r->scale < 1);
  return up ? unary(n, IRC_OP_CEIL, position) : below;
}

// A gather clamps an index that is too large, but counts a negative one from the end.
static irc_value gather_at(irc_onnx_node *n, irc_value x, const resizing *r, irc_value places) {
  places = cast(n, with_number(n, IRC_OP_MAX, places, 0), IRC_I64);
  return irc_gather(n->b, x, places, r->axis);
}

// Whether each pixel is just said a whole number of times.
static bool repeats_pixels(const method *m, const resizing *r) {
  transformation t = m->transformation;
  bool floors = m->rounding == FLOOR || m->rounding == TOWARDS_LARGER_IMAGE;
  bool rounds = m->rounding == PREFER_FLOOR || m->rounding == PREFER_CEIL;
  bool centred = t == HALF_PIXEL || t == HALF_PIXEL_SYMMETRIC || t == PYTORCH_HALF_PIXEL;
  return r->scale == floor(r->scale) && r->to == (int64_t)r->scale * r->from &&
         (centred ? rounds : floors && (t == ASYMMETRIC || t == TF_HALF_PIXEL));
}

static irc_value resize_nearest(irc_onnx_node *n, irc_value x, const method *m, const resizing *r) {
  return repeats_pixels(m, r)
             ? irc_onnx_repeat_each(n, x, r->axis, r->to / r->from)
             : gather_at(n, x, r, nearest(n, m, r, source_positions(n, m, r, IRC_F32)));
}

irc_value irc_onnx_cubic_weight(irc_onnx_node *n, irc_value d, double a, bool near) {
  if (near) {
    return plus(n, multiply(n, plus(n, times(n, d, a + 2), -(a + 3)), multiply(n, d, d)), 1);
  }
  return times(n, plus(n, multiply(n, plus(n, multiply(n, plus(n, d, -5), d), 8), d), -4), a);
}

static irc_value filter(irc_onnx_node *n, const method *m, irc_value distance) {
  irc_value d = unary(n, IRC_OP_ABS, distance);
  if (m->mode == LINEAR) {
    return with_number(n, IRC_OP_MAX, subtract_from(n, 1, d), 0);
  }
  irc_value far = masked(n, with_number(n, IRC_OP_LESS, d, 2),
                         irc_onnx_cubic_weight(n, d, m->cubic_a, false), 0);
  return where(n, with_number(n, IRC_OP_LESS_EQUAL, d, 1),
               irc_onnx_cubic_weight(n, d, m->cubic_a, true), far);
}

static irc_value is_inside(irc_onnx_node *n, const resizing *r, irc_value position) {
  return binary(n, IRC_OP_EQUAL, position, clamp(n, position, 0, (double)r->from - 1));
}

// Lays weights that end in the outputs' axis along the axis that is resized.
static irc_value along_axis(irc_onnx_node *n, irc_value weights, irc_value x, const resizing *r) {
  for (int axis = r->axis + 1; axis < rank_of(n, x); axis++) {
    weights = unsqueeze(n, weights, rank_of(n, weights));
  }
  return weights;
}

static irc_value resize_filtered(irc_onnx_node *n, irc_value x, const method *m,
                                 const resizing *r) {
  // The filter's width grows by this, to average over all that a smaller image leaves out.
  double stretch = m->antialias ? fmax(1 / r->scale, 1) : 1;
  int64_t reach = (int64_t)ceil((m->mode == LINEAR ? 1 : 2) * stretch);
  bool unrolled = 2 * reach <= MOST_UNROLLED_TAPS;
  int count = unrolled ? 2 * (int)reach : 1;
  irc_value position = source_positions(n, m, r, dtype_of(n, x));
  irc_value below = unary(n, IRC_OP_FLOOR, position);
  irc_value fraction = subtract(n, position, below);
  irc_value places[MOST_UNROLLED_TAPS];
  irc_value weights[MOST_UNROLLED_TAPS];
  irc_value total = IRC_NO_VALUE;
  for (int i = 0; i < count; i++) {
    irc_value tap =
        unrolled ? number_like(n, x, i) : irc_onnx_positions(n, dtype_of(n, x), 2 * reach, 0, 2);
    irc_value offset = plus(n, tap, 1 - (double)reach);
    places[i] = add(n, below, offset);
    weights[i] = filter(n, m, over(n, subtract(n, offset, fraction), stretch));
    weights[i] =
        m->exclude_outside ? masked(n, is_inside(n, r, places[i]), weights[i], 0) : weights[i];
    total = i == 0 ? weights[i] : add(n, total, weights[i]);
  }
  total = unrolled ? total : sum_over(n, total, 0);
  total = masked(n, with_number(n, IRC_OP_NOT_EQUAL, total, 0), total, 1);
  irc_value sum = IRC_NO_VALUE;
  for (int i = 0; i < count; i++) {
    irc_value share =
        m->exclude_outside || stretch != 1 ? divide(n, weights[i], total) : weights[i];
    irc_value term = multiply(n, gather_at(n, x, r, places[i]), along_axis(n, share, x, r));
    sum = i == 0 ? term : add(n, sum, term);
  }
  return unrolled ? sum : sum_over(n, sum, r->axis);
}

static irc_value extrapolate(irc_onnx_node *n, irc_value y, const method *m, const resizing *r) {
  irc_value inside = is_inside(n, r, source_positions(n, m, r, IRC_F32));
  return masked(n, along_axis(n, inside, y, r), y, irc_onnx_float(n, "extrapolation_value", 0));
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
    int model = policy == STRETCH ? i : deciding;
    r->scale = axes[model].from > 0 ? (float)sizes[model] / (float)axes[model].from : 1;
    set_extent(n, r, policy == STRETCH ? sizes[i] : roundf((float)r->from * (float)r->scale));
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
    axes[i] = (resizing){axis, extent_of(n, x, axis), .end = 1};
    if (region != NULL) {
      axes[i].start = region[i];
      axes[i].end = region[list.count + i];
    }
    if (scales != NULL) {
      axes[i].scale = scales[i];
      // In single precision, as the exporter had it: 10 times 0.7 is 7.
      set_extent(n, &axes[i], floorf((float)axes[i].from * (float)scales[i]));
    }
  }
  if (scales == NULL) {
    use_sizes(n, axes, list.count);
  }
  return list.count;
}

static bool keeps_extent(const resizing *r) {
  return r->to == r->from && r->start == 0 && r->end == 1;
}

// An axis at a scale of 1 stays as it is, even under a transformation that would shift it. With
// antialiasing, so does any that keeps its extent.
static bool is_untouched(const method *m, const resizing *r) {
  return (r->scale == 1 || m->antialias) && keeps_extent(r);
}

static irc_value import_resize(irc_onnx_node *n) {
  irc_value x = input(n, 0);
  irc_dtype dtype = dtype_of(n, x);
  method m = read_method(n);
  resizing axes[IRC_MAX_RANK];
  for (int i = 1; i < 3 && n->variant == 0 && (n->opset == 11 || n->opset == 12); i++) {
    REQUIRE(n, has_input(n, i), "input %d is missing", i);
  }
  int count = read_axes(n, x, &m, axes);
  // As in ONNX Runtime and PyTorch, a scale too near 1 to change the shape changes nothing.
  bool changes = false;
  for (int i = 0; i < count; i++) {
    changes = changes || !keeps_extent(&axes[i]);
  }
  if (!changes) {
    return x;
  }
  if (m.mode != NEAREST) {
    x = cast(n, x, dtype == IRC_F64 ? IRC_F64 : IRC_F32);
  }
  for (int i = 0; i < count; i++) {
    const resizing *r = &axes[i];
    if (is_untouched(&m, r)) {
      continue;
    }
    x = r->to == 0          ? slice(n, x, r->axis, 0, 0)
        : m.mode == NEAREST ? resize_nearest(n, x, &m, r)
                            : resize_filtered(n, x, &m, r);
  }
  for (int i = 0; m.transformation == TF_CROP && i < count; i++) {
    x = is_untouched(&m, &axes[i]) ? x : extrapolate(n, x, &m, &axes[i]);
  }
  return cast(n, m.mode == NEAREST || irc_is_float(dtype) ? x : unary(n, IRC_OP_ROUND, x), dtype);
}

static const irc_onnx_operator operators[] = {
    {"Resize", import_resize, .known = "roi, scales, sizes"},
    {"Upsample", import_resize, 1, .label = "resize", .known = "scales"},
};

IRC_ONNX_FAMILY(irc_onnx_resizing, "Resizing", operators);
