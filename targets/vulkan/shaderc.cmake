# Finds shaderc and SPIRV-Tools, as the target irc_shaderc. Distributions split them into different
# libraries, and Debian's shared library and pkg-config files lack dependencies, so each known set
# of libraries is tried until one links. Static sets come first: they start faster and travel.
set(IRC_SHADERC_PREFIX "" CACHE PATH "A prefix with another shaderc and SPIRV-Tools than the system's")

if(NOT "${IRC_SHADERC_PREFIX}" STREQUAL "${IRC_SHADERC_SEARCHED}")
  unset(IRC_SHADERC_HEADERS CACHE)
  unset(IRC_SHADERC_LIBRARIES CACHE)
  set(IRC_SHADERC_SEARCHED "${IRC_SHADERC_PREFIX}" CACHE INTERNAL "")
endif()
set(shaderc_search "")
if(IRC_SHADERC_PREFIX)
  set(shaderc_search PATHS ${IRC_SHADERC_PREFIX} PATH_SUFFIXES include lib NO_DEFAULT_PATH)
endif()
find_path(IRC_SHADERC_HEADERS shaderc/shaderc.h ${shaderc_search} REQUIRED)

function(irc_try_shaderc)
  set(libraries "")
  foreach(name IN LISTS ARGN)
    unset(path)
    find_library(path ${name} ${shaderc_search} NO_CACHE)
    if(path)
      list(APPEND libraries ${path})
    endif()
  endforeach()
  set(libraries -Wl,--start-group ${libraries} -Wl,--end-group stdc++ m pthread)
  file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/shaderc_probe.c [[
#include <shaderc/shaderc.h>
#include <spirv-tools/libspirv.h>
int main(void) {
  return shaderc_compiler_initialize() == 0 || spvContextCreate(SPV_ENV_VULKAN_1_2) == 0;
}
]])
  try_compile(links ${CMAKE_CURRENT_BINARY_DIR}/shaderc_probe
              ${CMAKE_CURRENT_BINARY_DIR}/shaderc_probe.c
              CMAKE_FLAGS -DINCLUDE_DIRECTORIES=${IRC_SHADERC_HEADERS} LINK_LIBRARIES ${libraries})
  if(links)
    set(IRC_SHADERC_LIBRARIES "${libraries}" CACHE STRING "What links shaderc and SPIRV-Tools")
  endif()
  unset(links CACHE)
endfunction()

if(NOT IRC_SHADERC_LIBRARIES)
  irc_try_shaderc(shaderc_combined glslang MachineIndependent OSDependent OGLCompiler GenericCodeGen
                  SPIRV SPIRV-Tools-opt SPIRV-Tools)
endif()
foreach(shared IN ITEMS shaderc_shared shaderc)
  if(NOT IRC_SHADERC_LIBRARIES)
    irc_try_shaderc(${shared} SPIRV-Tools)
  endif()
endforeach()
if(NOT IRC_SHADERC_LIBRARIES)
  message(FATAL_ERROR "Cannot link shaderc and SPIRV-Tools. On Debian and Ubuntu, install "
                      "libshaderc-dev, glslang-dev and spirv-tools.")
endif()

add_library(irc_shaderc INTERFACE IMPORTED GLOBAL)
# Only this file sees the prefix's headers, which may hold other libraries' too.
if(NOT IRC_SHADERC_HEADERS IN_LIST CMAKE_C_IMPLICIT_INCLUDE_DIRECTORIES)
  set_source_files_properties(vulkan/spirv.c PROPERTIES
                              COMPILE_OPTIONS "-isystem${IRC_SHADERC_HEADERS}")
endif()
target_link_libraries(irc_shaderc INTERFACE ${IRC_SHADERC_LIBRARIES})
