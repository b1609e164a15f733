// Who may use the server.
#pragma once

#include <string_view>

namespace longhaul::server {

// Whether an Authorization header has the key. The time taken doesn't show how much of it is right.
bool HasKey(std::string_view authorization, std::string_view key);

// Whether an Origin header is absent, or that of a program or a page on this machine. Any web page
// can have a browser post to loopback, and this is what tells it apart.
bool IsLocalOrigin(std::string_view origin);

// Whether a Host header is absent, an address, `own`, or a name that public DNS can't give out. A
// page whose own name has been pointed at loopback sends no Origin, but can't hide that name.
bool IsLocalHost(std::string_view host, std::string_view own);

}  // namespace longhaul::server
