// What both targets' attention schedulers share: which queries go together, and which keys they
// see.
#ifndef IRC_TARGETS_LOOP_ATTENTION_H
#define IRC_TARGETS_LOOP_ATTENTION_H

#include "targets/loop/body.h"

// A head is one set of keys and values. Its rows are all the queries that use them: each position
// in turn, for every member of the group that shares the head.
typedef struct {
  irc_axes head_axes, group_axes;
  int64_t heads, group, queries, rows;
  int64_t keys, depth, width;
  int64_t most_seen;    // the keys that all of a head's rows can see between them
  int64_t usually_seen; // likewise, when a cache is half full
  // All those are at the bounds. Code goes by these, which are sizes.
  struct {
    int64_t heads, group, queries, rows, keys;
  } run;
} irc_attention_sizes;

irc_attention_sizes irc_attention_measure(const irc_kernel *kernel);

// A head's point at one of its rows.
irc_point irc_attention_row(irc_point head, const irc_attention_sizes *sizes, irc_reg row);

typedef struct {
  irc_reg begin, end;
} irc_keys;

// Whether a query's position can hide a key from it.
static inline bool irc_attention_is_positional(const irc_attention *a) {
  return a->causal || a->window || a->offset != IRC_NO_NODE;
}

// The position of a head's first query. It is a load, so schedulers get it once.
irc_reg irc_attention_start(const irc_point *head);

// The keys that the queries from `first` to `last` see between them; begin <= end. Both ends rise
// with the queries.
irc_keys irc_attention_keys(const irc_point *head, irc_reg start, irc_reg first, irc_reg last);

// One of `parts` runs of the keys, each but the last a multiple of `granule` long. Runs that are
// not needed are empty.
irc_keys irc_attention_part(irc_loops *b, irc_keys keys, irc_reg part, int64_t parts,
                            int64_t granule);

// The scores of `first` and the keys after it, with -inf for those that are not among `seen`.
irc_reg irc_attention_hide(irc_loops *b, irc_reg scores, irc_reg first, irc_keys seen);

// Weighted sums of values, over the total of their weights.
irc_reg irc_attention_normalise(irc_loops *b, const irc_attention *a, irc_reg sums, irc_reg total);

#endif
