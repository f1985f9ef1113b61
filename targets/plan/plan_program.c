// Walks a fused entry and its bodies: gives each value its memory, hands each kernel to the back
// end, and lists the host's steps.
#include "passes/lower/parts.h"
#include "passes/support/bodies.h"
#include "passes/support/match.h"
#include "targets/kernel/lower.h"
#include "targets/plan/compact.h"
#include "targets/plan/varying.h"

#include <string.h>

typedef struct planner {
  irc_plan *plan;
  irc_backend *backend;
  const irc_function *function;
  irc_binding *homes; // of the function's values
  irc_residence *residences;
  irc_site *sites;
  irc_kernels kernels;
  const struct planner *outer; // of a body: that of the function round it
  irc_value control;           // its branch or loop, in that function
  bool has_steps;
  int64_t arena_end; // of its own values and those round it
} planner;

static int output_of(planner *p, irc_value value) {
  irc_entry *entry = p->plan->entry;
  irc_binding *home = &p->homes[value];
  if (home->space != IRC_SPACE_OUTPUT) {
    *home = (irc_binding){IRC_SPACE_OUTPUT, entry->outputs.count, .size = home->size};
    IRC_PUSH(entry->outputs,
             irc_describe_port(p->plan->module, p->function, "", &irc_at(p->function, value)->type,
                               &p->plan->executable->arena));
  }
  return home->index;
}

static const char *source_line(irc_plan *plan, int line, const char **cursor, int *cursor_line) {
  if (line < *cursor_line) {
    *cursor = plan->module->source;
    *cursor_line = 1;
  }
  for (; *cursor && *cursor_line < line; ++*cursor_line) {
    *cursor = strchr(*cursor, '\n');
    *cursor = *cursor ? *cursor + 1 : NULL;
  }
  if (*cursor == NULL || line == 0) {
    return NULL;
  }
  return irc_arena_format(&plan->executable->arena, "%.*s", (int)strcspn(*cursor, "\r\n"), *cursor);
}

static void add_checks(planner *p) {
  const char *cursor = p->plan->module->source;
  int cursor_line = 1;
  for (irc_value v = 0; v < p->function->instructions.count; v++) {
    const irc_instruction *expect = irc_at(p->function, v);
    if (expect->op == IRC_OP_EXPECT) {
      irc_check check = {
          .tolerance = {irc_get_float(expect, "atol"), irc_get_float(expect, "rtol")},
          .line = expect->line,
          .column = expect->column,
          .excerpt = source_line(p->plan, expect->line, &cursor, &cursor_line)};
      check.got = output_of(p, expect->operands[0]);
      check.want = output_of(p, expect->operands[1]);
      IRC_PUSH(p->plan->entry->checks, check);
    }
  }
}

static irc_value argument_for(const planner *p, irc_value param) {
  return irc_at(p->outer->function, p->control)->operands[1 + param];
}

// Whether the value lies in memory that the function round a body has placed.
static bool is_outer(const planner *p, irc_value v) {
  return p->outer != NULL &&
         (v < p->function->param_count || p->residences[v].state != IRC_NO_STATE);
}

// For a value in the function's own arena, the offset comes later.
static irc_binding first_home(const planner *p, irc_value v) {
  const irc_instruction *instruction = irc_at(p->function, v);
  // As a port's size. A handle's own bound is 2 for an extent that is at most 1.
  irc_type largest = irc_type_at_bounds(p->plan->module->sizes, &instruction->type);
  size_t size = irc_type_bytes(&largest);
  int state = p->residences[v].state;
  if (is_outer(p, v)) {
    return p->outer->homes[state != IRC_NO_STATE ? p->control + state : argument_for(p, v)];
  }
  if (v < p->function->param_count) {
    return (irc_binding){IRC_SPACE_INPUT, v, .size = size};
  }
  if (irc_op_is(instruction->op, IRC_TRAIT_CONSTANT)) {
    return (irc_binding){IRC_SPACE_CONSTANT, -1, .size = size};
  }
  return state != IRC_NO_STATE ? (irc_binding){IRC_SPACE_STATE, state, .size = size}
                               : (irc_binding){IRC_SPACE_ARENA, .size = size};
}

static bool sets_dims(const irc_function *function) {
  bool found = false;
  for (irc_value v = 0; v < function->instructions.count; v++) {
    found = found || irc_at(function, v)->op == IRC_OP_SET_DIM;
  }
  return found;
}

// `outer` is NULL for an entry.
static planner begin_planning(irc_plan *plan, irc_backend *backend, const irc_function *function,
                              const planner *outer, irc_value control) {
  planner p = {plan,
               backend,
               function,
               IRC_NEW(irc_binding, function->instructions.count),
               irc_find_residences(plan->module, function),
               .outer = outer,
               .control = control,
               .has_steps =
                   outer != NULL || irc_has_bodies(plan->module, function) || sets_dims(function)};
  p.sites = irc_find_sites(plan->module, function, p.residences);
  for (irc_value v = 0; v < function->instructions.count; v++) {
    p.homes[v] = first_home(&p, v);
  }
  return p;
}

static planner begin_body(const planner *outer, irc_value control, int which) {
  const irc_function *body =
      irc_nth_body(outer->plan->module, irc_at(outer->function, control), which);
  return begin_planning(outer->plan, outer->backend, body, outer, control);
}

static planner begin_entry(irc_plan *plan, irc_backend *backend, int entry) {
  plan->entry = &plan->executable->entries.items[entry];
  return begin_planning(plan, backend, irc_entry_function(plan->module, entry), NULL, IRC_NO_VALUE);
}

static void end_planning(planner *p) {
  free(p->residences);
  free(p->sites);
  free(p->homes);
  free(p->kernels.items);
}

static void find_homes(planner *p) {
  const irc_function *function = p->function;
  for (int i = 0; p->outer == NULL && i < function->outputs.count; i++) {
    irc_binding *home = &p->homes[function->outputs.items[i].value];
    *home = (irc_binding){IRC_SPACE_OUTPUT, i, .size = home->size};
  }
  add_checks(p);

  // With no memory plan, every value has space of its own.
  int64_t start = p->outer != NULL ? p->outer->arena_end : 0;
  int64_t end = start;
  for (irc_value v = 0; v < function->instructions.count; v++) {
    const irc_instruction *instruction = irc_at(function, v);
    irc_binding *home = &p->homes[v];
    irc_residence residence = p->residences[v];
    if (p->homes[residence.last].space == IRC_SPACE_OUTPUT) {
      *home = p->homes[residence.last];
    } else if (residence.first != v) {
      *home = p->homes[residence.first];
    } else if (home->space == IRC_SPACE_ARENA && instruction->result_count > 0 && !is_outer(p, v) &&
               p->sites[v].whole == v) {
      int64_t offset = instruction->offset < 0 ? end : start + instruction->offset;
      home->offset = (size_t)offset;
      end = irc_max(end, irc_round_up(offset + (int64_t)home->size, IRC_ALIGNMENT));
      end = irc_min(end, INT64_MAX / 4);
    }
  }
  // Entries run one at a time, so they all use the one arena.
  irc_executable *executable = p->plan->executable;
  p->arena_end = end;
  executable->arena_size = (size_t)irc_max((int64_t)executable->arena_size, end);
}

static const void *constant_data(const planner *p, irc_value value) {
  if (p->homes[value].space != IRC_SPACE_CONSTANT) {
    return NULL;
  }
  if (value < p->function->param_count) {
    return constant_data(p->outer, argument_for(p, value));
  }
  irc_plan *plan = p->plan;
  irc_instruction *constant = irc_at(p->function, value);
  return irc_entry_count(plan->module) > 1 || p->has_steps
             ? irc_shared_data(&plan->shared, plan->module, constant, plan->diag)
             : irc_constant_data(plan->module, constant, plan->diag);
}

static void plan_delay(planner *p, irc_value value) {
  irc_plan *plan = p->plan;
  irc_value operand = plan->instruction->operands[0];
  irc_binding bindings[] = {p->homes[operand], p->homes[value]};
  const void *data = constant_data(p, operand);
  if (data) {
    bindings[0] = irc_plan_constant(plan, data, bindings[0].size);
  }
  bindings[1].written = true;
  irc_launch launch = plan->label;
  launch.kernel = IRC_KERNEL_DELAY;
  launch.bindings = irc_arena_copy(&plan->executable->arena, bindings, sizeof bindings);
  launch.binding_count = IRC_COUNT(bindings);
  launch.delay_us = irc_get_float(plan->instruction, "us");
  launch.schedule = "busy wait";
  launch.dtype = plan->instruction->type.dtype;
  launch.bytes = 2.0 * (double)bindings[0].size;
  irc_sizes *sizes = plan->module->sizes;
  int64_t bytes = irc_size_mul(sizes, irc_size_count(sizes, &plan->instruction->type),
                               irc_dtype_size(launch.dtype));
  irc_plan_size_launch(plan, &launch,
                       (irc_launch_sizes){.grid = {irc_get_int(plan->instruction, "tasks")},
                                          .bytes = bytes,
                                          .used = (int64_t[]){bytes, bytes}});
  IRC_PUSH(plan->entry->launches, launch);
  if (plan->executable->target != IRC_TARGET_CPU) {
    irc_fail(plan->diag, IRC_BAD_INPUT,
             "`delay` waits on the CPU, so only --target cpu and ref run it");
  }
}

static void plan_kernels(planner *p, irc_value value) {
  irc_plan *plan = p->plan;
  const irc_instruction *call = plan->instruction;
  const irc_function *body = irc_body(plan->module, call);
  p->kernels.count = 0;
  const irc_instruction *root = irc_at(body, body->outputs.items[0].value);
  bool in_place = p->residences[value].first != value;
  bool copies = irc_is_update(root->op) && !in_place &&
                irc_view_source(body, root->operands[0]) < body->param_count;
  irc_launch label = plan->label;
  irc_lower_kernels(plan->module, p->function, p->sites, value, in_place, &p->kernels);
  for (int k = 0; k < p->kernels.count; k++) {
    irc_kernel *kernel = p->kernels.items[k];
    for (int i = 0; i <= call->operand_count; i++) {
      irc_value bound = i < call->operand_count ? call->operands[i] : value;
      kernel->buffers.items[i].binding = p->homes[p->sites[bound].whole];
      kernel->buffers.items[i].data = constant_data(p, bound);
    }
    plan->label = label;
    plan->label.joins_previous = k > 0 && root->op == IRC_OP_CONCAT;
    if (copies && k == 0) {
      plan->label.name = irc_arena_format(&plan->executable->arena, "%s.copy", label.name);
      plan->label.op = "copy";
    }
    if (!irc_failed(plan->diag)) {
      irc_read_packed_copies(plan, kernel);
      irc_plan_kernel(plan, p->backend, kernel);
    }
    irc_kernel_free(kernel);
  }
  for (int i = 0; i < call->operand_count; i++) {
    const irc_instruction *operand = irc_operand(p->function, call, i);
    if (operand->data && !operand->splat) {
      irc_store_evict(&plan->module->store, operand->data, irc_type_bytes(&operand->type));
    }
  }
}

static bool picks_rows(const irc_function *body, const irc_instruction *instruction) {
  return instruction->op == IRC_OP_GATHER &&
         irc_type_count(&irc_operand(body, instruction, 0)->type) > IRC_TABLE_ENTRIES;
}

static bool is_product(const irc_function *body, const irc_instruction *instruction) {
  (void)body;
  return instruction->op == IRC_OP_CONTRACT || instruction->op == IRC_OP_CONV;
}

static bool is_kernel_with(const planner *p, irc_value value,
                           bool (*wanted)(const irc_function *, const irc_instruction *)) {
  const irc_instruction *call = irc_at(p->function, value);
  const irc_function *body = call->op == IRC_OP_KERNEL ? irc_body(p->plan->module, call) : NULL;
  for (irc_value v = 0; body != NULL && v < body->instructions.count; v++) {
    if (wanted(body, irc_at(body, v))) {
      return true;
    }
  }
  return false;
}

// NULL unless the value is a constant that is worth sharing.
static const void *table_data(planner *p, irc_value value) {
  bool is_large = irc_type_count(&irc_at(p->function, value)->type) > IRC_TABLE_ENTRIES;
  return is_large ? constant_data(p, value) : NULL;
}

static void note_tables(planner *p, irc_value value, irc_table *tables) {
  const irc_instruction *call = irc_at(p->function, value);
  int count = is_kernel_with(p, value, picks_rows) ? call->operand_count : 0;
  for (int i = 0; i < count; i++) {
    const void *data = table_data(p, call->operands[i]);
    if (data != NULL) {
      irc_table_put(tables, (const void *)&data, sizeof data, 0);
    }
  }
}

static void pack_tables(planner *p, irc_value value, irc_table *tables) {
  const irc_instruction *call = irc_at(p->function, value);
  int count = tables->count > 0 && is_kernel_with(p, value, is_product) ? call->operand_count : 0;
  for (int i = 0; i < count; i++) {
    const void *data = table_data(p, call->operands[i]);
    if (irc_table_find(tables, (const void *)&data, sizeof data) >= 0) {
      irc_plan_begin_instruction(p->plan, call);
      plan_kernels(p, value);
      return;
    }
  }
}

typedef void table_visitor(planner *p, irc_value value, irc_table *tables);

static void rehearse_function(planner p, irc_table *tables, table_visitor *visit) {
  irc_plan *plan = p.plan;
  for (irc_value v = 0; v < p.function->instructions.count && !irc_failed(plan->diag); v++) {
    const irc_instruction *instruction = irc_at(p.function, v);
    plan->function = p.function;
    visit(&p, v, tables);
    for (int i = 0; irc_owns_bodies(plan->module, instruction) && i < irc_body_count(instruction);
         i++) {
      rehearse_function(begin_body(&p, v, i), tables, visit);
    }
    if (irc_failed(plan->diag)) {
      irc_diag_at(plan->diag, plan->module, instruction);
    }
  }
  end_planning(&p);
}

static void rehearse(irc_plan *plan, irc_backend *backend, irc_table *tables,
                     table_visitor *visit) {
  for (int entry = 0; entry < irc_entry_count(plan->module) && !irc_failed(plan->diag); entry++) {
    rehearse_function(begin_entry(plan, backend, entry), tables, visit);
  }
}

void irc_plan_tied_tables(irc_plan *plan, irc_backend *backend) {
  irc_table tables = {0};
  plan->is_rehearsal = true;
  rehearse(plan, backend, &tables, note_tables);
  if (tables.count > 0) {
    rehearse(plan, backend, &tables, pack_tables);
  }
  plan->is_rehearsal = false;
  irc_table_free(&tables);
}

static int add_step(irc_entry *entry, irc_host_step step) {
  step.first = step.end = step.kind == IRC_STEP_LAUNCH ? entry->launches.count : 0;
  step.next = entry->steps.count + 1;
  IRC_PUSH(entry->steps, step);
  return entry->steps.count - 1;
}

static irc_binding binding_for_host(const planner *p, irc_value value) {
  const void *data = constant_data(p, value);
  irc_binding binding =
      data != NULL ? irc_plan_constant(p->plan, data, p->homes[value].size) : p->homes[value];
  binding.dtype = irc_at(p->function, value)->type.dtype;
  return binding;
}

static irc_host_step describe_step(const planner *p, irc_value value) {
  const irc_instruction *control = irc_at(p->function, value);
  if (control->op == IRC_OP_IF) {
    return (irc_host_step){IRC_STEP_BRANCH, .condition = binding_for_host(p, control->operands[0])};
  }
  if (control->op == IRC_OP_SET_DIM) {
    return (irc_host_step){IRC_STEP_SET_DIM, .count = binding_for_host(p, control->operands[0]),
                           .limit = irc_get_int(control, "dim")};
  }
  irc_host_step loop = {IRC_STEP_LOOP};
  irc_scalar limit;
  if (irc_constant_uniform(irc_operand(p->function, control, 0), &limit)) {
    loop.limit = irc_max(limit.i, 0);
  } else {
    loop.count = binding_for_host(p, control->operands[0]);
  }
  if (control->op == IRC_OP_WHILE) {
    loop.condition = binding_for_host(p, value);
  }
  return loop;
}

static void plan_function(planner p);

static void plan_control(const planner *p, irc_value value) {
  irc_plan *plan = p->plan;
  irc_entry *entry = plan->entry;
  const irc_instruction *control = plan->instruction;
  irc_label_launched(plan);
  int at = add_step(entry, describe_step(p, value));
  plan->loop_depth += control->op != IRC_OP_IF;
  for (int i = 0; i < irc_body_count(control); i++) {
    entry->steps.items[at].otherwise = i > 0 ? entry->steps.count : 0;
    plan_function(begin_body(p, value, i));
  }
  plan->loop_depth -= control->op != IRC_OP_IF;
  entry->steps.items[at].next = entry->steps.count;
}

// `step` takes the launches, unless it is -1.
static void plan_launches(planner *p, irc_value value, int step) {
  irc_plan *plan = p->plan;
  int launches = plan->entry->launches.count;
  if (plan->instruction->op == IRC_OP_DELAY) {
    plan_delay(p, value);
  } else {
    plan_kernels(p, value);
  }
  if (plan->entry->launches.count > launches) {
    irc_label_launched(plan);
  }
  if (step >= 0) {
    plan->entry->steps.items[step].end = plan->entry->launches.count;
  }
}

static void note_progress(const planner *p, irc_value value) {
  const irc_plan *plan = p->plan;
  double entry = (double)(plan->entry - plan->executable->entries.items);
  if (p->outer == NULL) {
    irc_progress_go_on(&p->backend->options->progress, "scheduling",
                       (entry + ((double)value / p->function->instructions.count)) /
                           irc_entry_count(plan->module),
                       plan->diag);
  }
}

static void plan_function(planner p) {
  irc_plan *plan = p.plan;
  const irc_function *function = p.function;
  find_homes(&p);
  int step = -1;
  for (irc_value v = 0; v < function->instructions.count && !irc_failed(plan->diag); v++) {
    const irc_instruction *instruction = irc_at(function, v);
    bool is_control =
        irc_op_is(instruction->op, IRC_TRAIT_CONTROL) || instruction->op == IRC_OP_SET_DIM;
    if (instruction->op != IRC_OP_KERNEL && instruction->op != IRC_OP_DELAY && !is_control) {
      continue;
    }
    note_progress(&p, v);
    plan->function = function;
    plan->planned_size = (size_t)p.arena_end;
    irc_plan_begin_instruction(plan, instruction);
    if (is_control) {
      plan_control(&p, v);
      step = -1;
    } else {
      step =
          p.has_steps && step < 0 ? add_step(plan->entry, (irc_host_step){IRC_STEP_LAUNCH}) : step;
      plan_launches(&p, v, step);
    }
    if (irc_failed(plan->diag)) {
      irc_diag_at(plan->diag, plan->module, instruction);
    }
  }
  plan->function = function;
  end_planning(&p);
}

bool irc_plan_entry(irc_plan *plan, int entry, irc_backend *backend) {
  irc_table_free(&plan->launched);
  plan->launched = (irc_table){0};
  plan_function(begin_entry(plan, backend, entry));
  irc_sizes_catch_up(&plan->executable->sizes, plan->module->sizes);
  if (plan->module->sizes->full && !irc_failed(plan->diag)) {
    irc_fail(plan->diag, IRC_BAD_INPUT, "the program has too many different sizes that vary");
  }
  return !irc_failed(plan->diag);
}
