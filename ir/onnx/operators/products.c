// Matrix products, Einsum and determinants.
#include "ir/onnx/operators/products.h"

#include <string.h>

static irc_value import_matmul(irc_onnx_node *n) {
  return binary(n, IRC_OP_MATMUL, input(n, 0), input(n, 1));
}

irc_value irc_onnx_transposed_if(irc_onnx_node *n, irc_value x, const char *flag) {
  return irc_onnx_int(n, flag, 0) != 0 && rank_of(n, x) > 1 ? irc_onnx_move_axis(n, x, -1, -2) : x;
}

static irc_value gemm_operand(irc_onnx_node *n, int position, const char *flag) {
  bool any_rank = position == 0 && n->opset >= 29;
  irc_value x = irc_onnx_ranked_input(n, position, any_rank ? 1 : 2, any_rank ? IRC_MAX_RANK : 2);
  return irc_onnx_transposed_if(n, x, flag);
}

// The factor is a float even where the matrices are integers.
static irc_value scaled(irc_onnx_node *n, irc_value x, double factor) {
  irc_dtype dtype = dtype_of(n, x);
  if (irc_is_float(dtype) || factor == trunc(factor)) {
    return times(n, x, factor);
  }
  return cast(n, times(n, cast(n, x, IRC_F64), factor), dtype);
}

irc_value irc_onnx_import_gemm(irc_onnx_node *n) {
  irc_value a = gemm_operand(n, 0, "transA");
  irc_value b = gemm_operand(n, 1, "transB");
  double alpha = irc_onnx_float(n, "alpha", 1);
  REQUIRE(n, n->opset >= 11 || has_input(n, 2) || !irc_onnx_is_standard(n->proto->domain),
          "input 2 is missing");
  double beta = has_input(n, 2) ? irc_onnx_float(n, "beta", 1) : 0;
  if (alpha == 1 && beta == 0) {
    return binary(n, IRC_OP_MATMUL, a, b);
  }
  // Kernels read half-precision factors through these casts.
  irc_value y = scaled(n, binary(n, IRC_OP_MATMUL, widened(n, a), widened(n, b)), alpha);
  y = beta != 0 ? add(n, y, scaled(n, widened(n, input(n, 2)), beta)) : y;
  return cast(n, y, dtype_of(n, a));
}

static irc_value import_grouped_matmul(irc_onnx_node *n) {
  irc_value x = irc_onnx_ranked_input(n, 0, 2, 2);
  irc_value weights = irc_onnx_ranked_input(n, 1, 3, 3);
  irc_value groups = irc_onnx_ranked_input(n, 2, 2, 2);
  if (irc_onnx_int(n, "transB", 0) != 0) {
    weights = irc_transpose(n->b, weights, IRC_INTS(0, 2, 1));
  }
  irc_value y = IRC_NO_VALUE;
  // With few rows it is cheaper to fetch each one's matrices than to multiply by them all.
  if (irc_size_bound(irc_onnx_span(n, groups, 0, 2)) <= extent_of(n, weights, 0)) {
    irc_value rows = unsqueeze(n, unsqueeze(n, x, 1), 1);
    y = squeeze(n, binary(n, IRC_OP_MATMUL, rows, irc_gather(n->b, weights, groups, 0)), 2);
  } else {
    irc_value all = irc_onnx_move_axis(n, binary(n, IRC_OP_MATMUL, x, weights), 0, 1);
    irc_value places = irc_onnx_repeat_each(n, unsqueeze(n, groups, 2), 2, extent_of(n, all, 2));
    y = gather_elements(n, all, places, 1);
  }
  return has_input(n, 3) ? add(n, y, irc_gather(n->b, input(n, 3), groups, 0)) : y;
}

// An Einsum label is its letter's code. The axes of an ellipsis take the codes below
// IRC_MAX_RANK, aligned at their end, which sorts them before the letters.
enum { LABEL_COUNT = 128 };

typedef struct {
  irc_value value;
  int rank;
  int64_t labels[IRC_MAX_RANK];
} term;

static int find_label(const term *t, int64_t label) {
  for (int axis = 0; axis < t->rank; axis++) {
    if (t->labels[axis] == label) {
      return axis;
    }
  }
  return -1;
}

static void push_label(irc_onnx_node *n, term *t, int64_t label) {
  REQUIRE(n, t->rank < IRC_MAX_RANK, "a term has more than %d axes", IRC_MAX_RANK);
  t->labels[t->rank++] = label;
}

static void remove_label(term *t, int axis) {
  t->rank--;
  memmove(&t->labels[axis], &t->labels[axis + 1], (size_t)(t->rank - axis) * sizeof *t->labels);
}

static bool is_letter(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

// Reads up to a comma, an arrow or the end.
static term read_term(irc_onnx_node *n, const char **text, int ellipsis_rank) {
  term t = {IRC_NO_VALUE};
  for (const char *c = *text;; c++) {
    if (is_letter(*c)) {
      push_label(n, &t, *c);
    } else if (strncmp(c, "...", 3) == 0) {
      for (int i = 0; i < ellipsis_rank; i++) {
        push_label(n, &t, IRC_MAX_RANK - ellipsis_rank + i);
      }
      c += 2;
    } else if (*c != ' ') {
      *text = c;
      return t;
    }
  }
}

static term read_operand(irc_onnx_node *n, const char **text, int position) {
  irc_value x = input(n, position);
  const char *start = *text;
  int letters = read_term(n, &start, 0).rank;
  term t = read_term(n, text, (int)irc_max(rank_of(n, x) - letters, 0));
  REQUIRE(n, t.rank == rank_of(n, x), "term %d of the equation does not fit %s", position,
          type_text(n, x).text);
  t.value = x;
  return t;
}

static term read_result(irc_onnx_node *n, const char *text, const int *uses) {
  term result = {IRC_NO_VALUE};
  int ellipsis_rank = 0;
  for (int label = 0; label < LABEL_COUNT; label++) {
    ellipsis_rank += label < IRC_MAX_RANK && uses[label] > 0;
    if (*text == '\0' && (label < IRC_MAX_RANK ? uses[label] > 0 : uses[label] == 1)) {
      push_label(n, &result, label);
    }
  }
  if (strncmp(text, "->", 2) == 0) {
    text += 2;
    result = read_term(n, &text, ellipsis_rank);
  }
  REQUIRE(n, *text == '\0', "the equation cannot be read from '%s'", text);
  for (int axis = 0; axis < result.rank; axis++) {
    int64_t label = result.labels[axis];
    REQUIRE(n, uses[label] > 0 && find_label(&result, label) == axis,
            "each label of the result should appear once in it, and in an operand");
  }
  return result;
}

// Two axes with one label become their diagonal, which is every (extent + 1)th element of the pair.
static void take_diagonals(irc_onnx_node *n, term *t) {
  for (int axis = t->rank - 1; axis > 0; axis--) {
    int first = find_label(t, t->labels[axis]);
    if (first != axis) {
      int64_t extent = extent_of(n, t->value, first);
      REQUIRE(n, extent == extent_of(n, t->value, axis), "a diagonal's axes differ in length");
      irc_value pairs =
          merge_axes(n, irc_onnx_move_axis(n, t->value, axis, first + 1), first, first + 2);
      t->value = irc_slice_axis(n->b, pairs, first, 0, extent * extent, extent + 1);
      remove_label(t, axis);
    }
  }
}

// Drops the axes that broadcast, and sums those that nothing else uses. `uses` counts the terms not
// yet multiplied, this one among them, and the result.
static void simplify_term(irc_onnx_node *n, term *t, const int64_t *extents, int *uses) {
  for (int axis = t->rank - 1; axis >= 0; axis--) {
    int64_t label = t->labels[axis];
    bool broadcasts = size_of(n, t->value, axis) == 1 && extents[label] != 1;
    if (broadcasts || uses[label] == 1) {
      t->value = broadcasts ? squeeze(n, t->value, axis) : sum_over(n, t->value, axis);
      uses[label]--;
      remove_label(t, axis);
    } else {
      t->value = irc_onnx_fit_axis(n, t->value, axis, extents[label]);
    }
  }
}

static term contract(irc_onnx_node *n, const term *a, const term *b, int *uses) {
  term product = {IRC_NO_VALUE};
  int64_t lhs[IRC_MAX_RANK];
  int64_t rhs[IRC_MAX_RANK];
  int64_t kept[IRC_MAX_RANK];
  for (int axis = 0; axis < a->rank; axis++) {
    int64_t label = a->labels[axis];
    lhs[axis] = axis;
    uses[label] -= find_label(b, label) >= 0;
    if (uses[label] > 1) {
      push_label(n, &product, label);
      kept[product.rank - 1] = axis;
    }
  }
  int next = a->rank;
  for (int axis = 0; axis < b->rank; axis++) {
    rhs[axis] = find_label(a, b->labels[axis]);
    if (rhs[axis] < 0) {
      push_label(n, &product, b->labels[axis]);
      kept[product.rank - 1] = rhs[axis] = next++;
    }
  }
  product.value =
      irc_emit(n->b, IRC_OP_CONTRACT, IRC_OPERANDS(a->value, b->value),
               IRC_ATTRS(irc_ints_attr("lhs", lhs, a->rank), irc_ints_attr("rhs", rhs, b->rank),
                         irc_ints_attr("result", kept, product.rank)));
  return product;
}

static irc_value import_einsum(irc_onnx_node *n) {
  irc_onnx_required(n, "equation");
  const char *text = irc_onnx_string(n, "equation", "");
  term *terms = irc_onnx_allocate(n, irc_max(n->input_count, 1), sizeof *terms);
  int uses[LABEL_COUNT] = {0};
  int64_t extents[LABEL_COUNT] = {0};
  for (int i = 0; i == 0 || i < n->input_count; i++) {
    REQUIRE(n, i == 0 || *text++ == ',', "the equation has fewer terms than there are inputs");
    terms[i] = read_operand(n, &text, i);
    for (int axis = 0; axis < terms[i].rank; axis++) {
      int64_t label = terms[i].labels[axis];
      if (uses[label]++ == 0 || extents[label] == 1) {
        extents[label] = size_of(n, terms[i].value, axis);
      }
    }
  }
  term result = read_result(n, text, uses);
  memset(uses, 0, sizeof uses);
  for (int i = 0; i <= n->input_count; i++) {
    term *t = i < n->input_count ? &terms[i] : &result;
    take_diagonals(n, t);
    for (int axis = 0; axis < t->rank; axis++) {
      uses[t->labels[axis]]++;
    }
  }
  term product = terms[0];
  simplify_term(n, &product, extents, uses);
  for (int i = 1; i < n->input_count; i++) {
    simplify_term(n, &terms[i], extents, uses);
    product = contract(n, &product, &terms[i], uses);
  }
  simplify_term(n, &product, extents, uses);
  int64_t perm[IRC_MAX_RANK];
  for (int axis = 0; axis < result.rank; axis++) {
    perm[axis] = find_label(&product, result.labels[axis]);
  }
  return irc_transpose(n->b, product.value, perm, result.rank);
}

// Gaussian elimination with partial pivoting, unrolled.
static irc_value import_det(irc_onnx_node *n) {
  irc_value x = irc_onnx_ranked_input(n, 0, 2, IRC_MAX_RANK);
  const irc_type *type = type_of(n, x);
  int batch_rank = type->rank - 2;
  REQUIRE(n, extent_of(n, x, -1) == extent_of(n, x, -2), "the matrices are not square");
  irc_value a = merge_axes(n, x, 0, batch_rank);
  irc_value det = irc_broadcast(n->b, number_like(n, x, 1), IRC_INTS(size_of(n, a, 0), 1, 1));
  for (int64_t size = extent_of(n, x, -1); size > 0; size--) {
    irc_value sizes = unary(n, IRC_OP_ABS, slice(n, a, 2, 0, 1));
    irc_value best = unsqueeze(n, on_axis(n, IRC_OP_ARG_MAX, sizes, 1), 1);
    irc_value top = slice(n, a, 1, 0, 1);
    irc_value row = gather_elements(n, a, broadcast_like(n, best, top), 1);
    irc_value pivot = slice(n, row, 2, 0, 1);
    irc_value swapped = with_number(n, IRC_OP_NOT_EQUAL, best, 0);
    det = multiply(n, det, where(n, swapped, unary(n, IRC_OP_NEG, pivot), pivot));
    irc_value is_best = binary(n, IRC_OP_EQUAL, irc_onnx_positions(n, IRC_I64, size, 1, 3), best);
    a = slice(n, where(n, is_best, top, a), 1, 1, size - 1);
    irc_value divisor = masked(n, with_number(n, IRC_OP_NOT_EQUAL, pivot, 0), pivot, 1);
    a = subtract(n, a, multiply(n, divide(n, slice(n, a, 2, 0, 1), divisor), row));
    a = slice(n, a, 2, 1, size - 1);
  }
  return irc_reshape(n->b, det, type->dims, batch_rank);
}

static const irc_onnx_operator operators[] = {
    {"Det", import_det, .widen = true, .note = "unrolled"},
    {"Einsum", import_einsum, .widen = true, .note = "multiplies from left to right"},
    {"Gemm", irc_onnx_import_gemm, .label = "matmul"},
    {"GroupedMatMul", import_grouped_matmul, .widen = true, .label = "grouped_matmul"},
    {"MatMul", import_matmul, .label = "matmul"},
};

IRC_ONNX_FAMILY(irc_onnx_products, "Products", operators);
