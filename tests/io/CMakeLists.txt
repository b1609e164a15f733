longhaul_test(
  io_test
  SOURCES file_test.cc gguf_test.cc hub_download_test.cc hub_gguf_test.cc hub_test.cc mock_hub.cc
          model_files_test.cc system_test.cc
  LIBRARIES longhaul_io nlohmann_json::nlohmann_json)
# On its own, since it replaces operator new.
longhaul_test(async_file_test SOURCES async_file_test.cc LIBRARIES longhaul_io)
target_compile_options(async_file_test PRIVATE ${sanitizer_flags})
