// Attention's rows and ranges of keys, as loop IR.
#include "targets/loop/attention.h"

#include <math.h>

irc_attention_sizes irc_attention_measure(const irc_kernel *kernel) {
  const irc_attention *a = &kernel->attention;
  irc_axes batch =
      irc_kernel_axes(kernel, false) & ~irc_axis_bit(a->query_axis) & ~irc_axis_bit(a->value_axis);
  irc_axes own = irc_kernel_node(kernel, a->key)->axes | irc_kernel_node(kernel, a->value)->axes;
  own |= a->offset == IRC_NO_NODE ? 0 : irc_kernel_node(kernel, a->offset)->axes;
  irc_attention_sizes sizes = {batch & own,
                               batch & ~own,
                               .queries = kernel->axes[a->query_axis].extent,
                               .keys = kernel->axes[a->key_axis].extent,
                               .depth = kernel->axes[a->depth_axis].extent,
                               .width = kernel->axes[a->value_axis].extent};
  sizes.heads = irc_kernel_points(kernel, sizes.head_axes);
  sizes.group = irc_kernel_points(kernel, sizes.group_axes);
  sizes.rows = sizes.queries * sizes.group;
  int64_t reach = a->causal ? a->window : 2 * a->window;
  sizes.most_seen = a->window ? irc_min(sizes.keys, sizes.queries + reach - 1) : sizes.keys;
  sizes.usually_seen = a->offset == IRC_NO_NODE
                           ? sizes.most_seen
                           : irc_min(sizes.most_seen, (sizes.keys + sizes.queries) / 2);
  irc_axes query = irc_axis_bit(a->query_axis);
  sizes.run.heads = irc_kernel_size(kernel, sizes.head_axes);
  sizes.run.group = irc_kernel_size(kernel, sizes.group_axes);
  sizes.run.queries = irc_kernel_size(kernel, query);
  sizes.run.rows = irc_kernel_size(kernel, sizes.group_axes | query);
  sizes.run.keys = irc_axis_size(kernel, a->key_axis);
  return sizes;
}

irc_point irc_attention_row(irc_point head, const irc_attention_sizes *sizes, irc_reg row) {
  head.at[head.kernel->attention.query_axis] =
      sizes->queries > 1 ? irc_loop_quotient(head.b, row, sizes->run.group)
                         : irc_loop_int(head.b, 0);
  irc_point_unflatten(&head, sizes->group_axes, irc_loop_remainder(head.b, row, sizes->run.group));
  return head;
}

irc_reg irc_attention_start(const irc_point *head) {
  int offset = head->kernel->attention.offset;
  return offset == IRC_NO_NODE ? irc_loop_int(head->b, 0) : irc_body_value(head, offset, NULL, 0);
}

irc_keys irc_attention_keys(const irc_point *head, irc_reg start, irc_reg first, irc_reg last) {
  irc_loops *b = head->b;
  const irc_attention *a = &head->kernel->attention;
  int64_t count = irc_axis_size(head->kernel, a->key_axis);
  irc_keys keys = {irc_loop_int(b, 0), irc_loop_int(b, count)};
  if (a->causal || a->window) {
    irc_reg end = irc_loop_plus(b, irc_loop_add(b, start, last), a->causal ? 1 : a->window);
    keys.end = irc_loop_binary_int(b, IRC_LOOP_MIN, end, count);
  }
  if (a->offset != IRC_NO_NODE) {
    irc_reg used = irc_loop_plus(b, start, irc_axis_size(head->kernel, a->query_axis));
    keys.end = irc_loop_binary(b, IRC_LOOP_MIN, keys.end, used);
  }
  if (a->window) {
    irc_reg begin = irc_loop_plus(b, irc_loop_add(b, start, first), 1 - a->window);
    keys.begin =
        irc_loop_binary(b, IRC_LOOP_MIN, irc_loop_binary_int(b, IRC_LOOP_MAX, begin, 0), keys.end);
  }
  return keys;
}

irc_keys irc_attention_part(irc_loops *b, irc_keys keys, irc_reg part, int64_t parts,
                            int64_t granule) {
  if (parts == 1) {
    return keys;
  }
  irc_reg count = irc_loop_scaled(b, keys.end, keys.begin, -1);
  irc_reg granules =
      irc_loop_quotient(b, irc_loop_plus(b, count, (parts * granule) - 1), parts * granule);
  irc_reg each = irc_loop_times(b, granules, granule);
  irc_reg begin = irc_loop_add(b, keys.begin, irc_loop_binary(b, IRC_LOOP_MUL, part, each));
  irc_reg end = irc_loop_binary(b, IRC_LOOP_MIN, irc_loop_add(b, begin, each), keys.end);
  return (irc_keys){begin, irc_loop_binary(b, IRC_LOOP_MAX, begin, end)};
}

// The lanes compare in 32 bits, as the scores' own do, whatever the type of an index.
static irc_reg lane_of(irc_loops *b, irc_reg key, irc_reg first, int lanes) {
  irc_reg lane = irc_loop_scaled(b, key, first, -1);
  if (b->index_type != IRC_I32) {
    lane =
        irc_loop_binary_int(b, IRC_LOOP_MAX, irc_loop_binary_int(b, IRC_LOOP_MIN, lane, lanes), 0);
  }
  return irc_loop_convert(b, lane, IRC_I32);
}

irc_reg irc_attention_hide(irc_loops *b, irc_reg scores, irc_reg first, irc_keys seen) {
  int lanes = irc_loop_lanes(b, scores);
  irc_reg lane = lanes > 1 ? irc_loop_ramp(b, IRC_I32, lanes) : irc_loop_number(b, IRC_I32, 0);
  irc_reg inside = irc_loop_binary(b, IRC_LOOP_LT, lane, lane_of(b, seen.end, first, lanes));
  irc_scalar begin;
  if (!irc_loop_is_constant(b, seen.begin, &begin) || begin.i > 0) {
    inside = irc_loop_both(
        b, inside, irc_loop_binary(b, IRC_LOOP_LE, lane_of(b, seen.begin, first, lanes), lane));
  }
  return irc_loop_select(b, inside, scores, irc_loop_number(b, IRC_F32, -INFINITY));
}

irc_reg irc_attention_normalise(irc_loops *b, const irc_attention *a, irc_reg sums, irc_reg total) {
  irc_reg scale = irc_loop_binary(b, IRC_LOOP_DIV, irc_loop_number(b, IRC_F32, 1), total);
  irc_reg mean = irc_loop_binary(b, IRC_LOOP_MUL, sums, scale);
  irc_reg zero = irc_loop_number(b, IRC_F32, 0);
  return a->zero_masked_rows
             ? irc_loop_select(b, irc_loop_binary(b, IRC_LOOP_LT, zero, total), mean, zero)
             : mean;
}
