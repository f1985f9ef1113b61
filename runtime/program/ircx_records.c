// The records of a .ircx file's description. Each is spelt out once, in a function that both writes
// and reads it.
//
// A new field goes at the end of its record, under irc_record_has_more. Nothing that has been
// released may move or change its meaning.
#include "runtime/program/ircx_records.h"

#include "runtime/program/walk.h"

#include <limits.h>
#include <math.h>

// No size or count comes near this, and a sum or a product with a thread count cannot overflow.
#define LARGEST (INT64_C(1) << 48)

_Static_assert(sizeof(irc_port) == 40 + sizeof(irc_type) && sizeof(irc_binding) == 40 &&
                   sizeof(irc_code) == 48 && sizeof(irc_launch) == 176,
               "a record has changed: store its new fields below, then correct these sizes");

static bool reads(const irc_describer *d) {
  return irc_stream_reads(&d->stream);
}

static void require(irc_describer *d, bool condition, const char *field) {
  irc_stream_require(&d->stream, condition, field);
}

// Writing leaves the executable untouched, since other threads may be running it.
#define TRANSFER(d, place, expression)                                                             \
  do {                                                                                             \
    __typeof__(place) transferred = (__typeof__(place))(expression);                               \
    if (reads(d)) {                                                                                \
      (place) = transferred;                                                                       \
    }                                                                                              \
  } while (0)
#define INTEGER(d, place, least, most)                                                             \
  TRANSFER(d, place, irc_stream_integer(&(d)->stream, (int64_t)(place), least, most, #place))
// One of an enumeration, to which later versions may add.
#define CHOICE(d, place, last) TRANSFER(d, place, choice(d, (int64_t)(place), last, #place))
#define AMOUNT(d, place) TRANSFER(d, place, irc_stream_amount(&(d)->stream, place, #place))
#define STRING(d, place) TRANSFER(d, place, irc_stream_string(&(d)->stream, place, false, #place))
#define OPTIONAL_STRING(d, place)                                                                  \
  TRANSFER(d, place, irc_stream_string(&(d)->stream, place, true, #place))

// The count, then each record. `fresh` is memory for `total` of them, when reading.
#define RECORDS(d, items, total, fresh, transfer)                                                  \
  TRANSFER(d, total, irc_stream_count(&(d)->stream, total, #items));                               \
  if (reads(d)) {                                                                                  \
    (items) = (fresh);                                                                             \
  }                                                                                                \
  for (int i = 0; i < (total) && (d)->stream.fault == NULL; i++) {                                 \
    irc_record record = irc_record_begin(&(d)->stream, #items);                                    \
    transfer(d, &(items)[i]);                                                                      \
    irc_record_end(&(d)->stream, record, #items);                                                  \
  }
#define ARRAY(d, items, total, transfer)                                                           \
  RECORDS(d, items, total, IRC_ARENA_NEW((d)->stream.arena, __typeof__(*(items)), total), transfer)
#define VECTOR(d, vector, transfer)                                                                \
  RECORDS(d, (vector).items, (vector).count,                                                       \
          IRC_NEW(__typeof__(*(vector).items), (vector).capacity = (vector).count), transfer)

static int64_t choice(irc_describer *d, int64_t value, int64_t last, const char *field) {
  value = irc_stream_integer(&d->stream, value, 0, INT_MAX, field);
  irc_stream_require_known(&d->stream, value <= last, field);
  return irc_min(value, last);
}

// The block's number, which version 1 leaves out.
static void transfer_block(irc_describer *d, const void **data, size_t size) {
  int number = d->claims.count;
  if (d->stream.version > 1) {
    INTEGER(d, number, 0, INT_MAX);
  }
  IRC_PUSH(d->claims, (irc_block_claim){number, {data, size, IRC_ALIGNMENT}});
}

static void transfer_bytes(irc_describer *d, irc_bytes *bytes) {
  INTEGER(d, bytes->size, 0, LARGEST);
  transfer_block(d, &bytes->data, bytes->size);
}

static void transfer_type(irc_describer *d, irc_type *type) {
  CHOICE(d, type->dtype, IRC_DTYPE_COUNT - 1);
  INTEGER(d, type->rank, 0, IRC_MAX_RANK);
  int64_t room = INT64_MAX;
  for (int axis = 0; axis < type->rank; axis++) {
    INTEGER(d, type->dims[axis], 0, room);
    room /= irc_max(type->dims[axis], 1);
  }
  require(d, irc_type_count(type) <= LARGEST, "type->dims");
}

// A plain number, or one of the first `count` sizes of the table.
static int64_t size_among(irc_describer *d, int64_t size, int count, const char *field) {
  size = irc_stream_integer(&d->stream, size, INT64_MIN, INT64_MAX, field);
  bool sound = !irc_varies(size) ||
               (irc_size_position(size) < count && irc_size_is_valid(&d->executable->sizes, size));
  require(d, sound, field);
  return sound ? size : 0;
}
#define SIZE(d, place) TRANSFER(d, place, size_among(d, place, INT_MAX, #place))

// Whether a record ends with its sizes.
static bool has_sizes(irc_describer *d, const void *sizes) {
  return irc_record_has_more(&d->stream) &&
         irc_stream_integer(&d->stream, sizes != NULL, 0, d->executable->sizes.nodes.count > 0,
                            "a record's sizes");
}

static void transfer_size_node(irc_describer *d, irc_size_node *node) {
  int position = (int)(node - d->executable->sizes.nodes.items);
  CHOICE(d, node->op, IRC_SIZE_OP_COUNT - 1);
  for (int i = 0; i < IRC_COUNT(node->operands); i++) {
    TRANSFER(d, node->operands[i], size_among(d, node->operands[i], position, "node->operands"));
  }
  bool is_dim = node->op == IRC_SIZE_DIM;
  INTEGER(d, node->low, is_dim ? 0 : INT64_MIN, INT64_MAX);
  INTEGER(d, node->high, node->low, is_dim ? LARGEST : INT64_MAX);
  if (is_dim) {
    STRING(d, node->name);
  }
}

static void transfer_loaded_size(irc_describer *d, int64_t *size) {
  SIZE(d, *size);
}

static void transfer_nodes(irc_describer *d) {
  VECTOR(d, d->executable->sizes.nodes, transfer_size_node)
}

void irc_transfer_sizes(irc_describer *d) {
  transfer_nodes(d);
  VECTOR(d, d->executable->loaded_sizes, transfer_loaded_size)
}

static void transfer_port_sizes(irc_describer *d, irc_port *port) {
  if (reads(d)) {
    port->sizes = IRC_ARENA_NEW(d->stream.arena, irc_port_sizes, 1);
  }
  for (int axis = 0; axis < port->type.rank; axis++) {
    SIZE(d, port->sizes->extents[axis]);
    require(d,
            irc_size_high(&d->executable->sizes, port->sizes->extents[axis]) ==
                port->type.dims[axis],
            "port->sizes");
    OPTIONAL_STRING(d, port->sizes->names[axis]);
  }
  INTEGER(d, port->sizes->follows_data, 0, 1);
  require(d, port->frozen == NULL, "port->frozen");
}

static void transfer_port(irc_describer *d, irc_port *port) {
  STRING(d, port->name);
  transfer_type(d, &port->type);
  INTEGER(d, port->fill.kind, 0, IRC_FILL_INDICES);
  INTEGER(d, port->fill.limit, 0, INT64_MAX);
  if (irc_stream_integer(&d->stream, port->frozen != NULL, 0, 1, "port->frozen")) {
    transfer_block(d, &port->frozen, irc_type_bytes(&port->type));
  }
  if (has_sizes(d, port->sizes)) {
    transfer_port_sizes(d, port);
  }
}

static void transfer_state(irc_describer *d, irc_port *state) {
  STRING(d, state->name);
  transfer_type(d, &state->type);
}

static void transfer_check(irc_describer *d, irc_check *check) {
  const irc_port *outputs = d->entry->outputs.items;
  INTEGER(d, check->got, 0, d->entry->outputs.count - 1);
  INTEGER(d, check->want, 0, d->entry->outputs.count - 1);
  require(d,
          !d->stream.fault && irc_same_shape(&outputs[check->got].type, &outputs[check->want].type),
          "check->want");
  AMOUNT(d, check->tolerance.atol);
  AMOUNT(d, check->tolerance.rtol);
  INTEGER(d, check->line, 0, INT_MAX);
  INTEGER(d, check->column, 0, INT_MAX);
  OPTIONAL_STRING(d, check->excerpt);
}

static void transfer_kernel(irc_describer *d, irc_code *kernel) {
  const irc_executable *executable = d->executable;
  STRING(d, kernel->name);
  INTEGER(d, kernel->offset, 0, (int64_t)executable->code.size - 1);
  INTEGER(d, kernel->size, 1, (int64_t)(executable->code.size - kernel->offset));
  require(d,
          (kernel->offset | (executable->target == IRC_TARGET_VULKAN ? kernel->size : 0)) % 4 == 0,
          "kernel->offset");
  for (int axis = 0; axis < 3; axis++) {
    INTEGER(d, kernel->workgroup[axis], 0, INT_MAX);
  }
  INTEGER(d, kernel->subgroup_size, 0, INT_MAX);
  INTEGER(d, kernel->shared_memory, 0, INT_MAX);
}

static int64_t port_size(const irc_port *ports, int count, int index) {
  return index >= 0 && index < count ? (int64_t)irc_type_bytes(&ports[index].type) : -1;
}

// The bytes that a binding may reach, or less than 0 if it names nothing.
static int64_t room_for(const irc_describer *d, const irc_binding *binding) {
  const irc_executable *executable = d->executable;
  int i = binding->index;
  switch (binding->space) {
  case IRC_SPACE_INPUT:
    return port_size(d->entry->inputs.items, d->entry->inputs.count, i);
  case IRC_SPACE_OUTPUT:
    return port_size(d->entry->outputs.items, d->entry->outputs.count, i);
  case IRC_SPACE_CONSTANT:
    return i >= 0 && i < executable->constants.count ? (int64_t)executable->constants.items[i].size
                                                     : -1;
  case IRC_SPACE_STATE:
    return port_size(executable->states.items, executable->states.count, i) -
           (int64_t)binding->offset;
  case IRC_SPACE_SIZES:
    return (executable->loaded_sizes.count * (int64_t)sizeof(int64_t)) - (int64_t)binding->offset;
  case IRC_SPACE_ARENA:
    break;
  }
  return (int64_t)executable->arena_size - (int64_t)binding->offset;
}

static void transfer_binding(irc_describer *d, irc_binding *binding) {
  CHOICE(d, binding->space, IRC_SPACE_SIZES);
  require(d, binding->space != IRC_SPACE_SIZES || d->executable->sizes.nodes.count > 0,
          "binding->space");
  INTEGER(d, binding->index, -1, INT_MAX);
  INTEGER(d, binding->offset, 0, LARGEST);
  INTEGER(d, binding->size, 0, room_for(d, binding));
  INTEGER(d, binding->written, 0,
          binding->space != IRC_SPACE_INPUT && binding->space != IRC_SPACE_CONSTANT &&
              binding->space != IRC_SPACE_SIZES);
  CHOICE(d, binding->dtype, IRC_DTYPE_COUNT - 1);
  INTEGER(d, binding->temporary, 0, 1);
}

static void transfer_source(irc_describer *d, irc_source *source) {
  STRING(d, source->name);
  INTEGER(d, source->line, 0, INT_MAX);
}

static bool is_sound_delay(const irc_launch *launch) {
  return launch->binding_count == 2 && launch->bindings[1].written &&
         launch->bindings[0].size >= launch->bindings[1].size && isfinite(launch->delay_us);
}

static void transfer_work_point(irc_describer *d, irc_work_point *point) {
  INTEGER(d, point->value, 0, LARGEST);
  AMOUNT(d, point->share.flops);
  AMOUNT(d, point->share.bytes);
}

static void transfer_scaling(irc_describer *d, irc_work_scaling *scaling) {
  INTEGER(d, scaling->binding, 0, INT_MAX);
  INTEGER(d, scaling->first, 0, LARGEST);
  INTEGER(d, scaling->count, 1, LARGEST);
  INTEGER(d, scaling->wrap, 0, LARGEST);
  ARRAY(d, scaling->points, scaling->point_count, transfer_work_point)
}

static bool is_sound_scaling(const irc_launch *launch, const irc_work_scaling *scaling) {
  if (scaling->point_count == 0 || scaling->binding >= launch->binding_count) {
    return false;
  }
  const irc_binding *binding = &launch->bindings[scaling->binding];
  return irc_is_integer(binding->dtype) &&
         scaling->first + scaling->count <= (int64_t)binding->size / irc_dtype_size(binding->dtype);
}

static void transfer_launch_sizes(irc_describer *d, irc_launch *launch) {
  if (reads(d)) {
    launch->sizes = IRC_ARENA_NEW(d->stream.arena, irc_launch_sizes, 1);
    launch->sizes->used = IRC_ARENA_NEW(d->stream.arena, int64_t, launch->binding_count);
  }
  irc_launch_sizes *s = launch->sizes;
  int64_t *fields[] = {&s->when,    &s->need,  &s->grid[0], &s->grid[1],
                       &s->grid[2], &s->flops, &s->bytes,   &s->written_bytes};
  for (int i = 0; i < IRC_COUNT(fields); i++) {
    SIZE(d, *fields[i]);
  }
  for (int i = 0; i < launch->binding_count; i++) {
    SIZE(d, s->used[i]);
  }
}

static void transfer_launch(irc_describer *d, irc_launch *launch) {
  const irc_executable *executable = d->executable;
  INTEGER(d, launch->kernel, executable->target == IRC_TARGET_CPU ? IRC_KERNEL_DELAY : 0,
          executable->kernels.count - 1);
  for (int axis = 0; axis < 3; axis++) {
    INTEGER(d, launch->grid[axis], 0, LARGEST);
  }
  ARRAY(d, launch->bindings, launch->binding_count, transfer_binding)
  INTEGER(d, launch->joins_previous, 0, launch != d->entry->launches.items);
  AMOUNT(d, launch->delay_us);
  require(d, launch->kernel != IRC_KERNEL_DELAY || is_sound_delay(launch), "launch->bindings");
  STRING(d, launch->name);
  STRING(d, launch->op);
  STRING(d, launch->shapes);
  STRING(d, launch->schedule);
  CHOICE(d, launch->dtype, IRC_DTYPE_COUNT - 1);
  AMOUNT(d, launch->flops);
  AMOUNT(d, launch->issued_flops);
  AMOUNT(d, launch->bytes);
  ARRAY(d, launch->sources, launch->source_count, transfer_source)
  irc_record_mark_essential(&d->stream);
  if (irc_record_has_more(&d->stream)) {
    AMOUNT(d, launch->written_bytes);
  }
  if (irc_record_has_more(&d->stream)) {
    ARRAY(d, launch->scalings, launch->scaling_count, transfer_scaling)
  }
  for (int i = 0; i < launch->scaling_count && d->stream.fault == NULL; i++) {
    require(d, is_sound_scaling(launch, &launch->scalings[i]), "launch->scalings");
  }
  if (has_sizes(d, launch->sizes)) {
    transfer_launch_sizes(d, launch);
  }
  if (irc_record_has_more(&d->stream)) {
    OPTIONAL_STRING(d, launch->module_path);
  }
}

static void transfer_elided(irc_describer *d, irc_elided *elided) {
  transfer_source(d, &elided->source);
  INTEGER(d, elided->fate, 0, IRC_FATE_DEAD);
}

static void transfer_ports(irc_describer *d) {
  irc_entry *entry = d->entry;
  VECTOR(d, entry->inputs, transfer_port)
  VECTOR(d, entry->outputs, transfer_port)
  INTEGER(d, entry->visible_output_count, 0, entry->outputs.count);
  VECTOR(d, entry->checks, transfer_check)
}

static void transfer_launches(irc_describer *d) {
  irc_entry *entry = d->entry;
  VECTOR(d, entry->launches, transfer_launch)
  VECTOR(d, entry->elided, transfer_elided)
}

void irc_transfer_model(irc_describer *d) {
  irc_executable *executable = d->executable;
  CHOICE(d, executable->target, IRC_TARGET_VULKAN);
  STRING(d, executable->model);
  OPTIONAL_STRING(d, executable->source);
  INTEGER(d, executable->threads, 0, INT_MAX);
  INTEGER(d, executable->batch, 0, INT64_MAX);
  CHOICE(d, executable->precision, IRC_PRECISION_INT8_ACTIVATIONS);
}

void irc_transfer_code(irc_describer *d) {
  irc_executable *executable = d->executable;
  STRING(d, executable->machine);
  STRING(d, executable->features);
  transfer_bytes(d, &executable->code);
  VECTOR(d, executable->kernels, transfer_kernel)
  INTEGER(d, executable->thread_scratch_size, 0, LARGEST);
}

void irc_transfer_ceilings(irc_describer *d) {
  irc_executable *owner = d->executable;
  if (reads(d)) {
    owner->ceiling_kernels = irc_executable_new(owner->target);
  }
  d->executable = owner->ceiling_kernels;
  irc_transfer_code(d);
  d->executable = owner;
}

void irc_transfer_memory(irc_describer *d) {
  irc_executable *executable = d->executable;
  VECTOR(d, executable->constants, transfer_bytes)
  INTEGER(d, executable->arena_size, 0, LARGEST);
  if (d->stream.version > 1) {
    VECTOR(d, executable->states, transfer_state)
  }
}

void irc_transfer_entry(irc_describer *d) {
  irc_executable *executable = d->executable;
  if (d->entries_done == executable->entries.count) {
    IRC_PUSH(executable->entries, (irc_entry){0});
  }
  d->entry = &executable->entries.items[d->entries_done++];
  STRING(d, d->entry->name);
  transfer_ports(d);
  transfer_launches(d);
}

static void transfer_decider(irc_describer *d, irc_binding *binding, size_t size) {
  if (irc_stream_integer(&d->stream, binding->size > 0, 0, 1, "a step's binding")) {
    transfer_binding(d, binding);
    require(d, binding->size == size, "a step's binding");
  }
}

static void transfer_step(irc_describer *d, irc_host_step *step) {
  CHOICE(d, step->kind, IRC_STEP_SET_DIM);
  INTEGER(d, step->first, 0, d->entry->launches.count);
  INTEGER(d, step->end, step->first, d->entry->launches.count);
  INTEGER(d, step->otherwise, 0, INT_MAX);
  INTEGER(d, step->next, 0, INT_MAX);
  transfer_decider(d, &step->condition, sizeof(bool));
  transfer_decider(d, &step->count, sizeof(int64_t));
  INTEGER(d, step->limit, 0, INT64_MAX);
  require(d,
          step->kind != IRC_STEP_SET_DIM ||
              (step->count.size > 0 && irc_size_is_dim(&d->executable->sizes, step->limit)),
          "step->limit");
}

void irc_transfer_steps(irc_describer *d) {
  for (int e = 0; e < d->executable->entries.count; e++) {
    d->entry = &d->executable->entries.items[e];
    VECTOR(d, d->entry->steps, transfer_step)
    require(d, d->stream.fault == NULL && irc_steps_are_sound(d->entry), "the steps");
  }
}

static void transfer_place(irc_describer *d, irc_ircx_block *block) {
  INTEGER(d, block->size, 0, LARGEST);
  INTEGER(d, block->alignment, IRC_ALIGNMENT, INT_MAX);
  require(d, block->alignment % IRC_ALIGNMENT == 0, "block->alignment");
}

static void list_claimed_blocks(irc_describer *d, int first) {
  for (int i = 0; i < d->claims.count; i++) {
    IRC_PUSH(*d->blocks, d->claims.items[(first + i) % d->claims.count].block);
  }
}

// A block that nothing claims belongs to a section or a field that was passed over.
void irc_transfer_blocks(irc_describer *d) {
  irc_ircx_blocks *blocks = d->blocks;
  if (!reads(d)) {
    list_claimed_blocks(d, 0);
    for (int i = 0; i < blocks->count; i++) {
      blocks->items[i].alignment =
          blocks->items[i].size >= IRC_IRCX_PAGE ? IRC_IRCX_PAGE : IRC_ALIGNMENT;
    }
  }
  VECTOR(d, *blocks, transfer_place)
  for (int i = 0; reads(d) && i < d->claims.count; i++) {
    irc_block_claim c = d->claims.items[i];
    bool fits = c.number < blocks->count && blocks->items[c.number].data == NULL &&
                blocks->items[c.number].size == c.block.size;
    require(d, fits, "a block's number");
    if (fits) {
      blocks->items[c.number].data = c.block.data;
    }
  }
}

// The frozen inputs' blocks come last.
void irc_read_version_1(irc_describer *d) {
  d->entry = irc_main_entry(d->executable);
  irc_transfer_model(d);
  transfer_ports(d);
  int frozen_count = d->claims.count;
  irc_transfer_code(d);
  if (irc_stream_integer(&d->stream, 0, 0, 1, "executable->ceiling_kernels")) {
    irc_transfer_ceilings(d);
  }
  irc_transfer_memory(d);
  transfer_launches(d);
  require(d, d->stream.next == d->stream.end, "the end");
  list_claimed_blocks(d, frozen_count);
}
