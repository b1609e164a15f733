// Raw prompts. Those of one batch share the stripes of a common beginning.
#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "engine/decode/batch.h"
#include "engine/decode/read_job.h"
#include "engine/decode/shelf.h"

namespace longhaul {

// The first stage of a raw prompt. Throws kBadInput.
std::unique_ptr<Job> MakePromptJob(Runtime& runtime, Shelf& shelf, Completion& completion,
                                   std::shared_ptr<const std::vector<int32_t>> tokens,
                                   DiskUse disk);

// Outlives its jobs.
class Prompts final : public JobSource {
 public:
  explicit Prompts(Runtime& runtime) : runtime_(runtime), shelf_(runtime.setup().rules, 1) {}

  bool starts_text() const override { return false; }
  std::unique_ptr<Job> MakeJob(std::string_view text, Completion& completion) override;
  void Mend() override {
    shelf_.Clear();
    mends_ = true;
  }
  Shelf* shelf() override { return &shelf_; }

 private:
  Runtime& runtime_;
  Shelf shelf_;
  bool mends_ = false;
};

Answer Generate(Runtime& runtime, std::string_view prompt, const TextCallback& on_text,
                const Options& options);

}  // namespace longhaul
