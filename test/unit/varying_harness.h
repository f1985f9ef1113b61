// Shapes that vary through the public interface, for any target.
#ifndef IRC_TEST_UNIT_VARYING_HARNESS_H
#define IRC_TEST_UNIT_VARYING_HARNESS_H

#include "irc/compiler.h"
#include "test/unit/check_main.h"

#include <stdlib.h>

enum { COLUMNS = 8, KEPT = 0, MEANS = 1 };

#define SUCCEEDS(call) ck_assert_msg(call, "%s", irc_diag_message(diag))

static inline irc_executable *compile_positives(const char *target, irc_diag *diag) {
  irc_compiler *compiler = irc_compiler_new();
  SUCCEEDS(irc_compiler_set(compiler, "target", target, diag));
  irc_executable *executable =
      irc_compile_file(compiler, IRC_SOURCE_DIR "/docs/examples/positives.ir", diag);
  SUCCEEDS(executable != NULL);
  irc_compiler_free(compiler);
  return executable;
}

// Every third row is positive, from the second on. The caller frees the table.
static inline float *bind_table(irc_instance *instance, int64_t rows, irc_diag *diag) {
  size_t size = (size_t)rows * COLUMNS * sizeof(float);
  float *table = NULL;
  ck_assert_int_eq(posix_memalign((void **)&table, 64, size), 0);
  for (int64_t i = 0; i < rows * COLUMNS; i++) {
    int64_t row = i / COLUMNS;
    table[i] = row % 3 == 1 ? (float)row : -1;
  }
  SUCCEEDS(irc_instance_bind_shaped_input(instance, 0, table, size, 2, (int64_t[]){rows, COLUMNS},
                                          diag));
  return table;
}

static inline void check_rows(irc_instance *instance, int64_t rows, irc_diag *diag) {
  float *table = bind_table(instance, rows, diag);
  int64_t shape[2];
  SUCCEEDS(irc_instance_run(instance, diag) &&
           irc_instance_output_shape(instance, KEPT, shape, diag));
  ck_assert_int_eq(shape[0], (rows + 1) / 3);
  ck_assert_int_eq(shape[1], COLUMNS);
  size_t size = (size_t)shape[0] * COLUMNS * sizeof(float);
  float *kept = malloc(size + 1);
  SUCCEEDS(irc_instance_copy_output(instance, KEPT, kept, size, diag));
  double sum = (double)(shape[0] - rows);
  for (int64_t row = 0; row < shape[0]; row++) {
    ck_assert(kept[(row * COLUMNS) + COLUMNS - 1] == (float)((3 * row) + 1));
    sum += kept[row * COLUMNS];
  }
  float means[COLUMNS];
  SUCCEEDS(irc_instance_copy_output(instance, MEANS, means, sizeof means, diag));
  ck_assert_double_eq_tol(means[0], sum / (double)rows, 1e-4);
  free(kept);
  free(table);
}

static inline void check_many_shapes(const char *target) {
  irc_diag *diag = irc_diag_new();
  irc_executable *executable = compile_positives(target, diag);
  irc_instance *instance = irc_instance_new(executable, 2, -1, diag);
  SUCCEEDS(instance != NULL);
  static const int64_t rows[] = {5, 1, 1000, 5, 5, 64, 2, 333};
  for (size_t i = 0; i < sizeof rows / sizeof *rows; i++) {
    check_rows(instance, rows[i], diag);
  }
  irc_instance_free(instance);
  irc_executable_free(executable);
  irc_diag_free(diag);
}

#endif
