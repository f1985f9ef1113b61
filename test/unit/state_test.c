// States and entries through the public interface.
#include "test/unit/state_harness.h"

START_TEST(entries_share_their_instances_states) {
  check_states("cpu");
  check_states("ref");
}

START_TEST(entries_and_states_are_listed) {
  irc_diag *diag = irc_diag_new();
  irc_executable *executable = compile_log("cpu", diag);
  ck_assert_int_eq(irc_executable_entry_count(executable), 2);
  ck_assert_str_eq(irc_entry_name(irc_executable_entry(executable, 0)), "main");
  ck_assert_ptr_null(irc_executable_entry(executable, 2));
  const irc_entry *recent = irc_executable_find_entry(executable, "recent", diag);
  ck_assert_int_eq(irc_entry_input_count(recent), 0);
  ck_assert_int_eq(irc_entry_output_count(recent), 1);
  ck_assert_str_eq(irc_port_name(irc_entry_output(recent, 0)), "row");
  ck_assert_int_eq(irc_executable_state_count(executable), 2);
  ck_assert_str_eq(irc_port_name(irc_executable_state(executable, LOG)), "log");
  ck_assert_int_eq(irc_port_shape(irc_executable_state(executable, LOG))[0], ROWS);
  irc_executable_free(executable);
  irc_diag_free(diag);
}

START_TEST(mistakes_are_named) {
  irc_diag *diag = irc_diag_new();
  irc_executable *executable = compile_log("cpu", diag);
  irc_instance *instance = irc_instance_new(executable, 1, -1, diag);
  int32_t narrow = 0;
  ck_assert(!irc_instance_choose_entry(instance, "step", diag));
  ck_assert_str_eq(irc_diag_message(diag),
                   "the model has no entry 'step'; it has 'main', 'recent'");
  ck_assert(!irc_instance_read_state(instance, 2, &narrow, sizeof narrow, diag));
  ck_assert_str_eq(irc_diag_message(diag), "the model has no state 2");
  ck_assert(!irc_instance_write_state(instance, AT, &narrow, sizeof narrow, diag));
  ck_assert_str_eq(irc_diag_message(diag),
                   "the state 'at' is i64[], of 8 bytes, but the buffer has 4");
  ck_assert(!irc_instance_read_state(instance, AT, NULL, sizeof(int64_t), diag));
  irc_instance_free(instance);
  irc_executable_free(executable);
  irc_diag_free(diag);
}

static float draw(irc_instance *instance, irc_diag *diag) {
  float number = -1;
  SUCCEEDS(irc_instance_bind_output(instance, 0, &number, sizeof number, diag) &&
           irc_instance_run(instance, diag));
  return number;
}

START_TEST(random_numbers_start_again_from_the_latest_seed) {
  static const char text[] = "state %random_seed: u64[]\n"
                             "func main() {\n"
                             "  %like = const(f32[], 0)\n"
                             "  %y = uniform(%like, %random_seed)\n"
                             "  %next = add(%random_seed, 1000)\n"
                             "  store %random_seed = %next\n"
                             "  return %y\n"
                             "}\n";
  irc_diag *diag = irc_diag_new();
  irc_compiler *compiler = irc_compiler_new();
  irc_executable *executable = irc_compile_text(compiler, "draw.ir", text, strlen(text), diag);
  SUCCEEDS(executable != NULL);
  irc_instance *instance = irc_instance_new(executable, 1, -1, diag);
  float unseeded = draw(instance, diag);
  ck_assert(draw(instance, diag) != unseeded);
  SUCCEEDS(irc_instance_seed(instance, 7, diag));
  float seeded = draw(instance, diag);
  ck_assert(seeded != unseeded);
  SUCCEEDS(irc_instance_reset_states(instance, diag));
  ck_assert(draw(instance, diag) == seeded);
  SUCCEEDS(irc_instance_seed(instance, 0, diag));
  ck_assert(draw(instance, diag) == unseeded);
  irc_instance_free(instance);
  irc_executable_free(executable);
  irc_compiler_free(compiler);
  irc_diag_free(diag);
}

IRC_TEST_MAIN(random_numbers_start_again_from_the_latest_seed, entries_share_their_instances_states,
              entries_and_states_are_listed, mistakes_are_named)
