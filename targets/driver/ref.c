// The reference target: an executor that runs the interpreter, with a launch for each instruction.
#include "targets/driver/ref.h"

#include "ir/interpreter.h"
#include "ir/origin.h"
#include "runtime/base/clock.h"
#include "runtime/base/text.h"

#include <assert.h>
#include <string.h>

typedef struct {
  irc_executor base;
  irc_module *module;
  int *launch_of; // for each of main's values, or -1
  irc_tensor *inputs, *outputs;
  void **input_data;
  irc_store input_store, output_store;
} ref_executor;

// Reads the clock as each group of launches ends.
typedef struct {
  const ref_executor *executor;
  irc_probes *probes; // NULL in a run that is not timed
  int group;
  int64_t group_start;
} stopwatch;

static void value_done(void *context, irc_value value, const irc_tensor *tensor) {
  (void)tensor;
  stopwatch *watch = context;
  irc_probes *probes = watch->probes;
  while (probes != NULL && watch->group < probes->group_count &&
         watch->executor->launch_of[value] + 1 >= probes->group_ends[watch->group]) {
    int64_t now = irc_now_ns();
    probes->group_ns[watch->group] = (double)(now - watch->group_start);
    if (probes->busy_ns != NULL) {
      probes->busy_ns[watch->group] = probes->group_ns[watch->group];
    }
    watch->group_start = now;
    watch->group++;
  }
}

static bool run(irc_executor *base, const irc_run *request, irc_diag *diag) {
  ref_executor *executor = (ref_executor *)base;
  if (request->first != 0 ||
      (request->end != 0 && request->end != base->executable->launches.count)) {
    return irc_fail(diag, IRC_BAD_INPUT, "the interpreter cannot run a part of a program");
  }
  irc_run_kind kind = request->kind;
  bool timed = kind == IRC_RUN_TIMED || kind == IRC_RUN_EMPTY_TIMED;
  stopwatch watch = {executor, timed ? request->probes : NULL, 0, timed ? irc_now_ns() : 0};
  if (kind == IRC_RUN_DRY || kind == IRC_RUN_EMPTY || kind == IRC_RUN_EMPTY_TIMED) {
    for (irc_value value = 0; value < irc_main(executor->module)->instructions.count; value++) {
      value_done(&watch, value, NULL);
    }
    return true;
  }
  irc_store_free(&executor->output_store);
  irc_observer observer = {value_done, &watch};
  return irc_interpret(executor->module, executor->inputs, executor->outputs,
                       &executor->output_store, timed ? &observer : NULL, diag);
}

static bool write_input(irc_executor *base, int index, const void *data, irc_diag *diag) {
  ref_executor *executor = (ref_executor *)base;
  const irc_type *type = &base->executable->inputs.items[index].type;
  size_t size = irc_type_bytes(type);
  if (executor->input_data[index] == NULL) {
    executor->input_data[index] = irc_store_allocate(&executor->input_store, size, diag);
  }
  if (executor->input_data[index] == NULL) {
    return false;
  }
  if (size > 0) {
    memcpy(executor->input_data[index], data, size);
  }
  executor->inputs[index] = (irc_tensor){*type, executor->input_data[index]};
  return true;
}

static bool read_output(irc_executor *base, int index, void *data, irc_diag *diag) {
  (void)diag;
  const irc_tensor *output = &((ref_executor *)base)->outputs[index];
  size_t size = irc_type_bytes(&output->type);
  if (size > 0) {
    memcpy(data, output->data, size);
  }
  return true;
}

static bool read_binding(irc_executor *base, const irc_binding *binding, void *data,
                         irc_diag *diag) {
  (void)base, (void)binding, (void)data;
  return irc_fail(diag, IRC_BAD_INPUT, "the interpreter keeps no intermediate results");
}

static bool flush_caches(irc_executor *base, irc_diag *diag) {
  (void)base;
  return irc_fail(diag, IRC_BAD_INPUT, "the interpreter cannot be measured with cold caches");
}

static void destroy(irc_executor *base) {
  ref_executor *executor = (ref_executor *)base;
  irc_store_free(&executor->input_store);
  irc_store_free(&executor->output_store);
  free(executor->launch_of);
  free(executor->inputs);
  free(executor->outputs);
  free(executor->input_data);
  free(executor);
}

static irc_launch describe_launch(irc_module *module, irc_value value, irc_arena *arena) {
  const irc_instruction *instruction = irc_at(irc_main(module), value);
  irc_launch launch = {
      .grid = {1, 1, 1},
      .name = instruction->name != NULL ? irc_arena_format(arena, "%%%s", instruction->name)
                                        : irc_arena_format(arena, "%%%d", value),
      .op = irc_op_name(instruction->op),
      .schedule = "interpreted",
      .dtype = instruction->type.dtype,
      .bytes = (double)irc_type_bytes(&instruction->type),
  };
  irc_text shapes = {0};
  for (int i = 0; i < instruction->operand_count; i++) {
    const irc_type *type = &irc_operand(irc_main(module), instruction, i)->type;
    irc_text_format(&shapes, "%s%s", i ? ", " : "", irc_type_name(type).text);
    launch.bytes += (double)irc_type_bytes(type);
  }
  launch.shapes = irc_arena_format(arena, "%s -> %s", irc_text_string(&shapes),
                                   irc_type_name(&instruction->type).text);
  irc_text_free(&shapes);

  irc_origin_list origins = {0};
  irc_origin_sources(module, instruction->origin, &origins);
  launch.sources = IRC_ARENA_NEW(arena, irc_source, origins.count);
  launch.source_count = origins.count;
  for (int i = 0; i < origins.count; i++) {
    irc_source source = origins.items[i].source;
    launch.sources[i] = (irc_source){irc_arena_string(arena, source.name), source.line};
  }
  free(origins.items);
  return launch;
}

static bool is_launched(const irc_function *function, irc_value value) {
  return !irc_op_is(irc_at(function, value)->op,
                    IRC_TRAIT_INTERNAL | IRC_TRAIT_CONSTANT | IRC_TRAIT_NO_RESULT);
}

static void describe_launches(irc_module *module, irc_executable *executable) {
  executable->machine = "interpreter";
  executable->threads = 1;
  for (irc_value value = 0; value < irc_main(module)->instructions.count; value++) {
    if (is_launched(irc_main(module), value)) {
      IRC_PUSH(executable->launches, describe_launch(module, value, &executable->arena));
    }
  }
}

static irc_executor *new_executor(irc_module *module, const irc_executable *executable) {
  static const irc_executor_methods methods = {
      .write_input = write_input,
      .read_output = read_output,
      .read_binding = read_binding,
      .run = run,
      .flush_caches = flush_caches,
      .destroy = destroy,
  };
  const irc_function *function = irc_main(module);
  assert(executable->outputs.count == function->outputs.count);
  ref_executor *executor = IRC_NEW(ref_executor, 1);
  *executor = (ref_executor){
      .base = {.methods = &methods,
               .executable = executable,
               .device = "interpreter",
               .threads = 1},
      .module = module,
      .launch_of = IRC_NEW(int, function->instructions.count),
      .inputs = IRC_NEW(irc_tensor, function->param_count),
      .outputs = IRC_NEW(irc_tensor, function->outputs.count),
      .input_data = IRC_NEW(void *, function->param_count),
  };
  int launches = 0;
  for (irc_value value = 0; value < function->instructions.count; value++) {
    executor->launch_of[value] = is_launched(function, value) ? launches++ : -1;
  }
  return &executor->base;
}

irc_executor *irc_ref_executor_new(irc_module *module, irc_executable *executable) {
  describe_launches(module, executable);
  return new_executor(module, executable);
}

static irc_executor *open_attached(const irc_executable *executable) {
  return new_executor(executable->interpreted.module, executable);
}

static void free_attached(void *module) {
  irc_module_free(module);
}

void irc_ref_attach(irc_module *module, irc_executable *executable) {
  describe_launches(module, executable);
  executable->interpreted.module = module;
  executable->interpreted.free = free_attached;
  executable->interpreted.open = open_attached;
}
