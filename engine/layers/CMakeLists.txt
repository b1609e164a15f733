target_sources(longhaul_engine PRIVATE attention_layer.cc expert_layer.cc layer_spec.cc mlp_layer.cc
                                       residual_stream.cc)
