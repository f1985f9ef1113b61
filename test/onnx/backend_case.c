// Running one of ONNX's backend tests, and judging it as ONNX's own runner does.
#include "test/onnx/backend_case.h"

#include "ir/interpreter.h"
#include "ir/read.h"
#include "runtime/program/inputs.h"
#include "runtime/program/outputs.h"
#include "targets/driver/compile.h"
#include "targets/driver/trial.h"

#include <jansson.h>
#include <unistd.h>

typedef struct {
  const char *folder, *data;
  irc_target target;
  irc_inputs inputs;
  irc_tensor_files expected;
  irc_module *module;
  irc_executable *executable;
  irc_executor *executor;
  irc_outputs outputs;
} run;

static irc_tolerance tolerance_of(run *r, irc_dtype dtype) {
  irc_tolerance tolerance = {.atol = 1e-7, .rtol = 1e-3};
  double levels = 0; // by how much an integer may differ
  json_t *own =
      json_load_file(irc_arena_format(&r->inputs.arena, "%s/data.json", r->folder), 0, NULL);
  if (own != NULL) {
    json_unpack(own, "{s?F s?F s?F}", "atol", &tolerance.atol, "rtol", &tolerance.rtol, "levels",
                &levels);
    json_decref(own);
  }
  tolerance.rtol = dtype == IRC_BF16 ? 0x1p-6 : tolerance.rtol;
  return irc_is_float(dtype) ? tolerance : (irc_tolerance){.atol = levels};
}

// Such as "dims": {"length": [1, 8]}.
static void read_ranges(run *r, irc_read_options *options) {
  irc_arena *arena = &r->inputs.arena;
  json_t *own = json_load_file(irc_arena_format(arena, "%s/data.json", r->folder), 0, NULL);
  json_t *ranges = json_object_get(own, "dims");
  irc_dim *dims = IRC_ARENA_NEW(arena, irc_dim, json_object_size(ranges));
  options->dims = dims;
  for (void *at = json_object_iter(ranges); at != NULL; at = json_object_iter_next(ranges, at)) {
    json_t *range = json_object_iter_value(at);
    dims[options->dim_count++] = (irc_dim){irc_arena_string(arena, json_object_iter_key(at)),
                                           json_integer_value(json_array_get(range, 0)),
                                           json_integer_value(json_array_get(range, 1))};
  }
  json_decref(own);
}

// A model that irc refuses says why better than a tensor that it cannot read.
static bool read_model(run *r, irc_diag *diag) {
  irc_diag unread = {0};
  irc_inputs_add_folder(&r->inputs, r->data, &unread);
  const irc_tensor_files *files = &r->inputs.files;
  irc_given_input *given = IRC_ARENA_NEW(&r->inputs.arena, irc_given_input, files->count);
  for (int i = 0; i < files->count; i++) {
    given[i] = (irc_given_input){NULL, files->items[i].position, files->items[i].tensor};
  }
  irc_read_options options = {.inputs = given, .input_count = files->count, .run = irc_run_trial};
  read_ranges(r, &options);
  r->module = irc_read_model(irc_arena_format(&r->inputs.arena, "%s/model.onnx", r->folder),
                             &options, diag);
  return r->module != NULL &&
         (!irc_failed(&unread) || irc_fail(diag, unread.status, "%s", unread.message));
}

static bool interpret(run *r, irc_diag *diag) {
  irc_tensor *inputs = IRC_ARENA_NEW(&r->inputs.arena, irc_tensor, r->inputs.count);
  for (int i = 0; i < r->inputs.count; i++) {
    inputs[i] = r->inputs.items[i].tensor;
  }
  r->outputs.count = irc_main(r->module)->outputs.count;
  r->outputs.items = IRC_NEW(irc_tensor, r->outputs.count);
  return irc_interpret(r->module, inputs, r->outputs.items, &r->outputs.store, NULL, diag);
}

static bool execute(run *r, irc_diag *diag) {
  irc_executor_options options = {.threads = 1, .device = -1, .poison = true};
  r->executor = r->target == IRC_TARGET_VULKAN
                    ? irc_vulkan_executor_new(r->executable, &options, diag)
                    : irc_cpu_executor_new(r->executable, &options, diag);
  return r->executor != NULL && irc_inputs_write(&r->inputs, r->executor, diag) &&
         r->executor->methods->run(r->executor, &(irc_run){IRC_RUN_PLAIN}, diag) &&
         irc_outputs_read(&r->outputs, r->executor, diag);
}

static bool compute(run *r, irc_diag *diag) {
  bool interpreted = r->target == IRC_TARGET_REF;
  irc_compile_options options = {.target = r->target, .threads = 1, .device = -1};
  r->executable = interpreted ? irc_describe(r->module, r->target, diag)
                              : irc_compile(r->module, &options, diag);
  if (r->executable == NULL) {
    return false;
  }
  r->inputs.sizes = &r->executable->sizes;
  r->inputs.values = irc_sizes_new_values(r->inputs.sizes);
  return irc_inputs_bind(&r->inputs, irc_main_entry(r->executable), 0, &(irc_progress){0}, diag) &&
         (interpreted ? interpret(r, diag) : execute(r, diag));
}

static bool compare(run *r, irc_diag *diag) {
  int count = irc_main_entry(r->executable)->visible_output_count;
  if (!irc_tensor_files_read(r->data, "output", &r->inputs.arena, &r->inputs.store, &r->expected,
                             diag)) {
    return false;
  }
  if (r->expected.count != count) {
    return irc_fail(diag, IRC_CHECK_FAILED, "%d outputs, not %d", count, r->expected.count);
  }
  for (int i = 0; i < count; i++) {
    const irc_tensor *got = &r->outputs.items[i];
    const irc_tensor *want = &r->expected.items[i].tensor;
    if (!irc_same_type(&got->type, &want->type)) {
      return irc_fail(diag, IRC_CHECK_FAILED, "output %d is %s, not %s", i,
                      irc_type_name(&got->type).text, irc_type_name(&want->type).text);
    }
    if (!irc_tensor_expect(got, want, tolerance_of(r, got->type.dtype), diag)) {
      irc_diag_prefix(diag, "output %d: ", i);
      return false;
    }
  }
  return true;
}

static void free_run(run *r) {
  if (r->executor != NULL) {
    r->executor->methods->destroy(r->executor);
  }
  irc_executable_free(r->executable);
  irc_module_free(r->module);
  irc_outputs_free(&r->outputs);
  free(r->expected.items);
  irc_inputs_free(&r->inputs);
}

bool run_backend_case(const char *folder, irc_target target, irc_diag *diag) {
  for (int set = 0;; set++) {
    run r = {folder, .target = target};
    r.data = irc_arena_format(&r.inputs.arena, "%s/test_data_set_%d", folder, set);
    bool past_last = set > 0 && access(r.data, F_OK) != 0;
    bool ok = past_last || (read_model(&r, diag) && compute(&r, diag) && compare(&r, diag));
    free_run(&r);
    if (past_last || !ok) {
      return ok;
    }
  }
}
