// Building instructions: inferred types, normal form, errors, origins and the verifier.
#include "ir/builder.h"
#include "ir/footprint.h"
#include "ir/origin.h"
#include "ir/verify.h"
#include "test/unit/check_main.h"

#include <string.h>

enum { X }; // main's one parameter, f32[2, 3, 10]

static irc_builder begin(irc_diag *diag) {
  irc_builder b = {irc_module_new("built"), irc_function_new("main"), diag};
  IRC_PUSH(b.module->functions, b.function);
  irc_param(&b, "x", &(irc_type){IRC_F32, 3, {2, 3, 10}});
  return b;
}

static void check_type(const irc_builder *b, irc_value value, const char *want) {
  ck_assert_msg(value != IRC_NO_VALUE, "%s", b->diag->message);
  irc_type_text name = irc_type_name(irc_type_of(b, value));
  ck_assert_str_eq(name.text, want);
}

static void check_list(const irc_builder *b, irc_value value, const char *name, const int64_t *want,
                       int count) {
  irc_ints list = irc_get_ints(irc_at(b->function, value), name);
  ck_assert_int_eq(list.count, count);
  ck_assert_mem_eq(list.items, want, (size_t)count * sizeof *want);
}

START_TEST(attributes_are_put_in_normal_form) {
  irc_diag diag = {0};
  irc_builder b = begin(&diag);
  irc_value sum = irc_reduce(&b, IRC_OP_REDUCE_SUM, X, IRC_INTS(-1, 0), true);
  check_type(&b, sum, "f32[1, 3, 1]");
  check_list(&b, sum, "axes", IRC_INTS(0, 2));
  check_list(&b, irc_reshape(&b, X, IRC_INTS(-1, 4)), "shape", IRC_INTS(15, 4));

  irc_value backwards = irc_slice_axis(&b, X, -1, INT64_MAX, INT64_MIN, -3);
  check_type(&b, backwards, "f32[2, 3, 4]");
  check_list(&b, backwards, "starts", IRC_INTS(0, 0, 9));
  check_list(&b, backwards, "steps", IRC_INTS(1, 1, -3));

  irc_value pool =
      irc_emit(&b, IRC_OP_MAX_POOL, IRC_OPERANDS(X),
               IRC_ATTRS(irc_ints_attr("pads", IRC_INTS(1)), irc_ints_attr("kernel", IRC_INTS(4))));
  check_type(&b, pool, "f32[2, 3, 9]");
  check_list(&b, pool, "pads", IRC_INTS(1, 1));
  check_list(&b, pool, "strides", IRC_INTS(1));
  ck_assert_msg(irc_verify(b.module, &diag), "%s", diag.message);
  irc_module_free(b.module);
}
END_TEST

START_TEST(helpers_build_nothing_that_changes_nothing) {
  irc_diag diag = {0};
  irc_builder b = begin(&diag);
  ck_assert_int_eq(irc_cast(&b, X, IRC_F32), X);
  ck_assert_int_eq(irc_reshape(&b, X, IRC_INTS(2, 3, 10)), X);
  ck_assert_int_eq(irc_transpose(&b, X, IRC_INTS(0, 1, 2)), X);
  ck_assert_int_eq(irc_slice_axis(&b, X, 1, 0, 99, 1), X);
  ck_assert_int_eq(b.function->instructions.count, 1);
  irc_module_free(b.module);
}
END_TEST

START_TEST(further_results_follow_their_instruction) {
  irc_diag diag = {0};
  irc_builder b = begin(&diag);
  irc_value top = irc_emit(&b, IRC_OP_TOP_K, IRC_OPERANDS(X), IRC_ATTRS(irc_int_attr("k", 4)));
  check_type(&b, top, "f32[2, 3, 4]");
  check_type(&b, top + 1, "i64[2, 3, 4]");
  ck_assert_int_eq(irc_at(b.function, top + 1)->operands[0], top);
  irc_module_free(b.module);
}
END_TEST

START_TEST(an_error_passes_through_later_calls) {
  irc_diag diag = {0};
  irc_builder b = begin(&diag);
  irc_value bad = irc_binary(&b, IRC_OP_MATMUL, X, X);
  irc_value later = irc_reshape(&b, irc_binary_number(&b, IRC_OP_ADD, bad, 1), IRC_INTS(-1));
  ck_assert_int_eq(later, IRC_NO_VALUE);
  ck_assert_int_eq(irc_unary(&b, IRC_OP_NEG, X), IRC_NO_VALUE);
  ck_assert_ptr_nonnull(strstr(diag.message, "matmul: cannot multiply"));
  ck_assert_int_eq(b.function->instructions.count, 1);
  irc_module_free(b.module);
}
END_TEST

START_TEST(a_splat_is_written_out_only_on_demand) {
  irc_diag diag = {0};
  irc_builder b = begin(&diag);
  irc_value huge = irc_splat(&b, &(irc_type){IRC_F32, 1, {INT64_C(1) << 40}}, (irc_scalar){.f = 2});
  irc_scalar value = {0};
  ck_assert(irc_constant_uniform(irc_at(b.function, huge), &value) && value.f == 2);

  irc_value small = irc_splat(&b, &(irc_type){IRC_I16, 1, {7}}, (irc_scalar){.i = -3});
  const void *data = irc_constant_data(b.module, irc_at(b.function, small), &diag);
  ck_assert_mem_eq(data, ((int16_t[]){-3, -3, -3, -3, -3, -3, -3}), 7 * sizeof(int16_t));
  ck_assert_ptr_null(irc_constant_data(b.module, irc_at(b.function, huge), &diag));
  ck_assert_int_eq(diag.status, IRC_UNAVAILABLE);
  irc_module_free(b.module);
}
END_TEST

START_TEST(a_merged_origin_lists_each_source_once_in_order) {
  irc_module *module = irc_module_new(NULL);
  irc_origin first = irc_origin_new(module, (irc_source){"first", 1}, "add");
  irc_origin second = irc_origin_new(module, (irc_source){"second", 2}, "mul");
  irc_origin copy = irc_origin_fork(module, first);
  irc_origin_list list = {0};
  irc_origin_sources(
      module, irc_origin_merge(module, irc_origin_merge(module, second, copy), first), &list);
  ck_assert_int_eq(list.count, 2);
  ck_assert_str_eq(list.items[0].source.name, "first");
  ck_assert_str_eq(list.items[1].source.name, "second");
  free(list.items);
  irc_module_free(module);
}
END_TEST

START_TEST(footprints_count_what_is_alive) {
  irc_diag diag = {0};
  irc_builder b = begin(&diag);
  irc_random(&b, &(irc_type){IRC_U8, 1, {5}}, 0, 1);
  irc_value y = irc_binary(&b, IRC_OP_ADD, X, irc_random(&b, &(irc_type){IRC_F32, 1, {10}}, 0, 1));
  irc_return(&b, irc_unary(&b, IRC_OP_NEG, irc_unary(&b, IRC_OP_EXP, y)), "y");
  ck_assert(irc_generated_bytes(b.function) == 40 + 40); // made, and then stored
  ck_assert(irc_interpreted_bytes(b.function) == 240 + 40 + 240);
  irc_module_free(b.module);
}
END_TEST

START_TEST(the_verifier_finds_what_a_pass_could_break) {
  static const char *const faults[] = {"not defined before", "is marked f16", "normal form",
                                       "is lowered"};
  for (int fault = 0; fault < IRC_COUNT(faults); fault++) {
    irc_diag diag = {0};
    irc_builder b = begin(&diag);
    irc_value value = irc_emit(&b, IRC_OP_SOFTMAX, IRC_OPERANDS(X), IRC_NO_ATTRS);
    irc_instruction *softmax = irc_at(b.function, value);
    irc_attr negative_axis = irc_int_attr("axis", -1);
    softmax->operands = fault == 0 ? &value : softmax->operands;
    softmax->type.dtype = fault == 1 ? IRC_F16 : IRC_F32;
    softmax->attrs = fault == 2 ? &negative_axis : softmax->attrs;
    softmax->offset = fault == 3 ? 0 : -1;
    ck_assert(!irc_verify(b.module, &diag));
    ck_assert_msg(strstr(diag.message, faults[fault]), "%s", diag.message);
    irc_module_free(b.module);
  }
}
END_TEST

IRC_TEST_MAIN(attributes_are_put_in_normal_form, helpers_build_nothing_that_changes_nothing,
              further_results_follow_their_instruction, an_error_passes_through_later_calls,
              a_splat_is_written_out_only_on_demand,
              a_merged_origin_lists_each_source_once_in_order, footprints_count_what_is_alive,
              the_verifier_finds_what_a_pass_could_break)
