// The graph: a module of functions, each a list of instructions in dependency order.
#ifndef IRC_IR_MODULE_H
#define IRC_IR_MODULE_H

#include "ir/op.h"
#include "ir/size.h"
#include "runtime/base/file.h"
#include "runtime/base/table.h"
#include "runtime/tensor/tensor.h"

// A value is the position of its instruction in the function. An instruction with n results is
// followed by n - 1 `result` instructions, whose one operand is that instruction.
typedef int irc_value;
enum { IRC_NO_VALUE = -1 };

// A set of source instructions; see ir/origin.h. 0 is the empty set.
typedef int irc_origin;

typedef enum {
  IRC_ATTR_INT,
  IRC_ATTR_BOOL,
  IRC_ATTR_FLOAT,
  IRC_ATTR_INTS,
  IRC_ATTR_STRING,
  IRC_ATTR_DTYPE,
  IRC_ATTR_FUNCTION,
} irc_attr_kind;

typedef struct {
  const int64_t *items;
  int count;
} irc_ints;

typedef struct {
  const char *name;
  irc_attr_kind kind;
  union {
    int64_t integer; // also a bool, a dtype, or a position in irc_module.functions
    double number;
    irc_ints list;
    const char *string;
  };
} irc_attr;

// The integers that an attribute holds: its list, itself, or none.
static inline irc_ints irc_attr_numbers(const irc_attr *attr) {
  return attr->kind == IRC_ATTR_INTS ? attr->list
                                     : (irc_ints){&attr->integer, attr->kind == IRC_ATTR_INT};
}

typedef struct {
  irc_op op;
  irc_type type;
  const irc_value *operands;
  int operand_count;
  const irc_attr *attrs;
  int attr_count;
  int result_count;
  // Without the %. A hint: it may be NULL or repeated, except on an entry's parameters.
  const char *name;
  irc_origin origin;
  int line, column; // 0 unless it comes from IR text
  int64_t need;     // a size that is below 0 in any run whose shapes do not fit the op

  // Constants: read through irc_constant_data. When `splat` is set, one element stands for all.
  const void *data;
  bool splat;
  bool written_out; // `data` has every element, even if it is a splat

  // Lowered programs only, printed as the attributes `layout` and `offset`.
  bool has_layout;
  int8_t layout[IRC_MAX_RANK]; // the axes in memory order, outermost first
  int64_t offset;              // in the arena, or -1
} irc_instruction;

typedef struct {
  irc_value value;
  const char *name; // what an entry's caller knows it by, whatever the passes do to the value
} irc_output;

typedef struct {
  const char *name;
  IRC_VECTOR(irc_instruction *) instructions; // the parameters come first
  int param_count;
  IRC_VECTOR(irc_output) outputs;
  // From `inline` on. A body belongs to one branch or loop, and neither calls nor names a state.
  // Each of its first `carried` outputs comes to lie where the parameter in that position did.
  bool is_body;
  int carried;
  irc_arena arena; // owns the instructions, their operands and their attributes
} irc_function;

typedef struct {
  const char *name;
  int64_t value; // in a module, a size
  int64_t high;  // in options: when above `value`, the dimension varies from that to this
  bool is_swept; // in options: it gives way to a range that the model declares
} irc_dim;

// A tensor that an instance keeps from one run to the next. It starts as zeros.
typedef struct {
  const char *name; // without the %
  irc_type type;
} irc_state;

// The most that a module loads from GGUF files, which decides its default precision.
typedef enum { IRC_LOADS_NO_GGUF, IRC_LOADS_GGUF_FLOATS, IRC_LOADS_GGUF_BLOCKS } irc_gguf_use;

typedef struct {
  const char *path;   // for diagnostics, and what `load` is relative to
  const char *source; // the IR text as UTF-8, or NULL for ONNX
  bool lowered;
  irc_gguf_use gguf;
  IRC_VECTOR(irc_function *) functions;
  int main;                      // its position in `functions`
  IRC_VECTOR(int) other_entries; // likewise
  IRC_VECTOR(irc_state) states;
  IRC_VECTOR(irc_dim) dims; // the named dimensions, as bound
  irc_sizes *sizes;         // of those that vary, and all that follow from them
  IRC_VECTOR(struct irc_origin_node) origins;
  irc_arena arena; // owns the names
  irc_store store; // owns the constants' data
  // What passes have made of constants, so that entries go on sharing them.
  IRC_VECTOR(void *) derived;
  irc_table derived_ids;
} irc_module;

irc_module *irc_module_new(const char *path);
void irc_module_free(irc_module *module);

// The function belongs to no module until it is pushed on `functions`. `name` is copied.
irc_function *irc_function_new(const char *name);
void irc_function_free(irc_function *function);

static inline irc_function *irc_main(const irc_module *module) {
  return module->functions.items[module->main];
}

// The entries are the functions that a user can run. Entry 0 is main.
static inline int irc_entry_count(const irc_module *module) {
  return 1 + module->other_entries.count;
}

static inline int irc_entry_position(const irc_module *module, int entry) {
  return entry == 0 ? module->main : module->other_entries.items[entry - 1];
}

static inline irc_function *irc_entry_function(const irc_module *module, int entry) {
  return module->functions.items[irc_entry_position(module, entry)];
}

// Whether the function at this position is an entry.
bool irc_is_entry(const irc_module *module, int position);

// Makes the function, which the module takes over, an entry under its own name. One must be "main".
void irc_add_entry(irc_module *module, irc_function *function);

// Declares a state, and returns its position in `states`. `name` is copied, and must be new.
int irc_add_state(irc_module *module, const char *name, const irc_type *type);

// The pointer stays valid while the function grows.
static inline irc_instruction *irc_at(const irc_function *function, irc_value value) {
  return function->instructions.items[value];
}

static inline irc_instruction *irc_operand(const irc_function *function,
                                           const irc_instruction *instruction, int position) {
  return irc_at(function, instruction->operands[position]);
}

// The type of one of an instruction's results, counted from 0.
irc_type irc_result_type(const irc_module *module, const irc_instruction *instruction, int result);

// The functions that an instruction runs: two for an `if`, and one for a loop, a call or a kernel.
int irc_body_count(const irc_instruction *instruction);

static inline int irc_body_position(const irc_instruction *instruction, int which) {
  return (int)instruction->attrs[which].integer;
}

static inline irc_function *irc_nth_body(const irc_module *module,
                                         const irc_instruction *instruction, int which) {
  return module->functions.items[irc_body_position(instruction, which)];
}

// The first of them, or NULL.
irc_function *irc_body(const irc_module *module, const irc_instruction *instruction);

// Whether this is a branch or a loop whose functions are bodies.
bool irc_owns_bodies(const irc_module *module, const irc_instruction *instruction);

// Whether its type, its attributes or its operands' types have a size that varies.
bool irc_instruction_varies(const irc_function *function, const irc_instruction *instruction);

// The first element that a `slice` takes along an axis of this extent.
int64_t irc_slice_start(irc_sizes *sizes, const irc_instruction *slice, int axis, int64_t extent);

bool irc_same_attr(const irc_attr *a, const irc_attr *b);

// The attribute must be one of the op's. irc_get_int also reads a bool, a dtype or a function.
int64_t irc_get_int(const irc_instruction *instruction, const char *name);
double irc_get_float(const irc_instruction *instruction, const char *name);
irc_ints irc_get_ints(const irc_instruction *instruction, const char *name);
const char *irc_get_string(const irc_instruction *instruction, const char *name);

// All the elements of a constant, row-major and perhaps unaligned. `random` data and splats are
// written out on first use, which fails if they do not fit in memory.
const void *irc_constant_data(irc_module *module, irc_instruction *constant, irc_diag *diag);

// Writes all the elements of a constant to `data`, and keeps nothing.
void irc_constant_write(const irc_instruction *constant, void *data);

// Whether this is a constant whose elements are known to be all the same, and their value.
bool irc_constant_uniform(const irc_instruction *instruction, irc_scalar *value);

// Gives the recorded error this instruction's place: its line, or its ONNX node's name.
void irc_diag_at(irc_diag *diag, const irc_module *module, const irc_instruction *instruction);

// Gives the recorded error a place in the module's text, with the line. Columns count characters.
void irc_diag_at_text(irc_diag *diag, const irc_module *module, int line, int column);

#endif
