// Branches and loops that run with the model. A body is first built into the draft like anything
// else, on placeholders for what changes from round to round. It is then copied into a function,
// whose further arguments are the earlier values that it reads.
#ifndef IRC_IR_ONNX_NODE_OUTLINE_H
#define IRC_IR_ONNX_NODE_OUTLINE_H

#include "ir/onnx/node/node.h"

// A stretch of the draft, and the values that it gives.
typedef struct {
  irc_value start, end;
  irc_value *results;
} irc_onnx_body;

typedef struct {
  irc_onnx_body body;
  irc_value *initial, *current; // of each carried value, whose next is the body's result
  int count, capacity;
  int first_size; // the dimensions from this node on are set by each round
} irc_onnx_loop;

static inline irc_value irc_onnx_draft_end(const irc_onnx_node *n) {
  return n->b->function->instructions.count;
}

// Gives a body the dimensions that are set from `start` on, and that no other body has.
void irc_onnx_claim_dims(irc_onnx_node *n, const irc_onnx_body *body, irc_value start);

// Returns the first of `count` results.
irc_value irc_onnx_emit_if(irc_onnx_node *n, irc_value condition, const irc_onnx_body branches[2],
                           int count);

irc_onnx_loop irc_onnx_begin_loop(irc_onnx_node *n, int most_carried);
// Returns what stands for the value during a round. It stays the same unless it is passed on.
irc_value irc_onnx_carry(irc_onnx_node *n, irc_onnx_loop *loop, irc_value initial,
                         const char *name);
void irc_onnx_pass_on(irc_onnx_node *n, irc_onnx_loop *loop, irc_value current, irc_value next);
// With a `condition`, which is one of the carried values, it is a `while`.
void irc_onnx_end_loop(irc_onnx_node *n, irc_onnx_loop *loop, irc_value limit, irc_value condition);
// What a carried value has come to, once the loop has ended.
irc_value irc_onnx_final(const irc_onnx_loop *loop, irc_value current);

// Carries a tensor of zeros, and puts each round's item at its position along a new first axis.
irc_value irc_onnx_collect(irc_onnx_node *n, irc_onnx_loop *loop, irc_value item,
                           irc_value position, int64_t extent);

#endif
