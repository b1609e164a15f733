target_sources(
  longhaul_engine
  PRIVATE blocking.cc dispatcher.cc engine.cc mailbox.cc plan.cc service.cc)
