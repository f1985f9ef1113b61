// Quantised weights as they lie on a device, and the code that decodes them.
//
// They are packed in panels of four lines, so that one 16-byte access gives the same depths of
// four lines, a line in each lane. Every schedule reads this one layout.
#ifndef IRC_TARGETS_VULKAN_SCHEDULE_PACKED_H
#define IRC_TARGETS_VULKAN_SCHEDULE_PACKED_H

#include "targets/plan/compact.h"
#include "targets/vulkan/schedule/shader.h"

enum { IRC_PACKED_LINES = 4, IRC_LONGEST_SPAN = 32 };

struct irc_packed {
  int node; // the factor as an expression of the packed buffers, which any scheduler takes
  irc_compact compact; // its nodes are parts of that expression
  irc_axes columns;    // those that the panels cut up
  int inner;           // the last axis of the depth
  int64_t block;       // as irc_factor_block gives
  irc_index run;       // numbers the runs along `inner`, of all panels
};

// Returns false if the node is no quantised constant, or on failure. `own` are the parallel axes
// that the other factor lacks.
bool irc_pack_compact(const irc_gpu_job *job, int node, irc_axes own, bool wants_sums,
                      irc_packed *packed);

// The job's packed factor that is this node, if a thread can decode four of these lines by `span`
// depths together; otherwise NULL.
const irc_packed *irc_find_packed(const irc_gpu_job *job, int node, irc_axes lines, int span);

// How many accesses fetch one span, and the registers that they fill.
int irc_packed_accesses(const irc_packed *packed, int span);
double irc_packed_registers(const irc_gpu_job *job, const irc_packed *packed, int span);

// One shader's means of reading a packed factor.
typedef struct {
  const irc_packed *packed;
  int span;
  irc_reg table; // in shared memory, if the codes are places in one
} irc_packed_reader;

// The whole workgroup must come here together.
irc_packed_reader irc_packed_open(const irc_shader *shader, const irc_packed *packed, int span);

// Loads a span, which starts at the point, and computes nothing from it. A masked span has codes
// and planes of 0.
void irc_packed_fetch(const irc_packed_reader *reader, const irc_point *point, irc_reg *fetched);

// A fetched span. A weight is centred code * scale + offset; the last two may be IRC_NO_REG.
typedef struct {
  irc_packed_reader reader;
  irc_loops *b;
  const irc_reg *words;
  irc_reg depth; // its first, along the inner axis
  irc_dtype dtype;
  irc_reg zero, scale, offset;
  double uniform_zero; // counts where `zero` is IRC_NO_REG
  bool halves;         // f16 arithmetic gives the rounded weights exactly
} irc_span;

irc_span irc_packed_span(const irc_packed_reader *reader, const irc_point *point,
                         const irc_reg *fetched);

// Each takes a depth within the span, and gives a vector with a lane for each line.
irc_reg irc_span_centred(const irc_span *span, int depth);
irc_reg irc_span_weights(const irc_span *span, int depth);
// The weights of two depths, rounded to f16, in a u32.
irc_reg irc_span_halves(const irc_span *span, int depth);
// The codes of four depths, a byte each, in a u32. It is for products that are summed as integers.
irc_reg irc_span_bytes(const irc_span *span, int depth);

#endif
