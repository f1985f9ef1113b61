// Telling a child of fork from the process that made something. Threads and devices stay behind.
#ifndef IRC_RUNTIME_BASE_FORK_H
#define IRC_RUNTIME_BASE_FORK_H

// It differs in a child from what any call in its ancestors gave. Unlike getpid, it is cheap enough
// for every run.
unsigned irc_fork_generation(void);

#endif
