// irc, with more passes. All are wrong on purpose, for --verify to catch.
#include "passes/support/rewrite.h"
#include "tools/cli/compiler/compiler.h"

// Wrong for any difference.
static bool swap_operands(irc_module *module, irc_function *function, const irc_pass_facts *facts,
                          irc_diag *diag) {
  (void)facts;
  irc_rewrite r = irc_rewrite_begin(module, function, diag);
  while (irc_rewrite_next(&r)) {
    if (r.instruction->op == IRC_OP_SUB) {
      irc_rewrite_replace(&r, irc_binary(&r.b, IRC_OP_SUB, r.operands[1], r.operands[0]));
    }
  }
  return irc_rewrite_end(&r);
}

// Wrong only where two instructions meet: it takes abs(neg(x)) for x.
static bool drop_signs(irc_module *module, irc_function *function, const irc_pass_facts *facts,
                       irc_diag *diag) {
  (void)facts;
  irc_rewrite r = irc_rewrite_begin(module, function, diag);
  while (irc_rewrite_next(&r)) {
    if (r.instruction->op == IRC_OP_ABS && irc_at(r.b.function, r.operands[0])->op == IRC_OP_NEG) {
      irc_rewrite_replace(&r, irc_at(r.b.function, r.operands[0])->operands[0]);
    }
  }
  return irc_rewrite_end(&r);
}

// Wrong by one step, in half of the elements.
static bool round_down(irc_module *module, irc_function *function, const irc_pass_facts *facts,
                       irc_diag *diag) {
  (void)facts;
  irc_rewrite r = irc_rewrite_begin(module, function, diag);
  while (irc_rewrite_next(&r)) {
    if (r.instruction->op == IRC_OP_ROUND) {
      irc_rewrite_replace(&r, irc_unary(&r.b, IRC_OP_FLOOR, r.operands[0]));
    }
  }
  return irc_rewrite_end(&r);
}

// Wrong by a hundredth, and only in products of bf16s.
static bool swell_products(irc_module *module, irc_function *function, const irc_pass_facts *facts,
                           irc_diag *diag) {
  (void)facts;
  irc_rewrite r = irc_rewrite_begin(module, function, diag);
  while (irc_rewrite_next(&r)) {
    if (r.instruction->op == IRC_OP_CONTRACT &&
        irc_operand(r.old, r.instruction, 1)->op == IRC_OP_CAST) {
      r.operands[1] = irc_binary_number(&r.b, IRC_OP_MUL, r.operands[1], 1.01);
    }
  }
  return irc_rewrite_end(&r);
}

int main(int argc, char **argv) {
  static const irc_pass passes[] = {{"swap_operands", "", swap_operands},
                                    {"drop_signs", "", drop_signs},
                                    {"round_down", "", round_down},
                                    {"swell_products", "", swell_products}};
  static const irc_tool tool = {
      .name = "irc",
      .usage = "Usage: faulty-irc [OPTION...] MODEL\n",
      .compiles = true,
      .load = irc_session_load,
      .commands = {[IRC_COMMAND_VERIFY] = irc_command_verify},
      .extra_passes = passes,
      .extra_pass_count = IRC_COUNT(passes),
  };
  return irc_tool_main(&tool, argc, argv);
}
