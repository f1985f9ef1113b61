// Feeding tokens to a language model: whole chunks to `prefill`, and a short remainder to `main`.
#include "runtime/language/sequence.h"

#include "runtime/base/random.h"
#include "runtime/program/outputs.h"

#include <inttypes.h>
#include <string.h>

// How many tokens of a chunk take as long as one that is decoded alone. A remainder is padded to a
// chunk if decoding it would take longer.
enum { CPU_TOKENS_PER_DECODE = 6, GPU_TOKENS_PER_DECODE = 32 };

static bool has_input(const irc_entry *entry, int index, const char *name, int rank) {
  const irc_port *port = &entry->inputs.items[index];
  return strcmp(port->name, name) == 0 && port->type.dtype == IRC_I32 && port->type.rank == rank &&
         (index == 0 || irc_type_count(&port->type) == 1);
}

// The type of its logits, or NULL if it is no such entry.
static const irc_type *logits_of(const irc_entry *entry, int inputs) {
  bool fits = entry->inputs.count == inputs && has_input(entry, 0, "tokens", 1) &&
              has_input(entry, 1, "position", 0) &&
              (inputs == 2 || has_input(entry, 2, "count", 1)) && entry->visible_output_count > 0;
  const irc_type *type = fits ? &entry->outputs.items[0].type : NULL;
  return fits && type->dtype == IRC_F32 && type->rank == 2 && type->dims[1] > 0 &&
                 type->dims[1] <= INT32_MAX
             ? type
             : NULL;
}

static int64_t token_count(const irc_entry *entry) {
  return entry->inputs.items[0].type.dims[0];
}

static int launches_to_write(const irc_executable *executable, const irc_entry *entry) {
  if (executable->target == IRC_TARGET_REF || entry->steps.count > 0 || entry->checks.count > 0) {
    return 0;
  }
  for (int count = entry->launches.count; count > 0; count--) {
    const irc_launch *launch = &entry->launches.items[count - 1];
    for (int i = 0; i < launch->binding_count; i++) {
      if (launch->bindings[i].space == IRC_SPACE_STATE && launch->bindings[i].written) {
        return count;
      }
    }
  }
  return 0;
}

bool irc_language_model_of(const irc_executable *executable, irc_language_model *model) {
  const irc_entry *main = irc_main_entry(executable);
  const irc_entry *prefill = irc_executable_find_entry(executable, "prefill", &(irc_diag){0});
  const irc_type *one = logits_of(main, 2);
  const irc_type *many = prefill != NULL ? logits_of(prefill, 3) : NULL;
  int64_t context = INT64_MAX;
  for (int i = 0; i < executable->states.count; i++) {
    const irc_type *type = &executable->states.items[i].type;
    context = type->rank == 3 ? irc_min(context, type->dims[1]) : context;
  }
  if (one == NULL || many == NULL || context > INT32_MAX || token_count(main) != 1 ||
      one->dims[0] != 1 || many->dims[1] != one->dims[1]) {
    return false;
  }
  int64_t chunk = token_count(prefill);
  *model = (irc_language_model){executable->target, (int)(prefill - main), (int32_t)one->dims[1],
                                (int32_t)context,   (int32_t)chunk,        many->dims[0] == chunk};
  model->main_writes = launches_to_write(executable, main);
  model->prefill_writes = launches_to_write(executable, prefill);
  return chunk > 0 && chunk <= context && (model->all_logits || many->dims[0] == 1);
}

irc_language_step irc_next_step(const irc_language_model *model, int32_t done, int32_t end,
                                bool all_logits) {
  int share = model->target == IRC_TARGET_VULKAN ? GPU_TOKENS_PER_DECODE : CPU_TOKENS_PER_DECODE;
  bool decodes =
      end - done <= irc_max(model->chunk / share, 1) || (all_logits && !model->all_logits);
  irc_language_step step =
      decodes ? (irc_language_step){0, done, done + 1} : irc_prefill_step(model, done, end);
  if (!all_logits && step.end < end) {
    step.launches = decodes ? model->main_writes : model->prefill_writes;
  }
  return step;
}

// Where padding would pass the end of the cache, the chunk takes earlier tokens again instead.
irc_language_step irc_prefill_step(const irc_language_model *model, int32_t done, int32_t end) {
  int32_t first = (int32_t)irc_min(done, model->context - model->chunk);
  return (irc_language_step){model->prefill, first, (int32_t)irc_min(end, first + model->chunk)};
}

// Padding comes after every real token, so none attends to it, and later tokens write over it.
void irc_step_tokens(const irc_language_model *model, irc_language_step step, const int32_t *tokens,
                     int32_t *padded) {
  for (int32_t i = 0; i < (step.entry == 0 ? 1 : model->chunk); i++) {
    padded[i] = tokens[irc_min(step.first + i, step.end - 1)];
  }
}

void irc_make_up_tokens(const irc_language_model *model, uint64_t seed, int32_t *tokens,
                        int64_t count) {
  for (int64_t i = 0; i < count; i++) {
    tokens[i] = (int32_t)(irc_random_next(&seed) % (uint64_t)model->vocabulary);
  }
}

bool irc_check_room(const irc_language_model *model, int64_t count, irc_diag *diag) {
  return count <= model->context ||
         irc_fail(diag, IRC_BAD_INPUT,
                  "the context is full: it holds %d tokens, and this needs %" PRId64
                  "; compile the model with a larger --context",
                  model->context, count);
}

bool irc_check_token(const irc_language_model *model, int64_t token, irc_diag *diag) {
  return (token >= 0 && token < model->vocabulary) ||
         irc_fail(diag, IRC_BAD_INPUT, "token %" PRId64 " is out of range: the model has 0 to %d",
                  token, model->vocabulary - 1);
}

bool irc_sequence_open(irc_sequence *sequence, irc_executor *executor, irc_diag *diag) {
  *sequence = (irc_sequence){executor};
  irc_language_model *model = &sequence->model;
  if (!irc_language_model_of(executor->executable, model)) {
    return irc_fail(diag, IRC_BAD_INPUT, "'%s' is not a language model",
                    executor->executable->model);
  }
  size_t logits = (size_t)model->vocabulary * (size_t)(model->all_logits ? model->chunk : 1);
  irc_store *store = &sequence->store;
  sequence->tokens = irc_store_allocate(store, (size_t)model->context * sizeof(int32_t), diag);
  sequence->padded = irc_store_allocate(store, (size_t)model->chunk * sizeof(int32_t), diag);
  sequence->logits = irc_store_allocate(store, logits * sizeof(float), diag);
  return !irc_failed(diag);
}

void irc_sequence_close(irc_sequence *sequence) {
  irc_store_free(&sequence->store);
}

bool irc_sequence_load(const irc_sequence *sequence, irc_language_step step, irc_diag *diag) {
  irc_executor *executor = sequence->executor;
  if (irc_executor_entry_number(executor) != step.entry) {
    irc_executor_choose(executor, step.entry);
  }
  int32_t count = step.end - step.first;
  irc_step_tokens(&sequence->model, step, sequence->tokens, sequence->padded);
  return executor->methods->write_input(executor, 0, sequence->padded, diag) &&
         executor->methods->write_input(executor, 1, &step.first, diag) &&
         (step.entry == 0 || executor->methods->write_input(executor, 2, &count, diag));
}

const float *irc_sequence_read(const irc_sequence *sequence, irc_language_step step,
                               irc_diag *diag) {
  irc_executor *executor = sequence->executor;
  size_t row = sequence->model.all_logits ? (size_t)(step.end - step.first - 1) : 0;
  return executor->methods->read_output(executor, 0, sequence->logits, diag)
             ? sequence->logits + (row * (size_t)sequence->model.vocabulary)
             : NULL;
}

const float *irc_sequence_feed(const irc_sequence *sequence, int32_t done, int32_t end,
                               float *all_logits, irc_diag *diag) {
  irc_executor *executor = sequence->executor;
  size_t vocabulary = (size_t)sequence->model.vocabulary;
  const float *last = NULL;
  while (done < end) {
    irc_language_step step = irc_next_step(&sequence->model, done, end, all_logits != NULL);
    bool reads = all_logits != NULL || step.end == end;
    if (!irc_sequence_load(sequence, step, diag) ||
        !executor->methods->run(executor, &(irc_run){IRC_RUN_PLAIN, .end = step.launches}, diag) ||
        (executor->entry->checks.count > 0 && !irc_outputs_check_run(executor, diag)) ||
        (reads && (last = irc_sequence_read(sequence, step, diag)) == NULL)) {
      return NULL;
    }
    if (all_logits != NULL) {
      size_t count = (size_t)(step.end - done) * vocabulary;
      memcpy(all_logits, last + vocabulary - count, count * sizeof(float));
      all_logits += count;
    }
    done = step.end;
  }
  return last;
}
