# Registers the tests. Each has a label, for `ctest -L`: unit, programs, lit, and also vulkan when it
# needs a Vulkan device. A folder here with its own CMakeLists.txt is added last.
pkg_check_modules(CHECK REQUIRED IMPORTED_TARGET check)
# The system's own comes first, as it has the modules that tools/dev installs.
find_program(IRC_PYTHON python3 HINTS /usr/bin REQUIRED)

# Gives tests their labels, and a cache folder that is not the user's.
function(irc_test_properties test)
  set_tests_properties(${test} PROPERTIES
    LABELS "${ARGN}" TIMEOUT 900 ENVIRONMENT "XDG_CACHE_HOME=${PROJECT_BINARY_DIR}/test/cache")
  set_property(TEST ${test} APPEND PROPERTY ENVIRONMENT
    TSAN_OPTIONS=suppressions=${PROJECT_SOURCE_DIR}/test/threads.supp
    LSAN_OPTIONS=suppressions=${PROJECT_SOURCE_DIR}/test/leaks.supp:print_suppressions=0)
  if("vulkan" IN_LIST ARGN)
    set_property(TEST ${test} APPEND PROPERTY ENVIRONMENT
      VK_INSTANCE_LAYERS=VK_LAYER_KHRONOS_validation
      VK_LAYER_ENABLES=VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT)
    set_tests_properties(${test} PROPERTIES
      FAIL_REGULAR_EXPRESSION "Validation (Error|Warning);VUID-;SYNC-HAZARD")
  endif()
endfunction()

# Unit tests: one executable for each unit/NAME_test.c.
file(GLOB unit_tests CONFIGURE_DEPENDS unit/*_test.c)
foreach(source IN LISTS unit_tests)
  get_filename_component(program ${source} NAME_WE)
  string(REGEX REPLACE "_test$" "" name ${program})
  add_executable(${program} ${source})
  target_link_libraries(${program} PRIVATE irc_targets PkgConfig::CHECK)
  target_compile_definitions(${program} PRIVATE IRC_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  set_target_properties(${program} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  add_test(NAME unit/${name} COMMAND ${program})
  if(name MATCHES "^vulkan")
    irc_test_properties(unit/${name} unit vulkan)
  else()
    irc_test_properties(unit/${name} unit)
  endif()
endforeach()

# A locale with a decimal comma and unusual letter cases, for unit/ir_text.
set(locales ${CMAKE_CURRENT_BINARY_DIR}/locales)
file(MAKE_DIRECTORY ${locales})
target_compile_definitions(ir_text_test PRIVATE IRC_LOCALE_DIR="${locales}")
add_test(NAME unit/ir_text/locale COMMAND localedef -i tr_TR -f ISO-8859-9 ${locales}/tr_TR)
irc_test_properties(unit/ir_text/locale unit)
set_tests_properties(unit/ir_text/locale PROPERTIES FIXTURES_SETUP locale)
set_tests_properties(unit/ir_text PROPERTIES FIXTURES_REQUIRED locale)

# Self-checking programs, each run in every one of these ways. A program that a target refuses by
# design says so in a line such as "# UNSUPPORTED: vulkan".
set(way_ref --target ref)
set(way_cpu --target cpu --threads 3)
set(way_cpu-unfused --target cpu --threads 2 --no-fuse)
# Each instruction set's schedules, as code for this machine.
set(way_cpu-avx2 --target cpu --threads 1 --cpu native:avx2)
set(way_cpu-avx512 --target cpu --threads 2 --cpu native:avx512)
set(way_cpu-neon --target cpu --threads 1 --cpu native:neon)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  set(way_cpu-sse2 --target cpu --threads 1 --cpu x86-64)
else()
  set(way_cpu-sse2 --target cpu --threads 1 --cpu native:sse2)
endif()
# Extensions matter only to the programs that are named for quantisation.
set(way_cpu-vnni --target cpu --threads 2 --cpu native:avx512+avx512vnni+avx512bf16)
set(way_cpu-avxvnni --target cpu --threads 1 --cpu native:avx2+avxvnni)
set(way_cpu-dotprod --target cpu --threads 1 --cpu native:neon+dotprod)
# Those use this machine's instructions. These use the level's own, or are skipped without them.
set(levels "")
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  set(levels x86-64-v3 x86-64-v3+avxvnni x86-64-v4)
endif()
foreach(level IN LISTS levels)
  set(way_${level} --target cpu --threads 2 --cpu ${level})
endforeach()
set(way_vulkan --target vulkan)
file(GLOB programs CONFIGURE_DEPENDS programs/*.ir)
foreach(program IN LISTS programs)
  get_filename_component(name ${program} NAME_WE)
  file(STRINGS ${program} unsupported REGEX "^# UNSUPPORTED:")
  set(ways ref cpu cpu-unfused cpu-sse2 cpu-avx2 cpu-avx512 cpu-neon vulkan)
  if(name MATCHES "^quantised")
    list(APPEND ways cpu-vnni cpu-avxvnni cpu-dotprod ${levels})
  endif()
  foreach(way IN LISTS ways)
    list(GET way_${way} 1 target)
    if(NOT unsupported MATCHES ${target})
      add_test(NAME programs/${name}/${way}
               COMMAND ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/irc --poison ${way_${way}} ${program})
      irc_test_properties(programs/${name}/${way} programs ${target})
      if(way IN_LIST levels)
        set_tests_properties(programs/${name}/${way} PROPERTIES
          SKIP_REGULAR_EXPRESSION "features that this CPU lacks")
      endif()
    endif()
  endforeach()
endforeach()

# lit tests: every other .ir and .test file, as one ctest test for each folder.
find_program(IRC_FILECHECK FileCheck HINTS ${llvm_folders} PATH_SUFFIXES bin REQUIRED)
find_program(IRC_LIT NAMES lit.py lit llvm-lit NAMES_PER_DIR HINTS ${llvm_folders}
             PATH_SUFFIXES build/utils/lit REQUIRED)
get_filename_component(llvm_tools ${IRC_FILECHECK} DIRECTORY)
configure_file(lit.site.cfg.py.in lit.site.cfg.py @ONLY)
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/lit
     CONTENT "#!/bin/sh\nexec '@IRC_PYTHON@' -B '@IRC_LIT@' -sv --no-progress-bar \"$@\"\n" @ONLY)
file(CHMOD ${PROJECT_BINARY_DIR}/lit PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE)

file(GLOB_RECURSE lit_folders CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.ir *.test)
list(FILTER lit_folders EXCLUDE REGEX "(^|/)(programs|Inputs|corpus)/")
list(TRANSFORM lit_folders REPLACE "/.*" "")
list(REMOVE_DUPLICATES lit_folders)
foreach(folder IN LISTS lit_folders)
  add_test(NAME lit/${folder} COMMAND ${PROJECT_BINARY_DIR}/lit ${CMAKE_CURRENT_BINARY_DIR}/${folder})
  irc_test_properties(lit/${folder} lit)
endforeach()

file(GLOB own_lists CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(list IN LISTS own_lists)
  get_filename_component(folder ${list} DIRECTORY)
  add_subdirectory(${folder})
endforeach()
