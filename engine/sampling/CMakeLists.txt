target_sources(longhaul_engine PRIVATE defaults.cc loop_detector.cc picker.cc sampler.cc)
