// Dividing a set of axes into parts, and looping over a part with vectors.
#include "targets/cpu/schedule/walk.h"

#include "targets/cpu/schedule/tuning.h"

static irc_partition begin_partition(const irc_kernel *kernel, irc_axes axes, int inner) {
  irc_partition p = {inner < 0 ? axes : axes & ~irc_axis_bit(inner), inner};
  p.rows = irc_kernel_size(kernel, p.outer);
  p.columns = inner < 0 ? 1 : irc_axis_size(kernel, inner);
  return p;
}

static irc_partition end_partition(irc_sizes *s, irc_partition p) {
  bool whole = irc_size_at_most(s, p.columns, p.part_columns);
  p.column_parts = whole ? 1 : irc_size_ceil_div(s, p.columns, p.part_columns);
  p.count = irc_size_mul(s, p.row_parts, p.column_parts);
  return p;
}

irc_partition irc_partition_axes(const irc_kernel *kernel, irc_axes axes, int inner, int64_t parts,
                                 int64_t granule) {
  irc_sizes *s = kernel->indices.sizes;
  irc_partition p = begin_partition(kernel, axes, inner);
  p.row_parts = parts == 1 ? 1 : irc_size_min(s, p.rows, parts);
  bool stays_whole = irc_size_at_most(s, parts, p.rows) || parts == 1 ||
                     (irc_varies(p.rows) && irc_size_bound(p.columns) <= IRC_CPU_LONGEST_WHOLE_ROW);
  int64_t share = stays_whole
                      ? irc_size_bound(p.columns)
                      : irc_size_ceil_div(s, p.columns, irc_size_ceil_div(s, parts, p.rows));
  p.part_columns = irc_size_round_up(s, share, granule);
  return end_partition(s, p);
}

irc_partition irc_partition_in_runs(const irc_kernel *kernel, irc_axes axes, int inner,
                                    int64_t most) {
  irc_partition p = begin_partition(kernel, axes, inner);
  p.row_parts = p.rows;
  p.part_columns = irc_min(irc_size_bound(p.columns), most);
  return end_partition(kernel->indices.sizes, p);
}

irc_range irc_even_share(irc_loops *b, irc_reg part, int64_t parts, int64_t count) {
  if (parts == 1) {
    return (irc_range){irc_loop_int(b, 0), irc_loop_int(b, count)};
  }
  irc_reg ends[2];
  for (int i = 0; i < 2; i++) {
    irc_reg before = irc_loop_plus(b, part, i);
    if (irc_varies(parts) || irc_varies(count)) {
      ends[i] =
          parts == count ? before : irc_loop_quotient(b, irc_loop_times(b, before, count), parts);
      continue;
    }
    irc_reg spare = irc_loop_quotient(b, irc_loop_times(b, before, count % parts), parts);
    ends[i] = irc_loop_scaled(b, spare, before, count / parts);
  }
  return (irc_range){ends[0], ends[1]};
}

irc_range irc_part_rows(irc_loops *b, const irc_partition *p, irc_reg part) {
  return irc_even_share(b, irc_loop_quotient(b, part, p->column_parts), p->row_parts, p->rows);
}

irc_range irc_part_columns(irc_loops *b, const irc_partition *p, irc_reg part) {
  irc_reg begin = irc_loop_times(b, irc_loop_remainder(b, part, p->column_parts), p->part_columns);
  irc_reg end = irc_loop_plus(b, begin, p->part_columns);
  return (irc_range){begin, irc_loop_binary_int(b, IRC_LOOP_MIN, end, p->columns)};
}

irc_reg irc_first_lanes(irc_loops *b, irc_reg count, int lanes) {
  irc_scalar known;
  if (irc_loop_is_constant(b, count, &known) && known.i >= lanes) {
    return IRC_NO_REG;
  }
  count = irc_loop_convert(b, irc_loop_binary_int(b, IRC_LOOP_MIN, count, lanes), IRC_I32);
  return irc_loop_binary(b, IRC_LOOP_LT, irc_loop_ramp(b, IRC_I32, lanes), count);
}

irc_point irc_point_along(irc_point point, int axis, irc_reg at, int lanes) {
  irc_loops *b = point.b;
  int64_t extent = irc_axis_size(point.kernel, axis);
  point.at[axis] = at;
  point.vector_axis = axis;
  point.lanes = lanes;
  point.mask = !irc_varies(extent) && extent % lanes == 0
                   ? IRC_NO_REG
                   : irc_first_lanes(b, irc_loop_scaled(b, irc_loop_int(b, extent), at, -1), lanes);
  return point;
}

static void visit_tail(irc_point point, const irc_partition *p, int64_t at,
                       const irc_visitor *visitor) {
  for (int lanes = visitor->widest; at < p->columns; at += lanes) {
    while (lanes > visitor->narrowest && lanes > p->columns - at) {
      lanes /= 2;
    }
    // A narrower vector that is full costs less than a mask.
    while (lanes / 2 >= p->columns - at) {
      lanes /= 2;
    }
    irc_point piece = irc_point_along(point, p->inner, irc_loop_int(point.b, at), lanes);
    visitor->emit(visitor->context, &piece);
  }
}

static void walk_row(irc_point point, const irc_partition *p, irc_reg part,
                     const irc_visitor *visitor) {
  irc_loops *b = point.b;
  irc_range columns = irc_part_columns(b, p, part);
  int64_t whole =
      irc_size_mul(b->sizes, irc_size_div(b->sizes, p->columns, visitor->widest), visitor->widest);
  if (whole > 0) {
    irc_point full = point;
    irc_reg end = irc_loop_binary_int(b, IRC_LOOP_MIN, columns.end, whole);
    full.at[p->inner] = irc_loop_for(b, columns.begin, end, visitor->widest);
    if (visitor->widest > 1) {
      full.vector_axis = p->inner;
      full.lanes = visitor->widest;
    }
    visitor->emit(visitor->context, &full);
    irc_loop_end(b);
  }
  if (irc_varies(p->columns) && whole != p->columns) {
    irc_reg begin = irc_loop_binary_int(b, IRC_LOOP_MAX, columns.begin, whole);
    irc_reg at = irc_loop_for(b, begin, columns.end, visitor->narrowest);
    irc_point piece = irc_point_along(point, p->inner, at, visitor->narrowest);
    visitor->emit(visitor->context, &piece);
    irc_loop_end(b);
  } else if (whole < p->columns && p->column_parts == 1) {
    visit_tail(point, p, whole, visitor);
  } else if (whole < p->columns) {
    irc_loop_if(b, irc_loop_binary_int(b, IRC_LOOP_EQ, columns.end, p->columns));
    visit_tail(point, p, whole, visitor);
    irc_loop_end(b);
  }
}

void irc_walk_part(irc_point point, const irc_partition *p, irc_reg part,
                   const irc_visitor *visitor) {
  if (p->inner < 0) {
    visitor->emit(visitor->context, &point);
    return;
  }
  irc_range rows = irc_part_rows(point.b, p, part);
  irc_point_unflatten(&point, p->outer, irc_loop_for(point.b, rows.begin, rows.end, 1));
  walk_row(point, p, part, visitor);
  irc_loop_end(point.b);
}

int64_t irc_read_stride(const irc_kernel *kernel, int node, int axis) {
  int load = irc_kernel_largest_load(kernel, node);
  if (load == IRC_NO_NODE) {
    return 0;
  }
  irc_index index = irc_kernel_node(kernel, load)->index;
  if (irc_index_sum(&kernel->indices, index).tangled & irc_axis_bit(axis)) {
    return INT64_MAX;
  }
  return irc_index_stride(&kernel->indices, index, axis);
}
