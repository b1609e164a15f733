target_sources(longhaul_engine PRIVATE picker.cc sampler.cc)
