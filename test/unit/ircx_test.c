// Storing an executable, and refusing a file that is not whole.
#include "irc/compiler.h"
#include "runtime/base/table.h"
#include "runtime/program/ircx.h"
#include "test/unit/check_main.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

static irc_executable *compile(void) {
  irc_diag diag = {0};
  irc_compiler *compiler = irc_compiler_new();
  irc_executable *executable =
      irc_compile_file(compiler, IRC_SOURCE_DIR "/test/deploy/Inputs/model.ir", &diag);
  ck_assert_msg(executable != NULL, "%s", diag.message);
  irc_compiler_free(compiler);
  return executable;
}

// Frees the executable.
static irc_text file_of(irc_executable *executable) {
  char path[] = "ircx_test-XXXXXX";
  close(mkstemp(path));
  irc_diag diag = {0};
  irc_store store = {0};
  irc_text file = {0};
  size_t size = 0;
  ck_assert(irc_executable_save(executable, path, &diag));
  const void *bytes = irc_store_map(&store, path, &size, &diag);
  ck_assert_uint_eq(size, irc_ircx_size(executable));
  irc_text_append(&file, bytes, size);
  irc_store_free(&store);
  irc_executable_free(executable);
  unlink(path);
  return file;
}

static void check_refused(const irc_text *file, size_t size, const char *words) {
  irc_diag diag = {0};
  if (irc_executable_load_bytes(file->data, size, &diag) != NULL || diag.status != IRC_BAD_INPUT ||
      strstr(diag.message, words) == NULL) {
    ck_abort_msg("wanted '%s' at %zu bytes, found '%s'", words, size, diag.message);
  }
}

START_TEST(loading_and_saving_changes_nothing) {
  irc_executable *executable = compile();
  static const float value[6] = {1, 2, 3, 4, 5, 6};
  irc_main_entry(executable)->inputs.items[0].frozen = value;
  irc_text first = file_of(executable);
  executable = irc_executable_load_bytes(first.data, first.size, &(irc_diag){0});
  ck_assert_ptr_nonnull(executable);
  ck_assert_mem_eq(irc_main_entry(executable)->inputs.items[0].frozen, value, sizeof value);
  ck_assert_int_eq(irc_main_entry(executable)->checks.count, 1);
  ck_assert_int_ge(executable->ceiling_kernels->kernels.count, 4);
  irc_text second = file_of(executable);
  ck_assert_uint_eq(first.size, second.size);
  ck_assert(memcmp(first.data, second.data, first.size) == 0);
  irc_text_free(&first);
  irc_text_free(&second);
}

START_TEST(any_cut_or_changed_bit_is_refused) {
  irc_text file = file_of(compile());
  for (size_t at = 0; at < file.size; at++) {
    check_refused(&file, at, at == 0 ? "not a compiled model" : "truncated");
    char original = file.data[at];
    file.data[at] = (char)(original ^ 1 << at % 8);
    check_refused(&file, file.size, at < sizeof(irc_ircx_header) ? "" : "damaged");
    file.data[at] = original;
  }
  irc_text_append(&file, "", 1);
  check_refused(&file, file.size, "other bytes follow its end");
  file.data[offsetof(irc_ircx_header, version)] = 3;
  check_refused(&file, file.size, "version 3 of the format");
  irc_text_free(&file);
}

START_TEST(a_binding_outside_its_memory_is_refused) {
  irc_executable *executable = compile();
  irc_main_entry(executable)->launches.items[0].bindings[0].size = 1 << 30;
  irc_text file = file_of(executable);
  check_refused(&file, file.size, "malformed, at binding->size");
  irc_text_free(&file);
}

// Inserts words at the place, in the description, and mends the header. The blocks stay aligned.
static irc_text with_words(const irc_text *file, size_t place, const int64_t *words, size_t size) {
  ck_assert_uint_eq(size % IRC_IRCX_PAGE, 0);
  irc_ircx_header header;
  memcpy(&header, file->data, sizeof header);
  header.file_size += size;
  header.description_size += size;
  irc_text changed = {0};
  irc_text_append(&changed, &header, sizeof header);
  irc_text_append(&changed, file->data + sizeof header, place - sizeof header);
  irc_text_append(&changed, words, size);
  irc_text_append(&changed, file->data + place, file->size - place);
  return changed;
}

// Checks that the file loads, or else that it is refused with these words; and frees it.
static void check_sealed(irc_text file, const char *words) {
  irc_ircx_header header;
  memcpy(&header, file.data, sizeof header);
  size_t from = offsetof(irc_ircx_header, file_size);
  header.checksum = irc_hash(file.data + from, sizeof header - from + header.description_size);
  memcpy(file.data, &header, sizeof header);
  irc_diag diag = {0};
  if (words != NULL) {
    check_refused(&file, file.size, words);
  } else {
    irc_executable *executable = irc_executable_load_bytes(file.data, file.size, &diag);
    ck_assert_msg(executable != NULL, "%s", diag.message);
    ck_assert_int_eq(irc_main_entry(executable)->checks.count, 1);
    irc_executable_free(executable);
  }
  irc_text_free(&file);
}

// A section starts with these four words.
enum { TAG, FLAGS, LENGTH, ESSENTIAL, SECTION_WORDS };

START_TEST(an_unknown_section_is_passed_over_unless_it_must_be_understood) {
  irc_text file = file_of(compile());
  int64_t words[IRC_IRCX_PAGE / 8] = {[LENGTH] = IRC_IRCX_PAGE - 8 * SECTION_WORDS};
  memcpy(&words[TAG], "future", sizeof "future");
  check_sealed(with_words(&file, sizeof(irc_ircx_header), words, sizeof words), NULL);
  words[FLAGS] = 1;
  check_sealed(with_words(&file, sizeof(irc_ircx_header), words, sizeof words),
               "does not know all of the section 'future'");
  irc_text_free(&file);
}

START_TEST(an_unknown_field_is_passed_over_unless_it_is_essential) {
  irc_text file = file_of(compile());
  static const int64_t fields[IRC_IRCX_PAGE / 8] = {0};
  int64_t first[SECTION_WORDS];
  memcpy(first, file.data + sizeof(irc_ircx_header), sizeof first);
  size_t end = sizeof(irc_ircx_header) + sizeof first + (size_t)first[LENGTH];
  first[LENGTH] += sizeof fields;
  for (int essential = 0; essential < 2; essential++) {
    irc_text longer = with_words(&file, end, fields, sizeof fields);
    first[ESSENTIAL] = essential ? first[LENGTH] : 0;
    memcpy(longer.data + sizeof(irc_ircx_header), first, sizeof first);
    check_sealed(longer, essential ? "needs a later irc" : NULL);
  }
  irc_text_free(&file);
}

START_TEST(large_weights_start_on_a_page) {
  irc_executable *executable = compile();
  static char weights[IRC_IRCX_PAGE];
  memset(weights, 0x5a, sizeof weights);
  IRC_PUSH(executable->constants, (irc_bytes){weights, sizeof weights});
  irc_text file = file_of(executable);
  const char *found = memmem(file.data, file.size, weights, sizeof weights);
  ck_assert_ptr_nonnull(found);
  ck_assert_int_eq((found - file.data) % IRC_IRCX_PAGE, 0);
  irc_text_free(&file);
}

START_TEST(a_feature_that_the_machine_lacks_is_named) {
  irc_executable *executable = compile();
  executable->features = irc_arena_format(&executable->arena, "%s,warp9", executable->features);
  irc_text file = file_of(executable);
  irc_diag diag = {0};
  executable = irc_executable_load_bytes(file.data, file.size, &diag);
  ck_assert_ptr_null(irc_instance_new(executable, 1, -1, &diag));
  ck_assert_int_eq(diag.status, IRC_UNAVAILABLE);
  ck_assert_ptr_nonnull(strstr(diag.message, "this CPU lacks: warp9;"));
  irc_executable_free(executable);
  irc_text_free(&file);
}

IRC_TEST_MAIN(loading_and_saving_changes_nothing, any_cut_or_changed_bit_is_refused,
              a_binding_outside_its_memory_is_refused,
              an_unknown_section_is_passed_over_unless_it_must_be_understood,
              an_unknown_field_is_passed_over_unless_it_is_essential, large_weights_start_on_a_page,
              a_feature_that_the_machine_lacks_is_named)
