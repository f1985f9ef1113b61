// The lifetime of a context, and of each target's part of it.
#include "runtime/program/context.h"

#include <assert.h>

irc_context *irc_context_make(int threads, int device) {
  irc_context *context = IRC_NEW(irc_context, 1);
  *context = (irc_context){.references = 1,
                           .threads = threads != 0 ? threads : irc_default_threads(),
                           .device = device,
                           .lock = PTHREAD_MUTEX_INITIALIZER};
  return context;
}

irc_context *irc_context_retain(irc_context *context) {
  atomic_fetch_add(&context->references, 1);
  return context;
}

void irc_context_free(irc_context *context) {
  if (context == NULL || atomic_fetch_sub(&context->references, 1) > 1) {
    return;
  }
  assert(context->weights == NULL);
  for (int i = 0; i < IRC_COUNT(context->parts); i++) {
    if (context->parts[i].data != NULL) {
      context->parts[i].kind->free(context->parts[i].data);
    }
  }
  free(context);
}

static bool suits(const irc_context *context, irc_target target,
                  const irc_executor_options *options) {
  return target == IRC_TARGET_VULKAN
             ? options->device < 0 || options->device == context->device
             : options->threads == 0 || options->threads == context->threads;
}

irc_context *irc_context_for(const irc_executable *executable,
                             const irc_executor_options *options) {
  if (executable->context != NULL && suits(executable->context, executable->target, options)) {
    return irc_context_retain(executable->context);
  }
  irc_context *context = irc_context_make(options->threads, options->device);
  context->is_private = true;
  return context;
}

void *irc_context_part(irc_context *context, const irc_context_part_kind *kind,
                       const irc_executable *executable, irc_diag *diag) {
  pthread_mutex_lock(&context->lock);
  void *part = context->parts[executable->target].data;
  if (part == NULL) {
    part = context->parts[executable->target].data = kind->make(context, executable, diag);
    context->parts[executable->target].kind = kind;
  }
  pthread_mutex_unlock(&context->lock);
  return part;
}
