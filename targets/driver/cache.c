// Looking an executable up in the cache, and adding one. An entry appears whole, by renaming, and
// is checked as any .ircx file is, so there are no locks.
#include "targets/driver/cache.h"

#include "runtime/base/cache_folder.h"
#include "runtime/base/clock.h"
#include "runtime/program/ircx.h"

#include <fcntl.h>
#include <sys/stat.h>

static bool find_entry(irc_module *module, const irc_compile_options *options, irc_text *path) {
  bool watched =
      options->listing.stage != IRC_EMIT_NOTHING || options->pipeline.print_after != NULL;
  if (watched || options->tune || options->no_cache || options->pipeline.extra_count > 0 ||
      !irc_cache_path("", path) || !irc_cache_key(module, options, path)) {
    return false;
  }
  irc_text_add(path, ".ircx");
  return true;
}

static void add_entry(const irc_executable *executable, const char *path) {
  size_t size = irc_ircx_size(executable);
  if (size <= irc_cache_limit()) {
    irc_diag ignored = {0};
    irc_cache_trim(size);
    irc_executable_save(executable, path, &ignored);
  }
}

typedef struct {
  const char *path;
  int64_t batch;
} late_entry;

// The caller may have set another batch size since, which the key does not cover.
static void add_late_entry(irc_executable *executable, const void *data) {
  const late_entry *entry = data;
  irc_executable compiled = *executable;
  compiled.batch = entry->batch;
  add_entry(&compiled, entry->path);
}

static void add_entry_at_end(irc_executable *executable, const char *path) {
  late_entry entry = {irc_arena_string(&executable->arena, path), executable->batch};
  executable->at_end.call = add_late_entry;
  executable->at_end.data = irc_arena_copy(&executable->arena, &entry, sizeof entry);
}

irc_executable *irc_compile_cached(irc_module *module, const irc_compile_options *options,
                                   bool with_ceilings, irc_diag *diag) {
  int64_t start_ns = irc_now_ns();
  irc_text path = {0};
  irc_diag ignored = {0};
  bool cacheable = find_entry(module, options, &path);
  irc_executable *executable = cacheable ? irc_executable_load(path.data, &ignored) : NULL;
  int64_t cache_ns = irc_now_ns() - start_ns;
  const char *stage = executable != NULL ? "cache hit" : "cache miss";
  if (executable != NULL) {
    utimensat(AT_FDCWD, path.data, NULL, 0); // marks it as recently used
    executable->stages.count = 0;
  } else if ((executable = irc_compile(module, options, diag)) != NULL && cacheable) {
    if (with_ceilings) {
      executable->ceiling_kernels = irc_compile_ceilings(options, executable, &(irc_diag){0});
    }
    start_ns = irc_now_ns();
    if (module->gguf != IRC_LOADS_NO_GGUF) {
      add_entry_at_end(executable, path.data);
    } else {
      add_entry(executable, path.data);
    }
    cache_ns += irc_now_ns() - start_ns;
  }
  if (executable != NULL && cacheable) {
    IRC_PUSH(executable->stages, (irc_stage_time){stage, (double)cache_ns / 1e6});
  }
  irc_text_free(&path);
  return executable;
}
