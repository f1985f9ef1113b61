// Values that lie inside a concatenation's buffer.
//
// The last concatenation has first pick of its parts. An earlier one then lies in the same buffer
// if it is one of those parts, or if all its own are there side by side.
#include "passes/lower/parts.h"

#include "passes/lower/layout.h"

// Bytes of a part that lie together. Lower: its kernels lose their vectors. Higher: more copies.
enum { SHORTEST_RUN = 32 };

typedef struct {
  const irc_module *module;
  const irc_function *function;
  const irc_residence *residences;
  irc_site *sites;
  bool *is_movable; // it can be a part, and is not yet
} placer;

// NULL unless the value is a kernel that concatenates.
static const irc_instruction *concatenation_in(const irc_module *module,
                                               const irc_function *function, irc_value value) {
  const irc_instruction *call = irc_at(function, value);
  const irc_function *body = call->op == IRC_OP_KERNEL ? irc_body(module, call) : NULL;
  const irc_instruction *root = body != NULL ? irc_at(body, body->outputs.items[0].value) : NULL;
  return root != NULL && root->op == IRC_OP_CONCAT ? root : NULL;
}

// Carries strides over to a shape that differs only in axes of extent 1. False for any other.
static bool carry_strides(const irc_type *from, const int64_t *strides, const irc_type *to,
                          int64_t *result) {
  int next = 0;
  for (int d = 0; d < to->rank; d++) {
    while (to->dims[d] != 1 && next < from->rank && from->dims[next] == 1) {
      next++;
    }
    if (to->dims[d] != 1 && (next == from->rank || from->dims[next] != to->dims[d])) {
      return false;
    }
    result[d] = to->dims[d] == 1 ? 0 : strides[next++];
  }
  return true;
}

// The stored value that a part is, and the site that would put it in place; or IRC_NO_VALUE.
static irc_value find_part(const irc_module *module, const irc_function *function, irc_value kernel,
                           const irc_site *site, int part, int64_t start, irc_site *wanted) {
  const irc_instruction *call = irc_at(function, kernel);
  const irc_function *body = irc_body(module, call);
  const irc_instruction *concat = concatenation_in(module, function, kernel);
  const irc_type *type = &irc_operand(body, concat, part)->type;
  irc_value param = irc_before_reshapes(body, concat->operands[part]);
  if (param >= body->param_count || irc_type_count(type) == 0 || irc_type_varies(&call->type) ||
      irc_type_varies(type) || irc_varies(start)) {
    return IRC_NO_VALUE;
  }
  *wanted =
      (irc_site){site->whole, site->start + (start * site->strides[irc_get_int(concat, "axis")])};
  return carry_strides(type, site->strides, &irc_at(body, param)->type, wanted->strides)
             ? call->operands[param]
             : IRC_NO_VALUE;
}

static bool same_site(const irc_type *type, const irc_site *a, const irc_site *b) {
  bool same = a->whole == b->whole && a->start == b->start;
  for (int d = 0; d < type->rank; d++) {
    same = same && (type->dims[d] == 1 || a->strides[d] == b->strides[d]);
  }
  return same;
}

bool irc_part_is_in_place(const irc_module *module, const irc_function *function,
                          const irc_site *sites, irc_value kernel, int part, int64_t start) {
  irc_site wanted;
  irc_value value = find_part(module, function, kernel, &sites[kernel], part, start, &wanted);
  return value != IRC_NO_VALUE && same_site(&irc_at(function, value)->type, &sites[value], &wanted);
}

// Whether the axes keep the order that `layout` chose, and the elements go in long enough runs.
static bool suits(const irc_type *type, const irc_site *own, const irc_site *wanted) {
  int64_t run = 1;
  for (int d = 0; d < type->rank; d++) {
    for (int e = 0; e < d && type->dims[d] > 1; e++) {
      if (type->dims[e] > 1 &&
          (own->strides[d] < own->strides[e]) != (wanted->strides[d] < wanted->strides[e])) {
        return false;
      }
    }
    run *= own->strides[d] == wanted->strides[d] ? type->dims[d] : 1;
  }
  return run == irc_type_count(type) || run * irc_dtype_size(type->dtype) >= SHORTEST_RUN;
}

static int64_t extent_of_part(const placer *p, irc_value kernel, int part) {
  const irc_instruction *concat = concatenation_in(p->module, p->function, kernel);
  const irc_function *body = irc_body(p->module, irc_at(p->function, kernel));
  return irc_operand(body, concat, part)->type.dims[irc_get_int(concat, "axis")];
}

// Moves a concatenation to where its parts are, if a later one has put them all side by side.
static void follow_parts(placer *p, irc_value kernel, const irc_instruction *concat) {
  const irc_instruction *call = irc_at(p->function, kernel);
  irc_site own = p->sites[kernel];
  irc_site wanted;
  irc_value first = find_part(p->module, p->function, kernel, &own, 0, 0, &wanted);
  if (first == IRC_NO_VALUE || p->sites[first].whole == first ||
      irc_at(p->function, p->sites[first].whole)->type.rank != call->type.rank) {
    return;
  }
  irc_site site = p->sites[p->sites[first].whole];
  site.start = p->sites[first].start;
  p->sites[kernel] = site;
  bool fits = suits(&call->type, &own, &site);
  int64_t start = 0;
  for (int i = 0; fits && i < concat->operand_count; start += extent_of_part(p, kernel, i++)) {
    fits = irc_part_is_in_place(p->module, p->function, p->sites, kernel, i, start);
  }
  p->sites[kernel] = fits ? site : own;
}

static void take_parts(placer *p, irc_value kernel, const irc_instruction *concat) {
  int64_t start = 0;
  for (int i = 0; i < concat->operand_count; start += extent_of_part(p, kernel, i++)) {
    irc_site wanted;
    irc_value value =
        find_part(p->module, p->function, kernel, &p->sites[kernel], i, start, &wanted);
    if (value != IRC_NO_VALUE && p->is_movable[value] &&
        suits(&irc_at(p->function, value)->type, &p->sites[value], &wanted)) {
      p->sites[value] = wanted;
      p->is_movable[value] = false;
    }
  }
}

static bool is_never_overwritten(const placer *p, irc_value value) {
  irc_residence residence = p->residences[value];
  return residence.first == residence.last && residence.state == IRC_NO_STATE;
}

static void find_movable(placer *p) {
  const irc_function *function = p->function;
  for (irc_value v = 0; v < function->instructions.count; v++) {
    const irc_instruction *user = irc_at(function, v);
    p->is_movable[v] = user->op == IRC_OP_KERNEL && is_never_overwritten(p, v);
    for (int i = 0; user->op != IRC_OP_KERNEL && i < user->operand_count; i++) {
      p->is_movable[user->operands[i]] = false;
    }
  }
  for (int i = 0; i < function->outputs.count; i++) {
    p->is_movable[function->outputs.items[i].value] = false;
  }
}

irc_site *irc_find_sites(const irc_module *module, const irc_function *function,
                         const irc_residence *residences) {
  int count = function->instructions.count;
  placer p = {module, function, residences, IRC_NEW(irc_site, count), IRC_NEW(bool, count)};
  for (irc_value v = 0; v < count; v++) {
    p.sites[v].whole = v;
    irc_layout_steps(module->sizes, irc_at(function, v), p.sites[v].strides);
  }
  find_movable(&p);
  for (irc_value v = count - 1; v >= 0; v--) {
    const irc_instruction *concat = concatenation_in(module, function, v);
    if (concat == NULL || !is_never_overwritten(&p, v) ||
        irc_instruction_varies(function, irc_at(function, v))) {
      continue;
    }
    if (p.is_movable[v]) {
      follow_parts(&p, v, concat);
    }
    take_parts(&p, v, concat);
  }
  free(p.is_movable);
  return p.sites;
}
