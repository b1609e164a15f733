longhaul_test(server_test SOURCES api_test.cc limits_test.cc served.cc
              LIBRARIES longhaul_server longhaul_rig longhaul_cpu_backends nlohmann_json::nlohmann_json)

add_executable(write_tiny_model write_tiny_model.cc)
target_link_libraries(write_tiny_model PRIVATE longhaul_tiny_model)
