// The CPU executor, on machine code that jumps to a C function.
#include "runtime/base/host.h"
#include "runtime/program/executor.h"
#include "test/unit/check_main.h"

#include <fenv.h>
#include <float.h>
#include <limits.h>
#include <math.h>
#include <stdalign.h>
#include <stdio.h>
#include <string.h>

enum { COUNT = 7, BYTES = COUNT * sizeof(float) };

static void halve(void *const *buffers, int64_t task, void *scratch) {
  (void)scratch;
  ((float *)buffers[1])[task] = ((const float *)buffers[0])[task] / 2;
}

static irc_bytes jump_to(irc_cpu_kernel *kernel, irc_arena *arena) {
#if defined(__x86_64__)
  const uint32_t jump[2] = {0x000225ff, 0}; // jmp [rip + 2]
#else
  const uint32_t jump[2] = {0x58000050, 0xd61f0200}; // ldr x16, 8; br x16
#endif
  char *code = irc_arena_allocate(arena, 16);
  memcpy(code, jump, 8);
  memcpy(code + 8, (const void *)&kernel, 8);
  return (irc_bytes){code, 16};
}

static void add_launch(irc_executable *executable, int kernel, irc_binding from, irc_binding to) {
  irc_binding bindings[] = {from, to};
  IRC_PUSH(irc_main_entry(executable)->launches,
           (irc_launch){.kernel = kernel,
                        .grid = {kernel == IRC_KERNEL_DELAY ? 1 : COUNT, 1, 1},
                        .bindings = irc_arena_copy(&executable->arena, bindings, sizeof bindings),
                        .binding_count = 2,
                        .delay_us = 200});
}

// Halves its input, delays it by 200 us, and halves it again.
static irc_executor *new_executor(int threads) {
  irc_executable *executable = irc_executable_new(IRC_TARGET_CPU);
  irc_port port = {.name = "x", .type = {IRC_F32, 1, {COUNT}}};
  IRC_PUSH(irc_main_entry(executable)->inputs, port);
  IRC_PUSH(irc_main_entry(executable)->outputs, port);
  IRC_PUSH(executable->kernels, (irc_code){.name = "halve"});
  executable->code = jump_to(halve, &executable->arena);
  executable->arena_size = (size_t)2 * IRC_ALIGNMENT;
  irc_binding first = {IRC_SPACE_ARENA, .size = BYTES};
  irc_binding second = {IRC_SPACE_ARENA, .offset = IRC_ALIGNMENT, .size = BYTES};
  add_launch(executable, 0, (irc_binding){IRC_SPACE_INPUT, .size = BYTES}, first);
  add_launch(executable, IRC_KERNEL_DELAY, first, second);
  add_launch(executable, 0, second, (irc_binding){IRC_SPACE_OUTPUT, .size = BYTES});
  irc_diag diag = {0};
  irc_executor *executor = irc_cpu_executor_new(
      executable, &(irc_executor_options){.threads = threads, .poison = true}, &diag);
  ck_assert_ptr_nonnull(executor);
  return executor;
}

static void free_executor(irc_executor *executor) {
  irc_executable *executable = (irc_executable *)executor->executable;
  executor->methods->destroy(executor);
  irc_executable_free(executable);
}

// Returns the last element of the output, when every input element is `value`.
static float run_on(irc_executor *executor, irc_run run, float value) {
  float data[COUNT];
  for (int i = 0; i < COUNT; i++) {
    data[i] = value;
  }
  irc_diag diag = {0};
  ck_assert(executor->methods->write_input(executor, 0, data, &diag));
  ck_assert(executor->methods->flush_caches(executor, &diag));
  ck_assert(executor->methods->run(executor, &run, &diag));
  ck_assert(executor->methods->read_output(executor, 0, data, &diag));
  return data[COUNT - 1];
}

START_TEST(only_plain_and_timed_runs_compute) {
  for (int threads = 1; threads <= 3; threads++) {
    irc_executor *executor = new_executor(threads);
    double group_ns[3] = {0};
    irc_probes probes = {(const int[]){1, 2, 3}, 3, group_ns};
    ck_assert_float_nan(run_on(executor, (irc_run){IRC_RUN_DRY}, 4));
    ck_assert_float_nan(run_on(executor, (irc_run){IRC_RUN_EMPTY}, 4));
    ck_assert_float_nan(run_on(executor, (irc_run){IRC_RUN_EMPTY_TIMED, &probes}, 4));
    ck_assert_float_eq(run_on(executor, (irc_run){IRC_RUN_PLAIN}, 4), 1);
    ck_assert_float_eq(run_on(executor, (irc_run){IRC_RUN_TIMED, &probes}, 8), 2);
    ck_assert_double_ge(group_ns[1], 200e3);
    ck_assert_float_eq(run_on(executor, (irc_run){IRC_RUN_PLAIN, .end = 2}, 12), 2);
    ck_assert_float_eq(run_on(executor, (irc_run){IRC_RUN_PLAIN, .first = 2, .end = 3}, 0), 3);
    free_executor(executor);
  }
}
END_TEST

START_TEST(denormals_are_zero_in_a_run_and_the_callers_mode_returns) {
  irc_executor *executor = new_executor(2);
  fesetround(FE_UPWARD);
  ck_assert(run_on(executor, (irc_run){IRC_RUN_PLAIN}, FLT_MIN) == 0);
  volatile float smallest_normal = FLT_MIN;
  volatile float one = 1;
  ck_assert(smallest_normal / 2 > 0);
  ck_assert(one + smallest_normal > 1);
  fesetround(FE_TONEAREST);
  free_executor(executor);
}
END_TEST

START_TEST(a_bound_buffer_is_used_in_place) {
  irc_executor *executor = new_executor(1);
  alignas(IRC_ALIGNMENT) float output[COUNT] = {0};
  executor->methods->bind(executor, IRC_SPACE_OUTPUT, 0, output);
  run_on(executor, (irc_run){IRC_RUN_PLAIN}, 4);
  executor->methods->bind(executor, IRC_SPACE_OUTPUT, 0, NULL);
  ck_assert_float_eq(run_on(executor, (irc_run){IRC_RUN_PLAIN}, 8), 2);
  ck_assert_float_eq(output[0], 1);
  free_executor(executor);
}
END_TEST

static int quota_of(const char *membership) {
  char path[PATH_MAX];
  const char *root = IRC_SOURCE_DIR "/test/unit/cgroup";
  snprintf(path, sizeof path, "%s/%s", root, membership);
  return irc_host_cpu_quota(path, root);
}

START_TEST(the_tightest_control_group_sets_the_quota) {
  ck_assert_int_eq(quota_of("version2.txt"), 2);
  ck_assert_int_eq(quota_of("version1.txt"), 1);
  ck_assert_int_eq(quota_of("unlimited.txt"), INT_MAX);
  ck_assert_int_eq(quota_of("absent.txt"), INT_MAX);
}
END_TEST

IRC_TEST_MAIN(only_plain_and_timed_runs_compute,
              denormals_are_zero_in_a_run_and_the_callers_mode_returns,
              a_bound_buffer_is_used_in_place, the_tightest_control_group_sets_the_quota)
