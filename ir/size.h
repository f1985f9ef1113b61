// Arithmetic on sizes. Each function takes plain numbers too, and gives one where it can.
// A result is a polynomial in one canonical form, so that equal sizes are nearly always equal
// handles; different handles may still be equal in every run.
#ifndef IRC_IR_SIZE_H
#define IRC_IR_SIZE_H

#include "runtime/tensor/sizes.h"

// Declares a dimension, whose name must be new. 0 <= low <= high; if they are equal, it is that.
int64_t irc_size_dim(irc_sizes *s, const char *name, int64_t low, int64_t high);

// Forgets all but the first `count` nodes.
void irc_size_rewind(irc_sizes *s, int count);

// A number from a model, which must not be taken for a handle.
static inline int64_t irc_size_literal(int64_t number) {
  return irc_varies(number) ? INT64_C(1) << 62 : number;
}

int64_t irc_size_add(irc_sizes *s, int64_t a, int64_t b);
int64_t irc_size_sub(irc_sizes *s, int64_t a, int64_t b);
int64_t irc_size_mul(irc_sizes *s, int64_t a, int64_t b);
int64_t irc_size_affine(irc_sizes *s, int64_t a, int64_t factor, int64_t addend);
// These round down, or up, and a divisor of 0 gives a quotient of 0.
int64_t irc_size_div(irc_sizes *s, int64_t a, int64_t b);
int64_t irc_size_ceil_div(irc_sizes *s, int64_t a, int64_t b);
int64_t irc_size_round_up(irc_sizes *s, int64_t a, int64_t multiple);
int64_t irc_size_mod(irc_sizes *s, int64_t a, int64_t b);
int64_t irc_size_min(irc_sizes *s, int64_t a, int64_t b);
int64_t irc_size_max(irc_sizes *s, int64_t a, int64_t b);
// a < b ? x : y
int64_t irc_size_choose(irc_sizes *s, int64_t a, int64_t b, int64_t x, int64_t y);
// The elements of a type.
int64_t irc_size_count(irc_sizes *s, const irc_type *type);

// These two are true only of what is shown to hold in every run.
bool irc_size_at_most(irc_sizes *s, int64_t a, int64_t b);
// Whether b divides a. `quotient` may be NULL.
bool irc_size_quotient(irc_sizes *s, int64_t a, int64_t b, int64_t *quotient);

// A size as the sum of its terms, each a number times a product of sizes, or times 1.
enum { IRC_MOST_SIZE_TERMS = 16 };
typedef struct {
  int64_t factor, product;
} irc_size_term;
int irc_size_terms(irc_sizes *s, int64_t a, irc_size_term terms[IRC_MOST_SIZE_TERMS]);

// The greatest number that is known to divide it; 0 for 0.
int64_t irc_size_divisor(irc_sizes *s, int64_t a);

// Keeps its terms even if it is the same in every run, as b - b / 2 is from 1 to 2, so that further
// terms give the form of the whole sum. irc_size_add finishes it.
int64_t irc_size_partial_sum(irc_sizes *s, int64_t a, int64_t b);

#endif
