// Arithmetic on sizes, as polynomials whose atoms are dimensions, quotients and choices.
#include "ir/size.h"

#include <string.h>

enum {
  MOST_DEGREE = 8,
  HASH_BITS = 32,
  DEEPEST_PROOF = 5, // atoms that are replaced to find a bound. Each one multiplies the time
};

typedef struct {
  int64_t factor;
  int degree;
  int64_t atoms[MOST_DEGREE]; // their keys, falling
} term;

// The terms fall in degree, then in their atoms, so a constant comes last.
typedef struct {
  int count;
  bool too_large;
  term terms[IRC_MOST_SIZE_TERMS];
} polynomial;

static int64_t plus(int64_t a, int64_t b) {
  return irc_size_calculate(IRC_SIZE_ADD, a, b, 0);
}

static int64_t times(int64_t a, int64_t b) {
  return irc_size_calculate(IRC_SIZE_MUL, a, b, 0);
}

static int64_t floor_div(int64_t a, int64_t b) {
  return irc_size_calculate(IRC_SIZE_DIV, a, b, 0);
}

// Nodes are ordered by depth and then by a hash of what they are made of, so that a size has the
// same form whatever was built before it. Dimensions come first, as they were declared.
static int64_t key_of(const irc_sizes *s, int64_t size) {
  int position = irc_size_position(size);
  return (s->nodes.items[position].order << IRC_SIZE_POSITION_BITS) + position;
}

static int position_of(int64_t key) {
  return (int)(key & ((1 << IRC_SIZE_POSITION_BITS) - 1));
}

static int64_t order_of(const irc_sizes *s, const irc_size_node *node) {
  enum { DEEPEST = (1 << (63 - HASH_BITS - IRC_SIZE_POSITION_BITS)) - 1 };
  int64_t words[7] = {node->op};
  int64_t depth = 0;
  for (int i = 0; i < 3; i++) {
    const irc_size_node *operand = irc_size_node_of(s, node->operands[i]);
    words[1 + i] = operand ? operand->order + 1 : 0;
    words[4 + i] = operand ? 0 : node->operands[i];
    depth = irc_max(depth, operand ? operand->order >> HASH_BITS : 0);
  }
  return (irc_min(depth + 1, DEEPEST) << HASH_BITS) + (uint32_t)irc_hash(words, sizeof words);
}

static int compare_terms(const term *a, const term *b) {
  int order = a->degree - b->degree;
  for (int i = 0; order == 0 && i < a->degree; i++) {
    order = (a->atoms[i] > b->atoms[i]) - (a->atoms[i] < b->atoms[i]);
  }
  return order;
}

static void add_term(polynomial *p, const term *t) {
  int at = 0;
  while (at < p->count && compare_terms(&p->terms[at], t) > 0) {
    at++;
  }
  term *place = p->terms + at;
  if (at < p->count && compare_terms(place, t) == 0) {
    place->factor = plus(place->factor, t->factor);
    if (place->factor == 0) {
      memmove(place, place + 1, (size_t)(--p->count - at) * sizeof *t);
    }
  } else if (t->factor != 0 && p->count == IRC_MOST_SIZE_TERMS) {
    p->too_large = true;
  } else if (t->factor != 0) {
    memmove(place + 1, place, (size_t)(p->count++ - at) * sizeof *t);
    *place = *t;
  }
}

static void add_times_term(polynomial *sum, const polynomial *p, const term *by) {
  sum->too_large |= p->too_large;
  for (int n = 0; n < p->count; n++) {
    const term *t = &p->terms[n];
    term product = {times(t->factor, by->factor), t->degree + by->degree};
    if (product.degree > MOST_DEGREE) {
      sum->too_large = true;
      return;
    }
    for (int i = 0, j = 0; i + j < product.degree;) {
      int64_t *next = &product.atoms[i + j];
      bool own = j == by->degree || (i < t->degree && t->atoms[i] > by->atoms[j]);
      *next = own ? t->atoms[i++] : by->atoms[j++];
    }
    add_term(sum, &product);
  }
}

static void add_scaled(polynomial *sum, const polynomial *p, int64_t factor) {
  add_times_term(sum, p, &(term){factor});
}

static void add_product(polynomial *sum, const polynomial *p, const polynomial *q) {
  sum->too_large |= q->too_large;
  for (int i = 0; i < q->count; i++) {
    add_times_term(sum, p, &q->terms[i]);
  }
}

// A sum or product that is too large for a polynomial is an atom.
static polynomial expand(const irc_sizes *s, int64_t size) {
  const irc_size_node *node = irc_size_node_of(s, size);
  polynomial p = {0};
  if (node == NULL) {
    add_term(&p, &(term){plus(size, 0)});
    return p;
  }
  bool is_whole = node->operands[2] != 0;
  if (is_whole || (node->op != IRC_SIZE_ADD && node->op != IRC_SIZE_MUL)) {
    return (polynomial){1, .terms = {{1, 1, {key_of(s, size)}}}};
  }
  polynomial a = expand(s, node->operands[0]);
  polynomial b = expand(s, node->operands[1]);
  if (node->op == IRC_SIZE_ADD) {
    add_scaled(&a, &b, 1);
    return a;
  }
  add_product(&p, &a, &b);
  return p;
}

typedef struct {
  int64_t low, high;
} interval;

static interval interval_product(interval a, interval b) {
  int64_t corners[] = {times(a.low, b.low), times(a.low, b.high), times(a.high, b.low),
                       times(a.high, b.high)};
  return (interval){irc_min(irc_min(corners[0], corners[1]), irc_min(corners[2], corners[3])),
                    irc_max(irc_max(corners[0], corners[1]), irc_max(corners[2], corners[3]))};
}

// The bounds that the terms have when taken one by one.
static interval loose_bounds(const irc_sizes *s, const polynomial *p) {
  interval sum = {0};
  for (int i = 0; i < p->count; i++) {
    interval part = {p->terms[i].factor, p->terms[i].factor};
    for (int j = 0; j < p->terms[i].degree; j++) {
      const irc_size_node *atom = &s->nodes.items[position_of(p->terms[i].atoms[j])];
      part = interval_product(part, (interval){atom->low, atom->high});
    }
    sum = (interval){plus(sum.low, part.low), plus(sum.high, part.high)};
  }
  return sum;
}

// p = slope * atom + rest, for p's latest atom.
typedef struct {
  const irc_size_node *atom;
  polynomial slope, rest;
} line;

static bool as_line(const irc_sizes *s, const polynomial *p, line *l) {
  int64_t latest = 0;
  for (int i = 0; i < p->count; i++) {
    latest = p->terms[i].degree ? irc_max(latest, p->terms[i].atoms[0]) : latest;
  }
  *l = (line){&s->nodes.items[position_of(latest)]};
  for (int i = 0; i < p->count; i++) {
    term t = p->terms[i];
    if (t.degree == 0 || t.atoms[0] != latest) {
      add_term(&l->rest, &t);
    } else if (t.degree > 1 && t.atoms[1] == latest) {
      return false;
    } else {
      memmove(t.atoms, t.atoms + 1, (size_t)--t.degree * sizeof *t.atoms);
      add_term(&l->slope, &t);
    }
  }
  return true;
}

static int64_t least(const irc_sizes *s, const polynomial *p, int depth);

// With (size + shift) / divisor in the atom's place.
static int64_t least_with(const irc_sizes *s, const line *l, int64_t size, int64_t shift,
                          int64_t divisor, int depth) {
  polynomial p = {0};
  polynomial replacement = expand(s, size);
  add_term(&replacement, &(term){shift});
  add_scaled(&p, &l->rest, divisor);
  add_product(&p, &l->slope, &replacement);
  return p.too_large ? INT64_MIN : -floor_div(-least(s, &p, depth - 1), divisor);
}

// A lower bound that knows what terms have in common: n - min(n, 5) is not negative.
static int64_t least(const irc_sizes *s, const polynomial *p, int depth) {
  int64_t best = loose_bounds(s, p).low;
  line l;
  if (depth == 0 || p->count < 2 || p->terms[1].degree == 0 || !as_line(s, p, &l)) {
    return best;
  }
  const irc_size_node *atom = l.atom;
  const int64_t *operands = atom->operands;
  best = irc_max(best, irc_min(least_with(s, &l, atom->low, 0, 1, depth),
                               least_with(s, &l, atom->high, 0, 1, depth)));
  interval slope = loose_bounds(s, &l.slope);
  bool rises = slope.low >= 0;
  bool is_monotonic = rises || slope.high <= 0;
  if (atom->op == IRC_SIZE_MIN || atom->op == IRC_SIZE_MAX || atom->op == IRC_SIZE_IF_NEGATIVE) {
    int first = atom->op == IRC_SIZE_IF_NEGATIVE;
    int64_t a = least_with(s, &l, operands[first], 0, 1, depth);
    int64_t b = least_with(s, &l, operands[first + 1], 0, 1, depth);
    bool takes_better = !first && is_monotonic && rises == (atom->op == IRC_SIZE_MAX);
    return irc_max(best, takes_better ? irc_max(a, b) : irc_min(a, b));
  }
  if (atom->op == IRC_SIZE_DIV && is_monotonic && !irc_varies(operands[1])) {
    int64_t shift = rises ? 1 - operands[1] : 0;
    return irc_max(best, least_with(s, &l, operands[0], shift, operands[1], depth));
  }
  return best;
}

static interval bounds_of(const irc_sizes *s, const polynomial *p) {
  polynomial negated = {0};
  add_scaled(&negated, p, -1);
  return (interval){least(s, p, DEEPEST_PROOF), -least(s, &negated, DEEPEST_PROOF)};
}

static interval range_of(const irc_sizes *s, int64_t size) {
  return (interval){irc_size_low(s, size), irc_size_high(s, size)};
}

static interval quotient_bounds(interval a, interval b) {
  if (b.low == b.high) {
    return (interval){floor_div(a.low, b.low), floor_div(a.high, b.low)};
  }
  if (a.low >= 0 && b.low >= 0) {
    return (interval){b.low ? a.low / b.high : 0, a.high / irc_max(b.low, 1)};
  }
  int64_t largest = irc_max(-a.low, a.high);
  return (interval){-largest, largest};
}

static interval operation_bounds(const irc_sizes *s, const irc_size_node *node) {
  interval a = range_of(s, node->operands[0]);
  interval b = range_of(s, node->operands[1]);
  interval c = range_of(s, node->operands[2]);
  if (node->op == IRC_SIZE_MUL) {
    return interval_product(a, b);
  }
  if (node->op == IRC_SIZE_DIV) {
    return quotient_bounds(a, b);
  }
  if (node->op == IRC_SIZE_IF_NEGATIVE) {
    return (interval){irc_min(b.low, c.low), irc_max(b.high, c.high)};
  }
  return (interval){irc_size_calculate(node->op, a.low, b.low, 0),
                    irc_size_calculate(node->op, a.high, b.high, 0)};
}

// A sum or a product is marked as an atom by a third operand of 1.
static int64_t intern(irc_sizes *s, irc_size_op op, int64_t a, int64_t b, int64_t c) {
  int64_t key[] = {op, a, b, c};
  int position = irc_table_find(&s->ids, key, sizeof key);
  if (position >= 0) {
    return irc_sizes_handle(s, position);
  }
  irc_size_node node = {op, {a, b, c}};
  interval bounds = operation_bounds(s, &node);
  if (op == IRC_SIZE_ADD && c == 0) {
    polynomial sum = expand(s, a);
    polynomial last = expand(s, b);
    add_scaled(&sum, &last, 1);
    bounds = bounds_of(s, &sum);
  }
  node.low = bounds.low;
  node.high = bounds.high;
  node.order = order_of(s, &node);
  int64_t handle = irc_sizes_add(s, node);
  if (!s->full) {
    irc_table_put(&s->ids, key, sizeof key, s->nodes.count - 1);
  }
  return handle;
}

static int64_t unless_constant(const irc_sizes *s, int64_t size) {
  return irc_size_low(s, size) == irc_size_high(s, size) ? irc_size_low(s, size) : size;
}

static int64_t product_of_atoms(irc_sizes *s, const term *t) {
  int64_t product = 1;
  for (int i = t->degree - 1; i >= 0; i--) {
    int64_t atom = irc_sizes_handle(s, position_of(t->atoms[i]));
    product = product == 1 ? atom : intern(s, IRC_SIZE_MUL, product, atom, 0);
  }
  return product;
}

static int64_t sum_of_terms(irc_sizes *s, const polynomial *p) {
  int64_t sum = 0;
  for (int i = 0; i < p->count; i++) {
    const term *t = &p->terms[i];
    int64_t part = t->degree ? product_of_atoms(s, t) : t->factor;
    if (t->degree && t->factor != 1) {
      part = intern(s, IRC_SIZE_MUL, part, t->factor, 0);
    }
    sum = i == 0 ? part : intern(s, IRC_SIZE_ADD, sum, part, 0);
  }
  return sum;
}

static int64_t build(irc_sizes *s, const polynomial *p) {
  return unless_constant(s, sum_of_terms(s, p));
}

static bool is_plain(const irc_sizes *s, int64_t size) {
  return irc_size_node_of(s, size) == NULL;
}

int64_t irc_size_dim(irc_sizes *s, const char *name, int64_t low, int64_t high) {
  int64_t order = 0;
  for (int i = 0; i < s->nodes.count; i++) {
    order += s->nodes.items[i].op == IRC_SIZE_DIM;
  }
  return low == high ? low
                     : irc_sizes_add(s, (irc_size_node){IRC_SIZE_DIM, {0}, low, high, name, order});
}

void irc_size_rewind(irc_sizes *s, int count) {
  if (count == s->nodes.count) {
    return;
  }
  s->nodes.count = count;
  irc_table_free(&s->ids);
  s->ids = (irc_table){0};
  for (int i = 0; i < count; i++) {
    const irc_size_node *node = &s->nodes.items[i];
    int64_t key[] = {node->op, node->operands[0], node->operands[1], node->operands[2]};
    irc_table_put(&s->ids, key, sizeof key, i);
  }
}

int64_t irc_size_partial_sum(irc_sizes *s, int64_t a, int64_t b) {
  if (a == 0 || b == 0 || (is_plain(s, a) && is_plain(s, b))) {
    return a == 0 ? b : b == 0 ? a : plus(a, b);
  }
  polynomial sum = expand(s, a);
  polynomial other = expand(s, b);
  add_scaled(&sum, &other, 1);
  return sum.too_large ? intern(s, IRC_SIZE_ADD, a, b, 1) : sum_of_terms(s, &sum);
}

int64_t irc_size_add(irc_sizes *s, int64_t a, int64_t b) {
  return unless_constant(s, irc_size_partial_sum(s, a, b));
}

int64_t irc_size_mul(irc_sizes *s, int64_t a, int64_t b) {
  if (a == 1 || b == 1 || (is_plain(s, a) && is_plain(s, b))) {
    return a == 1 ? b : b == 1 ? a : times(a, b);
  }
  polynomial product = {0};
  polynomial left = expand(s, a);
  polynomial right = expand(s, b);
  add_product(&product, &left, &right);
  return product.too_large ? intern(s, IRC_SIZE_MUL, a, b, 1) : build(s, &product);
}

int64_t irc_size_sub(irc_sizes *s, int64_t a, int64_t b) {
  return a == b ? 0 : irc_size_add(s, a, irc_size_mul(s, b, -1));
}

int64_t irc_size_affine(irc_sizes *s, int64_t a, int64_t factor, int64_t addend) {
  return irc_size_add(s, irc_size_mul(s, a, factor), addend);
}

static bool divide_term(const term *t, const term *by, term *quotient) {
  *quotient = (term){t->factor / by->factor};
  int matched = 0;
  for (int i = 0; i < t->degree; i++) {
    if (matched < by->degree && by->atoms[matched] == t->atoms[i]) {
      matched++;
    } else {
      quotient->atoms[quotient->degree++] = t->atoms[i];
    }
  }
  return matched == by->degree && t->factor % by->factor == 0;
}

bool irc_size_quotient(irc_sizes *s, int64_t a, int64_t b, int64_t *quotient) {
  if (is_plain(s, a) && is_plain(s, b)) {
    int64_t whole = floor_div(a, b);
    bool exact = b != 0 && times(whole, b) == a;
    if (exact && quotient != NULL) {
      *quotient = whole;
    }
    return exact;
  }
  polynomial rest = expand(s, a);
  polynomial divisor = expand(s, b);
  polynomial whole = {0};
  while (divisor.count > 0 && rest.count > 0 && !rest.too_large && !whole.too_large) {
    term next;
    if (!divide_term(rest.terms, divisor.terms, &next)) {
      return false;
    }
    add_term(&whole, &next);
    next.factor = -next.factor;
    add_times_term(&rest, &divisor, &next);
  }
  bool exact = divisor.count > 0 && !rest.too_large && !whole.too_large;
  if (exact && quotient != NULL) {
    *quotient = build(s, &whole);
  }
  return exact;
}

// The terms have no factor in common with the divisor, and the constant is below it.
static int64_t divide_rest(irc_sizes *s, const polynomial *rest, int64_t constant,
                           int64_t divisor) {
  const term *first = rest->terms;
  if (rest->count == 1 && first->degree == 1 && first->factor == 1) {
    irc_size_node inner = s->nodes.items[position_of(first->atoms[0])];
    if (inner.op == IRC_SIZE_DIV && is_plain(s, inner.operands[1])) {
      return irc_size_div(s, irc_size_add(s, inner.operands[0], times(constant, inner.operands[1])),
                          times(divisor, inner.operands[1]));
    }
  }
  int64_t dividend = irc_size_add(s, build(s, rest), constant);
  return is_plain(s, dividend) ? floor_div(dividend, divisor)
                               : unless_constant(s, intern(s, IRC_SIZE_DIV, dividend, divisor, 0));
}

static int64_t divide_by_number(irc_sizes *s, int64_t a, int64_t divisor) {
  polynomial p = expand(s, a);
  polynomial whole = {0};
  polynomial rest = {0};
  int64_t constant = 0;
  int64_t common = divisor;
  for (int i = 0; i < p.count; i++) {
    term t = p.terms[i];
    if (t.degree == 0 || t.factor % divisor == 0) {
      int64_t quotient = floor_div(t.factor, divisor);
      constant += t.factor - (quotient * divisor);
      t.factor = quotient;
      add_term(&whole, &t);
    } else {
      common = irc_common_divisor(common, t.factor);
      add_term(&rest, &t);
    }
  }
  for (int i = 0; i < rest.count; i++) {
    rest.terms[i].factor /= common;
  }
  return irc_size_add(s, build(s, &whole),
                      divide_rest(s, &rest, constant / common, divisor / common));
}

int64_t irc_size_div(irc_sizes *s, int64_t a, int64_t b) {
  int64_t quotient = 0;
  if (b == 0 || b == 1 || (is_plain(s, a) && is_plain(s, b))) {
    return b == 1 ? a : floor_div(a, b);
  }
  if (is_plain(s, b)) {
    return b > 0 ? divide_by_number(s, a, plus(b, 0))
                 : divide_by_number(s, irc_size_mul(s, a, -1), times(b, -1));
  }
  return irc_size_quotient(s, a, b, &quotient)
             ? quotient
             : unless_constant(s, intern(s, IRC_SIZE_DIV, a, b, 0));
}

int64_t irc_size_ceil_div(irc_sizes *s, int64_t a, int64_t b) {
  int64_t quotient = 0;
  if (!is_plain(s, b) && irc_size_quotient(s, a, b, &quotient)) {
    return quotient;
  }
  return irc_size_div(s, irc_size_add(s, a, irc_size_add(s, b, -1)), b);
}

int64_t irc_size_round_up(irc_sizes *s, int64_t a, int64_t multiple) {
  return irc_size_mul(s, irc_size_ceil_div(s, a, multiple), multiple);
}

int64_t irc_size_mod(irc_sizes *s, int64_t a, int64_t b) {
  return irc_size_sub(s, a, irc_size_mul(s, irc_size_div(s, a, b), b));
}

bool irc_size_at_most(irc_sizes *s, int64_t a, int64_t b) {
  if (a == b || irc_size_high(s, a) <= irc_size_low(s, b)) {
    return true;
  }
  if (is_plain(s, a) || is_plain(s, b)) {
    return false;
  }
  polynomial difference = expand(s, b);
  polynomial smaller = expand(s, a);
  add_scaled(&difference, &smaller, -1);
  return !difference.too_large && least(s, &difference, DEEPEST_PROOF) >= 0;
}

static int64_t extreme(irc_sizes *s, irc_size_op op, int64_t a, int64_t b) {
  if (irc_size_at_most(s, a, b)) {
    return op == IRC_SIZE_MIN ? a : b;
  }
  if (irc_size_at_most(s, b, a)) {
    return op == IRC_SIZE_MIN ? b : a;
  }
  bool in_order = is_plain(s, b) || (!is_plain(s, a) && key_of(s, a) > key_of(s, b));
  return unless_constant(s, intern(s, op, in_order ? a : b, in_order ? b : a, 0));
}

int64_t irc_size_min(irc_sizes *s, int64_t a, int64_t b) {
  return extreme(s, IRC_SIZE_MIN, a, b);
}

int64_t irc_size_max(irc_sizes *s, int64_t a, int64_t b) {
  return extreme(s, IRC_SIZE_MAX, a, b);
}

int64_t irc_size_choose(irc_sizes *s, int64_t a, int64_t b, int64_t x, int64_t y) {
  if (x == y || irc_size_at_most(s, b, a)) {
    return y;
  }
  int64_t difference = irc_size_sub(s, a, b);
  return irc_size_high(s, difference) < 0 ? x : intern(s, IRC_SIZE_IF_NEGATIVE, difference, x, y);
}

int64_t irc_size_count(irc_sizes *s, const irc_type *type) {
  int64_t count = 1;
  for (int d = 0; d < type->rank; d++) {
    count = irc_size_mul(s, count, type->dims[d]);
  }
  return count;
}

int irc_size_terms(irc_sizes *s, int64_t a, irc_size_term terms[IRC_MOST_SIZE_TERMS]) {
  polynomial p = expand(s, a);
  for (int i = 0; i < p.count; i++) {
    terms[i] = (irc_size_term){p.terms[i].factor, product_of_atoms(s, &p.terms[i])};
  }
  return p.count;
}

int64_t irc_size_divisor(irc_sizes *s, int64_t a) {
  if (is_plain(s, a)) {
    return llabs(plus(a, 0));
  }
  polynomial p = expand(s, a);
  int64_t divisor = 0;
  for (int i = 0; i < p.count; i++) {
    divisor = irc_common_divisor(divisor, p.terms[i].factor);
  }
  return divisor;
}
