// Text to tokens, and back. Both tokenizers start from characters and keep joining the best pair of
// neighbours. They differ in how they spell the text, and in which pair is best.
#include "ir/tokenizer/vocabulary.h"

#include "runtime/base/printable.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

static const char piece_space[] = "▁"; // how SentencePiece spells a space

// One that has been joined to the symbol before it has no size.
typedef struct {
  int size, previous;
} symbol;

typedef struct {
  double cost;
  int start, size;
} candidate;

typedef struct {
  const irc_vocabulary *vocabulary;
  irc_token_list *tokens;
  irc_diag *diag;
  irc_text word, key;
  symbol *symbols;            // by their first byte in `word`
  IRC_VECTOR(candidate) heap; // the cheapest first, and then the leftmost
} encoder;

static bool precedes(candidate a, candidate b) {
  return a.cost < b.cost || (a.cost == b.cost && a.start < b.start);
}

static void push(encoder *e, candidate pair) {
  IRC_PUSH(e->heap, pair);
  int at = e->heap.count - 1;
  for (; at > 0 && precedes(pair, e->heap.items[(at - 1) / 2]); at = (at - 1) / 2) {
    e->heap.items[at] = e->heap.items[(at - 1) / 2];
  }
  e->heap.items[at] = pair;
}

static candidate pop(encoder *e) {
  candidate *items = e->heap.items;
  candidate best = items[0];
  candidate last = items[--e->heap.count];
  int at = 0;
  for (int child = 1; child < e->heap.count; child = (2 * at) + 1) {
    child += child + 1 < e->heap.count && precedes(items[child + 1], items[child]);
    if (!precedes(items[child], last)) {
      break;
    }
    items[at] = items[child];
    at = child;
  }
  items[at] = last;
  return best;
}

// Queues the symbol at `start` and the next, if the vocabulary joins them.
static void consider(encoder *e, int start) {
  const irc_vocabulary *v = e->vocabulary;
  if (start < 0 || start + e->symbols[start].size == (int)e->word.size) {
    return;
  }
  const char *text = e->word.data + start;
  int left = e->symbols[start].size;
  int right = e->symbols[start + left].size;
  int found = 0;
  if (v->splitter == NULL) {
    found = irc_table_find(&v->ids, text, (size_t)left + (size_t)right);
  } else {
    e->key.size = 0;
    irc_text_append(&e->key, text, (size_t)left);
    irc_text_add(&e->key, " ");
    irc_text_append(&e->key, text + left, (size_t)right);
    found = irc_table_find(&v->merge_ranks, e->key.data, e->key.size);
  }
  if (found >= 0) {
    push(e,
         (candidate){v->splitter ? found : -(double)v->entries[found].score, start, left + right});
  }
}

// SentencePiece spells out in bytes what it has no token for. A byte that has none is left out, as
// it is by the models' own tokenizers.
static void add_symbol(encoder *e, const char *text, int size) {
  const irc_table *ids = &e->vocabulary->ids;
  int id = irc_table_find(ids, text, (size_t)size);
  if (id >= 0) {
    IRC_PUSH(*e->tokens, id);
    return;
  }
  for (int i = 0; i < size; i++) {
    char name[sizeof "<0xFF>"];
    snprintf(name, sizeof name, "<0x%02X>", (uint8_t)text[i]);
    id = e->vocabulary->splitter == NULL ? irc_table_find(ids, name, strlen(name)) : -1;
    id = id >= 0 ? id : irc_table_find(ids, &text[i], 1);
    if (id >= 0) {
      IRC_PUSH(*e->tokens, id);
    }
  }
}

static void encode_word(encoder *e) {
  int size = (int)e->word.size;
  symbol *symbols = e->symbols = IRC_NEW(symbol, size + 1);
  for (int at = 0, previous = -1; at < size; previous = at, at += symbols[at].size) {
    uint8_t lead = (uint8_t)e->word.data[at];
    int length = 1 + (lead >= 0xc0) + (lead >= 0xe0) + (lead >= 0xf0);
    symbols[at] = (symbol){(int)irc_min(length, size - at), previous};
    consider(e, previous);
  }
  while (e->heap.count > 0) {
    candidate pair = pop(e);
    symbol *left = &symbols[pair.start];
    symbol *right = &symbols[pair.start + left->size];
    if (left->size > 0 && right->size > 0 && left->size + right->size == pair.size) {
      left->size = pair.size;
      right->size = 0;
      symbols[pair.start + pair.size].previous = pair.start;
      consider(e, left->previous);
      consider(e, pair.start);
    }
  }
  for (int at = 0; at < size; at += symbols[at].size) {
    add_symbol(e, e->word.data + at, symbols[at].size);
  }
  free(symbols);
}

// Byte-level BPE spells a byte as the character of that number if it is visible. The others are, in
// order, the characters from 256 on.
static uint32_t character_of_byte(uint8_t byte) {
  return byte <= 0x20                   ? 0x100U + byte
         : byte >= 0x7f && byte <= 0xa0 ? 0x121U + (byte - 0x7fU)
         : byte == 0xad                 ? 0x143
                                        : byte;
}

static uint32_t byte_of_character(uint32_t code) {
  return code < 0x100    ? code
         : code <= 0x120 ? code - 0x100
         : code < 0x143  ? code - 0x121 + 0x7f
                         : 0xad;
}

static void spell_bytes(irc_text *word, irc_bytes text) {
  word->size = 0;
  for (size_t i = 0; i < text.size; i++) {
    uint32_t code = character_of_byte(((const uint8_t *)text.data)[i]);
    uint8_t bytes[] = {code < 0x80 ? code : 0xc0 | code >> 6, 0x80 | (code & 0x3f)};
    irc_text_append(word, bytes, code < 0x80 ? 1 : 2);
  }
}

static void encode_words(encoder *e, const char *text, size_t size) {
  const irc_vocabulary *v = e->vocabulary;
  irc_text valid = {0};
  irc_text_add_valid(&valid, text, size);
  irc_word_list words = {0};
  irc_split(v->splitter, (irc_bytes){valid.data, valid.size}, &words, e->diag);
  for (int i = 0; i < words.count; i++) {
    spell_bytes(&e->word, words.items[i]);
    if (irc_splitter_rule(v->splitter)->takes_whole_words &&
        irc_table_find(&v->ids, e->word.data, e->word.size) >= 0) {
      add_symbol(e, e->word.data, (int)e->word.size);
    } else {
      encode_word(e);
    }
  }
  free(words.items);
  irc_text_free(&valid);
}

static void encode_pieces(encoder *e, const char *text, size_t size) {
  e->word.size = 0;
  irc_text_add(&e->word, e->vocabulary->adds_space ? piece_space : "");
  for (size_t i = 0; i < size; i++) {
    bool space = text[i] == ' ';
    irc_text_append(&e->word, space ? piece_space : &text[i], space ? strlen(piece_space) : 1);
  }
  encode_word(e);
}

// Marks the bytes that one special token takes, where no longer one has, and notes it at the first.
static void claim(const irc_vocabulary *v, int32_t id, irc_bytes text, bool *taken, int32_t *ids) {
  const char *start = text.data;
  irc_bytes spelling = v->entries[id].spelling;
  const char *found = NULL;
  for (size_t at = 0; (found = memmem(start + at, text.size - at, spelling.data, spelling.size));) {
    at = (size_t)(found - start);
    if (memchr(taken + at, true, spelling.size) != NULL) {
      at++;
      continue;
    }
    ids[at] = id + 1;
    memset(taken + at, true, spelling.size);
    at += spelling.size;
    while (v->entries[id].eats_space && at < text.size && !taken[at] && (uint8_t)start[at] < 0x80 &&
           isspace((uint8_t)start[at])) {
      taken[at++] = true;
    }
  }
}

bool irc_vocabulary_encode(const irc_vocabulary *vocabulary, irc_bytes text, irc_token_list *tokens,
                           irc_diag *diag) {
  if (text.size > IRC_MOST_PROMPT_BYTES) {
    return irc_fail(diag, IRC_BAD_INPUT, "the text is past the limit of 16 MiB");
  }
  bool *taken = IRC_NEW(bool, text.size);
  int32_t *ids = IRC_NEW(int32_t, text.size); // plus one
  for (int i = 0; i < vocabulary->specials.count && text.size > 0; i++) {
    claim(vocabulary, vocabulary->specials.items[i], text, taken, ids);
  }
  encoder e = {vocabulary, tokens, diag};
  for (size_t at = 0; at < text.size;) {
    const bool *next = memchr(taken + at, true, text.size - at);
    size_t end = next != NULL ? (size_t)(next - taken) : text.size;
    if (end > at) {
      (vocabulary->splitter ? encode_words : encode_pieces)(&e, (const char *)text.data + at,
                                                            end - at);
    }
    if (end < text.size && ids[end] != 0) {
      IRC_PUSH(*tokens, ids[end] - 1);
    }
    at = end + 1;
  }
  irc_text_free(&e.word);
  irc_text_free(&e.key);
  free(e.heap.items);
  free(ids);
  free(taken);
  return !irc_failed(diag);
}

static void decode_characters(const irc_vocabulary *v, irc_bytes spelling, irc_text *text) {
  for (size_t at = 0; at < spelling.size;) {
    const char *start = (const char *)spelling.data + at;
    uint32_t code = 0;
    size_t length = (size_t)irc_utf8_read(start, spelling.size - at, &code);
    if (length > 0 && v->splitter != NULL && code <= character_of_byte(0xad)) {
      irc_text_append(text, &(uint8_t){byte_of_character(code)}, 1);
    } else if (v->splitter == NULL && length == strlen(piece_space) &&
               memcmp(start, piece_space, length) == 0) {
      irc_text_add(text, " ");
    } else {
      length += length == 0;
      irc_text_append(text, start, length);
    }
    at += length;
  }
}

void irc_vocabulary_decode(const irc_vocabulary *vocabulary, int32_t token, irc_text *text) {
  const irc_vocabulary_entry *entry = &vocabulary->entries[token];
  const char *spelling = entry->spelling.data;
  if (entry->kind == IRC_TOKEN_NORMAL) {
    decode_characters(vocabulary, entry->spelling, text);
  } else if (entry->kind == IRC_TOKEN_USER_DEFINED) {
    irc_text_append(text, spelling, entry->spelling.size);
  } else if (entry->kind == IRC_TOKEN_BYTE && entry->spelling.size == strlen("<0xFF>")) {
    char digits[] = {spelling[3], spelling[4], '\0'};
    irc_text_append(text, &(uint8_t){strtoul(digits, NULL, 16)}, 1);
  }
}
