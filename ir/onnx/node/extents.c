// Extents that a node's inputs decide: as formulas in the sizes, by freezing a small input, or else
// as new dimensions, which each run sets.
#include "ir/onnx/node/node.h"

#include <ctype.h>
#include <string.h>

enum { LEAST_FURTHER_BOUND = 8, MOST_COMPUTED_DIMS = 4096, MOST_TRIALS = 256 };

bool irc_onnx_is_fixed(irc_onnx_node *n, irc_value x, irc_onnx_freezing freezing) {
  int depends = irc_onnx_dependence(n->importer, x);
  int allowed = n->importer->freezes_data           ? ~IRC_ONNX_ON_SIZES
                : freezing == IRC_ONNX_FREEZE       ? IRC_ONNX_ON_ARGUMENTS | IRC_ONNX_ON_MISSING
                : freezing == IRC_ONNX_FREEZE_GIVEN ? IRC_ONNX_ON_ARGUMENTS
                                                    : 0;
  return (depends & ~allowed) == 0;
}

static irc_scalar evaluated(irc_onnx_node *n, irc_value x, int index, irc_dtype to) {
  const irc_tensor *tensor = irc_onnx_evaluate(n->importer, x);
  irc_dtype dtype = tensor->type.dtype;
  return irc_scalar_cast(irc_scalar_load(dtype, tensor->data, index), dtype, to);
}

static irc_onnx_symbol symbol_at(irc_onnx_node *n, irc_value x, int index,
                                 irc_onnx_freezing freezing) {
  return irc_onnx_is_fixed(n, x, freezing) ? (irc_onnx_symbol){.from = x, .index = index}
                                           : irc_onnx_symbol_at(n->importer, x, index);
}

bool irc_onnx_find_number(irc_onnx_node *n, irc_value x, int index, irc_onnx_freezing freezing,
                          double *number) {
  irc_onnx_symbol symbol = symbol_at(n, x, index, freezing);
  if (symbol.divisor != 0) {
    irc_dtype dtype = dtype_of(n, x);
    *number = (double)symbol.size / (double)symbol.divisor;
    *number = dtype == IRC_F32 ? (float)*number : *number;
    return !irc_varies(symbol.size);
  }
  bool is_fixed = irc_onnx_is_fixed(n, symbol.from, freezing);
  *number = is_fixed ? evaluated(n, symbol.from, symbol.index, IRC_F64).f : 0;
  return is_fixed;
}

static int64_t literal(int64_t number) {
  return irc_size_literal(irc_max(number, IRC_ONNX_COMPUTED + 1));
}

int64_t irc_onnx_find_size(irc_onnx_node *n, irc_value x, int index, irc_onnx_freezing freezing) {
  irc_onnx_symbol symbol = symbol_at(n, x, index, freezing);
  if (symbol.divisor != 0) {
    return symbol.divisor == 1 ? symbol.size : IRC_ONNX_COMPUTED;
  }
  return irc_onnx_is_fixed(n, symbol.from, freezing)
             ? literal(evaluated(n, symbol.from, symbol.index, IRC_I64).i)
             : IRC_ONNX_COMPUTED;
}

irc_ints irc_onnx_size_list(irc_onnx_node *n, int position, irc_onnx_freezing freezing) {
  irc_value x = input(n, position);
  REQUIRE(n, !irc_type_varies(type_of(n, x)), "the length of '%s' varies: it is %s",
          n->proto->inputs.items[position], type_text(n, x).text);
  int64_t count = irc_type_count(type_of(n, x));
  int64_t *items = irc_onnx_allocate(n, count, sizeof *items);
  for (int i = 0; i < count; i++) {
    items[i] = irc_onnx_find_size(n, x, i, freezing);
  }
  return (irc_ints){items, (int)count};
}

irc_ints irc_onnx_required_sizes(irc_onnx_node *n, const char *name, int position, int since,
                                 irc_onnx_freezing freezing) {
  if (n->opset >= since && has_input(n, position) && irc_onnx_attribute(n, name) == NULL) {
    return irc_onnx_size_list(n, position, freezing);
  }
  irc_ints list = irc_onnx_required_list(n, name, position, since);
  int64_t *items = irc_onnx_allocate(n, list.count, sizeof *items);
  for (int i = 0; i < list.count; i++) {
    items[i] = literal(list.items[i]);
  }
  return (irc_ints){items, list.count};
}

irc_value irc_onnx_element(irc_onnx_node *n, irc_value x, int index) {
  return pick(n, irc_onnx_along(n, x, 0, 1), 0, index);
}

static bool is_free_name(irc_onnx_node *n, const char *name) {
  for (const char *c = name; *c != '\0'; c++) {
    if (!isalpha((unsigned char)*c) && *c != '_' && (c == name || !isdigit((unsigned char)*c))) {
      return false;
    }
  }
  return name[0] != '\0' && irc_onnx_find_dim(n->importer->module, name) == NULL;
}

// What the model calls that axis of its output, or else the operator and a count.
static const char *name_dimension(irc_onnx_node *n, int axis) {
  const irc_proto_port *port =
      n->scope->depth > 0 || n->output_count == 0
          ? NULL
          : irc_onnx_find_port(n->importer->model->graph->outputs, n->proto->outputs.items[0]);
  if (port != NULL && axis >= 0 && axis < port->dims.count &&
      is_free_name(n, port->dims.items[axis].name)) {
    return port->dims.items[axis].name;
  }
  const char *op = n->source->op;
  const char *name = op;
  int count = (int)irc_max(irc_table_find(&n->importer->name_counts, op, strlen(op)), 1);
  while (irc_onnx_find_dim(n->importer->module, name) != NULL) {
    name = irc_arena_format(&n->importer->arena, "%s_%d", op, ++count);
  }
  irc_table_put(&n->importer->name_counts, op, strlen(op), count);
  return name;
}

// Twice what the largest inputs would need, if it grew in step with them. Where their shapes are
// fixed, nothing tells how large they may be, so there is more.
static double room_wanted(const irc_onnx_importer *importer) {
  double growth = 0;
  for (irc_value value = 0; value < importer->draft.function->param_count; value++) {
    const irc_type *type = irc_type_of(&importer->draft, value);
    const irc_tensor *given = importer->facts.items[value].given;
    for (int axis = 0; axis < type->rank; axis++) {
      double highest = (double)irc_size_high(importer->module->sizes, type->dims[axis]);
      double tried = given != NULL ? (double)irc_max(given->type.dims[axis], 1) : highest;
      growth = irc_varies(type->dims[axis]) ? fmax(growth, highest / tried) : growth;
    }
  }
  return growth > 0 ? 2 * growth : 4;
}

// Bounds are 2 or 3 times a power of two, so that similar inputs find one program in the cache.
static int64_t with_room(const irc_onnx_importer *importer, int64_t needed, int64_t least) {
  double wanted = (double)needed * room_wanted(importer);
  int64_t bound = least;
  while ((double)bound < wanted && bound < IRC_ONNX_UNBOUNDED) {
    bound += (bound & (bound - 1)) == 0 ? bound / 2 : bound / 3;
  }
  return irc_min(bound, IRC_ONNX_UNBOUNDED - 1);
}

static int64_t find_bound(irc_onnx_node *n, const char *name, irc_value count) {
  irc_onnx_importer *importer = n->importer;
  if (importer->bounds_used == importer->bounds.count) {
    REQUIRE(
        n, importer->bounds.count < MOST_TRIALS,
        "more than %d extents depend on data and have no bound: give --dim %s=0..N and the like",
        MOST_TRIALS, name);
    // The bounds of one node's result multiply, so only the first is generous.
    int64_t least = n->bounds_found++ == 0 ? IRC_ONNX_LEAST_FOUND_BOUND : LEAST_FURTHER_BOUND;
    int64_t needed = irc_onnx_try(importer, name, count);
    IRC_PUSH(importer->bounds, with_room(importer, needed, least));
    irc_onnx_note(importer,
                  "dimension '%s' is computed by node '%.200s'. These inputs need %" PRId64
                  ", and it may reach %" PRId64 "; for another bound, use --dim %s=0..N",
                  name, n->source->name, needed, importer->bounds.items[importer->bounds_used],
                  name);
  }
  return importer->bounds.items[importer->bounds_used++];
}

static const irc_dim *find_option(const irc_read_options *options, const char *name) {
  for (int i = 0; i < options->dim_count; i++) {
    if (strcmp(options->dims[i].name, name) == 0) {
      return &options->dims[i];
    }
  }
  return NULL;
}

static int64_t declare(irc_onnx_node *n, irc_value count, int64_t highest, int axis) {
  irc_onnx_importer *importer = n->importer;
  irc_module *module = importer->module;
  REQUIRE(n, ++importer->computed_dims <= MOST_COMPUTED_DIMS, "more than %d extents depend on data",
          MOST_COMPUTED_DIMS);
  const char *name = irc_arena_string(&module->arena, name_dimension(n, axis));
  const irc_dim *option = find_option(importer->options, name);
  int64_t lowest = option != NULL && option->high > option->value ? option->value : 0;
  if (option != NULL) {
    highest = irc_min(irc_max(irc_max(option->value, option->high), 1), IRC_ONNX_UNBOUNDED);
  } else if (highest == IRC_ONNX_UNBOUNDED && count != IRC_NO_VALUE) {
    highest = find_bound(n, name, count);
  }
  int64_t dim = irc_size_dim(module->sizes, name, irc_min(lowest, highest - 1), highest);
  IRC_PUSH(module->dims, (irc_dim){name, dim});
  return dim;
}

int64_t irc_onnx_new_dim(irc_onnx_node *n, int64_t highest, int axis) {
  return declare(n, IRC_NO_VALUE, irc_max(irc_size_high(sizes_of(n), highest), 1), axis);
}

int64_t irc_onnx_new_extent(irc_onnx_node *n, irc_value count, int64_t highest, int axis) {
  highest = irc_size_high(sizes_of(n), highest);
  if (highest <= 0 || irc_onnx_is_fixed(n, count, IRC_ONNX_FREEZE_NOTHING)) {
    return highest <= 0 ? 0 : literal(evaluated(n, count, 0, IRC_I64).i);
  }
  int64_t dim = declare(n, count, highest, axis);
  irc_set_dim(n->b, dim, irc_reshape(n->b, count, NULL, 0));
  return dim;
}

// A dimension is set only in the runs that enter the scope in which it was made.
const int64_t *irc_onnx_recall(irc_onnx_node *n, irc_value x, int index) {
  for (const irc_onnx_scope *scope = n->scope; scope != NULL; scope = scope->outer) {
    const int key[] = {scope->id, x, index};
    int number = irc_table_find(&n->importer->memory_numbers, key, sizeof key);
    if (number >= 0) {
      return &n->importer->memories.items[number];
    }
  }
  return NULL;
}

int64_t irc_onnx_remember(irc_onnx_node *n, irc_value x, int index, int64_t result) {
  const int key[] = {n->scope->id, x, index};
  irc_table_put(&n->importer->memory_numbers, key, sizeof key, n->importer->memories.count);
  IRC_PUSH(n->importer->memories, result);
  return result;
}

int64_t irc_onnx_extent_from(irc_onnx_node *n, irc_value x, int index, int64_t highest, int axis) {
  irc_onnx_dependence(n->importer, x);
  irc_onnx_symbol symbol = irc_onnx_symbol_at(n->importer, x, index);
  symbol = symbol.divisor == 0 ? symbol : (irc_onnx_symbol){.from = x, .index = index};
  const int64_t *known = irc_onnx_recall(n, symbol.from, symbol.index);
  if (known != NULL) {
    return *known;
  }
  irc_value count = cast(n, irc_onnx_element(n, symbol.from, symbol.index), IRC_I64);
  return irc_onnx_remember(
      n, symbol.from, symbol.index,
      irc_onnx_new_extent(n, with_number(n, IRC_OP_MAX, count, 0), highest, axis));
}

irc_ints irc_onnx_shape_input(irc_onnx_node *n, int position, irc_onnx_freezing freezing) {
  irc_ints list = irc_onnx_size_list(n, position, freezing);
  REQUIRE(n, list.count <= IRC_MAX_RANK, "the shape has more than %d axes", IRC_MAX_RANK);
  int64_t *shape = irc_onnx_allocate(n, list.count, sizeof *shape);
  for (int i = 0; i < list.count; i++) {
    shape[i] = list.items[i] != IRC_ONNX_COMPUTED
                   ? list.items[i]
                   : irc_onnx_extent_from(n, input(n, position), i, IRC_ONNX_UNBOUNDED, i);
  }
  return (irc_ints){shape, list.count};
}
