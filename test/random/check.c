// Checking one random program against the interpreter.
#include "test/random/check.h"

#include "ir/interpreter.h"
#include "ir/print.h"
#include "ir/read.h"
#include "passes/support/constants.h"
#include "runtime/base/random.h"
#include "runtime/program/inputs.h"
#include "runtime/program/ircx.h"
#include "test/random/bounds.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

// The bounds are of the first order, and the interpreter has errors of its own.
enum { SLACK = 3 };

// A program with state, entries or dimensions runs several times, its entries by turns.
enum { MOST_RUNS = 5 };

typedef struct {
  int entry;
  irc_module *primitives; // with the dimensions fixed at this run's values
  const char *flags;      // that give those
  irc_tensor *inputs;
  bounded *wanted; // the outputs, then the states
  int output_count;
} run;

typedef struct {
  irc_module *whole;
  run runs[MOST_RUNS];
  int run_count, state_count;
  bool all_finite;
  irc_store store;
  irc_arena arena;
} reference;

static irc_module *parse(const irc_text *text, irc_diag *diag) {
  return irc_parse("random.ir", text->data, text->size, &(irc_read_options){0}, diag);
}

// The inputs are those that irc makes up, so that its command line shows the same fault.
static bool make_inputs(reference *ref, run *r, uint64_t seed, irc_diag *diag) {
  const irc_function *function = irc_entry_function(r->primitives, r->entry);
  irc_fill *fills = IRC_ARENA_NEW(&ref->arena, irc_fill, function->param_count);
  irc_infer_fills(r->primitives, function, fills);
  r->inputs = IRC_ARENA_NEW(&ref->arena, irc_tensor, function->param_count);
  for (int i = 0; i < function->param_count && !irc_failed(diag); i++) {
    irc_port port = {irc_at(function, i)->name, irc_at(function, i)->type, fills[i]};
    void *data = irc_store_allocate(&ref->store, irc_type_bytes(&port.type), diag);
    if (data != NULL) {
      irc_input_generate(&port, i, seed, data);
    }
    r->inputs[i] = (irc_tensor){port.type, data};
  }
  return !irc_failed(diag);
}

static bounded *make_first_states(reference *ref, irc_diag *diag) {
  bounded *states = IRC_ARENA_NEW(&ref->arena, bounded, ref->state_count);
  for (int i = 0; i < ref->state_count; i++) {
    const irc_type *type = &ref->whole->states.items[i].type;
    double *zeros =
        irc_store_allocate(&ref->store, (size_t)irc_type_count(type) * sizeof *zeros, diag);
    states[i] = (bounded){{*type, zeros}, zeros};
  }
  return states;
}

// The first run is small, so that the later ones find memory that nothing has written.
static irc_module *parse_for_run(reference *ref, run *r, int number, const irc_text *source,
                                 irc_diag *diag) {
  const irc_module *whole = ref->whole;
  irc_dim *dims = IRC_ARENA_NEW(&ref->arena, irc_dim, whole->dims.count);
  uint64_t state = irc_hash(source->data, source->size) + (uint64_t)number;
  r->flags = "";
  for (int i = 0; i < whole->dims.count; i++) {
    int64_t low = irc_size_low(whole->sizes, whole->dims.items[i].value);
    int64_t span = irc_size_high(whole->sizes, whole->dims.items[i].value) - low;
    uint64_t bits = irc_random_next(&state) % (uint64_t)(span + 1);
    dims[i] = (irc_dim){whole->dims.items[i].name,
                        low + (number == 3 ? span : (int64_t)(number % 4 == 0 ? bits % 3 : bits))};
    r->flags =
        irc_arena_format(&ref->arena, "%s --at %s=%" PRId64, r->flags, dims[i].name, dims[i].value);
  }
  return irc_parse("random.ir", source->data, source->size,
                   &(irc_read_options){.dims = dims, .dim_count = whole->dims.count}, diag);
}

// Shapes need not fit together at every size.
static bool is_refused(reference *ref, const run *r) {
  irc_tensor *outputs = IRC_ARENA_NEW(&ref->arena, irc_tensor, r->output_count);
  irc_diag refusal = {0};
  return ref->whole->dims.count > 0 && !irc_interpret_entry(ref->whole, r->entry, NULL, r->inputs,
                                                            outputs, &ref->store, NULL, &refusal);
}

static bool prepare_run(reference *ref, run *r, int number, const irc_text *source,
                        irc_diag *diag) {
  irc_diag refusal = {0};
  *r = (run){number % irc_entry_count(ref->whole)};
  r->output_count = irc_entry_function(ref->whole, r->entry)->outputs.count;
  r->primitives = parse_for_run(ref, r, number, source, &refusal);
  if (r->primitives != NULL &&
      irc_run_passes(r->primitives, &(irc_pipeline){"inline,expand"}, &(irc_pass_facts){0}, NULL,
                     diag) &&
      make_inputs(ref, r, (uint64_t)number, diag) && !is_refused(ref, r)) {
    return true;
  }
  irc_module_free(r->primitives);
  return false;
}

static bool make_reference(reference *ref, const irc_text *source, irc_precision precision,
                           irc_diag *diag) {
  irc_module *whole = ref->whole = parse(source, diag);
  if (whole == NULL) {
    return false;
  }
  ref->all_finite = true;
  ref->state_count = whole->states.count;
  int count = ref->state_count > 0 || whole->dims.count > 0 ? MOST_RUNS : irc_entry_count(whole);
  const bounded *before = make_first_states(ref, diag);
  for (int i = 0; i < count && !irc_failed(diag); i++) {
    run *r = &ref->runs[ref->run_count];
    if (prepare_run(ref, r, i, source, diag)) {
      ref->run_count++;
      r->wanted = IRC_ARENA_NEW(&ref->arena, bounded, r->output_count + ref->state_count);
      bounded *states = r->wanted + r->output_count;
      before = memcpy(states, before, (size_t)ref->state_count * sizeof *states);
      interpret_with_bounds(r->primitives, r->entry, states, r->inputs, precision, r->wanted,
                            &ref->all_finite, &ref->store, diag);
    }
  }
  return !irc_failed(diag);
}

static bool is_within(const irc_tensor *got, const bounded *want, int64_t i) {
  irc_dtype dtype = got->type.dtype;
  irc_scalar x = irc_scalar_load(dtype, got->data, i);
  irc_scalar y = irc_scalar_load(dtype, want->value.data, i);
  if (isinf(want->errors[i]) || x.u == y.u) {
    return true;
  }
  return irc_is_float(dtype) &&
         ((isnan(x.f) && isnan(y.f)) || fabs(x.f - y.f) <= SLACK * want->errors[i]);
}

static bool compare(const reference *ref, int number, const irc_tensor *outputs,
                    void *const *states, irc_diag *diag) {
  const run *r = &ref->runs[number];
  for (int k = 0; k < r->output_count + ref->state_count; k++) {
    const bounded *want = &r->wanted[k];
    int state = k - r->output_count;
    irc_tensor got = state < 0 ? outputs[k] : (irc_tensor){want->value.type, states[state]};
    if (!irc_same_shape(&got.type, &want->value.type)) {
      return irc_fail(diag, IRC_CHECK_FAILED, "in run %d%s, output %d is %s, not %s", number + 1,
                      r->flags, k, irc_type_name(&got.type).text,
                      irc_type_name(&want->value.type).text);
    }
    for (int64_t i = 0, count = irc_type_count(&want->value.type); i < count; i++) {
      if (!is_within(&got, want, i)) {
        return irc_fail(diag, IRC_CHECK_FAILED,
                        "in run %d%s, element %" PRId64 " of %s %d is %.9g, not %.9g within %.3g",
                        number + 1, r->flags, i, state < 0 ? "output" : "state",
                        state < 0 ? k : state, irc_element(&got, i), irc_element(&want->value, i),
                        SLACK * want->errors[i]);
      }
    }
  }
  return true;
}

static bool check_interpreted(const reference *ref, irc_module *module, irc_diag *diag) {
  irc_store store = {0};
  void **states = irc_interpreter_states(module, &store, diag);
  bool ok = states != NULL;
  for (int i = 0; ok && i < ref->run_count; i++) {
    const run *r = &ref->runs[i];
    irc_tensor *outputs = IRC_NEW(irc_tensor, r->output_count);
    ok = irc_interpret_entry(module, r->entry, states, r->inputs, outputs, &store, NULL, diag) &&
         compare(ref, i, outputs, states, diag);
    free(outputs);
  }
  irc_store_free(&store);
  return ok;
}

// Interprets what the text parses to, which so must also mean what was printed.
static bool check_text(const reference *ref, const irc_text *text, bool interpret, irc_diag *diag) {
  irc_module *module = parse(text, diag);
  irc_text again = {0};
  bool ok = module != NULL && irc_print(module, &again, diag) &&
            (strcmp(again.data, text->data) == 0 ||
             irc_fail(diag, IRC_CHECK_FAILED, "the text changes when it is parsed and printed")) &&
            (!interpret || check_interpreted(ref, module, diag));
  irc_text_free(&again);
  irc_module_free(module);
  return ok;
}

static bool check_passes(const reference *ref, irc_module *module, irc_compile_options options,
                         irc_diag *diag) {
  irc_pass_list steps = {0};
  irc_text before = {0};
  // Each target's facts make other passes fire.
  options.target = irc_main(module)->instructions.count % 2 ? IRC_TARGET_VULKAN : IRC_TARGET_CPU;
  bool ok = irc_pipeline_steps(&options.pipeline, &steps, diag);
  for (int i = 0; ok && i < steps.count; i++) {
    irc_text after = {0};
    options.pipeline.passes = steps.items[i]->name;
    ok = irc_apply_passes(module, &options, NULL, diag) && irc_print(module, &after, diag) &&
         (strcmp(after.data, irc_text_string(&before)) == 0 || check_text(ref, &after, true, diag));
    if (!ok) {
      irc_diag_prefix(diag, "after %s, pass %d: ", steps.items[i]->name, i + 1);
    }
    irc_text_free(&before);
    before = after;
  }
  irc_text_free(&before);
  free((void *)steps.items);
  return ok;
}

static bool read_states(irc_executor *executor, void *const *states, irc_diag *diag) {
  bool ok = true;
  for (int i = 0; ok && i < executor->executable->states.count; i++) {
    ok = irc_executor_read_state(executor, i, states[i], diag);
  }
  return ok;
}

// The loader of a .ircx file holds every launch to the memory that it names.
static bool check_loadable(const irc_executable *executable, irc_diag *diag) {
  irc_text description = {0};
  irc_ircx_blocks written = {0};
  irc_ircx_blocks read = {0};
  irc_executable *loaded = irc_executable_new(executable->target);
  irc_ircx_describe(executable, &description, &written);
  bool ok = irc_ircx_read_description((irc_bytes){description.data, description.size},
                                      IRC_IRCX_VERSION, loaded, &read, diag);
  irc_executable_free(loaded);
  free(written.items);
  free(read.items);
  irc_text_free(&description);
  return ok;
}

static bool check_target(const reference *ref, irc_module *module, irc_trial_options way,
                         irc_diag *diag) {
  irc_outputs outputs = {0};
  irc_store store = {0};
  irc_trial trial = {0};
  way.compile.no_winograd |= !ref->all_finite; // it spreads NaN to a whole tile
  void **states = irc_interpreter_states(module, &store, diag);
  bool ok = states != NULL && irc_trial_open(&trial, module, &way, diag);
  for (int i = 0; ok && i < ref->run_count; i++) {
    ok = irc_trial_step(&trial, ref->runs[i].entry, ref->runs[i].inputs, &outputs, diag) &&
         read_states(trial.executor, states, diag) && compare(ref, i, outputs.items, states, diag);
  }
  // A report repeats the last run, and a program may have refused them all.
  ok = ok && check_loadable(trial.executable, diag) &&
       (ref->run_count == 0 || check_reports(trial.executor, diag));
  irc_trial_close(&trial);
  irc_store_free(&store);
  irc_outputs_free(&outputs);
  return ok;
}

static void count_elements(const reference *ref, tally *counts) {
  const run *last = &ref->runs[ref->run_count - 1];
  for (int k = 0; k < last->output_count + ref->state_count; k++) {
    const bounded *want = &last->wanted[k];
    for (int64_t i = 0, count = irc_type_count(&want->value.type); i < count; i++) {
      double error = want->errors[i];
      ++*(error == 0 ? &counts->exact : isinf(error) ? &counts->unbounded : &counts->bounded);
    }
  }
}

bool check_program(const irc_text *source, const irc_trial_options *way, tally *counts,
                   irc_diag *diag) {
  reference ref = {0};
  irc_module *module = parse(source, diag);
  bool ok = module != NULL && make_reference(&ref, source, way->compile.precision, diag) &&
            check_text(&ref, source, false, diag) &&
            (way->compile.target == IRC_TARGET_REF ? check_passes(&ref, module, way->compile, diag)
                                                   : check_target(&ref, module, *way, diag));
  if (ok && ref.run_count > 0) {
    count_elements(&ref, counts);
  }
  irc_module_free(module);
  irc_module_free(ref.whole);
  for (int i = 0; i < ref.run_count; i++) {
    irc_module_free(ref.runs[i].primitives);
  }
  irc_store_free(&ref.store);
  irc_arena_free(&ref.arena);
  return ok;
}
