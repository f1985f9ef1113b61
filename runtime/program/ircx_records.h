// What the sections of a .ircx file's description hold.
#ifndef IRC_RUNTIME_PROGRAM_IRCX_RECORDS_H
#define IRC_RUNTIME_PROGRAM_IRCX_RECORDS_H

#include "runtime/program/ircx.h"
#include "runtime/program/ircx_stream.h"

// Something's reference to a block.
typedef struct {
  int number;
  irc_ircx_block block;
} irc_block_claim;

// Set the stream, the executable and the blocks, and free the claims' items afterwards.
typedef struct {
  irc_stream stream;
  irc_executable *executable;
  irc_entry *entry; // the one in hand
  int entries_done;
  IRC_VECTOR(irc_block_claim) claims;
  irc_ircx_blocks *blocks;
} irc_describer;

// Writes or reads the fields of one section, as the stream does.
typedef void irc_transfer(irc_describer *d);

irc_transfer irc_transfer_model, irc_transfer_code, irc_transfer_ceilings, irc_transfer_memory,
    irc_transfer_sizes, irc_transfer_entry, irc_transfer_steps, irc_transfer_blocks;

// The whole description, which has one entry, no state and no sections.
void irc_read_version_1(irc_describer *d);

#endif
