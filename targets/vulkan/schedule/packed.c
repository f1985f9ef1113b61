// Packing quantised weights for a device, and decoding them in registers.
#include "targets/vulkan/schedule/packed.h"

#include "targets/kernel/lower_value.h"
#include "targets/vulkan/schedule/panel.h"

#include <math.h>

enum { EACH_BYTE = 0x01010101, EACH_HALF = 0x00010001 };
enum { F32_FRACTION_BITS = 23, F32_BIAS = 127, HALF_1024 = 0x6400 };

static bool swaps_middle(const irc_packed *packed) {
  return packed->compact.swap_middle;
}

static int64_t units_in_run(const irc_kernel *kernel, const irc_packed *packed) {
  return irc_ceil_div(kernel->axes[packed->inner].extent, packed->compact.unit);
}

static int integer_op(irc_kernel *kernel, irc_op op, int x, int64_t constant) {
  return irc_lower_binary(kernel, op, x, irc_lower_number(kernel, IRC_I32, (double)constant));
}

// The element at `place` among the `count` of a run, for the point's own line.
static int load_in_run(irc_kernel *kernel, const irc_packed *packed, int buffer, irc_index place,
                       int64_t count) {
  irc_indices *pool = &kernel->indices;
  irc_index lane =
      irc_index_mod(pool, irc_kernel_flat_index(kernel, packed->columns), IRC_PACKED_LINES);
  place = irc_index_add(pool, place, packed->run, count);
  return irc_node_load(kernel, buffer, irc_index_add(pool, lane, place, IRC_PACKED_LINES),
                       IRC_NO_NODE);
}

// What is stored for one element, as an i32.
static int stored_field(irc_kernel *kernel, const irc_packed *packed) {
  const irc_compact *c = &packed->compact;
  irc_indices *pool = &kernel->indices;
  irc_index depth = irc_kernel_flat_index(kernel, irc_axis_bit(packed->inner));
  irc_index four = irc_index_div(pool, irc_index_mod(pool, depth, c->unit), 4);
  irc_index odd = irc_index_mod(pool, depth, 2);
  irc_index pair = irc_index_div(pool, irc_index_mod(pool, depth, 4), 2);
  irc_index byte =
      swaps_middle(packed) ? irc_index_add(pool, pair, odd, 2) : irc_index_mod(pool, depth, 4);
  int field = IRC_NO_NODE;
  for (int size = 8, below = 0; size > 0; below += c->bits & size, size /= 2) {
    if (!(c->bits & size)) {
      continue;
    }
    irc_index word =
        irc_index_affine(pool, irc_index_div(pool, four, 8 / size), 1, c->unit * below / 32);
    word = irc_index_add(pool, word, irc_index_div(pool, depth, c->unit), irc_unit_words(c));
    int part = load_in_run(kernel, packed, c->codes, word,
                           units_in_run(kernel, packed) * irc_unit_words(c));
    irc_index shift = irc_index_add(pool, irc_index_affine(pool, byte, 8, 0),
                                    irc_index_mod(pool, four, 8 / size), size);
    part =
        irc_lower_binary(kernel, IRC_OP_SHIFT_RIGHT, part, irc_node_index(kernel, IRC_I32, shift));
    part = integer_op(kernel, IRC_OP_AND, part, (1 << size) - 1);
    field = field == IRC_NO_NODE
                ? part
                : irc_lower_binary(kernel, IRC_OP_OR, field,
                                   integer_op(kernel, IRC_OP_MUL, part, 1 << below));
  }
  return field;
}

static int packed_codes(irc_kernel *kernel, const irc_packed *packed) {
  const irc_compact *c = &packed->compact;
  irc_node codes = *irc_kernel_node(kernel, c->factor.codes);
  int field = stored_field(kernel, packed);
  if (!c->has_table) {
    return irc_lower_cast(kernel, integer_op(kernel, IRC_OP_ADD, field, c->bias), codes.dtype);
  }
  irc_indices *pool = &kernel->indices;
  irc_sum sum = irc_index_sum(pool, codes.index);
  int64_t entries = pool->atoms.items[sum.terms[0].atom].amount;
  int position = irc_node_position(kernel, field, entries, 1);
  irc_index place = irc_index_node(pool, position, entries, irc_node_axes(kernel, position));
  return irc_node_load(kernel, codes.buffer, irc_index_affine(pool, place, 1, sum.constant),
                       IRC_NO_NODE);
}

static int64_t plane_length(const irc_kernel *kernel, const irc_packed *packed, int plane) {
  return irc_ceil_div(kernel->axes[packed->inner].extent, packed->compact.planes[plane].block);
}

// Makes the factor's nodes read the packed buffers.
static void redirect(irc_kernel *kernel, irc_packed *packed) {
  irc_compact *c = &packed->compact;
  irc_indices *pool = &kernel->indices;
  irc_axes outer = c->packing.outer_depth;
  irc_index panel = irc_index_add(
      pool, irc_index_div(pool, irc_kernel_flat_index(kernel, packed->columns), IRC_PACKED_LINES),
      irc_kernel_flat_index(kernel, c->packing.batch),
      irc_ceil_div(irc_kernel_points(kernel, packed->columns), IRC_PACKED_LINES));
  packed->run = irc_index_add(pool, irc_kernel_flat_index(kernel, outer), panel,
                              irc_kernel_points(kernel, outer));
  irc_replacement changes[IRC_MOST_PLANES + 1] = {{c->factor.codes, packed_codes(kernel, packed)}};
  irc_index depth = irc_kernel_flat_index(kernel, irc_axis_bit(packed->inner));
  for (int i = 0; i < c->plane_count; i++) {
    irc_plane *plane = &c->planes[i];
    int load = load_in_run(kernel, packed, plane->buffer, irc_index_div(pool, depth, plane->block),
                           plane_length(kernel, packed, i));
    changes[i + 1] = (irc_replacement){plane->node, load};
    plane->node = load;
  }
  int *nodes[] = {&packed->node, &c->factor.codes, &c->factor.zero, &c->factor.scale,
                  &c->factor.offset};
  for (int i = 0; i < IRC_COUNT(nodes); i++) {
    *nodes[i] = irc_kernel_replace(kernel, *nodes[i], changes, c->plane_count + 1);
  }
}

bool irc_pack_compact(const irc_gpu_job *job, int node, irc_axes own, bool wants_sums,
                      irc_packed *packed) {
  irc_kernel *kernel = job->kernel;
  irc_axes depth = irc_kernel_axes(kernel, true);
  *packed = (irc_packed){node, .columns = own, .inner = irc_last_axis(depth)};
  irc_compact *c = &packed->compact;
  if (own == 0 || !irc_compact_describe(kernel, node, c)) {
    return false;
  }
  // Whatever the epilogue makes of the columns, the packing sees them as one axis.
  irc_kernel *alone = irc_kernel_isolate(kernel, node, &packed->columns);
  irc_compact joined;
  bool done =
      irc_compact_describe(alone, alone->result, &joined) && joined.plane_count == c->plane_count;
  c->packing = joined.packing = (irc_packing){
      irc_node_axes(kernel, node) & ~depth & ~packed->columns, depth & ~irc_axis_bit(packed->inner),
      packed->inner, irc_last_axis(packed->columns), IRC_PACKED_LINES};
  c->swap_middle = joined.swap_middle = irc_kernel_node(kernel, node)->dtype == IRC_F32;
  c->wants_sums = joined.wants_sums = wants_sums;
  done = done && irc_compact_pack(job->plan, alone, &joined);
  for (int i = kernel->buffers.count; done && i < alone->buffers.count; i++) {
    irc_kernel_add_buffer(kernel, alone->buffers.items[i]);
  }
  irc_kernel_free(alone);
  if (!done) {
    return false;
  }
  c->codes = joined.codes;
  c->sums = joined.sums;
  for (int i = 0; i < c->plane_count; i++) {
    c->planes[i].buffer = joined.planes[i].buffer;
    c->planes[i].block = joined.planes[i].block;
  }
  packed->block = irc_factor_block(kernel, &c->factor, packed->inner);
  redirect(kernel, packed);
  return true;
}

const irc_packed *irc_find_packed(const irc_gpu_job *job, int node, irc_axes lines, int span) {
  const irc_kernel *kernel = job->kernel;
  for (const irc_packed *p = job->packed; p != NULL && p < job->packed + job->packed_count; p++) {
    int64_t length = kernel->axes[p->inner].extent;
    bool aligned = lines == p->columns ||
                   (irc_last_axis(lines) == irc_last_axis(p->columns) && !(p->columns & ~lines) &&
                    irc_kernel_points(kernel, p->columns) % IRC_PACKED_LINES == 0);
    bool integers = irc_kernel_node(kernel, node)->dtype == IRC_I32;
    if (p->node == node && aligned && length % span == 0 &&
        (p->block % span == 0 || p->block >= length) && !(integers && p->compact.has_table)) {
      return p;
    }
  }
  return NULL;
}

// The words that hold a span's fields of one size. A short span may use only part of its one.
static int field_words(const irc_compact *c, int size, int span) {
  return c->bits & size ? (int)irc_max(1, span * size / 32) : 0;
}

static int code_words(const irc_compact *c, int span) {
  int count = 0;
  for (int size = 8; size > 0; size /= 2) {
    count += field_words(c, size, span);
  }
  return count;
}

int irc_packed_accesses(const irc_packed *packed, int span) {
  return code_words(&packed->compact, span) + packed->compact.plane_count;
}

double irc_packed_registers(const irc_gpu_job *job, const irc_packed *packed, int span) {
  const irc_compact *c = &packed->compact;
  int count = IRC_PACKED_LINES * code_words(c, span);
  for (int i = 0; i < c->plane_count; i++) {
    count += irc_dtype_size(irc_kernel_node(job->kernel, c->planes[i].node)->dtype);
  }
  return count;
}

irc_packed_reader irc_packed_open(const irc_shader *shader, const irc_packed *packed, int span) {
  irc_loops *b = shader->b;
  irc_packed_reader reader = {packed, span};
  if (packed != NULL && packed->compact.has_table) {
    reader.table = irc_loop_array(b, IRC_LOOP_SHARED, IRC_F32, IRC_TABLE_ENTRIES);
    irc_loop_if(b, irc_loop_below(b, shader->thread, 1));
    for (int i = 0; i < IRC_TABLE_ENTRIES; i++) {
      irc_loop_store(b, reader.table, irc_loop_int(b, i),
                     irc_loop_number(b, IRC_F32, packed->compact.table[i]), IRC_NO_REG);
    }
    irc_loop_end(b);
    irc_loop_barrier(b);
  }
  return reader;
}

// The four lines' elements at `place` + `extra` among the `count` of the point's run.
static irc_reg load_lines(const irc_packed *packed, const irc_point *point, int buffer,
                          irc_reg place, int64_t extra, int64_t count) {
  irc_loops *b = point->b;
  place = irc_loop_scaled(b, place, irc_body_index(point, packed->run), count);
  irc_reg offset =
      irc_loop_plus(b, irc_loop_times(b, place, IRC_PACKED_LINES), extra * IRC_PACKED_LINES);
  return irc_loop_load(b, irc_body_buffer(point, buffer), offset, IRC_PACKED_LINES, point->mask);
}

void irc_packed_fetch(const irc_packed_reader *reader, const irc_point *point, irc_reg *fetched) {
  irc_loops *b = point->b;
  const irc_packed *packed = reader->packed;
  const irc_compact *c = &packed->compact;
  irc_reg depth = point->at[packed->inner];
  int unit_words = irc_unit_words(c);
  irc_reg first = irc_loop_times(b, irc_loop_quotient(b, depth, c->unit), unit_words);
  for (int size = 8, below = 0; size > 0; below += c->bits & size, size /= 2) {
    int in_unit = c->unit * size / 32;
    irc_reg place = first;
    if (reader->span < c->unit && in_unit > 1) {
      place = irc_loop_add(b, first,
                           irc_loop_quotient(b, irc_loop_remainder(b, depth, c->unit), 32 / size));
    }
    for (int i = 0; i < field_words(c, size, reader->span); i++) {
      int word = (c->unit * below / 32) + (i / in_unit * unit_words) + (i % in_unit);
      *fetched++ = load_lines(packed, point, c->codes, place, word,
                              units_in_run(point->kernel, packed) * unit_words);
    }
  }
  for (int i = 0; i < c->plane_count; i++) {
    *fetched++ = load_lines(packed, point, c->planes[i].buffer,
                            irc_loop_quotient(b, depth, c->planes[i].block), 0,
                            plane_length(point->kernel, packed, i));
  }
}

// A parameter of the four lines.
static irc_reg parameter(const irc_packed *packed, irc_point point, const irc_reg *planes,
                         int node) {
  irc_loops *b = point.b;
  const irc_compact *c = &packed->compact;
  if (node == IRC_NO_NODE) {
    return IRC_NO_REG;
  }
  irc_reg first = irc_loop_int(b, 0);
  for (int axis = 0; axis < point.kernel->axis_count; axis++) {
    if (packed->columns & irc_axis_bit(axis)) {
      first = irc_loop_scaled(b, point.at[axis], first, point.kernel->axes[axis].extent);
    }
  }
  int lanes = irc_natural_lanes(point.kernel, packed->columns);
  irc_reg values[IRC_PACKED_LINES];
  for (int line = 0; line < IRC_PACKED_LINES; line += lanes) {
    irc_known known[IRC_MOST_PLANES];
    for (int i = 0; i < c->plane_count; i++) {
      irc_reg value =
          irc_loop_convert(b, planes[i], irc_working_type(irc_loop_dtype(b, planes[i])));
      known[i] =
          (irc_known){c->planes[i].node, lanes > 1 ? value : irc_loop_extract(b, value, line)};
    }
    point.lanes = lanes;
    point.vector_axis = irc_last_axis(packed->columns);
    if (lanes == 1) {
      int64_t last = irc_kernel_points(point.kernel, packed->columns) - 1;
      irc_point_unflatten(
          &point, packed->columns,
          irc_loop_binary_int(b, IRC_LOOP_MIN, irc_loop_plus(b, first, line), last));
    }
    values[line] = irc_body_value(&point, node, known, c->plane_count);
  }
  return lanes > 1 ? values[0] : irc_loop_join_four(b, values);
}

irc_span irc_packed_span(const irc_packed_reader *reader, const irc_point *point,
                         const irc_reg *fetched) {
  const irc_packed *packed = reader->packed;
  const irc_factor *factor = &packed->compact.factor;
  const irc_reg *planes = fetched + code_words(&packed->compact, reader->span);
  irc_span span = {*reader, point->b, fetched, point->at[packed->inner],
                   irc_kernel_node(point->kernel, packed->node)->dtype};
  if (!irc_node_is_uniform(point->kernel, factor->zero, &span.uniform_zero) ||
      span.uniform_zero != floor(span.uniform_zero) || fabs(span.uniform_zero) > UINT8_MAX) {
    span.zero =
        irc_loop_convert(span.b, parameter(packed, *point, planes, factor->zero), span.dtype);
    span.uniform_zero = 0;
  }
  span.scale = parameter(packed, *point, planes, factor->scale);
  span.offset = parameter(packed, *point, planes, factor->offset);
  span.halves = span.scale && !span.zero && !span.offset && !reader->table &&
                irc_is_widened_half(point->kernel, factor->scale);
  return span;
}

// What is stored for the four depths that a depth is among: a field in each byte, from bit `low`.
// The other bits hold anything.
typedef struct {
  irc_reg word;
  int low;
} fields;

static irc_reg shifted_down(irc_loops *b, irc_reg x, int bits) {
  return bits == 0 ? x
                   : irc_loop_binary_int(b, bits > 0 ? IRC_LOOP_SHR : IRC_LOOP_SHL, x, abs(bits));
}

static fields stored_fields(const irc_span *span, int depth) {
  irc_loops *b = span->b;
  const irc_compact *c = &span->reader.packed->compact;
  const irc_reg *words = span->words;
  irc_reg joined = IRC_NO_REG;
  for (int size = 8, below = 0; size > 0; below += c->bits & size, size /= 2) {
    if (!(c->bits & size)) {
      continue;
    }
    fields own = {irc_loop_bitcast(b, words[depth * size / 32], IRC_U32), depth / 4 * size % 8};
    words += field_words(c, size, span->reader.span);
    if (span->reader.span * size < 32) {
      irc_reg four = irc_loop_quotient(b, irc_loop_remainder(b, span->depth, 32 / size), 4);
      own.word = irc_loop_binary(b, IRC_LOOP_SHR, own.word,
                                 irc_loop_convert(b, irc_loop_times(b, four, size), IRC_U32));
    }
    if (size == c->bits) {
      return own;
    }
    irc_reg part = irc_loop_binary_int(b, IRC_LOOP_AND, shifted_down(b, own.word, own.low - below),
                                       (int64_t)(((1 << size) - 1) << below) * EACH_BYTE);
    joined = joined ? irc_loop_binary(b, IRC_LOOP_OR, joined, part) : part;
  }
  return (fields){joined};
}

static int64_t field_mask(const irc_span *span) {
  return (1 << span->reader.packed->compact.bits) - 1;
}

// (x & mask) | pattern. NVIDIA's one instruction for it can hold one constant, and its driver makes
// two instructions of two constants. It cannot know that an address is even.
static irc_reg overlay(irc_loops *b, irc_reg x, int64_t mask, int64_t pattern) {
  irc_reg hidden = irc_loop_opaque(b, irc_loop_number(b, IRC_U32, (double)pattern));
  return irc_loop_binary(b, IRC_LOOP_OR, irc_loop_binary_int(b, IRC_LOOP_AND, x, mask), hidden);
}

// A conversion from an integer is slow. But a field that lies in a float's fraction, under the
// exponent that makes its lowest bit worth 1, is that power of two plus the field, exactly.
static irc_reg field_as_float(const irc_span *span, irc_reg word, int low, double shift) {
  irc_loops *b = span->b;
  if (low >= 16) {
    word = shifted_down(b, word, 16);
    low -= 16;
  }
  int power = F32_FRACTION_BITS - low;
  irc_reg bits =
      overlay(b, word, field_mask(span) << low, (int64_t)(F32_BIAS + power) << F32_FRACTION_BITS);
  return irc_loop_binary(b, IRC_LOOP_SUB, irc_loop_bitcast(b, bits, IRC_F32),
                         irc_loop_number(b, IRC_F32, ldexp(1, power) - shift));
}

irc_reg irc_span_centred(const irc_span *span, int depth) {
  irc_loops *b = span->b;
  const irc_packed *packed = span->reader.packed;
  fields f = stored_fields(span, depth);
  int low = f.low + (8 * (swaps_middle(packed) ? (depth % 2 * 2) + (depth % 4 / 2) : depth % 4));
  double shift = (span->reader.table ? 0 : (double)packed->compact.bias) - span->uniform_zero;
  irc_reg value;
  if (span->dtype == IRC_F32 && !span->reader.table) {
    value = field_as_float(span, f.word, low, shift);
  } else {
    value = irc_loop_binary_int(b, IRC_LOOP_AND, shifted_down(b, f.word, low), field_mask(span));
    value = span->reader.table
                ? irc_loop_load(b, span->reader.table, irc_loop_convert(b, value, b->index_type),
                                IRC_PACKED_LINES, IRC_NO_REG)
                : irc_loop_bitcast(b, value, IRC_I32);
    value = shift == 0
                ? value
                : irc_loop_binary(b, IRC_LOOP_ADD, value, irc_loop_number(b, span->dtype, shift));
  }
  return span->zero ? irc_loop_binary(b, IRC_LOOP_SUB, value, span->zero) : value;
}

irc_reg irc_span_weights(const irc_span *span, int depth) {
  irc_reg value = irc_span_centred(span, depth);
  value = span->scale ? irc_loop_binary(span->b, IRC_LOOP_MUL, value, span->scale) : value;
  return span->offset ? irc_loop_binary(span->b, IRC_LOOP_ADD, value, span->offset) : value;
}

irc_reg irc_span_halves(const irc_span *span, int depth) {
  irc_loops *b = span->b;
  if (!span->halves) {
    return irc_loop_pair_halves(b, irc_span_weights(span, depth),
                                irc_span_weights(span, depth + 1));
  }
  // As in field_as_float, for two at once. The product is rounded once, as it would be from f32.
  fields f = stored_fields(span, depth);
  irc_reg pairs = overlay(b, shifted_down(b, f.word, f.low + (depth % 4 * 4)),
                          field_mask(span) * EACH_HALF, (int64_t)HALF_1024 * EACH_HALF);
  double centre = 1024 - (double)span->reader.packed->compact.bias + span->uniform_zero;
  return irc_loop_scale_halves(b, pairs, irc_loop_number(b, IRC_F32, centre), span->scale);
}

irc_reg irc_span_bytes(const irc_span *span, int depth) {
  irc_loops *b = span->b;
  int64_t bias = span->reader.packed->compact.bias;
  int64_t flip = bias < 0 ? -INT8_MIN : 0; // keeps each byte's sum from carrying into the next
  fields f = stored_fields(span, depth);
  irc_reg bytes = irc_loop_binary_int(b, IRC_LOOP_AND, shifted_down(b, f.word, f.low),
                                      field_mask(span) * EACH_BYTE);
  bytes = irc_loop_binary_int(b, IRC_LOOP_ADD, bytes, (bias + flip) * EACH_BYTE);
  return irc_loop_binary_int(b, IRC_LOOP_XOR, bytes, flip * EACH_BYTE);
}
