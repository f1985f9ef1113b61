// If. A condition that is known picks its branch. Otherwise it runs with the model, unless its
// ranks or sequences forbid that: then it is decided when importing, which freezes the inputs that
// decide it.
#include "ir/onnx/operators/control/subgraphs.h"
#include "ir/onnx/past.h"

static irc_onnx_value *import_branch(irc_onnx_node *n, bool taken) {
  const irc_proto_graph *branch = irc_onnx_graph(n, taken ? "then_branch" : "else_branch");
  require_outputs(n, branch, n->output_count);
  return irc_onnx_import_subgraph(n, branch, NULL, 0);
}

static void decide_if(irc_onnx_node *n) {
  n->outputs = import_branch(n, is_true(n, tensor_value(input(n, 0))));
}

// A dimension for each axis on which the branches' results differ. Equal pairs share one.
static irc_type common_type(irc_onnx_node *n, const irc_onnx_body *branches,
                            const irc_type *earlier, int output) {
  irc_value taken = branches[0].results[output];
  irc_value other = branches[1].results[output];
  irc_type type = *type_of(n, taken);
  bool may_differ = type.dtype == dtype_of(n, other) && type.rank == rank_of(n, other) &&
                    !irc_onnx_is_fixed(n, input(n, 0), IRC_ONNX_FREEZE_GIVEN);
  REQUIRE(n, may_differ || irc_same_type(&type, type_of(n, other)),
          "its output %d is %s in one branch and %s in the other", output, type_text(n, taken).text,
          type_text(n, other).text);
  for (int axis = 0; axis < type.rank; axis++) {
    int64_t own[] = {type.dims[axis], size_of(n, other, axis)};
    bool found = own[0] == own[1];
    for (int i = 0; !found && i < output; i++) {
      found = axis < earlier[i].rank && size_of(n, branches[0].results[i], axis) == own[0] &&
              size_of(n, branches[1].results[i], axis) == own[1];
      type.dims[axis] = found ? earlier[i].dims[axis] : own[0];
    }
    if (!found) {
      type.dims[axis] = irc_onnx_new_dim(n, size_max(n, own[0], own[1]), output == 0 ? axis : -1);
    }
  }
  return type;
}

static void give_types(irc_onnx_node *n, irc_onnx_body *branch, const irc_type *types) {
  irc_value start = irc_onnx_draft_end(n);
  for (int i = 0; i < n->output_count; i++) {
    irc_value x = branch->results[i];
    if (irc_same_type(type_of(n, x), &types[i])) {
      continue;
    }
    for (int axis = 0; axis < types[i].rank; axis++) {
      if (size_of(n, x, axis) != types[i].dims[axis]) {
        irc_set_dim(n->b, types[i].dims[axis], irc_size_value(n->b, size_of(n, x, axis)));
      }
    }
    branch->results[i] = count_of(n, x) == 0 ? irc_splat(n->b, &types[i], (irc_scalar){0})
                                             : irc_reshape(n->b, x, types[i].dims, types[i].rank);
    branch->end = irc_onnx_draft_end(n);
  }
  irc_onnx_claim_dims(n, branch, start);
}

static void run_if(irc_onnx_node *n) {
  irc_value condition = condition_of(n, tensor_value(input(n, 0)));
  irc_onnx_body branches[2];
  for (int which = 0; which < IRC_COUNT(branches); which++) {
    irc_onnx_body *branch = &branches[which];
    branch->start = irc_onnx_draft_end(n);
    branch->results = irc_onnx_allocate(n, n->output_count + 1, sizeof(irc_value));
    const irc_onnx_value *outputs = import_branch(n, which == 0);
    for (int i = 0; i < n->output_count; i++) {
      branch->results[i] = tensor_of(n, outputs[i]);
    }
    branch->results[n->output_count] = irc_onnx_branch_pasts(n, branch->results);
    branch->end = irc_onnx_draft_end(n);
    irc_onnx_claim_dims(n, branch, branch->start);
  }
  irc_type *types = irc_onnx_allocate(n, n->output_count, sizeof *types);
  for (int i = 0; i < n->output_count; i++) {
    types[i] = common_type(n, branches, types, i);
  }
  give_types(n, &branches[0], types);
  give_types(n, &branches[1], types);
  bool has_length = branches[0].results[n->output_count] != IRC_NO_VALUE;
  irc_value first = irc_onnx_emit_if(n, condition, branches, n->output_count + has_length);
  if (has_length) {
    irc_onnx_set_past_length(n->importer, first + n->output_count);
  }
  for (int i = 0; i < n->output_count; i++) {
    irc_onnx_set_output(n, i, first + i);
  }
}

static irc_value import_if(irc_onnx_node *n) {
  if (is_known(n, input(n, 0))) {
    decide_if(n);
  } else {
    irc_onnx_run_or_decide(n, run_if, decide_if);
  }
  return IRC_NO_VALUE;
}

static const irc_onnx_operator operators[] = {{"If", import_if}};

IRC_ONNX_FAMILY(irc_onnx_branches, "Branches", operators);
