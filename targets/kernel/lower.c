// From a `kernel` instruction to kernels: finds the kind and the axes, and where the result goes.
#include "targets/kernel/lower.h"

#include "passes/lower/in_place.h"
#include "passes/support/shape.h"
#include "targets/kernel/lower_value.h"

#include <string.h>

typedef struct {
  irc_lowering l;
  irc_value computed;            // the result, or the update of `update`
  const irc_instruction *update; // the `update_slice` that is the result, or NULL
  irc_kernels *kernels;
  irc_sizes *sizes;
} splitter;

static void add_buffer(const irc_lowering *l, const irc_site *site) {
  irc_kernel *kernel = l->kernel;
  const irc_type *type = &irc_at(l->entry, site->whole)->type;
  int64_t size = irc_size_count(kernel->indices.sizes, type);
  irc_kernel_add_buffer(kernel, (irc_buffer){type->dtype, irc_type_count(type),
                                             .varying = irc_varies(size) ? size : 0});
}

// Starts a kernel with an axis for each of the type's, and returns the place that goes over them.
static irc_place begin_kernel(splitter *s, irc_kernel_kind kind, const irc_type *type,
                              const bool *reduced) {
  const irc_instruction *call = s->l.call;
  irc_kernel *kernel = s->l.kernel = irc_kernel_new(kind);
  kernel->indices.sizes = s->sizes;
  for (int i = 0; i < call->operand_count; i++) {
    add_buffer(&s->l, &s->l.sites[call->operands[i]]);
  }
  kernel->output = call->operand_count;
  add_buffer(&s->l, s->l.result);
  irc_place place = {IRC_NO_NODE};
  for (int d = 0; d < type->rank; d++) {
    place.at[d] = irc_lower_axis(kernel, type->dims[d], reduced && reduced[d]);
  }
  return place;
}

static void end_kernel(splitter *s, const irc_place *result_place) {
  irc_kernel *kernel = s->l.kernel;
  kernel->store = irc_place_offset(kernel, result_place, &s->l.call->type, s->l.result);
  // The accumulator may have gone unread, as when it only fed an empty tensor.
  if (kernel->kind != IRC_KERNEL_LINE && kernel->stages.count == 0) {
    kernel->kind = IRC_KERNEL_MAP;
    for (int axis = 0; axis < kernel->axis_count; axis++) {
      bool stored = irc_index_sum(&kernel->indices, kernel->store).axes & irc_axis_bit(axis);
      kernel->axes[axis] = stored ? kernel->axes[axis] : (irc_axis){1};
      kernel->axes[axis].reduced = false;
    }
  }
  if (kernel->kind == IRC_KERNEL_CONTRACTION && kernel->stages.count > 1) {
    kernel->kind = IRC_KERNEL_ROWS;
    kernel->lhs = kernel->rhs = IRC_NO_NODE;
  }
  kernel = irc_kernel_simplify(kernel);
  IRC_PUSH(*s->kernels, kernel);
  irc_table_free(&s->l.lowered);
}

// Where an element of the update goes in the result.
static irc_place place_update(splitter *s, irc_place place) {
  irc_kernel *kernel = s->l.kernel;
  int axis = (int)irc_get_int(s->update, "axis");
  int64_t extent = s->update->type.dims[axis];
  int64_t span = irc_at(s->l.body, s->computed)->type.dims[axis];
  int start = irc_lower_value(&s->l, s->update->operands[2], &(irc_place){IRC_NO_NODE});
  int position = irc_node_position(kernel, start, extent, span);
  irc_index shift =
      irc_index_node(&kernel->indices, position,
                     irc_size_add(s->sizes, irc_size_sub(s->sizes, extent, span), 1), 0);
  place.at[axis] = irc_index_add(&kernel->indices, place.at[axis], shift, 1);
  return place;
}

// The computed elements in row-major order are those of `type`.
static void finish_at(splitter *s, const irc_place *place, const irc_type *type) {
  irc_place result =
      irc_reshape_place(s->l.kernel, place, type, &irc_at(s->l.body, s->computed)->type);
  s->l.kernel->result = irc_lower_value(&s->l, s->computed, &result);
  result = s->update != NULL ? place_update(s, result) : result;
  end_kernel(s, &result);
}

// Copies a value into the result, from `start` along an axis.
static void lower_part(splitter *s, irc_value part, int axis, int64_t start) {
  const irc_type *type = &irc_at(s->l.body, part)->type;
  if (irc_type_count(type) > 0) {
    irc_place place = begin_kernel(s, IRC_KERNEL_MAP, type, NULL);
    s->l.kernel->result = irc_lower_value(&s->l, part, &place);
    place.at[axis] = irc_index_affine(&s->l.kernel->indices, place.at[axis], 1, start);
    end_kernel(s, &place);
  }
}

static irc_op scatter_combiner(const irc_instruction *scatter) {
  static const irc_op combiners[] = {IRC_OP_ADD, IRC_OP_MUL, IRC_OP_MIN, IRC_OP_MAX};
  for (int i = 0; i < IRC_COUNT(combiners); i++) {
    if (strcmp(irc_get_string(scatter, "reduction"), irc_op_name(combiners[i])) == 0) {
      return combiners[i];
    }
  }
  return IRC_OP_COPY;
}

static void lower_line(splitter *s, const irc_instruction *root) {
  int axis = (int)irc_get_int(root, "axis");
  bool scatters = root->op == IRC_OP_SCATTER;
  const irc_type *type = &irc_operand(s->l.body, root, scatters ? 1 : 0)->type;
  if (irc_type_count(type) == 0) {
    return;
  }
  bool reduced[IRC_MAX_RANK] = {0};
  reduced[axis] = true;
  irc_place place = begin_kernel(s, IRC_KERNEL_LINE, type, reduced);
  irc_line *line = &s->l.kernel->line;
  line->op = root->op;
  line->combiner = scatters ? scatter_combiner(root) : IRC_OP_COPY;
  line->descending = root->op == IRC_OP_ARG_SORT && irc_get_int(root, "descending");
  line->input = irc_lower_value(&s->l, root->operands[scatters ? 2 : 0], &place);
  line->position = scatters ? irc_lower_value(&s->l, root->operands[1], &place) : IRC_NO_NODE;
  line->extent = root->type.dims[axis];
  line->stride = s->l.result->strides[axis];
  place.at[axis] = 0;
  end_kernel(s, &place);
}

static void lower_rows(splitter *s, const irc_instruction *reduce) {
  const irc_type *elements = &irc_operand(s->l.body, reduce, 0)->type;
  irc_type rows = *elements;
  bool reduced[IRC_MAX_RANK] = {0};
  irc_ints axes = irc_get_ints(reduce, "axes");
  for (int i = 0; i < axes.count; i++) {
    reduced[axes.items[i]] = true;
    rows.dims[axes.items[i]] = 1;
  }
  s->l.rows_type = elements;
  s->l.rows_place = begin_kernel(s, IRC_KERNEL_ROWS, elements, reduced);
  bool each_element = irc_same_count(s->sizes, &irc_at(s->l.body, s->computed)->type, elements);
  irc_place place =
      irc_broadcast_place(&s->l.rows_place, elements, each_element ? elements : &rows);
  finish_at(s, &place, each_element ? elements : &rows);
}

// The reduction or contraction that decides the kernel's kind and axes, or NULL.
static const irc_instruction *find_anchor(const irc_function *body) {
  for (irc_value v = body->instructions.count - 1; v >= 0; v--) {
    const irc_instruction *instruction = irc_at(body, v);
    if (irc_op_is(instruction->op, IRC_TRAIT_REDUCTION | IRC_TRAIT_CONTRACTION) &&
        irc_combined_count(body, instruction) > 1) {
      return instruction;
    }
  }
  return NULL;
}

static void lower_computed(splitter *s) {
  const irc_type *computed = &irc_at(s->l.body, s->computed)->type;
  const irc_instruction *anchor = find_anchor(s->l.body);
  if (irc_type_count(computed) == 0) {
    return;
  }
  if (anchor && irc_op_is(anchor->op, IRC_TRAIT_REDUCTION)) {
    lower_rows(s, anchor);
    return;
  }
  irc_kernel_kind kind = IRC_KERNEL_MAP;
  if (anchor) {
    kind = anchor->op == IRC_OP_ATTENTION ? IRC_KERNEL_ATTENTION : IRC_KERNEL_CONTRACTION;
  }
  const irc_type *type = anchor ? &anchor->type : computed;
  irc_place place = begin_kernel(s, kind, type, NULL);
  finish_at(s, &place, type);
}

void irc_lower_kernels(const irc_module *module, const irc_function *entry, const irc_site *sites,
                       irc_value value, bool in_place, irc_kernels *kernels) {
  const irc_instruction *call = irc_at(entry, value);
  if (irc_type_count(&call->type) == 0) {
    return;
  }
  const irc_function *body = irc_body(module, call);
  splitter s = {{entry, call, body, sites, &sites[value]},
                body->outputs.items[0].value,
                .kernels = kernels,
                .sizes = module->sizes};
  const irc_instruction *root = irc_at(body, s.computed);
  if (irc_is_update(root->op) && !in_place) {
    lower_part(&s, root->operands[0], 0, 0);
  }
  if (root->op == IRC_OP_UPDATE_SLICE) {
    s.update = root;
    s.computed = root->operands[1];
  }
  if (root->op == IRC_OP_CONCAT) {
    int axis = (int)irc_get_int(root, "axis");
    int64_t start = 0;
    for (int i = 0; i < root->operand_count; i++) {
      if (!irc_part_is_in_place(module, entry, sites, value, i, start)) {
        lower_part(&s, root->operands[i], axis, start);
      }
      start = irc_size_add(s.sizes, start, irc_operand(body, root, i)->type.dims[axis]);
    }
  } else if (irc_op_is(root->op, IRC_TRAIT_SEQUENTIAL)) {
    lower_line(&s, root);
  } else {
    lower_computed(&s);
  }
}
