// Just enough of an HTTP client for servers that a benchmark has started.
#pragma once

#include <string>

#include "io/file.h"

namespace longhaul::bench {

int FreePort();

// `start` is the method and the path. Gives the whole reply, with its head.
std::string Exchange(int port, const std::string& start, const std::string& body);

// The same, but it gives the socket, with the reply unread.
File Send(int port, const std::string& start, const std::string& body);

}  // namespace longhaul::bench
