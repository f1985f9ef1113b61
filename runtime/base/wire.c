// The Protocol Buffers wire format, read in place.
#include "runtime/base/wire.h"

#include <string.h>

enum { LONGEST_VARINT = 10, LARGEST_FIELD_NUMBER = (1 << 29) - 1 };

static bool damage(irc_wire *wire) {
  wire->damaged = true;
  wire->size = 0;
  return false;
}

static bool skip(irc_wire *wire, uint64_t size) {
  if (size > wire->size) {
    return damage(wire);
  }
  wire->data += size;
  wire->size -= size;
  return true;
}

bool irc_wire_number(irc_wire *wire, irc_wire_kind kind, uint64_t *value) {
  *value = 0;
  if (wire->size == 0) {
    return false;
  }
  const uint8_t *bytes = wire->data;
  if (kind == IRC_WIRE_FIXED32 || kind == IRC_WIRE_FIXED64) {
    size_t size = kind == IRC_WIRE_FIXED32 ? 4 : 8;
    if (!skip(wire, size)) {
      return false;
    }
    memcpy(value, bytes, size);
    return true;
  }
  for (size_t i = 0; i < LONGEST_VARINT && i < wire->size; i++) {
    *value |= (uint64_t)(bytes[i] & 0x7f) << (7 * i);
    if (bytes[i] < 0x80) {
      return skip(wire, i + 1);
    }
  }
  return damage(wire);
}

bool irc_wire_next(irc_wire *wire, irc_wire_field *field) {
  uint64_t tag = 0;
  if (!irc_wire_number(wire, IRC_WIRE_VARINT, &tag)) {
    return false;
  }
  uint64_t kind = tag & 7;
  bool known = kind <= IRC_WIRE_BYTES || kind == IRC_WIRE_FIXED32;
  if (!known || tag >> 3 == 0 || tag >> 3 > LARGEST_FIELD_NUMBER) {
    return damage(wire);
  }
  *field = (irc_wire_field){(uint32_t)(tag >> 3), (irc_wire_kind)kind, .content = *wire};
  if (!irc_wire_number(wire, field->kind, &field->value)) {
    return damage(wire);
  }
  if (field->kind != IRC_WIRE_BYTES) {
    field->content.size -= wire->size;
    return true;
  }
  field->content = (irc_wire){wire->data, field->value};
  return skip(wire, field->value);
}
