// Joining the kernels' ELF objects into one block of position-independent code.
#include "targets/cpu/llvm/link.h"

#include <assert.h>
#include <elf.h>
#include <string.h>

typedef struct {
  const char *bytes;
  const Elf64_Shdr *sections;
  int section_count;
  int machine;
  int64_t *places; // of each section in the block; -1 for one left out
  const Elf64_Sym *symbols;
  int symbol_count;
  const char *names;
} elf_object;

static void place_sections(elf_object *object, irc_text *block) {
  for (int i = 0; i < object->section_count; i++) {
    const Elf64_Shdr *section = &object->sections[i];
    object->places[i] = -1;
    if (section->sh_type == SHT_SYMTAB) {
      object->symbols = (const Elf64_Sym *)(object->bytes + section->sh_offset);
      object->symbol_count = (int)(section->sh_size / sizeof(Elf64_Sym));
      object->names = object->bytes + object->sections[section->sh_link].sh_offset;
    }
    if (section->sh_type != SHT_PROGBITS || !(section->sh_flags & SHF_ALLOC)) {
      continue;
    }
    assert(!(section->sh_flags & SHF_WRITE));
    // Code starts on a cache line, so that a kernel's speed does not depend on its neighbours.
    int64_t alignment = irc_max((int64_t)section->sh_addralign, IRC_ALIGNMENT);
    while ((int64_t)block->size % alignment != 0) {
      irc_text_append(block, "", 1);
    }
    object->places[i] = (int64_t)block->size;
    irc_text_append(block, object->bytes + section->sh_offset, section->sh_size);
  }
}

static uint32_t field(int64_t value, int width, int position) {
  return (uint32_t)((uint64_t)value & ((UINT64_C(1) << width) - 1)) << position;
}

// The bits that an AArch64 relocation sets in its instruction, where LLVM leaves zeros.
static bool aarch64_bits(uint32_t type, int64_t target, int64_t place, uint32_t *bits) {
  int scale = 0;
  switch (type) {
  case R_AARCH64_ADR_PREL_PG_HI21: {
    int64_t pages = (target >> 12) - (place >> 12);
    *bits = field(pages, 2, 29) | field(pages >> 2, 19, 5);
    return true;
  }
  case R_AARCH64_ADD_ABS_LO12_NC:
  case R_AARCH64_LDST8_ABS_LO12_NC:
    break;
  case R_AARCH64_LDST16_ABS_LO12_NC:
    scale = 1;
    break;
  case R_AARCH64_LDST32_ABS_LO12_NC:
    scale = 2;
    break;
  case R_AARCH64_LDST64_ABS_LO12_NC:
    scale = 3;
    break;
  case R_AARCH64_LDST128_ABS_LO12_NC:
    scale = 4;
    break;
  default:
    return false;
  }
  *bits = field((target & 0xfff) >> scale, 12, 10);
  return true;
}

static bool relocate(const elf_object *object, const Elf64_Rela *entry, int64_t section_place,
                     irc_text *block, irc_diag *diag) {
  const Elf64_Sym *symbol = &object->symbols[ELF64_R_SYM(entry->r_info)];
  if (symbol->st_shndx >= object->section_count || object->places[symbol->st_shndx] < 0) {
    return irc_fail(diag, IRC_UNAVAILABLE, "internal error: the generated code imports '%s'",
                    object->names + symbol->st_name);
  }
  int64_t target = object->places[symbol->st_shndx] + (int64_t)symbol->st_value + entry->r_addend;
  int64_t place = section_place + (int64_t)entry->r_offset;
  uint32_t type = ELF64_R_TYPE(entry->r_info);
  uint32_t bits = (uint32_t)(target - place);
  bool known = object->machine == EM_AARCH64 ? aarch64_bits(type, target, place, &bits)
                                             : type == R_X86_64_PC32 || type == R_X86_64_PLT32;
  if (!known) {
    return irc_fail(diag, IRC_UNAVAILABLE, "internal error: unknown ELF relocation %u", type);
  }
  uint32_t word = 0;
  memcpy(&word, block->data + place, sizeof word);
  word |= bits;
  memcpy(block->data + place, &word, sizeof word);
  return true;
}

static bool relocate_all(const elf_object *object, irc_text *block, irc_diag *diag) {
  for (int i = 0; i < object->section_count; i++) {
    const Elf64_Shdr *section = &object->sections[i];
    if (section->sh_type != SHT_RELA || object->places[section->sh_info] < 0) {
      continue;
    }
    const Elf64_Rela *entries = (const Elf64_Rela *)(object->bytes + section->sh_offset);
    for (size_t r = 0; r < section->sh_size / sizeof *entries; r++) {
      if (!relocate(object, &entries[r], object->places[section->sh_info], block, diag)) {
        return false;
      }
    }
  }
  return true;
}

bool irc_cpu_link(irc_text *block, irc_bytes bytes, irc_code *kernel, irc_diag *diag) {
  const Elf64_Ehdr *header = bytes.data;
  elf_object object = {.bytes = bytes.data,
                       .section_count = header->e_shnum,
                       .machine = header->e_machine,
                       .places = IRC_NEW(int64_t, header->e_shnum)};
  object.sections = (const Elf64_Shdr *)(object.bytes + header->e_shoff);
  place_sections(&object, block);
  assert(object.symbols != NULL);
  for (int i = 0; i < object.symbol_count; i++) {
    const Elf64_Sym *symbol = &object.symbols[i];
    if (symbol->st_info == ELF64_ST_INFO(STB_GLOBAL, STT_FUNC)) {
      kernel->offset = (size_t)object.places[symbol->st_shndx] + symbol->st_value;
      kernel->size = symbol->st_size;
    }
  }
  bool linked = relocate_all(&object, block, diag);
  free(object.places);
  return linked;
}
