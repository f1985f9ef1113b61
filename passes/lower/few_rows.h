// Products of a few rows by constant weights. On a GPU such a product takes little longer than the
// gap between two launches, so fusion does more for it than for any other contraction.
#ifndef IRC_PASSES_LOWER_FEW_ROWS_H
#define IRC_PASSES_LOWER_FEW_ROWS_H

#include "ir/module.h"

typedef struct {
  int64_t rows, depth; // of the left operand, whose last axis is the depth; both 0 for no product
  bool is_swapped;     // see irc_find_epilogue_views
} irc_few_rows;

// For each value. The caller frees the array.
irc_few_rows *irc_find_few_rows(const irc_function *function);

// Marks the views after these products that their epilogues can take. A transpose may move only
// axes of extent 1. A slice may swap the columns in pairs, as RoPE does, and the product that it
// swaps then has its kernel to itself. The caller frees the array.
bool *irc_find_epilogue_views(const irc_function *function, irc_few_rows *products);

// Whether two such products go over the same rows and columns, so that one kernel can sum both.
bool irc_products_are_alike(const irc_function *function, const irc_instruction *a,
                            const irc_instruction *b);

// Marks the values, such as a norm's, that reduce along the rows of these products or follow from
// that, and that nothing else needs. Each product then computes them for itself. None is `kept`.
void irc_mark_prologues(const irc_function *function, const irc_few_rows *products,
                        const bool *kept, bool *marks);

#endif
