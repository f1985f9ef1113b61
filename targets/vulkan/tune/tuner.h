// Choosing a kernel's schedule: the one that won a trial on this device, else the best estimate.
#ifndef IRC_TARGETS_VULKAN_TUNE_TUNER_H
#define IRC_TARGETS_VULKAN_TUNE_TUNER_H

#include "runtime/base/progress.h"
#include "targets/vulkan/schedule/job.h"

typedef struct {
  uint64_t key;
  const char *name;
  bool fresh; // from a trial in this compilation
} irc_winner;

typedef struct {
  const irc_gpu *gpu;
  bool tuning; // hold a trial for each kernel
  bool cached; // winners are read from the cache folder, and stored there
  irc_progress progress;
  IRC_VECTOR(irc_winner) winners;
  irc_table positions; // in `winners`, by key
  irc_arena arena;
} irc_tuner;

// The device's stored winners, as they lie in the cache folder. They decide a program's code.
irc_bytes irc_tuner_stored(const irc_gpu *gpu, irc_store *store);

irc_tuner irc_tuner_open(const irc_gpu *gpu, bool tuning, bool cached, irc_progress progress);
// Stores any new winners.
void irc_tuner_close(irc_tuner *tuner);

// Fails only if a trial cannot be run.
bool irc_tuner_choose(irc_tuner *tuner, const irc_gpu_job *job, irc_gpu_choice *choice);

#endif
