// Type rules for the ops that slide a window: window, the convolutions and the pools.
#include "ir/typing/rules.h"

// Their expansions need two axes for each spatial one.
enum { MOST_SPATIAL_AXES = (IRC_MAX_RANK - 3) / 2 };

// A window over the last `count` axes.
typedef struct {
  int count;
  const int64_t *sizes, *strides, *dilations;
  const int64_t *pads; // NULL for none
  bool ceil_mode;
} window;

static bool read_steps(irc_typing *t, window *w) {
  w->strides = irc_rule_list(t, "strides", w->count, 1, 1, IRC_MAX_STRIDE);
  w->dilations = irc_rule_list(t, "dilations", w->count, 1, 1, IRC_MAX_STRIDE);
  return w->strides != NULL && w->dilations != NULL;
}

// One amount for each axis pads both of its ends.
static bool read_pads(irc_typing *t, window *w, int64_t lowest) {
  irc_ints given = irc_get_ints(t->instruction, "pads");
  if (given.count == w->count) {
    int64_t both[2 * IRC_MAX_RANK];
    for (int i = 0; i < w->count; i++) {
      both[i] = both[w->count + i] = given.items[i];
    }
    irc_rule_set_ints(t, "pads", both, 2 * w->count);
  }
  w->pads = irc_rule_list(t, "pads", 2 * w->count, 0, lowest, IRC_MAX_ELEMENTS);
  return w->pads != NULL;
}

// Replaces each of the result's last extents with the number of places that the window takes.
static bool slide(irc_typing *t, const window *w) {
  for (int i = 0; i < w->count; i++) {
    int axis = t->result->rank - w->count + i;
    irc_sizes *s = t->sizes;
    int64_t stride = w->strides[i];
    int64_t filled = irc_size_add(s, t->result->dims[axis], w->pads ? w->pads[i] : 0);
    int64_t padded = irc_size_add(s, filled, w->pads ? w->pads[w->count + i] : 0);
    int64_t span = (w->sizes[i] - 1) * w->dilations[i] + 1;
    int64_t room = irc_size_add(s, padded, (w->ceil_mode ? stride - 1 : 0) - span);
    if (!irc_rule_needs(t, 0, room)) {
      return irc_rule_fail(t, "a window that spans %" PRId64 " does not fit in axis %d of %s", span,
                           axis, IRC_OPERAND_TEXT(t, 0));
    }
    int64_t last = irc_size_div(s, room, stride);
    // Rounding up never adds a window that starts past the input.
    int64_t more =
        w->ceil_mode ? irc_size_choose(s, irc_size_mul(s, last, stride), filled, 1, 0) : 1;
    t->result->dims[axis] = irc_size_add(s, last, more);
  }
  return true;
}

bool irc_rule_window(irc_typing *t) {
  window w = {irc_get_ints(t->instruction, "sizes").count};
  if (w.count > t->result->rank || w.count + t->result->rank > IRC_MAX_RANK) {
    return irc_rule_fail(t, "%s cannot take a window over %d axes", IRC_OPERAND_TEXT(t, 0),
                         w.count);
  }
  w.sizes = irc_rule_list(t, "sizes", w.count, 1, 1, IRC_MAX_ELEMENTS);
  if (w.sizes == NULL || !read_steps(t, &w) || !slide(t, &w)) {
    return false;
  }
  for (int i = 0; i < w.count; i++) {
    t->result->dims[t->result->rank++] = w.sizes[i];
  }
  return true;
}

static bool read_image(irc_typing *t, window *w, int64_t lowest_pad) {
  w->count = t->result->rank - 2;
  if (w->count < 1 || w->count > MOST_SPATIAL_AXES) {
    irc_rule_fail(t, "the input must have batch, channel and 1 to %d spatial axes, but is %s",
                  MOST_SPATIAL_AXES, IRC_OPERAND_TEXT(t, 0));
    return false;
  }
  return read_steps(t, w) && read_pads(t, w, lowest_pad);
}

bool irc_rule_pool(irc_typing *t) {
  window w = {.ceil_mode = irc_get_int(t->instruction, "ceil_mode")};
  if (!read_image(t, &w, 0)) {
    return false;
  }
  w.sizes = irc_rule_list(t, "kernel", w.count, 1, 1, IRC_MAX_ELEMENTS);
  return w.sizes != NULL && slide(t, &w);
}

// Checks the weights and the bias of either convolution, and sets the result's channels.
static bool check_filters(irc_typing *t, bool transposed) {
  const irc_type *weights = irc_rule_operand(t, 1);
  int64_t groups = irc_get_int(t->instruction, "groups");
  int64_t channels = t->result->dims[1];
  bool has_kernel = weights->rank == t->result->rank;
  for (int d = 2; d < weights->rank; d++) {
    has_kernel = has_kernel && weights->dims[d] > 0;
  }
  if (!has_kernel) {
    return irc_rule_fail(t, "the weights, %s, need two channel axes and a kernel that fits %s",
                         IRC_OPERAND_TEXT(t, 1), IRC_OPERAND_TEXT(t, 0));
  }
  if (irc_type_varies(weights) || irc_varies(channels)) {
    return irc_rule_fail(t, "only the batch and the spatial axes may vary, not those of %s and %s",
                         IRC_OPERAND_TEXT(t, 0), IRC_OPERAND_TEXT(t, 1));
  }
  if (groups < 1 || groups > IRC_MAX_STRIDE || channels % groups || weights->dims[0] % groups) {
    return irc_rule_fail(t, "the channels of %s and %s cannot be split in %" PRId64 " groups",
                         IRC_OPERAND_TEXT(t, 0), IRC_OPERAND_TEXT(t, 1), groups);
  }
  int64_t taken = transposed ? weights->dims[0] : weights->dims[1] * groups;
  if (taken != channels) {
    return irc_rule_fail(t, "the weights, %s, take %" PRId64 " channels, but %s has %" PRId64,
                         IRC_OPERAND_TEXT(t, 1), taken, IRC_OPERAND_TEXT(t, 0), channels);
  }
  t->result->dims[1] = transposed ? weights->dims[1] * groups : weights->dims[0];
  irc_type bias = {t->result->dtype, 1, {t->result->dims[1]}};
  if (t->instruction->operand_count > 2 && !irc_same_type(&bias, irc_rule_operand(t, 2))) {
    return irc_rule_fail(t, "the bias must be %s, not %s", IRC_TYPE_TEXT(t, &bias),
                         IRC_OPERAND_TEXT(t, 2));
  }
  return irc_rule_same_dtype(t, 0, 1);
}

bool irc_rule_conv(irc_typing *t) {
  window w = {.sizes = irc_rule_operand(t, 1)->dims + 2};
  return read_image(t, &w, 0) && check_filters(t, false) && slide(t, &w);
}

bool irc_rule_conv_transpose(irc_typing *t) {
  window w = {.sizes = irc_rule_operand(t, 1)->dims + 2};
  if (!read_image(t, &w, -IRC_MAX_ELEMENTS) || !check_filters(t, true)) {
    return false;
  }
  const int64_t *extra = irc_rule_list(t, "output_padding", w.count, 0, 0, IRC_MAX_ELEMENTS);
  for (int i = 0; extra != NULL && i < w.count; i++) {
    int64_t *extent = &t->result->dims[2 + i];
    irc_sizes *s = t->sizes;
    int64_t last = ((w.sizes[i] - 1) * w.dilations[i]) + 1 + extra[i];
    int64_t length = irc_size_sub(s, irc_size_affine(s, *extent, w.strides[i], last - w.strides[i]),
                                  irc_size_add(s, w.pads[i], w.pads[w.count + i]));
    if (!irc_rule_needs(t, 1, *extent) || !irc_rule_needs(t, 0, length)) {
      return irc_rule_fail(t, "nothing is left of axis %d of %s", 2 + i, IRC_OPERAND_TEXT(t, 0));
    }
    *extent = length;
  }
  return extra != NULL;
}
