#include "io/hub/digest.h"

#include <fmt/format.h>
#include <openssl/evp.h>

#include <algorithm>
#include <array>
#include <memory>
#include <vector>

namespace longhaul {

bool IsDigest(std::string_view text, DigestKind kind) {
  return text.size() == (kind == DigestKind::kSha256 ? 64 : 40) &&
         text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

std::string DigestFile(const File& file, DigestKind kind, const std::function<void()>& tick) {
  const auto check = [&](bool succeeded) {
    if (succeeded) return;
    throw Error(ErrorCode::kIo, fmt::format("OpenSSL cannot hash {}", file.path().string()));
  };
  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> context(EVP_MD_CTX_new(),
                                                                        &EVP_MD_CTX_free);
  const EVP_MD* method = kind == DigestKind::kSha256 ? EVP_sha256() : EVP_sha1();
  check(context && EVP_DigestInit_ex(context.get(), method, nullptr) == 1);

  const int64_t size = file.Size();
  if (kind == DigestKind::kGitSha1) {
    const std::string header = fmt::format("blob {}{}", size, '\0');
    check(EVP_DigestUpdate(context.get(), header.data(), header.size()) == 1);
  }
  std::vector<std::byte> buffer(1 << 20);
  for (int64_t offset = 0; offset < size; offset += std::ssize(buffer)) {
    buffer.resize(std::min<int64_t>(std::ssize(buffer), size - offset));
    file.ReadAt(offset, buffer);
    check(EVP_DigestUpdate(context.get(), buffer.data(), buffer.size()) == 1);
    tick();
  }
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  unsigned length = 0;
  check(EVP_DigestFinal_ex(context.get(), digest.data(), &length) == 1);
  return fmt::format("{:02x}", fmt::join(digest.begin(), digest.begin() + length, ""));
}

}  // namespace longhaul
