include(cpu/llvm.cmake)
include(vulkan/shaderc.cmake)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_library(irc_targets STATIC ${sources})
target_include_directories(irc_targets PUBLIC include)
# The compile cache tells builds of the compiler apart by this.
target_link_options(irc_targets INTERFACE -Wl,--build-id)
target_link_libraries(irc_targets PUBLIC irc_passes PRIVATE irc_llvm irc_shaderc)
