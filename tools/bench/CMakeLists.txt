# The benchmark's own workers. Those that need a peer's files are built by peers.py.
add_executable(irc-worker EXCLUDE_FROM_ALL workers/irc_worker.c)
target_link_libraries(irc-worker PRIVATE irc_cli_compiler)

add_executable(irc-shapes EXCLUDE_FROM_ALL workers/irc_shapes.c)
target_link_libraries(irc-shapes PRIVATE irc_targets)

add_executable(irc-decoder EXCLUDE_FROM_ALL workers/irc_decoder.c)
target_link_libraries(irc-decoder PRIVATE irc_targets)

add_executable(irc-language-worker EXCLUDE_FROM_ALL workers/irc_language.c)
target_link_libraries(irc-language-worker PRIVATE irc_targets)

add_executable(ceiling EXCLUDE_FROM_ALL workers/ceiling.c)
target_compile_options(ceiling PRIVATE -march=native -ffp-contract=fast -fopenmp)
target_link_options(ceiling PRIVATE -fopenmp)

add_custom_target(bench-workers DEPENDS irc-worker irc-decoder irc-language-worker irc-shapes ceiling)
