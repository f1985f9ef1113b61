// Tensor files, and writing files whole. test/ir/npy.test checks .npy files against NumPy.
#include "runtime/base/file.h"
#include "runtime/tensor/tensor_file.h"
#include "test/unit/check_main.h"

#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

// Each test has a process of its own, and leaves its folder empty.
static void enter_new_folder(char *pattern) {
  ck_assert_ptr_nonnull(mkdtemp(pattern));
  ck_assert_int_eq(chdir(pattern), 0);
}

static void remove_file_and_folder(const char *file, const char *folder) {
  ck_assert_int_eq(unlink(file), 0);
  ck_assert_int_eq(chdir(".."), 0);
  ck_assert_int_eq(rmdir(folder), 0);
}

START_TEST(safetensors_keep_every_type_aligned) {
  static const uint8_t elements[3 * 8] = {1, 0, 1, 0x3f, 5, 6, 7, 8, 9, [23] = 0x40};
  char folder[] = "tensors-XXXXXX";
  enter_new_folder(folder);
  irc_named_tensor written[IRC_DTYPE_COUNT];
  for (irc_dtype dtype = 0; (int)dtype < IRC_DTYPE_COUNT; dtype++) {
    written[dtype] = (irc_named_tensor){irc_dtype_name(dtype), {{dtype, 2, {3, 1}}, elements}};
  }
  irc_diag diag = {0};
  irc_store store = {0};
  irc_arena arena = {0};
  size_t size = 0;
  irc_named_tensor *found = NULL;
  int count = 0;
  ck_assert(irc_safetensors_write("file", written, IRC_DTYPE_COUNT, &diag));
  const void *bytes = irc_store_map(&store, "file", &size, &diag);
  ck_assert(irc_safetensors_read(bytes, size, &arena, &found, &count, &diag));
  ck_assert_int_eq(count, IRC_DTYPE_COUNT);
  for (int i = 0; i < count; i++) {
    const irc_tensor *tensor = &found[i].tensor;
    ck_assert_str_eq(found[i].name, irc_dtype_name(tensor->type.dtype));
    ck_assert(irc_same_shape(&tensor->type, &written[0].tensor.type));
    ck_assert_mem_eq(tensor->data, elements, irc_type_bytes(&tensor->type));
    ck_assert_uint_eq((uintptr_t)tensor->data % (size_t)irc_dtype_size(tensor->type.dtype), 0);
  }
  irc_arena_free(&arena);
  irc_store_free(&store);
  remove_file_and_folder("file", folder);
}
END_TEST

// A start, the header's length in `length_size` bytes, the header, and eight bytes of data.
static irc_text file_with_header(irc_bytes start, size_t length_size, const char *header) {
  irc_text file = {0};
  uint64_t length = strlen(header);
  irc_text_append(&file, start.data, start.size);
  irc_text_append(&file, &length, length_size);
  irc_text_format(&file, "%s12345678", header);
  return file;
}

static void check_refusal(const irc_diag *diag, const char *reason) {
  ck_assert_int_eq(diag->status, IRC_BAD_INPUT);
  ck_assert_msg(strstr(diag->message, reason), "'%s' lacks '%s'", diag->message, reason);
}

START_TEST(bad_safetensors_entries_are_refused) {
  static const char *const cases[][4] = {
      {"F32", "[2]", "[4, 12]", "is truncated"},
      {"F32", "[2]", "[0, 4]", "do not fit f32[2]"},
      {"F32", "[2]", "[-8, 0]", "do not fit f32[2]"},
      {"F32", "[-2]", "[0, 8]", "negative extent"},
      {"F32", "[2.5]", "[0, 8]", "not a list of integers"},
      {"U8", "[4294967296, 4294967296]", "[0, 0]", "past the limit"},
      {"BOOL", "[8]", "[0, 8]", "neither 0 nor 1"},
      {"F32", "[2", "[0, 8]", "header is damaged"},
  };
  irc_arena arena = {0};
  for (int i = 0; i < IRC_COUNT(cases); i++) {
    const char *header = irc_arena_format(
        &arena, "{\"w\": {\"dtype\": \"%s\", \"shape\": %s, \"data_offsets\": %s}}", cases[i][0],
        cases[i][1], cases[i][2]);
    irc_text file = file_with_header((irc_bytes){"", 0}, 8, header);
    irc_diag diag = {0};
    irc_named_tensor *tensors = NULL;
    ck_assert(!irc_safetensors_read(file.data, file.size, &arena, &tensors, &(int){0}, &diag));
    check_refusal(&diag, cases[i][3]);
    irc_text_free(&file);
  }
  irc_arena_free(&arena);
}
END_TEST

static irc_type read_npy_type(const char *header, irc_diag *diag) {
  irc_text file = file_with_header((irc_bytes){"\x93NUMPY\1", 8}, 2, header);
  irc_store store = {0};
  irc_tensor tensor = {0};
  irc_npy_read(file.data, file.size, &store, &tensor, diag);
  irc_store_free(&store);
  irc_text_free(&file);
  return tensor.type;
}

START_TEST(npy_headers_from_other_writers_are_read) {
  static const char *const headers[] = {
      "{'descr': '<i2', 'fortran_order': False, 'shape': (4L, 1L), }",
      "{\"shape\":(4,1,),\"fortran_order\":True,\"descr\":\"=i2\"}",
      "{ 'descr' : 'i2' , 'fortran_order' : False , 'shape' : ( 4 , 1 ) }",
  };
  for (int i = 0; i < IRC_COUNT(headers); i++) {
    irc_diag diag = {0};
    irc_type type = read_npy_type(headers[i], &diag);
    ck_assert_msg(irc_same_type(&type, &(irc_type){IRC_I16, 2, {4, 1}}), "%s", diag.message);
  }
}
END_TEST

START_TEST(bad_npy_headers_are_refused) {
  static const char *const cases[][2] = {
      {"{'descr': '<f4', 'shape': (2,)}", "'fortran_order'"},
      {"{'descr': '<f16', 'fortran_order': False, 'shape': ()}", "'<f16'"},
      {"{'descr': '<f4', 'fortran_order': False, 'shape': (2,", "'shape'"},
      {"{'descr': '<f4', 'fortran_order': True, 'shape': (1000000, 1000000)}", "is truncated"},
      {"{'descr': '<f4', 'fortran_order': False, 'shape': (99999999999999999999,)}", "the limit"},
  };
  for (int i = 0; i < IRC_COUNT(cases); i++) {
    irc_diag diag = {0};
    read_npy_type(cases[i][0], &diag);
    check_refusal(&diag, cases[i][1]);
  }
}
END_TEST

START_TEST(bf16_is_written_to_npy_as_f32) {
  char folder[] = "tensors-XXXXXX";
  enter_new_folder(folder);
  irc_diag diag = {0};
  irc_store store = {0};
  irc_tensor tensor = {{IRC_BF16, 1, {2}}, (uint16_t[]){0x3f80, 0xc020}};
  ck_assert(irc_npy_write("file", &tensor, &diag));
  ck_assert(irc_tensor_read_file("file", &store, &tensor, &diag));
  ck_assert(irc_same_type(&tensor.type, &(irc_type){IRC_F32, 1, {2}}));
  ck_assert_mem_eq(tensor.data, ((float[]){1, -2.5F}), 2 * sizeof(float));
  irc_store_free(&store);
  remove_file_and_folder("file", folder);
}
END_TEST

START_TEST(a_failed_write_leaves_the_old_file_and_nothing_else) {
  enum { ROOM = 1 << 16 };
  static const char large[2 * ROOM] = {0};
  char folder[] = "tensors-XXXXXX";
  enter_new_folder(folder);
  irc_diag diag = {0};
  ck_assert(irc_file_write("file", &(irc_bytes){"old", 3}, 1, &diag));
  signal(SIGXFSZ, SIG_IGN);
  ck_assert_int_eq(setrlimit(RLIMIT_FSIZE, &(struct rlimit){ROOM, ROOM}), 0);
  ck_assert(!irc_file_write("file", &(irc_bytes){large, sizeof large}, 1, &diag));
  ck_assert_int_eq(diag.status, IRC_UNAVAILABLE);
  struct stat status;
  ck_assert_int_eq(stat("file", &status), 0);
  ck_assert_int_eq(status.st_size, 3);
  remove_file_and_folder("file", folder);
}
END_TEST

IRC_TEST_MAIN(safetensors_keep_every_type_aligned, bad_safetensors_entries_are_refused,
              npy_headers_from_other_writers_are_read, bad_npy_headers_are_refused,
              bf16_is_written_to_npy_as_f32, a_failed_write_leaves_the_old_file_and_nothing_else)
