// The families of operators. Each is defined in the file of its name under operators/,
// or in a folder there.
#ifndef IRC_IR_ONNX_FAMILIES_H
#define IRC_IR_ONNX_FAMILIES_H

#include "ir/onnx/operators.h"

extern const irc_onnx_family irc_onnx_arithmetic;
extern const irc_onnx_family irc_onnx_activations;
extern const irc_onnx_family irc_onnx_constants;
extern const irc_onnx_family irc_onnx_shapes;
extern const irc_onnx_family irc_onnx_slicing;
extern const irc_onnx_family irc_onnx_indexing;
extern const irc_onnx_family irc_onnx_selecting;
extern const irc_onnx_family irc_onnx_reductions;
extern const irc_onnx_family irc_onnx_products;
extern const irc_onnx_family irc_onnx_convolutions;
extern const irc_onnx_family irc_onnx_norms;
extern const irc_onnx_family irc_onnx_resizing;
extern const irc_onnx_family irc_onnx_sampling;
extern const irc_onnx_family irc_onnx_attention;
extern const irc_onnx_family irc_onnx_recurrent;
extern const irc_onnx_family irc_onnx_quantising;
extern const irc_onnx_family irc_onnx_losses;
extern const irc_onnx_family irc_onnx_signals;
extern const irc_onnx_family irc_onnx_random;
extern const irc_onnx_family irc_onnx_branches;
extern const irc_onnx_family irc_onnx_loops;
extern const irc_onnx_family irc_onnx_sequences;

// ONNX Runtime's own, under operators/microsoft/.
extern const irc_onnx_family irc_onnx_fused;
extern const irc_onnx_family irc_onnx_fused_norms;
extern const irc_onnx_family irc_onnx_multi_head;
extern const irc_onnx_family irc_onnx_decoders;
extern const irc_onnx_family irc_onnx_blocks;
extern const irc_onnx_family irc_onnx_qlinear;

#define IRC_ONNX_FAMILY(name, title, rows)                                                         \
  const irc_onnx_family name = {"", title, rows, IRC_COUNT(rows)}
#define IRC_ONNX_MICROSOFT_FAMILY(name, title, rows)                                               \
  const irc_onnx_family name = {"com.microsoft", "`com.microsoft`: " title, rows, IRC_COUNT(rows)}

#endif
