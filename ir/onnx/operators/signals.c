// Windows and Fourier transforms. A complex number is a last axis of two.
#include "ir/onnx/node/node.h"

enum { HANN, HAMMING, BLACKMAN };

static irc_value import_window(irc_onnx_node *n) {
  double terms[][3] = {
      [HANN] = {0.5, 0.5}, [HAMMING] = {25.0 / 46, 21.0 / 46}, [BLACKMAN] = {0.42, 0.5, 0.08}};
  if (n->opset >= 29) {
    terms[HAMMING][0] = irc_onnx_float(n, "alpha", 0.54);
    terms[HAMMING][1] = irc_onnx_float(n, "beta", 0.46);
  }
  const double *term = terms[n->variant];
  int64_t size = irc_onnx_known_int(n, 0);
  double period = (double)size - (irc_onnx_int(n, "periodic", 1) != 0 ? 0 : 1);
  irc_dtype dtype = irc_onnx_dtype(n, "output_datatype", IRC_F32);
  irc_type type = {dtype, 1, {size}};
  void *data = irc_onnx_new_elements(n, &type);
  for (int64_t i = 0; i < size; i++) {
    double angle = 2 * M_PI * (double)i / period;
    double height = term[0] - term[1] * cos(angle) + term[2] * cos(2 * angle);
    irc_scalar_store(dtype, data, i, irc_scalar_from_double(dtype, height));
  }
  return constant(n, &type, data);
}

// Exact where the angle is a multiple of a right angle, so that real signals stay real.
static double cosine_of_turns(int64_t numerator, int64_t denominator) {
  numerator %= denominator;
  bool right_angle = 4 * numerator == denominator || 4 * numerator == 3 * denominator;
  return right_angle ? 0 : cos(2 * M_PI * (double)numerator / (double)denominator);
}

// Up to the first length one matrix does the whole transform. A longer one goes in steps, each of
// which takes off a factor: up to the radix, or else a prime up to that length.
enum { LONGEST_DIRECT = 256, LARGEST_RADIX = 32 };

// What a part of a number adds to a part of its product with exp(2 pi i turns / period).
static double rotation(int64_t turns, int64_t period, int64_t from_part, int64_t to_part) {
  // An imaginary part is the real one, a quarter turn on.
  return cosine_of_turns(4 * (turns % period) + (from_part - to_part + 8) * period, 4 * period);
}

// The matrix [point, part, result, part]. `sign` is that of the exponent.
static irc_value fourier_matrix(irc_onnx_node *n, irc_type type, int64_t length, int sign) {
  void *data = irc_onnx_new_elements(n, &type);
  for (int64_t i = 0; i < irc_type_count(&type); i++) {
    int64_t result = i / type.dims[3] % type.dims[2];
    int64_t row = i / type.dims[3] / type.dims[2];
    double factor = rotation(sign * (row / type.dims[1]) * result, length, row % type.dims[1],
                             i % type.dims[3]);
    irc_scalar_store(type.dtype, data, i, irc_scalar_from_double(type.dtype, factor));
  }
  return constant(n, &type, data);
}

// [row, part, column] of exp(2 pi i sign row column / period), or with `chirp` of the column's
// square in place of that product.
static irc_value unit_numbers(irc_onnx_node *n, irc_type type, int64_t period, int sign,
                              bool chirp) {
  void *data = irc_onnx_new_elements(n, &type);
  int64_t columns = type.dims[2];
  for (int64_t i = 0; i < irc_type_count(&type); i++) {
    int64_t turns = sign * (i % columns) * (chirp ? i % columns : i / columns / 2);
    double part = rotation(turns, period, 0, i / columns % 2);
    irc_scalar_store(type.dtype, data, i, irc_scalar_from_double(type.dtype, part));
  }
  return constant(n, &type, data);
}

// Of numbers [..., part, point]. Those of x may be real.
static irc_value complex_product(irc_onnx_node *n, irc_value x, irc_value y) {
  if (extent_of(n, x, -2) == 1) {
    return multiply(n, x, y);
  }
  int axis = rank_of(n, y) - 2;
  irc_value signs = plus(n, times(n, irc_onnx_positions(n, dtype_of(n, y), 2, 0, 2), 2), -1);
  irc_value crossed = multiply(n, irc_onnx_reverse(n, x, rank_of(n, x) - 2),
                               multiply(n, slice(n, y, axis, 1, 1), signs));
  return add(n, multiply(n, x, slice(n, y, axis, 0, 1)), crossed);
}

// Returns 1 if the length has no factor that will do.
static int64_t radix_of(int64_t length) {
  int64_t radix = LARGEST_RADIX;
  while (length % radix != 0) {
    radix--;
  }
  for (int64_t prime = LARGEST_RADIX + 1; radix == 1 && prime <= LONGEST_DIRECT; prime++) {
    radix = length % prime == 0 ? prime : 1;
  }
  return radix;
}

// Stockham's FFT of [batch, part, point]. Between steps, x is [batch, rest, part, done]: for each
// first point, the transform of every rest-th one from there.
static irc_value transform_in_steps(irc_onnx_node *n, irc_value x, int sign) {
  enum { BATCH, FROM, REST, FROM_PART, DONE, TO, TO_PART };
  irc_dtype dtype = dtype_of(n, x);
  int64_t batch = size_of(n, x, 0);
  int64_t length = extent_of(n, x, 2);
  x = irc_onnx_move_axis(n, x, 1, 2);
  for (int64_t done = 1, parts = extent_of(n, x, 2); done < length; parts = 2) {
    int64_t radix = radix_of(length / done);
    x = irc_reshape(n->b, x, IRC_INTS(batch, radix, length / done / radix, parts, done));
    if (done > 1) {
      irc_value twiddles =
          unit_numbers(n, (irc_type){dtype, 3, {radix, 2, done}}, done * radix, sign, false);
      x = complex_product(n, x, unsqueeze(n, twiddles, 1));
    }
    irc_value matrix =
        fourier_matrix(n, (irc_type){dtype, 4, {radix, parts, radix, 2}}, radix, sign);
    x = irc_emit(n->b, IRC_OP_CONTRACT,
                 IRC_OPERANDS(x, irc_transpose(n->b, matrix, IRC_INTS(1, 0, 3, 2))),
                 IRC_ATTRS(irc_ints_attr("lhs", IRC_INTS(BATCH, FROM, REST, FROM_PART, DONE)),
                           irc_ints_attr("rhs", IRC_INTS(FROM_PART, FROM, TO_PART, TO)),
                           irc_ints_attr("result", IRC_INTS(BATCH, REST, TO_PART, TO, DONE))));
    done *= radix;
  }
  return irc_reshape(n->b, x, IRC_INTS(batch, 2, length));
}

// Bluestein's, for any length: a convolution with a chirp, done by transforms of a power of two.
static irc_value transform_by_chirp(irc_onnx_node *n, irc_value x, int sign) {
  int64_t length = extent_of(n, x, 2);
  int64_t padded = 1;
  while (padded < 2 * length - 1) {
    padded *= 2;
  }
  irc_type type = {dtype_of(n, x), 3, {1, 2, length}};
  irc_value chirp = unit_numbers(n, type, 2 * length, sign, true);
  irc_value conjugate = unit_numbers(n, type, 2 * length, -sign, true);
  irc_value mirrored = irc_onnx_reverse(n, slice(n, conjugate, 2, 1, length - 1), 2);
  irc_value filter = add(n, irc_onnx_pad_axis(n, conjugate, 2, 0, padded - length, 0),
                         irc_onnx_pad_axis(n, mirrored, 2, padded - length + 1, 0, 0));
  filter = times(n, transform_in_steps(n, filter, -1), 1 / (double)padded);
  x = irc_onnx_pad_axis(n, complex_product(n, x, chirp), 2, 0, padded - length, 0);
  x = transform_in_steps(n, complex_product(n, transform_in_steps(n, x, -1), filter), 1);
  return complex_product(n, slice(n, x, 2, 0, length), chirp);
}

// From [..., point, part] to [batch, point, part].
static irc_value fast_transform(irc_onnx_node *n, irc_value x, int64_t length, int sign) {
  x = irc_onnx_move_axis(n, merge_axes(n, x, 0, rank_of(n, x) - 2), 1, 2);
  x = irc_onnx_pad_axis(n, x, 2, 0, length - extent_of(n, x, 2), 0);
  int64_t rest = length;
  while (radix_of(rest) > 1) {
    rest /= radix_of(rest);
  }
  x = rest == 1 ? transform_in_steps(n, x, sign) : transform_by_chirp(n, x, sign);
  return irc_onnx_move_axis(n, x, 1, 2);
}

// A one-sided spectrum leaves out the mirror image of its inner points, which so count twice.
static irc_value count_mirror_images(irc_onnx_node *n, irc_value x, int64_t length) {
  irc_value doubled = times(n, irc_onnx_positions(n, IRC_I64, extent_of(n, x, -2), 0, 2), 2);
  irc_value is_inner = cast(n, with_size(n, IRC_OP_REM, doubled, length), IRC_BOOL);
  return multiply(n, x, plus(n, cast(n, is_inner, dtype_of(n, x)), 1));
}

// Transforms x, [..., point, part].
static irc_value transform(irc_onnx_node *n, irc_value x, int64_t length, bool inverse,
                           bool one_sided) {
  irc_type shape = *type_of(n, x);
  int axis = shape.rank - 2;
  int64_t parts = extent_of(n, x, -1);
  REQUIRE(n, parts == 1 || parts == 2, "the last axis should be 1 for real or 2 for complex");
  REQUIRE(n, length > 0 && length <= INT32_MAX, "a transform cannot have %" PRId64 " points",
          length);
  bool to_real = inverse && one_sided;
  int64_t points = irc_min(extent_of(n, x, axis), to_real ? length / 2 + 1 : length);
  int64_t results = shape.dims[axis] = one_sided && !inverse ? length / 2 + 1 : length;
  int64_t result_parts = shape.dims[axis + 1] = to_real ? 1 : 2;
  int sign = inverse ? 1 : -1;
  x = slice(n, x, axis, 0, points);
  x = to_real ? count_mirror_images(n, x, length) : x;
  if (length <= LONGEST_DIRECT) {
    irc_type type = {shape.dtype, 4, {points, parts, results, result_parts}};
    irc_value matrix = merge_axes(n, fourier_matrix(n, type, length, sign), 2, 4);
    x = binary(n, IRC_OP_MATMUL, merge_axes(n, x, axis, shape.rank), merge_axes(n, matrix, 0, 2));
  } else {
    x = slice(n, slice(n, fast_transform(n, x, length, sign), 1, 0, results), 2, 0, result_parts);
  }
  return times(n, irc_reshape(n->b, x, shape.dims, shape.rank), inverse ? 1 / (double)length : 1);
}

static irc_value import_dft(irc_onnx_node *n) {
  irc_value x = irc_onnx_ranked_input(n, 0, 2, IRC_MAX_RANK);
  int axis = n->opset < 20
                 ? axis_of(n, x, 1)
                 : irc_onnx_axis(n, has_input(n, 2) ? irc_onnx_known_int(n, 2) : -2, rank_of(n, x));
  REQUIRE(n, axis < rank_of(n, x) - 1, "the last axis is for complex numbers");
  bool inverse = irc_onnx_int(n, "inverse", 0) != 0;
  bool one_sided = irc_onnx_int(n, "onesided", 0) != 0;
  int64_t length = has_input(n, 1)        ? irc_onnx_known_int(n, 1)
                   : inverse && one_sided ? 2 * (extent_of(n, x, axis) - 1)
                                          : extent_of(n, x, axis);
  x = transform(n, irc_onnx_move_axis(n, x, axis, -2), length, inverse, one_sided);
  return irc_onnx_move_axis(n, x, -2, axis);
}

// The first and the middle bin of a real signal are real. Exporters spell atan2 so that an
// imaginary part of exactly 0 gives a negative one the phase -pi, where PyTorch gives pi. Speech
// synthesisers work in ONNX Runtime because its rounding tips them upwards, unless the length is a
// power of two. This tips them too, by far less than a rounding error.
static irc_value tip_real_bins(irc_onnx_node *n, irc_value spectrum, int64_t length) {
  const double tip = -0x1p-40;
  irc_value doubled = times(n, irc_onnx_positions(n, IRC_I64, extent_of(n, spectrum, 2), 0, 2), 2);
  irc_value is_real = with_number(n, IRC_OP_EQUAL, with_size(n, IRC_OP_REM, doubled, length), 0);
  irc_value is_imaginary = cast(n, irc_onnx_positions(n, IRC_I64, 2, 1, 2), IRC_BOOL);
  return where(n, binary(n, IRC_OP_AND, is_real, is_imaginary),
               times(n, slice(n, spectrum, 3, 0, 1), tip), spectrum);
}

static irc_value import_stft(irc_onnx_node *n) {
  irc_value x = irc_onnx_ranked_input(n, 0, 2, 3);
  x = rank_of(n, x) == 2 ? unsqueeze(n, x, 2) : x;
  int64_t step = irc_onnx_known_int(n, 1);
  int64_t length = has_input(n, 3)   ? irc_onnx_known_int(n, 3)
                   : has_input(n, 2) ? extent_of(n, input(n, 2), 0)
                                     : extent_of(n, x, 1);
  irc_value frames =
      irc_emit(n->b, IRC_OP_WINDOW, IRC_OPERANDS(irc_onnx_move_axis(n, x, 1, 2)),
               IRC_ATTRS(irc_ints_attr("sizes", &length, 1), irc_ints_attr("strides", &step, 1)));
  frames = has_input(n, 2) ? multiply(n, frames, input(n, 2)) : frames;
  irc_value y = transform(n, irc_onnx_move_axis(n, frames, 1, 3), length, false,
                          irc_onnx_int(n, "onesided", 1) != 0);
  return size_of(n, x, 2) == 1 && (length & (length - 1)) != 0 ? tip_real_bins(n, y, length) : y;
}

static double mel_of(double hertz) {
  return 2595 * log10(1 + hertz / 700);
}

static irc_value import_mel_weights(irc_onnx_node *n) {
  int64_t bands = irc_onnx_known_int(n, 0);
  int64_t length = irc_onnx_known_int(n, 1);
  double bins_per_hertz = ((double)length + 1) / irc_onnx_known_number(n, 2);
  double lowest = mel_of(irc_onnx_known_number(n, 3));
  double step = (mel_of(irc_onnx_known_number(n, 4)) - lowest) / ((double)bands + 2);
  irc_type type = {irc_onnx_dtype(n, "output_datatype", IRC_F32), 2, {length / 2 + 1, bands}};
  void *data = irc_onnx_new_elements(n, &type);
  for (int64_t band = 0; type.dims[0] > 0 && band < bands; band++) {
    double corners[3];
    for (int i = 0; i < 3; i++) {
      double hertz = 700 * (pow(10, (lowest + step * (double)(band + i)) / 2595) - 1);
      corners[i] = floor(hertz * bins_per_hertz);
    }
    for (int64_t bin = 0; bin < type.dims[0]; bin++) {
      double offset = (double)bin - corners[1];
      double height =
          offset == 0 ? 1 : 1 - fabs(offset / (corners[offset < 0 ? 0 : 2] - corners[1]));
      irc_scalar_store(type.dtype, data, bin * bands + band,
                       irc_scalar_from_double(type.dtype, fmax(height, 0)));
    }
  }
  return constant(n, &type, data);
}

static const irc_onnx_operator operators[] = {
    {"BlackmanWindow", import_window, BLACKMAN, .known = "size"},
    {"DFT", import_dft, .widen = true, .known = "dft_length, axis"},
    {"HammingWindow", import_window, HAMMING, .known = "size"},
    {"HannWindow", import_window, HANN, .known = "size"},
    {"MelWeightMatrix", import_mel_weights, .known = "all"},
    {"STFT", import_stft, .widen = true, .known = "frame_step, frame_length"},
};

IRC_ONNX_FAMILY(irc_onnx_signals, "Signals", operators);
