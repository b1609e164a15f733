#include "engine/prompt/template/chat_template.h"

#include <new>
#include <utility>

#include "engine/prompt/template/evaluator.h"
#include "engine/prompt/template/parser.h"
#include "longhaul/error.h"

namespace longhaul {
namespace {

Error ToError(const std::string& name, const jinja::Fault& fault) {
  return {ErrorCode::kBadInput, fmt::format("{}, line {}: {}", name, fault.line, fault.what())};
}

jinja::List ToList(std::span<const Message> messages, jinja::Budget& budget) {
  const jinja::Value role = jinja::Text("role");
  const jinja::Value content = jinja::Text("content");
  jinja::List list(budget);
  for (const Message& message : messages) {
    jinja::Dict dict(budget);
    dict.Set(role, jinja::Text(message.role));
    dict.Set(content, jinja::Text::Content(message.content));
    list.Add(std::move(dict));
  }
  return list;
}

}  // namespace

struct ChatTemplate::Parsed {
  std::string name;
  SpecialTokens special_tokens;
  jinja::Body body;
};

ChatTemplate::ChatTemplate(std::unique_ptr<const Parsed> parsed) : parsed_(std::move(parsed)) {}
ChatTemplate::ChatTemplate(ChatTemplate&&) noexcept = default;
ChatTemplate& ChatTemplate::operator=(ChatTemplate&&) noexcept = default;
ChatTemplate::~ChatTemplate() = default;

ChatTemplate ChatTemplate::FromSource(std::string_view source, std::string name,
                                      SpecialTokens special_tokens) {
  auto parsed = std::make_unique<Parsed>(Parsed{std::move(name), std::move(special_tokens), {}});
  try {
    parsed->body = jinja::Parse(source);
  } catch (const jinja::Fault& fault) {
    throw ToError(parsed->name, fault);
  }
  return ChatTemplate(std::move(parsed));
}

RenderedPrompt ChatTemplate::Render(std::span<const Message> messages, bool add_generation_prompt,
                                    std::time_t now) const {
  int64_t input_bytes = 0;
  for (const Message& message : messages) input_bytes += std::ssize(message.content);
  try {
    jinja::Runtime runtime(std::ssize(messages), input_bytes, now);
    jinja::Variables variables;
    for (const auto& [name, text] : parsed_->special_tokens) variables[name] = jinja::Text(text);
    variables["messages"] = ToList(messages, runtime.budget);
    variables["add_generation_prompt"] = add_generation_prompt;
    variables["tools"] = jinja::None{};
    variables["documents"] = jinja::None{};

    jinja::Text out = jinja::Evaluate(parsed_->body, std::move(variables), runtime);
    std::vector<ByteRange> literal = out.LiteralRanges();
    return {std::move(out).Release(), std::move(literal)};
  } catch (const jinja::Fault& fault) {
    throw ToError(parsed_->name, fault);
  } catch (const std::bad_alloc&) {
    throw Error(ErrorCode::kDoesNotFit,
                fmt::format("{}: out of memory while rendering {} bytes of messages", parsed_->name,
                            input_bytes));
  }
}

}  // namespace longhaul
