#include "engine/documents/secrets.h"

#include <fnmatch.h>

#include <algorithm>
#include <array>

namespace longhaul {
namespace {

// Source files such as secrets.py only handle them, and are read.
constexpr std::array kNames = {"id_rsa",
                               "id_dsa",
                               "id_ecdsa",
                               "id_ed25519",
                               "id_*_sk",
                               "*.pem",
                               "*.key",
                               "*.ppk",
                               "*.env",
                               "*.env.local",
                               "*.env.prod*",
                               "*.tfstate",
                               "*.tfstate.backup",
                               "*.tfvars",
                               "kubeconfig",
                               "*.kubeconfig",
                               "htpasswd",
                               "netrc",
                               "_netrc",
                               "credentials",
                               "*credentials.json",
                               "*credentials.csv",
                               "credentials.y*ml",
                               "credentials.toml",
                               "client_secret*.json",
                               "service[-_]account*.json",
                               "secrets.json",
                               "secrets.y*ml",
                               "secrets.toml"};

// The armour of PEM, OpenSSH or OpenPGP with a key after it, also inside a JSON string. Code that
// only looks for such a line has no key there.
bool HasPrivateKey(std::string_view head) {
  constexpr std::string_view kBase64 =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  constexpr size_t kLineBytes = 60;
  constexpr size_t kMostHeaderBytes = 200;
  for (const std::string_view mark : {"PRIVATE KEY-----", "PRIVATE KEY BLOCK-----"}) {
    const size_t at = head.find(mark);
    if (at == std::string_view::npos) continue;
    size_t run = 0;
    for (const char byte : head.substr(at, kMostHeaderBytes + kLineBytes)) {
      run = kBase64.find(byte) == std::string_view::npos ? 0 : run + 1;
      if (run == kLineBytes) return true;
    }
  }
  return false;
}

}  // namespace

bool HoldsSecrets(const std::string& file_name, std::string_view head) {
  const auto matches = [&](const char* pattern) {
    return fnmatch(pattern, file_name.c_str(), FNM_CASEFOLD) == 0;
  };
  return std::ranges::any_of(kNames, matches) || HasPrivateKey(head);
}

}  // namespace longhaul
