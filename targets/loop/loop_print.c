// The loop IR as text, for people to read. Constants are printed where they are used.
#include "targets/loop/loop.h"

#include <inttypes.h>

static void print_operand(const irc_loops *b, irc_reg reg, irc_text *text) {
  irc_scalar value;
  irc_dtype dtype = irc_loop_dtype(b, reg);
  if (!irc_loop_is_constant(b, reg, &value)) {
    irc_text_format(text, "%%%d", reg);
  } else if (irc_is_float(dtype)) {
    irc_text_format(text, "%.*g", dtype == IRC_F64 ? 17 : 9, value.f);
  } else if (irc_is_signed(dtype)) {
    irc_text_format(text, "%" PRId64, value.i);
  } else {
    irc_text_format(text, "%" PRIu64, value.u);
  }
}

static void print_result(const irc_statement *s, irc_reg reg, irc_text *text) {
  bool is_memory = s->op == IRC_LOOP_BUFFER || s->op == IRC_LOOP_LOCAL ||
                   s->op == IRC_LOOP_SHARED || s->op == IRC_LOOP_SCRATCH ||
                   s->op == IRC_LOOP_ADVANCE || (s->op == IRC_LOOP_SELECT && s->lanes == 0);
  if (s->lanes == 0 && s->op != IRC_LOOP_VARIABLE && !is_memory) {
    return;
  }
  irc_text_format(text, "%%%d: %s%s", reg, irc_dtype_name(s->dtype), is_memory ? "*" : "");
  if (s->shape != 0) {
    irc_text_format(text, " fragment %#x", (unsigned)s->shape);
  } else if (s->lanes > 1) {
    irc_text_format(text, "x%d", s->lanes);
  }
  irc_text_add(text, " = ");
}

// What a statement's immediate is, or NULL if it is printed only when it is not zero.
static const char *immediate_name(irc_loop_op op) {
  switch (op) {
  case IRC_LOOP_EXTRACT:
  case IRC_LOOP_INSERT:
    return "lane";
  case IRC_LOOP_BUFFER:
    return "parameter";
  case IRC_LOOP_LOCAL:
  case IRC_LOOP_SHARED:
    return "count";
  case IRC_LOOP_SCRATCH:
    return "byte";
  case IRC_LOOP_PREFETCH:
    return "level";
  case IRC_LOOP_FOR:
    return "step";
  default:
    return NULL;
  }
}

static void print_immediate(const irc_loops *b, const irc_statement *s, irc_text *text) {
  static const char *const ids[] = {"group_x", "group_y", "group_z", "thread", "subgroup", "lane"};
  const char *name = immediate_name(s->op);
  if (s->op == IRC_LOOP_ID) {
    irc_text_format(text, " %s", ids[s->immediate.i]);
  } else if (s->op == IRC_LOOP_SHUFFLE) {
    for (int i = 0; i < s->lanes; i++) {
      irc_text_format(text, "%s%d", i ? " " : " [", b->shuffles.items[s->immediate.i + i]);
    }
    irc_text_add(text, "]");
  } else if (name != NULL || s->immediate.i != 0) {
    irc_text_format(text, " %s=%" PRId64, name != NULL ? name : "with", s->immediate.i);
  }
}

static void print_access(const irc_loops *b, const irc_statement *s, irc_text *text) {
  irc_text_format(text, " %%%d[", s->args[0]);
  print_operand(b, s->args[1], text);
  irc_text_add(text, "]");
  if (s->args[3] != IRC_NO_REG) {
    irc_text_add(text, ", ");
    print_operand(b, s->args[3], text);
  }
  if (s->args[2] != IRC_NO_REG) {
    irc_text_add(text, " if ");
    print_operand(b, s->args[2], text);
  }
}

static void print_statement(const irc_loops *b, irc_reg reg, irc_text *text) {
  const irc_statement *s = irc_loop_at(b, reg);
  print_result(s, reg, text);
  irc_text_add(text, irc_loop_op_name(s->op));
  if (s->op == IRC_LOOP_LOAD || s->op == IRC_LOOP_STORE || s->op == IRC_LOOP_STREAM ||
      s->op == IRC_LOOP_PREFETCH) {
    print_access(b, s, text);
  } else {
    for (int i = 0; i < IRC_COUNT(s->args); i++) {
      if (s->args[i] != IRC_NO_REG) {
        irc_text_add(text, i ? ", " : " ");
        print_operand(b, s->args[i], text);
      }
    }
  }
  print_immediate(b, s, text);
  irc_text_add(text, "\n");
}

void irc_loops_print(const irc_loops *b, const char *name, irc_text *text) {
  irc_text_format(text, "kernel %s(", name);
  for (int i = 0; i < b->parameters.count; i++) {
    irc_text_format(text, "%s%s", i ? ", " : "", b->parameters.items[i].written ? "out" : "in");
  }
  irc_text_add(text, ")");
  if (b->workgroup[0] > 0) {
    irc_text_format(text, " workgroup=[%d, %d, %d]", b->workgroup[0], b->workgroup[1],
                    b->workgroup[2]);
  }
  if (b->scratch_size > 0) {
    irc_text_format(text, " scratch=%zu", b->scratch_size);
  }
  irc_text_add(text, "\n");
  int depth = 1;
  for (irc_reg reg = 1; reg < b->statements.count; reg++) {
    irc_loop_op op = irc_loop_at(b, reg)->op;
    irc_scalar value;
    if (op == IRC_LOOP_NOTHING || irc_loop_is_constant(b, reg, &value)) {
      continue;
    }
    depth -= op == IRC_LOOP_ELSE || op == IRC_LOOP_END;
    irc_text_format(text, "%*s", 2 * depth, "");
    print_statement(b, reg, text);
    depth += op == IRC_LOOP_FOR || op == IRC_LOOP_IF || op == IRC_LOOP_ELSE;
  }
  irc_text_add(text, "end\n");
}
