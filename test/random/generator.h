// The generator of random valid programs. A seed always gives the same program.
#ifndef IRC_TEST_RANDOM_GENERATOR_H
#define IRC_TEST_RANDOM_GENERATOR_H

#include "ir/builder.h"
#include "ir/size.h"
#include "runtime/base/table.h"

enum { MOST_STEPS = 12, MOST_ELEMENTS = 60000 };

// The program's first `steps` steps, or all of them if it has fewer.
irc_module *generate_program(uint64_t seed, int steps);

typedef struct {
  irc_builder b;
  uint64_t state;
  IRC_VECTOR(irc_value) pool; // the results of the steps so far
  bool has_states, is_quantised;
  int64_t dims[3]; // those that vary
  int dim_count;
  int depth;       // of the body being made
  irc_dtype usual; // the float type that most of this program uses
} generator;

// Random choices. C leaves open the order in which arguments are evaluated, so no call takes two.
int64_t between(generator *g, int64_t low, int64_t high);
bool chance(generator *g, int percent);
int64_t pick_from(generator *g, const int64_t *items, int count);
#define PICK(g, ...) pick_from(g, IRC_INTS(__VA_ARGS__))
int64_t pick_extent(generator *g);
// In a program that has dimensions, now and then one of those in place of the number.
int64_t or_dimension(generator *g, int64_t extent);
irc_dtype pick_dtype(generator *g);
irc_dtype pick_float(generator *g);
irc_type pick_type(generator *g, irc_dtype dtype, int rank);
void pick_permutation(generator *g, int64_t *perm, int count);

// Operands. `earlier` is mostly a recent result, of at least this rank.
irc_value earlier(generator *g, int rank);
irc_value earlier_float(generator *g, int rank);
irc_value new_input(generator *g, irc_type type); // or a state, in a program that has them
irc_value new_constant(generator *g, irc_type type, double scale);
// Any of the three, of exactly this type, perhaps behind views.
irc_value any_value(generator *g, irc_type type);
// A value that broadcasts to this type.
irc_value any_operand(generator *g, irc_type type);

// Factors of products in a quantised program: a constant that is kept compact, with its blocks
// along `depth_axis`; and x rounded to codes, or now and then other codes of its shape, as i32.
irc_value compact_weights(generator *g, irc_type type, int depth_axis);
irc_value quantised_activations(generator *g, irc_value x, int depth_axis);

// Each step adds a few instructions. One that breaks a type rule is taken back.
typedef irc_value step_function(generator *g);
step_function step_unary, step_binary, step_select, step_cast, step_special, step_reshape,
    step_transpose, step_broadcast, step_slice, step_pad, step_window, step_concat, step_gather,
    step_scatter, step_update_slice, step_reduce, step_normalise, step_scan, step_matmul,
    step_contract, step_projections, step_conv, step_pool, step_attention, step_conv_layers,
    step_large_product, step_long_chain, step_quantise, step_unpack, step_embedding, step_control,
    step_draw, step_grouped_conv, step_growth;
void add_step(generator *g);

// Copies all but the draft's parameters, which `mapped` has already.
void copy_draft(irc_builder *b, const irc_function *draft, irc_value *mapped);

#endif
