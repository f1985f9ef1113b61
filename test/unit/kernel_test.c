// Kernels: sharing of nodes, and splitting, ordering and merging axes.
#include "targets/kernel/kernel.h"
#include "test/unit/check_main.h"
#include "test/unit/index_value.h"

enum { INPUT, OUTPUT, ELEMENTS = 60 };

static irc_kernel *new_kernel(irc_kernel_kind kind) {
  irc_kernel *kernel = irc_kernel_new(kind);
  irc_kernel_add_buffer(kernel, (irc_buffer){IRC_F32, ELEMENTS});
  kernel->output = irc_kernel_add_buffer(kernel, (irc_buffer){IRC_F32, ELEMENTS});
  return kernel;
}

static irc_index add_axis(irc_kernel *kernel, int64_t extent, bool reduced) {
  return irc_index_axis(&kernel->indices, irc_kernel_add_axis(kernel, extent, reduced), extent);
}

static irc_index source_of(const irc_kernel *copy) {
  return irc_kernel_node(copy, copy->result)->index;
}

// Which element of the input a copying kernel puts in each element of the output.
static void trace_copy(const irc_kernel *copy, int64_t *sources) {
  ck_assert_int_eq(irc_kernel_points(copy, irc_kernel_axes(copy, false)), ELEMENTS);
  for (int64_t point = 0; point < ELEMENTS; point++) {
    int64_t at[IRC_MAX_AXES] = {0};
    for (int64_t axis = 0, rest = point; axis < copy->axis_count; axis++) {
      at[axis] = rest % copy->axes[axis].extent;
      rest /= copy->axes[axis].extent;
    }
    sources[index_value(&copy->indices, copy->store, at)] =
        index_value(&copy->indices, source_of(copy), at);
  }
}

// Makes the kernel a copy, simplifies it, and checks that it moves the same elements.
static irc_kernel *simplify_copy(irc_kernel *kernel, irc_index from, irc_index to) {
  int64_t before[ELEMENTS] = {0};
  int64_t after[ELEMENTS] = {0};
  kernel->result = irc_node_load(kernel, INPUT, from, IRC_NO_NODE);
  kernel->store = to;
  trace_copy(kernel, before);
  kernel = irc_kernel_simplify(kernel);
  trace_copy(kernel, after);
  ck_assert_mem_eq(before, after, sizeof before);
  return kernel;
}

START_TEST(contiguous_axes_merge) {
  irc_kernel *kernel = new_kernel(IRC_KERNEL_MAP);
  add_axis(kernel, 3, false);
  add_axis(kernel, 1, false);
  add_axis(kernel, 20, false);
  irc_index flat = irc_kernel_flat_index(kernel, irc_kernel_axes(kernel, false));
  kernel = simplify_copy(kernel, flat, flat);
  ck_assert_int_eq(kernel->axis_count, 1);
  irc_kernel_free(kernel);
}
END_TEST

START_TEST(axes_follow_the_result_in_memory) {
  irc_kernel *kernel = new_kernel(IRC_KERNEL_MAP);
  irc_indices *pool = &kernel->indices;
  irc_index i = add_axis(kernel, 12, false);
  irc_index j = add_axis(kernel, 5, false);
  irc_index from = irc_index_add(pool, j, i, 5);
  kernel = simplify_copy(kernel, from, irc_index_add(pool, i, j, 12));
  ck_assert_int_eq(kernel->axis_count, 2);
  ck_assert_int_eq(kernel->axes[0].extent, 5);
  ck_assert_int_eq(irc_index_stride(&kernel->indices, kernel->store, 1), 1);
  irc_kernel_free(kernel);
}
END_TEST

// Reads a matrix of `width` columns, transposed, from a flat position.
static irc_index transposed(irc_indices *pool, irc_index flat, int64_t width) {
  irc_index row = irc_index_div(pool, flat, width);
  return irc_index_add(pool, row, irc_index_mod(pool, flat, width), ELEMENTS / width);
}

START_TEST(splitting_removes_division_where_it_can) {
  irc_kernel *kernel = new_kernel(IRC_KERNEL_MAP);
  irc_index flat = add_axis(kernel, ELEMENTS, false);
  kernel = simplify_copy(kernel, transposed(&kernel->indices, flat, 5), flat);
  ck_assert_int_eq(kernel->axis_count, 2);
  ck_assert_uint_eq(irc_index_sum(&kernel->indices, source_of(kernel)).tangled, 0);
  irc_kernel_free(kernel);

  // Rows of 5 and of 4 have no common split.
  kernel = new_kernel(IRC_KERNEL_MAP);
  flat = add_axis(kernel, ELEMENTS, false);
  irc_index to = transposed(&kernel->indices, flat, 4);
  kernel = simplify_copy(kernel, transposed(&kernel->indices, flat, 5), to);
  ck_assert_uint_ne(irc_index_sum(&kernel->indices, source_of(kernel)).tangled |
                        irc_index_sum(&kernel->indices, kernel->store).tangled,
                    0);
  irc_kernel_free(kernel);
}
END_TEST

START_TEST(reduced_axes_come_last_and_merge_only_with_each_other) {
  irc_kernel *kernel = new_kernel(IRC_KERNEL_ROWS);
  add_axis(kernel, 3, true);
  add_axis(kernel, 4, true);
  kernel->store = add_axis(kernel, 5, false);
  int element = irc_node_load(kernel, INPUT, irc_kernel_flat_index(kernel, 7), IRC_NO_NODE);
  kernel->result = irc_kernel_add_stage(kernel, IRC_OP_ADD, element, irc_axis_bit(2));
  kernel = irc_kernel_simplify(kernel);
  ck_assert_int_eq(kernel->axis_count, 2);
  ck_assert(!kernel->axes[0].reduced && kernel->axes[1].reduced);
  ck_assert_int_eq(kernel->axes[1].extent, 12);
  ck_assert_uint_eq(irc_kernel_node(kernel, kernel->result)->axes, irc_axis_bit(0));
  irc_kernel_free(kernel);
}
END_TEST

START_TEST(nodes_are_shared_and_known_ranges_fold) {
  irc_kernel *kernel = new_kernel(IRC_KERNEL_MAP);
  irc_index i = add_axis(kernel, 7, false);
  int load = irc_node_load(kernel, INPUT, i, IRC_NO_NODE);
  ck_assert_int_eq(irc_node_load(kernel, INPUT, i, IRC_NO_NODE), load);

  int guard = irc_node_in_range(kernel, i, 6);
  ck_assert_int_eq(irc_kernel_node(kernel, guard)->kind, IRC_NODE_IN_RANGE);
  ck_assert_int_eq(irc_node_in_range(kernel, i, 7),
                   irc_node_constant(kernel, IRC_BOOL, (irc_scalar){.u = 1}));
  ck_assert_int_eq(irc_node_in_range(kernel, irc_index_affine(&kernel->indices, i, 1, -7), 7),
                   irc_node_constant(kernel, IRC_BOOL, (irc_scalar){.u = 0}));

  int guarded = irc_node_load(kernel, INPUT, i, guard);
  kernel->result =
      irc_node_pointwise(kernel, IRC_OP_CAST, IRC_F64, guarded, IRC_NO_NODE, IRC_NO_NODE);
  ck_assert_int_eq(irc_kernel_load_under(kernel, kernel->result), guarded);
  bool *live = irc_kernel_live_nodes(kernel);
  ck_assert(live[guarded] && live[guard] && !live[load]);
  free(live);
  irc_kernel_free(kernel);
}
END_TEST

IRC_TEST_MAIN(contiguous_axes_merge, axes_follow_the_result_in_memory,
              splitting_removes_division_where_it_can,
              reduced_axes_come_last_and_merge_only_with_each_other,
              nodes_are_shared_and_known_ranges_fold)
