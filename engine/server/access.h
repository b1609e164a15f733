// Who may use the server.
#pragma once

#include <string_view>

namespace longhaul::server {

// Whether an Authorization header has the key. The time taken doesn't show how much of it is right.
bool HasKey(std::string_view authorization, std::string_view key);

// Whether an Origin header is absent, or that of a program or a page on this machine. Any web page
// can have a browser post to loopback, and this is what tells it apart.
bool IsLocalOrigin(std::string_view origin);

}  // namespace longhaul::server
