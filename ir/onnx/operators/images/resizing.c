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
  int64_t from, to;  // sizes
  double scale;      // NaN if it varies
  irc_value factor;  // the same as an f32, either way
  irc_value is_kept; // whether a run leaves the axis alone, or IRC_NO_VALUE if none does
  double start, end; // of the region, from 0 to 1
} resizing;

static irc_value over(irc_onnx_node *n, irc_value x, double divisor) {
  return with_number(n, IRC_OP_DIV, x, divisor);
}

static irc_value unless_single(irc_onnx_node *n, const resizing *r, irc_value usual,
                               irc_value single) {
  int64_t several = irc_size_choose(sizes_of(n), 1, r->to, 1, 0);
  return irc_varies(several) ? where(n, irc_size_number(n->b, IRC_BOOL, several), usual, single)
         : several           ? usual
                             : single;
}

static irc_value share_of(irc_onnx_node *n, irc_value x, double share) {
  return with_number(n, IRC_OP_MUL, x, share);
}

static irc_value symmetric_shift(irc_onnx_node *n, const resizing *r) {
  irc_value from = size_like(n, r->factor, r->from);
  irc_value exact = multiply(n, r->factor, from);
  irc_value shortfall = subtract_from(n, 1, divide(n, size_like(n, from, r->to), exact));
  return multiply(n, times(n, from, 0.5), shortfall);
}

// Where each output lies in the input. The steps are ONNX Runtime's, in f32: their rounding decides
// which pixel is nearest, so that three steps at a scale of 1/3 are 9, not just under it.
static irc_value transformed(irc_onnx_node *n, const method *m, const resizing *r, irc_value x) {
  irc_value last = size_like(n, x, size_sub(n, r->from, 1));
  irc_value steps = size_like(n, x, size_max(n, size_sub(n, r->to, 1), 1));
  irc_value scale = cast(n, r->factor, dtype_of(n, x));
  irc_value centres = divide(n, plus(n, x, 0.5), scale);
  switch (m->transformation) {
  case HALF_PIXEL:
    return plus(n, centres, -0.5);
  case HALF_PIXEL_SYMMETRIC:
    return add(n, centres, plus(n, cast(n, symmetric_shift(n, r), dtype_of(n, x)), -0.5));
  case PYTORCH_HALF_PIXEL:
    return unless_single(n, r, plus(n, centres, -0.5), x);
  case ALIGN_CORNERS:
    return divide(n, multiply(n, x, last), steps);
  case ASYMMETRIC:
    return divide(n, x, scale);
  case TF_HALF_PIXEL:
    return centres;
  case TF_CROP:
    centres = divide(n, multiply(n, times(n, x, r->end - r->start), last), steps);
    centres = add(n, centres, share_of(n, last, r->start));
    return unless_single(n, r, centres, add(n, x, share_of(n, last, (r->start + r->end) / 2)));
  }
  return IRC_NO_VALUE;
}

static irc_value source_positions(irc_onnx_node *n, const method *m, const resizing *r,
                                  irc_dtype dtype) {
  irc_value x = irc_onnx_positions(n, dtype, r->to, 0, 1);
  irc_value moved = transformed(n, m, r, x);
  return r->is_kept != IRC_NO_VALUE ? where(n, r->is_kept, x, moved) : moved;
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
  if (m->rounding == TOWARDS_LARGER_IMAGE && isnan(r->scale)) {
    irc_value shrinks = with_number(n, IRC_OP_LESS, r->factor, 1);
    return where(n, shrinks, unary(n, IRC_OP_CEIL, position), below);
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
static bool repeats_pixels(irc_onnx_node *n, const method *m, const resizing *r) {
  transformation t = m->transformation;
  bool floors = m->rounding == FLOOR || m->rounding == TOWARDS_LARGER_IMAGE;
  bool rounds = m->rounding == PREFER_FLOOR || m->rounding == PREFER_CEIL;
  bool centred = t == HALF_PIXEL || t == HALF_PIXEL_SYMMETRIC || t == PYTORCH_HALF_PIXEL;
  return r->scale == floor(r->scale) && r->scale <= INT32_MAX &&
         r->to == irc_onnx_product(n, (int64_t)r->scale, r->from) &&
         (centred ? rounds : floors && (t == ASYMMETRIC || t == TF_HALF_PIXEL));
}

static irc_value resize_nearest(irc_onnx_node *n, irc_value x, const method *m, const resizing *r) {
  return repeats_pixels(n, m, r)
             ? irc_onnx_repeat_each(n, x, r->axis, (int64_t)r->scale)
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
  return binary(n, IRC_OP_EQUAL, position, clamp_to_sizes(n, position, 0, size_sub(n, r->from, 1)));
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
  REQUIRE(n, !m->antialias || !isnan(r->scale), "antialiasing needs a scale that does not vary");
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

static void set_scale(irc_onnx_node *n, resizing *r, double scale) {
  r->scale = scale;
  r->factor = irc_number(n->b, IRC_F32, scale);
}

static void read_scale(irc_onnx_node *n, resizing *r, int index, int count) {
  if (n->opset >= 9) {
    int position = n->opset >= 11 && n->variant == 0 ? 2 : 1;
    irc_value scales = input(n, position);
    REQUIRE(n, count_of(n, scales) == count, "'%s' should have %d numbers, but is %s",
            n->proto->inputs.items[position], count, type_text(n, scales).text);
    if (irc_onnx_find_number(n, scales, index, IRC_ONNX_FREEZE, &r->scale)) {
      REQUIRE(n, !isnan(r->scale), "a scale is not a number");
      set_scale(n, r, r->scale);
    } else {
      r->scale = NAN;
      r->factor = cast(n, irc_onnx_element(n, scales, index), IRC_F32);
    }
  } else if (n->opset < 7 && count == 4) {
    set_scale(n, r,
              index < 2 ? 1 : irc_onnx_float(n, index == 2 ? "height_scale" : "width_scale", 0));
  } else {
    const irc_proto_attribute *list = irc_onnx_required(n, "scales");
    REQUIRE(n, list->floats.count == count, "'scales' should have %d numbers", count);
    set_scale(n, r, list->floats.items[index]);
  }
}

static int64_t checked_extent(irc_onnx_node *n, const resizing *r, double extent) {
  REQUIRE(n, extent >= 0 && extent <= INT32_MAX && (r->from != 0 || extent == 0),
          "axis %d cannot be resized from %s to %g", r->axis,
          irc_size_name(sizes_of(n), r->from).text, extent);
  return (int64_t)extent;
}

// In single precision, as the exporter had it: 10 times 0.7 is 7.
static float scaled(int64_t extent, double scale) {
  return floorf((float)extent * (float)scale);
}

// A formula for the result's extent, if a fraction gives it for every extent of the input.
static bool find_fraction(irc_onnx_node *n, resizing *r) {
  enum { MOST_DENOMINATOR = 4096, MOST_CHECKED = 1 << 24 };
  irc_sizes *s = sizes_of(n);
  int64_t below = 1;
  while (below < MOST_DENOMINATOR &&
         (float)(round(r->scale * (double)below) / (double)below) != (float)r->scale) {
    below++;
  }
  int64_t above = (int64_t)round(r->scale * (double)below);
  int64_t step = irc_size_divisor(s, r->from);
  int64_t high = irc_size_high(s, r->from);
  bool holds = high / step <= MOST_CHECKED;
  for (int64_t from = irc_max(irc_size_low(s, r->from), 0) / step * step; holds && from <= high;
       from += step) {
    holds = (int64_t)scaled(from, r->scale) == from * above / below;
  }
  r->to = size_div(n, irc_onnx_product(n, r->from, above), below);
  return holds;
}

static void use_scale(irc_onnx_node *n, resizing *r) {
  int64_t highest = IRC_ONNX_UNBOUNDED;
  if (!isnan(r->scale)) {
    r->to = highest = checked_extent(n, r, scaled(irc_size_high(sizes_of(n), r->from), r->scale));
    if (r->scale == 1 && irc_varies(r->from)) {
      r->to = r->from;
    }
    if (!irc_varies(r->from) || r->scale == 1 || find_fraction(n, r)) {
      return;
    }
  }
  irc_value extent = cast(n, with_size(n, IRC_OP_MUL, r->factor, r->from), IRC_I64);
  r->to = irc_onnx_new_extent(n, extent, highest, r->axis);
}

static void keep_aspect(irc_onnx_node *n, resizing *axes, int count, bool not_larger) {
  int deciding = 0;
  for (int i = 0; i < count; i++) {
    REQUIRE(n, !irc_varies(axes[i].from) && !irc_varies(axes[i].to),
            "'keep_aspect_ratio_policy' needs sizes that do not vary");
    bool smaller = (double)axes[i].to * (double)axes[deciding].from <
                   (double)axes[deciding].to * (double)axes[i].from;
    deciding = smaller == not_larger ? i : deciding;
  }
  double scale = axes[deciding].scale;
  for (int i = 0; i < count; i++) {
    set_scale(n, &axes[i], scale);
    axes[i].to = checked_extent(n, &axes[i], roundf((float)axes[i].from * (float)scale));
  }
}

static void use_sizes(irc_onnx_node *n, resizing *axes, int count) {
  enum { STRETCH, NOT_LARGER, NOT_SMALLER };
  int policy = irc_onnx_choice(n, "keep_aspect_ratio_policy", "stretch not_larger not_smaller");
  irc_ints sizes = irc_onnx_shape_input(n, 3, IRC_ONNX_FREEZE);
  REQUIRE(n, sizes.count == count, "'sizes' should have %d numbers, but has %d", count,
          sizes.count);
  for (int i = 0; i < count; i++) {
    resizing *r = &axes[i];
    int64_t ratio = 0;
    r->to =
        irc_varies(sizes.items[i]) ? sizes.items[i] : checked_extent(n, r, (double)sizes.items[i]);
    if (!irc_varies(r->from) && !irc_varies(r->to)) {
      set_scale(n, r, r->from > 0 ? (float)r->to / (float)r->from : 1);
    } else if (irc_size_quotient(sizes_of(n), r->to, r->from, &ratio) && !irc_varies(ratio)) {
      set_scale(n, r, (double)ratio);
    } else {
      r->scale = NAN;
      r->factor = with_size(n, IRC_OP_DIV, irc_size_number(n->b, IRC_F32, r->to), r->from);
    }
  }
  if (policy != STRETCH && count > 0) {
    keep_aspect(n, axes, count, policy == NOT_LARGER);
  }
}

// Returns the number of axes.
static int read_axes(irc_onnx_node *n, irc_value x, const method *m, resizing *axes) {
  irc_ints list = irc_onnx_axes_or_all(n, irc_onnx_ints(n, "axes"), rank_of(n, x));
  bool cropped = m->transformation == TF_CROP && is_given(n, 1);
  const double *region = cropped ? known_numbers(n, 1, 2 * list.count) : NULL;
  for (int i = 0; i < list.count; i++) {
    int axis = (int)list.items[i];
    axes[i] = (resizing){axis, size_of(n, x, axis), .is_kept = IRC_NO_VALUE, .end = 1};
    if (region != NULL) {
      axes[i].start = region[i];
      axes[i].end = region[list.count + i];
    }
    if (!is_given(n, 3)) {
      read_scale(n, &axes[i], i, list.count);
      use_scale(n, &axes[i]);
    }
  }
  if (is_given(n, 3)) {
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

// The rules for leaving an axis alone, where only a run can tell whether they apply.
static void find_kept_axes(irc_onnx_node *n, const method *m, resizing *axes, int count) {
  int64_t changes[IRC_MAX_RANK];
  int64_t any = 0;
  for (int i = 0; i < count; i++) {
    int64_t growth = size_sub(n, axes[i].to, axes[i].from);
    bool cropped = axes[i].start != 0 || axes[i].end != 1;
    changes[i] = cropped ? 1 : size_max(n, growth, size_sub(n, 0, growth));
    any = size_max(n, any, changes[i]);
  }
  for (int i = 0; i < count; i++) {
    resizing *r = &axes[i];
    int64_t change = m->antialias ? changes[i] : any;
    if (irc_size_low(sizes_of(n), change) <= 0) {
      r->is_kept = with_number(n, IRC_OP_EQUAL, irc_size_value(n->b, change), 0);
    }
    if (isnan(r->scale) && r->start == 0 && r->end == 1) {
      irc_value is_unit = with_number(n, IRC_OP_EQUAL, r->factor, 1);
      r->is_kept = r->is_kept != IRC_NO_VALUE ? binary(n, IRC_OP_OR, r->is_kept, is_unit) : is_unit;
    }
  }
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
  find_kept_axes(n, &m, axes, count);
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
    {"Resize", import_resize, .known = "roi",
     .note = "antialiasing and `keep_aspect_ratio_policy` need scales that do not vary"},
    {"Upsample", import_resize, 1, .label = "resize"},
};

IRC_ONNX_FAMILY(irc_onnx_resizing, "Resizing", operators);
