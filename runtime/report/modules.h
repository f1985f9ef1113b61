// Time by the user's modules, as a tree.
#ifndef IRC_RUNTIME_REPORT_MODULES_H
#define IRC_RUNTIME_REPORT_MODULES_H

#include "runtime/base/text.h"
#include "runtime/report/report.h"

// Its figures take in those of the modules under it. Arrays have an element for each report.
typedef struct {
  const char *path, *name; // the name is the path's last part
  int depth;               // 0 at the top
  int end;                 // the modules under it lie between it and this
  int count;               // of the modules that a path with `*` stands for
  int64_t launches;
  irc_estimate time[2];
  double flops, bytes, ceiling_ms; // of the last report
  int slowest_row;                 // likewise; -1 if it has none there
} irc_module_time;

typedef struct {
  irc_module_time *items; // in preorder, with siblings in the order run
  int count;
  irc_arena arena;
} irc_module_tree;

// The tree of one report or of two, with each layer's number as `*`. Free its arena.
irc_module_tree irc_modules_of(const irc_report *const *reports, int count);
// The same of one report, with each layer apart.
irc_module_tree irc_numbered_modules_of(const irc_report *report);

// The second report's time less the first's.
irc_estimate irc_module_change(const irc_module_time *module);

// Adds the path with `*` for each layer's number.
void irc_add_folded_path(irc_text *text, const char *path);

#endif
