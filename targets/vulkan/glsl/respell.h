// Turning SPIR-V's NV cooperative matrices into KHR ones.
//
// An old shaderc, such as Debian 12's, knows only the NV extension. AMD's and Intel's drivers have
// only the KHR one, and NVIDIA's multiplies twice as fast through it. For what irc does, the two
// differ only in numbers, in the order of operands, and in that a KHR type says what it is for.
#ifndef IRC_TARGETS_VULKAN_GLSL_RESPELL_H
#define IRC_TARGETS_VULKAN_GLSL_RESPELL_H

#include "runtime/base/text.h"

// The module is valid, and from irc's own GLSL, in which sums are f32 and only a right factor has a
// specialisation constant for its rows. Its only constant expressions are matrices' lengths.
void irc_spirv_respell_matrices(irc_text *spirv);

#endif
