// A decoder-only transformer as IR: the parts that every architecture is made of.
#include "ir/gguf/import.h"

#include "ir/gguf/description.h"
#include "ir/gguf/formats.h"
#include "ir/origin.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

typedef struct {
  irc_value cosines, sines;
} rotation_tables;

typedef struct {
  irc_gguf gguf;
  irc_description model;
  bool *used;                  // for each tensor
  const irc_gguf_tensor *tied; // the embeddings, if they are also the head's weights
  bool keeps_neighbours;       // RoPE turns them, and leaves them side by side

  // The entry that is being built.
  irc_builder b;
  irc_value position;
  irc_value last; // the one row that has logits, or IRC_NO_VALUE for all
  rotation_tables tables[2];

  // What starts the names of the part that is being built: of its tensors and values, as in
  // "blk.3.", and of its origins, as in "layers/3/mlp/".
  const char *prefix, *origin_prefix;
} importer;

#define FORMAT(m, ...) irc_arena_format(&(m)->gguf.arena, __VA_ARGS__)

static void enter_layer(importer *m, int layer, const char *part) {
  m->prefix = FORMAT(m, "blk.%d.", layer);
  m->origin_prefix = FORMAT(m, "layers/%d/%s/", layer, part);
}

static void enter_part(importer *m, const char *part) {
  m->prefix = "";
  m->origin_prefix = FORMAT(m, "%s/", part);
}

// What is built from here on is one `op` in reports.
static void begin(importer *m, const char *name, const char *op) {
  irc_source source = {FORMAT(m, "%s%s", m->origin_prefix, name)};
  m->b.origin = irc_origin_new(m->b.module, source, op);
  // Each tensor is a module, which may have several steps.
  irc_origin_place(m->b.module, m->b.origin, strchr(name, '/') == NULL ? source.name : NULL);
}

// A view is the work of the op that reads it.
static irc_value adopt(const importer *m, irc_value x) {
  for (irc_value v = x;
       v != IRC_NO_VALUE && irc_op_is(irc_at(m->b.function, v)->op, IRC_TRAIT_VIEW);
       v = irc_at(m->b.function, v)->operands[0]) {
    irc_at(m->b.function, v)->origin = m->b.origin;
  }
  return x;
}

// The same as `begin`, for a lesser op that follows a tensor's.
static void begin_after(importer *m, const char *name, const char *op) {
  begin(m, FORMAT(m, "%s/%s", name, op), op);
}

static irc_value named(importer *m, irc_value value, const char *name, const char *suffix) {
  irc_set_name(&m->b, value, FORMAT(m, "%s%s%s", m->prefix, name, suffix));
  return value;
}

static int64_t rows_of(const importer *m, irc_value x) {
  return irc_type_of(&m->b, x)->dims[0];
}

static int64_t columns_of(const importer *m, irc_value x) {
  const irc_type *type = irc_type_of(&m->b, x);
  return type->rank > 0 ? type->dims[type->rank - 1] : 0;
}

static const irc_gguf_tensor *find_tensor(importer *m, const char *name, const char *kind) {
  return irc_gguf_find_tensor(&m->gguf, FORMAT(m, "%s%s.%s", m->prefix, name, kind));
}

static irc_value read_tensor(importer *m, const char *name, const char *kind, irc_type shape) {
  const irc_gguf_tensor *tensor = find_tensor(m, name, kind);
  if (tensor == NULL) {
    irc_fail(m->b.diag, IRC_BAD_INPUT, "the file has no tensor '%s%s.%s'", m->prefix, name, kind);
    return IRC_NO_VALUE;
  }
  if (!irc_same_shape(&tensor->shape, &shape)) {
    irc_fail(m->b.diag, IRC_BAD_INPUT, "tensor '%s' has the shape %s, but the model needs %s",
             tensor->name, strchr(irc_type_name(&tensor->shape).text, '['),
             strchr(irc_type_name(&shape).text, '['));
    return IRC_NO_VALUE;
  }
  m->used[tensor - m->gguf.tensors.items] = true;
  // Tied embeddings serve two ops, and neither's row is to be named for the other.
  irc_builder b = m->b;
  b.origin = tensor == m->tied ? 0 : b.origin;
  return irc_gguf_decode(&b, tensor);
}

static irc_value read_vector(importer *m, const char *name, const char *kind, int64_t size) {
  return read_tensor(m, name, kind, (irc_type){IRC_F32, 1, {size}});
}

static irc_value read_matrix(importer *m, const char *name, int64_t rows, int64_t depth) {
  return read_tensor(m, name, "weight", (irc_type){IRC_F32, 2, {rows, depth}});
}

// x times the matrix `weights`, with the name and any bias of `name`.
static irc_value project_by(importer *m, irc_value x, const char *name, const char *weights,
                            int64_t size) {
  irc_builder *b = &m->b;
  begin(m, name, "matmul");
  irc_value matrix = read_matrix(m, weights, size, columns_of(m, x));
  irc_value y = irc_binary(b, IRC_OP_MATMUL, adopt(m, x), irc_transpose(b, matrix, IRC_INTS(1, 0)));
  if (find_tensor(m, name, "bias") != NULL) {
    y = irc_binary(b, IRC_OP_ADD, y, read_vector(m, name, "bias", size));
  }
  return named(m, y, name, "");
}

static irc_value project(importer *m, irc_value x, const char *name, int64_t size) {
  return project_by(m, x, name, name, size);
}

static irc_value normalise(importer *m, irc_value x, const char *name) {
  begin(m, name, "rms_norm");
  irc_value scale = read_vector(m, name, "weight", columns_of(m, x));
  irc_value y = irc_emit(&m->b, IRC_OP_RMS_NORM, IRC_OPERANDS(adopt(m, x), scale),
                         IRC_ATTRS(irc_float_attr("epsilon", m->model.epsilon)));
  return named(m, y, name, "");
}

// A head is viewed as [2, pairs] or [pairs, 2], and each element has the angle of its pair. The
// first of a pair has it negated, which leaves the cosine and gives the sine its sign.
static rotation_tables tabulate(importer *m, const irc_rotation *rotation, int64_t tokens,
                                const char *name) {
  static const float signs[] = {-1, 1};
  irc_builder *b = &m->b;
  int64_t pairs = m->model.turned / 2;
  irc_type along = {IRC_F32, 2, {m->keeps_neighbours ? pairs : 1, m->keeps_neighbours ? 1 : pairs}};
  irc_type across = {IRC_F32, 2, {m->keeps_neighbours ? 1 : 2, m->keeps_neighbours ? 2 : 1}};
  begin(m, name, "rope");
  irc_value frequencies = irc_const(b, &(irc_tensor){along, rotation->frequencies});
  named(m, frequencies, name, ".frequencies");
  frequencies = irc_binary(b, IRC_OP_MUL, frequencies, irc_const(b, &(irc_tensor){across, signs}));
  frequencies = irc_reshape(b, frequencies, IRC_INTS(2 * pairs));
  irc_value places = irc_iota(b, &(irc_type){IRC_I32, 3, {tokens, 1, 1}}, 0);
  places = irc_cast(b, irc_binary(b, IRC_OP_ADD, places, m->position), IRC_F32);
  named(m, places, name, ".positions");
  irc_value angles = named(m, irc_binary(b, IRC_OP_MUL, places, frequencies), name, ".angles");
  irc_value tables[] = {irc_unary(b, IRC_OP_COS, angles), irc_unary(b, IRC_OP_SIN, angles)};
  for (int i = 0; i < 2 && rotation->magnitude != 1; i++) {
    tables[i] = irc_binary_number(b, IRC_OP_MUL, tables[i], rotation->magnitude);
  }
  return (rotation_tables){named(m, tables[0], name, ".cos"), named(m, tables[1], name, ".sin")};
}

// RoPE on x[tokens, heads, head size]. Pairs of neighbours may come out as two halves, so that
// vectors run along the pairs. Queries and keys are reordered alike, which leaves their products
// unchanged.
static irc_value rotate(importer *m, irc_value x, int layer, const char *name) {
  irc_builder *b = &m->b;
  const irc_description *model = &m->model;
  const rotation_tables *tables = &m->tables[model->has_window[layer]];
  bool neighbours = model->architecture->turns_neighbours;
  int64_t tokens = rows_of(m, x);
  int64_t heads = irc_type_of(b, x)->dims[1];
  int64_t half = model->turned / 2;
  begin_after(m, name, "rope");
  adopt(m, x);
  irc_value pairs =
      irc_reshape(b, irc_slice_axis(b, x, 2, 0, model->turned, 1),
                  IRC_INTS(tokens, heads, neighbours ? half : 2, neighbours ? 2 : half));
  pairs =
      neighbours && !m->keeps_neighbours ? irc_transpose(b, pairs, IRC_INTS(0, 1, 3, 2)) : pairs;
  irc_value partners = irc_slice_axis(b, pairs, m->keeps_neighbours ? 3 : 2, 1, -3, -1);
  partners = irc_reshape(b, partners, IRC_INTS(tokens, heads, model->turned));
  irc_value own = irc_reshape(b, pairs, IRC_INTS(tokens, heads, model->turned));
  own = irc_binary(b, IRC_OP_MUL, own, tables->cosines);
  irc_value y = irc_binary(b, IRC_OP_ADD, own, irc_binary(b, IRC_OP_MUL, partners, tables->sines));
  named(m, y, name, ".turned");
  if (model->turned < model->head_size) {
    y = irc_concat(b, IRC_OPERANDS(y, irc_slice_axis(b, x, 2, model->turned, model->head_size, 1)),
                   2);
  }
  return y;
}

// Adds x[tokens, heads, head size] to a cache, and gives all of it as [heads, 1, context, size].
static irc_value remember(importer *m, irc_value x, int state, const char *name) {
  irc_builder *b = &m->b;
  const irc_description *model = &m->model;
  begin_after(m, name, "update_slice");
  irc_value cache = irc_read_state(b, state);
  x = irc_cast(b, irc_transpose(b, adopt(m, x), IRC_INTS(1, 0, 2)), irc_type_of(b, cache)->dtype);
  cache = named(m, irc_update_slice(b, cache, x, m->position, 1), name, ".cached");
  irc_store_state(b, state, cache);
  return irc_reshape(b, cache, IRC_INTS(model->kv_heads, 1, model->context, model->head_size));
}

// Queries, keys and values, each as [tokens, heads, head size].
static void project_heads(importer *m, irc_value x, irc_value qkv[3]) {
  static const char *const names[] = {"attn_q", "attn_k", "attn_v"};
  const irc_description *model = &m->model;
  int64_t all = (model->heads + (2 * model->kv_heads)) * model->head_size;
  bool is_fused = find_tensor(m, "attn_qkv", "weight") != NULL;
  irc_value fused = is_fused ? project(m, x, "attn_qkv", all) : IRC_NO_VALUE;
  int64_t start = 0;
  for (int i = 0; i < 3; i++) {
    int64_t heads = i == 0 ? model->heads : model->kv_heads;
    int64_t size = heads * model->head_size;
    irc_value y = is_fused ? irc_slice_axis(&m->b, fused, 1, start, start + size, 1)
                           : project(m, x, names[i], size);
    qkv[i] = irc_reshape(&m->b, y, IRC_INTS(rows_of(m, x), heads, model->head_size));
    start += size;
  }
}

static irc_value attend(importer *m, irc_value x, int layer) {
  irc_builder *b = &m->b;
  const irc_description *model = &m->model;
  int64_t tokens = rows_of(m, x);
  irc_value qkv[3];
  project_heads(m, x, qkv);
  if (model->architecture->norms_heads) {
    qkv[0] = normalise(m, qkv[0], "attn_q_norm");
    qkv[1] = normalise(m, qkv[1], "attn_k_norm");
  }
  irc_value q = rotate(m, qkv[0], layer, "attn_q");
  irc_value k = remember(m, rotate(m, qkv[1], layer, "attn_k"), 2 * layer, "attn_k");
  irc_value v = remember(m, qkv[2], (2 * layer) + 1, "attn_v");
  begin(m, "attend", "attention");
  q = irc_reshape(
      b, q, IRC_INTS(tokens, model->kv_heads, model->heads / model->kv_heads, model->head_size));
  q = irc_transpose(b, adopt(m, q), IRC_INTS(1, 2, 0, 3));
  k = irc_cast(b, adopt(m, k), IRC_F32);
  v = irc_cast(b, adopt(m, v), IRC_F32);
  irc_value y = irc_emit(
      b, IRC_OP_ATTENTION, IRC_OPERANDS(q, k, v, m->position),
      IRC_ATTRS(irc_float_attr("scale", model->attention_scale), irc_int_attr("causal", true),
                irc_int_attr("window", model->has_window[layer] ? model->window : 0)));
  y = irc_transpose(b, named(m, y, "attend", ""), IRC_INTS(2, 0, 1, 3));
  return named(m, irc_reshape(b, y, IRC_INTS(tokens, model->heads * model->head_size)), "attend",
               ".joined");
}

// Projects y, and adds it to x.
static irc_value add_result(importer *m, irc_value x, irc_value y, const char *name,
                            const char *norm) {
  y = project(m, y, name, m->model.width);
  if (m->model.architecture->norms_results) {
    y = normalise(m, y, norm);
    name = norm;
  }
  begin_after(m, name, "add");
  return named(m, irc_binary(&m->b, IRC_OP_ADD, x, named(m, y, name, ".change")), name, "");
}

static irc_value attention_part(importer *m, irc_value x, int layer) {
  enter_layer(m, layer, "attention");
  irc_value y = attend(m, normalise(m, x, "attn_norm"), layer);
  // Once the last cache is written, only the rows that have logits matter.
  if (layer == m->model.layers - 1 && m->last != IRC_NO_VALUE) {
    begin(m, "last", "gather");
    x = named(m, irc_gather(&m->b, x, m->last, 0), "last", "");
    y = named(m, irc_gather(&m->b, adopt(m, y), m->last, 0), "attend", ".last");
  }
  return add_result(m, x, y, "attn_output", "post_attention_norm");
}

static irc_value mlp_part(importer *m, irc_value x, int layer) {
  irc_builder *b = &m->b;
  int64_t hidden = m->model.hidden;
  enter_layer(m, layer, "mlp");
  irc_value y = normalise(m, x, "ffn_norm");
  const irc_gguf_tensor *stored = find_tensor(m, "ffn_up", "weight");
  bool is_fused = stored != NULL && stored->shape.dims[0] == 2 * hidden;
  const char *gate_name = is_fused ? "ffn_up" : "ffn_gate";
  irc_value both = project(m, y, gate_name, is_fused ? 2 * hidden : hidden);
  irc_value gate = irc_slice_axis(b, both, 1, 0, hidden, 1);
  bool uses_gelu = m->model.architecture->uses_gelu;
  begin_after(m, gate_name, uses_gelu ? "gelu" : "silu");
  adopt(m, gate);
  gate = uses_gelu
             ? irc_emit(b, IRC_OP_GELU, &gate, 1, IRC_ATTRS(irc_string_attr("approximate", "tanh")))
             : irc_unary(b, IRC_OP_SILU, gate);
  named(m, gate, gate_name, ".active");
  irc_value up = is_fused ? irc_slice_axis(b, both, 1, hidden, 2 * hidden, 1)
                          : project(m, y, "ffn_up", hidden);
  begin_after(m, "ffn_up", "mul");
  y = named(m, irc_binary(b, IRC_OP_MUL, gate, adopt(m, up)), "ffn_up", ".gated");
  return add_result(m, x, y, "ffn_down", "post_ffw_norm");
}

static irc_value embed(importer *m, irc_value tokens) {
  const irc_description *model = &m->model;
  begin(m, "token_embd", "gather");
  irc_value x =
      irc_gather(&m->b, read_matrix(m, "token_embd", model->vocabulary, model->width), tokens, 0);
  if (model->architecture->scales_embeddings) {
    x = irc_binary_number(&m->b, IRC_OP_MUL, x, sqrt((double)model->width));
  }
  return named(m, x, "token_embd", "");
}

static irc_value head(importer *m, irc_value x) {
  irc_builder *b = &m->b;
  double cap = m->model.logit_cap;
  enter_part(m, "head");
  x = project_by(m, normalise(m, x, "output_norm"), "output", m->tied ? "token_embd" : "output",
                 m->model.vocabulary);
  if (cap != 0) {
    begin_after(m, "output", "tanh");
    x = irc_unary(b, IRC_OP_TANH, irc_binary_number(b, IRC_OP_DIV, x, cap));
    x = named(m, irc_binary_number(b, IRC_OP_MUL, x, cap), "output", ".capped");
  }
  return x;
}

static void add_entry(importer *m, const char *name, int64_t count, bool takes_count,
                      bool all_logits) {
  irc_builder *b = &m->b;
  const irc_description *model = &m->model;
  b->function = irc_function_new(name);
  b->origin = 0;
  irc_add_entry(b->module, b->function);
  irc_value tokens = irc_param(b, "tokens", &(irc_type){IRC_I32, 1, {count}});
  m->position = irc_param(b, "position", &(irc_type){IRC_I32});
  irc_value real = takes_count ? irc_param(b, "count", &(irc_type){IRC_I32, 1, {1}}) : IRC_NO_VALUE;
  enter_part(m, "input");
  m->last = IRC_NO_VALUE;
  if (!all_logits) {
    begin(m, "last", "sub");
    m->last = named(m, irc_binary_number(b, IRC_OP_SUB, real, 1), "last", "");
  }
  for (int windowed = 0; windowed < 2; windowed++) {
    if (memchr(model->has_window, windowed, (size_t)model->layers) != NULL) {
      m->tables[windowed] =
          tabulate(m, &model->rotations[windowed], count, windowed ? "window_rope" : "rope");
    }
  }
  irc_value x = embed(m, tokens);
  for (int layer = 0; layer < model->layers && !irc_failed(b->diag); layer++) {
    x = mlp_part(m, attention_part(m, x, layer), layer);
  }
  irc_return(b, head(m, x), "logits");
}

static bool add_caches(importer *m, irc_dtype dtype) {
  const irc_description *model = &m->model;
  irc_type type = {dtype, 3, {model->kv_heads, model->context, model->head_size}};
  if (!irc_type_check(&type, m->b.diag)) {
    irc_diag_prefix(m->b.diag, "a cache of %" PRId64 " tokens: ", model->context);
    return false;
  }
  for (int layer = 0; layer < model->layers; layer++) {
    irc_add_state(m->b.module, FORMAT(m, "blk.%d.keys", layer), &type);
    irc_add_state(m->b.module, FORMAT(m, "blk.%d.values", layer), &type);
  }
  return true;
}

// A tensor that nothing reads means a variant of the architecture, whose results would be wrong.
static void check_all_used(importer *m) {
  for (int i = 0; i < m->gguf.tensors.count; i++) {
    const char *name = m->gguf.tensors.items[i].name;
    if (!m->used[i] && strncmp(name, "rope_f", strlen("rope_f")) != 0) {
      irc_fail(m->b.diag, IRC_BAD_INPUT, "tensor '%.200s' is no part of the %s that irc knows",
               name, m->model.architecture->name);
      return;
    }
  }
}

bool irc_gguf_import(irc_module *module, irc_bytes bytes, const irc_gguf_options *options,
                     irc_diag *diag) {
  importer m = {.b = {module, .diag = diag}};
  if (irc_gguf_read(&m.gguf, module->path, bytes, diag) &&
      irc_gguf_read_other_parts(&m.gguf, module->path, &module->store, diag) &&
      irc_gguf_describe(&m.gguf, options->context, &m.model, &module->arena, diag) &&
      add_caches(&m, options->exact ? IRC_F32 : IRC_F16)) {
    m.used = IRC_ARENA_NEW(&m.gguf.arena, bool, m.gguf.tensors.count);
    if (irc_gguf_find_tensor(&m.gguf, "output.weight") == NULL) {
      m.tied = irc_gguf_find_tensor(&m.gguf, "token_embd.weight");
    }
    m.keeps_neighbours = options->keeps_order && m.model.architecture->turns_neighbours;
    add_entry(&m, "main", 1, false, true);
    add_entry(&m, "prefill", irc_min(options->chunk, options->context), true, options->all_logits);
    check_all_used(&m);
  }
  irc_gguf_free(&m.gguf);
  return !irc_failed(diag);
}
