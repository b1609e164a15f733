pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash)

add_library(longhaul_io STATIC check.cc checksum.cc file.cc json.cc units.cc)
target_link_libraries(longhaul_io PUBLIC longhaul_base
                                  PRIVATE nlohmann_json::nlohmann_json PkgConfig::xxhash)
