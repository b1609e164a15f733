find_package(tomlplusplus REQUIRED)

target_sources(longhaul_engine PRIVATE capacity.cc config.cc field.cc table.cc toml_reader.cc)
target_link_libraries(longhaul_engine PRIVATE tomlplusplus::tomlplusplus)
