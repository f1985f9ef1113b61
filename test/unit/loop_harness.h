// Compiles and runs one kernel of loop IR, for the tests of the code generator.
#ifndef IRC_TEST_UNIT_LOOP_HARNESS_H
#define IRC_TEST_UNIT_LOOP_HARNESS_H

#include "runtime/cpu/features.h"
#include "runtime/cpu/loader.h"
#include "runtime/cpu/processor.h"
#include "targets/cpu/llvm/generate.h"
#include "test/unit/check_main.h"

static const char *const harness_cpus[] = {"x86-64", "x86-64-v3", "x86-64-v4", "aarch64"};

static inline irc_executable *harness_compile(const char *cpu, irc_loops *const *code, int count) {
  irc_diag diag = {0};
  irc_cpu_machine machine;
  irc_executable *executable = irc_executable_new(IRC_TARGET_CPU);
  for (int i = 0; i < count; i++) {
    IRC_PUSH(executable->kernels, (irc_code){"kernel"});
  }
  bool compiled = irc_cpu_machine_describe(cpu, &machine, &diag) &&
                  irc_cpu_generate(&machine, &(irc_compile_options){0}, code, executable, &diag);
  ck_assert_msg(compiled, "%s: %s", cpu, diag.message);
  return executable;
}

// Compiles the kernel, frees it, and runs its tasks as the executor would. `buffers` is indexed by
// the numbers given to irc_loop_buffer. Returns false if this machine cannot run the code.
static inline bool harness_run(const char *cpu, irc_loops *b, void *const *buffers, int64_t tasks) {
  irc_executable *executable = harness_compile(cpu, &b, 1);
  irc_diag diag = {0};
  bool runs = irc_cpu_check_features(executable->features, &diag);
  if (runs) {
    irc_loaded_code loaded = {0};
    ck_assert(irc_code_load(executable->code, &loaded, &diag));
    void **parameters = IRC_NEW(void *, b->parameters.count);
    for (int i = 0; i < b->parameters.count; i++) {
      parameters[i] = buffers[b->parameters.items[i].buffer];
    }
    void *scratch = irc_store_allocate(&executable->store, b->scratch_size + 1, &diag);
    irc_float_mode mode = irc_float_mode_get();
    irc_float_mode_set(IRC_KERNEL_FLOAT_MODE);
    for (int64_t task = 0; task < tasks; task++) {
      irc_code_entry(&loaded, executable->kernels.items)(parameters, task, scratch);
    }
    irc_float_mode_set(mode);
    free((void *)parameters);
    irc_code_unload(&loaded);
  }
  irc_executable_free(executable);
  irc_loops_free(b);
  return runs;
}

static inline uint64_t harness_random(uint64_t *state) {
  ++*state;
  return irc_hash(state, sizeof *state);
}

#endif
