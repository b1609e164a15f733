target_sources(longhaul_engine PRIVATE config_object.cc platform.cc random_model.cc rope_spec.cc setup.cc spec.cc
                                       transformer.cc weights.cc)
