// The public interface to the compiler: options by name, and reading and compiling in one call.
#include "irc/compiler.h"

#include "ir/read.h"
#include "runtime/base/float_environment.h"
#include "targets/cpu/machine.h"
#include "targets/driver/cache.h"

#include <inttypes.h>
#include <string.h>

typedef enum {
  TARGET,
  THREADS,
  DEVICE,
  BATCH,
  PRECISION,
  SCHEDULE,
  FUSE,
  WINOGRAD,
  CACHE,
  OPTION_COUNT
} option_id;

// Each takes one of two words, or else a number. Its default is `least`, which is the first word.
static const struct {
  const char *name;
  const char *words[2];
  int least, most;
} option_table[OPTION_COUNT] = {
    [TARGET] = {"target", {"cpu", "vulkan"}},
    [THREADS] = {"threads", .most = IRC_MOST_THREADS},
    [DEVICE] = {"device", .least = -1, .most = INT32_MAX},
    [BATCH] = {"batch", .most = INT32_MAX},
    [PRECISION] = {"precision", {"f32", "f16"}},
    [SCHEDULE] = {"schedule", {"tuned", "plain"}},
    [FUSE] = {"fuse", {"on", "off"}},
    [WINOGRAD] = {"winograd", {"on", "off"}},
    [CACHE] = {"cache", {"off", "on"}},
};

struct irc_compiler {
  int values[OPTION_COUNT];
  const char *cpu;
  IRC_VECTOR(irc_dim) dims;
  irc_arena arena;
};

irc_compiler *irc_compiler_new(void) {
  irc_compiler *compiler = IRC_NEW(irc_compiler, 1);
  for (int id = 0; id < OPTION_COUNT; id++) {
    compiler->values[id] = option_table[id].least;
  }
  return compiler;
}

void irc_compiler_free(irc_compiler *compiler) {
  if (compiler != NULL) {
    free(compiler->dims.items);
    irc_arena_free(&compiler->arena);
    free(compiler);
  }
}

static bool set_word(irc_compiler *compiler, int id, const char *value, irc_diag *diag) {
  const char *const *words = option_table[id].words;
  if (strcmp(value, words[0]) != 0 && strcmp(value, words[1]) != 0) {
    return irc_fail(diag, IRC_BAD_INPUT, "%s: expected %s or %s, found '%s'", option_table[id].name,
                    words[0], words[1], value);
  }
  compiler->values[id] = strcmp(value, words[1]) == 0;
  return true;
}

static bool set_number(irc_compiler *compiler, int id, const char *value, irc_diag *diag) {
  char *end = NULL;
  long number = strtol(value, &end, 10);
  if (end == value || *end != '\0' || number < option_table[id].least ||
      number > option_table[id].most) {
    return irc_fail(diag, IRC_BAD_INPUT, "%s: expected a number from %d to %d, found '%s'",
                    option_table[id].name, option_table[id].least, option_table[id].most, value);
  }
  compiler->values[id] = (int)number;
  return true;
}

bool irc_compiler_set(irc_compiler *compiler, const char *option, const char *value,
                      irc_diag *diag) {
  irc_diag_clear(diag);
  if (strcmp(option, "cpu") == 0) {
    if (!irc_cpu_machine_describe(value, &(irc_cpu_machine){0}, diag)) {
      return false;
    }
    compiler->cpu = irc_arena_string(&compiler->arena, value);
    return true;
  }
  for (int id = 0; id < OPTION_COUNT; id++) {
    if (strcmp(option, option_table[id].name) == 0) {
      return (option_table[id].words[0] ? set_word : set_number)(compiler, id, value, diag);
    }
  }
  return irc_fail(diag, IRC_BAD_INPUT, "unknown option '%s'", option);
}

bool irc_compiler_set_dim(irc_compiler *compiler, const char *name, int64_t value, irc_diag *diag) {
  irc_diag_clear(diag);
  if (value < 0) {
    return irc_fail(diag, IRC_BAD_INPUT, "the dimension '%s' cannot be %" PRId64, name, value);
  }
  for (int i = 0; i < compiler->dims.count; i++) {
    if (strcmp(compiler->dims.items[i].name, name) == 0) {
      compiler->dims.items[i].value = value;
      return true;
    }
  }
  IRC_PUSH(compiler->dims, (irc_dim){irc_arena_string(&compiler->arena, name), value});
  return true;
}

typedef enum { FROM_FILE, FROM_TEXT, FROM_ONNX } model_form;

static irc_module *read_model(const irc_compiler *compiler, model_form form, const char *path,
                              irc_bytes model, irc_diag *diag) {
  irc_read_options options = {compiler->dims.items, compiler->dims.count, compiler->values[BATCH]};
  if (form == FROM_FILE) {
    return irc_read_model(path, &options, diag);
  }
  if (form == FROM_TEXT) {
    return irc_parse(path, model.data, model.size, &options, diag);
  }
  irc_module *module = irc_module_new(path);
  if (!irc_onnx_import(module, model.data, model.size, &options, diag)) {
    irc_diag_locate(diag, module->path, 0, 0);
    irc_module_free(module);
    return NULL;
  }
  return module;
}

static irc_executable *compile(const irc_compiler *compiler, model_form form, const char *path,
                               irc_bytes model, irc_diag *diag) {
  irc_diag_clear(diag);
  const int *values = compiler->values;
  irc_compile_options options = {
      .target = values[TARGET] ? IRC_TARGET_VULKAN : IRC_TARGET_CPU,
      .threads = values[THREADS],
      .device = values[DEVICE],
      .cpu = compiler->cpu,
      .schedule = values[SCHEDULE] ? IRC_SCHEDULE_PLAIN : IRC_SCHEDULE_TUNED,
      .half_precision = values[PRECISION],
      .no_fuse = values[FUSE],
      .no_winograd = values[WINOGRAD],
  };
  fenv_t callers = irc_float_environment_enter();
  irc_module *module = read_model(compiler, form, path, model, diag);
  irc_executable *executable = NULL;
  if (module != NULL) {
    executable = (values[CACHE] ? irc_compile_cached : irc_compile)(module, &options, diag);
  }
  irc_module_free(module);
  if (executable != NULL) {
    executable->batch = values[BATCH] != 0 ? values[BATCH] : executable->batch;
    executable->ceiling_kernels = irc_compile_ceilings(&options, diag);
    if (executable->ceiling_kernels == NULL) {
      irc_executable_free(executable);
      executable = NULL;
    }
  }
  fesetenv(&callers);
  return executable;
}

irc_executable *irc_compile_file(const irc_compiler *compiler, const char *path, irc_diag *diag) {
  return compile(compiler, FROM_FILE, path, (irc_bytes){0}, diag);
}

irc_executable *irc_compile_text(const irc_compiler *compiler, const char *path, const char *text,
                                 size_t size, irc_diag *diag) {
  return compile(compiler, FROM_TEXT, path, (irc_bytes){text, size}, diag);
}

irc_executable *irc_compile_onnx(const irc_compiler *compiler, const char *path, const void *bytes,
                                 size_t size, irc_diag *diag) {
  return compile(compiler, FROM_ONNX, path, (irc_bytes){bytes, size}, diag);
}
