// What the public interface shares with the command line: options, known inputs and callbacks.
#include "irc/compiler.h"
#include "test/unit/check_main.h"

#include <stdio.h>
#include <string.h>

static const char doubled[] = "func main(%x: f32[4]) {\n"
                              "  %a = add(%x, %x)\n"
                              "  %y = neg(%a)\n"
                              "  return %y\n}\n";

// y = Reshape(x: f32[n], shape: i64[2])
static const char reshape[] =
    "\010\010\072G\012\026\012\001x\012\005shape\022\001y\042\007Res"
    "hape\022\001gZ\020\012\001x\022\013\012\011\010\001\022\005\012\003\022\001"
    "nZ\023\012\005shape\022\012\012\010\010\007\022\004\012\002\010\002b\003"
    "\012\001yB\004\012\000\020\015";

typedef struct {
  irc_diag *diag;
  irc_compiler *compiler;
  irc_executable *executable;
  irc_instance *instance;
  float x[4], y[4];
  char notes[1024], listings[4096];
  int steps;
} fixture;

static void count_step(void *user, const char *stage, double fraction_done) {
  ck_assert(stage[0] != '\0' && fraction_done >= 0 && fraction_done <= 1);
  ((fixture *)user)->steps++;
}

static void keep_note(void *user, const char *text) {
  snprintf(((fixture *)user)->notes, sizeof((fixture *)user)->notes, "%s", text);
}

static void keep_listing(void *user, const char *text) {
  snprintf(((fixture *)user)->listings, sizeof((fixture *)user)->listings, "%s", text);
}

static void begin(fixture *f) {
  *f = (fixture){irc_diag_new(), irc_compiler_new(), .x = {1, 2, 3, 4}};
  irc_options_set_callbacks(irc_compiler_options(f->compiler), count_step, keep_note, keep_listing,
                            f);
}

static void set(fixture *f, const char *name, const char *value) {
  ck_assert_msg(irc_compiler_set(f->compiler, name, value, f->diag), "%s",
                irc_diag_message(f->diag));
}

static void open_doubled(fixture *f) {
  irc_instance_free(f->instance);
  irc_executable_free(f->executable);
  f->executable = irc_compile_text(f->compiler, "doubled.ir", doubled, strlen(doubled), f->diag);
  ck_assert_msg(f->executable != NULL, "%s", irc_diag_message(f->diag));
  f->instance = irc_instance_new_with(f->executable, irc_compiler_options(f->compiler), f->diag);
  ck_assert(f->instance != NULL &&
            irc_instance_bind_input(f->instance, 0, f->x, sizeof f->x, f->diag) &&
            irc_instance_bind_output(f->instance, 0, f->y, sizeof f->y, f->diag));
}

static void end(fixture *f) {
  irc_instance_free(f->instance);
  irc_executable_free(f->executable);
  irc_compiler_free(f->compiler);
  irc_diag_free(f->diag);
}

static void check_has(const char *text, const char *words) {
  ck_assert_msg(text != NULL && strstr(text, words) != NULL, "no '%s' in '%.500s'", words, text);
}

START_TEST(options_are_listed_checked_and_reset) {
  fixture f;
  begin(&f);
  int count = 0;
  for (; irc_option_name(count) != NULL; count++) {
    ck_assert_str_ne(irc_option_values(count), "");
    set(&f, irc_option_name(count), NULL);
  }
  ck_assert_int_gt(count, 20);
  set(&f, "threads", "0");
  set(&f, "device", "-1");
  set(&f, "batch", "0");
  static const char *const mistakes[][3] = {{"thread", "2", "did you mean 'threads'?"},
                                            {"json", "-", "unknown option 'json'"},
                                            {"threads", "-1", "threads takes a whole number"},
                                            {"fuse", "no", "fuse takes on|off, not 'no'"},
                                            {"target", "gpu", "cpu|vulkan|ref"},
                                            {"budget", "nan", "a number from 0"},
                                            {"dim", "n", "NAME=N"}};
  for (size_t i = 0; i < sizeof mistakes / sizeof *mistakes; i++) {
    ck_assert(!irc_compiler_set(f.compiler, mistakes[i][0], mistakes[i][1], f.diag));
    check_has(irc_diag_message(f.diag), mistakes[i][2]);
  }
  open_doubled(&f); // a refused value changes nothing
  ck_assert_str_eq(irc_executable_target(f.executable), "cpu");
  end(&f);
}

START_TEST(passes_are_chosen_and_listed) {
  fixture f;
  begin(&f);
  set(&f, "print-after", "cse");
  open_doubled(&f);
  check_has(f.listings, "after cse");
  ck_assert_int_gt(f.steps, 0);
  set(&f, "print-after", NULL);
  set(&f, "time-passes", "on");
  open_doubled(&f);
  check_has(f.listings, "ms  cse");
  set(&f, "disable-pass", "cse");
  open_doubled(&f);
  ck_assert_ptr_null(strstr(f.listings, "ms  cse"));
  set(&f, "passes", "sce");
  ck_assert_ptr_null(irc_compile_text(f.compiler, "a.ir", doubled, strlen(doubled), f.diag));
  check_has(irc_diag_message(f.diag), "did you mean 'cse'?");
  end(&f);
}

START_TEST(a_known_input_binds_dimensions_and_is_frozen) {
  fixture f;
  begin(&f);
  int64_t shape[] = {2, 2};
  ck_assert(!irc_compiler_set_input(f.compiler, "x", 0, "float", 1, shape, f.x, f.diag));
  ck_assert(!irc_compiler_set_input(f.compiler, "x", 0, "f32", 1, (int64_t[]){-4}, f.x, f.diag));
  ck_assert(irc_compiler_set_input(f.compiler, NULL, 0, "f32", 1, (int64_t[]){4}, f.x, f.diag) &&
            irc_compiler_set_input(f.compiler, "shape", 0, "i64", 1, shape, shape, f.diag));
  f.executable = irc_compile_onnx(f.compiler, "r.onnx", reshape, sizeof reshape - 1, f.diag);
  ck_assert_msg(f.executable != NULL, "%s", irc_diag_message(f.diag));
  check_has(f.notes, "input 'shape' is frozen");
  ck_assert_int_eq(irc_port_rank(irc_executable_output(f.executable, 0)), 2);
  ck_assert_ptr_null(irc_port_frozen_value(irc_executable_input(f.executable, 0)));
  ck_assert_mem_eq(irc_port_frozen_value(irc_executable_input(f.executable, 1)), shape, 16);

  int64_t given[2] = {0};
  f.instance = irc_instance_new(f.executable, 1, -1, f.diag);
  ck_assert(irc_instance_bind_input(f.instance, 0, f.x, sizeof f.x, f.diag) &&
            irc_instance_bind_input(f.instance, 1, given, sizeof given, f.diag));
  ck_assert(!irc_instance_run(f.instance, f.diag));
  check_has(irc_diag_message(f.diag), "frozen at another value");
  ck_assert(irc_executable_make_up_input(f.executable, 1, 0, given, sizeof given, f.diag) &&
            irc_instance_run(f.instance, f.diag));

  ck_assert(irc_compiler_set_input(f.compiler, "shape", 0, NULL, 0, NULL, NULL, f.diag));
  ck_assert_ptr_null(irc_compile_onnx(f.compiler, "r.onnx", reshape, sizeof reshape - 1, f.diag));
  end(&f);
}

START_TEST(a_run_has_three_steps_on_the_interpreter_too) {
  fixture f;
  begin(&f);
  set(&f, "target", "ref");
  open_doubled(&f);
  ck_assert(!irc_instance_execute(f.instance, f.diag));
  check_has(irc_diag_message(f.diag), "have not been written");
  ck_assert(irc_instance_write_inputs(f.instance, f.diag) &&
            irc_instance_rehearse(f.instance, f.diag));
  ck_assert(!irc_instance_read_outputs(f.instance, f.diag));
  check_has(irc_diag_message(f.diag), "has not been executed");
  ck_assert(irc_instance_execute(f.instance, f.diag) && f.y[3] == 0);
  ck_assert(irc_instance_read_outputs(f.instance, f.diag) && f.y[3] == -8);
  ck_assert(!irc_executable_save(f.executable, "-", f.diag));
  check_has(irc_diag_message(f.diag), "no compiled form");
  end(&f);
}

START_TEST(two_are_measured_with_options_and_compared) {
  fixture sides[2];
  for (int i = 0; i < 2; i++) {
    begin(&sides[i]);
    set(&sides[i], "fuse", i == 0 ? "off" : "on");
    set(&sides[i], "iterations", "6");
    set(&sides[i], "warmup", "0");
    set(&sides[i], "ceilings", "off");
    set(&sides[i], "detailed", "on");
    open_doubled(&sides[i]);
  }
  irc_diag *diag = sides[0].diag;
  ck_assert(irc_instance_set_origin(sides[1].instance, 0, "the camera", diag));
  irc_instance *instances[] = {sides[0].instance, sides[1].instance};
  const irc_options *options[] = {irc_compiler_options(sides[0].compiler),
                                  irc_compiler_options(sides[1].compiler)};
  irc_report *reports[2];
  ck_assert(irc_instance_measure_pair(instances, options, reports, diag));
  ck_assert(sides[0].y[0] == -2 && sides[1].y[0] == -2);
  const char *plain = irc_report_as(reports[1], "text", diag);
  ck_assert_ptr_null(strstr(plain, "Ceilings"));
  ck_assert_str_ne(irc_report_as_with(reports[1], "text", options[1], diag), plain);
  check_has(irc_report_as(reports[1], "json", diag), "the camera");
  check_has(irc_report_compare(reports[0], reports[1], true, "json", diag), "comparison");
  for (int i = 0; i < 2; i++) {
    irc_report_free(reports[i]);
    end(&sides[i]);
  }
}

IRC_TEST_MAIN(options_are_listed_checked_and_reset, passes_are_chosen_and_listed,
              a_known_input_binds_dimensions_and_is_frozen,
              a_run_has_three_steps_on_the_interpreter_too,
              two_are_measured_with_options_and_compared)
