target_sources(
  longhaul_engine
  PRIVATE boundary.cc platform.cc reporter.cc utf8.cc)
