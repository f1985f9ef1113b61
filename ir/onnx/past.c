// A decoder's past as state.
#include "ir/onnx/past.h"

#include "ir/size.h"

#include <string.h>

typedef struct {
  const char *name, *present;
  irc_type type; // as the model sees it
  int axis;      // the one that varies, or -1
  int state;
  irc_value cache, value; // the state as it is read, and the part of it that is the past
} past;

struct irc_onnx_pasts {
  past *items;
  int count;
  int64_t length; // the dimension that only they have, or 0
  int64_t room;   // the most that one run adds to it

  // An input such as a mask may cover the past, and so tell its length. Otherwise a state does.
  const char *witness;
  irc_type witness_type; // as declared
  int witness_axis;
  irc_value witness_param;
  int counter;           // that state, or -1
  irc_value next_length; // where a branch has decided it
  bool is_counted;
};

static const char *find_present(irc_onnx_importer *importer, const char *name) {
  static const char *const spellings[][2] = {{"past_key_values", "present"}, {"past", "present"}};
  for (int i = 0; i < IRC_COUNT(spellings); i++) {
    size_t length = strlen(spellings[i][0]);
    if (strncmp(name, spellings[i][0], length) == 0) {
      const char *present =
          irc_arena_format(&importer->arena, "%s%s", spellings[i][1], name + length);
      if (irc_onnx_find_port(importer->model->graph->outputs, present) != NULL) {
        return present;
      }
    }
  }
  return NULL;
}

static bool is_given(const irc_onnx_model_input *inputs, int count, int64_t size) {
  for (const irc_onnx_model_input *input = inputs; input < inputs + count; input++) {
    for (int axis = 0; !input->is_kept && axis < input->type.rank; axis++) {
      if (input->type.dims[axis] == size) {
        return true;
      }
    }
  }
  return false;
}

static void find_axis(irc_onnx_importer *importer, past *p, const irc_onnx_model_input *inputs,
                      int count) {
  irc_onnx_pasts *pasts = importer->pasts;
  const irc_sizes *sizes = importer->module->sizes;
  for (int axis = 0; axis < p->type.rank; axis++) {
    int64_t size = p->type.dims[axis];
    if (!irc_varies(size)) {
      continue;
    }
    bool grows = !is_given(inputs, count, size);
    if (p->axis >= 0 || !irc_size_is_dim(sizes, size) ||
        (grows && pasts->length != 0 && pasts->length != size)) {
      irc_onnx_fail(importer,
                    "--keep-past needs the pasts to vary only in one length, but '%s' is %s",
                    p->name, irc_type_name_in(sizes, &p->type).text);
    }
    p->axis = axis;
    pasts->length = grows ? size : pasts->length;
  }
}

static bool covers_past(irc_sizes *sizes, int64_t size, int64_t length) {
  irc_size_term terms[IRC_MOST_SIZE_TERMS];
  for (int i = irc_varies(size) ? irc_size_terms(sizes, size, terms) : 0; i-- > 0;) {
    if (terms[i].product == length && terms[i].factor == 1) {
      return true;
    }
  }
  return false;
}

// The axis gets a dimension of its own, since a caller's shapes must not hang on a state.
static void find_witness(irc_onnx_importer *importer, irc_onnx_model_input *input,
                         irc_value param) {
  irc_onnx_pasts *pasts = importer->pasts;
  irc_module *module = importer->module;
  for (int axis = 0; pasts->witness == NULL && axis < input->type.rank; axis++) {
    int64_t *size = &input->type.dims[axis];
    if (covers_past(module->sizes, *size, pasts->length)) {
      pasts->witness = input->name;
      pasts->witness_type = input->type;
      pasts->witness_axis = axis;
      pasts->witness_param = param;
      const char *name = irc_arena_format(&module->arena, "%s_%d", input->name, axis);
      if (irc_onnx_find_dim(module, name) != NULL) {
        irc_onnx_fail(importer, "--keep-past needs the name '%s' for a dimension", name);
      }
      *size = irc_size_dim(module->sizes, name, irc_size_low(module->sizes, *size),
                           irc_size_high(module->sizes, *size));
      IRC_PUSH(module->dims, (irc_dim){name, *size});
    }
  }
}

static bool is_named_for_tokens(const char *name) {
  return strcmp(name, "input_ids") == 0 || strcmp(name, "decoder_input_ids") == 0 ||
         strcmp(name, "inputs_embeds") == 0;
}

void irc_onnx_choose_pasts(irc_onnx_importer *importer, irc_onnx_model_input *inputs, int count) {
  irc_onnx_pasts *pasts = importer->pasts = IRC_ARENA_NEW(&importer->arena, irc_onnx_pasts, 1);
  *pasts = (irc_onnx_pasts){IRC_ARENA_NEW(&importer->arena, past, count), .counter = -1,
                            .next_length = IRC_NO_VALUE};
  for (irc_onnx_model_input *input = inputs; input < inputs + count; input++) {
    const char *present = find_present(importer, input->name);
    input->is_kept = present != NULL;
    if (input->is_kept) {
      pasts->items[pasts->count++] = (past){input->name, present, input->type, -1};
    } else if (input->type.rank > 1 && (pasts->room == 0 || is_named_for_tokens(input->name))) {
      // The tokens come first if no name tells them, and their batch comes before them.
      pasts->room = irc_size_bound(input->type.dims[1]);
    }
  }
  if (pasts->count == 0) {
    irc_onnx_fail(importer, "--keep-past found no input 'past...' with an output 'present...'");
  }
  for (int i = 0; i < pasts->count; i++) {
    find_axis(importer, &pasts->items[i], inputs, count);
  }
  if (pasts->length == 0) {
    irc_onnx_fail(importer,
                  "--keep-past needs a range for the length of '%s', as in --dim NAME=0..2048",
                  pasts->items[0].name);
  }
  for (int i = 0, param = 0; i < count; i++) {
    if (!inputs[i].is_kept) {
      find_witness(importer, &inputs[i], param++);
    }
  }
}

static void bind(irc_onnx_importer *importer, const irc_onnx_scope *scope, const char *name,
                 irc_value value) {
  irc_onnx_check(importer);
  irc_onnx_bind(importer, scope, name, (irc_onnx_value){IRC_ONNX_TENSOR, value});
}

static void set_length(irc_onnx_importer *importer, const irc_onnx_scope *scope) {
  irc_onnx_pasts *pasts = importer->pasts;
  irc_builder *b = &importer->draft;
  irc_sizes *sizes = importer->module->sizes;
  if (pasts->witness == NULL) {
    pasts->counter = irc_add_state(importer->module, irc_size_name(sizes, pasts->length).text,
                                   &(irc_type){IRC_I64});
    irc_set_dim(b, pasts->length, irc_read_state(b, pasts->counter));
    return;
  }
  const irc_type *declared = &pasts->witness_type;
  int64_t rest = irc_size_sub(sizes, declared->dims[pasts->witness_axis], pasts->length);
  int64_t whole = irc_type_of(b, pasts->witness_param)->dims[pasts->witness_axis];
  irc_set_dim(b, pasts->length, irc_size_value(b, irc_size_sub(sizes, whole, rest)));
  bind(importer, scope, pasts->witness,
       irc_reshape(b, pasts->witness_param, declared->dims, declared->rank));
}

void irc_onnx_bind_pasts(irc_onnx_importer *importer, const irc_onnx_scope *scope) {
  irc_onnx_pasts *pasts = importer->pasts;
  irc_builder *b = &importer->draft;
  set_length(importer, scope);
  for (past *p = pasts->items; p < pasts->items + pasts->count; p++) {
    irc_type whole = p->type;
    int64_t length = p->axis >= 0 ? p->type.dims[p->axis] : 0;
    if (p->axis >= 0) {
      whole.dims[p->axis] = irc_size_bound(length) + (length == pasts->length ? pasts->room : 0);
    }
    irc_type_check(&whole, importer->diag);
    irc_onnx_check(importer);
    p->state = irc_add_state(importer->module, p->name, &whole);
    p->cache = irc_read_state(b, p->state);
    p->value = p->axis >= 0 ? irc_slice_axis(b, p->cache, p->axis, 0, length, 1) : p->cache;
    bind(importer, scope, p->name, p->value);
  }
}

// Whether the cache has room for a value of this type, from `start` on.
static bool fits(irc_onnx_importer *importer, const past *p, const irc_type *type, int64_t start) {
  irc_sizes *sizes = importer->module->sizes;
  const irc_type *whole = irc_type_of(&importer->draft, p->cache);
  bool same = type->dtype == whole->dtype && type->rank == whole->rank && p->axis >= 0;
  for (int axis = 0; same && axis < type->rank; axis++) {
    same = axis == p->axis ? irc_size_at_most(sizes, irc_size_add(sizes, start, type->dims[axis]),
                                              whole->dims[axis])
                           : type->dims[axis] == whole->dims[axis];
  }
  return same;
}

irc_value irc_onnx_append(irc_onnx_importer *importer, irc_value first, irc_value second,
                          int axis) {
  irc_builder *b = &importer->draft;
  irc_sizes *sizes = importer->module->sizes;
  for (int i = 0; importer->pasts != NULL && i < importer->pasts->count; i++) {
    const past *p = &importer->pasts->items[i];
    if (p->value == first && p->axis == axis &&
        fits(importer, p, irc_type_of(b, second), p->type.dims[axis])) {
      int64_t start = p->type.dims[axis];
      irc_value cache = irc_update_slice(b, p->cache, second, irc_size_value(b, start), axis);
      irc_set_name(b, cache, p->present);
      return irc_slice_axis(b, cache, axis, 0,
                            irc_size_add(sizes, start, irc_type_of(b, second)->dims[axis]), 1);
    }
  }
  return IRC_NO_VALUE;
}

static const past *find_past(const irc_onnx_importer *importer, const char *present) {
  for (int i = 0; importer->pasts != NULL && i < importer->pasts->count; i++) {
    if (strcmp(importer->pasts->items[i].present, present) == 0) {
      return &importer->pasts->items[i];
    }
  }
  return NULL;
}

// What the present is the first part of, if that is an update of the cache.
static irc_value updated_cache(const irc_function *draft, const past *p, irc_value present) {
  const irc_instruction *slice = irc_at(draft, present);
  if (slice->op != IRC_OP_SLICE || irc_operand(draft, slice, 0)->op != IRC_OP_UPDATE_SLICE ||
      irc_operand(draft, slice, 0)->operands[0] != p->cache) {
    return IRC_NO_VALUE;
  }
  for (int axis = 0; axis < slice->type.rank; axis++) {
    if (irc_get_ints(slice, "starts").items[axis] != 0 ||
        irc_get_ints(slice, "steps").items[axis] != 1) {
      return IRC_NO_VALUE;
    }
  }
  return slice->operands[0];
}

// An empty present is how a merged decoder says that its past stays as it is.
static irc_value next_cache(irc_onnx_importer *importer, const past *p, irc_value present) {
  irc_builder *b = &importer->draft;
  const irc_type *type = irc_type_of(b, present);
  if (present == p->value || irc_type_count(type) == 0) {
    return p->cache;
  }
  if (irc_same_type(type, irc_type_of(b, p->cache))) {
    return present;
  }
  if (!fits(importer, p, type, 0)) {
    irc_onnx_fail(importer, "--keep-past cannot keep '%s', which is %s, in a cache of %s",
                  p->present, irc_type_name_in(b->module->sizes, type).text,
                  irc_type_name(irc_type_of(b, p->cache)).text);
  }
  irc_value updated = updated_cache(b->function, p, present);
  return updated != IRC_NO_VALUE
             ? updated
             : irc_update_slice(b, p->cache, present, irc_number(b, IRC_I64, 0), p->axis);
}

static bool sets_counter(const irc_onnx_pasts *pasts, const past *p) {
  return pasts->counter >= 0 && p->axis >= 0 && p->type.dims[p->axis] == pasts->length;
}

static irc_value length_of(irc_builder *b, const past *p, irc_value present) {
  const irc_type *type = irc_type_of(b, present);
  return irc_size_value(b, (irc_type_count(type) == 0 ? &p->type : type)->dims[p->axis]);
}

irc_value irc_onnx_branch_pasts(irc_onnx_node *n, irc_value *results) {
  irc_onnx_importer *importer = n->importer;
  const irc_proto_graph *graph = importer->model->graph;
  irc_value length = IRC_NO_VALUE;
  // Only outputs read what the last node gives.
  for (int i = 0; n->proto == &graph->nodes.items[graph->nodes.count - 1] && i < n->output_count;
       i++) {
    const past *p = find_past(importer, n->proto->outputs.items[i]);
    if (p != NULL) {
      irc_value cache = next_cache(importer, p, results[i]);
      length = length == IRC_NO_VALUE && sets_counter(importer->pasts, p)
                   ? length_of(n->b, p, results[i])
                   : length;
      results[i] = cache;
    }
  }
  return length;
}

void irc_onnx_set_past_length(irc_onnx_importer *importer, irc_value length) {
  importer->pasts->next_length = length;
}

bool irc_onnx_store_present(irc_onnx_importer *importer, const char *name, irc_value value) {
  const past *p = find_past(importer, name);
  if (p == NULL) {
    return false;
  }
  irc_onnx_pasts *pasts = importer->pasts;
  irc_builder *b = &importer->draft;
  irc_store_state(b, p->state, next_cache(importer, p, value));
  if (!pasts->is_counted && sets_counter(pasts, p)) {
    pasts->is_counted = true;
    irc_store_state(b, pasts->counter,
                    pasts->next_length != IRC_NO_VALUE ? pasts->next_length
                                                       : length_of(b, p, value));
  }
  return true;
}
