pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_library(irc_runtime STATIC ${sources})
target_link_libraries(irc_runtime PUBLIC PkgConfig::JANSSON Threads::Threads m ${CMAKE_DL_LIBS})
