// Scans and scatters whose lines lie side by side. A task takes a run of neighbouring lines through
// each step together, so memory goes by in rows.
#include "targets/cpu/schedule/schedule.h"
#include "targets/cpu/schedule/walk.h"
#include "targets/loop/line.h"
#include "targets/loop/pointwise.h"

// Lines of a task. More: a scan's totals leave L1. Fewer: the rows are too short to prefetch.
enum { WIDEST_RUN = 2048, NARROWEST_RUN = 128 };

typedef struct {
  irc_loops *b;
  const irc_line *line;
  int along, across, lanes;
  irc_partition columns;
  irc_reg piece; // of those

  irc_reg running, totals; // a scan's, for each line: within the block, and before it
  irc_reg identity;
  irc_reg target; // a scatter's
} bundle;

static void each_vector(bundle *s, const irc_point *point,
                        void (*emit)(void *context, const irc_point *point)) {
  irc_walk_part(*point, &s->columns, s->piece, &(irc_visitor){emit, s, s->lanes, s->lanes});
}

static irc_reg place_in_run(const bundle *s, const irc_point *point) {
  irc_reg first = irc_part_columns(s->b, &s->columns, s->piece).begin;
  return irc_loop_scaled(s->b, point->at[s->across], first, -1);
}

static irc_reg recall(const bundle *s, const irc_point *point, irc_reg array) {
  return irc_loop_load(s->b, array, place_in_run(s, point), point->lanes, IRC_NO_REG);
}

static void keep(const bundle *s, const irc_point *point, irc_reg array, irc_reg value) {
  irc_loop_store(s->b, array, place_in_run(s, point), irc_loop_splat(s->b, value, point->lanes),
                 IRC_NO_REG);
}

static irc_reg combine(const bundle *s, irc_reg x, irc_reg y) {
  return irc_loop_combine(s->b, irc_op_combiner(s->line->op), x, y);
}

static void begin_scan(void *context, const irc_point *point) {
  const bundle *s = context;
  keep(s, point, s->totals, s->identity);
  keep(s, point, s->running, s->identity);
}

static void scan_step(void *context, const irc_point *point) {
  const bundle *s = context;
  irc_reg element = irc_body_value(point, s->line->input, NULL, 0);
  irc_reg next = combine(s, recall(s, point, s->running), element);
  keep(s, point, s->running, next);
  irc_line_store(point, point->at[s->along], combine(s, recall(s, point, s->totals), next));
}

static void end_block(void *context, const irc_point *point) {
  const bundle *s = context;
  irc_reg total = recall(s, point, s->totals);
  keep(s, point, s->totals, combine(s, total, recall(s, point, s->running)));
  keep(s, point, s->running, s->identity);
}

static void emit_scan(bundle *s, irc_point point) {
  irc_loops *b = s->b;
  irc_dtype dtype = irc_working_type(point.kernel->buffers.items[point.kernel->output].dtype);
  s->identity = irc_loop_constant(b, dtype, irc_op_identity(irc_op_combiner(s->line->op), dtype));
  s->running = irc_loop_array(b, IRC_LOOP_SCRATCH, dtype, s->columns.part_columns + s->lanes);
  s->totals = irc_loop_array(b, IRC_LOOP_SCRATCH, dtype, s->columns.part_columns + s->lanes);
  each_vector(s, &point, begin_scan);
  int64_t block = irc_line_scan_block(s->line);
  irc_reg extent = irc_loop_int(b, s->line->extent);
  irc_reg first = irc_loop_for(b, irc_loop_int(b, 0), extent, block);
  irc_reg end = irc_loop_binary(b, IRC_LOOP_MIN, irc_loop_plus(b, first, block), extent);
  point.at[s->along] = irc_loop_for(b, first, end, 1);
  each_vector(s, &point, scan_step);
  irc_loop_end(b);
  each_vector(s, &point, end_block);
  irc_loop_end(b);
}

static void update(void *context, const irc_point *point) {
  irc_line_update(point, ((const bundle *)context)->target);
}

static void emit_scatter(bundle *s, irc_point point) {
  point.at[s->along] = irc_loop_count(s->b, irc_axis_size(point.kernel, s->along));
  s->target = irc_line_begin_update(&point);
  each_vector(s, &point, update);
  irc_loop_end(s->b);
  irc_loop_end(s->b);
}

static bool lie_side_by_side(const irc_kernel *kernel, int across) {
  const irc_line *line = &kernel->line;
  irc_axes irregular = irc_index_sum(&kernel->indices, kernel->store).tangled;
  irregular |= line->op == IRC_OP_SCATTER ? irc_kernel_node(kernel, line->position)->axes : 0;
  return across >= 0 && line->op != IRC_OP_ARG_SORT && !(irregular & irc_axis_bit(across)) &&
         irc_index_stride(&kernel->indices, kernel->store, across) == 1;
}

bool irc_cpu_lines_across(const irc_cpu_context *c, const irc_kernel *kernel) {
  irc_axes parallel = irc_kernel_axes(kernel, false);
  bundle s = {.line = &kernel->line,
              .along = irc_last_axis(irc_kernel_axes(kernel, true)),
              .across = irc_last_axis(parallel)};
  if (c->options->schedule == IRC_SCHEDULE_PLAIN || !lie_side_by_side(kernel, s.across)) {
    return false;
  }
  irc_dtype dtype = irc_working_type(kernel->buffers.items[kernel->output].dtype);
  s.lanes = c->machine->vector_bytes / (int)irc_max(irc_dtype_size(dtype), 4);
  irc_axes outer = parallel & ~irc_axis_bit(s.across);
  irc_axes all = parallel | irc_axis_bit(s.along);
  double cycles = (double)irc_kernel_points(kernel, all) / s.lanes *
                  (6 + irc_kernel_cost(kernel, s.line->input));
  int64_t width = kernel->axes[s.across].extent;
  int64_t pieces = irc_ceil_div(irc_cpu_threads(c, cycles), irc_kernel_points(kernel, outer));
  pieces = irc_max(irc_min(pieces, width / NARROWEST_RUN), irc_ceil_div(width, WIDEST_RUN));
  s.columns = irc_partition_in_runs(kernel, irc_axis_bit(s.across), s.across,
                                    irc_round_up(irc_ceil_div(width, pieces), IRC_ALIGNMENT));
  irc_sizes *sizes = kernel->indices.sizes;
  int64_t units = irc_size_mul(sizes, irc_kernel_size(kernel, outer), s.columns.count);
  int64_t tasks = irc_size_min(sizes, units, irc_cpu_run_tasks(c, kernel, all, cycles));

  irc_loops *b = s.b = irc_loops_for(kernel, IRC_I64);
  irc_point point = irc_point_new(b, kernel);
  irc_range share = irc_even_share(b, irc_loop_id_of(b, IRC_ID_GROUP_X), tasks, units);
  irc_reg unit = irc_loop_for(b, share.begin, share.end, 1);
  irc_point_unflatten(&point, outer, irc_loop_quotient(b, unit, s.columns.count));
  s.piece = irc_loop_remainder(b, unit, s.columns.count);
  (s.line->op == IRC_OP_SCATTER ? emit_scatter : emit_scan)(&s, point);
  irc_loop_end(b);
  irc_cpu_launch(c, kernel, b, (irc_launch_shape){{tasks}}, "across lines, %d lanes", s.lanes);
  return true;
}
