// What the plan does about sizes that vary.
#include "targets/plan/varying.h"

// Whether the size involves a dimension that is no input's extent.
static bool follows_data(const irc_sizes *sizes, const irc_function *function, int64_t size) {
  bool *involved = irc_sizes_involved(sizes, size);
  for (irc_value v = 0; v < function->param_count; v++) {
    const irc_type *type = &irc_at(function, v)->type;
    for (int d = 0; d < type->rank; d++) {
      if (irc_varies(type->dims[d])) {
        involved[irc_size_position(type->dims[d])] = false;
      }
    }
  }
  bool follows = false;
  for (int i = 0; i < sizes->nodes.count; i++) {
    follows = follows || (involved[i] && sizes->nodes.items[i].op == IRC_SIZE_DIM);
  }
  free(involved);
  return follows;
}

irc_port irc_describe_port(irc_module *module, const irc_function *function, const char *name,
                           const irc_type *type, irc_arena *arena) {
  irc_port port = {name, irc_type_at_bounds(module->sizes, type)};
  port.sizes = irc_type_varies(type) ? IRC_ARENA_NEW(arena, irc_port_sizes, 1) : NULL;
  for (int d = 0; port.sizes != NULL && d < type->rank; d++) {
    int64_t extent = port.sizes->extents[d] = type->dims[d];
    if (irc_varies(extent)) {
      port.sizes->names[d] =
          irc_arena_string(arena, irc_size_is_dim(module->sizes, extent)
                                      ? irc_size_node_of(module->sizes, extent)->name
                                      : irc_size_name(module->sizes, extent).text);
      port.sizes->follows_data |= follows_data(module->sizes, function, extent);
    }
  }
  return port;
}

int64_t irc_plan_need(irc_plan *plan) {
  const irc_function *body = irc_body(plan->module, plan->instruction);
  int64_t need = 0;
  for (irc_value v = 0; body != NULL && v < body->instructions.count; v++) {
    int64_t own = irc_at(body, v)->need;
    need = own == 0 ? need : need == 0 ? own : irc_size_min(plan->module->sizes, need, own);
  }
  return need;
}

// Launches only in the runs in which `when` is above 0.
static void schedule_when(irc_plan *plan, irc_backend *backend, irc_kernel *kernel, int64_t when) {
  irc_sizes *s = plan->module->sizes;
  size_t temporaries_size = plan->temporaries_size;
  plan->when = irc_size_low(s, when) > 0 ? 1 : when;
  if (irc_size_high(s, when) > 0 && !irc_failed(plan->diag)) {
    backend->schedule(backend, plan, kernel);
  }
  plan->when = 1;
  plan->temporaries_size = temporaries_size;
}

// Returns the most points that the variants serve.
static int64_t schedule_variants(irc_plan *plan, irc_backend *backend, const irc_kernel *kernel,
                                 irc_variants variants, int64_t when) {
  irc_sizes *s = plan->module->sizes;
  int64_t size = irc_kernel_size(kernel, variants.axes);
  int64_t least = irc_max(irc_size_low(s, size),
                          irc_kernel_points(kernel, variants.axes & ~irc_kernel_varying(kernel)));
  int64_t served = 0;
  for (int i = 0; i < IRC_COUNT(variants.limits); i++) {
    int64_t limit = variants.limits[i];
    if (irc_varies(size) && limit >= least && limit <= irc_size_high(s, size) / 2) {
      irc_kernel *variant = irc_kernel_limit(kernel, variants.axes, limit);
      int64_t within =
          irc_size_min(s, irc_size_sub(s, size, served), irc_size_sub(s, limit + 1, size));
      schedule_when(plan, backend, variant, irc_size_min(s, when, within));
      irc_kernel_free(variant);
      served = limit;
    }
  }
  return served;
}

void irc_plan_kernel(irc_plan *plan, irc_backend *backend, irc_kernel *kernel) {
  irc_sizes *s = plan->module->sizes;
  if (irc_kernel_varying(kernel) == 0) {
    backend->schedule(backend, plan, kernel);
    return;
  }
  irc_axes reduced = irc_kernel_axes(kernel, true);
  int64_t results = irc_kernel_size(kernel, irc_kernel_axes(kernel, false));
  int64_t terms = irc_kernel_size(kernel, reduced);
  if (irc_size_low(s, terms) <= 0 && kernel->kind != IRC_KERNEL_LINE &&
      (irc_index_sum(&kernel->indices, kernel->store).axes & reduced) == 0) {
    irc_kernel *bare = irc_kernel_without_terms(kernel);
    schedule_when(plan, backend, bare, irc_size_min(s, results, irc_size_sub(s, 1, terms)));
    irc_kernel_free(bare);
  }
  int64_t when = irc_size_min(s, irc_size_min(s, results, 1), terms);
  irc_variants variants =
      backend->variants != NULL ? backend->variants(backend, kernel) : (irc_variants){0};
  int64_t served = schedule_variants(plan, backend, kernel, variants, when);
  schedule_when(
      plan, backend, kernel,
      irc_size_min(s, when, irc_size_sub(s, irc_kernel_size(kernel, variants.axes), served)));
}

irc_binding irc_plan_loaded_sizes(irc_plan *plan, const irc_loops *code) {
  irc_executable *executable = plan->executable;
  size_t size = (size_t)code->loaded_sizes.count * sizeof(int64_t);
  int first = irc_table_intern(&plan->size_lists, code->loaded_sizes.items, size,
                               executable->loaded_sizes.count);
  if (first == executable->loaded_sizes.count) {
    int64_t padded = irc_round_up(code->loaded_sizes.count, IRC_ALIGNMENT / sizeof(int64_t));
    for (int i = 0; i < padded; i++) {
      IRC_PUSH(executable->loaded_sizes,
               i < code->loaded_sizes.count ? code->loaded_sizes.items[i] : 0);
    }
  }
  return (irc_binding){IRC_SPACE_SIZES, .offset = (size_t)first * sizeof(int64_t), .size = size,
                       .dtype = IRC_I64};
}

void irc_plan_size_launch(irc_plan *plan, irc_launch *launch, irc_launch_sizes sizes) {
  const irc_sizes *s = plan->module->sizes;
  irc_arena *arena = &plan->executable->arena;
  sizes.when = plan->when;
  sizes.need = plan->need;
  bool varies =
      sizes.when != 1 || sizes.need != 0 || irc_varies(sizes.flops) || irc_varies(sizes.bytes);
  for (int i = 0; i < IRC_COUNT(launch->grid); i++) {
    sizes.grid[i] = irc_max(sizes.grid[i], 1);
    launch->grid[i] = irc_max(irc_size_high(s, sizes.grid[i]), 1);
    varies = varies || irc_varies(sizes.grid[i]);
  }
  for (int i = 0; i < launch->binding_count; i++) {
    varies = varies || irc_varies(sizes.used[i]);
  }
  if (varies) {
    sizes.used = irc_arena_copy(arena, sizes.used, (size_t)launch->binding_count * sizeof(int64_t));
    launch->sizes = irc_arena_copy(arena, &sizes, sizeof sizes);
  }
}
