// What branches and loops both ask of their subgraphs and conditions.
#ifndef IRC_IR_ONNX_OPERATORS_CONTROL_SUBGRAPHS_H
#define IRC_IR_ONNX_OPERATORS_CONTROL_SUBGRAPHS_H

#include "ir/onnx/node/outline.h"

static inline bool is_known(irc_onnx_node *n, irc_value value) {
  return irc_onnx_dependence(n->importer, value) == 0;
}

static inline void require_outputs(irc_onnx_node *n, const irc_proto_graph *graph, int count) {
  REQUIRE(n, graph->outputs.count == count, "its subgraph should give %d outputs, but gives %d",
          count, graph->outputs.count);
}

static inline irc_value tensor_of(irc_onnx_node *n, irc_onnx_value value) {
  REQUIRE(n, value.kind == IRC_ONNX_TENSOR && !value.packed, "its subgraph should give a tensor");
  return value.tensor;
}

static inline irc_value condition_of(irc_onnx_node *n, irc_onnx_value condition) {
  const irc_type *type = type_of(n, tensor_of(n, condition));
  REQUIRE(n, type->dtype == IRC_BOOL && irc_type_count(type) == 1,
          "the condition should be one bool, but is %s", irc_type_name(type).text);
  return irc_reshape(n->b, condition.tensor, NULL, 0);
}

static inline bool is_true(irc_onnx_node *n, irc_onnx_value condition) {
  const irc_tensor *value = irc_onnx_evaluate(n->importer, condition_of(n, condition));
  return irc_scalar_load(IRC_BOOL, value->data, 0).u != 0;
}

#endif
