target_sources(
  longhaul_engine
  PRIVATE batch_layout.cc block_attention.cc copy_heads.cc policy.cc selector.cc)
