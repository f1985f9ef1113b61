// Turning SPIR-V's NV cooperative matrices into KHR ones.
#include "targets/vulkan/glsl/respell.h"

#include <assert.h>
#include <string.h>

enum { HEADER_WORDS = 5, BOUND_WORD = 3, CAPABILITY_NV = 5357, CAPABILITY_KHR = 6022 };

enum {
  OP_EXTENSION = 10,
  OP_CAPABILITY = 17,
  OP_TYPE_INT = 21,
  OP_TYPE_FLOAT = 22,
  OP_CONSTANT_TRUE = 41,
  OP_CONSTANT = 43,
  OP_SPEC_CONSTANT = 50,
  OP_SPEC_CONSTANT_OP = 52,
  OP_VARIABLE = 59,
  OP_LABEL = 248,
  OP_TYPE_KHR = 4456, // load, store, multiply-add and length follow, as they do for NV
  OP_TYPE_NV = 5358,
  OP_LOAD_NV,
  OP_STORE_NV,
  OP_MULTIPLY_ADD_NV,
  OP_LENGTH_NV,
};

// These are also the layouts: 0 by row, and 1 by column.
enum { USE_LEFT, USE_RIGHT, USE_SUM, USE_COUNT };

typedef struct {
  irc_text result;
  const uint32_t **definitions;         // of the ids that matter here
  uint32_t numbers;                     // the id of the constant 0, which those of 1 and 2 follow
  IRC_VECTOR(const uint32_t *) lengths; // constant expressions that are yet to be written
  bool in_main;
} respeller;

static uint32_t opcode(const uint32_t *instruction) {
  return instruction != NULL ? instruction[0] & 0xffff : 0;
}

static void add(respeller *r, uint32_t op, const uint32_t *operands, size_t count) {
  uint32_t head = ((uint32_t)(count + 1) << 16) | op;
  irc_text_append(&r->result, &head, sizeof head);
  irc_text_append(&r->result, operands, count * sizeof *operands);
}

static void respell_matrix_instruction(respeller *r, const uint32_t *words, size_t count) {
  uint32_t op = opcode(words);
  uint32_t operands[16] = {0};
  assert(count < IRC_COUNT(operands));
  memcpy(operands, words + 1, count * sizeof *operands);
  if (op == OP_TYPE_NV) { // result, element, scope, rows, columns
    bool sum = r->definitions[operands[1]][2] == 32;
    bool right = opcode(r->definitions[operands[3]]) == OP_SPEC_CONSTANT;
    operands[count++] = r->numbers + (sum ? USE_SUM : right ? USE_RIGHT : USE_LEFT);
  } else if (op == OP_LOAD_NV || op == OP_STORE_NV) {
    // NV has a stride and then a bool, and KHR a layout and then the stride.
    uint32_t *stride = &operands[op == OP_LOAD_NV ? 3 : 2];
    bool by_column = opcode(r->definitions[stride[1]]) == OP_CONSTANT_TRUE;
    stride[1] = stride[0];
    stride[0] = r->numbers + by_column;
  }
  add(r, op - OP_TYPE_NV + OP_TYPE_KHR, operands, count);
}

// A matrix's length is a constant expression for NV. Drivers take it only as an instruction for
// KHR.
static void compute_lengths(respeller *r) {
  for (int i = 0; i < r->lengths.count; i++) {
    const uint32_t *words = r->lengths.items[i]; // head, type, result, op, one or two operands
    size_t count = (words[0] >> 16) - 2;
    assert(count == 3 || count == 4);
    uint32_t op = words[3] == OP_LENGTH_NV ? OP_LENGTH_NV - OP_TYPE_NV + OP_TYPE_KHR : words[3];
    add(r, op, (uint32_t[]){words[1], words[2], words[4], words[count + 1]}, count);
  }
  r->lengths.count = 0;
}

static void respell(respeller *r, const uint32_t *words, size_t count) {
  uint32_t op = opcode(words);
  if (r->in_main && op != OP_VARIABLE) {
    compute_lengths(r);
  }
  r->in_main |= op == OP_LABEL; // it is the first function
  if (op >= OP_TYPE_NV && op <= OP_LENGTH_NV) {
    respell_matrix_instruction(r, words, count);
  } else if (op == OP_SPEC_CONSTANT_OP) {
    IRC_PUSH(r->lengths, words);
  } else if (op == OP_CAPABILITY && words[1] == CAPABILITY_NV) {
    add(r, op, &(uint32_t){CAPABILITY_KHR}, 1);
  } else if (op == OP_EXTENSION &&
             strcmp((const char *)&words[1], "SPV_NV_cooperative_matrix") == 0) {
    static const union {
      char text[28];
      uint32_t words[7];
    } name = {"SPV_KHR_cooperative_matrix"};
    add(r, op, name.words, IRC_COUNT(name.words));
  } else {
    add(r, op, words + 1, count);
  }
  if (op == OP_TYPE_FLOAT || op == OP_CONSTANT_TRUE || op == OP_SPEC_CONSTANT) {
    r->definitions[words[op == OP_TYPE_FLOAT ? 1 : 2]] = words;
  }
  // A matrix type comes after this one, which its scope has.
  bool is_u32 = op == OP_TYPE_INT && words[2] == 32 && words[3] == 0;
  for (uint32_t number = 0; is_u32 && number < USE_COUNT; number++) {
    add(r, OP_CONSTANT, (uint32_t[]){words[1], r->numbers + number, number}, 3);
  }
}

void irc_spirv_respell_matrices(irc_text *spirv) {
  uint32_t *words = (uint32_t *)(void *)spirv->data;
  respeller r = {.definitions = IRC_NEW(const uint32_t *, words[BOUND_WORD]),
                 .numbers = words[BOUND_WORD]};
  words[BOUND_WORD] += USE_COUNT;
  irc_text_append(&r.result, words, HEADER_WORDS * sizeof *words);
  for (size_t at = HEADER_WORDS; at < spirv->size / sizeof *words; at += words[at] >> 16) {
    respell(&r, &words[at], (words[at] >> 16) - 1);
  }
  free((void *)r.lengths.items);
  free((void *)r.definitions);
  irc_text_free(spirv);
  *spirv = r.result;
}
