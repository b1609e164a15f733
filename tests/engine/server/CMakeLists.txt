longhaul_test(server_test SOURCES api_test.cc limits_test.cc served.cc
              LIBRARIES longhaul_server longhaul_rig longhaul_cpu_backends nlohmann_json::nlohmann_json)
if(LONGHAUL_SANITIZE STREQUAL thread)
  # These tests have threads of their own, whose atomics it has to see.
  target_compile_options(server_test PRIVATE ${sanitizer_flags})
endif()

add_executable(write_tiny_model write_tiny_model.cc)
target_link_libraries(write_tiny_model PRIVATE longhaul_tiny_model)
