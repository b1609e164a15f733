find_package(CURL 7.66 REQUIRED)
find_package(OpenSSL REQUIRED)

target_sources(longhaul_io PRIVATE client.cc digest.cc http.cc hub.cc options.cc repo_cache.cc)
target_link_libraries(longhaul_io PRIVATE CURL::libcurl OpenSSL::Crypto)
