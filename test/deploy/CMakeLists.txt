# The programs that this folder's tests need.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test)
add_library(kill_in_write MODULE kill_in_write.c)

add_library(irc::irc ALIAS libirc)
add_library(irc::runtime ALIAS libirc-runtime)
add_subdirectory(${PROJECT_SOURCE_DIR}/docs/examples/embedding embedding)
