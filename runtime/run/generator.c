// The public interface to generating tokens.
#include "irc/language.h"

#include "runtime/base/float_environment.h"
#include "runtime/language/sampling.h"
#include "runtime/language/sequence.h"
#include "runtime/run/instance.h"

#include <string.h>

struct irc_generator {
  irc_sequence sequence;
  irc_sampling sampling;
  int32_t length;
  const float *logits;
};

bool irc_executable_is_language_model(const irc_executable *executable) {
  return irc_language_model_of(executable, &(irc_language_model){0});
}

static irc_sampling sampling_of(const irc_options *options) {
  bool filters = options->top_k > 0 || options->top_p >= 0;
  return (irc_sampling){.temperature = options->temperature >= 0 ? options->temperature : filters,
                        .top_k = options->top_k,
                        .top_p = options->top_p >= 0 ? options->top_p : 1,
                        .random = (uint64_t)options->seed};
}

irc_generator *irc_generator_new(irc_instance *instance, const irc_options *options,
                                 irc_diag *diag) {
  irc_diag_clear(diag);
  irc_options defaults = irc_options_default(NULL);
  irc_generator *generator = IRC_NEW(irc_generator, 1);
  generator->sampling = sampling_of(options != NULL ? options : &defaults);
  irc_instance_release_buffers(instance);
  if (!irc_sequence_open(&generator->sequence, instance->executor, diag)) {
    irc_generator_free(generator);
    return NULL;
  }
  return generator;
}

void irc_generator_free(irc_generator *generator) {
  if (generator != NULL) {
    irc_sequence_close(&generator->sequence);
    free(generator);
  }
}

size_t irc_generator_vocabulary(const irc_generator *generator) {
  return (size_t)generator->sequence.model.vocabulary;
}

size_t irc_generator_context(const irc_generator *generator) {
  return (size_t)generator->sequence.model.context;
}

size_t irc_generator_length(const irc_generator *generator) {
  return (size_t)generator->length;
}

bool irc_generator_feed(irc_generator *generator, const int32_t *tokens, size_t count,
                        float *all_logits, irc_diag *diag) {
  irc_diag_clear(diag);
  const irc_sequence *sequence = &generator->sequence;
  int64_t end = generator->length + (int64_t)(count < UINT32_MAX ? count : UINT32_MAX);
  bool ok = irc_check_room(&sequence->model, end, diag);
  for (size_t i = 0; ok && i < count; i++) {
    ok = irc_check_token(&sequence->model, tokens[i], diag);
  }
  if (!ok || count == 0) {
    return ok;
  }
  memcpy(sequence->tokens + generator->length, tokens, count * sizeof *tokens);
  fenv_t callers = irc_float_environment_enter();
  int chosen = irc_executor_entry_number(sequence->executor);
  generator->logits =
      irc_sequence_feed(sequence, generator->length, (int32_t)end, all_logits, diag);
  irc_executor_choose(sequence->executor, chosen);
  fesetenv(&callers);
  generator->length = generator->logits != NULL ? (int32_t)end : generator->length;
  return generator->logits != NULL;
}

const float *irc_generator_logits(const irc_generator *generator) {
  return generator->logits;
}

int32_t irc_generator_sample(irc_generator *generator, irc_diag *diag) {
  irc_diag_clear(diag);
  if (generator->logits == NULL) {
    irc_fail(diag, IRC_BAD_INPUT, "there are no logits to sample: feed a token first");
    return -1;
  }
  fenv_t callers = irc_float_environment_enter();
  int32_t token = irc_sample_token(&generator->sampling, generator->logits,
                                   generator->sequence.model.vocabulary);
  fesetenv(&callers);
  if (token < 0) {
    irc_fail(diag, IRC_CHECK_FAILED, "the logits after %d tokens hold NaN or an infinity",
             generator->length);
  }
  return token;
}

void irc_generator_rewind(irc_generator *generator, size_t length) {
  if (length < (size_t)generator->length) {
    generator->length = (int32_t)length;
    generator->logits = NULL;
  }
}
