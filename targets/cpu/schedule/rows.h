// One step of a stage, for the schedulers of row kernels.
#ifndef IRC_TARGETS_CPU_SCHEDULE_ROWS_H
#define IRC_TARGETS_CPU_SCHEDULE_ROWS_H

#include "targets/loop/body.h"

irc_reg irc_cpu_stage_identity(const irc_point *point, const irc_stage *stage, int lanes);

// `total` combined with the stage's input at the point, by an FMA where that is a sum of products.
irc_reg irc_cpu_accumulate(const irc_point *point, const irc_stage *stage, irc_reg total,
                           const irc_known *known, int known_count);

#endif
