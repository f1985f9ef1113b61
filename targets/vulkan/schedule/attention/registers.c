// Attention whose scores stay in cooperative matrices. Each subgroup has queries of its own.
//
// Vulkan does not say which elements of a matrix a thread holds, so threads cannot find a row's
// largest score among themselves. But any peak that is near enough serves as well. A row's peak
// rises, through shared memory, only when a score passes it by a margin, which is seldom.
#include "targets/loop/pointwise.h"
#include "targets/vulkan/schedule/attention/blocks.h"

#include <float.h>

// Rounding can double it at most, and f16 holds the weight exp(10).
enum { MARGIN = 5 };

typedef struct {
  irc_attender *t;
  irc_loops *b;
  irc_fragment sum, factor;
  irc_reg lane;
  irc_reg places;                          // a sum that has each element's row-major position
  irc_registers queries, keys, values;     // matrices, and then variables for what has been fetched
  irc_sums scores, results, peaks, totals; // variables; the last two have one matrix across
} holder;

static irc_reg *matrix_at(irc_sums *sums, int row, int column) {
  return &sums->values.items[(row * sums->columns) + column];
}

static irc_sums new_variables(const holder *h, irc_sums sums) {
  sums.values = irc_registers_variables(h->b, sums.values);
  return sums;
}

// One matrix across.
static irc_sums filled_variables(const holder *h, double value) {
  irc_sums sums =
      new_variables(h, irc_sums_zero(&h->t->mma, h->t->layout.query.lines, h->sum.columns));
  irc_reg e = irc_loop_for_elements(h->b, sums.values.items[0]);
  for (int r = 0; r < sums.rows; r++) {
    irc_loop_fragment_set(h->b, sums.values.items[r], e, irc_loop_number(h->b, IRC_F32, value));
  }
  irc_loop_end(h->b);
  return sums;
}

static irc_sums current(const holder *h, irc_sums variables) {
  variables.values = irc_registers_get(h->b, variables.values);
  return variables;
}

// The subgroup's matrices pass through its own rows of a panel.
static irc_reg own_offset(const holder *h, const irc_panel *panel, int row, irc_reg line,
                          int depth) {
  irc_reg first = irc_panel_offset(
      h->b, panel, irc_loop_add(h->b, irc_sums_row(&h->t->mma, row), line), irc_loop_int(h->b, 0));
  return irc_loop_plus(h->b, first, irc_panel_distance(panel, 0, depth));
}

static irc_reg load_matrix(const holder *h, irc_fragment fragment, int row) {
  const irc_attention_layout *l = &h->t->layout;
  const irc_panel *panel = fragment.use == IRC_FRAGMENT_SUM ? &l->factors : &l->weights;
  return irc_loop_fragment_load(h->b, fragment, panel->memory,
                                own_offset(h, panel, row, irc_loop_int(h->b, 0), 0),
                                irc_panel_pitch(panel), false);
}

// Stores a matrix in each row of `factors`, and opens a block in which a lane has each line.
static void begin_lines(const holder *h, irc_sums variables) {
  irc_sums sums = current(h, variables);
  irc_loop_sync(h->b);
  irc_mma_store(&h->t->mma, &sums, 0, &h->t->layout.factors);
  irc_loop_sync(h->b);
  irc_loop_if(h->b, irc_loop_below(h->b, h->lane, h->sum.rows));
}

static void end_lines(const holder *h) {
  irc_loop_end(h->b);
  irc_loop_sync(h->b);
}

static irc_reg load_four(const holder *h, int row, int column) {
  const irc_panel *panel = &h->t->layout.factors;
  return irc_panel_load(h->b, panel, own_offset(h, panel, row, h->lane, column));
}

static void store_four(const holder *h, int row, int column, irc_reg four) {
  const irc_panel *panel = &h->t->layout.factors;
  irc_panel_store(h->b, panel, own_offset(h, panel, row, h->lane, column),
                  irc_loop_splat(h->b, four, 4), IRC_NO_REG);
}

// Copies the lane's line to `weights`, as f16.
static void narrow_line(const holder *h, int row) {
  const irc_panel *panel = &h->t->layout.weights;
  for (int column = 0; column < h->sum.columns; column += 8) {
    irc_reg low = load_four(h, row, column);
    irc_panel_store(h->b, panel, own_offset(h, panel, row, h->lane, column),
                    irc_loop_pack_halves(h->b, low, load_four(h, row, column + 4)), IRC_NO_REG);
  }
}

// Returns whether a left factor's elements lie as a sum's do.
static irc_reg find_places(holder *h) {
  irc_loops *b = h->b;
  irc_loop_if(b, irc_loop_below(b, h->lane, h->sum.rows));
  for (int column = 0; column < h->sum.columns; column += 4) {
    irc_reg first = irc_loop_plus(b, irc_loop_times(b, h->lane, h->sum.columns), column);
    irc_reg places = irc_loop_add(b, first, irc_loop_ramp(b, b->index_type, 4));
    store_four(h, 0, column, irc_loop_convert(b, places, IRC_F32));
  }
  narrow_line(h, 0);
  end_lines(h);
  h->places = load_matrix(h, h->sum, 0);
  irc_reg others = load_matrix(h, h->factor, 0);
  irc_reg length = irc_loop_fragment_length(b, others);
  irc_reg differs = irc_loop_variable(
      b, irc_loop_binary(b, IRC_LOOP_NE, length, irc_loop_fragment_length(b, h->places)));
  irc_loop_if(b, irc_loop_unary(b, IRC_LOOP_NOT, irc_loop_get(b, differs)));
  irc_reg e = irc_loop_for_elements(b, others);
  irc_reg place = irc_loop_fragment_get(b, h->places, e);
  irc_reg moved = irc_loop_binary(b, IRC_LOOP_NE, place, irc_loop_fragment_get(b, others, e));
  irc_loop_set(b, differs, irc_loop_binary(b, IRC_LOOP_OR, irc_loop_get(b, differs), moved));
  irc_loop_end(b);
  irc_loop_end(b);
  return irc_loop_unary(b, IRC_LOOP_NOT, irc_loop_any(b, irc_loop_get(b, differs)));
}

typedef irc_reg score_step(const holder *h, irc_reg score, irc_reg query, irc_reg key);

static irc_reg scale_and_mask(const holder *h, irc_reg product, irc_reg query, irc_reg key) {
  const irc_attender *t = h->t;
  irc_point point = t->shader.point;
  point.at[t->a->query_axis] = irc_clamp_position(
      h->b, query, t->query.line_reach, irc_loop_less(h->b, t->sink.sizes.run.queries, 1), NULL);
  point.at[t->a->key_axis] = irc_clamp_position(
      h->b, key, t->key.line_reach, irc_loop_less(h->b, t->sink.sizes.run.keys, 1), NULL);
  irc_known known = {t->kernel->stages.items[0].accumulator, product};
  return irc_body_value(&point, t->a->score, &known, 1);
}

static irc_reg hide(const holder *h, irc_reg score, irc_reg query, irc_reg key) {
  return irc_attention_hide(h->b, score, key,
                            irc_attention_keys(&h->t->shader.point, h->t->start, query, query));
}

static void change_scores(holder *h, irc_reg first_key, score_step *step) {
  irc_loops *b = h->b;
  irc_reg e = irc_loop_for_elements(b, h->places);
  irc_reg line = irc_loop_convert(b, irc_loop_fragment_get(b, h->places, e), b->index_type);
  irc_reg key = irc_loop_add(b, first_key, irc_take_digit(b, &line, h->sum.columns));
  irc_reg query = irc_loop_add(b, h->t->first_query, line);
  for (int r = 0; r < h->scores.rows; r++) {
    for (int c = 0; c < h->scores.columns; c++) {
      irc_reg scores = *matrix_at(&h->scores, r, c);
      irc_reg score = irc_loop_fragment_get(b, scores, e);
      irc_reg row = irc_loop_add(b, query, irc_sums_row(&h->t->mma, r));
      irc_loop_fragment_set(
          b, scores, e, step(h, score, row, irc_loop_plus(b, key, (int64_t)c * h->sum.columns)));
    }
  }
  irc_loop_end(b);
}

// Whether the block has keys that some query does not see; IRC_NO_REG if none can.
static irc_reg is_at_edge(const holder *h, irc_reg first_key) {
  irc_loops *b = h->b;
  const irc_attender *t = h->t;
  int block = t->layout.key.lines;
  if (!irc_attention_is_positional(t->a) &&
      irc_kernel_divides(t->kernel, irc_axis_bit(t->a->key_axis), block)) {
    return IRC_NO_REG;
  }
  const irc_point *head = &t->shader.point;
  irc_reg last = irc_loop_plus(b, t->first_query, t->layout.query.lines - 1);
  irc_reg begin = irc_attention_keys(head, t->start, last, last).begin;
  irc_reg end = irc_attention_keys(head, t->start, t->first_query, t->first_query).end;
  irc_reg early = irc_loop_binary(b, IRC_LOOP_LT, first_key, begin);
  irc_reg late = irc_loop_binary(b, IRC_LOOP_LT, end, irc_loop_plus(b, first_key, block));
  return irc_loop_binary(b, IRC_LOOP_OR, early, late);
}

static irc_reg passes_peak(holder *h) {
  irc_loops *b = h->b;
  irc_reg passes = irc_loop_variable(b, irc_loop_number(b, IRC_BOOL, 0));
  irc_reg e = irc_loop_for_elements(b, h->places);
  irc_reg any = irc_loop_get(b, passes);
  for (int r = 0; r < h->scores.rows; r++) {
    irc_reg peak = irc_loop_fragment_get(b, *matrix_at(&h->peaks, r, 0), e);
    irc_reg limit = irc_loop_binary(b, IRC_LOOP_ADD, peak, irc_loop_number(b, IRC_F32, MARGIN));
    for (int c = 0; c < h->scores.columns; c++) {
      irc_reg score = irc_loop_fragment_get(b, *matrix_at(&h->scores, r, c), e);
      any = irc_loop_binary(b, IRC_LOOP_OR, any, irc_loop_binary(b, IRC_LOOP_LT, limit, score));
    }
  }
  irc_loop_set(b, passes, any);
  irc_loop_end(b);
  return irc_loop_any(b, irc_loop_get(b, passes));
}

static irc_reg weight_of(irc_loops *b, irc_reg score, irc_reg peak) {
  return irc_loop_unary(b, IRC_LOOP_ROUGH_EXP, irc_loop_binary(b, IRC_LOOP_SUB, score, peak));
}

static void scale_element(irc_loops *b, irc_reg variable, irc_reg e, irc_reg factor) {
  irc_loop_fragment_set(
      b, variable, e,
      irc_loop_binary(b, IRC_LOOP_MUL, irc_loop_fragment_get(b, variable, e), factor));
}

// A NaN score never becomes a peak, and reaches the total through its own weight.
static void raise_peaks(holder *h, irc_sums *factors) {
  irc_loops *b = h->b;
  irc_sums old = current(h, h->peaks);
  irc_reg e = irc_loop_for_elements(b, h->places);
  for (int r = 0; r < h->scores.rows; r++) {
    irc_reg peak = irc_loop_fragment_get(b, *matrix_at(&old, r, 0), e);
    for (int c = 0; c < h->scores.columns; c++) {
      peak = irc_loop_binary(b, IRC_LOOP_MAX,
                             irc_loop_fragment_get(b, *matrix_at(&h->scores, r, c), e), peak);
    }
    irc_loop_fragment_set(b, *matrix_at(&h->peaks, r, 0), e, peak);
  }
  irc_loop_end(b);
  begin_lines(h, h->peaks);
  for (int r = 0; r < h->scores.rows; r++) {
    irc_reg peak = load_four(h, r, 0);
    for (int column = 4; column < h->sum.columns; column += 4) {
      peak = irc_loop_binary(b, IRC_LOOP_MAX, load_four(h, r, column), peak);
    }
    peak = irc_loop_combine_lanes(b, IRC_OP_MAX, peak);
    for (int column = 0; column < h->sum.columns; column += 4) {
      store_four(h, r, column, peak);
    }
  }
  end_lines(h);
  for (int r = 0; r < h->scores.rows; r++) {
    irc_loop_set(b, *matrix_at(&h->peaks, r, 0), load_matrix(h, h->sum, r));
  }
  e = irc_loop_for_elements(b, h->places);
  for (int r = 0; r < h->scores.rows; r++) {
    irc_reg before = irc_loop_fragment_get(b, *matrix_at(&old, r, 0), e);
    irc_reg factor = weight_of(b, before, irc_loop_fragment_get(b, *matrix_at(&h->peaks, r, 0), e));
    scale_element(b, *matrix_at(&h->totals, r, 0), e, factor);
    irc_loop_fragment_set(b, *matrix_at(factors, r, 0), e, factor);
  }
  irc_loop_end(b);
}

// Each branch keeps the driver from overlapping what lies around it, so both rare cases share one.
// The results are scaled outside it, where NVIDIA's driver would copy them in and out.
static void follow_peaks(holder *h, irc_reg first_key) {
  irc_loops *b = h->b;
  irc_sums factors = filled_variables(h, 1);
  irc_reg at_edge = is_at_edge(h, first_key);
  irc_reg passes = passes_peak(h);
  irc_loop_if(b, at_edge ? irc_loop_binary(b, IRC_LOOP_OR, at_edge, passes) : passes);
  if (at_edge) {
    irc_loop_if(b, at_edge);
    change_scores(h, first_key, hide);
    irc_loop_end(b);
  }
  raise_peaks(h, &factors);
  irc_loop_end(b);
  irc_reg e = irc_loop_for_elements(b, h->places);
  for (int r = 0; r < h->results.rows; r++) {
    irc_reg factor = irc_loop_fragment_get(b, *matrix_at(&factors, r, 0), e);
    for (int c = 0; c < h->results.columns; c++) {
      scale_element(b, *matrix_at(&h->results, r, c), e, factor);
    }
  }
  irc_loop_end(b);
}

static void weigh_scores(holder *h) {
  irc_loops *b = h->b;
  irc_reg e = irc_loop_for_elements(b, h->places);
  for (int r = 0; r < h->scores.rows; r++) {
    irc_reg peak = irc_loop_fragment_get(b, *matrix_at(&h->peaks, r, 0), e);
    irc_reg total = irc_loop_fragment_get(b, *matrix_at(&h->totals, r, 0), e);
    for (int c = 0; c < h->scores.columns; c++) {
      irc_reg scores = *matrix_at(&h->scores, r, c);
      irc_reg weight = weight_of(b, irc_loop_fragment_get(b, scores, e), peak);
      irc_loop_fragment_set(b, scores, e, weight);
      total = irc_loop_binary(b, IRC_LOOP_ADD, total, weight);
    }
    irc_loop_fragment_set(b, *matrix_at(&h->totals, r, 0), e, total);
  }
  irc_loop_end(b);
}

static irc_registers convert_in_place(const holder *h) {
  irc_loops *b = h->b;
  irc_registers factors = h->scores.values;
  for (int i = 0; i < factors.count; i++) {
    factors.items[i] = irc_loop_variable(b, irc_loop_fragment_zero(b, h->factor));
  }
  irc_reg e = irc_loop_for_elements(b, h->places);
  for (int i = 0; i < factors.count; i++) {
    irc_loop_fragment_set(b, factors.items[i], e,
                          irc_loop_fragment_get(b, h->scores.values.items[i], e));
  }
  irc_loop_end(b);
  return irc_registers_get(b, factors);
}

static irc_registers convert_through_memory(holder *h) {
  irc_sums factors = h->scores;
  for (int c = 0; c < factors.columns; c++) {
    irc_sums column = h->peaks;
    for (int r = 0; r < factors.rows; r++) {
      *matrix_at(&column, r, 0) = *matrix_at(&h->scores, r, c);
    }
    begin_lines(h, column);
    for (int r = 0; r < factors.rows; r++) {
      narrow_line(h, r);
    }
    end_lines(h);
    for (int r = 0; r < factors.rows; r++) {
      *matrix_at(&factors, r, c) = load_matrix(h, h->factor, r);
    }
  }
  return factors.values;
}

static void attend(holder *h, bool in_place) {
  irc_loops *b = h->b;
  const irc_attender *t = h->t;
  const irc_attention_layout *l = &t->layout;
  irc_reg first_key = irc_attender_for_blocks(t);
  irc_attender_advance(t, &t->key, &h->keys, first_key);
  irc_loop_barrier(b);
  irc_attender_advance(t, &t->value, &h->values, first_key);
  irc_sums sums = irc_sums_zero(&t->mma, l->query.lines, l->key.lines);
  irc_mma_multiply_held(&t->mma, &h->queries, &l->key, &sums);
  h->scores = new_variables(h, sums);
  change_scores(h, first_key, scale_and_mask);
  follow_peaks(h, first_key);
  weigh_scores(h);
  irc_registers weights = in_place ? convert_in_place(h) : convert_through_memory(h);
  irc_loop_barrier(b);
  sums = current(h, h->results);
  irc_mma_multiply_held(&t->mma, &weights, &l->value, &sums);
  irc_registers_set(b, &h->results.values, sums.values);
  irc_loop_end(b);
}

// Each thread's row of these variables, as four lanes that add up to its sum.
static irc_reg read_row(const holder *h, irc_sums variables, int columns) {
  irc_loops *b = h->b;
  const irc_panel *panel = &h->t->layout.factors;
  irc_sums sums = current(h, variables);
  irc_loop_barrier(b);
  irc_mma_store(&h->t->mma, &sums, 0, panel);
  irc_loop_barrier(b);
  irc_reg first = irc_panel_offset(b, panel, h->t->row, irc_loop_int(b, 0));
  irc_reg four = irc_panel_load(b, panel, first);
  for (int column = 4; column < columns; column += 4) {
    four = irc_loop_binary(b, IRC_LOOP_ADD, four,
                           irc_panel_load(b, panel, irc_loop_plus(b, first, column)));
  }
  return four;
}

static holder begin_holding(irc_attender *t) {
  irc_loops *b = t->b;
  irc_matrix_shape atom = t->mma.atom;
  int rows = t->layout.query.lines;
  holder h = {t,
              b,
              {IRC_FRAGMENT_SUM, atom.rows, atom.columns},
              {IRC_FRAGMENT_LHS, atom.rows, atom.depth},
              irc_loop_id_of(b, IRC_ID_LANE)};
  h.results = new_variables(&h, irc_sums_zero(&t->mma, rows, t->layout.value.lines));
  h.totals = filled_variables(&h, 0);
  h.peaks = filled_variables(&h, -FLT_MAX);
  return h;
}

irc_sums irc_attend_in_registers(irc_attender *t) {
  irc_loops *b = t->b;
  const irc_attention_layout *l = &t->layout;
  irc_reg zero = irc_loop_int(b, 0);
  irc_registers queries = irc_staging_load(&t->query, t->first_query, zero);
  holder h = begin_holding(t);
  h.keys = irc_registers_variables(b, irc_attender_fetch(t, &t->key, t->keys.begin));
  h.values = irc_registers_variables(b, irc_attender_fetch(t, &t->value, t->keys.begin));
  irc_reg alike = find_places(&h);
  irc_staging_store(&t->query, &queries, zero);
  irc_loop_barrier(b);
  h.queries = irc_mma_hold(&t->mma, &l->query);
  irc_loop_barrier(b);
  irc_loop_if(b, alike);
  attend(&h, true);
  irc_loop_else(b);
  attend(&h, false);
  irc_loop_end(b);

  irc_loop_set(b, t->peak, irc_loop_extract(b, read_row(&h, h.peaks, 4), 0));
  irc_reg total = read_row(&h, h.totals, h.sum.columns);
  irc_loop_set(
      b, t->total,
      irc_loop_select(b, irc_loop_below(b, t->member, 1), total, irc_loop_get(b, t->total)));
  irc_loop_barrier(b);
  return current(&h, h.results);
}
