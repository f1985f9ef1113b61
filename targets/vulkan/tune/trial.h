// Running several choices for one kernel on the device, to check and time them.
#ifndef IRC_TARGETS_VULKAN_TUNE_TRIAL_H
#define IRC_TARGETS_VULKAN_TUNE_TRIAL_H

#include "targets/vulkan/schedule/job.h"

// Emits a choice into a job of its own, whose temporaries the kernel keeps until the job is freed.
irc_gpu_job irc_gpu_trial_emit(const irc_gpu_job *job, const irc_gpu_choice *choice);
void irc_gpu_trial_free(irc_gpu_job *own, int buffer_count);

// choices[0] is the reference, and is not timed. Sets the time of each of the others, or INFINITY
// where its result, on made-up inputs, is not the reference's.
bool irc_gpu_trial_run(const irc_gpu_job *job, const irc_gpu_choices *choices, double *microseconds,
                       irc_diag *diag);

#endif
