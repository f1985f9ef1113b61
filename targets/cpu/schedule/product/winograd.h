// A 3x3 convolution of stride 1 as Winograd's algorithm sees it. winograd_plan.c decides, and
// winograd.c writes the code.
#ifndef IRC_TARGETS_CPU_SCHEDULE_PRODUCT_WINOGRAD_H
#define IRC_TARGETS_CPU_SCHEDULE_PRODUCT_WINOGRAD_H

#include "targets/cpu/schedule/product/matmul.h"
#include "targets/cpu/schedule/product/winograd_transform.h"

// The result is cut into square patches. Each of a patch's transformed points is a matrix product
// of its own, with a row for each patch.
typedef struct {
  int left;
  int pixel_axes[2], tap_axes[2], depth_axis, column_axis;
  irc_axes image_axes;
  int size, side, points; // a patch has size x size results, and side x side points
  int64_t across[2];      // patches down and across an image
  int64_t patches, depth, columns;

  int lanes, vectors;
  irc_tiling tiling; // of the patches
  // A task takes a chunk of the tiles through a group of panels. With one group, it transforms its
  // own inputs. With more, a launch before it does so for all.
  int64_t chunks, groups, group_panels;
  // Where the images or their sides vary, `across`, `patches` and `chunks` end as sizes.
  int64_t chunk_tiles; // the most in a chunk
  int weights;         // a buffer: [group][point][panel][depth][width]
} irc_winograd;

// Returns false if the product is no such convolution, or is faster as it stands.
bool irc_plan_winograd(const irc_cpu_context *c, irc_kernel *kernel, const irc_matmul *m,
                       irc_winograd *w);

// The same, and adds the launches.
bool irc_cpu_winograd(const irc_cpu_context *c, irc_kernel *kernel, const irc_matmul *m);

#endif
