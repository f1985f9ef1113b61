// The hunt. It cuts the program's end off until the first wrong value is its last, then cuts its
// start off, and at last runs the passes over what is left, one at a time.
#include "targets/driver/hunt/hunt.h"

#include "ir/interpreter.h"
#include "ir/origin.h"
#include "targets/driver/hunt/excerpt.h"

#include <string.h>

enum { MOST_SINGLE_CUTS = 48 }; // each costs a compilation

typedef struct {
  irc_trace trace;
  irc_trial_options options;
  irc_progress progress;
  irc_role *roles;     // the smallest excerpt that is known to be wrong
  irc_role *candidate; // the next one to try
  irc_value wrong;     // the first wrong value of the last excerpt that had one
  irc_store *store;
  irc_diag *diag;
} hunter;

static void record(void *context, irc_value value, const irc_tensor *tensor) {
  hunter *h = context;
  const irc_instruction *instruction = irc_at(h->trace.function, value);
  h->trace.values[value] = *tensor;
  if (instruction->op == IRC_OP_PARAM || instruction->op == IRC_OP_LOAD || irc_failed(h->diag)) {
    return;
  }
  size_t size = irc_type_bytes(&tensor->type);
  void *copy = irc_store_allocate(h->store, size, h->diag);
  h->trace.values[value].data = copy != NULL && size > 0 ? memcpy(copy, tensor->data, size) : copy;
}

static bool trace_program(hunter *h, const irc_hunted_run *run) {
  const irc_tensor *inputs = run->inputs;
  for (irc_value v = 0; v < h->trace.function->instructions.count; v++) {
    const irc_instruction *instruction = irc_at(h->trace.function, v);
    h->trace.is_constant[v] =
        instruction->op != IRC_OP_PARAM && instruction->op != IRC_OP_STATE && !irc_op_is(instruction->op, IRC_TRAIT_OPAQUE);
    for (int i = 0; i < instruction->operand_count; i++) {
      h->trace.is_constant[v] &= h->trace.is_constant[instruction->operands[i]];
    }
  }
  irc_tensor *outputs = IRC_NEW(irc_tensor, h->trace.function->outputs.count);
  irc_interpret_entry(h->trace.module, run->entry, run->states, inputs, outputs, h->store, &(irc_observer){record, h}, h->diag);
  free(outputs);
  for (irc_value v = 0; v < h->trace.function->param_count; v++) {
    h->trace.values[v] = inputs[v];
  }
  return !irc_failed(h->diag);
}

// The first checked value whose output is wrong, or IRC_NO_VALUE.
static irc_value first_mismatch(const hunter *h, const irc_role *roles, const irc_tensor *outputs) {
  for (irc_value v = 0; v < h->trace.function->instructions.count; v++) {
    const irc_tensor *want = &h->trace.values[v];
    if (roles[v] == IRC_CHECKED &&
        irc_tensor_compare(outputs++, want, irc_tolerance_for(h->trace.accuracy, want)).mismatches >
            0) {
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

static bool try_whole(hunter *h) {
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
  return try_candidate(h);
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
  for (irc_value v = h->trace.function->instructions.count - 1; v >= 0 && tries < MOST_SINGLE_CUTS; v--) {
    if (h->roles[v] != IRC_OMITTED && v != h->wrong && irc_at(h->trace.function, v)->op != IRC_OP_RESULT) {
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
  const irc_instruction *wrong = irc_at(h->trace.function, h->wrong);
  wrong = wrong->op == IRC_OP_RESULT ? irc_operand(h->trace.function, wrong, 0) : wrong;
  irc_origin_entry first = {{"an unnamed instruction"}, irc_op_name(wrong->op)};
  first = wrong->origin != 0 ? irc_origin_first(h->trace.module, wrong->origin) : first;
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

bool irc_hunt(irc_module *module, const irc_hunted_run *run, const irc_trial_options *options,
              irc_accuracy accuracy, irc_culprit *finding, irc_diag *diag) {
  irc_function *function = irc_entry_function(module, run->entry);
  if (!irc_pass_inline(module, function, &(irc_pass_facts){0}, diag)) {
    return false;
  }
  int count = function->instructions.count;
  hunter h = {.trace = {module, function, IRC_NEW(irc_tensor, count), IRC_NEW(bool, count), accuracy},
              .options = *options,
              .progress = options->compile.progress,
              .roles = IRC_NEW(irc_role, count),
              .candidate = IRC_NEW(irc_role, count),
              .store = &finding->store,
              .diag = diag};
  h.options.compile.progress = h.options.compile.pipeline.progress = (irc_progress){0};
  h.options.compile.pipeline.print_after = NULL;
  if (trace_program(&h, run) && try_whole(&h)) {
    cut_end(&h);
    cut_start(&h);
    describe(&h, finding);
  }
  free(h.trace.values);
  free(h.trace.is_constant);
  free(h.roles);
  free(h.candidate);
  return !irc_failed(diag);
}

void irc_culprit_free(irc_culprit *finding) {
  irc_module_free(finding->reproducer);
  free(finding->inputs.items);
  irc_store_free(&finding->store);
}
