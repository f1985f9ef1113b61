// Every exact pointwise op on every type, as machine code, against the interpreter.
#include "ir/interpreter.h"
#include "targets/loop/pointwise.h"
#include "test/unit/loop_harness.h"

#include <float.h>
#include <math.h>

// Ties, and their neighbours, for each rounding that a cast may do.
static const double edges[] = {
    0,        1,        2,         3,         7,           8,          0.5,
    1.5,      31,       32,        63,        64,          127,        128,
    255,      256,      2049,      32768,     65504,       65519.9,    65520,
    65536,    0x1p-24,  0x1p-25,   0x1.8p-24, 0x1.ffcp-15, 0x1.002p0,  0x1.00200001p0,
    0x1.01p0, 0x1.03p0, 0x1010001, 0x1030000, 0x102ffff,   0x7fffffff, 0x1.01000001p0,
    0x1p31,   0x1p32,   0x1p63,    0x1p64,    FLT_MAX,     DBL_MAX,    0x1.01000001p40,
    INFINITY, NAN};
enum { EDGE_COUNT = 2 * IRC_COUNT(edges), COUNT = EDGE_COUNT * EDGE_COUNT + 2048, MOST_CASES = 48 };

typedef struct {
  irc_op op;
  irc_dtype to;
} test_case;

typedef struct {
  irc_dtype from;
  int lanes;
  test_case cases[MOST_CASES];
  int count;
  void *buffers[2 + MOST_CASES]; // two operands, then the results
} test_plan;

static void add_cases(test_plan *plan, irc_op first, irc_op last, irc_dtype to) {
  for (irc_op op = first; op <= last; op++) {
    plan->cases[plan->count++] = (test_case){op, to};
  }
}

static void choose_cases(test_plan *plan) {
  irc_dtype from = plan->from;
  for (int to = 0; to < IRC_DTYPE_COUNT; to++) {
    add_cases(plan, IRC_OP_CAST, IRC_OP_CAST, (irc_dtype)to);
  }
  add_cases(plan, IRC_OP_MIN, IRC_OP_MAX, from);
  add_cases(plan, IRC_OP_EQUAL, from == IRC_BOOL ? IRC_OP_NOT_EQUAL : IRC_OP_GREATER_EQUAL,
            IRC_BOOL);
  if (irc_is_float(from)) {
    add_cases(plan, IRC_OP_NEG, IRC_OP_SQRT, from);
    add_cases(plan, IRC_OP_ADD, IRC_OP_REM, from);
    add_cases(plan, IRC_OP_IS_NAN, IRC_OP_IS_NAN, IRC_BOOL);
    return;
  }
  add_cases(plan, IRC_OP_NOT, IRC_OP_NOT, from);
  add_cases(plan, IRC_OP_AND, from == IRC_BOOL ? IRC_OP_XOR : IRC_OP_SHIFT_RIGHT, from);
  if (from != IRC_BOOL) {
    add_cases(plan, IRC_OP_NEG, IRC_OP_SIGN, from);
    add_cases(plan, IRC_OP_ADD, IRC_OP_POW, from);
  }
}

static bool is_denormal(irc_dtype dtype, irc_scalar value) {
  return irc_is_float(dtype) && fabs(value.f) < (dtype == IRC_F64 ? DBL_MIN : FLT_MIN);
}

static void fill(irc_dtype dtype, void *data, int period, uint64_t state) {
  for (int i = 0; i < COUNT; i++) {
    int edge = i / period % EDGE_COUNT;
    uint64_t bits = harness_random(&state);
    irc_scalar value = i < EDGE_COUNT * EDGE_COUNT
                           ? irc_scalar_from_double(dtype, (edge % 2 ? -1 : 1) * edges[edge / 2])
                           : irc_scalar_load(dtype, &bits, 0);
    irc_scalar_store(dtype, data, i, is_denormal(dtype, value) ? (irc_scalar){0} : value);
  }
}

static irc_loops *build(const test_plan *plan) {
  int lanes = plan->lanes;
  irc_loops *b = irc_loops_new(IRC_I64);
  irc_reg at = irc_loop_times(b, irc_loop_id_of(b, IRC_ID_GROUP_X), lanes);
  irc_reg operands[2];
  for (int i = 0; i < 2; i++) {
    irc_reg stored = irc_loop_load(b, irc_loop_buffer(b, i, plan->from), at, lanes, IRC_NO_REG);
    operands[i] = irc_loop_convert(b, stored, irc_working_type(plan->from));
  }
  for (int i = 0; i < plan->count; i++) {
    irc_dtype to = plan->cases[i].to;
    irc_reg result = irc_loop_pointwise(b, plan->cases[i].op, plan->from, to, operands);
    result = irc_loop_convert(b, result, to);
    irc_loop_store(b, irc_loop_buffer(b, 2 + i, to), at, result, IRC_NO_REG);
  }
  return b;
}

static void check_case(const test_plan *plan, int which, const char *cpu) {
  irc_op op = plan->cases[which].op;
  irc_dtype from = plan->from;
  irc_dtype to = plan->cases[which].to;
  for (int i = 0; i < COUNT / plan->lanes * plan->lanes; i++) {
    irc_scalar operands[] = {irc_scalar_load(from, plan->buffers[0], i),
                             irc_scalar_load(from, plan->buffers[1], i)};
    irc_scalar want = irc_evaluate_scalar(op, from, to, operands);
    irc_scalar got = irc_scalar_load(to, plan->buffers[2 + which], i);
    bool same = irc_is_float(to) ? got.f == want.f || (isnan(got.f) && isnan(want.f)) ||
                                       (got.f == 0 && is_denormal(to, want))
                                 : got.u == want.u;
    if (!same) {
      ck_abort_msg("%s(%.17g, %.17g) from %s to %s on %s: got %.17g, want %.17g", irc_op_name(op),
                   irc_scalar_to_double(from, operands[0]), irc_scalar_to_double(from, operands[1]),
                   irc_dtype_name(from), irc_dtype_name(to), cpu, irc_scalar_to_double(to, got),
                   irc_scalar_to_double(to, want));
    }
  }
}

static void check_every_type(int lanes) {
  for (int from = 0; from < IRC_DTYPE_COUNT; from++) {
    test_plan plan = {(irc_dtype)from, lanes};
    choose_cases(&plan);
    for (int i = 0; i < 2 + plan.count; i++) {
      plan.buffers[i] = IRC_NEW(uint64_t, COUNT);
    }
    fill(plan.from, plan.buffers[0], 1, 0);
    fill(plan.from, plan.buffers[1], EDGE_COUNT, COUNT);
    for (int c = 0; c < IRC_COUNT(harness_cpus); c++) {
      bool ran = harness_run(harness_cpus[c], build(&plan), plan.buffers, COUNT / lanes);
      for (int i = 0; ran && i < plan.count; i++) {
        check_case(&plan, i, harness_cpus[c]);
      }
    }
    for (int i = 0; i < 2 + plan.count; i++) {
      free(plan.buffers[i]);
    }
  }
}

START_TEST(scalars_match_the_interpreter) {
  check_every_type(1);
}

START_TEST(vectors_match_the_interpreter) {
  check_every_type(8);
}

START_TEST(max_against_a_constant_is_one_operation) {
  irc_loops *b = irc_loops_new(IRC_I64);
  irc_reg x = irc_loop_load(b, irc_loop_buffer(b, 0, IRC_F32), irc_loop_int(b, 0), 8, IRC_NO_REG);
  irc_reg zero = irc_loop_splat(b, irc_loop_number(b, IRC_F32, 0), 8);
  int before = b->statements.count;
  irc_reg result = irc_loop_pointwise(b, IRC_OP_MAX, IRC_F32, IRC_F32, (irc_reg[]){x, zero});
  ck_assert_int_eq(b->statements.count, before + 1);
  ck_assert_int_eq(irc_loop_at(b, result)->args[1], x); // the place whose NaN passes through
  irc_loops_free(b);
}

IRC_TEST_MAIN(scalars_match_the_interpreter, vectors_match_the_interpreter,
              max_against_a_constant_is_one_operation)
