// A program's outputs after a run: fetching, checking, saving and summarising them.
#include "runtime/program/outputs.h"

#include "runtime/base/printable.h"
#include "runtime/program/run_sizes.h"
#include "runtime/tensor/tensor_file.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

enum { SHOWN_ELEMENTS = 6 };

static void reset(irc_outputs *outputs, int count) {
  irc_outputs_free(outputs);
  outputs->count = count;
  outputs->items = IRC_NEW(irc_tensor, count);
}

static bool allocate_one(irc_outputs *outputs, irc_type type, int index, irc_diag *diag) {
  outputs->items[index] =
      (irc_tensor){type, irc_store_allocate(&outputs->store, irc_type_bytes(&type), diag)};
  return outputs->items[index].data != NULL;
}

static bool read_one(irc_outputs *outputs, irc_executor *executor, int index, irc_diag *diag) {
  irc_type type = irc_port_type_in_run(executor, &executor->entry->outputs.items[index]);
  return outputs->items[index].data != NULL ||
         (allocate_one(outputs, type, index, diag) &&
          executor->methods->read_output(executor, index, (void *)outputs->items[index].data,
                                         diag));
}

bool irc_outputs_allocate(irc_outputs *outputs, const irc_entry *entry, irc_diag *diag) {
  reset(outputs, entry->visible_output_count);
  bool ok = true;
  for (int i = 0; ok && i < outputs->count; i++) {
    ok = allocate_one(outputs, entry->outputs.items[i].type, i, diag);
  }
  return ok;
}

bool irc_outputs_read(irc_outputs *outputs, irc_executor *executor, irc_diag *diag) {
  reset(outputs, executor->entry->outputs.count);
  bool ok = true;
  for (int i = 0; ok && i < outputs->count; i++) {
    ok = read_one(outputs, executor, i, diag);
  }
  return ok;
}

bool irc_outputs_check(const irc_outputs *outputs, const irc_executor *executor, irc_diag *diag) {
  const irc_entry *entry = executor->entry;
  for (int i = 0; i < entry->checks.count; i++) {
    const irc_check *check = &entry->checks.items[i];
    if (irc_tensor_expect(&outputs->items[check->got], &outputs->items[check->want],
                          check->tolerance, diag)) {
      continue;
    }
    irc_diag_locate(diag, executor->executable->model, check->line, check->column);
    if (check->excerpt != NULL) {
      snprintf(diag->excerpt, sizeof diag->excerpt, "%s", check->excerpt);
      diag->excerpt_column = check->column;
    }
    return false;
  }
  return true;
}

bool irc_outputs_check_run(irc_executor *executor, irc_diag *diag) {
  const irc_entry *entry = executor->entry;
  irc_outputs outputs = {0};
  reset(&outputs, entry->outputs.count);
  bool ok = true;
  for (int i = 0; ok && i < entry->checks.count; i++) {
    const irc_check *check = &entry->checks.items[i];
    ok = read_one(&outputs, executor, check->got, diag) &&
         read_one(&outputs, executor, check->want, diag);
  }
  ok = ok && irc_outputs_check(&outputs, executor, diag);
  irc_outputs_free(&outputs);
  return ok;
}

bool irc_outputs_save(const irc_outputs *outputs, const irc_entry *entry, const char *folder,
                      irc_diag *diag) {
  bool ok = irc_folder_make(folder, diag);
  for (int i = 0; ok && i < entry->visible_output_count; i++) {
    irc_text path = {0};
    irc_text_format(&path, "%s/output_%d.npy", folder, i);
    ok = irc_npy_write(path.data, &outputs->items[i], diag);
    irc_text_free(&path);
  }
  return ok;
}

static void add_element(irc_text *text, irc_dtype dtype, irc_scalar value) {
  if (irc_is_float(dtype)) {
    irc_text_format(text, "%.7g", isnan(value.f) ? NAN : value.f);
  } else if (dtype == IRC_BOOL) {
    irc_text_add(text, value.u ? "true" : "false");
  } else if (irc_is_signed(dtype)) {
    irc_text_format(text, "%" PRId64, value.i);
  } else {
    irc_text_format(text, "%" PRIu64, value.u);
  }
}

static bool is_less(irc_dtype dtype, irc_scalar a, irc_scalar b) {
  return irc_is_float(dtype) ? a.f < b.f : irc_is_signed(dtype) ? a.i < b.i : a.u < b.u;
}

// The range and the mean are those of the finite elements.
static void add_statistics(irc_text *text, const irc_tensor *tensor, int64_t count) {
  irc_dtype dtype = tensor->type.dtype;
  irc_scalar lowest = irc_scalar_highest(dtype);
  irc_scalar highest = irc_scalar_lowest(dtype);
  double sum = 0;
  int64_t nans = 0;
  int64_t infinities = 0;
  for (int64_t i = 0; i < count; i++) {
    irc_scalar value = irc_scalar_load(dtype, tensor->data, i);
    double number = irc_scalar_to_double(dtype, value);
    if (isfinite(number)) {
      lowest = is_less(dtype, value, lowest) ? value : lowest;
      highest = is_less(dtype, highest, value) ? value : highest;
      sum += number;
    } else if (isnan(number)) {
      nans++;
    } else {
      infinities++;
    }
  }
  int64_t finite = count - nans - infinities;
  irc_text_add(text, "  ");
  if (finite > 0) {
    irc_text_add(text, "min ");
    add_element(text, dtype, lowest);
    irc_text_add(text, ", max ");
    add_element(text, dtype, highest);
    irc_text_format(text, ", mean %.7g%s", sum / (double)finite, finite < count ? "; " : "");
  }
  if (finite < count) {
    irc_text_format(text, "%" PRId64 " NaN, %" PRId64 " infinite", nans, infinities);
  }
  irc_text_add(text, "\n");
}

void irc_outputs_summarise(const irc_outputs *outputs, const irc_entry *entry, irc_text *text) {
  for (int i = 0; i < entry->visible_output_count; i++) {
    const irc_tensor *tensor = &outputs->items[i];
    irc_dtype dtype = tensor->type.dtype;
    int64_t count = irc_type_count(&tensor->type);
    irc_text_add_printable(text, entry->outputs.items[i].name);
    irc_text_format(text, ": %s = [", irc_type_name(&tensor->type).text);
    for (int e = 0; e < irc_min(count, SHOWN_ELEMENTS); e++) {
      irc_text_add(text, e ? ", " : "");
      add_element(text, dtype, irc_scalar_load(dtype, tensor->data, e));
    }
    irc_text_add(text, count > SHOWN_ELEMENTS ? ", ...]\n" : "]\n");
    if (count > SHOWN_ELEMENTS) {
      add_statistics(text, tensor, count);
    }
  }
}

void irc_outputs_free(irc_outputs *outputs) {
  free(outputs->items);
  irc_store_free(&outputs->store);
  *outputs = (irc_outputs){0};
}
