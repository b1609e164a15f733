// The cache with no model: a block's bytes are a function of its stripe's name and its lane.
#pragma once

#include <cstring>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "cache/block_table.h"
#include "cache/wave.h"
#include "tests/support/faulty_device.h"
#include "tests/support/faulty_file.h"

namespace longhaul::testing {

inline constexpr Geometry kGeometry = {.lanes = 3, .block_tokens = 16, .block_bytes = 1024};
inline constexpr Retention kRetention = {.sink_stripes = 1, .window_stripes = 2};
inline constexpr int64_t kReserve = 5 * kGeometry.lanes;

// A text has one letter a stripe.
inline std::vector<uint64_t> NamesOf(std::string_view text) {
  std::vector<int32_t> tokens;
  for (const char letter : text) tokens.insert(tokens.end(), kGeometry.block_tokens, letter);
  return NameStripes(tokens, kGeometry.block_tokens, 1);
}

inline std::string Contents(uint64_t name, int64_t lane) {
  std::string bytes = std::to_string(name) + "/" + std::to_string(lane);
  bytes.resize(kGeometry.block_bytes, static_cast<char>(name));
  return bytes;
}

// What one process has.
struct CacheRig {
  explicit CacheRig(const std::filesystem::path& dir, int64_t cache_blocks = 4)
      : disk(
            kGeometry, dir,
            [this](const std::filesystem::path& path) {
              return std::make_unique<FaultyFile>(
                  OpenAsyncFile(path, IoMethod::kAuto, [](auto&) {}), faults);
            },
            [this] { return pins; }) {
    faults->shuffle_seed = 1;
    disk.SetCapacity(1 << 30, 1 << 30);
    SetCapacity(cache_blocks);
  }

  void SetCapacity(int64_t blocks) { cache.SetLimits(kReserve + blocks, blocks, true); }

  // Writes the stripes of `text` that the sequence lacks.
  static void Write(BlockTable& table, std::string_view text) {
    const std::vector<uint64_t> names = NamesOf(text);
    for (int64_t stripe = table.sealed_stripes(); stripe < std::ssize(text); ++stripe) {
      table.Prepare(kGeometry.block_tokens);
      for (int64_t lane = 0; lane < kGeometry.lanes; ++lane) {
        std::memcpy(table.Data(stripe, lane), Contents(names[stripe], lane).data(),
                    kGeometry.block_bytes);
      }
      table.Settle(table.tokens() + kGeometry.block_tokens);
      if (StripeFile* file = table.segment().file(); file != nullptr && file->saved() != nullptr) {
        table.segment().WriteBehind();
      }
    }
    table.Park();
  }

  // With what the store has of it, and room for the rest.
  BlockTable Open(std::string_view text) {
    BlockTable table(cache, kRetention);
    const std::vector<uint64_t> names = NamesOf(text);
    for (auto& file : disk.Open({names, {"model", std::string(text)}}))
      table.Adopt(std::move(file));
    return table;
  }

  BlockTable Save(std::string_view text) {
    BlockTable table = Open(text);
    Write(table, text);
    table.segment().Flush();
    return table;
  }

  int64_t SavedStripes(std::string_view text) const { return disk.SavedStripes(NamesOf(text)); }

  std::string Read(const BlockTable& table, int64_t stripe, int64_t lane) {
    Wave wave(cache);
    wave.Add(table.Block(stripe, lane));
    wave.Start();
    wave.Wait();
    return {reinterpret_cast<const char*>(table.Data(stripe, lane)), kGeometry.block_bytes};
  }

  // Whether every block that the sequence has is that of `text`.
  bool Holds(const BlockTable& table, std::string_view text) {
    const std::vector<uint64_t> names = NamesOf(text);
    for (int64_t block = 0; block < table.sealed_stripes() * kGeometry.lanes; ++block) {
      const int64_t stripe = block / kGeometry.lanes;
      const int64_t lane = block % kGeometry.lanes;
      if (Read(table, stripe, lane) != Contents(names.at(stripe), lane)) return false;
    }
    return true;
  }

  FaultyDevice device;
  std::shared_ptr<FileFaults> faults = std::make_shared<FileFaults>();
  std::vector<std::string> notices;
  Pins pins;
  DiskStore disk;
  BlockCache cache{device, kGeometry, disk,
                   [this](const std::string& text) { notices.push_back(text); }};
};

}  // namespace longhaul::testing
