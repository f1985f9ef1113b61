// States and entries through the public interface, for any target.
#ifndef IRC_TEST_UNIT_STATE_HARNESS_H
#define IRC_TEST_UNIT_STATE_HARNESS_H

#include "irc/compiler.h"
#include "test/unit/check_main.h"

#include <string.h>

enum { ROWS = 8, WIDTH = 256, LOG = 0, AT = 1 };

#define SUCCEEDS(call) ck_assert_msg(call, "%s", irc_diag_message(diag))

static inline irc_executable *compile_log(const char *target, irc_diag *diag) {
  irc_compiler *compiler = irc_compiler_new();
  SUCCEEDS(irc_compiler_set(compiler, "target", target, diag));
  SUCCEEDS(irc_compiler_set_dim(compiler, "length", ROWS, diag));
  irc_executable *executable =
      irc_compile_file(compiler, IRC_SOURCE_DIR "/docs/examples/log.ir", diag);
  SUCCEEDS(executable != NULL);
  irc_compiler_free(compiler);
  return executable;
}

static inline void run_entry(irc_instance *instance, const char *entry, irc_diag *diag) {
  SUCCEEDS(irc_instance_choose_entry(instance, entry, diag) && irc_instance_run(instance, diag));
}

static inline int64_t runs_logged(irc_instance *instance, irc_diag *diag) {
  int64_t at = -1;
  SUCCEEDS(irc_instance_read_state(instance, AT, &at, sizeof at, diag));
  return at;
}

static inline void check_measuring_keeps_states(irc_instance *instance, irc_diag *diag) {
  float before[ROWS][WIDTH];
  float after[ROWS][WIDTH];
  int64_t at = runs_logged(instance, diag);
  irc_options *options = irc_options_new();
  SUCCEEDS(irc_options_set(options, "iterations", "3", diag) &&
           irc_options_set(options, "warmup", "2", diag) &&
           irc_options_set(options, "ceilings", "off", diag));
  SUCCEEDS(irc_instance_read_state(instance, LOG, before, sizeof before, diag));
  irc_report *report = irc_instance_measure_with(instance, options, diag);
  SUCCEEDS(report != NULL);
  SUCCEEDS(irc_instance_read_state(instance, LOG, after, sizeof after, diag));
  ck_assert_mem_eq(before, after, sizeof after);
  ck_assert_int_eq(runs_logged(instance, diag), at);
  irc_report_free(report);
  irc_options_free(options);
}

static inline void check_states(const char *target) {
  irc_diag *diag = irc_diag_new();
  irc_executable *executable = compile_log(target, diag);
  irc_instance *instance = irc_instance_new(executable, 2, -1, diag);
  irc_instance *other = irc_instance_new(executable, 1, -1, diag);
  SUCCEEDS(instance != NULL && other != NULL);
  float x[WIDTH] = {0};
  float row[WIDTH] = {0};
  int64_t next = 0;
  SUCCEEDS(irc_instance_bind_input(instance, 0, x, sizeof x, diag) &&
           irc_instance_bind_output(instance, 0, &next, sizeof next, diag) &&
           irc_instance_choose_entry(instance, "recent", diag) &&
           irc_instance_bind_output(instance, 0, row, sizeof row, diag));
  for (int run = 1; run <= 3; run++) {
    x[WIDTH - 1] = (float)(10 * run);
    run_entry(instance, "main", diag);
    run_entry(instance, "recent", diag);
    ck_assert_int_eq(next, run);
    ck_assert_float_eq(row[WIDTH - 1], x[WIDTH - 1]);
  }
  ck_assert_int_eq(runs_logged(other, diag), 0);

  SUCCEEDS(irc_instance_choose_entry(instance, NULL, diag));
  check_measuring_keeps_states(instance, diag);
  ck_assert_int_eq(next, 4);

  SUCCEEDS(irc_instance_write_state(instance, AT, &(int64_t){2}, sizeof(int64_t), diag));
  run_entry(instance, "recent", diag);
  ck_assert_float_eq(row[WIDTH - 1], 20);
  SUCCEEDS(irc_instance_write_state(instance, LOG, NULL, 0, diag));
  run_entry(instance, "recent", diag);
  ck_assert_float_eq(row[WIDTH - 1], 0);
  ck_assert_int_eq(runs_logged(instance, diag), 2);
  SUCCEEDS(irc_instance_reset_states(instance, diag));
  run_entry(instance, "main", diag);
  ck_assert_int_eq(next, 1);

  irc_instance_free(other);
  irc_instance_free(instance);
  irc_executable_free(executable);
  irc_diag_free(diag);
}

#endif
