add_library(longhaul_io STATIC check.cc)
target_link_libraries(longhaul_io PUBLIC longhaul_base)
