// The irc command: what it adds to irc-run.
#include "tools/cli/compiler/compiler.h"

static bool list_passes(const irc_arguments *arguments, irc_diag *diag) {
  irc_text text = {0};
  const irc_pass *pass = NULL;
  for (int i = 0; (pass = irc_pass_at(i)) != NULL; i++) {
    irc_text_format(&text, "%-22s%s\n", pass->name, pass->summary);
  }
  irc_pass_list steps = {0};
  bool ok = irc_pipeline_steps(&(irc_pipeline){0}, &steps, diag);
  irc_text_add(&text, "\ndefault is");
  for (int i = 0; i < steps.count; i++) {
    irc_text_format(&text, "%s%s", i ? "," : " ", steps.items[i]->name);
  }
  irc_text_add(&text, "\n");
  free(steps.items);
  return irc_console_print(arguments->console, &text, diag) && ok;
}

int irc_command_main(int argc, char **argv) {
  static const irc_tool tool = {
      .name = "irc",
      .usage = "Usage: irc [OPTION...] MODEL\n"
               "       irc --compare OLD NEW\n\n"
               "Compiles, runs and profiles a tensor program. MODEL is a .ir, .onnx, .gguf or "
               ".ircx file, "
               "or - for\nIR text on standard input.\n",
      .compiles = true,
      .load = irc_session_load,
      .compile_ceilings = irc_compile_ceilings_for,
      .commands = {[IRC_COMMAND_RUN] = irc_command_run_or_prompt,
                   [IRC_COMMAND_EXPLORE] = irc_command_explore,
                   [IRC_COMMAND_VERIFY] = irc_command_verify,
                   [IRC_COMMAND_EMIT] = irc_command_emit,
                   [IRC_COMMAND_LIST_PASSES] = list_passes},
  };
  return irc_tool_main(&tool, argc, argv);
}
