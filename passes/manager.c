// The pass manager: the table of passes, the default pipeline, and running a list of them.
#include "passes/pass.h"

#include "ir/print.h"
#include "ir/verify.h"
#include "passes/lower/fuse.h"
#include "runtime/base/clock.h"

#include <string.h>

typedef enum {
  INLINE,
  EXPAND,
  FOLD_CONSTANTS,
  SIMPLIFY,
  CSE,
  DCE,
  SPECIALISE_BODIES,
  HOIST,
  RECOGNISE_ATTENTION,
  FOLD_BATCH_NORM,
  NARROW,
  MERGE_CONTRACTIONS,
  PREPARE_CODES,
  LOWER_PRECISION,
  LAYOUT,
  FUSE,
  PLAN_MEMORY,
} pass_id;

static const irc_pass passes[] = {
    [INLINE] = {"inline", "replace calls and repeats by their bodies", irc_pass_inline},
    [EXPAND] = {"expand", "write composite ops as primitives", irc_pass_expand},
    [FOLD_CONSTANTS] = {"fold_constants", "compute what depends on no input",
                        irc_pass_fold_constants},
    [SIMPLIFY] = {"simplify", "apply algebra, and merge views", irc_pass_simplify},
    [CSE] = {"cse", "compute equal instructions once", irc_pass_cse},
    [DCE] = {"dce", "remove what no output needs", irc_pass_dce},
    [SPECIALISE_BODIES] = {"specialise_bodies", "move constants into branches and loops",
                           irc_pass_specialise_bodies},
    [HOIST] = {"hoist", "compute before a loop what no round changes", irc_pass_hoist},
    [RECOGNISE_ATTENTION] = {"recognise_attention", "turn attention's primitives into one op",
                             irc_pass_recognise_attention},
    [FOLD_BATCH_NORM] = {"fold_batch_norm", "move each channel's scale and shift into the weights",
                         irc_pass_fold_batch_norm},
    [NARROW] = {"narrow", "compute only the part of a value that is used", irc_pass_narrow},
    [MERGE_CONTRACTIONS] = {"merge_contractions", "join the projections of one input",
                            irc_pass_merge_contractions},
    [PREPARE_CODES] = {"prepare_codes", "respell the arithmetic around products of 8-bit codes",
                       irc_pass_prepare_codes},
    [LOWER_PRECISION] = {"lower_precision", "round the factors of products, for --precision",
                         irc_pass_lower_precision},
    [LAYOUT] = {"layout", "choose the order of each tensor's axes in memory", irc_pass_layout,
                true},
    [FUSE] = {"fuse", "group instructions into kernels", irc_pass_fuse, true},
    [PLAN_MEMORY] = {"plan_memory", "place the kernels' results in the arena", irc_pass_plan_memory,
                     true},
};

// simplify runs before folding, so that masks are folded small, and after, on what folding found.
// The passes that match patterns count uses, so they follow dce.
// clang-format off
static const pass_id optimisations[] = {
    SPECIALISE_BODIES, SIMPLIFY, CSE, FOLD_CONSTANTS, SPECIALISE_BODIES, HOIST, SIMPLIFY, CSE, DCE,
    RECOGNISE_ATTENTION, FOLD_BATCH_NORM, SIMPLIFY, DCE,
    NARROW, SIMPLIFY, DCE,
    MERGE_CONTRACTIONS, PREPARE_CODES, FOLD_CONSTANTS, LOWER_PRECISION, CSE, DCE,
};
// clang-format on

// Takes a pass to run it, or only to list it.
typedef bool pass_taker(void *context, const irc_pass *pass);

static bool optimise(pass_taker *take, void *context) {
  bool ok = true;
  for (int i = 0; ok && i < IRC_COUNT(optimisations); i++) {
    ok = take(context, &passes[optimisations[i]]);
  }
  return ok;
}

static bool make_primitives(pass_taker *take, void *context) {
  return take(context, &passes[INLINE]) && take(context, &passes[EXPAND]);
}

static bool make_kernels(pass_taker *take, void *context) {
  return take(context, &passes[FUSE]) && take(context, &passes[PLAN_MEMORY]);
}

static bool default_pipeline(pass_taker *take, void *context) {
  return make_primitives(take, context) && optimise(take, context) &&
         take(context, &passes[LAYOUT]) && make_kernels(take, context);
}

static bool list_pass(void *list, const irc_pass *pass) {
  IRC_PUSH(*(irc_pass_list *)list, pass);
  return true;
}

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
      default_pipeline(list_pass, list);
    } else if (name[0] != '\0') {
      const irc_pass *pass = find_pass(pipeline, name, diag);
      IRC_PUSH(*list, pass);
    }
  }
  irc_arena_free(&arena);
  return !irc_failed(diag);
}

static bool contains(const irc_pass_list *list, const irc_pass *pass) {
  for (int i = 0; i < list->count; i++) {
    if (list->items[i] == pass) {
      return true;
    }
  }
  return false;
}

static bool is_skipped(const irc_pass_list *disabled, const irc_pass *pass) {
  return contains(disabled, pass) && pass != &passes[FUSE];
}

bool irc_pipeline_steps(const irc_pipeline *pipeline, irc_pass_list *steps, irc_diag *diag) {
  irc_pass_list listed = {0};
  irc_pass_list disabled = {0};
  bool ok = parse_list(pipeline, pipeline->passes ? pipeline->passes : "default", &listed, diag) &&
            parse_list(pipeline, pipeline->disabled, &disabled, diag);
  for (int i = 0; ok && i < listed.count; i++) {
    if (!is_skipped(&disabled, listed.items[i])) {
      IRC_PUSH(*steps, listed.items[i]);
    }
  }
  free((void *)listed.items);
  free((void *)disabled.items);
  return ok;
}

static bool check_primitives(const irc_module *module, const irc_function *function,
                             const irc_pass *pass, irc_diag *diag) {
  for (irc_value v = 0; v < function->instructions.count; v++) {
    irc_op op = irc_at(function, v)->op;
    bool calls =
        op == IRC_OP_CALL || op == IRC_OP_REPEAT ||
        (irc_op_is(op, IRC_TRAIT_CONTROL) && !irc_owns_bodies(module, irc_at(function, v)));
    if (calls || irc_op_is(op, IRC_TRAIT_COMPOSITE)) {
      irc_fail(diag, IRC_BAD_INPUT, "the pass '%s' cannot take '%s'; run '%s' before it",
               pass->name, irc_op_name(op), passes[calls ? INLINE : EXPAND].name);
      irc_diag_at(diag, module, irc_at(function, v));
      return false;
    }
  }
  return true;
}

typedef struct {
  irc_module *module;
  const irc_pipeline *pipeline;
  irc_pass_facts facts;
  irc_fill *const *fills; // may be NULL
  irc_pass_times *times;  // likewise
  irc_diag *diag;
  irc_pass_list steps, disabled, printed;
  bool prints_all;
  int passes_run;
} runner;

// The function comes first, and then the bodies that it has afterwards.
static bool run_on_function(const runner *r, const irc_pass *pass, irc_function *function) {
  irc_module *module = r->module;
  bool ok = (!pass->needs_primitives || check_primitives(module, function, pass, r->diag)) &&
            pass->run(module, function, &r->facts, r->diag);
  for (irc_value v = 0; ok && v < function->instructions.count; v++) {
    const irc_instruction *instruction = irc_at(function, v);
    for (int i = 0; ok && irc_owns_bodies(module, instruction) && i < irc_body_count(instruction);
         i++) {
      ok = run_on_function(r, pass, irc_nth_body(module, instruction, i));
    }
  }
  return ok;
}

static bool run_on_entries(const runner *r, const irc_pass *pass) {
  irc_module *module = r->module;
  module->lowered = true;
  for (int entry = 0; entry < irc_entry_count(module); entry++) {
    irc_function *function = irc_entry_function(module, entry);
    // Kernels hide what an input is used for.
    if (r->fills != NULL && pass == &passes[FUSE] && !irc_is_fused(function)) {
      irc_infer_fills(module, function, r->fills[entry]);
    }
    if (!run_on_function(r, pass, function)) {
      return false;
    }
  }
  if (!irc_verify(module, r->diag)) {
    irc_diag_prefix(r->diag, "the pass '%s' made an invalid program: ", pass->name);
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

static bool run_pass(void *context, const irc_pass *pass) {
  runner *r = context;
  if (is_skipped(&r->disabled, pass)) {
    return true;
  }
  const irc_progress *progress = &r->pipeline->progress;
  double done = r->passes_run / (double)irc_max(r->steps.count, r->passes_run + 1);
  if (!irc_progress_go_on(progress, pass->name, done, r->diag)) {
    return false;
  }
  r->passes_run++;
  int64_t start = irc_now_ns();
  bool ok = run_on_entries(r, pass);
  if (r->times != NULL) {
    add_time(r->times, pass->name, (double)(irc_now_ns() - start) / 1e6);
  }
  if (ok && (r->prints_all || contains(&r->printed, pass))) {
    print_after(r->module, pass, progress);
  }
  return ok;
}

static bool begin_running(runner *r) {
  const irc_pipeline *pipeline = r->pipeline;
  r->prints_all = pipeline->print_after != NULL && strcmp(pipeline->print_after, "all") == 0;
  bool ok = irc_pipeline_steps(pipeline, &r->steps, r->diag) &&
            parse_list(pipeline, pipeline->disabled, &r->disabled, r->diag) &&
            (r->prints_all || parse_list(pipeline, pipeline->print_after, &r->printed, r->diag));
  if (contains(&r->disabled, &passes[FUSE])) {
    r->facts.fusion = IRC_FUSE_NOTHING;
  }
  return ok;
}

static bool run_steps(runner *r) {
  bool ok = true;
  for (int i = 0; ok && i < r->steps.count; i++) {
    ok = run_pass(r, r->steps.items[i]);
  }
  return ok;
}

static bool end_running(runner *r, bool ok) {
  free((void *)r->steps.items);
  free((void *)r->disabled.items);
  free((void *)r->printed.items);
  return ok;
}

bool irc_run_passes(irc_module *module, const irc_pipeline *pipeline, const irc_pass_facts *facts,
                    irc_pass_times *times, irc_diag *diag) {
  runner r = {module, pipeline, *facts, NULL, times, diag};
  return end_running(&r, begin_running(&r) && run_steps(&r));
}

// A list of the user's own may leave out what no back end can do without. That is then done with
// no fusion, so that only the listed passes optimise.
static bool run_own_list(runner *r) {
  bool ok = run_steps(r);
  r->disabled.count = 0;
  r->facts.fusion = IRC_FUSE_NOTHING;
  return ok && make_primitives(run_pass, r) && make_kernels(run_pass, r);
}

bool irc_lower_module(irc_module *module, const irc_pipeline *pipeline, const irc_pass_facts *facts,
                      irc_fill *const *fills, irc_pass_times *times, irc_diag *diag) {
  runner r = {module, pipeline, *facts, fills, times, diag};
  bool ok = begin_running(&r) &&
            (pipeline->passes != NULL ? run_own_list(&r) : default_pipeline(run_pass, &r));
  return end_running(&r, ok);
}
