// Building instructions. The builder checks operands, infers the type, and puts attributes in
// normal form. After an error it returns IRC_NO_VALUE, which every call here accepts, so a caller
// can build a whole expression and look at the diagnostic once.
#ifndef IRC_IR_BUILDER_H
#define IRC_IR_BUILDER_H

#include "ir/module.h"

typedef struct {
  irc_module *module;
  irc_function *function;
  irc_diag *diag;
  irc_origin origin; // stamped on what is built, with the line and column
  int line, column;
} irc_builder;

// Operands and attributes are copied. Returns the first result.
irc_value irc_emit(irc_builder *b, irc_op op, const irc_value *operands, int operand_count,
                   const irc_attr *attrs, int attr_count);

// The same for an op with no operands, whose type is stated.
irc_value irc_emit_leaf(irc_builder *b, irc_op op, const irc_type *type, const irc_attr *attrs,
                        int attr_count);

// irc_emit(b, IRC_OP_SOFTMAX, IRC_OPERANDS(x), IRC_ATTRS(irc_int_attr("axis", -1)))
#define IRC_LIST(type, ...) (const type[]){__VA_ARGS__}, IRC_COUNT(((const type[]){__VA_ARGS__}))
#define IRC_OPERANDS(...) IRC_LIST(irc_value, __VA_ARGS__)
#define IRC_ATTRS(...) IRC_LIST(irc_attr, __VA_ARGS__)
#define IRC_INTS(...) IRC_LIST(int64_t, __VA_ARGS__)
#define IRC_NO_ATTRS NULL, 0

// An integer also serves for a bool, a float, a dtype or a function.
static inline irc_attr irc_int_attr(const char *name, int64_t value) {
  return (irc_attr){name, IRC_ATTR_INT, .integer = value};
}

static inline irc_attr irc_float_attr(const char *name, double value) {
  return (irc_attr){name, IRC_ATTR_FLOAT, .number = value};
}

static inline irc_attr irc_ints_attr(const char *name, const int64_t *items, int count) {
  return (irc_attr){name, IRC_ATTR_INTS, .list = {items, count}};
}

static inline irc_attr irc_string_attr(const char *name, const char *value) {
  return (irc_attr){name, IRC_ATTR_STRING, .string = value};
}

// Appends a copy of an instruction of any function, with new operands of the same types. It keeps
// the name, origin, place, data, layout and offset. A `result` is cloned on its own, like the rest.
irc_value irc_clone(irc_builder *b, const irc_instruction *instruction, const irc_value *operands);

// f32[] for IRC_NO_VALUE. The pointer stays valid while the function grows.
const irc_type *irc_type_of(const irc_builder *b, irc_value value);

// `name` is copied.
void irc_set_name(irc_builder *b, irc_value value, const char *name);
irc_value irc_param(irc_builder *b, const char *name, const irc_type *type);
void irc_return(irc_builder *b, irc_value value, const char *name);

// `state` comes from irc_add_state. A read gives the value from before the run, wherever it stands.
irc_value irc_read_state(irc_builder *b, int state);
void irc_store_state(irc_builder *b, int state, irc_value value);

// The data is not copied: it must belong to the module's store or arena.
irc_value irc_const(irc_builder *b, const irc_tensor *tensor);
// These copy their values. A splat of a type that varies is the broadcast of a scalar.
irc_value irc_splat(irc_builder *b, const irc_type *type, irc_scalar value);
irc_value irc_number(irc_builder *b, irc_dtype dtype, double value);
irc_value irc_const_ints(irc_builder *b, const int64_t *items, int count);
irc_value irc_random(irc_builder *b, const irc_type *type, int64_t seed, double scale);
// A constant that remembers the file it came from. `key` is empty for a .npy file.
irc_value irc_load(irc_builder *b, const irc_tensor *tensor, const char *file, const char *key);
irc_value irc_iota(irc_builder *b, const irc_type *type, int axis);

// A size as an i64[], or as a scalar of any type. It is a constant unless the size varies.
irc_value irc_size_value(irc_builder *b, int64_t size);
irc_value irc_size_number(irc_builder *b, irc_dtype dtype, int64_t size);
// Gives a dimension from irc_size_dim the value of one integer.
void irc_set_dim(irc_builder *b, int64_t dim, irc_value value);

irc_value irc_unary(irc_builder *b, irc_op op, irc_value x);
irc_value irc_binary(irc_builder *b, irc_op op, irc_value x, irc_value y);
// x op number, with the number as a scalar of x's type.
irc_value irc_binary_number(irc_builder *b, irc_op op, irc_value x, double number);
irc_value irc_where(irc_builder *b, irc_value condition, irc_value x, irc_value y);

// These return x itself when they would change nothing.
irc_value irc_cast(irc_builder *b, irc_value x, irc_dtype to);
irc_value irc_reshape(irc_builder *b, irc_value x, const int64_t *shape, int rank);
irc_value irc_transpose(irc_builder *b, irc_value x, const int64_t *perm, int rank);
irc_value irc_broadcast(irc_builder *b, irc_value x, const int64_t *shape, int rank);
irc_value irc_slice_axis(irc_builder *b, irc_value x, int axis, int64_t start, int64_t end,
                         int64_t step);
// An empty list of axes reduces nothing.
irc_value irc_reduce(irc_builder *b, irc_op op, irc_value x, const int64_t *axes, int count,
                     bool keep_dims);

irc_value irc_concat(irc_builder *b, const irc_value *parts, int count, int axis);
irc_value irc_gather(irc_builder *b, irc_value x, irc_value indices, int axis);
irc_value irc_update_slice(irc_builder *b, irc_value x, irc_value update, irc_value start,
                           int axis);

// The primitives of `round_to_int8`, for an x of f32 or f64 that is not empty.
irc_value irc_round_to_int8(irc_builder *b, irc_value x, int axis, int64_t block);

// Builds a composite, or `attention`, out of primitives, on `operands`, and gives its results.
void irc_expand(irc_builder *b, const irc_instruction *composite, const irc_value *operands,
                irc_value *results);

#endif
