// Fitting names and shapes into a column.
#include "runtime/report/text/names.h"

#include "runtime/base/table.h"
#include "runtime/report/statistics.h"

#include <string.h>

enum { MOST_PARTS = 48, MOST_PASSES = 4, MOST_OPERANDS = 2 };

// Each part but the last ends with its separator.
typedef struct {
  const char *starts[MOST_PARTS + 1];
  int count;
} parts;

typedef struct {
  irc_table uses;    // how many names have a part
  irc_table telling; // the parts that some two names would be alike without
  int width;
} shortener;

static parts parts_of(const char *name) {
  static const char suffix[] = "_output_0";
  const char *end = name + strlen(name);
  end -= end - name > (ptrdiff_t)strlen(suffix) && strcmp(end - strlen(suffix), suffix) == 0
             ? strlen(suffix)
             : 0;
  parts p = {{name}};
  while (p.starts[p.count] < end) {
    const char *next = p.starts[p.count] + strcspn(p.starts[p.count], "/.") + 1;
    p.count++;
    p.starts[p.count] = next < end && p.count < MOST_PARTS ? next : end;
  }
  return p;
}

static size_t size_of(const parts *p, int i) {
  return (size_t)(p->starts[i + 1] - p->starts[i]);
}

// The part that says least, or -1. The last one and a layer's number always stay.
static int commonest(const shortener *s, const parts *p, const bool *dropped) {
  int best = -1;
  int most = 0;
  for (int i = 0; i < p->count - 1; i++) {
    int uses = irc_table_find(&s->uses, p->starts[i], size_of(p, i));
    if (!dropped[i] && uses > most && strchr("0123456789*", *p->starts[i]) == NULL &&
        irc_table_find(&s->telling, p->starts[i], size_of(p, i)) < 0) {
      best = i;
      most = uses;
    }
  }
  return best;
}

static void shorten(const shortener *s, const char *name, irc_text *text) {
  parts p = parts_of(name);
  bool dropped[MOST_PARTS] = {0};
  for (int next = 0; next >= 0;) {
    text->size = 0;
    irc_text_add(text, "");
    for (int i = 0; i < p.count; i++) {
      if (!dropped[i]) {
        irc_text_append(text, p.starts[i], size_of(&p, i) - (i + 1 < p.count && dropped[i + 1]));
      } else if (i == 0 || !dropped[i - 1]) {
        irc_text_add(text, "..");
      }
    }
    next = (int)text->size > s->width ? commonest(s, &p, dropped) : -1;
    if (next >= 0) {
      dropped[next] = true;
    }
  }
}

// Protects the first part in which they differ. Returns false if that is nothing new.
static bool tell_apart(shortener *s, const char *a, const char *b) {
  parts sides[] = {parts_of(a), parts_of(b)};
  int i = 0;
  while (i < sides[0].count && i < sides[1].count &&
         size_of(&sides[0], i) == size_of(&sides[1], i) &&
         memcmp(sides[0].starts[i], sides[1].starts[i], size_of(&sides[0], i)) == 0) {
    i++;
  }
  size_t known = s->telling.count;
  for (int side = 0; side < 2; side++) {
    if (i < sides[side].count) {
      irc_table_put(&s->telling, sides[side].starts[i], size_of(&sides[side], i), 0);
    }
  }
  return s->telling.count > known;
}

void irc_shorten_names(const char **names, int count, int width, irc_arena *arena) {
  shortener s = {.width = width};
  const char **whole =
      (const char **)irc_arena_copy(arena, (const void *)names, (size_t)count * sizeof *names);
  for (int i = 0; i < count; i++) {
    parts p = parts_of(names[i]);
    for (int j = 0; j < p.count; j++) {
      int uses = irc_table_find(&s.uses, p.starts[j], size_of(&p, j));
      irc_table_put(&s.uses, p.starts[j], size_of(&p, j), uses < 0 ? 1 : uses + 1);
    }
  }
  irc_text text = {0};
  bool again = true;
  for (int pass = 0; pass < MOST_PASSES && again; pass++) {
    irc_table owners = {0};
    again = false;
    for (int i = 0; i < count; i++) {
      if (strlen(whole[i]) > (size_t)width) {
        shorten(&s, whole[i], &text);
        names[i] = irc_arena_string(arena, text.data);
        int owner = irc_table_intern(&owners, text.data, text.size, i);
        again |= tell_apart(&s, whole[owner], whole[i]);
      }
    }
    irc_table_free(&owners);
  }
  irc_text_free(&text);
  irc_table_free(&s.uses);
  irc_table_free(&s.telling);
}

// An extent that varies is spelled by name, and counts as a long one.
static double elements_of(const char *type, const char *end) {
  enum { NAMED_EXTENT = 100 };
  double elements = 1;
  for (const char *at = type; at < end; at++) {
    if ((*at == '[' || *at == ',') && at[1] != ']') {
      double extent = strtod(at + 1, NULL);
      elements *= extent > 0 ? extent : NAMED_EXTENT;
    }
  }
  return elements;
}

const char *irc_brief_shapes(const char *shapes, irc_arena *arena) {
  const char *result = strstr(shapes, "-> ");
  if (result == NULL) {
    return shapes;
  }
  const char *starts[MOST_PARTS];
  int lengths[MOST_PARTS];
  double sizes[MOST_PARTS] = {0};
  int count = 0;
  for (const char *at = shapes, *end = NULL;
       count < MOST_PARTS && (end = strchr(at, ']')) != NULL && end < result; count++) {
    starts[count] = at;
    lengths[count] = (int)(end + 1 - at);
    sizes[count] = elements_of(at, end);
    at = end + 1 + strspn(end + 1, ", ");
  }
  // A residual has the result's type, and says less than two other matrices do.
  int matrices = 0;
  int residual = -1;
  for (int i = 0; i < count; i++) {
    matrices += memchr(starts[i], ',', (size_t)lengths[i]) != NULL;
    residual = strncmp(starts[i], result + strlen("-> "), (size_t)lengths[i]) == 0 ? i : residual;
  }
  if (residual >= 0 && matrices > MOST_OPERANDS) {
    sizes[residual] = 0;
  }
  int *order = irc_order_by_size(sizes, count);
  irc_text text = {0};
  for (int i = 0; i < count; i++) {
    for (int rank = 0; rank < count && rank < MOST_OPERANDS; rank++) {
      if (order[rank] == i) {
        irc_text_format(&text, "%s%.*s", text.size ? ", " : "", lengths[i], starts[i]);
      }
    }
  }
  const char *brief = irc_arena_format(arena, "%s%s%s", irc_text_string(&text),
                                       count > MOST_OPERANDS ? ", .. "
                                       : count > 0           ? " "
                                                             : "",
                                       result);
  irc_text_free(&text);
  free(order);
  return brief;
}
