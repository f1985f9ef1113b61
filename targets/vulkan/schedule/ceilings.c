// The kernels that measure a GPU's limits.
#include "targets/vulkan/schedule/ceilings.h"

#include "targets/vulkan/schedule/mma.h"

enum { CHAINS = 8 };

// Every subgroup multiplies the same two matrices, which are made of x, over and over.
static void emit_matrix_products(irc_loops *b, const irc_gpu *gpu) {
  irc_matrix_shape shape = irc_gpu_matrix(gpu);
  int threads = b->workgroup[0];
  b->subgroup_size = gpu->subgroup_size;
  irc_reg sizes = irc_loop_buffer(b, 0, IRC_I32);
  irc_reg x = irc_loop_buffer(b, 1, IRC_F32);
  irc_reg y = irc_loop_buffer(b, 2, IRC_F32);
  irc_reg zero = irc_loop_int(b, 0);
  irc_reg own = irc_loop_times(b, irc_loop_id_of(b, IRC_ID_THREAD), IRC_PIECE_WORDS);
  irc_reg shared = irc_loop_array(b, IRC_LOOP_SHARED, IRC_U32, (int64_t)threads * IRC_PIECE_WORDS);
  irc_reg seed = irc_loop_load(b, x, own, 4, IRC_NO_REG);
  irc_loop_store(b, shared, own, irc_loop_pack_halves(b, seed, seed), IRC_NO_REG);
  irc_loop_barrier(b);
  irc_fragment left = {IRC_FRAGMENT_LHS, shape.rows, shape.depth};
  irc_fragment right = {IRC_FRAGMENT_RHS, shape.depth, shape.columns};
  irc_fragment sum = {IRC_FRAGMENT_SUM, shape.rows, shape.columns};
  irc_reg lhs = irc_loop_fragment_load(b, left, shared, zero, shape.depth / 2, false);
  irc_reg chains[CHAINS];
  irc_reg rhs[CHAINS];
  for (int i = 0; i < CHAINS; i++) {
    irc_reg start = irc_loop_int(b, (int64_t)i * IRC_PIECE_WORDS);
    rhs[i] = irc_loop_fragment_load(b, right, shared, start, shape.depth / 2, true);
    chains[i] = irc_loop_variable(b, irc_loop_fragment_zero(b, sum));
  }
  int each = threads / gpu->subgroup_size * CHAINS * shape.rows * shape.columns * shape.depth;
  irc_reg passes = irc_loop_load(b, sizes, irc_loop_int(b, 1), 1, IRC_NO_REG);
  irc_loop_for(b, zero, irc_loop_times(b, passes, IRC_CEILING_MATRIX_FMAS / each), 1);
  for (int i = 0; i < CHAINS; i++) {
    irc_loop_set(b, chains[i], irc_loop_fragment_fma(b, lhs, rhs[i], irc_loop_get(b, chains[i])));
  }
  irc_loop_end(b);

  // The passes are never negative, but the driver cannot know it, and so keeps the work.
  irc_loop_if(b, irc_loop_below(b, passes, 0));
  for (int i = 0; i < CHAINS; i++) {
    irc_reg start = irc_loop_int(b, (int64_t)i * IRC_PIECE_WORDS);
    irc_loop_fragment_store(b, shared, start, shape.columns, irc_loop_get(b, chains[i]));
  }
  irc_loop_barrier(b);
  irc_reg result = irc_loop_bitcast(b, irc_loop_load(b, shared, own, 4, IRC_NO_REG), IRC_F32);
  irc_loop_store(b, y, own, result, IRC_NO_REG);
  irc_loop_end(b);
}

irc_loops *irc_gpu_ceiling(const irc_gpu *gpu, irc_ceiling_kernel kernel) {
  if (kernel == IRC_CEILING_MATRIX && !irc_gpu_has(gpu, irc_gpu_matrix_feature(gpu))) {
    return NULL;
  }
  irc_loops *b = irc_loops_new(IRC_I32);
  int threads = b->workgroup[0] = irc_gpu_threads(gpu, 256);
  b->workgroup[1] = b->workgroup[2] = 1;
  if (kernel == IRC_CEILING_MATRIX) {
    emit_matrix_products(b, gpu);
  } else {
    irc_emit_ceiling(
        b, kernel,
        (irc_ceiling_shape){
            .lanes = 4, .threads = threads, .accumulators = 12, .byte_dot = IRC_DOT_SIGNED_BYTES});
  }
  return b;
}
