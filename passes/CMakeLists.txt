file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_library(irc_passes STATIC ${sources})
target_link_libraries(irc_passes PUBLIC irc_ir)
