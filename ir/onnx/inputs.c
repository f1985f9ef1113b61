// A model's inputs: binding their symbolic dimensions, and making main's parameters.
#include "ir/onnx/past.h"

#include <inttypes.h>
#include <string.h>

enum { UNBOUND = -1, MOST_DIMS = 4096 };

typedef struct {
  const char *name;
  irc_type type;                       // a symbolic extent is UNBOUND
  const char *dim_names[IRC_MAX_RANK]; // NULL for a fixed extent
  bool rank_unknown;
  int packed;
  const irc_tensor *given;
} model_input;

typedef struct {
  irc_onnx_importer *importer;
  model_input *inputs;
  int count;
} input_list;

static irc_dim *find_dim(const irc_module *module, const char *name, size_t length) {
  for (int i = 0; i < module->dims.count; i++) {
    irc_dim *dim = &module->dims.items[i];
    if (strncmp(dim->name, name, length) == 0 && dim->name[length] == '\0') {
      return dim;
    }
  }
  return NULL;
}

irc_dim *irc_onnx_find_dim(const irc_module *module, const char *name) {
  return find_dim(module, name, strlen(name));
}

static const char *declare_dim(irc_onnx_importer *importer, const char *name) {
  irc_module *module = importer->module;
  if (irc_onnx_find_dim(module, name) == NULL) {
    if (module->dims.count == MOST_DIMS) {
      irc_onnx_fail(importer, "the model has more than %d symbolic dimensions", MOST_DIMS);
    }
    IRC_PUSH(module->dims, (irc_dim){irc_arena_string(&module->arena, name), UNBOUND});
  }
  return name;
}

static void read_shape(irc_onnx_importer *importer, const irc_proto_port *port,
                       model_input *input) {
  if (port->dims.count > IRC_MAX_RANK) {
    irc_onnx_fail(importer, "input '%s' has more than %d axes", input->name, IRC_MAX_RANK);
  }
  input->type.rank = port->dims.count;
  for (int axis = 0; axis < input->type.rank; axis++) {
    const irc_proto_dim *dim = &port->dims.items[axis];
    if (dim->extent >= 0) {
      input->type.dims[axis] = irc_size_literal(dim->extent);
      continue;
    }
    // Some exporters write "?" for every unknown extent, equal or not.
    bool named = dim->name[0] != '\0' && strcmp(dim->name, "?") != 0;
    input->type.dims[axis] = UNBOUND;
    input->dim_names[axis] = declare_dim(
        importer,
        named ? dim->name : irc_arena_format(&importer->arena, "%s_%d", input->name, axis));
  }
}

static void read_declaration(irc_onnx_importer *importer, const irc_proto_port *port,
                             model_input *input) {
  if (port->kind != IRC_PORT_TENSOR) {
    const char *kind = port->kind == IRC_PORT_UNTYPED    ? "untyped"
                       : port->kind == IRC_PORT_SEQUENCE ? "a sequence"
                                                         : "not a plain tensor";
    irc_onnx_fail(importer, "input '%s' is %s, which is not supported", input->name, kind);
  }
  input->packed = irc_narrow_type_from_onnx(port->element_type, &input->type.dtype);
  if (input->packed == 0 &&
      !irc_dtype_from_onnx(port->element_type, &input->type.dtype, importer->diag)) {
    irc_diag_prefix(importer->diag, "input '%.400s': ", input->name);
    irc_onnx_check(importer);
  }
  if (port->has_shape) {
    read_shape(importer, port, input);
  } else if (input->given != NULL) {
    input->type.rank = input->given->type.rank;
    memcpy(input->type.dims, input->given->type.dims, sizeof input->type.dims);
  } else {
    input->rank_unknown = true;
  }
}

// What a model declares of its inner values is often stale, so the given tensor has the last word.
static void read_inner(irc_onnx_importer *importer, const irc_proto_port *port,
                       model_input *input) {
  const irc_type *given = &input->given->type;
  if (port->has_shape && port->dims.count == given->rank) {
    read_shape(importer, port, input);
  }
  input->type = *given;
  irc_dtype_from_onnx(port->element_type, &input->type.dtype, &(irc_diag){0});
}

// A `position` of -1 matches by name only.
static const irc_tensor *find_given(const irc_read_options *options, const char *name,
                                    int position) {
  const irc_tensor *found = NULL;
  for (int i = 0; i < options->input_count; i++) {
    const irc_given_input *given = &options->inputs[i];
    if (given->name != NULL && strcmp(given->name, name) == 0) {
      return &given->tensor;
    }
    if (given->name == NULL && position >= 0 && given->position == position) {
      found = &given->tensor;
    }
  }
  return found;
}

// An input that has an initializer is a constant, unless the user gives it by name. Then it comes
// after the others, so that their positions hold.
static input_list list_inputs(irc_onnx_importer *importer) {
  const irc_proto_graph *graph = importer->model->graph;
  input_list list = {importer, IRC_ARENA_NEW(&importer->arena, model_input, graph->inputs.count)};
  int *positions = IRC_ARENA_NEW(&importer->arena, int, graph->inputs.count);
  int required = irc_onnx_sort_inputs(graph, positions);
  int placed = 0;
  for (int i = 0; i < importer->options->input_count; i++) {
    const irc_given_input *given = &importer->options->inputs[i];
    placed = given->name == NULL ? (int)irc_max(placed, given->position + 1) : placed;
  }
  for (int i = 0; i < graph->inputs.count; i++) {
    const irc_proto_port *port = &graph->inputs.items[positions[i]];
    const irc_tensor *given = find_given(importer->options, port->name, i < required ? i : -1);
    if (given != NULL || (i < required && (!port->is_cut_off || i < placed))) {
      list.inputs[list.count] = (model_input){port->name, .given = given};
      (port->is_inner ? read_inner : read_declaration)(importer, port, &list.inputs[list.count++]);
    }
  }
  return list;
}

_Noreturn static void fail_unknown_dim(irc_onnx_importer *importer, const char *name) {
  const irc_module *module = importer->module;
  irc_suggestion suggestion = {name};
  irc_text *text = irc_onnx_add_problem(importer);
  irc_text_format(text, "the model has no dimension '%s'", name);
  for (int i = 0; i < module->dims.count; i++) {
    irc_suggest(&suggestion, module->dims.items[i].name);
  }
  if (suggestion.best != NULL) {
    irc_text_format(text, "; did you mean '%s'?", suggestion.best);
  } else if (module->dims.count == 0) {
    irc_text_add(text, ": its shapes are fixed");
  }
  for (int i = 0; suggestion.best == NULL && i < module->dims.count; i++) {
    irc_text_format(text, "%s'%s'", i == 0 ? ": it has " : ", ", module->dims.items[i].name);
  }
  irc_onnx_fail(importer, "%s", text->data);
}

// Also by an input that a cut has left out.
static bool is_declared(const irc_proto_graph *graph, const char *name) {
  for (int i = 0; i < graph->inputs.count; i++) {
    const irc_proto_port *port = &graph->inputs.items[i];
    for (int axis = 0; port->is_cut_off && axis < port->dims.count; axis++) {
      if (strcmp(port->dims.items[axis].name, name) == 0) {
        return true;
      }
    }
  }
  return false;
}

static void bind_options(irc_onnx_importer *importer) {
  const irc_read_options *options = importer->options;
  for (int i = 0; options->batch != 0 && i < importer->module->dims.count; i++) {
    irc_dim *dim = &importer->module->dims.items[i];
    dim->value = irc_is_batch_name(dim->name) ? options->batch : dim->value;
  }
  for (int i = 0; i < options->dim_count; i++) {
    irc_dim option = options->dims[i];
    irc_dim *dim = irc_onnx_find_dim(importer->module, option.name);
    if (dim != NULL) {
      dim->value = option.high > option.value
                       ? irc_size_dim(importer->module->sizes, dim->name, option.value, option.high)
                       : irc_size_literal(option.value);
    }
  }
}

void irc_onnx_check_dims(irc_onnx_importer *importer) {
  for (int i = 0; i < importer->options->dim_count; i++) {
    const char *name = importer->options->dims[i].name;
    if (irc_onnx_find_dim(importer->module, name) == NULL &&
        !is_declared(importer->model->graph, name)) {
      fail_unknown_dim(importer, name);
    }
  }
}

_Noreturn static void fail_wrong_shape(irc_onnx_importer *importer, const model_input *input) {
  irc_text *text = irc_onnx_add_problem(importer);
  irc_text_format(text, "input '%s' is %s[", input->name, irc_dtype_name(input->type.dtype));
  for (int axis = 0; axis < input->type.rank; axis++) {
    const char *name = input->dim_names[axis];
    int64_t extent =
        name ? irc_onnx_find_dim(importer->module, name)->value : input->type.dims[axis];
    irc_text_format(text, "%s%s", axis > 0 ? ", " : "", name != NULL ? name : "");
    const irc_sizes *sizes = importer->module->sizes;
    if (extent != UNBOUND) {
      irc_text_format(text, "%s%" PRId64, name != NULL ? "=" : "", irc_size_low(sizes, extent));
    }
    if (irc_varies(extent)) {
      irc_text_format(text, "..%" PRId64, irc_size_high(sizes, extent));
    }
  }
  irc_onnx_fail(importer, "%s], but the one given is %s", text->data,
                irc_type_name(&input->given->type).text);
}

static bool is_formula(const char *name) {
  return strpbrk(name, "+*") != NULL || strstr(name, " - ") != NULL;
}

static void bind_given(irc_onnx_importer *importer, const model_input *input, bool formulas) {
  for (int axis = 0; axis < irc_min(input->type.rank, input->given->type.rank); axis++) {
    const char *name = input->dim_names[axis];
    irc_dim *dim = name != NULL ? irc_onnx_find_dim(importer->module, name) : NULL;
    if (dim != NULL && dim->value == UNBOUND && (formulas || !is_formula(name))) {
      dim->value = input->given->type.dims[axis];
    }
  }
}

// Exporters give one name to axes that differ, so a given input need only agree with the flags.
static void check_given(irc_onnx_importer *importer, const model_input *input) {
  const irc_type *given = &input->given->type;
  bool fits = given->rank == input->type.rank;
  for (int axis = 0; fits && axis < given->rank; axis++) {
    const char *name = input->dim_names[axis];
    int64_t extent =
        name != NULL ? irc_onnx_find_dim(importer->module, name)->value : input->type.dims[axis];
    fits =
        extent == UNBOUND || (given->dims[axis] >= irc_size_low(importer->module->sizes, extent) &&
                              given->dims[axis] <= irc_size_high(importer->module->sizes, extent));
  }
  if (!fits) {
    bind_given(importer, input, true);
    fail_wrong_shape(importer, input);
  }
}

// Reads a number, or a bound dimension, and the spaces round it.
static bool read_factor(const irc_module *module, const char **text, int64_t *value) {
  const char *start = *text + strspn(*text, " ");
  size_t length = strcspn(start, " +-*");
  *text = start + length + strspn(start + length, " ");
  if (length > 0 && length < 10 && strspn(start, "0123456789") == length) {
    *value = strtoll(start, NULL, 10);
    return true;
  }
  const irc_dim *dim = find_dim(module, start, length);
  *value = dim != NULL ? dim->value : UNBOUND;
  return *value != UNBOUND;
}

// Exporters name some dimensions by a sum of products of others, such as "past + 2*steps".
static int64_t derived_extent(const irc_module *module, const char *text) {
  int64_t sum = 0;
  int64_t product = 1;
  for (;; text++) {
    int64_t factor = 0;
    if (!read_factor(module, &text, &factor)) {
      return UNBOUND;
    }
    product = irc_size_mul(module->sizes, product, factor);
    if (*text == '*') {
      continue;
    }
    sum = irc_size_add(module->sizes, sum, product);
    if (strchr("+-", *text) == NULL) {
      return UNBOUND;
    }
    if (*text == '\0') {
      return irc_size_high(module->sizes, sum) >= 0 ? sum : UNBOUND;
    }
    product = *text == '-' ? -1 : 1;
  }
}

static void derive_dims(irc_module *module) {
  for (int i = 0; i < module->dims.count; i++) {
    irc_dim *dim = &module->dims.items[i];
    dim->value = dim->value == UNBOUND ? derived_extent(module, dim->name) : dim->value;
  }
}

static bool leads_an_input(const input_list *list, const irc_dim *dim) {
  for (int i = 0; i < list->count; i++) {
    const char *name = list->inputs[i].dim_names[0];
    if (name != NULL && strcmp(name, dim->name) == 0) {
      return true;
    }
  }
  return false;
}

// With no dimension named for it, the batch is the one that is left, if that is a first axis.
static void bind_batch_by_place(const input_list *list) {
  irc_module *module = list->importer->module;
  irc_dim *left = NULL;
  for (int i = 0; i < module->dims.count; i++) {
    irc_dim *dim = &module->dims.items[i];
    bool open = dim->value == UNBOUND && !is_formula(dim->name);
    if (irc_is_batch_name(dim->name) || (open && left != NULL)) {
      return;
    }
    left = open ? dim : left;
  }
  if (left != NULL && leads_an_input(list, left)) {
    left->value = list->importer->options->batch;
  }
}

static void list_unbound(const input_list *list) {
  irc_onnx_importer *importer = list->importer;
  irc_module *module = importer->module;
  irc_text flags = {0};
  int count = 0;
  for (int i = 0; i < module->dims.count; i++) {
    irc_dim *dim = &module->dims.items[i];
    if (dim->value == UNBOUND) {
      const char *quote = irc_onnx_quote_for(dim->name);
      irc_text_format(&flags, " --dim %s%s=N%s", quote, dim->name, quote);
      count++;
    }
  }
  if (count > 0) {
    irc_text_format(irc_onnx_add_problem(importer), "%s no value: use%s, or give the inputs",
                    count > 1 ? "dimensions have" : "a dimension has", flags.data);
  }
  irc_text_free(&flags);
  for (int i = 0; i < list->count; i++) {
    const char *name = list->inputs[i].name;
    if (list->inputs[i].rank_unknown) {
      irc_text_format(irc_onnx_add_problem(importer),
                      "input '%s' has no declared shape: use --input %s=FILE", name, name);
    }
  }
}

static irc_type bound_type(const irc_module *module, const model_input *input) {
  irc_type type = input->type;
  for (int axis = 0; axis < type.rank; axis++) {
    const char *name = input->dim_names[axis];
    int64_t *extent = &type.dims[axis];
    *extent = name != NULL ? irc_onnx_find_dim(module, name)->value : *extent;
    if (input->given != NULL && !irc_varies(*extent)) {
      *extent = input->given->type.dims[axis];
    }
  }
  return type;
}

static void make_parameters(const input_list *list, const irc_onnx_scope *scope) {
  irc_onnx_importer *importer = list->importer;
  irc_onnx_model_input *inputs = IRC_ARENA_NEW(&importer->arena, irc_onnx_model_input, list->count);
  for (int i = 0; i < list->count; i++) {
    inputs[i] = (irc_onnx_model_input){list->inputs[i].name,
                                       bound_type(importer->module, &list->inputs[i])};
  }
  if (importer->options->keeps_past) {
    irc_onnx_choose_pasts(importer, inputs, list->count);
  }
  for (int i = 0; i < list->count; i++) {
    if (inputs[i].is_kept) {
      continue;
    }
    irc_value param = irc_param(&importer->draft, inputs[i].name, &inputs[i].type);
    if (irc_failed(importer->diag)) {
      irc_diag_prefix(importer->diag, "input '%.400s': ", inputs[i].name);
    }
    irc_onnx_check(importer);
    irc_onnx_record_sources(importer);
    importer->facts.items[param].given = list->inputs[i].given;
    irc_onnx_bind(importer, scope, inputs[i].name,
                  (irc_onnx_value){IRC_ONNX_TENSOR, param, list->inputs[i].packed});
  }
  if (importer->options->keeps_past) {
    irc_onnx_bind_pasts(importer, scope);
  }
}

void irc_onnx_import_inputs(irc_onnx_importer *importer, const irc_onnx_scope *scope) {
  input_list list = list_inputs(importer);
  bind_options(importer);
  for (int i = 0; i < list.count; i++) {
    if (list.inputs[i].given != NULL) {
      check_given(importer, &list.inputs[i]);
    }
  }
  // A formula is worked out if it can be, as it may vary.
  for (int formulas = 0; formulas < 2; formulas++) {
    for (int i = 0; i < list.count; i++) {
      if (list.inputs[i].given != NULL) {
        bind_given(importer, &list.inputs[i], formulas);
      }
    }
    derive_dims(importer->module);
  }
  if (importer->options->batch != 0) {
    bind_batch_by_place(&list);
    derive_dims(importer->module);
  }
  list_unbound(&list);
  if (importer->problems.size != 0) {
    const char *unbound = irc_arena_string(&importer->arena, importer->problems.data);
    importer->problems.size = 0;
    irc_onnx_check_dims(importer);
    irc_onnx_list_unsupported(importer);
    irc_text_add(irc_onnx_add_problem(importer), unbound);
    irc_onnx_fail(importer, "%s", importer->problems.data);
  }
  make_parameters(&list, scope);
}
