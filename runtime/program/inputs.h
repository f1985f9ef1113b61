// A program's inputs: read from the user's files, or made up from a seed.
#ifndef IRC_RUNTIME_PROGRAM_INPUTS_H
#define IRC_RUNTIME_PROGRAM_INPUTS_H

#include "runtime/base/progress.h"
#include "runtime/program/executor.h"

typedef struct {
  const char *name; // NULL to go by position
  int position;
  const char *path;
  irc_tensor tensor;
} irc_tensor_file;

typedef IRC_VECTOR(irc_tensor_file) irc_tensor_files;

typedef struct {
  const char *name;
  irc_tensor tensor;
  const char *origin; // for people: a file's path, "seed 0", "ones" or "frozen"
  bool given;
} irc_input;

// Zero it before use. Add files, then bind them to an entry's inputs.
typedef struct {
  irc_tensor_files files;
  irc_input *items; // once bound: one for each of the entry's inputs, with its exact type
  int count;
  irc_arena arena;
  irc_store store;
} irc_inputs;

// Reads every FOLDER/PREFIX_N.npy or .pb, in the order of N, which becomes its position.
bool irc_tensor_files_read(const char *folder, const char *prefix, irc_arena *arena,
                           irc_store *store, irc_tensor_files *files, irc_diag *diag);

bool irc_inputs_add_file(irc_inputs *inputs, const char *name, const char *path, irc_diag *diag);
// A file added by name takes the place of the folder's file for the same input.
bool irc_inputs_add_folder(irc_inputs *inputs, const char *folder, irc_diag *diag);

// Checks the files against the inputs, converts their elements where that is safe (with a note),
// and makes up the rest.
bool irc_inputs_bind(irc_inputs *inputs, const irc_entry *entry, uint64_t seed,
                     const irc_progress *progress, irc_diag *diag);

bool irc_inputs_write(const irc_inputs *inputs, irc_executor *executor, irc_diag *diag);
void irc_inputs_free(irc_inputs *inputs);

// Makes up the input at `position`. Floats are uniform in [-1, 1), and integers in [0, limit). A
// frozen input has its one value.
void irc_input_generate(const irc_port *port, int position, uint64_t seed, void *data);

// Fails when the port is frozen at a value other than `data`.
bool irc_input_check_frozen(const irc_port *port, const void *data, irc_diag *diag);

#endif
