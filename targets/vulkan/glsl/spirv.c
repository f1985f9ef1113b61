// From loop IR, through GLSL and shaderc, to validated SPIR-V.
#include "targets/vulkan/glsl/spirv.h"

#include "runtime/base/parallel.h"
#include "runtime/vulkan/requirements.h"
#include "targets/vulkan/glsl/glsl.h"
#include "targets/vulkan/glsl/respell.h"

#include <shaderc/shaderc.h>
#include <spirv-tools/libspirv.h>
#include <string.h>

typedef struct {
  irc_text glsl, spirv;
} shader_text;

typedef struct {
  const irc_gpu *gpu;
  irc_loops *const *code;
  const irc_executable *executable;
  shaderc_compiler_t compiler;
  shader_text *shaders;
  bool khr; // the GLSL has KHR matrices
} shader_batch;

// The driver optimises, so shaderc's own optimiser would only add to the compile time.
static bool compile(shaderc_compiler_t compiler, const char *name, const char *glsl,
                    irc_text *spirv, irc_diag *diag) {
  shaderc_compile_options_t options = shaderc_compile_options_initialize();
  shaderc_compile_options_set_target_env(options, shaderc_target_env_vulkan,
                                         shaderc_env_version_vulkan_1_2);
  shaderc_compilation_result_t result = shaderc_compile_into_spv(
      compiler, glsl, strlen(glsl), shaderc_compute_shader, name, "main", options);
  bool compiled =
      shaderc_result_get_compilation_status(result) == shaderc_compilation_status_success;
  if (compiled) {
    irc_text_append(spirv, shaderc_result_get_bytes(result), shaderc_result_get_length(result));
  } else {
    irc_fail(diag, IRC_UNAVAILABLE, "shaderc refused a kernel, which is a fault in irc: %s",
             shaderc_result_get_error_message(result));
  }
  shaderc_result_release(result);
  shaderc_compile_options_release(options);
  return compiled;
}

static bool validate(const char *name, const irc_text *spirv, irc_diag *diag) {
  spv_context context = spvContextCreate(SPV_ENV_VULKAN_1_2);
  spv_diagnostic complaint = NULL;
  bool valid = spvValidateBinary(context, (const uint32_t *)(const void *)spirv->data,
                                 spirv->size / sizeof(uint32_t), &complaint) == SPV_SUCCESS;
  if (!valid) {
    irc_fail(diag, IRC_UNAVAILABLE, "the SPIR-V of %s is not valid, which is a fault in irc: %s",
             name, complaint != NULL ? complaint->error : "no reason given");
  }
  spvDiagnosticDestroy(complaint);
  spvContextDestroy(context);
  return valid;
}

static bool knows_khr_matrices(shaderc_compiler_t compiler) {
  irc_text spirv = {0};
  irc_diag ignored = {0};
  bool known = compile(compiler, "probe",
                       "#version 460\n#extension GL_KHR_cooperative_matrix : require\n"
                       "void main() {}\n",
                       &spirv, &ignored);
  irc_text_free(&spirv);
  return known;
}

static bool compile_kernel(void *context, int index, irc_diag *diag) {
  const shader_batch *batch = context;
  shader_text *shader = &batch->shaders[index];
  const char *name = batch->executable->kernels.items[index].name;
  if (!compile(batch->compiler, name, shader->glsl.data, &shader->spirv, diag) ||
      !validate(name, &shader->spirv, diag)) {
    return false;
  }
  unsigned features = irc_glsl_find_needs(batch->code[index], batch->gpu).features;
  if (!batch->khr && (features >> IRC_GPU_MATRIX_KHR & 1) != 0) {
    irc_spirv_respell_matrices(&shader->spirv);
  }
  return true;
}

static bool list(const shader_batch *batch, const irc_listing *listing, irc_emit_stage stage,
                 irc_diag *diag) {
  const irc_executable *executable = batch->executable;
  for (int i = 0; listing != NULL && listing->stage == stage && i < executable->kernels.count;
       i++) {
    const irc_text *text =
        stage == IRC_EMIT_GLSL ? &batch->shaders[i].glsl : &batch->shaders[i].spirv;
    if (!listing->write(listing->context, executable->kernels.items[i].name,
                        (irc_bytes){text->data, text->size}, diag)) {
      return false;
    }
  }
  return true;
}

static bool collect(const shader_batch *batch, irc_executable *executable, irc_diag *diag) {
  size_t size = 0;
  unsigned features = 0;
  for (int i = 0; i < executable->kernels.count; i++) {
    irc_code *kernel = &executable->kernels.items[i];
    irc_glsl_needs needs = irc_glsl_find_needs(batch->code[i], batch->gpu);
    kernel->offset = size;
    kernel->size = batch->shaders[i].spirv.size;
    memcpy(kernel->workgroup, batch->code[i]->workgroup, sizeof kernel->workgroup);
    kernel->subgroup_size = batch->code[i]->subgroup_size;
    kernel->shared_memory = needs.shared_memory;
    features |= needs.features;
    size += kernel->size;
  }
  char *modules = irc_store_allocate(&executable->store, size, diag);
  if (modules == NULL) {
    return false;
  }
  for (int i = 0; i < executable->kernels.count; i++) {
    const irc_code *kernel = &executable->kernels.items[i];
    memcpy(modules + kernel->offset, batch->shaders[i].spirv.data, kernel->size);
  }
  executable->code = (irc_bytes){modules, size};
  executable->machine = irc_arena_string(&executable->arena, batch->gpu->name);
  executable->features = irc_requirements_write(batch->gpu, features, &executable->arena);
  return true;
}

bool irc_spirv_generate(const irc_gpu *gpu, irc_loops *const *code, const irc_listing *listing,
                        irc_executable *executable, irc_diag *diag) {
  int count = executable->kernels.count;
  shader_batch batch = {gpu, code, executable, shaderc_compiler_initialize(),
                        IRC_NEW(shader_text, count + 1)};
  batch.khr = irc_gpu_has(gpu, IRC_GPU_MATRIX_KHR) && knows_khr_matrices(batch.compiler);
  for (int i = 0; i < count; i++) {
    irc_glsl_emit(code[i], gpu, batch.khr, &batch.shaders[i].glsl);
  }
  bool done = list(&batch, listing, IRC_EMIT_GLSL, diag) &&
              irc_parallel_for(count, irc_default_threads(), compile_kernel, &batch, diag) &&
              list(&batch, listing, IRC_EMIT_SPIRV, diag) && collect(&batch, executable, diag);
  for (int i = 0; i < count; i++) {
    irc_text_free(&batch.shaders[i].glsl);
    irc_text_free(&batch.shaders[i].spirv);
  }
  free(batch.shaders);
  shaderc_compiler_release(batch.compiler);
  return done;
}
