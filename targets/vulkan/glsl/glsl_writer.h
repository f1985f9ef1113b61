// What the files of the GLSL emitter share.
#ifndef IRC_TARGETS_VULKAN_GLSL_GLSL_WRITER_H
#define IRC_TARGETS_VULKAN_GLSL_GLSL_WRITER_H

#include "targets/vulkan/glsl/glsl.h"

enum { IRC_GLSL_MOST_LANES = 4 };

typedef enum { IRC_HELPER_DIVIDE = 1, IRC_HELPER_BF16 = 2, IRC_HELPER_DOT = 4 } irc_glsl_helper;

typedef struct {
  const irc_loops *b;
  const irc_gpu *gpu;
  bool khr;           // as in irc_glsl_emit
  irc_arena arena;    // owns every piece of text but the two below
  irc_text globals;   // declarations, which are added as the body comes to need them
  irc_text body;      // of main
  irc_table declared; // the buffer types in `globals`
  const char **names; // of each value: a variable, or an expression that costs nothing
  unsigned helpers;   // the irc_glsl_helper functions that the body calls
  int depth;          // of indentation
} irc_glsl_writer;

// glsl_values.c
const char *irc_glsl_type(irc_glsl_writer *w, irc_dtype dtype, int lanes);
const char *irc_glsl_lane(irc_glsl_writer *w, irc_reg value, int lane);
// A constructor of `lanes` scalars, or the one scalar.
const char *irc_glsl_join(irc_glsl_writer *w, irc_dtype dtype, const char *const *parts, int lanes);
const char *irc_glsl_constant(irc_glsl_writer *w, irc_dtype dtype, irc_scalar value);
// Arithmetic, comparisons, selections and conversions.
const char *irc_glsl_operation(irc_glsl_writer *w, const irc_statement *s);

// glsl_memory.c
void irc_glsl_declare_array(irc_glsl_writer *w, irc_reg array);
const char *irc_glsl_load(irc_glsl_writer *w, const irc_statement *s);
void irc_glsl_store(irc_glsl_writer *w, const irc_statement *s);
// The array, element and pitch arguments of a fragment's load or store.
const char *irc_glsl_fragment_place(irc_glsl_writer *w, const irc_statement *s);

// glsl_header.c: all that comes before `globals`.
void irc_glsl_header(const irc_glsl_writer *w, irc_text *text);

// glsl.c: adds a line to the body.
IRC_PRINTF(2) void irc_glsl_line(irc_glsl_writer *w, const char *format, ...);

#endif
