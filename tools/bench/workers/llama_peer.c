// llama.cpp as a worker; see language.h. Its settings are "flash", for its fused attention, and
// "exact", for an f32 cache. It also prepares and tokenizes:
//
//   llama_peer quantize FROM.gguf TO.gguf FILE_TYPE
//   llama_peer tokenize MODEL.gguf TEXT_FILE...
#include "tools/bench/workers/language.h"

#include <llama.h>

enum { LARGEST_BATCH = 2048 };

struct engine {
  struct llama_context *context;
  struct llama_batch batch;
  size_t vocabulary;
};

static void require(bool holds, const char *what) {
  if (!holds) {
    fprintf(stderr, "llama.cpp cannot %s\n", what);
    exit(EXIT_FAILURE);
  }
}

static void log_errors(enum ggml_log_level level, const char *text, void *unused) {
  (void)unused;
  fputs(level == GGML_LOG_LEVEL_ERROR ? text : "", stderr);
}

static struct llama_model *load(const char *path, bool vocabulary_only, bool on_cpu) {
  static ggml_backend_dev_t no_devices[1];
  struct llama_model_params settings = llama_model_default_params();
  settings.vocab_only = vocabulary_only;
  settings.devices = on_cpu ? no_devices : NULL;
  struct llama_model *model = llama_model_load_from_file(path, settings);
  require(model != NULL, "load the model");
  return model;
}

static engine *engine_open(const language_job *job, size_t *vocabulary) {
  static engine e;
  // The Vulkan back end rounds even f32 operands.
  bool exact = job->settings[0] != NULL && strcmp(job->settings[0], "exact") == 0;
  struct llama_model *model = load(job->model, false, exact);
  struct llama_context_params settings = llama_context_default_params();
  settings.n_ctx = (uint32_t)(job->count + job->more);
  settings.n_batch = LARGEST_BATCH;
  settings.n_threads = settings.n_threads_batch = (int)strtol(job->threads, NULL, 10);
  settings.flash_attn_type = LLAMA_FLASH_ATTN_TYPE_DISABLED;
  for (char **setting = job->settings; *setting != NULL; setting++) {
    if (strcmp(*setting, "flash") == 0) {
      settings.flash_attn_type = LLAMA_FLASH_ATTN_TYPE_ENABLED;
    } else if (strcmp(*setting, "exact") == 0) {
      settings.type_k = settings.type_v = GGML_TYPE_F32;
    }
  }
  e.context = llama_init_from_model(model, settings);
  require(e.context != NULL, "make a context");
  e.batch = llama_batch_init(LARGEST_BATCH, 0, 1);
  *vocabulary = e.vocabulary = (size_t)llama_vocab_n_tokens(llama_model_get_vocab(model));
  return &e;
}

static void engine_feed(engine *e, int position, const int32_t *tokens, int count, bool all,
                        float *logits) {
  llama_memory_t cache = llama_get_memory(e->context);
  if (llama_memory_seq_pos_max(cache, 0) >= position) {
    llama_memory_seq_rm(cache, 0, position, -1);
  }
  struct llama_batch batch = e->batch;
  for (int done = 0; done < count; done += batch.n_tokens) {
    batch.n_tokens = count - done < LARGEST_BATCH ? count - done : LARGEST_BATCH;
    for (int i = 0; i < batch.n_tokens; i++) {
      batch.token[i] = tokens[done + i];
      batch.pos[i] = position + done + i;
      batch.n_seq_id[i] = 1;
      batch.seq_id[i][0] = 0;
      batch.logits[i] = all || done + i == count - 1;
    }
    require(llama_decode(e->context, batch) == 0, "decode");
    for (int i = 0; i < batch.n_tokens; i++) {
      if (batch.logits[i]) {
        memcpy(logits + (all ? (size_t)(done + i) * e->vocabulary : 0),
               llama_get_logits_ith(e->context, i), e->vocabulary * sizeof(float));
      }
    }
  }
}

static void engine_close(engine *e) {
  llama_batch_free(e->batch);
  llama_free(e->context);
}

static void tokenize(const char *model, char **paths) {
  static char text[MOST_TOKENS];
  static llama_token tokens[4 * MOST_TOKENS];
  const struct llama_vocab *vocabulary = llama_model_get_vocab(load(model, true, true));
  for (; *paths != NULL; paths++) {
    FILE *file = fopen(*paths, "rb");
    require(file != NULL, "read a text");
    int size = (int)fread(text, 1, sizeof text, file);
    fclose(file);
    int count = llama_tokenize(vocabulary, text, size, tokens, 4 * MOST_TOKENS,
                               llama_vocab_get_add_bos(vocabulary), true);
    for (int i = 0; i < count; i++) {
      printf("%d ", tokens[i]);
    }
    puts("");
  }
}

int main(int argc, char **argv) {
  llama_log_set(log_errors, NULL);
  ggml_backend_load_all();
  llama_backend_init();
  if (argc == 5 && strcmp(argv[1], "quantize") == 0) {
    llama_model_quantize_params settings = llama_model_quantize_default_params();
    settings.ftype = (enum llama_ftype)strtol(argv[4], NULL, 10);
    settings.allow_requantize = true;
    return llama_model_quantize(argv[2], argv[3], &settings) != 0;
  }
  if (argc > 2 && strcmp(argv[1], "tokenize") == 0) {
    tokenize(argv[2], argv + 3);
    return EXIT_SUCCESS;
  }
  return language_main(argc, argv);
}
