target_sources(
  longhaul_engine
  PRIVATE loop_detector.cc picker.cc sampler.cc)
