// The pass manager: the table of passes, the default pipeline, and running a list of them.
#include "passes/pass.h"

#include "ir/print.h"
#include "ir/verify.h"
#include "passes/lower/fuse.h"
#include "runtime/base/clock.h"

#include <string.h>

static const irc_pass passes[] = {
    {"inline", "replace calls and repeats by their bodies", irc_pass_inline},
    {"expand", "write composite ops as primitives", irc_pass_expand},
    {"fold_constants", "compute what depends on no input", irc_pass_fold_constants},
    {"simplify", "apply algebra, and merge views", irc_pass_simplify},
    {"cse", "compute equal instructions once", irc_pass_cse},
    {"dce", "remove what no output needs", irc_pass_dce},
    {"recognise_attention", "turn attention's primitives into one op",
     irc_pass_recognise_attention},
    {"fold_batch_norm", "move each channel's scale and shift into the weights",
     irc_pass_fold_batch_norm},
    {"narrow", "compute only the part of a value that is used", irc_pass_narrow},
    {"merge_contractions", "join the projections of one input", irc_pass_merge_contractions},
    {"lower_precision", "round the factors of products, for --precision f16",
     irc_pass_lower_precision},
    {"layout", "choose the order of each tensor's axes in memory", irc_pass_layout},
    {"fuse", "group instructions into kernels", irc_pass_fuse},
    {"plan_memory", "place the kernels' results in the arena", irc_pass_plan_memory},
};

// simplify runs before folding, so that masks are folded small, and after, on what folding found.
// The passes that match patterns count uses, so they follow dce.
static const char default_pipeline[] = "inline,expand,simplify,cse,fold_constants,simplify,cse,dce,"
                                       "recognise_attention,fold_batch_norm,simplify,dce,narrow,"
                                       "simplify,dce,merge_contractions,fold_constants,"
                                       "lower_precision,cse,dce,layout,fuse,plan_memory";

const irc_pass *irc_pass_at(int position) {
  return position < IRC_COUNT(passes) ? &passes[position] : NULL;
}

static const irc_pass *find_pass(const irc_pipeline *pipeline, const char *name, irc_diag *diag) {
  irc_suggestion suggestion = {name};
  irc_suggest(&suggestion, "default");
  for (int i = 0; i < IRC_COUNT(passes) + pipeline->extra_count; i++) {
    const irc_pass *pass =
        i < IRC_COUNT(passes) ? &passes[i] : &pipeline->extra[i - IRC_COUNT(passes)];
    if (strcmp(pass->name, name) == 0) {
      return pass;
    }
    irc_suggest(&suggestion, pass->name);
  }
  irc_text advice = {0};
  if (suggestion.best != NULL) {
    irc_text_format(&advice, "did you mean '%s'?", suggestion.best);
  } else {
    for (int i = 0; i < IRC_COUNT(passes); i++) {
      irc_text_format(&advice, "%s%s", i == 0 ? "the passes are " : ", ", passes[i].name);
    }
  }
  irc_fail(diag, IRC_BAD_INPUT, "unknown pass '%s'; %s", name, irc_text_string(&advice));
  irc_text_free(&advice);
  return NULL;
}

static bool parse_list(const irc_pipeline *pipeline, const char *names, irc_pass_list *list,
                       irc_diag *diag) {
  irc_arena arena = {0};
  char *rest = names != NULL ? irc_arena_string(&arena, names) : NULL;
  while (rest != NULL && !irc_failed(diag)) {
    const char *name = strsep(&rest, ", ");
    if (strcmp(name, "default") == 0) {
      parse_list(pipeline, default_pipeline, list, diag);
    } else if (name[0] != '\0') {
      const irc_pass *pass = find_pass(pipeline, name, diag);
      IRC_PUSH(*list, pass);
    }
  }
  irc_arena_free(&arena);
  return !irc_failed(diag);
}

static bool contains(const irc_pass_list *list, const char *name) {
  for (int i = 0; i < list->count; i++) {
    if (strcmp(list->items[i]->name, name) == 0) {
      return true;
    }
  }
  return false;
}

bool irc_pipeline_steps(const irc_pipeline *pipeline, irc_pass_list *steps, irc_diag *diag) {
  irc_pass_list listed = {0};
  irc_pass_list disabled = {0};
  bool ok = parse_list(pipeline, pipeline->passes ? pipeline->passes : "default", &listed, diag) &&
            parse_list(pipeline, pipeline->disabled, &disabled, diag);
  for (int i = 0; ok && i < listed.count; i++) {
    const char *name = listed.items[i]->name;
    if (!contains(&disabled, name) || strcmp(name, "fuse") == 0) {
      IRC_PUSH(*steps, listed.items[i]);
    }
  }
  free((void *)listed.items);
  free((void *)disabled.items);
  return ok;
}

// The passes that form kernels know only primitives.
static bool check_ready(const irc_module *module, const irc_pass *pass, irc_diag *diag) {
  if (strcmp(pass->name, "layout") != 0 && strcmp(pass->name, "fuse") != 0 &&
      strcmp(pass->name, "plan_memory") != 0) {
    return true;
  }
  const irc_function *main = irc_main(module);
  for (irc_value v = 0; v < main->instructions.count; v++) {
    irc_op op = irc_at(main, v)->op;
    bool calls = op == IRC_OP_CALL || op == IRC_OP_REPEAT;
    if (calls || irc_op_is(op, IRC_TRAIT_COMPOSITE)) {
      irc_fail(diag, IRC_BAD_INPUT, "the pass '%s' cannot take '%s'; run '%s' before it",
               pass->name, irc_op_name(op), calls ? "inline" : "expand");
      irc_diag_at(diag, module, irc_at(main, v));
      return false;
    }
  }
  return true;
}

static bool run_pass(irc_module *module, const irc_pass *pass, const irc_pass_facts *facts,
                     irc_diag *diag) {
  module->lowered = true;
  if (!check_ready(module, pass, diag) || !pass->run(module, facts, diag)) {
    return false;
  }
  if (!irc_verify(module, diag)) {
    irc_diag_prefix(diag, "the pass '%s' made an invalid program: ", pass->name);
    return false;
  }
  return true;
}

// A pass that runs more than once has one entry.
static void add_time(irc_pass_times *times, const char *name, double ms) {
  for (int i = 0; i < times->count; i++) {
    if (strcmp(times->items[i].name, name) == 0) {
      times->items[i].ms += ms;
      return;
    }
  }
  IRC_PUSH(*times, (irc_stage_time){name, ms});
}

static void print_after(irc_module *module, const irc_pass *pass, const irc_progress *progress) {
  irc_text text = {0};
  irc_text_format(&text, "# after %s\n", pass->name);
  irc_print_brief(module, &text);
  irc_progress_note(progress, irc_text_string(&text));
  irc_text_free(&text);
}

bool irc_run_passes(irc_module *module, const irc_pipeline *pipeline, const irc_pass_facts *facts,
                    irc_pass_times *times, irc_diag *diag) {
  irc_pass_list steps = {0};
  irc_pass_list disabled = {0};
  irc_pass_list printed = {0};
  bool print_all = pipeline->print_after != NULL && strcmp(pipeline->print_after, "all") == 0;
  bool ok = irc_pipeline_steps(pipeline, &steps, diag) &&
            parse_list(pipeline, pipeline->disabled, &disabled, diag) &&
            (print_all || parse_list(pipeline, pipeline->print_after, &printed, diag));
  irc_pass_facts actual = *facts;
  if (ok && contains(&disabled, "fuse")) {
    actual.fusion = IRC_FUSE_NOTHING;
  }
  for (int i = 0; ok && i < steps.count; i++) {
    const irc_pass *pass = steps.items[i];
    irc_progress_step(&pipeline->progress, pass->name, (double)i / steps.count);
    if (pipeline->fills != NULL && pass->run == irc_pass_fuse && !irc_is_fused(irc_main(module))) {
      irc_infer_fills(module, pipeline->fills);
    }
    int64_t start = irc_now_ns();
    ok = run_pass(module, pass, &actual, diag);
    if (times != NULL) {
      add_time(times, pass->name, (double)(irc_now_ns() - start) / 1e6);
    }
    if (ok && (print_all || contains(&printed, pass->name))) {
      print_after(module, pass, &pipeline->progress);
    }
  }
  free((void *)steps.items);
  free((void *)disabled.items);
  free((void *)printed.items);
  return ok;
}
