target_sources(
  longhaul_engine
  PRIVATE attention_layer.cc expert_layer.cc layer_inputs.cc layer_spec.cc mlp_layer.cc
          predictor_input.cc recurrent_layer.cc recurrent_states.cc residual_stream.cc)
