// Sorting a line by integer keys.
#ifndef IRC_TARGETS_CPU_SCHEDULE_SORT_H
#define IRC_TARGETS_CPU_SCHEDULE_SORT_H

#include "targets/cpu/schedule/schedule.h"

// These do what irc_emit_line does, for a sort.
void irc_emit_rank_sort(const irc_point *point, int vector_bytes);
void irc_emit_radix_sort(const irc_point *point);

#endif
