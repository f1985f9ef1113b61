// Matrices in shared memory, and filling them from a kernel's operands.
//
// All of a workgroup's panels lie in one array of 32-bit words, which is read and written in pieces
// of 16 bytes: four f32, eight f16, or four words that each hold four depths of bytes.
#ifndef IRC_TARGETS_VULKAN_SCHEDULE_PANEL_H
#define IRC_TARGETS_VULKAN_SCHEDULE_PANEL_H

#include "targets/vulkan/schedule/packed.h"

enum { IRC_PIECE_WORDS = 4, IRC_MOST_REGISTERS = 32 };

// A factor of a product. Its lines are the result's rows or columns, and its depth is summed over.
typedef struct {
  int lines, depth;
  bool along_depth; // a piece holds neighbouring depths of one line, not neighbouring lines
  bool halves;      // of f16
  int pad_interval; // along the depth: the lines from one gap of padding to the next
  irc_reg memory, start;
  bool integers; // of i32. As a factor, it counts its depth in words of four bytes
} irc_panel;

static inline int irc_piece_elements(const irc_panel *panel) {
  return panel->halves ? 2 * IRC_PIECE_WORDS : IRC_PIECE_WORDS;
}

int irc_panel_words(const irc_panel *panel);
// The words from one line to the next, or from one depth to the next. It needs a `pad_interval`
// of 1.
int irc_panel_pitch(const irc_panel *panel);
// Where the piece that starts at a line and a depth lies in `memory`.
irc_reg irc_panel_offset(irc_loops *b, const irc_panel *panel, irc_reg line, irc_reg depth);
// The words to the piece that is so many lines and depths on from the start of a padding interval.
int irc_panel_distance(const irc_panel *panel, int lines, int depth);

// Pieces of a panel of f32 or i32.
irc_reg irc_panel_load(irc_loops *b, const irc_panel *panel, irc_reg offset);
void irc_panel_store(irc_loops *b, const irc_panel *panel, irc_reg offset, irc_reg value,
                     irc_reg mask);

// Stages one operand in a panel, through the registers of all the workgroup's threads. Lines past
// the operand's end repeat the last, and depths past it are 0.
typedef struct {
  const irc_shader *shader;
  irc_panel panel;
  int node;
  irc_axes line_axes, depth_axes;
  int64_t line_reach, depth_reach; // how far all the fetches go
  bool transposed;                 // the operand is read along the depth, though the panel is not
  // If given, depths outside this range repeat the nearer end of it instead.
  irc_reg lowest_depth, highest_depth;
  irc_packed_reader reader; // if it has weights, they are decoded as they are stored
} irc_staging;

// What one thread has fetched and not yet stored. Nothing is computed from these values until
// then, so the thread does not wait for them.
typedef struct {
  irc_reg items[IRC_MOST_REGISTERS];
  int count;
} irc_registers;

// Whether a node's value is an f16.
bool irc_is_widened_half(const irc_kernel *kernel, int node);
// Whether an operand is nearer to contiguous along its depth than along its lines.
bool irc_runs_along_depth(const irc_kernel *kernel, int node, irc_axes line_axes,
                          irc_axes depth_axes);

// The depths in one piece of a panel that is along the depth.
static inline int irc_piece_depths(const irc_panel *panel) {
  return irc_piece_elements(panel) * (panel->integers ? 4 : 1);
}

// The pieces that each thread moves. Packed weights move as transposed ones do.
int irc_staging_passes(const irc_panel *panel, bool transposed, int threads);

irc_registers irc_staging_load(const irc_staging *staging, irc_reg first_line, irc_reg first_depth);
// `shift` is added to the panel's start.
void irc_staging_store(const irc_staging *staging, const irc_registers *prefetched, irc_reg shift);

// Carrying fetched values round a loop.
irc_registers irc_registers_variables(irc_loops *b, irc_registers values);
irc_registers irc_registers_get(irc_loops *b, irc_registers variables);
void irc_registers_set(irc_loops *b, const irc_registers *variables, irc_registers values);

#endif
