// Holding trials, and remembering their winners. The store has a line for each: a key, and a name.
#include "targets/vulkan/tune/tuner.h"

#include "runtime/base/cache_folder.h"
#include "targets/vulkan/schedule/product/matmul.h"
#include "targets/vulkan/tune/trial.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

enum { USUAL_CANDIDATES = 48, MOST_CANDIDATES = 4096 };

typedef struct {
  char text[32];
} entry_name;

static entry_name name_entry(const irc_gpu *gpu) {
  entry_name name;
  snprintf(name.text, sizeof name.text, "%016" PRIx64 ".tuned", gpu->identity);
  return name;
}

irc_bytes irc_tuner_stored(const irc_gpu *gpu, irc_store *store) {
  return irc_cache_load(name_entry(gpu).text, store);
}

static irc_winner *find_winner(const irc_tuner *tuner, uint64_t key) {
  int position = irc_table_find(&tuner->positions, &key, sizeof key);
  return position < 0 ? NULL : &tuner->winners.items[position];
}

static void remember(irc_tuner *tuner, uint64_t key, const char *name, bool fresh) {
  if (irc_table_intern(&tuner->positions, &key, sizeof key, tuner->winners.count) ==
      tuner->winners.count) {
    IRC_PUSH(tuner->winners, (irc_winner){0});
  }
  irc_winner *winner = find_winner(tuner, key);
  if (!winner->fresh) {
    *winner = (irc_winner){key, irc_arena_string(&tuner->arena, name), fresh};
  }
}

// A store may hold names with words that schedules had in an earlier release.
static const char *current_name(irc_arena *arena, const char *name) {
  static const char *const renamed[][2] = {{" turned,", " transposed,"},
                                           {" woven,", " interleaved,"}};
  for (int i = 0; i < IRC_COUNT(renamed); i++) {
    const char *at = strstr(name, renamed[i][0]);
    if (at != NULL) {
      name = irc_arena_format(arena, "%.*s%s%s", (int)(at - name), name, renamed[i][1],
                              at + strlen(renamed[i][0]));
    }
  }
  return name;
}

static void read_winners(irc_tuner *tuner) {
  irc_store store = {0};
  irc_bytes stored = irc_tuner_stored(tuner->gpu, &store);
  char *text = irc_arena_format(&tuner->arena, "%.*s", (int)stored.size,
                                stored.size > 0 ? (const char *)stored.data : "");
  irc_store_free(&store);
  char *rest = NULL;
  for (char *line = strtok_r(text, "\n", &rest); line != NULL; line = strtok_r(NULL, "\n", &rest)) {
    char *name = NULL;
    uint64_t key = strtoull(line, &name, 16);
    remember(tuner, key, current_name(&tuner->arena, name + strspn(name, " ")), false);
  }
}

irc_tuner irc_tuner_open(const irc_gpu *gpu, bool tuning, bool cached, irc_progress progress) {
  irc_tuner tuner = {gpu, tuning, cached, progress};
  if (cached) {
    read_winners(&tuner);
  }
  return tuner;
}

void irc_tuner_close(irc_tuner *tuner) {
  if (tuner->tuning && tuner->cached && tuner->winners.count > 0) {
    read_winners(tuner); // another process may have added some meanwhile
    irc_text text = {0};
    for (int i = 0; i < tuner->winners.count; i++) {
      const irc_winner *winner = &tuner->winners.items[i];
      irc_text_format(&text, "%016" PRIx64 " %s\n", winner->key, winner->name);
    }
    irc_cache_save(name_entry(tuner->gpu).text, (irc_bytes){text.data, text.size});
    irc_text_free(&text);
  }
  free(tuner->winners.items);
  irc_table_free(&tuner->positions);
  irc_arena_free(&tuner->arena);
}

// Kernels whose usual choices have the same code are alike in all that matters.
static uint64_t identify(const irc_gpu_job *job, const irc_gpu_choice *usual) {
  int buffer_count = job->kernel->buffers.count;
  irc_gpu_job trial = irc_gpu_trial_emit(job, usual);
  uint64_t key = 0;
  for (int i = 0; i < trial.launches.count; i++) {
    const irc_gpu_launch *launch = &trial.launches.items[i];
    const irc_loops *code = launch->code;
    const uint64_t parts[] = {
        key, irc_hash(launch->grid, sizeof launch->grid),
        irc_hash(code->statements.items, code->statements.count * sizeof *code->statements.items)};
    key = irc_hash(parts, sizeof parts);
  }
  irc_gpu_trial_free(&trial, buffer_count);
  return key;
}

static int candidate_count(void) {
  const char *text = getenv("IRC_TUNE_CANDIDATES");
  int64_t count = text != NULL ? strtoll(text, NULL, 10) : 0;
  return count > 0 ? (int)irc_min(count, MOST_CANDIDATES) : USUAL_CANDIDATES;
}

// First the plain choice, as the reference. Then those with the best estimates, and as many again
// from further down, ever more thinly, in case the estimates are wrong for this device.
static irc_gpu_choices pick_candidates(const irc_gpu_job *job, const irc_gpu_choices *all) {
  irc_gpu_choices picked = irc_gpu_gather_choices(job, true);
  picked.count = 1;
  int count = (int)irc_min(candidate_count(), all->count);
  int best = (count + 1) / 2;
  for (int i = 0; i < count; i++) {
    double part = i < best ? 0 : (double)(i + 1 - best) / (count - best);
    IRC_PUSH(picked, all->items[i + (int)(part * part * (all->count - count))]);
  }
  return picked;
}

static void describe_axes(const irc_kernel *kernel, irc_text *text) {
  for (int axis = 0; axis < kernel->axis_count; axis++) {
    bool first_reduced =
        kernel->axes[axis].reduced && (axis == 0 || !kernel->axes[axis - 1].reduced);
    const char *before = axis > 0 ? "x" : "";
    irc_text_format(text, "%s%" PRId64, first_reduced ? " over " : before,
                    kernel->axes[axis].extent);
  }
}

static void log_facts(FILE *log, const irc_gpu_job *job, const irc_gpu_choice *choice) {
  irc_gpu_matmul m;
  if (choice->emit != irc_gpu_matmul_emit || !irc_gpu_matmul_describe(job, &m)) {
    return;
  }
  irc_tile_facts tile = irc_gpu_matmul_facts(job, &m, choice);
  double facts[sizeof tile / sizeof(double)];
  memcpy(facts, &tile, sizeof tile);
  for (int i = 0; i < IRC_COUNT(facts); i++) {
    fprintf(log, "%c%.0f", i == 0 ? '\t' : ' ', facts[i]);
  }
}

// Every candidate's estimate and time, for targets/vulkan/schedule/product/fit_estimate.py.
static void log_trial(const irc_gpu_job *job, const char *shape, uint64_t key,
                      const irc_gpu_choices *candidates, const double *microseconds) {
  const char *path = getenv("IRC_TUNE_LOG");
  FILE *log = path != NULL ? fopen(path, "ae") : NULL;
  if (log == NULL) {
    return;
  }
  for (int i = 1; i < candidates->count; i++) {
    fprintf(log, "%016" PRIx64 "\t%s\t%s\t%g\t%.3f", key, shape, candidates->items[i].name,
            candidates->items[i].cost, microseconds[i]);
    log_facts(log, job, &candidates->items[i]);
    fputc('\n', log);
  }
  fclose(log);
}

static void announce(const irc_tuner *tuner, const irc_gpu_job *job, uint64_t key,
                     const irc_gpu_choices *candidates, const double *microseconds, int best) {
  const irc_launch *label = irc_plan_label(job->plan);
  irc_text shape = {0};
  irc_text note = {0};
  describe_axes(job->kernel, &shape);
  log_trial(job, irc_text_string(&shape), key, candidates, microseconds);
  irc_text_format(&note,
                  "tuned %s (%s): %.1f us with \"%s\", best of %d; the default takes %.1f us",
                  label->name, irc_text_string(&shape), microseconds[best],
                  candidates->items[best].name, candidates->count - 1, microseconds[1]);
  for (int i = 1; i < candidates->count; i++) {
    if (!isfinite(microseconds[i])) {
      irc_text_format(&note, "; rejected \"%s\" for another result", candidates->items[i].name);
    }
  }
  irc_progress_note(&tuner->progress, note.data);
  irc_text_free(&note);
  irc_text_free(&shape);
}

static bool hold_trial(irc_tuner *tuner, const irc_gpu_job *job, uint64_t key,
                       const irc_gpu_choices *all) {
  irc_gpu_choices candidates = pick_candidates(job, all);
  double *microseconds = IRC_NEW(double, candidates.count);
  bool held = irc_gpu_trial_run(job, &candidates, microseconds, irc_plan_diag(job->plan));
  if (held) {
    int best = 1;
    for (int i = 2; i < candidates.count; i++) {
      best = microseconds[i] < microseconds[best] ? i : best;
    }
    remember(tuner, key, candidates.items[best].name, true);
    announce(tuner, job, key, &candidates, microseconds, best);
  }
  free(microseconds);
  free(candidates.items);
  return held;
}

bool irc_tuner_choose(irc_tuner *tuner, const irc_gpu_job *job, irc_gpu_choice *choice) {
  *choice = irc_gpu_usual_choice(job, false);
  // A trial has no sizes to run at.
  const irc_sizes *sizes = job->kernel->indices.sizes;
  if ((!tuner->tuning && tuner->winners.count == 0) || (sizes != NULL && sizes->nodes.count > 0)) {
    return true;
  }
  uint64_t key = identify(job, choice);
  const irc_winner *winner = find_winner(tuner, key);
  if (!tuner->tuning && winner == NULL) {
    return true;
  }
  irc_gpu_job exhaustive = irc_gpu_job_apart(job);
  exhaustive.exhaustive = true;
  irc_gpu_choices all = irc_gpu_gather_choices(&exhaustive, false);
  bool due = tuner->tuning && all.count > 1 && (winner == NULL || !winner->fresh);
  bool chosen = !due || hold_trial(tuner, job, key, &all);
  winner = find_winner(tuner, key);
  for (int i = 0; winner != NULL && i < all.count; i++) {
    *choice = strcmp(all.items[i].name, winner->name) == 0 ? all.items[i] : *choice;
  }
  free(all.items);
  return chosen;
}
