find_package(Boost 1.81 REQUIRED)

add_library(
  longhaul_server STATIC
  access.cc admission.cc chat.cc completions.cc connection.cc dialect.cc failure.cc fields.cc generate.cc
  listener.cc metrics.cc openai.cc relay.cc routes.cc sampling_fields.cc server.cc)
target_link_libraries(longhaul_server PUBLIC longhaul_engine
                      PRIVATE Boost::headers nlohmann_json::nlohmann_json)
