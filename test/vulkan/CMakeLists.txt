# The lit tests here find the faulty loader in %build/test/vulkan/faulty.
find_library(IRC_VULKAN_LOADER libvulkan.so.1 REQUIRED)
add_library(faulty_loader MODULE faulty_loader.c)
target_compile_definitions(faulty_loader PRIVATE REAL_LOADER="${IRC_VULKAN_LOADER}")
target_include_directories(faulty_loader SYSTEM PRIVATE ${IRC_VULKAN_HEADERS})
target_link_libraries(faulty_loader PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(faulty_loader PROPERTIES OUTPUT_NAME vulkan SUFFIX .so.1
                      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/faulty)

add_executable(build_pipelines build_pipelines.c)
target_include_directories(build_pipelines SYSTEM PRIVATE ${IRC_VULKAN_HEADERS})
target_link_libraries(build_pipelines PRIVATE irc_runtime)
set_target_properties(build_pipelines PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
