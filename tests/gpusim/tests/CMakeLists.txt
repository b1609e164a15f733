# These link NVIDIA's libraries, as the product does, and meet the stand-ins only when they run.
function(gpusim_test name)
  add_executable(${name} ${ARGN})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR})
  target_compile_options(${name} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-O0>)
  target_link_libraries(${name} PRIVATE CUDA::cudart GTest::gmock GTest::gtest_main ${CMAKE_DL_LIBS})
  set_target_properties(${name} PROPERTIES CUDA_ARCHITECTURES 80-virtual)
  add_dependencies(${name} gpusim_cudart gpusim_cublas)
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES LABELS quick TIMEOUT 600 ENVIRONMENT_MODIFICATION
                                          LD_LIBRARY_PATH=path_list_prepend:${GPUSIM_DIR})
endfunction()

gpusim_test(gpusim_test blas_test.cc devices_test.cc graph_test.cc instruction_test.cc kernel_test.cc
            profile_test.cc runtime_test.cc access_kernels.cu examples.cu instruction_kernels.cu kernels.cu)
target_link_libraries(gpusim_test PRIVATE CUDA::cublas)
gpusim_test(gpusim_cub_test cub_test.cc cub_kernels.cu)

# The environment is read once, so its test has a process of its own.
gpusim_test(gpusim_settings_test settings_test.cc)
set_tests_properties(gpusim_settings_test PROPERTIES ENVIRONMENT
                     "GPUSIM_MEMORY=3MiB;GPUSIM_PINNED=4KiB;GPUSIM_FAIL_ALLOC=2;GPUSIM_SEED=7;GPUSIM_DEVICES=3")

set(LONGHAUL_CUTLASS_DIR "" CACHE PATH "CUTLASS's include folder, for an optional test of gpusim")
if(LONGHAUL_CUTLASS_DIR)
  gpusim_test(gpusim_cutlass_test cutlass_test.cc cutlass_kernels.cu)
  target_include_directories(gpusim_cutlass_test SYSTEM PRIVATE ${LONGHAUL_CUTLASS_DIR})
  target_compile_options(gpusim_cutlass_test PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr>)
else()
  # Never built, but clang-tidy needs its flags.
  add_library(gpusim_cutlass_test OBJECT EXCLUDE_FROM_ALL cutlass_test.cc)
  target_link_libraries(gpusim_cutlass_test PRIVATE longhaul_base CUDA::toolkit)
endif()
