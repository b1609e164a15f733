#include "engine/server/access.h"

#include <strings.h>

#include <algorithm>
#include <cctype>
#include <string>

namespace longhaul::server {

bool HasKey(std::string_view authorization, std::string_view key) {
  constexpr std::string_view kScheme = "Bearer ";
  if (authorization.size() != kScheme.size() + key.size() ||
      strncasecmp(authorization.data(), kScheme.data(), kScheme.size()) != 0) {
    return false;
  }
  int difference = 0;
  for (size_t i = 0; i < key.size(); ++i) difference |= key[i] ^ authorization[kScheme.size() + i];
  return difference == 0;
}

bool IsLocalOrigin(std::string_view origin) {
  if (origin == "null") return false;  // A page can ask for that.
  if (!origin.starts_with("http://") && !origin.starts_with("https://")) return true;
  const std::string_view host = origin.substr(origin.find("//") + 2);
  for (const std::string_view local : {"localhost", "127.0.0.1", "[::1]"}) {
    if (host.starts_with(local) && (host.size() == local.size() || host[local.size()] == ':')) {
      return true;
    }
  }
  return false;
}

bool IsLocalHost(std::string_view host, std::string_view own) {
  if (host.starts_with('[')) return true;
  std::string name(host.substr(0, host.find(':')));
  if (strcasecmp(name.c_str(), std::string(own).c_str()) == 0) return true;
  std::ranges::transform(name, name.begin(), [](uint8_t letter) { return std::tolower(letter); });
  return name.find_first_not_of("0123456789.") == std::string::npos || name == "localhost" ||
         name.ends_with(".localhost") || name.ends_with(".internal");
}

}  // namespace longhaul::server
