// The defaults for language models: precision, the cache's length, and the chunk.
#include "targets/driver/language.h"

#include "ir/gguf/import.h"
#include "ir/text/cut.h"
#include "ir/verify.h"

enum {
  // Contexts are powers of two from this, so that most commands share one entry of the compile
  // cache. Higher takes memory that short texts never use.
  LEAST_CONTEXT = 1024,
  // The tokens that prefill takes at once. Lower reads the weights more often, and leaves a GPU
  // idle. Higher wastes more on padding, which short prompts wait for.
  CPU_CHUNK = 64,
  GPU_CHUNK = 256,
};

int irc_precision_for(const irc_options *options, const irc_module *module) {
  if (options->precision >= 0) {
    return options->precision;
  }
  bool loads_gguf = module != NULL && module->gguf != IRC_LOADS_NO_GGUF;
  if (!loads_gguf || options->target == IRC_TARGET_REF) {
    return IRC_PRECISION_F32;
  }
  return options->target == IRC_TARGET_VULKAN ? IRC_PRECISION_F16 : IRC_PRECISION_INT8_ACTIVATIONS;
}

static irc_gguf_options gguf_options_of(const irc_options *options) {
  int64_t context = LEAST_CONTEXT;
  while (context < irc_max(options->tokens_needed, options->prefill + options->decode)) {
    context *= 2;
  }
  int64_t chunk = options->target == IRC_TARGET_VULKAN ? GPU_CHUNK : CPU_CHUNK;
  return (irc_gguf_options){.context = options->context != 0 ? options->context : context,
                            .chunk = options->chunk != 0 ? options->chunk : chunk,
                            .all_logits = options->all_logits,
                            .exact = options->precision == IRC_PRECISION_F32,
                            .keeps_order = options->target == IRC_TARGET_VULKAN};
}

irc_module *irc_read_language_model(const char *path, const irc_options *options, irc_diag *diag) {
  if (options->dims.count > 0) {
    irc_fail(diag, IRC_BAD_INPUT,
             "a GGUF model has no dimension '%s'; its sizes come from --context, --prefill and "
             "--decode",
             options->dims.items[0].name);
    return NULL;
  }
  if (options->outputs != NULL && options->entry == NULL) {
    irc_fail(diag, IRC_BAD_INPUT,
             "on a GGUF model, --output needs --entry main or --entry prefill");
    return NULL;
  }
  irc_read_options cut = {.entry = options->entry, .outputs = options->outputs};
  irc_module *module = irc_module_new(path);
  irc_gguf_options settings = gguf_options_of(options);
  irc_bytes bytes = {0};
  bytes.data = irc_store_map(&module->store, path, &bytes.size, diag);
  if (bytes.data != NULL && !(irc_gguf_import(module, bytes, &settings, diag) &&
                              irc_cut_program(module, &cut, diag) && irc_verify(module, diag))) {
    irc_diag_locate(diag, path, 0, 0);
  }
  if (irc_failed(diag)) {
    irc_module_free(module);
    return NULL;
  }
  return module;
}
