// Index expressions, and their simplification by the ranges of their parts.
#include "targets/kernel/index.h"

#include <assert.h>

void irc_indices_free(irc_indices *pool) {
  free(pool->atoms.items);
  free(pool->sums.items);
  irc_table_free(&pool->atom_ids);
  irc_table_free(&pool->sum_ids);
  irc_arena_free(&pool->arena);
}

static int64_t floor_div(int64_t value, int64_t divisor) {
  return value / divisor - (value % divisor < 0);
}

// key[0] holds the constant as its factor; the terms follow, in rising order of atom.
static irc_index intern_sum(irc_indices *pool, const irc_term *key, int term_count) {
  size_t size = (size_t)term_count * sizeof *key;
  irc_index index = irc_table_intern(&pool->sum_ids, key, size + sizeof *key, pool->sums.count);
  if (index < pool->sums.count) {
    return index;
  }
  int64_t constant = key[0].factor;
  irc_sum sum = {constant, irc_arena_copy(&pool->arena, key + 1, size), term_count, constant,
                 constant};
  for (int i = 0; i < term_count; i++) {
    irc_term term = sum.terms[i];
    const irc_atom *atom = &pool->atoms.items[term.atom];
    sum.low += term.factor * (term.factor > 0 ? atom->low : atom->high);
    sum.high += term.factor * (term.factor > 0 ? atom->high : atom->low);
    sum.axes |= atom->axes;
    sum.tangled |= atom->kind == IRC_ATOM_AXIS ? 0 : atom->axes;
  }
  IRC_PUSH(pool->sums, sum);
  return index;
}

irc_index irc_index_constant(irc_indices *pool, int64_t value) {
  return intern_sum(pool, &(irc_term){0, value}, 0);
}

static irc_index single_term(irc_indices *pool, irc_term term) {
  return intern_sum(pool, (irc_term[]){{0, 0}, term}, 1);
}

static irc_index from_atom(irc_indices *pool, irc_atom atom) {
  if (atom.low >= atom.high) {
    return irc_index_constant(pool, atom.low);
  }
  int64_t key[] = {atom.kind, atom.operand, atom.amount};
  int id = irc_table_intern(&pool->atom_ids, key, sizeof key, pool->atoms.count);
  if (id == pool->atoms.count) {
    IRC_PUSH(pool->atoms, atom);
  }
  return single_term(pool, (irc_term){id, 1});
}

irc_index irc_index_axis(irc_indices *pool, int axis, int64_t extent) {
  return from_atom(pool,
                   (irc_atom){IRC_ATOM_AXIS, axis, extent, 0, extent - 1, irc_axis_bit(axis)});
}

irc_index irc_index_node(irc_indices *pool, int node, int64_t extent, irc_axes axes) {
  return from_atom(pool, (irc_atom){IRC_ATOM_NODE, node, extent, 0, extent - 1, axes});
}

static irc_index combine(irc_indices *pool, irc_index base, irc_index index, int64_t factor) {
  irc_sum a = irc_index_sum(pool, base);
  irc_sum b = irc_index_sum(pool, index);
  irc_term *key = IRC_NEW(irc_term, a.term_count + b.term_count + 1);
  key[0].factor = a.constant + b.constant * factor;
  int count = 0;
  for (int i = 0, j = 0; i < a.term_count || j < b.term_count;) {
    int64_t left = i < a.term_count ? a.terms[i].atom : INT64_MAX;
    int64_t right = j < b.term_count ? b.terms[j].atom : INT64_MAX;
    irc_term term = {irc_min(left, right), 0};
    term.factor += left <= right ? a.terms[i++].factor : 0;
    term.factor += right <= left ? b.terms[j++].factor * factor : 0;
    if (term.factor != 0) {
      key[++count] = term;
    }
  }
  irc_index result = intern_sum(pool, key, count);
  free(key);
  return result;
}

static int count_divisions(const irc_indices *pool, irc_index index) {
  irc_sum sum = irc_index_sum(pool, index);
  int count = 0;
  for (int i = 0; i < sum.term_count; i++) {
    irc_atom_kind kind = pool->atoms.items[sum.terms[i].atom].kind;
    count += kind == IRC_ATOM_DIV || kind == IRC_ATOM_MOD;
  }
  return count;
}

// Undoes a reshape: x / c * c + x % c is x. Each remainder is rewritten as x - x / c * c, and stays
// so if the quotient then cancels.
static irc_index rejoin(irc_indices *pool, irc_index index) {
  irc_sum sum = irc_index_sum(pool, index);
  int divisions = count_divisions(pool, index);
  for (int i = 0; i < sum.term_count && divisions > 1; i++) {
    irc_term term = sum.terms[i];
    irc_atom atom = pool->atoms.items[term.atom];
    if (atom.kind != IRC_ATOM_MOD) {
      continue;
    }
    irc_index other = combine(pool, index, single_term(pool, term), -1);
    other = combine(pool, other, atom.operand, term.factor);
    other = combine(pool, other, irc_index_div(pool, atom.operand, atom.amount),
                    -term.factor * atom.amount);
    if (count_divisions(pool, other) < divisions) {
      return rejoin(pool, other);
    }
  }
  return index;
}

irc_index irc_index_add(irc_indices *pool, irc_index base, irc_index index, int64_t factor) {
  return rejoin(pool, combine(pool, base, index, factor));
}

irc_index irc_index_affine(irc_indices *pool, irc_index index, int64_t factor, int64_t constant) {
  return combine(pool, irc_index_constant(pool, constant), index, factor);
}

// index = whole * divisor + rest, with the least value of `rest` in [0, divisor).
typedef struct {
  irc_index whole, rest;
} division;

static division divide_terms(irc_indices *pool, irc_index index, int64_t divisor) {
  irc_sum sum = irc_index_sum(pool, index);
  irc_index whole = irc_index_constant(pool, 0);
  for (int i = 0; i < sum.term_count; i++) {
    irc_term term = sum.terms[i];
    if (term.factor % divisor == 0) {
      whole =
          combine(pool, whole, single_term(pool, (irc_term){term.atom, 1}), term.factor / divisor);
    }
  }
  irc_index rest = combine(pool, index, whole, -divisor);
  int64_t periods = floor_div(irc_index_sum(pool, rest).low, divisor);
  return (division){irc_index_affine(pool, whole, 1, periods),
                    irc_index_affine(pool, rest, 1, -periods * divisor)};
}

// A factor of the divisor by which the index divides with no carry from its small terms, or 0.
static int64_t clean_factor(irc_indices *pool, irc_index index, int64_t divisor) {
  irc_sum sum = irc_index_sum(pool, index);
  int64_t best = 0;
  for (int i = 0; i < sum.term_count; i++) {
    int64_t factor = irc_common_divisor(divisor, sum.terms[i].factor);
    if (factor > irc_max(best, 1) && factor < divisor &&
        irc_index_sum(pool, divide_terms(pool, index, factor).rest).high < factor) {
      best = factor;
    }
  }
  return best;
}

static bool is_lone(const irc_indices *pool, irc_index index, irc_atom_kind kind, irc_atom *atom) {
  irc_sum sum = irc_index_sum(pool, index);
  if (sum.term_count != 1 || sum.constant != 0 || sum.terms[0].factor != 1) {
    return false;
  }
  *atom = pool->atoms.items[sum.terms[0].atom];
  return atom->kind == kind;
}

irc_index irc_index_div(irc_indices *pool, irc_index index, int64_t divisor) {
  assert(divisor > 0);
  division parts = divide_terms(pool, index, divisor);
  irc_sum rest = irc_index_sum(pool, parts.rest);
  if (rest.high < divisor) {
    return parts.whole;
  }
  irc_atom inner;
  irc_index quotient = 0;
  int64_t factor = clean_factor(pool, parts.rest, divisor);
  if (factor) {
    quotient = irc_index_div(pool, divide_terms(pool, parts.rest, factor).whole, divisor / factor);
  } else if (is_lone(pool, parts.rest, IRC_ATOM_DIV, &inner)) {
    quotient = irc_index_div(pool, inner.operand, inner.amount * divisor);
  } else {
    quotient = from_atom(
        pool, (irc_atom){IRC_ATOM_DIV, parts.rest, divisor, 0, rest.high / divisor, rest.axes});
  }
  return combine(pool, parts.whole, quotient, 1);
}

irc_index irc_index_mod(irc_indices *pool, irc_index index, int64_t divisor) {
  assert(divisor > 0);
  irc_index rest = divide_terms(pool, index, divisor).rest;
  irc_sum sum = irc_index_sum(pool, rest);
  if (sum.high < divisor) {
    return rest;
  }
  int64_t factor = clean_factor(pool, rest, divisor);
  if (factor) {
    division parts = divide_terms(pool, rest, factor);
    return combine(pool, parts.rest, irc_index_mod(pool, parts.whole, divisor / factor), factor);
  }
  irc_atom inner;
  if (is_lone(pool, rest, IRC_ATOM_MOD, &inner) && inner.amount % divisor == 0) {
    return irc_index_mod(pool, inner.operand, divisor);
  }
  return from_atom(pool, (irc_atom){IRC_ATOM_MOD, rest, divisor, 0, divisor - 1, sum.axes});
}

int64_t irc_index_stride(const irc_indices *pool, irc_index index, int axis) {
  irc_sum sum = irc_index_sum(pool, index);
  for (int i = 0; i < sum.term_count; i++) {
    const irc_atom *atom = &pool->atoms.items[sum.terms[i].atom];
    if (atom->kind == IRC_ATOM_AXIS && atom->operand == axis) {
      return sum.terms[i].factor;
    }
  }
  return 0;
}
