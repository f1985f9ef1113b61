// Walks a fused entry: gives each value its memory, and hands each kernel to the back end.
#include "passes/lower/in_place.h"
#include "passes/support/match.h"
#include "targets/kernel/lower.h"
#include "targets/plan/compact.h"
#include "targets/plan/plan_state.h"

#include <string.h>

typedef struct {
  irc_plan *plan;
  irc_backend *backend;
  const irc_function *function;
  irc_binding *homes; // of the function's values
  irc_residence *residences;
  irc_kernels kernels;
} planner;

static int output_of(planner *p, irc_value value) {
  irc_entry *entry = p->plan->entry;
  irc_binding *home = &p->homes[value];
  if (home->space != IRC_SPACE_OUTPUT) {
    *home = (irc_binding){IRC_SPACE_OUTPUT, entry->outputs.count, .size = home->size};
    IRC_PUSH(entry->outputs, (irc_port){"", irc_at(p->function, value)->type});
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

static void find_spaces(planner *p) {
  const irc_function *function = p->function;
  for (irc_value v = 0; v < function->instructions.count; v++) {
    const irc_instruction *instruction = irc_at(function, v);
    irc_binding home = {IRC_SPACE_ARENA, .size = irc_type_bytes(&instruction->type)};
    if (v < function->param_count) {
      home = (irc_binding){IRC_SPACE_INPUT, v, .size = home.size};
    } else if (irc_op_is(instruction->op, IRC_TRAIT_CONSTANT)) {
      home = (irc_binding){IRC_SPACE_CONSTANT, -1, .size = home.size};
    } else if (p->residences[v].state != IRC_NO_STATE) {
      home = (irc_binding){IRC_SPACE_STATE, p->residences[v].state, .size = home.size};
    }
    p->homes[v] = home;
  }
}

static void find_homes(planner *p) {
  const irc_function *function = p->function;
  find_spaces(p);
  for (int i = 0; i < function->outputs.count; i++) {
    irc_binding *home = &p->homes[function->outputs.items[i].value];
    *home = (irc_binding){IRC_SPACE_OUTPUT, i, .size = home->size};
  }
  add_checks(p);

  // With no memory plan, every value has space of its own.
  int64_t end = 0;
  for (irc_value v = 0; v < function->instructions.count; v++) {
    const irc_instruction *instruction = irc_at(function, v);
    irc_binding *home = &p->homes[v];
    irc_residence residence = p->residences[v];
    if (p->homes[residence.last].space == IRC_SPACE_OUTPUT) {
      *home = p->homes[residence.last];
    } else if (residence.first != v) {
      *home = p->homes[residence.first];
    } else if (home->space == IRC_SPACE_ARENA && !irc_op_is(instruction->op, IRC_TRAIT_NO_RESULT)) {
      int64_t offset = instruction->offset < 0 ? end : instruction->offset;
      home->offset = (size_t)offset;
      end = irc_max(end, irc_round_up(offset + (int64_t)home->size, IRC_ALIGNMENT));
      end = irc_min(end, INT64_MAX / 4);
    }
  }
  // Entries run one at a time, so they all use the one arena.
  irc_executable *executable = p->plan->executable;
  p->plan->planned_size = (size_t)end;
  executable->arena_size = (size_t)irc_max((int64_t)executable->arena_size, end);
}

static const void *constant_data(planner *p, irc_value value) {
  if (p->homes[value].space != IRC_SPACE_CONSTANT) {
    return NULL;
  }
  irc_plan *plan = p->plan;
  irc_instruction *constant = irc_at(p->function, value);
  return irc_entry_count(plan->module) > 1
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
  launch.grid[0] = irc_get_int(plan->instruction, "tasks");
  launch.grid[1] = launch.grid[2] = 1;
  launch.bindings = irc_arena_copy(&plan->executable->arena, bindings, sizeof bindings);
  launch.binding_count = IRC_COUNT(bindings);
  launch.delay_us = irc_get_float(plan->instruction, "us");
  launch.schedule = "busy wait";
  launch.dtype = plan->instruction->type.dtype;
  launch.bytes = 2.0 * (double)bindings[0].size;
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
  irc_lower_kernels(plan->module, p->function, call, in_place, &p->kernels);
  for (int k = 0; k < p->kernels.count; k++) {
    irc_kernel *kernel = p->kernels.items[k];
    for (int i = 0; i <= call->operand_count; i++) {
      irc_value bound = i < call->operand_count ? call->operands[i] : value;
      kernel->buffers.items[i].binding = p->homes[bound];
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
      p->backend->schedule(p->backend, plan, kernel);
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

static void rehearse(irc_plan *plan, irc_backend *backend, irc_table *tables,
                     void (*visit)(planner *, irc_value, irc_table *)) {
  for (int entry = 0; entry < irc_entry_count(plan->module) && !irc_failed(plan->diag); entry++) {
    const irc_function *function = plan->function = irc_entry_function(plan->module, entry);
    plan->entry = &plan->executable->entries.items[entry];
    int count = function->instructions.count;
    planner p = {plan, backend, function, IRC_NEW(irc_binding, count),
                 irc_find_residences(plan->module, function)};
    find_spaces(&p);
    for (irc_value v = 0; v < count && !irc_failed(plan->diag); v++) {
      visit(&p, v, tables);
      if (irc_failed(plan->diag)) {
        irc_diag_at(plan->diag, plan->module, irc_at(function, v));
      }
    }
    free(p.residences);
    free(p.homes);
    free(p.kernels.items);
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

bool irc_plan_entry(irc_plan *plan, int entry, irc_backend *backend) {
  const irc_function *function = plan->function = irc_entry_function(plan->module, entry);
  plan->entry = &plan->executable->entries.items[entry];
  irc_table_free(&plan->launched);
  plan->launched = (irc_table){0};
  int count = function->instructions.count;
  planner p = {plan, backend, function, IRC_NEW(irc_binding, count),
               irc_find_residences(plan->module, function)};
  find_homes(&p);
  for (irc_value v = 0; v < count && !irc_failed(plan->diag); v++) {
    const irc_instruction *instruction = irc_at(function, v);
    if (instruction->op != IRC_OP_KERNEL && instruction->op != IRC_OP_DELAY) {
      continue;
    }
    irc_progress_step(&backend->options->progress, "scheduling",
                      (entry + (double)v / count) / irc_entry_count(plan->module));
    int launches = plan->entry->launches.count;
    irc_plan_begin_instruction(plan, instruction);
    if (instruction->op == IRC_OP_DELAY) {
      plan_delay(&p, v);
    } else {
      plan_kernels(&p, v);
    }
    if (plan->entry->launches.count > launches) {
      irc_label_launched(plan);
    }
    if (irc_failed(plan->diag)) {
      irc_diag_at(plan->diag, plan->module, instruction);
    }
  }
  free(p.residences);
  free(p.homes);
  free(p.kernels.items);
  return !irc_failed(plan->diag);
}
