find_package(CLI11 REQUIRED)

# The tests plant facts too.
add_library(longhaul_needles STATIC needles.cc)
target_link_libraries(longhaul_needles PUBLIC longhaul_base)

add_executable(longhaul_bench batch.cc limits.cc main.cc measure.cc peer.cc quality.cc recall.cc saved.cc
                              speculation.cc speed.cc)
set_target_properties(longhaul_bench PROPERTIES OUTPUT_NAME longhaul-bench)
target_link_libraries(longhaul_bench PRIVATE longhaul_engine longhaul_needles CLI11::CLI11
                                             nlohmann_json::nlohmann_json)
set_source_files_properties(main.cc PROPERTIES COMPILE_OPTIONS -O0) # Nothing but flags.
