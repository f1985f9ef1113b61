# Finds LLVM 18 or newer, and describes it as the target irc_llvm. The static libraries are
# preferred: they make a smaller program that starts sooner and needs no LLVM where it runs.
option(IRC_SHARED_LLVM "Link LLVM's shared library even where it has static ones" OFF)

function(irc_llvm_config variable)
  execute_process(COMMAND ${IRC_LLVM_CONFIG} ${ARGN} OUTPUT_VARIABLE output
                  OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  separate_arguments(output UNIX_COMMAND "${output}")
  set(${variable} "${output}" PARENT_SCOPE)
endfunction()

# A version's llvm-config may be installed without its headers.
file(GLOB candidates /usr/bin/llvm-config-[0-9]*)
list(SORT candidates COMPARE NATURAL ORDER DESCENDING)
find_program(unversioned llvm-config NO_CACHE)
if(NOT IRC_LLVM_CONFIG)
  foreach(IRC_LLVM_CONFIG IN LISTS candidates unversioned)
    irc_llvm_config(version --version)
    irc_llvm_config(headers --includedir)
    if(version VERSION_GREATER_EQUAL 18 AND EXISTS "${headers}/llvm-c/Core.h")
      set(found ${IRC_LLVM_CONFIG})
      break()
    endif()
  endforeach()
  if(NOT found)
    message(FATAL_ERROR "irc needs LLVM 18 or newer, with its headers. `tools/dev build` installs "
                        "it; -DIRC_LLVM_CONFIG=PATH names one that is elsewhere.")
  endif()
  set(IRC_LLVM_CONFIG ${found} CACHE FILEPATH "The llvm-config of the LLVM to build with" FORCE)
endif()

irc_llvm_config(version --version)
if(NOT version VERSION_GREATER_EQUAL 18)
  message(FATAL_ERROR "${IRC_LLVM_CONFIG} is not the llvm-config of LLVM 18 or newer")
endif()
irc_llvm_config(headers --includedir)
irc_llvm_config(libraries --link-static --libfiles x86codegen aarch64codegen passes)
if(libraries AND NOT IRC_SHARED_LLVM)
  irc_llvm_config(system --link-static --system-libs)
  # Nothing that irc calls reaches these, and their development packages are often absent.
  list(FILTER system EXCLUDE REGEX "z3|xml2")
  list(APPEND libraries ${system} stdc++)
  set(is_shared 0)
else()
  irc_llvm_config(libraries --link-shared --libfiles)
  set(is_shared 1)
endif()
message(STATUS "Using LLVM ${version}, from ${IRC_LLVM_CONFIG}")

add_library(irc_llvm INTERFACE)
target_include_directories(irc_llvm SYSTEM INTERFACE ${headers})
target_compile_definitions(irc_llvm INTERFACE IRC_LLVM_IS_SHARED=${is_shared})
target_link_libraries(irc_llvm INTERFACE ${libraries})
target_link_options(irc_llvm INTERFACE LINKER:--gc-sections)
