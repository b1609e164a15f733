// A document's passages as text that stands by itself: under its file's path and its headings.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/search/language.h"
#include "engine/search/outline.h"
#include "longhaul/answer.h"

namespace longhaul {

class Passages {
 public:
  explicit Passages(std::shared_ptr<const Document> document);

  int32_t size() const { return static_cast<int32_t>(outline_.passages.size()); }
  const Passage& operator[](int32_t number) const { return outline_.passages[number]; }
  std::string_view text() const { return document_->text(); }
  const Language& language() const { return language_; }

  // The first that ends after this byte of the document, or size().
  int32_t At(int64_t byte) const;

  // What is indexed and ranked: the lines of its title, and its body.
  std::string ForSearch(int32_t number) const;
  std::string SearchTitle(int32_t number) const;
  // The lines that go above it in a prompt.
  std::string Title(int32_t number) const;
  // A part of it. A table's row has each column's name before its value.
  std::string Body(int32_t number, ByteRange part) const;

  Source Locate(int32_t number, ByteRange part) const;
  // Of its table.
  std::optional<Source> LocateHeader(int32_t number) const;

  // Whether it is the first of a chat's message, or of a file that stands alone.
  bool StartsText(int32_t number) const;

  // The identifiers that it defines.
  std::vector<std::string_view> Definitions(int32_t number) const;

 private:
  // Without the folders that all files share. Empty if the document doesn't show it.
  std::string_view PathOf(const Passage& passage) const;
  std::string HeadingsOf(const Passage& passage) const;
  const Heading* HeaderOf(const Passage& passage) const;

  std::shared_ptr<const Document> document_;
  Outline outline_;
  Language language_;
  size_t root_bytes_ = 0;
};

}  // namespace longhaul
