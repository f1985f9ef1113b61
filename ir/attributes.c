// The attribute column of the op table.
#include "ir/attributes.h"

#include "runtime/base/text.h"
#include "runtime/tensor/number.h"

#include <assert.h>
#include <string.h>

static const char *const columns[IRC_OP_COUNT] = {
#define IRC_OP(id, name, fewest, most, traits, types, attributes, rule) attributes,
#include "ir/ops.def"
#undef IRC_OP
};

static const char *const kinds[] = {
    [IRC_ATTR_INT] = "int",           [IRC_ATTR_BOOL] = "bool",     [IRC_ATTR_FLOAT] = "float",
    [IRC_ATTR_INTS] = "ints",         [IRC_ATTR_STRING] = "string", [IRC_ATTR_DTYPE] = "dtype",
    [IRC_ATTR_FUNCTION] = "function",
};

static const char *take_word(const char *text, char *word, size_t room) {
  size_t length = strcspn(text, ":= ");
  assert(length < room);
  memcpy(word, text, length);
  word[length] = '\0';
  return text + length;
}

int irc_attr_specs(irc_op op, irc_attr_spec *specs) {
  int count = 0;
  for (const char *text = columns[op]; *text != '\0'; text += *text == ' ') {
    assert(count < IRC_MAX_ATTRS);
    irc_attr_spec *spec = &specs[count++];
    *spec = (irc_attr_spec){0};
    char kind[12];
    text = take_word(text, spec->name, sizeof spec->name);
    text = take_word(text + 1, kind, sizeof kind);
    spec->may_vary = strncmp(kind, "size", 4) == 0;
    spec->kind = strcmp(kind, "sizes") == 0 ? IRC_ATTR_INTS : IRC_ATTR_INT;
    for (int i = 0; i < IRC_COUNT(kinds); i++) {
      spec->kind = strcmp(kinds[i], kind) == 0 ? (irc_attr_kind)i : spec->kind;
    }
    spec->required = *text != '=';
    if (!spec->required) {
      text = take_word(text + 1, spec->fallback, sizeof spec->fallback);
    }
  }
  return count;
}

int irc_attr_find(irc_op op, const irc_attr_spec *specs, int count, const char *name,
                  irc_diag *diag) {
  for (int i = 0; i < count; i++) {
    if (strcmp(specs[i].name, name) == 0) {
      return i;
    }
  }
  irc_suggestion suggestion = {name};
  irc_text known = {0};
  for (int i = 0; i < count; i++) {
    irc_suggest(&suggestion, specs[i].name);
    irc_text_format(&known, "%s%s", i ? ", " : "", specs[i].name);
  }
  if (suggestion.best != NULL) {
    irc_fail(diag, IRC_BAD_INPUT, "%s has no attribute '%s'; did you mean '%s'?", irc_op_name(op),
             name, suggestion.best);
  } else {
    irc_fail(diag, IRC_BAD_INPUT, "%s has no attribute '%s'; it takes %s", irc_op_name(op), name,
             count ? known.data : "none");
  }
  irc_text_free(&known);
  return -1;
}

irc_attr irc_attr_default(const irc_attr_spec *spec) {
  irc_attr attr = {spec->name, spec->kind, .list = {NULL, 0}};
  if (spec->kind == IRC_ATTR_STRING) {
    attr.string = spec->fallback;
  } else if (spec->kind == IRC_ATTR_FLOAT) {
    attr.number = irc_parse_float(IRC_F64, spec->fallback, NULL);
  } else if (spec->kind == IRC_ATTR_BOOL) {
    attr.integer = strcmp(spec->fallback, "true") == 0;
  } else if (spec->kind == IRC_ATTR_INT) {
    attr.integer = strtoll(spec->fallback, NULL, 10);
  }
  return attr;
}

irc_attr irc_attr_copy(irc_arena *arena, const irc_attr *attr) {
  irc_attr copy = *attr;
  copy.name = irc_arena_string(arena, attr->name);
  if (attr->kind == IRC_ATTR_INTS) {
    copy.list.items =
        irc_arena_copy(arena, attr->list.items, (size_t)attr->list.count * sizeof(int64_t));
  } else if (attr->kind == IRC_ATTR_STRING) {
    copy.string = irc_arena_string(arena, attr->string);
  }
  return copy;
}
