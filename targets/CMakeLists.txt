include(cpu/llvm.cmake)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_library(irc_targets STATIC ${sources})
target_link_libraries(irc_targets PUBLIC irc_passes PRIVATE irc_llvm)
