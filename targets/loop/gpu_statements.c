// Builders for the loop IR's statements that only a GPU has.
#include "targets/loop/gpu_statements.h"

void irc_loop_barrier(irc_loops *b) {
  irc_loop_add_statement(b, (irc_statement){IRC_LOOP_BARRIER});
}

void irc_loop_sync(irc_loops *b) {
  irc_loop_add_statement(b, (irc_statement){IRC_LOOP_SYNC});
}

irc_reg irc_loop_any(irc_loops *b, irc_reg condition) {
  return irc_loop_add_statement(b, (irc_statement){IRC_LOOP_ANY, IRC_BOOL, 1, .args = {condition}});
}

irc_reg irc_loop_exchange(irc_loops *b, irc_reg x, int lane_bits) {
  return irc_loop_add_statement(b, (irc_statement){IRC_LOOP_EXCHANGE, irc_loop_dtype(b, x),
                                                   irc_loop_lanes(b, x), .args = {x},
                                                   .immediate.i = lane_bits});
}

irc_reg irc_loop_load_bits(irc_loops *b, irc_reg buffer, irc_reg offset, irc_reg mask) {
  return irc_loop_add_statement(
      b, (irc_statement){IRC_LOOP_LOAD_BITS, IRC_U32, 4, .args = {buffer, offset, mask}});
}

irc_reg irc_loop_pack_halves(irc_loops *b, irc_reg low, irc_reg high) {
  return irc_loop_add_statement(
      b, (irc_statement){IRC_LOOP_PACK_HALVES, IRC_U32, 4, .args = {low, high}});
}

irc_reg irc_loop_pair_halves(irc_loops *b, irc_reg low, irc_reg high) {
  return irc_loop_add_statement(b, (irc_statement){IRC_LOOP_PAIR_HALVES, IRC_U32,
                                                   irc_loop_lanes(b, low), .args = {low, high}});
}

irc_reg irc_loop_scale_halves(irc_loops *b, irc_reg pairs, irc_reg centre, irc_reg scale) {
  return irc_loop_add_statement(b, (irc_statement){IRC_LOOP_SCALE_HALVES, IRC_U32,
                                                   irc_loop_lanes(b, pairs),
                                                   .args = {pairs, centre, scale}});
}

irc_reg irc_loop_pack_bytes(irc_loops *b, irc_reg bytes) {
  return irc_loop_add_statement(b,
                                (irc_statement){IRC_LOOP_PACK_BYTES, IRC_U32, 1, .args = {bytes}});
}

irc_reg irc_loop_opaque(irc_loops *b, irc_reg x) {
  return irc_loop_add_statement(b, (irc_statement){IRC_LOOP_OPAQUE, IRC_U32, 1, .args = {x}});
}

irc_reg irc_loop_join_four(irc_loops *b, const irc_reg scalars[4]) {
  return irc_loop_add_statement(
      b, (irc_statement){IRC_LOOP_JOIN, irc_loop_dtype(b, scalars[0]), 4,
                         .args = {scalars[0], scalars[1], scalars[2], scalars[3]}});
}

static irc_statement fragment_statement(irc_loop_op op, irc_fragment fragment) {
  return (irc_statement){op, fragment.use == IRC_FRAGMENT_SUM ? IRC_F32 : IRC_F16, 1,
                         irc_fragment_encode(fragment)};
}

irc_reg irc_loop_fragment_zero(irc_loops *b, irc_fragment fragment) {
  return irc_loop_add_statement(b, fragment_statement(IRC_LOOP_FRAGMENT_ZERO, fragment));
}

irc_reg irc_loop_fragment_load(irc_loops *b, irc_fragment fragment, irc_reg shared, irc_reg offset,
                               int pitch, bool by_column) {
  irc_statement load = fragment_statement(IRC_LOOP_FRAGMENT_LOAD, fragment);
  load.args[0] = shared;
  load.args[1] = offset;
  load.args[2] = irc_loop_int(b, pitch);
  load.immediate.i = by_column;
  return irc_loop_add_statement(b, load);
}

void irc_loop_fragment_store(irc_loops *b, irc_reg shared, irc_reg offset, int pitch,
                             irc_reg value) {
  irc_reg stride = irc_loop_int(b, pitch);
  irc_loop_add_statement(
      b, (irc_statement){IRC_LOOP_FRAGMENT_STORE, .args = {shared, offset, stride, value}});
}

irc_reg irc_loop_fragment_fma(irc_loops *b, irc_reg lhs, irc_reg rhs, irc_reg sum) {
  int shape = irc_loop_at(b, sum)->shape;
  return irc_loop_add_statement(
      b, (irc_statement){IRC_LOOP_FRAGMENT_FMA, IRC_F32, 1, shape, {lhs, rhs, sum}});
}

irc_reg irc_loop_fragment_length(irc_loops *b, irc_reg fragment) {
  return irc_loop_add_statement(
      b, (irc_statement){IRC_LOOP_FRAGMENT_LENGTH, IRC_I32, 1, .args = {fragment}});
}

irc_reg irc_loop_for_elements(irc_loops *b, irc_reg fragment) {
  irc_reg zero = irc_loop_number(b, IRC_I32, 0);
  return irc_loop_for(b, zero, irc_loop_fragment_length(b, fragment), 1);
}

irc_reg irc_loop_fragment_get(irc_loops *b, irc_reg fragment, irc_reg element) {
  return irc_loop_add_statement(
      b, (irc_statement){IRC_LOOP_FRAGMENT_GET, IRC_F32, 1, .args = {fragment, element}});
}

void irc_loop_fragment_set(irc_loops *b, irc_reg variable, irc_reg element, irc_reg value) {
  irc_loop_add_statement(b, (irc_statement){IRC_LOOP_FRAGMENT_SET, irc_loop_dtype(b, variable),
                                            .args = {variable, element, value}});
}

irc_reg irc_loop_fragment_scale(irc_loops *b, irc_reg sum, irc_reg factors) {
  irc_reg scaled = irc_loop_variable(b, sum);
  irc_reg e = irc_loop_for_elements(b, sum);
  irc_reg element = irc_loop_fragment_get(b, sum, e);
  irc_loop_fragment_set(
      b, scaled, e,
      irc_loop_binary(b, IRC_LOOP_MUL, element, irc_loop_fragment_get(b, factors, e)));
  irc_loop_end(b);
  return irc_loop_get(b, scaled);
}
