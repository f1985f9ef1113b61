// How a launch hands its buffers to a shader. The compiler and the executor both follow this, and
// compiled files depend on it.
#ifndef IRC_RUNTIME_VULKAN_CONVENTION_H
#define IRC_RUNTIME_VULKAN_CONVENTION_H

// Up to this many buffer addresses are the push constants, which fills the 128 bytes that every
// device has. Beyond it the one push constant is the address of a table of them.
enum { IRC_PUSHED_ADDRESSES = 16 };

#endif
