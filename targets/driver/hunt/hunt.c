// The hunt. It cuts the program's end off until the first wrong value is its last, then cuts its
// start off, and at last runs the passes over what is left, one at a time. Before all that, the
// interpreter takes over the target's choices at ties, which may be all that is different.
#include "targets/driver/hunt/hunt.h"

#include "ir/interpreter.h"
#include "ir/origin.h"
#include "targets/driver/hunt/ties.h"

#include <limits.h>
#include <string.h>

enum { MOST_SINGLE_CUTS = 48 }; // each costs a compilation
// One set of choices at ties may move an output this many times as far as another.
#define SPREAD_OF_TIES 2

typedef struct {
  irc_trace trace;
  irc_trial_options options;
  irc_progress progress;
  irc_role *roles;             // the smallest excerpt that is known to be wrong
  irc_role *candidate;         // the next one to try
  irc_value wrong;             // the first wrong value of the last excerpt that had one
  const irc_tensor **followed; // for each value, the target's or NULL
  bool strays;                 // one of those is wrong
  irc_rounding_account *account;
  irc_store *store;
  irc_diag *diag;
} hunter;

static irc_origin_entry origin_of(const hunter *h, irc_value value) {
  const irc_instruction *instruction = irc_at(h->trace.function, value);
  if (instruction->op == IRC_OP_RESULT) {
    instruction = irc_operand(h->trace.function, instruction, 0);
  }
  return instruction->origin != 0
             ? irc_origin_first(h->trace.module, instruction->origin)
             : (irc_origin_entry){{"an unnamed instruction"}, irc_op_name(instruction->op)};
}

static void follow(hunter *h, irc_value value, void *data) {
  irc_tie_count count = irc_compare_with_ties(&h->trace, value, h->followed[value], data);
  if (count.ties > 0 && h->account->ties == 0) {
    h->account->first = origin_of(h, value).source;
  }
  h->account->ties += count.ties;
  h->account->rounded += count.rounded;
  h->strays |= count.wrong > 0;
}

static void record(void *context, irc_value value, const irc_tensor *tensor) {
  hunter *h = context;
  irc_progress_step(&h->progress, "tracing the interpreter's values",
                    (double)value / h->trace.function->instructions.count);
  const irc_instruction *instruction = irc_at(h->trace.function, value);
  h->trace.values[value] = *tensor;
  if (instruction->op == IRC_OP_PARAM || instruction->op == IRC_OP_LOAD || irc_failed(h->diag)) {
    return;
  }
  if (h->followed[value] != NULL) {
    follow(h, value, (void *)tensor->data);
  }
  size_t size = irc_type_bytes(&tensor->type);
  void *copy = irc_store_allocate(h->store, size, h->diag);
  h->trace.values[value].data = copy != NULL && size > 0 ? memcpy(copy, tensor->data, size) : copy;
}

// The outputs' data goes in `store`.
static bool trace_program(hunter *h, const irc_hunted_run *run, irc_tensor *outputs,
                          irc_store *store) {
  irc_store_free(h->store);
  const irc_tensor *inputs = run->inputs;
  for (irc_value v = 0; v < h->trace.function->instructions.count; v++) {
    const irc_instruction *instruction = irc_at(h->trace.function, v);
    h->trace.is_constant[v] = instruction->op != IRC_OP_PARAM && instruction->op != IRC_OP_STATE &&
                              !irc_op_is(instruction->op, IRC_TRAIT_OPAQUE);
    for (int i = 0; i < instruction->operand_count; i++) {
      h->trace.is_constant[v] &= h->trace.is_constant[instruction->operands[i]];
    }
  }
  irc_interpret_entry(h->trace.module, run->entry, run->states, inputs, outputs, store,
                      &(irc_observer){record, h}, h->diag);
  // The run may be traced again.
  for (irc_value v = 0; v < h->trace.function->instructions.count && !irc_failed(h->diag); v++) {
    const irc_instruction *instruction = irc_at(h->trace.function, v);
    size_t size = irc_type_bytes(&instruction->type);
    if (instruction->op == IRC_OP_STATE && run->states != NULL && size > 0) {
      memcpy(run->states[irc_get_int(instruction, "state")], h->trace.values[v].data, size);
    }
  }
  for (irc_value v = 0; v < h->trace.function->param_count; v++) {
    h->trace.values[v] = inputs[v];
  }
  return !irc_failed(h->diag);
}

// The first checked value whose output is wrong, or IRC_NO_VALUE.
static irc_value first_mismatch(const hunter *h, const irc_role *roles, const irc_tensor *outputs) {
  for (irc_value v = 0; v < h->trace.function->instructions.count; v++) {
    if (roles[v] == IRC_CHECKED && irc_compare_with_ties(&h->trace, v, outputs++, NULL).wrong > 0) {
      return v;
    }
  }
  return IRC_NO_VALUE;
}

// Runs the candidate on the target. If it is wrong, it becomes the smallest wrong excerpt.
static bool try_candidate(hunter *h) {
  irc_excerpt excerpt = {0};
  irc_outputs outputs = {0};
  irc_value wrong = IRC_NO_VALUE;
  if (!irc_failed(h->diag) && irc_excerpt_trim(&h->trace, h->candidate) > 0 &&
      irc_excerpt_build(&h->trace, h->candidate, false, &excerpt, h->diag) &&
      irc_trial_run(excerpt.module, &h->options, excerpt.inputs.items, &outputs, h->diag)) {
    wrong = first_mismatch(h, h->candidate, outputs.items);
  }
  irc_outputs_free(&outputs);
  irc_excerpt_free(&excerpt);
  size_t size = (size_t)h->trace.function->instructions.count * sizeof *h->roles;
  if (wrong == IRC_NO_VALUE) {
    memcpy(h->candidate, h->roles, size);
    return false;
  }
  memcpy(h->roles, h->candidate, size);
  h->wrong = wrong;
  return true;
}

static void propose_whole(hunter *h) {
  for (irc_value v = 0; v < h->trace.function->instructions.count; v++) {
    const irc_instruction *instruction = irc_at(h->trace.function, v);
    h->candidate[v] = IRC_COMPUTED;
    bool is_result = instruction->op == IRC_OP_EXPECT || instruction->op == IRC_OP_STORE;
    for (int i = 0; is_result && i < instruction->operand_count; i++) {
      h->candidate[instruction->operands[i]] = IRC_CHECKED;
    }
  }
  for (int i = 0; i < h->trace.function->outputs.count; i++) {
    h->candidate[h->trace.function->outputs.items[i].value] = IRC_CHECKED;
  }
}

static bool try_whole(hunter *h) {
  propose_whole(h);
  return try_candidate(h);
}

// Runs the whole program with its roundings as outputs too, and traces it again, following those.
// Returns false if nothing is rounded.
static bool follow_roundings(hunter *h, const irc_hunted_run *run, irc_tensor *results,
                             irc_store *store) {
  irc_excerpt excerpt = {0};
  irc_outputs outputs = {0};
  propose_whole(h);
  irc_progress_step(&h->progress, "following the target's roundings", 0);
  bool ok = (irc_check_roundings(&h->trace, h->candidate) > 0 || h->trace.has_precision) &&
            irc_excerpt_trim(&h->trace, h->candidate) > 0 &&
            irc_excerpt_build(&h->trace, h->candidate, false, &excerpt, h->diag) &&
            irc_trial_run(excerpt.module, &h->options, excerpt.inputs.items, &outputs, h->diag);
  irc_excerpt_free(&excerpt);
  const irc_tensor *next = outputs.items;
  for (irc_value v = 0; ok && v < h->trace.function->instructions.count; v++) {
    h->followed[v] = h->candidate[v] == IRC_CHECKED ? next++ : NULL;
  }
  ok = ok && trace_program(h, run, results, store);
  irc_outputs_free(&outputs);
  return ok;
}

// `plain` has the outputs of the trace as it is.
static bool roundings_explain(hunter *h, const irc_hunted_run *run, const irc_tensor *plain) {
  int count = h->trace.function->outputs.count;
  irc_tensor *followed = memcpy(IRC_NEW(irc_tensor, count), plain, (size_t)count * sizeof *plain);
  irc_store store = {0};
  bool explains = follow_roundings(h, run, followed, &store) && !h->strays &&
                  (h->account->ties > 0 || h->trace.has_precision);
  bool matches = true;
  for (int i = 0; explains && run->outputs != NULL && i < count; i++) {
    const irc_tensor *got = &run->outputs[i];
    irc_tolerance tolerance = irc_tolerance_for(h->trace.accuracy, &followed[i]);
    explains =
        irc_same_shape(&got->type, &followed[i].type) && irc_same_shape(&got->type, &plain[i].type);
    if (explains && irc_tensor_compare(got, &followed[i], tolerance).mismatches > 0) {
      matches = false;
      explains =
          irc_tensor_compare(got, &plain[i], tolerance).relative_error <=
          SPREAD_OF_TIES * irc_tensor_compare(&followed[i], &plain[i], tolerance).relative_error;
    }
  }
  if (explains) {
    h->account->verdict = matches ? IRC_TIES_EXPLAIN_VALUES : IRC_TIES_EXPLAIN_SIZE;
  }
  irc_store_free(&store);
  free(followed);
  return explains;
}

// Tries the excerpt up to `last`, checking whatever the rest of it reads.
static bool try_ending_at(hunter *h, irc_value last) {
  for (irc_value v = h->trace.function->instructions.count - 1; v > last; v--) {
    const irc_instruction *instruction = irc_at(h->trace.function, v);
    for (int i = 0; h->roles[v] != IRC_OMITTED && i < instruction->operand_count; i++) {
      if (h->candidate[instruction->operands[i]] != IRC_OMITTED) {
        h->candidate[instruction->operands[i]] = IRC_CHECKED;
      }
    }
    h->candidate[v] = IRC_OMITTED;
  }
  return try_candidate(h);
}

static void cut_end(hunter *h) {
  irc_value right = -1; // the excerpt that ends here is known to be right
  for (irc_value known_wrong = h->wrong; right + 1 < known_wrong;) {
    irc_progress_step(&h->progress, "finding the first wrong instruction",
                      1 - (double)(known_wrong - right) / h->trace.function->instructions.count);
    irc_value middle = right + (known_wrong - right) / 2;
    if (try_ending_at(h, middle)) {
      known_wrong = h->wrong;
    } else {
      right = middle;
    }
  }
  for (irc_value v = 0; v < h->trace.function->instructions.count; v++) {
    if (v != h->wrong && h->candidate[v] == IRC_CHECKED) {
      h->candidate[v] = IRC_COMPUTED;
    }
  }
  try_candidate(h);
}

// Tries ever longer endings, and then does without single instructions, the latest first.
static void cut_start(hunter *h) {
  for (int length = 1; length < h->wrong; length *= 2) {
    irc_progress_step(&h->progress, "shrinking the program", (double)length / h->wrong);
    for (irc_value v = 0; v <= h->wrong - length; v++) {
      h->candidate[v] = IRC_OMITTED;
    }
    if (try_candidate(h)) {
      break;
    }
  }
  int tries = 0;
  for (irc_value v = h->trace.function->instructions.count - 1; v >= 0 && tries < MOST_SINGLE_CUTS;
       v--) {
    if (h->roles[v] != IRC_OMITTED && v != h->wrong &&
        irc_at(h->trace.function, v)->op != IRC_OP_RESULT) {
      h->candidate[v] = IRC_OMITTED;
      try_candidate(h);
      tries++;
    }
  }
}

// The first pass after which the interpreter is wrong too, or NULL.
static const char *blame_pass(hunter *h) {
  irc_compile_options options = h->options.compile;
  irc_pass_list steps = {0};
  irc_excerpt excerpt = {0};
  const char *blamed = NULL;
  bool ok = irc_pipeline_steps(&options.pipeline, &steps, h->diag) &&
            irc_excerpt_build(&h->trace, h->roles, false, &excerpt, h->diag);
  for (int i = 0; ok && blamed == NULL && i < steps.count; i++) {
    irc_progress_step(&h->progress, "checking each pass", (double)i / steps.count);
    options.pipeline.passes = steps.items[i]->name;
    irc_tensor *outputs = IRC_NEW(irc_tensor, irc_main(excerpt.module)->outputs.count);
    irc_store store = {0};
    ok = irc_apply_passes(excerpt.module, &options, NULL, h->diag) &&
         irc_interpret(excerpt.module, excerpt.inputs.items, outputs, &store, NULL, h->diag);
    if (ok && first_mismatch(h, h->roles, outputs) != IRC_NO_VALUE) {
      blamed = steps.items[i]->name;
    }
    irc_store_free(&store);
    free(outputs);
  }
  irc_excerpt_free(&excerpt);
  free((void *)steps.items);
  return blamed;
}

static bool fails_when_closed(hunter *h) {
  irc_excerpt excerpt = {0};
  irc_outputs outputs = {0};
  irc_diag outcome = {0};
  if (irc_excerpt_build(&h->trace, h->roles, true, &excerpt, h->diag)) {
    irc_trial_run(excerpt.module, &h->options, NULL, &outputs, &outcome);
  }
  irc_outputs_free(&outputs);
  irc_excerpt_free(&excerpt);
  return outcome.status == IRC_CHECK_FAILED;
}

static void describe(hunter *h, irc_culprit *finding) {
  irc_origin_entry first = origin_of(h, h->wrong);
  finding->found = true;
  finding->source = first.source;
  finding->op = first.op;
  finding->pass = blame_pass(h);
  finding->instructions = irc_excerpt_trim(&h->trace, h->roles);
  irc_excerpt excerpt = {0};
  irc_excerpt_build(&h->trace, h->roles, fails_when_closed(h), &excerpt, h->diag);
  finding->reproducer = excerpt.module;
  for (int i = 0; i < excerpt.inputs.count; i++) {
    IRC_PUSH(finding->inputs, excerpt.inputs.items[i]);
  }
  free(excerpt.inputs.items);
}

// Hunts in the entry as it stands. The interpreter's own outputs go to `plain`, and their data in
// `store`.
static bool hunt_entry(irc_trace trace, const irc_hunted_run *run, const irc_trial_options *options,
                       irc_tensor *plain, irc_store *store, irc_culprit *finding, irc_diag *diag) {
  trace.function = irc_entry_function(trace.module, run->entry);
  int count = trace.function->instructions.count;
  trace.values = IRC_NEW(irc_tensor, count);
  trace.is_constant = IRC_NEW(bool, count);
  finding->rounding = (irc_rounding_account){.has_precision = trace.has_precision};
  hunter h = {.trace = trace,
              .options = *options,
              .progress = options->compile.progress,
              .roles = IRC_NEW(irc_role, count),
              .candidate = IRC_NEW(irc_role, count),
              .followed = IRC_NEW(const irc_tensor *, count),
              .account = &finding->rounding,
              .store = &finding->store,
              .diag = diag};
  h.options.compile.progress = h.options.compile.pipeline.progress = (irc_progress){0};
  if (trace_program(&h, run, plain, store) && !roundings_explain(&h, run, plain) && try_whole(&h)) {
    cut_end(&h);
    cut_start(&h);
    describe(&h, finding);
  }
  free(trace.values);
  free(trace.is_constant);
  free(h.roles);
  free(h.candidate);
  free((void *)h.followed);
  return !irc_failed(diag);
}

// Splits the pipeline's names after lower_precision. Without that pass, both stay empty.
static bool split_pipeline(const irc_pipeline *pipeline, irc_text *first, irc_text *rest,
                           irc_diag *diag) {
  irc_pass_list steps = {0};
  bool ok = irc_pipeline_steps(pipeline, &steps, diag);
  int split = 0;
  for (int i = steps.count; i > 0; i--) {
    split = steps.items[i - 1]->run == irc_pass_lower_precision ? i : split;
  }
  for (int i = 0; split > 0 && i < steps.count; i++) {
    irc_text *names = i < split ? first : rest;
    irc_text_format(names, "%s%s", names->size > 0 ? "," : "", steps.items[i]->name);
  }
  if (split > 0 && rest->size == 0) {
    irc_text_add(rest, "dce");
  }
  free((void *)steps.items);
  return ok;
}

// The tolerance of a coarse precision would hide faults. So this hunts twice at the program's own:
// without the precision, and then in the program that lower_precision leaves.
static bool hunt_around_precision(irc_trace trace, const irc_hunted_run *run,
                                  irc_trial_options options, const char *first_passes,
                                  irc_tensor *plain, irc_store *store, irc_culprit *finding,
                                  irc_diag *diag) {
  irc_accuracy coarse = trace.accuracy;
  irc_compile_options lowering = options.compile;
  lowering.pipeline.passes = first_passes;
  trace.accuracy.precision = irc_least_precision(trace.module, IRC_PRECISION_F32);
  options.compile.precision = IRC_PRECISION_F32;
  finding->drops_precision = true;
  irc_hunted_run unrounded = *run;
  unrounded.outputs = NULL;
  if (!hunt_entry(trace, &unrounded, &options, plain, store, finding, diag) || finding->found) {
    irc_text_free(&finding->passes);
    return !irc_failed(diag);
  }
  bool is_too_coarse = false;
  for (int i = 0;
       run->outputs != NULL && i < irc_entry_function(trace.module, run->entry)->outputs.count;
       i++) {
    if (!irc_same_shape(&run->outputs[i].type, &plain[i].type)) {
      continue;
    }
    irc_tolerance tolerance = irc_tolerance_for(coarse, &plain[i]);
    irc_difference difference = irc_tensor_compare(&run->outputs[i], &plain[i], tolerance);
    is_too_coarse |= difference.mismatches > 0 && !(difference.relative_error <= tolerance.rtol);
  }
  trace.has_precision = true;
  options.compile.pipeline.passes = finding->passes.data;
  bool ok = irc_apply_passes(trace.module, &lowering, NULL, diag) &&
            hunt_entry(trace, run, &options, plain, store, finding, diag);
  finding->rounding.is_too_coarse = is_too_coarse;
  return ok;
}

// Roundings are found among primitives.
static bool expose_roundings(irc_module *module, irc_function *function, irc_diag *diag) {
  for (irc_value v = 0; v < function->instructions.count; v++) {
    irc_op op = irc_at(function, v)->op;
    if (op == IRC_OP_QUANTIZE || op == IRC_OP_ROUND_TO_INT8) {
      return irc_pass_expand(module, function, &(irc_pass_facts){.widest_attention = INT_MAX},
                             diag);
    }
  }
  return true;
}

bool irc_hunt(irc_module *module, const irc_hunted_run *run, const irc_trial_options *options,
              irc_accuracy accuracy, irc_culprit *finding, irc_diag *diag) {
  irc_function *function = irc_entry_function(module, run->entry);
  irc_trial_options quiet = *options;
  quiet.compile.pipeline.print_after = NULL;
  irc_trace trace = {module, .accuracy = accuracy};
  irc_tensor *plain = IRC_NEW(irc_tensor, function->outputs.count);
  irc_store store = {0};
  irc_text first_passes = {0};
  bool is_coarse = irc_rounding_type(options->compile.precision, IRC_F32) == IRC_BF16;
  bool ok = irc_pass_inline(module, function, &(irc_pass_facts){0}, diag) &&
            expose_roundings(module, function, diag) &&
            (!is_coarse ||
             split_pipeline(&quiet.compile.pipeline, &first_passes, &finding->passes, diag)) &&
            (first_passes.size > 0 ? hunt_around_precision(trace, run, quiet, first_passes.data,
                                                           plain, &store, finding, diag)
                                   : hunt_entry(trace, run, &quiet, plain, &store, finding, diag));
  irc_text_free(&first_passes);
  irc_store_free(&store);
  free(plain);
  return ok;
}

void irc_culprit_free(irc_culprit *finding) {
  irc_module_free(finding->reproducer);
  free(finding->inputs.items);
  irc_text_free(&finding->passes);
  irc_store_free(&finding->store);
}
