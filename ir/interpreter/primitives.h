// The interpreter's evaluation of each family of primitives.
#ifndef IRC_IR_INTERPRETER_PRIMITIVES_H
#define IRC_IR_INTERPRETER_PRIMITIVES_H

#include "ir/interpreter.h"
#include "ir/interpreter/walk.h"

// One instruction to compute. Its result has at least one element.
typedef struct {
  const irc_instruction *instruction;
  const irc_type *type;
  const irc_tensor *operands;
  void *result;       // zeroed
  irc_store *scratch; // freed afterwards
  irc_diag *diag;
} irc_evaluation;

// It fails only for lack of memory, and records that in the diagnostic.
typedef void irc_evaluator(const irc_evaluation *e);

irc_evaluator irc_evaluate_pointwise, irc_evaluate_iota, irc_evaluate_size;
irc_evaluator irc_evaluate_copy, irc_evaluate_transpose, irc_evaluate_broadcast, irc_evaluate_slice,
    irc_evaluate_pad, irc_evaluate_window, irc_evaluate_concat, irc_evaluate_gather,
    irc_evaluate_gather_elements, irc_evaluate_update_slice, irc_evaluate_scatter;
irc_evaluator irc_evaluate_reduce, irc_evaluate_scan, irc_evaluate_arg_sort;
irc_evaluator irc_evaluate_unpack, irc_evaluate_dequantize;
irc_evaluator irc_evaluate_contract, irc_evaluate_conv;

// Zeroed scratch memory, or NULL after an error.
irc_scalar *irc_scratch_scalars(const irc_evaluation *e, int64_t rows, int64_t columns);

// A pointwise op on two elements, before its result is rounded or wrapped to the type.
irc_scalar irc_combine(irc_op op, irc_dtype dtype, irc_scalar x, irc_scalar y);

#endif
