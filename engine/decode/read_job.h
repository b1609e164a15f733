#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>

#include "engine/decode/job.h"
#include "engine/decode/reader.h"
#include "engine/decode/shelf.h"

namespace longhaul {

// What a request does with the saved KV.
struct DiskUse {
  bool stores = true;  // Else it only uses what is there.
  bool mends = false;  // It checks that whole, after Damage.
};

// A request's first stage: reads the start of its prompt as document, less what the shelf or the
// disk has of it.
class ReadJob final : public Job {
 public:
  struct Order {
    std::span<const int32_t> document;  // Its whole stripes are read. It outlives the job.
    int64_t prompt_tokens = 0;          // The most that later stages may make of it.
    std::span<const int32_t> scored;    // The whole prompt, if it may be scored.
    Label label;
    DiskUse disk;
    std::shared_ptr<const void> companion;  // As for Shelf::Keep.
    std::function<std::unique_ptr<Job>(std::shared_ptr<const Reading>)> next;
  };

  ReadJob(Runtime& runtime, Shelf& shelf, Completion& completion, Order order);

  Claim claim() const override;
  bool Ready() override;
  void GoAlone() override { source_ = {}; }
  void Start(const Plan& plan) override;
  Span Pending() override;
  void Apply(const Span& span, int64_t first_row) override;
  std::unique_ptr<Job> Finish() override;
  void Abandon() override;

 private:
  bool Awaits() const;

  Runtime& runtime_;
  Shelf& shelf_;
  Order order_;
  std::span<const int32_t> document_;
  bool uses_disk_;
  bool saves_;
  Claim claim_;  // But for what it shares.
  Shelf::Match source_;
  // Once it has started, either the source, if that has all of the document, or its own reading.
  std::shared_ptr<const Reading> result_;
  std::shared_ptr<Reading> own_;
  std::optional<Reader> reader_;
};

}  // namespace longhaul
