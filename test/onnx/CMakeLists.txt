# ONNX's backend tests, on every target.
add_executable(onnx_conformance conformance.c backend_case.c)
target_link_libraries(onnx_conformance PRIVATE irc_cli_compiler)
set_target_properties(onnx_conformance PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test)

find_path(IRC_ONNX_SUITE node/test_abs/model.onnx PATHS /usr/share/libonnx-testdata/data
          NO_DEFAULT_PATH DOC "ONNX's backend tests, from the package libonnx-testdata")
foreach(target ref cpu)
  add_test(NAME onnx/conformance/${target} WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
           COMMAND onnx_conformance ${target} ${IRC_ONNX_SUITE} refused.txt excused_debian.txt)
  irc_test_properties(onnx/conformance/${target} conformance ${target})
endforeach()
