// irc's runtime: loading, running and measuring compiled models. Link libirc-runtime, or libirc,
// which also has the compiler.
//
// A function that takes an irc_diag clears it first. On failure it returns false or NULL, and the
// diag says why. Nothing here prints or exits, or leaves the floating-point mode changed. An
// executable or a context may be shared between threads; any other handle is for one thread at a
// time. Each `free` accepts NULL.
#ifndef IRC_RUNTIME_H
#define IRC_RUNTIME_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct irc_diag irc_diag;             // an error
typedef struct irc_options irc_options;       // how to compile, run and measure
typedef struct irc_context irc_context;       // what executables share
typedef struct irc_executable irc_executable; // a compiled model
typedef struct irc_entry irc_entry;           // one of the functions that it can run
typedef struct irc_port irc_port;             // an input, an output or a state
typedef struct irc_instance irc_instance;     // threads or a device, and memory, to run it with
typedef struct irc_report irc_report;         // a measurement

// Such as "1.0.0".
const char *irc_version(void);

irc_diag *irc_diag_new(void);
void irc_diag_free(irc_diag *diag);
// 0: no error; 1: a check failed; 2: bad usage or input; 3: the machine cannot do it.
int irc_diag_status(const irc_diag *diag);
// These last until the diag is next used. The file is empty, and the line and column 0, if unknown.
const char *irc_diag_message(const irc_diag *diag);
const char *irc_diag_file(const irc_diag *diag);
int irc_diag_line(const irc_diag *diag);
int irc_diag_column(const irc_diag *diag);

irc_options *irc_options_new(void);
void irc_options_free(irc_options *options);
// An option is named and written as the irc command's flag is: "threads" and "2" for --threads 2.
// A flag with no value is "on" or "off", and --no-fuse is "fuse" and "off". Values of "dim" and of
// the lists of passes add up. NULL goes back to the default, as do 0 threads, device -1 and batch
// 0. Each function takes notice of the options that concern it.
bool irc_options_set(irc_options *options, const char *name, const char *value, irc_diag *diag);
// The options that there are, and their values, such as "cpu|vulkan|ref" or "N". Past the last is
// NULL.
const char *irc_option_name(int index);
const char *irc_option_values(int index);

// These are called on the caller's thread, and may be NULL. A note is a remark for people, such as
// that an input was frozen. A listing is what "print-after" or "time-passes" asks for.
typedef void (*irc_progress_callback)(void *user, const char *stage, double fraction_done);
typedef void (*irc_note_callback)(void *user, const char *text);
void irc_options_set_callbacks(irc_options *options, irc_progress_callback progress,
                               irc_note_callback note, irc_note_callback listing, void *user);
// Compiling and measuring fail with status 3 soon after a callback or a signal handler makes the
// flag other than 0. It may be NULL.
void irc_options_set_stop_flag(irc_options *options, const volatile int *flag);

// A .ircx file holds machine code: load only one that you would run as a program.
irc_executable *irc_executable_load(const char *path, irc_diag *diag);
// The bytes are not needed afterwards.
irc_executable *irc_executable_load_bytes(const void *bytes, size_t size, irc_diag *diag);
bool irc_executable_save(const irc_executable *executable, const char *path, irc_diag *diag);
void irc_executable_free(irc_executable *executable);
const char *irc_executable_target(const irc_executable *executable); // "cpu", "vulkan" or "ref"

// A context has one pool of threads, one Vulkan device, and one copy of equal weights for all the
// executables that are loaded or compiled into it. Their instances may be run from several threads,
// and take turns. 0 threads means as many as the process may use, and device -1 the best. Neither
// is taken until an instance needs it.
irc_context *irc_context_new(int threads, int device, irc_diag *diag);
// It really goes with the last compiler and executable that use it.
void irc_context_free(irc_context *context);
irc_executable *irc_context_load(irc_context *context, const char *path, irc_diag *diag);
irc_executable *irc_context_load_bytes(irc_context *context, const void *bytes, size_t size,
                                       irc_diag *diag);
// The size of its executables' different weights.
size_t irc_context_weight_bytes(irc_context *context);

// These are main's. Ports are in the model's order, and last as long as the executable. Past the
// last is NULL.
int irc_executable_input_count(const irc_executable *executable);
int irc_executable_output_count(const irc_executable *executable);
const irc_port *irc_executable_input(const irc_executable *executable, int index);
const irc_port *irc_executable_output(const irc_executable *executable, int index);

// Likewise for any entry. Entry 0 is main, and NULL is another name for it.
int irc_executable_entry_count(const irc_executable *executable);
const irc_entry *irc_executable_entry(const irc_executable *executable, int index);
const irc_entry *irc_executable_find_entry(const irc_executable *executable, const char *name,
                                           irc_diag *diag);
const char *irc_entry_name(const irc_entry *entry);
int irc_entry_input_count(const irc_entry *entry);
int irc_entry_output_count(const irc_entry *entry);
const irc_port *irc_entry_input(const irc_entry *entry, int index);
const irc_port *irc_entry_output(const irc_entry *entry, int index);

// And for the states, which all entries share.
int irc_executable_state_count(const irc_executable *executable);
const irc_port *irc_executable_state(const irc_executable *executable, int index);

// The name and the range of a dimension that varies from run to run. Past the last is NULL.
const char *irc_executable_dimension(const irc_executable *executable, int index, int64_t *low,
                                     int64_t *high);

const char *irc_port_name(const irc_port *port);
const char *irc_port_element_type(const irc_port *port); // "f32", "i64", "bool"...
int irc_port_rank(const irc_port *port);
const int64_t *irc_port_shape(const irc_port *port);
size_t irc_port_size(const irc_port *port); // in bytes
// Where an extent varies, those two give its bound. This gives its name, such as "length" or
// "2 * length + 1", and NULL for a fixed one.
const char *irc_port_extent_name(const irc_port *port, int axis);
// Whether an output's shape depends on the inputs' elements, and so is known only after a run.
bool irc_port_follows_data(const irc_port *port);
// The one value that an input may have, if it decides a shape or an axis; or NULL.
const void *irc_port_frozen_value(const irc_port *port);
// If all of an input's elements pick rows of one table, as token ids do, the number of rows; or 0.
int64_t irc_port_table_rows(const irc_port *port);
// A run takes the nearest row for an element outside that table. This fails for one, and names it.
bool irc_port_check_indices(const irc_port *port, const void *data, size_t count, irc_diag *diag);

// Fills a buffer of the input's size with what `irc --seed` makes up for it. Where its shape
// varies, the buffer may be smaller.
bool irc_executable_make_up_input(const irc_executable *executable, int index, uint64_t seed,
                                  void *data, size_t size, irc_diag *diag);
bool irc_entry_make_up_input(const irc_entry *entry, int index, uint64_t seed, void *data,
                             size_t size, irc_diag *diag);

// The executable must outlive the instance. 0 threads means as many as the process may use, and
// device -1 the best Vulkan device. In a context they mean the context's; with another number, the
// instance has threads or a device of its own.
irc_instance *irc_instance_new(const irc_executable *executable, int threads, int device,
                               irc_diag *diag);
// The options are not needed afterwards.
irc_instance *irc_instance_new_with(const irc_executable *executable, const irc_options *options,
                                    irc_diag *diag);
void irc_instance_free(irc_instance *instance);

// Binding, running and measuring concern the chosen entry: at first the option "entry", or main.
// Each entry keeps its bindings while another is chosen.
bool irc_instance_choose_entry(irc_instance *instance, const char *name, irc_diag *diag);

// An instance has states of its own, which start as zeros. A buffer is row-major and has the
// state's size. Writing NULL resets that one state to zeros.
bool irc_instance_reset_states(irc_instance *instance, irc_diag *diag);
bool irc_instance_read_state(irc_instance *instance, int index, void *data, size_t size,
                             irc_diag *diag);
bool irc_instance_write_state(irc_instance *instance, int index, const void *data, size_t size,
                              irc_diag *diag);

// Starts the model's random numbers afresh; each run then draws new ones. An instance begins with
// the option `seed`, and resetting its states goes back to the latest seed.
bool irc_instance_seed(irc_instance *instance, uint64_t seed, irc_diag *diag);

// Each later run reads or writes this row-major buffer, whose size must be the port's. NULL
// unbinds it. On the CPU, a buffer that is aligned to 64 bytes is used in place; any other, and an
// output that overlaps another buffer, is copied.
bool irc_instance_bind_input(irc_instance *instance, int index, const void *data, size_t size,
                             irc_diag *diag);
bool irc_instance_bind_output(irc_instance *instance, int index, void *data, size_t size,
                              irc_diag *diag);
// Where shapes vary, a run takes the dimensions from its inputs' shapes, and fails with status 2 if
// they disagree or are out of range. Buffers are dense at the run's shapes. An input that is bound
// without a shape has its largest. An output that varies takes any buffer that is large enough.
bool irc_instance_bind_shaped_input(irc_instance *instance, int index, const void *data,
                                    size_t size, int rank, const int64_t *shape, irc_diag *diag);
// Gives as many extents as the output's rank: once the inputs are bound or, if it follows their
// data, once the model has been executed.
bool irc_instance_output_shape(irc_instance *instance, int index, int64_t *shape, irc_diag *diag);
// Copies an output of the last execution, bound or not, to a buffer that is large enough.
bool irc_instance_copy_output(irc_instance *instance, int index, void *data, size_t size,
                              irc_diag *diag);
// What a report says of where a bound input came from, in place of "given".
bool irc_instance_set_origin(irc_instance *instance, int index, const char *origin, irc_diag *diag);

// Runs the model once, and returns when the bound outputs are written. Every input must be bound.
bool irc_instance_run(irc_instance *instance, irc_diag *diag);
// Binds a buffer of its port's whole size to each input and then to each output, and runs. It is
// for languages in which each call costs.
bool irc_instance_run_on(irc_instance *instance, void *const *buffers, irc_diag *diag);
// The three steps of a run, for executing many times with no transfers between. Write the inputs
// again after changing any binding. Reading the outputs also performs each `expect`.
bool irc_instance_write_inputs(irc_instance *instance, irc_diag *diag);
bool irc_instance_execute(irc_instance *instance, irc_diag *diag);
bool irc_instance_read_outputs(irc_instance *instance, irc_diag *diag);
// Every launch and wait of executing, with kernels that do nothing: for timing the overhead.
bool irc_instance_rehearse(irc_instance *instance, irc_diag *diag);

// Measures the model on the bound inputs, as `irc --perf-report` does, and writes the bound
// outputs. 0 iterations means until the total is stable, for a few seconds at most. The machine's
// ceilings are kept in the user's cache folder. A report refers to neither the instance nor the
// executable. Every run starts from the instance's states, which are left as they were.
// A language model with no entry chosen by name needs no inputs: its report is on prefill and
// decode, which write over its cache.
irc_report *irc_instance_measure(irc_instance *instance, int iterations, irc_diag *diag);
irc_report *irc_instance_measure_with(irc_instance *instance, const irc_options *options,
                                      irc_diag *diag);
// Measures two in alternate rounds, as `irc --compare` does, for as long as the first options say.
bool irc_instance_measure_pair(irc_instance *const instances[2],
                               const irc_options *const options[2], irc_report *reports[2],
                               irc_diag *diag);
void irc_report_free(irc_report *report);
// The mean of the middle half of the runs.
double irc_report_total_ms(const irc_report *report);
// `form` is "text", "json", "csv", "trace" or "html". The result lasts as long as the report.
const char *irc_report_as(irc_report *report, const char *form, irc_diag *diag);
const char *irc_report_as_with(irc_report *report, const char *form, const irc_options *options,
                               irc_diag *diag);
// What changed from one report to another, in a form as above. `paired` says that they came from
// one irc_instance_measure_pair. The result lasts as long as `after`.
const char *irc_report_compare(const irc_report *before, irc_report *after, bool paired,
                               const char *form, irc_diag *diag);

#ifdef __cplusplus
}
#endif

#endif
