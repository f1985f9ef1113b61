cmake_minimum_required(VERSION 3.22)
project(embedding LANGUAGES C)

if(NOT TARGET irc::irc)
  find_package(irc 1 REQUIRED)
endif()

add_executable(compile-model compile.c)
target_link_libraries(compile-model PRIVATE irc::irc)

add_executable(run-model run.c)
target_link_libraries(run-model PRIVATE irc::runtime)

add_executable(serve-shapes shapes.c)
target_link_libraries(serve-shapes PRIVATE irc::irc)

add_executable(generate-text generate.c)
target_link_libraries(generate-text PRIVATE irc::irc)
