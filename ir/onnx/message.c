// Unpacking an ONNX file. protobuf-c copies every byte and recurses without limit, so it is given a
// slimmed copy of the file whose depth has been checked.
#include "ir/onnx/message.h"

#include "runtime/base/text.h"

#include <string.h>

enum {
  MOST_DEPTH = 100, // messages; a subgraph takes three
  MOST_MESSAGES = 1 << 23,
  MOST_SLIM_BYTES = 1 << 29,
  LENGTH_BYTES = 5, // a length is padded to this, so that it can be filled in afterwards

  TENSOR_NAME = 8,
  TENSOR_RAW_DATA = 9,
  NODE_ATTRIBUTE = 5,
  NODE_DOC_STRING = 6,
  NODE_OVERLOAD = 8,
  FUNCTION_NODE = 7,
  FUNCTION_DOC_STRING = 8,
  FUNCTION_ATTRIBUTE_DEFAULT = 11,
  FUNCTION_OVERLOAD = 13,
};

typedef struct {
  irc_text out;
  int messages;
  irc_diag *diag;
} slimmer;

// What stands in for a tensor's `raw_data`.
typedef struct {
  const uint8_t *data;
  size_t size;
} tensor_place;

static bool fail_damaged(irc_diag *diag) {
  return irc_fail(diag, IRC_BAD_INPUT, "this is not an ONNX model, or it is damaged or cut short");
}

static void put_tag(irc_text *out, uint32_t number, irc_wire_kind kind) {
  uint32_t tag = number << 3 | kind;
  for (; tag >= 0x80; tag >>= 7) {
    irc_text_append(out, &(uint8_t){(uint8_t)(tag | 0x80)}, 1);
  }
  irc_text_append(out, &(uint8_t){(uint8_t)tag}, 1);
}

static size_t open_bytes(irc_text *out, uint32_t number) {
  put_tag(out, number, IRC_WIRE_BYTES);
  irc_text_append(out, (uint8_t[LENGTH_BYTES]){0}, LENGTH_BYTES);
  return out->size;
}

static void close_bytes(irc_text *out, size_t start) {
  size_t length = out->size - start;
  uint8_t *digits = (uint8_t *)out->data + start - LENGTH_BYTES;
  for (int i = 0; i < LENGTH_BYTES; i++) {
    digits[i] = (uint8_t)((length >> (7 * i) & 0x7f) | (i + 1 < LENGTH_BYTES ? 0x80 : 0));
  }
}

static bool fail_too_large(slimmer *s) {
  return irc_fail(s->diag, IRC_BAD_INPUT,
                  "the graph is too large: the limits are %d parts and %d MiB, without weights",
                  MOST_MESSAGES, MOST_SLIM_BYTES >> 20);
}

static bool put_bytes(slimmer *s, uint32_t number, const void *data, size_t size) {
  if (s->out.size + size > MOST_SLIM_BYTES) {
    return fail_too_large(s);
  }
  size_t start = open_bytes(&s->out, number);
  irc_text_append(&s->out, data, size);
  close_bytes(&s->out, start);
  return true;
}

static bool slim_tensor(slimmer *s, irc_wire wire) {
  tensor_place place = {wire.data, wire.size};
  bool ok = put_bytes(s, TENSOR_RAW_DATA, &place, sizeof place);
  irc_wire_field field;
  while (ok && irc_wire_next(&wire, &field)) {
    if (field.number == TENSOR_NAME) {
      ok = put_bytes(s, TENSOR_NAME, field.content.data, field.content.size);
    }
  }
  return ok && (!wire.damaged || fail_damaged(s->diag));
}

static bool is_unused(const ProtobufCFieldDescriptor *field) {
  static const char *const names[] = {"doc_string",
                                      "value_info",
                                      "metadata_props",
                                      "training_info",
                                      "configuration",
                                      "device_configurations",
                                      "quantization_annotation"};
  for (int i = 0; i < IRC_COUNT(names); i++) {
    if (strcmp(field->name, names[i]) == 0) {
      return true;
    }
  }
  return false;
}

static bool slim_message(slimmer *s, const ProtobufCMessageDescriptor *type, irc_wire wire,
                         int depth);

static bool put_message(slimmer *s, uint32_t number, const ProtobufCMessageDescriptor *type,
                        const irc_wire_field *field, int depth) {
  if (field->kind != IRC_WIRE_BYTES) {
    return fail_damaged(s->diag);
  }
  if (depth > MOST_DEPTH) {
    return irc_fail(s->diag, IRC_BAD_INPUT, "the model's parts are nested more than %d deep",
                    MOST_DEPTH);
  }
  if (++s->messages > MOST_MESSAGES) {
    return fail_too_large(s);
  }
  size_t start = open_bytes(&s->out, number);
  bool ok = type == &onnx__tensor_proto__descriptor ? slim_tensor(s, field->content)
                                                    : slim_message(s, type, field->content, depth);
  close_bytes(&s->out, start);
  return ok;
}

static bool slim_field(slimmer *s, const ProtobufCMessageDescriptor *type,
                       const irc_wire_field *field, int depth) {
  const irc_wire *content = &field->content;
  bool in_function = type == &onnx__function_proto__descriptor;
  if (type == &onnx__node_proto__descriptor && field->number == NODE_OVERLOAD) {
    return put_bytes(s, NODE_DOC_STRING, content->data, content->size);
  }
  if (in_function && field->number == FUNCTION_OVERLOAD) {
    return put_bytes(s, FUNCTION_DOC_STRING, content->data, content->size);
  }
  if (in_function && field->number == FUNCTION_ATTRIBUTE_DEFAULT) {
    size_t start = open_bytes(&s->out, FUNCTION_NODE);
    bool ok = put_message(s, NODE_ATTRIBUTE, &onnx__attribute_proto__descriptor, field, depth + 1);
    close_bytes(&s->out, start);
    return ok;
  }
  const ProtobufCFieldDescriptor *known =
      protobuf_c_message_descriptor_get_field(type, field->number);
  if (known == NULL || is_unused(known)) {
    return true;
  }
  if (known->type == PROTOBUF_C_TYPE_MESSAGE) {
    return put_message(s, field->number, known->descriptor, field, depth + 1);
  }
  if (field->kind == IRC_WIRE_BYTES) {
    return put_bytes(s, field->number, content->data, content->size);
  }
  put_tag(&s->out, field->number, field->kind);
  irc_text_append(&s->out, content->data, content->size);
  return s->out.size <= MOST_SLIM_BYTES || fail_too_large(s);
}

static bool slim_message(slimmer *s, const ProtobufCMessageDescriptor *type, irc_wire wire,
                         int depth) {
  irc_wire_field field;
  while (irc_wire_next(&wire, &field)) {
    if (!slim_field(s, type, &field, depth)) {
      return false;
    }
  }
  return !wire.damaged || fail_damaged(s->diag);
}

static void *allocate(void *arena, size_t size) {
  return irc_arena_allocate(arena, size);
}

static void release(void *arena, void *pointer) {
  (void)arena;
  (void)pointer;
}

const Onnx__ModelProto *irc_onnx_unpack(const void *bytes, size_t size, irc_arena *arena,
                                        irc_diag *diag) {
  slimmer s = {.diag = diag};
  const Onnx__ModelProto *model = NULL;
  if (slim_message(&s, &onnx__model_proto__descriptor, (irc_wire){bytes, size}, 0)) {
    ProtobufCAllocator allocator = {allocate, release, arena};
    model = onnx__model_proto__unpack(&allocator, s.out.size, (const uint8_t *)s.out.data);
  }
  irc_text_free(&s.out);
  if (model == NULL || model->graph == NULL) {
    fail_damaged(diag);
    return NULL;
  }
  return model;
}

irc_wire irc_onnx_tensor_bytes(const Onnx__TensorProto *tensor) {
  tensor_place place;
  memcpy(&place, tensor->raw_data.data, sizeof place);
  return (irc_wire){place.data, place.size};
}
