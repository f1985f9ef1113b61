// Shapes that vary through the public interface, and the arithmetic of sizes.
#include "ir/size.h"
#include "runtime/base/random.h"
#include "test/unit/varying_harness.h"

#include <string.h>
#include <sys/mman.h>

START_TEST(one_instance_runs_many_shapes) {
  check_many_shapes("cpu");
  check_many_shapes("ref");
}

START_TEST(dimensions_are_listed) {
  irc_diag *diag = irc_diag_new();
  irc_executable *executable = compile_positives("cpu", diag);
  int64_t low = 0;
  int64_t high = 0;
  ck_assert_str_eq(irc_executable_dimension(executable, 0, &low, &high), "rows");
  ck_assert(low == 1 && high == 1000);
  ck_assert_ptr_null(irc_executable_dimension(executable, 2, &low, &high));
  const irc_port *table = irc_executable_input(executable, 0);
  ck_assert_int_eq(irc_port_shape(table)[0], 1000);
  ck_assert_str_eq(irc_port_extent_name(table, 0), "rows");
  ck_assert_ptr_null(irc_port_extent_name(table, 1));
  ck_assert(irc_port_follows_data(irc_executable_output(executable, KEPT)));
  ck_assert(!irc_port_follows_data(irc_executable_output(executable, MEANS)));
  irc_executable_free(executable);
  irc_diag_free(diag);
}

#define FAILS(call, message)                                                                       \
  ck_assert(!(call));                                                                              \
  ck_assert_str_eq(irc_diag_message(diag), message)

START_TEST(an_instance_outlives_its_mistakes) {
  irc_diag *diag = irc_diag_new();
  irc_executable *executable = compile_positives("cpu", diag);
  irc_instance *instance = irc_instance_new(executable, 1, -1, diag);
  float row[COLUMNS];
  int64_t shape[2] = {2, COLUMNS};
  FAILS(irc_instance_bind_shaped_input(instance, 0, row, sizeof row, 1, shape, diag),
        "the input 'table' has 2 axes, not 1");
  FAILS(irc_instance_bind_shaped_input(instance, 0, row, sizeof row, 2, shape, diag),
        "the input 'table' is f32[2, 8], of 64 bytes, but the buffer has 32");
  float *table = bind_table(instance, 1001, diag);
  FAILS(irc_instance_run(instance, diag), "the input 'table' is f32[1001, 8]: the dimension 'rows' "
                                          "needs to be 1001, but its range is 1..1000");
  ck_assert(!irc_instance_execute(instance, diag));
  free(table);
  table = bind_table(instance, 6, diag);
  FAILS(irc_instance_output_shape(instance, KEPT, shape, diag),
        "the model has not been executed since the last binding");
  SUCCEEDS(irc_instance_bind_output(instance, KEPT, row, sizeof row, diag));
  FAILS(irc_instance_run(instance, diag),
        "the output 'kept' is f32[2, 8], of 64 bytes, but the buffer has 32");
  free(table);
  check_rows(instance, 3, diag);
  ck_assert(row[0] == 1);
  irc_instance_free(instance);
  irc_executable_free(executable);
  irc_diag_free(diag);
}

// The end of memory that a page with no access follows.
static char *fenced_end(size_t size) {
  char *start = mmap(NULL, 2 * size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  ck_assert(start != MAP_FAILED && mprotect(start + size, size, PROT_NONE) == 0);
  return start + size;
}

START_TEST(buffers_in_place_need_no_room_to_spare) {
  enum { ROOM = 1 << 16, WIDTH = 16 };
  static const char text[] = "dim n = 1..500\n"
                             "func main(%x: f32[n, 16]) {\n"
                             "  %w = random(f32[16, 16], seed=1)\n"
                             "  %k = matmul(%x, %w)\n"
                             "  %a = attention(%x, %k, %x)\n"
                             "  %t = transpose(%a)\n"
                             "  %y = softmax(%t)\n"
                             "  return %y\n}\n";
  irc_diag *diag = irc_diag_new();
  irc_compiler *compiler = irc_compiler_new();
  irc_executable *executable = irc_compile_text(compiler, "fence.ir", text, strlen(text), diag);
  irc_instance *instance = executable ? irc_instance_new(executable, 2, -1, diag) : NULL;
  SUCCEEDS(instance != NULL);
  char *input_end = fenced_end(ROOM);
  char *output_end = fenced_end(ROOM);
  for (int64_t n = 1; n < 80; n++) {
    int64_t shape[] = {n, WIDTH};
    size_t size = (size_t)n * WIDTH * sizeof(float);
    SUCCEEDS(irc_instance_bind_shaped_input(instance, 0, input_end - size, size, 2, shape, diag) &&
             irc_instance_output_shape(instance, 0, shape, diag));
    ck_assert(shape[0] == WIDTH && shape[1] == n);
    SUCCEEDS(irc_instance_bind_output(instance, 0, output_end - size, size, diag) &&
             irc_instance_write_inputs(instance, diag) && irc_instance_execute(instance, diag));
    ck_assert_float_eq_tol(((float *)output_end)[-1], 1 / (float)n, 1e-6F);
  }
  irc_instance_free(instance);
  irc_executable_free(executable);
  irc_compiler_free(compiler);
  irc_diag_free(diag);
}

enum { LOW = 0, HIGH = 6, SPAN = HIGH - LOW + 1, POINTS = SPAN * SPAN, EXPRESSIONS = 14 };

// A size of two dimensions, and what plain arithmetic makes it at each pair of their values.
typedef struct {
  int64_t size;
  int64_t at[POINTS];
} tabulated;

static int64_t apply(irc_sizes *s, uint64_t op, int64_t a, int64_t b) {
  static int64_t (*const ops[])(irc_sizes *, int64_t, int64_t) = {
      irc_size_add, irc_size_sub, irc_size_mul, irc_size_min, irc_size_max};
  return op < 5    ? ops[op](s, a, b)
         : op == 5 ? irc_size_choose(s, a, b, b, 3)
                   : irc_size_div(s, a, (int64_t)op - 4);
}

static void check_tables(irc_sizes *s, const tabulated *all) {
  int64_t *values = irc_sizes_new_values(s);
  for (int p = 0; p < POINTS; p++) {
    values[0] = all[0].at[p];
    values[1] = all[1].at[p];
    irc_sizes_evaluate(s, values);
    for (const tabulated *t = all; t < all + EXPRESSIONS; t++) {
      if (irc_size_in(values, t->size) != t->at[p] || t->at[p] < irc_size_low(s, t->size) ||
          t->at[p] > irc_size_high(s, t->size)) {
        ck_abort_msg("%s at point %d", irc_size_name(s, t->size).text, p);
      }
    }
  }
  free(values);
}

START_TEST(simplified_sizes_keep_their_values_within_their_bounds) {
  for (uint64_t seed = 0; seed < 300; seed++) {
    uint64_t state = seed;
    irc_sizes s = {0};
    tabulated all[EXPRESSIONS] = {{irc_size_dim(&s, "a", LOW, HIGH)}};
    all[1].size = irc_size_dim(&s, "b", LOW, HIGH);
    all[2].size = (int64_t)(seed % 7) - 2;
    for (int p = 0; p < POINTS; p++) {
      all[0].at[p] = LOW + (p / SPAN);
      all[1].at[p] = LOW + (p % SPAN);
      all[2].at[p] = all[2].size;
    }
    for (uint64_t i = 3; i < EXPRESSIONS; i++) {
      uint64_t op = irc_random_next(&state) % 9;
      const tabulated *a = &all[irc_random_next(&state) % i];
      const tabulated *b = &all[irc_random_next(&state) % (op == 2 ? 3 : i)];
      all[i].size = apply(&s, op, a->size, b->size);
      for (int p = 0; p < POINTS; p++) {
        all[i].at[p] = apply(NULL, op, a->at[p], b->at[p]);
      }
    }
    check_tables(&s, all);
    irc_sizes_free(&s);
  }
}

IRC_TEST_MAIN(one_instance_runs_many_shapes, dimensions_are_listed,
              an_instance_outlives_its_mistakes, buffers_in_place_need_no_room_to_spare,
              simplified_sizes_keep_their_values_within_their_bounds)
