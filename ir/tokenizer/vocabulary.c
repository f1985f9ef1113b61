// Reading a tokenizer from a GGUF file's metadata. Where the file is silent, it follows llama.cpp.
#include "ir/tokenizer/vocabulary.h"

#include <inttypes.h>
#include <string.h>

#define KEY(name) "tokenizer.ggml." name

enum { MOST_ENTRIES = 1 << 24 };

// Many files name only one of the tokens that end their model's text.
static const char *const endings[] = {
    "<|eot_id|>",      "<|eom_id|>", "<|im_end|>", "<|end|>",       "<|endoftext|>",
    "<|end_of_text|>", "<eos>",      "</s>",       "<end_of_turn>", "<｜end▁of▁sentence｜>"};

// Old files call these normal, although they are markers.
static const char *const markers[] = {"<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>",
                                      "▁<PRE>",         "▁<SUF>",         "▁<MID>"};

// `count` is the least that it must have, and it is optional if that is not 0.
static const irc_gguf_value *find_array(const irc_gguf *gguf, const char *key, bool of_strings,
                                        int64_t count, irc_diag *diag) {
  const irc_gguf_value *array = irc_gguf_find(gguf, key);
  if (array == NULL) {
    if (count == 0) {
      irc_fail(diag, IRC_BAD_INPUT, "the file does not give '%s'", key);
    }
    return NULL;
  }
  if (!array->is_array || array->is_string != of_strings || array->count < count ||
      array->count > MOST_ENTRIES) {
    irc_fail(diag, IRC_BAD_INPUT, "'%s' must be an array of %" PRId64 " to %d %s", key, count,
             MOST_ENTRIES, of_strings ? "strings" : "numbers");
    return NULL;
  }
  return array;
}

static bool read_entries(irc_vocabulary *v, const irc_gguf *gguf, irc_diag *diag) {
  const irc_gguf_value *spellings = find_array(gguf, KEY("tokens"), true, 0, diag);
  if (spellings == NULL || spellings->count == 0) {
    return irc_fail(diag, IRC_BAD_INPUT, "the tokenizer has no tokens");
  }
  v->count = (int32_t)spellings->count;
  v->entries = IRC_NEW(irc_vocabulary_entry, v->count);
  const irc_gguf_value *scores = find_array(gguf, KEY("scores"), false, v->count, diag);
  const irc_gguf_value *kinds = find_array(gguf, KEY("token_type"), false, v->count, diag);
  const char *cursor = spellings->data;
  for (int32_t id = 0; id < v->count; id++) {
    irc_vocabulary_entry *entry = &v->entries[id];
    double kind = kinds != NULL ? irc_gguf_element(kinds, id) : IRC_TOKEN_NORMAL;
    entry->spelling = irc_gguf_next_string(&cursor);
    entry->score = scores != NULL ? (float)irc_gguf_element(scores, id) : 0;
    entry->kind = kind >= IRC_TOKEN_NORMAL && kind <= IRC_TOKEN_BYTE ? (irc_token_class)kind
                                                                     : IRC_TOKEN_UNUSED;
    irc_table_put(&v->ids, entry->spelling.data, entry->spelling.size, id);
  }
  return !irc_failed(diag);
}

static void read_merges(irc_vocabulary *v, const irc_gguf *gguf, irc_diag *diag) {
  const irc_gguf_value *merges = find_array(gguf, KEY("merges"), true, 0, diag);
  const char *cursor = merges != NULL ? merges->data : NULL;
  for (int rank = 0; merges != NULL && rank < merges->count; rank++) {
    irc_bytes pair = irc_gguf_next_string(&cursor);
    irc_table_intern(&v->merge_ranks, pair.data, pair.size, rank);
  }
}

static int32_t read_id(const irc_vocabulary *v, const irc_gguf *gguf, const char *key,
                       int32_t otherwise, irc_diag *diag) {
  double id = irc_gguf_number(gguf, key, otherwise, diag);
  return id >= 0 && id < v->count ? (int32_t)id : IRC_NO_TOKEN;
}

static irc_vocabulary_entry *find_entry(const irc_vocabulary *v, const char *spelling) {
  int id = irc_table_find(&v->ids, spelling, strlen(spelling));
  return id < 0 ? NULL : &v->entries[id];
}

static void read_markers(irc_vocabulary *v, const irc_gguf *gguf, irc_diag *diag) {
  bool pieces = v->splitter == NULL;
  int32_t first = read_id(v, gguf, KEY("bos_token_id"), pieces ? 1 : IRC_NO_TOKEN, diag);
  int32_t ends[] = {read_id(v, gguf, KEY("eos_token_id"), pieces ? 2 : IRC_NO_TOKEN, diag),
                    read_id(v, gguf, KEY("eot_token_id"), IRC_NO_TOKEN, diag),
                    read_id(v, gguf, KEY("eom_token_id"), IRC_NO_TOKEN, diag)};
  bool usual = pieces || irc_splitter_rule(v->splitter)->marks_start;
  v->first = irc_gguf_number(gguf, KEY("add_bos_token"), usual, diag) != 0 ? first : IRC_NO_TOKEN;
  v->last = irc_gguf_number(gguf, KEY("add_eos_token"), 0, diag) != 0 ? ends[0] : IRC_NO_TOKEN;
  v->adds_space = pieces && irc_gguf_number(gguf, KEY("add_space_prefix"), 1, diag) != 0;
  for (int i = 0; i < IRC_COUNT(ends); i++) {
    if (ends[i] != IRC_NO_TOKEN) {
      v->entries[ends[i]].ends_text = true;
    }
  }
  for (int i = 0; i < IRC_COUNT(endings) + IRC_COUNT(markers); i++) {
    bool ends_text = i < IRC_COUNT(endings);
    irc_vocabulary_entry *entry =
        find_entry(v, ends_text ? endings[i] : markers[i - IRC_COUNT(endings)]);
    if (entry != NULL) {
      entry->kind = IRC_TOKEN_CONTROL;
      entry->ends_text |= ends_text;
    }
  }
}

static int longest_first(const void *a, const void *b, void *context) {
  const irc_vocabulary_entry *entries = context;
  int32_t left = *(const int32_t *)a;
  int32_t right = *(const int32_t *)b;
  size_t sizes[] = {entries[left].spelling.size, entries[right].spelling.size};
  return sizes[0] != sizes[1] ? (sizes[0] < sizes[1]) - (sizes[0] > sizes[1]) : left - right;
}

static void find_specials(irc_vocabulary *v, irc_gguf *gguf, irc_diag *diag) {
  // Only its name says that a model's markers take the space after them, as Phi-3's do.
  static const char *const keepers[] = {"<unk>", "<s>", "<|endoftext|>"};
  const char *name = irc_gguf_string(gguf, "general.name", "", diag);
  bool is_phi = strcasestr(name, "phi-3") != NULL || strcasestr(name, "phi3") != NULL;
  for (int32_t id = 0; id < v->count; id++) {
    irc_vocabulary_entry *entry = &v->entries[id];
    if (entry->kind >= IRC_TOKEN_UNKNOWN && entry->kind <= IRC_TOKEN_USER_DEFINED &&
        entry->spelling.size > 0) {
      entry->eats_space = is_phi;
      IRC_PUSH(v->specials, id);
    }
  }
  for (int i = 0; i < IRC_COUNT(keepers); i++) {
    irc_vocabulary_entry *entry = find_entry(v, keepers[i]);
    if (entry != NULL) {
      entry->eats_space = false;
    }
  }
  if (v->specials.count > 0) {
    qsort_r(v->specials.items, (size_t)v->specials.count, sizeof(int32_t), longest_first,
            v->entries);
  }
}

bool irc_vocabulary_read(irc_vocabulary *vocabulary, irc_gguf *gguf, irc_diag *diag) {
  *vocabulary = (irc_vocabulary){0};
  const char *kind = irc_gguf_string(gguf, KEY("model"), "none", diag);
  if (strcmp(kind, "none") == 0 || strcmp(kind, "no_vocab") == 0) {
    return irc_fail(diag, IRC_BAD_INPUT, "the file has no tokenizer, so it takes only token ids");
  }
  if (strcmp(kind, "gpt2") == 0) {
    vocabulary->splitter =
        irc_splitter_new(irc_gguf_string(gguf, KEY("pre"), "default", diag), diag);
    read_merges(vocabulary, gguf, diag);
  } else if (strcmp(kind, "llama") != 0) {
    return irc_fail(diag, IRC_BAD_INPUT,
                    "the tokenizer '%.200s' is not supported; irc has gpt2 (byte-level BPE) and "
                    "llama (SentencePiece)",
                    kind);
  }
  if (!irc_failed(diag) && read_entries(vocabulary, gguf, diag)) {
    read_markers(vocabulary, gguf, diag);
    find_specials(vocabulary, gguf, diag);
  }
  return !irc_failed(diag);
}

void irc_vocabulary_free(irc_vocabulary *vocabulary) {
  free(vocabulary->entries);
  free(vocabulary->specials.items);
  irc_table_free(&vocabulary->ids);
  irc_table_free(&vocabulary->merge_ranks);
  irc_splitter_free(vocabulary->splitter);
}
