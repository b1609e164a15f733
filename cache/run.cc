#include "cache/run.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <string>
#include <system_error>

namespace longhaul {
namespace {

namespace fs = std::filesystem;

struct Sizes {
  int64_t kv = 0;
  int64_t ledger = 0;
  int64_t index = 0;

  int64_t sum() const { return kv + ledger + index; }
};

Sizes SizesAfterCut(const RunName& name, const LedgerHeader& header, int64_t stripes) {
  if (stripes == 0) return {};
  const Sizes now = {FileBytes(name.kv()), FileBytes(name.ledger()), FileBytes(name.index())};
  const int64_t room = header.StripesIn(now.kv);
  stripes = std::min(stripes, room);
  // The index's pages have checksums of their own, so it is enough to keep roughly its share.
  constexpr double kSpareStripes = 32;
  const double share =
      (static_cast<double>(stripes) + kSpareStripes) / static_cast<double>(room + 1);
  return {header.KvBytes(stripes), std::min(now.ledger, Ledger::Bytes(header.lanes, stripes)),
          share < 1 ? static_cast<int64_t>(static_cast<double>(now.index) * share) : now.index};
}

}  // namespace

std::optional<RunName> RunName::Parse(const fs::path& file) {
  const std::string stem = file.stem();
  if (stem.size() != 33) return std::nullopt;
  uint64_t first = 0;
  uint64_t id = 0;
  std::from_chars(&stem[0], &stem[16], first, 16);
  std::from_chars(&stem[17], &stem[17] + 16, id, 16);
  RunName name = In(file.parent_path(), first, id);
  if (std::ranges::count(name.files(), file) == 0) return std::nullopt;
  return name;
}

RunName RunName::In(const fs::path& folder, uint64_t first, uint64_t id) {
  return {first, id, folder / fmt::format("{:016x}-{:016x}", first, id)};
}

std::optional<Run> Examine(const RunName& name) {
  Run run = {name};
  bool exists = false;
  for (const fs::path& path : name.files()) {
    std::error_code absent;
    const auto bytes = static_cast<int64_t>(fs::file_size(path, absent));
    run.bytes += absent ? 0 : bytes;
    exists = exists || !absent;
  }
  if (!exists) return std::nullopt;
  const std::optional<Ledger> ledger = Ledger::Open(name.ledger());
  if (!ledger) return run;
  run.header = ledger->header();
  run.stripes = run.header->StripesIn(FileBytes(name.kv()));
  run.used_stripes = ledger->UsedByOthers();
  run.filled = run.stripes > 0 && ledger->Has(run.stripes - 1);
  std::error_code gone;
  run.last_use = fs::last_write_time(name.ledger(), gone);
  return run;
}

int64_t BytesAfterCut(const RunName& name, const LedgerHeader& header, int64_t stripes) {
  return SizesAfterCut(name, header, stripes).sum();
}

void CutRun(const RunName& name, const LedgerHeader& header, int64_t stripes) {
  std::error_code ignored;
  const Sizes sizes = SizesAfterCut(name, header, stripes);
  if (stripes == 0) {
    for (const fs::path& path : name.files()) fs::remove(path, ignored);
    return;
  }
  const fs::file_time_type last_use = fs::last_write_time(name.ledger(), ignored);
  fs::resize_file(name.ledger(), sizes.ledger, ignored);
  fs::last_write_time(name.ledger(), last_use, ignored);
  fs::resize_file(name.kv(), sizes.kv, ignored);
  fs::resize_file(name.index(), sizes.index, ignored);
}

}  // namespace longhaul
