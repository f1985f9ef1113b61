// The compile cache: executables kept in the cache folder, as .ircx files named by their key.
#ifndef IRC_TARGETS_DRIVER_CACHE_H
#define IRC_TARGETS_DRIVER_CACHE_H

#include "targets/driver/compile.h"

// irc_compile, or its earlier result. No trouble with the cache is an error. Options that ask to
// watch the compiler, or to tune, always compile. A language model's entry is written when the
// executable is freed, so that its first token does not wait for gigabytes to be written.
// `with_ceilings` gives a new entry the kernels that measure the machine, so that a hit generates
// no code. The result may lack them all the same.
irc_executable *irc_compile_cached(irc_module *module, const irc_compile_options *options,
                                   bool with_ceilings, irc_diag *diag);

// Appends a digest of everything that decides the executable: the module with its weights, the
// options, the machine, and this build of the compiler. Returns false if one is unknown.
bool irc_cache_key(irc_module *module, const irc_compile_options *options, irc_text *digest);

#endif
