target_sources(longhaul_engine PRIVATE block_attention.cc copy_heads.cc rules.cc selector.cc step.cc)
