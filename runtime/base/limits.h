// The limits on what a model or a tensor file may ask for. docs/input.md lists them for users.
#ifndef IRC_RUNTIME_BASE_LIMITS_H
#define IRC_RUNTIME_BASE_LIMITS_H

#include <stdint.h>

// Of one tensor, counting an extent of 0 as 1. With the next limit, it keeps every index and byte
// offset far from overflow.
#define IRC_MAX_ELEMENTS (INT64_C(1) << 40)

enum {
  IRC_MAX_STRIDE = 1 << 20,       // also a dilation, or interior padding
  IRC_MAX_INSTRUCTIONS = 2000000, // of one function, with its calls inlined
  IRC_MAX_NESTING = 64,           // of calls, and of brackets in text
  IRC_MAX_TEXT_BYTES = 1 << 30,
  IRC_MAX_DELAY_US = 60000000, // over all its tasks
  IRC_MAX_DELAY_TASKS = 1 << 20,
};

#endif
