// Executables that share a context's weights, threads and working memory, on the CPU.
#include "runtime/base/table.h"
#include "test/unit/context_harness.h"

#include <dirent.h>
#include <sys/mman.h>
#include <unistd.h>

static irc_context *new_context(int threads) {
  irc_diag diag = {0};
  irc_context *context = irc_context_new(threads, -1, &diag);
  ck_assert_ptr_nonnull(context);
  return context;
}

static bool is_resident(const void *weight) {
  const char *middle = (const char *)weight + WEIGHT_BYTES / 2;
  unsigned char state = 0;
  void *page = (void *)(middle - (uintptr_t)middle % (uintptr_t)sysconf(_SC_PAGESIZE));
  return mincore(page, 1, &state) == 0 && (state & 1) != 0;
}

START_TEST(equal_weights_are_held_once_wherever_they_came_from) {
  irc_diag diag = {0};
  char folder[] = "/tmp/irc-context-XXXXXX";
  ck_assert_ptr_nonnull(mkdtemp(folder));
  char path[64];
  snprintf(path, sizeof path, "%s/model.ircx", folder);
  irc_executable *outside = compile_into(NULL, "cpu", 2, 1, "on");
  ck_assert(irc_executable_save(outside, path, &diag));
  irc_executable_free(outside);
  irc_store store = {0};
  irc_bytes file = {0};
  file.data = irc_store_map(&store, path, &file.size, &diag);

  irc_context *context = new_context(0);
  irc_executable *all[] = {compile_into(context, "cpu", 1, 1, NULL),
                           compile_into(context, "cpu", 2, 1, "on"),
                           irc_context_load(context, path, &diag),
                           irc_context_load_bytes(context, file.data, file.size, &diag)};
  irc_store_free(&store);
  unlink(path);
  rmdir(folder);
  ck_assert_str_eq(all[1]->stages.items[0].name, "cache hit");
  ck_assert_uint_eq(irc_context_weight_bytes(context), 2 * (size_t)WEIGHT_BYTES);
  const void *first = all[0]->constants.items[0].data;
  for (int i = 0; i < IRC_COUNT(all); i++) { // each outlives the one that brought the weights
    ck_assert_ptr_eq(all[i]->constants.items[0].data, first);
    runner r = open_runner(all[i], 1);
    ck_assert_msg(runs_right(&r), "executable %d", i);
    close_runner(&r);
    irc_executable_free(all[i]);
  }
  ck_assert_uint_eq(irc_context_weight_bytes(context), 0);
  irc_context_free(context);
}

START_TEST(a_weight_goes_with_its_last_user) {
  irc_context *context = new_context(1);
  irc_executable *first = compile_into(context, "cpu", 1, 1, NULL);
  irc_executable *second = compile_into(context, "cpu", 1, 2, NULL);
  ck_assert_uint_eq(irc_context_weight_bytes(context), 3 * (size_t)WEIGHT_BYTES);
  const void *common = first->constants.items[0].data;
  const void *own = first->constants.items[1].data;
  // Its own copy of the common weight lay just before the other.
  ck_assert(!is_resident((const char *)second->constants.items[1].data - WEIGHT_BYTES));
  ck_assert(is_resident(own));
  irc_executable_free(first);
  ck_assert(is_resident(common) && !is_resident(own));
  ck_assert_uint_eq(irc_context_weight_bytes(context), 2 * (size_t)WEIGHT_BYTES);
  irc_context_free(context);
  runner r = open_runner(second, 2);
  ck_assert(runs_right(&r));
  close_runner(&r);
  irc_executable_free(second);
}

// Those that `seen` lacks, which it then has. A thread may be listed for a while after it is
// joined.
static int count_new_threads(irc_table *seen) {
  DIR *tasks = opendir("/proc/self/task");
  ck_assert_ptr_nonnull(tasks);
  size_t before = seen->count;
  for (const struct dirent *task; (task = readdir(tasks)) != NULL;) {
    irc_table_put(seen, task->d_name, strlen(task->d_name), 0);
  }
  closedir(tasks);
  return (int)(seen->count - before);
}

START_TEST(instances_share_one_pool_unless_they_ask_for_their_own) {
  irc_diag diag = {0};
  irc_context *context = new_context(3);
  irc_executable *executables[] = {compile_into(context, "cpu", 3, 1, NULL),
                                   compile_into(context, "cpu", 2, 1, NULL)};
  ck_assert_int_eq(executables[0]->threads, 3);
  irc_table seen = {0};
  count_new_threads(&seen);
  irc_instance *instances[] = {irc_instance_new(executables[0], 0, -1, &diag),
                               irc_instance_new(executables[0], 3, -1, &diag),
                               irc_instance_new(executables[1], 0, -1, &diag), NULL};
  ck_assert_int_eq(count_new_threads(&seen), 2);
  instances[3] = irc_instance_new(executables[0], 2, -1, &diag);
  ck_assert_int_eq(count_new_threads(&seen), 1);
  irc_table_free(&seen);
  for (int i = 0; i < IRC_COUNT(instances); i++) {
    irc_instance_free(instances[i]);
  }
  irc_executable_free(executables[0]);
  irc_executable_free(executables[1]);
  irc_context_free(context);
  ck_assert_ptr_null(irc_context_new(-1, -1, &diag));
  ck_assert_int_eq(diag.status, IRC_BAD_INPUT);
}

START_TEST(callers_take_turns_on_the_pool) {
  check_runs_from_several_threads("cpu", 2, 100);
}

START_TEST(callers_with_no_pool_run_at_once) {
  check_runs_from_several_threads("cpu", 1, 100);
}

IRC_TEST_MAIN(equal_weights_are_held_once_wherever_they_came_from, a_weight_goes_with_its_last_user,
              instances_share_one_pool_unless_they_ask_for_their_own,
              callers_take_turns_on_the_pool, callers_with_no_pool_run_at_once)
