# A project that builds Longhaul from the git repository URL, at COMMIT.
cmake_minimum_required(VERSION 3.25)
project(ask LANGUAGES CXX)

include(FetchContent)
FetchContent_Declare(longhaul GIT_REPOSITORY ${URL} GIT_TAG ${COMMIT})
FetchContent_MakeAvailable(longhaul)

add_executable(ask ../../../docs/examples/ask.cc)
target_link_libraries(ask PRIVATE longhaul::longhaul)
