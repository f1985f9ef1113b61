// Sequences and optionals. They are lists of values that exist only while importing.
#include "ir/onnx/node/node.h"

static irc_value give(irc_onnx_node *n, irc_onnx_value value) {
  REQUIRE(n, n->output_count == 1, "it should have one output");
  n->outputs[0] = value;
  return IRC_NO_VALUE;
}

static irc_value give_sequence(irc_onnx_node *n, const irc_value *items, int64_t count) {
  return give(n, (irc_onnx_value){IRC_ONNX_SEQUENCE, .items = items, .count = (int)count});
}

// A position in a sequence of `count`, up to `last`, which is also the default.
static int position_input(irc_onnx_node *n, int position, int count, int last) {
  int64_t index = has_input(n, position) ? irc_onnx_known_int(n, position) : last;
  REQUIRE(n, index >= -count && index <= last, "position %" PRId64 " is outside a sequence of %d",
          index, count);
  return (int)(index < 0 ? index + count : index);
}

static irc_value import_construct(irc_onnx_node *n) {
  irc_value *items = irc_onnx_allocate(n, n->input_count, sizeof *items);
  for (int i = 0; i < n->input_count; i++) {
    items[i] = input(n, i);
  }
  return give_sequence(n, items, n->input_count);
}

static irc_value import_at(irc_onnx_node *n) {
  irc_onnx_value old = irc_onnx_sequence_input(n, 0);
  REQUIRE(n, has_input(n, 1), "input 1 is missing");
  return old.items[position_input(n, 1, old.count, old.count - 1)];
}

static irc_value import_insert(irc_onnx_node *n) {
  irc_onnx_value old = irc_onnx_sequence_input(n, 0);
  int place = position_input(n, 2, old.count, old.count);
  irc_value *items = irc_onnx_allocate(n, old.count + 1, sizeof *items);
  for (int i = 0; i <= old.count; i++) {
    items[i] = i == place ? input(n, 1) : old.items[i - (i > place)];
  }
  return give_sequence(n, items, old.count + 1);
}

static irc_value import_erase(irc_onnx_node *n) {
  irc_onnx_value old = irc_onnx_sequence_input(n, 0);
  int place = position_input(n, 1, old.count, old.count - 1);
  irc_value *items = irc_onnx_allocate(n, old.count - 1, sizeof *items);
  for (int i = 0; i < old.count - 1; i++) {
    items[i] = old.items[i + (i >= place)];
  }
  return give_sequence(n, items, old.count - 1);
}

static irc_value import_length(irc_onnx_node *n) {
  return irc_number(n->b, IRC_I64, irc_onnx_sequence_input(n, 0).count);
}

static irc_value import_concat(irc_onnx_node *n) {
  irc_onnx_value parts = irc_onnx_sequence_input(n, 0);
  REQUIRE(n, parts.count > 0, "the sequence is empty");
  int64_t axis = irc_onnx_required(n, "axis")->integer;
  if (irc_onnx_int(n, "new_axis", 0) == 0) {
    return irc_onnx_concat(n, parts.items, parts.count, axis);
  }
  return irc_onnx_stack(n, parts.items, parts.count,
                        irc_onnx_axis(n, axis, rank_of(n, parts.items[0]) + 1));
}

static irc_value import_split(irc_onnx_node *n) {
  irc_value x = input(n, 0);
  int axis = axis_of(n, x, 0);
  if (has_input(n, 1) && rank_of(n, input(n, 1)) != 0) {
    irc_ints sizes = irc_onnx_known_ints(n, 1);
    return give_sequence(n, irc_onnx_split(n, x, axis, sizes.items, 0, sizes.count), sizes.count);
  }
  int64_t extent = extent_of(n, x, axis);
  int64_t size = has_input(n, 1) ? irc_min(irc_onnx_known_int(n, 1), extent + 1) : 1;
  REQUIRE(n, size > 0, "the parts should not be empty");
  int64_t count = irc_ceil_div(extent, size);
  irc_value *parts = irc_onnx_split(n, x, axis, NULL, size, count);
  for (int64_t i = 0; !has_input(n, 1) && irc_onnx_int(n, "keepdims", 1) == 0 && i < count; i++) {
    parts[i] = squeeze(n, parts[i], axis);
  }
  return give_sequence(n, parts, count);
}

static irc_value import_optional(irc_onnx_node *n) {
  return give(n, irc_onnx_any_input(n, 0));
}

static irc_value import_get_element(irc_onnx_node *n) {
  REQUIRE(n, has_input(n, 0), "the optional is empty");
  return import_optional(n);
}

static irc_value import_has_element(irc_onnx_node *n) {
  return irc_number(n->b, IRC_BOOL, has_input(n, 0));
}

static const irc_onnx_operator operators[] = {
    {"ConcatFromSequence", import_concat, .label = "concat"},
    {"Optional", import_optional},
    {"OptionalGetElement", import_get_element},
    {"OptionalHasElement", import_has_element},
    {"SequenceAt", import_at, .known = "position"},
    {"SequenceConstruct", import_construct},
    {"SequenceEmpty", import_construct},
    {"SequenceErase", import_erase, .known = "position"},
    {"SequenceInsert", import_insert, .known = "position"},
    {"SequenceLength", import_length},
    {"SplitToSequence", import_split, .label = "split", .known = "split"},
};

IRC_ONNX_FAMILY(irc_onnx_sequences, "Sequences and optionals", operators);
