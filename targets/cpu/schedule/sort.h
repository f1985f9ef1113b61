// Sorting a long line without comparing its elements.
#ifndef IRC_TARGETS_CPU_SCHEDULE_SORT_H
#define IRC_TARGETS_CPU_SCHEDULE_SORT_H

#include "targets/cpu/schedule/schedule.h"

bool irc_cpu_sorts_by_radix(const irc_kernel *kernel);
// Does what irc_emit_line does, for such a kernel.
void irc_emit_radix_sort(const irc_point *point);

#endif
