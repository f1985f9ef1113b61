// The ONNX operators that irc imports: a table for each family.
#ifndef IRC_IR_ONNX_OPERATORS_H
#define IRC_IR_ONNX_OPERATORS_H

#include "ir/module.h"

enum { IRC_ONNX_NEWEST_OPSET = 29 };

typedef struct irc_onnx_node irc_onnx_node;

typedef struct {
  const char *name;
  // Returns the first output, or IRC_NO_VALUE once it has set that too on the node.
  irc_value (*import)(irc_onnx_node *node);
  int variant; // tells apart the operators that share a function
  // Takes f16 and bf16 inputs as f32 and rounds its outputs once, as it is several instructions.
  bool widen;
  const char *label; // in reports, if that is not its name in snake case
  const char *known; // the inputs whose values must be known when importing, for the docs
  const char *note;  // for the docs
} irc_onnx_operator;

typedef struct {
  const char *domain, *title;
  const irc_onnx_operator *operators;
  int count;
} irc_onnx_family;

// NULL past the last one.
const irc_onnx_family *irc_onnx_family_at(int position);

#endif
