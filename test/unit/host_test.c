// What Linux says of other people's processors, from folders laid out as its own are.
#include "runtime/base/file.h"
#include "runtime/base/host.h"
#include "runtime/base/text.h"
#include "test/unit/check_main.h"

#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

enum { KIB = 1024 };

static void add_cache(const char *root, int cpu, int index, const char *const values[4]) {
  static const char *const names[] = {"level", "type", "size", "shared_cpu_list"};
  irc_arena arena = {0};
  irc_diag diag = {0};
  const char *folder = irc_arena_format(&arena, "%s/cpu%d/cache/index%d", root, cpu, index);
  ck_assert(irc_folder_make(folder, &diag));
  for (int i = 0; i < IRC_COUNT(names); i++) {
    const char *line = irc_arena_format(&arena, "%s\n", values[i]);
    ck_assert(irc_file_write(irc_arena_format(&arena, "%s/%s", folder, names[i]),
                             &(irc_bytes){line, strlen(line)}, 1, &diag));
  }
  irc_arena_free(&arena);
}

// Two large cores of two threads each, and four small ones that share an L2.
static void make_hybrid(const char *root) {
  static const char *const cores[] = {"0,2", "1,3", "0,2", "1,3", "4", "5", "6", "7"};
  for (int cpu = 0; cpu < IRC_COUNT(cores); cpu++) {
    bool large = cpu < 4;
    add_cache(root, cpu, 0, (const char *[]){"1", "Data", large ? "48K" : "32K", cores[cpu]});
    add_cache(root, cpu, 1, (const char *[]){"1", "Instruction", "16K", cores[cpu]});
    add_cache(
        root, cpu, 2,
        (const char *[]){"2", "Unified", large ? "1280K" : "2048K", large ? cores[cpu] : "4-7"});
    add_cache(root, cpu, 3, (const char *[]){"3", "Unified", "12288K", "0-7"});
  }
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk) {
  (void)status, (void)kind, (void)walk;
  return remove(path);
}

START_TEST(caches_follow_all_the_allowed_cpus) {
  char root[] = "/tmp/irc-host-XXXXXX";
  ck_assert_ptr_nonnull(mkdtemp(root));
  make_hybrid(root);
  irc_host_caches all = irc_host_caches_of(root, "0-7");
  irc_host_caches large = irc_host_caches_of(root, "0-3");
  irc_host_caches siblings = irc_host_caches_of(root, "0,2");
  ck_assert_int_eq(nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS), 0);

  ck_assert_int_eq(all.level[0].bytes / KIB, 32);
  ck_assert_int_eq(all.level[1].bytes / KIB, 1280);
  ck_assert_int_eq(large.level[0].bytes / KIB, 48);
  // Two threads take two cores, unless they are held to one. More add no cache.
  ck_assert_int_eq(irc_host_cache_capacity(&large.level[1], 1) / KIB, 1280);
  ck_assert_int_eq(irc_host_cache_capacity(&large.level[1], 2) / KIB, 2560);
  ck_assert_int_eq(irc_host_cache_capacity(&large.level[1], 4) / KIB, 2560);
  ck_assert_int_eq(irc_host_cache_capacity(&siblings.level[1], 2) / KIB, 1280);
  ck_assert_int_eq(irc_host_cache_capacity(&all.level[1], 8) / KIB, 2560 + 2048);
  ck_assert_int_eq(irc_host_cache_capacity(&all.level[2], 8) / KIB, 12288);
  ck_assert_int_eq(irc_host_caches_of(root, "0-1").level[0].total_bytes / KIB,
                   64); // the folder is gone
}
END_TEST

START_TEST(cpus_are_grouped_by_their_l3) {
  char root[] = "/tmp/irc-host-XXXXXX";
  ck_assert_ptr_nonnull(mkdtemp(root));
  for (int cpu = 0; cpu < 8; cpu++) {
    add_cache(root, cpu, 3,
              (const char *[]){"3", "Unified", "32768K", cpu % 4 < 2 ? "0-1,4-5" : "2-3,6-7"});
  }
  char online[64];
  snprintf(online, sizeof online, "%s/online", root);
  ck_assert(irc_file_write(online, &(irc_bytes){"0-7\n", 4}, 1, &(irc_diag){0}));
  irc_host_groups groups;
  irc_host_groups_read(root, &groups);
  ck_assert_int_eq(nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS), 0);
  ck_assert_int_eq(groups.count, 2);
  const int16_t expected[] = {0, 0, 1, 1, 0, 0, 1, 1};
  ck_assert_mem_eq(groups.of_cpu, expected, sizeof expected);
  irc_host_groups_read(root, &groups);
  ck_assert_int_eq(groups.count, 0);
}
END_TEST

#define GROUPS IRC_SOURCE_DIR "/test/unit/cgroup"

START_TEST(a_controller_is_found_anywhere_in_its_list) {
  ck_assert_int_eq(irc_host_cpu_quota(GROUPS "/version1_reversed.txt", GROUPS), 1);
  ck_assert_int_eq(irc_host_memory_limit(GROUPS "/version1_reversed.txt", GROUPS), 3000000);
  ck_assert_int_eq(irc_host_cpu_quota(GROUPS "/version1_others.txt", GROUPS), INT_MAX);
}
END_TEST

IRC_TEST_MAIN(cpus_are_grouped_by_their_l3, caches_follow_all_the_allowed_cpus,
              a_controller_is_found_anywhere_in_its_list)
