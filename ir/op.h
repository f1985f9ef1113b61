// Ops and their traits. The rows are in ir/ops.def.
//
// The attribute column lists `name:kind` for a required attribute and `name:kind=default` for an
// optional one. An empty default depends on the operands, and the type rule fills it in.
//
// The kinds `size` and `sizes` are integers that may vary; see ir/size.h.
//
// The builder puts attributes in one normal form, which is all that later code sees: every
// attribute is present, axes are not negative, lists have their full length, and reduced axes rise.
//
//   iota       each element is its own index along `axis`
//   size       the value of `of` in this run, as an i64[]
//   set_dim    gives the dimension `dim` the value of one integer, for the instructions after it
//   reshape    `shape` holds no -1. Counts that are not shown to be equal are compared in each run
//   slice      `axes` lists every axis; element i along axis d is starts[d] + i * steps[d]. Only a
//              backward slice that varies has a start from the end: see irc_slice_start
//   pad        element i moves to before[d] + i * (interior[d] + 1); negative amounts crop. The
//              second operand, 0 if absent, is the scalar that fills the rest
//   window     slides over the last n axes: [..., x1..xn] gives [..., o1..on, k1..kn], whose
//              element is at x = o * stride + k * dilation
//   dequantize (codes, scales, zero points, offsets) is (code - zero) * scale + offset, with one of
//              each parameter for every `block` elements along `axis`; see irc_parameter_shape
//   contract   `lhs`, `rhs` and `result` label each tensor's axes with numbers from 0, no label
//              twice in one tensor. Equal labels have equal extents; those not in `result` are
//              summed
//   conv       x[n, c, spatial...], w[m, c / groups, kernel...], bias[m]; `pads` is all the
//              beginnings, then all the ends
//   attention  softmax(scale * q k^T + mask) v over q[..., s, d], k[..., t, d], v[..., t, e], whose
//              leading axes broadcast. A bool mask is -inf where false. Query i is at position
//              p = offset + i, and keys from offset + s on do not exist; the offset is placed as
//              update_slice's start is. `causal` masks key j when j > p, and a `window` other than
//              0 when |p - j| >= window. With `zero_masked_rows`, weights that are NaN count as 0
//   gather     a negative index counts from the end, and one still out of range is clamped
//   scatter    (x, indices, updates), as ONNX's ScatterElements, in index order; updates that are
//              out of range are dropped. `reduction` is none, add, mul, min or max
//   update_slice  (x, update, start): x with `update` in place of as many elements along `axis`. A
//              negative start counts from the end, and it is then clamped so that the update fits
//   arg_sort   stable, gives i64, and takes NaN as the largest value
//   for        (count, arguments...) passes its function's results on as the first arguments
//   while      (limit, condition, arguments...) likewise, while the first of those is true
//   copy       puts its operand in memory, and no pass looks through it
//   assume     (input, constant): the program is only valid for that value of the input
//   state      the value that irc_module.states[`state`] had when the run began
//   store      its value for the next run. An entry stores a state at most once. In a lowered
//              program the operand may have any shape with the state's number of elements
//
// Integer arithmetic wraps. Integer div and rem by zero give 0. `rem` takes the dividend's sign and
// `round` goes to even. Shifts by the width or more shift everything out. Pointwise ops on f16 and
// bf16 compute in f32 and round their result; reductions and contractions round once, at the end.
#ifndef IRC_IR_OP_H
#define IRC_IR_OP_H

#include "runtime/tensor/type.h"

typedef enum {
#define IRC_OP(id, ...) IRC_OP_##id,
#include "ir/ops.def"
#undef IRC_OP
} irc_op;

enum {
  IRC_OP_COUNT = 0
#define IRC_OP(...) +1 // NOLINT(bugprone-macro-parentheses)
#include "ir/ops.def"
#undef IRC_OP
};

typedef enum {
  IRC_TRAIT_INTERNAL = 1 << 0, // never written as an op in IR text
  IRC_TRAIT_LOWERED = 1 << 1,  // only in lowered programs
  IRC_TRAIT_CONSTANT = 1 << 2,
  IRC_TRAIT_POINTWISE = 1 << 3,
  IRC_TRAIT_COMMUTATIVE = 1 << 4,
  IRC_TRAIT_COSTLY = 1 << 5, // tens of machine instructions for each element
  IRC_TRAIT_VIEW = 1 << 6,
  IRC_TRAIT_REDUCTION = 1 << 7,
  IRC_TRAIT_CONTRACTION = 1 << 8,
  IRC_TRAIT_SEQUENTIAL = 1 << 9,
  IRC_TRAIT_COMPOSITE = 1 << 10,
  IRC_TRAIT_OPAQUE = 1 << 11, // never folded, merged or looked through
  IRC_TRAIT_EFFECT = 1 << 12, // never removed
  IRC_TRAIT_NO_RESULT = 1 << 13,
  IRC_TRAIT_DECODES = 1 << 14, // its result is larger than its operands, and is not to be stored
  IRC_TRAIT_CONTROL = 1 << 20, // the host decides by its first operand; the rest are arguments
} irc_trait;

enum { IRC_MOST_DEQUANTIZE_OPERANDS = 4 };

const char *irc_op_name(irc_op op);
// Finds the op that IR text spells this way.
bool irc_op_find(const char *name, irc_op *op);
// Whether the op has any of these traits.
bool irc_op_is(irc_op op, unsigned traits);

// A parameter of `quantize` or `dequantize`, in the rank of the tensor that it serves. A vector
// lies along the axis, and anything else broadcasts as usual.
irc_type irc_parameter_shape(const irc_type *parameter, int axis, int rank);

// The pointwise op that a reduction or a scan combines with, and the identity of such an op.
irc_op irc_op_combiner(irc_op op);
irc_scalar irc_op_identity(irc_op combiner, irc_dtype dtype);

#endif
