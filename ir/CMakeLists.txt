# ONNX's schema comes from the distribution, and protobuf-c turns it into a reader.
pkg_check_modules(PROTOBUF_C REQUIRED IMPORTED_TARGET libprotobuf-c)
find_program(IRC_PROTOC protoc-c REQUIRED)
find_file(IRC_ONNX_SCHEMA onnx.proto PATH_SUFFIXES onnx REQUIRED)
get_filename_component(schema_folder ${IRC_ONNX_SCHEMA} DIRECTORY)
add_custom_command(OUTPUT onnx.pb-c.c onnx.pb-c.h DEPENDS ${IRC_ONNX_SCHEMA}
                   COMMAND ${IRC_PROTOC} --c_out=. -I${schema_folder} ${IRC_ONNX_SCHEMA})

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_library(irc_ir STATIC ${sources} onnx.pb-c.c onnx.pb-c.h)
target_include_directories(irc_ir SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(irc_ir PUBLIC irc_runtime PkgConfig::PROTOBUF_C)
