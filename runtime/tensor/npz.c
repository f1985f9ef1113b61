// NumPy's .npz files: ZIP archives of .npy files, which minizip unpacks.
#include "runtime/base/file.h"
#include "runtime/tensor/tensor_file.h"

#include <minizip/unzip.h>
#include <string.h>

enum {
  MOST_ARRAYS = 1 << 16,
  MOST_EXPANSION = 1032, // that deflate can reach
  PIECE = 4 << 20,       // bytes unpacked at a time, between evictions of the archive
};

typedef struct {
  irc_bytes file;
  size_t position;
} cursor;

static voidpf open_cursor(voidpf opaque, const void *name, int mode) {
  (void)name, (void)mode;
  return opaque;
}

static uLong read_cursor(voidpf opaque, voidpf stream, void *to, uLong size) {
  (void)opaque;
  cursor *c = stream;
  size_t taken = size < c->file.size - c->position ? size : c->file.size - c->position;
  memcpy(to, (const char *)c->file.data + c->position, taken);
  c->position += taken;
  return taken;
}

static ZPOS64_T tell_cursor(voidpf opaque, voidpf stream) {
  (void)opaque;
  return ((cursor *)stream)->position;
}

static long seek_cursor(voidpf opaque, voidpf stream, ZPOS64_T offset, int origin) {
  (void)opaque;
  cursor *c = stream;
  size_t base = origin == ZLIB_FILEFUNC_SEEK_SET   ? 0
                : origin == ZLIB_FILEFUNC_SEEK_CUR ? c->position
                                                   : c->file.size;
  if (offset > c->file.size - base) {
    return -1;
  }
  c->position = base + offset;
  return 0;
}

static int no_error(voidpf opaque, voidpf stream) {
  (void)opaque, (void)stream;
  return 0;
}

typedef struct {
  cursor cursor;
  unzFile zip;
  irc_store *store;
  irc_diag *diag;
} archive;

static bool damaged(irc_diag *diag) {
  return irc_fail(diag, IRC_BAD_INPUT, "the .npz file is truncated or damaged");
}

static bool unpack(archive *a, char *data, size_t size) {
  if (unzOpenCurrentFile(a->zip) != UNZ_OK) {
    return damaged(a->diag);
  }
  size_t done = 0;
  for (int got = 1; done < size && got > 0; done += (size_t)irc_max(got, 0)) {
    got = unzReadCurrentFile(a->zip, data + done, (unsigned)irc_min(PIECE, (int64_t)(size - done)));
    irc_store_evict(a->store, a->cursor.file.data, a->cursor.position);
  }
  // Closing compares the checksum.
  return (unzCloseCurrentFile(a->zip) == UNZ_OK && done == size) || damaged(a->diag);
}

static bool read_array(archive *a, const unz_file_info64 *info, irc_tensor *tensor) {
  enum { ENCRYPTED = 1 };
  if ((info->flag & ENCRYPTED) != 0 ||
      (info->compression_method != 0 && info->compression_method != Z_DEFLATED)) {
    return irc_fail(a->diag, IRC_BAD_INPUT,
                    "it is encrypted, or compressed in a way that numpy.savez_compressed does not");
  }
  size_t size = info->uncompressed_size;
  if (info->compressed_size > a->cursor.file.size ||
      size / MOST_EXPANSION > info->compressed_size) {
    return damaged(a->diag);
  }
  char *data = irc_store_allocate(a->store, size, a->diag);
  return data != NULL && unpack(a, data, size) &&
         irc_npy_read(data, size, a->store, tensor, a->diag);
}

// The current entry's name without its ".npy", or NULL on failure.
static const char *read_name(archive *a, unz_file_info64 *info, irc_arena *arena) {
  static const char suffix[] = ".npy";
  char name[1024] = "";
  if (unzGetCurrentFileInfo64(a->zip, info, name, sizeof name - 1, NULL, 0, NULL, 0) != UNZ_OK) {
    damaged(a->diag);
    return NULL;
  }
  int length = (int)strlen(name) - (int)strlen(suffix);
  if (length >= 0 && strcmp(name + length, suffix) == 0) {
    return irc_arena_format(arena, "%.*s", length, name);
  }
  irc_fail(
      a->diag, IRC_BAD_INPUT,
      "this ZIP archive holds '%s', which is no .npy file; write an .npz file with numpy.savez",
      name);
  return NULL;
}

static bool read_arrays(archive *a, irc_npz_filter *wanted, irc_arena *arena,
                        irc_named_tensor **tensors, int *count) {
  unz_global_info64 whole;
  if (unzGetGlobalInfo64(a->zip, &whole) != UNZ_OK) {
    return damaged(a->diag);
  }
  if (whole.number_entry > MOST_ARRAYS) {
    return irc_fail(a->diag, IRC_BAD_INPUT, "the .npz file is past the limit of %d arrays",
                    MOST_ARRAYS);
  }
  *tensors = IRC_ARENA_NEW(arena, irc_named_tensor, whole.number_entry);
  for (size_t i = 0; i < whole.number_entry; i++) {
    if ((i == 0 ? unzGoToFirstFile(a->zip) : unzGoToNextFile(a->zip)) != UNZ_OK) {
      return damaged(a->diag);
    }
    unz_file_info64 info;
    irc_named_tensor array = {read_name(a, &info, arena)};
    if (array.name == NULL) {
      return false;
    }
    if (wanted != NULL && !wanted(array.name)) {
      continue;
    }
    if (!read_array(a, &info, &array.tensor)) {
      irc_diag_prefix(a->diag, "array '%s': ", array.name);
      return false;
    }
    (*tensors)[(*count)++] = array;
  }
  return true;
}

bool irc_npz_read(irc_bytes file, irc_npz_filter *wanted, irc_arena *arena, irc_store *store,
                  irc_named_tensor **tensors, int *count, irc_diag *diag) {
  *count = 0;
  if (file.size < 4 || memcmp(file.data, "PK", 2) != 0) {
    return irc_file_reject_lookalike(file.data, file.size, diag) &&
           irc_fail(diag, IRC_BAD_INPUT, "this is not an .npz file; write one with numpy.savez");
  }
  // minizip cannot open an archive of no files, which starts with its last record.
  if (memcmp(file.data, "PK\5\6", 4) == 0) {
    return true;
  }
  archive a = {{file}, .store = store, .diag = diag};
  zlib_filefunc64_def access = {open_cursor, read_cursor, NULL,     tell_cursor,
                                seek_cursor, no_error,    no_error, &a.cursor};
  a.zip = unzOpen2_64("", &access);
  if (a.zip == NULL) {
    return damaged(diag);
  }
  bool read = read_arrays(&a, wanted, arena, tensors, count);
  unzClose(a.zip);
  return read;
}
