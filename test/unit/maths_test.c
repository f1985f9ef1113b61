// The error bounds of docs/numerics.md, against the C library at a higher precision.
// IRC_MATHS_SAMPLES in the environment takes more samples, and prints the errors found.
#include "targets/loop/pointwise.h"
#include "test/unit/loop_harness.h"

#include <float.h>
#include <math.h>
#include <stdio.h>

enum { LANES = 8, USUAL_SAMPLES = 12000 };

typedef struct {
  const char *name;
  irc_op op;
  long double (*unary)(long double);
  long double (*binary)(long double, long double);
  double bounds[2]; // in ulp, for f32 and f64
} function;

static long double quotient(long double x, long double y) {
  return x / y;
}

static const function functions[] = {
    {"sqrt", IRC_OP_SQRT, sqrtl, NULL, {0.5, 0.5}},
    {"div", IRC_OP_DIV, NULL, quotient, {0.5, 0.5}},
    {"exp", IRC_OP_EXP, expl, NULL, {3, 1.5}},
    {"expm1", IRC_OP_EXPM1, expm1l, NULL, {2.5, 2.5}},
    {"log", IRC_OP_LOG, logl, NULL, {1.5, 1.5}},
    {"log1p", IRC_OP_LOG1P, log1pl, NULL, {1.5, 1.5}},
    {"tanh", IRC_OP_TANH, tanhl, NULL, {7, 3}},
    {"erf", IRC_OP_ERF, erfl, NULL, {8, 2}},
    {"sin", IRC_OP_SIN, sinl, NULL, {3, 3}},
    {"cos", IRC_OP_COS, cosl, NULL, {3, 3}},
    {"atan", IRC_OP_ATAN, atanl, NULL, {2.5, 2.5}},
    {"pow", IRC_OP_POW, NULL, powl, {1.5, 1.5}},
    {"rem", IRC_OP_REM, NULL, fmodl, {0, 0}},
    {"floor", IRC_OP_FLOOR, floorl, NULL, {0, 0}},
    {"ceil", IRC_OP_CEIL, ceill, NULL, {0, 0}},
    {"round", IRC_OP_ROUND, rintl, NULL, {0, 0}},
    {"trunc", IRC_OP_TRUNC, truncl, NULL, {0, 0}},
};

// The last three lie closest to a multiple of pi/2 in f32 and in f64.
static const double landmarks[] = {0,
                                   1,
                                   2,
                                   3,
                                   0.5,
                                   1.5,
                                   2.5,
                                   7,
                                   10,
                                   15,
                                   20.625,
                                   33,
                                   88.72,
                                   88.73,
                                   709.78,
                                   709.79,
                                   4096,
                                   4097,
                                   0x1p23,
                                   0x1p24,
                                   0x1p53,
                                   1e-30,
                                   FLT_MIN,
                                   FLT_MAX,
                                   DBL_MIN,
                                   DBL_MAX,
                                   M_PI,
                                   M_PI_2,
                                   INFINITY,
                                   NAN,
                                   0x1.f9cbe2p+7,
                                   0x1.f37c8ap+95,
                                   0x1.6ac5b262ca1ffp+849};
enum { SIGNED_LANDMARKS = 2 * IRC_COUNT(landmarks) };

static double landmark(int64_t i) {
  return (i % 2 ? -1 : 1) * landmarks[i % SIGNED_LANDMARKS / 2];
}

static double uniform(uint64_t *state) {
  return (double)(harness_random(state) >> 11) * 0x1p-52 - 1;
}

static double least_normal(irc_dtype dtype) {
  return dtype == IRC_F32 ? FLT_MIN : DBL_MIN;
}

// Any bit pattern, or a number of everyday size, or one near 1.
static double sample(irc_dtype dtype, uint64_t *state) {
  uint64_t bits = harness_random(state);
  int scale = (int)(bits % 16);
  switch (harness_random(state) % 4) {
  case 0:
    return irc_scalar_load(dtype, &bits, 0).f;
  case 1:
    return 1 + ldexp(uniform(state), -scale);
  default:
    return ldexp(uniform(state), scale - 4);
  }
}

static void put(irc_dtype dtype, void *data, int64_t i, double value) {
  irc_scalar normal = {.f = fabs(value) < least_normal(dtype) ? 0 * value : value};
  irc_scalar_store(dtype, data, i, normal);
}

static void fill(irc_dtype dtype, void *xs, void *ys, int64_t count) {
  uint64_t state = 0;
  for (int64_t i = 0; i < count; i++) {
    bool paired = i < SIGNED_LANDMARKS * SIGNED_LANDMARKS;
    double x = paired ? landmark(i) : sample(dtype, &state);
    double y = paired ? landmark(i / SIGNED_LANDMARKS) : sample(dtype, &state);
    if (!paired && i % 4 == 0) { // a power from anywhere in the finite range
      y = uniform(&state) * log(least_normal(dtype)) / log(fabs(x));
    }
    put(dtype, xs, i, x);
    put(dtype, ys, i, y);
  }
}

static double ulp_error(irc_dtype dtype, double got, long double want) {
  double rounded = irc_scalar_from_double(dtype, (double)want).f;
  if (isnan(want) || isnan(got)) {
    return isnan(want) && isnan(got) ? 0 : INFINITY;
  }
  if (!signbit(got) != !signbit(rounded)) {
    return INFINITY;
  }
  if ((isinf(rounded) && got == rounded) || (got == 0 && fabsl(want) < 2 * least_normal(dtype))) {
    return 0;
  }
  int precision = dtype == IRC_F32 ? FLT_MANT_DIG : DBL_MANT_DIG;
  return want == 0 ? INFINITY : (double)scalbnl(fabsl(got - want), precision - 1 - ilogbl(want));
}

// Runs the op on buffers 0 and 1, or on buffer 0 and a constant, into buffer 2.
static bool apply(const char *cpu, irc_op op, irc_dtype dtype, const double *constant,
                  void *const *buffers, int64_t count) {
  irc_loops *b = irc_loops_new(IRC_I64);
  irc_reg at = irc_loop_times(b, irc_loop_id_of(b, IRC_ID_GROUP_X), LANES);
  irc_reg operands[2];
  for (int i = 0; i < 2; i++) {
    operands[i] = irc_loop_load(b, irc_loop_buffer(b, i, dtype), at, LANES, IRC_NO_REG);
  }
  if (constant != NULL) {
    operands[1] = irc_loop_number(b, dtype, *constant);
  }
  irc_reg result = op == IRC_OP_SOFTMAX ? irc_loop_exp_nonpositive(b, operands[0])
                                        : irc_loop_pointwise(b, op, dtype, dtype, operands);
  irc_loop_store(b, irc_loop_buffer(b, 2, dtype), at, result, IRC_NO_REG);
  return harness_run(cpu, b, buffers, count / LANES);
}

static void check_function(const function *f, irc_dtype dtype, const double *constant) {
  const char *asked = getenv("IRC_MATHS_SAMPLES");
  int64_t count = asked != NULL ? strtol(asked, NULL, 10) / LANES * LANES : USUAL_SAMPLES;
  void *buffers[] = {IRC_NEW(double, count), IRC_NEW(double, count), IRC_NEW(double, count)};
  fill(dtype, buffers[0], buffers[1], count);
  for (int c = 0; c < IRC_COUNT(harness_cpus); c++) {
    if (!apply(harness_cpus[c], f->op, dtype, constant, buffers, count)) {
      continue;
    }
    double worst = 0;
    for (int64_t i = 0; i < count; i++) {
      double x = irc_scalar_load(dtype, buffers[0], i).f;
      double y = constant != NULL ? *constant : irc_scalar_load(dtype, buffers[1], i).f;
      double got = irc_scalar_load(dtype, buffers[2], i).f;
      long double want = f->unary != NULL ? f->unary(x) : f->binary(x, y);
      double error = f->op == IRC_OP_SOFTMAX && x > 0 ? 0 : ulp_error(dtype, got, want);
      if (error > f->bounds[dtype == IRC_F64]) {
        ck_abort_msg("%s %s(%.17g, %.17g) on %s: %.17g is %.2f ulp from %.17Lg",
                     irc_dtype_name(dtype), f->name, x, y, harness_cpus[c], got, error, want);
      }
      worst = fmax(worst, error);
    }
    if (asked != NULL) {
      printf("%-6s %s %-10s %.2f\n", f->name, irc_dtype_name(dtype), harness_cpus[c], worst);
    }
  }
  for (int i = 0; i < IRC_COUNT(buffers); i++) {
    free(buffers[i]);
  }
}

START_TEST(f32_functions_keep_their_bounds) {
  for (int i = 0; i < IRC_COUNT(functions); i++) {
    check_function(&functions[i], IRC_F32, NULL);
  }
  check_function(&(function){"exp<=0", IRC_OP_SOFTMAX, expl, NULL, {3}}, IRC_F32, NULL);
}

START_TEST(f64_functions_keep_their_bounds) {
  for (int i = 0; i < IRC_COUNT(functions); i++) {
    check_function(&functions[i], IRC_F64, NULL);
  }
}

START_TEST(constant_exponents_keep_the_special_cases) {
  static const double exponents[] = {1, 2, 3, 4, -1, 0.5, -0.5};
  for (int i = 0; i < IRC_COUNT(exponents); i++) {
    check_function(&(function){"pow", IRC_OP_POW, NULL, powl, {2}}, IRC_F32, &exponents[i]);
  }
}

// A cast to an integer would turn the least error into a whole one.
START_TEST(whole_powers_are_exact) {
  enum { BASES = 64, EXPONENTS = 40, COUNT = BASES * EXPONENTS };
  double data[3][COUNT];
  for (irc_dtype dtype = IRC_F32; dtype <= IRC_F64; dtype++) {
    for (int i = 0; i < COUNT; i++) {
      int exponent = i / BASES;
      put(dtype, data[0], i, i % BASES - 16);
      put(dtype, data[1], i, exponent);
    }
    for (int c = 0; c < IRC_COUNT(harness_cpus); c++) {
      void *buffers[] = {data[0], data[1], data[2]};
      bool ran = apply(harness_cpus[c], IRC_OP_POW, dtype, NULL, buffers, COUNT);
      for (int i = 0; ran && i < COUNT; i++) {
        double want = pow(i % BASES - 16, irc_scalar_load(dtype, data[1], i).f);
        if (fabs(want) <= (dtype == IRC_F32 ? 0x1p24 : 0x1p53)) {
          ck_assert_double_eq(irc_scalar_load(dtype, data[2], i).f, want);
        }
      }
    }
  }
}

// GELU multiplies 1 + erf, or 1 + tanh, by an argument of any size.
START_TEST(tanh_and_erf_level_off_at_exactly_one) {
  for (int c = 0; c < IRC_COUNT(harness_cpus); c++) {
    for (irc_op op = IRC_OP_TANH; op <= IRC_OP_ERF; op++) {
      float xs[LANES] = {-9.01F, 9.01F, -13.24F, 20.625F, -1e10F, 1e30F, -FLT_MAX, INFINITY};
      float results[LANES] = {0};
      bool ran = apply(harness_cpus[c], op, IRC_F32, NULL, (void *[]){xs, xs, results}, LANES);
      for (int i = 0; ran && i < LANES; i++) {
        ck_assert_float_eq(results[i], i % 2 ? 1 : -1);
      }
    }
  }
}

IRC_TEST_MAIN(f32_functions_keep_their_bounds, f64_functions_keep_their_bounds,
              constant_exponents_keep_the_special_cases, whole_powers_are_exact,
              tanh_and_erf_level_off_at_exactly_one)
