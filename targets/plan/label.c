// What the report says of each launch: its name, its sources, and how much work it is.
#include "targets/plan/plan_state.h"

#include <string.h>

static const char *shapes_of(irc_plan *plan) {
  const irc_instruction *instruction = plan->instruction;
  irc_text text = {0};
  for (int i = 0; i < instruction->operand_count; i++) {
    const irc_type *type = &irc_operand(plan->function, instruction, i)->type;
    irc_text_format(&text, "%s%s", irc_type_name_in(plan->module->sizes, type).text,
                    i + 1 < instruction->operand_count ? ", " : " ");
  }
  irc_text_format(&text, "-> %s", irc_type_name_in(plan->module->sizes, &instruction->type).text);
  const char *shapes = irc_arena_string(&plan->executable->arena, text.data);
  irc_text_free(&text);
  return shapes;
}

static irc_source copy_source(irc_plan *plan, irc_source source) {
  return (irc_source){irc_arena_string(&plan->executable->arena, source.name), source.line};
}

void irc_label_instruction(irc_plan *plan) {
  irc_arena *arena = &plan->executable->arena;
  const irc_instruction *instruction = plan->instruction;
  irc_origin_sources(plan->module, instruction->origin, &plan->sources);
  int count = plan->sources.count;
  irc_launch *label = &plan->label;
  *label = (irc_launch){.op = irc_name_group(plan),
                        .module_path = irc_name_module(plan),
                        .shapes = shapes_of(plan),
                        .sources = IRC_ARENA_NEW(arena, irc_source, count),
                        .source_count = count};
  for (int i = 0; i < count; i++) {
    label->sources[i] = copy_source(plan, plan->sources.items[i].source);
  }
  if (instruction->name) {
    label->name = irc_arena_format(arena, "%%%s", instruction->name);
  } else {
    label->name = count ? label->sources[count - 1].name : label->op;
  }
}

void irc_label_launched(irc_plan *plan) {
  for (int i = 0; i < plan->sources.count; i++) {
    irc_table_put(&plan->launched, &plan->sources.items[i].id, sizeof(int), 0);
  }
}

// count + times * the points of the axes, as sizes.
static int64_t add_points(const irc_kernel *kernel, int64_t count, irc_axes axes, int times) {
  irc_sizes *s = kernel->indices.sizes;
  return irc_size_add(s, count, irc_size_mul(s, irc_kernel_size(kernel, axes), times));
}

// One for each op at each point that it depends on, but for casts, index arithmetic and the
// decoding of a product's factors.
static int64_t count_flops(const irc_kernel *kernel, const bool *live) {
  int64_t flops = 0;
  bool *decoding = IRC_NEW(bool, kernel->nodes.count);
  int reductions = 0; // stages that do not go over a product's columns, or only repeat one
  for (int stage = 0; stage < kernel->stages.count; stage++) {
    int left, weights;
    if (kernel->swap_distance != 0 && stage == kernel->stages.count - 1) {
      decoding[kernel->stages.items[stage].input] = true;
      reductions++;
    }
    if (irc_stage_product(kernel, stage, &left, &weights)) {
      irc_kernel_mark(kernel, irc_needs_accumulator(kernel, left) ? IRC_NO_NODE : left, decoding);
      irc_kernel_mark(kernel, weights, decoding);
    } else if (kernel->product_count > 0) {
      flops = add_points(kernel, flops,
                         irc_kernel_node(kernel, kernel->stages.items[stage].input)->axes, 1);
      reductions++;
    }
  }
  for (int id = 0; id < kernel->nodes.count; id++) {
    const irc_node *node = irc_kernel_node(kernel, id);
    if (live[id] && !decoding[id] && node->kind == IRC_NODE_POINTWISE && node->op != IRC_OP_CAST &&
        node->dtype != IRC_BOOL) {
      flops = add_points(kernel, flops, node->axes, 1);
    }
  }
  free(decoding);
  irc_axes all = irc_kernel_axes(kernel, false) | irc_kernel_axes(kernel, true);
  if (kernel->kind == IRC_KERNEL_ATTENTION) {
    const irc_attention *a = &kernel->attention;
    flops = add_points(kernel, flops, all & ~irc_axis_bit(a->value_axis), 1);
    return add_points(kernel, flops, all & ~irc_axis_bit(a->depth_axis), 2);
  }
  return add_points(kernel, flops, all, kernel->stages.count - reductions);
}

// A buffer that the kernel's expressions do not mention is a scheduler's own, and is used whole.
static int64_t count_elements(const irc_kernel *kernel, const bool *live, int buffer) {
  irc_sizes *s = kernel->indices.sizes;
  int64_t elements = 0;
  if (buffer == kernel->output) {
    // A scatter touches one element for each update, whatever the length of the line.
    irc_axes along = kernel->kind == IRC_KERNEL_LINE ? irc_kernel_axes(kernel, true) : 0;
    elements = irc_kernel_size(kernel, irc_index_sum(&kernel->indices, kernel->store).axes | along);
  }
  for (int id = 0; id < kernel->nodes.count; id++) {
    const irc_node *node = irc_kernel_node(kernel, id);
    if (live[id] && node->kind == IRC_NODE_LOAD && node->buffer == buffer) {
      elements = add_points(kernel, elements, node->axes, 1);
    }
  }
  int64_t whole = irc_buffer_size(&kernel->buffers.items[buffer]);
  return elements == 0 ? whole : irc_size_min(s, elements, whole);
}

// The narrow types stand for matrix units and dots, which only a scheduler knows of.
static irc_dtype arithmetic_of(const irc_kernel *kernel, const bool *live) {
  irc_dtype dtype = kernel->stages.count
                        ? irc_kernel_node(kernel, kernel->stages.items[0].input)->dtype
                        : kernel->buffers.items[kernel->output].dtype;
  // A map that ends in integers, as quantising does, may do its work in floats.
  for (int id = 0; id < kernel->nodes.count && kernel->stages.count == 0; id++) {
    irc_dtype own = irc_kernel_node(kernel, id)->dtype;
    dtype = live[id] && irc_is_float(own) && !irc_is_float(dtype) ? own : dtype;
  }
  return irc_is_float(dtype) || irc_dtype_size(dtype) >= 4 ? irc_working_type(dtype) : IRC_I32;
}

irc_launch_sizes irc_label_work(const irc_kernel *kernel, const irc_loops *code, bool is_main_step,
                                irc_launch *launch) {
  bool *live = irc_kernel_live_nodes(kernel);
  irc_sizes *s = kernel->indices.sizes;
  irc_launch_sizes work = {.flops = is_main_step ? count_flops(kernel, live) : 0};
  launch->dtype = arithmetic_of(kernel, live);
  for (int i = 0; i < code->parameters.count; i++) {
    int buffer = code->parameters.items[i].buffer;
    if (buffer != IRC_SIZES_BUFFER) {
      int64_t bytes = irc_size_mul(s, count_elements(kernel, live, buffer),
                                   irc_dtype_size(kernel->buffers.items[buffer].dtype));
      work.bytes = irc_size_add(s, work.bytes, bytes);
      work.written_bytes =
          irc_size_add(s, work.written_bytes, code->parameters.items[i].written ? bytes : 0);
    }
  }
  free(live);
  launch->flops = (double)irc_size_high(s, work.flops);
  launch->bytes = (double)irc_size_high(s, work.bytes);
  launch->written_bytes = (double)irc_size_high(s, work.written_bytes);
  return work;
}

static void note_fates(irc_plan *plan, const irc_function *function, irc_table *fates) {
  for (irc_value v = 0; v < function->instructions.count; v++) {
    const irc_instruction *instruction = irc_at(function, v);
    for (int i = 0; i < irc_body_count(instruction); i++) {
      note_fates(plan, irc_nth_body(plan->module, instruction, i), fates);
    }
    // A concatenation has no launch when its parts are computed in their places.
    bool is_view = irc_op_is(instruction->op, IRC_TRAIT_VIEW | IRC_TRAIT_DECODES) ||
                   instruction->op == IRC_OP_CONCAT;
    if (!is_view && !irc_op_is(instruction->op, IRC_TRAIT_CONSTANT | IRC_TRAIT_NO_RESULT)) {
      continue;
    }
    if (irc_table_find(&fates[1], &instruction->origin, sizeof(irc_origin)) >= 0) {
      continue;
    }
    irc_table_put(&fates[1], &instruction->origin, sizeof(irc_origin), 0);
    irc_origin_sources(plan->module, instruction->origin, &plan->sources);
    for (int i = 0; i < plan->sources.count; i++) {
      // A check runs on the host, outside every timing, and a store only says where a value lies.
      // They are neither launched nor elided.
      irc_table *table = irc_op_is(instruction->op, IRC_TRAIT_NO_RESULT) ? &plan->launched : fates;
      irc_table_put(table, &plan->sources.items[i].id, sizeof(int),
                    is_view ? IRC_FATE_VIEW : IRC_FATE_FOLDED);
    }
  }
}

// Adds the sources of the function and of all that it calls.
static void collect_sources(irc_module *module, int position, bool *visited, irc_table *ids) {
  const irc_function *function = module->functions.items[position];
  irc_origin_list sources = {0};
  visited[position] = true;
  for (irc_value v = 0; v < function->instructions.count; v++) {
    const irc_instruction *instruction = irc_at(function, v);
    irc_origin_sources(module, instruction->origin, &sources);
    for (int i = 0; i < sources.count; i++) {
      irc_table_put(ids, &sources.items[i].id, sizeof(int), 0);
    }
    for (int i = 0; i < irc_body_count(instruction); i++) {
      if (!visited[irc_body_position(instruction, i)]) {
        collect_sources(module, irc_body_position(instruction, i), visited, ids);
      }
    }
  }
  free(sources.items);
}

irc_table *irc_find_entry_sources(irc_module *module) {
  int count = irc_entry_count(module);
  irc_table *ids = IRC_NEW(irc_table, count);
  for (int entry = 0; count > 1 && entry < count; entry++) {
    bool *visited = IRC_NEW(bool, module->functions.count);
    collect_sources(module, irc_entry_position(module, entry), visited, &ids[entry]);
    free(visited);
  }
  return ids;
}

void irc_label_elided(irc_plan *plan, const irc_table *own) {
  irc_table tables[2] = {0}; // each source's fate, and the origins already seen
  note_fates(plan, plan->function, tables);
  irc_origin_all_sources(plan->module, &plan->sources);
  for (int i = 0; i < plan->sources.count; i++) {
    const irc_origin_entry *entry = &plan->sources.items[i];
    bool is_structure = strcmp(entry->op, irc_op_name(IRC_OP_CALL)) == 0 ||
                        strcmp(entry->op, irc_op_name(IRC_OP_REPEAT)) == 0 ||
                        strcmp(entry->op, irc_op_name(IRC_OP_PARAM)) == 0;
    bool is_own =
        irc_entry_count(plan->module) == 1 || irc_table_find(own, &entry->id, sizeof(int)) >= 0;
    if (is_own && !is_structure && irc_table_find(&plan->launched, &entry->id, sizeof(int)) < 0) {
      int fate = irc_table_find(&tables[0], &entry->id, sizeof(int));
      irc_elided elided = {copy_source(plan, entry->source), fate < 0 ? IRC_FATE_DEAD : fate};
      IRC_PUSH(plan->entry->elided, elided);
    }
  }
  irc_table_free(&tables[0]);
  irc_table_free(&tables[1]);
}
