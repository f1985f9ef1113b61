// One of ONNX's backend tests: a folder with model.onnx and sets of inputs and expected outputs.
#ifndef IRC_TEST_ONNX_BACKEND_CASE_H
#define IRC_TEST_ONNX_BACKEND_CASE_H

#include "runtime/program/executable.h"

// Runs every set. A wrong result is IRC_CHECK_FAILED, and any other failure is a refusal.
bool run_backend_case(const char *folder, irc_target target, irc_diag *diag);

#endif
