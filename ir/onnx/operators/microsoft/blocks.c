// Weights of a few bits, with a scale for each block. They stay packed as the file has them.
#include "ir/onnx/operators/quantising.h"

static int64_t bits_of(irc_onnx_node *n) {
  int64_t bits = irc_onnx_int(n, "bits", 4);
  REQUIRE(n, bits == 2 || bits == 4 || bits == 8, "'bits' should be 2, 4 or 8");
  return bits;
}

// The first `count` fields in each row of bytes.
static irc_value fields(irc_onnx_node *n, irc_value bytes, int64_t count) {
  irc_value all = bits_of(n) == 8 ? bytes : irc_onnx_unpack(n->b, bytes, (int)bits_of(n), false);
  return slice(n, all, rank_of(n, all) - 1, 0, count);
}

static irc_value middle_code(irc_onnx_node *n) {
  return irc_number(n->b, IRC_U8, 1 << (bits_of(n) - 1));
}

enum { X, CODES, SCALES, ZEROS, GROUPS, BIAS };

// As [column, depth]. Files differ in which of the other axes they merge.
static irc_onnx_quantised read_weights(irc_onnx_node *n, int64_t columns, int64_t depth,
                                       int64_t block) {
  int64_t blocks = irc_ceil_div(depth, block);
  int64_t row_bytes = irc_ceil_div(block * bits_of(n), 8) * blocks;
  irc_onnx_quantised w = irc_onnx_quantised_input(n, CODES, SCALES, ZEROS);
  w.codes = fields(n, irc_reshape(n->b, w.codes, IRC_INTS(columns, row_bytes)), depth);
  w.scale = irc_reshape(n->b, w.scale, IRC_INTS(columns, blocks));
  if (w.zero == IRC_NO_VALUE) {
    w.zero = middle_code(n);
  } else if (irc_is_float(dtype_of(n, w.zero))) {
    w.zero = reshape_like(n, w.zero, w.scale);
  } else {
    w.zero = fields(
        n, irc_reshape(n->b, w.zero, IRC_INTS(columns, irc_ceil_div(blocks * bits_of(n), 8))),
        blocks);
  }
  return w;
}

// `g_idx` gives each position along the depth a block. This finds an order of the positions in
// which each block's are together, or gives IRC_NO_VALUE if the blocks are not all of their usual
// size.
static irc_value order_by_block(irc_onnx_node *n, int64_t depth, int64_t block) {
  irc_ints groups = irc_onnx_known_ints(n, GROUPS);
  int64_t blocks = irc_ceil_div(depth, block);
  REQUIRE(n, groups.count >= depth, "'g_idx' should have %" PRId64 " numbers", depth);
  int64_t *order = irc_onnx_allocate(n, depth, sizeof *order);
  int64_t *filled = irc_onnx_allocate(n, blocks, sizeof *filled);
  for (int64_t i = 0; i < depth; i++) {
    int64_t group = groups.items[i];
    REQUIRE(n, group >= 0 && group < blocks, "'g_idx' names block %" PRId64 " of %" PRId64, group,
            blocks);
    if (filled[group] == irc_min(block, depth - group * block)) {
      return IRC_NO_VALUE;
    }
    order[group * block + filled[group]++] = i;
  }
  return irc_const_ints(n->b, order, (int)depth);
}

// [column, depth], in the order along the depth that this leaves x in.
static irc_value grouped_weights(irc_onnx_node *n, irc_onnx_quantised w, int64_t block,
                                 irc_value *x) {
  int64_t depth = extent_of(n, w.codes, 1);
  irc_value order = order_by_block(n, depth, block);
  if (order != IRC_NO_VALUE) {
    *x = irc_gather(n->b, *x, order, -1);
    w.codes = irc_gather(n->b, w.codes, order, 1);
    return irc_onnx_dequantize(n, w, 1, block);
  }
  irc_value groups = slice(n, input(n, GROUPS), 0, 0, depth);
  w.scale = irc_gather(n->b, w.scale, groups, 1);
  w.zero = rank_of(n, w.zero) == 0 ? w.zero : irc_gather(n->b, w.zero, groups, 1);
  return irc_onnx_dequantize(n, w, 1, 1);
}

static irc_value block_product(irc_onnx_node *n, irc_value x, int64_t columns) {
  enum { INT8_ACTIVATIONS = 4 };
  int64_t block = irc_onnx_size(n, "block_size", 8, 0);
  irc_onnx_quantised w = read_weights(n, columns, irc_onnx_size(n, "K", 1, 0), block);
  irc_value weights =
      has_input(n, GROUPS) ? grouped_weights(n, w, block, &x) : irc_onnx_dequantize(n, w, 1, block);
  x = widened(n, x);
  // The level is the least accuracy allowed. ONNX Runtime keeps floats in the other cases too.
  if (irc_onnx_int(n, "accuracy_level", 0) == INT8_ACTIVATIONS && !has_input(n, GROUPS) &&
      !irc_is_float(dtype_of(n, w.zero))) {
    x = irc_emit(n->b, IRC_OP_ROUND_TO_INT8, IRC_OPERANDS(x),
                 IRC_ATTRS(irc_int_attr("block", block)));
  }
  return binary(n, IRC_OP_MATMUL, x, widened(n, irc_onnx_move_axis(n, weights, 0, 1)));
}

static irc_value import_matmul_nbits(irc_onnx_node *n) {
  REQUIRE(n, irc_onnx_int(n, "weight_prepacked", 0) == 0,
          "weights that are packed for CUDA are not supported");
  irc_value x = irc_onnx_ranked_input(n, X, 1, IRC_MAX_RANK);
  irc_type result = *type_of(n, x);
  int64_t columns = result.dims[result.rank - 1] = irc_onnx_size(n, "N", 1, 0);
  // Empty weights stand for a projection that is left out.
  irc_value y =
      irc_type_count(type_of(n, input(n, CODES))) != 0
          ? block_product(n, x, columns)
          : irc_broadcast(n->b, widened(n, number_like(n, x, 0)), result.dims, result.rank);
  return cast(n, has_input(n, BIAS) ? add(n, y, widened(n, input(n, BIAS))) : y, result.dtype);
}

static irc_value import_gather_blocks(irc_onnx_node *n) {
  enum { TABLE, INDICES };
  irc_onnx_quantised table = irc_onnx_quantised_input(n, TABLE, SCALES, ZEROS);
  int rank = rank_of(n, table.codes);
  // Plain bytes hold several codes each, along the last axis.
  if (!irc_onnx_any_input(n, TABLE).packed) {
    table.codes = fields(n, table.codes, extent_of(n, table.codes, -1) * (8 / bits_of(n)));
    table.zero = table.zero == IRC_NO_VALUE ? middle_code(n)
                                            : fields(n, table.zero, extent_of(n, table.scale, -1));
  }
  irc_value values =
      irc_onnx_dequantize(n, table, irc_onnx_axis(n, irc_onnx_int(n, "quantize_axis", 1), rank),
                          irc_onnx_size(n, "block_size", 1, 128));
  int axis = irc_onnx_axis(n, irc_onnx_int(n, "gather_axis", 0), rank);
  irc_value indices = input(n, INDICES);
  double extent = (double)extent_of(n, values, axis);
  irc_value in_range = binary(n, IRC_OP_EQUAL, indices, clamp(n, indices, -extent, extent - 1));
  for (int later = axis + 1; later < rank; later++) {
    in_range = unsqueeze(n, in_range, rank_of(n, in_range));
  }
  return masked(n, in_range, irc_gather(n->b, values, indices, axis), 0);
}

static const irc_onnx_operator operators[] = {
    {"GatherBlockQuantized", import_gather_blocks},
    {"MatMulNBits", import_matmul_nbits, .label = "matmul_nbits", .known = "g_idx"},
};

IRC_ONNX_MICROSOFT_FAMILY(irc_onnx_blocks, "weights in blocks", operators);
