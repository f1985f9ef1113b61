# ONNX's backend tests, on every target, and the programs that the lit tests here use.
add_executable(onnx_conformance conformance.c backend_case.c)
target_link_libraries(onnx_conformance PRIVATE irc_targets irc_shaderc)
target_include_directories(onnx_conformance SYSTEM PRIVATE ${IRC_VULKAN_HEADERS})
add_executable(onnx_operator_table operator_table.c)
target_link_libraries(onnx_operator_table PRIVATE irc_ir)
set_target_properties(onnx_conformance onnx_operator_table
                      PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test)

find_path(IRC_ONNX_SUITE node/test_abs/model.onnx PATHS /usr/share/libonnx-testdata/data
          NO_DEFAULT_PATH DOC "ONNX's backend tests, from the package libonnx-testdata")
# Most of a test's time on Vulkan is the driver's, which the sanitizers do not see into.
if(IRC_SANITIZE)
  set(flags_vulkan -e 10)
endif()
foreach(target ref cpu vulkan)
  add_test(NAME onnx/conformance/${target} WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
           COMMAND onnx_conformance ${flags_${target}} ${target} ${IRC_ONNX_SUITE} refused.txt
                   excused_debian.txt)
  irc_test_properties(onnx/conformance/${target} conformance ${target})
endforeach()
set_tests_properties(onnx/conformance/cpu onnx/conformance/vulkan PROPERTIES PROCESSORS 2)
