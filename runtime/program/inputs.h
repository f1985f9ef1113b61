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
  bool unpacked; // from an archive, into memory of its own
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
  // For a program whose shapes vary, set these before binding. The values are for the made-up
  // inputs, and are replaced where a file has the dimension. They are freed with the rest.
  const irc_sizes *sizes;
  int64_t *values;
  irc_arena arena;
  irc_store store;
} irc_inputs;

// Whether the path that --data gives is an .npz file, and not a folder.
bool irc_data_is_archive(const char *path);

// Reads every FOLDER/PREFIX_N.npy or .pb, or an archive's arrays PREFIX_N, in the order of N, which
// becomes its position. PREFIX is "input" or "output". An archive's inputs may also go by name.
bool irc_tensor_files_read(const char *path, const char *prefix, irc_arena *arena, irc_store *store,
                           irc_tensor_files *files, irc_diag *diag);

bool irc_inputs_add_file(irc_inputs *inputs, const char *name, const char *path, irc_diag *diag);
// A file added by name before this takes the place of the folder's or archive's for the same input.
bool irc_inputs_add_folder(irc_inputs *inputs, const char *path, irc_diag *diag);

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
