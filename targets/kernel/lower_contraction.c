// Contractions, convolutions and attention as sums of products over a kernel's reduced axes.
#include "ir/interpreter/walk.h"
#include "passes/lower/layout.h"
#include "targets/kernel/lower_value.h"

#include "ir/attention.h"
#include "passes/support/match.h"

#include <math.h>

int64_t irc_combined_count(const irc_function *body, const irc_instruction *instruction) {
  const irc_type *first = &irc_operand(body, instruction, 0)->type;
  if (irc_op_is(instruction->op, IRC_TRAIT_REDUCTION)) {
    return irc_type_count(first) / irc_max(irc_type_count(&instruction->type), 1);
  }
  const irc_type *second = &irc_operand(body, instruction, 1)->type;
  if (instruction->op == IRC_OP_CONV) {
    return irc_type_count(second) / irc_max(second->dims[0], 1);
  }
  if (instruction->op == IRC_OP_ATTENTION) {
    // Even one key takes a softmax.
    return second->dims[second->rank - 2] ? 2 : 0;
  }
  irc_ints lhs = irc_get_ints(instruction, "lhs");
  irc_ints rhs = irc_get_ints(instruction, "rhs");
  irc_ints result = irc_get_ints(instruction, "result");
  // Callers tell only 0, 1 and more apart, and the true product may not fit.
  int64_t count = 1;
  for (int d = 0; d < lhs.count; d++) {
    count *= irc_label_position(result, lhs.items[d]) < 0 ? irc_min(first->dims[d], 2) : 1;
  }
  for (int d = 0; d < rhs.count; d++) {
    count *= irc_label_position(result, rhs.items[d]) < 0 ? irc_min(second->dims[d], 2) : 1;
  }
  return count;
}

static int widen(irc_kernel *kernel, int node) {
  return irc_lower_cast(kernel, node, irc_working_type(irc_kernel_node(kernel, node)->dtype));
}

static irc_index summed_axis(irc_kernel *kernel, int64_t extent) {
  return extent > 1 ? irc_lower_axis(kernel, extent, true) : 0;
}

static int sum_products(irc_lowering *l, const irc_instruction *instruction, int lhs, int rhs) {
  irc_kernel *kernel = l->kernel;
  lhs = widen(kernel, lhs);
  rhs = widen(kernel, rhs);
  int product = irc_lower_binary(kernel, IRC_OP_MUL, lhs, rhs);
  if (irc_combined_count(l->body, instruction) < 2) {
    return product;
  }
  kernel->product_count++;
  kernel->lhs = lhs;
  kernel->rhs = rhs;
  return irc_kernel_add_stage(kernel, IRC_OP_ADD, product, irc_kernel_axes(kernel, false));
}

// The value where every axis is 0.
static int64_t first_value(const irc_indices *pool, irc_index index) {
  irc_sum sum = irc_index_sum(pool, index);
  int64_t value = sum.constant;
  for (int i = 0; i < sum.term_count; i++) {
    irc_atom atom = pool->atoms.items[sum.terms[i].atom];
    if (atom.kind == IRC_ATOM_DIV || atom.kind == IRC_ATOM_MOD) {
      int64_t operand = first_value(pool, atom.operand);
      value += sum.terms[i].factor *
               (atom.kind == IRC_ATOM_DIV ? operand / atom.amount : operand % atom.amount);
    }
  }
  return value;
}

int64_t irc_first_element(const irc_kernel *kernel, const irc_place *place, const irc_type *type) {
  int64_t position = 0;
  for (int d = 0; d < type->rank; d++) {
    position = (position * type->dims[d]) + first_value(&kernel->indices, place->at[d]);
  }
  return position;
}

// Fusion lets a kernel read one product at two places only where it swaps its columns.
static void notice_swap(irc_lowering *l, const irc_instruction *contract, const irc_place *place) {
  int64_t start = irc_first_element(l->kernel, place, &contract->type);
  if (l->kernel->product_count == 0) {
    l->product = contract;
    l->product_start = start;
    return;
  }
  int64_t strides[IRC_MAX_RANK];
  irc_layout_strides(l->call, strides);
  bool swaps = contract == l->product && irc_at(l->entry, l->result->whole) == l->call &&
               (start == 0 || l->product_start == 0);
  for (int d = 0; d < l->call->type.rank; d++) {
    swaps &= l->call->type.dims[d] == 1 || strides[d] == irc_stride(&l->call->type, d);
  }
  l->kernel->swap_distance = swaps ? start + l->product_start : 0;
}

static int lower_contract(irc_lowering *l, const irc_instruction *contract,
                          const irc_place *place) {
  irc_ints labels[] = {irc_get_ints(contract, "lhs"), irc_get_ints(contract, "rhs")};
  irc_ints result = irc_get_ints(contract, "result");
  irc_place places[] = {{place->guard}, {place->guard}};
  int factors[2];
  notice_swap(l, contract, place);
  for (int side = 0; side < 2; side++) {
    const irc_type *type = &irc_operand(l->body, contract, side)->type;
    for (int d = 0; d < type->rank; d++) {
      int kept = irc_label_position(result, labels[side].items[d]);
      int shared = side ? irc_label_position(labels[0], labels[1].items[d]) : -1;
      if (kept >= 0 || shared >= 0) {
        places[side].at[d] = kept >= 0 ? place->at[kept] : places[0].at[shared];
      } else if (l->kernel->product_count > 0) {
        // A second product shares the first one's depth.
        places[side].at[d] = irc_kernel_flat_index(l->kernel, irc_kernel_axes(l->kernel, true));
      } else {
        places[side].at[d] = summed_axis(l->kernel, type->dims[d]);
      }
    }
    if (side == 0 && l->kernel->kind == IRC_KERNEL_CONTRACTION) {
      l->rows_type = type;
      l->rows_place = places[0];
    }
    factors[side] = irc_lower_value(l, contract->operands[side], &places[side]);
  }
  return sum_products(l, contract, factors[0], factors[1]);
}

static int lower_convolution(irc_lowering *l, const irc_instruction *conv, const irc_place *place) {
  irc_kernel *kernel = l->kernel;
  irc_indices *pool = &kernel->indices;
  const irc_type *weights = &irc_operand(l->body, conv, 1)->type;
  irc_place input = {place->guard, {place->at[0]}};
  irc_place weight = {place->guard, {place->at[1]}};
  for (int d = 2; d < weights->rank; d++) {
    weight.at[d] = summed_axis(kernel, weights->dims[d]);
    irc_index start =
        irc_index_affine(pool, place->at[d], irc_get_ints(conv, "strides").items[d - 2],
                         irc_size_mul(pool->sizes, irc_get_ints(conv, "pads").items[d - 2], -1));
    input.at[d] =
        irc_index_add(pool, start, weight.at[d], irc_get_ints(conv, "dilations").items[d - 2]);
  }
  weight.at[1] = summed_axis(kernel, weights->dims[1]);
  irc_index group =
      irc_index_div(pool, place->at[1], weights->dims[0] / irc_get_int(conv, "groups"));
  input.at[1] = irc_index_add(pool, weight.at[1], group, weights->dims[1]);
  int zero = irc_lower_number(kernel, conv->type.dtype, 0);
  int lhs = irc_lower_padded(l, conv->operands[0], input, IRC_NO_NODE, zero);
  return sum_products(l, conv, lhs, irc_lower_value(l, conv->operands[1], &weight));
}

// The place in an operand [..., row, column], whose other axes broadcast to the result's.
static irc_place matrix_place(const irc_instruction *attention, const irc_place *place,
                              const irc_type *operand, irc_index row, irc_index column) {
  irc_place full = *place;
  full.at[attention->type.rank - 2] = row;
  full.at[attention->type.rank - 1] = column;
  return irc_broadcast_place(&full, &attention->type, operand);
}

static int lower_matrix(irc_lowering *l, const irc_instruction *attention, const irc_place *place,
                        int operand, irc_index row, irc_index column) {
  const irc_type *type = &irc_operand(l->body, attention, operand)->type;
  irc_place source = matrix_place(attention, place, type, row, column);
  return widen(l->kernel, irc_lower_value(l, attention->operands[operand], &source));
}

static int mask_score(irc_kernel *kernel, int score, int mask) {
  if (irc_kernel_node(kernel, mask)->dtype != IRC_BOOL) {
    return irc_lower_binary(kernel, IRC_OP_ADD, score, mask);
  }
  int excluded = irc_lower_number(kernel, IRC_F32, -INFINITY);
  return irc_node_pointwise(kernel, IRC_OP_WHERE, IRC_F32, mask, score, excluded);
}

// The kernel's axes so far are the result's.
static int lower_attention(irc_lowering *l, const irc_instruction *attention,
                           const irc_place *place) {
  irc_kernel *kernel = l->kernel;
  irc_attention *a = &kernel->attention;
  const irc_type *keys = &irc_operand(l->body, attention, 1)->type;
  int rank = attention->type.rank;
  *a = (irc_attention){rank - 2,
                       rank,
                       rank + 1,
                       rank - 1,
                       .causal = irc_get_int(attention, "causal"),
                       .zero_masked_rows = irc_get_int(attention, "zero_masked_rows")};
  irc_index query = place->at[rank - 2];
  irc_index key = irc_lower_axis(kernel, keys->dims[keys->rank - 2], true);
  irc_index depth = irc_lower_axis(kernel, irc_max(keys->dims[keys->rank - 1], 1), true);
  a->query = lower_matrix(l, attention, place, 0, query, depth);
  a->key = lower_matrix(l, attention, place, 1, key, depth);
  a->value = lower_matrix(l, attention, place, 2, key, place->at[rank - 1]);

  irc_axes parallel = irc_kernel_axes(kernel, false);
  int product = irc_lower_binary(kernel, IRC_OP_MUL, a->query, a->key);
  irc_axes scores = (parallel & ~irc_axis_bit(a->value_axis)) | irc_axis_bit(a->key_axis);
  int dot = irc_kernel_add_stage(kernel, IRC_OP_ADD, product, scores);
  int scale = irc_lower_number(kernel, IRC_F32, irc_get_float(attention, "scale"));
  a->score = irc_lower_binary(kernel, IRC_OP_MUL, dot, scale);
  int mask = irc_attention_mask(l->body, attention);
  if (mask) {
    a->score = mask_score(kernel, a->score, lower_matrix(l, attention, place, mask, query, key));
  }
  int64_t queries = attention->type.dims[rank - 2];
  int64_t count = keys->dims[keys->rank - 2];
  int64_t window = irc_get_int(attention, "window");
  a->window = window < irc_max(irc_size_bound(count), irc_size_bound(queries)) ? window : 0;
  int offset = irc_attention_offset(l->body, attention);
  a->offset = offset ? irc_node_position(kernel, lower_matrix(l, attention, place, offset, 0, 0),
                                         count, irc_size_min(kernel->indices.sizes, queries, count))
                     : IRC_NO_NODE;
  return irc_kernel_add_stage(kernel, IRC_OP_ADD, a->value, parallel);
}

int irc_lower_contraction(irc_lowering *l, const irc_instruction *instruction,
                          const irc_place *place) {
  irc_kernel *kernel = l->kernel;
  int sum = IRC_NO_NODE;
  if (irc_combined_count(l->body, instruction) == 0) {
    sum = irc_lower_number(kernel, irc_working_type(instruction->type.dtype), 0);
  } else if (instruction->op == IRC_OP_CONTRACT) {
    sum = lower_contract(l, instruction, place);
  } else if (instruction->op == IRC_OP_CONV) {
    sum = lower_convolution(l, instruction, place);
  } else {
    sum = lower_attention(l, instruction, place);
  }
  if (instruction->op == IRC_OP_CONV && instruction->operand_count > 2) {
    int bias =
        irc_lower_value(l, instruction->operands[2], &(irc_place){place->guard, {place->at[1]}});
    sum = irc_lower_binary(kernel, IRC_OP_ADD, sum, widen(kernel, bias));
  }
  return irc_lower_cast(kernel, sum, instruction->type.dtype);
}
