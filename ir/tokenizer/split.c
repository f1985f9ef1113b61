// The splitting rules, by the names that `tokenizer.ggml.pre` gives them.
#include "ir/tokenizer/split.h"

#include "runtime/base/text.h"

#include <assert.h>
#include <string.h>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

// Unicode's white space. PCRE2's \s also takes U+180E.
#define WHITE "\\t-\\r\\x{85}\\p{Z}"
#define SPACE "[" WHITE "]"
#define SYMBOLS " ?[^" WHITE "\\p{L}\\p{N}]+"
#define LEAD "[^\\r\\n\\p{L}\\p{N}]?"
// A run of spaces leaves its last to the word that follows.
#define SPACES SPACE "+(?![^" WHITE "])|" SPACE "+"
#define LINES SPACE "*[\\r\\n]+|" SPACES
#define CLITIC "'(?:[sStTmMdD]|[rRvV][eE]|[lL]{2})"
// Letters and marks. As in llama.cpp, those past ASCII count as of both cases.
#define UPPER "[^a-z\\p{C}\\p{N}\\p{P}\\p{S}\\p{Z}]"
#define LOWER "[^A-Z\\p{C}\\p{N}\\p{P}\\p{S}\\p{Z}]"

#define GPT2 "'(?:[stmd]|[rv]e|ll)| ?\\p{L}+| ?\\p{N}+|" SYMBOLS "|" SPACES
#define GPT4(digits) CLITIC "|" LEAD "\\p{L}+|" digits "|" SYMBOLS "[\\r\\n]*|" LINES
#define BY_CASE(ending, digits)                                                                    \
  LEAD UPPER "*" LOWER "+" ending "|" LEAD UPPER "+" LOWER "*" ending "|" digits "|" SYMBOLS       \
             "[\\r\\n/]*|" LINES

static const irc_split_rule rules[] = {
    {" llama-bpe llama3 llama-v3 falcon3 midm-2.0 ", {GPT4("\\p{N}{1,3}")}, true, true},
    {" smaug-bpe dbrx ", {GPT4("\\p{N}{1,3}")}},
    {" qwen2 deepseek-r1-qwen megrez stablelm2 ", {GPT4("\\p{N}")}},
    {" smollm starcoder refact command-r codeshell exaone minerva-7b ", {"\\p{N}", GPT2}},
    {" gpt-2 phi-2 mpt olmo trillion granite-docling ", {GPT2}},
    {" tekken pixtral ", {BY_CASE("", "\\p{N}")}, true, true},
    {" gpt-4o llama4 ", {BY_CASE("(?:" CLITIC ")?", "\\p{N}{1,3}")}},
    {" falcon ", {"[\\p{P}$+<=>^~|`]+", GPT2, "[0-9]{3}"}},
    {" deepseek-coder ",
     {"[\\r\\n]", SPACE "?\\p{L}+", SPACE "?\\p{P}+",
      "(?:(?!" SPACE ")[\\x{800}-\\x{9fa5}\\x{ac00}-\\x{d7ff}])+", "\\p{N}"}},
    {" default ", {"[\\p{P}$+<=>^~|]+", GPT2, "\\p{N}+", "[0-9]{3}"}},
};

struct irc_splitter {
  const irc_split_rule *rule;
  pcre2_code *patterns[IRC_MOST_SPLIT_PATTERNS + 1]; // ends in NULL
  pcre2_match_data *match;
  pcre2_match_context *context;
};

static const irc_split_rule *find_rule(const char *name) {
  irc_text word = {0};
  irc_text_format(&word, " %s ", name);
  const irc_split_rule *found = NULL;
  for (int i = 0; i < IRC_COUNT(rules) && strchr(name, ' ') == NULL; i++) {
    found = strstr(rules[i].names, word.data) != NULL ? &rules[i] : found;
  }
  irc_text_free(&word);
  return found;
}

irc_splitter *irc_splitter_new(const char *rule_name, irc_diag *diag) {
  const irc_split_rule *rule = find_rule(rule_name);
  if (rule == NULL) {
    irc_fail(diag, IRC_BAD_INPUT,
             "the tokenizer's splitting rule, '%.200s', is not supported; the model can still be "
             "measured, and run on token ids",
             rule_name);
    return NULL;
  }
  irc_splitter *splitter = IRC_NEW(irc_splitter, 1);
  splitter->rule = rule;
  for (int i = 0; i < IRC_MOST_SPLIT_PATTERNS && rule->patterns[i] != NULL; i++) {
    int error = 0;
    PCRE2_SIZE offset = 0;
    splitter->patterns[i] = pcre2_compile((PCRE2_SPTR)rule->patterns[i], PCRE2_ZERO_TERMINATED,
                                          PCRE2_UTF, &error, &offset, NULL);
    assert(splitter->patterns[i] != NULL);
  }
  splitter->match = pcre2_match_data_create(1, NULL);
  splitter->context = pcre2_match_context_create(NULL);
  pcre2_set_match_limit(splitter->context, UINT32_MAX); // one long run of spaces passes the default
  return splitter;
}

void irc_splitter_free(irc_splitter *splitter) {
  if (splitter != NULL) {
    for (int i = 0; splitter->patterns[i] != NULL; i++) {
      pcre2_code_free(splitter->patterns[i]);
    }
    pcre2_match_data_free(splitter->match);
    pcre2_match_context_free(splitter->context);
    free(splitter);
  }
}

const irc_split_rule *irc_splitter_rule(const irc_splitter *splitter) {
  return splitter->rule;
}

static void split_from(const irc_splitter *splitter, int pattern, const char *text, size_t size,
                       irc_word_list *words, irc_diag *diag) {
  if (size > 0 && splitter->patterns[pattern] == NULL) {
    IRC_PUSH(*words, (irc_bytes){text, size});
    return;
  }
  for (size_t done = 0; done < size && !irc_failed(diag);) {
    int result =
        pcre2_match(splitter->patterns[pattern], (PCRE2_SPTR)text, size, done,
                    PCRE2_NO_UTF_CHECK | PCRE2_NOTEMPTY, splitter->match, splitter->context);
    if (result < 0 && result != PCRE2_ERROR_NOMATCH) {
      PCRE2_UCHAR reason[256];
      pcre2_get_error_message(result, reason, sizeof reason);
      irc_fail(diag, IRC_UNAVAILABLE, "cannot split the text: %s", (const char *)reason);
    }
    const PCRE2_SIZE *ends = pcre2_get_ovector_pointer(splitter->match);
    size_t start = result < 0 ? size : ends[0];
    size_t end = result < 0 ? size : ends[1];
    split_from(splitter, pattern + 1, text + done, start - done, words, diag);
    split_from(splitter, pattern + 1, text + start, end - start, words, diag);
    done = end;
  }
}

bool irc_split(const irc_splitter *splitter, irc_bytes text, irc_word_list *words, irc_diag *diag) {
  split_from(splitter, 0, text.data, text.size, words, diag);
  return !irc_failed(diag);
}
