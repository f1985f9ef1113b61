// The loop IR's builder: what it folds, what it reuses, and what it knows of alignment.
#include "targets/loop/loop.h"
#include "test/unit/check_main.h"

static int count_statements(const irc_loops *b, irc_loop_op op) {
  int count = 0;
  for (irc_reg reg = 0; reg < b->statements.count; reg++) {
    count += irc_loop_at(b, reg)->op == op;
  }
  return count;
}

START_TEST(integers_fold_and_wrap_but_floats_stay) {
  irc_loops *b = irc_loops_new(IRC_I64);
  irc_reg task = irc_loop_id_of(b, IRC_ID_GROUP_X);
  ck_assert_int_eq(irc_loop_times(b, irc_loop_plus(b, task, 0), 1), task);
  ck_assert_int_eq(irc_loop_times(b, task, 0), irc_loop_int(b, 0));
  ck_assert_int_eq(irc_loop_quotient(b, irc_loop_int(b, 197), 8), irc_loop_int(b, 24));
  irc_reg byte = irc_loop_number(b, IRC_I8, 127);
  ck_assert_int_eq(irc_loop_binary_int(b, IRC_LOOP_ADD, byte, 1), irc_loop_number(b, IRC_I8, -128));
  irc_reg top = irc_loop_constant(b, IRC_U64, (irc_scalar){.u = UINT64_MAX});
  ck_assert_int_eq(irc_loop_below(b, top, 5), irc_loop_number(b, IRC_BOOL, 0));

  // NaN times 0 is not 0.
  irc_reg x = irc_loop_convert(b, task, IRC_F32);
  irc_reg product = irc_loop_binary(b, IRC_LOOP_MUL, x, irc_loop_number(b, IRC_F32, 0));
  ck_assert_int_eq(irc_loop_at(b, product)->op, IRC_LOOP_MUL);
  irc_loops_free(b);
}
END_TEST

START_TEST(the_constant_of_an_address_stays_outermost) {
  irc_loops *b = irc_loops_new(IRC_I64);
  irc_reg task = irc_loop_id_of(b, IRC_ID_GROUP_X);
  irc_reg next_row = irc_loop_times(b, irc_loop_plus(b, task, 1), 24);
  ck_assert_int_eq(next_row, irc_loop_plus(b, irc_loop_times(b, task, 24), 24));
  irc_loops_free(b);
}
END_TEST

START_TEST(values_are_reused_only_while_in_scope) {
  irc_loops *b = irc_loops_new(IRC_I64);
  irc_reg task = irc_loop_id_of(b, IRC_ID_GROUP_X);
  irc_reg outer = irc_loop_times(b, task, 3);
  irc_loop_if(b, irc_loop_below(b, task, 2));
  ck_assert_int_eq(irc_loop_times(b, task, 3), outer);
  irc_reg first = irc_loop_times(b, task, 5);
  irc_loop_else(b);
  irc_reg second = irc_loop_times(b, task, 5);
  irc_loop_end(b);
  irc_reg third = irc_loop_times(b, task, 5);
  ck_assert(first != second && third != first && third != second);

  // Memory may have changed in between.
  irc_reg memory = irc_loop_buffer(b, 0, IRC_F32);
  irc_reg loaded = irc_loop_load(b, memory, task, 1, IRC_NO_REG);
  ck_assert_int_ne(irc_loop_load(b, memory, task, 1, IRC_NO_REG), loaded);
  irc_loops_free(b);
}
END_TEST

START_TEST(a_loop_of_one_round_is_left_out) {
  irc_loops *b = irc_loops_new(IRC_I64);
  ck_assert_int_eq(irc_loop_count(b, 1), irc_loop_int(b, 0));
  irc_loop_end(b);
  ck_assert_int_eq(count_statements(b, IRC_LOOP_FOR) + count_statements(b, IRC_LOOP_END), 0);
  irc_loop_count(b, 2);
  irc_loop_end(b);
  ck_assert_int_eq(count_statements(b, IRC_LOOP_FOR), 1);
  ck_assert_int_eq(count_statements(b, IRC_LOOP_END), 1);
  irc_loops_free(b);
}
END_TEST

START_TEST(only_stores_that_can_happen_mark_a_buffer_written) {
  irc_loops *b = irc_loops_new(IRC_I64);
  irc_reg input = irc_loop_buffer(b, 4, IRC_F32);
  irc_reg output = irc_loop_buffer(b, 2, IRC_F32);
  irc_reg zero = irc_loop_int(b, 0);
  irc_reg value = irc_loop_load(b, input, zero, 8, IRC_NO_REG);
  irc_loop_store(b, input, zero, value, irc_loop_number(b, IRC_BOOL, 0));
  irc_loop_store(b, irc_loop_advance(b, output, irc_loop_int(b, 8)), zero, value, IRC_NO_REG);
  ck_assert_int_eq(count_statements(b, IRC_LOOP_STORE), 1);
  ck_assert_int_eq(b->parameters.count, 2);
  ck_assert(b->parameters.items[0].buffer == 4 && !b->parameters.items[0].written);
  ck_assert(b->parameters.items[1].buffer == 2 && b->parameters.items[1].written);
  irc_loops_free(b);
}
END_TEST

START_TEST(known_multiples_follow_the_arithmetic) {
  irc_loops *b = irc_loops_new(IRC_I64);
  irc_reg task = irc_loop_id_of(b, IRC_ID_GROUP_X);
  irc_reg begin = irc_loop_times(b, task, 48);
  irc_reg i = irc_loop_for(b, begin, irc_loop_int(b, 4096), 8);
  ck_assert_int_eq(irc_loop_known_multiple(b, task), 1);
  ck_assert_int_eq(irc_loop_known_multiple(b, begin), 16);
  ck_assert_int_eq(irc_loop_known_multiple(b, i), 8);
  ck_assert_int_eq(irc_loop_known_multiple(b, irc_loop_plus(b, i, 6)), 2);
  ck_assert_int_eq(irc_loop_known_multiple(b, irc_loop_quotient(b, begin, 16)), 1);
  irc_loop_end(b);
  irc_loops_free(b);
}
END_TEST

IRC_TEST_MAIN(integers_fold_and_wrap_but_floats_stay, the_constant_of_an_address_stays_outermost,
              values_are_reused_only_while_in_scope, a_loop_of_one_round_is_left_out,
              only_stores_that_can_happen_mark_a_buffer_written,
              known_multiples_follow_the_arithmetic)
