// What --verify does about a wrong result: hunts down its cause, and writes a reproducer.
#include "tools/cli/compiler/verify.h"

#include "ir/print.h"
#include "passes/support/match.h"
#include "runtime/base/printable.h"
#include "runtime/tensor/tensor_file.h"
#include "targets/driver/language.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

// In a program of more instructions, the search is worth announcing.
enum { LONG_SEARCH = 200 };

// -o, or else a name that overwrites nothing.
static const char *reproducer_path(const irc_arguments *arguments) {
  const char *stem = "reproducer";
  for (int i = 2; arguments->output == NULL; i++) {
    const char *path = irc_arena_format(arguments->options.arena, "%s.ir", stem);
    if (access(path, F_OK) != 0 &&
        access(irc_arena_format(arguments->options.arena, "%s.safetensors", stem), F_OK) != 0) {
      return path;
    }
    stem = irc_arena_format(arguments->options.arena, "reproducer-%d", i);
  }
  return arguments->output;
}

static void add_flag(irc_text *text, const char *flag, const char *value) {
  if (value != NULL) {
    irc_text_format(text, " %s ", flag);
    irc_text_add_printable(text, value);
  }
}

// The flags that decide what code is made and how it runs.
static void add_command(irc_text *text, const irc_verifier *v, const irc_culprit *finding) {
  const irc_arguments *arguments = &v->session.arguments;
  irc_text_format(text, "irc --target %s", irc_target_name(arguments->options.target));
  if (arguments->options.target == IRC_TARGET_CPU) {
    int threads = (int)arguments->options.threads;
    irc_text_format(text, " --threads %d", threads != 0 ? threads : irc_default_threads());
  }
  static const char *const flags[] = {"--device",   "--cpu",         "--precision",
                                      "--schedule", "--passes",      "--disable-pass",
                                      "--no-fuse",  "--no-winograd", "--no-cooperative-matrices",
                                      "--poison"};
  for (int i = 0; i < IRC_COUNT(flags); i++) {
    if (finding->passes.size > 0 && strcmp(flags[i], "--passes") == 0) {
      add_flag(text, flags[i], finding->passes.data);
    } else if (!finding->drops_precision || strcmp(flags[i], "--precision") != 0) {
      irc_arguments_spell(arguments, flags[i], text);
    }
  }
}

static bool write_inputs(const irc_culprit *finding, const char *folder, irc_arena *arena,
                         irc_diag *diag) {
  bool ok = irc_folder_make(folder, diag);
  for (int i = 0; ok && i < finding->inputs.count; i++) {
    ok = irc_npy_write(irc_arena_format(arena, "%s/input_%d.npy", folder, i),
                       &finding->inputs.items[i], diag);
  }
  return ok;
}

static void write_reproducer(const irc_verifier *v, const irc_culprit *finding, irc_text *text,
                             irc_diag *diag) {
  const irc_arguments *arguments = &v->session.arguments;
  const char *path = reproducer_path(arguments);
  bool checks_itself = irc_main(finding->reproducer)->outputs.count == 0;
  const char *folder = finding->inputs.count > 0
                           ? irc_arena_format(arguments->options.arena, "%s.data", path)
                           : NULL;
  if (!irc_print_to_file(finding->reproducer, path, diag) ||
      (folder != NULL && !write_inputs(finding, folder, arguments->options.arena, diag))) {
    return;
  }
  irc_text_format(text, "Reproducer, of %d instruction%s: ", finding->instructions,
                  finding->instructions == 1 ? "" : "s");
  add_command(text, v, finding);
  if (!checks_itself) {
    irc_text_add(text, " --verify");
    add_flag(text, "--data", folder);
    add_flag(text, "--atol",
             arguments->atol < 0
                 ? NULL
                 : irc_arena_format(arguments->options.arena, "%g", arguments->atol));
    add_flag(text, "--rtol",
             arguments->rtol < 0
                 ? NULL
                 : irc_arena_format(arguments->options.arena, "%g", arguments->rtol));
  }
  irc_text_add(text, " ");
  irc_text_add_printable(text, path);
  irc_text_add(text, "\n");
}

static void add_finding(const irc_verifier *v, const irc_culprit *finding, irc_text *text) {
  irc_text_add(text, "First wrong instruction: ");
  irc_text_add_printable(text, finding->source.name);
  irc_text_add(text, " (");
  irc_text_add_printable(text, finding->op);
  irc_text_add(text, ")");
  if (finding->source.line > 0) {
    irc_text_format(text, ", line %d", finding->source.line);
  }
  if (finding->pass != NULL) {
    irc_text_format(text, "\nBroken by: the pass '%s'\n", finding->pass);
  } else {
    irc_text_format(text, "\nBroken by: the %s back end; the program is right after every pass\n",
                    irc_target_name(v->session.arguments.options.target));
  }
}

// Returns whether the mismatch is no error.
static bool add_rounding(const irc_verifier *v, const irc_rounding_account *account,
                         irc_text *text) {
  irc_text_add(
      text, account->has_precision
                ? "The target is right: it rounds the factors of products as the precision asks.\n"
                : "The target is right, but for its choices at ties.\n");
  if (account->ties > 0) {
    irc_text_format(text,
                    "  %" PRId64 " of %" PRId64
                    " rounded elements lie at a tie and went the other way, first in ",
                    account->ties, account->rounded);
    irc_text_add_printable(text, account->first.name);
    irc_text_add(text, ".\n");
  }
  if (v->module->states.count > 0) {
    irc_text_add(text,
                 "  That is for this run, with its states passed as inputs and outputs. Later "
                 "runs are not checked.\n");
    return false;
  }
  irc_text_add(text, account->verdict == IRC_TIES_EXPLAIN_VALUES
                         ? "  Rounding likewise, the interpreter gives the target's outputs.\n"
                         : "  Rounding likewise, the interpreter's outputs move about as far.\n");
  if (v->has_expected_files) {
    irc_text_add(text, "  The expected outputs may have been rounded otherwise: compare both with "
                       "the float model's.\n");
  } else if (account->is_too_coarse) {
    irc_text_add(text, "  But the relative error is beyond rtol: this precision is too coarse for "
                       "the model.\n");
  }
  return !v->has_expected_files && !account->is_too_coarse;
}

static bool hunt(irc_verifier *v, irc_culprit *finding, irc_text *text, irc_diag *diag) {
  const irc_options *options = &v->session.arguments.options;
  if (irc_entry_function(v->module, v->entry)->instructions.count > LONG_SEARCH) {
    irc_progress_note(&options->progress,
                      "looking for the cause, which may take minutes; --no-search leaves that out");
  }
  int64_t run = 1;
  if (v->module->states.count > 0 && !v->session.is_language_model &&
      !irc_find_wrong_run(v, &run, diag)) {
    return false;
  }
  if (v->module->states.count > 0 && v->session.arguments.runs > 1) {
    irc_text_format(text, "Looking at run %" PRId64 ", as those before it match the interpreter.\n",
                    run);
  }
  irc_hunted_run hunted = {v->entry, v->inputs, v->module->states.count > 0 ? v->states : NULL,
                           v->module->states.count > 0 ? NULL : v->session.outputs.items};
  irc_compiler *compiler = irc_session_compiler(&v->session);
  compiler->options.precision = irc_precision_for(options, v->module);
  irc_trial_options trial = {.executor = irc_executor_options_of(options)};
  bool ok = irc_compiler_settle(compiler, &trial.compile, options->arena, diag);
  irc_compiler_free(compiler);
  trial.compile.tune = false;
  return ok && irc_hunt(v->module, &hunted, &trial, v->accuracy, finding, diag);
}

bool irc_explain_mismatch(irc_verifier *verifier) {
  const irc_arguments *arguments = &verifier->session.arguments;
  if (arguments->no_search || verifier->module == NULL ||
      irc_is_scheduled(irc_entry_function(verifier->module, verifier->entry)) ||
      (arguments->options.target == IRC_TARGET_REF && arguments->options.passes == NULL &&
       verifier->session.executable->precision == IRC_PRECISION_F32)) {
    return false;
  }
  if (verifier->module->sizes->nodes.count > 0) {
    irc_console_note(arguments->console,
                     "to find the first wrong instruction, fix each dimension with --dim NAME=N");
    return false;
  }
  bool is_excused = false;
  irc_culprit finding = {0};
  irc_text text = {0};
  irc_diag diag = {0};
  if (hunt(verifier, &finding, &text, &diag) && finding.found) {
    add_finding(verifier, &finding, &text);
    write_reproducer(verifier, &finding, &text, &diag);
  } else if (!irc_failed(&diag) && finding.rounding.verdict != IRC_TIES_DO_NOT_EXPLAIN) {
    is_excused = add_rounding(verifier, &finding.rounding, &text);
  } else if (!irc_failed(&diag) && !verifier->has_expected_files &&
             verifier->module->states.count > 0) {
    irc_text_add(&text, "The run is right when its states are passed as inputs and outputs, so the "
                        "fault is in how they are kept.\n");
  } else if (!irc_failed(&diag)) {
    irc_text_add(&text, verifier->has_expected_files
                            ? "The interpreter agrees with the target: look at the expected "
                              "outputs, or at how the model was imported.\n"
                            : "The mismatch did not recur in a second compilation and run.\n");
  }
  irc_console_print(arguments->console, &text, &diag);
  if (irc_failed(&diag)) {
    irc_diag_prefix(&diag, "the search for the cause stopped: ");
    irc_console_note(arguments->console, diag.message);
  }
  irc_culprit_free(&finding);
  return is_excused;
}
