// The loop IR: one kernel as structured code over scalars and vectors, with every decision made.
// The schedulers of both targets write it, and the emitters translate it line for line.
//
// An int64_t that is an index, a limit, a factor or a divisor below may be a size that varies. The
// host computes those, and the code loads them from a buffer.
#ifndef IRC_TARGETS_LOOP_LOOP_H
#define IRC_TARGETS_LOOP_LOOP_H

#include "ir/size.h"

// The position of the statement that made a value. It is usable until the enclosing block ends.
// Position 0 holds no statement, so a zeroed register means "none".
typedef int irc_reg;
enum { IRC_NO_REG = 0 };

typedef enum {
#define IRC_LOOP(id, ...) IRC_LOOP_##id,
#include "targets/loop/loop.def"
#undef IRC_LOOP
} irc_loop_op;

// What LOOP_ID gives. The task number is the first workgroup coordinate on the CPU.
typedef enum {
  IRC_ID_GROUP_X,
  IRC_ID_GROUP_Y,
  IRC_ID_GROUP_Z,
  IRC_ID_THREAD, // within the workgroup
  IRC_ID_SUBGROUP,
  IRC_ID_LANE, // within the subgroup
} irc_loop_id;

// Each multiplies the narrow elements in a lane of x by those in y's, and adds all to the sum's.
typedef enum {
  IRC_DOT_MIXED_BYTES, // x's are unsigned, and y's signed
  IRC_DOT_SIGNED_BYTES,
  IRC_DOT_UNSIGNED_BYTES,
  IRC_DOT_BYTE_PAIRS, // as mixed bytes, into each i16 half. Undefined if two products overflow one
  IRC_DOT_SHORTS,     // signed
  IRC_DOT_BF16,       // into f32, with denormals as 0
} irc_dot_kind;

// It has no padding, so equal code has equal bytes.
typedef struct {
  irc_loop_op op;
  irc_dtype dtype; // of the value, or of the elements of memory
  int lanes;       // 1 for a scalar; 0 for memory, and for a statement with no value
  int shape;       // not 0 for a matrix fragment, which only the Vulkan target has
  irc_reg args[4];
  irc_scalar immediate;
} irc_statement;

enum { IRC_SIZES_BUFFER = -1 };

typedef struct {
  int buffer; // in the kernel, or IRC_SIZES_BUFFER
  bool written;
} irc_loop_parameter;

typedef struct {
  IRC_VECTOR(irc_statement) statements;
  IRC_VECTOR(int) shuffles; // the lane lists of all shuffles, end to end
  IRC_VECTOR(irc_loop_parameter) parameters;
  irc_dtype index_type; // of counters and offsets: i64 on the CPU, i32 where it suffices on a GPU
  int workgroup[3];     // Vulkan only
  int subgroup_size;    // Vulkan only: what the code assumes, or 0
  size_t scratch_size;  // CPU only: bytes of thread scratch

  irc_sizes *sizes;                 // may be NULL if nothing varies
  IRC_VECTOR(int64_t) loaded_sizes; // what IRC_SIZES_BUFFER has, as i64s

  // The builder's state, for reusing equal values that are still in scope.
  irc_table known;
  IRC_VECTOR(irc_reg) blocks; // the open ones
  IRC_VECTOR(irc_reg) homes;  // the block of each statement
} irc_loops;

irc_loops *irc_loops_new(irc_dtype index_type);
void irc_loops_free(irc_loops *b);
const char *irc_loop_op_name(irc_loop_op op);
// The text of --emit loops.
void irc_loops_print(const irc_loops *b, const char *name, irc_text *text);

// The pointer lasts until the next statement is added.
static inline const irc_statement *irc_loop_at(const irc_loops *b, irc_reg reg) {
  return &b->statements.items[reg];
}

static inline irc_dtype irc_loop_dtype(const irc_loops *b, irc_reg reg) {
  return irc_loop_at(b, reg)->dtype;
}

static inline int irc_loop_lanes(const irc_loops *b, irc_reg reg) {
  return irc_loop_at(b, reg)->lanes;
}

// Adds any statement. A pure one that is already in scope is reused.
irc_reg irc_loop_add_statement(irc_loops *b, irc_statement statement);

// Values. Arithmetic splats a scalar operand to the others' lanes, and folds integer constants.
irc_reg irc_loop_constant(irc_loops *b, irc_dtype dtype, irc_scalar value);
irc_reg irc_loop_number(irc_loops *b, irc_dtype dtype, double value);
irc_reg irc_loop_int(irc_loops *b, int64_t value); // of the index type
// Whether this is a constant or a splat of one, and its value.
bool irc_loop_is_constant(const irc_loops *b, irc_reg reg, irc_scalar *value);
irc_reg irc_loop_id_of(irc_loops *b, irc_loop_id id);
irc_reg irc_loop_unary(irc_loops *b, irc_loop_op op, irc_reg x);
irc_reg irc_loop_binary(irc_loops *b, irc_loop_op op, irc_reg x, irc_reg y);
// x op constant, with the constant in x's type.
irc_reg irc_loop_binary_int(irc_loops *b, irc_loop_op op, irc_reg x, int64_t constant);
irc_reg irc_loop_fma(irc_loops *b, irc_reg x, irc_reg y, irc_reg addend);
irc_reg irc_loop_select(irc_loops *b, irc_reg condition, irc_reg x, irc_reg y);
irc_reg irc_loop_convert(irc_loops *b, irc_reg x, irc_dtype to);
irc_reg irc_loop_bitcast(irc_loops *b, irc_reg x, irc_dtype to);
// A vector's bytes as lanes of another size.
irc_reg irc_loop_recut(irc_loops *b, irc_reg x, irc_dtype to);
irc_reg irc_loop_dot(irc_loops *b, irc_dot_kind kind, irc_reg x, irc_reg y, irc_reg sum);
irc_reg irc_loop_lookup(irc_loops *b, irc_reg table, irc_reg places);

// Index arithmetic. Division and remainder are for values that are not negative.
irc_reg irc_loop_add(irc_loops *b, irc_reg x, irc_reg y);
irc_reg irc_loop_plus(irc_loops *b, irc_reg x, int64_t constant);
irc_reg irc_loop_times(irc_loops *b, irc_reg x, int64_t constant);
irc_reg irc_loop_scaled(irc_loops *b, irc_reg base, irc_reg x, int64_t factor); // base + x * factor
irc_reg irc_loop_quotient(irc_loops *b, irc_reg x, int64_t divisor);
irc_reg irc_loop_remainder(irc_loops *b, irc_reg x, int64_t divisor);
// The same for an x that is at most `highest`, or overshoots it by a tile. A size then divides by
// way of a multiplication.
irc_reg irc_loop_small_quotient(irc_loops *b, irc_reg x, int64_t highest, int64_t divisor);
irc_reg irc_loop_small_remainder(irc_loops *b, irc_reg x, int64_t highest, int64_t divisor);
irc_reg irc_loop_below(irc_loops *b, irc_reg x, int64_t limit); // x < limit
static inline bool irc_loop_is_size(const irc_loops *b, int64_t value) {
  return irc_size_node_of(b->sizes, value) != NULL;
}
// size - amount, as a size.
static inline int64_t irc_loop_less(irc_loops *b, int64_t size, int64_t amount) {
  return irc_size_sub(b->sizes, size, amount);
}
// Both conditions, either of which may be IRC_NO_REG for "true".
irc_reg irc_loop_both(irc_loops *b, irc_reg x, irc_reg y);

// Vectors.
irc_reg irc_loop_splat(irc_loops *b, irc_reg x, int lanes); // x itself if it has those lanes
irc_reg irc_loop_ramp(irc_loops *b, irc_dtype dtype, int lanes);
irc_reg irc_loop_extract(irc_loops *b, irc_reg x, int lane);
irc_reg irc_loop_insert(irc_loops *b, irc_reg x, int lane, irc_reg scalar);
irc_reg irc_loop_shuffle(irc_loops *b, irc_reg x, irc_reg y, const int *picks, int lanes);
irc_reg irc_loop_part(irc_loops *b, irc_reg x, int first, int lanes); // neighbouring lanes of x

// Variables: the only values that change.
irc_reg irc_loop_variable(irc_loops *b, irc_reg initial);
irc_reg irc_loop_get(irc_loops *b, irc_reg variable);
void irc_loop_set(irc_loops *b, irc_reg variable, irc_reg value);

// Memory. Offsets count elements. `mask` may be IRC_NO_REG.
irc_reg irc_loop_buffer(irc_loops *b, int kernel_buffer, irc_dtype dtype);
// `space` is LOCAL, SHARED or SCRATCH. The contents start undefined.
irc_reg irc_loop_array(irc_loops *b, irc_loop_op space, irc_dtype dtype, int64_t count);
irc_reg irc_loop_advance(irc_loops *b, irc_reg memory, irc_reg offset);
// The memory from that element on, as elements of another type, which need not be aligned.
irc_reg irc_loop_view(irc_loops *b, irc_reg memory, irc_reg offset, irc_dtype dtype);
irc_reg irc_loop_load(irc_loops *b, irc_reg memory, irc_reg offset, int lanes, irc_reg mask);
void irc_loop_store(irc_loops *b, irc_reg memory, irc_reg offset, irc_reg value, irc_reg mask);
void irc_loop_stream(irc_loops *b, irc_reg memory, irc_reg offset, irc_reg value);
// For a store that is added as a bare statement.
void irc_loop_mark_written(irc_loops *b, irc_reg memory);
void irc_loop_prefetch(irc_loops *b, irc_reg memory, irc_reg offset, int cache_level);
// The largest power of two, up to 1024, that a scalar integer is known to be a multiple of.
int64_t irc_loop_known_multiple(const irc_loops *b, irc_reg x);

// Control. Each `for` and `if` is closed by irc_loop_end. A loop returns its counter, which goes
// from `begin` while below `end`. One that is known to run once adds no loop, and may hold no
// break.
irc_reg irc_loop_for(irc_loops *b, irc_reg begin, irc_reg end, int64_t step);
irc_reg irc_loop_count(irc_loops *b, int64_t count); // from 0 by 1
void irc_loop_if(irc_loops *b, irc_reg condition);
void irc_loop_else(irc_loops *b);
void irc_loop_break_if(irc_loops *b, irc_reg condition);
void irc_loop_end(irc_loops *b);

#endif
