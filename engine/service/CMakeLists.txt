target_sources(longhaul_engine PRIVATE dispatcher.cc errand.cc mailbox.cc service.cc)
