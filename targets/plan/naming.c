// What users would call a launch, and which of their modules it belongs to.
#include "runtime/base/module_path.h"
#include "targets/plan/plan_state.h"

#include <string.h>

enum { MOST_OPS_NAMED = 4 };

// The part of RoPE that swaps the halves of a head, which is often a launch of its own.
#define HALF_TURN "slice? slice? neg concat"

// Functions that exporters spell out. A step is one of some ops, and with `?` may be absent. The
// first spelling that fits wins.
static const struct {
  const char *name, *steps;
  enum { ALWAYS, IF_SELF_GATED, IF_READS_HALF_TURN } when;
} spellings[] = {
    {"gelu", "div|mul erf add mul mul"},
    {"gelu", "mul div|mul erf add mul"},
    {"gelu", "mul? pow|mul mul? mul add mul tanh add mul mul?"},
    {"layer_norm", "reduce_mean sub pow|mul reduce_mean add sqrt div mul? add?"},
    {"rms_norm", "pow|mul reduce_mean add sqrt|rsqrt reciprocal? div|mul mul? mul?"},
    {"softmax", "reduce_max sub exp reduce_sum div"},
    {"rope", "mul? slice? slice? neg concat mul? mul add"},
    {"rope", "mul slice? slice? neg mul add"},
    {"rope", HALF_TURN},
    {"rope", "mul mul add", IF_READS_HALF_TURN},
    {"silu", "sigmoid mul", IF_SELF_GATED},
};

static bool is_among(const char *op, const char *choices, size_t size) {
  for (size_t at = 0, length = 0; at < size; at += length + 1) {
    length = strcspn(choices + at, "|? ");
    if (length == strlen(op) && memcmp(choices + at, op, length) == 0) {
      return true;
    }
  }
  return false;
}

// Where the steps end among the sources, or -1 if they do not fit from `at`.
static int match_steps(const char *steps, const irc_origin_list *sources, int at) {
  size_t size = strcspn(steps, " ");
  if (size == 0) {
    return at;
  }
  const char *rest = steps + size + (steps[size] == ' ');
  int next = at;
  while (next < sources->count && strcmp(sources->items[next].op, "cast") == 0) {
    next++;
  }
  bool fits = next < sources->count && is_among(sources->items[next].op, steps, size);
  int end = fits ? match_steps(rest, sources, next + 1) : -1;
  return end < 0 && steps[size - 1] == '?' ? match_steps(rest, sources, at) : end;
}

static const irc_instruction *first_from(const irc_module *module, const irc_function *body,
                                         const irc_origin_entry *source) {
  for (irc_value v = body->param_count; v < body->instructions.count; v++) {
    const irc_instruction *instruction = irc_at(body, v);
    if (irc_op_is(instruction->op, IRC_TRAIT_POINTWISE) && instruction->origin != 0 &&
        irc_origin_first(module, instruction->origin).id == source->id) {
      return instruction;
    }
  }
  return NULL;
}

// A sigmoid is as often a gate on another value.
static bool gates_itself(const irc_module *module, const irc_function *body,
                         const irc_origin_entry *sigmoid, const irc_origin_entry *product) {
  const irc_instruction *first = first_from(module, body, sigmoid);
  const irc_instruction *last = first_from(module, body, product);
  for (int i = 0; first != NULL && last != NULL && i < last->operand_count; i++) {
    if (last->operands[i] == first->operands[0]) {
      return true;
    }
  }
  return false;
}

static bool reads_half_turn(const irc_plan *plan) {
  irc_origin_list sources = {0};
  bool found = false;
  for (int i = 0; i < plan->instruction->operand_count && !found; i++) {
    irc_origin_sources(plan->module, irc_operand(plan->function, plan->instruction, i)->origin,
                       &sources);
    found = match_steps(HALF_TURN, &sources, 0) == sources.count;
  }
  free(sources.items);
  return found;
}

// The name of the source at *at, or of the function that starts there. It steps past them.
static const char *take_name(const irc_plan *plan, const irc_function *body, int *at) {
  const irc_origin_entry *sources = plan->sources.items;
  for (int i = 0; i < IRC_COUNT(spellings); i++) {
    int end = match_steps(spellings[i].steps, &plan->sources, *at);
    if (end > *at &&
        (spellings[i].when != IF_SELF_GATED ||
         gates_itself(plan->module, body, &sources[*at], &sources[end - 1])) &&
        (spellings[i].when != IF_READS_HALF_TURN || reads_half_turn(plan))) {
      *at = end;
      return spellings[i].name;
    }
  }
  return sources[(*at)++].op;
}

static void add_op_names(const irc_plan *plan, const irc_function *body, irc_text *text) {
  const char *named[MOST_OPS_NAMED];
  int count = 0;
  for (int at = 0; at < plan->sources.count;) {
    const char *op = take_name(plan, body, &at);
    int seen = 0;
    while (seen < count && strcmp(named[seen], op) != 0) {
      seen++;
    }
    if (seen == MOST_OPS_NAMED) {
      irc_text_add(text, "+more");
      return;
    }
    if (seen == count) {
      irc_text_format(text, "%s%s", count ? "+" : "", op);
      named[count++] = op;
    }
  }
}

static bool only_moves_data(const irc_function *body) {
  for (irc_value v = body->param_count; v < body->instructions.count; v++) {
    irc_op op = irc_at(body, v)->op;
    if (op != IRC_OP_COPY && !irc_op_is(op, IRC_TRAIT_VIEW | IRC_TRAIT_CONSTANT)) {
      return false;
    }
  }
  return true;
}

const char *irc_name_group(irc_plan *plan) {
  const irc_instruction *instruction = plan->instruction;
  if (instruction->op != IRC_OP_KERNEL) {
    return irc_op_name(instruction->op);
  }
  const irc_function *body = irc_body(plan->module, instruction);
  if (only_moves_data(body)) {
    return "copy";
  }
  for (irc_value v = 0; v < body->instructions.count; v++) {
    if (irc_at(body, v)->op == IRC_OP_ATTENTION) {
      return "attention";
    }
  }
  irc_text text = {0};
  add_op_names(plan, body, &text);
  const char *name = text.size ? irc_arena_string(&plan->executable->arena, text.data)
                               : irc_op_name(irc_at(body, body->outputs.items[0].value)->op);
  irc_text_free(&text);
  return name;
}

typedef enum { WEIGHTLESS, MOVES, COMPUTES, REDUCES, MULTIPLIES } weight;

static weight weight_of(irc_op op) {
  if (op == IRC_OP_ATTENTION || op == IRC_OP_CONV || op == IRC_OP_CONTRACT) {
    return MULTIPLIES;
  }
  return irc_op_is(op, IRC_TRAIT_REDUCTION | IRC_TRAIT_SEQUENTIAL) ? REDUCES
         : irc_op_is(op, IRC_TRAIT_CONSTANT) || op == IRC_OP_PARAM ? WEIGHTLESS
         : irc_op_is(op, IRC_TRAIT_VIEW | IRC_TRAIT_DECODES)       ? MOVES
                                                                   : COMPUTES;
}

// The last of its heaviest instructions that has an origin, or else the instruction itself.
static const irc_instruction *heaviest_in(const irc_module *module, const irc_instruction *whole) {
  const irc_function *body = whole->op == IRC_OP_KERNEL ? irc_body(module, whole) : NULL;
  const irc_instruction *heaviest = whole;
  weight most = MOVES;
  for (irc_value v = 0; body != NULL && v < body->instructions.count; v++) {
    const irc_instruction *instruction = irc_at(body, v);
    if (instruction->origin != 0 && weight_of(instruction->op) >= most) {
      most = weight_of(instruction->op);
      heaviest = instruction;
    }
  }
  return heaviest;
}

static bool names_a_product(const char *op) {
  return strstr(op, "conv") || strstr(op, "mat") || strstr(op, "attention");
}

// A name that starts with a slash says the whole of its place.
static void add_path(irc_text *path, const irc_origin_entry *source) {
  const char *name = source->source.name;
  if (source->caller != NULL && source->place == NULL && name[0] != '/') {
    irc_text_add(path, source->caller);
  }
  if (source->place != NULL) {
    irc_module_path_extend(path, source->place, strlen(source->place));
  } else {
    irc_module_path_of_node(path, name);
  }
}

// Products that were merged into one weigh alike, so they belong to the module that has them all.
const char *irc_name_module(irc_plan *plan) {
  irc_origin_list sources = {0};
  irc_origin_sources(plan->module, heaviest_in(plan->module, plan->instruction)->origin, &sources);
  irc_text path = {0};
  int products = 0;
  for (int i = 0; i < sources.count; i++) {
    if (names_a_product(sources.items[i].op)) {
      irc_text own = {0};
      add_path(products++ == 0 ? &path : &own, &sources.items[i]);
      if (products > 1) {
        irc_module_path_keep_shared(&path, irc_text_string(&own));
      }
      irc_text_free(&own);
    }
  }
  if (products == 0 && sources.count > 0) {
    add_path(&path, &sources.items[sources.count - 1]);
  }
  const char *kept = irc_arena_string(&plan->executable->arena, irc_text_string(&path));
  irc_text_free(&path);
  free(sources.items);
  return kept;
}
