#include "engine/server/access.h"

#include <strings.h>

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

}  // namespace longhaul::server
