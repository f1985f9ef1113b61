file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_library(irc_ir STATIC ${sources})
target_link_libraries(irc_ir PUBLIC irc_runtime)
