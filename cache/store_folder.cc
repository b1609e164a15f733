#include "cache/store_folder.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <limits>
#include <map>
#include <mutex>
#include <random>
#include <set>
#include <system_error>
#include <tuple>

#include "cache/inventory.h"
#include "longhaul/error.h"

namespace longhaul {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kFormatWords = "longhaul store ";
constexpr std::string_view kFormat = "longhaul store 2\n";
constexpr std::string_view kFirstFormat = "longhaul store 1\n";

std::string FormatOf(const fs::path& dir) {
  try {
    return ReadFile(dir / "format", 4096);
  } catch (const Error&) {
    return "";
  }
}

// Chooses cuts, as if it had made those before.
class CutPlanner {
 public:
  CutPlanner(const Inventory& inventory, const Pins& pins,
             const std::function<bool(const Run&)>& may_cut)
      : inventory_(inventory), pins_(pins), may_cut_(may_cut) {}

  void Plan(int64_t bytes, StoreFolder::Cuts& cuts) {
    for (const auto& turn : inventory_.by_use) {
      // A run that goes may free its parent, which has had its turn if it is older.
      for (auto at = inventory_.runs.find(turn.second); at != inventory_.runs.end();) {
        if (cuts.bytes_left <= bytes) return;
        const auto& [key, entry] = *at;
        if (!entry.sound || std::pair(entry.last_use, key) > turn || !Cut(key, entry, cuts)) break;
        at = inventory_.runs.lower_bound({entry.parent, 0});
        if (at != inventory_.runs.end() && at->first.first != entry.parent) break;
      }
    }
  }

 private:
  // The stripe of the text before which its pin and its children need it.
  int64_t NeededUntil(uint64_t id) const {
    const auto pin = pins_.find(id);
    const int64_t pinned = pin == pins_.end() ? 0 : pin->second;
    const auto& branches = inventory_.branches;
    for (auto at = std::make_reverse_iterator(branches.upper_bound({id, Ledger::kUnbounded}));
         at != branches.rend() && at->first.first == id; ++at) {
      const auto gone = branches_gone_.find(at->first);
      if (gone == branches_gone_.end() || gone->second < at->second) {
        return std::max(pinned, at->first.second);
      }
    }
    return pinned;
  }

  // True if all of it goes.
  bool Cut(Inventory::Key key, const Inventory::Entry& entry, StoreFolder::Cuts& cuts) {
    const int64_t needed = NeededUntil(key.first) - entry.first_stripe;
    if (needed >= entry.stripes) return false;
    const auto earlier = cut_.find(key);
    std::optional<Run> run =
        earlier != cut_.end() ? earlier->second : Examine(inventory_.NameOf(key));
    if (!run || !run->header) return false;
    const int64_t stay = std::max(run->used_stripes, needed);
    if (stay >= run->stripes || (may_cut_ && !may_cut_(*run))) return false;
    cuts.runs.emplace_back(*run, stay);
    const int64_t left = BytesAfterCut(run->name, *run->header, stay);
    cuts.bytes_left -= std::exchange(run->bytes, left) - left;
    run->stripes = stay;
    cut_.insert_or_assign(key, std::move(*run));
    if (stay == 0) ++branches_gone_[{entry.parent, entry.first_stripe}];
    return stay == 0;
  }

  const Inventory& inventory_;
  const Pins& pins_;
  const std::function<bool(const Run&)>& may_cut_;
  std::map<Inventory::Key, Run> cut_;  // As each will be.
  std::map<std::pair<uint64_t, int64_t>, int64_t> branches_gone_;
};

}  // namespace

struct StoreFolder::Known {
  explicit Known(const fs::path& dir) : inventory(dir) {}

  std::mutex mutex;
  Inventory inventory;
  std::atomic<int64_t> runs = 0;
};

// The inventory, up to date, for one thread.
class StoreFolder::Look {
 public:
  explicit Look(Known& known) : lock_(known.mutex), inventory_(known.inventory) {
    known.inventory.CatchUp();
    known.runs = std::ssize(inventory_.runs);
  }

  const Inventory& operator*() const { return inventory_; }
  const Inventory* operator->() const { return &inventory_; }

 private:
  std::lock_guard<std::mutex> lock_;
  const Inventory& inventory_;
};

StoreFolder::StoreFolder(fs::path dir)
    : dir_(std::move(dir)), known_(std::make_unique<Known>(dir_)) {}

StoreFolder::~StoreFolder() = default;

void StoreFolder::CheckVersion() const {
  const std::string format = FormatOf(dir_);
  if (format == kFormat || format == kFirstFormat || !format.starts_with(kFormatWords) ||
      !format.ends_with('\n'))
    return;
  const std::string version =
      format.substr(kFormatWords.size(), format.size() - kFormatWords.size() - 1);
  if (version.empty() || version.find_first_not_of("0123456789") != std::string::npos) return;
  throw Error(
      ErrorCode::kBadInput,
      fmt::format("{} is a store of format version {}, and this Longhaul knows only versions "
                  "1 and 2\n  use the Longhaul that wrote it, or point cache.dir at another folder",
                  dir_.string(), version));
}

File StoreFolder::Lock() const {
  CheckVersion();
  CreatePrivateDirectories(kv_dir());
  File lock = File::OpenAsAllowed(dir_ / "lock");
  lock.Lock();
  CheckVersion();
  if (FormatOf(dir_) != kFirstFormat) Upgrade();
  return lock;
}

void StoreFolder::Upgrade() const {
  if (FormatOf(dir_) != kFormat) WriteFileAtomically(dir_ / "format", kFormat, File::kPrivateMode);
}

void StoreFolder::RequireWritable() const {
  if (faccessat(AT_FDCWD, kv_dir().c_str(), W_OK, AT_EACCESS) == 0 || errno == ENOENT) return;
  throw FileError(errno, "write to", dir_);
}

int64_t StoreFolder::Bytes() const { return FileBytes(dir_ / "format") + Look(*known_)->bytes(); }

int64_t StoreFolder::MemoryBytes() const { return known_->runs * Inventory::kBytesPerRun; }

RunName StoreFolder::NewName(uint64_t first) const {
  std::random_device random;
  const uint64_t id = uint64_t{random()} << 32 | random() | 1;  // 0 stands for no parent.
  return RunName::In(kv_dir(), first, id);
}

std::vector<Run> StoreFolder::Runs() const {
  const Look look(*known_);
  std::vector<Run> runs;
  for (const auto& [key, entry] : look->runs) {
    if (std::optional<Run> run = Examine(look->NameOf(key))) runs.push_back(std::move(*run));
  }
  std::sort(runs.begin(), runs.end(), [](const Run& a, const Run& b) {
    return std::tie(a.last_use, a.name.id) < std::tie(b.last_use, b.name.id);
  });
  return runs;
}

std::vector<std::pair<int64_t, RunName>> StoreFolder::RunsStartingIn(
    std::span<const uint64_t> names) const {
  const Look look(*known_);
  std::vector<std::pair<int64_t, RunName>> runs;
  for (int64_t place = 0; place < std::ssize(names); ++place) {
    for (auto at = look->by_first.lower_bound({names[place], 0});
         at != look->by_first.end() && at->first == names[place]; ++at) {
      runs.emplace_back(place, look->NameOf({at->second, at->first}));
    }
  }
  return runs;
}

std::optional<Run> StoreFolder::Latest(uint64_t tag) const {
  const Look look(*known_);
  auto at = look->by_tag.upper_bound({tag, Inventory::Time::max(), {}});
  if (at == look->by_tag.begin() || std::get<0>(*--at) != tag) return std::nullopt;
  return Examine(look->NameOf(std::get<2>(*at)));
}

std::optional<Run> StoreFolder::LatestWithOpening(const Label& label) const {
  return Latest(Inventory::OpeningTag(label));
}

std::optional<Run> StoreFolder::LatestWithSource(const Label& label) const {
  return Latest(Inventory::SourceTag(label));
}

bool StoreFolder::Has(const Pins& pins) const {
  const Look look(*known_);
  return std::ranges::all_of(pins, [&](const auto& pin) {
    const auto at = look->runs.lower_bound({pin.first, 0});
    return at != look->runs.end() && at->first.first == pin.first &&
           pin.second <= at->second.first_stripe + at->second.stripes;
  });
}

void StoreFolder::Tidy() const {
  const Look look(*known_);
  for (const Inventory::Key& key : look->unfilled) {
    const std::optional<Run> run = Examine(look->NameOf(key));
    if (!run || run->filled || run->used_stripes == Ledger::kUnbounded) continue;
    const std::optional<Ledger> ledger = Ledger::Open(run->name.ledger());
    const int64_t sound = ledger ? std::min(ledger->Count(), run->stripes) : 0;
    CutRun(run->name, run->header.value_or(LedgerHeader()), std::max(sound, run->used_stripes));
  }
}

StoreFolder::Cuts StoreFolder::PlanCuts(int64_t bytes, const Pins& pins,
                                        const std::function<bool(const Run&)>& may_cut) const {
  const Look look(*known_);
  Cuts cuts = {.bytes_left = FileBytes(dir_ / "format") + look->bytes()};
  CutPlanner(*look, pins, may_cut).Plan(bytes, cuts);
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

}  // namespace longhaul
