// The part of a .ircx file that describes the executable. Each record is spelt out once, in a
// function that both writes and reads it. Any change here needs a new version of the format.
#include "runtime/program/ircx.h"

#include <limits.h>
#include <math.h>
#include <string.h>

// No size or count comes near this, and a sum or a product with a thread count cannot overflow.
#define LARGEST (INT64_C(1) << 48)

_Static_assert(sizeof(irc_port) == 32 + sizeof(irc_type) && sizeof(irc_binding) == 40 &&
                   sizeof(irc_code) == 48 && sizeof(irc_launch) == 136,
               "a record has changed: store its new fields below, then correct these sizes");

typedef struct {
  irc_text *output; // NULL when reading
  const char *next, *end;
  irc_arena *arena;
  const char *fault; // the first field found wrong; all later ones read as their least value
} stream;

static void require(stream *s, bool condition, const char *field) {
  if (!condition && s->fault == NULL) {
    s->fault = field;
  }
}

// These return what they read, or what they were given to write. Both architectures are
// little-endian.
static int64_t integer(stream *s, int64_t value, int64_t least, int64_t most, const char *field) {
  if (s->output != NULL) {
    irc_text_append(s->output, &value, sizeof value);
    return value;
  }
  require(s, (size_t)(s->end - s->next) >= sizeof value, field);
  if (s->fault == NULL) {
    memcpy(&value, s->next, sizeof value);
    s->next += sizeof value;
    require(s, value >= least && value <= most, field);
  }
  return s->fault == NULL ? value : least;
}

// Writing leaves the executable untouched, since other threads may be running it.
#define TRANSFER(s, place, expression)                                                             \
  do {                                                                                             \
    __typeof__(place) transferred = (__typeof__(place))(expression);                               \
    if ((s)->output == NULL) {                                                                     \
      (place) = transferred;                                                                       \
    }                                                                                              \
  } while (0)
#define INTEGER(s, place, least, most)                                                             \
  TRANSFER(s, place, integer(s, (int64_t)(place), least, most, #place))
#define AMOUNT(s, place) TRANSFER(s, place, amount(s, place, #place))
#define STRING(s, place) TRANSFER(s, place, string(s, place, false, #place))
#define OPTIONAL_STRING(s, place) TRANSFER(s, place, string(s, place, true, #place))

static double amount(stream *s, double value, const char *field) {
  int64_t bits = 0;
  memcpy(&bits, &value, sizeof bits);
  bits = integer(s, bits, INT64_MIN, INT64_MAX, field);
  memcpy(&value, &bits, sizeof bits);
  require(s, value >= 0, field);
  return value;
}

// Its length, or -1 for none, then its bytes.
static const char *string(stream *s, const char *value, bool optional, const char *field) {
  int64_t length = value != NULL ? (int64_t)strlen(value) : -optional;
  length = integer(s, length, -optional, s->end - s->next - 8, field);
  if (length <= 0) {
    return length == 0 ? "" : NULL;
  }
  if (s->output != NULL) {
    irc_text_append(s->output, value, (size_t)length);
    return value;
  }
  char *copy = irc_arena_allocate(s->arena, (size_t)length + 1);
  memcpy(copy, s->next, (size_t)length);
  s->next += length;
  return copy;
}

// Every record takes at least eight bytes, which bounds what a false count can allocate.
static int count(stream *s, int value, const char *field) {
  return (int)integer(s, value, 0, irc_min((s->end - s->next) / 8, INT_MAX / 2), field);
}

// The count, then each record.
#define VECTOR(s, vector, transfer, ...)                                                           \
  for (int i = 0, total = count(s, (vector).count, #vector); i < total && !stopped(s); i++) {      \
    if ((s)->output == NULL) {                                                                     \
      IRC_PUSH(vector, (__typeof__(*(vector).items)){0});                                          \
    }                                                                                              \
    transfer(s, &(vector).items[i], ##__VA_ARGS__);                                                \
  }
#define ARRAY(s, items, total, transfer, ...)                                                      \
  TRANSFER(s, total, count(s, total, #items));                                                     \
  if ((s)->output == NULL) {                                                                       \
    (items) = IRC_ARENA_NEW((s)->arena, __typeof__(*(items)), total);                              \
  }                                                                                                \
  for (int i = 0; i < (total); i++) {                                                              \
    transfer(s, &(items)[i], ##__VA_ARGS__);                                                       \
  }

static bool stopped(const stream *s) {
  return s->output == NULL && s->fault != NULL;
}

static void transfer_type(stream *s, irc_type *type) {
  INTEGER(s, type->dtype, 0, IRC_DTYPE_COUNT - 1);
  INTEGER(s, type->rank, 0, IRC_MAX_RANK);
  int64_t room = INT64_MAX;
  for (int d = 0; d < type->rank; d++) {
    INTEGER(s, type->dims[d], 0, room);
    room /= irc_max(type->dims[d], 1);
  }
  require(s, irc_type_count(type) <= LARGEST, "type->dims");
}

static void transfer_port(stream *s, irc_port *port) {
  STRING(s, port->name);
  transfer_type(s, &port->type);
  INTEGER(s, port->fill.kind, 0, IRC_FILL_ONES);
  INTEGER(s, port->fill.limit, 0, INT64_MAX);
  // Any pointer marks it as frozen, until its block is read.
  TRANSFER(s, port->frozen, integer(s, port->frozen != NULL, 0, 1, "port->frozen") ? "" : NULL);
}

static void transfer_check(stream *s, irc_check *check, const irc_executable *executable) {
  const irc_port *outputs = executable->outputs.items;
  INTEGER(s, check->got, 0, executable->outputs.count - 1);
  INTEGER(s, check->want, 0, executable->outputs.count - 1);
  require(s, !s->fault && irc_same_shape(&outputs[check->got].type, &outputs[check->want].type),
          "check->want");
  AMOUNT(s, check->tolerance.atol);
  AMOUNT(s, check->tolerance.rtol);
  INTEGER(s, check->line, 0, INT_MAX);
  INTEGER(s, check->column, 0, INT_MAX);
  OPTIONAL_STRING(s, check->excerpt);
}

static void transfer_kernel(stream *s, irc_code *kernel, const irc_executable *executable) {
  STRING(s, kernel->name);
  INTEGER(s, kernel->offset, 0, (int64_t)executable->code.size - 1);
  INTEGER(s, kernel->size, 1, (int64_t)(executable->code.size - kernel->offset));
  require(s,
          (kernel->offset | (executable->target == IRC_TARGET_VULKAN ? kernel->size : 0)) % 4 == 0,
          "kernel->offset");
  for (int axis = 0; axis < 3; axis++) {
    INTEGER(s, kernel->workgroup[axis], 0, INT_MAX);
  }
  INTEGER(s, kernel->subgroup_size, 0, INT_MAX);
  INTEGER(s, kernel->shared_memory, 0, INT_MAX);
}

static void transfer_constant(stream *s, irc_bytes *constant) {
  INTEGER(s, constant->size, 0, LARGEST);
}

// The bytes that a binding may reach, or -1 if it names nothing.
static int64_t room_for(const irc_binding *binding, const irc_executable *executable) {
  int i = binding->index;
  switch (binding->space) {
  case IRC_SPACE_INPUT:
    return i >= 0 && i < executable->inputs.count
               ? (int64_t)irc_type_bytes(&executable->inputs.items[i].type)
               : -1;
  case IRC_SPACE_OUTPUT:
    return i >= 0 && i < executable->outputs.count
               ? (int64_t)irc_type_bytes(&executable->outputs.items[i].type)
               : -1;
  case IRC_SPACE_CONSTANT:
    return i >= 0 && i < executable->constants.count ? (int64_t)executable->constants.items[i].size
                                                     : -1;
  case IRC_SPACE_ARENA:
    break;
  }
  return (int64_t)executable->arena_size - (int64_t)binding->offset;
}

static void transfer_binding(stream *s, irc_binding *binding, const irc_executable *executable) {
  INTEGER(s, binding->space, 0, IRC_SPACE_ARENA);
  INTEGER(s, binding->index, -1, INT_MAX);
  INTEGER(s, binding->offset, 0, LARGEST);
  INTEGER(s, binding->size, 0, room_for(binding, executable));
  INTEGER(s, binding->written, 0,
          binding->space == IRC_SPACE_OUTPUT || binding->space == IRC_SPACE_ARENA);
  INTEGER(s, binding->dtype, 0, IRC_DTYPE_COUNT - 1);
  INTEGER(s, binding->temporary, 0, 1);
}

static void transfer_source(stream *s, irc_source *source) {
  STRING(s, source->name);
  INTEGER(s, source->line, 0, INT_MAX);
}

static bool is_sound_delay(const irc_launch *launch) {
  return launch->binding_count == 2 && launch->bindings[1].written &&
         launch->bindings[0].size >= launch->bindings[1].size && isfinite(launch->delay_us);
}

static void transfer_launch(stream *s, irc_launch *launch, const irc_executable *executable) {
  INTEGER(s, launch->kernel, executable->target == IRC_TARGET_CPU ? IRC_KERNEL_DELAY : 0,
          executable->kernels.count - 1);
  for (int axis = 0; axis < 3; axis++) {
    INTEGER(s, launch->grid[axis], 0, LARGEST);
  }
  ARRAY(s, launch->bindings, launch->binding_count, transfer_binding, executable)
  INTEGER(s, launch->joins_previous, 0, launch != executable->launches.items);
  AMOUNT(s, launch->delay_us);
  require(s, launch->kernel != IRC_KERNEL_DELAY || is_sound_delay(launch), "launch->bindings");
  STRING(s, launch->name);
  STRING(s, launch->op);
  STRING(s, launch->shapes);
  STRING(s, launch->schedule);
  INTEGER(s, launch->dtype, 0, IRC_DTYPE_COUNT - 1);
  AMOUNT(s, launch->flops);
  AMOUNT(s, launch->issued_flops);
  AMOUNT(s, launch->bytes);
  ARRAY(s, launch->sources, launch->source_count, transfer_source)
}

static void transfer_elided(stream *s, irc_elided *elided) {
  transfer_source(s, &elided->source);
  INTEGER(s, elided->fate, 0, IRC_FATE_DEAD);
}

static void transfer_interface(stream *s, irc_executable *executable) {
  INTEGER(s, executable->target, 0, IRC_TARGET_VULKAN);
  STRING(s, executable->model);
  OPTIONAL_STRING(s, executable->source);
  INTEGER(s, executable->threads, 0, INT_MAX);
  INTEGER(s, executable->batch, 0, INT64_MAX);
  INTEGER(s, executable->half_precision, 0, 1);
  VECTOR(s, executable->inputs, transfer_port)
  VECTOR(s, executable->outputs, transfer_port)
  INTEGER(s, executable->visible_output_count, 0, executable->outputs.count);
  VECTOR(s, executable->checks, transfer_check, executable)
}

static void transfer_code(stream *s, irc_executable *executable) {
  STRING(s, executable->machine);
  STRING(s, executable->features);
  INTEGER(s, executable->code.size, 0, LARGEST);
  VECTOR(s, executable->kernels, transfer_kernel, executable)
  INTEGER(s, executable->thread_scratch_size, 0, LARGEST);
}

static void transfer_ceiling_kernels(stream *s, irc_executable *executable) {
  if (integer(s, executable->ceiling_kernels != NULL, 0, 1, "executable->ceiling_kernels")) {
    if (s->output == NULL) {
      executable->ceiling_kernels = irc_executable_new(executable->target);
    }
    transfer_code(s, executable->ceiling_kernels);
  }
}

// Each part comes after all that it refers to.
static void transfer_executable(stream *s, irc_executable *executable) {
  transfer_interface(s, executable);
  transfer_code(s, executable);
  transfer_ceiling_kernels(s, executable);
  VECTOR(s, executable->constants, transfer_constant)
  INTEGER(s, executable->arena_size, 0, LARGEST);
  VECTOR(s, executable->launches, transfer_launch, executable)
  VECTOR(s, executable->elided, transfer_elided)
}

void irc_ircx_describe(const irc_executable *executable, irc_text *description) {
  transfer_executable(&(stream){.output = description}, (irc_executable *)executable);
}

bool irc_ircx_read_description(irc_bytes description, irc_executable *executable, irc_diag *diag) {
  const char *start = description.data;
  stream s = {.next = start, .end = start + description.size, .arena = &executable->arena};
  transfer_executable(&s, executable);
  require(&s, s.next == s.end, "the end");
  return s.fault == NULL ||
         irc_fail(diag, IRC_BAD_INPUT, "the file is malformed, at %s in its description", s.fault);
}

irc_ircx_blocks irc_ircx_list_blocks(irc_executable *executable) {
  irc_ircx_blocks blocks = {0};
  IRC_PUSH(blocks, (irc_ircx_block){&executable->code.data, executable->code.size});
  if (executable->ceiling_kernels != NULL) {
    irc_bytes *code = &executable->ceiling_kernels->code;
    IRC_PUSH(blocks, (irc_ircx_block){&code->data, code->size});
  }
  for (int i = 0; i < executable->constants.count; i++) {
    irc_bytes *constant = &executable->constants.items[i];
    IRC_PUSH(blocks, (irc_ircx_block){&constant->data, constant->size});
  }
  for (int i = 0; i < executable->inputs.count; i++) {
    irc_port *input = &executable->inputs.items[i];
    if (input->frozen != NULL) {
      IRC_PUSH(blocks, (irc_ircx_block){&input->frozen, irc_type_bytes(&input->type)});
    }
  }
  return blocks;
}
