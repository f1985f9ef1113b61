// What the compile cache's entries are named by. It goes by contents alone, never by a file's date.
#include "targets/driver/cache.h"

#include "ir/origin.h"
#include "runtime/base/checksum.h"
#include "runtime/base/table.h"
#include "runtime/vulkan/gpu.h"
#include "targets/cpu/machine.h"
#include "targets/vulkan/tune/tuner.h"

#include <inttypes.h>
#include <link.h>
#include <string.h>
#include <unistd.h>

typedef struct {
  irc_text facts;
  IRC_VECTOR(irc_bytes) weights;
  irc_table weight_positions; // by address and size, so that none is read twice
  irc_origin_list sources;
  bool has_build_id;
} key_builder;

static void add_integer(key_builder *key, int64_t value) {
  irc_text_append(&key->facts, &value, sizeof value);
}

static void add_bytes(key_builder *key, const void *data, size_t size) {
  add_integer(key, (int64_t)size);
  if (size > 0) {
    irc_text_append(&key->facts, data, size);
  }
}

static void add_string(key_builder *key, const char *string) {
  add_bytes(key, string, string != NULL ? strlen(string) + 1 : 0);
}

static bool add_build_id(key_builder *key, const char *notes, size_t size) {
  for (size_t at = 0; at + sizeof(Elf64_Nhdr) <= size;) {
    Elf64_Nhdr note;
    memcpy(&note, notes + at, sizeof note);
    at += sizeof note + (size_t)irc_round_up(note.n_namesz, 4);
    if (note.n_type == NT_GNU_BUILD_ID && at + note.n_descsz <= size) {
      add_bytes(key, notes + at, note.n_descsz);
      return true;
    }
    at += (size_t)irc_round_up(note.n_descsz, 4);
  }
  return false;
}

static bool holds(const struct dl_phdr_info *object, uintptr_t address) {
  for (int i = 0; i < object->dlpi_phnum; i++) {
    const Elf64_Phdr *segment = &object->dlpi_phdr[i];
    if (segment->p_type == PT_LOAD &&
        address - object->dlpi_addr - segment->p_vaddr < segment->p_memsz) {
      return true;
    }
  }
  return false;
}

// The linker's hash of the file that holds this code, and of each shared library that it compiles
// with.
static int add_loaded_object(struct dl_phdr_info *object, size_t size, void *context) {
  (void)size;
  key_builder *key = context;
  bool is_irc = holds(object, (uintptr_t)add_build_id);
  bool compiles = strstr(object->dlpi_name, "/libshaderc") != NULL ||
                  (IRC_LLVM_IS_SHARED && strstr(object->dlpi_name, "/libLLVM") != NULL);
  for (int i = 0; (is_irc || compiles) && i < object->dlpi_phnum; i++) {
    const Elf64_Phdr *segment = &object->dlpi_phdr[i];
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    const char *start = (const char *)(object->dlpi_addr + segment->p_vaddr);
    if (segment->p_type == PT_NOTE && add_build_id(key, start, segment->p_memsz)) {
      key->has_build_id |= is_irc;
    }
  }
  return 0;
}

// Any variable of irc's may steer a scheduler.
static void add_environment(key_builder *key) {
  for (char **variable = environ; variable != NULL && *variable != NULL; variable++) {
    if (strncmp(*variable, "IRC_", 4) == 0 && strncmp(*variable, "IRC_CACHE_MB=", 13) != 0) {
      add_string(key, *variable);
    }
  }
}

static void add_options(key_builder *key, const irc_compile_options *options) {
  add_integer(key, options->target);
  add_integer(key, options->threads != 0 ? options->threads : irc_default_threads());
  add_integer(key, options->schedule);
  add_integer(key, options->precision);
  add_integer(key, options->no_fuse);
  add_integer(key, options->no_winograd);
  add_integer(key, options->no_cooperative_matrices);
  add_string(key, options->cpu);
  add_string(key, options->pipeline.passes);
  add_string(key, options->pipeline.disabled);
}

static bool add_cpu(key_builder *key, const char *name, irc_diag *diag) {
  irc_cpu_machine machine;
  if (!irc_cpu_machine_describe(name, &machine, diag)) {
    return false;
  }
  add_string(key, machine.isa);
  add_string(key, machine.features);
  add_integer(key, machine.dots);
  add_string(key, machine.tuning);
  add_integer(key, machine.l1_bytes);
  add_integer(key, machine.l2_bytes);
  add_integer(key, machine.l3_bytes);
  return true;
}

static bool add_gpu(key_builder *key, int device, irc_diag *diag) {
  irc_gpu gpu;
  if (!irc_gpu_choose(device, &gpu, diag)) {
    return false;
  }
  add_string(key, gpu.name);
  add_string(key, gpu.driver);
  const int64_t facts[] = {(int64_t)gpu.identity, gpu.features,      gpu.shared_memory,
                           gpu.max_threads,       gpu.subgroup_size, gpu.processors};
  add_bytes(key, facts, sizeof facts);
  irc_store store = {0};
  irc_bytes winners = irc_tuner_stored(&gpu, &store);
  add_bytes(key, winners.data, winners.size);
  irc_store_free(&store);
  return true;
}

static void add_attribute(key_builder *key, const irc_attr *attribute) {
  if (attribute->kind == IRC_ATTR_INTS) {
    add_bytes(key, attribute->list.items, (size_t)attribute->list.count * sizeof(int64_t));
  } else if (attribute->kind == IRC_ATTR_STRING) {
    add_string(key, attribute->string);
  } else {
    add_integer(key, attribute->integer);
  }
}

static bool add_constant(key_builder *key, irc_module *module, irc_instruction *constant,
                         irc_diag *diag) {
  if (constant->splat) {
    add_bytes(key, constant->data, (size_t)irc_dtype_size(constant->type.dtype));
  } else if (constant->op != IRC_OP_RANDOM) {
    irc_bytes data = {irc_constant_data(module, constant, diag), irc_type_bytes(&constant->type)};
    int position = irc_table_intern(&key->weight_positions, &data, sizeof data, key->weights.count);
    if (position == key->weights.count) {
      IRC_PUSH(key->weights, data);
    }
    add_integer(key, position);
  }
  return !irc_failed(diag);
}

// Names and places count, since the executable reports them.
static bool add_instruction(key_builder *key, irc_module *module, irc_instruction *instruction,
                            irc_diag *diag) {
  const irc_type *type = &instruction->type;
  const int64_t facts[] = {
      instruction->op,     type->dtype,        instruction->origin, instruction->line,
      instruction->column, instruction->splat, instruction->offset, instruction->attr_count};
  add_bytes(key, facts, sizeof facts);
  add_bytes(key, type->dims, (size_t)type->rank * sizeof *type->dims);
  add_bytes(key, instruction->layout, instruction->has_layout ? (size_t)type->rank : 0);
  add_bytes(key, instruction->operands, (size_t)instruction->operand_count * sizeof(irc_value));
  add_string(key, instruction->name);
  for (int i = 0; i < instruction->attr_count; i++) {
    add_attribute(key, &instruction->attrs[i]);
  }
  return !irc_op_is(instruction->op, IRC_TRAIT_CONSTANT) ||
         add_constant(key, module, instruction, diag);
}

static bool add_function(key_builder *key, irc_module *module, const irc_function *function,
                         irc_diag *diag) {
  add_string(key, function->name);
  add_integer(key, function->outputs.count);
  for (int i = 0; i < function->outputs.count; i++) {
    add_integer(key, function->outputs.items[i].value);
    add_string(key, function->outputs.items[i].name);
  }
  add_integer(key, function->instructions.count);
  for (irc_value value = 0; value < function->instructions.count; value++) {
    if (!add_instruction(key, module, irc_at(function, value), diag)) {
      return false;
    }
  }
  return true;
}

static bool add_module(key_builder *key, irc_module *module, irc_diag *diag) {
  add_string(key, module->path);
  add_string(key, module->source);
  add_integer(key, module->lowered);
  add_integer(key, irc_entry_count(module));
  for (int i = 0; i < irc_entry_count(module); i++) {
    add_integer(key, irc_entry_position(module, i));
  }
  add_integer(key, module->states.count);
  for (int i = 0; i < module->states.count; i++) {
    add_string(key, module->states.items[i].name);
    add_string(key, irc_type_name(&module->states.items[i].type).text);
  }
  add_integer(key, module->dims.count);
  for (int i = 0; i < module->dims.count; i++) {
    add_string(key, module->dims.items[i].name);
    add_integer(key, module->dims.items[i].value);
  }
  add_integer(key, module->sizes->nodes.count);
  for (int i = 0; i < module->sizes->nodes.count; i++) {
    const irc_size_node *node = &module->sizes->nodes.items[i];
    const int64_t facts[] = {node->op, node->low, node->high};
    add_bytes(key, facts, sizeof facts);
    add_bytes(key, node->operands, sizeof node->operands);
    add_string(key, node->name);
  }
  irc_origin_all_sources(module, &key->sources);
  add_integer(key, key->sources.count);
  for (int i = 0; i < key->sources.count; i++) {
    add_string(key, key->sources.items[i].source.name);
    add_string(key, key->sources.items[i].op);
  }
  for (int i = 0; i < module->functions.count; i++) {
    if (!add_function(key, module, module->functions.items[i], diag)) {
      return false;
    }
  }
  return true;
}

bool irc_cache_key(irc_module *module, const irc_compile_options *options, irc_text *digest) {
  key_builder key = {0};
  irc_diag diag = {0}; // compiling will meet the same error, and report it
  dl_iterate_phdr(add_loaded_object, &key);
  add_environment(&key);
  add_options(&key, options);
  bool known = key.has_build_id &&
               (options->target == IRC_TARGET_VULKAN ? add_gpu(&key, options->device, &diag)
                                                     : add_cpu(&key, options->cpu, &diag)) &&
               add_module(&key, module, &diag);
  if (known) {
    uint64_t weights = irc_checksum(key.weights.items, key.weights.count, NULL, &module->store);
    irc_text_format(digest, "%016" PRIx64 "%016" PRIx64, irc_hash(key.facts.data, key.facts.size),
                    weights);
  }
  irc_text_free(&key.facts);
  free(key.weights.items);
  irc_table_free(&key.weight_positions);
  free(key.sources.items);
  return known;
}
