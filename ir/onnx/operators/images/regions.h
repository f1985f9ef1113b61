// The regions of RoiAlign.
#ifndef IRC_IR_ONNX_OPERATORS_REGIONS_H
#define IRC_IR_ONNX_OPERATORS_REGIONS_H

#include "ir/onnx/node/node.h"

// Along one axis of the image, in pixels.
typedef struct {
  int64_t bins;
  irc_value start, bin_size; // one for each region, along the first axis of the rank asked for
} irc_onnx_regions;

irc_onnx_regions irc_onnx_read_regions(irc_onnx_node *n, int axis, int rank);

// The whole operator, with no `sampling_ratio`. `images` has each region's image, as an i64.
irc_value irc_onnx_align_adaptively(irc_onnx_node *n, irc_value x, irc_value images, bool largest);

#endif
