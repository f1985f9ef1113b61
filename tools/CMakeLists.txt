# cli/ is what irc and irc-run share, and needs no compiler. cli/compiler/ is the rest of irc.
file(GLOB shared_sources CONFIGURE_DEPENDS cli/*.c)
add_library(irc_cli STATIC ${shared_sources})
target_link_libraries(irc_cli PUBLIC irc_runtime)

add_executable(irc-run cli/runner/main.c)
if(IRC_STATIC)
  target_link_libraries(irc-run PRIVATE irc_cli -static)
else()
  # With Jansson inside it, the file runs wherever it is copied to.
  find_library(IRC_STATIC_JANSSON libjansson.a HINTS ${JANSSON_LIBRARY_DIRS})
  target_link_libraries(irc-run PRIVATE irc_cli irc_runtime
                        $<$<BOOL:${IRC_STATIC_JANSSON}>:${IRC_STATIC_JANSSON}>)
  target_link_options(irc-run PRIVATE LINKER:--as-needed)
endif()

if(IRC_COMPILER)
  file(GLOB compiler_sources CONFIGURE_DEPENDS cli/compiler/*.c)
  list(FILTER compiler_sources EXCLUDE REGEX "/main\\.c$")
  add_library(irc_cli_compiler STATIC ${compiler_sources})
  target_link_libraries(irc_cli_compiler PUBLIC irc_cli irc_targets)

  add_executable(irc cli/compiler/main.c)
  target_link_libraries(irc PRIVATE irc_cli_compiler)

  add_subdirectory(bench)
endif()

add_subdirectory(package)
