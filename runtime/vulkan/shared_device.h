// Vulkan's part of a context: one open device, and one copy on it of each of the host's weights.
#ifndef IRC_RUNTIME_VULKAN_SHARED_DEVICE_H
#define IRC_RUNTIME_VULKAN_SHARED_DEVICE_H

#include "runtime/base/turns.h"
#include "runtime/program/context.h"
#include "runtime/vulkan/device.h"

typedef struct {
  irc_device device; // take a turn for anything but reading its description, or making pipelines
  irc_turns turns;
  unsigned generation; // of the process that opened it
  void *weights;       // a tree, by their place on the host
} irc_shared_device;

// Whether this is a child of the process that opened it. Then no call may go to the driver, whose
// threads are gone and whose objects are still the parent's.
bool irc_shared_device_is_inherited(const irc_shared_device *shared);
// Fails, and takes no turn, if the device is inherited.
bool irc_shared_device_begin_turn(irc_shared_device *shared, irc_diag *diag);

// Opens the context's device if need be, and checks that it has the features that the executable
// needs. It lasts as long as the context.
irc_shared_device *irc_shared_device_of(irc_context *context, const irc_executable *executable,
                                        irc_diag *diag);

// Finds each constant's region, and uploads those that the device lacks. If that succeeds, release
// them while the constants are still there. Both need the turn.
bool irc_shared_device_take_weights(irc_shared_device *shared, const irc_bytes *constants,
                                    int count, bool poison, irc_region *regions, irc_diag *diag);
void irc_shared_device_release_weights(irc_shared_device *shared, const irc_bytes *constants,
                                       int count);

#endif
