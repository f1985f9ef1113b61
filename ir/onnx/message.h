// An ONNX file as structures: the parts of onnx.proto that the importer uses. Tensors stay in the
// file. A string that the file leaves out is "", and a message that it leaves out is NULL.
#ifndef IRC_IR_ONNX_MESSAGE_H
#define IRC_IR_ONNX_MESSAGE_H

#include "runtime/tensor/tensor_proto.h"

#define IRC_REPEATED(type)                                                                         \
  struct {                                                                                         \
    type *items;                                                                                   \
    int count;                                                                                     \
  }

typedef struct irc_proto_graph irc_proto_graph;
typedef IRC_REPEATED(const char *) irc_proto_strings;
typedef IRC_REPEATED(int64_t) irc_proto_ints;
typedef IRC_REPEATED(float) irc_proto_floats;

typedef struct {
  const char *name;
  irc_wire bytes; // the whole TensorProto
} irc_proto_tensor;

typedef struct {
  const irc_proto_tensor *values, *indices;
  irc_proto_ints dims;
} irc_proto_sparse;

// By ONNX's numbers. The oldest files leave the type out.
typedef enum {
  IRC_PROTO_UNTYPED = 0,
  IRC_PROTO_FLOAT = 1,
  IRC_PROTO_INT = 2,
  IRC_PROTO_STRING = 3,
  IRC_PROTO_INTS = 7,
} irc_proto_attribute_type;

typedef struct {
  const char *name;
  const char *reference; // in a function: the name of the caller's attribute that it stands for
  int64_t type;
  float number;
  int64_t integer;
  const char *string;
  const irc_proto_tensor *tensor;
  const irc_proto_sparse *sparse;
  irc_proto_graph *graph;
  irc_proto_floats floats;
  irc_proto_ints ints;
  irc_proto_strings strings;
} irc_proto_attribute;
typedef IRC_REPEATED(irc_proto_attribute) irc_proto_attributes;

typedef struct {
  const char *name, *op_type, *domain, *overload;
  irc_proto_strings inputs, outputs;
  irc_proto_attributes attributes;
  const char *module; // those round it, if PyTorch's exporter lists them; or NULL
} irc_proto_node;
typedef IRC_REPEATED(irc_proto_node) irc_proto_nodes;

typedef struct {
  int64_t extent; // negative if it is not fixed
  const char *name;
} irc_proto_dim;

// An input or an output of a graph, as it is declared.
typedef struct {
  const char *name;
  enum { IRC_PORT_UNTYPED, IRC_PORT_TENSOR, IRC_PORT_SEQUENCE, IRC_PORT_OTHER } kind;
  int64_t element_type;
  bool has_shape;
  IRC_REPEATED(irc_proto_dim) dims;
  bool is_inner;   // it has become an input by a cut
  bool is_cut_off; // an input that is no longer needed after one
} irc_proto_port;
typedef IRC_REPEATED(irc_proto_port) irc_proto_ports;

struct irc_proto_graph {
  irc_proto_nodes nodes;
  IRC_REPEATED(irc_proto_tensor) initializers;
  IRC_REPEATED(irc_proto_sparse) sparse_initializers;
  irc_proto_ports inputs, outputs;
  irc_proto_ports values; // those of the others that are declared
};

typedef struct {
  const char *domain;
  int64_t version;
} irc_proto_opset;
typedef IRC_REPEATED(irc_proto_opset) irc_proto_opsets;

typedef struct {
  const char *name, *domain, *overload;
  irc_proto_strings inputs, outputs;
  irc_proto_attributes defaults;
  irc_proto_nodes nodes;
  irc_proto_opsets opsets;
} irc_proto_function;

typedef struct {
  irc_proto_graph *graph;
  irc_proto_opsets opsets;
  IRC_REPEATED(irc_proto_function) functions;
  irc_arena *arena; // of the structures
  bool is_cut;      // and its nodes are in order
} irc_proto_model;

// The structures are allocated in `arena`, and point into `bytes`. The model has a graph.
irc_proto_model *irc_onnx_read_message(const void *bytes, size_t size, irc_arena *arena,
                                       irc_diag *diag);

// Names are optional, so a node without one goes by its first output.
static inline const char *irc_onnx_node_name(const irc_proto_node *node) {
  return node->name[0] == '\0' && node->outputs.count > 0 ? node->outputs.items[0] : node->name;
}

#endif
