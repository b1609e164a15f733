longhaul_test(bench_test
              SOURCES ../support/child.cc metrics_test.cc program_test.cc results_test.cc
                      tasks_test.cc
              LIBRARIES longhaul_bench_parts longhaul_rig longhaul_cpu_backends)
target_compile_definitions(bench_test PRIVATE LONGHAUL_PROGRAM="$<TARGET_FILE:longhaul_bench>")
add_dependencies(bench_test longhaul_bench)
