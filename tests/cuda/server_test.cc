#include <gmock/gmock.h>

#include "tests/engine/server/served.h"
#include "tests/gpusim/control.h"
#include "tests/support/errors.h"

namespace longhaul::testing {
namespace {

using CudaServer = Served;

TEST_F(CudaServer, EndsWithAnErrorOnceTheGpuHasFailedForGood) {
  if (gpusim::FindControl() == nullptr) GTEST_SKIP() << "this needs the stand-in";
  config.attention.exact_tokens = AttentionSettings::kAll;
  const json request = {{"prompt", "a"}, {"max_tokens", 1}};
  ASSERT_EQ(Post("/v1/completions", request).status, 200);
  gpusim::FindControl()->has_failed = true;
  EXPECT_EQ(Post("/v1/completions", request).status, 500);
  const std::shared_future<void> end = TakeEnd();
  EXPECT_THAT([&] { end.get(); }, Fails(ErrorCode::kDevice));
  gpusim::FindControl()->has_failed = false;
}

}  // namespace
}  // namespace longhaul::testing
