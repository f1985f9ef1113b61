// Reading an ONNX file from the wire: a function for each message, with onnx.proto's field numbers.
// After an error every message reads as empty.
#include "ir/onnx/message.h"

#include <string.h>

enum {
  MOST_GRAPH_DEPTH = 32,
  MOST_BYTES = 1 << 30, // of the structures
};

typedef struct {
  irc_arena *arena;
  irc_diag *diag;
  size_t allocated;
  int graph_depth;
} reader;

static void fail_damaged(reader *r) {
  irc_fail(r->diag, IRC_BAD_INPUT, "this is not an ONNX model, or it is damaged or cut short");
}

static bool next(reader *r, irc_wire *wire, irc_wire_field *field) {
  bool found = !irc_failed(r->diag) && irc_wire_next(wire, field);
  if (wire->damaged) {
    fail_damaged(r);
  }
  return found;
}

static bool has_room(reader *r, size_t size) {
  r->allocated += size;
  return r->allocated <= MOST_BYTES ||
         irc_fail(r->diag, IRC_BAD_INPUT,
                  "the graph is too large: the limit is %d MiB in memory, without weights",
                  MOST_BYTES >> 20);
}

static void *allocate(reader *r, size_t size) {
  has_room(r, size);
  return irc_arena_allocate(r->arena, size);
}

// A list's capacity is the power of two that its count has reached. Past the limit on memory, the
// list starts again, and reading ends before its next item.
static void *with_room(reader *r, void *items, int *count, size_t size) {
  size_t used = (size_t)*count * size;
  if ((*count & (*count - 1)) != 0) {
    return items;
  }
  if (*count == 0 || !has_room(r, 2 * used)) {
    *count = 0;
    return allocate(r, size);
  }
  return memcpy(irc_arena_allocate(r->arena, 2 * used), items, used);
}

#define APPEND(r, list, item)                                                                      \
  ((list).items = (__typeof__((list).items))with_room(r, (void *)(list).items, &(list).count,      \
                                                      sizeof *(list).items),                       \
   (list).items[(list).count] = (item), (void)(list).count++)

static irc_wire bytes_of(reader *r, const irc_wire_field *field) {
  if (field->kind != IRC_WIRE_BYTES) {
    fail_damaged(r);
  }
  return field->content;
}

static int64_t integer_of(reader *r, const irc_wire_field *field) {
  if (field->kind != IRC_WIRE_VARINT) {
    fail_damaged(r);
  }
  return (int64_t)field->value;
}

static float float_from_bits(uint64_t bits) {
  float number = 0;
  memcpy(&number, &(uint32_t){(uint32_t)bits}, sizeof number);
  return number;
}

static const char *string_of(reader *r, const irc_wire_field *field) {
  irc_wire bytes = bytes_of(r, field);
  return has_room(r, bytes.size + 1)
             ? memcpy(irc_arena_allocate(r->arena, bytes.size + 1), bytes.data, bytes.size)
             : "";
}

// A field of a list of numbers holds one of them, or many packed together.
static bool next_number(reader *r, irc_wire_field *field, irc_wire_kind kind, uint64_t *bits) {
  bool found = !irc_failed(r->diag) && irc_wire_number(&field->content, kind, bits);
  if (field->content.damaged || (field->kind != kind && field->kind != IRC_WIRE_BYTES)) {
    fail_damaged(r);
  }
  return found;
}

static void read_ints(reader *r, irc_wire_field *field, irc_proto_ints *list) {
  for (uint64_t bits = 0; next_number(r, field, IRC_WIRE_VARINT, &bits);) {
    APPEND(r, *list, (int64_t)bits);
  }
}

static void read_floats(reader *r, irc_wire_field *field, irc_proto_floats *list) {
  for (uint64_t bits = 0; next_number(r, field, IRC_WIRE_FIXED32, &bits);) {
    APPEND(r, *list, float_from_bits(bits));
  }
}

static irc_proto_tensor read_tensor(reader *r, irc_wire wire) {
  enum { NAME = 8 };
  irc_proto_tensor tensor = {"", wire};
  for (irc_wire_field field; next(r, &wire, &field);) {
    if (field.number == NAME) {
      tensor.name = string_of(r, &field);
    }
  }
  return tensor;
}

static const irc_proto_tensor *new_tensor(reader *r, irc_wire wire) {
  irc_proto_tensor *tensor = allocate(r, sizeof *tensor);
  *tensor = read_tensor(r, wire);
  return tensor;
}

static irc_proto_sparse read_sparse(reader *r, irc_wire wire) {
  enum { VALUES = 1, INDICES = 2, DIMS = 3 };
  irc_proto_sparse sparse = {0};
  for (irc_wire_field field; next(r, &wire, &field);) {
    if (field.number == VALUES) {
      sparse.values = new_tensor(r, bytes_of(r, &field));
    } else if (field.number == INDICES) {
      sparse.indices = new_tensor(r, bytes_of(r, &field));
    } else if (field.number == DIMS) {
      read_ints(r, &field, &sparse.dims);
    }
  }
  if (sparse.values == NULL || sparse.indices == NULL) {
    irc_fail(r->diag, IRC_BAD_INPUT, "a sparse tensor lacks its values or its indices");
  }
  return sparse;
}

static const irc_proto_sparse *new_sparse(reader *r, irc_wire wire) {
  irc_proto_sparse *sparse = allocate(r, sizeof *sparse);
  *sparse = read_sparse(r, wire);
  return sparse;
}

static irc_proto_graph *new_graph(reader *r, irc_wire wire);

static irc_proto_attribute read_attribute(reader *r, irc_wire wire) {
  enum { NAME = 1, F, I, S, T, G, FLOATS, INTS, STRINGS, TYPE = 20, REFERENCE, SPARSE };
  irc_proto_attribute attribute = {.name = "", .reference = "", .string = ""};
  for (irc_wire_field field; next(r, &wire, &field);) {
    if (field.number == NAME) {
      attribute.name = string_of(r, &field);
    } else if (field.number == F) {
      attribute.number = float_from_bits(field.value);
    } else if (field.number == I) {
      attribute.integer = integer_of(r, &field);
    } else if (field.number == S) {
      attribute.string = string_of(r, &field);
    } else if (field.number == T) {
      attribute.tensor = new_tensor(r, bytes_of(r, &field));
    } else if (field.number == G) {
      attribute.graph = new_graph(r, bytes_of(r, &field));
    } else if (field.number == FLOATS) {
      read_floats(r, &field, &attribute.floats);
    } else if (field.number == INTS) {
      read_ints(r, &field, &attribute.ints);
    } else if (field.number == STRINGS) {
      APPEND(r, attribute.strings, string_of(r, &field));
    } else if (field.number == TYPE) {
      attribute.type = integer_of(r, &field);
    } else if (field.number == REFERENCE) {
      attribute.reference = string_of(r, &field);
    } else if (field.number == SPARSE) {
      attribute.sparse = new_sparse(r, bytes_of(r, &field));
    }
  }
  return attribute;
}

// The value is a Python list, such as "['', 'layers.0', 'layers.0.mlp', 'linear_3']", whose last
// item is the node. The others become one name, with slashes between them.
static const char *modules_in_list(reader *r, const irc_wire_field *value) {
  char *list = irc_arena_string(r->arena, string_of(r, value));
  const char *first = list;
  char *end = list;
  char *last = NULL;
  for (char *rest = list; strsep(&rest, "'") != NULL && rest != NULL;) {
    const char *item = strsep(&rest, "'");
    last = end;
    *end++ = '/';
    while (*item != '\0') {
      *end++ = *item++;
    }
  }
  if (last == NULL) {
    return NULL;
  }
  *last = '\0';
  return first;
}

static void read_node_metadata(reader *r, irc_wire wire, irc_proto_node *node) {
  enum { KEY = 1, VALUE };
  static const char wanted[] = "pkg.torch.onnx.name_scopes";
  bool is_wanted = false;
  for (irc_wire_field field; next(r, &wire, &field);) {
    if (field.number == KEY) {
      irc_wire key = bytes_of(r, &field);
      is_wanted = key.size == strlen(wanted) && memcmp(key.data, wanted, key.size) == 0;
    } else if (field.number == VALUE && is_wanted) {
      node->module = modules_in_list(r, &field);
    }
  }
}

static irc_proto_node read_node(reader *r, irc_wire wire) {
  enum { INPUT = 1, OUTPUT, NAME, OP_TYPE, ATTRIBUTE, DOMAIN = 7, OVERLOAD, METADATA };
  irc_proto_node node = {"", "", "", ""};
  for (irc_wire_field field; next(r, &wire, &field);) {
    if (field.number == INPUT) {
      APPEND(r, node.inputs, string_of(r, &field));
    } else if (field.number == OUTPUT) {
      APPEND(r, node.outputs, string_of(r, &field));
    } else if (field.number == NAME) {
      node.name = string_of(r, &field);
    } else if (field.number == OP_TYPE) {
      node.op_type = string_of(r, &field);
    } else if (field.number == ATTRIBUTE) {
      APPEND(r, node.attributes, read_attribute(r, bytes_of(r, &field)));
    } else if (field.number == DOMAIN) {
      node.domain = string_of(r, &field);
    } else if (field.number == OVERLOAD) {
      node.overload = string_of(r, &field);
    } else if (field.number == METADATA) {
      read_node_metadata(r, bytes_of(r, &field), &node);
    }
  }
  return node;
}

static irc_proto_dim read_dim(reader *r, irc_wire wire) {
  enum { VALUE = 1, PARAM };
  irc_proto_dim dim = {-1, ""};
  for (irc_wire_field field; next(r, &wire, &field);) {
    if (field.number == VALUE) {
      dim = (irc_proto_dim){integer_of(r, &field), ""};
    } else if (field.number == PARAM) {
      dim = (irc_proto_dim){-1, string_of(r, &field)};
    }
  }
  return dim;
}

static void read_shape(reader *r, irc_wire wire, irc_proto_port *port) {
  enum { DIM = 1 };
  port->has_shape = true;
  for (irc_wire_field field; next(r, &wire, &field);) {
    if (field.number == DIM) {
      APPEND(r, port->dims, read_dim(r, bytes_of(r, &field)));
    }
  }
}

static void read_tensor_type(reader *r, irc_wire wire, irc_proto_port *port) {
  enum { ELEMENT_TYPE = 1, SHAPE };
  port->kind = IRC_PORT_TENSOR;
  for (irc_wire_field field; next(r, &wire, &field);) {
    if (field.number == ELEMENT_TYPE) {
      port->element_type = integer_of(r, &field);
    } else if (field.number == SHAPE) {
      read_shape(r, bytes_of(r, &field), port);
    }
  }
}

static void read_type(reader *r, irc_wire wire, irc_proto_port *port) {
  enum { TENSOR = 1, SEQUENCE = 4 };
  port->kind = IRC_PORT_OTHER;
  for (irc_wire_field field; next(r, &wire, &field);) {
    if (field.number == TENSOR) {
      read_tensor_type(r, bytes_of(r, &field), port);
    } else if (field.number == SEQUENCE) {
      port->kind = IRC_PORT_SEQUENCE;
    }
  }
}

static irc_proto_port read_port(reader *r, irc_wire wire) {
  enum { NAME = 1, TYPE };
  irc_proto_port port = {""};
  for (irc_wire_field field; next(r, &wire, &field);) {
    if (field.number == NAME) {
      port.name = string_of(r, &field);
    } else if (field.number == TYPE) {
      read_type(r, bytes_of(r, &field), &port);
    }
  }
  return port;
}

static irc_proto_graph *new_graph(reader *r, irc_wire wire) {
  enum { NODE = 1, INITIALIZER = 5, INPUT = 11, OUTPUT, VALUE_INFO, SPARSE_INITIALIZER = 15 };
  irc_proto_graph *graph = allocate(r, sizeof *graph);
  if (r->graph_depth++ > MOST_GRAPH_DEPTH) {
    irc_fail(r->diag, IRC_BAD_INPUT, "the model's graphs are nested more than %d deep",
             MOST_GRAPH_DEPTH);
  }
  for (irc_wire_field field; next(r, &wire, &field);) {
    if (field.number == NODE) {
      APPEND(r, graph->nodes, read_node(r, bytes_of(r, &field)));
    } else if (field.number == INITIALIZER) {
      APPEND(r, graph->initializers, read_tensor(r, bytes_of(r, &field)));
    } else if (field.number == INPUT) {
      APPEND(r, graph->inputs, read_port(r, bytes_of(r, &field)));
    } else if (field.number == OUTPUT) {
      APPEND(r, graph->outputs, read_port(r, bytes_of(r, &field)));
    } else if (field.number == VALUE_INFO && r->graph_depth == 1) {
      APPEND(r, graph->values, read_port(r, bytes_of(r, &field)));
    } else if (field.number == SPARSE_INITIALIZER) {
      APPEND(r, graph->sparse_initializers, read_sparse(r, bytes_of(r, &field)));
    }
  }
  r->graph_depth--;
  return graph;
}

static irc_proto_opset read_opset(reader *r, irc_wire wire) {
  enum { DOMAIN = 1, VERSION };
  irc_proto_opset opset = {""};
  for (irc_wire_field field; next(r, &wire, &field);) {
    if (field.number == DOMAIN) {
      opset.domain = string_of(r, &field);
    } else if (field.number == VERSION) {
      opset.version = integer_of(r, &field);
    }
  }
  return opset;
}

static irc_proto_function read_function(reader *r, irc_wire wire) {
  enum { NAME = 1, INPUT = 4, OUTPUT, NODE = 7, OPSET = 9, DOMAIN, DEFAULT, OVERLOAD = 13 };
  irc_proto_function function = {"", "", ""};
  for (irc_wire_field field; next(r, &wire, &field);) {
    if (field.number == NAME) {
      function.name = string_of(r, &field);
    } else if (field.number == INPUT) {
      APPEND(r, function.inputs, string_of(r, &field));
    } else if (field.number == OUTPUT) {
      APPEND(r, function.outputs, string_of(r, &field));
    } else if (field.number == NODE) {
      APPEND(r, function.nodes, read_node(r, bytes_of(r, &field)));
    } else if (field.number == OPSET) {
      APPEND(r, function.opsets, read_opset(r, bytes_of(r, &field)));
    } else if (field.number == DOMAIN) {
      function.domain = string_of(r, &field);
    } else if (field.number == DEFAULT) {
      APPEND(r, function.defaults, read_attribute(r, bytes_of(r, &field)));
    } else if (field.number == OVERLOAD) {
      function.overload = string_of(r, &field);
    }
  }
  return function;
}

irc_proto_model *irc_onnx_read_message(const void *bytes, size_t size, irc_arena *arena,
                                       irc_diag *diag) {
  enum { GRAPH = 7, OPSET, FUNCTION = 25 };
  reader r = {arena, diag};
  irc_proto_model *model = allocate(&r, sizeof *model);
  model->arena = arena;
  irc_wire wire = {bytes, size};
  for (irc_wire_field field; next(&r, &wire, &field);) {
    if (field.number == GRAPH) {
      model->graph = new_graph(&r, bytes_of(&r, &field));
    } else if (field.number == OPSET) {
      APPEND(&r, model->opsets, read_opset(&r, bytes_of(&r, &field)));
    } else if (field.number == FUNCTION) {
      APPEND(&r, model->functions, read_function(&r, bytes_of(&r, &field)));
    }
  }
  if (model->graph == NULL) {
    fail_damaged(&r);
  }
  return irc_failed(diag) ? NULL : model;
}
