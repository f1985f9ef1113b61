// The host's walk over an entry's branches and loops.
#include "runtime/program/walk.h"

#include "runtime/base/limits.h"
#include "runtime/program/run_sizes.h"

#include <string.h>

// `launch` is the first that no step has had.
static bool are_sound(const irc_host_step *steps, int first, int end, int depth, int *launch) {
  bool sound = depth <= IRC_MAX_NESTING;
  for (int at = first; sound && at < end; at = steps[at].next) {
    const irc_host_step *step = &steps[at];
    int middle = step->kind == IRC_STEP_BRANCH ? step->otherwise : step->next;
    sound = at < middle && middle <= step->next && step->next <= end;
    if (step->kind == IRC_STEP_LAUNCH) {
      sound = sound && step->next == at + 1 && step->first == *launch;
      *launch = step->end;
    } else if (step->kind == IRC_STEP_SET_DIM) {
      sound = sound && step->next == at + 1;
    } else {
      sound = sound && are_sound(steps, at + 1, middle, depth + 1, launch) &&
              are_sound(steps, middle, step->next, depth + 1, launch);
    }
  }
  return sound;
}

bool irc_steps_are_sound(const irc_entry *entry) {
  int launch = 0;
  return entry->steps.count == 0 ||
         (are_sound(entry->steps.items, 0, entry->steps.count, 0, &launch) &&
          launch == entry->launches.count);
}

void irc_path_begin(irc_path *path, const irc_entry *entry) {
  *path = (irc_path){.is_recording = true, .counts = IRC_NEW(int64_t, entry->launches.count)};
}

void irc_path_free(irc_path *path) {
  free(path->choices.items);
  free(path->counts);
  *path = (irc_path){0};
}

typedef struct {
  const irc_host_step *steps;
  const irc_walker *walker;
  irc_run_kind kind;  // of the ranges
  irc_probes *probes; // NULL unless the run is timed
  double *range_ns;   // for the groups of one range
  bool reads, backwards;
  irc_path *recorded;       // may be NULL
  const irc_path *followed; // likewise
  int next_choice;
  irc_executor *executor;
  bool computes;
  irc_diag *diag;
} walk;

// The first group that ends after this launch.
static int group_of(const irc_probes *probes, int launch) {
  int low = 0;
  for (int high = probes->group_count; low < high;) {
    int middle = low + (high - low) / 2;
    if (probes->group_ends[middle] > launch) {
      high = middle;
    } else {
      low = middle + 1;
    }
  }
  return low;
}

static bool launch_timed(const walk *w, irc_run range, int64_t rounds) {
  const irc_probes *all = w->probes;
  int first = group_of(all, range.first);
  irc_probes own = *all;
  own.group_ends += first;
  own.group_count = group_of(all, range.end) - first;
  own.group_ns = w->range_ns;
  own.busy_ns = all->busy_ns != NULL ? all->busy_ns + first : NULL;
  range.probes = &own;
  bool done = w->walker->launch(w->walker->context, &range, rounds, w->diag);
  for (int i = 0; i < own.group_count; i++) {
    all->group_ns[first + i] += own.group_ns[i];
  }
  return done;
}

static bool launch(const walk *w, const irc_host_step *step, int64_t rounds) {
  irc_run range = {w->kind, NULL, step->first, step->end, w->backwards};
  for (int i = step->first; w->recorded != NULL && i < step->end; i++) {
    w->recorded->counts[i] +=
        irc_launch_runs(w->executor, &w->executor->entry->launches.items[i]) ? rounds : 0;
  }
  bool done = w->executor->sizes == NULL || !w->computes || rounds == 0 ||
              irc_executor_check_needs(w->executor, step->first, step->end, w->diag);
  while (done && rounds > 0 && step->first < step->end) {
    int64_t together = 1;
    while (2 * together <= rounds &&
           2 * together * (step->end - step->first) <= w->walker->most_launches) {
      together *= 2;
    }
    done = w->probes != NULL ? launch_timed(w, range, together)
                             : w->walker->launch(w->walker->context, &range, together, w->diag);
    rounds -= together;
    range.backwards = !range.backwards;
  }
  return done;
}

// Leaves the data as it is if the step has no such value, or the run reads none.
static bool read_value(const walk *w, const irc_binding *binding, void *data) {
  if (binding->size == 0 || !w->reads) {
    return true;
  }
  if (w->recorded != NULL) {
    w->recorded->decisions++;
  }
  return w->walker->read(w->walker->context, binding, data, w->diag);
}

static int64_t followed_choice(walk *w) {
  return w->next_choice < w->followed->choices.count ? w->followed->choices.items[w->next_choice++]
                                                     : 0;
}

static bool walk_steps(walk *w, int first, int end);

static bool walk_branch(walk *w, int at) {
  const irc_host_step *step = &w->steps[at];
  uint8_t is_taken = 0;
  if (!read_value(w, &step->condition, &is_taken)) {
    return false;
  }
  is_taken = w->followed != NULL ? followed_choice(w) != 0 : is_taken != 0;
  if (w->recorded != NULL) {
    IRC_PUSH(w->recorded->choices, is_taken);
  }
  return is_taken ? walk_steps(w, at + 1, step->otherwise)
                  : walk_steps(w, step->otherwise, step->next);
}

// Returns the rounds that it made.
static int64_t walk_rounds(walk *w, int at, int64_t limit) {
  const irc_host_step *step = &w->steps[at];
  if (step->condition.size == 0 && step->next == at + 1) {
    return limit;
  }
  if (step->condition.size == 0 && step->next == at + 2 && step[1].kind == IRC_STEP_LAUNCH) {
    launch(w, step + 1, limit);
    return limit;
  }
  int64_t rounds = 0;
  bool outer_order = w->backwards;
  for (uint8_t goes_on = 1; rounds < limit; rounds++) {
    w->backwards = outer_order != (rounds % 2 != 0);
    if (!read_value(w, &step->condition, &goes_on) || (w->followed == NULL && !goes_on) ||
        !walk_steps(w, at + 1, step->next)) {
      break;
    }
  }
  w->backwards = outer_order;
  return rounds;
}

// The choice is twice the rounds, plus 1 if it was the condition that ended them.
static bool walk_loop(walk *w, int at) {
  const irc_host_step *step = &w->steps[at];
  int64_t limit = step->limit;
  if (!read_value(w, &step->count, &limit)) {
    return false;
  }
  if (w->followed != NULL) {
    int64_t choice = followed_choice(w);
    walk_rounds(w, at, choice / 2);
    return !irc_failed(w->diag) && (choice % 2 == 0 || read_value(w, &step->condition, &limit));
  }
  int place = w->recorded != NULL ? w->recorded->choices.count : 0;
  if (w->recorded != NULL) {
    IRC_PUSH(w->recorded->choices, 0);
  }
  limit = irc_max(0, irc_min(limit, INT64_MAX / 4));
  int64_t rounds = walk_rounds(w, at, limit);
  if (w->recorded != NULL) {
    w->recorded->choices.items[place] = (2 * rounds) + (rounds < limit);
  }
  return !irc_failed(w->diag);
}

// A run that computes nothing keeps the sizes that the last real one left.
static bool set_dim(const walk *w, const irc_host_step *step) {
  int64_t value = 0;
  return read_value(w, &step->count, &value) &&
         (!w->computes || irc_executor_set_dim(w->executor, step->limit, value, w->diag));
}

static bool walk_steps(walk *w, int first, int end) {
  bool done = true;
  for (int at = first; done && at < end; at = w->steps[at].next) {
    switch (w->steps[at].kind) {
    case IRC_STEP_LAUNCH:
      done = launch(w, &w->steps[at], 1);
      break;
    case IRC_STEP_BRANCH:
      done = walk_branch(w, at);
      break;
    case IRC_STEP_LOOP:
      done = walk_loop(w, at);
      break;
    case IRC_STEP_SET_DIM:
      done = set_dim(w, &w->steps[at]);
      break;
    }
  }
  return done;
}

static bool walk_each_once(const walk *w, int count) {
  bool done = true;
  for (int at = 0; done && at < count; at++) {
    done = w->steps[at].kind != IRC_STEP_LAUNCH || launch(w, &w->steps[at], 1);
  }
  return done;
}

bool irc_walk(irc_executor *executor, const irc_run *run, const irc_walker *walker,
              irc_diag *diag) {
  irc_run_kind kind = run->kind;
  bool computes = kind == IRC_RUN_PLAIN || kind == IRC_RUN_TIMED || kind == IRC_RUN_SERIAL;
  irc_path *path = executor->path;
  walk w = {executor->entry->steps.items,
            walker,
            kind == IRC_RUN_DECIDING ? IRC_RUN_DRY : kind,
            .reads = kind != IRC_RUN_DRY,
            .recorded = computes && path != NULL && path->is_recording ? path : NULL,
            .followed = !computes && path != NULL && !path->is_recording ? path : NULL,
            .executor = executor,
            .computes = computes,
            .diag = diag};
  if (kind == IRC_RUN_TIMED || kind == IRC_RUN_EMPTY_TIMED) {
    w.probes = run->probes;
    w.range_ns = IRC_NEW(double, w.probes->group_count);
    memset(w.probes->group_ns, 0, (size_t)w.probes->group_count * sizeof(double));
  }
  int count = executor->entry->steps.count;
  bool done = computes || w.followed != NULL ? walk_steps(&w, 0, count) : walk_each_once(&w, count);
  if (w.recorded != NULL) {
    w.recorded->is_recording = false;
  }
  free(w.range_ns);
  return done;
}

typedef struct {
  irc_executor *executor;
  irc_launch_runner *run_one;
  void *context;
} single_walker;

static bool launch_singly(void *context, const irc_run *range, int64_t rounds, irc_diag *diag) {
  (void)rounds;
  const single_walker *s = context;
  bool done = true;
  for (int i = range->first; done && i < range->end; i++) {
    done = s->run_one(s->context, i, diag);
  }
  return done;
}

static bool read_singly(void *context, const irc_binding *binding, void *data, irc_diag *diag) {
  irc_executor *executor = ((single_walker *)context)->executor;
  return executor->methods->read_binding(executor, binding, data, diag);
}

bool irc_walk_singly(irc_executor *executor, irc_launch_runner *run_one, void *context,
                     irc_diag *diag) {
  single_walker s = {executor, run_one, context};
  if (executor->entry->steps.count == 0) {
    return launch_singly(&s, &(irc_run){.end = executor->entry->launches.count}, 1, diag);
  }
  return irc_walk(executor, &(irc_run){IRC_RUN_PLAIN},
                  &(irc_walker){&s, launch_singly, read_singly}, diag);
}
