#include "cache/inventory.h"

#include <system_error>

#include "io/checksum.h"

namespace longhaul {
namespace {

namespace fs = std::filesystem;

constexpr std::array kOtherFolders = {"contexts", "heads", "weights"};

}  // namespace

uint64_t Inventory::SourceTag(const Label& label) {
  return TextChecksum(label.model + '\n' + label.source);
}

Inventory::Inventory(const fs::path& dir)
    : dir_(dir),
      watch_({dir / "kv", dir / kOtherFolders[0], dir / kOtherFolders[1], dir / kOtherFolders[2]}) {
}

void Inventory::CatchUp() {
  const bool was_current = std::exchange(current_, false);
  const std::optional<std::set<fs::path>> changes = watch_.TakeChanges();
  bool others_changed = !changes || !was_current;
  if (others_changed) {
    Walk();
  } else {
    fs::path last;
    for (const fs::path& path : *changes) {
      const std::optional<RunName> name =
          path.parent_path() == dir_ / "kv" ? RunName::Parse(path) : std::nullopt;
      others_changed = others_changed || !name;
      if (name && std::exchange(last, name->stem) != name->stem) Update(*name);
    }
  }
  if (others_changed) {
    other_bytes_ = 0;
    for (const char* folder : kOtherFolders) other_bytes_ += FolderBytes(dir_ / folder);
  }
  current_ = true;
}

void Inventory::Walk() {
  std::set<Key> found;
  std::error_code error;
  for (fs::directory_iterator it(dir_ / "kv", error), end; !error && it != end;
       it.increment(error)) {
    const std::optional<RunName> name = RunName::Parse(it->path());
    if (name && found.emplace(name->id, name->first).second) Update(*name);
  }
  for (auto at = runs.begin(); at != runs.end();) {
    if (const Key key = at++->first; !found.contains(key)) Forget(key);
  }
}

void Inventory::Update(const RunName& name) {
  const Key key = {name.id, name.first};
  const std::optional<Run> run = Examine(name);
  Forget(key);
  if (!run) return;
  Entry& entry = runs[key] = {.bytes = run->bytes};
  run_bytes_ += entry.bytes;
  by_first.emplace(name.first, name.id);
  if (!run->filled) unfilled.insert(key);
  if (!run->header) return;
  const LedgerHeader& header = *run->header;
  ++branches[{header.parent, header.first_stripe}];
  entry = {run->bytes,
           true,
           header.parent,
           header.first_stripe,
           run->stripes,
           run->last_use,
           {OpeningTag(header.label), SourceTag(header.label)}};
  by_use.emplace(entry.last_use, key);
  for (const uint64_t tag : entry.tags) by_tag.emplace(tag, entry.last_use, key);
}

void Inventory::Forget(Key key) {
  const auto node = runs.extract(key);
  if (node.empty()) return;
  const Entry& entry = node.mapped();
  run_bytes_ -= entry.bytes;
  by_first.erase({key.second, key.first});
  unfilled.erase(key);
  if (!entry.sound) return;
  by_use.erase({entry.last_use, key});
  for (const uint64_t tag : entry.tags) by_tag.erase({tag, entry.last_use, key});
  const auto branch = branches.find({entry.parent, entry.first_stripe});
  if (--branch->second == 0) branches.erase(branch);
}

}  // namespace longhaul
