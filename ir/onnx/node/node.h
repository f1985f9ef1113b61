// What an operator is written with: its node's inputs, attributes and outputs, and short names for
// building instructions. Whatever finds the model at fault ends the import, and does not return.
#ifndef IRC_IR_ONNX_NODE_NODE_H
#define IRC_IR_ONNX_NODE_NODE_H

#include "ir/onnx/families.h"
#include "ir/onnx/importer.h"

#include <inttypes.h>
#include <math.h>

#define REFUSE(n, ...) irc_onnx_fail((n)->importer, __VA_ARGS__)
#define REQUIRE(n, condition, ...) ((condition) ? (void)0 : REFUSE(n, __VA_ARGS__))

// Zeroed, and freed with the importer.
void *irc_onnx_allocate(irc_onnx_node *n, int64_t count, size_t size);
// Zeroed elements that last as long as the module, for the caller to fill and make a `constant` of.
void *irc_onnx_new_elements(irc_onnx_node *n, const irc_type *type);
// Of sizes.
int64_t irc_onnx_product(irc_onnx_node *n, int64_t a, int64_t b);

irc_onnx_value irc_onnx_any_input(const irc_onnx_node *n, int position);
irc_value irc_onnx_input(irc_onnx_node *n, int position);
// Also takes integers of 4 or 2 bits, as bytes.
irc_value irc_onnx_unpacked_input(irc_onnx_node *n, int position);
irc_value irc_onnx_ranked_input(irc_onnx_node *n, int position, int lowest_rank, int highest_rank);
irc_onnx_value irc_onnx_sequence_input(irc_onnx_node *n, int position);
bool irc_onnx_wants_output(const irc_onnx_node *n, int position);
void irc_onnx_set_output(irc_onnx_node *n, int position, irc_value value);
// For an operator to return: bytes that hold integers of this many bits, or with 0 any tensor.
irc_value irc_onnx_give_packed(irc_onnx_node *n, irc_value value, int bits);

// The values of inputs, which are thereby frozen. Floats are truncated to make integers.
irc_ints irc_onnx_known_ints(irc_onnx_node *n, int position);
int64_t irc_onnx_known_int(irc_onnx_node *n, int position);
double irc_onnx_known_number(irc_onnx_node *n, int position);

// extents.c. Which inputs may be frozen to make a value known. Only small ones ever are.
typedef enum { IRC_ONNX_FREEZE_NOTHING, IRC_ONNX_FREEZE_GIVEN, IRC_ONNX_FREEZE } irc_onnx_freezing;
// Whether the value is the same in every run, once those are frozen.
bool irc_onnx_is_fixed(irc_onnx_node *n, irc_value x, irc_onnx_freezing freezing);
// One element, in row-major order, if it is the same in every run.
bool irc_onnx_find_number(irc_onnx_node *n, irc_value x, int index, irc_onnx_freezing freezing,
                          double *number);
// One element as a size, or IRC_ONNX_COMPUTED.
int64_t irc_onnx_find_size(irc_onnx_node *n, irc_value x, int index, irc_onnx_freezing freezing);
irc_ints irc_onnx_size_list(irc_onnx_node *n, int position, irc_onnx_freezing freezing);
// The same for a list that was an attribute until opset `since`.
irc_ints irc_onnx_required_sizes(irc_onnx_node *n, const char *name, int position, int since,
                                 irc_onnx_freezing freezing);
// A shape, with a new dimension for each extent that is computed.
irc_ints irc_onnx_shape_input(irc_onnx_node *n, int position, irc_onnx_freezing freezing);
irc_value irc_onnx_element(irc_onnx_node *n, irc_value x, int index);
// A dimension that each run sets to the integer `count`, for this axis of the node's output. If
// `highest` is IRC_ONNX_UNBOUNDED, a trial run finds its bound.
enum { IRC_ONNX_LEAST_FOUND_BOUND = 64 };
int64_t irc_onnx_new_extent(irc_onnx_node *n, irc_value count, int64_t highest, int axis);
// One that the caller sets.
int64_t irc_onnx_new_dim(irc_onnx_node *n, int64_t highest, int axis);
// A dimension for an element of x, or 0 if that is negative. One element gives one dimension.
int64_t irc_onnx_extent_from(irc_onnx_node *n, irc_value x, int index, int64_t highest, int axis);
// What has been made from an element of x, or from all of it, and holds in the node's scope.
enum { IRC_ONNX_ITS_NON_ZEROS = -1 };
const int64_t *irc_onnx_recall(irc_onnx_node *n, irc_value x, int index);
int64_t irc_onnx_remember(irc_onnx_node *n, irc_value x, int index, int64_t result);

// attempt.c. A way to import a node sets all its outputs. One that the model does not allow is
// undone, and the reason goes in `refusal`.
typedef void irc_onnx_way(irc_onnx_node *n);
bool irc_onnx_attempt(irc_onnx_node *n, irc_onnx_way *way, irc_diag *refusal);
// If neither way works, the error has both reasons.
void irc_onnx_run_or_decide(irc_onnx_node *n, irc_onnx_way *run, irc_onnx_way *decide);

// matching.c. These leave fixed extents that differ for the op to refuse.
irc_value irc_onnx_fit_axis(irc_onnx_node *n, irc_value x, int axis, int64_t size);
// Prepares x to broadcast to the shape.
irc_value irc_onnx_fit_shape(irc_onnx_node *n, irc_value x, const irc_type *shape);
void irc_onnx_match_pair(irc_onnx_node *n, irc_value *x, int x_axis, irc_value *y, int y_axis);
// `from_end` is 1 for the last axis. A value may be IRC_NO_VALUE.
void irc_onnx_match_axis(irc_onnx_node *n, irc_value *values, int count, int from_end,
                         bool broadcasts);
// Prepares the values to broadcast together, but for their last `skipped` axes.
void irc_onnx_match_broadcast(irc_onnx_node *n, irc_value *values, int count, int skipped);
irc_value irc_onnx_binary(irc_onnx_node *n, irc_op op, irc_value x, irc_value y);
irc_value irc_onnx_attend(irc_onnx_node *n, const irc_value *given, int count,
                          const irc_attr *attrs, int attr_count);

// NULL if the node does not have it.
const irc_proto_attribute *irc_onnx_attribute(const irc_onnx_node *n, const char *name);
const irc_proto_attribute *irc_onnx_required(irc_onnx_node *n, const char *name);
int64_t irc_onnx_int(irc_onnx_node *n, const char *name, int64_t fallback);
// An integer from `lowest` to INT32_MAX. With a fallback below that, it is required.
int64_t irc_onnx_size(irc_onnx_node *n, const char *name, int64_t lowest, int64_t fallback);
double irc_onnx_float(irc_onnx_node *n, const char *name, double fallback);
const char *irc_onnx_string(irc_onnx_node *n, const char *name, const char *fallback);
// The position of a string among these, separated by spaces. The first is the default.
int irc_onnx_choice(irc_onnx_node *n, const char *name, const char *choices);
irc_dtype irc_onnx_dtype(irc_onnx_node *n, const char *name, irc_dtype fallback);
// Empty if the node does not have it.
irc_ints irc_onnx_ints(irc_onnx_node *n, const char *name);
// `count` sizes, each as irc_onnx_size gives.
void irc_onnx_sizes(irc_onnx_node *n, const char *name, int count, int64_t lowest, int64_t fallback,
                    int64_t *sizes);
// A list that was an attribute until opset `since`, and an input from then on. Empty if absent.
irc_ints irc_onnx_list(irc_onnx_node *n, const char *name, int position, int since);
irc_ints irc_onnx_required_list(irc_onnx_node *n, const char *name, int position, int since);
const irc_proto_graph *irc_onnx_graph(irc_onnx_node *n, const char *name);

// Counts a negative axis from the end, and checks the range.
int irc_onnx_axis(irc_onnx_node *n, int64_t axis, int rank);
// The same for distinct axes.
irc_ints irc_onnx_axes(irc_onnx_node *n, irc_ints axes, int rank);
irc_ints irc_onnx_axes_or_all(irc_onnx_node *n, irc_ints axes, int rank);
// The axes from `first` up to `end`.
irc_ints irc_onnx_axis_range(irc_onnx_node *n, int first, int end);

// Replaces `count` axes, from `first` on, by axes of these extents.
irc_value irc_onnx_regroup(irc_onnx_node *n, irc_value x, int first, int count,
                           const int64_t *extents, int extent_count);
// The number of elements in the axes from `first` up to `end`.
int64_t irc_onnx_span(irc_onnx_node *n, irc_value x, int first, int end);
irc_value irc_onnx_move_axis(irc_onnx_node *n, irc_value x, int from, int to);
// Lays a vector, or a scalar, along one axis of a tensor of this rank.
irc_value irc_onnx_along(irc_onnx_node *n, irc_value vector, int axis, int rank);
// 0, 1, 2... along one axis of a tensor of this rank, whose other extents are 1.
irc_value irc_onnx_positions(irc_onnx_node *n, irc_dtype dtype, int64_t count, int axis, int rank);
// Says each element `times` times over, along an axis.
irc_value irc_onnx_repeat_each(irc_onnx_node *n, irc_value x, int axis, int64_t times);
irc_value irc_onnx_reverse(irc_onnx_node *n, irc_value x, int axis);
irc_value irc_onnx_pad_axis(irc_onnx_node *n, irc_value x, int axis, int64_t before, int64_t after,
                            double fill);
// Cuts x into `count` parts of these sizes or, if that is NULL, of size `even` while x lasts.
irc_value *irc_onnx_split(irc_onnx_node *n, irc_value x, int axis, const int64_t *sizes,
                          int64_t even, int64_t count);
// Makes negative indices count from the start.
irc_value irc_onnx_from_start(irc_onnx_node *n, irc_value indices, int64_t extent);
// Joins tensors along an axis. One with no elements need not fit the others.
irc_value irc_onnx_concat(irc_onnx_node *n, const irc_value *parts, int count, int64_t axis);
// Joins equal tensors along a new axis.
irc_value irc_onnx_stack(irc_onnx_node *n, const irc_value *parts, int count, int axis);

static inline bool has_input(const irc_onnx_node *n, int position) {
  return irc_onnx_any_input(n, position).kind != IRC_ONNX_ABSENT;
}

static inline irc_value input(irc_onnx_node *n, int position) {
  return irc_onnx_input(n, position);
}

static inline irc_value optional_input(irc_onnx_node *n, int position) {
  return has_input(n, position) ? input(n, position) : IRC_NO_VALUE;
}

static inline irc_onnx_value tensor_value(irc_value tensor) {
  return (irc_onnx_value){IRC_ONNX_TENSOR, tensor};
}

static inline const irc_type *type_of(irc_onnx_node *n, irc_value x) {
  irc_onnx_check(n->importer);
  return irc_type_of(n->b, x);
}

static inline irc_dtype dtype_of(irc_onnx_node *n, irc_value x) {
  return type_of(n, x)->dtype;
}

static inline int rank_of(irc_onnx_node *n, irc_value x) {
  return type_of(n, x)->rank;
}

static inline irc_sizes *sizes_of(const irc_onnx_node *n) {
  return n->importer->module->sizes;
}

static inline irc_type_text type_text(irc_onnx_node *n, irc_value x) {
  return irc_type_name_in(sizes_of(n), type_of(n, x));
}

// It may vary, so only the functions below do arithmetic on it.
static inline int64_t size_of(irc_onnx_node *n, irc_value x, int axis) {
  return type_of(n, x)->dims[irc_onnx_axis(n, axis, rank_of(n, x))];
}

static inline int64_t extent_of(irc_onnx_node *n, irc_value x, int axis) {
  REQUIRE(n, !irc_varies(size_of(n, x, axis)),
          "axis %d of %s varies, and this operator needs it fixed",
          irc_onnx_axis(n, axis, rank_of(n, x)), type_text(n, x).text);
  return size_of(n, x, axis);
}

static inline int64_t size_add(irc_onnx_node *n, int64_t a, int64_t b) {
  return irc_size_add(sizes_of(n), a, b);
}

static inline int64_t size_sub(irc_onnx_node *n, int64_t a, int64_t b) {
  return irc_size_sub(sizes_of(n), a, b);
}

static inline int64_t size_div(irc_onnx_node *n, int64_t a, int64_t b) {
  return irc_size_div(sizes_of(n), a, b);
}

static inline int64_t size_min(irc_onnx_node *n, int64_t a, int64_t b) {
  return irc_size_min(sizes_of(n), a, b);
}

static inline int64_t size_max(irc_onnx_node *n, int64_t a, int64_t b) {
  return irc_size_max(sizes_of(n), a, b);
}

static inline int64_t count_of(irc_onnx_node *n, irc_value x) {
  return irc_size_count(sizes_of(n), type_of(n, x));
}

// The attribute `axis`, as an axis of x.
static inline int axis_of(irc_onnx_node *n, irc_value x, int fallback) {
  return irc_onnx_axis(n, irc_onnx_int(n, "axis", fallback), rank_of(n, x));
}

static inline irc_value constant(irc_onnx_node *n, const irc_type *type, const void *elements) {
  return irc_const(n->b, &(irc_tensor){*type, elements});
}

static inline irc_value number_like(irc_onnx_node *n, irc_value x, double number) {
  return irc_number(n->b, dtype_of(n, x), number);
}

static inline irc_value cast(irc_onnx_node *n, irc_value x, irc_dtype to) {
  return irc_cast(n->b, x, to);
}

static inline irc_value widened(irc_onnx_node *n, irc_value x) {
  return irc_is_half(dtype_of(n, x)) ? cast(n, x, IRC_F32) : x;
}

static inline irc_value reshape_like(irc_onnx_node *n, irc_value x, irc_value model) {
  return irc_reshape(n->b, x, type_of(n, model)->dims, rank_of(n, model));
}

static inline irc_value broadcast_like(irc_onnx_node *n, irc_value x, irc_value model) {
  const irc_type *shape = type_of(n, model);
  return irc_broadcast(n->b, irc_onnx_fit_shape(n, x, shape), shape->dims, shape->rank);
}

static inline irc_value unsqueeze(irc_onnx_node *n, irc_value x, int axis) {
  return irc_onnx_regroup(n, x, axis, 0, IRC_INTS(1));
}

static inline irc_value squeeze(irc_onnx_node *n, irc_value x, int axis) {
  return irc_onnx_regroup(n, x, axis, 1, NULL, 0);
}

static inline irc_value merge_axes(irc_onnx_node *n, irc_value x, int first, int end) {
  return irc_onnx_regroup(n, x, first, end - first, IRC_INTS(irc_onnx_span(n, x, first, end)));
}

static inline irc_value slice(irc_onnx_node *n, irc_value x, int axis, int64_t start,
                              int64_t count) {
  return irc_slice_axis(n->b, x, axis, start, size_add(n, start, count), 1);
}

// One position along an axis, without that axis.
static inline irc_value pick(irc_onnx_node *n, irc_value x, int axis, int64_t position) {
  return squeeze(n, slice(n, x, axis, position, 1), axis);
}

static inline irc_value unary(irc_onnx_node *n, irc_op op, irc_value x) {
  return irc_unary(n->b, op, x);
}

static inline irc_value binary(irc_onnx_node *n, irc_op op, irc_value x, irc_value y) {
  return irc_onnx_binary(n, op, x, y);
}

static inline irc_value with_number(irc_onnx_node *n, irc_op op, irc_value x, double number) {
  return irc_binary_number(n->b, op, x, number);
}

static inline irc_value size_like(irc_onnx_node *n, irc_value x, int64_t size) {
  return irc_size_number(n->b, dtype_of(n, x), size);
}

static inline irc_value with_size(irc_onnx_node *n, irc_op op, irc_value x, int64_t size) {
  return irc_binary(n->b, op, x, size_like(n, x, size));
}

static inline irc_value plus_size(irc_onnx_node *n, irc_value x, int64_t size) {
  return size == 0 ? x : with_size(n, IRC_OP_ADD, x, size);
}

static inline irc_value times_size(irc_onnx_node *n, irc_value x, int64_t size) {
  return size == 1 ? x : with_size(n, IRC_OP_MUL, x, size);
}

static inline irc_value clamp_to_sizes(irc_onnx_node *n, irc_value x, int64_t low, int64_t high) {
  return irc_emit(n->b, IRC_OP_CLAMP, IRC_OPERANDS(x, size_like(n, x, low), size_like(n, x, high)),
                  IRC_NO_ATTRS);
}

static inline irc_value add(irc_onnx_node *n, irc_value x, irc_value y) {
  return binary(n, IRC_OP_ADD, x, y);
}

static inline irc_value subtract(irc_onnx_node *n, irc_value x, irc_value y) {
  return binary(n, IRC_OP_SUB, x, y);
}

static inline irc_value multiply(irc_onnx_node *n, irc_value x, irc_value y) {
  return binary(n, IRC_OP_MUL, x, y);
}

static inline irc_value divide(irc_onnx_node *n, irc_value x, irc_value y) {
  return binary(n, IRC_OP_DIV, x, y);
}

static inline irc_value plus(irc_onnx_node *n, irc_value x, double number) {
  return number == 0 ? x : with_number(n, IRC_OP_ADD, x, number);
}

static inline irc_value times(irc_onnx_node *n, irc_value x, double number) {
  return number == 1 ? x : with_number(n, IRC_OP_MUL, x, number);
}

static inline irc_value subtract_from(irc_onnx_node *n, double number, irc_value x) {
  return subtract(n, number_like(n, x, number), x);
}

static inline irc_value clamp(irc_onnx_node *n, irc_value x, double low, double high) {
  return irc_emit(n->b, IRC_OP_CLAMP,
                  IRC_OPERANDS(x, number_like(n, x, low), number_like(n, x, high)), IRC_NO_ATTRS);
}

static inline irc_value where(irc_onnx_node *n, irc_value condition, irc_value x, irc_value y) {
  irc_value operands[] = {condition, x, y};
  irc_onnx_match_broadcast(n, operands, 3, 0);
  return irc_where(n->b, operands[0], operands[1], operands[2]);
}

// x where the condition holds, and `number` elsewhere.
static inline irc_value masked(irc_onnx_node *n, irc_value condition, irc_value x, double number) {
  return where(n, condition, x, number_like(n, x, number));
}

// For the ops whose one attribute is `axis`.
static inline irc_value on_axis(irc_onnx_node *n, irc_op op, irc_value x, int axis) {
  return irc_emit(n->b, op, IRC_OPERANDS(x), IRC_ATTRS(irc_int_attr("axis", axis)));
}

static inline irc_value gather_elements(irc_onnx_node *n, irc_value x, irc_value indices,
                                        int axis) {
  return irc_emit(n->b, IRC_OP_GATHER_ELEMENTS, IRC_OPERANDS(x, indices),
                  IRC_ATTRS(irc_int_attr("axis", axis)));
}

static inline irc_value scatter(irc_onnx_node *n, irc_value x, irc_value indices, irc_value updates,
                                int axis, const char *reduction) {
  updates = irc_onnx_fit_shape(n, updates, type_of(n, indices));
  return irc_emit(n->b, IRC_OP_SCATTER, IRC_OPERANDS(x, indices, updates),
                  IRC_ATTRS(irc_int_attr("axis", axis), irc_string_attr("reduction", reduction)));
}

static inline irc_value reduce(irc_onnx_node *n, irc_op op, irc_value x, irc_ints axes,
                               bool keep_dims) {
  return irc_reduce(n->b, op, x, axes.items, axes.count, keep_dims);
}

static inline irc_value sum_over(irc_onnx_node *n, irc_value x, int axis) {
  return irc_reduce(n->b, IRC_OP_REDUCE_SUM, x, IRC_INTS(axis), false);
}

#endif
