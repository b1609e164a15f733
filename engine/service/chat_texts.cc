#include "engine/service/chat_texts.h"

#include <algorithm>
#include <utility>

#include "engine/saved/named.h"

namespace longhaul {
namespace {

// A template that tells the model the date gives a shorter chat today's, even though what is saved
// of it from another day is then of no use.
constexpr size_t kLeastDatedBytes = 32 << 10;

std::string RootOf(const Document& document) {
  if (document.files().empty()) return {};
  std::string_view root = document.files().front().path;
  for (const Document::File& file : document.files()) {
    root = {root.begin(), std::ranges::mismatch(root, file.path).in1};
  }
  return std::string(root.substr(0, root.rfind('/') + 1));
}

}  // namespace

std::shared_ptr<const SharedText> ChatTexts::Get(const std::string& context,
                                                 const Dialogue& dialogue) {
  constexpr std::time_t kHour = 3600;
  // A text with no name may have today's date in its prompt.
  const uint64_t id = dialogue.TextId(context.empty() ? runtime_.setup().platform.now() / kHour
                                                      : VersionOfNamed(runtime_, context).id);
  std::shared_ptr<Slot> slot;
  {
    const std::lock_guard lock(mutex_);
    std::erase_if(slots_, [](const auto& entry) { return entry.second.expired(); });
    slot = slots_[id].lock();
    if (slot == nullptr) slots_[id] = slot = std::make_shared<Slot>();
  }
  const std::lock_guard lock(slot->mutex);
  if (slot->text.prompter == nullptr) slot->text = Make(context, dialogue);
  return {slot, &slot->text};
}

SharedText ChatTexts::Make(const std::string& context, const Dialogue& dialogue) {
  const PromptTools tools = PromptToolsOf(runtime_);
  std::call_once(probed_, [&] { moves_system_ = MovesSystemMessage(tools.chat_template); });
  NamedText named;
  if (!context.empty()) named = LoadNamedText(runtime_, context);
  SharedText text = {.memo = std::make_shared<SearchMemo>(), .root = RootOf(named.document)};
  auto [document, parts, after] = dialogue.LayOut(std::exchange(named.document, {}), moves_system_);
  if (!named.date && document.text().size() < kLeastDatedBytes) {
    named.date = runtime_.setup().platform.now();
  }
  text.prompter = std::make_shared<Prompter>(tools, std::move(document), named.date,
                                             std::move(parts), std::move(after));
  runtime_.CheckTokens(text.prompter->blank().tokens.shared);
  return text;
}

}  // namespace longhaul
