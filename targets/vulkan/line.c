// Scheduling scans, sorts and scatters.
#include "targets/line.h"

#include "targets/vulkan/shader.h"

static void emit_in_order(irc_gpu_job *job, const irc_gpu_choice *choice) {
  irc_axes axes = irc_kernel_axes(job->kernel, false);
  int64_t lines = irc_kernel_points(job->kernel, axes);
  irc_shader shader =
      irc_shader_begin(job, job->kernel, choice->threads, irc_ceil_div(lines, choice->threads));
  irc_loops *b = shader.b;
  irc_reg line = irc_loop_scaled(b, shader.thread, shader.group, choice->threads);
  irc_loop_if(b, irc_loop_below(b, line, lines));
  irc_point_unflatten(&shader.point, axes, line);
  irc_emit_line(&shader.point);
  irc_loop_end(b);
  irc_shader_end(&shader, NULL);
}

void irc_offer_line(const irc_gpu_job *job, bool plain, irc_gpu_choices *choices) {
  (void)job;
  (void)plain;
  irc_gpu_offer(choices, (irc_gpu_choice){emit_in_order, .cost = 1, .threads = 64},
                "a line a thread");
}
