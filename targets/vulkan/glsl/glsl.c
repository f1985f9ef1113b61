// Loop IR as GLSL, statement by statement.
#include "targets/loop/gpu_statements.h"
#include "targets/vulkan/glsl/glsl_writer.h"

#include <assert.h>
#include <stdarg.h>
#include <stdio.h>

void irc_glsl_line(irc_glsl_writer *w, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  char *line = NULL;
  int length = vasprintf(&line, format, arguments);
  va_end(arguments);
  if (length < 0) {
    abort();
  }
  irc_text_format(&w->body, "%*s%s\n", 2 * w->depth, "", line);
  free(line);
}

static const char *value_type(irc_glsl_writer *w, const irc_statement *s) {
  const char *type = irc_glsl_type(w, s->dtype, s->lanes);
  if (s->shape == 0) {
    return type;
  }
  static const char *const uses[] = {
      [IRC_FRAGMENT_LHS] = "A", [IRC_FRAGMENT_RHS] = "B", [IRC_FRAGMENT_SUM] = "Accumulator"};
  irc_fragment fragment = irc_fragment_decode(s->shape);
  if (w->khr) {
    return irc_arena_format(&w->arena, "coopmat<%s, gl_ScopeSubgroup, %d, %d, gl_MatrixUse%s>",
                            type, fragment.rows, fragment.columns, uses[fragment.use]);
  }
  const char *rows = fragment.use == IRC_FRAGMENT_RHS
                         ? "right_rows"
                         : irc_arena_format(&w->arena, "%d", fragment.rows);
  return irc_arena_format(&w->arena, "fcoopmatNV<%d, gl_ScopeSubgroup, %s, %d>",
                          8 * irc_dtype_size(s->dtype), rows, fragment.columns);
}

// With no value, the variable is left for a later statement to fill.
static void define(irc_glsl_writer *w, irc_reg reg, const char *value) {
  const irc_statement *s = irc_loop_at(w->b, reg);
  // Without `precise` a driver may regroup and fuse arithmetic as it likes.
  bool precise = irc_is_float(s->dtype) && s->op >= IRC_LOOP_ADD && s->op <= IRC_LOOP_DIV;
  precise |= s->op == IRC_LOOP_SCALE_HALVES;
  w->names[reg] = irc_arena_format(&w->arena, "r%d", reg);
  irc_glsl_line(w, "%s%s r%d%s%s;", precise ? "precise " : "", value_type(w, s), reg,
                value ? " = " : "", value ? value : "");
}

static const char *identifier(irc_glsl_writer *w, const irc_statement *s) {
  static const char *const names[] = {
      [IRC_ID_GROUP_X] = "gl_WorkGroupID.x", [IRC_ID_GROUP_Y] = "gl_WorkGroupID.y",
      [IRC_ID_GROUP_Z] = "gl_WorkGroupID.z", [IRC_ID_THREAD] = "gl_LocalInvocationID.x",
      [IRC_ID_SUBGROUP] = "gl_SubgroupID",   [IRC_ID_LANE] = "gl_SubgroupInvocationID"};
  const char *name = names[s->immediate.i];
  // Vulkan does not promise that a subgroup is a run of neighbouring invocations.
  if (s->immediate.i == IRC_ID_THREAD && w->b->subgroup_size != 0) {
    name = irc_arena_format(&w->arena, "gl_SubgroupID * %du + (gl_SubgroupInvocationID & %du)",
                            w->b->subgroup_size, w->b->subgroup_size - 1);
  }
  return irc_arena_format(&w->arena, "%s(%s)", value_type(w, s), name);
}

static const char *packed_pair(irc_glsl_writer *w, const irc_statement *s, int lane) {
  return irc_arena_format(&w->arena, "packFloat2x16(f16vec2(%s.%s))", w->names[s->args[lane / 2]],
                          lane % 2 ? "zw" : "xy");
}

// RAMP, INSERT, SHUFFLE, JOIN and PACK_HALVES, which put a vector together from lanes.
static const char *assemble(irc_glsl_writer *w, const irc_statement *s) {
  const char *parts[IRC_GLSL_MOST_LANES] = {0};
  assert(s->lanes <= IRC_GLSL_MOST_LANES);
  for (int lane = 0; lane < s->lanes; lane++) {
    if (s->op == IRC_LOOP_RAMP) {
      parts[lane] = irc_arena_format(&w->arena, "%d", lane);
    } else if (s->op == IRC_LOOP_INSERT) {
      parts[lane] = irc_glsl_lane(w, s->args[lane == s->immediate.i], lane);
    } else if (s->op == IRC_LOOP_JOIN) {
      parts[lane] = w->names[s->args[lane]];
    } else if (s->op == IRC_LOOP_PACK_HALVES) {
      parts[lane] = packed_pair(w, s, lane);
    } else {
      int pick = w->b->shuffles.items[s->immediate.i + lane];
      int width = irc_loop_lanes(w->b, s->args[0]);
      parts[lane] = irc_glsl_lane(w, s->args[pick / width], pick % width);
    }
  }
  return irc_glsl_join(w, s->dtype, parts, s->lanes);
}

static void move_fragment(irc_glsl_writer *w, const irc_statement *s, const char *verb,
                          irc_reg fragment) {
  static const char *const layouts[2][2] = {
      {"false", "true"},
      {"gl_CooperativeMatrixLayoutRowMajor", "gl_CooperativeMatrixLayoutColumnMajor"}};
  irc_glsl_line(w, "coopMat%s%s(%s, %s, %s);", verb, w->khr ? "" : "NV", w->names[fragment],
                irc_glsl_fragment_place(w, s), layouts[w->khr][s->immediate.i]);
}

static void open_loop(irc_glsl_writer *w, irc_reg reg, const irc_statement *s) {
  const char *counter = w->names[reg] = irc_arena_format(&w->arena, "i%d", reg);
  bool unrolls = irc_loop_at(w->b, s->args[1])->op == IRC_LOOP_FRAGMENT_LENGTH;
  irc_glsl_line(w, "[[%s]] for (%s %s = %s; %s < %s; %s += %s) {",
                unrolls ? "unroll" : "dont_unroll", value_type(w, s), counter, w->names[s->args[0]],
                counter, w->names[s->args[1]], counter,
                irc_glsl_constant(w, s->dtype, s->immediate));
  w->depth++;
}

static void emit_statement(irc_glsl_writer *w, irc_reg reg) {
  const irc_statement *s = irc_loop_at(w->b, reg);
  const char *x = w->names[s->args[0]], *y = w->names[s->args[1]], *z = w->names[s->args[2]];
  irc_arena *arena = &w->arena;
  switch (s->op) {
  case IRC_LOOP_NOTHING:
    break;
  case IRC_LOOP_CONSTANT:
    w->names[reg] = irc_glsl_constant(w, s->dtype, s->immediate);
    break;
  case IRC_LOOP_SPLAT:
    w->names[reg] = irc_arena_format(arena, "%s(%s)", value_type(w, s), x);
    break;
  case IRC_LOOP_EXTRACT:
    w->names[reg] = irc_glsl_lane(w, s->args[0], (int)s->immediate.i);
    break;
  case IRC_LOOP_BUFFER:
    w->names[reg] = irc_arena_format(arena, "buffers.at[%d]", (int)s->immediate.i);
    break;
  case IRC_LOOP_LOCAL:
  case IRC_LOOP_SHARED:
    irc_glsl_declare_array(w, reg);
    break;
  case IRC_LOOP_ID:
    define(w, reg, identifier(w, s));
    break;
  case IRC_LOOP_ADD ... IRC_LOOP_DOT:
  case IRC_LOOP_PAIR_HALVES ... IRC_LOOP_OPAQUE:
    define(w, reg, irc_glsl_operation(w, s));
    break;
  case IRC_LOOP_RAMP:
  case IRC_LOOP_INSERT:
  case IRC_LOOP_SHUFFLE:
  case IRC_LOOP_JOIN:
  case IRC_LOOP_PACK_HALVES:
    define(w, reg, assemble(w, s));
    break;
  case IRC_LOOP_VARIABLE:
  case IRC_LOOP_GET:
    define(w, reg, x);
    break;
  case IRC_LOOP_SET:
    irc_glsl_line(w, "%s = %s;", x, y);
    break;
  case IRC_LOOP_LOAD:
  case IRC_LOOP_LOAD_BITS:
    define(w, reg, irc_glsl_load(w, s));
    break;
  case IRC_LOOP_STORE:
    irc_glsl_store(w, s);
    break;
  case IRC_LOOP_FOR:
    open_loop(w, reg, s);
    break;
  case IRC_LOOP_IF:
    irc_glsl_line(w, "if (%s) {", x);
    w->depth++;
    break;
  case IRC_LOOP_ELSE:
  case IRC_LOOP_END:
    w->depth--;
    irc_glsl_line(w, s->op == IRC_LOOP_ELSE ? "} else {" : "}");
    w->depth += s->op == IRC_LOOP_ELSE;
    break;
  case IRC_LOOP_BREAK_IF:
    irc_glsl_line(w, "if (%s) break;", x);
    break;
  case IRC_LOOP_BARRIER:
    irc_glsl_line(w, "barrier();");
    break;
  case IRC_LOOP_SYNC:
    // lavapipe's lanes run in step, and it takes a subgroup's barrier for the workgroup's.
    irc_glsl_line(w, w->gpu->software ? "subgroupMemoryBarrierShared();" : "subgroupBarrier();");
    break;
  case IRC_LOOP_ANY:
    define(w, reg, irc_arena_format(arena, "subgroupAny(%s)", x));
    break;
  case IRC_LOOP_EXCHANGE:
    define(w, reg, irc_arena_format(arena, "subgroupShuffleXor(%s, %du)", x, (int)s->immediate.i));
    break;
  case IRC_LOOP_FRAGMENT_ZERO:
    define(w, reg, irc_arena_format(arena, "%s(0.0)", value_type(w, s)));
    break;
  case IRC_LOOP_FRAGMENT_LOAD:
    define(w, reg, NULL);
    move_fragment(w, s, "Load", reg);
    break;
  case IRC_LOOP_FRAGMENT_STORE:
    move_fragment(w, s, "Store", s->args[3]);
    break;
  case IRC_LOOP_FRAGMENT_FMA:
    define(w, reg,
           irc_arena_format(arena, "coopMatMulAdd%s(%s, %s, %s)", w->khr ? "" : "NV", x, y, z));
    break;
  case IRC_LOOP_FRAGMENT_LENGTH:
    w->names[reg] = irc_arena_format(arena, "%s.length()", x);
    break;
  case IRC_LOOP_FRAGMENT_GET:
    define(w, reg, irc_arena_format(arena, "float(%s[%s])", x, y));
    break;
  case IRC_LOOP_FRAGMENT_SET:
    irc_glsl_line(w, "%s[%s] = %s(%s);", x, y, irc_glsl_type(w, s->dtype, 1), z);
    break;
  case IRC_LOOP_SCRATCH:
  case IRC_LOOP_ADVANCE:
  case IRC_LOOP_STREAM:
  case IRC_LOOP_PREFETCH:
  case IRC_LOOP_LOOKUP:
    assert(!"a statement that only the CPU has");
  }
}

void irc_glsl_emit(const irc_loops *b, const irc_gpu *gpu, bool khr, irc_text *text) {
  irc_glsl_writer w = {.b = b, .gpu = gpu, .khr = khr, .depth = 1};
  w.names = IRC_ARENA_NEW(&w.arena, const char *, b->statements.count);
  for (irc_reg reg = 1; reg < b->statements.count; reg++) {
    emit_statement(&w, reg);
  }
  irc_glsl_header(&w, text);
  irc_text_format(text, "%s\nvoid main() {\n%s}\n", irc_text_string(&w.globals),
                  irc_text_string(&w.body));
  irc_text_free(&w.globals);
  irc_text_free(&w.body);
  irc_table_free(&w.declared);
  irc_arena_free(&w.arena);
}
