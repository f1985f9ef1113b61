// The code generator's memory accesses, control flow and linking.
#include "test/unit/loop_harness.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { LANES = 16, KEPT = 7 };

typedef enum { CONSTANT_MASK, COMPUTED_MASK, SCALAR_MASK, GATHERED, MASK_FORM_COUNT } mask_form;

// Memory whose next byte faults.
static void *guarded(size_t size) {
  size_t page = (size_t)sysconf(_SC_PAGESIZE);
  char *pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  ck_assert_int_eq(mprotect(pages + page, page, PROT_NONE), 0);
  return pages + page - size;
}

// Copies KEPT elements from buffer 0 to 1, and all that was loaded to 2.
static irc_loops *masked_copy(irc_dtype dtype, mask_form form) {
  irc_loops *b = irc_loops_new(IRC_I64);
  irc_reg task = irc_loop_id_of(b, IRC_ID_GROUP_X);
  int lanes = form == SCALAR_MASK ? 1 : LANES;
  irc_reg first = irc_loop_for(b, irc_loop_int(b, 0), irc_loop_int(b, LANES), lanes);
  irc_reg each = irc_loop_add(b, first, irc_loop_ramp(b, IRC_I64, lanes));
  each = form == CONSTANT_MASK ? each : irc_loop_add(b, each, task);
  irc_reg mask = irc_loop_below(b, each, KEPT);
  irc_reg at = form == GATHERED ? each : first;
  irc_reg value = irc_loop_load(b, irc_loop_buffer(b, 0, dtype), at, lanes, mask);
  irc_loop_store(b, irc_loop_buffer(b, 1, dtype), at, value, mask);
  irc_loop_store(b, irc_loop_buffer(b, 2, dtype), first, value, IRC_NO_REG);
  irc_loop_prefetch(b, irc_loop_buffer(b, 0, dtype), irc_loop_plus(b, first, KEPT), 2);
  irc_loop_end(b);
  return b;
}

START_TEST(masked_lanes_touch_no_memory) {
  static const irc_dtype dtypes[] = {IRC_F32, IRC_F64, IRC_F16, IRC_BOOL};
  for (int d = 0; d < IRC_COUNT(dtypes); d++) {
    size_t size = (size_t)irc_dtype_size(dtypes[d]);
    char want[LANES * sizeof(double)] = {0};
    for (int i = 0; i < KEPT; i++) {
      irc_scalar_store(dtypes[d], want, i, irc_scalar_from_double(dtypes[d], i - 2));
    }
    void *buffers[] = {guarded(KEPT * size), guarded(KEPT * size), guarded(LANES * size)};
    memcpy(buffers[0], want, KEPT * size);
    for (int trial = 0; trial < MASK_FORM_COUNT * IRC_COUNT(harness_cpus); trial++) {
      memset(buffers[1], 0xff, KEPT * size);
      memset(buffers[2], 0xff, LANES * size);
      irc_loops *b = masked_copy(dtypes[d], (mask_form)(trial % MASK_FORM_COUNT));
      if (harness_run(harness_cpus[trial / MASK_FORM_COUNT], b, buffers, 1)) {
        ck_assert_mem_eq(buffers[1], want, KEPT * size);
        ck_assert_mem_eq(buffers[2], want, LANES * size);
      }
    }
  }
}

// Clears a large local array, as memset would, and streams each task's count of Collatz steps.
static irc_loops *collatz(int64_t offset) {
  enum { CLEARED = 100000 };
  irc_loops *b = irc_loops_new(IRC_I64);
  irc_reg task = irc_loop_id_of(b, IRC_ID_GROUP_X);
  irc_reg zero = irc_loop_int(b, 0);
  irc_reg local = irc_loop_array(b, IRC_LOOP_LOCAL, IRC_I64, CLEARED);
  irc_loop_store(b, local, irc_loop_count(b, CLEARED), zero, IRC_NO_REG);
  irc_loop_end(b);
  irc_reg steps = irc_loop_advance(b, irc_loop_array(b, IRC_LOOP_SCRATCH, IRC_I64, 2), zero);
  irc_reg n = irc_loop_variable(b, irc_loop_plus(b, task, offset));
  irc_loop_store(b, steps, zero, irc_loop_count(b, 1000), IRC_NO_REG);
  irc_reg value = irc_loop_get(b, n);
  irc_loop_break_if(b, irc_loop_below(b, value, 2));
  irc_loop_if(b, irc_loop_below(b, irc_loop_remainder(b, value, 2), 1));
  irc_loop_set(b, n, irc_loop_quotient(b, value, 2));
  irc_loop_else(b);
  irc_loop_set(b, n, irc_loop_plus(b, irc_loop_times(b, value, 3), 1));
  irc_loop_end(b);
  irc_loop_end(b);
  irc_reg result = irc_loop_load(b, steps, zero, 1, IRC_NO_REG);
  result = irc_loop_add(b, result, irc_loop_load(b, local, task, 1, IRC_NO_REG));
  result = irc_loop_add(b, result, irc_loop_ramp(b, IRC_I64, 8));
  irc_loop_stream(b, irc_loop_buffer(b, 0, IRC_I64), irc_loop_times(b, task, 8), result);
  return b;
}

START_TEST(control_flow_and_thread_memory) {
  for (int c = 0; c < IRC_COUNT(harness_cpus); c++) {
    _Alignas(IRC_ALIGNMENT) int64_t steps[3][8] = {{0}};
    if (harness_run(harness_cpus[c], collatz(26), (void *[]){steps}, 3)) {
      ck_assert_int_eq(steps[0][0], 10);
      ck_assert_int_eq(steps[1][0], 111);
      ck_assert_int_eq(steps[2][7], 18 + 7);
    }
  }
}

START_TEST(code_does_not_depend_on_the_threads) {
  irc_loops *code[8];
  for (int i = 0; i < IRC_COUNT(code); i++) {
    code[i] = collatz(i);
  }
  irc_executable *together = harness_compile(NULL, code, IRC_COUNT(code));
  for (int i = 0; i < IRC_COUNT(code); i++) {
    irc_executable *alone = harness_compile(NULL, &code[i], 1);
    const irc_code *kernel = &together->kernels.items[i];
    ck_assert_uint_eq(kernel->size, alone->kernels.items[0].size);
    ck_assert_mem_eq((const char *)together->code.data + kernel->offset, alone->code.data,
                     kernel->size);
    irc_executable_free(alone);
    irc_loops_free(code[i]);
  }
  irc_executable_free(together);
}

START_TEST(cpu_names) {
  irc_diag diag = {0};
  irc_cpu_machine machine;
  ck_assert(irc_cpu_machine_describe("x86-64-v2:avx512", &machine, &diag));
  ck_assert_int_eq(machine.vector_bytes, 64);
  ck_assert(irc_cpu_machine_has(&machine, "sse4.1") && !irc_cpu_machine_has(&machine, "avx"));
  ck_assert(irc_cpu_machine_describe("native:neon", &machine, &diag));
  ck_assert_str_eq(machine.isa, "neon");
  ck_assert(irc_cpu_check_features(machine.features, &diag));
  ck_assert(!irc_cpu_machine_describe("native:", &machine, &diag));
  ck_assert(!irc_cpu_machine_describe("pentium", &machine, &diag));
  ck_assert_int_eq(diag.status, IRC_BAD_INPUT);
}

IRC_TEST_MAIN(masked_lanes_touch_no_memory, control_flow_and_thread_memory,
              code_does_not_depend_on_the_threads, cpu_names)
