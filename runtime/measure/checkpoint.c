// Keeping the states that an entry writes.
#include "runtime/measure/checkpoint.h"

#include <string.h>

enum {
  // States are saved in pieces of this size. A piece of zeros, as most of a fresh cache is, takes
  // no memory. Lower means more transfers from a GPU.
  PIECE = 1 << 20,
  // Putting back more than this may take long enough for the CPU's workers to fall asleep.
  LONG_UNDO = 1 << 16,
};

// The caller frees the array.
static bool *find_written(const irc_executor *executor) {
  const irc_executable *executable = executor->executable;
  bool *written = IRC_NEW(bool, executable->states.count);
  // The interpreter's launches have no bindings.
  memset(written, executable->target == IRC_TARGET_REF, (size_t)executable->states.count);
  for (int i = 0; i < executor->entry->launches.count; i++) {
    const irc_launch *launch = &executor->entry->launches.items[i];
    for (int j = 0; j < launch->binding_count; j++) {
      if (launch->bindings[j].space == IRC_SPACE_STATE && launch->bindings[j].written) {
        written[launch->bindings[j].index] = true;
      }
    }
  }
  return written;
}

static bool read_piece(const irc_checkpoint *checkpoint, const irc_state_part *piece,
                       irc_diag *diag) {
  irc_binding binding = {IRC_SPACE_STATE, piece->state, piece->offset, piece->size};
  irc_executor *executor = checkpoint->executor;
  return executor->methods->read_binding(executor, &binding, checkpoint->scratch, diag);
}

static bool save_state(irc_checkpoint *checkpoint, int state, const char *zeros, irc_diag *diag) {
  size_t size = irc_type_bytes(&checkpoint->executor->executable->states.items[state].type);
  for (size_t offset = 0; offset < size; offset += PIECE) {
    irc_state_part piece = {state, offset, size - offset < PIECE ? size - offset : PIECE, zeros};
    if (!read_piece(checkpoint, &piece, diag)) {
      return false;
    }
    if (memcmp(checkpoint->scratch, zeros, piece.size) != 0) {
      void *copy = irc_store_allocate(&checkpoint->store, piece.size, diag);
      if (copy == NULL) {
        return false;
      }
      piece.data = memcpy(copy, checkpoint->scratch, piece.size);
    }
    IRC_PUSH(checkpoint->saved, piece);
  }
  return true;
}

bool irc_checkpoint_take(irc_checkpoint *checkpoint, irc_executor *executor, irc_diag *diag) {
  *checkpoint = (irc_checkpoint){executor};
  int count = executor->executable->states.count;
  if (count == 0) {
    return true;
  }
  checkpoint->scratch = irc_store_allocate(&checkpoint->store, 2 * (size_t)PIECE, diag);
  bool ok = checkpoint->scratch != NULL;
  bool *written = find_written(executor);
  for (int i = 0; ok && i < count; i++) {
    ok = !written[i] || save_state(checkpoint, i, checkpoint->scratch + PIECE, diag);
  }
  free(written);
  return ok;
}

void irc_checkpoint_free(irc_checkpoint *checkpoint) {
  free(checkpoint->saved.items);
  free(checkpoint->changed.items);
  irc_store_free(&checkpoint->store);
}

// Lists the runs of cache lines in which the scratch memory differs from the piece.
static void list_changes(irc_checkpoint *checkpoint, const irc_state_part *piece) {
  const char *old = piece->data;
  bool continues = false;
  for (size_t at = 0; at < piece->size; at += IRC_ALIGNMENT) {
    size_t size = piece->size - at < IRC_ALIGNMENT ? piece->size - at : IRC_ALIGNMENT;
    bool differs = memcmp(checkpoint->scratch + at, old + at, size) != 0;
    if (differs && !continues) {
      IRC_PUSH(checkpoint->changed,
               (irc_state_part){piece->state, piece->offset + at, 0, old + at});
    }
    if (differs) {
      checkpoint->changed.items[checkpoint->changed.count - 1].size += size;
      checkpoint->changed_bytes += size;
    }
    continues = differs;
  }
}

static bool put_back(const irc_checkpoint *checkpoint, irc_diag *diag) {
  irc_executor *executor = checkpoint->executor;
  return checkpoint->changed.count == 0 ||
         executor->methods->write_states(executor, checkpoint->changed.items,
                                         checkpoint->changed.count, diag);
}

bool irc_checkpoint_restore(irc_checkpoint *checkpoint, irc_diag *diag) {
  checkpoint->changed.count = 0;
  checkpoint->changed_bytes = 0;
  for (int i = 0; i < checkpoint->saved.count; i++) {
    const irc_state_part *piece = &checkpoint->saved.items[i];
    if (!read_piece(checkpoint, piece, diag)) {
      return false;
    }
    if (memcmp(checkpoint->scratch, piece->data, piece->size) != 0) {
      list_changes(checkpoint, piece);
    }
  }
  return put_back(checkpoint, diag);
}

bool irc_checkpoint_undo_run(const irc_checkpoint *checkpoint, irc_diag *diag) {
  irc_executor *executor = checkpoint->executor;
  bool wakes = checkpoint->changed_bytes > LONG_UNDO && executor->threads > 1;
  return put_back(checkpoint, diag) &&
         (!wakes || executor->methods->run(executor, &(irc_run){IRC_RUN_EMPTY}, diag));
}
