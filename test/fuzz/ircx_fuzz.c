// Fuzzes the loader of .ircx files. The file's own code is never run.
#include "runtime/base/table.h"
#include "runtime/cpu/features.h"
#include "runtime/measure/measure.h"
#include "runtime/program/inputs.h"
#include "runtime/program/ircx.h"
#include "runtime/program/outputs.h"
#include "test/fuzz/fuzz.h"

#include <assert.h>
#include <string.h>

enum { MOST_BYTES = 1 << 16, MOST_TASKS = 1000, MOST_DELAY_US = 100 };

#ifdef __x86_64__
static const char architecture[] = "x86-64", returns[] = "\xc3";
#else
static const char architecture[] = "aarch64", returns[] = "\xc0\x03\x5f\xd6";
#endif

static bool are_small(const irc_port *ports, int count) {
  bool small = true;
  for (int i = 0; i < count; i++) {
    small &= irc_port_size(&ports[i]) < MOST_BYTES;
  }
  return small;
}

static bool is_small(const irc_executable *executable) {
  bool small = executable->arena_size < MOST_BYTES &&
               executable->thread_scratch_size < MOST_BYTES &&
               are_small(executable->states.items, executable->states.count);
  for (int i = 0; i < executable->constants.count; i++) {
    small &= executable->constants.items[i].size < MOST_BYTES;
  }
  for (int e = 0; e < executable->entries.count; e++) {
    const irc_entry *entry = &executable->entries.items[e];
    small &= are_small(entry->inputs.items, entry->inputs.count) &&
             are_small(entry->outputs.items, entry->outputs.count);
    // A count in memory may be anything.
    double rounds = 1;
    for (int i = 0; i < entry->steps.count; i++) {
      small &= entry->steps.items[i].count.size == 0;
      rounds *= (double)irc_max(entry->steps.items[i].limit, 1);
    }
    small &= rounds < MOST_TASKS;
    for (int i = 0; i < entry->launches.count; i++) {
      const irc_launch *launch = &entry->launches.items[i];
      small &= launch->grid[0] < MOST_TASKS && launch->delay_us < MOST_DELAY_US;
    }
  }
  return small;
}

// Gives it zeros for data, and kernels that only return.
static void disarm(irc_executable *executable, irc_ircx_blocks blocks) {
  static _Alignas(IRC_ALIGNMENT) const char zeros[MOST_BYTES];
  for (int i = 0; i < blocks.count; i++) {
    if (blocks.items[i].data != NULL) {
      *blocks.items[i].data = zeros;
    }
  }
  executable->features = architecture;
  executable->code = (irc_bytes){returns, sizeof returns};
  for (int i = 0; i < executable->kernels.count; i++) {
    executable->kernels.items[i].offset = 0;
  }
}

// Whatever the loader accepts, the executor and the report's writers must be able to take.
static void run_and_report(const irc_executable *executable, int entry) {
  irc_diag diag = {0};
  irc_inputs inputs = {0};
  irc_outputs outputs = {0};
  irc_executor *executor = irc_executor_new(executable, &(irc_executor_options){1}, &diag);
  if (executor == NULL) {
    return;
  }
  irc_executor_choose(executor, entry);
  if (irc_inputs_bind(&inputs, executor->entry, 0, &(irc_progress){0}, &diag) &&
      irc_inputs_write(&inputs, executor, &diag)) {
    irc_report *report = irc_measure(&(irc_subject){executor, &inputs, 0, {1, true}}, &diag);
    // Sizes may be refused in the middle of a run.
    assert(report != NULL ? irc_outputs_read(&outputs, executor, &diag) : executor->sizes != NULL);
    if (report != NULL) {
      irc_outputs_check(&outputs, executor, &diag);
    }
    const char *const forms[] = {"text", "json", "csv", "trace"};
    for (int i = 0; report != NULL && i < IRC_COUNT(forms); i++) {
      irc_report_as(report, forms[i], &diag);
    }
    irc_report_free(report);
  }
  irc_outputs_free(&outputs);
  irc_inputs_free(&inputs);
  executor->methods->destroy(executor);
}

static void check_description(irc_bytes description, int version) {
  irc_ircx_blocks blocks = {0};
  irc_executable *executable = irc_executable_new(IRC_TARGET_CPU);
  if (irc_ircx_read_description(description, version, executable, &blocks, &(irc_diag){0})) {
    irc_cpu_check_features(executable->features, &(irc_diag){0});
    if (executable->target == IRC_TARGET_CPU && is_small(executable)) {
      disarm(executable, blocks);
      for (int i = 0; i < executable->entries.count; i++) {
        run_and_report(executable, i);
      }
    }
  }
  free(blocks.items);
  irc_executable_free(executable);
}

// No mutation would get past the checksum, so a copy with a true one is read as well.
static void read_with_true_checksum(const void *bytes, size_t size) {
  irc_ircx_header header;
  memcpy(&header, bytes, sizeof header);
  if (header.description_size > size - sizeof header) {
    return;
  }
  char *copy = memcpy(IRC_NEW(char, size), bytes, size);
  size_t from = offsetof(irc_ircx_header, file_size);
  header.checksum = irc_hash(copy + from, sizeof header - from + header.description_size);
  memcpy(copy, &header, sizeof header);
  irc_executable_free(irc_executable_load_bytes(copy, size, &(irc_diag){0}));
  check_description((irc_bytes){copy + sizeof header, header.description_size},
                    header.version == 1 ? 1 : IRC_IRCX_VERSION);
  free(copy);
}

bool irc_fuzz_read(const void *bytes, size_t size, irc_diag *diag) {
  if (size >= sizeof(irc_ircx_header)) {
    read_with_true_checksum(bytes, size);
  }
  irc_executable *executable = irc_executable_load_bytes(bytes, size, diag);
  bool accepted = executable != NULL;
  irc_executable_free(executable);
  return accepted;
}
