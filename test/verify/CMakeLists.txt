# irc with passes that are wrong on purpose, for --verify to catch.
add_executable(faulty-irc faulty_irc.c)
target_link_libraries(faulty-irc PRIVATE irc_cli_compiler)
set_target_properties(faulty-irc PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test)
