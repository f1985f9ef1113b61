// Fitting each row's arithmetic and traffic to what the measured run does.
#include "runtime/measure/sampler.h"

#include "runtime/base/table.h"

#include <math.h>

// Like a weight, a cache was last read a whole run ago.
static double bytes_from_states(const irc_executor *executor, const irc_launch *launch,
                                double bytes) {
  bool reads_state = false;
  for (int i = 0; i < launch->binding_count; i++) {
    const irc_binding *binding = &launch->bindings[i];
    bool is_state = binding->space == IRC_SPACE_STATE && !binding->written;
    reads_state = reads_state || is_state;
    bytes -= is_state ? 0 : (double)irc_binding_in_run(executor, launch, i).size;
  }
  return reads_state ? fmax(bytes, 0) : 0;
}

static bool cut_to_shares(const irc_sampler *sampler, irc_report *report, irc_diag *diag) {
  const irc_entry *entry = sampler->executor->entry;
  bool any = false;
  for (int i = 0; i < entry->launches.count; i++) {
    any = any || entry->launches.items[i].scaling_count > 0;
  }
  if (!any) {
    return true;
  }
  irc_work_share *shares = IRC_NEW(irc_work_share, entry->launches.count);
  bool fine = irc_executor_find_shares(sampler->executor, shares, diag) &&
              irc_checkpoint_undo_run(&sampler->checkpoint, diag);
  for (int i = 0; fine && i < entry->launches.count; i++) {
    irc_row *row = &report->rows.items[i];
    if (entry->launches.items[i].scaling_count > 0) {
      row->flops *= shares[i].flops;
      row->issued_flops *= shares[i].flops;
      row->bytes *= shares[i].bytes;
      double cached = bytes_from_states(sampler->executor, &entry->launches.items[i], row->bytes);
      row->weight_bytes = fmin(row->weight_bytes + cached, row->bytes);
      report->read_weight_bytes += cached;
    }
  }
  free(shares);
  return fine;
}

// After a flush, whichever launch is the first to read a weight, an input or a state finds it in no
// cache, and later ones may.
static void count_cold_bytes(const irc_executor *executor, irc_report *report) {
  const irc_entry *entry = executor->entry;
  irc_table touched = {0};
  for (int i = 0; i < entry->launches.count; i++) {
    const irc_launch *launch = &entry->launches.items[i];
    irc_row *row = &report->rows.items[i];
    double cached = 0;
    double cold = 0;
    for (int j = 0; j < launch->binding_count && row->count > 0; j++) {
      const irc_binding *binding = &launch->bindings[j];
      int key[] = {(int)binding->space, binding->index};
      bool is_first =
          binding->space != IRC_SPACE_ARENA && irc_table_intern(&touched, key, sizeof key, i) == i;
      *(is_first ? &cold : &cached) +=
          binding->written ? 0 : (double)irc_binding_in_run(executor, launch, j).size;
    }
    // Where it reads only a part of what it binds, as little as can be is cold.
    row->weight_bytes = fmax(fmin(cold, row->bytes - row->written_bytes - cached), 0);
  }
  irc_table_free(&touched);
}

bool irc_sampler_scale_work(const irc_sampler *sampler, irc_report *report, irc_diag *diag) {
  bool fine = cut_to_shares(sampler, report, diag);
  if (report->cold) {
    count_cold_bytes(sampler->executor, report);
  }
  for (int i = 0; i < report->rows.count; i++) {
    irc_row *row = &report->rows.items[i];
    row->flops *= (double)row->count;
    row->issued_flops *= (double)row->count;
    row->bytes *= (double)row->count;
    row->written_bytes *= (double)row->count;
    row->weight_bytes *= (double)row->count;
  }
  return fine;
}
