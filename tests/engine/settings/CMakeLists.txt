longhaul_test(settings_test SOURCES config_test.cc LIBRARIES longhaul_engine)
