cmake_minimum_required(VERSION 3.25)
project(chat LANGUAGES CXX)

# An installed Hearth if find_package(hearth) finds one, and otherwise its source.
include(FetchContent)
FetchContent_Declare(hearth SOURCE_DIR ${CMAKE_CURRENT_LIST_DIR}/../.. FIND_PACKAGE_ARGS 0.1)
FetchContent_MakeAvailable(hearth)

add_executable(chat chat.cpp)
target_link_libraries(chat PRIVATE hearth::hearth)
