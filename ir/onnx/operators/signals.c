// Windows and Fourier transforms. A complex number is a last axis of two.
#include "ir/onnx/node.h"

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

// Transforms x, [..., point, part], as a product with one matrix.
static irc_value transform(irc_onnx_node *n, irc_value x, int64_t length, bool inverse,
                           bool one_sided) {
  int rank = rank_of(n, x);
  int64_t parts = extent_of(n, x, -1);
  REQUIRE(n, parts == 1 || parts == 2, "the last axis should be 1 for real or 2 for complex");
  REQUIRE(n, length > 0 && length <= INT32_MAX, "a transform cannot have %" PRId64 " points",
          length);
  bool to_real = inverse && one_sided;
  int64_t points = irc_min(extent_of(n, x, -2), to_real ? length / 2 + 1 : length);
  int64_t results = one_sided && !inverse ? length / 2 + 1 : length;
  irc_type type = {dtype_of(n, x), 4, {points, parts, results, to_real ? 1 : 2}};
  void *data = irc_onnx_new_elements(n, &type);
  for (int64_t i = 0; i < irc_type_count(&type); i++) {
    int64_t to_part = i % type.dims[3];
    int64_t result = i / type.dims[3] % results;
    int64_t from_part = i / type.dims[3] / results % parts;
    int64_t point = i / type.dims[3] / results / parts;
    // An imaginary part is the real one, a quarter turn on.
    int64_t turns = 4 * (point * result % length) * (inverse ? 1 : -1);
    double factor = cosine_of_turns(turns + (from_part - to_part + 8) * length, 4 * length);
    // A one-sided spectrum leaves out the mirror image of its inner points.
    factor *= to_real && point != 0 && 2 * point != length ? 2 : 1;
    factor /= inverse ? (double)length : 1;
    irc_scalar_store(type.dtype, data, i, irc_scalar_from_double(type.dtype, factor));
  }
  irc_value matrix = constant(n, &type, data);
  x = merge_axes(n, slice(n, x, rank - 2, 0, points), rank - 2, rank);
  x = binary(n, IRC_OP_MATMUL, x, merge_axes(n, merge_axes(n, matrix, 2, 4), 0, 2));
  return irc_onnx_regroup(n, x, rank - 2, 1, type.dims + 2, 2);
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
  return transform(n, irc_onnx_move_axis(n, frames, 1, 3), length, false,
                   irc_onnx_int(n, "onesided", 1) != 0);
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
    {"DFT", import_dft, .widen = true, .known = "dft_length, axis",
     .note = "a matrix product, not an FFT"},
    {"HammingWindow", import_window, HAMMING, .known = "size"},
    {"HannWindow", import_window, HANN, .known = "size"},
    {"MelWeightMatrix", import_mel_weights, .known = "all"},
    {"STFT", import_stft, .widen = true, .known = "frame_step, frame_length",
     .note = "a matrix product, not an FFT"},
};

IRC_ONNX_FAMILY(irc_onnx_signals, "Signals", operators);
