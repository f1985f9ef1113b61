// Time by module, as text.
#include "runtime/report/modules.h"
#include "runtime/report/text/names.h"
#include "runtime/report/text/page.h"

#include <math.h>
#include <string.h>

enum { MOST_LINES = 20, NAME_WIDTH = 46, DEEPEST_INDENT = 16 };
// Of all the time. Smaller modules are left out, and larger ones too if the lines run out.
#define LEAST_SHARE 0.005

// A module that has nothing but one other shares that one's line.
typedef struct {
  const irc_module_time *module; // the innermost
  const char *label;             // indented
} tree_line;

typedef struct {
  irc_module_tree tree;
  double least_ms;
  int width;
  IRC_VECTOR(tree_line) lines;
  int hidden;
} outline;

static double size_of(const irc_module_time *module) {
  return fmax(module->time[0].value, module->time[1].value);
}

static bool only_wraps(const outline *o, int at) {
  const irc_module_time *own = &o->tree.items[at];
  return at + 1 < own->end && own[1].end == own->end && own[1].launches == own->launches &&
         own[1].time[0].value == own->time[0].value;
}

static void add_lines(outline *o, int first, int end, int indent) {
  for (int at = first; at < end; at = o->tree.items[at].end) {
    const irc_module_time *outer = &o->tree.items[at];
    int inner = at;
    while (only_wraps(o, inner)) {
      inner++;
    }
    if (size_of(outer) < o->least_ms) {
      o->hidden++;
      continue;
    }
    const irc_module_time *module = &o->tree.items[inner];
    const char *name = module->path + (outer->name - outer->path);
    irc_shorten_names(&name, 1, o->width - indent, &o->tree.arena);
    IRC_PUSH(o->lines,
             (tree_line){module, irc_arena_format(&o->tree.arena, "%*s%s", indent, "", name)});
    add_lines(o, inner + 1, outer->end, (int)irc_min(indent + 2, DEEPEST_INDENT));
  }
}

static outline outline_of(const irc_report *const *reports, int count, bool whole, int width) {
  outline o = {irc_modules_of(reports, count), -INFINITY, width};
  add_lines(&o, 0, o.tree.count, 0);
  double least_ms =
      fmax(LEAST_SHARE * fmax(reports[0]->kernel.value, reports[count - 1]->kernel.value),
           IRC_RESOLUTION_MS);
  for (bool again = !whole && o.lines.count > MOST_LINES / 2; again;
       again = o.lines.count > MOST_LINES) {
    o.lines.count = o.hidden = 0;
    o.least_ms = least_ms;
    add_lines(&o, 0, o.tree.count, 0);
    least_ms *= 1.25;
  }
  return o;
}

static void end_outline(outline *o, irc_text *text) {
  if (o->hidden > 0) {
    irc_text_format(text, "  %d of under %s each %s left out; --rows modules lists all.\n",
                    o->hidden, irc_duration(o->least_ms).text, o->hidden == 1 ? "is" : "are");
  }
  free(o->lines.items);
  irc_arena_free(&o->tree.arena);
}

static void write_module(irc_page *p, const char *label, const irc_module_time *module,
                         double whole_ms) {
  double ms = module->time[0].value;
  irc_text_add(p->text, "  ");
  irc_text_add_column(p->text, label, NAME_WIDTH);
  irc_text_format(p->text, " %5d", module->count);
  if (ms < IRC_RESOLUTION_MS * module->count) {
    irc_text_format(p->text, " %21s\n", module->launches == 0 ? "not run" : IRC_BELOW_RESOLUTION);
    return;
  }
  irc_text_format(p->text, " %10s %10s %5.1f%%", irc_duration(ms).text,
                  irc_duration(ms / module->count).text, 100 * ms / whole_ms);
  irc_text_add_rate(p->text, irc_giga_rate(module->flops, ms), 8);
  if (p->report->has_ceilings) {
    irc_text_add_ceiling(p->text, module->ceiling_ms, ms, 7);
  }
  irc_text_add(p->text, "\n");
}

void irc_page_modules(irc_page *p) {
  const irc_report *report = p->report;
  outline o = outline_of(&report, 1, p->detailed || p->rows == IRC_ROWS_MODULES, NAME_WIDTH);
  double whole_ms = 0;
  irc_module_time rest = {.count = 1};
  for (int i = 0; i < report->rows.count; i++) {
    const irc_row *row = &report->rows.items[i];
    whole_ms += fmax(row->time.value, 0);
    if (row->module[0] == '\0') {
      rest.time[0].value += row->time.value;
      rest.launches += row->count;
      rest.flops += row->flops;
      rest.ceiling_ms += row->ceiling_ms;
    }
  }
  if (o.tree.count > 0) {
    irc_text_format(p->text, "\nModules:\n  %-*s %5s %10s %10s %6s %8s%s\n", NAME_WIDTH, "Path",
                    "Count", "Time", "Each", "Share", "GFLOP/s",
                    report->has_ceilings ? " Ceiling" : "");
  } else if (p->rows == IRC_ROWS_MODULES) {
    irc_text_add(p->text, "\nModules: the model names none.\n");
  }
  for (int i = 0; i < o.lines.count; i++) {
    write_module(p, o.lines.items[i].label, o.lines.items[i].module, whole_ms);
  }
  if (o.tree.count > 0 && rest.launches > 0) {
    write_module(p, "(in no module)", &rest, whole_ms);
  }
  end_outline(&o, p->text);
}

void irc_comparison_modules(const irc_comparison *comparison, bool whole, irc_text *text) {
  outline o = outline_of(comparison->reports, 2, whole, IRC_CHANGE_NAME_WIDTH);
  if (o.tree.count > 0) {
    irc_text_format(text, "\n  %-*s %10s %10s  Change\n", IRC_CHANGE_NAME_WIDTH, "Module", "Old",
                    "New");
  }
  for (int i = 0; i < o.lines.count; i++) {
    const irc_module_time *module = o.lines.items[i].module;
    irc_text_add_change(text, o.lines.items[i].label, module->time[IRC_BEFORE].value,
                        module->time[IRC_AFTER].value, irc_module_change(module));
  }
  end_outline(&o, text);
}
