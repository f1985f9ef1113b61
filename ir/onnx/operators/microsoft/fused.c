// Activations, products and convolutions, with what ONNX Runtime's optimiser fuses into them.
#include "ir/onnx/operators/activations.h"
#include "ir/onnx/operators/images/convolutions.h"
#include "ir/onnx/operators/products.h"

enum { EXACT, APPROXIMATE, EXACT_WITH_BIAS };

static irc_value import_gelu(irc_onnx_node *n) {
  irc_value x = input(n, 0);
  x = has_input(n, 1) || n->variant == EXACT_WITH_BIAS ? add(n, x, input(n, 1)) : x;
  return irc_emit(
      n->b, IRC_OP_GELU, IRC_OPERANDS(x),
      IRC_ATTRS(irc_string_attr("approximate", n->variant == APPROXIMATE ? "tanh" : "none")));
}

static irc_value import_quick_gelu(irc_onnx_node *n) {
  return irc_onnx_swish(n, input(n, 0), irc_onnx_float(n, "alpha", 1.702F));
}

// A transposed batch has the matrices' rows on its first axis.
static irc_value matrices(irc_onnx_node *n, int position, const char *batch_flag,
                          const char *flag) {
  irc_value x = input(n, position);
  x = irc_onnx_int(n, batch_flag, 0) != 0 ? irc_onnx_move_axis(n, x, 0, -2) : x;
  return widened(n, irc_onnx_transposed_if(n, x, flag));
}

static irc_value import_fused_matmul(irc_onnx_node *n) {
  irc_value a = matrices(n, 0, "transBatchA", "transA");
  irc_value y = binary(n, IRC_OP_MATMUL, a, matrices(n, 1, "transBatchB", "transB"));
  return cast(n, times(n, y, irc_onnx_float(n, "alpha", 1)), dtype_of(n, input(n, 0)));
}

static irc_onnx_activation fused_activation(irc_onnx_node *n) {
  const char *name = irc_onnx_string(n, "activation", "");
  return irc_onnx_find_activation(n, name[0] != '\0' ? name : "Affine");
}

static irc_value import_fused_gemm(irc_onnx_node *n) {
  irc_onnx_activation f = fused_activation(n);
  f.alpha = irc_onnx_float(n, "activation_alpha", f.alpha);
  f.beta = irc_onnx_float(n, "activation_gamma", irc_onnx_float(n, "activation_beta", f.beta));
  return irc_onnx_activate(n, f, irc_onnx_import_gemm(n));
}

static irc_value import_fused_conv(irc_onnx_node *n) {
  irc_onnx_activation f = fused_activation(n);
  const irc_proto_attribute *list = irc_onnx_attribute(n, "activation_params");
  int count = list != NULL ? list->floats.count : 0;
  f.alpha = count > 0 ? list->floats.items[0] : f.alpha;
  f.beta = count > 1 ? list->floats.items[1] : f.beta;
  irc_value y = irc_onnx_convolve(n, input(n, 0), input(n, 1), optional_input(n, 2));
  return irc_onnx_activate(n, f, has_input(n, 3) ? add(n, y, input(n, 3)) : y);
}

static const irc_onnx_operator operators[] = {
    {"BiasGelu", import_gelu, EXACT_WITH_BIAS, .widen = true},
    {"FastGelu", import_gelu, APPROXIMATE, .widen = true},
    {"FusedConv", import_fused_conv, .widen = true},
    {"FusedGemm", import_fused_gemm, .widen = true},
    {"FusedMatMul", import_fused_matmul, .label = "matmul"},
    {"Gelu", import_gelu, EXACT},
    {"QuickGelu", import_quick_gelu, .widen = true},
    {"TransposeMatMul", import_fused_matmul, .label = "matmul"},
};

IRC_ONNX_MICROSOFT_FAMILY(irc_onnx_fused, "fused operators", operators);
