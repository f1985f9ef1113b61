// The reference target: an executor that runs the interpreter, with a launch for each instruction.
#include "targets/driver/ref.h"

#include "ir/interpreter.h"
#include "ir/origin.h"
#include "ir/size.h"
#include "runtime/base/clock.h"
#include "runtime/base/text.h"
#include "runtime/program/run_sizes.h"

#include <assert.h>
#include <string.h>

typedef struct {
  int *launch_of; // for each of the function's values, or -1
  irc_tensor *inputs, *outputs;
  void **input_data;
  irc_store output_store;
} ref_entry;

typedef struct {
  irc_executor base;
  irc_module *module;
  ref_entry *entries;
  void **states;
  irc_store store; // of the inputs and the states
} ref_executor;

static ref_entry *chosen(const irc_executor *base) {
  return &((const ref_executor *)base)->entries[irc_executor_entry_number(base)];
}

// Reads the clock as each group of launches ends.
typedef struct {
  const ref_entry *entry;
  irc_probes *probes; // NULL in a run that is not timed
  int group;
  int64_t group_start;
} stopwatch;

static void value_done(void *context, irc_value value, const irc_tensor *tensor) {
  (void)tensor;
  stopwatch *watch = context;
  irc_probes *probes = watch->probes;
  while (probes != NULL && watch->group < probes->group_count &&
         watch->entry->launch_of[value] + 1 >= probes->group_ends[watch->group]) {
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
  if (request->first != 0 || (request->end != 0 && request->end != base->entry->launches.count)) {
    return irc_fail(diag, IRC_BAD_INPUT, "the interpreter cannot run a part of a program");
  }
  irc_run_kind kind = request->kind;
  bool timed = kind == IRC_RUN_TIMED || kind == IRC_RUN_EMPTY_TIMED;
  ref_entry *entry = chosen(base);
  int number = irc_executor_entry_number(base);
  stopwatch watch = {entry, timed ? request->probes : NULL, 0, timed ? irc_now_ns() : 0};
  if (kind == IRC_RUN_DRY || kind == IRC_RUN_EMPTY || kind == IRC_RUN_EMPTY_TIMED) {
    for (irc_value value = 0;
         value < irc_entry_function(executor->module, number)->instructions.count; value++) {
      value_done(&watch, value, NULL);
    }
    return true;
  }
  irc_store_free(&entry->output_store);
  irc_observer observer = {value_done, &watch,
                           base->sizes != NULL ? irc_run_sizes_of(base)->values : NULL,
                           base->executable->sizes.nodes.count};
  return irc_interpret_entry(executor->module, number, executor->states, entry->inputs,
                             entry->outputs, &entry->output_store, &observer, diag);
}

static bool write_input(irc_executor *base, int index, const void *data, irc_diag *diag) {
  ref_executor *executor = (ref_executor *)base;
  ref_entry *entry = chosen(base);
  const irc_port *port = &base->entry->inputs.items[index];
  size_t size = irc_port_bytes_in_run(base, port);
  if (entry->input_data[index] == NULL) {
    entry->input_data[index] = irc_store_allocate(&executor->store, irc_port_size(port), diag);
  }
  if (entry->input_data[index] == NULL) {
    return false;
  }
  if (size > 0) {
    memcpy(entry->input_data[index], data, size);
  }
  entry->inputs[index] = (irc_tensor){irc_port_type_in_run(base, port), entry->input_data[index]};
  return true;
}

static bool read_output(irc_executor *base, int index, void *data, irc_diag *diag) {
  (void)diag;
  const irc_tensor *output = &chosen(base)->outputs[index];
  size_t size = irc_type_bytes(&output->type);
  if (size > 0) {
    memcpy(data, output->data, size);
  }
  return true;
}

static bool read_binding(irc_executor *base, const irc_binding *binding, void *data,
                         irc_diag *diag) {
  if (binding->space != IRC_SPACE_STATE) {
    return irc_fail(diag, IRC_BAD_INPUT, "the interpreter keeps no intermediate results");
  }
  const char *state = ((ref_executor *)base)->states[binding->index];
  memcpy(data, state + binding->offset, binding->size);
  return true;
}

static bool write_states(irc_executor *base, const irc_state_part *parts, int count,
                         irc_diag *diag) {
  (void)diag;
  irc_write_host_states(((ref_executor *)base)->states, parts, count);
  return true;
}

static bool flush_caches(irc_executor *base, irc_diag *diag) {
  (void)base;
  return irc_fail(diag, IRC_BAD_INPUT, "the interpreter cannot be measured with cold caches");
}

static void destroy(irc_executor *base) {
  ref_executor *executor = (ref_executor *)base;
  for (int i = 0; i < base->executable->entries.count; i++) {
    ref_entry *entry = &executor->entries[i];
    irc_store_free(&entry->output_store);
    free(entry->launch_of);
    free(entry->inputs);
    free(entry->outputs);
    free((void *)entry->input_data);
  }
  irc_store_free(&executor->store);
  irc_run_sizes_close(base);
  free(executor->entries);
  free(executor);
}

static int64_t bytes_of(irc_sizes *sizes, const irc_type *type) {
  return irc_size_mul(sizes, irc_size_count(sizes, type), irc_dtype_size(type->dtype));
}

static irc_launch describe_launch(irc_module *module, const irc_function *function, irc_value value,
                                  irc_arena *arena) {
  const irc_instruction *instruction = irc_at(function, value);
  irc_launch launch = {
      .grid = {1, 1, 1},
      .name = instruction->name != NULL ? irc_arena_format(arena, "%%%s", instruction->name)
                                        : irc_arena_format(arena, "%%%d", value),
      .op = irc_op_name(instruction->op),
      .schedule = "interpreted",
      .dtype = instruction->type.dtype,
  };
  irc_sizes *sizes = module->sizes;
  int64_t bytes = bytes_of(sizes, &instruction->type);
  irc_text shapes = {0};
  for (int i = 0; i < instruction->operand_count; i++) {
    const irc_type *type = &irc_operand(function, instruction, i)->type;
    irc_text_format(&shapes, "%s%s", i ? ", " : "", irc_type_name_in(sizes, type).text);
    bytes = irc_size_add(sizes, bytes, bytes_of(sizes, type));
  }
  launch.bytes = (double)irc_size_high(sizes, bytes);
  irc_launch_sizes varying = {.when = 1, .grid = {1, 1, 1}, .bytes = bytes};
  launch.sizes = irc_varies(bytes) ? irc_arena_copy(arena, &varying, sizeof varying) : NULL;
  launch.shapes = irc_arena_format(arena, "%s -> %s", irc_text_string(&shapes),
                                   irc_type_name_in(sizes, &instruction->type).text);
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
  for (int i = 0; i < irc_entry_count(module); i++) {
    const irc_function *function = irc_entry_function(module, i);
    for (irc_value value = 0; value < function->instructions.count; value++) {
      if (is_launched(function, value)) {
        IRC_PUSH(executable->entries.items[i].launches,
                 describe_launch(module, function, value, &executable->arena));
      }
    }
  }
  irc_sizes_catch_up(&executable->sizes, module->sizes);
}

static ref_entry new_entry(const irc_function *function) {
  ref_entry entry = {.launch_of = IRC_NEW(int, function->instructions.count),
                     .inputs = IRC_NEW(irc_tensor, function->param_count),
                     .outputs = IRC_NEW(irc_tensor, function->outputs.count),
                     .input_data = IRC_NEW(void *, function->param_count)};
  int launches = 0;
  for (irc_value value = 0; value < function->instructions.count; value++) {
    entry.launch_of[value] = is_launched(function, value) ? launches++ : -1;
  }
  return entry;
}

static irc_executor *new_executor(irc_module *module, const irc_executable *executable,
                                  irc_diag *diag) {
  static const irc_executor_methods methods = {
      .write_input = write_input,
      .read_output = read_output,
      .read_binding = read_binding,
      .write_states = write_states,
      .run = run,
      .flush_caches = flush_caches,
      .destroy = destroy,
  };
  assert(executable->entries.count == irc_entry_count(module));
  ref_executor *executor = IRC_NEW(ref_executor, 1);
  *executor = (ref_executor){
      .base = {.methods = &methods,
               .executable = executable,
               .entry = irc_main_entry(executable),
               .device = "interpreter",
               .threads = 1},
      .module = module,
      .entries = IRC_NEW(ref_entry, executable->entries.count),
  };
  for (int i = 0; i < executable->entries.count; i++) {
    executor->entries[i] = new_entry(irc_entry_function(module, i));
  }
  irc_run_sizes_open(&executor->base);
  executor->states = irc_interpreter_states(module, &executor->store, diag);
  if (executor->states == NULL) {
    destroy(&executor->base);
    return NULL;
  }
  return &executor->base;
}

irc_executor *irc_ref_executor_new(irc_module *module, irc_executable *executable, irc_diag *diag) {
  describe_launches(module, executable);
  return new_executor(module, executable, diag);
}

static irc_executor *open_attached(const irc_executable *executable, irc_diag *diag) {
  return new_executor(executable->interpreted.module, executable, diag);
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
