// Turning packed codes into the operands of a tile's step, in registers or in scratch memory.
#include "targets/cpu/schedule/product/panel.h"

enum { EACH_BYTE = 0x01010101 };

irc_point irc_cpu_panel_vector(const irc_cpu_panel *panel, irc_point point, int v) {
  irc_loops *b = point.b;
  const irc_matmul *m = panel->m;
  irc_reg first = irc_loop_times(b, panel->panel, irc_matmul_width(m));
  point = irc_point_along(point, m->column_axis, irc_loop_plus(b, first, (int64_t)v * m->lanes),
                          m->lanes);
  irc_scalar known;
  // Only the last panel is written with its number known, when it is not full.
  bool may_end =
      irc_loop_is_constant(b, panel->panel, &known) || point.kernel->axes[m->column_axis].varying;
  point.mask = may_end ? point.mask : IRC_NO_REG;
  return point;
}

static int64_t units_in_tap(const irc_matmul *m) {
  return irc_ceil_div(m->blocks.columns, m->weights.unit);
}

// Each vector of columns is packed on its own, and this counts the taps of them all.
static irc_reg tap_number(const irc_cpu_panel *panel, irc_reg tap, int v) {
  irc_loops *b = panel->point.b;
  const irc_matmul *m = panel->m;
  irc_reg vector = irc_loop_plus(b, irc_loop_times(b, panel->panel, m->vectors), v);
  vector = irc_loop_scaled(b, vector, panel->batch, irc_ceil_div(m->columns, m->lanes));
  return irc_loop_scaled(b, tap, vector, m->blocks.rows);
}

irc_reg irc_cpu_panel_words(const irc_cpu_panel *panel, irc_depth at, int v) {
  irc_loops *b = panel->point.b;
  const irc_matmul *m = panel->m;
  irc_reg unit = irc_loop_scaled(b, irc_loop_plus(b, at.unit, at.ahead / m->weights.unit),
                                 tap_number(panel, at.tap, v), units_in_tap(m));
  return irc_loop_times(b, unit, (int64_t)irc_unit_words(&m->weights) * m->lanes);
}

// Which block of this size the place is in.
static irc_reg block_number(const irc_cpu_panel *panel, irc_depth at, int64_t block) {
  irc_loops *b = panel->point.b;
  int64_t unit = panel->m->weights.unit;
  if (unit % block == 0) {
    return irc_loop_plus(b, irc_loop_times(b, at.unit, unit / block), at.ahead / block);
  }
  return irc_loop_quotient(b, irc_loop_plus(b, irc_loop_times(b, at.unit, unit), at.ahead), block);
}

static irc_reg look_up(const irc_cpu_panel *panel, irc_reg places) {
  irc_loops *b = panel->point.b;
  const irc_compact *weights = &panel->m->weights;
  irc_reg table = irc_loop_splat(b, irc_loop_number(b, IRC_U8, 0), IRC_TABLE_ENTRIES);
  for (int i = 0; i < IRC_TABLE_ENTRIES; i++) {
    table = irc_loop_insert(
        b, table, i, irc_loop_number(b, IRC_U8, (uint8_t)(weights->table[i] - weights->bias)));
  }
  return irc_loop_lookup(b, table, places);
}

// The stored codes of the four depths that the place is among, a byte each.
static irc_reg stored_bytes(const irc_cpu_panel *panel, irc_depth at, int v) {
  irc_loops *b = panel->point.b;
  const irc_matmul *m = panel->m;
  const irc_compact *weights = &m->weights;
  irc_reg memory = irc_body_buffer(&panel->point, weights->codes);
  irc_reg offset = irc_cpu_panel_words(panel, at, v);
  int64_t four = at.ahead % weights->unit / 4;
  irc_reg bytes = IRC_NO_REG;
  for (int size = 8, below = 0; size > 0; below += weights->bits & size, size /= 2) {
    if (!(weights->bits & size)) {
      continue;
    }
    int64_t word = (weights->unit * below / 32) + (four * size / 8);
    irc_reg fields =
        irc_loop_load(b, memory, irc_loop_plus(b, offset, word * m->lanes), m->lanes, IRC_NO_REG);
    int64_t shift = (four * size % 8) - below;
    if (shift != 0) {
      fields =
          irc_loop_binary_int(b, shift > 0 ? IRC_LOOP_SHR : IRC_LOOP_SHL, fields, llabs(shift));
    }
    if (size < 8) {
      fields = irc_loop_binary_int(b, IRC_LOOP_AND, fields,
                                   (int64_t)(((1 << size) - 1) << below) * EACH_BYTE);
    }
    bytes = bytes ? irc_loop_binary(b, IRC_LOOP_OR, bytes, fields) : fields;
  }
  return weights->has_table ? look_up(panel, bytes) : bytes;
}

// Byte `place` of each lane of this type, widened to the lane.
static irc_reg widen_byte(irc_loops *b, irc_reg words, irc_dtype lane, int64_t place,
                          bool is_signed) {
  int64_t spare = (8 * irc_dtype_size(lane)) - 8;
  irc_dtype natural = lane == IRC_I16 ? IRC_U16 : IRC_U32;
  irc_reg x = irc_loop_recut(b, words, is_signed ? lane : natural);
  x = irc_loop_binary_int(b, IRC_LOOP_SHL, x, spare - (8 * place));
  return irc_loop_recut(b, irc_loop_binary_int(b, IRC_LOOP_SHR, x, spare), IRC_I32);
}

static irc_reg scratch_offset(const irc_cpu_panel *panel, irc_depth at, int v) {
  irc_loops *b = panel->point.b;
  const irc_matmul *m = panel->m;
  irc_reg unit = irc_loop_scaled(b, at.unit, at.tap, units_in_tap(m));
  irc_reg step = irc_loop_plus(b, irc_loop_times(b, unit, m->weights.unit / m->step.depth),
                               at.ahead / m->step.depth);
  return irc_loop_plus(b, irc_loop_times(b, step, irc_matmul_width(m)), (int64_t)v * m->lanes);
}

irc_reg irc_cpu_panel_operand(const irc_cpu_panel *panel, irc_depth at, int v,
                              const irc_scaling *scaling) {
  irc_loops *b = panel->point.b;
  const irc_matmul *m = panel->m;
  if (panel->operands) {
    irc_reg operand =
        irc_loop_load(b, panel->operands, scratch_offset(panel, at, v), m->lanes, IRC_NO_REG);
    return irc_loop_convert(b, operand, IRC_I32);
  }
  irc_reg bytes = stored_bytes(panel, at, v);
  bool is_signed = m->weights.bias > m->weights.factor.bounds.low;
  if (m->step.depth > 1) {
    return m->step.depth == 4 ? bytes : widen_byte(b, bytes, IRC_I16, at.ahead / 2 % 2, is_signed);
  }
  if (m->scales_sums && !m->is_integer) {
    irc_reg in_place = irc_loop_binary_int(b, IRC_LOOP_AND, bytes, INT8_MAX << (at.ahead % 4 * 8));
    return irc_loop_convert(b, in_place, m->dtype);
  }
  irc_reg code = widen_byte(b, bytes, IRC_I32, at.ahead % 4, is_signed);
  if (m->is_integer) {
    return code;
  }
  code = irc_loop_convert(b, code, m->dtype);
  return scaling->bias ? irc_loop_fma(b, code, scaling->scale, scaling->bias)
                       : irc_loop_binary(b, IRC_LOOP_MUL, code, scaling->scale);
}

static irc_reg parameter_offset(const irc_cpu_panel *panel, irc_depth at, int v) {
  irc_loops *b = panel->point.b;
  const irc_matmul *m = panel->m;
  irc_reg block =
      irc_loop_scaled(b, block_number(panel, at, m->block), at.tap, irc_blocks_in_tap(m));
  return irc_loop_plus(b, irc_loop_times(b, block, 2 * irc_matmul_width(m)), (int64_t)v * m->lanes);
}

irc_scaling irc_cpu_panel_scaling(const irc_cpu_panel *panel, irc_depth at, int v) {
  irc_loops *b = panel->point.b;
  const irc_matmul *m = panel->m;
  int64_t width = irc_matmul_width(m);
  if (panel->parameters) {
    irc_reg offset = parameter_offset(panel, at, v);
    irc_reg scale = irc_loop_load(b, panel->parameters, offset, m->lanes, IRC_NO_REG);
    irc_reg bias =
        irc_loop_load(b, panel->parameters, irc_loop_plus(b, offset, width), m->lanes, IRC_NO_REG);
    return (irc_scaling){scale, m->bias == IRC_NO_NODE ? IRC_NO_REG : bias};
  }
  irc_known planes[IRC_MOST_PLANES];
  int count = m->weights.plane_count;
  for (int i = 0; i < count; i++) {
    const irc_plane *plane = &m->weights.planes[i];
    irc_reg block =
        irc_loop_scaled(b, block_number(panel, at, plane->block), tap_number(panel, at.tap, v),
                        irc_ceil_div(m->blocks.columns, plane->block));
    irc_reg offset = irc_loop_times(b, block, m->lanes);
    if (m->rows <= IRC_CPU_FEW_ROWS) {
      int64_t panel_size = m->blocks.rows * irc_ceil_div(m->blocks.columns, plane->block) * width;
      irc_loop_prefetch(b, irc_body_buffer(&panel->point, plane->buffer),
                        irc_loop_plus(b, offset, panel_size), 2);
    }
    irc_reg value = irc_loop_load(b, irc_body_buffer(&panel->point, plane->buffer), offset,
                                  m->lanes, IRC_NO_REG);
    planes[i] = (irc_known){plane->node,
                            irc_loop_convert(b, value, irc_working_type(irc_loop_dtype(b, value)))};
  }
  irc_point point = irc_cpu_panel_vector(panel, panel->point, v);
  irc_point_unflatten(&point, m->blocks.outer, at.tap);
  point.at[m->blocks.inner] = block_number(panel, at, 1);
  irc_reg scale = irc_body_value(&point, m->scale, planes, count);
  return (irc_scaling){
      scale, m->bias == IRC_NO_NODE ? IRC_NO_REG : irc_body_value(&point, m->bias, planes, count)};
}

void irc_cpu_panel_prepare(irc_cpu_panel *panel) {
  irc_loops *b = panel->point.b;
  const irc_matmul *m = panel->m;
  int64_t width = irc_matmul_width(m);
  if (m->is_integer && m->expands) {
    int64_t steps = m->blocks.rows * units_in_tap(m) * m->weights.unit / m->step.depth;
    panel->operands =
        irc_loop_array(b, IRC_LOOP_SCRATCH, m->step.depth > 1 ? IRC_I32 : IRC_I16, steps * width);
    if (m->block) {
      panel->parameters = irc_loop_array(b, IRC_LOOP_SCRATCH, IRC_F32,
                                         m->blocks.rows * irc_blocks_in_tap(m) * 2 * width);
    }
  }
  const irc_node *left = irc_kernel_node(panel->point.kernel, m->left);
  if (!m->is_integer || left->guard == IRC_NO_NODE) {
    return;
  }
  int lanes = 4 * m->lanes / irc_dtype_size(left->dtype);
  int64_t length = irc_round_up(m->blocks.columns + m->step.depth, lanes);
  irc_reg code = irc_loop_splat(b, irc_body_value(&panel->point, m->padding, NULL, 0), lanes);
  panel->padding = irc_loop_array(b, IRC_LOOP_SCRATCH, left->dtype, length);
  irc_reg zero = irc_loop_int(b, 0);
  irc_loop_store(b, panel->padding, irc_loop_for(b, zero, irc_loop_int(b, length), lanes), code,
                 IRC_NO_REG);
  irc_loop_end(b);
}

static void expand_parameters(const irc_cpu_panel *panel, const irc_cpu_panel *packed,
                              irc_reg tap) {
  irc_loops *b = panel->point.b;
  const irc_matmul *m = panel->m;
  int64_t unit = m->weights.unit;
  irc_reg zero = irc_loop_int(b, 0);
  irc_depth at = {
      tap, irc_loop_for(b, zero, irc_loop_int(b, units_in_tap(m)), irc_ceil_div(m->block, unit))};
  for (; at.ahead < unit; at.ahead += m->block) {
    irc_loop_if(b, irc_loop_below(b, block_number(panel, at, 1), m->blocks.columns));
    for (int v = 0; v < panel->vectors; v++) {
      irc_scaling scaling = irc_cpu_panel_scaling(packed, at, v);
      irc_reg offset = parameter_offset(panel, at, v);
      irc_loop_store(b, panel->parameters, offset, scaling.scale, IRC_NO_REG);
      if (scaling.bias) {
        irc_loop_store(b, panel->parameters, irc_loop_plus(b, offset, irc_matmul_width(m)),
                       scaling.bias, IRC_NO_REG);
      }
    }
    irc_loop_end(b);
  }
  irc_loop_end(b);
}

void irc_cpu_panel_expand(const irc_cpu_panel *panel) {
  irc_loops *b = panel->point.b;
  const irc_matmul *m = panel->m;
  irc_cpu_panel packed = *panel;
  packed.operands = packed.parameters = IRC_NO_REG;
  irc_depth at = {irc_loop_count(b, m->blocks.rows)};
  at.unit = irc_loop_count(b, units_in_tap(m));
  for (; at.ahead < m->weights.unit; at.ahead += m->step.depth) {
    for (int v = 0; v < panel->vectors; v++) {
      irc_reg operand = irc_loop_convert(b, irc_cpu_panel_operand(&packed, at, v, NULL),
                                         irc_loop_dtype(b, panel->operands));
      irc_loop_store(b, panel->operands, scratch_offset(panel, at, v), operand, IRC_NO_REG);
    }
  }
  irc_loop_end(b);
  if (m->block) {
    expand_parameters(panel, &packed, at.tap);
  }
  irc_loop_end(b);
}

static void decode_unit(const irc_cpu_panel *panel, irc_depth at, int64_t length, irc_strip to) {
  irc_loops *b = panel->point.b;
  const irc_matmul *m = panel->m;
  for (int v = 0; v < panel->vectors; v++) {
    irc_scaling scaling = {0};
    for (at.ahead = 0; at.ahead < length; at.ahead++) {
      scaling = at.ahead % m->block == 0 ? irc_cpu_panel_scaling(panel, at, v) : scaling;
      irc_reg offset = irc_loop_scaled(b, to.offset, block_number(panel, at, 1), to.stride);
      irc_loop_store(b, to.memory, irc_loop_plus(b, offset, (int64_t)v * m->lanes),
                     irc_cpu_panel_operand(panel, at, v, &scaling), IRC_NO_REG);
    }
  }
}

void irc_cpu_panel_decode(const irc_cpu_panel *panel, irc_reg tap, irc_range depths, irc_strip to) {
  irc_loops *b = panel->point.b;
  int64_t unit = panel->m->weights.unit;
  int64_t length = panel->m->blocks.columns;
  irc_reg first = irc_loop_quotient(b, depths.begin, unit);
  irc_reg end = irc_loop_quotient(b, depths.end, unit);
  decode_unit(panel, (irc_depth){tap, irc_loop_for(b, first, end, 1)}, unit, to);
  irc_loop_end(b);
  if (length % unit != 0) {
    irc_loop_if(b, irc_loop_binary_int(b, IRC_LOOP_EQ, depths.end, length));
    decode_unit(panel, (irc_depth){tap, end}, length % unit, to);
    irc_loop_end(b);
  }
}
