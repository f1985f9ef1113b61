// Which instruction set extensions this processor and its operating system provide.
#ifndef IRC_RUNTIME_CPU_FEATURES_H
#define IRC_RUNTIME_CPU_FEATURES_H

#include "runtime/base/diag.h"

// `features` is a list such as "x86-64,avx2,fma", whose first item is the architecture. Fails with
// IRC_UNAVAILABLE, naming what this machine lacks. A feature of unknown name counts as lacking.
bool irc_cpu_check_features(const char *features, irc_diag *diag);

#endif
