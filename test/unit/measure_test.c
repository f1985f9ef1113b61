// The accounting, the roofline and the findings, on a machine whose costs are known.
#include "test/unit/fake_machine.h"

static fake_machine *machine;
static fake_executor *fake;
static irc_report *report;

static void begin(void) {
  machine = fake_machine_new();
  fake = machine->executors;
}

static void end(void) {
  irc_report_free(report);
  fake_machine_free(machine);
}

// Two launches of 200 us and 1 ms.
static void begin_with_two_launches(void) {
  begin();
  fake->base.threads = 1;
  fake_launch(fake, "a", 200000);
  fake_launch(fake, "b", 1000000);
}

static void measure_rounds(int rounds) {
  report = fake_measure(fake, (irc_measure_options){.iterations = rounds});
}

// The kinds of the findings, in order.
static void assert_findings(const char *wanted) {
  irc_text kinds = {0};
  for (int i = 0; i < report->findings.count; i++) {
    irc_text_format(&kinds, "%s%s", i ? " " : "", report->findings.items[i].kind);
  }
  ck_assert_str_eq(irc_text_string(&kinds), wanted);
  irc_text_free(&kinds);
}

START_TEST(every_cost_lands_on_its_own_line) {
  begin_with_two_launches();
  measure_rounds(100);
  ASSERT_NS(report->total.trimmed_mean.value, 1200000 + 2 * LAUNCH_NS + WALK_NS);
  ASSERT_NS(report->rows.items[0].time.value, 200000);
  ASSERT_NS(report->rows.items[1].time.value, 1000000);
  ASSERT_NS(report->rows.items[1].raw_ms, 1000000 + LAUNCH_NS + PROBE_NS);
  ASSERT_NS(report->rows.items[1].dispatch_ms, LAUNCH_NS);
  ASSERT_NS(report->kernel.value, 1200000);
  ASSERT_NS(report->dispatch.value, 2 * LAUNCH_NS);
  ASSERT_NS(report->dry_run.value, WALK_NS);
  ASSERT_NS(report->profiler_overhead.value, 2 * PROBE_NS);
  ASSERT_NS(report->unattributed.value, 0);
  assert_findings("");
  end();
}
END_TEST

START_TEST(time_that_no_timestamp_sees_is_unattributed_and_not_spread) {
  begin_with_two_launches();
  fake->hidden_ns = 300000;
  measure_rounds(100);
  ASSERT_NS(report->unattributed.value, 300000);
  ASSERT_NS(report->rows.items[0].time.value, 200000);
  assert_findings("unattributed");
  end();
}
END_TEST

// `a`; then three rounds of `b` and a branch between `c` and `d`, which takes `c` twice; then `e`,
// in a loop whose count is 0.
START_TEST(rows_are_counted_and_decisions_have_their_own_line) {
  begin_with_two_launches();
  fake_launch(fake, "c", 30000)->flops = 100;
  fake_launch(fake, "d", 40000);
  fake_launch(fake, "e", 50000)->flops = 100;
  const irc_binding condition = {.size = 1, .dtype = IRC_BOOL};
  const irc_host_step steps[] = {
      {IRC_STEP_LAUNCH, 0, 1, .next = 1},
      {IRC_STEP_LOOP, .next = 6, .condition = condition, .limit = 100},
      {IRC_STEP_LAUNCH, 1, 2, .next = 3},
      {IRC_STEP_BRANCH, .otherwise = 5, .next = 6, .condition = condition},
      {IRC_STEP_LAUNCH, 2, 3, .next = 5},
      {IRC_STEP_LAUNCH, 3, 4, .next = 6},
      {IRC_STEP_LOOP, .next = 8, .count = {.size = 8, .dtype = IRC_I64}},
      {IRC_STEP_LAUNCH, 4, 5, .next = 8},
  };
  for (int i = 0; i < IRC_COUNT(steps); i++) {
    IRC_PUSH(irc_main_entry(fake->executable)->steps, steps[i]);
  }
  ck_assert(irc_steps_are_sound(fake->base.entry));
  fake->answers = (const int64_t[]){1, 1, 1, 0, 1, 1, 0, 0};
  fake->decision_ns = 20000;
  fake->submit_ns = 15000;
  fake->executable->target = IRC_TARGET_VULKAN;
  measure_rounds(14);
  const int64_t counts[] = {1, 3, 2, 1, 0};
  for (int i = 0; i < IRC_COUNT(counts); i++) {
    ck_assert_int_eq(report->rows.items[i].count, counts[i]);
    ASSERT_NS(report->rows.items[i].time.value, counts[i] * fake->kernel_ns[i]);
    ASSERT_NS(report->rows.items[i].dispatch_ms, counts[i] * LAUNCH_NS);
  }
  ck_assert_double_eq(report->rows.items[2].flops, 200);
  ck_assert_double_eq(report->rows.items[4].flops, 0);
  ck_assert_int_eq(report->decisions, 8);
  ASSERT_NS(report->decisions_ms, 8 * 20000);
  ASSERT_NS(report->submit_ms, 15000);
  ASSERT_NS(report->dispatch.value, 8 * 20000 + 15000 + 7 * LAUNCH_NS);
  ASSERT_NS(report->kernel.value, 3300000);
  ASSERT_NS(report->unattributed.value, 0);
  end();
}
END_TEST

START_TEST(a_gpu_has_its_submit_and_overlap_apart) {
  begin_with_two_launches();
  fake->executable->target = IRC_TARGET_VULKAN;
  fake->base.overlaps = true;
  fake->submit_ns = 15000;
  fake->overlap_ns = 40000;
  fake->barrier_ns = 700000;
  measure_rounds(9);
  ASSERT_NS(report->submit_ms, 15000);
  ASSERT_NS(report->dispatch.value, 15000 + 2 * LAUNCH_NS);
  ASSERT_NS(report->rows.items[0].dispatch_ms, LAUNCH_NS);
  ASSERT_NS(report->overlap.value, 40000);
  ASSERT_NS(report->unattributed.value, 0);
  end();
}
END_TEST

START_TEST(each_round_has_every_kind_and_starts_with_another) {
  enum { KINDS = 5 };
  begin_with_two_launches();
  measure_rounds(KINDS);
  const char *rounds = machine->log.data + machine->log.size - (size_t)KINDS * KINDS;
  ck_assert_str_eq(rounds, "0123410432234013210440123");
  end();
}
END_TEST

static int64_t steady_slowing(int launch, int run) {
  return launch == 0 ? 10000 * (int64_t)run : 0;
}

START_TEST(a_steady_drift_is_not_unattributed_in_the_fewest_rounds) {
  begin_with_two_launches();
  fake->noise_ns = steady_slowing;
  measure_rounds(4);
  ASSERT_NS(report->unattributed.value, 0);
  ASSERT_NS(report->profiler_overhead.value, 2 * PROBE_NS);
  end();
}
END_TEST

START_TEST(launches_as_short_as_the_clock_are_timed_in_groups) {
  begin();
  for (int i = 0; i < 999; i++) {
    fake_launch(fake, "a", 8);
  }
  fake_launch(fake, "b", 5000);
  measure_rounds(100);
  ck_assert_int_lt(report->group_count, 10);
  ck_assert(report->rows.items[500].estimated && !report->rows.items[999].estimated);
  ASSERT_NS(report->rows.items[500].time.value, 8);
  ASSERT_NS(report->rows.items[999].time.value, 5000);
  ASSERT_NS(report->profiler_overhead.value, report->group_count * PROBE_NS);
  ASSERT_NS(report->unattributed.value, 0);
  assert_findings("overhead");
  end();
}
END_TEST

START_TEST(a_very_short_program_is_timed_in_batches) {
  begin();
  fake_launch(fake, "a", 10);
  measure_rounds(5);
  ck_assert_int_gt(report->repeats, 30);
  ASSERT_NS(report->total.trimmed_mean.value, 10 + LAUNCH_NS + WALK_NS);
  ASSERT_NS(report->kernel.value, 10);
  end();
}
END_TEST

static int64_t stalls_now_and_then(int launch, int run) {
  return launch == 0 && run % 7 == 0 ? 900000 : 0;
}

START_TEST(slow_runs_leave_the_rows_alone_and_are_blamed_on_the_right_one) {
  begin_with_two_launches();
  fake->noise_ns = stalls_now_and_then;
  measure_rounds(140);
  ASSERT_NS(report->rows.items[0].time.value, 200000);
  ASSERT_NS(report->total.max - report->total.min, 900000);
  ASSERT_NS(report->unattributed.value, 0);
  assert_findings("slow_runs");
  ck_assert_ptr_nonnull(strstr(report->findings.items[0].message, "row 0 (a) grows"));
  end();
}
END_TEST

// Every run stalls, a few of them in the first launch.
static int64_t stalls_somewhere(int launch, int run) {
  return launch == (run % 12 >= 2) ? 500000 : 0;
}

START_TEST(a_row_that_holds_a_stall_has_a_margin_to_match) {
  begin_with_two_launches();
  fake->noise_ns = stalls_somewhere;
  measure_rounds(28);
  irc_estimate time = report->rows.items[0].time;
  ck_assert_double_gt(time.value, 0.21);
  ck_assert_double_lt(time.value - time.margin, 0.2);
  end();
}
END_TEST

static int64_t slows_down_evenly(int launch, int run) {
  return (int64_t)(launch ? 5000 : 1000) * (run % 100);
}

START_TEST(a_noisy_machine_is_sampled_for_the_whole_budget) {
  begin_with_two_launches();
  fake->noise_ns = slows_down_evenly;
  report = fake_measure(fake, (irc_measure_options){.budget_s = 0.5});
  ck_assert_double_eq_tol((double)machine->now_ns / 1e9, 0.53, 0.03);
  assert_findings("noise");
  end();
}
END_TEST

START_TEST(a_steady_machine_is_sampled_until_the_tail_is_known) {
  begin_with_two_launches();
  measure_rounds(0);
  ck_assert_int_eq(report->rounds, 100);
  end();
}
END_TEST

START_TEST(a_lopsided_kernel_shows_as_waiting) {
  begin();
  fake_launch(fake, "a", 800000)->grid[0] = 2;
  fake_launch(fake, "b", 400000);
  measure_rounds(10);
  ASSERT_NS(report->rows.items[0].busy_ms[1], 200000);
  ASSERT_NS(report->thread_times[0].busy_ms, 1200000);
  ASSERT_NS(report->thread_times[1].wait_ms, 600000);
  ASSERT_NS(report->wait_ms, 300000);
  assert_findings("imbalance serial samples");
  end();
}
END_TEST

// A hundred turns of `a`, which is too short to share; and one of two copies.
START_TEST(findings_count_a_loop_by_its_turns_and_leave_out_what_did_not_run) {
  begin();
  fake_launch(fake, "a", 10000);
  fake_launch(fake, "b", 45000)->op = "copy";
  fake_launch(fake, "c", 45000)->op = "copy";
  const irc_host_step steps[] = {
      {IRC_STEP_LOOP, .next = 2, .limit = 100}, {IRC_STEP_LAUNCH, 0, 1, .next = 2},
      {IRC_STEP_LAUNCH, 1, 2, .next = 3},       {IRC_STEP_LOOP, .next = 5},
      {IRC_STEP_LAUNCH, 2, 3, .next = 5},
  };
  for (int i = 0; i < IRC_COUNT(steps); i++) {
    IRC_PUSH(irc_main_entry(fake->executable)->steps, steps[i]);
  }
  measure_rounds(10);
  assert_findings("copies samples");
  ck_assert_ptr_nonnull(strstr(report->findings.items[0].message, "1 launch only moves"));
  end();
}
END_TEST

START_TEST(a_busy_machine_is_not_blamed_on_the_kernels) {
  begin();
  fake_launch(fake, "a", 800000)->grid[0] = 2;
  machine->starved_threads = 1;
  measure_rounds(100);
  ck_assert_double_eq_tol(report->starved, 0.5, 1e-3);
  assert_findings("contention");
  end();
}
END_TEST

START_TEST(flushes_and_pauses_are_outside_the_samples) {
  begin();
  fake_launch(fake, "a", 1000);
  fake->cold_ns = 500;
  report = fake_measure(fake, (irc_measure_options){.iterations = 4, .cold = true, .pause_ms = 3});
  ASSERT_NS(report->total.trimmed_mean.value, 1500 + LAUNCH_NS + WALK_NS);
  ASSERT_NS(report->kernel.value, 1500);
  ck_assert_int_eq(machine->slept_ns, (int64_t)4 * 5 * 3000000);
  end();
}
END_TEST

START_TEST(a_launch_alone_finds_its_data_in_the_cache) {
  begin_with_two_launches();
  fake->cold_ns = 50000;
  report = fake_measure(fake, (irc_measure_options){.iterations = 4, .isolate = true});
  ASSERT_NS(report->rows.items[0].time.value, 250000);
  ASSERT_NS(report->rows.items[0].isolated_ms, 200000);
  ASSERT_NS(report->isolated_ms, 1200000 + 2 * (LAUNCH_NS + WALK_NS));
  end();
}
END_TEST

static irc_launch *add_work(const char *op, int64_t ns, double flops, double bytes) {
  irc_launch *launch = fake_launch(fake, op, ns);
  launch->flops = flops;
  launch->bytes = bytes;
  return launch;
}

START_TEST(each_row_is_held_to_the_peak_of_its_own_arithmetic) {
  begin();
  fake->base.threads = 1;
  const irc_dtype types[] = {IRC_I8, IRC_BF16, IRC_F32, IRC_I32};
  for (int i = 0; i < IRC_COUNT(types); i++) {
    add_work(irc_dtype_name(types[i]), 1000000, 8e7, 1e4)->dtype = types[i];
  }
  add_work("reads", 1500000, 0, 10e6)->written_bytes = 1e6;
  add_work("moves", 1200000, 0, 10e6)->written_bytes = 5e6;
  measure_rounds(100);
  irc_limits limits = {100e9, {0}, {{"memory", 0, 10e9, 7.5e9}}, 1};
  limits.narrow_per_s[irc_narrow_kind(IRC_I8)] = 400e9;
  limits.narrow_per_s[irc_narrow_kind(IRC_BF16)] = 125e9;
  irc_report_apply_ceilings(report, &(irc_ceilings){limits, limits});
  irc_report_find(report);
  const double ceilings_ns[] = {200000, 640000, 800000, 0, 1200000, 1000000};
  for (int i = 0; i < IRC_COUNT(ceilings_ns); i++) {
    ck_assert_str_eq(irc_row_limit(&report->rows.items[i]), i < 4 ? "compute" : "memory");
    ASSERT_NS(report->rows.items[i].ceiling_ms, ceilings_ns[i]);
  }
  assert_findings("ceiling");
  ck_assert_str_eq(report->findings.items[0].message,
                   "i8 runs at 20% of its ceiling. Its one launch is row 0 (i8), which is bound by "
                   "compute, on int8 dots.");
  end();
}
END_TEST

START_TEST(each_row_is_held_to_the_ceiling_that_binds_it) {
  begin();
  fake->base.threads = 1;
  add_work("matmul", 1000000, 9e7, 1e4);
  add_work("add", 40000, 1e4, 1e6);
  add_work("copy", 4000000, 0, 11e6);
  add_work("tiny", 100, 1, 4);
  measure_rounds(100);
  irc_limits limits = {100e9, {0}, {{"L1", 1e6, 50e9, 50e9}, {"memory", 0, 10e9, 10e9}}, 2};
  irc_report_apply_ceilings(report, &(irc_ceilings){limits, limits});
  irc_report_find(report);
  const char *const bounds[] = {"compute", "L1", "memory", "launch"};
  const double ceilings_ns[] = {900000, 20000, 1000000, 0.08};
  for (int i = 0; i < IRC_COUNT(bounds); i++) {
    ck_assert_str_eq(irc_row_limit(&report->rows.items[i]), bounds[i]);
    ASSERT_NS(report->rows.items[i].ceiling_ms, ceilings_ns[i]);
  }
  assert_findings("copies ceiling");
  ASSERT_NS(report->findings.items[1].stake_ms, 3000000);
  end();
}
END_TEST

// A state of 3 MiB, of which each run that computes changes the last byte.
enum { STATE_BYTES = 3 << 20, RESTORE_NS = 5000000 };
static char *state;
static size_t largest_restore;

static int64_t count_in_state(int launch, int run) {
  (void)run;
  ck_assert_int_eq(state[STATE_BYTES - 1], 7 + launch);
  state[STATE_BYTES - 1]++;
  return 0;
}

static bool read_state(irc_executor *executor, const irc_binding *binding, void *data,
                       irc_diag *diag) {
  (void)executor, (void)diag;
  memcpy(data, state + binding->offset, binding->size);
  return true;
}

static bool write_states(irc_executor *executor, const irc_state_part *parts, int count,
                         irc_diag *diag) {
  (void)executor, (void)diag;
  ck_assert_int_eq(count, 1);
  largest_restore = parts->size > largest_restore ? parts->size : largest_restore;
  irc_write_host_states((void *[]){state}, parts, count);
  machine->now_ns += RESTORE_NS;
  return true;
}

START_TEST(every_run_starts_from_the_same_state_and_restoring_is_in_no_figure) {
  begin_with_two_launches();
  state = IRC_NEW(char, STATE_BYTES);
  state[STATE_BYTES - 1] = 7;
  IRC_PUSH(fake->executable->states, (irc_port){"s", {IRC_I8, 1, {STATE_BYTES}}});
  irc_launch *writer = irc_main_entry(fake->executable)->launches.items;
  writer->bindings = &(irc_binding){IRC_SPACE_STATE, .size = STATE_BYTES, .written = true};
  writer->binding_count = 1;
  irc_executor_methods methods = *fake->base.methods;
  methods.read_binding = read_state;
  methods.write_states = write_states;
  fake->base.methods = &methods;
  fake->noise_ns = count_in_state;
  measure_rounds(20);
  ASSERT_NS(report->total.trimmed_mean.value, 1200000 + 2 * LAUNCH_NS + WALK_NS);
  ASSERT_NS(report->rows.items[0].time.value, 200000);
  ck_assert_int_eq(state[STATE_BYTES - 1], 7);
  ck_assert_uint_eq(largest_restore, IRC_ALIGNMENT);
  free(state);
  end();
}
END_TEST

START_TEST(a_layer_that_is_unlike_its_siblings_is_pointed_out) {
  static const char *const paths[] = {"layer/0/mlp", "layer/1/mlp", "layer/2/mlp",
                                      "layer/3/mlp", "layer/4/mlp", "stem/0",
                                      "stem/1",      "stem/2",      "stem/3"};
  static const int64_t times_us[] = {100, 104, 98, 250, 101, 10, 40, 160, 640};
  begin();
  fake->base.threads = 1;
  for (int i = 0; i < IRC_COUNT(paths); i++) {
    fake_launch(fake, "a", 1000 * times_us[i])->module_path = paths[i];
  }
  measure_rounds(100);
  assert_findings("odd_layer");
  ASSERT_NS(report->findings.items[0].stake_ms, 149000);
  ck_assert_str_eq(report->findings.items[0].message,
                   "layer/3 takes 250.0 us where 4 of its siblings take 101.0 us, for the same "
                   "arithmetic. Its slowest launch is row 3 (a).");
  end();
}
END_TEST

START_TEST(a_cold_input_comes_from_memory_once) {
  begin();
  fake->base.threads = 1;
  irc_binding input = {IRC_SPACE_INPUT, .size = 10000};
  for (int i = 0; i < 2; i++) {
    irc_launch *launch = fake_launch(fake, "a", 2000);
    launch->bindings = &input;
    launch->binding_count = 1;
    launch->bytes = 10000;
  }
  report = fake_measure(fake, (irc_measure_options){.iterations = 4, .cold = true});
  irc_limits limits = {100e9, {0}, {{"L1", 1e6, 50e9, 50e9}, {"memory", 0, 10e9, 10e9}}, 2};
  irc_report_apply_ceilings(report, &(irc_ceilings){limits, limits});
  ck_assert_str_eq(irc_row_limit(&report->rows.items[0]), "memory");
  ASSERT_NS(report->rows.items[0].ceiling_ms, 1000);
  ck_assert_str_eq(irc_row_limit(&report->rows.items[1]), "L1");
  end();
}
END_TEST

START_TEST(products_in_f32_are_advised_to_use_the_dots_that_there_are) {
  begin();
  fake->base.threads = 1;
  add_work("matmul", 1000000, 9e7, 1e5);
  measure_rounds(100);
  report->rows.items[0].weight_bytes = 5e4;
  irc_limits limits = {100e9, {0}, {{"L1", 1e6, 50e9, 50e9}, {"memory", 0, 10e9, 10e9}}, 2};
  irc_report_apply_ceilings(report, &(irc_ceilings){limits, limits});
  irc_report_find(report);
  assert_findings("");
  report->has_int8_dots = true;
  irc_report_find(report);
  assert_findings("precision");
  ck_assert_str_eq(report->findings.items[0].options, "--precision int8");
  ck_assert(report->findings.items[0].gain > 2 && report->findings.items[0].gain < 4.5);
  report->target = IRC_TARGET_VULKAN;
  irc_report_find(report);
  assert_findings("");
  report->ceilings.machine.narrow_per_s[irc_narrow_kind(IRC_F16)] = 1000e9;
  irc_report_find(report);
  ck_assert_str_eq(report->findings.items[0].options, "--precision f16");
  end();
}
END_TEST

IRC_TEST_MAIN(
    a_steady_drift_is_not_unattributed_in_the_fewest_rounds,
    findings_count_a_loop_by_its_turns_and_leave_out_what_did_not_run,
    a_layer_that_is_unlike_its_siblings_is_pointed_out, a_cold_input_comes_from_memory_once,
    products_in_f32_are_advised_to_use_the_dots_that_there_are,
    every_run_starts_from_the_same_state_and_restoring_is_in_no_figure,
    every_cost_lands_on_its_own_line, time_that_no_timestamp_sees_is_unattributed_and_not_spread,
    rows_are_counted_and_decisions_have_their_own_line, a_gpu_has_its_submit_and_overlap_apart,
    each_round_has_every_kind_and_starts_with_another,
    launches_as_short_as_the_clock_are_timed_in_groups, a_very_short_program_is_timed_in_batches,
    slow_runs_leave_the_rows_alone_and_are_blamed_on_the_right_one,
    a_row_that_holds_a_stall_has_a_margin_to_match, a_noisy_machine_is_sampled_for_the_whole_budget,
    a_steady_machine_is_sampled_until_the_tail_is_known, a_lopsided_kernel_shows_as_waiting,
    a_busy_machine_is_not_blamed_on_the_kernels, flushes_and_pauses_are_outside_the_samples,
    a_launch_alone_finds_its_data_in_the_cache, each_row_is_held_to_the_ceiling_that_binds_it,
    each_row_is_held_to_the_peak_of_its_own_arithmetic)
