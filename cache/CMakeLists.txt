add_library(longhaul_cache STATIC block_cache.cc disk_store.cc key_index.cc lru.cc sequence.cc
                                  slot_pool.cc wave.cc)
target_link_libraries(longhaul_cache PUBLIC longhaul_kernels)
