// The composites' expansions, which irc_expand chooses among.
#ifndef IRC_IR_EXPAND_EXPANSIONS_H
#define IRC_IR_EXPAND_EXPANSIONS_H

#include "ir/builder.h"

// Builds the composite on `operands`. irc_expand casts the result to the composite's type.
typedef irc_value irc_expansion(irc_builder *b, const irc_instruction *composite,
                                const irc_value *operands);

irc_expansion irc_expand_max_pool, irc_expand_avg_pool, irc_expand_conv_transpose;
irc_expansion irc_expand_quantize, irc_expand_round_to_int8;
irc_expansion irc_expand_uniform, irc_expand_normal;

// Gives the values, and their places.
void irc_expand_top_k(irc_builder *b, const irc_instruction *composite, irc_value x,
                      irc_value *results);

// A vector with one element for each channel, shaped to broadcast over [batch, channels, ...].
irc_value irc_per_channel(irc_builder *b, irc_value vector, int rank);

#endif
