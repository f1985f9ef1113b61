// Dividing a set of axes into parts, and looping over a part with vectors.
#ifndef IRC_TARGETS_CPU_SCHEDULE_WALK_H
#define IRC_TARGETS_CPU_SCHEDULE_WALK_H

#include "targets/loop/body.h"

// The points of some axes as a table: the inner axis gives the columns, and the others the rows.
// A part is some whole rows, or a piece of one. Its numbers are sizes.
typedef struct {
  irc_axes outer;
  int inner; // -1 when there are no axes
  int64_t rows, columns;
  int64_t row_parts, column_parts;
  int64_t part_columns;
  int64_t count;
} irc_partition;

// Makes about `parts` parts, which start at multiples of `granule` columns.
irc_partition irc_partition_axes(const irc_kernel *kernel, irc_axes axes, int inner, int64_t parts,
                                 int64_t granule);

// For axes that vary: parts of one row, and of at most `most` columns.
irc_partition irc_partition_in_runs(const irc_kernel *kernel, irc_axes axes, int inner,
                                    int64_t most);

static inline int64_t irc_partition_count(const irc_partition *partition) {
  return partition->count;
}

typedef struct {
  irc_reg begin, end;
} irc_range;

// One of `parts` nearly equal pieces of [0, count).
irc_range irc_even_share(irc_loops *b, irc_reg part, int64_t parts, int64_t count);

irc_range irc_part_rows(irc_loops *b, const irc_partition *partition, irc_reg part);
irc_range irc_part_columns(irc_loops *b, const irc_partition *partition, irc_reg part);

// Emits code at each point. With `widest` above 1 the inner axis goes in vectors: that wide while
// they fit, then halving down to `narrowest`, the last one masked. Otherwise the point keeps the
// lanes that it came with.
typedef struct {
  void (*emit)(void *context, const irc_point *point);
  void *context;
  int widest, narrowest;
} irc_visitor;

void irc_walk_part(irc_point point, const irc_partition *partition, irc_reg part,
                   const irc_visitor *visitor);

// The mask of the lanes below `count`, or IRC_NO_REG if that is known to be all of them.
irc_reg irc_first_lanes(irc_loops *b, irc_reg count, int lanes);

// The point with lanes along an axis, from `at`, masked if the axis varies or may end among them.
// `at` is a multiple of `lanes`.
irc_point irc_point_along(irc_point point, int axis, irc_reg at, int lanes);

// How far apart the node's largest load reads along an axis; INT64_MAX if that is irregular.
int64_t irc_read_stride(const irc_kernel *kernel, int node, int axis);

#endif
