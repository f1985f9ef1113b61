// The compile driver: passes, then scheduling, then code generation.
#include "targets/driver/compile.h"

#include "ir/footprint.h"
#include "runtime/base/clock.h"
#include "targets/cpu/machine.h"
#include "targets/plan/varying.h"

#include <string.h>

static irc_backend *backend_new(const irc_compile_options *options, irc_diag *diag) {
  return options->target == IRC_TARGET_VULKAN ? irc_vulkan_backend_new(options, diag)
                                              : irc_cpu_backend_new(options, diag);
}

// Whichever needs no correction for the weights' sign. u8 is also the cheaper to make.
static irc_dtype activation_codes(const irc_compile_options *options) {
  irc_cpu_machine machine;
  irc_diag ignored = {0};
  if (options->target != IRC_TARGET_CPU ||
      !irc_cpu_machine_describe(options->cpu, &machine, &ignored)) {
    return IRC_F32;
  }
  return machine.dots & IRC_CPU_DOTS_LIKE_BYTES ? IRC_I8 : IRC_U8;
}

static irc_pass_facts target_facts(const irc_compile_options *options) {
  bool gpu = options->target == IRC_TARGET_VULKAN;
  bool tuned = options->schedule == IRC_SCHEDULE_TUNED;
  return (irc_pass_facts){
      .fusion = options->no_fuse ? IRC_FUSE_WITHIN_SOURCE : IRC_FUSE_ALL,
      .precision = options->precision,
      .fuse_few_rows = gpu && tuned && !options->no_fuse,
      .merge_contractions = gpu && tuned && !options->no_fuse,
      .pad_narrow_convolutions = !gpu && tuned,
      .activation_codes = activation_codes(options),
      .widest_attention = tuned ? (gpu ? 128 : 512) : 0,
  };
}

bool irc_apply_passes(irc_module *module, const irc_compile_options *options, irc_pass_times *times,
                      irc_diag *diag) {
  irc_pass_facts facts = target_facts(options);
  return irc_run_passes(module, &options->pipeline, &facts, times, diag);
}

static int64_t batch_size(const irc_module *module) {
  for (int i = 0; i < module->dims.count; i++) {
    const char *name = module->dims.items[i].name;
    if (strcmp(name, "batch") == 0 || strcmp(name, "batch_size") == 0) {
      return irc_size_high(module->sizes, module->dims.items[i].value);
    }
  }
  return 1;
}

static void freeze_inputs(irc_module *module, const irc_function *function, irc_entry *entry,
                          irc_store *store, irc_diag *diag) {
  for (irc_value v = 0; v < function->instructions.count; v++) {
    const irc_instruction *assume = irc_at(function, v);
    if (assume->op != IRC_OP_ASSUME || assume->operands[0] >= function->param_count) {
      continue;
    }
    irc_instruction *constant = irc_operand(function, assume, 1);
    size_t size = irc_type_bytes(&constant->type);
    const void *data = irc_constant_data(module, constant, diag);
    void *copy = data ? irc_store_allocate(store, size, diag) : NULL;
    if (copy) {
      entry->inputs.items[assume->operands[0]].frozen = memcpy(copy, data, size);
    }
  }
}

static irc_executable *unless_failed(irc_executable *executable, const irc_diag *diag) {
  if (irc_failed(diag)) {
    irc_executable_free(executable);
    return NULL;
  }
  return executable;
}

static void describe_entry(irc_module *module, const irc_function *function,
                           irc_executable *executable, irc_entry *entry, irc_diag *diag) {
  irc_arena *arena = &executable->arena;
  for (irc_value v = 0; v < function->param_count; v++) {
    const irc_instruction *param = irc_at(function, v);
    IRC_PUSH(entry->inputs,
             irc_describe_port(module, function, irc_arena_string(arena, param->name), &param->type,
                               arena));
  }
  for (int i = 0; i < function->outputs.count; i++) {
    irc_output output = function->outputs.items[i];
    const irc_type *type = &irc_at(function, output.value)->type;
    IRC_PUSH(entry->outputs, irc_describe_port(module, function,
                                               irc_arena_string(arena, output.name), type, arena));
  }
  entry->visible_output_count = function->outputs.count;
  if (executable->target == IRC_TARGET_REF
          ? irc_memory_check(irc_interpreted_bytes(function), "the program's values", diag)
          : irc_memory_check(irc_generated_bytes(function), "the program's constants", diag)) {
    freeze_inputs(module, function, entry, &executable->store, diag);
  }
}

irc_executable *irc_describe(irc_module *module, irc_target target, irc_diag *diag) {
  irc_executable *executable = irc_executable_new(target);
  irc_arena *arena = &executable->arena;
  irc_sizes_catch_up(&executable->sizes, module->sizes);
  executable->model = irc_arena_string(arena, module->path);
  executable->source = module->source ? irc_arena_string(arena, module->source) : NULL;
  executable->batch = batch_size(module);
  for (int i = 0; i < module->states.count; i++) {
    const irc_state *state = &module->states.items[i];
    IRC_PUSH(executable->states, (irc_port){irc_arena_string(arena, state->name), state->type});
  }
  for (int i = 0; i < irc_entry_count(module) && !irc_failed(diag); i++) {
    const irc_function *function = irc_entry_function(module, i);
    if (i > 0) {
      IRC_PUSH(executable->entries, (irc_entry){irc_arena_string(arena, function->name)});
    }
    describe_entry(module, function, executable, &executable->entries.items[i], diag);
  }
  return unless_failed(executable, diag);
}

// The back ends rely on what the passes guarantee of kernels, layouts and offsets. Text that was
// saved after those passes guarantees nothing, so it goes through them again.
static void forget_lowering(irc_module *module) {
  for (int f = 0; f < module->functions.count; f++) {
    irc_function *function = module->functions.items[f];
    function->is_body = false;
    function->carried = 0;
    for (irc_value v = 0; v < function->instructions.count; v++) {
      irc_instruction *instruction = irc_at(function, v);
      instruction->op = instruction->op == IRC_OP_KERNEL ? IRC_OP_CALL : instruction->op;
      instruction->has_layout = false;
      instruction->offset = -1;
    }
  }
}

static void lower(irc_module *module, const irc_compile_options *options,
                  irc_executable *executable, irc_diag *diag) {
  irc_pass_times times = {0};
  irc_pass_facts facts = target_facts(options);
  irc_arena arena = {0};
  const irc_entry *entries = executable->entries.items;
  irc_fill **fills = IRC_ARENA_NEW(&arena, irc_fill *, executable->entries.count);
  for (int e = 0; e < executable->entries.count; e++) {
    fills[e] = IRC_ARENA_NEW(&arena, irc_fill, entries[e].inputs.count);
  }
  forget_lowering(module);
  irc_lower_module(module, &options->pipeline, &facts, fills, &times, diag);
  for (int e = 0; e < executable->entries.count; e++) {
    for (int i = 0; i < entries[e].inputs.count; i++) {
      entries[e].inputs.items[i].fill = fills[e][i];
    }
  }
  for (int i = 0; i < times.count; i++) {
    irc_stage_time time = {irc_arena_string(&executable->arena, times.items[i].name),
                           times.items[i].ms};
    IRC_PUSH(executable->stages, time);
  }
  free(times.items);
  irc_arena_free(&arena);
}

static bool list_loops(const irc_plan *plan, const irc_listing *listing) {
  for (int i = 0; i < plan->code.count && !irc_failed(plan->diag); i++) {
    const char *name = plan->executable->kernels.items[i].name;
    irc_text text = {0};
    irc_loops_print(plan->code.items[i], name, &text);
    listing->write(listing->context, name, (irc_bytes){text.data, text.size}, plan->diag);
    irc_text_free(&text);
  }
  return !irc_failed(plan->diag);
}

static void end_stage(irc_executable *executable, const char *name, int64_t *start) {
  int64_t now = irc_now_ns();
  IRC_PUSH(executable->stages, (irc_stage_time){name, (double)(now - *start) / 1e6});
  *start = now;
}

static void build(irc_module *module, irc_backend *backend, irc_executable *executable,
                  irc_diag *diag) {
  const irc_listing *listing = &backend->options->listing;
  irc_plan plan = {module, executable, diag};
  irc_table *sources = irc_find_entry_sources(module);
  lower(module, backend->options, executable, diag);
  int64_t start = irc_now_ns();
  irc_plan_tied_tables(&plan, backend);
  for (int entry = 0; entry < irc_entry_count(module); entry++) {
    if (!irc_failed(diag) && irc_plan_entry(&plan, entry, backend)) {
      irc_label_elided(&plan, &sources[entry]);
    }
    irc_table_free(&sources[entry]);
  }
  free(sources);
  if (!irc_failed(diag) && (listing->stage != IRC_EMIT_LOOPS || list_loops(&plan, listing))) {
    end_stage(executable, "schedule and pack", &start);
    backend->generate(backend, plan.code.items, executable, diag);
    end_stage(executable, "generate code", &start);
  }
  irc_plan_free(&plan);
}

irc_executable *irc_compile(irc_module *module, const irc_compile_options *options,
                            irc_diag *diag) {
  irc_compile_options settled = *options;
  settled.threads = options->threads > 0 ? options->threads : irc_default_threads();
  irc_backend *backend = backend_new(&settled, diag);
  if (backend == NULL) {
    return NULL;
  }
  irc_executable *executable = irc_describe(module, options->target, diag);
  if (executable != NULL) {
    executable->threads = settled.threads;
    executable->precision = options->precision;
    build(module, backend, executable, diag);
    irc_store_check_files(&module->store, diag);
  }
  backend->destroy(backend);
  return unless_failed(executable, diag);
}

static bool needs_ceiling(const irc_executable *model, irc_ceiling_kernel kernel) {
  bool needed = kernel <= IRC_CEILING_MATRIX;
  for (int e = 0; !needed && e < model->entries.count; e++) {
    const irc_entry *entry = &model->entries.items[e];
    for (int i = 0; i < entry->launches.count; i++) {
      needed |= irc_narrow_kind(entry->launches.items[i].dtype) == (int)kernel - IRC_CEILING_MATRIX;
    }
  }
  return needed;
}

irc_executable *irc_compile_ceilings(const irc_compile_options *options,
                                     const irc_executable *model, irc_diag *diag) {
  irc_compile_options settled = {.target = options->target,
                                 .threads = 1,
                                 .device = options->device,
                                 .cpu = options->cpu,
                                 .no_cache = true};
  irc_backend *backend = backend_new(&settled, diag);
  if (backend == NULL) {
    return NULL;
  }
  irc_executable *executable = irc_executable_new(options->target);
  irc_loops *code[IRC_CEILING_KERNELS] = {0};
  for (int i = 0; i < IRC_CEILING_KERNELS; i++) {
    irc_loops *loops = needs_ceiling(model, i) ? backend->ceiling(backend, i) : NULL;
    if (loops != NULL) {
      code[executable->kernels.count] = loops;
      IRC_PUSH(executable->kernels, (irc_code){irc_ceiling_name(i)});
    }
  }
  bool generated = backend->generate(backend, code, executable, diag);
  for (int i = 0; i < executable->kernels.count; i++) {
    irc_loops_free(code[i]);
  }
  backend->destroy(backend);
  if (!generated) {
    irc_executable_free(executable);
    return NULL;
  }
  return executable;
}
