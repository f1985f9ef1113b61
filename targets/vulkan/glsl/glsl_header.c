// What a shader needs of the device, and the lines that ask for it.
#include "runtime/vulkan/convention.h"
#include "targets/vulkan/glsl/glsl_writer.h"
#include "targets/vulkan/schedule/iterations.h"

#define BIT(feature) (1U << IRC_GPU_##feature)

static void need(irc_glsl_needs *needs, unsigned features, irc_dtype cause) {
  for (unsigned fresh = features & ~needs->features; fresh != 0; fresh &= fresh - 1) {
    needs->cause[__builtin_ctz(fresh)] = cause;
  }
  needs->features |= features;
}

static void need_for_statement(irc_glsl_needs *needs, const irc_loops *b, const irc_statement *s,
                               const irc_gpu *gpu) {
  static const unsigned arithmetic[IRC_DTYPE_COUNT] = {
      [IRC_F64] = BIT(FLOAT64), [IRC_F16] = BIT(FLOAT16) | BIT(INT16),
      [IRC_BF16] = BIT(INT16),  [IRC_I8] = BIT(INT8),
      [IRC_U8] = BIT(INT8),     [IRC_I16] = BIT(INT16),
      [IRC_U16] = BIT(INT16),   [IRC_I64] = BIT(INT64),
      [IRC_U64] = BIT(INT64)};
  static const unsigned storage[9] = {[1] = BIT(STORAGE8) | BIT(INT8), [2] = BIT(STORAGE16)};
  need(needs, arithmetic[s->dtype], s->dtype);
  if (s->op == IRC_LOOP_BUFFER) {
    need(needs, storage[irc_dtype_size(s->dtype)], s->dtype);
  } else if (s->op == IRC_LOOP_SHARED) {
    int size = s->dtype == IRC_BOOL ? 4 : irc_dtype_size(s->dtype);
    needs->shared_memory += (int)irc_round_up(s->immediate.i, 4) * size;
  } else if (s->op == IRC_LOOP_BITCAST && irc_loop_dtype(b, s->args[0]) == IRC_F64) {
    need(needs, BIT(INT64), IRC_F64);
  } else if (s->op == IRC_LOOP_DIV && s->dtype == IRC_F32) {
    need(needs, BIT(FUSED_FMA) & gpu->features, IRC_F32);
  } else if (s->op == IRC_LOOP_DOT) {
    need(needs, BIT(DOT) & gpu->features, IRC_I8);
  } else if (s->op >= IRC_LOOP_PACK_HALVES && s->op <= IRC_LOOP_SCALE_HALVES) {
    need(needs, arithmetic[IRC_F16], IRC_F16);
  } else if (s->shape != 0) {
    need(needs, 1U << irc_gpu_matrix_feature(gpu), IRC_F16);
  }
}

irc_glsl_needs irc_glsl_find_needs(const irc_loops *b, const irc_gpu *gpu) {
  irc_glsl_needs needs = {.features = b->subgroup_size != 0 ? BIT(SUBGROUPS) : 0};
  for (irc_reg reg = 1; reg < b->statements.count; reg++) {
    need_for_statement(&needs, b, irc_loop_at(b, reg), gpu);
  }
  unsigned controls = BIT(PRESERVE32);
  controls |= needs.features & BIT(FLOAT16) ? BIT(PRESERVE16) | BIT(ROUND16) : 0;
  controls |= needs.features & BIT(FLOAT64) ? BIT(PRESERVE64) : 0;
  needs.features |= controls & gpu->features;
  if ((needs.features & BIT(ROUND16)) != 0) {
    needs.features |= irc_gpu_has(gpu, IRC_GPU_ROUND_APART) ? BIT(ROUND_APART) : BIT(ROUND_WIDE);
  }
  needs.features |= irc_count_iterations(b) > IRC_GPU_CAPPED_ITERATIONS ? BIT(LONG_LOOPS) : 0;
  return needs;
}

static void add_extensions(unsigned features, irc_text *text) {
  static const struct {
    unsigned features; // any of these asks for it; 0 for always
    const char *name;
  } extensions[] = {
      {0, "EXT_buffer_reference"},
      {0, "EXT_buffer_reference_uvec2"},
      {0, "EXT_control_flow_attributes"},
      {0, "EXT_shader_explicit_arithmetic_types"},
      {0, "EXT_spirv_intrinsics"},
      {BIT(STORAGE8), "EXT_shader_8bit_storage"},
      {BIT(STORAGE16), "EXT_shader_16bit_storage"},
      {BIT(SUBGROUPS), "KHR_shader_subgroup_basic"},
      {BIT(SUBGROUPS), "KHR_shader_subgroup_shuffle"},
      {BIT(MATRIX_KHR) | BIT(MATRIX_NV), "KHR_memory_scope_semantics"},
      {BIT(MATRIX_KHR) | BIT(MATRIX_NV), "KHR_shader_subgroup_vote"},
      {BIT(MATRIX_KHR), "KHR_cooperative_matrix"},
      {BIT(MATRIX_NV), "NV_cooperative_matrix"},
  };
  for (int i = 0; i < IRC_COUNT(extensions); i++) {
    if (extensions[i].features == 0 || (extensions[i].features & features) != 0) {
      irc_text_format(text, "#extension GL_%s : require\n", extensions[i].name);
    }
  }
  if ((features & (BIT(MATRIX_KHR) | BIT(MATRIX_NV))) != 0) {
    irc_text_add(text, "#pragma use_vulkan_memory_model\n");
  }
}

// GLSL has no words for these, so they go by their numbers in SPIR-V.
static void add_float_controls(unsigned features, irc_text *text) {
  static const unsigned preserving[] = {BIT(PRESERVE16), BIT(PRESERVE32), BIT(PRESERVE64)};
  for (int i = 0; i < IRC_COUNT(preserving); i++) {
    if ((features & preserving[i]) != 0) {
      irc_text_format(
          text, "spirv_execution_mode(capabilities = [4466], 4461, %d); // keep NaN, inf and -0\n",
          16 << i);
    }
    if ((features & BIT(ROUND16)) != 0 && (i == 0 || (features & BIT(ROUND_WIDE)) != 0)) {
      irc_text_format(text,
                      "spirv_execution_mode(capabilities = [4467], 4462, %d); // round to even\n",
                      16 << i);
    }
  }
}

static void add_parameters(int count, irc_text *text) {
  if (count > IRC_PUSHED_ADDRESSES) {
    irc_text_add(text, "layout(buffer_reference, std430, buffer_reference_align = 8) readonly "
                       "buffer Table { uvec2 at[]; };\n"
                       "layout(push_constant) uniform Launch { Table buffers; };\n");
  } else if (count > 0) {
    irc_text_format(text, "layout(push_constant) uniform Launch { uvec2 at[%d]; } buffers;\n",
                    count);
  }
}

// Vulkan's own division may be off by 2.5 units in the last place. This corrects it by its exact
// remainder. Without a fused fma, that is a sum of products of 12-bit halves, which are exact
// unless they underflow.
static void add_divide(bool fused, irc_text *text) {
  irc_text_add(text, "float divide(float x, float y) {\n"
                     "  precise float rough = x / y;\n");
  irc_text_add(text, fused ? "  precise float rest = fma(-rough, y, x);\n"
                           : "  if (min(min(abs(x), abs(y)), abs(rough)) < 1e-27) return rough;\n"
                             "  vec2 both = vec2(rough, y);\n"
                             "  vec2 high = uintBitsToFloat(floatBitsToUint(both) & 0xfffff000u);\n"
                             "  precise vec2 low = both - high;\n"
                             "  precise float rest = x - high.x * high.y - high.x * low.y\n"
                             "                         - low.x * high.y - low.x * low.y;\n");
  irc_text_add(text, "  precise float fine = fma(rest, 1.0 / y, rough);\n"
                     "  return rest != 0.0 && abs(fine) <= 3.40282347e38 ? fine : rough;\n"
                     "}\n");
}

// Debian 12's shaderc has no words for these either. A mixed product's first factor is signed.
static void add_dots(bool native, irc_text *text) {
  static const struct {
    const char *name, *x, *y, *sum;
    int opcode;
  } dots[] = {{"signed", "ivec4", "ivec4", "int", 4450},
              {"unsigned", "uvec4", "uvec4", "uint", 4451},
              {"mixed", "ivec4", "uvec4", "int", 4452}};
  for (int i = 0; i < IRC_COUNT(dots); i++) {
    const char *name = dots[i].name;
    if (native) {
      irc_text_format(text,
                      "spirv_instruction(extensions = [\"SPV_KHR_integer_dot_product\"], "
                      "capabilities = [6018, 6019], id = %d)\n"
                      "%s packed_%s(uint x, uint y, spirv_literal int format);\n"
                      "int dot_%s(int x, int y) { return int(packed_%s(uint(x), uint(y), 0)); }\n",
                      dots[i].opcode, dots[i].sum, name, name, name);
      continue;
    }
    irc_text_format(text,
                    "int dot_%s(int x, int y) {\n"
                    "  const ivec4 shifts = ivec4(24, 16, 8, 0);\n"
                    "  ivec4 p = ivec4(%s(x) << shifts >> 24) * ivec4(%s(y) << shifts >> 24);\n"
                    "  return p.x + p.y + p.z + p.w;\n}\n",
                    name, dots[i].x, dots[i].y);
  }
}

static void add_helpers(unsigned helpers, unsigned features, irc_text *text) {
  if ((helpers & IRC_HELPER_DOT) != 0) {
    add_dots((features & BIT(DOT)) != 0, text);
  }
  if ((helpers & IRC_HELPER_DIVIDE) != 0) {
    add_divide((features & BIT(FUSED_FMA)) != 0, text);
  }
  if ((helpers & IRC_HELPER_BF16) != 0) {
    irc_text_add(text, "float from_bf16(uint16_t x) { return uintBitsToFloat(uint(x) << 16); }\n"
                       "uint16_t to_bf16(float x) {\n"
                       "  uint bits = floatBitsToUint(x);\n"
                       "  if ((bits & 0x7fffffffu) > 0x7f800000u) return uint16_t(0x7fc0u);\n"
                       "  return uint16_t((bits + 0x7fffu + (bits >> 16 & 1u)) >> 16);\n"
                       "}\n");
  }
}

void irc_glsl_header(const irc_glsl_writer *w, irc_text *text) {
  unsigned features = irc_glsl_find_needs(w->b, w->gpu).features;
  if (!w->khr && (features & BIT(MATRIX_KHR)) != 0) {
    features ^= BIT(MATRIX_KHR) | BIT(MATRIX_NV);
  }
  irc_text_add(text, "#version 460\n");
  add_extensions(features, text);
  add_float_controls(features, text);
  irc_text_format(text, "layout(local_size_x = %d) in;\n", w->b->workgroup[0]);
  if ((features & BIT(MATRIX_NV)) != 0) {
    // This gives right factors a type of their own, which targets/vulkan/glsl/respell.h needs.
    irc_text_format(text, "layout(constant_id = 0) const int right_rows = %d;\n",
                    irc_gpu_matrix(w->gpu).depth);
  }
  add_parameters(w->b->parameters.count, text);
  add_helpers(w->helpers, features, text);
}
