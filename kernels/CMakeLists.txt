set(isa_sources cpu/portable.cc)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  list(APPEND isa_sources cpu/avx2.cc cpu/avx2_vnni.cc cpu/avx512.cc cpu/avx512_bf16.cc
                          cpu/avx512_vnni.cc)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  list(APPEND isa_sources cpu/neon.cc)
endif()

add_library(
  longhaul_kernels STATIC
  device.cc
  q8_row.cc
  quantised_packing.cc
  views.cc
  cpu/cpu_backend.cc
  cpu/index_build.cc
  cpu/isa.cc
  cpu/thread_pool.cc
  cpu/top_k.cc
  ${isa_sources})
target_link_libraries(longhaul_kernels PUBLIC longhaul_io)
# Unoptimised kernels would make even the tests of a debug build take minutes.
if(LONGHAUL_SANITIZE)
  target_compile_options(longhaul_kernels PRIVATE -O1)
else()
  target_compile_options(longhaul_kernels PRIVATE -O3)
endif()

add_subdirectory(cuda)

find_package(Eigen3 REQUIRED NO_MODULE)
add_library(longhaul_reference STATIC reference/reference_backend.cc)
target_link_libraries(longhaul_reference PUBLIC longhaul_kernels PRIVATE Eigen3::Eigen)
target_compile_options(longhaul_reference PRIVATE -O1)
