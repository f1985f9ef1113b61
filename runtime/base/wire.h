// The Protocol Buffers wire format, read in place.
#ifndef IRC_RUNTIME_BASE_WIRE_H
#define IRC_RUNTIME_BASE_WIRE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum {
  IRC_WIRE_VARINT = 0,
  IRC_WIRE_FIXED64 = 1,
  IRC_WIRE_BYTES = 2,
  IRC_WIRE_FIXED32 = 5,
} irc_wire_kind;

// The unread part of a message.
typedef struct {
  const uint8_t *data;
  size_t size;
  bool damaged;
} irc_wire;

typedef struct {
  uint32_t number;
  irc_wire_kind kind;
  uint64_t value;   // unless the kind is IRC_WIRE_BYTES
  irc_wire content; // the encoded value, without its tag and its length
} irc_wire_field;

// Both return false at the end of the message, and set `damaged` if the bytes make no sense.
bool irc_wire_next(irc_wire *wire, irc_wire_field *field);
// Reads a number with no tag, as packed lists hold them.
bool irc_wire_number(irc_wire *wire, irc_wire_kind kind, uint64_t *value);

#endif
