// The passes, and the manager that runs them by name.
#ifndef IRC_PASSES_PASS_H
#define IRC_PASSES_PASS_H

#include "ir/builder.h"
#include "runtime/base/progress.h"
#include "runtime/base/text.h"
#include "runtime/program/executable.h"

// What the passes know of the target and of the user's wishes.
typedef struct {
  enum {
    IRC_FUSE_ALL,
    IRC_FUSE_WITHIN_SOURCE, // --no-fuse: one kernel for each source instruction that moves data
    IRC_FUSE_NOTHING,       // the pass is disabled: one kernel for each primitive
  } fusion;
  irc_precision precision;
  bool merge_contractions;      // one wide matmul is worth more than several that share an operand
  bool fuse_few_rows;           // see passes/lower/few_rows.h
  bool pad_narrow_convolutions; // copy the input of a convolution with few channels, padded
  int widest_attention;         // the largest head size that the attention kernel takes
  irc_dtype activation_codes;   // u8 or i8, if the machine multiplies those faster; otherwise f32
} irc_pass_facts;

// A pass rewrites an entry or a body into a function with the same outputs and stores.
typedef bool irc_pass_function(irc_module *module, irc_function *function,
                               const irc_pass_facts *facts, irc_diag *diag);

typedef struct irc_pass {
  const char *name;
  const char *summary;
  irc_pass_function *run;
  bool needs_primitives; // it cannot take calls or composites
} irc_pass;

irc_pass_function irc_pass_inline, irc_pass_expand, irc_pass_fold_constants, irc_pass_simplify,
    irc_pass_cse, irc_pass_dce, irc_pass_fold_batch_norm, irc_pass_recognise_attention,
    irc_pass_specialise_bodies, irc_pass_hoist, irc_pass_narrow, irc_pass_merge_contractions,
    irc_pass_prepare_codes, irc_pass_lower_precision, irc_pass_layout, irc_pass_fuse,
    irc_pass_plan_memory;

// Lists of passes are names separated by commas, in which `default` is the whole pipeline.
typedef struct {
  const char *passes;      // NULL: default
  const char *disabled;    // may be NULL
  const char *print_after; // may be NULL, or `all`; the listings go to progress.note
  irc_progress progress;
  const irc_pass *extra; // more passes that the lists may name
  int extra_count;
} irc_pipeline;

typedef IRC_VECTOR(const irc_pass *) irc_pass_list;

// The built-in pass at this position, or NULL past the last.
const irc_pass *irc_pass_at(int position);

// Appends what the pipeline runs, in order. A disabled `fuse` stays, as it still forms kernels.
bool irc_pipeline_steps(const irc_pipeline *pipeline, irc_pass_list *steps, irc_diag *diag);

typedef IRC_VECTOR(irc_stage_time) irc_pass_times;

// Runs each pass on every entry, and the verifier after each. `times` may be NULL.
bool irc_run_passes(irc_module *module, const irc_pipeline *pipeline, const irc_pass_facts *facts,
                    irc_pass_times *times, irc_diag *diag);

// The same for a back end: whatever the pipeline leaves out, every entry ends as kernels. fills[e]
// receives irc_infer_fills of entry e.
bool irc_lower_module(irc_module *module, const irc_pipeline *pipeline, const irc_pass_facts *facts,
                      irc_fill *const *fills, irc_pass_times *times, irc_diag *diag);

// How to make up each of an entry's inputs, from what reads it. Run it after `inline` and `expand`,
// and before `fuse`.
void irc_infer_fills(const irc_module *module, const irc_function *function, irc_fill *fills);

#endif
