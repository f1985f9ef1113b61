// The worker's side of the benchmark's protocol; contest.py has the other side.
#ifndef IRC_TOOLS_BENCH_WORKERS_SERVE_H
#define IRC_TOOLS_BENCH_WORKERS_SERVE_H

#include "runtime/base/clock.h"

#include <stdio.h>
#include <stdlib.h>

// Says "ready", then answers each line "SAMPLES RUNS" with that many times, in nanoseconds, of RUNS
// runs each. Returns at the end of the input.
static inline void serve(void (*run)(void *context, int64_t runs), void *context) {
  puts("ready");
  fflush(stdout);
  for (char line[64]; fgets(line, sizeof line, stdin) != NULL;) {
    char *rest = NULL;
    int64_t samples = strtoll(line, &rest, 10);
    int64_t runs = strtoll(rest, NULL, 10);
    for (int64_t sample = 0; sample < samples; sample++) {
      int64_t start = irc_now_ns();
      run(context, runs);
      printf("%lld ", (long long)(irc_now_ns() - start));
    }
    puts("");
    fflush(stdout);
  }
}

// Reads or writes a file of bare floats, as `mode` says, or ends the program.
static inline void transfer_floats(const char *path, const char *mode, float *data, size_t count) {
  FILE *file = fopen(path, mode);
  if (file == NULL ||
      (mode[0] == 'r' ? fread(data, sizeof *data, count, file)
                      : fwrite(data, sizeof *data, count, file)) != count ||
      fclose(file) != 0) {
    perror(path);
    exit(EXIT_FAILURE);
  }
}

#endif
