// The command line, parsed. The flags themselves are the rows of runtime/run/options.def.
#ifndef IRC_TOOLS_CLI_ARGUMENTS_H
#define IRC_TOOLS_CLI_ARGUMENTS_H

#include "runtime/run/options.h"
#include "tools/cli/console.h"

typedef enum {
  IRC_COMMAND_RUN,
  IRC_COMMAND_REPORT,
  IRC_COMMAND_SWEEP,
  IRC_COMMAND_COMPARE,
  IRC_COMMAND_EXPLORE,
  IRC_COMMAND_VERIFY,
  IRC_COMMAND_EMIT,
  IRC_COMMAND_DEVICES,
  IRC_COMMAND_LIST_PASSES,
  IRC_COMMAND_VERSION,
  IRC_COMMAND_HELP,
} irc_command;
enum { IRC_COMMAND_COUNT = IRC_COMMAND_HELP + 1, IRC_TARGET_COUNT = IRC_TARGET_REF + 1 };

// What --emit writes, in the order of its choices.
typedef enum {
  IRC_FORM_IR,
  IRC_FORM_LOOPS,
  IRC_FORM_LLVM,
  IRC_FORM_ASM,
  IRC_FORM_GLSL,
  IRC_FORM_SPIRV,
  IRC_FORM_IRCX,
} irc_form;

// The IR text of a model that has been read. A pipe gives it only once.
typedef struct {
  const char *path, *name, *source;
} irc_kept_text;

typedef struct irc_tool irc_tool;

// It may be copied and changed, as a sweep or a comparison does. A string that was not given is
// NULL.
typedef struct {
  irc_options options; // what the library is given; its arena lasts as long as the tool
  const irc_tool *tool;
  irc_console *console;
  uint64_t given[2]; // a bit for each row of the table

  irc_command command;
  const char *models[2];
  int model_count;
  irc_kept_text *kept; // one for each of `models`, shared by all copies

  irc_target targets[IRC_TARGET_COUNT]; // several only to sweep or explore
  int target_count;                     // 0 when --target was not given

  irc_settings inputs, at;
  const char *data, *output_dir;
  int64_t runs;

  const char *prompt, *prompt_file, *tokenizer;
  bool tokenize;
  int64_t generate;      // negative when not given
  int64_t step;          // 0 when not given
  int64_t prompt_tokens; // once it has been tokenized

  int form; // an irc_form
  const char *output;
  double atol, rtol; // negative when not given
  bool no_search;
  double max_error;

  const char *side_options[2];
  const char *json, *csv, *trace, *html;
  struct {
    const char *name;
    const int64_t *values;
    int count;
  } sweep;
} irc_arguments;

irc_arguments irc_arguments_default(const irc_tool *tool, irc_console *console, irc_arena *arena);

// Applies words on top of those so far. The words must outlive them.
bool irc_arguments_parse(irc_arguments *arguments, int count, char *const *words, irc_diag *diag);
// Settles the command, and checks that the options and the models suit it.
bool irc_arguments_finish(irc_arguments *arguments, irc_diag *diag);

// Adds a flag and its value, after a space, unless it has its default.
void irc_arguments_spell(const irc_arguments *arguments, const char *flag, irc_text *text);

// The name of a flag that was given and only has meaning when compiling, or NULL.
const char *irc_arguments_compiler_flag(const irc_arguments *arguments);

// The name of a flag for language models that was given, or NULL. With `of_gguf`, only one that
// shapes the program that a GGUF file becomes.
const char *irc_arguments_language_flag(const irc_arguments *arguments, bool of_gguf);

void irc_arguments_help(const irc_tool *tool, irc_text *text);

#endif
