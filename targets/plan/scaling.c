// The work of attention, which follows the keys that its queries see, and not the keys that exist.
#include "targets/plan/plan_state.h"

#include "targets/loop/attention.h"

// While the queries pass the end of the first window, the work is a curve, in this many pieces.
enum { CURVE_PIECES = 8, MOST_POINTS = CURVE_PIECES + 3 };

// The bytes of the keys, the values and the mask.
static double bytes_along_keys(const irc_kernel *kernel) {
  bool *live = irc_kernel_live_nodes(kernel);
  double bytes = 0;
  for (int buffer = 0; buffer < kernel->buffers.count; buffer++) {
    int64_t elements = 0;
    for (int id = 0; id < kernel->nodes.count; id++) {
      const irc_node *node = irc_kernel_node(kernel, id);
      if (live[id] && node->kind == IRC_NODE_LOAD && node->buffer == buffer &&
          (node->axes & irc_axis_bit(kernel->attention.key_axis))) {
        elements += irc_kernel_points(kernel, node->axes);
      }
    }
    const irc_buffer *whole = &kernel->buffers.items[buffer];
    bytes += (double)irc_min(elements, whole->count) * irc_dtype_size(whole->dtype);
  }
  free(live);
  return bytes;
}

static irc_work_point work_at(const irc_kernel *kernel, const irc_launch *launch, int64_t offset) {
  const irc_attention *a = &kernel->attention;
  irc_attention_sizes s = irc_attention_measure(kernel);
  int64_t used = a->offset == IRC_NO_NODE ? s.keys : irc_min(offset + s.queries, s.keys);
  double pairs = 0;
  int64_t end = 0;
  for (int64_t at = offset; at < offset + s.queries; at++) {
    end = a->causal ? irc_min(at + 1, used) : a->window ? irc_min(at + a->window, used) : used;
    pairs += (double)irc_max(end - (a->window ? irc_max(at + 1 - a->window, 0) : 0), 0);
  }
  int64_t seen = end - (a->window ? irc_max(offset + 1 - a->window, 0) : 0);
  double unread = bytes_along_keys(kernel) * (double)(s.keys - seen) / (double)s.keys;
  return (irc_work_point){
      offset, {pairs / (double)s.queries / (double)s.keys, 1 - (unread / launch->bytes)}};
}

// Says where the offsets are. False if they are known without reading anything.
static bool find_offsets(const irc_kernel *kernel, const irc_loops *code,
                         irc_work_scaling *scaling) {
  int id = irc_kernel_largest_load(kernel, kernel->attention.offset);
  const irc_node *load = id == IRC_NO_NODE ? NULL : irc_kernel_node(kernel, id);
  for (int i = 0; load != NULL && i < code->parameters.count; i++) {
    if (code->parameters.items[i].buffer == load->buffer) {
      irc_sum index = irc_index_sum(&kernel->indices, load->index);
      int64_t size = irc_buffer_size(&kernel->buffers.items[load->buffer]);
      int64_t last = irc_size_high(kernel->indices.sizes, size) - 1;
      scaling->binding = i;
      scaling->first = irc_min(irc_max(index.low, 0), last);
      scaling->count = irc_max(irc_min(index.high, last) - scaling->first, 0) + 1;
      return true;
    }
  }
  return false;
}

static void add_point(const irc_kernel *kernel, const irc_launch *launch, irc_work_scaling *scaling,
                      int64_t offset) {
  int count = scaling->point_count;
  if (count == 0 || offset > scaling->points[count - 1].value) {
    scaling->points[scaling->point_count++] = work_at(kernel, launch, offset);
  }
}

void irc_label_attention_work(irc_plan *plan, const irc_kernel *kernel, const irc_loops *code,
                              irc_launch *launch) {
  const irc_attention *a = &kernel->attention;
  if (a->offset == IRC_NO_NODE && !a->window) {
    return;
  }
  irc_attention_sizes s = irc_attention_measure(kernel);
  irc_arena *arena = &plan->executable->arena;
  int64_t last = a->offset == IRC_NO_NODE ? 0 : irc_max(s.keys - s.queries, 0);
  irc_work_scaling scaling = {.wrap = s.keys,
                              .points = IRC_ARENA_NEW(arena, irc_work_point, MOST_POINTS)};
  add_point(kernel, launch, &scaling, 0);
  for (int i = 0; a->window && i <= CURVE_PIECES; i++) {
    int64_t offset = a->window - s.queries + ((s.queries - 1) * i / CURVE_PIECES);
    add_point(kernel, launch, &scaling, irc_min(offset, last));
  }
  add_point(kernel, launch, &scaling, last);
  if (last > 0 && find_offsets(kernel, code, &scaling)) {
    launch->scalings = irc_arena_copy(arena, &scaling, sizeof scaling);
    launch->scaling_count = 1;
    return;
  }
  const irc_node *given =
      last > 0 ? irc_kernel_node(kernel, irc_kernel_node(kernel, a->offset)->operands[0]) : NULL;
  bool known = given != NULL && given->kind == IRC_NODE_CONSTANT;
  irc_work_share share = irc_scaling_share(&scaling, known ? given->value.i : last);
  launch->flops *= share.flops;
  launch->issued_flops *= share.flops;
  launch->bytes *= share.bytes;
}
