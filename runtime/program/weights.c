// One copy of equal weights. They are kept in a tree that is ordered by size and then by content,
// so no hash has to be trusted, and a new weight is told from the rest by its first few bytes.
#include "runtime/program/weights.h"

#include "runtime/program/ircx.h"

#include <search.h>
#include <string.h>

typedef struct {
  irc_bytes bytes;
  int users; // constants that point at it
  irc_holding *home;
} weight;

// An executable's store. It outlives the executable while others use a weight that lies in it.
struct irc_holding {
  irc_store store;
  weight *weights; // those that lie in the store, with room for each constant
  int weight_count;
  weight **used;                // for each of the executable's constants
  IRC_VECTOR(irc_bytes) blocks; // all that the executable points at; none once it is freed
  bool has_lost;                // some of the store is no longer needed
};

static int by_content(const void *left, const void *right) {
  const irc_bytes *a = &((const weight *)left)->bytes;
  const irc_bytes *b = &((const weight *)right)->bytes;
  if (a->size != b->size) {
    return a->size < b->size ? -1 : 1;
  }
  return a->data == b->data || a->size == 0 ? 0 : memcmp(a->data, b->data, a->size);
}

// Gives back what is no longer needed, which may be the holding itself.
static void trim(irc_holding *holding) {
  IRC_VECTOR(irc_bytes) kept = {0};
  for (int i = 0; i < holding->blocks.count; i++) {
    IRC_PUSH(kept, holding->blocks.items[i]);
  }
  for (int i = 0; i < holding->weight_count; i++) {
    if (holding->weights[i].users > 0) {
      IRC_PUSH(kept, holding->weights[i].bytes);
    }
  }
  holding->has_lost = false;
  if (kept.count > 0 || holding->used != NULL) {
    irc_store_keep_only(&holding->store, kept.items, kept.count);
  } else {
    irc_store_free(&holding->store);
    free(holding->weights);
    free(holding);
  }
  free(kept.items);
}

static weight *intern(irc_context *context, irc_holding *holding, irc_bytes bytes) {
  weight *fresh = &holding->weights[holding->weight_count];
  *fresh = (weight){bytes, .home = holding};
  weight *const *node = (weight *const *)tsearch(fresh, &context->weights, by_content);
  if (node == NULL) {
    abort(); // as for any small allocation
  }
  if (*node == fresh) {
    holding->weight_count++;
    context->weight_bytes += bytes.size;
  }
  (*node)->users++;
  return *node;
}

void irc_weights_share(irc_context *context, irc_executable *executable) {
  int count = executable->constants.count;
  irc_holding *holding = IRC_NEW(irc_holding, 1);
  *holding = (irc_holding){executable->store, IRC_NEW(weight, count), 0, IRC_NEW(weight *, count)};
  executable->store = (irc_store){0};
  executable->holding = holding;
  executable->context = irc_context_retain(context);

  pthread_mutex_lock(&context->lock);
  for (int i = 0; i < count; i++) {
    holding->used[i] = intern(context, holding, executable->constants.items[i]);
    executable->constants.items[i] = holding->used[i]->bytes;
  }
  irc_ircx_blocks blocks = irc_ircx_list_blocks(executable);
  for (int i = 0; i < blocks.count; i++) {
    IRC_PUSH(holding->blocks, (irc_bytes){*blocks.items[i].data, blocks.items[i].size});
  }
  free(blocks.items);
  trim(holding);
  pthread_mutex_unlock(&context->lock);
}

void irc_weights_release(irc_executable *executable) {
  irc_context *context = executable->context;
  irc_holding *holding = executable->holding;
  IRC_VECTOR(irc_holding *) losers = {0};
  pthread_mutex_lock(&context->lock);
  holding->has_lost = true;
  IRC_PUSH(losers, holding);
  for (int i = 0; i < executable->constants.count; i++) {
    weight *used = holding->used[i];
    if (--used->users > 0) {
      continue;
    }
    tdelete(used, &context->weights, by_content);
    context->weight_bytes -= used->bytes.size;
    if (!used->home->has_lost) {
      used->home->has_lost = true;
      IRC_PUSH(losers, used->home);
    }
  }
  free((void *)holding->used);
  free(holding->blocks.items);
  holding->used = NULL;
  holding->blocks.count = 0;
  for (int i = 0; i < losers.count; i++) {
    trim(losers.items[i]);
  }
  pthread_mutex_unlock(&context->lock);
  free((void *)losers.items);
  irc_context_free(context);
}
