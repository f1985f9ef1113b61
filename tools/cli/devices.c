// --devices: what programs can run on here.
#include "runtime/base/host.h"
#include "runtime/base/printable.h"
#include "runtime/vulkan/gpu.h"
#include "tools/cli/tool.h"

static void add_features(const irc_gpu *gpu, irc_text *text) {
  static const struct {
    irc_gpu_feature feature;
    const char *name;
  } types[] = {{IRC_GPU_FLOAT16, "f16"},
               {IRC_GPU_FLOAT64, "f64"},
               {IRC_GPU_INT8, "i8"},
               {IRC_GPU_INT16, "i16"},
               {IRC_GPU_INT64, "i64"}};
  irc_text_add(text, "  types: f32 i32");
  for (int i = 0; i < IRC_COUNT(types); i++) {
    if (irc_gpu_has(gpu, types[i].feature)) {
      irc_text_format(text, " %s", types[i].name);
    }
  }
  irc_matrix_shape shape = irc_gpu_matrix(gpu);
  if (irc_gpu_has(gpu, irc_gpu_matrix_feature(gpu))) {
    irc_text_format(text, "; %dx%dx%d matrices through %s", shape.rows, shape.columns, shape.depth,
                    irc_gpu_feature_name(irc_gpu_matrix_feature(gpu)));
  } else {
    irc_text_add(text, "; no cooperative matrices");
  }
}

static void add_gpu(const irc_gpu *gpu, bool best, irc_text *text) {
  irc_text_format(text, "vulkan %d: ", gpu->index);
  irc_text_add_printable(text, gpu->name);
  irc_text_format(text, " (%s%s)\n", gpu->kind, best ? ", the default" : "");
  if (gpu->unusable != NULL) {
    irc_text_format(text, "  cannot be used: %s\n", gpu->unusable);
    return;
  }
  irc_text_add(text, "  driver: ");
  irc_text_add_printable(text, gpu->driver);
  irc_text_format(text,
                  "\n  %.1f GiB of memory; workgroups of up to %d threads and %d KiB; "
                  "subgroups of %d\n",
                  (double)gpu->memory / (1 << 30), gpu->max_threads, gpu->shared_memory >> 10,
                  gpu->subgroup_size);
  add_features(gpu, text);
  irc_text_add(text, "\n");
}

// A machine with no Vulkan is no error here: the list says why it has none.
bool irc_command_devices(const irc_arguments *arguments, irc_diag *diag) {
  char cpu[256];
  irc_host_cpu_name(cpu, sizeof cpu);
  irc_text text = {0};
  irc_text_add(&text, "cpu: ");
  irc_text_add_printable(&text, cpu);
  int threads = irc_default_threads();
  irc_text_format(&text, " (%d thread%s)\n", threads, threads == 1 ? "" : "s");
  irc_gpu_list gpus = {0};
  irc_diag absence = {0};
  if (!irc_gpus_list(&gpus, &absence)) {
    irc_text_format(&text, "vulkan: none; %s\n", absence.message);
  }
  for (int i = 0; i < gpus.count; i++) {
    add_gpu(&gpus.items[i], i == irc_gpus_best(&gpus), &text);
  }
  free(gpus.items);
  return irc_console_print(arguments->console, &text, diag);
}
