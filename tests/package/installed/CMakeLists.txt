# A project that uses an installed Longhaul.
cmake_minimum_required(VERSION 3.25)
project(ask LANGUAGES CXX)

find_package(longhaul 0.1 REQUIRED)

add_executable(ask ../../../docs/examples/ask.cc)
target_link_libraries(ask PRIVATE longhaul::longhaul)
