# The shared libraries, and the files that let CMake and pkg-config find them. Sets `libraries`.
include(CMakePackageConfigHelpers)

set(runtime_header ${PROJECT_SOURCE_DIR}/runtime/include/irc/runtime.h
                   ${PROJECT_SOURCE_DIR}/runtime/include/irc/language.h)
set(compiler_header ${PROJECT_SOURCE_DIR}/targets/include/irc/compiler.h
                    ${PROJECT_SOURCE_DIR}/targets/include/irc/tokenizer.h)

# Makes a shared library from a static one. It exports the `more` functions and those that the
# headers declare, and nothing else: in particular no LLVM, which a program or its GPU driver may
# have a copy of.
function(irc_add_exporting_library target contents more)
  set(functions ${more})
  foreach(header IN LISTS ARGN)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${header})
    file(STRINGS ${header} declarations REGEX "^[a-z].*\\(")
    string(REGEX MATCHALL "irc_[a-z0-9_]+\\(" names "${declarations}")
    list(TRANSFORM names REPLACE "\\(" "")
    list(APPEND functions ${names})
    get_filename_component(folder ${header}/../.. ABSOLUTE)
    list(APPEND include_folders $<BUILD_INTERFACE:${folder}>)
  endforeach()
  set(exports ${CMAKE_CURRENT_BINARY_DIR}/${target}.map)
  file(CONFIGURE OUTPUT ${exports} CONTENT "IRC_1 { global: ${functions}; local: *; };\n")
  list(TRANSFORM functions PREPEND "LINKER:--undefined=")

  add_library(${target} SHARED ${PROJECT_SOURCE_DIR}/runtime/run/api.c)
  target_link_libraries(${target} PRIVATE ${contents})
  target_link_options(${target} PRIVATE LINKER:--version-script=${exports} ${functions})
  if(NOT IRC_SANITIZE)
    target_link_options(${target} PRIVATE LINKER:-z,defs)
  endif()
  target_include_directories(${target} INTERFACE ${include_folders})
  set_target_properties(${target} PROPERTIES LINK_DEPENDS ${exports})
endfunction()

# Makes and installs lib`name`.so.
function(irc_add_library name imported_name contents description)
  irc_add_exporting_library(lib${name} ${contents} "" ${ARGN})
  set_target_properties(lib${name} PROPERTIES
    OUTPUT_NAME ${name} EXPORT_NAME ${imported_name}
    VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
  install(TARGETS lib${name} EXPORT irc INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  install(FILES ${ARGN} DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/irc)

  # The paths are relative to the file, since --prefix is given after configuring.
  file(RELATIVE_PATH to_headers ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
  configure_file(library.pc.in ${name}.pc @ONLY)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
  set(libraries ${libraries} lib${name} PARENT_SCOPE)
endfunction()

set(libraries "")
if(IRC_STATIC)
  return()
endif()
irc_add_library(irc-runtime runtime irc_runtime "Runs and profiles compiled tensor programs"
                ${runtime_header})
if(IRC_COMPILER)
  irc_add_library(irc irc irc_targets "Compiles, runs and profiles tensor programs"
                  ${runtime_header} ${compiler_header})
endif()

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/irc)
install(EXPORT irc NAMESPACE irc:: FILE ircConfig.cmake DESTINATION ${package_folder})
write_basic_package_version_file(ircConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/ircConfigVersion.cmake DESTINATION ${package_folder})
