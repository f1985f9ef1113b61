// The elements of constants, and the generator behind `random`.
#include "ir/module.h"

#include <assert.h>
#include <math.h>
#include <string.h>

// Output number `index` of SplitMix64, as a fraction in [0, 1). docs/ir.md promises these values.
static double random_fraction(uint64_t seed, uint64_t index) {
  uint64_t bits = seed + (index + 1) * UINT64_C(0x9e3779b97f4a7c15);
  bits = (bits ^ (bits >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
  bits = (bits ^ (bits >> 27)) * UINT64_C(0x94d049bb133111eb);
  return (double)(int64_t)((bits ^ (bits >> 31)) >> 11) * 0x1p-53;
}

static void write_random(const irc_instruction *constant, void *data) {
  irc_dtype dtype = constant->type.dtype;
  int64_t count = irc_type_count(&constant->type);
  uint64_t seed = (uint64_t)irc_get_int(constant, "seed");
  double scale = irc_get_float(constant, "scale");
  double highest = dtype == IRC_BOOL ? 1 : floor(scale);
  double lowest = irc_is_signed(dtype) ? -highest : 0;
  for (int64_t i = 0; i < count; i++) {
    double fraction = random_fraction(seed, (uint64_t)i);
    irc_scalar value = {.f = (2 * fraction - 1) * scale};
    if (!irc_is_float(dtype)) {
      value = irc_scalar_from_double(dtype, lowest + floor(fraction * (highest - lowest + 1)));
    }
    irc_scalar_store(dtype, data, i, value);
  }
}

void irc_constant_write(const irc_instruction *constant, void *data) {
  size_t size = irc_type_bytes(&constant->type);
  if (size == 0) {
    return;
  }
  if (constant->data == NULL) {
    write_random(constant, data);
    return;
  }
  size_t done = constant->splat ? (size_t)irc_dtype_size(constant->type.dtype) : size;
  memcpy(data, constant->data, done);
  for (; done < size; done *= 2) {
    memcpy((char *)data + done, data, done < size - done ? done : size - done);
  }
}

const void *irc_constant_data(irc_module *module, irc_instruction *constant, irc_diag *diag) {
  assert(irc_op_is(constant->op, IRC_TRAIT_CONSTANT));
  if (constant->data == NULL || (constant->splat && !constant->written_out)) {
    void *data = irc_store_allocate(&module->store, irc_type_bytes(&constant->type), diag);
    if (data == NULL) {
      return NULL;
    }
    irc_constant_write(constant, data);
    constant->data = data;
    constant->written_out = true;
  }
  return constant->data;
}

bool irc_constant_uniform(const irc_instruction *instruction, irc_scalar *value) {
  if (!irc_op_is(instruction->op, IRC_TRAIT_CONSTANT) || instruction->data == NULL ||
      !(instruction->splat || irc_type_count(&instruction->type) == 1)) {
    return false;
  }
  *value = irc_scalar_load(instruction->type.dtype, instruction->data, 0);
  return true;
}
