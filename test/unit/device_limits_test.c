// The Vulkan schedulers against a table of devices: each kernel has a choice, and each choice fits.
// And a stored program's requirements against the same devices. None of this needs a driver.
#include "ir/read.h"
#include "runtime/vulkan/requirements.h"
#include "targets/driver/compile.h"
#include "targets/plan/plan_state.h"
#include "targets/vulkan/check.h"
#include "targets/vulkan/tune/trial.h"
#include "test/unit/check_main.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#define BIT(feature) (1U << IRC_GPU_##feature)

enum {
  TYPES = BIT(INT8) | BIT(INT16) | BIT(INT64) | BIT(FLOAT16) | BIT(FLOAT64) | BIT(STORAGE8) |
          BIT(STORAGE16),
  PLAIN = TYPES | BIT(LONG_LOOPS),
  USUAL = PLAIN | BIT(SUBGROUPS) | BIT(ROUND16),
  MATRICES = USUAL | BIT(MATRIX_KHR),
  CHECKED_CHOICES = 8, // of each kernel: the best, and others spread evenly
};

typedef struct {
  const char *name;
  unsigned features;
  int shared_memory, max_threads, subgroup_size, processors;
  irc_matrix_shape matrix;
  bool software;
} limits;

enum { NVIDIA, INTEL };
static const limits devices[] = {
    [NVIDIA] = {"NVIDIA",
                MATRICES | BIT(ROUND_APART) | BIT(FUSED_FMA),
                49152,
                1024,
                32,
                132,
                {16, 16, 16}},
    [INTEL] = {"Intel", MATRICES | BIT(ROUND_WIDE), 65536, 1024, 16, 32, {8, 8, 16}},
    {"Vulkan's minimum", PLAIN, 16384, 128, 1, 1},
    {"many threads, little memory", PLAIN, 16384, 1024, 4, 2},
    {"matrices, little memory", MATRICES | BIT(ROUND_APART), 16384, 256, 32, 8, {16, 8, 8}},
    {"subgroups of 64", USUAL | BIT(ROUND_WIDE), 65536, 1024, 64, 64},
    {"one subgroup a workgroup", USUAL | BIT(ROUND_WIDE), 32768, 128, 128, 4},
    {"lavapipe", TYPES | BIT(SUBGROUPS), 32768, 1024, 8, 4, .software = true},
    {"a small lavapipe", TYPES, 16384, 128, 4, 4, .software = true},
};

static irc_gpu make_gpu(const limits *device) {
  irc_gpu gpu = {.software = device->software,
                 .features = device->features,
                 .shared_memory = device->shared_memory,
                 .max_threads = device->max_threads,
                 .max_groups = {65535, 65535, 65535},
                 .subgroup_size = device->subgroup_size,
                 .processors = device->processors,
                 .matrix_khr = {{device->matrix}, device->matrix.rows > 0}};
  snprintf(gpu.name, sizeof gpu.name, "%s", device->name);
  return gpu;
}

typedef struct {
  irc_backend base;
  int kernels;
} checking_backend;

static void check_choice(const irc_gpu_job *job, const irc_gpu_choice *choice, const char *name) {
  int buffer_count = job->kernel->buffers.count;
  irc_gpu_job trial = irc_gpu_trial_emit(job, choice);
  ck_assert(!isnan(choice->cost) && trial.launches.count > 0);
  for (int i = 0; i < trial.launches.count; i++) {
    const irc_gpu_launch *launch = &trial.launches.items[i];
    irc_diag diag = {0};
    ck_assert_msg(irc_gpu_check_code(job->gpu, launch->code, &diag), "%s, as \"%s\": %s", name,
                  choice->name, diag.message);
    for (int axis = 0; axis < 3; axis++) {
      ck_assert(launch->grid[axis] >= 1 && launch->grid[axis] <= job->gpu->max_groups[axis]);
    }
  }
  irc_gpu_trial_free(&trial, buffer_count);
}

static bool check_kernel(irc_backend *base, irc_plan *plan, irc_kernel *kernel) {
  ((checking_backend *)base)->kernels++;
  for (int i = 0; i < 2 * IRC_COUNT(devices); i++) {
    irc_gpu gpu = make_gpu(&devices[i / 2]);
    irc_gpu_job job = {&gpu, kernel, .exhaustive = true};
    irc_gpu_choices choices = irc_gpu_gather_choices(&job, i % 2 == 1);
    for (int c = 0; c < choices.count; c += (int)irc_ceil_div(choices.count, CHECKED_CHOICES)) {
      check_choice(&job, &choices.items[c], irc_plan_label(plan)->name);
    }
    free(choices.items);
  }
  return true;
}

static void check_program(const char *text, irc_precision precision) {
  irc_diag diag = {0};
  irc_compile_options options = {IRC_TARGET_VULKAN, 1, .precision = precision};
  irc_module *module = irc_parse("test.ir", text, strlen(text), &(irc_read_options){0}, &diag);
  ck_assert_msg(module != NULL, "%s", diag.message);
  irc_plan plan = {module, irc_describe(module, IRC_TARGET_VULKAN, &diag), &diag};
  checking_backend backend = {{&options, check_kernel}};
  ck_assert_msg(irc_apply_passes(module, &options, NULL, &diag) &&
                    irc_plan_entry(&plan, 0, &backend.base),
                "%s", diag.message);
  ck_assert_int_gt(backend.kernels, 0);
  irc_plan_free(&plan);
  irc_executable_free(plan.executable);
  irc_module_free(module);
}

START_TEST(attention_fits_with_any_head) {
  const char *text = "func main(%q: f32[2, 40, 128], %k: f32[2, 100000, 128],\n"
                     "          %odd: f32[3, 9, 121], %narrow: f32[3, 9, 1]) {\n"
                     "  %widest = attention(%q, %k, %k)\n"
                     "  %ragged = attention(%odd, %odd, %narrow, causal=true)\n"
                     "  %thin = attention(%narrow, %narrow, %odd)\n"
                     "  return %widest, %ragged, %thin\n"
                     "}\n";
  check_program(text, IRC_PRECISION_F32);
  check_program(text, IRC_PRECISION_F16);
}
END_TEST

START_TEST(products_fit_at_any_depth) {
  const char *text =
      "func main(%a: f32[1000, 1000], %flat: f32[4, 4000000], %tall: f32[4000000, 4],\n"
      "          %flatter: f32[4, 30000000], %taller: f32[30000000, 4]) {\n"
      "  %square = matmul(%a, %a)\n"
      "  %deep = matmul(%flat, %tall)\n"
      "  %deeper = matmul(%flatter, %taller)\n"
      "  return %square, %deep, %deeper\n"
      "}\n";
  check_program(text, IRC_PRECISION_F32);
  check_program(text, IRC_PRECISION_F16);
}
END_TEST

START_TEST(rows_and_maps_fit) {
  check_program("func main(%x: f64[3, 4000000], %long: f32[1000000000], %n: i64[9000, 9000]) {\n"
                "  %normed = layer_norm(%x)\n"
                "  %soft = softmax(%long)\n"
                "  %powers = pow(%n, %n)\n"
                "  %along = reduce_sum(%powers, axes=[1])\n"
                "  %across = reduce_max(%n, axes=[0])\n"
                "  %swapped = transpose(%n)\n"
                "  return %normed, %soft, %along, %across, %swapped\n"
                "}\n",
                IRC_PRECISION_F32);
}
END_TEST

START_TEST(lines_fit_at_any_length) {
  check_program("func main(%x: f32[70000, 64], %long: f64[100000000], %at: i64[70000, 64]) {\n"
                "  %sums = cumsum(%x, axis=0)\n"
                "  %products = cumprod(%x, axis=0)\n"
                "  %total = cumsum(%long)\n"
                "  %order = arg_sort(%x, axis=0)\n"
                "  %put = scatter(%x, %at, %x, reduction=add)\n"
                "  return %sums, %products, %total, %order, %put\n"
                "}\n",
                IRC_PRECISION_F32);
}
END_TEST

// `lacking` is NULL if the program may run.
static void check_requirements(const irc_executable *executable, int device, const char *lacking) {
  irc_gpu gpu = make_gpu(&devices[device]);
  irc_diag diag = {0};
  unsigned features = 0;
  ck_assert(irc_requirements_check(executable, &gpu, &features, &diag) == (lacking == NULL));
  ck_assert_msg(lacking == NULL ||
                    (diag.status == IRC_UNAVAILABLE && strstr(diag.message, lacking)),
                "%s", diag.message);
}

START_TEST(a_stored_program_is_refused_where_it_would_be_undefined) {
  static const struct {
    int from, to;
    unsigned features;
    const char *lacking;
  } cases[] = {
      {NVIDIA, INTEL, BIT(MATRIX_KHR), "16x16x16 matrices"},
      {INTEL, NVIDIA, BIT(MATRIX_KHR), "8x8x16 matrices"},
      {NVIDIA, INTEL, BIT(ROUND16) | BIT(ROUND_APART), "roundingModeIndependence"},
      {INTEL, NVIDIA, BIT(ROUND16) | BIT(ROUND_WIDE), "shaderRoundingModeRTEFloat32"},
      {NVIDIA, INTEL, BIT(FUSED_FMA), "a fused fma"},
      {NVIDIA, IRC_COUNT(devices) - 1, BIT(LONG_LOOPS), "loops of any length"},
      {NVIDIA, INTEL, PLAIN, NULL},
  };
  irc_arena arena = {0};
  for (int i = 0; i < IRC_COUNT(cases); i++) {
    irc_gpu gpu = make_gpu(&devices[cases[i].from]);
    irc_executable executable = {
        .machine = "another", .features = irc_requirements_write(&gpu, cases[i].features, &arena)};
    check_requirements(&executable, cases[i].from, NULL);
    check_requirements(&executable, cases[i].to, cases[i].lacking);
  }
  irc_arena_free(&arena);
}
END_TEST

START_TEST(so_is_one_of_version_1) {
  irc_executable matrices = {.machine = "NVIDIA H100", .features = "VK_KHR_cooperative_matrix"};
  check_requirements(&matrices, NVIDIA, NULL);
  check_requirements(&matrices, INTEL, "16x16x16 matrices");
  matrices.machine = devices[INTEL].name;
  check_requirements(&matrices, INTEL, NULL);

  const uint32_t modes[] = {0x40010, 1, 4462, 16, 0x40010, 1, 4462, 32};
  irc_executable halves = {.machine = "another", .features = "shaderRoundingModeRTEFloat16"};
  halves.code = (irc_bytes){modes, sizeof modes / 2};
  check_requirements(&halves, NVIDIA, NULL);
  check_requirements(&halves, INTEL, "roundingModeIndependence");
  halves.code.size = sizeof modes;
  check_requirements(&halves, INTEL, NULL);
}
END_TEST

IRC_TEST_MAIN(attention_fits_with_any_head, products_fit_at_any_depth, rows_and_maps_fit,
              lines_fit_at_any_length, a_stored_program_is_refused_where_it_would_be_undefined,
              so_is_one_of_version_1)
