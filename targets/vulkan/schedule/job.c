// Gathering and ranking the ways to run a kernel.
#include "targets/vulkan/schedule/job.h"

#include <assert.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void irc_gpu_offer(irc_gpu_choices *choices, irc_gpu_choice choice, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(choice.name, sizeof choice.name, format, arguments);
  va_end(arguments);
  IRC_PUSH(*choices, choice);
}

static int compare_choices(const void *first, const void *second) {
  const irc_gpu_choice *a = first;
  const irc_gpu_choice *b = second;
  if (a->cost != b->cost) {
    return a->cost < b->cost ? -1 : 1;
  }
  return strcmp(a->name, b->name);
}

irc_gpu_choices irc_gpu_gather_choices(const irc_gpu_job *job, bool plain) {
  irc_gpu_choices choices = {0};
  switch (job->kernel->kind) {
  case IRC_KERNEL_MAP:
    irc_offer_map(job, plain, &choices);
    break;
  case IRC_KERNEL_CONTRACTION:
  case IRC_KERNEL_ROWS:
    if (!plain) {
      irc_offer_matvec(job, &choices);
    }
    if (!plain && choices.count == 0 && job->kernel->kind == IRC_KERNEL_CONTRACTION) {
      irc_offer_tiles(job, &choices);
    }
    if (choices.count == 0) {
      irc_offer_rows(job, plain, &choices);
    }
    break;
  case IRC_KERNEL_ATTENTION:
    irc_offer_attention(job, &choices);
    break;
  case IRC_KERNEL_LINE:
    if (!plain) {
      irc_offer_scan(job, &choices);
    }
    if (choices.count == 0) {
      irc_offer_line(job, plain, &choices);
    }
    break;
  }
  assert(choices.count > 0);
  qsort(choices.items, choices.count, sizeof *choices.items, compare_choices);
  return choices;
}

irc_gpu_choice irc_gpu_usual_choice(const irc_gpu_job *job, bool plain) {
  irc_gpu_choices choices = irc_gpu_gather_choices(job, plain);
  irc_gpu_choice best = choices.items[0];
  free(choices.items);
  return best;
}

void irc_emit_step(irc_gpu_job *job, irc_kernel *kernel, const char *step) {
  irc_gpu_job part = {job->gpu, kernel, job->plan};
  irc_gpu_choice choice = irc_gpu_usual_choice(&part, false);
  choice.emit(&part, &choice);
  for (int i = job->kernel->buffers.count; i < kernel->buffers.count; i++) {
    irc_kernel_add_buffer(job->kernel, kernel->buffers.items[i]);
  }
  for (int i = 0; i < part.launches.count; i++) {
    part.launches.items[i].step = step;
    IRC_PUSH(job->launches, part.launches.items[i]);
  }
  free(part.launches.items);
}

int irc_gpu_temporary(irc_gpu_job *job, irc_dtype dtype, int64_t count) {
  return job->plan != NULL ? irc_plan_temporary(job->plan, job->kernel, dtype, count)
                           : irc_kernel_add_buffer(job->kernel, (irc_buffer){dtype, count});
}
