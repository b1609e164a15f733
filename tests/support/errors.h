#pragma once

#include <gmock/gmock.h>

#include <string>

#include "longhaul/error.h"

namespace longhaul::testing {

// EXPECT_THAT([&] { Open(path); }, Fails(ErrorCode::kBadInput, "model.safetensors", "short"));
template <typename... Parts>
auto Fails(ErrorCode code, const Parts&... parts) {
  return ::testing::Throws<Error>(
      ::testing::AllOf(::testing::Property(&Error::code, code),
                       ::testing::ResultOf([](const Error& e) { return std::string(e.what()); },
                                           ::testing::HasSubstr(parts))...));
}

}  // namespace longhaul::testing
