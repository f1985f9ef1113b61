// irc's runtime: loading, running and measuring compiled models. Link libirc-runtime, or libirc,
// which also has the compiler.
//
// A function that takes an irc_diag clears it first. On failure it returns false or NULL, and the
// diag says why. Nothing here prints or exits, or leaves the floating-point mode changed. An
// executable may be shared between threads; any other handle is for one thread at a time. Each
// `free` accepts NULL.
#ifndef IRC_RUNTIME_H
#define IRC_RUNTIME_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct irc_diag irc_diag;             // an error
typedef struct irc_executable irc_executable; // a compiled model
typedef struct irc_port irc_port;             // one of its inputs or outputs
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

// A .ircx file holds machine code: load only one that you would run as a program.
irc_executable *irc_executable_load(const char *path, irc_diag *diag);
// The bytes are not needed afterwards.
irc_executable *irc_executable_load_bytes(const void *bytes, size_t size, irc_diag *diag);
bool irc_executable_save(const irc_executable *executable, const char *path, irc_diag *diag);
void irc_executable_free(irc_executable *executable);

// Ports are in the model's order, and last as long as the executable. Past the last is NULL.
int irc_executable_input_count(const irc_executable *executable);
int irc_executable_output_count(const irc_executable *executable);
const irc_port *irc_executable_input(const irc_executable *executable, int index);
const irc_port *irc_executable_output(const irc_executable *executable, int index);

const char *irc_port_name(const irc_port *port);
const char *irc_port_element_type(const irc_port *port); // "f32", "i64", "bool"...
int irc_port_rank(const irc_port *port);
const int64_t *irc_port_shape(const irc_port *port);
size_t irc_port_size(const irc_port *port); // in bytes

// The executable must outlive the instance. 0 threads means as many as the process may use, and
// device -1 the best Vulkan device.
irc_instance *irc_instance_new(const irc_executable *executable, int threads, int device,
                               irc_diag *diag);
void irc_instance_free(irc_instance *instance);

// Each later run reads or writes this row-major buffer, whose size must be the port's. NULL
// unbinds it. On the CPU, a buffer that is aligned to 64 bytes is used in place; any other, and an
// output that overlaps another buffer, is copied.
bool irc_instance_bind_input(irc_instance *instance, int index, const void *data, size_t size,
                             irc_diag *diag);
bool irc_instance_bind_output(irc_instance *instance, int index, void *data, size_t size,
                              irc_diag *diag);

// Runs the model once, and returns when the bound outputs are written. Every input must be bound.
bool irc_instance_run(irc_instance *instance, irc_diag *diag);

// Measures the model on the bound inputs, as `irc --perf-report` does, and writes the bound
// outputs. 0 iterations means until the total is stable, for a few seconds at most. The machine's
// ceilings are kept in the user's cache folder. A report refers to neither the instance nor the
// executable.
irc_report *irc_instance_measure(irc_instance *instance, int iterations, irc_diag *diag);
void irc_report_free(irc_report *report);
// The mean of the middle half of the runs.
double irc_report_total_ms(const irc_report *report);
// `form` is "text", "json", "csv", "trace" or "html". The result lasts as long as the report.
const char *irc_report_as(irc_report *report, const char *form, irc_diag *diag);

#ifdef __cplusplus
}
#endif

#endif
