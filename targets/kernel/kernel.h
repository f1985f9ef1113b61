// A kernel: what one launch computes, with nothing yet said of how. It has axes, and scalar
// expressions over them in which every view has become index arithmetic.
//
// Axes are already as simple as they can be made: split so that reshapes need no division, merged
// where all accesses are contiguous across two, and without any of extent 1. Parallel axes come in
// the result's memory order, outermost first, and reduced ones follow in their operand's order.
// No axis is empty, and a row kernel or a contraction has a reduced one.
//
// An axis that varies has its bound as its `extent`, which serves for choosing a schedule and for
// sizing memory. Its code must go by irc_axis_size. It is never launched while an axis is empty.
#ifndef IRC_TARGETS_KERNEL_KERNEL_H
#define IRC_TARGETS_KERNEL_KERNEL_H

#include "ir/op.h"
#include "runtime/program/executable.h"
#include "targets/kernel/index.h"

typedef enum {
  // store(result) at every point.
  IRC_KERNEL_MAP,
  // For each point of the parallel axes, each stage in turn reduces over the reduced axes, and may
  // use earlier stages. Then store(result): once, or along the reduced axes too if the store has
  // them. The last `product_count` stages are contractions.
  IRC_KERNEL_ROWS,
  // The accumulator is the sum of lhs * rhs over the reduced axes; then store(result).
  // A convolution is one of these, with its window in lhs's index and its padding in lhs's guard.
  IRC_KERNEL_CONTRACTION,
  // See irc_attention.
  IRC_KERNEL_ATTENTION,
  // A scan, sort or scatter along the one reduced axis; see targets/loop/line.h.
  IRC_KERNEL_LINE,
} irc_kernel_kind;

typedef struct {
  int64_t extent;
  bool reduced;
  int64_t varying; // its size if that varies; otherwise 0
} irc_axis;

typedef enum {
  IRC_NODE_CONSTANT,  // `value`
  IRC_NODE_LOAD,      // buffer[index], or 0 without touching memory where `guard` is false
  IRC_NODE_INDEX,     // the value of `index`, in the node's type
  IRC_NODE_IN_RANGE,  // 0 <= index < value.i
  IRC_NODE_POINTWISE, // op(operands)
  IRC_NODE_POSITION, // operands[0] as a place on an axis of value.i elements: wrapped, then clamped
  IRC_NODE_ACCUMULATOR, // the result of stage `stage`, which the scheduler supplies
} irc_node_kind;

enum { IRC_NO_NODE = -1 };

// Nodes come after their operands. Equal nodes have equal ids.
typedef struct {
  irc_node_kind kind;
  irc_dtype dtype;
  irc_op op;
  int operands[3]; // IRC_NO_NODE where unused
  int buffer;
  irc_index index; // in elements
  int guard;       // a bool node, or IRC_NO_NODE
  int stage;
  int64_t span; // a position leaves room for this many elements from it
  irc_scalar value;
  irc_axes axes; // all that it depends on
} irc_node;

typedef struct {
  irc_dtype dtype;
  int64_t count;
  irc_binding binding; // set by the plan
  const void *data;    // a constant's elements, perhaps unaligned; otherwise NULL
  int64_t varying;     // the elements that a run uses, if that varies; otherwise 0
} irc_buffer;

typedef struct {
  irc_op combiner; // add, mul, min or max
  int input;
  int accumulator; // its node: f32 where the input is f16 or bf16
} irc_stage;

// score = `score`, an expression of the accumulator of stage 0, the sum of query * key over
// `depth_axis`. It holds the scale and the mask. Schedulers apply `causal`, `window` and `offset`
// themselves, as ranges of keys: see targets/loop/attention.h. The accumulator of stage 1 is the
// sum over `key_axis` of softmax(score) * value; then store(result). The four axes are distinct,
// and exist even with extent 1. All other axes are batch axes. The type is f32, f16 or bf16.
typedef struct {
  int query_axis, key_axis, depth_axis, value_axis;
  int query, key, value, score; // nodes
  int offset;                   // a position node, or IRC_NO_NODE
  int64_t window;
  bool causal;
  bool zero_masked_rows; // a row whose softmax is NaN counts as weights of 0
} irc_attention;

typedef struct {
  irc_op op;       // cumsum, cumprod, arg_sort or scatter
  irc_op combiner; // scatter: add, mul, min or max, or IRC_OP_COPY to overwrite
  bool descending;
  int input;      // the elements, or scatter's updates
  int position;   // scatter: its indices
  int64_t extent; // of the result along the line, as a size
  int64_t stride; // likewise; the kernel's `store` is the start of the line
} irc_line;

typedef struct {
  irc_kernel_kind kind;
  irc_axis axes[IRC_MAX_AXES];
  int axis_count;
  irc_indices indices;
  IRC_VECTOR(irc_node) nodes;
  irc_table node_ids;
  IRC_VECTOR(irc_buffer) buffers;

  int result;      // the node that is stored
  int output;      // the buffer that it is stored in, which overlaps no other
  irc_index store; // where

  IRC_VECTOR(irc_stage) stages;
  // A contraction's factors, in the accumulator's type. Each is made of views and casts alone, and
  // most often is one load. Its sum is stage 0, whose input is their product, so it is also a valid
  // row kernel.
  int lhs, rhs;
  int product_count; // see IRC_KERNEL_ROWS
  // If not 0, the second product is the first with its columns swapped in pairs, this far apart.
  int64_t swap_distance;
  irc_attention attention;
  irc_line line;
} irc_kernel;

irc_kernel *irc_kernel_new(irc_kernel_kind kind);
// With the other's table of sizes.
irc_kernel *irc_kernel_like(const irc_kernel *other, irc_kernel_kind kind);
void irc_kernel_free(irc_kernel *kernel);

static inline const irc_node *irc_kernel_node(const irc_kernel *kernel, int node) {
  return &kernel->nodes.items[node];
}

// The set of parallel or of reduced axes, and the number of points in a set.
irc_axes irc_kernel_axes(const irc_kernel *kernel, bool reduced);
int64_t irc_kernel_points(const irc_kernel *kernel, irc_axes axes);

static inline int64_t irc_axis_size(const irc_kernel *kernel, int axis) {
  return kernel->axes[axis].varying ? kernel->axes[axis].varying : kernel->axes[axis].extent;
}

static inline int64_t irc_buffer_size(const irc_buffer *buffer) {
  return buffer->varying ? buffer->varying : buffer->count;
}

// The points as a size, and the set of axes that vary.
int64_t irc_kernel_size(const irc_kernel *kernel, irc_axes axes);
irc_axes irc_kernel_varying(const irc_kernel *kernel);
// Whether the points of the set are a multiple of the number in every run.
bool irc_kernel_divides(const irc_kernel *kernel, irc_axes axes, int64_t number);

// Building. Each returns the new axis, buffer or node, and moves the earlier nodes and buffers.
int irc_kernel_add_axis(irc_kernel *kernel, int64_t extent, bool reduced);
int irc_kernel_add_buffer(irc_kernel *kernel, irc_buffer buffer);
int irc_node_constant(irc_kernel *kernel, irc_dtype dtype, irc_scalar value);
int irc_node_load(irc_kernel *kernel, int buffer, irc_index index, int guard);
int irc_node_index(irc_kernel *kernel, irc_dtype dtype, irc_index index);
int irc_node_in_range(irc_kernel *kernel, irc_index index, int64_t extent);
int irc_node_pointwise(irc_kernel *kernel, irc_op op, irc_dtype dtype, int a, int b, int c);
int irc_node_position(irc_kernel *kernel, int operand, int64_t extent, int64_t span);
// Adds a stage that reduces `input` to a value that depends on `axes`, and returns its accumulator.
int irc_kernel_add_stage(irc_kernel *kernel, irc_op combiner, int input, irc_axes axes);

// Adds a node as it stands, but for its set of axes.
int irc_kernel_add_node(irc_kernel *kernel, irc_node node);

// The last axis of a set, or -1.
static inline int irc_last_axis(irc_axes axes) {
  return axes ? 63 - __builtin_clzll(axes) : -1;
}

// The load that a node is a cast of, or is; otherwise IRC_NO_NODE.
int irc_kernel_load_under(const irc_kernel *kernel, int node);

// Applies to `node` the casts that lie between `model`, of another kernel, and its load.
int irc_kernel_repeat_casts(irc_kernel *kernel, int node, const irc_kernel *other, int model);

// Of the loads that a node needs, the one that depends on most points; otherwise IRC_NO_NODE.
int irc_kernel_largest_load(const irc_kernel *kernel, int node);

// If the stage is a contraction, gives its factors: as `weights` the one with more lines of its
// own.
bool irc_stage_product(const irc_kernel *kernel, int stage, int *left, int *weights);

// Whether the node depends on any stage.
bool irc_needs_accumulator(const irc_kernel *kernel, int node);

typedef struct {
  int from, to;
} irc_replacement;

// The node, or IRC_NO_NODE, with some of the operands under it replaced.
int irc_kernel_replace(irc_kernel *kernel, int node, const irc_replacement *changes, int count);

// The row-major position among a set of axes.
irc_index irc_kernel_flat_index(irc_kernel *kernel, irc_axes axes);

// Sets marks[n] for every node that `node` needs, itself included, stopping at accumulators and at
// nodes that are already marked.
void irc_kernel_mark(const irc_kernel *kernel, int node, bool *marks);

// Marks for all the nodes that the kernel needs. The caller frees them.
bool *irc_kernel_live_nodes(const irc_kernel *kernel);

// Roughly the machine instructions that one evaluation of the node takes.
int irc_kernel_cost(const irc_kernel *kernel, int node);

// Replaces the kernel with an equal one whose axes are in the form described at the top.
irc_kernel *irc_kernel_simplify(irc_kernel *kernel);

// A new map kernel that stores `node` at `store` in `buffer`, over the axes that `store` has: the
// way to put an operand in memory first, or to finish a result in a second launch. Where
// `accumulator` is not IRC_NO_NODE, that node stands for stage 0. The buffers keep their numbers.
irc_kernel *irc_kernel_extract(const irc_kernel *kernel, int node, int buffer, irc_index store,
                               int accumulator);

// Likewise, a row kernel that stores the node's sum over the reduced axes.
irc_kernel *irc_kernel_extract_sum(const irc_kernel *kernel, int node, int buffer, irc_index store);

// A new kernel with the same buffers and numbers of axes, whose result is the node. As many of the
// last of the `joined` axes as the node reads contiguously become one, and *joined becomes those.
irc_kernel *irc_kernel_isolate(const irc_kernel *kernel, int node, irc_axes *joined);

// A copy for the runs in which a set of axes has at most `most` points.
irc_kernel *irc_kernel_limit(const irc_kernel *kernel, irc_axes axes, int64_t most);

// A map kernel for the runs in which there is nothing to reduce.
irc_kernel *irc_kernel_without_terms(const irc_kernel *kernel);

#endif
