// The frame of a .ircx file: its header, its checksums, and where its blocks lie.
#include "runtime/program/ircx.h"

#include "runtime/base/checksum.h"
#include "runtime/base/clock.h"
#include "runtime/base/file_kind.h"
#include "runtime/base/table.h"

#include <string.h>

// As in PNG, the high bit and the line ending show up a transfer that took the file for text.
static const char magic[8] = {'\x89', 'I', 'R', 'C', 'X', '\r', '\n', '\x1a'};

enum { CHECKED_FROM = offsetof(irc_ircx_header, file_size) };

static const char padding[IRC_IRCX_PAGE] = {0};

static size_t padding_before(const irc_ircx_block *block, size_t offset) {
  return (block->alignment - offset % block->alignment) % block->alignment;
}

bool irc_is_ircx(const char *path) {
  return irc_file_is_kind(path, ".ircx", (irc_bytes){magic, sizeof magic});
}

irc_ircx_blocks irc_ircx_list_blocks(const irc_executable *executable) {
  irc_text description = {0};
  irc_ircx_blocks blocks = {0};
  irc_ircx_describe(executable, &description, &blocks);
  irc_text_free(&description);
  return blocks;
}

size_t irc_ircx_size(const irc_executable *executable) {
  irc_text description = {0};
  irc_ircx_blocks blocks = {0};
  irc_ircx_describe(executable, &description, &blocks);
  size_t size = sizeof(irc_ircx_header) + description.size;
  for (int i = 0; i < blocks.count; i++) {
    size += padding_before(&blocks.items[i], size) + blocks.items[i].size;
  }
  free(blocks.items);
  irc_text_free(&description);
  return size;
}

bool irc_executable_save(const irc_executable *executable, const char *path, irc_diag *diag) {
  irc_diag_clear(diag);
  if (executable->target == IRC_TARGET_REF) {
    return irc_fail(diag, IRC_BAD_INPUT, "the ref target has no compiled form to save");
  }
  irc_ircx_header header = {.version = IRC_IRCX_VERSION};
  irc_text head = {0};
  irc_text_append(&head, &header, sizeof header);
  irc_ircx_blocks blocks = {0};
  irc_ircx_describe(executable, &head, &blocks);

  irc_bytes *contents = IRC_NEW(irc_bytes, blocks.count);
  irc_bytes *parts = IRC_NEW(irc_bytes, 1 + 2 * blocks.count);
  int part_count = 0;
  parts[part_count++] = (irc_bytes){head.data, head.size};
  header.file_size = head.size;
  for (int i = 0; i < blocks.count; i++) {
    contents[i] = (irc_bytes){*blocks.items[i].data, blocks.items[i].size};
    size_t gap = padding_before(&blocks.items[i], header.file_size);
    parts[part_count++] = (irc_bytes){padding, gap};
    parts[part_count++] = contents[i];
    header.file_size += gap + contents[i].size;
  }

  memcpy(header.magic, magic, sizeof magic);
  header.description_size = head.size - sizeof header;
  header.block_checksum = irc_checksum(contents, blocks.count, NULL, NULL);
  memcpy(head.data, &header, sizeof header);
  header.checksum = irc_hash(head.data + CHECKED_FROM, head.size - CHECKED_FROM);
  memcpy(head.data, &header, sizeof header);
  bool written = irc_file_write(path, parts, part_count, diag);
  free(parts);
  free(contents);
  free(blocks.items);
  irc_text_free(&head);
  return written;
}

static bool damaged(irc_diag *diag, const char *evidence) {
  return irc_fail(diag, IRC_BAD_INPUT, "the file is damaged: %s", evidence);
}

static bool read_header(irc_bytes file, irc_ircx_header *header, irc_diag *diag) {
  size_t present = file.size < sizeof magic ? file.size : sizeof magic;
  if (present == 0 || memcmp(file.data, magic, present) != 0) {
    return irc_file_reject_lookalike(file.data, file.size, diag) &&
           irc_fail(diag, IRC_BAD_INPUT,
                    "this is not a compiled model; 'irc --emit ircx MODEL -o FILE' makes one");
  }
  if (file.size < sizeof *header) {
    return irc_fail(diag, IRC_BAD_INPUT, "the file is truncated: it ends within its header");
  }
  memcpy(header, file.data, sizeof *header);
  if (header->version < 1 || header->version > IRC_IRCX_VERSION) {
    return irc_fail(diag, IRC_BAD_INPUT,
                    "the file is in version %zu of the format, and irc %s reads 1 to %d",
                    (size_t)header->version, IRC_VERSION, IRC_IRCX_VERSION);
  }
  if (file.size < header->file_size) {
    return irc_fail(diag, IRC_BAD_INPUT, "the file is truncated: it has %zu of its %zu bytes",
                    file.size, (size_t)header->file_size);
  }
  size_t checked = sizeof *header - CHECKED_FROM + header->description_size;
  if (header->description_size > file.size - sizeof *header ||
      header->checksum != irc_hash((const char *)file.data + CHECKED_FROM, checked)) {
    return damaged(diag, "its description does not match its checksum");
  }
  return file.size == header->file_size || damaged(diag, "other bytes follow its end");
}

static bool find_blocks(irc_bytes file, size_t offset, const irc_ircx_blocks *blocks,
                        irc_bytes *contents, irc_diag *diag) {
  const char *start = file.data;
  for (int i = 0; i < blocks->count; i++) {
    size_t gap = padding_before(&blocks->items[i], offset);
    contents[i].size = blocks->items[i].size;
    if (gap + contents[i].size > file.size - offset) {
      return damaged(diag, "a block runs past its end");
    }
    for (size_t at = offset; at < offset + gap; at++) {
      if (start[at] != 0) {
        return damaged(diag, "the padding between its blocks is not zero");
      }
    }
    contents[i].data = start + offset + gap;
    offset += gap + contents[i].size;
  }
  return offset == file.size || damaged(diag, "its blocks stop short of its end");
}

// A copy lies on huge pages, as freshly compiled weights do, so that a stored model runs just as
// fast. Vulkan uploads from the mapping, and weights that would crowd memory stay in it too.
static bool stays_mapped(irc_bytes file, const irc_executable *executable) {
  return (uintptr_t)file.data % IRC_ALIGNMENT == 0 &&
         (executable->target == IRC_TARGET_VULKAN || file.size > irc_available_memory() / 2);
}

static bool read_blocks(irc_bytes file, const irc_ircx_header *header, irc_ircx_blocks blocks,
                        bool may_keep, irc_executable *executable, irc_diag *diag) {
  irc_bytes *contents = IRC_NEW(irc_bytes, blocks.count);
  void **copies = IRC_NEW(void *, blocks.count);
  bool ok = find_blocks(file, sizeof *header + header->description_size, &blocks, contents, diag);
  bool copied = !may_keep || !stays_mapped(file, executable);
  char *memory = NULL;
  if (ok && copied) {
    size_t size = file.size - (size_t)((const char *)contents[0].data - (const char *)file.data);
    memory = irc_store_allocate(&executable->store, size, diag);
    ok = memory != NULL;
  }
  for (int i = 0; ok && i < blocks.count; i++) {
    copies[i] =
        copied ? memory + ((const char *)contents[i].data - (const char *)contents[0].data) : NULL;
    if (blocks.items[i].data != NULL) {
      *blocks.items[i].data = copied ? copies[i] : contents[i].data;
    }
  }
  if (ok && header->block_checksum != irc_checksum(contents, blocks.count, copied ? copies : NULL,
                                                   copied ? &executable->store : NULL)) {
    ok = damaged(diag, "its code and weights do not match their checksum");
  }
  free((void *)copies);
  free(contents);
  return ok;
}

// Frees the executable on failure.
static irc_executable *read_into(irc_executable *executable, irc_bytes file, bool may_keep,
                                 irc_diag *diag) {
  int64_t start_ns = irc_now_ns();
  irc_ircx_header header = {0};
  irc_ircx_blocks blocks = {0};
  bool ok = read_header(file, &header, diag) &&
            irc_ircx_read_description(
                (irc_bytes){(const char *)file.data + sizeof header, header.description_size},
                (int)header.version, executable, &blocks, diag) &&
            read_blocks(file, &header, blocks, may_keep, executable, diag);
  free(blocks.items);
  if (!ok) {
    irc_executable_free(executable);
    return NULL;
  }
  IRC_PUSH(executable->stages, (irc_stage_time){"load", (double)(irc_now_ns() - start_ns) / 1e6});
  return executable;
}

irc_executable *irc_executable_load_bytes(const void *bytes, size_t size, irc_diag *diag) {
  irc_diag_clear(diag);
  return read_into(irc_executable_new(IRC_TARGET_CPU), (irc_bytes){bytes, size}, false, diag);
}

irc_executable *irc_executable_load(const char *path, irc_diag *diag) {
  irc_diag_clear(diag);
  irc_executable *executable = irc_executable_new(IRC_TARGET_CPU);
  irc_bytes file = {0};
  file.data = irc_store_map(&executable->store, path, &file.size, diag);
  if (file.data == NULL) {
    irc_executable_free(executable);
    return NULL;
  }
  executable = read_into(executable, file, true, diag);
  if (executable == NULL) {
    irc_diag_locate(diag, path, 0, 0);
  }
  return executable;
}
