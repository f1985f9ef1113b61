// The executable under construction: its constants, temporaries, code and launches.
#include "targets/plan/varying.h"

#include <ctype.h>
#include <string.h>

irc_diag *irc_plan_diag(irc_plan *plan) {
  return plan->diag;
}

const irc_launch *irc_plan_label(const irc_plan *plan) {
  return &plan->label;
}

bool irc_plan_is_in_loop(const irc_plan *plan) {
  return plan->loop_depth > 0;
}

void irc_plan_begin_instruction(irc_plan *plan, const irc_instruction *instruction) {
  plan->instruction = instruction;
  plan->temporaries_size = 0;
  plan->when = 1;
  plan->need = irc_plan_need(plan);
  irc_label_instruction(plan);
}

int irc_plan_temporary(irc_plan *plan, irc_kernel *kernel, irc_dtype dtype, int64_t count) {
  int64_t most = irc_size_high(kernel->indices.sizes, count);
  irc_binding binding = {IRC_SPACE_ARENA, .offset = plan->planned_size + plan->temporaries_size,
                         .size = (size_t)most * (size_t)irc_dtype_size(dtype), .temporary = true};
  plan->temporaries_size += (size_t)irc_round_up((int64_t)binding.size, IRC_ALIGNMENT);
  size_t end = plan->planned_size + plan->temporaries_size;
  if (end > plan->executable->arena_size) {
    plan->executable->arena_size = end;
  }
  return irc_kernel_add_buffer(kernel, (irc_buffer){dtype, count, binding});
}

// Finds or makes the constant with this key. Sets *fresh to its memory if it is new.
static irc_binding intern_constant(irc_plan *plan, const void *source, irc_bytes recipe,
                                   size_t size, void **fresh) {
  irc_executable *executable = plan->executable;
  irc_text key = {0};
  irc_text_append(&key, (const void *)&source, sizeof source);
  irc_text_append(&key, &size, sizeof size);
  irc_text_append(&key, recipe.data, recipe.size);
  int index =
      irc_table_intern(&plan->constant_ids, key.data, key.size, executable->constants.count);
  irc_text_free(&key);
  *fresh = NULL;
  if (index == executable->constants.count) {
    *fresh = irc_store_allocate(&executable->store, size, plan->diag);
    IRC_PUSH(executable->constants, (irc_bytes){*fresh, size});
  }
  return (irc_binding){IRC_SPACE_CONSTANT, index, .size = size};
}

irc_binding irc_plan_constant(irc_plan *plan, const void *data, size_t size) {
  void *fresh = NULL;
  irc_binding binding = intern_constant(plan, data, (irc_bytes){0}, size, &fresh);
  if (fresh != NULL) {
    irc_store_move(&plan->module->store, fresh, data, size);
  }
  return binding;
}

int irc_plan_derived(irc_plan *plan, irc_kernel *kernel, int source, irc_bytes recipe,
                     irc_dtype dtype, int64_t count, void **data) {
  const void *original = source < 0 ? NULL : kernel->buffers.items[source].data;
  size_t size = (size_t)count * (size_t)irc_dtype_size(dtype);
  irc_binding binding = intern_constant(plan, original, recipe, size, data);
  if (irc_failed(plan->diag)) {
    return -1;
  }
  const void *contents = plan->executable->constants.items[binding.index].data;
  return irc_kernel_add_buffer(kernel, (irc_buffer){dtype, count, binding, contents});
}

static const char *kernel_name(irc_plan *plan, const irc_launch *launch) {
  char *name =
      irc_arena_format(&plan->executable->arena, "k%d_%.40s", plan->code.count, launch->op);
  for (char *c = name; *c; c++) {
    *c = isascii(*c) && isalnum(*c) ? *c : '_';
  }
  return name;
}

static int intern_code(irc_plan *plan, irc_loops *code, const irc_launch *launch) {
  irc_text key = {0};
  int header[] = {code->statements.count, (int)code->index_type, code->workgroup[0],
                  code->workgroup[1],     code->workgroup[2],    code->subgroup_size};
  irc_text_append(&key, header, sizeof header);
  irc_text_append(&key, code->statements.items,
                  (size_t)code->statements.count * sizeof *code->statements.items);
  irc_text_append(&key, code->shuffles.items, (size_t)code->shuffles.count * sizeof(int));
  int id = irc_table_intern(&plan->code_ids, key.data, key.size, plan->code.count);
  irc_text_free(&key);
  if (id < plan->code.count) {
    irc_loops_free(code);
    return id;
  }
  irc_table_free(&code->known);
  irc_code entry = {kernel_name(plan, launch)};
  IRC_PUSH(plan->executable->kernels, entry);
  IRC_PUSH(plan->code, code);
  return id;
}

void irc_plan_launch(irc_plan *plan, const irc_kernel *kernel, irc_loops *code,
                     const irc_launch_shape *shape) {
  if (plan->is_rehearsal) {
    irc_loops_free(code);
    return;
  }
  irc_executable *executable = plan->executable;
  irc_arena *arena = &executable->arena;
  irc_launch launch = plan->label;
  launch.schedule = irc_arena_string(arena, shape->schedule ? shape->schedule : "");
  if (shape->step) {
    launch.name = irc_arena_format(arena, "%s.%s", launch.name, shape->step);
    launch.op = strcmp(shape->step, "copy") == 0
                    ? "copy"
                    : irc_arena_format(arena, "%s.%s", launch.op, shape->step);
  }
  irc_launch_sizes sizes = irc_label_work(kernel, code, shape->step == NULL, &launch);
  memcpy(sizes.grid, shape->grid, sizeof sizes.grid);
  launch.dtype = shape->units != IRC_F32 ? shape->units : launch.dtype;
  launch.issued_flops = shape->issued_flops > 0 ? shape->issued_flops : launch.flops;
  if (kernel->kind == IRC_KERNEL_ATTENTION && shape->step == NULL) {
    irc_label_attention_work(plan, kernel, code, &launch);
  }

  launch.binding_count = code->parameters.count;
  launch.bindings = IRC_ARENA_NEW(arena, irc_binding, launch.binding_count);
  sizes.used = IRC_NEW(int64_t, launch.binding_count);
  for (int i = 0; i < launch.binding_count; i++) {
    irc_loop_parameter parameter = code->parameters.items[i];
    if (parameter.buffer == IRC_SIZES_BUFFER) {
      launch.bindings[i] = irc_plan_loaded_sizes(plan, code);
      sizes.used[i] = (int64_t)launch.bindings[i].size;
      continue;
    }
    const irc_buffer *buffer = &kernel->buffers.items[parameter.buffer];
    // A constant goes into the executable only when some code reads it as it stands.
    bool unbound = buffer->binding.space == IRC_SPACE_CONSTANT && buffer->binding.index < 0;
    launch.bindings[i] =
        unbound ? irc_plan_constant(plan, buffer->data, buffer->binding.size) : buffer->binding;
    launch.bindings[i].written = parameter.written;
    launch.bindings[i].dtype = buffer->dtype;
    sizes.used[i] = buffer->varying
                        ? irc_size_mul(code->sizes, buffer->varying, irc_dtype_size(buffer->dtype))
                        : (int64_t)launch.bindings[i].size;
  }
  irc_plan_size_launch(plan, &launch, sizes);
  free(sizes.used);
  if (code->scratch_size > executable->thread_scratch_size) {
    executable->thread_scratch_size = code->scratch_size;
  }
  launch.kernel = intern_code(plan, code, &launch);
  IRC_PUSH(plan->entry->launches, launch);
  plan->label.joins_previous = false;
}

void irc_plan_free(irc_plan *plan) {
  for (int i = 0; i < plan->code.count; i++) {
    irc_loops_free(plan->code.items[i]);
  }
  for (int i = 0; i < plan->copies.count; i++) {
    irc_kernel_free(plan->copies.items[i].kernel);
  }
  free(plan->copies.items);
  free(plan->code.items);
  free(plan->sources.items);
  irc_table_free(&plan->code_ids);
  irc_table_free(&plan->constant_ids);
  irc_table_free(&plan->size_lists);
  irc_table_free(&plan->launched);
  irc_shared_constants_free(&plan->shared);
}
