target_sources(longhaul_engine PRIVATE catalog.cc listing.cc named.cc refresh.cc)
