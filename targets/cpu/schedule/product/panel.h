// One panel of a product's quantised weights: decoding it, and multiplying rows by it.
#ifndef IRC_TARGETS_CPU_SCHEDULE_PRODUCT_PANEL_H
#define IRC_TARGETS_CPU_SCHEDULE_PRODUCT_PANEL_H

#include "targets/cpu/schedule/product/matmul.h"

typedef struct {
  const irc_matmul *m;
  irc_point point; // has the batch
  irc_reg batch, panel;
  int vectors;
  // Scratch memory, or IRC_NO_REG: the panel's operands and parameters when it is decoded once for
  // many rows, and what a padded tap of the left operand reads.
  irc_reg operands, parameters, padding;
} irc_cpu_panel;

// A place in the depth: `ahead` elements on from the start of a unit of the inner axis.
typedef struct {
  irc_reg tap, unit;
  int64_t ahead;
} irc_depth;

// The point with the lanes of one of the panel's vectors.
irc_point irc_cpu_panel_vector(const irc_cpu_panel *panel, irc_point point, int v);

// Where a vector's words for the unit start, among all the packed codes.
irc_reg irc_cpu_panel_words(const irc_cpu_panel *panel, irc_depth at, int v);

// A weight is its stored code times `scale`, plus `bias`, which may be IRC_NO_REG.
typedef struct {
  irc_reg scale, bias;
} irc_scaling;

irc_scaling irc_cpu_panel_scaling(const irc_cpu_panel *panel, irc_depth at, int v);

// The right operand of the product's step. Floats need the scaling of their block, unless their
// sums are scaled. Then the code is not shifted out of its byte, so is 256 times too large for each
// place that it lies past a multiple of 4.
irc_reg irc_cpu_panel_operand(const irc_cpu_panel *panel, irc_depth at, int v,
                              const irc_scaling *scaling);

// Finds the scratch memory, and fills in the padding.
void irc_cpu_panel_prepare(irc_cpu_panel *panel);

// For integer steps: decodes the whole panel into its scratch memory.
void irc_cpu_panel_expand(const irc_cpu_panel *panel);

// For float steps: decodes some of a tap's depth, up to whole units, to the strip's elements.
void irc_cpu_panel_decode(const irc_cpu_panel *panel, irc_reg tap, irc_range depths, irc_strip to);

// The sums of a tile of rows over the whole depth: see irc_matmul.block. The tile is number
// `place` of the `tiles` that share the fetching of the next panel; with 0, it is not fetched.
irc_tile irc_cpu_panel_multiply(const irc_cpu_panel *panel, irc_reg row, int rows, irc_reg place,
                                int64_t tiles);

#endif
