// Scans, sorts and scatters: work that one thread does in order, along one line of a tensor.
#include "targets/loop/line.h"

#include "targets/loop/pointwise.h"

typedef struct {
  irc_point point;
  irc_loops *b;
  const irc_line *line;
  int axis;
  irc_reg output, start;
} walker;

static irc_reg read_at(walker *w, int node, irc_reg position) {
  w->point.at[w->axis] = position;
  return irc_body_value(&w->point, node, NULL, 0);
}

static irc_reg load_result(const walker *w, irc_reg position) {
  irc_reg offset = irc_loop_scaled(w->b, w->start, position, w->line->stride);
  irc_reg value = irc_loop_load(w->b, w->output, offset, w->point.lanes, w->point.mask);
  return irc_loop_convert(w->b, value, irc_working_type(irc_loop_dtype(w->b, value)));
}

static void store_result(const walker *w, irc_reg position, irc_reg value) {
  irc_reg offset = irc_loop_scaled(w->b, w->start, position, w->line->stride);
  value = irc_loop_convert(w->b, value, irc_loop_dtype(w->b, w->output));
  irc_loop_store(w->b, w->output, offset, value, w->point.mask);
}

static void emit_scan(walker *w) {
  irc_loops *b = w->b;
  irc_op combiner = irc_op_combiner(w->line->op);
  irc_dtype dtype = irc_working_type(irc_loop_dtype(b, w->output));
  irc_reg identity = irc_loop_constant(b, dtype, irc_op_identity(combiner, dtype));
  int64_t extent = w->line->extent;
  int64_t block = irc_line_scan_block(w->line);
  irc_reg total = irc_loop_variable(b, identity);
  irc_reg zero = irc_loop_int(b, 0);
  irc_reg first = irc_loop_for(b, zero, irc_loop_int(b, extent), block);
  irc_reg running = irc_loop_variable(b, identity);
  irc_reg end = irc_loop_binary_int(b, IRC_LOOP_MIN, irc_loop_plus(b, first, block), extent);
  irc_reg i = irc_loop_for(b, first, end, 1);
  irc_reg element = read_at(w, w->line->input, i);
  irc_reg next = irc_loop_combine(b, combiner, irc_loop_get(b, running), element);
  irc_loop_set(b, running, next);
  store_result(w, i, irc_loop_combine(b, combiner, irc_loop_get(b, total), next));
  irc_loop_end(b);
  irc_reg before = irc_loop_get(b, total);
  irc_loop_set(b, total, irc_loop_combine(b, combiner, before, irc_loop_get(b, running)));
  irc_loop_end(b);
}

irc_reg irc_line_target(const irc_point *point, irc_reg *inside) {
  irc_loops *b = point->b;
  const irc_line *line = &point->kernel->line;
  irc_reg target = irc_body_value(point, line->position, NULL, 0);
  bool is_signed = irc_is_signed(irc_loop_dtype(b, target));
  bool wide = irc_dtype_size(irc_loop_dtype(b, target)) == 8 || b->index_type == IRC_I64;
  if (is_signed) {
    target = irc_loop_convert(b, target, wide ? IRC_I64 : IRC_I32);
    irc_reg wrapped = irc_loop_binary_int(b, IRC_LOOP_ADD, target, line->extent);
    target = irc_loop_select(b, irc_loop_below(b, target, 0), wrapped, target);
  }
  target = irc_loop_convert(b, target, wide ? IRC_U64 : IRC_U32);
  *inside = irc_loop_both(b, *inside, irc_loop_below(b, target, line->extent));
  return irc_loop_convert(b, target, b->index_type);
}

irc_reg irc_line_begin_update(const irc_point *point) {
  irc_reg inside = IRC_NO_REG;
  irc_reg target = irc_line_target(point, &inside);
  irc_loop_if(point->b, inside);
  return target;
}

static void update(walker *w, irc_reg target) {
  irc_reg value = irc_body_value(&w->point, w->line->input, NULL, 0);
  if (w->line->combiner != IRC_OP_COPY) {
    value = irc_loop_combine(w->b, w->line->combiner, load_result(w, target), value);
  }
  store_result(w, target, value);
}

static void emit_scatter(walker *w, int64_t first, int64_t end) {
  irc_loops *b = w->b;
  irc_reg begin = irc_loop_int(b, first);
  w->point.at[w->axis] = irc_loop_for(b, begin, irc_loop_int(b, end), 1);
  update(w, irc_line_begin_update(&w->point));
  irc_loop_end(b);
  irc_loop_end(b);
}

static irc_reg sorts_below(irc_loops *b, irc_reg x, irc_reg y) {
  irc_reg less = irc_loop_binary(b, IRC_LOOP_LT, x, y);
  if (!irc_is_float(irc_loop_dtype(b, x))) {
    return less;
  }
  irc_reg x_is_number = irc_loop_binary(b, IRC_LOOP_EQ, x, x);
  irc_reg y_is_nan = irc_loop_binary(b, IRC_LOOP_NE, y, y);
  return irc_loop_binary(b, IRC_LOOP_OR, less, irc_loop_both(b, x_is_number, y_is_nan));
}

// Whether element i comes before element j. Ties go by position, which makes the sort stable.
static irc_reg precedes(walker *w, irc_reg i, irc_reg j) {
  irc_loops *b = w->b;
  irc_reg x = read_at(w, w->line->input, w->line->descending ? j : i);
  irc_reg y = read_at(w, w->line->input, w->line->descending ? i : j);
  irc_reg no_later = irc_loop_unary(b, IRC_LOOP_NOT, sorts_below(b, y, x));
  irc_reg earlier = irc_loop_both(b, no_later, irc_loop_binary(b, IRC_LOOP_LT, i, j));
  return irc_loop_binary(b, IRC_LOOP_OR, sorts_below(b, x, y), earlier);
}

static irc_reg heap_at(const walker *w, irc_reg slot) {
  return irc_loop_convert(w->b, load_result(w, slot), w->b->index_type);
}

// Puts `item` in the heap of `size` slots, at `slot` or below.
static void sift_down(walker *w, irc_reg item, irc_reg slot, irc_reg size) {
  irc_loops *b = w->b;
  irc_reg hole = irc_loop_variable(b, slot);
  irc_loop_count(b, 64);
  irc_reg parent = irc_loop_get(b, hole);
  irc_reg left = irc_loop_plus(b, irc_loop_times(b, parent, 2), 1);
  irc_loop_break_if(b, irc_loop_binary(b, IRC_LOOP_LE, size, left));
  irc_reg last = irc_loop_plus(b, size, -1);
  irc_reg right = irc_loop_binary(b, IRC_LOOP_MIN, irc_loop_plus(b, left, 1), last);
  irc_reg left_item = heap_at(w, left);
  irc_reg right_item = heap_at(w, right);
  irc_reg take_right = precedes(w, left_item, right_item);
  irc_reg child = irc_loop_select(b, take_right, right_item, left_item);
  irc_loop_break_if(b, precedes(w, child, item));
  store_result(w, parent, child);
  irc_loop_set(b, hole, irc_loop_select(b, take_right, right, left));
  irc_loop_end(b);
  store_result(w, irc_loop_get(b, hole), item);
}

// A heap sort of the positions, in the result itself.
static void emit_sort(walker *w) {
  irc_loops *b = w->b;
  int64_t extent = w->line->extent;
  irc_reg i = irc_loop_count(b, extent);
  store_result(w, i, i);
  irc_loop_end(b);
  if (extent == 1) {
    return;
  }
  int64_t half = irc_size_div(b->sizes, extent, 2);
  irc_reg step = irc_loop_count(b, half);
  irc_reg slot = irc_loop_scaled(b, irc_loop_int(b, irc_loop_less(b, half, 1)), step, -1);
  irc_reg item = heap_at(w, slot);
  sift_down(w, item, slot, irc_loop_int(b, extent));
  irc_loop_end(b);

  step = irc_loop_count(b, irc_loop_less(b, extent, 1));
  irc_reg size = irc_loop_scaled(b, irc_loop_int(b, irc_loop_less(b, extent, 1)), step, -1);
  irc_reg top = irc_loop_int(b, 0);
  item = heap_at(w, size);
  store_result(w, size, heap_at(w, top));
  sift_down(w, item, top, size);
  irc_loop_end(b);
}

static walker begin_walk(const irc_point *point) {
  const irc_kernel *kernel = point->kernel;
  return (walker){*point, point->b, &kernel->line, irc_last_axis(irc_kernel_axes(kernel, true))};
}

static walker begin_writing(const irc_point *point) {
  walker w = begin_walk(point);
  w.output = irc_body_buffer(point, point->kernel->output);
  w.start = irc_body_index(point, point->kernel->store);
  return w;
}

irc_reg irc_line_precedes(const irc_point *point, irc_reg i, irc_reg j) {
  walker w = begin_walk(point);
  return precedes(&w, i, j);
}

void irc_line_update(const irc_point *point, irc_reg target) {
  walker w = begin_writing(point);
  update(&w, target);
}

void irc_line_store(const irc_point *point, irc_reg position, irc_reg value) {
  walker w = begin_writing(point);
  store_result(&w, position, value);
}

void irc_emit_scatter(const irc_point *point, int64_t first, int64_t end) {
  walker w = begin_writing(point);
  emit_scatter(&w, first, end);
}

void irc_emit_line(const irc_point *point) {
  const irc_kernel *kernel = point->kernel;
  walker w = begin_writing(point);
  if (kernel->line.op == IRC_OP_SCATTER) {
    emit_scatter(&w, 0, irc_axis_size(kernel, w.axis));
  } else if (kernel->line.op == IRC_OP_ARG_SORT) {
    emit_sort(&w);
  } else {
    emit_scan(&w);
  }
}
