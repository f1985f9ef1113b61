// Merging the parts of a softmax, in a workgroup or in a second launch, and storing the result.
#include "targets/vulkan/schedule/attention/parts.h"

#include "targets/loop/pointwise.h"

#include <assert.h>

enum { MOST_PARTS_IN_A_THREAD = 16 };

void irc_softmax_store(irc_loops *b, const irc_attention_sizes *sizes, irc_reg memory,
                       irc_reg index, irc_reg column, irc_softmax_part part, irc_reg valid) {
  int64_t size = irc_softmax_part_size(sizes);
  irc_reg start = irc_loop_times(b, index, size);
  irc_loop_store(b, memory, irc_loop_add(b, start, column), part.sums, valid);
  irc_reg scalars[] = {part.peak, part.total, part.total, part.total};
  irc_loop_store(b, memory, irc_loop_plus(b, start, size - 4), irc_loop_join_four(b, scalars),
                 irc_loop_both(b, valid, irc_loop_below(b, column, 1)));
}

irc_reg irc_softmax_add_across(irc_shader *shader, irc_reg sums, int cluster, int stride) {
  irc_reg lanes[4];
  for (int i = 0; i < 4; i++) {
    lanes[i] = irc_shader_combine(shader, IRC_OP_ADD, irc_loop_extract(shader->b, sums, i), cluster,
                                  stride);
  }
  return irc_loop_join_four(shader->b, lanes);
}

int irc_softmax_merge_cluster(const irc_gpu *gpu, int parts) {
  int cheap = irc_gpu_has(gpu, IRC_GPU_SUBGROUPS) ? (int)irc_min(gpu->subgroup_size, parts / 4) : 1;
  return (int)irc_max(irc_max(cheap, parts / MOST_PARTS_IN_A_THREAD), 1);
}

irc_softmax_part irc_softmax_merge(irc_shader *shader, const irc_attention_sizes *sizes,
                                   irc_reg memory, irc_reg first, int parts, irc_reg column) {
  irc_loops *b = shader->b;
  int64_t size = irc_softmax_part_size(sizes);
  int cluster = irc_softmax_merge_cluster(shader->job->gpu, parts);
  int count = parts / cluster;
  assert(count > 0 && count <= MOST_PARTS_IN_A_THREAD);
  first = irc_loop_add(b, first, irc_loop_remainder(b, shader->thread, cluster));
  irc_softmax_part own[MOST_PARTS_IN_A_THREAD];
  irc_softmax_part all = {0};
  for (int i = 0; i < count; i++) {
    irc_reg start = irc_loop_times(b, irc_loop_plus(b, first, (int64_t)i * cluster), size);
    irc_reg scalars = irc_loop_load(b, memory, irc_loop_plus(b, start, size - 4), 4, IRC_NO_REG);
    own[i] =
        (irc_softmax_part){irc_loop_extract(b, scalars, 0), irc_loop_extract(b, scalars, 1),
                           irc_loop_load(b, memory, irc_loop_add(b, start, column), 4, IRC_NO_REG)};
    all.peak = i ? irc_loop_binary(b, IRC_LOOP_MAX, own[i].peak, all.peak) : own[i].peak;
  }
  all.peak = irc_shader_combine(shader, IRC_OP_MAX, all.peak, cluster, 1);
  all.total = irc_loop_number(b, IRC_F32, 0);
  all.sums = irc_loop_splat(b, all.total, 4);
  for (int i = 0; i < count; i++) {
    irc_reg weight =
        irc_loop_exp_nonpositive(b, irc_loop_binary(b, IRC_LOOP_SUB, own[i].peak, all.peak));
    all.total = irc_loop_fma(b, weight, own[i].total, all.total);
    all.sums = irc_loop_fma(b, weight, own[i].sums, all.sums);
  }
  all.total = irc_shader_combine(shader, IRC_OP_ADD, all.total, cluster, 1);
  all.sums = irc_softmax_add_across(shader, all.sums, cluster, 1);
  return all;
}

irc_attention_sink irc_attention_sink_new(irc_gpu_job *job, int splits) {
  irc_attention_sink sink = {irc_attention_measure(job->kernel), splits};
  if (splits > 1) {
    int64_t parts = sink.sizes.heads * sink.sizes.rows * splits;
    sink.partials = irc_gpu_temporary(job, IRC_F32, parts * irc_softmax_part_size(&sink.sizes));
  }
  return sink;
}

static void finish(irc_point row, irc_reg column, irc_softmax_part whole, irc_reg valid) {
  irc_loops *b = row.b;
  const irc_kernel *kernel = row.kernel;
  int axis = kernel->attention.value_axis;
  int64_t width = kernel->axes[axis].extent;
  int lanes = irc_natural_lanes(kernel, irc_axis_bit(axis));
  irc_reg means = irc_attention_normalise(b, &kernel->attention, whole.sums, whole.total);
  for (int i = 0; i < 4; i += lanes) {
    irc_point point = row;
    point.mask = valid;
    irc_reg at = irc_clamp_position(b, irc_loop_plus(b, column, i), irc_round_up(width, 4) - 3 + i,
                                    width - lanes, &point.mask);
    irc_point_place(&point, irc_axis_bit(axis), at, lanes);
    irc_known mean = {kernel->stages.items[1].accumulator, irc_loop_part(b, means, i, lanes)};
    irc_body_finish(&point, &mean, 1);
  }
}

static irc_axes row_axes(const irc_attention_sink *sink, const irc_kernel *kernel) {
  return sink->sizes.head_axes | sink->sizes.group_axes |
         irc_axis_bit(kernel->attention.query_axis);
}

void irc_attention_sink_put(const irc_attention_sink *sink, irc_point row, irc_reg split,
                            irc_reg column, irc_softmax_part part, irc_reg valid) {
  if (sink->splits == 1) {
    finish(row, column, part, valid);
    return;
  }
  irc_loops *b = row.b;
  irc_reg index = irc_loop_int(b, 0);
  for (int axis = 0; axis < row.kernel->axis_count; axis++) {
    if (row_axes(sink, row.kernel) & irc_axis_bit(axis)) {
      index = irc_loop_scaled(b, row.at[axis], index, irc_axis_size(row.kernel, axis));
    }
  }
  irc_softmax_store(b, &sink->sizes, irc_loop_buffer(b, sink->partials, IRC_F32),
                    irc_loop_scaled(b, split, index, sink->splits), column, part, valid);
}

void irc_attention_sink_end(const irc_attention_sink *sink, irc_gpu_job *job) {
  if (sink->splits == 1) {
    return;
  }
  int cluster = irc_softmax_merge_cluster(job->gpu, sink->splits);
  int threads = irc_gpu_threads(job->gpu, 128);
  int64_t vectors = irc_ceil_div(sink->sizes.width, 4);
  irc_sizes *s = job->kernel->indices.sizes;
  int64_t items =
      irc_size_mul(s, irc_kernel_size(job->kernel, row_axes(sink, job->kernel)), vectors);
  int64_t groups = irc_size_ceil_div(s, irc_size_mul(s, items, cluster), threads);
  irc_shader shader = irc_shader_begin(job, job->kernel, threads, groups);
  irc_loops *b = shader.b;
  irc_reg row = irc_loop_scaled(b, shader.thread, shader.group, threads);
  irc_reg valid = irc_loop_below(b, irc_take_digit(b, &row, cluster), 1);
  row = irc_clamp_position(b, row, irc_size_mul(s, groups, threads / cluster),
                           irc_loop_less(b, items, 1), &valid);
  irc_reg column = irc_loop_times(b, irc_take_digit(b, &row, vectors), 4);
  irc_softmax_part whole =
      irc_softmax_merge(&shader, &sink->sizes, irc_loop_buffer(b, sink->partials, IRC_F32),
                        irc_loop_times(b, row, sink->splits), sink->splits, column);
  irc_point_unflatten(&shader.point, row_axes(sink, job->kernel), row);
  finish(shader.point, column, whole, valid);
  irc_shader_end(&shader, "merge");
}

double irc_attention_merge_cycles(const irc_gpu_job *job, int splits) {
  irc_attention_sizes sizes = irc_attention_measure(job->kernel);
  double words = (double)(sizes.heads * sizes.rows * splits * irc_softmax_part_size(&sizes));
  return splits > 1 ? 4000 + (words / 2 / job->gpu->processors) : 0;
}
