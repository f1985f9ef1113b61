// Findings about the model, and not the measurement: a layer that stands out, and what another
// precision would gain.
#include "runtime/base/module_path.h"
#include "runtime/report/findings.h"
#include "runtime/report/format.h"
#include "runtime/report/modules.h"

#include <math.h>
#include <string.h>

// Layers are alike within these fractions of the middle one's time and arithmetic.
#define ALIKE_TIME 0.15
#define ALIKE_WORK 0.02
// A layer stands out when it takes this fraction longer than they, and this much of the total more.
#define ODD_TIME 0.3
#define ODD_STAKE 0.01
enum { FEWEST_SIBLINGS = 4, MOST_ODD_LAYERS = 3 };

typedef struct {
  const irc_module_time *layer, *usual;
  int siblings;
} odd_layer;
typedef IRC_VECTOR(odd_layer) odd_layers;

static bool does_like_work(const irc_module_time *a, const irc_module_time *b) {
  return fabs(a->flops - b->flops) <= ALIKE_WORK * b->flops;
}

// The numbered children of a container are layers only if most of them are alike.
static void look_among(const irc_module_tree *tree, int first, int end, odd_layers *found) {
  int *layers = IRC_NEW(int, end - first);
  double *times = IRC_NEW(double, end - first);
  int count = 0;
  for (int at = first; at < end; at = tree->items[at].end) {
    const irc_module_time *own = &tree->items[at];
    if (own->launches > 0 && irc_is_layer_number(own->name, strlen(own->name))) {
      layers[count] = at;
      times[count++] = own->time[0].value;
    }
  }
  if (count >= FEWEST_SIBLINGS) {
    int *order = irc_order_by_size(times, count);
    const irc_module_time *usual = &tree->items[layers[order[count / 2]]];
    irc_estimate usual_time = usual->time[0];
    int alike = 0;
    for (int i = 0; i < count; i++) {
      alike += fabs(times[i] - usual_time.value) < ALIKE_TIME * usual_time.value &&
               does_like_work(&tree->items[layers[i]], usual);
    }
    for (int i = 0; i < count && 3 * alike >= 2 * count; i++) {
      const irc_module_time *layer = &tree->items[layers[i]];
      if (times[i] - hypot(layer->time[0].margin, usual_time.margin) >
          (1 + ODD_TIME) * usual_time.value) {
        IRC_PUSH(*found, (odd_layer){layer, usual, alike});
      }
    }
    free(order);
  }
  free(times);
  free(layers);
}

static void describe_odd_layer(irc_report *report, odd_layer odd, double stake_ms) {
  const char *work = does_like_work(odd.layer, odd.usual) ? "for the same arithmetic"
                     : odd.usual->flops > 0
                         ? irc_arena_format(&report->arena, "for %.1f times the arithmetic",
                                            odd.layer->flops / odd.usual->flops)
                         : "and has arithmetic that they lack";
  IRC_FIND(report, "odd_layer", stake_ms,
           "%s takes %s where %d of its siblings take %s, %s. Its slowest launch is %s.",
           odd.layer->path, irc_duration(odd.layer->time[0].value).text, odd.siblings,
           irc_duration(odd.usual->time[0].value).text, work,
           irc_row_label(report, odd.layer->slowest_row));
}

void irc_find_odd_layers(irc_report *report) {
  irc_module_tree tree = irc_numbered_modules_of(report);
  odd_layers found = {0};
  look_among(&tree, 0, tree.count, &found);
  for (int at = 0; at < tree.count; at++) {
    look_among(&tree, at + 1, tree.items[at].end, &found);
  }
  double *stakes = IRC_NEW(double, found.count);
  for (int i = 0; i < found.count; i++) {
    stakes[i] = found.items[i].layer->time[0].value - found.items[i].usual->time[0].value;
  }
  int *order = irc_order_by_size(stakes, found.count);
  for (int i = 0; i < found.count && i < MOST_ODD_LAYERS; i++) {
    if (stakes[order[i]] > ODD_STAKE * report->total.trimmed_mean.value) {
      describe_odd_layer(report, found.items[order[i]], stakes[order[i]]);
    }
  }
  free(order);
  free(stakes);
  free(found.items);
  irc_arena_free(&tree.arena);
}

// What int8 does to a product on a CPU, and f16 on a GPU, as measured on a Zen 5 and an H200.
// `tools/bench/truth.py advice` checks the gains that follow.
#define DOTS_OVER_F32 4     // their peaks
#define DOT_EFFICIENCY 0.72 // the part of its peak that a product reaches
#define ROUNDING_FLOPS 16   // what rounding takes for each byte of activations, in f32 arithmetic
#define SCALING_FLOPS 6     // likewise for scaling each byte of the result
#define MATRIX_EFFICIENCY 0.22 // the part of the matrices' peak that a long product reaches
#define MATRIX_START_MS 0.0025 // what any product takes to fill its units and to drain them
#define LEAST_GAIN 1.2

// On a CPU, only products with weights are rounded, and a depthwise convolution is a window.
static bool would_narrow(const irc_report *report, const irc_row *row) {
  bool multiplies = strstr(row->op, "conv") || strstr(row->op, "matmul") ||
                    strstr(row->op, "contract") || strstr(row->op, "einsum");
  if (row->dtype != IRC_F32 || row->flops == 0 || row->time.value <= 0) {
    return false;
  }
  return report->target == IRC_TARGET_VULKAN
             ? multiplies || strcmp(row->op, "attention") == 0
             : multiplies && row->weight_bytes > 0 && strstr(row->schedule, "window") == NULL;
}

// The nearest level that holds this much.
static const irc_level *level_for(const irc_limits *limits, double bytes) {
  int at = 0;
  while (at + 1 < limits->level_count && limits->levels[at].capacity < bytes) {
    at++;
  }
  return &limits->levels[at];
}

// Winograd's algorithm does not survive the rounding, so the arithmetic is the plain algorithm's.
// Fetching the weights hides behind it in part.
static double int8_ms(const irc_report *report, const irc_row *row) {
  const irc_limits *limits = row->shared ? &report->ceilings.machine : &report->ceilings.one_thread;
  double activations = fmax(row->bytes - row->weight_bytes - row->written_bytes, 0);
  double converting = (ROUNDING_FLOPS * activations) + (SCALING_FLOPS * row->written_bytes);
  double compute_s = row->flops / (limits->flops_per_s * DOTS_OVER_F32 * DOT_EFFICIENCY);
  double weights_s =
      row->weight_bytes / 4 / level_for(limits, report->read_weight_bytes / 4)->read_bytes_per_s;
  double ms = 1e3 * (hypot(compute_s, weights_s) + (converting / limits->flops_per_s));
  return fmax(ms, row->bound == IRC_BOUND_LAUNCH ? row->time.value : 0) + row->dispatch_ms;
}

static double matrix_rate(const irc_report *report) {
  return report->ceilings.machine.narrow_per_s[irc_narrow_kind(IRC_F16)];
}

// A product that memory bounds takes at least half as long as it did.
static double f16_ms(const irc_report *report, const irc_row *row) {
  double ms = (1e3 * row->flops / (matrix_rate(report) * MATRIX_EFFICIENCY)) +
              (MATRIX_START_MS * (double)row->count);
  return fmin(fmax(ms, row->bound == IRC_BOUND_MEMORY ? row->time.value / 2 : 0), row->time.value);
}

void irc_find_narrower_precision(irc_report *report) {
  bool on_gpu = report->target == IRC_TARGET_VULKAN;
  bool has_units = on_gpu ? matrix_rate(report) > 0 : report->has_int8_dots;
  if (!report->has_ceilings || !has_units || report->precision != IRC_PRECISION_F32 ||
      report->tokens > 0) {
    return;
  }
  double products_ms = 0;
  double saved_ms = 0;
  for (int i = 0; i < report->rows.count; i++) {
    const irc_row *row = &report->rows.items[i];
    if (would_narrow(report, row)) {
      products_ms += row->time.value;
      saved_ms += row->time.value - (on_gpu ? f16_ms : int8_ms)(report, row);
    }
  }
  const char *options = on_gpu ? "--precision f16" : "--precision int8";
  double whole_ms = irc_accounted_ms(report);
  double gain = whole_ms / (whole_ms - saved_ms);
  if (gain >= LEAST_GAIN) {
    const char *message = irc_arena_format(
        &report->arena,
        "Products in f32 take %.0f%% of a run, on a machine with %s. %s "
        "would likely give %.1f times the speed. "
        "--explore measures that, and the error.",
        100 * products_ms / whole_ms, on_gpu ? "f16 matrices" : "int8 dots", options, gain);
    irc_add_finding(report, (irc_finding){"precision", message,
                                          report->total.trimmed_mean.value * (1 - (1 / gain)),
                                          options, gain});
  }
}
