// Which launches must wait for earlier ones, from the memory that they bind.
#include "runtime/vulkan/hazards.h"

// More launches than this in flight gain nothing, and checking them all would take quadratic time.
enum { MOST_IN_FLIGHT = 64 };

static bool overlap(const irc_binding *a, const irc_binding *b) {
  if (a->space != b->space) {
    return false;
  }
  if (a->space != IRC_SPACE_ARENA) {
    return a->index == b->index;
  }
  return a->offset < b->offset + b->size && b->offset < a->offset + a->size;
}

// `joined` launches write disjoint parts of one binding.
static bool conflict(const irc_launch *earlier, const irc_launch *later, bool joined) {
  for (int i = 0; i < earlier->binding_count; i++) {
    for (int j = 0; j < later->binding_count; j++) {
      const irc_binding *a = &earlier->bindings[i], *b = &later->bindings[j];
      bool same_result =
          joined && a->written && b->written && a->offset == b->offset && a->size == b->size;
      if ((a->written || b->written) && !same_result && overlap(a, b)) {
        return true;
      }
    }
  }
  return false;
}

bool irc_needs_barrier(const irc_launch *launches, int first, int next) {
  if (next - first >= MOST_IN_FLIGHT) {
    return true;
  }
  bool joined = true;
  for (int i = next - 1; i >= first; i--) {
    joined = joined && launches[i + 1].joins_previous;
    if (conflict(&launches[i], &launches[next], joined)) {
      return true;
    }
  }
  return false;
}
