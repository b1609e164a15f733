longhaul_test(sampler_test SOURCES sampler_test.cc LIBRARIES longhaul_engine)
