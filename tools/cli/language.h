// Running a language model on a sequence of tokens.
#ifndef IRC_TOOLS_CLI_LANGUAGE_H
#define IRC_TOOLS_CLI_LANGUAGE_H

#include "tools/cli/session.h"

// Before the model is loaded: asks for a program that suits the command.
void irc_language_prepare(irc_session *session);

// After that: whether the session treats its model as a language model, and the flags allow it.
bool irc_language_recognise(irc_session *session, irc_diag *diag);

// The tokens in the input file, or else seeded ones. The session owns them.
const int32_t *irc_language_tokens(irc_session *session, size_t *count, irc_diag *diag);

// Takes each generated token, and says whether to go on.
typedef bool irc_token_receiver(void *context, int32_t token, irc_diag *diag);

// Feeds the tokens, saves their logits if that was asked for, and generates `more`.
bool irc_language_generate(irc_session *session, const int32_t *tokens, size_t count, int64_t more,
                           irc_token_receiver *receive, void *context, irc_diag *diag);

// The default command, on token ids.
bool irc_language_run(irc_session *session, irc_diag *diag);

#endif
