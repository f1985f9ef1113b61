// Checking one random program against the interpreter.
#include "test/random/check.h"

#include "ir/interpreter.h"
#include "ir/print.h"
#include "ir/read.h"
#include "passes/support/constants.h"
#include "runtime/program/inputs.h"
#include "test/random/bounds.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

// The bounds are of the first order, and the interpreter has errors of its own.
enum { SLACK = 3 };

typedef struct {
  irc_module *primitives;
  irc_tensor *inputs;
  bounded *wanted;
  bool all_finite;
  irc_store store;
} reference;

static irc_module *parse(const irc_text *text, irc_diag *diag) {
  return irc_parse("random.ir", text->data, text->size, &(irc_read_options){0}, diag);
}

// The inputs are those that irc makes up, so that its command line shows the same fault.
static bool make_inputs(reference *ref, irc_diag *diag) {
  const irc_function *main = irc_main(ref->primitives);
  irc_fill *fills = IRC_NEW(irc_fill, main->param_count);
  irc_infer_fills(main, fills);
  ref->inputs = IRC_NEW(irc_tensor, main->param_count);
  for (int i = 0; i < main->param_count && !irc_failed(diag); i++) {
    irc_port port = {irc_at(main, i)->name, irc_at(main, i)->type, fills[i]};
    void *data = irc_store_allocate(&ref->store, irc_type_bytes(&port.type), diag);
    if (data != NULL) {
      irc_input_generate(&port, i, 0, data);
    }
    ref->inputs[i] = (irc_tensor){port.type, data};
  }
  free(fills);
  return !irc_failed(diag);
}

static bool make_reference(reference *ref, const irc_text *source, bool half, irc_diag *diag) {
  ref->primitives = parse(source, diag);
  if (ref->primitives == NULL || !irc_run_passes(ref->primitives, &(irc_pipeline){"expand"},
                                                 &(irc_pass_facts){0}, NULL, diag)) {
    return false;
  }
  ref->wanted = IRC_NEW(bounded, irc_main(ref->primitives)->outputs.count);
  return make_inputs(ref, diag) &&
         interpret_with_bounds(ref->primitives, ref->inputs, half, ref->wanted, &ref->all_finite,
                               &ref->store, diag);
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

static bool compare(const reference *ref, const irc_tensor *outputs, irc_diag *diag) {
  for (int k = 0; k < irc_main(ref->primitives)->outputs.count; k++) {
    const bounded *want = &ref->wanted[k];
    for (int64_t i = 0, count = irc_type_count(&want->value.type); i < count; i++) {
      if (!is_within(&outputs[k], want, i)) {
        return irc_fail(diag, IRC_CHECK_FAILED,
                        "element %" PRId64 " of output %d is %.9g, not %.9g within %.3g", i, k,
                        irc_element(&outputs[k], i), irc_element(&want->value, i),
                        SLACK * want->errors[i]);
      }
    }
  }
  return true;
}

// Interprets what the text parses to, which so must also mean what was printed.
static bool check_text(const reference *ref, const irc_text *text, bool interpret, irc_diag *diag) {
  irc_module *module = parse(text, diag);
  irc_text again = {0};
  irc_store store = {0};
  irc_tensor *outputs = IRC_NEW(irc_tensor, irc_main(ref->primitives)->outputs.count);
  bool ok = module != NULL && irc_print(module, &again, diag) &&
            (strcmp(again.data, text->data) == 0 ||
             irc_fail(diag, IRC_CHECK_FAILED, "the text changes when it is parsed and printed")) &&
            (!interpret || (irc_interpret(module, ref->inputs, outputs, &store, NULL, diag) &&
                            compare(ref, outputs, diag)));
  free(outputs);
  irc_store_free(&store);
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

static bool check_target(const reference *ref, irc_module *module, irc_trial_options way,
                         irc_diag *diag) {
  irc_outputs outputs = {0};
  way.compile.no_winograd |= !ref->all_finite; // it spreads NaN to a whole tile
  bool ok =
      irc_trial_run(module, &way, ref->inputs, &outputs, diag) && compare(ref, outputs.items, diag);
  irc_outputs_free(&outputs);
  return ok;
}

static void count_elements(const reference *ref, tally *counts) {
  for (int k = 0; k < irc_main(ref->primitives)->outputs.count; k++) {
    const bounded *want = &ref->wanted[k];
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
  bool ok = module != NULL && make_reference(&ref, source, way->compile.half_precision, diag) &&
            check_text(&ref, source, false, diag) &&
            (way->compile.target == IRC_TARGET_REF ? check_passes(&ref, module, way->compile, diag)
                                                   : check_target(&ref, module, *way, diag));
  if (ok) {
    count_elements(&ref, counts);
  }
  irc_module_free(module);
  irc_module_free(ref.primitives);
  irc_store_free(&ref.store);
  free(ref.inputs);
  free(ref.wanted);
  return ok;
}
