// The sizes of a program that vary from run to run: a table of expressions over its dimensions.
// A size is an int64_t, which is a plain number or a handle of one of these; see irc_varies.
// ir/size.h does arithmetic on them.
#ifndef IRC_RUNTIME_TENSOR_SIZES_H
#define IRC_RUNTIME_TENSOR_SIZES_H

#include "runtime/base/table.h"
#include "runtime/base/text.h"
#include "runtime/tensor/type.h"

// Stored files hold these numbers.
typedef enum {
  IRC_SIZE_DIM,
  IRC_SIZE_ADD,
  IRC_SIZE_MUL,
  IRC_SIZE_DIV, // rounds down, and gives 0 for a divisor of 0
  IRC_SIZE_MIN,
  IRC_SIZE_MAX,
  IRC_SIZE_IF_NEGATIVE, // the second operand if the first is below 0, and otherwise the third
} irc_size_op;
enum { IRC_SIZE_OP_COUNT = IRC_SIZE_IF_NEGATIVE + 1 };

typedef struct {
  irc_size_op op;
  int64_t operands[3]; // plain numbers, or earlier sizes
  int64_t low, high;   // inclusive
  const char *name;    // of a dimension
  int64_t order;       // see ir/size.c; not stored
} irc_size_node;

// Zero it before use.
typedef struct {
  IRC_VECTOR(irc_size_node) nodes;
  bool full; // a size was refused, and a handle that is not valid stands for it
  irc_table ids;
  irc_arena names;
} irc_sizes;

void irc_sizes_free(irc_sizes *sizes);
// Appends a node, with a copy of its name, and returns its handle.
int64_t irc_sizes_add(irc_sizes *sizes, irc_size_node node);
// Appends the nodes that `from` has gained since `to` was its equal.
void irc_sizes_catch_up(irc_sizes *to, const irc_sizes *from);
// The handle of a dimension, or 0.
int64_t irc_sizes_find(const irc_sizes *sizes, const char *name);
// For each node, whether the size depends on it. The caller frees them.
bool *irc_sizes_involved(const irc_sizes *sizes, int64_t size);
int64_t irc_sizes_handle(const irc_sizes *sizes, int position);

static inline int irc_size_position(int64_t handle) {
  return (int)(handle >> IRC_SIZE_BOUND_BITS) & ((1 << IRC_SIZE_POSITION_BITS) - 1);
}

// The node of a handle of this table. NULL for any other number.
const irc_size_node *irc_size_node_of(const irc_sizes *sizes, int64_t size);

static inline bool irc_size_is_valid(const irc_sizes *sizes, int64_t size) {
  return !irc_varies(size) || irc_size_node_of(sizes, size) != NULL;
}

static inline bool irc_size_is_dim(const irc_sizes *sizes, int64_t size) {
  const irc_size_node *node = irc_size_node_of(sizes, size);
  return node != NULL && node->op == IRC_SIZE_DIM;
}

int64_t irc_size_low(const irc_sizes *sizes, int64_t size);
int64_t irc_size_high(const irc_sizes *sizes, int64_t size);
// The type with each extent at its highest.
irc_type irc_type_at_bounds(const irc_sizes *sizes, const irc_type *type);
// irc_type_check, for a type that may have sizes.
bool irc_type_check_in(const irc_sizes *sizes, const irc_type *type, irc_diag *diag);

// One operation on plain numbers. Sums and products saturate at 2^62.
int64_t irc_size_calculate(irc_size_op op, int64_t a, int64_t b, int64_t c);

// In a run, `values` has a number for each node. These start with every dimension at its highest.
// The caller frees them.
int64_t *irc_sizes_new_values(const irc_sizes *sizes);
// Computes the others from the dimensions'.
void irc_sizes_evaluate(const irc_sizes *sizes, int64_t *values);
// Sets one dimension, and computes nothing. Fails, with its name, outside its range.
bool irc_sizes_set(const irc_sizes *sizes, int64_t *values, int64_t dim, int64_t value,
                   irc_diag *diag);

static inline int64_t irc_size_in(const int64_t *values, int64_t size) {
  return irc_varies(size) ? values[irc_size_position(size)] : size;
}

irc_type irc_type_in(const int64_t *values, const irc_type *type);

// An entry's input: its name, its type with sizes, and the type of the tensor that is given for it.
typedef struct {
  const char *name;
  irc_type declared, given;
} irc_sized_input;

// Takes the dimensions from the inputs' shapes and computes the other sizes. Fails if the inputs do
// not fit their types, or disagree.
bool irc_sizes_bind(const irc_sizes *sizes, int64_t *values, const irc_sized_input *inputs,
                    int count, irc_diag *diag);

// Fails for an instruction whose `need` is below 0, and names the dimensions that make it so.
bool irc_sizes_refuse(const irc_sizes *sizes, const int64_t *values, int64_t need, const char *what,
                      irc_diag *diag);

// As IR text spells them.
void irc_text_add_size(irc_text *text, const irc_sizes *sizes, int64_t size);
void irc_text_add_type(irc_text *text, const irc_sizes *sizes, const irc_type *type);
// The same as printf arguments, cut short if they are long.
irc_type_text irc_size_name(const irc_sizes *sizes, int64_t size);
irc_type_text irc_type_name_in(const irc_sizes *sizes, const irc_type *type);

#endif
