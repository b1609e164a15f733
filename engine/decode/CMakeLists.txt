target_sources(longhaul_engine PRIVATE completion.cc picker.cc question.cc reader.cc sampler.cc)
