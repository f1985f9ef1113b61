// Computing constant nodes by rows. What depends on the row's own axis alone is computed once.
#include "targets/plan/evaluate.h"

#include "ir/interpreter.h"

#include <assert.h>
#include <string.h>

enum {
  CHUNK = 16,
  PREFETCH_BYTES = 2048, // a processor's own prefetching stops at each small page of a mapped file
};
typedef uint8_t chunk __attribute__((vector_size(CHUNK), aligned(1), may_alias));

typedef struct {
  char *elements;
  int64_t *offsets; // a load's, less what is the same all along the row
  bool *in_order;   // for each chunk of those: they are neighbours
  int64_t turn;     // in which the elements were computed
  uint8_t bits;     // of bytes: all that are set in any of them, once `bits_turn` is `turn`
  int64_t bits_turn;
} row;

struct irc_row_evaluator {
  const irc_kernel *kernel;
  int axis;
  int64_t step, length;
  const int64_t *at;
  int64_t turn;
  row *rows; // of each node
  irc_arena arena;
};

irc_row_evaluator *irc_row_evaluator_new(const irc_kernel *kernel, int axis, int64_t step) {
  irc_row_evaluator *e = IRC_NEW(irc_row_evaluator, 1);
  *e = (irc_row_evaluator){kernel, axis, step, irc_ceil_div(kernel->axes[axis].extent, step)};
  e->rows = IRC_ARENA_NEW(&e->arena, row, kernel->nodes.count);
  return e;
}

void irc_row_evaluator_free(irc_row_evaluator *e) {
  irc_arena_free(&e->arena);
  free(e);
}

static const char *elements_of(irc_row_evaluator *e, int node);

static irc_scalar element(irc_row_evaluator *e, int node, int64_t i) {
  return irc_scalar_load(irc_kernel_node(e->kernel, node)->dtype, elements_of(e, node), i);
}

typedef enum { ALL_TERMS, ALONG_ROW, FIXED_IN_ROW } term_choice;

static int64_t index_at(irc_row_evaluator *e, irc_index index, int64_t i, term_choice terms) {
  irc_sum sum = irc_index_sum(&e->kernel->indices, index);
  int64_t total = terms == ALONG_ROW ? 0 : sum.constant;
  for (int t = 0; t < sum.term_count; t++) {
    const irc_atom *atom = &e->kernel->indices.atoms.items[sum.terms[t].atom];
    if (terms == (atom->axes & irc_axis_bit(e->axis) ? FIXED_IN_ROW : ALONG_ROW)) {
      continue;
    }
    int64_t part = 0;
    switch (atom->kind) {
    case IRC_ATOM_AXIS:
      part = atom->operand == e->axis ? i * e->step : e->at[atom->operand];
      break;
    case IRC_ATOM_DIV:
      part = index_at(e, atom->operand, i, ALL_TERMS) / atom->amount;
      break;
    case IRC_ATOM_MOD:
      part = index_at(e, atom->operand, i, ALL_TERMS) % atom->amount;
      break;
    case IRC_ATOM_SCALED: // what varies is not constant
      break;
    case IRC_ATOM_NODE:
      part = element(e, atom->operand, i).i;
      break;
    }
    total += part * sum.terms[t].factor;
  }
  return total;
}

// Whether the terms that change along the row also change from one row to another.
static bool mixes_axes(const irc_row_evaluator *e, irc_index index) {
  irc_sum sum = irc_index_sum(&e->kernel->indices, index);
  bool mixes = false;
  for (int t = 0; t < sum.term_count; t++) {
    irc_axes axes = e->kernel->indices.atoms.items[sum.terms[t].atom].axes;
    mixes |= (axes & irc_axis_bit(e->axis)) && axes != irc_axis_bit(e->axis);
  }
  return mixes;
}

static void find_offsets(irc_row_evaluator *e, const irc_node *load, row *r) {
  if (r->offsets == NULL) {
    r->offsets = IRC_ARENA_NEW(&e->arena, int64_t, e->length);
    r->in_order = IRC_ARENA_NEW(&e->arena, bool, irc_ceil_div(e->length, CHUNK));
  } else if (!mixes_axes(e, load->index)) {
    return;
  }
  for (int64_t i = 0; i < e->length; i++) {
    r->offsets[i] = index_at(e, load->index, i, ALONG_ROW);
    r->in_order[i / CHUNK] = i % CHUNK == 0
                                 ? i + CHUNK <= e->length
                                 : r->in_order[i / CHUNK] && r->offsets[i] == r->offsets[i - 1] + 1;
  }
}

// Inlined for each size, so that the copies are single moves.
static inline __attribute__((always_inline)) void
gather(const row *r, const char *data, int64_t start, int64_t length, int64_t size) {
  char *elements = r->elements;
  const int64_t *offsets = r->offsets;
  const bool *in_order = r->in_order;
  for (int64_t first = 0; first < length; first += CHUNK) {
    if (*in_order++) {
      __builtin_prefetch(data + ((start + offsets[first]) * size) + PREFETCH_BYTES);
      memcpy(elements + (first * size), data + ((start + offsets[first]) * size),
             (size_t)(CHUNK * size));
      continue;
    }
    for (int64_t i = first, end = irc_min(first + CHUNK, length); i < end; i++) {
      memcpy(elements + (i * size), data + ((start + offsets[i]) * size), (size_t)size);
    }
  }
}

static void compute_load(irc_row_evaluator *e, const irc_node *load, row *r) {
  find_offsets(e, load, r);
  const char *data = e->kernel->buffers.items[load->buffer].data;
  int64_t start = index_at(e, load->index, 0, FIXED_IN_ROW);
  int64_t size = irc_dtype_size(load->dtype);
  if (load->guard != IRC_NO_NODE) {
    for (int64_t i = 0; i < e->length; i++) {
      bool inside = element(e, load->guard, i).u;
      irc_scalar_store(load->dtype, r->elements, i,
                       inside ? irc_scalar_load(load->dtype, data, start + r->offsets[i])
                              : (irc_scalar){0});
    }
  } else if (size == 1) {
    gather(r, data, start, e->length, 1);
  } else if (size == 2) {
    gather(r, data, start, e->length, 2);
  } else {
    gather(r, data, start, e->length, size);
  }
}

// One bit of the count at a time, since few processors shift each byte by a count of its own. No
// count has a bit outside `bits`.
static inline __attribute__((always_inline)) chunk shifted(chunk x, chunk count, bool left,
                                                           int bits) {
#pragma GCC unroll 3
  for (int bit = 1; bit < 8; bit *= 2) {
    if (bits & bit) {
      chunk stays = (chunk)((count & (uint8_t)bit) == 0);
      x = (x & stays) | ((left ? x << bit : x >> bit) & ~stays);
    }
  }
  if (bits >= 8) {
    x &= (chunk)(count < 8);
  }
  return x;
}

static inline __attribute__((always_inline)) chunk combine_bytes(irc_op op, chunk x, chunk y,
                                                                 int bits) {
  switch (op) {
  case IRC_OP_ADD:
    return x + y;
  case IRC_OP_SUB:
    return x - y;
  case IRC_OP_MUL:
    return x * y;
  case IRC_OP_AND:
    return x & y;
  case IRC_OP_OR:
    return x | y;
  case IRC_OP_XOR:
    return x ^ y;
  case IRC_OP_SHIFT_LEFT:
    return shifted(x, y, true, bits);
  case IRC_OP_SHIFT_RIGHT:
    return shifted(x, y, false, bits);
  default:
    return x;
  }
}

// Inlined for each op and `bits`, so that the loop has no branch.
static inline __attribute__((always_inline)) bool
combine_rows(irc_row_evaluator *e, const irc_node *n, chunk *result, irc_op op, int bits) {
  const chunk *x = (const chunk *)elements_of(e, n->operands[0]);
  const chunk *y = (const chunk *)elements_of(e, n->operands[n->operands[1] != IRC_NO_NODE]);
#pragma GCC unroll 2
  for (int64_t i = 0, count = irc_ceil_div(e->length, CHUNK); i < count; i++) {
    result[i] = combine_bytes(op, x[i], y[i], bits);
  }
  return true;
}

// Those that are set in any of a row of bytes.
static int bits_in_use(irc_row_evaluator *e, int node) {
  const char *elements = elements_of(e, node);
  row *r = &e->rows[node];
  if (r->bits_turn != r->turn) {
    uint8_t bits = 0;
    for (int64_t i = 0; i < e->length; i++) {
      bits |= (uint8_t)elements[i];
    }
    r->bits = bits;
    r->bits_turn = r->turn;
  }
  return r->bits;
}

static inline __attribute__((always_inline)) bool
shift_rows(irc_row_evaluator *e, const irc_node *n, chunk *result, irc_op op) {
  enum { NIBBLES = 4, PAIRS = 6 };
  int bits = bits_in_use(e, n->operands[1]);
  if ((bits & ~NIBBLES) == 0) {
    return combine_rows(e, n, result, op, NIBBLES);
  }
  return (bits & ~PAIRS) == 0 ? combine_rows(e, n, result, op, PAIRS)
                              : combine_rows(e, n, result, op, UINT8_MAX);
}

// The bit twiddling of weight formats, which touches every weight. Returns false for anything else.
static bool compute_bytes(irc_row_evaluator *e, const irc_node *n, chunk *result) {
  irc_dtype from = irc_kernel_node(e->kernel, n->operands[0])->dtype;
  if ((from != IRC_U8 && from != IRC_I8) || (n->dtype != IRC_U8 && n->dtype != IRC_I8)) {
    return false;
  }
  switch (n->op) {
  case IRC_OP_CAST:
  case IRC_OP_BITCAST:
    return combine_rows(e, n, result, IRC_OP_CAST, 0);
  case IRC_OP_ADD:
    return combine_rows(e, n, result, IRC_OP_ADD, 0);
  case IRC_OP_SUB:
    return combine_rows(e, n, result, IRC_OP_SUB, 0);
  case IRC_OP_MUL:
    return combine_rows(e, n, result, IRC_OP_MUL, 0);
  case IRC_OP_AND:
    return combine_rows(e, n, result, IRC_OP_AND, 0);
  case IRC_OP_OR:
    return combine_rows(e, n, result, IRC_OP_OR, 0);
  case IRC_OP_XOR:
    return combine_rows(e, n, result, IRC_OP_XOR, 0);
  case IRC_OP_SHIFT_LEFT:
    return shift_rows(e, n, result, IRC_OP_SHIFT_LEFT);
  case IRC_OP_SHIFT_RIGHT:
    return from == IRC_U8 && shift_rows(e, n, result, IRC_OP_SHIFT_RIGHT);
  default:
    return false;
  }
}

static int64_t position(irc_scalar place, irc_dtype dtype, int64_t extent) {
  if (!irc_is_signed(dtype)) {
    return place.u < (uint64_t)extent ? place.i : extent - 1;
  }
  return irc_max(0, irc_min(place.i < 0 ? place.i + extent : place.i, extent - 1));
}

static irc_scalar compute_element(irc_row_evaluator *e, const irc_node *n, int64_t i) {
  irc_scalar operands[IRC_COUNT(n->operands)] = {0};
  irc_dtype from = n->dtype;
  for (int k = 0; k < IRC_COUNT(operands) && n->operands[k] != IRC_NO_NODE; k++) {
    operands[k] = element(e, n->operands[k], i);
    from = irc_kernel_node(e->kernel, n->operands[k])->dtype;
  }
  switch (n->kind) {
  case IRC_NODE_INDEX:
    return irc_scalar_cast((irc_scalar){.i = index_at(e, n->index, i, ALL_TERMS)}, IRC_I64,
                           n->dtype);
  case IRC_NODE_IN_RANGE:
    return (irc_scalar){.u = (uint64_t)index_at(e, n->index, i, ALL_TERMS) < n->value.u};
  case IRC_NODE_POINTWISE:
    return irc_evaluate_scalar(n->op, from, n->dtype, operands);
  case IRC_NODE_POSITION:
    return (irc_scalar){.i = position(operands[0], from, n->value.i)};
  default:
    assert(n->kind == IRC_NODE_CONSTANT);
    return n->value;
  }
}

static const char *elements_of(irc_row_evaluator *e, int node) {
  const irc_node *n = irc_kernel_node(e->kernel, node);
  row *r = &e->rows[node];
  if (r->elements == NULL) {
    size_t size = (size_t)irc_round_up(e->length * irc_dtype_size(n->dtype), CHUNK);
    r->elements = irc_arena_allocate(&e->arena, size);
  } else if (r->turn == e->turn || (n->axes & ~irc_axis_bit(e->axis)) == 0) {
    return r->elements;
  }
  r->turn = e->turn;
  if (n->kind == IRC_NODE_LOAD) {
    compute_load(e, n, r);
  } else if (n->kind != IRC_NODE_POINTWISE || !compute_bytes(e, n, (chunk *)r->elements)) {
    irc_scalar value = {0};
    for (int64_t i = 0; i < e->length; i++) {
      value = i == 0 || (n->axes & irc_axis_bit(e->axis)) ? compute_element(e, n, i) : value;
      irc_scalar_store(n->dtype, r->elements, i, value);
    }
  }
  return r->elements;
}

const void *irc_evaluate_row(irc_row_evaluator *e, int node, const int64_t *at) {
  e->at = at;
  e->turn++;
  return elements_of(e, node);
}
