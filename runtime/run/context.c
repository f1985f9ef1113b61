// The public interface to contexts.
#include "runtime/program/weights.h"
#include "runtime/run/options.h"

irc_context *irc_context_new(int threads, int device, irc_diag *diag) {
  irc_diag_clear(diag);
  return irc_check_threads_and_device(threads, device, diag) ? irc_context_make(threads, device)
                                                             : NULL;
}

static irc_executable *shared_with(irc_context *context, irc_executable *executable) {
  if (executable != NULL) {
    irc_weights_share(context, executable);
  }
  return executable;
}

irc_executable *irc_context_load(irc_context *context, const char *path, irc_diag *diag) {
  return shared_with(context, irc_executable_load(path, diag));
}

irc_executable *irc_context_load_bytes(irc_context *context, const void *bytes, size_t size,
                                       irc_diag *diag) {
  return shared_with(context, irc_executable_load_bytes(bytes, size, diag));
}

size_t irc_context_weight_bytes(irc_context *context) {
  pthread_mutex_lock(&context->lock);
  size_t bytes = context->weight_bytes;
  pthread_mutex_unlock(&context->lock);
  return bytes;
}
