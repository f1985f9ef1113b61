// The public interface, as a program that embeds irc sees it.
#include "irc/compiler.h"
#include "test/unit/check_main.h"

#include <fenv.h>
#include <float.h>
#include <pthread.h>
#include <stdalign.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { COUNT = 64, BYTES = COUNT * sizeof(float) };

// Each output depends on two inputs, so an output that overlaps the input shows.
static const char mirror[] = "dim n = 4\n"
                             "func main(%x: f32[n]) {\n"
                             "  %back = slice(%x, starts=[-1], ends=[-1000], steps=[-1])\n"
                             "  %thirds = div(%back, 3)\n"
                             "  %y = sub(%x, %thirds)\n"
                             "  return %y\n"
                             "}\n";

static irc_executable *compile(const char *text, irc_diag *diag) {
  irc_compiler *compiler = irc_compiler_new();
  bool has_dim = strstr(text, "dim n") != NULL;
  bool set = !has_dim || irc_compiler_set_dim(compiler, "n", COUNT, diag);
  irc_executable *executable =
      set ? irc_compile_text(compiler, "model.ir", text, strlen(text), diag) : NULL;
  irc_compiler_free(compiler);
  return executable;
}

typedef struct {
  irc_diag *diag;
  irc_executable *executable;
  irc_instance *instance;
} program;

static program open_program(const char *text) {
  program p = {irc_diag_new()};
  p.executable = compile(text, p.diag);
  p.instance = p.executable != NULL ? irc_instance_new(p.executable, 2, -1, p.diag) : NULL;
  ck_assert_msg(p.instance != NULL, "%s", irc_diag_message(p.diag));
  return p;
}

static void close_program(program p) {
  irc_instance_free(p.instance);
  irc_executable_free(p.executable);
  irc_diag_free(p.diag);
}

static bool bind(program p, const float *x, float *y) {
  return irc_instance_bind_input(p.instance, 0, x, BYTES, p.diag) &&
         irc_instance_bind_output(p.instance, 0, y, BYTES, p.diag);
}

// Multiples of three, whose thirds are exact.
static void fill(float *x, int start) {
  for (int i = 0; i < COUNT; i++) {
    x[i] = (float)(3 * (start + i));
  }
}

static bool is_mirrored(const float *y, int start) {
  bool right = true;
  for (int i = 0; i < COUNT; i++) {
    right &= y[i] == (float)(3 * (start + i) - (start + COUNT - 1 - i));
  }
  return right;
}

static void check_error(const irc_diag *diag, int status, const char *words) {
  ck_assert_int_eq(irc_diag_status(diag), status);
  ck_assert_msg(strstr(irc_diag_message(diag), words) != NULL, "%s", irc_diag_message(diag));
}

START_TEST(ports_describe_the_model) {
  program p = open_program(mirror);
  ck_assert_int_eq(irc_executable_input_count(p.executable), 1);
  ck_assert_int_eq(irc_executable_output_count(p.executable), 1);
  const irc_port *port = irc_executable_output(p.executable, 0);
  ck_assert_str_eq(irc_port_name(port), "y");
  ck_assert_str_eq(irc_port_element_type(port), "f32");
  ck_assert_int_eq(irc_port_rank(port), 1);
  ck_assert_int_eq(irc_port_shape(port)[0], COUNT);
  ck_assert_uint_eq(irc_port_size(port), BYTES);
  ck_assert_ptr_null(irc_executable_input(p.executable, 1));
  ck_assert_ptr_null(irc_executable_output(p.executable, -1));
  close_program(p);
}

START_TEST(buffers_may_be_unaligned_or_overlap) {
  static const int offsets[][2] = {{0, 128}, {1, 128}, {0, 131}, {0, 0}, {16, 0}, {0, 16}, {3, 5}};
  program p = open_program(mirror);
  alignas(64) float memory[256];
  for (int i = 0; i < (int)(sizeof offsets / sizeof *offsets); i++) {
    float *x = memory + offsets[i][0];
    float *y = memory + offsets[i][1];
    ck_assert(bind(p, x, y));
    for (int start = 0; start < 2; start++) { // a binding is read again by each run
      fill(x, start);
      ck_assert(irc_instance_run(p.instance, p.diag));
      ck_assert_msg(is_mirrored(y, start), "offsets %d and %d", offsets[i][0], offsets[i][1]);
    }
    fill(x + 1, 2);
    ck_assert(irc_instance_run_on(p.instance, (void *[]){x + 1, y + 2}, p.diag));
    ck_assert(is_mirrored(y + 2, 2));
  }
  close_program(p);
}

START_TEST(mistakes_are_returned_and_never_printed) {
  FILE *printed = tmpfile();
  ck_assert_ptr_nonnull(printed);
  int saved[] = {dup(STDOUT_FILENO), dup(STDERR_FILENO)};
  dup2(fileno(printed), STDOUT_FILENO);
  dup2(fileno(printed), STDERR_FILENO);

  program p = open_program(mirror);
  float x[COUNT] = {0};
  ck_assert(!irc_instance_run(p.instance, p.diag));
  check_error(p.diag, 2, "the input 'x' is not bound");
  ck_assert(!irc_instance_bind_input(p.instance, 0, x, 4, p.diag));
  check_error(p.diag, 2, "f32[64], of 256 bytes, but the buffer has 4");
  ck_assert(!irc_instance_bind_output(p.instance, 1, x, BYTES, p.diag));
  check_error(p.diag, 2, "no output 1");
  ck_assert_ptr_null(irc_instance_new(p.executable, -1, -1, p.diag));
  check_error(p.diag, 2, "threads");
  ck_assert_ptr_null(irc_executable_load("/nonexistent/model.ircx", p.diag));
  check_error(p.diag, 2, "No such file");
  ck_assert_ptr_null(compile("func main(%x: f32[2]) {\n  %y = rleu(%x)\n  return %y\n}\n", p.diag));
  check_error(p.diag, 2, "did you mean 'relu'");
  ck_assert_str_eq(irc_diag_file(p.diag), "model.ir");
  ck_assert_int_eq(irc_diag_line(p.diag), 2);
  ck_assert_int_eq(irc_diag_column(p.diag), 8);

  irc_compiler *compiler = irc_compiler_new();
  ck_assert(!irc_compiler_set(compiler, "precision", "f8", p.diag));
  check_error(p.diag, 2, "not 'f8'");
  ck_assert(!irc_compiler_set(compiler, "cpu", "z80", p.diag));
  check_error(p.diag, 2, "unknown CPU 'z80'");
  ck_assert_ptr_null(irc_compile_onnx(compiler, "model.onnx", "\x08", 1, p.diag));
  ck_assert_int_eq(irc_diag_status(p.diag), 2);
  ck_assert(irc_compiler_set(compiler, "threads", "3", p.diag));
  ck_assert_int_eq(irc_diag_status(p.diag), 0);
  irc_compiler_free(compiler);
  close_program(p);

  fflush(NULL);
  dup2(saved[0], STDOUT_FILENO);
  dup2(saved[1], STDERR_FILENO);
  ck_assert_int_eq(lseek(fileno(printed), 0, SEEK_END), 0);
  fclose(printed);
}

START_TEST(a_failed_expect_fails_the_run) {
  program p = open_program("func main(%x: f32[64]) {\n  %y = abs(%x)\n  expect(%x, %y)\n"
                           "  return %y\n}\n");
  float x[COUNT] = {0};
  float y[COUNT];
  ck_assert(bind(p, x, y) && irc_instance_run(p.instance, p.diag));
  x[7] = -1;
  ck_assert(!irc_instance_run(p.instance, p.diag));
  check_error(p.diag, 1, "[7]");
  ck_assert_int_eq(irc_diag_line(p.diag), 3);
  close_program(p);
}

START_TEST(a_report_outlives_what_it_measured) {
  program p = open_program(mirror);
  alignas(64) float x[COUNT];
  alignas(64) float y[COUNT] = {0};
  fill(x, 0);
  ck_assert(bind(p, x, y));
  irc_report *report = irc_instance_measure(p.instance, 5, p.diag);
  ck_assert_msg(report != NULL, "%s", irc_diag_message(p.diag));
  ck_assert(is_mirrored(y, 0));
  fill(x, 1);
  ck_assert(irc_instance_run(p.instance, p.diag) && is_mirrored(y, 1));
  close_program(p);

  irc_diag *diag = irc_diag_new();
  ck_assert_double_gt(irc_report_total_ms(report), 0);
  static const char *const forms[][2] = {{"text", "Ceilings"},
                                         {"json", "\"samples_ms\""},
                                         {"csv", "%y"},
                                         {"trace", "\"traceEvents\""},
                                         {"html", "<script"}};
  for (int i = 0; i < 5; i++) {
    ck_assert_msg(strstr(irc_report_as(report, forms[i][0], diag), forms[i][1]), "%s", forms[i][0]);
  }
  ck_assert_ptr_null(irc_report_as(report, "pdf", diag));
  check_error(diag, 2, "found 'pdf'");
  irc_report_free(report);
  irc_diag_free(diag);
}

START_TEST(the_callers_floating_point_mode_is_neither_used_nor_changed) {
  alignas(64) float x[COUNT] = {[COUNT - 1] = 1};
  alignas(64) float y[COUNT];
  fesetround(FE_DOWNWARD);
  int traps = FE_DIVBYZERO | FE_INVALID | FE_OVERFLOW;
  traps = feenableexcept(traps) < 0 ? 0 : traps; // many Arm processors have none
  program p = open_program(mirror);
  ck_assert(bind(p, x, y) && irc_instance_run(p.instance, p.diag));
  irc_report *report = irc_instance_measure(p.instance, 1, p.diag);
  ck_assert_ptr_nonnull(irc_report_as(report, "text", p.diag));
  irc_report_free(report);
  close_program(p);

  ck_assert_int_eq(fegetexcept(), traps);
  volatile float least = FLT_MIN;
  volatile float three = 3;
  volatile float denormal = least / 2;
  volatile float third = 1 / three;
  fesetenv(FE_DFL_ENV); // NOLINT(performance-no-int-to-ptr)
  ck_assert(denormal > 0);
  ck_assert(third == 0x1.555554p-2F);
  ck_assert(y[0] == -0x1.555556p-2F);
}

typedef struct {
  const irc_executable *shared; // or NULL, to compile its own
  int start;
  bool right;
} errand;

static void *run_errand(void *context) {
  errand *e = context;
  program p = {irc_diag_new()};
  p.executable = e->shared == NULL ? compile(mirror, p.diag) : NULL;
  const irc_executable *executable = e->shared != NULL ? e->shared : p.executable;
  p.instance = executable != NULL ? irc_instance_new(executable, 2, -1, p.diag) : NULL;
  alignas(64) float x[COUNT];
  alignas(64) float y[COUNT];
  e->right = p.instance != NULL && bind(p, x, y);
  for (int i = 0; i < 500 && e->right; i++) {
    fill(x, e->start + i);
    e->right = irc_instance_run(p.instance, p.diag) && is_mirrored(y, e->start + i);
  }
  close_program(p);
  return NULL;
}

START_TEST(threads_compile_and_run_at_once) {
  program p = open_program(mirror);
  errand errands[] = {{NULL, 0}, {NULL, 1000}, {p.executable, 2000}, {p.executable, 3000}};
  pthread_t threads[4];
  for (int i = 0; i < 4; i++) {
    ck_assert_int_eq(pthread_create(&threads[i], NULL, run_errand, &errands[i]), 0);
  }
  for (int i = 0; i < 4; i++) {
    pthread_join(threads[i], NULL);
    ck_assert_msg(errands[i].right, "thread %d", i);
  }
  close_program(p);
}

IRC_TEST_MAIN(ports_describe_the_model, buffers_may_be_unaligned_or_overlap,
              mistakes_are_returned_and_never_printed, a_failed_expect_fails_the_run,
              a_report_outlives_what_it_measured,
              the_callers_floating_point_mode_is_neither_used_nor_changed,
              threads_compile_and_run_at_once)
