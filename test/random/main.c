// random_programs passes|cpu|vulkan FIRST_SEED COUNT
//
// Checks a program for each seed, each with its own choice of options. A program that fails is cut
// down to its fewest steps and written to the current folder.
#include "ir/print.h"
#include "test/random/check.h"
#include "test/random/generator.h"

#include <inttypes.h>
#include <shaderc/shaderc.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SECONDS_EACH = 300, PROGRAMS_AT_ONCE = 100 };

// Programs run in a child process, so that a crash is one more finding.
typedef struct {
  uint64_t seed;
  tally counts;
  irc_diag diag;
} shared_results;

static const char *pick_name(generator *g, int percent, const char *const *names, int count) {
  return chance(g, percent) ? names[between(g, 0, count - 1)] : NULL;
}

static irc_trial_options pick_way(irc_target target, uint64_t seed) {
  static const char *const cpus[] = {
      "native:tiny",
      "native:avx2:tiny",
      "native:sse2",
      "native:sse2:tiny",
      "native:avx512",
      "native:avx512:tiny",
      "native:neon",
      "native:neon:tiny",
      "native:avx2+avxvnni",
      "native:avx512+avx512vnni+avx512bf16:tiny",
      "native:neon+dotprod",
#ifdef __x86_64__
      "x86-64",
      "x86-64-v2:tiny",
#endif
  };
  static const char *const optional_passes[] = {"fuse",
                                                "fuse",
                                                "simplify",
                                                "fold_constants",
                                                "cse",
                                                "dce",
                                                "layout",
                                                "simplify,fold_constants",
                                                "recognise_attention",
                                                "fold_batch_norm",
                                                "narrow",
                                                "merge_contractions",
                                                "prepare_codes"};
  generator g = {.state = irc_hash(&seed, sizeof seed) + 1};
  irc_trial_options way = {{target, .device = -1}, {.device = -1, .poison = true}};
  way.compile.no_fuse = chance(&g, 20);
  way.compile.precision = chance(&g, 18)
                              ? (irc_precision)between(&g, IRC_PRECISION_F16, IRC_PRECISION_INT8)
                              : IRC_PRECISION_F32;
  way.compile.pipeline.disabled = pick_name(&g, 20, optional_passes, IRC_COUNT(optional_passes));
  way.compile.schedule = chance(&g, 5) ? IRC_SCHEDULE_PLAIN : IRC_SCHEDULE_TUNED;
  if (target == IRC_TARGET_CPU) {
    way.compile.threads = way.executor.threads = (int)PICK(&g, 1, 1, 2, 2, 3, 5, 16);
    way.compile.cpu = pick_name(&g, 80, cpus, IRC_COUNT(cpus));
  }
  return way;
}

static bool write_program(uint64_t seed, int steps, irc_text *source, irc_diag *diag) {
  irc_module *module = generate_program(seed, steps);
  bool ok = irc_print(module, source, diag);
  irc_module_free(module);
  return ok;
}

// Checks the programs from shared->seed to before `end`, and leaves shared->seed at one that fails.
static bool all_pass(irc_target target, uint64_t end, int steps, shared_results *shared) {
  shared->diag = (irc_diag){0};
  fflush(stdout);
  pid_t child = fork();
  if (child == 0) {
    // While one compiler lives, glslang keeps its tables, which take longer than a small shader.
    shaderc_compiler_t holder = shaderc_compiler_initialize();
    for (bool ok = true; ok && shared->seed < end; shared->seed += ok) {
      alarm(SECONDS_EACH);
      irc_trial_options way = pick_way(target, shared->seed);
      irc_text source = {0};
      ok = write_program(shared->seed, steps, &source, &shared->diag) &&
           check_program(&source, &way, &shared->counts, &shared->diag);
      irc_text_free(&source);
    }
    shaderc_compiler_release(holder);
    exit(shared->seed == end ? 0 : 1);
  }
  int status = 0;
  if (child < 0 || waitpid(child, &status, 0) < 0) {
    return irc_fail(&shared->diag, IRC_UNAVAILABLE, "cannot start a process");
  }
  // A sanitizer reports leaks as the process ends.
  shared->seed -= status != 0 && shared->seed == end;
  return status == 0 ||
         irc_fail(&shared->diag, IRC_CHECK_FAILED, "%s",
                  WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "a bad exit status");
}

static void print_command(const irc_compile_options *way, const char *path) {
  printf("  irc --verify --runs 5 --poison --target %s", irc_target_name(way->target));
  printf("%s%s%s", way->target == IRC_TARGET_REF ? " --passes default" : "",
         way->no_fuse ? " --no-fuse" : "",
         way->schedule == IRC_SCHEDULE_PLAIN ? " --schedule plain" : "");
  if (way->precision != IRC_PRECISION_F32) {
    printf(" --precision %s", irc_precision_name(way->precision));
  }
  if (way->threads > 0) {
    printf(" --threads %d", way->threads);
  }
  if (way->cpu != NULL) {
    printf(" --cpu %s", way->cpu);
  }
  if (way->pipeline.disabled != NULL) {
    printf(" --disable-pass %s", way->pipeline.disabled);
  }
  printf(" %s\n", path);
}

static void report_failure(irc_target target, shared_results *shared) {
  shared_results whole = *shared;
  uint64_t seed = whole.seed;
  int steps = 1;
  for (; steps < MOST_STEPS && all_pass(target, seed + 1, steps, shared); steps++) {
    shared->seed = seed;
  }
  printf("seed %" PRIu64 ": %s\n", seed, (steps < MOST_STEPS ? shared : &whole)->diag.message);
  *shared = whole;
  irc_trial_options way = pick_way(target, seed);
  char path[64];
  snprintf(path, sizeof path, "random-%" PRIu64 ".ir", seed);
  irc_text source = {0};
  irc_diag diag = {0};
  if (write_program(seed, steps, &source, &diag) &&
      irc_file_write(path, &(irc_bytes){source.data, source.size}, 1, &diag)) {
    print_command(&way.compile, path);
  }
  irc_text_free(&source);
}

static bool read_number(const char *text, uint64_t *number) {
  char *end = NULL;
  *number = strtoull(text, &end, 10);
  return end != text && *end == '\0';
}

int main(int count, char **arguments) {
  static const char *const kinds[] = {
      [IRC_TARGET_CPU] = "cpu", [IRC_TARGET_VULKAN] = "vulkan", [IRC_TARGET_REF] = "passes"};
  int target = 0;
  while (count == 4 && target < IRC_COUNT(kinds) && strcmp(arguments[1], kinds[target]) != 0) {
    target++;
  }
  uint64_t first = 0;
  uint64_t programs = 0;
  if (count != 4 || target == IRC_COUNT(kinds) || !read_number(arguments[2], &first) ||
      !read_number(arguments[3], &programs)) {
    fputs("usage: random_programs passes|cpu|vulkan FIRST_SEED COUNT\n", stderr);
    return IRC_BAD_INPUT;
  }
  shared_results *shared =
      mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (shared == MAP_FAILED) {
    perror("random_programs");
    return IRC_UNAVAILABLE;
  }
  int failures = 0;
  uint64_t end = first + programs;
  for (shared->seed = first; shared->seed < end;) {
    uint64_t stop = end - shared->seed > PROGRAMS_AT_ONCE ? shared->seed + PROGRAMS_AT_ONCE : end;
    if (!all_pass((irc_target)target, stop, MOST_STEPS, shared)) {
      report_failure((irc_target)target, shared);
      shared->seed++;
      failures++;
    }
  }
  printf("%s: %" PRIu64 " programs, %d failed; elements: %" PRId64 " exact, %" PRId64
         " within a bound, %" PRId64 " without one\n",
         kinds[target], programs, failures, shared->counts.exact, shared->counts.bounded,
         shared->counts.unbounded);
  return failures > 0 ? IRC_CHECK_FAILED : IRC_OK;
}
