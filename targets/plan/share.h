// Finding the constants that several entries have each made for themselves.
#ifndef IRC_TARGETS_PLAN_SHARE_H
#define IRC_TARGETS_PLAN_SHARE_H

#include "ir/module.h"
#include "runtime/base/table.h"

// Zero it before use.
typedef struct {
  irc_table positions; // in `data`
  IRC_VECTOR(const void *) data;
} irc_shared_constants;

// As irc_constant_data, but equal constants give one address, by which the plan knows them.
const void *irc_shared_data(irc_shared_constants *shared, irc_module *module,
                            irc_instruction *constant, irc_diag *diag);

void irc_shared_constants_free(irc_shared_constants *shared);

#endif
