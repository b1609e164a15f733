#pragma once

#include <chrono>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace longhaul {

struct HubId {
  std::string repo;  // "owner/name"
  std::string revision = "main";

  // Nullopt unless `text` is "owner/name" or "owner/name@revision", perhaps after "hf.co/". What it
  // returns is safe in a path.
  static std::optional<HubId> Parse(std::string_view text);
};

struct HubOptions {
  std::string endpoint = "https://huggingface.co";
  std::filesystem::path cache_dir;
  bool offline = false;

  std::string token;
  std::filesystem::path token_file;  // Read when `token` is empty and the network is needed.
  std::filesystem::path ca_file;     // Empty: the system's certificates.
  std::filesystem::path ca_dir;

  // Each limits a silence of the server, not the length of a transfer.
  std::chrono::milliseconds lookup_timeout = std::chrono::seconds(20);
  std::chrono::milliseconds download_timeout = std::chrono::seconds(20);
  // For a single look at whether a cached model has one more file.
  std::chrono::milliseconds glance_timeout = std::chrono::seconds(3);

  int attempts = 5;  // In a row, without progress. The wait between them doubles.
  std::chrono::milliseconds first_retry_delay = std::chrono::milliseconds(500);

  // From the variables that huggingface_hub reads; docs/downloads.md lists them.
  static HubOptions FromEnvironment();
};

}  // namespace longhaul
