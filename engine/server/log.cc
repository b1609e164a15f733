#include "engine/server/log.h"

#include <spdlog/logger.h>
#include <spdlog/pattern_formatter.h>
#include <spdlog/sinks/base_sink.h>

#include <array>
#include <mutex>
#include <utility>

namespace longhaul::server {
namespace {

class CallbackSink final : public spdlog::sinks::base_sink<std::mutex> {
 public:
  explicit CallbackSink(std::function<void(std::string_view)> write)
      : base_sink(std::make_unique<spdlog::pattern_formatter>(
            "%Y-%m-%dT%T.%e%z %l: %v", spdlog::pattern_time_type::local, "")),
        write_(std::move(write)) {}

 private:
  void sink_it_(const spdlog::details::log_msg& message) override {
    spdlog::memory_buf_t line;
    formatter_->format(message, line);
    if (write_) write_({line.data(), line.size()});
  }
  void flush_() override {}

  std::function<void(std::string_view)> write_;
};

}  // namespace

Log::Log(const std::string& level, std::function<void(std::string_view)> write)
    : logger_(std::make_shared<spdlog::logger>("longhaul",
                                               std::make_shared<CallbackSink>(std::move(write)))) {
  logger_->set_level(spdlog::level::from_str(level));
}

void Log::Write(Level level, std::string_view text) const {
  constexpr std::array kLevels = {spdlog::level::debug, spdlog::level::info, spdlog::level::warn,
                                  spdlog::level::err};
  logger_->log(kLevels.at(static_cast<size_t>(level)),
               spdlog::string_view_t(text.data(), text.size()));
}

}  // namespace longhaul::server
