# The kernel suite alone, for a cross compiler: it needs no library that is built for the target.
cmake_minimum_required(VERSION 3.25)
project(longhaul_neon LANGUAGES C CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_subdirectory(/usr/src/googletest googletest EXCLUDE_FROM_ALL SYSTEM)

cmake_path(SET root NORMALIZE ${PROJECT_SOURCE_DIR}/../../..)
file(GLOB product CONFIGURE_DEPENDS ${root}/kernels/*.cc ${root}/kernels/cpu/*.cc
     ${root}/kernels/reference/*.cc)
list(FILTER product EXCLUDE REGEX "/avx[^/]*$")
list(APPEND product ${root}/io/check.cc ${root}/io/quantised.cc ${root}/io/units.cc)
set_source_files_properties(${product} PROPERTIES COMPILE_OPTIONS -O3)
file(GLOB suite CONFIGURE_DEPENDS ${root}/tests/kernels/*_test.cc)

add_executable(kernels_test ${product} ${suite} ${root}/tests/kernels/cpu_backends.cc
                            ${root}/tests/support/gguf_writer.cc)
target_include_directories(kernels_test PRIVATE ${root} ${root}/engine/include)
target_include_directories(kernels_test SYSTEM PRIVATE /usr/include/eigen3)
target_compile_definitions(kernels_test PRIVATE FMT_HEADER_ONLY)
target_compile_options(kernels_test PRIVATE -Wall -Wextra -Werror -ffp-contract=off -Wno-psabi
                                            -Wno-missing-field-initializers)
target_link_libraries(kernels_test PRIVATE gmock gtest_main -static)
