// Products of two quantised factors, rewritten so that their codes are summed as integers.
#ifndef IRC_TARGETS_VULKAN_SCHEDULE_INTEGERS_H
#define IRC_TARGETS_VULKAN_SCHEDULE_INTEGERS_H

#include "targets/kernel/factor.h"
#include "targets/vulkan/schedule/job.h"

// Where neither factor's scale varies along the depth, and the sum fits, leaves centred codes as
// i32 factors, and moves the scales to the epilogue.
void irc_scale_after_summing(irc_kernel *kernel);

// Whether both factors are centred codes that irc_leave_bytes takes. Sets each one's description.
bool irc_has_byte_factors(const irc_kernel *kernel, irc_factor factors[2]);

// Whether a factor's zero point may be other than 0, so that the other's codes must be summed.
bool irc_has_zero_point(const irc_kernel *kernel, const irc_factor *factor);

// Leaves the codes themselves as the factors, and corrects the sum for their zero points in the
// epilogue. That may add launches. `factors` are those from before packing.
void irc_leave_bytes(irc_gpu_job *job, const irc_factor factors[2]);

// The i8 or u8 that a factor is a cast of, or IRC_NO_NODE.
int irc_bytes_under(const irc_kernel *kernel, int node);

#endif
