// Finding how much of each launch's work a run does.
#include "runtime/program/scaling.h"

#include "runtime/program/run_sizes.h"
#include "runtime/program/walk.h"

irc_work_share irc_scaling_share(const irc_work_scaling *scaling, int64_t value) {
  value += value < 0 ? scaling->wrap : 0;
  const irc_work_point *low = scaling->points;
  const irc_work_point *last = low + scaling->point_count - 1;
  while (low < last && low[1].value <= value) {
    low++;
  }
  if (low == last || value <= low->value) {
    return low->share;
  }
  double along = (double)(value - low->value) / (double)(low[1].value - low->value);
  return (irc_work_share){low->share.flops + (along * (low[1].share.flops - low->share.flops)),
                          low->share.bytes + (along * (low[1].share.bytes - low->share.bytes))};
}

static bool apply(irc_executor *executor, const irc_launch *launch, const irc_work_scaling *scaling,
                  irc_work_share *share, irc_diag *diag) {
  irc_binding binding = irc_binding_in_run(executor, launch, scaling->binding);
  int64_t count = irc_min(scaling->count,
                          ((int64_t)binding.size / irc_dtype_size(binding.dtype)) - scaling->first);
  irc_store store = {0};
  void *values = count > 0 ? irc_store_allocate(&store, binding.size, diag) : NULL;
  if (values != NULL && executor->methods->read_binding(executor, &binding, values, diag)) {
    irc_work_share sum = {0};
    for (int64_t i = scaling->first; i < scaling->first + count; i++) {
      irc_work_share one = irc_scaling_share(scaling, irc_scalar_load(binding.dtype, values, i).i);
      sum.flops += one.flops;
      sum.bytes += one.bytes;
    }
    share->flops *= sum.flops / (double)count;
    share->bytes *= sum.bytes / (double)count;
  }
  irc_store_free(&store);
  return !irc_failed(diag);
}

static bool run_range(irc_executor *executor, int first, int end, irc_diag *diag) {
  return first == end ||
         executor->methods->run(executor, &(irc_run){IRC_RUN_PLAIN, NULL, first, end}, diag);
}

static bool reads_only_inputs(const irc_launch *launch) {
  bool only = true;
  for (int i = 0; i < launch->scaling_count; i++) {
    irc_space space = launch->bindings[launch->scalings[i].binding].space;
    only = only && (space == IRC_SPACE_INPUT || space == IRC_SPACE_CONSTANT);
  }
  return only;
}

typedef struct {
  irc_executor *executor;
  irc_work_share *means;
  int64_t *counts;
} share_finder;

static bool add_share(void *context, int i, irc_diag *diag) {
  const share_finder *f = context;
  const irc_launch *launch = &f->executor->entry->launches.items[i];
  irc_work_share share = {1, 1};
  for (int j = 0; j < launch->scaling_count; j++) {
    if (!apply(f->executor, launch, &launch->scalings[j], &share, diag)) {
      return false;
    }
  }
  double count = (double)++f->counts[i];
  f->means[i].flops += (share.flops - f->means[i].flops) / count;
  f->means[i].bytes += (share.bytes - f->means[i].bytes) / count;
  return run_range(f->executor, i, i + 1, diag);
}

static bool find_mean_shares(irc_executor *executor, irc_work_share *shares, irc_diag *diag) {
  share_finder f = {executor, shares, IRC_NEW(int64_t, executor->entry->launches.count)};
  for (int i = 0; i < executor->entry->launches.count; i++) {
    shares[i] = (irc_work_share){0};
  }
  bool found = irc_walk_singly(executor, add_share, &f, diag);
  free(f.counts);
  return found;
}

bool irc_executor_find_shares(irc_executor *executor, irc_work_share *shares, irc_diag *diag) {
  if (executor->methods->find_shares != NULL) {
    return executor->methods->find_shares(executor, shares, diag);
  }
  if (executor->entry->steps.count > 0) {
    return find_mean_shares(executor, shares, diag);
  }
  int count = executor->entry->launches.count;
  int done = 0;
  for (int i = 0; i < count; i++) {
    const irc_launch *launch = &executor->entry->launches.items[i];
    shares[i] = (irc_work_share){1, 1};
    if (!reads_only_inputs(launch)) {
      if (!run_range(executor, done, i, diag)) {
        return false;
      }
      done = i;
    }
    for (int j = 0; j < launch->scaling_count; j++) {
      if (!apply(executor, launch, &launch->scalings[j], &shares[i], diag)) {
        return false;
      }
    }
  }
  return done == 0 || run_range(executor, done, count, diag);
}
