// The formats of GGUF tensors, and the IR that decodes each.
#ifndef IRC_IR_GGUF_FORMATS_H
#define IRC_IR_GGUF_FORMATS_H

#include "ir/builder.h"
#include "ir/gguf/file.h"

typedef struct {
  const char *name;
  int elements, bytes; // of a block
  irc_dtype dtype;     // u8 for blocks of codes
  const struct irc_gguf_coding *coding;
} irc_gguf_format;

// NULL for one that is not supported.
const irc_gguf_format *irc_gguf_format_of(uint32_t number);

// What `load` gives. A tensor of floats is itself. One of blocks is u8[..., blocks, bytes], or if
// `dtype` is f16 the same memory as f16[..., blocks, bytes / 2].
bool irc_gguf_contents(const irc_gguf_tensor *tensor, irc_dtype dtype, irc_tensor *contents,
                       irc_diag *diag);

// Records that the module loads a tensor, whose format is supported.
void irc_gguf_note_use(irc_module *module, const irc_gguf_tensor *tensor);

// The tensor's values, as f32.
irc_value irc_gguf_decode(irc_builder *b, const irc_gguf_tensor *tensor);

#endif
