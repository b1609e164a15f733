# CTest runs it on the stand-in. Run from the root of the repository, it takes the real GPU.
longhaul_test(
  cuda_test GPUSIM
  SOURCES cuda_backends.cc faults_test.cc offload_test.cc sampler_test.cc server_test.cc
          several_gpus_test.cc step_counts_test.cc tiers_test.cc ../engine/server/served.cc
  LIBRARIES longhaul_kernel_suite longhaul_engine_suite longhaul_recording longhaul_doctor longhaul_server
            nlohmann_json::nlohmann_json)

add_test(NAME Bench.MeasuresThroughEveryTier
         COMMAND longhaul_bench speed --random tiny --depths 1536 --rounds 1 --decode 4
                 --set model.device=cuda --set attention.exact_tokens=512 --set "cache.device=8 blocks"
                 --set "cache.host=8 blocks" --set cache.dir=${CMAKE_CURRENT_BINARY_DIR}/cache)
set_tests_properties(
  Bench.MeasuresThroughEveryTier
  PROPERTIES LABELS slow PASS_REGULAR_EXPRESSION "on cuda:0.*% of the drive's rate"
             ENVIRONMENT_MODIFICATION LD_LIBRARY_PATH=set:${PROJECT_BINARY_DIR}/gpusim)
