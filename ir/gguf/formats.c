// Each format is a row of a table, which says where in a block its codes and scales lie.
#include "ir/gguf/formats.h"

#include "runtime/base/text.h"

// Some bits of each of a block's integers. Every `run` bytes from `byte` on hold several runs of
// `run` fields: the first in their lowest bits, the next in the bits above, and so on. The plane is
// run number `first` and, unless `step` is 0 and all follow, those at that interval after it.
typedef struct {
  int byte, bits, run;
  int first, step;
} plane;

typedef struct {
  plane low, high; // either may have no bits
  int zero;
  bool is_signed;
} integers;

// An element is (code - zero) * scale + offset. The f16 at `scale_byte` is the scale, or multiplies
// the `scales` of the block's groups. Likewise the one at `offset_byte`, unless that is 0, is the
// offset, or multiplies the `minimums`, which are subtracted.
typedef struct irc_gguf_coding {
  integers codes;
  int group; // elements with one scale
  int scale_byte, offset_byte;
  integers scales, minimums;
  bool non_linear; // a code picks one of `levels`
} coding;

static const int8_t levels[16] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                  1,    13,   25,  38,  53,  69,  89,  113};

// clang-format off
// Q4_K and Q5_K share these twelve bytes.
#define SIX_BIT_SCALES {{4, 4, 4, 0, 4}, {4, 2, 4, 2, 1}}, {{4, 4, 4, 2, 3}, {8, 2, 4, 2, 1}}
#define CODED(name, elements, bytes, ...) {name, elements, bytes, IRC_U8, &(const coding){__VA_ARGS__}}

// By ggml's number. A row with only a name is not supported.
static const irc_gguf_format formats[] = {
    [0]  = {"F32",  1, 4, IRC_F32},
    [1]  = {"F16",  1, 2, IRC_F16},
    [30] = {"BF16", 1, 2, IRC_BF16},
    [2]  = CODED("Q4_0",    32,  18, {{2, 4, 16}, {0}, 8},             32, 0,   0),
    [3]  = CODED("Q4_1",    32,  20, {{4, 4, 16}},                     32, 0,   2),
    [6]  = CODED("Q5_0",    32,  22, {{6, 4, 16}, {2, 1, 1}, 16},      32, 0,   0),
    [7]  = CODED("Q5_1",    32,  24, {{8, 4, 16}, {4, 1, 1}},          32, 0,   2),
    [8]  = CODED("Q8_0",    32,  34, {{2, 8, 1}, .is_signed = true},   32, 0,   0),
    [10] = CODED("Q2_K",   256,  84, {{16, 2, 32}},                    16, 80,  82, {{0, 4, 16, 0, 1}}, {{0, 4, 16, 1, 1}}),
    [11] = CODED("Q3_K",   256, 110, {{32, 2, 32}, {0, 1, 32}, 4},     16, 108, 0,  {{96, 4, 8}, {104, 2, 4}, 32}),
    [12] = CODED("Q4_K",   256, 144, {{16, 4, 32}},                    32, 0,   2,  SIX_BIT_SCALES),
    [13] = CODED("Q5_K",   256, 176, {{48, 4, 32}, {16, 1, 32}},       32, 0,   2,  SIX_BIT_SCALES),
    [14] = CODED("Q6_K",   256, 210, {{0, 4, 64}, {128, 2, 32}, 32},   16, 208, 0,  {{192, 8, 1}, .is_signed = true}),
    [20] = CODED("IQ4_NL",  32,  18, {{2, 4, 16}},                     32, 0,   0,  .non_linear = true),
    [23] = CODED("IQ4_XS", 256, 136, {{8, 4, 16}},                     32, 0,   0,  {{4, 4, 1}, {2, 2, 1}, 32}, .non_linear = true),
    [9] = {"Q8_1"}, [15] = {"Q8_K"}, {"IQ2_XXS"}, {"IQ2_XS"}, {"IQ3_XXS"}, {"IQ1_S"},
    [21] = {"IQ3_S"}, {"IQ2_S"}, [24] = {"I8"}, {"I16"}, {"I32"}, {"I64"}, {"F64"}, {"IQ1_M"},
    [34] = {"TQ1_0"}, {"TQ2_0"}, [39] = {"MXFP4"}, {"NVFP4"}, {"Q1_0"}, {"Q2_0"},
};
// clang-format on

const irc_gguf_format *irc_gguf_format_of(uint32_t number) {
  return number < IRC_COUNT(formats) && formats[number].bytes > 0 ? &formats[number] : NULL;
}

static bool refuse_format(const irc_gguf_tensor *tensor, irc_diag *diag) {
  irc_text text = {0};
  if (tensor->format < IRC_COUNT(formats) && formats[tensor->format].name != NULL) {
    irc_text_format(&text, "the type %s, which is not supported", formats[tensor->format].name);
  } else {
    irc_text_format(&text, "the unknown type %u", tensor->format);
  }
  for (uint32_t i = 0; i < IRC_COUNT(formats); i++) {
    if (irc_gguf_format_of(i) != NULL) {
      irc_text_format(&text, "%s %s", i == 0 ? "; irc reads" : ",", formats[i].name);
    }
  }
  irc_fail(diag, IRC_BAD_INPUT, "tensor '%.200s' has %s", tensor->name, text.data);
  irc_text_free(&text);
  return false;
}

bool irc_gguf_contents(const irc_gguf_tensor *tensor, irc_dtype dtype, irc_tensor *contents,
                       irc_diag *diag) {
  const irc_gguf_format *format = irc_gguf_format_of(tensor->format);
  if (format == NULL) {
    return refuse_format(tensor, diag);
  }
  irc_type type = tensor->shape;
  type.dtype = format->dtype;
  if (format->coding != NULL) {
    type.dtype = dtype == IRC_F16 ? IRC_F16 : IRC_U8;
    type.dims[type.rank - 1] /= format->elements;
    type.dims[type.rank++] = format->bytes / irc_dtype_size(type.dtype);
  }
  *contents = (irc_tensor){type, tensor->data};
  return true;
}

void irc_gguf_note_use(irc_module *module, const irc_gguf_tensor *tensor) {
  bool blocks = formats[tensor->format].coding != NULL || module->gguf == IRC_LOADS_GGUF_BLOCKS;
  module->gguf = blocks ? IRC_LOADS_GGUF_BLOCKS : IRC_LOADS_GGUF_FLOATS;
}

typedef struct {
  irc_builder *b;
  const char *name;
  irc_value bytes, halves;
  int64_t rows, blocks; // in a row
} decoder;

static irc_value named(const decoder *d, irc_value value, const char *part) {
  irc_text name = {0};
  irc_text_format(&name, "%s.%s", d->name, part);
  irc_set_name(d->b, value, name.data);
  irc_text_free(&name);
  return value;
}

// Gives [rows, blocks * count]. Unpacking comes first, so that no pass copies a slice of the file.
static irc_value read_plane(const decoder *d, plane p, bool is_signed, int64_t count) {
  irc_builder *b = d->b;
  int64_t per_byte = 8 / p.bits;
  int64_t step = p.step != 0 ? p.step : 1;
  int64_t end_run = p.first + ((count / p.run - 1) * step) + 1;
  int64_t groups = irc_ceil_div(end_run, per_byte);
  irc_value x =
      irc_emit(b, IRC_OP_UNPACK, &d->bytes, 1,
               IRC_ATTRS(irc_int_attr("bits", p.bits), irc_int_attr("signed", is_signed)));
  x = irc_slice_axis(b, x, -1, p.byte * per_byte, (p.byte + (groups * p.run)) * per_byte, 1);
  if (p.run > 1) {
    x = irc_reshape(b, x, IRC_INTS(d->rows, d->blocks * groups, p.run, per_byte));
    x = irc_transpose(b, x, IRC_INTS(0, 1, 3, 2));
  }
  if (p.step != 0) {
    x = irc_reshape(b, x, IRC_INTS(d->rows, d->blocks, groups * per_byte, p.run));
    x = irc_slice_axis(b, x, 2, p.first, end_run, p.step);
  }
  return irc_reshape(b, x, IRC_INTS(d->rows, d->blocks * count));
}

static irc_value read_integers(const decoder *d, const integers *where, int64_t count) {
  irc_value low = read_plane(d, where->low, where->is_signed, count);
  if (where->high.bits == 0) {
    return low;
  }
  irc_value high = read_plane(d, where->high, false, count);
  return irc_binary(d->b, IRC_OP_OR, low,
                    irc_binary_number(d->b, IRC_OP_SHIFT_LEFT, high, where->low.bits));
}

static irc_value read_half(const decoder *d, int byte) {
  irc_value x = irc_slice_axis(d->b, d->halves, -1, byte / 2, (byte / 2) + 1, 1);
  return irc_cast(d->b, irc_reshape(d->b, x, IRC_INTS(d->rows, d->blocks)), IRC_F32);
}

// `offsets` may be IRC_NO_VALUE.
static irc_value dequantize(irc_builder *b, irc_value codes, irc_value scales, int zero,
                            irc_value offsets, int64_t block) {
  irc_value operands[] = {codes, scales, IRC_NO_VALUE, offsets};
  int count = offsets != IRC_NO_VALUE ? 4 : zero != 0 ? 3 : 2;
  if (count > 2) {
    operands[2] = irc_number(b, irc_type_of(b, codes)->dtype, zero);
  }
  return irc_emit(b, IRC_OP_DEQUANTIZE, operands, count,
                  IRC_ATTRS(irc_int_attr("axis", 1), irc_int_attr("block", block)));
}

// A number for each group: the block's f16, times the group's integer if it has one.
static irc_value read_factors(const decoder *d, int byte, const integers *where, int64_t groups) {
  irc_value half = read_half(d, byte);
  if (where->low.bits == 0) {
    return half;
  }
  return dequantize(d->b, read_integers(d, where, groups), half, where->zero, IRC_NO_VALUE, groups);
}

static irc_value decode_blocks(const decoder *d, const irc_gguf_format *format) {
  irc_builder *b = d->b;
  const coding *c = format->coding;
  int64_t groups = format->elements / c->group;
  irc_value codes = read_integers(d, &c->codes, format->elements);
  if (c->non_linear) {
    irc_value table = irc_const(b, &(irc_tensor){{IRC_I8, 1, {IRC_COUNT(levels)}}, levels});
    codes = irc_gather(b, named(d, table, "levels"), codes, 0);
  }
  named(d, codes, "codes");
  irc_value scales = named(d, read_factors(d, c->scale_byte, &c->scales, groups), "scales");
  irc_value offsets = IRC_NO_VALUE;
  if (c->offset_byte != 0) {
    offsets = read_factors(d, c->offset_byte, &c->minimums, groups);
    offsets = c->minimums.low.bits != 0 ? irc_unary(b, IRC_OP_NEG, offsets) : offsets;
    named(d, offsets, "offsets");
  }
  return dequantize(b, codes, scales, c->codes.zero, offsets, c->group);
}

static irc_value load(irc_builder *b, const irc_gguf_tensor *tensor, irc_dtype dtype) {
  irc_tensor contents;
  return irc_gguf_contents(tensor, dtype, &contents, b->diag)
             ? irc_load(b, &contents, tensor->file, tensor->name)
             : IRC_NO_VALUE;
}

irc_value irc_gguf_decode(irc_builder *b, const irc_gguf_tensor *tensor) {
  const irc_gguf_format *format = irc_gguf_format_of(tensor->format);
  const irc_type *shape = &tensor->shape;
  decoder d = {b, tensor->name, load(b, tensor, IRC_U8)};
  if (format == NULL) {
    return IRC_NO_VALUE;
  }
  irc_gguf_note_use(b->module, tensor);
  named(&d, d.bytes, format->name);
  irc_value values = IRC_NO_VALUE;
  if (format->coding == NULL) {
    values = irc_cast(b, d.bytes, IRC_F32);
  } else {
    d.halves = named(&d, load(b, tensor, IRC_F16), "halves");
    d.blocks = shape->dims[shape->rank - 1] / format->elements;
    d.rows = irc_type_count(shape) / irc_max(shape->dims[shape->rank - 1], 1);
    values = irc_reshape(b, decode_blocks(&d, format), shape->dims, shape->rank);
  }
  irc_set_name(b, values, tensor->name);
  return values;
}
