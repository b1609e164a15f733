target_sources(
  longhaul_engine
  PRIVATE config_object.cc expert_cache.cc gguf_config.cc gguf_end_tokens.cc gguf_model.cc gguf_splitters.cc
          gguf_tokenizer.cc layer_layout.cc layer_split.cc model.cc open.cc random_model.cc rope_config.cc
          runner.cc sampling_defaults.cc setup.cc partition_runner.cc spec.cc tensor_loader.cc
          tensor_names.cc weight_layout.cc weights.cc)
add_subdirectory(families)
