#include "engine/text/stop_filter.h"

#include <algorithm>
#include <utility>

#include "engine/text/utf8.h"
#include "longhaul/error.h"

namespace longhaul {

StopFilter::StopFilter(std::vector<std::string> stops) : stops_(std::move(stops)) {
  for (const std::string& stop : stops_) {
    if (stop.empty()) throw Error(ErrorCode::kBadInput, "a stop string is empty; remove it");
    RequireUtf8(stop, "a stop string");
  }
}

std::string StopFilter::Push(std::string_view piece) {
  if (stopped_) return {};
  std::string text = std::exchange(held_, {}).append(piece);

  // The match that ends first, and of those the longest, as (end, begin).
  std::pair first(std::string::npos, std::string::npos);
  for (const std::string& stop : stops_) {
    const size_t at = text.find(stop);
    if (at != std::string::npos) first = std::min(first, std::pair(at + stop.size(), at));
  }
  stopped_ = first.second != std::string::npos;
  if (stopped_) return text.substr(0, first.second);

  for (size_t at = 0; at < text.size(); ++at) {
    const std::string_view ending = std::string_view{text}.substr(at);
    if (std::any_of(stops_.begin(), stops_.end(),
                    [&](const std::string& stop) { return stop.starts_with(ending); })) {
      held_ = ending;
      text.resize(at);
      break;
    }
  }
  return text;
}

std::string StopFilter::Finish() { return std::exchange(held_, {}); }

}  // namespace longhaul
