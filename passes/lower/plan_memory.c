// plan_memory: gives each intermediate value an offset in one arena, reusing the space of values
// that are no longer needed. A result never shares space with an operand of its own instruction,
// but for an update in place. A concatenation takes its space when its first part is computed, and
// keeps it until the last is done with. A body has an arena of its own, beyond that of the function
// round it.
#include "passes/lower/parts.h"
#include "passes/pass.h"

#include <string.h>

typedef struct {
  int64_t offset, size;
} hole;

// The holes rise in offset, and no two touch.
typedef struct {
  IRC_VECTOR(hole) holes;
  int64_t end;
} free_space;

static void remove_hole(free_space *space, int at) {
  hole *holes = space->holes.items;
  memmove(holes + at, holes + at + 1, (size_t)(--space->holes.count - at) * sizeof *holes);
}

// The lowest hole that fits keeps the working set small, and so in cache.
static int64_t take(free_space *space, int64_t size) {
  for (int i = 0; i < space->holes.count; i++) {
    hole *h = &space->holes.items[i];
    if (h->size >= size) {
      int64_t offset = h->offset;
      *h = (hole){offset + size, h->size - size};
      if (h->size == 0) {
        remove_hole(space, i);
      }
      return offset;
    }
  }
  space->end += size;
  return space->end - size;
}

static void release(free_space *space, hole freed) {
  int at = space->holes.count;
  while (at > 0 && space->holes.items[at - 1].offset > freed.offset) {
    at--;
  }
  if (at < space->holes.count && space->holes.items[at].offset == freed.offset + freed.size) {
    freed.size += space->holes.items[at].size;
    remove_hole(space, at);
  }
  hole before = at > 0 ? space->holes.items[at - 1] : (hole){-1, 0};
  if (before.offset + before.size == freed.offset) {
    freed = (hole){before.offset, before.size + freed.size};
    remove_hole(space, --at);
  }
  if (freed.offset + freed.size == space->end) {
    space->end = freed.offset;
    return;
  }
  IRC_PUSH(space->holes, freed);
  hole *holes = space->holes.items;
  memmove(holes + at + 1, holes + at, (size_t)(space->holes.count - 1 - at) * sizeof *holes);
  holes[at] = freed;
}

static int64_t footprint(const irc_instruction *instruction) {
  return irc_round_up((int64_t)irc_type_bytes(&instruction->type), IRC_ALIGNMENT);
}

enum { NOT_IN_ARENA = -1 };

// The last instruction that needs each value. What the caller reads has a buffer of its own.
static irc_value *find_last_uses(const irc_function *function, const irc_residence *residences,
                                 const irc_site *sites) {
  irc_value *last = IRC_NEW(irc_value, function->instructions.count);
  for (irc_value v = 0; v < function->instructions.count; v++) {
    const irc_instruction *user = irc_at(function, v);
    last[v] = irc_is_computed(user) && footprint(user) > 0 && residences[v].state == IRC_NO_STATE
                  ? v
                  : NOT_IN_ARENA;
    for (int i = 0; i < user->operand_count; i++) {
      irc_value *use = &last[user->operands[i]];
      *use = *use == NOT_IN_ARENA || user->op == IRC_OP_EXPECT ? NOT_IN_ARENA : v;
    }
  }
  for (int i = 0; i < function->outputs.count; i++) {
    last[function->outputs.items[i].value] = NOT_IN_ARENA;
  }
  for (irc_value v = 0; v < function->instructions.count; v++) {
    last[v] = last[residences[v].last];
    irc_value *whole = &last[sites[v].whole];
    *whole = *whole == NOT_IN_ARENA ? NOT_IN_ARENA : (irc_value)irc_max(*whole, last[v]);
  }
  return last;
}

typedef struct {
  const irc_function *function;
  irc_residence *residences;
  irc_site *sites;
  irc_value *last;
  bool *is_placed;
  free_space space;
} planner;

static void place(planner *p, irc_value v) {
  irc_instruction *instruction = irc_at(p->function, v);
  if (p->residences[v].first != v) {
    instruction->offset = irc_at(p->function, p->residences[v].first)->offset;
    return;
  }
  irc_value owner = p->sites[v].whole;
  irc_instruction *whole = irc_at(p->function, owner);
  if (!p->is_placed[owner]) {
    whole->offset = p->last[owner] == NOT_IN_ARENA ? -1 : take(&p->space, footprint(whole));
    p->is_placed[owner] = true;
  }
  int64_t start = p->sites[v].start * irc_dtype_size(whole->type.dtype);
  instruction->offset = whole->offset < 0 ? -1 : whole->offset + start;
}

static void release_if_done(planner *p, irc_value value, irc_value end) {
  irc_value used = p->sites[value].whole;
  if (p->last[used] != NOT_IN_ARENA && p->last[used] < end && p->residences[used].last == used) {
    // The first of a chain took the space. In another shape, equal sizes may have other bounds.
    const irc_instruction *taker = irc_at(p->function, p->residences[used].first);
    release(&p->space, (hole){taker->offset, footprint(taker)});
    p->last[used] = NOT_IN_ARENA;
  }
}

bool irc_pass_plan_memory(irc_module *module, irc_function *function, const irc_pass_facts *facts,
                          irc_diag *diag) {
  (void)facts;
  planner p = {function, irc_find_residences(module, function)};
  p.sites = irc_find_sites(module, function, p.residences);
  p.last = find_last_uses(function, p.residences, p.sites);
  p.is_placed = IRC_NEW(bool, function->instructions.count);
  for (irc_value v = 0, end = 0; v < function->instructions.count && !irc_failed(diag); v = end) {
    const irc_instruction *instruction = irc_at(function, v);
    end = v + (irc_value)irc_max(instruction->result_count, 1);
    for (irc_value result = v; result < end && !irc_failed(diag); result++) {
      place(&p, result);
      if (p.space.end > INT64_MAX / 4) {
        irc_fail(diag, IRC_UNAVAILABLE, "the intermediate values need more memory than there is");
        irc_diag_at(diag, module, instruction);
      }
    }
    for (int i = 0; i < instruction->operand_count; i++) {
      release_if_done(&p, instruction->operands[i], end);
    }
    for (irc_value result = v; result < end && !irc_failed(diag); result++) {
      release_if_done(&p, result, end);
    }
  }
  free(p.space.holes.items);
  free(p.last);
  free(p.is_placed);
  free(p.sites);
  free(p.residences);
  return !irc_failed(diag);
}
