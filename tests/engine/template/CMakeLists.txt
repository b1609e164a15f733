add_library(template_recorded STATIC recorded.cc)
target_link_libraries(template_recorded PUBLIC longhaul_engine PRIVATE nlohmann_json::nlohmann_json)

longhaul_test(template_test SOURCES chat_template_test.cc oracle_test.cc LIBRARIES template_recorded)
