// A program's outputs after a run: fetching, checking, saving and summarising them.
#ifndef IRC_RUNTIME_PROGRAM_OUTPUTS_H
#define IRC_RUNTIME_PROGRAM_OUTPUTS_H

#include "runtime/base/text.h"
#include "runtime/program/executor.h"

// Zero it before use.
typedef struct {
  irc_tensor *items; // in the entry's order
  int count;
  irc_store store;
} irc_outputs;

// Makes room for the visible outputs, at their bounds.
bool irc_outputs_allocate(irc_outputs *outputs, const irc_entry *entry, irc_diag *diag);

// Replaces the contents with the results of the executor's last run, the hidden ones too.
bool irc_outputs_read(irc_outputs *outputs, irc_executor *executor, irc_diag *diag);

// Performs the program's `expect` instructions. A failure is located at its line.
bool irc_outputs_check(const irc_outputs *outputs, const irc_executor *executor, irc_diag *diag);

// The same on the executor's last run, reading no more of it than they need.
bool irc_outputs_check_run(irc_executor *executor, irc_diag *diag);

// Writes FOLDER/output_0.npy and so on.
bool irc_outputs_save(const irc_outputs *outputs, const irc_entry *entry, const char *folder,
                      irc_diag *diag);

// Adds each output's name, type, first elements and statistics.
void irc_outputs_summarise(const irc_outputs *outputs, const irc_entry *entry, irc_text *text);

void irc_outputs_free(irc_outputs *outputs);

#endif
