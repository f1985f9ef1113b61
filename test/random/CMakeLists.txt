# Random programs, compared with the interpreter; see docs/testing.md.
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_executable(random_programs ${sources})
target_link_libraries(random_programs PRIVATE irc_targets irc_shaderc)
set_target_properties(random_programs PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test)

foreach(run "passes;60" "cpu;50" "vulkan;12")
  list(GET run 0 ways)
  list(GET run 1 count)
  add_test(NAME random/${ways} COMMAND random_programs ${ways} 0 ${count})
  irc_test_properties(random/${ways} random ${ways})
endforeach()
