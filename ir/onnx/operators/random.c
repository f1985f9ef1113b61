// Random operators. All draw on the model's one seed, a state that each run moves on.
#include "ir/onnx/node/node.h"

#include "runtime/program/executable.h"

// Odd, and far from any difference between two seeds that people would choose.
#define SEED_STEP UINT64_C(0x9e3779b97f4a7c15)

static irc_value read_seed(irc_onnx_node *n) {
  irc_onnx_importer *importer = n->importer;
  if (importer->random_count == 0) {
    irc_type type = {IRC_U64};
    int state = irc_add_state(importer->module, IRC_SEED_STATE, &type);
    importer->seed = irc_read_state(n->b, state);
    irc_store_state(n->b, state,
                    add(n, importer->seed, irc_splat(n->b, &type, (irc_scalar){.u = SEED_STEP})));
  }
  return importer->round == 0 ? importer->seed
                              : binary(n, IRC_OP_XOR, importer->seed, importer->round);
}

// Each node has a stream of its own, which its attribute `seed` changes.
static irc_value draw(irc_onnx_node *n, irc_op op, irc_value like) {
  enum { NODE_BITS = 24 };
  const irc_proto_attribute *seed = irc_onnx_attribute(n, "seed");
  float number = seed == NULL                  ? 0
                 : seed->type == IRC_PROTO_INT ? (float)seed->integer
                                               : (float)seed->number;
  uint32_t bits = 0;
  irc_scalar_store(IRC_F32, &bits, 0, (irc_scalar){.f = number});
  irc_value key = read_seed(n);
  int64_t stream = ((int64_t)bits << NODE_BITS) + n->importer->random_count++;
  return irc_emit(n->b, op, IRC_OPERANDS(like, key), IRC_ATTRS(irc_int_attr("stream", stream)));
}

static irc_value shaped_like(irc_onnx_node *n, irc_value x, irc_dtype dtype) {
  return broadcast_like(n, irc_number(n->b, dtype, 0), x);
}

static irc_value sample(irc_onnx_node *n, irc_value like) {
  irc_dtype dtype = dtype_of(n, like);
  REQUIRE(n, irc_is_float(dtype), "it should give floats, not %s", irc_dtype_name(dtype));
  irc_value x = widened(n, draw(n, (irc_op)n->variant, like));
  bool is_normal = n->variant == IRC_OP_NORMAL;
  double start = irc_onnx_float(n, is_normal ? "mean" : "low", 0);
  double scale = is_normal ? irc_onnx_float(n, "scale", 1) : irc_onnx_float(n, "high", 1) - start;
  return cast(n, plus(n, times(n, x, scale), start), dtype);
}

static irc_value import_random(irc_onnx_node *n) {
  irc_onnx_required(n, "shape");
  irc_ints shape = irc_onnx_ints(n, "shape");
  irc_value zero = irc_number(n->b, irc_onnx_dtype(n, "dtype", IRC_F32), 0);
  return sample(n, irc_broadcast(n->b, zero, shape.items, shape.count));
}

static irc_value import_random_like(irc_onnx_node *n) {
  irc_value x = input(n, 0);
  return sample(n, shaped_like(n, x, irc_onnx_dtype(n, "dtype", dtype_of(n, x))));
}

static irc_value import_bernoulli(irc_onnx_node *n) {
  irc_value chances = widened(n, input(n, 0));
  irc_value hits = binary(n, IRC_OP_LESS, draw(n, IRC_OP_UNIFORM, chances), chances);
  return cast(n, hits, irc_onnx_dtype(n, "dtype", dtype_of(n, input(n, 0))));
}

// A sample is the number of classes whose running total it has reached.
static irc_value import_multinomial(irc_onnx_node *n) {
  irc_value logits = widened(n, irc_onnx_ranked_input(n, 0, 2, 2));
  int64_t count = irc_onnx_size(n, "sample_size", 1, 1);
  irc_value totals =
      unsqueeze(n, on_axis(n, IRC_OP_CUMSUM, on_axis(n, IRC_OP_SOFTMAX, logits, 1), 1), 1);
  irc_value whole = irc_reduce(n->b, IRC_OP_REDUCE_MAX, totals, IRC_INTS(2), true);
  irc_value like = irc_broadcast(n->b, whole, IRC_INTS(size_of(n, logits, 0), count, 1));
  irc_value points = multiply(n, draw(n, IRC_OP_UNIFORM, like), whole);
  irc_value reached = cast(n, binary(n, IRC_OP_LESS_EQUAL, totals, points), IRC_I32);
  return cast(n, sum_over(n, reached, 2), irc_onnx_dtype(n, "dtype", IRC_I32));
}

static irc_value import_dropout(irc_onnx_node *n) {
  enum { DATA, RATIO, TRAINING };
  irc_value x = input(n, DATA);
  if (!has_input(n, TRAINING) || irc_onnx_known_int(n, TRAINING) == 0) {
    irc_dtype mask = n->opset < 10 ? dtype_of(n, x) : IRC_BOOL;
    irc_onnx_set_output(n, 1, broadcast_like(n, irc_number(n->b, mask, 1), x));
    return x;
  }
  irc_value wide = widened(n, x);
  irc_value ratio = has_input(n, RATIO)
                        ? cast(n, irc_reshape(n->b, input(n, RATIO), NULL, 0), dtype_of(n, wide))
                        : number_like(n, wide, 0.5);
  irc_value kept = binary(n, IRC_OP_GREATER_EQUAL, draw(n, IRC_OP_UNIFORM, wide), ratio);
  irc_onnx_set_output(n, 1, kept);
  return cast(n, masked(n, kept, divide(n, wide, subtract_from(n, 1, ratio)), 0), dtype_of(n, x));
}

static const irc_onnx_operator operators[] = {
    {"Bernoulli", import_bernoulli},
    {"Dropout", import_dropout, .known = "training_mode"},
    {"Multinomial", import_multinomial},
    {"RandomNormal", import_random, IRC_OP_NORMAL},
    {"RandomNormalLike", import_random_like, IRC_OP_NORMAL},
    {"RandomUniform", import_random, IRC_OP_UNIFORM},
    {"RandomUniformLike", import_random_like, IRC_OP_UNIFORM},
};

IRC_ONNX_FAMILY(irc_onnx_random, "Random numbers", operators);
