target_sources(longhaul_engine PRIVATE sampler.cc)
