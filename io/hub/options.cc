#include "io/hub/options.h"

#include <fmt/core.h>
#include <strings.h>

#include <algorithm>
#include <cstdlib>
#include <initializer_list>

#include "io/strings.h"
#include "io/system.h"
#include "longhaul/error.h"

namespace longhaul {
namespace {

namespace fs = std::filesystem;

bool IsWordCharacter(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_';
}

// The hub's rule for an owner and for a name. "--" separates the two in a cache folder's name.
bool IsValidName(std::string_view name) {
  constexpr size_t kMaxLength = 96;
  return !name.empty() && name.size() <= kMaxLength && IsWordCharacter(name.front()) &&
         IsWordCharacter(name.back()) && name.find("--") == std::string_view::npos &&
         name.find("..") == std::string_view::npos &&
         std::all_of(name.begin(), name.end(),
                     [](char c) { return IsWordCharacter(c) || c == '-' || c == '.'; });
}

bool IsValidRevision(std::string_view revision) {
  return !revision.empty() && !revision.starts_with('/') && !revision.ends_with('/') &&
         !revision.ends_with('.') && revision.find("..") == std::string_view::npos &&
         std::all_of(revision.begin(), revision.end(), [](unsigned char c) { return c > ' '; });
}

// The first of the variables that is set and not empty.
std::string Variable(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (const char* value = std::getenv(name); value != nullptr && *value != '\0') return value;
  }
  return {};
}

// Replaces a leading "~", then each $NAME and ${NAME} that is set, as huggingface_hub does.
fs::path Expand(const std::string& path) {
  const std::string text = ExpandUser(path);
  std::string expanded;
  for (size_t at = 0, end = 0; at < text.size(); at = end) {
    end = at + 1;
    std::string name;
    if (const size_t close = text.find('}', at);
        text.compare(at, 2, "${") == 0 && close != text.npos) {
      name = text.substr(at + 2, close - at - 2);
      end = close + 1;
    } else if (text[at] == '$') {
      while (end < text.size() && IsWordCharacter(text[end])) name += text[end++];
    }
    const char* value = name.empty() ? nullptr : std::getenv(name.c_str());
    expanded += value != nullptr ? value : text.substr(at, end - at);
  }
  return expanded;
}

fs::path DefaultHome() {
  const fs::path chosen = Expand(Variable({"XDG_CACHE_HOME"}));
  return (chosen.is_absolute() ? chosen : UserCacheDir()) / "huggingface";
}

// Model pages offer ids with the hub's name in front.
std::string_view WithoutHost(std::string_view text) {
  for (const std::string_view host :
       {"hf.co/", "huggingface.co/", "https://hf.co/", "https://huggingface.co/"}) {
    if (text.starts_with(host)) return text.substr(host.size());
  }
  return text;
}

bool IsTrue(const std::string& value) {
  const auto words = {"1", "on", "yes", "true"};
  return std::any_of(words.begin(), words.end(),
                     [&](const char* word) { return strcasecmp(value.c_str(), word) == 0; });
}

void ReadSeconds(const char* name, std::chrono::milliseconds& timeout) {
  const std::string text = Variable({name});
  if (text.empty()) return;
  const int seconds = ParseNumber<int>(text).value_or(-1);
  if (seconds < 0) {
    throw Error(ErrorCode::kBadInput,
                fmt::format("{} is '{}', and must be a whole number of seconds", name, text));
  }
  if (seconds > 0) timeout = std::chrono::seconds(seconds);
}

}  // namespace

std::optional<HubId> HubId::Parse(std::string_view text) {
  text = WithoutHost(text);
  const size_t at = text.find('@');
  const std::string_view repo = text.substr(0, at);
  const size_t slash = repo.find('/');
  if (slash == std::string_view::npos || !IsValidName(repo.substr(0, slash)) ||
      !IsValidName(repo.substr(slash + 1))) {
    return std::nullopt;
  }
  HubId id{std::string(repo)};
  if (at != std::string_view::npos) id.revision = text.substr(at + 1);
  if (!IsValidRevision(id.revision)) return std::nullopt;
  return id;
}

HubOptions HubOptions::FromEnvironment() {
  HubOptions options;
  if (const std::string endpoint = Variable({"HF_ENDPOINT"}); !endpoint.empty()) {
    options.endpoint = endpoint.substr(0, endpoint.find_last_not_of('/') + 1);
  }
  fs::path home = Expand(Variable({"HF_HOME"}));
  if (home.empty()) home = DefaultHome();
  options.cache_dir = Expand(Variable({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}));
  if (options.cache_dir.empty()) options.cache_dir = home / "hub";
  options.offline = IsTrue(Variable({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"}));

  if (!IsTrue(Variable({"HF_HUB_DISABLE_IMPLICIT_TOKEN"}))) {
    options.token = Variable({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"});
    options.token_file = Expand(Variable({"HF_TOKEN_PATH"}));
    if (options.token_file.empty()) options.token_file = home / "token";
  }

  options.ca_dir = Variable({"SSL_CERT_DIR"});
  const fs::path bundle = Variable({"REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"});
  std::error_code ignored;
  (fs::is_directory(bundle, ignored) ? options.ca_dir : options.ca_file) = bundle;

  ReadSeconds("HF_HUB_ETAG_TIMEOUT", options.lookup_timeout);
  ReadSeconds("HF_HUB_DOWNLOAD_TIMEOUT", options.download_timeout);
  return options;
}

}  // namespace longhaul
