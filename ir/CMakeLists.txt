pkg_check_modules(PCRE2 REQUIRED IMPORTED_TARGET GLOBAL libpcre2-8)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_library(irc_ir STATIC ${sources})
target_link_libraries(irc_ir PUBLIC irc_runtime PRIVATE PkgConfig::PCRE2)
