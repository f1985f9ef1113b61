cmake_minimum_required(VERSION 3.22)
project(irc VERSION 1.0.0 LANGUAGES C)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
option(IRC_WERROR "Treat warnings as errors" OFF)
set(IRC_SANITIZE "" CACHE STRING "Sanitizers, as -fsanitize= takes them")
option(IRC_STATIC "Link irc-run statically" OFF)
include(CMakeDependentOption)
cmake_dependent_option(IRC_COMPILER "Build the compiler, and not only the runtime" ON
                       "NOT IRC_STATIC" OFF)
# A static program cannot load a driver.
cmake_dependent_option(IRC_VULKAN "Build the Vulkan target, which needs the Vulkan headers" ON
                       "NOT IRC_STATIC" OFF)

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin)
# Assertions guard the compiler's invariants, so release builds keep them.
set(CMAKE_C_FLAGS_RELEASE "-O2")

add_compile_definitions(_GNU_SOURCE IRC_VERSION="${PROJECT_VERSION}")
# The interpreter is the reference, so the C compiler must not fuse its multiplies and adds.
add_compile_options(-Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes
                    -Wno-missing-field-initializers -ffp-contract=off)
if(IRC_WERROR)
  add_compile_options(-Werror)
endif()
if(IRC_SANITIZE)
  add_compile_options(-fsanitize=${IRC_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${IRC_SANITIZE})
endif()

# GNU ld takes over four times as long as lld to link LLVM's static libraries.
file(GLOB llvm_folders /usr/lib/llvm-*)
list(SORT llvm_folders COMPARE NATURAL ORDER DESCENDING)
find_program(IRC_LLD ld.lld HINTS ${llvm_folders} PATH_SUFFIXES bin)
if(IRC_LLD AND NOT CMAKE_CROSSCOMPILING)
  get_filename_component(lld_folder ${IRC_LLD} DIRECTORY)
  add_link_options(-B${lld_folder} -fuse-ld=lld)
endif()

include_directories(${PROJECT_SOURCE_DIR})

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)

add_subdirectory(runtime)
if(IRC_COMPILER)
  enable_language(CXX) # LLVM and shaderc need its library
  add_subdirectory(ir)
  add_subdirectory(passes)
  add_subdirectory(targets)
endif()
add_subdirectory(tools)

include(CTest)
if(BUILD_TESTING AND IRC_COMPILER)
  add_subdirectory(test)
endif()
