// The state of one import, and its stages.
//
// Every node is first built into a draft function, shape arithmetic and all. An operator that needs
// the value of an input, such as a shape, has that part of the draft evaluated. At the end, what
// the outputs still need is copied into the module.
//
// An error unwinds to irc_onnx_import, so that an operator can be written as its formula. So any
// memory that is held across a call must belong to the importer.
#ifndef IRC_IR_ONNX_IMPORTER_H
#define IRC_IR_ONNX_IMPORTER_H

#include "ir/builder.h"
#include "ir/onnx/message.h"
#include "ir/onnx/operators.h"
#include "ir/read.h"
#include "runtime/base/table.h"
#include "runtime/base/text.h"

#include <setjmp.h>

// Where a size would be: a number that only a run can give, and a bound that is yet to be found.
#define IRC_ONNX_COMPUTED INT64_MIN
#define IRC_ONNX_UNBOUNDED (INT64_C(1) << 40)

// What an ONNX name stands for. Sequences and optionals exist only during the import.
typedef struct {
  // What comes from an unsupported operator is an error only if an output needs it.
  enum { IRC_ONNX_ABSENT, IRC_ONNX_TENSOR, IRC_ONNX_SEQUENCE, IRC_ONNX_UNSUPPORTED } kind;
  irc_value tensor;
  int packed;             // 4 or 2 for integers of so many bits, which are held as i8 or u8
  const irc_value *items; // of a sequence
  int count;
} irc_onnx_value;

// A graph, or one call of a function.
typedef struct irc_onnx_scope {
  int id;
  int depth;
  int opset;
  const struct irc_onnx_scope *outer; // whose names are visible here
  const irc_onnx_node *call;          // of the enclosing function, if any
  const irc_proto_function *function; // that function
} irc_onnx_scope;

// An initializer is read when it is first used, and its value is absent until then.
typedef struct {
  irc_onnx_value value;
  const irc_proto_tensor *initializer;
} irc_onnx_binding;

typedef struct {
  const char *name, *op;
  const char *module; // as in irc_proto_node
  irc_origin origin;  // made once one of its instructions is kept
} irc_onnx_source;

// What a value may depend on, besides small constants.
enum {
  IRC_ONNX_ON_SIZES = 1,     // that vary
  IRC_ONNX_ON_ARGUMENTS = 2, // small inputs that are given, by simple arithmetic
  IRC_ONNX_ON_MISSING = 4,   // the same, but not given
  IRC_ONNX_ON_DATA = 8,      // inputs in any other way, states, or the rounds of a loop
  IRC_ONNX_ON_WEIGHTS = 16,  // constants, by more work than is worth doing unasked
};

// One element: `size` over `divisor` or, with a divisor of 0, that element of the value `from`.
typedef struct {
  int64_t size, divisor;
  irc_value from;
  int index;
} irc_onnx_symbol;

// What is known about one instruction of the draft.
typedef struct {
  irc_onnx_source *source;
  const irc_tensor *value; // once it has been evaluated
  const irc_tensor *given; // for a parameter: what the user supplied
  const void *owner;       // for a `set_dim`: the body that it belongs to, or NULL for main
  int depends;
  const irc_onnx_symbol *symbols; // NULL unless some element has a formula
} irc_onnx_fact;

typedef struct irc_onnx_pasts irc_onnx_pasts;

typedef struct {
  irc_module *module;
  const irc_read_options *options;
  irc_diag *diag;
  jmp_buf on_error, on_end; // they differ during an attempt
  irc_proto_model *model;

  irc_builder draft;
  IRC_VECTOR(irc_onnx_fact) facts; // by value
  const irc_proto_node *outermost; // the node of the main graph that is being imported, or NULL
  irc_onnx_node *node;             // the one being imported, or NULL

  irc_table operator_numbers, function_numbers, binding_numbers, file_numbers;
  IRC_VECTOR(const irc_onnx_operator *) operators;
  IRC_VECTOR(irc_onnx_binding) bindings;
  IRC_VECTOR(irc_wire) files; // of external data
  int scope_count;
  bool met_unsupported;
  irc_onnx_pasts *pasts; // NULL unless they are kept: see past.h
  int random_count;      // of the nodes that have drawn on the seed
  irc_value seed;        // the key of their numbers, once there is one
  irc_value round; // a u64 that tells apart the rounds of the loops round the node; 0 outside any

  irc_value followed; // the first whose dependence is not yet known
  bool freezes_data;  // whatever decides an extent is frozen, unless it depends on sizes
  bool is_trial;      // it ends at the first extent that `bounds` lacks, and has that as its output
  IRC_VECTOR(int64_t) bounds; // that trials have found, in order
  int bounds_used, computed_dims;
  irc_table name_counts; // of the dimensions that are named for each operator
  irc_table memory_numbers;
  IRC_VECTOR(int64_t) memories;
  IRC_VECTOR(const char *) notes; // for the user, if the import succeeds

  int64_t nodes_imported, elements_evaluated, instructions_undone;

  irc_arena arena;
  irc_store evaluated;
  irc_text key, problems;
  IRC_VECTOR(irc_value) evaluations; // the values that have been evaluated, in order
  IRC_VECTOR(irc_value) pending;     // evaluation's stack
} irc_onnx_importer;

struct irc_onnx_node {
  irc_onnx_importer *importer;
  irc_builder *b;
  const irc_onnx_scope *scope;
  const irc_proto_node *proto;
  irc_onnx_source *source;
  int opset;
  int variant; // from the operator's row
  irc_onnx_value *inputs, *outputs;
  int input_count, output_count;
  int bounds_found; // by trials
};

// Ends the import with this error, unless one is recorded already. The node's name is added.
_Noreturn IRC_PRINTF(2) void irc_onnx_fail(irc_onnx_importer *importer, const char *format, ...);
// Ends the import if an error is recorded, or the draft has outgrown the limit.
void irc_onnx_check(irc_onnx_importer *importer);

IRC_PRINTF(2) void irc_onnx_note(irc_onnx_importer *importer, const char *format, ...);
// Runs the model up to this point, on the given or made-up inputs, and returns the integer `count`,
// which the dimension of this name is to take.
int64_t irc_onnx_try(irc_onnx_importer *importer, const char *name, irc_value count);

// order.c: sorts the nodes of every graph and function, and drops those that no output needs.
void irc_onnx_order_nodes(irc_onnx_importer *importer);

// cut.c
// Moves the main graph's outputs and inputs to where the options ask, and orders the nodes.
void irc_onnx_cut(irc_onnx_importer *importer);
// Adds to `problems` the flags that avoid this node of the main graph or, for NULL, all those
// with an unsupported operator.
void irc_onnx_suggest_cut(irc_onnx_importer *importer, const irc_proto_node *refused);
const irc_proto_port *irc_onnx_find_port(irc_proto_ports ports, const char *name);
// What to put on each side of a word for a shell.
const char *irc_onnx_quote_for(const char *word);

// graph.c
// Attributes the instructions that have no source yet to the current node.
void irc_onnx_record_sources(irc_onnx_importer *importer);
void irc_onnx_bind(irc_onnx_importer *importer, const irc_onnx_scope *scope, const char *name,
                   irc_onnx_value value);
// Imports the nodes, and returns the graph's outputs. Inputs that are bound already override
// initializers.
irc_onnx_value *irc_onnx_import_graph(irc_onnx_importer *importer, const irc_onnx_scope *scope,
                                      const irc_proto_graph *graph);
// The positions of a graph's inputs that have no initializer, and then of those that have one.
// Returns the number of the former.
int irc_onnx_sort_inputs(const irc_proto_graph *graph, int *positions);
// Imports a node's subgraph, which must take this many inputs, with or without those that have an
// initializer.
irc_onnx_value *irc_onnx_import_subgraph(irc_onnx_node *node, const irc_proto_graph *graph,
                                         const irc_onnx_value *inputs, int input_count);
// The highest version of the standard operators that a model or function asks for, else
// `inherited`.
int irc_onnx_opset(irc_onnx_importer *importer, irc_proto_opsets imports, int inherited);

// lookup.c
bool irc_onnx_is_standard(const char *domain);
void irc_onnx_index_operators(irc_onnx_importer *importer);
// Each is NULL if the node is not of its kind.
const irc_onnx_operator *irc_onnx_find_operator(irc_onnx_importer *importer,
                                                const irc_proto_node *node);
const irc_proto_function *irc_onnx_find_function(irc_onnx_importer *importer,
                                                 const irc_proto_node *node);
// Whether every operator that the node holds or calls can be imported.
bool irc_onnx_supports(irc_onnx_importer *importer, const irc_proto_node *node);
// Adds to `problems` every operator of the model that cannot be imported, and where to cut.
void irc_onnx_list_unsupported(irc_onnx_importer *importer);
// Starts another part of `problems`.
irc_text *irc_onnx_add_problem(irc_onnx_importer *importer);

// inputs.c
// Binds the dimensions and makes main's parameters.
void irc_onnx_import_inputs(irc_onnx_importer *importer, const irc_onnx_scope *scope);
irc_dim *irc_onnx_find_dim(const irc_module *module, const char *name);
// Refuses an option for a dimension that the model has not turned out to have.
void irc_onnx_check_dims(irc_onnx_importer *importer);

// symbols.c
// A set of IRC_ONNX_ON_..., without the weights.
int irc_onnx_dependence(irc_onnx_importer *importer, irc_value value);
// The value's dependence must have been asked for.
irc_onnx_symbol irc_onnx_symbol_at(irc_onnx_importer *importer, irc_value value, int index);
// The value as a constant or as one size, if it has turned out to be that.
irc_value irc_onnx_simplify(irc_onnx_importer *importer, irc_value value);

// weights.c
irc_value irc_onnx_unpack(irc_builder *b, irc_value bytes, int bits, bool is_signed);
irc_onnx_value irc_onnx_import_tensor(irc_onnx_importer *importer, const irc_proto_tensor *tensor);
irc_value irc_onnx_import_sparse(irc_onnx_importer *importer, const irc_proto_sparse *sparse);

// evaluate.c: the value of part of the draft. Inputs that it depends on become frozen.
const irc_tensor *irc_onnx_evaluate(irc_onnx_importer *importer, irc_value value);

// finish.c: builds the module's main function from the draft.
void irc_onnx_finish(irc_onnx_importer *importer);
// For an instruction of the draft that is about to be kept.
void irc_onnx_give_origin(irc_onnx_importer *importer, irc_value value);

#endif
