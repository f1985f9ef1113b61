// The meaning of contract and conv. Both gather their operands into rows, and take dot products.
#include "ir/interpreter/primitives.h"

// sums[i * sum_stride + j] += row i of a, dot row j of b.
typedef struct {
  const irc_scalar *a, *b;
  int64_t a_rows, b_rows, depth;
  irc_scalar *sums;
  int64_t sum_stride;
} products;

enum { TILE_A = 2, TILE_B = 4, BLOCK = 32 };

// Several sums at once, so that the additions do not wait for each other. A tile that hangs over
// the edge repeats the last row.
static void add_float_tile(const products *p, int64_t i, int64_t j) {
  const irc_scalar *a[TILE_A];
  const irc_scalar *b[TILE_B];
  for (int r = 0; r < TILE_A; r++) {
    a[r] = p->a + irc_min(i + r, p->a_rows - 1) * p->depth;
  }
  for (int c = 0; c < TILE_B; c++) {
    b[c] = p->b + irc_min(j + c, p->b_rows - 1) * p->depth;
  }
  double sums[TILE_A * TILE_B] = {0};
  for (int64_t k = 0; k < p->depth; k++) {
#pragma GCC unroll 8
    for (int t = 0; t < TILE_A * TILE_B; t++) {
      sums[t] += a[t / TILE_B][k].f * b[t % TILE_B][k].f;
    }
  }
  for (int r = 0; r < TILE_A && i + r < p->a_rows; r++) {
    for (int c = 0; c < TILE_B && j + c < p->b_rows; c++) {
      p->sums[(i + r) * p->sum_stride + j + c].f += sums[r * TILE_B + c];
    }
  }
}

static void add_integer_products(const products *p) {
  for (int64_t i = 0; i < p->a_rows; i++) {
    for (int64_t j = 0; j < p->b_rows; j++) {
      for (int64_t k = 0; k < p->depth; k++) {
        p->sums[i * p->sum_stride + j].u += p->a[i * p->depth + k].u * p->b[j * p->depth + k].u;
      }
    }
  }
}

static void add_products(irc_dtype dtype, const products *p) {
  if (!irc_is_float(dtype)) {
    add_integer_products(p);
    return;
  }
  for (int64_t block = 0; block < p->b_rows; block += BLOCK) {
    for (int64_t i = 0; i < p->a_rows; i += TILE_A) {
      for (int64_t j = block; j < irc_min(block + BLOCK, p->b_rows); j += TILE_B) {
        add_float_tile(p, i, j);
      }
    }
  }
}

// What a label of a contraction indexes: the result and both operands, the result and one of them,
// or a sum.
typedef enum { BATCH, LHS_ROW, RHS_ROW, SUMMED, ROLE_COUNT } role;
enum { LHS, RHS, RESULT, TENSOR_COUNT };

typedef struct {
  bool used;
  role role;
  int64_t extent;
  int64_t strides[TENSOR_COUNT];
} label;

static void read_labels(const irc_evaluation *e, label *labels) {
  static const char *const names[TENSOR_COUNT] = {"lhs", "rhs", "result"};
  bool has[IRC_WALK_AXES][TENSOR_COUNT] = {0};
  for (int t = 0; t < TENSOR_COUNT; t++) {
    const irc_type *type = t == RESULT ? e->type : &e->operands[t].type;
    for (int d = 0; d < type->rank; d++) {
      int64_t l = irc_get_ints(e->instruction, names[t]).items[d];
      has[l][t] = labels[l].used = true;
      labels[l].extent = type->dims[d];
      labels[l].strides[t] = irc_stride(type, d);
    }
  }
  for (int l = 0; l < IRC_WALK_AXES; l++) {
    role row = has[l][LHS] ? LHS_ROW : RHS_ROW;
    role kept = has[l][LHS] && has[l][RHS] ? BATCH : row;
    labels[l].role = has[l][RESULT] ? kept : SUMMED;
  }
}

// Walks a tensor as [batch, outer, inner].
static irc_walk walk_roles(const label *labels, int tensor, role outer, role inner) {
  const role order[] = {BATCH, outer, inner};
  irc_walk walk = {0};
  for (int i = 0; i < IRC_COUNT(order); i++) {
    for (int l = 0; l < IRC_WALK_AXES; l++) {
      if (labels[l].used && labels[l].role == order[i]) {
        IRC_WALK_AXIS(&walk, labels[l].extent, labels[l].strides[tensor]);
      }
    }
  }
  return walk;
}

static void gather_rows(const irc_tensor *x, irc_walk walk, irc_scalar *rows) {
  for (; irc_walk_next(&walk); rows += walk.length) {
    irc_load_row(x->type.dtype, x->data, walk.offsets[0], walk.steps[0], walk.length, rows);
  }
}

void irc_evaluate_contract(const irc_evaluation *e) {
  label labels[IRC_WALK_AXES] = {0};
  read_labels(e, labels);
  int64_t sizes[ROLE_COUNT] = {1, 1, 1, 1};
  for (int l = 0; l < IRC_WALK_AXES; l++) {
    sizes[labels[l].role] *= labels[l].used ? labels[l].extent : 1;
  }
  int64_t m = sizes[LHS_ROW];
  int64_t n = sizes[RHS_ROW];
  int64_t depth = sizes[SUMMED];
  irc_scalar *a = irc_scratch_scalars(e, sizes[BATCH] * m, depth);
  irc_scalar *b = irc_scratch_scalars(e, sizes[BATCH] * n, depth);
  irc_scalar *sums = irc_scratch_scalars(e, sizes[BATCH] * m, n);
  if (a == NULL || b == NULL || sums == NULL) {
    return;
  }
  gather_rows(&e->operands[LHS], walk_roles(labels, LHS, LHS_ROW, SUMMED), a);
  gather_rows(&e->operands[RHS], walk_roles(labels, RHS, RHS_ROW, SUMMED), b);
  for (int64_t i = 0; i < sizes[BATCH]; i++) {
    add_products(e->type->dtype, &(products){a + i * m * depth, b + i * n * depth, m, n, depth,
                                             sums + i * m * n, n});
  }
  for (irc_walk walk = walk_roles(labels, RESULT, LHS_ROW, RHS_ROW); irc_walk_next(&walk);) {
    for (int64_t i = 0; i < walk.length; i++) {
      irc_scalar_store(e->type->dtype, e->result, walk.offsets[0] + i * walk.steps[0], *sums++);
    }
  }
}

// For each of `count` output positions from `first`, and each tap of the kernel: the element of
// one channel's plane that it reads, or -1 in the padding.
static void locate_taps(const irc_evaluation *e, int64_t first, int64_t count, irc_scalar *places) {
  const irc_type *x = &e->operands[0].type;
  const irc_type *w = &e->operands[1].type;
  const int64_t *strides = irc_get_ints(e->instruction, "strides").items;
  const int64_t *dilations = irc_get_ints(e->instruction, "dilations").items;
  const int64_t *pads = irc_get_ints(e->instruction, "pads").items;
  int64_t taps = irc_stride(w, 1);
  for (int64_t i = 0; i < count * taps; i++) {
    int64_t position = first + i / taps;
    int64_t tap = i % taps;
    places[i].i = 0;
    for (int d = x->rank - 1; d >= 2 && places[i].i >= 0; d--) {
      int64_t at = position % e->type->dims[d] * strides[d - 2] +
                   tap % w->dims[d] * dilations[d - 2] - pads[d - 2];
      places[i].i = at < 0 || at >= x->dims[d] ? -1 : places[i].i + at * irc_stride(x, d);
      position /= e->type->dims[d];
      tap /= w->dims[d];
    }
  }
}

// One row for each position: what the kernel covers in a group's channels, which start at `start`.
static void gather_patches(const irc_evaluation *e, int64_t start, const irc_scalar *places,
                           int64_t count, irc_scalar *rows) {
  const irc_tensor *x = &e->operands[0];
  int64_t plane = irc_stride(&x->type, 1);
  int64_t taps = irc_stride(&e->operands[1].type, 1);
  for (int64_t i = 0; i < count; i++, places += taps) {
    for (int64_t c = 0; c < e->operands[1].type.dims[1]; c++) {
      for (int64_t tap = 0; tap < taps; tap++) {
        *rows++ = places[tap].i < 0
                      ? (irc_scalar){0}
                      : irc_scalar_load(x->type.dtype, x->data, start + c * plane + places[tap].i);
      }
    }
  }
}

void irc_evaluate_conv(const irc_evaluation *e) {
  const irc_tensor *w = &e->operands[1];
  irc_dtype dtype = e->type->dtype;
  int64_t groups = irc_get_int(e->instruction, "groups");
  int64_t filters = w->type.dims[0] / groups;
  int64_t depth = irc_stride(&w->type, 0);
  int64_t positions = irc_stride(e->type, 1);
  int64_t group_size = w->type.dims[1] * irc_stride(&e->operands[0].type, 1);
  irc_scalar *weights = irc_scratch_scalars(e, w->type.dims[0], depth);
  irc_scalar *places = irc_scratch_scalars(e, BLOCK, irc_stride(&w->type, 1));
  irc_scalar *patches = irc_scratch_scalars(e, BLOCK, depth);
  irc_scalar *sums = irc_scratch_scalars(e, irc_type_count(e->type), 1);
  if (weights == NULL || places == NULL || patches == NULL || sums == NULL) {
    return;
  }
  irc_load_row(dtype, w->data, 0, 1, irc_type_count(&w->type), weights);
  int64_t planes = e->type->dims[0] * e->type->dims[1];
  for (int64_t i = 0; i < planes && e->instruction->operand_count > 2; i++) {
    irc_load_row(dtype, e->operands[2].data, i % w->type.dims[0], 0, positions,
                 sums + i * positions);
  }
  for (int64_t first = 0; first < positions; first += BLOCK) {
    int64_t count = irc_min(BLOCK, positions - first);
    locate_taps(e, first, count, places);
    for (int64_t g = 0; g < e->type->dims[0] * groups; g++) {
      gather_patches(e, g * group_size, places, count, patches);
      add_products(dtype,
                   &(products){weights + g % groups * filters * depth, patches, filters, count,
                               depth, sums + g * filters * positions + first, positions});
    }
  }
  irc_store_row(dtype, e->result, 0, irc_type_count(e->type), sums);
}
