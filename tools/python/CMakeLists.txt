# What the wheel holds beside the Python source. The library has the irc command in it too, so that
# the wheel has LLVM once.
find_package(Python REQUIRED COMPONENTS Interpreter)
set(headers ${runtime_header} ${compiler_header})

irc_add_exporting_library(python_library irc_cli_compiler irc_command_main ${headers})
add_executable(python_command ../cli/compiler/main.c)
target_link_libraries(python_command PRIVATE python_library)
target_include_directories(python_command PRIVATE
                           $<TARGET_PROPERTY:irc_cli_compiler,INTERFACE_INCLUDE_DIRECTORIES>)
set_target_properties(python_library PROPERTIES OUTPUT_NAME irc-python)
set_target_properties(python_command PROPERTIES OUTPUT_NAME irc INSTALL_RPATH $ORIGIN
                                                RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_custom_command(OUTPUT _declarations.py
  COMMAND Python::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/declare.py _declarations.py ${headers}
  DEPENDS declare.py ${headers})
add_custom_target(python DEPENDS python_command _declarations.py)

install(TARGETS python_library python_command DESTINATION irc_compiler COMPONENT python)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/_declarations.py ${PROJECT_SOURCE_DIR}/LICENSE
        DESTINATION irc_compiler COMPONENT python)
