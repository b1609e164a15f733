add_library(
  longhaul_cache STATIC
  address_table.cc block_cache.cc block_table.cc disk_store.cc index_layout.cc index_pages.cc
  inventory.cc key_index.cc kv_layout.cc ledger.cc lru.cc run.cc saved_index.cc segment.cc slot_pool.cc
  store_folder.cc stripe_file.cc trace.cc wave.cc)
target_link_libraries(longhaul_cache PUBLIC longhaul_kernels)
