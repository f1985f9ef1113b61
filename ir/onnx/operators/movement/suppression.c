// NonMaxSuppression, as a loop whose every round is parallel. A round takes the best boxes that are
// still open. One that overlaps no better one among them is sure to be kept, and closes all that it
// overlaps. That keeps the same boxes as taking them one by one.
#include "ir/onnx/node/outline.h"
#include "ir/onnx/operators/movement/selecting.h"

enum { BOXES, SCORES, MOST_KEPT, MOST_OVERLAP, LEAST_SCORE };

// Too few, and each round's launches and scans cost more than its comparisons. Too many, and most
// of those are wasted on boxes that a better one closes.
enum { BOXES_A_ROUND = 128 };

// The scores from which floors are taken, and how many times more boxes pass each than the last.
enum { SAMPLED_SCORES = 128, WIDENING = 4 };

// Each is [image, class, box].
typedef struct {
  irc_value low[2], high[2];
} boxes;

static irc_value scalar_input(irc_onnx_node *n, int position, irc_dtype dtype) {
  return has_input(n, position) ? cast(n, irc_reshape(n->b, input(n, position), NULL, 0), dtype)
                                : irc_number(n->b, dtype, 0);
}

static boxes take(irc_onnx_node *n, boxes all, irc_value places) {
  for (int axis = 0; axis < 2; axis++) {
    all.low[axis] = gather_elements(n, all.low[axis], places, 2);
    all.high[axis] = gather_elements(n, all.high[axis], places, 2);
  }
  return all;
}

// Those of the given boxes that `order` names.
static boxes read_boxes(irc_onnx_node *n, irc_value given, irc_value scores, irc_value order) {
  bool centred = irc_onnx_int(n, "center_point_box", 0) != 0;
  irc_value numbers[4];
  for (int i = 0; i < IRC_COUNT(numbers); i++) {
    irc_value column = broadcast_like(n, unsqueeze(n, pick(n, given, 2, i), 1), scores);
    numbers[i] = gather_elements(n, column, order, 2);
  }
  boxes all;
  for (int axis = 0; axis < 2; axis++) {
    irc_value a = numbers[axis];
    irc_value b = numbers[2 + axis];
    b = centred ? times(n, b, 0.5) : b;
    all.low[axis] = binary(n, centred ? IRC_OP_SUB : IRC_OP_MIN, a, b);
    all.high[axis] = binary(n, centred ? IRC_OP_ADD : IRC_OP_MAX, a, b);
  }
  return all;
}

static irc_value area_of(irc_onnx_node *n, boxes b) {
  irc_value height = subtract(n, b.high[0], b.low[0]);
  return multiply(n, height, subtract(n, b.high[1], b.low[1]));
}

// [image, class, one of `better`, one of `others`]. A box of no area overlaps nothing.
static irc_value overlaps(irc_onnx_node *n, boxes better, boxes others) {
  irc_value sides[2];
  for (int axis = 0; axis < 2; axis++) {
    irc_value ends[2];
    for (int i = 0; i < 2; i++) {
      irc_value own = unsqueeze(n, (i == 0 ? better.low : better.high)[axis], 3);
      irc_value other = unsqueeze(n, (i == 0 ? others.low : others.high)[axis], 2);
      // Not `min` and `max`, whose care for NaN would double the work.
      ends[i] = where(n, binary(n, i == 0 ? IRC_OP_GREATER : IRC_OP_LESS, own, other), own, other);
    }
    irc_value side = subtract(n, ends[1], ends[0]);
    sides[axis] = masked(n, with_number(n, IRC_OP_GREATER, side, 0), side, 0);
  }
  irc_value shared = multiply(n, sides[0], sides[1]);
  irc_value total = unsqueeze(n, area_of(n, better), 3);
  total = add(n, total, unsqueeze(n, area_of(n, others), 2));
  irc_value ratio = divide(n, shared, subtract(n, total, shared));
  return binary(n, IRC_OP_GREATER, ratio, scalar_input(n, MOST_OVERLAP, IRC_F32));
}

static irc_value both(irc_onnx_node *n, irc_value a, irc_value b) {
  return binary(n, IRC_OP_AND, a, b);
}

static irc_value in_none(irc_onnx_node *n, irc_value pairs) {
  return with_number(n, IRC_OP_EQUAL, sum_over(n, cast(n, pairs, IRC_I32), 2), 0);
}

static irc_value in_any(irc_onnx_node *n, irc_value mask) {
  irc_value count =
      irc_reduce(n->b, IRC_OP_REDUCE_SUM, cast(n, mask, IRC_I32), IRC_INTS(0, 1, 2), false);
  return with_number(n, IRC_OP_GREATER, count, 0);
}

static irc_value count_in_rows(irc_onnx_node *n, irc_value mask) {
  return irc_reduce(n->b, IRC_OP_REDUCE_SUM, cast(n, mask, IRC_I32), IRC_INTS(2), true);
}

// Whether so few are kept up to each box that `test` holds of their number and the limit.
static irc_value within(irc_onnx_node *n, irc_value kept, irc_op test, irc_value limit) {
  return binary(n, test, on_axis(n, IRC_OP_CUMSUM, cast(n, kept, IRC_I32), 2), limit);
}

// The boxes are in order, best first. `limit` is an i32, or IRC_NO_VALUE.
static irc_value find_kept(irc_onnx_node *n, boxes all, irc_value candidates, irc_value limit) {
  int64_t count = irc_size_bound(size_of(n, candidates, 2));
  irc_value none = broadcast_like(n, irc_number(n->b, IRC_BOOL, 0), candidates);
  irc_value any = in_any(n, candidates);
  irc_value rounds = irc_size_value(n->b, count);
  irc_onnx_loop loop = irc_onnx_begin_loop(n, 3);
  irc_value goes_on = irc_onnx_carry(n, &loop, any, "goes_on");
  irc_value open = irc_onnx_carry(n, &loop, candidates, "open");
  irc_value kept = irc_onnx_carry(n, &loop, none, "kept");

  int64_t width = irc_min(count, BOXES_A_ROUND);
  irc_value places = irc_onnx_first_places(n, open, width);
  irc_value ranks = irc_onnx_positions(n, IRC_I32, width, 2, 3);
  boxes best = take(n, all, places);
  irc_value is_better = binary(n, IRC_OP_LESS, unsqueeze(n, ranks, 3), unsqueeze(n, ranks, 2));
  irc_value is_clear = in_none(n, both(n, overlaps(n, best, best), is_better));
  irc_value is_sure = both(n, is_clear, binary(n, IRC_OP_LESS, ranks, count_in_rows(n, open)));
  best.high[0] = masked(n, is_sure, best.high[0], -INFINITY);
  irc_value now_kept = scatter(n, kept, masked(n, is_sure, places, INT32_MAX), is_sure, 2, "none");
  irc_value still_open = both(n, open, unary(n, IRC_OP_NOT, now_kept));
  still_open = both(n, still_open, in_none(n, overlaps(n, best, all)));
  if (limit != IRC_NO_VALUE) {
    still_open = both(n, still_open, within(n, now_kept, IRC_OP_LESS, limit));
  }

  irc_onnx_pass_on(n, &loop, goes_on, in_any(n, still_open));
  irc_onnx_pass_on(n, &loop, open, still_open);
  irc_onnx_pass_on(n, &loop, kept, now_kept);
  irc_onnx_end_loop(n, &loop, rounds, goes_on);
  kept = irc_onnx_final(&loop, kept);
  return limit != IRC_NO_VALUE ? both(n, kept, within(n, kept, IRC_OP_LESS_EQUAL, limit)) : kept;
}

static irc_value best_first(irc_onnx_node *n, irc_value scores) {
  return irc_emit(n->b, IRC_OP_ARG_SORT, IRC_OPERANDS(scores),
                  IRC_ATTRS(irc_int_attr("descending", true)));
}

// Some boxes of each row, best first, and those of them that are kept.
typedef struct {
  irc_value order, kept;
} verdict;

// Leaves out the boxes that do not pass before it sorts, but for those that fill up a row.
static irc_value order_candidates(irc_onnx_node *n, irc_value scores, irc_value passes,
                                  irc_value *is_candidate) {
  if (passes == IRC_NO_VALUE) {
    *is_candidate = broadcast_like(n, irc_number(n->b, IRC_BOOL, 1), scores);
    return best_first(n, scores);
  }
  irc_value counts = count_in_rows(n, passes);
  irc_value longest = irc_reduce(n->b, IRC_OP_REDUCE_MAX, counts, IRC_INTS(0, 1, 2), false);
  int64_t width =
      irc_onnx_new_extent(n, with_number(n, IRC_OP_MAX, longest, 0), size_of(n, scores, 2), -1);
  irc_value places = irc_onnx_first_places(n, passes, width);
  *is_candidate = binary(n, IRC_OP_LESS, irc_onnx_positions(n, IRC_I32, width, 2, 3), counts);
  irc_value keys = masked(n, *is_candidate, gather_elements(n, scores, places, 2), -INFINITY);
  return gather_elements(n, places, best_first(n, keys), 2);
}

// `passes` may be IRC_NO_VALUE, for all.
static verdict suppress(irc_onnx_node *n, irc_value given, irc_value scores, irc_value passes,
                        irc_value limit) {
  irc_value candidates = IRC_NO_VALUE;
  irc_value order = order_candidates(n, scores, passes, &candidates);
  if (irc_type_count(type_of(n, order)) == 0) {
    return (verdict){order, candidates};
  }
  return (verdict){order, find_kept(n, read_boxes(n, given, scores, order), candidates, limit)};
}

// The place in a sorted sample of the score that lets about 2.5 boxes pass for each that is wanted,
// or 0 if that leaves out too few to gain.
static int64_t first_floor(irc_onnx_node *n, irc_value scores, int64_t most) {
  int64_t count = size_of(n, scores, 2);
  if (irc_varies(count) || count < (int64_t)SAMPLED_SCORES * WIDENING) {
    return 0;
  }
  int64_t place = irc_ceil_div(most * 5, 2 * (count / SAMPLED_SCORES));
  return place * WIDENING < SAMPLED_SCORES ? place : 0;
}

// Whether a box is kept depends on better ones alone. So where few are wanted, only those above a
// floor are sorted and compared, and the floor is lowered until they give enough.
static verdict suppress_from_the_top(irc_onnx_node *n, irc_value given, irc_value scores,
                                     irc_value passes, irc_value limit, int64_t most) {
  int64_t step = size_of(n, scores, 2) / SAMPLED_SCORES;
  irc_value sample = irc_slice_axis(n->b, scores, 2, 0, step * SAMPLED_SCORES, step);
  irc_value floors = gather_elements(n, sample, best_first(n, sample), 2);
  irc_value yes = irc_number(n->b, IRC_BOOL, 1);
  passes = passes == IRC_NO_VALUE ? broadcast_like(n, yes, scores) : passes;
  irc_value shape = slice(n, scores, 2, 0, most);
  irc_value none = broadcast_like(n, irc_number(n->b, IRC_I32, -1), shape);
  irc_value first = irc_number(n->b, IRC_I32, (double)first_floor(n, scores, most));
  irc_value rounds = irc_size_value(n->b, SAMPLED_SCORES);
  irc_onnx_loop loop = irc_onnx_begin_loop(n, 3);
  irc_value goes_on = irc_onnx_carry(n, &loop, yes, "goes_on");
  irc_value place = irc_onnx_carry(n, &loop, first, "place");
  irc_value chosen = irc_onnx_carry(n, &loop, none, "chosen");

  irc_value floor = unsqueeze(n, irc_gather(n->b, floors, place, 2), 2);
  floor = masked(n, with_number(n, IRC_OP_LESS, place, SAMPLED_SCORES), floor, -INFINITY);
  irc_value is_low = binary(n, IRC_OP_LESS, scores, floor);
  verdict v = suppress(n, given, scores, both(n, passes, unary(n, IRC_OP_NOT, is_low)), limit);
  irc_value counts = count_in_rows(n, v.kept);
  irc_value boxes_kept = scatter(n, none, irc_onnx_ranks(n, v.kept), v.order, 2, "none");
  irc_value has_more = with_number(n, IRC_OP_GREATER, count_in_rows(n, both(n, passes, is_low)), 0);

  irc_onnx_pass_on(n, &loop, goes_on,
                   in_any(n, both(n, has_more, binary(n, IRC_OP_LESS, counts, limit))));
  irc_onnx_pass_on(n, &loop, place, times(n, place, WIDENING));
  irc_onnx_pass_on(n, &loop, chosen, boxes_kept);
  irc_onnx_end_loop(n, &loop, rounds, goes_on);
  chosen = irc_onnx_final(&loop, chosen);
  return (verdict){chosen, with_number(n, IRC_OP_GREATER_EQUAL, chosen, 0)};
}

irc_value irc_onnx_import_suppression(irc_onnx_node *n) {
  irc_value given = cast(n, irc_onnx_ranked_input(n, BOXES, 3, 3), IRC_F32);
  irc_value scores = cast(n, irc_onnx_ranked_input(n, SCORES, 3, 3), IRC_F32);
  given = irc_onnx_fit_axis(n, given, 2, 4);
  REQUIRE(n, size_of(n, given, 2) == 4, "a box should be 4 numbers, but the boxes are %s",
          type_text(n, given).text);
  irc_value limit = scalar_input(n, MOST_KEPT, IRC_I64);
  int64_t most = irc_onnx_find_size(n, limit, 0, IRC_ONNX_FREEZE_NOTHING);
  most = most == IRC_ONNX_COMPUTED ? INT32_MAX : irc_size_high(sizes_of(n), most);
  bool is_limited = most < irc_size_bound(size_of(n, scores, 2)) ||
                    !irc_onnx_is_fixed(n, limit, IRC_ONNX_FREEZE_NOTHING);
  most = irc_min(most, INT32_MAX);
  if (most <= 0 || irc_type_count(type_of(n, scores)) == 0) {
    return irc_broadcast(n->b, irc_number(n->b, IRC_I64, 0), IRC_INTS(0, 3));
  }
  limit = is_limited ? cast(n, clamp(n, limit, 0, (double)most), IRC_I32) : IRC_NO_VALUE;
  irc_value passes = has_input(n, LEAST_SCORE)
                         ? binary(n, IRC_OP_GREATER, scores, scalar_input(n, LEAST_SCORE, IRC_F32))
                         : IRC_NO_VALUE;
  verdict v = first_floor(n, scores, most) > 0
                  ? suppress_from_the_top(n, given, scores, passes, limit, most)
                  : suppress(n, given, scores, passes, limit);

  int64_t width = size_of(n, v.kept, 2);
  int64_t highest = irc_onnx_product(n, irc_onnx_span(n, v.kept, 0, 2), size_min(n, width, most));
  irc_value places = irc_onnx_find_non_zero(n, v.kept, highest, 0);
  irc_value rows = with_size(n, IRC_OP_DIV, places, size_max(n, width, 1));
  int64_t classes = size_max(n, size_of(n, v.kept, 1), 1);
  irc_value columns[3] = {with_size(n, IRC_OP_DIV, rows, classes)};
  columns[1] = with_size(n, IRC_OP_REM, rows, classes);
  columns[2] = cast(n, irc_gather(n->b, irc_onnx_along(n, v.order, 0, 1), places, 0), IRC_I64);
  return irc_onnx_stack(n, columns, 3, 1);
}
