target_sources(longhaul_engine PRIVATE completion.cc question.cc reader.cc sampler.cc)
