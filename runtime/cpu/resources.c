// The CPU's part of a context.
#include "runtime/cpu/resources.h"

static void *make_resources(const irc_context *context, const irc_executable *first,
                            irc_diag *diag) {
  (void)context, (void)first, (void)diag;
  irc_cpu_resources *resources = IRC_NEW(irc_cpu_resources, 1);
  *resources = (irc_cpu_resources){IRC_TURNS_INITIALIZER, PTHREAD_MUTEX_INITIALIZER};
  return resources;
}

static void free_resources(void *part) {
  irc_cpu_resources *resources = part;
  irc_pool_free(resources->pool);
  for (int i = 0; i < resources->idle.count; i++) {
    irc_store_free(&resources->idle.items[i].store);
  }
  free(resources->idle.items);
  free(resources);
}

irc_cpu_resources *irc_cpu_resources_of(irc_context *context, const irc_executable *executable) {
  static const irc_context_part_kind kind = {make_resources, free_resources};
  return irc_context_part(context, &kind, executable, NULL);
}

irc_pool *irc_cpu_resources_pool(irc_cpu_resources *resources, int threads, irc_diag *diag) {
  pthread_mutex_lock(&resources->lock);
  if (resources->pool == NULL) {
    resources->pool = irc_pool_new(threads, NULL, 0, diag);
  }
  irc_pool *pool = resources->pool;
  pthread_mutex_unlock(&resources->lock);
  return pool;
}

bool irc_workspace_borrow(irc_cpu_resources *resources, size_t arena_size, size_t scratch_size,
                          irc_workspace *workspace, irc_diag *diag) {
  pthread_mutex_lock(&resources->lock);
  *workspace = resources->idle.count > 0 ? resources->idle.items[--resources->idle.count]
                                         : (irc_workspace){0};
  pthread_mutex_unlock(&resources->lock);
  if (workspace->arena != NULL && workspace->arena_size >= arena_size &&
      workspace->scratch_size >= scratch_size) {
    return true;
  }
  irc_store_free(&workspace->store);
  workspace->arena_size = (size_t)irc_max((int64_t)workspace->arena_size, (int64_t)arena_size);
  workspace->scratch_size =
      (size_t)irc_max((int64_t)workspace->scratch_size, (int64_t)scratch_size);
  workspace->arena = irc_store_allocate(&workspace->store, workspace->arena_size, diag);
  workspace->scratch = irc_store_allocate(&workspace->store, workspace->scratch_size, diag);
  if (workspace->arena == NULL || workspace->scratch == NULL) {
    irc_store_free(&workspace->store);
    return false;
  }
  return true;
}

void irc_workspace_return(irc_cpu_resources *resources, const irc_workspace *workspace) {
  pthread_mutex_lock(&resources->lock);
  IRC_PUSH(resources->idle, *workspace);
  pthread_mutex_unlock(&resources->lock);
}
