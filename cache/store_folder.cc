#include "cache/store_folder.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <random>
#include <set>
#include <system_error>
#include <tuple>

#include "longhaul/error.h"

namespace longhaul {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kFormatWords = "longhaul store ";
constexpr std::string_view kFormat = "longhaul store 1\n";

std::string FormatOf(const fs::path& dir) {
  try {
    return ReadFile(dir / "format", 4096);
  } catch (const Error&) {
    return "";
  }
}

// "0123456789abcdef-0123456789abcdef"
std::optional<RunName> ParseName(const fs::path& path) {
  const std::string stem = path.stem();
  RunName name = {.stem = path.parent_path() / stem};
  if (stem.size() != 33) return std::nullopt;
  std::from_chars(&stem[0], &stem[16], name.first, 16);
  std::from_chars(&stem[17], &stem[17] + 16, name.id, 16);
  if (stem != fmt::format("{:016x}-{:016x}", name.first, name.id)) return std::nullopt;
  if (std::ranges::count(name.files(), path) == 0) return std::nullopt;
  return name;
}

struct Sizes {
  int64_t kv = 0;
  int64_t ledger = 0;
  int64_t index = 0;

  int64_t sum() const { return kv + ledger + index; }
};

Sizes SizesAfterCut(const RunName& name, const LedgerHeader& header, int64_t stripes) {
  if (stripes == 0) return {};
  const Sizes now = {FileBytes(name.kv()), FileBytes(name.ledger()), FileBytes(name.index())};
  const int64_t room = now.kv / header.record_bytes;
  stripes = std::min(stripes, room);
  // The index's pages have checksums of their own, so it is enough to keep roughly its share.
  constexpr double kSpareStripes = 32;
  const double share =
      (static_cast<double>(stripes) + kSpareStripes) / static_cast<double>(room + 1);
  return {stripes * header.record_bytes, std::min(now.ledger, Ledger::Bytes(header.lanes, stripes)),
          share < 1 ? static_cast<int64_t>(static_cast<double>(now.index) * share) : now.index};
}

}  // namespace

void StoreFolder::CheckVersion() const {
  const std::string format = FormatOf(dir_);
  if (format == kFormat || !format.starts_with(kFormatWords) || !format.ends_with('\n')) return;
  const std::string version =
      format.substr(kFormatWords.size(), format.size() - kFormatWords.size() - 1);
  if (version.empty() || version.find_first_not_of("0123456789") != std::string::npos) return;
  throw Error(
      ErrorCode::kBadInput,
      fmt::format("{} is a store of format version {}, and this Longhaul knows only version "
                  "1\n  use the Longhaul that wrote it, or point cache.dir at another folder",
                  dir_.string(), version));
}

File StoreFolder::Lock() const {
  CheckVersion();
  CreatePrivateDirectories(kv_dir());
  File lock = File::OpenToUpdate(dir_ / "lock");
  lock.Lock();
  CheckVersion();
  if (FormatOf(dir_) != kFormat) WriteFileAtomically(dir_ / "format", kFormat, File::kPrivateMode);
  return lock;
}

int64_t StoreFolder::Bytes() const {
  int64_t bytes = FileBytes(dir_ / "format");
  for (const char* folder : {"kv", "contexts", "heads"}) bytes += FolderBytes(dir_ / folder);
  return bytes;
}

std::vector<RunName> StoreFolder::Names() const {
  std::vector<RunName> names;
  std::set<fs::path> seen;
  std::error_code error;
  for (fs::directory_iterator it(kv_dir(), error), end; !error && it != end; it.increment(error)) {
    const std::optional<RunName> name = ParseName(it->path());
    if (name && seen.insert(name->stem).second) names.push_back(*name);
  }
  return names;
}

RunName StoreFolder::NewName(uint64_t first) const {
  std::random_device random;
  const uint64_t id = uint64_t{random()} << 32 | random() | 1;  // 0 stands for no parent.
  return {first, id, kv_dir() / fmt::format("{:016x}-{:016x}", first, id)};
}

std::vector<Run> StoreFolder::Runs() const {
  std::vector<Run> runs;
  for (const RunName& name : Names()) {
    Run& run = runs.emplace_back(Run{name});
    for (const fs::path& path : name.files()) run.bytes += FileBytes(path);
    const std::optional<Ledger> ledger = Ledger::Open(name.ledger());
    if (!ledger) continue;
    run.header = ledger->header();
    run.stripes = FileBytes(name.kv()) / run.header->record_bytes;
    run.used_stripes = ledger->UsedByOthers();
    std::error_code gone;
    run.last_use = fs::last_write_time(name.ledger(), gone);
  }
  std::sort(runs.begin(), runs.end(), [](const Run& a, const Run& b) {
    return std::tie(a.last_use, a.name.id) < std::tie(b.last_use, b.name.id);
  });
  return runs;
}

void StoreFolder::Tidy() const {
  for (const Run& run : Runs()) {
    if (run.used_stripes == Ledger::kUnbounded) continue;
    const std::optional<Ledger> ledger = Ledger::Open(run.name.ledger());
    if (ledger && run.stripes > 0 && ledger->Has(run.stripes - 1)) continue;
    const int64_t sound = ledger ? std::min(ledger->Count(), run.stripes) : 0;
    CutRun(run.name, run.header.value_or(LedgerHeader()), std::max(sound, run.used_stripes));
  }
}

StoreFolder::Cuts StoreFolder::PlanCuts(int64_t bytes, const Pins& pins,
                                        const std::function<bool(const Run&)>& may_cut) const {
  Cuts cuts = {.bytes_left = Bytes()};
  if (cuts.bytes_left <= bytes) return cuts;
  std::vector<Run> runs = Runs();
  std::erase_if(runs, [](const Run& run) { return !run.header; });
  std::map<uint64_t, std::multiset<int64_t>> needs;  // By id: where its pin and its children start.
  for (const auto& [id, end] : pins) needs[id].insert(end);
  for (const Run& run : runs) needs[run.header->parent].insert(run.header->first_stripe);

  for (size_t i = 0; i < runs.size() && cuts.bytes_left > bytes; ++i) {
    Run& run = runs[i];
    const LedgerHeader& header = *run.header;
    const std::multiset<int64_t>& ends = needs[run.name.id];
    const int64_t stay =
        std::max(run.used_stripes, ends.empty() ? 0 : *ends.rbegin() - header.first_stripe);
    if (stay >= run.stripes || (may_cut && !may_cut(run))) continue;
    const int64_t left = SizesAfterCut(run.name, header, stay).sum();
    cuts.runs.emplace_back(run, stay);
    cuts.bytes_left -= run.bytes - left;
    run.stripes = stay;
    run.bytes = left;
    if (stay > 0 || header.parent == 0) continue;
    // Its parent may be older, and may now go too.
    std::multiset<int64_t>& siblings = needs[header.parent];
    siblings.erase(siblings.find(header.first_stripe));
    i = static_cast<size_t>(-1);
  }
  return cuts;
}

void StoreFolder::Apply(const Cuts& cuts) {
  for (const auto& [run, stripes] : cuts.runs) {
    CutRun(run.name, *run.header, stripes);
    // It tells of the text that goes. What stays is indexed again when it is next asked about.
    std::error_code ignored;
    fs::remove(run.name.search(), ignored);
  }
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
