target_sources(
  longhaul_engine
  PRIVATE cache_sizes.cc estimate.cc planner.cc refusal.cc)
