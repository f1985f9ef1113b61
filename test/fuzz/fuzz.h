// What the fuzz targets share. A check that fails aborts, which is what a fuzzer looks for.
#ifndef IRC_TEST_FUZZ_FUZZ_H
#define IRC_TEST_FUZZ_FUZZ_H

#include "ir/module.h"

// Each target defines this. It gives the bytes to a reader, and returns whether they were accepted.
bool irc_fuzz_read(const void *bytes, size_t size, irc_diag *diag);

// Calls irc_fuzz_read, and checks that there is a message exactly when the bytes are refused.
bool irc_fuzz_once(const void *bytes, size_t size, irc_diag *diag);

// Checks that the type is within the limits, and reads every element.
void irc_fuzz_check_tensor(const irc_tensor *tensor);

// Reads a file of one tensor, and checks it.
typedef bool irc_fuzz_tensor_reader(const void *bytes, size_t size, irc_store *store,
                                    irc_tensor *tensor, irc_diag *diag);
bool irc_fuzz_read_tensor(irc_fuzz_tensor_reader *reader, const void *bytes, size_t size,
                          irc_diag *diag);

// Checks that the module verifies and survives printing, and runs it if it is small.
void irc_fuzz_check_module(irc_module *module);

#endif
