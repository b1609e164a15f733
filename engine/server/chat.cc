// /v1/chat/completions.
#include <fmt/core.h>

#include <utility>

#include "engine/server/openai.h"

namespace longhaul::server {
namespace {

std::string ReadContent(const Fields& message, const std::string& name) {
  const Json* content = message.Find("content");
  if (content == nullptr && message.Text("role") == "assistant") return {};
  if (content == nullptr) message.Refuse("content", "is missing");
  if (content->is_string()) return *content;
  if (!content->is_array()) message.Refuse("content", "must be a string or a list of text parts");
  // A blank line between parts lets a question in a part of its own be seen as one.
  std::string text;
  for (size_t i = 0; i < content->size(); ++i) {
    const Fields part((*content)[i], fmt::format("{}.content[{}]", name, i));
    const std::string type = part.Text("type").value_or("text");
    if (type != "text") part.Unsupported("type", type);
    const std::optional<std::string> own = part.Text("text");
    if (!own) part.Refuse("text", "is missing");
    text.append(i > 0 ? "\n\n" : "").append(*own);
  }
  return text;
}

std::vector<ChatMessage> ReadMessages(const Fields& body) {
  const Json* list = body.Find("messages");
  if (list == nullptr || !list->is_array() || list->empty()) {
    body.Refuse("messages", "must be a list of one message or more");
  }
  std::vector<ChatMessage> messages;
  for (const Json& json : *list) {
    const std::string name = fmt::format("messages[{}]", messages.size());
    const Fields message(json, name);
    message.Forbid({"tool_calls", "function_call", "audio"});
    const std::string role = message.Text("role").value_or("");
    if (role == "tool" || role == "function") message.Unsupported("role", role);
    messages.push_back({role == "developer" ? "system" : role, ReadContent(message, name)});
  }
  return messages;
}

class ChatDialect final : public OpenAiDialect {
 public:
  ChatDialect(const Fields& body, const Model& model, int64_t replies, bool logprobs)
      : OpenAiDialect(body, model, {"chatcmpl-", "chat.completion", "chat.completion.chunk"},
                      replies),
        logprobs_(logprobs) {}

 private:
  Json Content(size_t /*choice*/, const Answer& answer, const Sent& sent, bool streamed) override {
    Json json;
    Json& message = json[streamed ? "delta" : "message"];
    message["content"] = answer.text.substr(sent.text_bytes);
    if (!sent.anything) message["role"] = "assistant";
    if (!logprobs_) return json;
    Json& entries = json["logprobs"]["content"] = Json::array();
    for (size_t i = sent.tokens; i < answer.tokens.size(); ++i) {
      Json& entry = entries.emplace_back(Entry({answer.tokens[i], answer.logprobs[i]}));
      Json& top = entry["top_logprobs"] = Json::array();
      if (answer.top_logprobs.empty()) continue;
      for (const Alternative& alternative : answer.top_logprobs[i])
        top.push_back(Entry(alternative));
    }
    return json;
  }

  Json EmptyContent() const override { return {{"delta", Json::object()}}; }

  Json Entry(Alternative token) const {
    const std::string bytes = service().TokenBytes(token.token);
    return {{"token", SpellToken(service(), token.token)},
            {"logprob", token.logprob},
            {"bytes", std::vector<uint8_t>(bytes.begin(), bytes.end())}};
  }

  bool logprobs_;
};

}  // namespace

Order ReadChat(const Fields& body, const Model& model, Admission& /*admission*/) {
  body.Forbid({"audio", "web_search_options", "echo", "chat_template", "chat_template_kwargs"});
  for (const auto& [list, key] :
       {std::pair{"tools", "tool_choice"}, {"functions", "function_call"}}) {
    const Json* choice = body.Find(key);
    if (choice == nullptr || *choice != "none") body.Forbid({list});
    if (choice != nullptr && *choice != "none" && *choice != "auto") body.Unsupported(key);
  }

  Call call = ReadOpenAiCall(body, model);
  call.messages = ReadMessages(body);
  const bool ends_in_answer = call.messages.back().role == "assistant";
  const bool continues = body.Flag("continue_final_message", ends_in_answer);
  if (continues && !ends_in_answer) {
    body.Refuse("continue_final_message", "needs the last message to be the assistant's");
  }
  if (!continues && !body.Flag("add_generation_prompt", true)) {
    body.Unsupported("add_generation_prompt", "false");
  }
  if (ends_in_answer && !continues) call.messages.push_back({.role = "assistant"});
  call.options.top_logprobs =
      body.Integer("top_logprobs", 0, Options::kMostTopLogprobs).value_or(0);
  Order order = {.logprobs = body.Flag("logprobs")};
  if (call.options.top_logprobs > 0 && !order.logprobs) {
    body.Refuse("top_logprobs", "needs logprobs to be true");
  }
  order.dialect = std::make_unique<ChatDialect>(body, model, call.replies, order.logprobs);
  order.calls.push_back(std::move(call));
  return order;
}

}  // namespace longhaul::server
