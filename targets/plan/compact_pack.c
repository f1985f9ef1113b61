// Packing quantised constants, straight from the expressions that decode them. All the buffers are
// filled in one pass, so that a weight comes from memory once.
#include "targets/plan/compact.h"

#include "runtime/base/parallel.h"
#include "targets/kernel/lower_value.h"
#include "targets/plan/evaluate.h"
#include "targets/plan/packed_copy.h"

#include <string.h>

enum {
  VECTOR_BYTES = 16,
  VECTOR_WORDS = 4,
  STRIP = 16,        // columns that are packed together: their words fill a cache line
  LARGEST_UNIT = 32, // depths
};
typedef uint8_t bytes __attribute__((vector_size(VECTOR_BYTES), aligned(1), may_alias));
typedef uint32_t words __attribute__((vector_size(VECTOR_BYTES), aligned(1), may_alias));

// One buffer to fill.
typedef struct {
  enum { CODES, SUMS, PLANE } kind;
  int node;
  int64_t step;     // along the inner depth, between the elements of a row
  int64_t row_size; // of the buffer's elements, for one column
  char *data;
} part;

typedef struct {
  const irc_kernel *kernel;
  const irc_compact *weights;
  int64_t length, taps; // of the inner depth, and of the outer
  int64_t panels;
  part parts[2 + IRC_MOST_PLANES];
  int part_count;
  int jobs;
} packer;

// Up to STRIP neighbouring columns of a panel, at one outer depth.
typedef struct {
  int64_t run;  // among [batch][panel][outer depth]
  int64_t lane; // the first
  int64_t lanes;
  uint8_t *codes; // a row for each lane, less the bias, and filled up with zeros
  int64_t pitch;  // between those rows
} strip;

static char *place_of(const packer *p, const part *to, const strip *s, int64_t size) {
  return to->data + (((s->run * to->row_size * p->weights->packing.width) + s->lane) * size);
}

static void keep_codes(const packer *p, const uint8_t *row, uint8_t *kept) {
  uint8_t bias = p->weights->has_table ? 0 : (uint8_t)p->weights->bias;
  int64_t length = p->length;
  int64_t k = 0;
  for (; k + VECTOR_BYTES <= length; k += VECTOR_BYTES) {
    *(bytes *)(kept + k) = *(const bytes *)(row + k) - bias;
  }
  for (; k < length; k++) {
    kept[k] = (uint8_t)(row[k] - bias);
  }
}

// From 16 codes of each of four rows, to four codes of all those rows in each vector.
static inline void transpose_words(const uint8_t *codes, int64_t pitch, words *fours) {
  words a = *(const words *)codes;
  words b = *(const words *)(codes + pitch);
  words c = *(const words *)(codes + (2 * pitch));
  words d = *(const words *)(codes + (3 * pitch));
  words early[] = {__builtin_shufflevector(a, b, 0, 4, 1, 5),
                   __builtin_shufflevector(c, d, 0, 4, 1, 5)};
  words late[] = {__builtin_shufflevector(a, b, 2, 6, 3, 7),
                  __builtin_shufflevector(c, d, 2, 6, 3, 7)};
  fours[0] = __builtin_shufflevector(early[0], early[1], 0, 1, 4, 5);
  fours[1] = __builtin_shufflevector(early[0], early[1], 2, 3, 6, 7);
  fours[2] = __builtin_shufflevector(late[0], late[1], 0, 1, 4, 5);
  fours[3] = __builtin_shufflevector(late[0], late[1], 2, 3, 6, 7);
}

// The words of LARGEST_UNIT depths, which are as many as the bits of a code.
static inline __attribute__((always_inline)) void cut_fields(const words *fours, int bits,
                                                             words *fields) {
  int unit = 32 / (bits & -bits);
#pragma GCC unroll 8
  for (int depth = 0; depth < LARGEST_UNIT; depth += unit) {
#pragma GCC unroll 4
    for (int size = 8; size > 0; size /= 2) {
      int below = bits & -(2 * size);
      uint32_t mask = ((1U << size) - 1) * 0x01010101U;
      int count = bits & size ? unit / 4 : 0;
#pragma GCC unroll 8
      for (int four = 0; four < count; four++) {
        int shift = four * size % 8;
        words field = (fours[(depth / 4) + four] >> below & mask) << shift;
        words *word = &fields[(((depth * bits) + (unit * below)) / 32) + (four * size / 8)];
        if (shift != 0) {
          field |= *word;
        }
        *word = field;
      }
    }
  }
}

// Inlined for each number of bits, so that the fields are cut with no loop.
static inline __attribute__((always_inline)) void write_fields(const packer *p, const part *to,
                                                               strip s, int bits) {
  int64_t width = p->weights->packing.width;
  int64_t row_size = to->row_size;
  bool swaps = p->weights->swap_middle;
  uint32_t *first = (uint32_t *)place_of(p, to, &s, sizeof *first);
  for (int64_t word = 0, depth = 0; word < row_size; word += bits, depth += LARGEST_UNIT) {
    for (int64_t lane = 0; lane < s.lanes; lane += VECTOR_WORDS) {
      words fours[LARGEST_UNIT / 4];
      words fields[8];
      const uint8_t *codes = s.codes + (lane * s.pitch) + depth;
      transpose_words(codes, s.pitch, fours);
      transpose_words(codes + VECTOR_BYTES, s.pitch, fours + VECTOR_WORDS);
      cut_fields(fours, bits, fields);
      uint32_t *place = first + (word * width) + lane;
      if (!swaps && word + bits <= row_size && lane + VECTOR_WORDS <= s.lanes) {
#pragma GCC unroll 8
        for (int i = 0; i < bits; i++) {
          *(words *)(place + (i * width)) = fields[i];
        }
        continue;
      }
      for (int64_t i = 0; i < irc_min(bits, row_size - word); i++) {
        words x = fields[i];
        if (swaps) {
          x = (x & 0xff0000ff) | (x >> 8 & 0xff00) | (x & 0xff00) << 8;
        }
        memcpy(place + (i * width), &x, (size_t)irc_min(VECTOR_WORDS, s.lanes - lane) * 4);
      }
    }
  }
}

static void write_codes(const packer *p, const part *to, const strip *s) {
  int bits = p->weights->bits;
  if (bits == 4) {
    write_fields(p, to, *s, 4);
  } else if (bits == 5) {
    write_fields(p, to, *s, 5);
  } else if (bits == 6) {
    write_fields(p, to, *s, 6);
  } else if (bits == 8) {
    write_fields(p, to, *s, 8);
  } else {
    write_fields(p, to, *s, bits);
  }
}

static uint32_t sum_codes(const packer *p, const part *of, const uint8_t *codes) {
  uint8_t flip = irc_kernel_node(p->kernel, of->node)->dtype == IRC_I8 ? 0x80 : 0;
  uint32_t sum = (uint32_t)(-p->length * (p->weights->bias + flip));
  words sums = {0};
  int64_t k = 0;
  for (; k + VECTOR_BYTES <= p->length; k += VECTOR_BYTES) {
    words x = (words)(*(const bytes *)(codes + k) ^ flip);
    x = (x & 0xff00ff) + (x >> 8 & 0xff00ff);
    sums += (x & 0xffff) + (x >> 16);
  }
  for (; k < p->length; k++) {
    sum += (uint8_t)(codes[k] ^ flip);
  }
  return sum + sums[0] + sums[1] + sums[2] + sums[3];
}

// Inlined for each size, so that the copies are single moves.
static inline __attribute__((always_inline)) void scatter(char *to, const char *row, int64_t count,
                                                          int64_t width, int64_t size) {
  for (int64_t i = 0; i < count; i++) {
    memcpy(to + (i * width * size), row + (i * size), (size_t)size);
  }
}

static void write_plane(const packer *p, const part *to, const strip *s, int64_t lane,
                        const char *row) {
  int64_t size = irc_dtype_size(irc_kernel_node(p->kernel, to->node)->dtype);
  int64_t width = p->weights->packing.width;
  char *place = place_of(p, to, s, size) + (lane * size);
  if (size == 1) {
    scatter(place, row, to->row_size, width, 1);
  } else if (size == 2) {
    scatter(place, row, to->row_size, width, 2);
  } else {
    scatter(place, row, to->row_size, width, size);
  }
}

static void set_coordinates(const irc_kernel *kernel, irc_axes axes, int64_t position,
                            int64_t *at) {
  for (; axes; axes &= ~irc_axis_bit(irc_last_axis(axes))) {
    int axis = irc_last_axis(axes);
    at[axis] = position % kernel->axes[axis].extent;
    position /= kernel->axes[axis].extent;
  }
}

static void pack_strip(const packer *p, irc_row_evaluator *const *evaluators, strip s) {
  const irc_kernel *kernel = p->kernel;
  const irc_packing *packing = &p->weights->packing;
  int64_t columns = kernel->axes[packing->column].extent;
  int64_t across = irc_ceil_div(columns, packing->width);
  int64_t batch = s.run / p->taps / across;
  int64_t first = (s.run / p->taps % across * packing->width) + s.lane;
  int64_t at[IRC_MAX_AXES] = {0};
  set_coordinates(kernel, packing->batch, batch, at);
  set_coordinates(kernel, packing->outer_depth, s.run % p->taps, at);
  s.lanes = irc_min(irc_min(STRIP, packing->width - s.lane), columns - first);
  for (int i = 0; i < p->part_count; i++) {
    const part *to = &p->parts[i];
    for (int64_t lane = 0; lane < s.lanes; lane++) {
      at[packing->column] = first + lane;
      const void *row = irc_evaluate_row(evaluators[i], to->node, at);
      if (to->kind == CODES) {
        keep_codes(p, row, s.codes + (lane * s.pitch));
      } else if (to->kind == SUMS) {
        ((uint32_t *)to->data)[(batch * columns) + first + lane] += sum_codes(p, to, row);
      } else {
        write_plane(p, to, &s, lane, row);
      }
    }
    if (to->kind == CODES) {
      write_codes(p, to, &s);
    }
  }
}

static int64_t strips_in_panel(const packer *p) {
  return irc_ceil_div(p->weights->packing.width, STRIP);
}

static bool pack_strips(void *context, int job, irc_diag *diag) {
  (void)diag;
  const packer *p = context;
  irc_row_evaluator *evaluators[IRC_COUNT(p->parts)] = {0};
  for (int i = 0; i < p->part_count; i++) {
    evaluators[i] =
        irc_row_evaluator_new(p->kernel, (int)p->weights->packing.inner_depth, p->parts[i].step);
  }
  // An odd number of cache lines keeps the rows from competing for the same sets.
  strip s = {.pitch = irc_round_up(p->length, IRC_ALIGNMENT) | IRC_ALIGNMENT};
  s.codes = IRC_NEW(uint8_t, STRIP *s.pitch);
  int64_t across = strips_in_panel(p);
  int64_t count = p->panels * across;
  for (int64_t i = count * job / p->jobs; i < count * (job + 1) / p->jobs; i++) {
    s.lane = i % across * STRIP;
    for (int64_t tap = 0; tap < p->taps; tap++) {
      s.run = (i / across * p->taps) + tap;
      pack_strip(p, evaluators, s);
    }
  }
  free(s.codes);
  for (int i = 0; i < p->part_count; i++) {
    irc_row_evaluator_free(evaluators[i]);
  }
  return true;
}

static int with_number(irc_kernel *kernel, irc_op op, int x, int64_t number) {
  return irc_lower_binary(kernel, op, x, irc_lower_number(kernel, IRC_I32, (double)number));
}

static int read_place(const packer *p, const part *from, const irc_packed_copy *copy,
                      irc_index place) {
  irc_index offset = irc_packed_offset(copy, place, from->row_size, p->weights->packing.width);
  return irc_node_load(copy->kernel, copy->buffer, offset, IRC_NO_NODE);
}

static int read_codes(const packer *p, const part *from, const irc_packed_copy *copy) {
  const irc_compact *w = p->weights;
  irc_kernel *kernel = copy->kernel;
  irc_indices *pool = &kernel->indices;
  irc_index four = irc_index_div(pool, irc_index_mod(pool, copy->depth, w->unit), 4);
  irc_index byte = irc_index_mod(pool, copy->depth, 4);
  if (w->swap_middle) {
    byte = irc_index_add(pool, irc_index_div(pool, byte, 2), irc_index_mod(pool, byte, 2), 2);
  }
  int code = irc_lower_number(kernel, IRC_I32, w->has_table ? 0 : (double)w->bias);
  for (int size = 8, below = 0; size > 0; below += w->bits & size, size /= 2) {
    if (!(w->bits & size)) {
      continue;
    }
    irc_index word =
        irc_index_affine(pool, irc_index_div(pool, four, 8 / size), 1, w->unit * below / 32);
    word = irc_index_add(pool, word, irc_index_div(pool, copy->depth, w->unit), irc_unit_words(w));
    irc_index shift = irc_index_add(pool, irc_index_affine(pool, byte, 8, 0),
                                    irc_index_mod(pool, four, 8 / size), size);
    int field = read_place(p, from, copy, word);
    field =
        irc_lower_binary(kernel, IRC_OP_SHIFT_RIGHT, field, irc_node_index(kernel, IRC_I32, shift));
    field = with_number(kernel, IRC_OP_AND, field, (1 << size) - 1);
    code = irc_lower_binary(kernel, IRC_OP_ADD, code,
                            with_number(kernel, IRC_OP_MUL, field, 1 << below));
  }
  return irc_lower_cast(kernel, code, irc_kernel_node(p->kernel, from->node)->dtype);
}

static int read_plane(const packer *p, const part *from, const irc_packed_copy *copy) {
  return read_place(p, from, copy, irc_index_div(&copy->kernel->indices, copy->depth, from->step));
}

// Returns the buffer, or -1. The packer is to fill it unless an equal weight has been packed so.
static int add_part(irc_plan *plan, irc_kernel *kernel, packer *p, part added) {
  const irc_compact *w = p->weights;
  const irc_packing *packing = &w->packing;
  irc_dtype dtype = added.kind == PLANE ? irc_kernel_node(kernel, added.node)->dtype : IRC_I32;
  int64_t count =
      added.kind == SUMS
          ? irc_kernel_points(kernel, packing->batch | irc_axis_bit((int)packing->column))
          : p->panels * p->taps * added.row_size * packing->width;
  irc_text recipe = {0};
  irc_text_format(&recipe, "compact %d %d %d %d", added.kind, w->bits, (int)w->bias,
                  w->swap_middle);
  irc_describe_packing(kernel, added.node, packing, &recipe);
  void *data = NULL;
  int buffer = irc_plan_derived(plan, kernel, -1, (irc_bytes){recipe.data, recipe.size}, dtype,
                                count, &data);
  irc_text_free(&recipe);
  if (data == NULL) {
    return buffer;
  }
  added.data = data;
  p->parts[p->part_count++] = added;
  irc_packed_copy *copy =
      added.kind == SUMS ? NULL : irc_note_packed_copy(plan, kernel, added.node, packing, buffer);
  if (copy != NULL) {
    copy->packed = (added.kind == CODES ? read_codes : read_plane)(p, &added, copy);
  }
  return buffer;
}

bool irc_compact_pack(irc_plan *plan, irc_kernel *kernel, irc_compact *weights) {
  const irc_packing *packing = &weights->packing;
  packer p = {kernel, weights, kernel->axes[packing->inner_depth].extent,
              irc_kernel_points(kernel, packing->outer_depth)};
  p.panels = irc_kernel_points(kernel, packing->batch) *
             irc_ceil_div(kernel->axes[packing->column].extent, packing->width);
  int64_t row_size = irc_ceil_div(p.length, weights->unit) * irc_unit_words(weights);
  weights->codes = add_part(plan, kernel, &p, (part){CODES, weights->field, 1, row_size});
  if (weights->wants_sums) {
    weights->sums = add_part(plan, kernel, &p, (part){SUMS, weights->factor.codes, 1});
  }
  for (int i = 0; i < weights->plane_count; i++) {
    irc_plane *plane = &weights->planes[i];
    plane->block = irc_node_block(kernel, plane->node, (int)packing->inner_depth);
    plane->block = plane->block ? plane->block : p.length;
    plane->buffer =
        add_part(plan, kernel, &p,
                 (part){PLANE, plane->node, plane->block, irc_ceil_div(p.length, plane->block)});
  }
  irc_diag *diag = irc_plan_diag(plan);
  if (p.part_count > 0 && !irc_failed(diag)) {
    p.jobs = irc_packing_jobs(p.panels * p.taps * p.length * packing->width,
                              p.panels * strips_in_panel(&p));
    irc_parallel_for(p.jobs, p.jobs, pack_strips, &p, diag);
  }
  return !irc_failed(diag);
}
