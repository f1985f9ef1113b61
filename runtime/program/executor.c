// What every executor does alike with entries and states.
#include "runtime/program/executor.h"

#include <string.h>

void irc_executor_choose(irc_executor *executor, int entry) {
  executor->entry = &executor->executable->entries.items[entry];
  if (executor->methods->follow_entry != NULL) {
    executor->methods->follow_entry(executor);
  }
}

static size_t state_size(const irc_executor *executor, int index) {
  return irc_type_bytes(&executor->executable->states.items[index].type);
}

bool irc_executor_read_state(irc_executor *executor, int index, void *data, irc_diag *diag) {
  irc_binding whole = {IRC_SPACE_STATE, index, .size = state_size(executor, index)};
  return whole.size == 0 || executor->methods->read_binding(executor, &whole, data, diag);
}

bool irc_executor_reset_states(irc_executor *executor, irc_diag *diag) {
  int count = executor->executable->states.count;
  irc_state_part *parts = IRC_NEW(irc_state_part, count);
  for (int i = 0; i < count; i++) {
    parts[i] = (irc_state_part){i, 0, state_size(executor, i)};
  }
  bool ok = count == 0 || executor->methods->write_states(executor, parts, count, diag);
  free(parts);
  return ok;
}

// A page that was never written stays without memory of its own.
static void clear(char *memory, size_t size) {
  enum { PAGE = 4096 };
  static const char zeros[PAGE] = {0};
  for (size_t at = 0; at < size; at += PAGE) {
    size_t length = size - at < PAGE ? size - at : PAGE;
    if (memcmp(memory + at, zeros, length) != 0) {
      memset(memory + at, 0, length);
    }
  }
}

void irc_write_host_states(void *const *states, const irc_state_part *parts, int count) {
  for (const irc_state_part *part = parts; part < parts + count; part++) {
    char *memory = (char *)states[part->state] + part->offset;
    if (part->data == NULL) {
      clear(memory, part->size);
    } else {
      memcpy(memory, part->data, part->size);
    }
  }
}
