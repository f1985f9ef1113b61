// Reading a node's inputs and attributes, and setting its outputs.
#include "ir/onnx/node/node.h"

#include <string.h>

// For lists and tables that an operator works out. A model decides their sizes.
enum { MOST_TABLE_ELEMENTS = 1 << 26, LARGE_ALLOCATION = 1 << 12 };

static void *allocate_in(irc_onnx_node *n, irc_store *store, int64_t count, size_t size) {
  REQUIRE(n, count >= 0 && count <= MOST_TABLE_ELEMENTS,
          "it needs a table of %" PRId64 " elements, and the limit is %d", count,
          MOST_TABLE_ELEMENTS);
  void *memory = irc_store_allocate(store, (size_t)count * size, n->importer->diag);
  irc_onnx_check(n->importer);
  return memory;
}

void *irc_onnx_allocate(irc_onnx_node *n, int64_t count, size_t size) {
  if (count >= 0 && count < LARGE_ALLOCATION) {
    return irc_arena_allocate(&n->importer->arena, (size_t)count * size);
  }
  return allocate_in(n, &n->importer->evaluated, count, size);
}

int64_t irc_onnx_product(irc_onnx_node *n, int64_t a, int64_t b) {
  if (irc_size_node_of(sizes_of(n), a) != NULL || irc_size_node_of(sizes_of(n), b) != NULL) {
    return irc_size_mul(sizes_of(n), a, b);
  }
  // Leaves room to add a few such products.
  const int64_t limit = (int64_t)1 << 58;
  int64_t product = 0;
  REQUIRE(n, !__builtin_mul_overflow(a, b, &product) && product < limit && product > -limit,
          "a size of %" PRId64 " times %" PRId64 " is too large", a, b);
  return product;
}

void *irc_onnx_new_elements(irc_onnx_node *n, const irc_type *type) {
  int64_t count = 1;
  for (int axis = 0; axis < type->rank; axis++) {
    count = irc_onnx_product(n, count, type->dims[axis]);
  }
  size_t size = (size_t)irc_dtype_size(type->dtype);
  return allocate_in(n, &n->importer->module->store, count, size);
}

irc_onnx_value irc_onnx_any_input(const irc_onnx_node *n, int position) {
  return position < n->input_count ? n->inputs[position] : (irc_onnx_value){IRC_ONNX_ABSENT};
}

irc_value irc_onnx_input(irc_onnx_node *n, int position) {
  irc_onnx_value value = irc_onnx_any_input(n, position);
  REQUIRE(n, value.kind != IRC_ONNX_ABSENT, "input %d is missing", position);
  const char *name = n->proto->inputs.items[position];
  REQUIRE(n, value.kind == IRC_ONNX_TENSOR, "'%s' should be a tensor, but is a sequence", name);
  REQUIRE(n, !value.packed, "'%s' holds packed integers, which can only be dequantised or cast",
          name);
  return value.tensor;
}

irc_value irc_onnx_unpacked_input(irc_onnx_node *n, int position) {
  irc_onnx_value value = irc_onnx_any_input(n, position);
  return value.packed ? value.tensor : input(n, position);
}

irc_value irc_onnx_ranked_input(irc_onnx_node *n, int position, int lowest_rank, int highest_rank) {
  irc_value x = input(n, position);
  int rank = rank_of(n, x);
  REQUIRE(n, rank >= lowest_rank && rank <= highest_rank, "'%s' should have rank %d%s, but is %s",
          n->proto->inputs.items[position], rank < lowest_rank ? lowest_rank : highest_rank,
          lowest_rank == highest_rank ? ""
          : rank < lowest_rank        ? " or more"
                                      : " or less",
          type_text(n, x).text);
  return x;
}

irc_onnx_value irc_onnx_sequence_input(irc_onnx_node *n, int position) {
  irc_onnx_value value = irc_onnx_any_input(n, position);
  REQUIRE(n, value.kind == IRC_ONNX_SEQUENCE, "input %d should be a sequence", position);
  return value;
}

bool irc_onnx_wants_output(const irc_onnx_node *n, int position) {
  return position < n->output_count && n->proto->outputs.items[position][0] != '\0';
}

void irc_onnx_set_output(irc_onnx_node *n, int position, irc_value value) {
  irc_onnx_check(n->importer);
  if (position < n->output_count) {
    n->outputs[position] = tensor_value(value);
  }
}

irc_value irc_onnx_give_packed(irc_onnx_node *n, irc_value value, int bits) {
  irc_onnx_check(n->importer);
  if (bits == 0 || n->output_count == 0) {
    return value;
  }
  n->outputs[0] = (irc_onnx_value){IRC_ONNX_TENSOR, value, bits};
  return IRC_NO_VALUE;
}

irc_ints irc_onnx_known_ints(irc_onnx_node *n, int position) {
  const irc_tensor *tensor = irc_onnx_evaluate(n->importer, input(n, position));
  irc_dtype dtype = tensor->type.dtype;
  int64_t count = irc_type_count(&tensor->type);
  int64_t *items = irc_onnx_allocate(n, count, sizeof *items);
  for (int64_t i = 0; i < count; i++) {
    items[i] = irc_scalar_cast(irc_scalar_load(dtype, tensor->data, i), dtype, IRC_I64).i;
  }
  return (irc_ints){items, (int)count};
}

static void require_one_element(irc_onnx_node *n, int position) {
  const irc_type *type = type_of(n, input(n, position));
  REQUIRE(n, irc_type_count(type) == 1, "'%s' should be one number, but is %s",
          n->proto->inputs.items[position], type_text(n, input(n, position)).text);
}

int64_t irc_onnx_known_int(irc_onnx_node *n, int position) {
  require_one_element(n, position);
  return irc_onnx_known_ints(n, position).items[0];
}

double irc_onnx_known_number(irc_onnx_node *n, int position) {
  require_one_element(n, position);
  const irc_tensor *tensor = irc_onnx_evaluate(n->importer, input(n, position));
  irc_dtype dtype = tensor->type.dtype;
  return irc_scalar_to_double(dtype, irc_scalar_load(dtype, tensor->data, 0));
}

static const irc_proto_attribute *find_attribute(irc_proto_attributes list, const char *name) {
  for (int i = 0; i < list.count; i++) {
    if (strcmp(list.items[i].name, name) == 0) {
      return &list.items[i];
    }
  }
  return NULL;
}

const irc_proto_attribute *irc_onnx_attribute(const irc_onnx_node *n, const char *name) {
  const irc_proto_attribute *own = find_attribute(n->proto->attributes, name);
  if (own == NULL || own->reference[0] == '\0') {
    return own;
  }
  if (n->scope->function == NULL) {
    return NULL;
  }
  const irc_proto_attribute *passed = irc_onnx_attribute(n->scope->call, own->reference);
  return passed != NULL ? passed : find_attribute(n->scope->function->defaults, own->reference);
}

const irc_proto_attribute *irc_onnx_required(irc_onnx_node *n, const char *name) {
  const irc_proto_attribute *attribute = irc_onnx_attribute(n, name);
  REQUIRE(n, attribute != NULL, "the attribute '%s' is missing", name);
  return attribute;
}

static const irc_proto_attribute *typed(irc_onnx_node *n, const char *name,
                                        irc_proto_attribute_type type, const char *kind) {
  const irc_proto_attribute *attribute = irc_onnx_attribute(n, name);
  REQUIRE(n, attribute == NULL || attribute->type == IRC_PROTO_UNTYPED || attribute->type == type,
          "the attribute '%s' should be %s", name, kind);
  return attribute;
}

int64_t irc_onnx_int(irc_onnx_node *n, const char *name, int64_t fallback) {
  const irc_proto_attribute *attribute = typed(n, name, IRC_PROTO_INT, "an integer");
  return attribute != NULL ? attribute->integer : fallback;
}

static int64_t checked_size(irc_onnx_node *n, const char *name, int64_t lowest, int64_t size) {
  REQUIRE(n, size >= lowest && size <= INT32_MAX,
          "'%s' should be from %" PRId64 " to %d, but is %" PRId64, name, lowest, INT32_MAX, size);
  return size;
}

int64_t irc_onnx_size(irc_onnx_node *n, const char *name, int64_t lowest, int64_t fallback) {
  if (fallback < lowest) {
    irc_onnx_required(n, name);
  }
  return checked_size(n, name, lowest, irc_onnx_int(n, name, fallback));
}

double irc_onnx_float(irc_onnx_node *n, const char *name, double fallback) {
  const irc_proto_attribute *attribute = typed(n, name, IRC_PROTO_FLOAT, "a float");
  return attribute != NULL ? attribute->number : fallback;
}

const char *irc_onnx_string(irc_onnx_node *n, const char *name, const char *fallback) {
  const irc_proto_attribute *attribute = typed(n, name, IRC_PROTO_STRING, "a string");
  return attribute != NULL ? attribute->string : fallback;
}

int irc_onnx_choice(irc_onnx_node *n, const char *name, const char *choices) {
  const char *text = irc_onnx_string(n, name, "");
  const char *choice = choices;
  for (int position = 0; *choice != '\0'; position++) {
    size_t length = strcspn(choice, " ");
    if (text[0] == '\0' || (strlen(text) == length && strncmp(text, choice, length) == 0)) {
      return position;
    }
    choice += length + (choice[length] == ' ');
  }
  REFUSE(n, "'%s' is '%s', which is not one of: %s", name, text, choices);
}

irc_dtype irc_onnx_dtype(irc_onnx_node *n, const char *name, irc_dtype fallback) {
  int64_t number = irc_onnx_int(n, name, 0);
  if (number != 0) {
    irc_dtype_from_onnx(number, &fallback, n->importer->diag);
    irc_onnx_check(n->importer);
  }
  return fallback;
}

irc_ints irc_onnx_ints(irc_onnx_node *n, const char *name) {
  const irc_proto_attribute *attribute = typed(n, name, IRC_PROTO_INTS, "a list of integers");
  return attribute != NULL ? (irc_ints){attribute->ints.items, attribute->ints.count}
                           : (irc_ints){0};
}

void irc_onnx_sizes(irc_onnx_node *n, const char *name, int count, int64_t lowest, int64_t fallback,
                    int64_t *sizes) {
  irc_ints list = irc_onnx_ints(n, name);
  REQUIRE(n, list.count == count || (list.count == 0 && fallback >= lowest),
          "'%s' should have %d numbers, but has %d", name, count, list.count);
  for (int i = 0; i < count; i++) {
    sizes[i] = list.count == 0 ? fallback : checked_size(n, name, lowest, list.items[i]);
  }
}

irc_ints irc_onnx_list(irc_onnx_node *n, const char *name, int position, int since) {
  bool is_input = n->opset >= since;
  REQUIRE(n, is_input ? irc_onnx_attribute(n, name) == NULL : !has_input(n, position),
          "at opset %d, '%s' should be an %s", n->opset, name, is_input ? "input" : "attribute");
  return has_input(n, position) ? irc_onnx_known_ints(n, position) : irc_onnx_ints(n, name);
}

irc_ints irc_onnx_required_list(irc_onnx_node *n, const char *name, int position, int since) {
  irc_ints list = irc_onnx_list(n, name, position, since);
  REQUIRE(n, has_input(n, position) || irc_onnx_attribute(n, name) != NULL,
          "the %s '%s' is missing", n->opset >= since ? "input" : "attribute", name);
  return list;
}

const irc_proto_graph *irc_onnx_graph(irc_onnx_node *n, const char *name) {
  const irc_proto_graph *graph = irc_onnx_required(n, name)->graph;
  REQUIRE(n, graph != NULL, "the attribute '%s' should be a graph", name);
  return graph;
}
