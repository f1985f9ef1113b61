// The Vulkan back end: gathers the choices for each kernel, and takes the best.
#include "targets/plan/backend.h"

#include "targets/vulkan/check.h"
#include "targets/vulkan/glsl/spirv.h"
#include "targets/vulkan/schedule/ceilings.h"
#include "targets/vulkan/schedule/packed.h"
#include "targets/vulkan/tune/tuner.h"

typedef struct {
  irc_backend base;
  irc_gpu gpu;
  irc_tuner tuner;
} vulkan_backend;

static void add_launches(irc_gpu_job *job, const irc_gpu_choice *choice) {
  choice->emit(job, choice);
  for (int i = 0; i < job->launches.count; i++) {
    const irc_gpu_launch *launch = &job->launches.items[i];
    irc_gpu_check_code(job->gpu, launch->code, irc_plan_diag(job->plan));
    irc_launch_shape shape = {{launch->grid[0], launch->grid[1], launch->grid[2]},
                              choice->name,
                              launch->step,
                              .units = launch->step       ? IRC_F32
                                       : choice->matrices ? IRC_F16
                                       : choice->dots     ? IRC_I8
                                                          : IRC_F32};
    irc_plan_launch(job->plan, job->kernel, launch->code, &shape);
  }
  free(job->launches.items);
}

// A tile that suits many rows leaves most of the device idle on few.
static irc_variants variants(irc_backend *backend, const irc_kernel *kernel) {
  enum { FEW_ROWS = 64, SOME_ROWS = 512 };
  bool tuned = backend->options->schedule != IRC_SCHEDULE_PLAIN;
  if (tuned && kernel->kind == IRC_KERNEL_ATTENTION) {
    return (irc_variants){irc_axis_bit(kernel->attention.query_axis), {1, FEW_ROWS}};
  }
  if (!tuned || kernel->kind != IRC_KERNEL_CONTRACTION) {
    return (irc_variants){0};
  }
  irc_axes parallel = irc_kernel_axes(kernel, false);
  irc_axes left = irc_kernel_node(kernel, kernel->lhs)->axes;
  irc_axes right = irc_kernel_node(kernel, kernel->rhs)->axes;
  irc_axes rows = parallel & ~right & irc_kernel_varying(kernel) ? ~right : ~left;
  return (irc_variants){parallel & rows, {1, FEW_ROWS, SOME_ROWS}};
}

static bool schedule(irc_backend *base, irc_plan *plan, irc_kernel *kernel) {
  vulkan_backend *backend = (vulkan_backend *)base;
  irc_packed packed[IRC_MOST_PRODUCTS];
  irc_gpu_job job = {&backend->gpu, kernel, plan, .packed = packed};
  bool plain = base->options->schedule == IRC_SCHEDULE_PLAIN;
  if (!plain) {
    irc_pack_weights(&job);
  }
  irc_gpu_choice choice;
  if (plain) {
    choice = irc_gpu_usual_choice(&job, true);
  }
  if (plain || irc_tuner_choose(&backend->tuner, &job, &choice)) {
    add_launches(&job, &choice);
  }
  return !irc_failed(irc_plan_diag(plan));
}

static bool generate(irc_backend *base, irc_loops *const *code, irc_executable *executable,
                     irc_diag *diag) {
  const vulkan_backend *backend = (vulkan_backend *)base;
  return irc_spirv_generate(&backend->gpu, code, &base->options->listing, executable, diag);
}

static irc_loops *ceiling(irc_backend *backend, irc_ceiling_kernel kernel) {
  return irc_gpu_ceiling(&((vulkan_backend *)backend)->gpu, kernel);
}

static void destroy(irc_backend *backend) {
  irc_tuner_close(&((vulkan_backend *)backend)->tuner);
  free(backend);
}

irc_backend *irc_vulkan_backend_new(const irc_compile_options *options, irc_diag *diag) {
  vulkan_backend *backend = IRC_NEW(vulkan_backend, 1);
  backend->base = (irc_backend){options, schedule, generate, destroy, ceiling, variants};
  irc_gpu *gpu = &backend->gpu;
  if (!irc_gpu_choose(options->device, gpu, diag)) {
    free(backend);
    return NULL;
  }
  if (options->no_cooperative_matrices) {
    gpu->features &= ~(1U << IRC_GPU_MATRIX_KHR | 1U << IRC_GPU_MATRIX_NV);
  }
  backend->tuner = irc_tuner_open(gpu, options->tune, !options->no_cache, options->progress);
  return &backend->base;
}
