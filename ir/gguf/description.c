// The architectures, and reading a model's sizes and rotations from its metadata.
#include "ir/gguf/description.h"

#include "ir/gguf/formats.h"
#include "runtime/base/text.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

static const irc_architecture architectures[] = {
    {"llama", .turns_neighbours = true},
    {"qwen2"},
    {"qwen3", .norms_heads = true},
    {"gemma3", .norms_heads = true, .norms_results = true, .scales_embeddings = true,
     .uses_gelu = true, .window_period = 6},
    {"phi3"},
};

enum {
  MOST_LAYERS = 1024,
  MOST_HEADS = 4096,
  LARGEST_HEAD = 4096,
  LARGEST_SIZE = 1 << 24,
  GEMMA_27B_LAYERS = 62,
};

typedef struct {
  irc_gguf *gguf;
  const char *architecture;
  irc_arena *arena;
  irc_diag *diag;
} metadata;

static const char *key_of(const metadata *m, const char *name) {
  return irc_arena_format(&m->gguf->arena, "%s.%s", m->architecture, name);
}

#define REQUIRED NAN

// After an error it gives `least`, so that what follows is safe.
static double number(const metadata *m, const char *name, double otherwise, double least,
                     double most) {
  const char *key = key_of(m, name);
  double value = irc_gguf_number(m->gguf, key, otherwise, m->diag);
  if (value >= least && value <= most) {
    return value;
  }
  if (irc_gguf_find(m->gguf, key) == NULL) {
    irc_fail(m->diag, IRC_BAD_INPUT, "the file does not give '%s'", key);
  } else {
    irc_fail(m->diag, IRC_BAD_INPUT, "'%s' is %.10g, but must be from %.10g to %.10g", key, value,
             least, most);
  }
  return least;
}

static int64_t size(const metadata *m, const char *name, double otherwise, int64_t most) {
  return (int64_t)number(m, name, otherwise, 1, (double)most);
}

static const irc_architecture *find_architecture(irc_gguf *gguf, irc_diag *diag) {
  const char *name = irc_gguf_string(gguf, "general.architecture", NULL, diag);
  if (name == NULL) {
    irc_fail(diag, IRC_BAD_INPUT, "the file does not give 'general.architecture'");
    return NULL;
  }
  for (int i = 0; i < IRC_COUNT(architectures); i++) {
    if (strcmp(name, architectures[i].name) == 0) {
      return &architectures[i];
    }
  }
  irc_text known = {0};
  for (int i = 0; i < IRC_COUNT(architectures); i++) {
    irc_text_format(&known, "%s%s", i ? ", " : "", architectures[i].name);
  }
  irc_fail(diag, IRC_BAD_INPUT, "the architecture '%.200s' is not supported; irc runs %s", name,
           known.data);
  irc_text_free(&known);
  return NULL;
}

static void read_heads(const metadata *m, irc_description *d) {
  d->heads = size(m, "attention.head_count", REQUIRED, MOST_HEADS);
  d->kv_heads = size(m, "attention.head_count_kv", (double)d->heads, d->heads);
  int64_t share = d->width / d->heads;
  d->head_size = size(m, "attention.key_length", (double)share, LARGEST_HEAD);
  d->turned = size(m, "rope.dimension_count", (double)d->head_size, d->head_size);
  if (d->heads % d->kv_heads != 0) {
    irc_fail(m->diag, IRC_BAD_INPUT,
             "%" PRId64 " heads cannot be shared evenly among %" PRId64 " key-value heads",
             d->heads, d->kv_heads);
  }
  if (d->turned % 2 != 0) {
    irc_fail(m->diag, IRC_BAD_INPUT, "RoPE turns pairs, but is given %" PRId64 " elements",
             d->turned);
  }
  // No key holds the scale of the largest Gemma 3, which goes by its width.
  bool by_width = strcmp(m->architecture, "gemma3") == 0 && d->layers == GEMMA_27B_LAYERS;
  d->attention_scale = 1 / sqrt((double)(by_width ? irc_max(share, 1) : d->head_size));
}

static void read_windows(const metadata *m, irc_description *d) {
  static const char pattern[] = "attention.sliding_window_pattern";
  bool *has_window = IRC_ARENA_NEW(m->arena, bool, d->layers);
  d->has_window = has_window;
  if (d->architecture->window_period == 0) {
    return;
  }
  d->window = (int64_t)number(m, "attention.sliding_window", 0, 0, INT32_MAX);
  const irc_gguf_value *list = irc_gguf_find(m->gguf, key_of(m, pattern));
  bool listed = list != NULL && list->is_array && !list->is_string && list->count == d->layers;
  int64_t period =
      listed ? 0 : (int64_t)number(m, pattern, d->architecture->window_period, 0, INT32_MAX);
  for (int64_t i = 0; i < d->layers && d->window > 0; i++) {
    has_window[i] = listed ? irc_gguf_element(list, i) != 0 : period == 0 || (i + 1) % period != 0;
  }
}

// Llama 3 has one list of numbers that divide the frequencies, and Phi-3 picks between two.
static void divide_frequencies(const metadata *m, float *frequencies, int64_t pairs, bool is_long) {
  const irc_gguf_tensor *tensor = irc_gguf_find_tensor(m->gguf, "rope_freqs.weight");
  if (tensor == NULL) {
    tensor = irc_gguf_find_tensor(m->gguf, is_long ? "rope_factors_long.weight"
                                                   : "rope_factors_short.weight");
  }
  irc_tensor factors;
  if (tensor == NULL || !irc_gguf_contents(tensor, IRC_F32, &factors, m->diag)) {
    return;
  }
  irc_type wanted = {IRC_F32, 1, {pairs}};
  if (!irc_same_type(&factors.type, &wanted)) {
    irc_fail(m->diag, IRC_BAD_INPUT, "tensor '%s' is %s, but the model needs %s", tensor->name,
             irc_type_name(&factors.type).text, irc_type_name(&wanted).text);
    return;
  }
  for (int64_t i = 0; i < pairs; i++) {
    frequencies[i] /= (float)irc_scalar_load(IRC_F32, factors.data, i).f;
  }
}

static float *plain_frequencies(const metadata *m, int64_t pairs, double base) {
  float *frequencies = IRC_ARENA_NEW(m->arena, float, pairs);
  for (int64_t i = 0; i < pairs; i++) {
    frequencies[i] = (float)pow(base, -(double)i / (double)pairs);
  }
  return frequencies;
}

// YaRN leaves the pairs that turn more than 32 times in the original context, slows those that turn
// less than once, and blends between. This gives how much of pair i is slowed.
static double yarn_share(int64_t i, int64_t pairs, double base, double original) {
  double per_log = (double)pairs / log(base);
  double first = fmax(0, floor(per_log * log(original / (32 * 2 * M_PI))));
  double last = fmin((double)((2 * pairs) - 1), ceil(per_log * log(original / (2 * M_PI))));
  return fmin(1, fmax(0, ((double)i - first) / fmax(1e-3, last - first)));
}

static void read_rotations(const metadata *m, irc_description *d) {
  int64_t pairs = d->turned / 2;
  const char *kind = irc_gguf_string(m->gguf, key_of(m, "rope.scaling.type"), "linear", m->diag);
  bool yarn = strcmp(kind, "yarn") == 0;
  bool none = strcmp(kind, "none") == 0;
  if (!yarn && !none && strcmp(kind, "linear") != 0 && strcmp(kind, "longrope") != 0) {
    irc_fail(m->diag, IRC_BAD_INPUT, "the RoPE scaling '%.200s' is not supported", kind);
  }
  double factor =
      number(m, "rope.scaling.factor", number(m, "rope.scale_linear", 0, 0, 1e9), 0, 1e9);
  factor = none || factor == 0 ? 1 : factor;
  double trained = number(m, "context_length", INT32_MAX, 0, UINT32_MAX);
  double original = number(m, "rope.scaling.original_context_length", trained, 0, UINT32_MAX);
  double base = number(m, "rope.freq_base", 10000, 1, 1e30);
  double magnitude = number(m, "rope.scaling.attn_factor", 1, 0, 1e9);
  float *frequencies = plain_frequencies(m, pairs, base);
  divide_frequencies(m, frequencies, pairs, (double)d->context > original);
  for (int64_t i = 0; i < pairs; i++) {
    double slowed = yarn ? yarn_share(i, pairs, base, original) : 1;
    frequencies[i] *= (float)(1 - slowed + (slowed / factor));
  }
  d->rotations[0] = (irc_rotation){frequencies, magnitude * (yarn ? 1 + (0.1 * log(factor)) : 1)};
  double window_base = number(m, "rope.freq_base_swa", 10000, 1, 1e30);
  d->rotations[1] = (irc_rotation){plain_frequencies(m, pairs, window_base), magnitude};
}

bool irc_gguf_describe(irc_gguf *gguf, int64_t context, irc_description *description,
                       irc_arena *arena, irc_diag *diag) {
  irc_description *d = description;
  *d = (irc_description){find_architecture(gguf, diag), .context = context};
  if (d->architecture == NULL) {
    return false;
  }
  metadata m = {gguf, d->architecture->name, arena, diag};
  if (number(&m, "expert_count", 0, 0, INT32_MAX) > 0) {
    return irc_fail(diag, IRC_BAD_INPUT, "this is a mixture of experts, which is not supported");
  }
  const irc_gguf_tensor *embeddings = irc_gguf_find_tensor(gguf, "token_embd.weight");
  if (embeddings == NULL) {
    return irc_fail(diag, IRC_BAD_INPUT, "the file has no %s",
                    gguf->tensors.count == 0 ? "weights" : "tensor 'token_embd.weight'");
  }
  d->vocabulary = embeddings->shape.dims[0];
  if (d->vocabulary < 1 || d->vocabulary > LARGEST_SIZE) {
    return irc_fail(diag, IRC_BAD_INPUT, "the model has %" PRId64 " tokens, but must have 1 to %d",
                    d->vocabulary, LARGEST_SIZE);
  }
  d->layers = size(&m, "block_count", REQUIRED, MOST_LAYERS);
  d->width = size(&m, "embedding_length", REQUIRED, LARGEST_SIZE);
  d->hidden = size(&m, "feed_forward_length", REQUIRED, LARGEST_SIZE);
  d->epsilon = number(&m, "attention.layer_norm_rms_epsilon", REQUIRED, 0, 1);
  d->logit_cap = number(&m, "final_logit_softcapping", 0, 0, 1e9);
  read_heads(&m, d);
  read_windows(&m, d);
  read_rotations(&m, d);
  return !irc_failed(diag);
}
