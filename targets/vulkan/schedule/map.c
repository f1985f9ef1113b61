// Scheduling map kernels: vectors along the result's last axis, and tiles in shared memory where an
// operand runs along another axis.
#include "targets/loop/pointwise.h"
#include "targets/vulkan/schedule/shader.h"

#include <math.h>

enum { MOST_UNROLL = 8, SHORTEST_TILED_AXIS = 8 };

static irc_axes all_axes(const irc_kernel *kernel) {
  return irc_kernel_axes(kernel, false);
}

// All values are computed before any is stored, so that the loads are in flight together.
static void emit_direct(irc_gpu_job *job, const irc_gpu_choice *choice) {
  const irc_kernel *kernel = job->kernel;
  irc_sizes *sizes = kernel->indices.sizes;
  int64_t count = irc_size_div(sizes, irc_kernel_size(kernel, all_axes(kernel)), choice->lanes);
  int64_t share = (int64_t)choice->threads * choice->unroll;
  irc_shader shader =
      irc_shader_begin(job, kernel, choice->threads, irc_size_ceil_div(sizes, count, share));
  irc_loops *b = shader.b;
  irc_reg first = irc_loop_scaled(b, shader.thread, shader.group, share);
  irc_point points[MOST_UNROLL];
  irc_reg values[MOST_UNROLL];
  for (int i = 0; i < choice->unroll; i++) {
    irc_reg valid = IRC_NO_REG;
    irc_reg position = irc_clamp_position(b, irc_loop_plus(b, first, i * choice->threads),
                                          irc_size_round_up(sizes, count, share),
                                          irc_loop_less(b, count, 1), &valid);
    points[i] = shader.point;
    irc_point_place(&points[i], all_axes(kernel), irc_loop_times(b, position, choice->lanes),
                    choice->lanes);
    values[i] = irc_body_value(&points[i], kernel->result, NULL, 0);
    points[i].mask = valid;
  }
  for (int i = 0; i < choice->unroll; i++) {
    irc_body_store(&points[i], kernel->output, kernel->store, values[i]);
  }
  irc_shader_end(&shader, NULL);
}

// A load that runs along another axis than the result does.
typedef struct {
  int load; // IRC_NO_NODE if there is none
  int source_axis, result_axis;
} crossing;

static crossing find_crossing(const irc_kernel *kernel) {
  crossing found = {IRC_NO_NODE, .result_axis = kernel->axis_count - 1};
  if (kernel->axis_count < 2 || kernel->axes[found.result_axis].extent < SHORTEST_TILED_AXIS) {
    return found;
  }
  bool *live = irc_kernel_live_nodes(kernel);
  for (int id = 0; id < kernel->nodes.count && found.load == IRC_NO_NODE; id++) {
    if (!live[id] || irc_kernel_node(kernel, id)->kind != IRC_NODE_LOAD ||
        irc_load_stride(kernel, id, found.result_axis) < SHORTEST_TILED_AXIS) {
      continue;
    }
    for (int axis = 0; axis < found.result_axis; axis++) {
      if (irc_load_stride(kernel, id, axis) == 1 &&
          kernel->axes[axis].extent >= SHORTEST_TILED_AXIS) {
        found.load = id;
        found.source_axis = axis;
      }
    }
  }
  free(live);
  return found;
}

// A square tile, which the threads cover in passes, along one of its axes.
typedef struct {
  irc_shader *shader;
  int side;
  int axes[2];       // the one that the threads run along, then the other
  irc_reg starts[2]; // of the tile
  int lanes;
} sweep;

static int sweep_passes(const sweep *s) {
  return s->side * s->side / (s->lanes * s->shader->threads);
}

// Sets `within` to the place in the tile. The point's mask tells whether that is in the tensor.
static irc_point sweep_point(const sweep *s, int pass, irc_reg within[2]) {
  irc_loops *b = s->shader->b;
  irc_point point = s->shader->point;
  irc_reg rest = s->shader->thread;
  int across = s->side / s->lanes;
  within[0] = irc_loop_times(b, irc_take_digit(b, &rest, across), s->lanes);
  within[1] = irc_loop_plus(b, rest, pass * (s->shader->threads / across));
  for (int i = 0; i < 2; i++) {
    int64_t reach = irc_round_up(point.kernel->axes[s->axes[i]].extent, s->side);
    int span = i == 0 ? s->lanes : 1;
    point.at[s->axes[i]] = irc_clamp_position(
        b, irc_loop_add(b, s->starts[i], within[i]), reach - span + 1,
        irc_loop_less(b, irc_axis_size(point.kernel, s->axes[i]), span), &point.mask);
  }
  point.vector_axis = s->axes[0];
  point.lanes = s->lanes;
  return point;
}

// Its rows are one longer than the tile's, which spreads a column over the memory banks.
static irc_reg fill_tile(const sweep *s, int load) {
  irc_loops *b = s->shader->b;
  irc_dtype dtype = irc_working_type(irc_kernel_node(s->shader->point.kernel, load)->dtype);
  irc_reg tile = irc_loop_array(b, IRC_LOOP_SHARED, dtype, s->side * (s->side + 1));
  irc_reg values[2 * MOST_UNROLL], offsets[2 * MOST_UNROLL], within[2];
  int passes = sweep_passes(s);
  for (int pass = 0; pass < passes; pass++) {
    irc_point point = sweep_point(s, pass, within);
    point.mask = IRC_NO_REG;
    values[pass] = irc_body_value(&point, load, NULL, 0);
    offsets[pass] = irc_loop_scaled(b, within[1], within[0], s->side + 1);
  }
  for (int pass = 0; pass < passes; pass++) {
    for (int lane = 0; lane < s->lanes; lane++) {
      irc_loop_store(b, tile, irc_loop_plus(b, offsets[pass], lane * (s->side + 1)),
                     irc_loop_extract(b, values[pass], lane), IRC_NO_REG);
    }
  }
  irc_loop_barrier(b);
  return tile;
}

static int tiled_lanes(const irc_kernel *kernel, int axis, const irc_gpu_choice *choice) {
  return (int)irc_min(choice->lanes, irc_natural_lanes(kernel, irc_axis_bit(axis)));
}

static void emit_tiled(irc_gpu_job *job, const irc_gpu_choice *choice) {
  const irc_kernel *kernel = job->kernel;
  crossing c = find_crossing(kernel);
  int side = choice->rows;
  irc_axes others = all_axes(kernel) & ~irc_axis_bit(c.source_axis) & ~irc_axis_bit(c.result_axis);
  irc_sizes *sizes = kernel->indices.sizes;
  int64_t source_tiles = irc_size_ceil_div(sizes, irc_axis_size(kernel, c.source_axis), side);
  int64_t result_tiles = irc_size_ceil_div(sizes, irc_axis_size(kernel, c.result_axis), side);
  int64_t tiles = irc_size_mul(sizes, source_tiles, result_tiles);
  irc_shader shader = irc_shader_begin(job, kernel, choice->threads,
                                       irc_size_mul(sizes, tiles, irc_kernel_size(kernel, others)));
  irc_loops *b = shader.b;
  irc_reg rest = shader.group;
  irc_reg result_start = irc_loop_times(b, irc_take_digit(b, &rest, result_tiles), side);
  irc_reg source_start = irc_loop_times(b, irc_take_digit(b, &rest, source_tiles), side);
  irc_point_unflatten(&shader.point, others, rest);

  sweep in = {&shader,
              side,
              {c.source_axis, c.result_axis},
              {source_start, result_start},
              tiled_lanes(kernel, c.source_axis, choice)};
  sweep out = {&shader,
               side,
               {c.result_axis, c.source_axis},
               {result_start, source_start},
               tiled_lanes(kernel, c.result_axis, choice)};
  irc_reg tile = fill_tile(&in, c.load);
  for (int pass = 0; pass < sweep_passes(&out); pass++) {
    irc_reg within[2];
    irc_point point = sweep_point(&out, pass, within);
    irc_reg offset = irc_loop_scaled(b, within[0], within[1], side + 1);
    irc_known crossed = {c.load, irc_loop_load(b, tile, offset, out.lanes, IRC_NO_REG)};
    irc_body_finish(&point, &crossed, 1);
  }
  irc_shader_end(&shader, NULL);
}

static void offer_tiled(const irc_gpu_job *job, crossing c, irc_gpu_choices *choices) {
  const irc_kernel *kernel = job->kernel;
  bool large = irc_kernel_points(kernel, all_axes(kernel)) >= 16 * irc_gpu_capacity(job->gpu) &&
               irc_kernel_cost(kernel, kernel->result) < 32;
  int size = (int)irc_max(4, irc_dtype_size(irc_kernel_node(kernel, c.load)->dtype));
  for (int side = 32; side <= 64 && side * (side + 1) * size <= job->gpu->shared_memory;
       side *= 2) {
    for (int threads = 128; threads <= irc_gpu_threads(job->gpu, 512); threads *= 2) {
      int each = side * side / threads;
      if (each >= 4 && each <= 2 * MOST_UNROLL) {
        irc_gpu_choice choice = {emit_tiled, .threads = threads, .lanes = 4, .rows = side};
        choice.cost = (side != 32) + ((threads != (large ? 128 : 256)) * 0.5);
        irc_gpu_offer(choices, choice, "shared tiles %dx%d, %d threads", side, side, threads);
      }
    }
  }
}

// Enough that each thread has some 16 bytes of each operand in flight, once the device is full.
static int usual_unroll(const irc_gpu_job *job, int lanes) {
  const irc_kernel *kernel = job->kernel;
  int64_t waves = irc_kernel_points(kernel, all_axes(kernel)) / lanes / irc_gpu_capacity(job->gpu);
  int bytes = lanes * irc_dtype_size(kernel->buffers.items[kernel->output].dtype);
  bool cheap = irc_kernel_cost(kernel, kernel->result) < 64;
  return waves < 4 || !cheap ? 1 : (int)irc_min(4, irc_max(1, 16 / bytes));
}

void irc_offer_map(const irc_gpu_job *job, bool plain, irc_gpu_choices *choices) {
  const irc_kernel *kernel = job->kernel;
  if (plain) {
    irc_gpu_choice choice = {emit_direct, .threads = irc_gpu_threads(job->gpu, 256), .lanes = 1,
                             .unroll = 1};
    irc_gpu_offer(choices, choice, "an element a thread");
    return;
  }
  crossing c = find_crossing(kernel);
  if (c.load != IRC_NO_NODE) {
    offer_tiled(job, c, choices);
  }
  int lanes = irc_natural_lanes(kernel, all_axes(kernel));
  int64_t count = irc_kernel_points(kernel, all_axes(kernel)) / lanes;
  int usual_threads = count >= irc_gpu_capacity(job->gpu) ? 256 : count > 64 ? 128 : 64;
  for (int threads = 64; threads <= irc_gpu_threads(job->gpu, 512); threads *= 2) {
    for (int unroll = 1; unroll <= MOST_UNROLL && (unroll == 1 || count > threads); unroll *= 2) {
      irc_gpu_choice choice = {emit_direct, .threads = threads, .lanes = lanes, .unroll = unroll};
      choice.cost = 2 + fabs(log2((double)threads / usual_threads)) +
                    fabs(log2((double)unroll / usual_unroll(job, lanes)));
      irc_gpu_offer(choices, choice, "%d lanes x %d, %d threads", lanes, unroll, threads);
    }
  }
}
