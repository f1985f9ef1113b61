// The plan as the compile driver sees it.
#ifndef IRC_TARGETS_PLAN_PLAN_STATE_H
#define IRC_TARGETS_PLAN_PLAN_STATE_H

#include "ir/origin.h"
#include "targets/plan/backend.h"
#include "targets/plan/packed_copy.h"
#include "targets/plan/share.h"

struct irc_plan {
  irc_module *module;
  irc_executable *executable;
  irc_diag *diag;
  IRC_VECTOR(irc_loops *) code; // of each of the executable's kernels
  irc_table code_ids, constant_ids, size_lists;
  irc_shared_constants shared;
  IRC_VECTOR(irc_packed_copy) copies; // of the tied tables
  bool is_rehearsal;                  // weights are packed, but launches are dropped

  // The entry being planned.
  const irc_function *function;
  irc_entry *entry;
  size_t planned_size; // of the arena, before the temporaries
  int loop_depth;

  // The instruction being scheduled.
  const irc_instruction *instruction;
  irc_launch label; // what its launches have in common
  size_t temporaries_size;
  int64_t when, need; // as in irc_launch_sizes
  irc_origin_list sources;
  irc_table launched; // the ids of all sources that some launch has named
};

// Starts on one of the entry's instructions.
void irc_plan_begin_instruction(irc_plan *plan, const irc_instruction *instruction);

// Binds a constant's data, which is copied into the executable once.
irc_binding irc_plan_constant(irc_plan *plan, const void *data, size_t size);

void irc_plan_free(irc_plan *plan);

// Packs the weights that are also gathered from, such as a tied embedding, so that the gathers can
// read the packed copies. It comes before the first entry.
void irc_plan_tied_tables(irc_plan *plan, irc_backend *backend);

// Adds the launches of every instruction of an entry, which has been fused.
bool irc_plan_entry(irc_plan *plan, int entry, irc_backend *backend);

// Fills in plan->label for plan->instruction: its name, group, shapes and sources.
void irc_label_instruction(irc_plan *plan);

// naming.c: two parts of that, for when plan->sources are the instruction's.
const char *irc_name_group(irc_plan *plan);
const char *irc_name_module(irc_plan *plan);

// Fills in a launch's arithmetic and traffic, and returns them as sizes.
irc_launch_sizes irc_label_work(const irc_kernel *kernel, const irc_loops *code, bool is_main_step,
                                irc_launch *launch);

// Cuts that down to the keys that attention's queries see, or says how it follows their offset.
void irc_label_attention_work(irc_plan *plan, const irc_kernel *kernel, const irc_loops *code,
                              irc_launch *launch);

// Notes that the current instruction's sources have a launch.
void irc_label_launched(irc_plan *plan);

// For each entry, if there are several, the ids of the source instructions that it reaches. Call it
// before the passes. The caller frees each table, and the array.
irc_table *irc_find_entry_sources(irc_module *module);

// Lists the entry's source instructions that no launch names, each with its fate.
void irc_label_elided(irc_plan *plan, const irc_table *own);

#endif
