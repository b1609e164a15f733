longhaul_test(cache_test SOURCES block_cache_test.cc key_index_test.cc kv_layout_test.cc lru_test.cc store_test.cc LIBRARIES longhaul_cache)
