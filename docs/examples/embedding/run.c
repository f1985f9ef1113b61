// Runs a compiled model that has one f32 input, all ones here, and prints its report. It needs the
// runtime alone. Usage: run-model MODEL.ircx
#include <irc/runtime.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool holds_floats(const irc_port *port) {
  return port != NULL && strcmp(irc_port_element_type(port), "f32") == 0 && irc_port_size(port) > 0;
}

// A buffer that is aligned to 64 bytes is used in place.
static float *new_buffer(const irc_port *port) {
  return (float *)aligned_alloc(64, (irc_port_size(port) + 63) / 64 * 64);
}

static void run(irc_instance *instance, const irc_port *in, const irc_port *out, irc_diag *diag) {
  float *input = new_buffer(in);
  float *output = new_buffer(out);
  if (input == NULL || output == NULL) {
    abort();
  }
  for (size_t i = 0; i < irc_port_size(in) / sizeof(float); i++) {
    input[i] = 1;
  }
  if (irc_instance_bind_input(instance, 0, input, irc_port_size(in), diag) &&
      irc_instance_bind_output(instance, 0, output, irc_port_size(out), diag) &&
      irc_instance_run(instance, diag)) {
    printf("%s[0] = %g\n", irc_port_name(out), output[0]);
    irc_report *report = irc_instance_measure(instance, 20, diag);
    if (report != NULL) {
      fputs(irc_report_as(report, "text", diag), stdout);
    }
    irc_report_free(report);
  }
  free(input);
  free(output);
}

int main(int argc, char **argv) {
  if (argc != 2) {
    fprintf(stderr, "usage: %s MODEL.ircx\n", argv[0]);
    return 2;
  }
  irc_diag *diag = irc_diag_new();
  irc_executable *executable = irc_executable_load(argv[1], diag);
  irc_instance *instance = executable != NULL ? irc_instance_new(executable, 0, -1, diag) : NULL;
  const char *error = NULL;
  if (instance != NULL) {
    const irc_port *in = irc_executable_input(executable, 0);
    const irc_port *out = irc_executable_output(executable, 0);
    if (holds_floats(in) && holds_floats(out)) {
      run(instance, in, out, diag);
    } else {
      error = "the first input and output must be f32";
    }
  }
  int status = error != NULL ? 2 : irc_diag_status(diag);
  if (status != 0) {
    fprintf(stderr, "%s: %s\n", argv[1], error != NULL ? error : irc_diag_message(diag));
  }
  irc_instance_free(instance);
  irc_executable_free(executable);
  irc_diag_free(diag);
  return status;
}
