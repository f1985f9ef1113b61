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

static int64_t add_product(int64_t sum, int64_t x, int64_t y) {
  return irc_size_calculate(IRC_SIZE_ADD, sum, irc_size_calculate(IRC_SIZE_MUL, x, y, 0), 0);
}

enum { NO_ATOM = -1 };

// The atom that is scaled, or NO_ATOM for 1; any other atom is its own.
static int64_t base_id(const irc_indices *pool, int64_t id) {
  const irc_atom *atom = &pool->atoms.items[id];
  if (atom->kind != IRC_ATOM_SCALED) {
    return id;
  }
  irc_sum operand = irc_index_sum(pool, atom->operand);
  return operand.term_count > 0 ? operand.terms[0].atom : NO_ATOM;
}

// A scaled 1 is its own base.
static const irc_atom *base_of(const irc_indices *pool, const irc_atom *atom) {
  int64_t id = base_id(pool, atom - pool->atoms.items);
  return id == NO_ATOM ? atom : &pool->atoms.items[id];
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
    sum.low = add_product(sum.low, term.factor, term.factor > 0 ? atom->low : atom->high);
    sum.high = add_product(sum.high, term.factor, term.factor > 0 ? atom->high : atom->low);
    sum.axes |= atom->axes;
    sum.tangled |= atom->kind == IRC_ATOM_AXIS ? 0 : atom->axes;
    sum.irregular |= base_of(pool, atom)->kind == IRC_ATOM_AXIS ? 0 : atom->axes;
    bool divides = atom->kind == IRC_ATOM_DIV || atom->kind == IRC_ATOM_MOD;
    sum.varies |=
        irc_varies(atom->amount) || (divides && irc_index_sum(pool, atom->operand).varies);
  }
  IRC_PUSH(pool->sums, sum);
  return index;
}

static irc_index scale(irc_indices *pool, irc_index index, int64_t size);

irc_index irc_index_constant(irc_indices *pool, int64_t value) {
  return irc_varies(value) ? scale(pool, irc_index_constant(pool, 1), value)
                           : intern_sum(pool, &(irc_term){0, value}, 0);
}

static irc_index single_term(irc_indices *pool, irc_term term) {
  return intern_sum(pool, (irc_term[]){{0, 0}, term}, 1);
}

static irc_index from_atom(irc_indices *pool, irc_atom atom) {
  if (atom.low >= atom.high) {
    return irc_index_constant(pool, atom.low);
  }
  // Schedulers name an axis by its bound.
  int64_t key[] = {atom.kind, atom.operand,
                   atom.kind == IRC_ATOM_AXIS ? irc_size_bound(atom.amount) : atom.amount};
  int id = irc_table_intern(&pool->atom_ids, key, sizeof key, pool->atoms.count);
  if (id == pool->atoms.count) {
    IRC_PUSH(pool->atoms, atom);
  }
  return single_term(pool, (irc_term){id, 1});
}

irc_index irc_index_axis(irc_indices *pool, int axis, int64_t extent) {
  return from_atom(pool, (irc_atom){IRC_ATOM_AXIS, axis, extent, 0, irc_size_bound(extent) - 1,
                                    irc_axis_bit(axis)});
}

irc_index irc_index_node(irc_indices *pool, int node, int64_t extent, irc_axes axes) {
  return from_atom(pool,
                   (irc_atom){IRC_ATOM_NODE, node, extent, 0, irc_size_bound(extent) - 1, axes});
}

static irc_index combine(irc_indices *pool, irc_index base, irc_index index, int64_t factor) {
  if (irc_varies(factor)) {
    return combine(pool, base, scale(pool, index, factor), 1);
  }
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

// A base atom, or NO_ATOM for 1, times a size.
static irc_index scale_atom(irc_indices *pool, int64_t id, int64_t size) {
  irc_index lone =
      id == NO_ATOM ? irc_index_constant(pool, 1) : single_term(pool, (irc_term){id, 1});
  irc_sum own = irc_index_sum(pool, lone);
  irc_size_term terms[IRC_MOST_SIZE_TERMS];
  int count = irc_size_terms(pool->sizes, size, terms);
  irc_index result = irc_index_constant(pool, 0);
  for (int i = 0; i < count; i++) {
    int64_t by = terms[i].product;
    int64_t ends[] = {irc_size_low(pool->sizes, by), irc_size_high(pool->sizes, by)};
    irc_atom atom = {IRC_ATOM_SCALED, lone, by, INT64_MAX, INT64_MIN, own.axes};
    for (int corner = 0; corner < 4; corner++) {
      int64_t value = add_product(0, ends[corner / 2], corner % 2 ? own.low : own.high);
      atom.low = irc_min(atom.low, value);
      atom.high = irc_max(atom.high, value);
    }
    result = combine(pool, result, by == 1 ? lone : from_atom(pool, atom), terms[i].factor);
  }
  return result;
}

// What a term multiplies its base atom by.
static int64_t coefficient(const irc_indices *pool, irc_term term) {
  const irc_atom *atom = &pool->atoms.items[term.atom];
  return atom->kind == IRC_ATOM_SCALED ? irc_size_mul(pool->sizes, atom->amount, term.factor)
                                       : term.factor;
}

static irc_index scale(irc_indices *pool, irc_index index, int64_t size) {
  irc_sum sum = irc_index_sum(pool, index);
  irc_index result = scale_atom(pool, NO_ATOM, irc_size_mul(pool->sizes, size, sum.constant));
  for (int i = 0; i < sum.term_count; i++) {
    int64_t by = irc_size_mul(pool->sizes, size, coefficient(pool, sum.terms[i]));
    result = combine(pool, result, scale_atom(pool, base_id(pool, sum.terms[i].atom), by), 1);
  }
  return result;
}

// The whole coefficient of a base atom, or with NO_ATOM what depends on none.
static int64_t weight_of(const irc_indices *pool, irc_sum sum, int64_t id) {
  int64_t weight = id == NO_ATOM ? sum.constant : 0;
  for (int i = 0; i < sum.term_count; i++) {
    if (base_id(pool, sum.terms[i].atom) == id) {
      weight = irc_size_add(pool->sizes, weight, coefficient(pool, sum.terms[i]));
    }
  }
  return weight;
}

int64_t irc_index_gather_terms(const irc_indices *pool, irc_sum sum, int position,
                               const irc_atom **base) {
  int64_t id = base_id(pool, sum.terms[position].atom);
  *base = id == NO_ATOM ? NULL : &pool->atoms.items[id];
  for (int i = 0; sum.varies && i < position; i++) {
    if (base_id(pool, sum.terms[i].atom) == id) {
      return 0;
    }
  }
  sum.constant = 0;
  return sum.varies ? weight_of(pool, sum, id) : sum.terms[position].factor;
}

// The base atom of a term, or NO_ATOM if it has none or an earlier term has the same.
static int64_t new_base(const irc_indices *pool, irc_sum sum, int position) {
  int64_t id = base_id(pool, sum.terms[position].atom);
  for (int i = 0; sum.varies && i < position; i++) {
    id = base_id(pool, sum.terms[i].atom) == id ? NO_ATOM : id;
  }
  return id;
}

// The highest or the lowest value, as a size.
static int64_t extreme(irc_indices *pool, irc_index index, bool highest) {
  irc_sizes *s = pool->sizes;
  irc_sum sum = irc_index_sum(pool, index);
  int64_t total = weight_of(pool, sum, NO_ATOM);
  for (int i = 0; sum.varies && i < sum.term_count; i++) {
    int64_t id = new_base(pool, sum, i);
    int64_t weight = id == NO_ATOM ? 0 : weight_of(pool, sum, id);
    bool rises = irc_size_low(s, weight) >= 0;
    if (!rises && irc_size_high(s, weight) > 0) {
      return highest ? sum.high : sum.low;
    }
    if (weight != 0 && rises == highest) {
      irc_atom atom = pool->atoms.items[id];
      int64_t count =
          atom.kind != IRC_ATOM_DIV
              ? atom.amount
              : irc_size_ceil_div(s, irc_size_add(s, extreme(pool, atom.operand, true), 1),
                                  atom.amount);
      total = irc_size_add(s, total, irc_size_mul(s, weight, irc_size_add(s, count, -1)));
    }
  }
  return sum.varies ? total : highest ? sum.high : sum.low;
}

static bool is_natural(irc_indices *pool, irc_index index) {
  return irc_index_sum(pool, index).low >= 0 ||
         irc_size_low(pool->sizes, extreme(pool, index, false)) >= 0;
}

bool irc_index_is_within(irc_indices *pool, irc_index index, int64_t extent) {
  irc_sizes *s = pool->sizes;
  return is_natural(pool, index) &&
         (irc_index_sum(pool, index).high < irc_size_low(s, extent) ||
          irc_size_at_most(s, irc_size_add(s, extreme(pool, index, true), 1), extent));
}

static int count_divisions(const irc_indices *pool, irc_index index) {
  irc_sum sum = irc_index_sum(pool, index);
  int count = 0;
  for (int i = 0; i < sum.term_count; i++) {
    int64_t id = new_base(pool, sum, i);
    irc_atom_kind kind = id == NO_ATOM ? IRC_ATOM_AXIS : pool->atoms.items[id].kind;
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
    int64_t id = new_base(pool, sum, i);
    if (id == NO_ATOM || pool->atoms.items[id].kind != IRC_ATOM_MOD) {
      continue;
    }
    irc_atom atom = pool->atoms.items[id];
    int64_t weight = weight_of(pool, sum, id);
    int64_t removed = irc_size_mul(pool->sizes, weight, -1);
    irc_index other = combine(pool, index, single_term(pool, (irc_term){id, 1}), removed);
    other = combine(pool, other, atom.operand, weight);
    other = combine(pool, other, irc_index_div(pool, atom.operand, atom.amount),
                    irc_size_mul(pool->sizes, removed, atom.amount));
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
  int64_t low = irc_size_low(pool->sizes, extreme(pool, rest, false));
  int64_t periods = floor_div(irc_max(irc_index_sum(pool, rest).low, low), divisor);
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
  return atom->kind == kind && !irc_varies(atom->amount);
}

// For a divisor that varies, `rest` is only known not to be negative.
static division divide_by_size(irc_indices *pool, irc_index index, int64_t divisor) {
  irc_sum sum = irc_index_sum(pool, index);
  irc_index whole = irc_index_constant(pool, 0);
  for (int i = -1; i < sum.term_count; i++) {
    int64_t id = i < 0 ? NO_ATOM : new_base(pool, sum, i);
    int64_t quotient = 0;
    if ((i < 0 || id != NO_ATOM) &&
        irc_size_quotient(pool->sizes, weight_of(pool, sum, id), divisor, &quotient)) {
      whole = combine(pool, whole, scale_atom(pool, id, quotient), 1);
    }
  }
  irc_index rest = combine(pool, index, whole, irc_size_mul(pool->sizes, divisor, -1));
  return is_natural(pool, rest) ? (division){whole, rest}
                                : (division){irc_index_constant(pool, 0), index};
}

static irc_index quotient_by_size(irc_indices *pool, irc_index index, int64_t divisor) {
  irc_sizes *s = pool->sizes;
  division parts = divide_by_size(pool, index, divisor);
  if (irc_index_is_within(pool, parts.rest, divisor)) {
    return parts.whole;
  }
  irc_sum rest = irc_index_sum(pool, parts.rest);
  int64_t count =
      irc_size_ceil_div(s, irc_size_add(s, extreme(pool, parts.rest, true), 1), divisor);
  int64_t high = irc_min(irc_size_high(s, count) - 1, rest.high);
  return combine(pool, parts.whole,
                 from_atom(pool, (irc_atom){IRC_ATOM_DIV, parts.rest, divisor, 0, irc_max(high, 0),
                                            rest.axes}),
                 1);
}

static irc_index remainder_by_size(irc_indices *pool, irc_index index, int64_t divisor) {
  irc_index rest = divide_by_size(pool, index, divisor).rest;
  return irc_index_is_within(pool, rest, divisor)
             ? rest
             : from_atom(pool,
                         (irc_atom){IRC_ATOM_MOD, rest, divisor, 0, irc_size_bound(divisor) - 1,
                                    irc_index_sum(pool, rest).axes});
}

irc_index irc_index_div(irc_indices *pool, irc_index index, int64_t divisor) {
  assert(divisor > 0);
  if (irc_varies(divisor)) {
    return quotient_by_size(pool, index, divisor);
  }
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
  if (irc_varies(divisor)) {
    return remainder_by_size(pool, index, divisor);
  }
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

int64_t irc_index_step(const irc_indices *pool, irc_index index, int axis) {
  irc_sum sum = irc_index_sum(pool, index);
  for (int i = 0; i < sum.term_count; i++) {
    const irc_atom *atom = base_of(pool, &pool->atoms.items[sum.terms[i].atom]);
    if (atom->kind == IRC_ATOM_AXIS && atom->operand == axis) {
      return weight_of(pool, sum, atom - pool->atoms.items);
    }
  }
  return 0;
}
