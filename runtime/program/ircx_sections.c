// The sections of a .ircx file's description: their tags, their order, and what a reader does with
// one that it does not know. A new section goes in the table below.
#include "runtime/program/ircx_records.h"

#include <string.h>

typedef struct {
  char tag[8];
  irc_transfer *transfer;
  enum { ONCE, AT_MOST_ONCE, FOR_EACH_ENTRY } appears;
} section;

// In the order of a file, in which each comes after all that it refers to but its blocks.
static const section sections[] = {
    {"model", irc_transfer_model, ONCE},
    {"code", irc_transfer_code, ONCE},
    {"ceilings", irc_transfer_ceilings, AT_MOST_ONCE},
    {"memory", irc_transfer_memory, ONCE},
    {"sizes", irc_transfer_sizes, AT_MOST_ONCE},
    {"entry", irc_transfer_entry, FOR_EACH_ENTRY},
    {"steps", irc_transfer_steps, AT_MOST_ONCE},
    {"blocks", irc_transfer_blocks, ONCE},
};

enum { MUST_UNDERSTAND = 1 }; // of a section's flags

static bool has_steps(const irc_executable *executable) {
  bool found = false;
  for (int i = 0; i < executable->entries.count; i++) {
    found = found || executable->entries.items[i].steps.count > 0;
  }
  return found;
}

static void write_section(irc_describer *d, const section *kind) {
  irc_text_append(d->stream.output, kind->tag, sizeof kind->tag);
  irc_stream_integer(&d->stream, kind->transfer == irc_transfer_ceilings ? 0 : MUST_UNDERSTAND, 0,
                     0, NULL);
  irc_record record = irc_record_begin(&d->stream, NULL);
  kind->transfer(d);
  irc_record_end(&d->stream, record, NULL);
}

void irc_ircx_describe(const irc_executable *executable, irc_text *description,
                       irc_ircx_blocks *blocks) {
  irc_describer d = {
      {description, IRC_IRCX_VERSION}, (irc_executable *)executable, .blocks = blocks};
  for (const section *kind = sections; kind < sections + IRC_COUNT(sections); kind++) {
    int count = kind->appears == FOR_EACH_ENTRY           ? executable->entries.count
                : kind->transfer == irc_transfer_ceilings ? executable->ceiling_kernels != NULL
                : kind->transfer == irc_transfer_sizes    ? executable->sizes.nodes.count > 0
                : kind->transfer == irc_transfer_steps    ? has_steps(executable)
                                                          : 1;
    for (int i = 0; i < count; i++) {
      write_section(&d, kind);
    }
  }
  free(d.claims.items);
}

static const section *find_section(const char *tag) {
  for (int i = 0; i < IRC_COUNT(sections); i++) {
    if (memcmp(sections[i].tag, tag, sizeof sections[i].tag) == 0) {
      return &sections[i];
    }
  }
  return NULL;
}

// Checks that the sections from `first` up to `end` may be absent.
static void pass_by(irc_describer *d, const section *first, const section *end) {
  for (const section *kind = first; kind < end; kind++) {
    irc_stream_require(&d->stream, kind->appears == AT_MOST_ONCE, "the order of the sections");
  }
}

static void read_sections(irc_describer *d) {
  irc_stream *s = &d->stream;
  const section *expected = sections;
  while (s->next < s->end && s->fault == NULL) {
    int64_t word = irc_stream_integer(s, 0, INT64_MIN, INT64_MAX, "a section's tag");
    int64_t flags = irc_stream_integer(s, 0, INT64_MIN, INT64_MAX, "a section's flags");
    const char *tag = (const char *)&word;
    const char *name = irc_arena_format(s->arena, "the section '%.8s'", tag);
    const section *kind = find_section(tag);
    irc_record record = irc_record_begin(s, name);
    if (kind == NULL) {
      irc_stream_require_known(s, !(flags & MUST_UNDERSTAND), name);
      s->next = s->end;
    } else {
      bool repeats = kind + 1 == expected && kind->appears == FOR_EACH_ENTRY;
      irc_stream_require(&d->stream, kind >= expected || repeats, "the order of the sections");
      pass_by(d, expected, kind);
      expected = kind + 1;
      if (s->fault == NULL) {
        kind->transfer(d);
      }
    }
    irc_record_end(s, record, name);
  }
  pass_by(d, expected, sections + IRC_COUNT(sections));
}

bool irc_ircx_read_description(irc_bytes description, int version, irc_executable *executable,
                               irc_ircx_blocks *blocks, irc_diag *diag) {
  const char *start = description.data;
  irc_describer d = {{NULL, version, start, start + description.size, .arena = &executable->arena},
                     executable,
                     .blocks = blocks};
  if (version == 1) {
    irc_read_version_1(&d);
  } else {
    read_sections(&d);
  }
  free(d.claims.items);
  if (d.stream.is_newer) {
    return irc_fail(diag, IRC_BAD_INPUT,
                    "the file needs a later irc than %s, which does not know all of %s",
                    IRC_VERSION, d.stream.fault);
  }
  return d.stream.fault == NULL ||
         irc_fail(diag, IRC_BAD_INPUT, "the file is malformed, at %s in its description",
                  d.stream.fault);
}
