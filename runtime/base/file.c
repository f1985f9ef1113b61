// Writing files whole, and reading the files that a model refers to.
#include "runtime/base/file.h"

#include "runtime/base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bool cannot(const char *action, const char *path, int error, irc_diag *diag) {
  bool machine = error == ENOSPC || error == EDQUOT || error == EIO || error == ENOMEM ||
                 error == EFBIG || error == EMFILE || error == ENFILE;
  return irc_fail(diag, machine ? IRC_UNAVAILABLE : IRC_BAD_INPUT, "cannot %s '%s': %s", action,
                  path, strerror(error));
}

// These return 0 or an errno.
static int write_parts(int descriptor, const irc_bytes *parts, int count) {
  for (int i = 0; i < count; i++) {
    for (size_t done = 0; done < parts[i].size;) {
      ssize_t wrote = write(descriptor, (const char *)parts[i].data + done, parts[i].size - done);
      if (wrote < 0 && errno != EINTR) {
        return errno;
      }
      done += wrote < 0 ? 0 : (size_t)wrote;
    }
  }
  return 0;
}

static int write_and_close(int descriptor, const irc_bytes *parts, int count) {
  if (descriptor < 0) {
    return errno;
  }
  int error = write_parts(descriptor, parts, count);
  return close(descriptor) != 0 && error == 0 ? errno : error;
}

// The length of the folder part of a path, with its last slash.
static int folder_length(const char *path) {
  const char *slash = strrchr(path, '/');
  return slash ? (int)(slash - path) + 1 : 0;
}

// Tries hidden names beside `path`. Creates a file under the first that is free or, if `unnamed` is
// a descriptor, links that file there. Returns as open or linkat does.
static int take_temporary_name(const char *path, int unnamed, irc_text *name) {
  char source[32];
  snprintf(source, sizeof source, "/proc/self/fd/%d", unnamed);
  int result = -1;
  for (int attempt = 0; attempt == 0 || (result < 0 && errno == EEXIST); attempt++) {
    name->size = 0;
    irc_text_format(name, "%.*s.irc-%d-%d.tmp", folder_length(path), path, (int)getpid(), attempt);
    result = unnamed >= 0 ? linkat(AT_FDCWD, source, AT_FDCWD, name->data, AT_SYMLINK_FOLLOW)
                          : open(name->data, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  }
  return result;
}

// Names the `unnamed` file, which is complete, or else writes a new one; then renames it to `path`.
// Ctrl-C and its like wait while the temporary name exists.
static int move_into_place(const char *path, const struct stat *old, int unnamed,
                           const irc_bytes *parts, int count) {
  static const int interruptions[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM};
  sigset_t held;
  sigset_t previous;
  sigemptyset(&held);
  for (int i = 0; i < IRC_COUNT(interruptions); i++) {
    sigaddset(&held, interruptions[i]);
  }
  pthread_sigmask(SIG_BLOCK, &held, &previous);
  irc_text temporary = {0};
  bool linked = unnamed >= 0 && take_temporary_name(path, unnamed, &temporary) == 0;
  int descriptor = linked ? dup(unnamed) : take_temporary_name(path, -1, &temporary);
  if (descriptor >= 0 && old != NULL) {
    fchmod(descriptor, old->st_mode & 0777);
  }
  int error = write_and_close(descriptor, parts, linked ? 0 : count);
  if (error == 0 && rename(temporary.data, path) != 0) {
    error = errno;
  }
  if (error != 0 && (linked || descriptor >= 0)) {
    unlink(temporary.data);
  }
  irc_text_free(&temporary);
  pthread_sigmask(SIG_SETMASK, &previous, NULL);
  return error;
}

// `old` is the file that is there now, or NULL. Where the file system allows, the new one has no
// name while it is written, so that nothing is left of it however the process ends.
static int replace_file(const char *path, const struct stat *old, const irc_bytes *parts,
                        int count) {
  irc_text folder = {0};
  irc_text_format(&folder, "%.*s.", folder_length(path), path);
  int unnamed = open(folder.data, O_WRONLY | O_TMPFILE | O_CLOEXEC, 0666);
  irc_text_free(&folder);
  int error = unnamed >= 0 ? write_parts(unnamed, parts, count) : 0;
  error = error != 0 ? error : move_into_place(path, old, unnamed, parts, count);
  if (unnamed >= 0) {
    close(unnamed);
  }
  return error;
}

static int write_file(const char *path, const irc_bytes *parts, int count) {
  struct stat old;
  if (strcmp(path, "-") == 0 || strcmp(path, "/dev/stdout") == 0) {
    return fflush(stdout) == 0 ? write_parts(STDOUT_FILENO, parts, count) : errno;
  }
  if (stat(path, &old) != 0) {
    return replace_file(path, NULL, parts, count);
  }
  // A device or a pipe is written to, and a link is followed: renaming would destroy them.
  if (!S_ISREG(old.st_mode)) {
    return write_and_close(open(path, O_WRONLY | O_CLOEXEC), parts, count);
  }
  char target[PATH_MAX];
  if (access(path, W_OK) != 0 || realpath(path, target) == NULL) {
    return errno;
  }
  return replace_file(target, &old, parts, count);
}

bool irc_file_write(const char *path, const irc_bytes *parts, int count, irc_diag *diag) {
  int error = write_file(path, parts, count);
  return error == 0 || cannot("write", strcmp(path, "-") ? path : "/dev/stdout", error, diag);
}

bool irc_folder_make(const char *path, irc_diag *diag) {
  irc_text prefix = {0};
  int error = ENOENT;
  for (size_t end = 1; path[end - 1] != '\0'; end++) {
    irc_text_append(&prefix, &path[end - 1], 1);
    if (path[end] == '/' || path[end] == '\0') {
      error = mkdir(prefix.data, 0777) == 0 ? 0 : errno;
    }
  }
  irc_text_free(&prefix);
  struct stat status;
  return (stat(path, &status) == 0 && S_ISDIR(status.st_mode)) ||
         cannot("make the folder", path, error, diag);
}

// The folder that holds a file, with links resolved, in PATH_MAX bytes.
static bool resolve_folder(const char *path, char *folder) {
  irc_text written = {0};
  irc_text_format(&written, "%.*s.", folder_length(path), path);
  bool ok = realpath(written.data, folder) != NULL;
  irc_text_free(&written);
  return ok;
}

bool irc_file_same_folder(const char *a, const char *b) {
  char a_folder[PATH_MAX];
  char b_folder[PATH_MAX];
  return resolve_folder(a, a_folder) && resolve_folder(b, b_folder) &&
         strcmp(a_folder, b_folder) == 0;
}

bool irc_file_bring(const char *from_beside, const char *name, const char *to_beside,
                    irc_diag *diag) {
  irc_arena arena = {0};
  irc_store store = {0};
  const char *from =
      irc_arena_format(&arena, "%.*s%s", folder_length(from_beside), from_beside, name);
  const char *to = irc_arena_format(&arena, "%.*s%s", folder_length(to_beside), to_beside, name);
  irc_bytes wanted = {0};
  irc_bytes found = {0};
  if (linkat(AT_FDCWD, from, AT_FDCWD, to, AT_SYMLINK_FOLLOW) != 0 &&
      (wanted.data = irc_store_map(&store, from, &wanted.size, diag)) != NULL) {
    if (access(to, F_OK) != 0) {
      irc_file_write(to, &wanted, 1, diag);
    } else if ((found.data = irc_store_map(&store, to, &found.size, diag)) != NULL &&
               (found.size != wanted.size || memcmp(found.data, wanted.data, found.size) != 0)) {
      irc_fail(diag, IRC_BAD_INPUT, "refusing to write over '%s', which differs from '%s'", to,
               from);
    }
  }
  irc_store_free(&store);
  irc_arena_free(&arena);
  return !irc_failed(diag);
}

static bool is_within(const char *path, const char *folder) {
  size_t length = strlen(folder);
  return strncmp(path, folder, length) == 0 && (path[length] == '/' || length == 1);
}

// What follows `root` and "/blobs/" in the path, or NULL if it does not start so.
static const char *after_blobs(const char *path, const char *root, size_t root_length) {
  static const char blobs[] = "/blobs/";
  bool inside = strncmp(path, root, root_length) == 0 &&
                strncmp(path + root_length, blobs, strlen(blobs)) == 0;
  return inside ? path + root_length + strlen(blobs) : NULL;
}

// A hub's cache links each file of CACHE/REPOSITORY/snapshots/REVISION to one in
// CACHE/REPOSITORY/blobs. That may in turn link to CACHE/blobs/XX/HASH, which repositories share.
static bool is_hub_blob(const char *path, const char *folder) {
  static const char digits[] = "0123456789abcdef";
  enum { PREFIX_DIGITS = 2, HASH_DIGITS = 64 };
  for (const char *end = folder; (end = strstr(end + 1, "/snapshots/")) != NULL;) {
    const char *repository = memrchr(folder, '/', (size_t)(end - folder));
    const char *own = after_blobs(path, folder, (size_t)(end - folder));
    const char *shared = after_blobs(path, folder, (size_t)(repository - folder));
    if (own != NULL && strchr(own, '/') == NULL) {
      return true;
    }
    if (shared != NULL && strspn(shared, digits) == PREFIX_DIGITS && shared[PREFIX_DIGITS] == '/') {
      const char *hash = shared + PREFIX_DIGITS + 1;
      return strspn(hash, digits) == HASH_DIGITS && hash[HASH_DIGITS] == '\0';
    }
  }
  return false;
}

static bool climbs_out(const char *reference) {
  int depth = 0;
  for (const char *part = reference; *part != '\0' && depth >= 0; part += *part == '/') {
    size_t length = strcspn(part, "/");
    bool dots = length <= 2 && strspn(part, ".") == length;
    depth += dots ? -(length == 2) : 1;
    part += length;
  }
  return depth < 0 || reference[0] == '/';
}

static bool resolve_beside(const char *model_path, const char *reference, char *resolved,
                           irc_diag *diag) {
  char folder[PATH_MAX];
  if (climbs_out(reference)) {
    return irc_fail(diag, IRC_BAD_INPUT, "the weights file '%s' is outside the model's folder",
                    reference);
  }
  if (!resolve_folder(model_path, folder)) {
    return cannot("find the folder of", model_path, errno, diag);
  }
  irc_text joined = {0};
  irc_text_format(&joined, "%s/%s", folder, reference);
  int error = realpath(joined.data, resolved) != NULL ? 0 : errno;
  irc_text_free(&joined);
  if (error == ENOENT) {
    return irc_fail(diag, IRC_BAD_INPUT,
                    "the weights file '%s' is missing: it belongs beside the model, in '%s'",
                    reference, folder);
  }
  if (error != 0) {
    return cannot("read", reference, error, diag);
  }
  struct stat status;
  if (stat(resolved, &status) != 0 || !S_ISREG(status.st_mode)) {
    return irc_fail(diag, IRC_BAD_INPUT, "the weights file '%s' is not a regular file", reference);
  }
  return is_within(resolved, folder) || is_hub_blob(resolved, folder) ||
         irc_fail(diag, IRC_BAD_INPUT,
                  "the weights file '%s' is a link to outside the model's folder; copy it there",
                  reference);
}

const void *irc_file_map_beside(irc_store *store, const char *model_path, const char *reference,
                                size_t *size, irc_diag *diag) {
  char resolved[PATH_MAX];
  if (!resolve_beside(model_path, reference, resolved, diag)) {
    return NULL;
  }
  const void *bytes = irc_store_map(store, resolved, size, diag);
  // Raw weights can start with any few bytes, so only the longest signature is trusted here.
  if (bytes != NULL && *size < 1024 && *size > 40 && memcmp(bytes, "version https://", 16) == 0 &&
      !irc_file_reject_lookalike(bytes, *size, diag)) {
    irc_diag_prefix(diag, "the weights file '%s': ", reference);
    return NULL;
  }
  return bytes;
}

#define SIGNATURE(text) text, sizeof(text) - 1

static const char checkpoint[] = "a PyTorch checkpoint, which holds Python objects; export the "
                                 "model with torch.onnx.export, or save its weights as safetensors";
static const char tar_archive[] = "a tar archive; unpack it first";
static const char web_page[] = "a web page; download the file itself, not the page about it";

static const struct {
  const char *start;
  size_t size;
  const char *inside; // also needed near the start, unless NULL
  const char *what;
  size_t offset; // of `start`
} lookalikes[] = {
    {SIGNATURE("version https://git-lfs"), NULL,
     "a Git LFS pointer, not the file itself; fetch the file with 'git lfs pull'"},
    {SIGNATURE("PK\3\4"), ".pkl", checkpoint},
    {SIGNATURE("PK\3\4"), "/data/", checkpoint},
    {SIGNATURE("PK\3\4"), ".npy",
     "a NumPy .npz archive; give inputs in one with --data, or save each array with numpy.save"},
    {SIGNATURE("PK\3\4"), ".onnx", "a ZIP archive; unpack it first"},
    {SIGNATURE("PK\3\4"), NULL, "a ZIP archive or a PyTorch checkpoint, not a model or a tensor"},
    {SIGNATURE("\x80\2\x8a\x0a\x6c\xfc\x9c\x46"), NULL, checkpoint},
    {SIGNATURE("\x80\4\x95"), NULL, "a Python pickle, such as a PyTorch checkpoint"},
    {SIGNATURE("\x80\5\x95"), NULL, "a Python pickle, such as a PyTorch checkpoint"},
    {SIGNATURE("\x1f\x8b\x08"), NULL, "compressed with gzip; unpack it first"},
    {SIGNATURE("\xfd"
               "7zXZ\0"),
     NULL, "compressed with xz; unpack it first"},
    {SIGNATURE("\x28\xb5\x2f\xfd"), NULL, "compressed with zstd; unpack it first"},
    {SIGNATURE("BZh"), "1AY&SY", "compressed with bzip2; unpack it first"},
    {SIGNATURE("7z\xbc\xaf\x27\x1c"), NULL, "a 7-Zip archive; unpack it first"},
    {SIGNATURE("Rar!\x1a\x07"), NULL, "a RAR archive; unpack it first"},
    {SIGNATURE("ustar\0"
               "00"),
     NULL, tar_archive, 257},
    {SIGNATURE("ustar  \0"), NULL, tar_archive, 257},
    {SIGNATURE("\0\0ORTM"), NULL,
     "an .ort file, ONNX Runtime's own format; use the .onnx file that it was made from", 2},
    {SIGNATURE("\0\0TFL3"), NULL, "a TensorFlow Lite model; convert it to ONNX", 2},
    {SIGNATURE("GGUF\3\0\0\0"), NULL, "a GGUF file, which irc takes as a model, by its name"},
    {SIGNATURE("\x89HDF\r\n"), NULL, "an HDF5 file, such as a Keras model; convert it to ONNX"},
    {SIGNATURE("<!DOCTYPE"), NULL, web_page},
    {SIGNATURE("<!doctype"), NULL, web_page},
    {SIGNATURE("<html"), NULL, web_page},
};

bool irc_file_reject_lookalike(const void *bytes, size_t size, irc_diag *diag) {
  const char *start = bytes;
  size_t blanks = 0;
  while (blanks < 64 && blanks < size && (start[blanks] == '\n' || start[blanks] == ' ')) {
    blanks++;
  }
  for (int i = 0; i < IRC_COUNT(lookalikes); i++) {
    const char *inside = lookalikes[i].inside;
    size_t offset = lookalikes[i].offset != 0 ? lookalikes[i].offset : blanks;
    if (size >= offset + lookalikes[i].size &&
        memcmp(start + offset, lookalikes[i].start, lookalikes[i].size) == 0 &&
        (inside == NULL || memmem(start, size < 512 ? size : 512, inside, strlen(inside)))) {
      return irc_fail(diag, IRC_BAD_INPUT, "this is %s", lookalikes[i].what);
    }
  }
  return true;
}
