// The .ircx file: an executable, stored. docs/deploying.md describes the layout, and
// irc/runtime.h has the functions that load and save one.
#ifndef IRC_RUNTIME_PROGRAM_IRCX_H
#define IRC_RUNTIME_PROGRAM_IRCX_H

#include "runtime/base/text.h"
#include "runtime/program/executable.h"

// Whether the name ends in .ircx, or the file starts as one does.
bool irc_is_ircx(const char *path);

// The size of the file that it would be saved as.
size_t irc_ircx_size(const irc_executable *executable);

// A file is this header, a description of the executable, then its blocks: code, constants and
// frozen inputs.
typedef struct {
  char magic[8];
  uint64_t version;
  uint64_t checksum; // of all that follows it, to the end of the description
  uint64_t file_size, description_size;
  uint64_t block_checksum;
} irc_ircx_header;

// The rest is how ircx.c gets at the description.

enum {
  IRC_IRCX_VERSION = 2, // the one that is written
  IRC_IRCX_PAGE = 4096, // a block of this size or more starts at a multiple of it
};

typedef struct {
  const void **data; // the executable's pointer to it, or NULL if it has no use for it
  size_t size, alignment;
} irc_ircx_block;

// In the order that they are stored. Zero it before use, and free its items after.
typedef IRC_VECTOR(irc_ircx_block) irc_ircx_blocks;

void irc_ircx_describe(const irc_executable *executable, irc_text *description,
                       irc_ircx_blocks *blocks);

irc_ircx_blocks irc_ircx_list_blocks(const irc_executable *executable);

// Fills an empty executable with all but the blocks' data, and checks that it is consistent.
bool irc_ircx_read_description(irc_bytes description, int version, irc_executable *executable,
                               irc_ircx_blocks *blocks, irc_diag *diag);

#endif
