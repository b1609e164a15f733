#include "bench/results/journal.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <span>
#include <utility>

#include "engine/documents/text_file.h"
#include "io/checksum.h"
#include "io/json.h"

namespace longhaul::bench {
namespace {

constexpr std::string_view kLineStart = R"({"kind":")";

std::string ToLine(const Row& row) {
  nlohmann::ordered_json object;
  for (const auto& [name, value] : row) {
    if (const auto* text = std::get_if<std::string>(&value)) {
      object[name] = *text;
    } else if (const double x = std::get<double>(value); x == std::trunc(x) && std::abs(x) < 1e15) {
      object[name] = static_cast<int64_t>(x);
    } else {
      object[name] = x;
    }
  }
  return object.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) + "\n";
}

Row FromLine(std::string_view line, const std::string& name) {
  const nlohmann::ordered_json object = ParseJson(line, name);
  if (!object.is_object() || !object.contains("kind") || !object.contains("run")) {
    throw Error(ErrorCode::kBadInput, fmt::format("{} is no result of longhaul-bench", name));
  }
  Row row;
  for (const auto& [key, value] : object.items()) {
    if (value.is_number()) row.emplace_back(key, value.get<double>());
    if (value.is_string()) row.emplace_back(key, value.get<std::string>());
  }
  return row;
}

// Takes a torn last line off `text`.
std::vector<Row> Parse(std::string_view& text, const std::filesystem::path& path) {
  std::vector<Row> rows;
  for (size_t begin = 0, number = 1; begin < text.size(); ++number) {
    const size_t end = std::min(text.find('\n', begin), text.size());
    const std::string_view line = text.substr(begin, end - begin);
    const bool ours = line.starts_with(kLineStart) || kLineStart.starts_with(line);
    if (end == text.size() && ours && !nlohmann::json::accept(line)) {
      text = text.substr(0, begin);
    } else if (line.find_first_not_of(kBlank) != line.npos) {
      rows.push_back(FromLine(line, fmt::format("line {} of {}", number, path.string())));
    }
    begin = end + 1;
  }
  return rows;
}

}  // namespace

std::string KeyOf(std::string_view bytes) { return fmt::format("{:016x}", TextChecksum(bytes)); }

std::vector<Row> ReadResults(const std::filesystem::path& path) {
  const std::string contents = ReadFile(path, kMostTextBytes);
  std::string_view text = contents;
  return Parse(text, path);
}

Journal::Journal(const std::filesystem::path& path, Row run) : id_(KeyOf(ToLine(run))) {
  run.insert(run.begin(), {{"kind", "run"}, {"run", id_}});
  unwritten_run_ = std::move(run);
  if (path.empty()) return;
  file_ = File::OpenToUpdate(path, File::kSharedMode);
  if (!file_->TryLock()) {
    throw Error(ErrorCode::kBadInput,
                fmt::format("another benchmark is writing {}", path.string()));
  }
  const std::string contents = ReadFile(path, kMostTextBytes);
  std::string_view text = contents;
  for (Row& row : Parse(text, path)) {
    if (TextOf(row, "run") != id_) continue;
    if (TextOf(row, "kind") == "run") unwritten_run_.reset();
    const std::string key = TextOf(row, "key");
    rows_[key] = std::move(row);
  }
  file_->Truncate(std::ssize(text));
  if (!text.empty() && !text.ends_with('\n')) {
    file_->WriteAt(std::ssize(text), std::as_bytes(std::span("\n", 1)));
  }
}

const Row* Journal::Find(const std::string& key) const {
  const auto found = rows_.find(key);
  return found == rows_.end() ? nullptr : &found->second;
}

const Row& Journal::Add(std::string_view kind, const std::string& key, Row cells) {
  if (unwritten_run_) Write(*std::exchange(unwritten_run_, std::nullopt));
  cells.insert(cells.begin(), {{"kind", kind}, {"run", id_}, {"key", key}});
  Write(cells);
  return rows_[key] = std::move(cells);
}

void Journal::Write(const Row& row) {
  if (!file_) return;
  const std::string line = ToLine(row);
  file_->WriteAt(file_->Size(), std::as_bytes(std::span(line)));
  file_->Sync();
}

}  // namespace longhaul::bench
