longhaul_test(cli_parts_test SOURCES parts_test.cc LIBRARIES longhaul_cli_parts)

longhaul_test(cli_program_test
              SOURCES ../../support/child.cc contexts_test.cc failures_test.cc program_test.cc
              LIBRARIES longhaul_engine longhaul_tiny_model nlohmann_json::nlohmann_json)
target_compile_definitions(cli_program_test PRIVATE LONGHAUL_PROGRAM="$<TARGET_FILE:longhaul_cli>")
add_dependencies(cli_program_test longhaul_cli)
