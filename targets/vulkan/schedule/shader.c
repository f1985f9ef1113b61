// The steps that the GPU schedulers have in common.
#include "targets/vulkan/schedule/shader.h"

#include "targets/loop/pointwise.h"

// 32-bit indices leave a margin for positions that run past an end before they are clamped.
static irc_dtype index_type(const irc_kernel *kernel) {
  const int64_t limit = INT32_MAX - (1 << 28);
  bool narrow = irc_kernel_points(kernel, irc_kernel_axes(kernel, false)) < limit &&
                irc_kernel_points(kernel, irc_kernel_axes(kernel, true)) < limit;
  for (int i = 0; i < kernel->buffers.count; i++) {
    const irc_buffer *buffer = &kernel->buffers.items[i];
    narrow = narrow && buffer->count * irc_dtype_size(buffer->dtype) < limit;
  }
  for (int i = 0; i < kernel->nodes.count; i++) {
    irc_sum sum = irc_index_sum(&kernel->indices, irc_kernel_node(kernel, i)->index);
    narrow = narrow && sum.low > -limit && sum.high < limit;
  }
  return narrow ? IRC_I32 : IRC_I64;
}

irc_shader irc_shader_begin(irc_gpu_job *job, const irc_kernel *kernel, int threads,
                            int64_t groups) {
  irc_loops *b = irc_loops_for(kernel, index_type(kernel));
  b->workgroup[0] = threads;
  b->workgroup[1] = b->workgroup[2] = 1;
  irc_shader shader = {job, b, irc_point_new(b, kernel), threads};
  shader.thread = irc_loop_id_of(b, IRC_ID_THREAD);
  shader.group = irc_loop_int(b, 0);
  // The groups fold into as many dimensions as the device's limits call for.
  int64_t covered = 1;
  for (int axis = 0; axis < 3; axis++) {
    int64_t left = irc_ceil_div(irc_size_bound(groups), covered);
    int64_t folds = axis < 2 ? irc_ceil_div(left, job->gpu->max_groups[axis]) : 1;
    int64_t side = irc_ceil_div(left, folds);
    shader.grid[axis] =
        irc_varies(groups)
            ? irc_size_min(b->sizes, irc_size_ceil_div(b->sizes, groups, covered), side)
            : side;
    if (side > 1) {
      shader.group =
          irc_loop_scaled(b, shader.group, irc_loop_id_of(b, IRC_ID_GROUP_X + axis), covered);
    }
    covered *= side;
  }
  shader.spare_groups = irc_varies(groups) ? shader.grid[0] != groups : covered > groups;
  if (shader.spare_groups) {
    irc_loop_if(b, irc_loop_below(b, shader.group, groups));
  }
  return shader;
}

void irc_shader_end(irc_shader *shader, const char *step) {
  if (shader->spare_groups) {
    irc_loop_end(shader->b);
  }
  const int64_t *grid = shader->grid;
  IRC_PUSH(shader->job->launches, (irc_gpu_launch){shader->b, {grid[0], grid[1], grid[2]}, step});
}

irc_reg irc_take_digit(irc_loops *b, irc_reg *number, int64_t radix) {
  irc_reg digit = irc_loop_remainder(b, *number, radix);
  *number = irc_loop_quotient(b, *number, radix);
  return digit;
}

irc_reg irc_clamp_position(irc_loops *b, irc_reg position, int64_t reach, int64_t last,
                           irc_reg *valid) {
  int64_t count = irc_size_add(b->sizes, last, 1);
  if (irc_size_at_most(b->sizes, reach, count)) {
    return position;
  }
  if (valid != NULL) {
    *valid = irc_loop_both(b, *valid, irc_loop_below(b, position, count));
  }
  return irc_loop_binary_int(b, IRC_LOOP_MIN, position, last);
}

void irc_point_place(irc_point *point, irc_axes axes, irc_reg position, int lanes) {
  irc_point_unflatten(point, axes, position);
  if (lanes > 1) {
    point->vector_axis = irc_last_axis(axes);
    point->lanes = lanes;
  }
}

int irc_natural_lanes(const irc_kernel *kernel, irc_axes axes) {
  return axes != 0 && irc_kernel_divides(kernel, irc_axis_bit(irc_last_axis(axes)), 4) ? 4 : 1;
}

int64_t irc_load_stride(const irc_kernel *kernel, int load, int axis) {
  if (load == IRC_NO_NODE || axis < 0) {
    return INT64_MAX;
  }
  irc_index index = irc_kernel_node(kernel, load)->index;
  bool tangled = (irc_index_sum(&kernel->indices, index).tangled & irc_axis_bit(axis)) != 0;
  return tangled ? INT64_MAX : llabs(irc_index_stride(&kernel->indices, index, axis));
}

// Returns an array that holds every thread's value.
static irc_reg share(irc_shader *shader, irc_reg x) {
  irc_loops *b = shader->b;
  int lanes = irc_loop_lanes(b, x);
  irc_reg *scratch = &shader->scratch[irc_loop_dtype(b, x)][lanes > 1];
  if (*scratch == IRC_NO_REG) {
    *scratch = irc_loop_array(b, IRC_LOOP_SHARED, irc_loop_dtype(b, x), shader->threads * lanes);
  }
  irc_loop_barrier(b);
  irc_loop_store(b, *scratch, irc_loop_times(b, shader->thread, lanes), x, IRC_NO_REG);
  irc_loop_barrier(b);
  return *scratch;
}

static bool can_exchange(const irc_shader *shader, irc_reg x, int stride) {
  const irc_gpu *gpu = shader->job->gpu;
  return irc_gpu_has(gpu, IRC_GPU_SUBGROUPS) && shader->threads % gpu->subgroup_size == 0 &&
         irc_dtype_size(irc_loop_dtype(shader->b, x)) == 4 && stride < gpu->subgroup_size;
}

irc_reg irc_shader_exchange(irc_shader *shader, irc_reg x, int stride) {
  irc_loops *b = shader->b;
  int lanes = irc_loop_lanes(b, x);
  if (can_exchange(shader, x, stride)) {
    b->subgroup_size = shader->job->gpu->subgroup_size;
    return irc_loop_exchange(b, x, stride);
  }
  irc_reg other = irc_loop_binary_int(b, IRC_LOOP_XOR, shader->thread, stride);
  return irc_loop_load(b, share(shader, x), irc_loop_times(b, other, lanes), lanes, IRC_NO_REG);
}

// One round through shared memory. Each thread combines in the same order, so all agree exactly.
static irc_reg combine_in_memory(irc_shader *shader, irc_op combiner, irc_reg x, int cluster,
                                 int stride) {
  irc_loops *b = shader->b;
  int lanes = irc_loop_lanes(b, x);
  irc_reg all = share(shader, x);
  irc_reg first = irc_loop_binary_int(b, IRC_LOOP_AND, shader->thread, ~((cluster - 1) * stride));
  first = irc_loop_times(b, first, lanes);
  x = irc_loop_load(b, all, first, lanes, IRC_NO_REG);
  for (int member = 1; member < cluster; member++) {
    irc_reg offset = irc_loop_plus(b, first, member * stride * lanes);
    x = irc_loop_combine(b, combiner, x, irc_loop_load(b, all, offset, lanes, IRC_NO_REG));
  }
  return x;
}

irc_reg irc_shader_combine(irc_shader *shader, irc_op combiner, irc_reg x, int cluster,
                           int stride) {
  enum { MOST_IN_ONE_ROUND = 16 };
  for (; cluster > 1 && can_exchange(shader, x, stride); cluster /= 2, stride *= 2) {
    x = irc_loop_combine(shader->b, combiner, x, irc_shader_exchange(shader, x, stride));
  }
  while (cluster > 1) {
    int round = (int)irc_min(cluster, MOST_IN_ONE_ROUND);
    x = combine_in_memory(shader, combiner, x, round, stride);
    cluster /= round;
    stride *= round;
  }
  return x;
}

void irc_preload(const irc_point *point, const bool *marks, irc_axes axes, irc_knowns *knowns) {
  const irc_kernel *kernel = point->kernel;
  for (int id = 0; id < kernel->nodes.count && knowns->count < IRC_MOST_KNOWN / 3; id++) {
    const irc_node *node = irc_kernel_node(kernel, id);
    if (!marks[id] || node->kind != IRC_NODE_LOAD || (node->axes & axes) == 0 ||
        irc_needs_accumulator(kernel, id)) {
      continue;
    }
    // A value that all lanes share stays a scalar, as it may be part of an index.
    irc_point at = *point;
    at.lanes = (node->axes & irc_axis_bit(point->vector_axis)) != 0 ? point->lanes : 1;
    irc_reg value = irc_body_value(&at, id, knowns->items, knowns->count);
    knowns->items[knowns->count++] = (irc_known){id, value};
  }
}
