#pragma once

#include "tests/engine/rig.h"
#include "tests/gpusim/control.h"

namespace longhaul::testing {

// For what only the stand-in can be made to do. A test may change it, and must leak nothing.
class OnStandIn : public Rig {
 protected:
  // What a back end takes for its arguments, before a plan looks at what is free.
  static constexpr int64_t kBackendBytes = 1 << 20;

  void SetUp() override {
    if (sim_ == nullptr) GTEST_SKIP() << "this is a real GPU";
    usual_ = *sim_;
  }

  void TearDown() override {
    if (sim_ == nullptr) return;
    EXPECT_EQ(sim_->live_bytes + sim_->pinned_bytes, 0) << "leaked";
    *sim_ = usual_;
  }

  gpusim::Control* sim_ = gpusim::FindControl();
  gpusim::Control usual_ = {};
};

}  // namespace longhaul::testing
