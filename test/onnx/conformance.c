// Runs a suite of ONNX's backend tests on one target. Every test must pass, unless a list says how
// it fails; refused.txt explains the lists.
//
// A few processes draw tests from one counter, so start-up is paid once and a crash costs one test.
#include "runtime/base/text.h"
#include "runtime/program/executor.h"
#include "runtime/vulkan/loader.h"
#include "test/onnx/backend_case.h"

#include <fnmatch.h>
#include <glob.h>
#include <shaderc/shaderc.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MOST_SECONDS_PER_TEST = 300 };

typedef enum { NOT_RUN, PASSED, REFUSED, EXCUSED, WRONG, CRASHED, OUTCOME_COUNT } outcome;
static const char *const outcome_names[] = {"not run", "passed", "refused",
                                            "excused", "wrong",  "crashed"};

typedef struct {
  outcome outcome;
  pid_t worker;
  char message[512];
} result;

// In memory that the workers share.
typedef struct {
  atomic_int next;
  result results[];
} board;

typedef struct {
  outcome outcome;
  const char *reason, *pattern;
} exception;

typedef struct {
  irc_target target;
  int jobs;
  bool verbose;
  IRC_VECTOR(const char *) folders;
  IRC_VECTOR(exception) exceptions;
  board *board;
  irc_arena arena;
} suite;

static const char *name_of(const char *folder) {
  return strrchr(folder, '/') + 1;
}

static void find_tests(suite *s, const char *root, const char *pattern, int every) {
  glob_t found = {0};
  glob(irc_arena_format(&s->arena, "%s/*/*/model.onnx", root), 0, NULL, &found);
  for (size_t i = 0; i < found.gl_pathc; i += (size_t)every) {
    char *folder = irc_arena_string(&s->arena, found.gl_pathv[i]);
    *strrchr(folder, '/') = '\0';
    if (fnmatch(pattern, name_of(folder), 0) == 0) {
      IRC_PUSH(s->folders, folder);
    }
  }
  globfree(&found);
}

static bool read_list(suite *s, const char *path) {
  FILE *file = fopen(path, "r");
  if (file == NULL) {
    perror(path);
    return false;
  }
  exception group = {REFUSED, "a heading is missing"};
  char line[1024];
  while (fgets(line, sizeof line, file) != NULL) {
    line[strcspn(line, "\n")] = '\0';
    const char *reason = strstr(line, ": ");
    char *rest = NULL;
    if (line[0] == ' ') {
      for (char *word = strtok_r(line, " ", &rest); word; word = strtok_r(NULL, " ", &rest)) {
        group.pattern = irc_arena_format(&s->arena, "test_%s", word);
        IRC_PUSH(s->exceptions, group);
      }
    } else if (line[0] != '#' && reason != NULL) {
      group.outcome = strncmp(line, "excused", (size_t)(reason - line)) == 0 ? EXCUSED : REFUSED;
      group.reason = irc_arena_string(&s->arena, reason + 2);
    }
  }
  return fclose(file) == 0;
}

static void work(const suite *s) {
  for (int i = s->board->next++; i < s->folders.count; i = s->board->next++) {
    result *r = &s->board->results[i];
    r->worker = getpid();
    alarm(MOST_SECONDS_PER_TEST);
    irc_diag diag = {0};
    bool ok = run_backend_case(s->folders.items[i], s->target, &diag);
    snprintf(r->message, sizeof r->message, "%.500s", diag.message);
    r->outcome = ok ? PASSED : diag.status == IRC_CHECK_FAILED ? WRONG : REFUSED;
  }
}

// The driver and shaderc's tables go with their last user, and take longer to load than most tests
// take to run.
static void work_on_vulkan(const suite *s) {
  irc_vulkan vk = {0};
  irc_vulkan_open(&vk, &(irc_diag){0});
  shaderc_compiler_t compiler = shaderc_compiler_initialize();
  work(s);
  shaderc_compiler_release(compiler);
  irc_vulkan_close(&vk);
}

static void start_worker(const suite *s) {
  if (fork() == 0) {
    (s->target == IRC_TARGET_VULKAN ? work_on_vulkan : work)(s);
    exit(0); // not _exit: the leak checker runs here
  }
}

// Returns whether every worker ended well.
static bool run_all(suite *s) {
  for (int i = 0; i < s->jobs; i++) {
    start_worker(s);
  }
  bool clean = true;
  int status = 0;
  for (pid_t worker = wait(&status); worker > 0; worker = wait(&status)) {
    clean = clean && status == 0;
    for (int i = 0; i < s->folders.count; i++) {
      result *r = &s->board->results[i];
      if (r->worker == worker && r->outcome == NOT_RUN) {
        r->outcome = CRASHED;
        snprintf(r->message, sizeof r->message, "%s",
                 WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "the process exited");
        start_worker(s);
      }
    }
  }
  return clean;
}

// Returns whether the lists foresee the result, which they may turn into an excused one.
static bool judge(const suite *s, const char *name, result *r) {
  bool listed = false;
  for (int i = 0; i < s->exceptions.count; i++) {
    const exception *e = &s->exceptions.items[i];
    if (fnmatch(e->pattern, name, FNM_EXTMATCH) != 0) {
      continue;
    }
    if (e->outcome == EXCUSED && (r->outcome == WRONG || r->outcome == REFUSED)) {
      r->outcome = EXCUSED;
      return true;
    }
    if (e->outcome == REFUSED && r->outcome == REFUSED && strstr(r->message, e->reason) != NULL) {
      return true;
    }
    listed = listed || e->outcome == REFUSED;
  }
  if (r->outcome == PASSED && listed) {
    snprintf(r->message, sizeof r->message, "it is listed as refused");
  }
  return r->outcome == PASSED && !listed;
}

// Returns the number of surprises.
static int report(const suite *s) {
  int counts[OUTCOME_COUNT] = {0};
  int surprises = 0;
  for (int i = 0; i < s->folders.count; i++) {
    const char *name = name_of(s->folders.items[i]);
    result *r = &s->board->results[i];
    bool foreseen = judge(s, name, r);
    if (!foreseen || (s->verbose && r->outcome != PASSED)) {
      printf("%s%s %s: %s\n", foreseen ? "" : "UNEXPECTED: ", name, outcome_names[r->outcome],
             r->message);
    }
    surprises += !foreseen;
    counts[r->outcome]++;
  }
  printf("%d tests on %s:", s->folders.count, irc_target_name(s->target));
  for (int kind = PASSED; kind < OUTCOME_COUNT; kind++) {
    printf(" %d %s,", counts[kind], outcome_names[kind]);
  }
  printf(" %d unexpected\n", surprises);
  return surprises;
}

static bool parse_arguments(suite *s, int argc, char **argv) {
  const char *pattern = "*";
  int every = 1;
  for (int flag = 0; (flag = getopt(argc, argv, "j:o:e:v")) != -1;) {
    s->jobs = flag == 'j' ? (int)strtol(optarg, NULL, 10) : s->jobs;
    every = flag == 'e' ? (int)strtol(optarg, NULL, 10) : every;
    pattern = flag == 'o' ? optarg : pattern;
    s->verbose = s->verbose || flag == 'v';
    if (flag == '?') {
      return false;
    }
  }
  if (argc < optind + 2 || s->jobs < 1 || every < 1) {
    return false;
  }
  while (strcmp(irc_target_name(s->target), argv[optind]) != 0) {
    if (s->target++ == IRC_TARGET_REF) {
      return false;
    }
  }
  find_tests(s, argv[optind + 1], pattern, every);
  bool ok = true;
  for (int i = optind + 2; ok && i < argc; i++) {
    ok = read_list(s, argv[i]);
  }
  return ok;
}

static int run_suite(suite *s) {
  if (s->folders.count == 0) {
    fputs("no tests were found\n", stderr);
    return IRC_BAD_INPUT;
  }
  size_t size = sizeof(board) + (size_t)s->folders.count * sizeof(result);
  s->board = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (s->board == MAP_FAILED) {
    perror("mmap");
    return IRC_UNAVAILABLE;
  }
  bool clean = run_all(s);
  return report(s) == 0 && clean ? IRC_OK : IRC_CHECK_FAILED;
}

int main(int argc, char **argv) {
  suite s = {.jobs = irc_default_threads()};
  int status = IRC_BAD_INPUT;
  if (parse_arguments(&s, argc, argv)) {
    status = run_suite(&s);
  } else {
    fputs("usage: onnx_conformance [-v] [-j JOBS] [-o ONLY] [-e EVERY] cpu|vulkan|ref SUITE "
          "[LIST...]\n",
          stderr);
  }
  free((void *)s.folders.items);
  free(s.exceptions.items);
  irc_arena_free(&s.arena);
  return status;
}
