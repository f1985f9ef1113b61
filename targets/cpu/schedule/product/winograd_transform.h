// The transforms of Winograd's F(2, 3) and F(4, 3) along one axis. `size` results come from
// size + 2 products.
#ifndef IRC_TARGETS_CPU_SCHEDULE_PRODUCT_WINOGRAD_TRANSFORM_H
#define IRC_TARGETS_CPU_SCHEDULE_PRODUCT_WINOGRAD_TRANSFORM_H

#include "targets/loop/loop.h"

enum { IRC_WINOGRAD_TAPS = 3, IRC_WINOGRAD_MOST_POINTS = 6 };

// What each tap of a filter adds to each point.
typedef struct {
  double factors[IRC_WINOGRAD_TAPS][IRC_WINOGRAD_MOST_POINTS];
} irc_winograd_filter;

irc_winograd_filter irc_winograd_filter_matrix(int size);

// These work in place: on size + 2 inputs, and from size + 2 products to `size` results.
void irc_winograd_input(irc_loops *b, int size, irc_reg *values);
void irc_winograd_output(irc_loops *b, int size, irc_reg *values);

#endif
