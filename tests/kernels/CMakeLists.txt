find_path(SIMDE_INCLUDE_DIR simde/x86/avx512/dpbf16.h REQUIRED)

add_library(longhaul_test_backends STATIC backends.cc emulated_avx512.cc)
target_include_directories(longhaul_test_backends SYSTEM PRIVATE ${SIMDE_INCLUDE_DIR})
target_link_libraries(longhaul_test_backends PUBLIC longhaul_reference)
# Its wide vectors never cross a file's edge, so their calling convention is of no concern.
target_compile_options(longhaul_test_backends PRIVATE -Og -Wno-psabi)

longhaul_test(kernels_test SOURCES attention_test.cc cpu_test.cc index_test.cc product_test.cc
              LIBRARIES longhaul_test_backends)
