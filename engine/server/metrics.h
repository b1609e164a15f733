#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>

#include "longhaul/service.h"

namespace longhaul::server {

// What /metrics shows. Any thread may use it.
class Metrics {
 public:
  // `route` is one of the server's own, so that a client can't add labels.
  void CountRequest(std::string_view route, int status);
  void CountAnswer(const Answer& answer);

  // In Prometheus's text format.
  std::string Render(const ServiceStats& stats) const;

 private:
  static constexpr std::array kBounds = {0.01, 0.03, 0.1,   0.3,   1.0,    3.0,
                                         10.0, 30.0, 100.0, 300.0, 1000.0, 3000.0};

  mutable std::mutex mutex_;
  std::map<std::pair<std::string, int>, int64_t> requests_;
  int64_t prompt_tokens_ = 0;
  int64_t cached_tokens_ = 0;
  int64_t completion_tokens_ = 0;
  int64_t drafted_ = 0;
  int64_t accepted_ = 0;
  // Of the times to a first token: those within each bound, then all.
  std::array<int64_t, kBounds.size() + 1> first_tokens_ = {};
  double first_token_s_ = 0;
};

}  // namespace longhaul::server
