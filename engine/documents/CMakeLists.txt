pkg_check_modules(GIT2 REQUIRED IMPORTED_TARGET GLOBAL libgit2)

target_sources(
  longhaul_engine
  PRIVATE collector.cc document.cc encoding.cc ignore_rules.cc secrets.cc text_file.cc)
target_link_libraries(longhaul_engine PRIVATE PkgConfig::GIT2)
