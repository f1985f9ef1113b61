// The meaning of unpack and dequantize.
#include "ir/interpreter/primitives.h"

void irc_evaluate_unpack(const irc_evaluation *e) {
  int bits = (int)irc_get_int(e->instruction, "bits");
  int sign = irc_get_int(e->instruction, "signed") ? 1 << (bits - 1) : 0;
  const uint8_t *bytes = e->operands[0].data;
  uint8_t *field = e->result;
  for (int64_t i = 0, count = irc_type_count(&e->operands[0].type); i < count; i++) {
    for (int shift = 0; shift < 8; shift += bits) {
      *field++ = (uint8_t)((((bytes[i] >> shift) & ((1 << bits) - 1)) ^ sign) - sign);
    }
  }
}

static irc_scalar working_value(const irc_evaluation *e, int operand, int64_t index) {
  const irc_tensor *tensor = &e->operands[operand];
  return irc_scalar_cast(irc_scalar_load(tensor->type.dtype, tensor->data, index),
                         tensor->type.dtype, irc_working_type(e->type->dtype));
}

static irc_scalar step(const irc_evaluation *e, irc_op op, irc_scalar x, irc_scalar y) {
  irc_dtype dtype = irc_working_type(e->type->dtype);
  irc_scalar result = irc_combine(op, dtype, x, y);
  return dtype == IRC_F32 ? (irc_scalar){.f = (float)result.f} : result;
}

// Dequantizes the elements from `first` along the axis: `blocks` blocks of `block` elements.
static void dequantize_blocks(const irc_evaluation *e, int64_t first, int64_t blocks,
                              int64_t block) {
  int axis = (int)irc_get_int(e->instruction, "axis");
  int count = e->instruction->operand_count;
  irc_walk walk = {0};
  for (int d = 0; d < e->type->rank; d++) {
    struct irc_walk_axis along = {d == axis ? blocks : e->type->dims[d]};
    int64_t stride = irc_stride(e->type, d);
    along.strides[0] = d == axis ? stride * block : stride;
    for (int t = 1; t < count; t++) {
      irc_type shape = irc_parameter_shape(&e->operands[t].type, axis, e->type->rank);
      along.strides[t] = irc_broadcast_stride(&shape, e->type->rank, d);
      walk.offsets[t] +=
          d == axis ? first / irc_get_int(e->instruction, "block") * along.strides[t] : 0;
    }
    irc_walk_add(&walk, along);
    if (d == axis) {
      walk.offsets[0] = first * stride;
      IRC_WALK_AXIS(&walk, block, stride);
    }
  }
  while (irc_walk_next(&walk)) {
    irc_scalar operands[IRC_WALK_TENSORS] = {0};
    for (int64_t i = 0; i < walk.length; i++) {
      for (int t = 0; t < count; t++) {
        if (i == 0 || walk.steps[t] != 0) {
          operands[t] = working_value(e, t, walk.offsets[t] + (i * walk.steps[t]));
        }
      }
      irc_scalar value =
          step(e, IRC_OP_MUL, step(e, IRC_OP_SUB, operands[0], operands[2]), operands[1]);
      value = count > 3 ? step(e, IRC_OP_ADD, value, operands[3]) : value;
      irc_scalar_store(e->type->dtype, e->result, walk.offsets[0] + (i * walk.steps[0]), value);
    }
  }
}

void irc_evaluate_dequantize(const irc_evaluation *e) {
  int64_t block = irc_get_int(e->instruction, "block");
  int64_t extent = e->type->rank ? e->type->dims[irc_get_int(e->instruction, "axis")] : block;
  dequantize_blocks(e, 0, extent / block, block);
  if (extent % block != 0) {
    dequantize_blocks(e, extent - (extent % block), 1, extent % block);
  }
}
