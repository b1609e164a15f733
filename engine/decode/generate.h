// Raw prompts. Those of one batch share the stripes of a common beginning.
#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "engine/decode/batch.h"
#include "engine/decode/reader.h"

namespace longhaul {

// Outlives its jobs.
class Prompts final : public JobSource {
 public:
  explicit Prompts(Runtime& runtime) : runtime_(runtime) {}

  bool starts_text() const override { return false; }
  std::unique_ptr<Job> MakeJob(std::string_view text, Completion& completion) override;
  void Mend() override {
    latest_ = nullptr;
    mends_ = true;
  }

 private:
  class ReadJob;

  Runtime& runtime_;
  // Each lasts as long as its request. The latest stays for the next prompt, unless it is in the
  // way.
  std::vector<std::weak_ptr<const Reading>> readings_;
  std::shared_ptr<const Reading> latest_;
  bool mends_ = false;
};

Answer Generate(Runtime& runtime, std::string_view prompt, const TextCallback& on_text,
                const Options& options);

}  // namespace longhaul
