// What the workers that use irc's public API have in common.
#ifndef IRC_TOOLS_BENCH_WORKERS_EMBEDDING_H
#define IRC_TOOLS_BENCH_WORKERS_EMBEDDING_H

#include "irc/compiler.h"

#include <stdio.h>
#include <stdlib.h>

static inline void require(bool done, const irc_diag *diag) {
  if (!done) {
    fprintf(stderr, "irc: %s\n", irc_diag_message(diag));
    exit(EXIT_FAILURE);
  }
}

static inline float *new_buffer(const irc_port *port) {
  float *buffer = aligned_alloc(64, (irc_port_size(port) + 63) / 64 * 64);
  if (buffer == NULL) {
    abort();
  }
  return buffer;
}

#endif
