target_sources(longhaul_engine PRIVATE estimate.cc plan.cc planner.cc refusal.cc)
