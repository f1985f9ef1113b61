// Comparisons and sweeps, on a machine whose costs are known.
#include "runtime/report/forms.h"
#include "test/unit/fake_machine.h"

#include <math.h>

static irc_report *reports[2];

static irc_comparison compare(fake_machine *machine, irc_measure_options options) {
  irc_subject subjects[] = {fake_subject(&machine->executors[0], options),
                            fake_subject(&machine->executors[1], options)};
  irc_diag diag = {0};
  ck_assert(irc_measure_pair(subjects, reports, &diag));
  fake_machine_free(machine);
  return irc_compare(reports[0], reports[1], true);
}

static void release(irc_comparison *comparison) {
  irc_comparison_free(comparison);
  irc_report_free(reports[0]);
  irc_report_free(reports[1]);
}

static void assert_match(const irc_match *match, const char *sources, int before, int after,
                         double change_ns) {
  ck_assert_int_eq(match->sources.count, (int)strlen(sources));
  for (int i = 0; i < match->sources.count; i++) {
    ck_assert_int_eq(match->sources.items[i][0], sources[i]);
  }
  ck_assert_int_eq(match->rows[IRC_BEFORE].count, before);
  ck_assert_int_eq(match->rows[IRC_AFTER].count, after);
  ASSERT_NS(match->change_ms.value, change_ns);
}

START_TEST(rows_match_by_source_however_they_were_fused) {
  fake_machine *machine = fake_machine_new();
  fake_executor *before = &machine->executors[0];
  fake_executor *after = &machine->executors[1];
  fake_launch(before, "ab", 50000);
  fake_launch(before, "c", 30000);
  fake_launch(before, "d", 7000);
  fake_launch(after, "a", 10000);
  fake_launch(after, "bc", 40000);
  fake_launch(after, "e", 9000);
  // A node that two kernels both compute does not make one match of them.
  fake_launch(before, "mx", 5000);
  fake_launch(before, "my", 5000);
  fake_launch(after, "mx", 7000);
  fake_launch(after, "my", 6000);
  irc_comparison comparison = compare(machine, (irc_measure_options){.iterations = 4});
  ck_assert_int_eq(comparison.matches.count, 5);
  assert_match(&comparison.matches.items[0], "abc", 2, 2, -30000);
  assert_match(&comparison.matches.items[1], "e", 0, 1, 9000);
  assert_match(&comparison.matches.items[2], "d", 1, 0, -7000);
  assert_match(&comparison.matches.items[3], "mx", 1, 1, 2000);
  assert_match(&comparison.matches.items[4], "my", 1, 1, 1000);
  release(&comparison);
}
END_TEST

// The machine slows down and recovers in waves, and stalls at random.
static int64_t drifts_and_stalls(int launch, int run) {
  static unsigned short state[3] = {4, 5, 6};
  (void)launch;
  return (int64_t)(run % 200 * 2000 - 100000 * log(1 - erand48(state)));
}

static int gate_failures(int64_t more_ns, int trials) {
  int failures = 0;
  for (int trial = 0; trial < trials; trial++) {
    fake_machine *machine = fake_machine_new();
    for (int side = 0; side < 2; side++) {
      fake_launch(&machine->executors[side], "a", 1000000 + side * more_ns);
      machine->executors[side].noise_ns = drifts_and_stalls;
    }
    irc_comparison comparison =
        compare(machine, (irc_measure_options){.has_limit = true, .limit_percent = 3});
    ck_assert_int_lt(reports[0]->rounds, 1000); // the budget would allow 2,000
    failures += irc_comparison_exceeds(&comparison, 3);
    release(&comparison);
  }
  return failures;
}

// A run takes 1.3 ms on average.
START_TEST(the_gate_ignores_drift_and_catches_more_work) {
  ck_assert_int_lt(gate_failures(0, 100), 5);
  ck_assert_int_ge(gate_failures(130000, 100), 95);
}
END_TEST

START_TEST(a_saved_report_reads_back_exactly) {
  fake_machine *machine = fake_machine_new();
  fake_launch(machine->executors, "ab", 1000000);
  machine->executors->noise_ns = drifts_and_stalls;
  reports[0] = fake_measure(machine->executors, (irc_measure_options){.iterations = 9});
  fake_machine_free(machine);
  irc_text json = {0};
  irc_document_write(&(irc_document){reports[0]}, IRC_AS_JSON, &json);
  irc_diag diag = {0};
  reports[1] = irc_report_read_json((irc_bytes){json.data, json.size}, "saved.json", &diag);
  irc_text_free(&json);
  ck_assert_msg(reports[1] != NULL, "%s", diag.message);
  ck_assert_mem_eq(&reports[0]->total, &reports[1]->total, sizeof(irc_distribution));
  irc_comparison comparison = irc_compare(reports[0], reports[1], false);
  ck_assert_double_eq(comparison.total.percent, 0);
  ck_assert(comparison.total.low < 0 && comparison.total.high > 0);
  assert_match(comparison.matches.items, "ab", 1, 1, 0);
  release(&comparison);
}
END_TEST

START_TEST(a_sweep_splits_a_step_into_dispatch_and_kernel) {
  const int64_t values[] = {1, 10, 100};
  irc_report *points[IRC_COUNT(values)];
  for (int i = 0; i < IRC_COUNT(values); i++) {
    fake_machine *machine = fake_machine_new();
    for (int step = 0; step < values[i]; step++) {
      fake_launch(machine->executors, "a", 7000);
    }
    points[i] = fake_measure(machine->executors, (irc_measure_options){.iterations = 4});
    fake_machine_free(machine);
  }
  irc_sweep sweep = {"n", values, IRC_COUNT(values), 1, points};
  irc_sweep_fit fit;
  ck_assert(irc_sweep_fit_target(&sweep, 0, &fit));
  ASSERT_NS(fit.total.intercept, WALK_NS);
  ASSERT_NS(fit.kernel.slope, 7000);
  ASSERT_NS(fit.dispatch.slope, LAUNCH_NS);
  ASSERT_NS(irc_sweep_step_ms(&sweep, 0, 2), 7000 + LAUNCH_NS);
  for (int i = 0; i < IRC_COUNT(values); i++) {
    irc_report_free(points[i]);
  }
}
END_TEST

START_TEST(an_estimated_split_is_no_proof_of_a_change) {
  fake_machine *machine = fake_machine_new();
  for (int side = 0; side < 2; side++) {
    fake_launch(&machine->executors[side], "a", side == IRC_BEFORE ? 40 : 50);
    fake_launch(&machine->executors[side], "b", side == IRC_BEFORE ? 60 : 50);
    fake_launch(&machine->executors[side], "c", side == IRC_BEFORE ? 50000 : 50005);
  }
  irc_comparison comparison = compare(machine, (irc_measure_options){.iterations = 4});
  for (int i = 0; i < comparison.matches.count; i++) {
    const irc_match *match = &comparison.matches.items[i];
    ck_assert_int_eq(fabs(match->change_ms.value) > match->change_ms.margin, match->name[0] == 'c');
  }
  release(&comparison);
}
END_TEST

IRC_TEST_MAIN(an_estimated_split_is_no_proof_of_a_change,
              rows_match_by_source_however_they_were_fused,
              the_gate_ignores_drift_and_catches_more_work, a_saved_report_reads_back_exactly,
              a_sweep_splits_a_step_into_dispatch_and_kernel)
