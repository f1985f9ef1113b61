// What an ONNX model declares of its inputs and outputs, without importing it.
#include "ir/onnx/importer.h"

#include "runtime/report/json_writer.h"
#include "runtime/tensor/tensor_proto.h"

static void describe_shape(irc_json *json, const irc_proto_port *port) {
  irc_json_array(json, "shape");
  for (int axis = 0; axis < port->dims.count; axis++) {
    const irc_proto_dim *dim = &port->dims.items[axis];
    if (dim->extent >= 0) {
      irc_json_number(json, NULL, (double)dim->extent);
    } else {
      irc_json_string(json, NULL, dim->name[0] != '\0' ? dim->name : NULL);
    }
  }
  irc_json_end(json);
}

static void describe_port(irc_json *json, const irc_proto_port *port) {
  irc_diag unsupported = {0};
  irc_dtype dtype = IRC_F32;
  bool known = port->kind == IRC_PORT_TENSOR &&
               irc_dtype_from_onnx(port->element_type, &dtype, &unsupported);
  irc_json_object(json, NULL);
  irc_json_string(json, "name", port->name);
  irc_json_string(json, "type", known ? irc_dtype_name(dtype) : NULL);
  if (port->has_shape) {
    describe_shape(json, port);
  } else {
    irc_json_null(json, "shape");
  }
  irc_json_end(json);
}

static void describe_graph(const irc_proto_graph *graph, irc_arena *arena, irc_json *json) {
  int *positions = IRC_ARENA_NEW(arena, int, graph->inputs.count);
  int required = irc_onnx_sort_inputs(graph, positions);
  irc_json_object(json, NULL);
  irc_json_array(json, "inputs");
  for (int i = 0; i < required; i++) {
    describe_port(json, &graph->inputs.items[positions[i]]);
  }
  irc_json_end(json);
  irc_json_array(json, "outputs");
  for (int i = 0; i < graph->outputs.count; i++) {
    describe_port(json, &graph->outputs.items[i]);
  }
  irc_json_end(json);
  irc_json_end(json);
}

bool irc_onnx_describe(const void *bytes, size_t size, irc_text *text, irc_diag *diag) {
  irc_arena arena = {0};
  const irc_proto_model *model = irc_onnx_read_message(bytes, size, &arena, diag);
  if (model != NULL && model->graph == NULL) {
    irc_fail(diag, IRC_BAD_INPUT, "the model has no graph");
  } else if (model != NULL) {
    describe_graph(model->graph, &arena, &(irc_json){text});
  }
  irc_arena_free(&arena);
  return !irc_failed(diag);
}
