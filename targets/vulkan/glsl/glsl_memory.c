// GLSL for loads and stores. An aligned access to neighbouring elements is one wide access, and any
// other is one for each lane.
#include "targets/vulkan/glsl/glsl_writer.h"

#include <assert.h>
#include <inttypes.h>
#include <string.h>

static int access_lanes(const irc_loops *b, const irc_statement *s) {
  return s->op == IRC_LOOP_STORE ? irc_loop_lanes(b, s->args[3]) : s->lanes;
}

static bool is_aligned(const irc_loops *b, const irc_statement *s) {
  int lanes = access_lanes(b, s);
  return lanes != 3 && irc_loop_lanes(b, s->args[1]) == 1 && irc_loop_lanes(b, s->args[2]) <= 1 &&
         irc_loop_known_multiple(b, s->args[1]) % lanes == 0;
}

// GLSL gives an array one element type. It is a vector if every access can use one.
static bool holds_vectors(const irc_loops *b, irc_reg array) {
  for (irc_reg reg = array; reg < b->statements.count; reg++) {
    const irc_statement *s = irc_loop_at(b, reg);
    if ((s->op == IRC_LOOP_LOAD || s->op == IRC_LOOP_STORE) && s->args[0] == array &&
        !(access_lanes(b, s) == 4 && is_aligned(b, s))) {
      return false;
    }
  }
  return true;
}

// The name of an array of vectors begins with 'v'.
static int array_width(const irc_glsl_writer *w, irc_reg array) {
  return w->names[array][0] == 'v' ? 4 : 1;
}

void irc_glsl_declare_array(irc_glsl_writer *w, irc_reg array) {
  const irc_statement *s = irc_loop_at(w->b, array);
  int width = holds_vectors(w->b, array) ? 4 : 1;
  w->names[array] = irc_arena_format(&w->arena, "%s%d", width == 4 ? "vectors" : "array", array);
  irc_text_format(&w->globals, "%s%s %s[%" PRId64 "];\n", s->op == IRC_LOOP_SHARED ? "shared " : "",
                  irc_glsl_type(w, s->dtype, width), w->names[array],
                  irc_ceil_div(s->immediate.i, width));
}

// offset / width + extra. A constant term stays outside the shift, so that the driver can make it
// the instruction's displacement.
static const char *element_index(irc_glsl_writer *w, irc_reg offset, int width, int extra) {
  const irc_statement *s = irc_loop_at(w->b, offset);
  irc_scalar constant = {.i = 0};
  if (irc_loop_is_constant(w->b, offset, &constant)) {
    return irc_glsl_constant(w, s->dtype, (irc_scalar){.i = constant.i / width + extra});
  }
  if (s->op == IRC_LOOP_ADD && irc_loop_is_constant(w->b, s->args[1], &constant) &&
      constant.i % width == 0) {
    offset = s->args[0];
  } else {
    constant.i = 0;
  }
  const char *index = w->names[offset];
  if (width > 1) {
    index = irc_arena_format(&w->arena, "(%s >> %d)", index, __builtin_ctz(width));
  }
  constant.i = constant.i / width + extra;
  return constant.i == 0 ? index
                         : irc_arena_format(&w->arena, "%s + %s", index,
                                            irc_glsl_constant(w, s->dtype, constant));
}

static irc_dtype stored_type(irc_dtype dtype) {
  return dtype == IRC_BOOL ? IRC_U8 : dtype;
}

static const char *buffer_element(irc_glsl_writer *w, irc_reg buffer, irc_dtype dtype, int width,
                                  const char *index) {
  int parameter = (int)irc_loop_at(w->b, buffer)->immediate.i;
  bool written = w->b->parameters.items[parameter].written;
  const char *element = irc_glsl_type(w, stored_type(dtype), width);
  const char *type = irc_arena_format(&w->arena, "%s_%s", written ? "Out" : "In", element);
  int size = irc_dtype_size(dtype) * width;
  if (irc_table_find(&w->declared, type, strlen(type)) < 0) {
    irc_table_put(&w->declared, type, strlen(type), 0);
    irc_text_format(&w->globals,
                    "layout(buffer_reference, std430, buffer_reference_align = %d) restrict "
                    "%sbuffer %s { %s at[]; };\n",
                    size, written ? "" : "readonly ", type, element);
  }
  // A subscript has 32 bits, so a longer offset goes into the address.
  if (w->b->index_type == IRC_I64) {
    return irc_arena_format(&w->arena, "%s(pack64(%s) + uint64_t(%s) * %dul).at[0]", type,
                            w->names[buffer], index, size);
  }
  return irc_arena_format(&w->arena, "%s(%s).at[%s]", type, w->names[buffer], index);
}

static bool is_buffer(const irc_glsl_writer *w, irc_reg memory) {
  return irc_loop_at(w->b, memory)->op == IRC_LOOP_BUFFER;
}

// GLSL refuses a constant subscript outside its array, even under a mask or in a branch that is
// never taken. Such an access does not happen, so element 0 stands in for it.
static const char *subscript(irc_glsl_writer *w, const irc_statement *s, int width, int lane) {
  bool scattered = irc_loop_lanes(w->b, s->args[1]) > 1;
  int extra = scattered || lane < 0 ? 0 : lane;
  irc_scalar offset;
  if (irc_loop_is_constant(w->b, s->args[1], &offset)) {
    int64_t element = offset.i + extra;
    if (element < 0 ||
        (!is_buffer(w, s->args[0]) && element >= irc_loop_at(w->b, s->args[0])->immediate.i)) {
      return "0";
    }
  }
  return scattered ? irc_glsl_lane(w, s->args[1], lane)
                   : element_index(w, s->args[1], width, extra);
}

// The whole access if `lane` is -1.
static const char *place(irc_glsl_writer *w, const irc_statement *s, int lane) {
  int width = lane < 0 ? access_lanes(w->b, s) : 1;
  const char *index = subscript(w, s, width, lane);
  if (is_buffer(w, s->args[0])) {
    return buffer_element(w, s->args[0], s->dtype, width, index);
  }
  return irc_arena_format(&w->arena, w->b->index_type == IRC_I64 ? "%s[int(%s)]" : "%s[%s]",
                          w->names[s->args[0]], index);
}

static bool is_whole(const irc_glsl_writer *w, const irc_statement *s) {
  return is_buffer(w, s->args[0]) ? is_aligned(w->b, s)
                                  : array_width(w, s->args[0]) == access_lanes(w->b, s);
}

static const char *masked(irc_glsl_writer *w, const irc_statement *s, const char *value, int lane) {
  const char *type = irc_glsl_type(w, s->dtype, lane < 0 ? s->lanes : 1);
  if (s->dtype == IRC_BOOL) {
    value = irc_arena_format(&w->arena, "%s(%s)", type, value);
  }
  return s->args[2] == IRC_NO_REG
             ? value
             : irc_arena_format(&w->arena, "%s ? %s : %s(0)", irc_glsl_lane(w, s->args[2], lane),
                                value, type);
}

const char *irc_glsl_load(irc_glsl_writer *w, const irc_statement *s) {
  if (s->op == IRC_LOOP_LOAD_BITS) {
    int width = 16 / irc_dtype_size(irc_loop_dtype(w->b, s->args[0]));
    return masked(w, s, buffer_element(w, s->args[0], IRC_U32, 4, subscript(w, s, width, -1)), -1);
  }
  if (is_whole(w, s)) {
    return masked(w, s, place(w, s, -1), -1);
  }
  const char *parts[IRC_GLSL_MOST_LANES] = {0};
  for (int lane = 0; lane < s->lanes; lane++) {
    parts[lane] = masked(w, s, place(w, s, lane), lane);
  }
  return irc_glsl_join(w, s->dtype, parts, s->lanes);
}

static void store_part(irc_glsl_writer *w, const irc_statement *s, int lane) {
  const char *value = lane < 0 ? w->names[s->args[3]] : irc_glsl_lane(w, s->args[3], lane);
  if (s->dtype == IRC_BOOL && is_buffer(w, s->args[0])) {
    const char *bytes = irc_glsl_type(w, IRC_U8, lane < 0 ? access_lanes(w->b, s) : 1);
    value = irc_arena_format(&w->arena, "%s(%s)", bytes, value);
  }
  if (s->args[2] == IRC_NO_REG) {
    irc_glsl_line(w, "%s = %s;", place(w, s, lane), value);
  } else {
    irc_glsl_line(w, "if (%s) %s = %s;", irc_glsl_lane(w, s->args[2], lane), place(w, s, lane),
                  value);
  }
}

void irc_glsl_store(irc_glsl_writer *w, const irc_statement *s) {
  if (is_whole(w, s)) {
    store_part(w, s, -1);
    return;
  }
  for (int lane = 0; lane < access_lanes(w->b, s); lane++) {
    store_part(w, s, lane);
  }
}

const char *irc_glsl_fragment_place(irc_glsl_writer *w, const irc_statement *s) {
  assert(array_width(w, s->args[0]) == 4);
  return irc_arena_format(&w->arena, "%s, uint(%s), uint(%s)", w->names[s->args[0]],
                          element_index(w, s->args[1], 4, 0), element_index(w, s->args[2], 4, 0));
}
