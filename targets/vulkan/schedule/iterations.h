// Counting a thread's loop iterations, for devices that cap them: see IRC_GPU_LONG_LOOPS.
#ifndef IRC_TARGETS_VULKAN_SCHEDULE_ITERATIONS_H
#define IRC_TARGETS_VULKAN_SCHEDULE_ITERATIONS_H

#include "targets/vulkan/schedule/job.h"

// What a thread holds of a cooperative matrix, on the one driver that caps loops.
enum { IRC_FRAGMENT_ELEMENTS = 8 };

// At most how often one thread tests a loop's condition. A loop whose bound is read from memory
// counts as one that runs once.
double irc_count_iterations(const irc_loops *code);

// The steps that a thread may take in one launch, if each is an iteration that evaluates all of the
// job's expressions. It leaves room for short loops besides. INT32_MAX on a device with no cap.
int64_t irc_gpu_most_steps(const irc_gpu_job *job);

#endif
