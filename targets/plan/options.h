// What one compilation is asked for.
#ifndef IRC_TARGETS_PLAN_OPTIONS_H
#define IRC_TARGETS_PLAN_OPTIONS_H

#include "passes/pass.h"
#include "runtime/program/executor.h"

typedef enum {
  IRC_SCHEDULE_TUNED,
  IRC_SCHEDULE_PLAIN, // one element at a time, with no vectors or tiles
} irc_schedule_style;

typedef enum {
  IRC_EMIT_NOTHING,
  IRC_EMIT_LOOPS,
  IRC_EMIT_LLVM,
  IRC_EMIT_ASM,
  IRC_EMIT_GLSL,
  IRC_EMIT_SPIRV,
} irc_emit_stage;

// Receives one stage of each kernel's code, in order, on the caller's thread.
typedef struct {
  irc_emit_stage stage;
  bool (*write)(void *context, const char *kernel_name, irc_bytes code, irc_diag *diag);
  void *context;
} irc_listing;

// A field that decides the code must also be in the cache's key: see cache_key.c.
typedef struct {
  irc_target target;
  int threads;     // 0: irc_default_threads()
  int device;      // -1: the best one
  const char *cpu; // what to generate code for; NULL: this machine
  irc_schedule_style schedule;
  irc_precision precision;
  bool no_fuse;
  bool no_winograd;
  bool no_cooperative_matrices;
  bool tune;
  bool no_cache; // tuned schedules are neither read nor stored
  irc_pipeline pipeline;
  irc_listing listing;
  irc_progress progress;
} irc_compile_options;

#endif
