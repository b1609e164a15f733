target_sources(
  longhaul_engine
  PRIVATE estimate.cc planner.cc refusal.cc)
