add_library(longhaul_fuzz_targets OBJECT targets.cc)
target_link_libraries(longhaul_fuzz_targets PUBLIC longhaul_base)
longhaul_test(fuzz_test SOURCES fuzz_test.cc LIBRARIES longhaul_fuzz_targets longhaul_engine)

# Only the parsers, which spares compiling the kernels and the engine a third time.
get_target_property(sources longhaul_engine SOURCES)
list(FILTER sources INCLUDE REGEX "/(text|template)/|/(catalog|config_object|gguf_.*|rope_spec|spec)\\.cc")
set(others cache/ledger.cc io/check.cc io/checksum.cc io/file.cc io/gguf.cc io/json.cc
           io/quantised.cc io/safetensors.cc io/units.cc)
list(TRANSFORM others PREPEND ${PROJECT_SOURCE_DIR}/)
if(LONGHAUL_FUZZ)
  add_executable(fuzzer main.cc targets.cc ${sources} ${others})
  pkg_check_modules(fuzzed REQUIRED IMPORTED_TARGET libxxhash libpcre2-8 libutf8proc libgit2
                    icu-uc icu-i18n)
  target_link_libraries(fuzzer PRIVATE longhaul_base nlohmann_json::nlohmann_json PkgConfig::fuzzed)
  set(flags -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)
  target_compile_options(fuzzer PRIVATE -O1 -gline-tables-only ${flags})
  target_link_options(fuzzer PRIVATE ${flags})
else()
  # So that it is linted and can't rot.
  target_sources(longhaul_fuzz_targets PRIVATE main.cc)
endif()
