#include "engine/server/routes.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <ctime>
#include <new>
#include <utility>

#include "engine/server/access.h"
#include "engine/server/admission.h"
#include "engine/server/encoders.h"
#include "engine/server/files.h"
#include "engine/server/metrics.h"
#include "engine/server/models.h"
#include "engine/server/page.h"
#include "engine/server/respond.h"
#include "engine/server/tokens.h"

namespace longhaul::server {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::string_view kJson = "application/json";
constexpr std::string_view kMessages = "/v1/messages";

std::string_view WithoutVersion(std::string_view path) {
  return path.starts_with("/v1/") ? path.substr(3) : path;
}

}  // namespace

struct Routes::Shared {
  Model model;
  std::string api_key;
  bool on_loopback = false;
  const Log& log;
  Room room{model.config.server};
  Metrics metrics;
  std::atomic<uint64_t> clients = 0;
};

// One request. Its places in the queue and its memory go back before the end of its reply is sent,
// so a client that waits for each reply never finds its last request in the way.
class Routes::Exchange {
 public:
  Exchange(Shared& shared, Connection& connection)
      : shared_(shared), model_(shared.model), connection_(connection) {}

  // False if there was none.
  bool Run(bool surplus) {
    std::string body;
    int status = 200;
    try {
      const std::optional<RequestHead> head = connection_.ReadHead();
      if (!head) return false;
      began_ = Clock::now();
      if (surplus) {
        throw Failure(
            429, fmt::format("the server has the {} connections that server.connections allows",
                             model_.config.server.connections));
      }
      body = Answer(*head);
    } catch (const Gone&) {
      if (!route_.empty()) Finish(499, {});
      throw;
    } catch (const Failure& failure) {
      status = failure.status();
      body = Explain(failure);
    } catch (const std::exception& fault) {
      status = 500;
      body = Explain(Failure(status, fault.what()));
    }
    Finish(status, body);
    Send(status, std::move(body));
    return true;
  }

 private:
  struct Route {
    std::string_view method;
    std::string_view path;
    std::string (Exchange::*answer)();
  };

  void Finish(int status, std::string_view reply) {
    order_ = {};
    admission_.KeepReply(std::ssize(reply));
    Count(status);
  }

  void Send(int status, std::string body) {
    if (!connection_.streaming()) connection_.BeginReply(status, type_, body.size());
    if (body.size() > Admission::kFreeReplyBytes) {
      const size_t cut = body.size() - Admission::kFreeReplyBytes;
      connection_.Write(std::string_view{body}.substr(0, cut));
      body.erase(0, cut).shrink_to_fit();
      admission_.KeepReply(std::ssize(body));
    }
    connection_.Write(body);
    connection_.EndReply();
  }

  // The line has no part of the request but its route's name.
  void Count(int status) {
    const std::string_view route = route_.empty() ? "other" : route_;
    shared_.metrics.CountRequest(route, status);
    std::string line = fmt::format("{} {} in {:.3f} s", route, status,
                                   std::chrono::duration<double>(Clock::now() - began_).count());
    if (answers_ > 0) {
      line += fmt::format(": {} prompt tokens, {} of them cached, and {} generated in {} answer{}",
                          prompt_tokens_, cached_tokens_, generated_tokens_, answers_,
                          answers_ == 1 ? "" : "s");
    }
    const bool is_probe = status == 200 && (route == "/health" || route == "/metrics");
    shared_.log.Write(is_probe ? Log::Level::kDebug : Log::Level::kInfo, line);
  }

  void CountAnswer(const longhaul::Answer& answer) {
    shared_.metrics.CountAnswer(answer);
    ++answers_;
    prompt_tokens_ += answer.prompt_tokens;
    cached_tokens_ += answer.cached_tokens;
    generated_tokens_ += std::ssize(answer.tokens);
  }

  std::string Answer(const RequestHead& head) {
    static constexpr std::array<Route, 19> kRoutes = {{
        {"GET", "/health", &Exchange::Health},
        {"GET", "/metrics", &Exchange::ShowMetrics},
        {"GET", "/v1/models", &Exchange::ShowModels},
        {"GET", "/v1/models/", &Exchange::ShowModel},
        {"GET", "/v1/contexts/", &Exchange::ShowFiles},
        {"POST", "/v1/extract", &Exchange::ShowFileText},
        {"GET", "/server_info", &Exchange::Info},
        {"GET", "/get_server_info", &Exchange::Info},
        {"GET", "/model_info", &Exchange::Info},
        {"POST", "/v1/chat/completions", &Exchange::Generate<ReadChat>},
        {"POST", "/v1/completions", &Exchange::Generate<ReadCompletion>},
        {"POST", "/v1/responses", &Exchange::Generate<ReadResponse>},
        {"POST", kMessages, &Exchange::Generate<ReadMessage>},
        {"POST", "/v1/messages/count_tokens", &Exchange::CountTokens},
        {"POST", "/v1/embeddings", &Exchange::Encode<Embed>},
        {"POST", "/v1/rerank", &Exchange::Encode<Rerank>},
        {"POST", "/generate", &Exchange::Generate<ReadGenerate>},
        {"POST", "/tokenize", &Exchange::ShowTokens},
        {"POST", "/detokenize", &Exchange::ShowText},
    }};
    // A client's base URL may lack /v1, or end with a slash.
    const std::string_view path =
        WithoutVersion(std::string_view{head.path}.substr(0, head.path.find_last_not_of('/') + 1));
    const auto route = std::ranges::find_if(kRoutes, [&](const Route& one) {
      const std::string_view own = WithoutVersion(one.path);
      return own.ends_with('/') ? path.starts_with(own) : path == own;
    });
    if (route != kRoutes.end()) {
      route_ = route->path;
      argument_ = path.substr(WithoutVersion(route_).size());
    }
    CheckHost(head);
    AllowOrigin(head);
    if (head.method == "OPTIONS") return {};
    // The page is the same for everyone, and asks for the key.
    if (const PageFile* file = FindPageFile(head.path); file != nullptr && head.method != "POST")
      return ShowPage(*file);
    if (!shared_.api_key.empty() && route_ != "/health" &&
        !HasKey(head.authorization, shared_.api_key) &&
        !HasKey("Bearer " + head.api_key, shared_.api_key)) {
      connection_.AddHeader("WWW-Authenticate", "Bearer");
      throw Failure(401,
                    "the API key is missing or wrong; send it as \"Authorization: Bearer KEY\"");
    }
    if (route == kRoutes.end()) {
      throw Failure(
          404, fmt::format("there is no route {}; chats go to /v1/chat/completions", head.path));
    }
    if ((head.method == "HEAD" ? "GET" : head.method) != route->method) {
      connection_.AddHeader("Allow", std::string(route->method));
      throw Failure(405, fmt::format("{} takes {}", route->path, route->method));
    }
    try {
      return (this->*route->answer)();
    } catch (const Error& error) {
      throw FailureOf(error, false);
    } catch (const std::bad_alloc&) {
      throw Failure(503, "the server is out of memory");
    }
  }

  void CheckHost(const RequestHead& head) const {
    if (!shared_.on_loopback || !shared_.api_key.empty()) return;
    if (IsLocalHost(head.host, model_.config.server.host)) return;
    throw Failure(403,
                  "the Host header names another machine, which needs an API key on this server");
  }

  void AllowOrigin(const RequestHead& head) {
    if (head.origin.empty()) return;
    // The server's own page, at an address that no other site can have.
    const bool is_own =
        head.origin == "http://" + head.host && IsLocalHost(head.host, model_.config.server.host);
    if (shared_.api_key.empty() && !is_own && !IsLocalOrigin(head.origin)) {
      throw Failure(403,
                    "a web page on another machine may use this server only if it has an API key");
    }
    connection_.AddHeader("Access-Control-Allow-Origin", head.origin);
    connection_.AddHeader("Vary", "Origin");
    if (!head.wanted_headers.empty())
      connection_.AddHeader("Access-Control-Allow-Headers", head.wanted_headers);
  }

  std::string Explain(const Failure& failure) {
    if (failure.status() >= 500)
      shared_.log.Write(Log::Level::kError, fmt::format("a request failed: {}", failure.what()));
    const Failure told(failure.status(), model_.service.WithoutPaths(failure.what()),
                       failure.field());
    if (connection_.streaming()) return order_.dialect->Failed(told);
    if (failure.status() == 429 || failure.status() == 503)
      connection_.AddHeader("Retry-After", "1");
    type_ = kJson;
    return Dump(route_.starts_with(kMessages) ? AnthropicErrorJson(told) : ErrorJson(told));
  }

  Json ReadJson() {
    std::string body = connection_.ReadBody([this](int64_t bytes) { admission_.HoldBody(bytes); });
    admission_.HoldParsing(BytesToParse(body));
    return ParseBody(std::move(body));
  }

  std::string Health() {
    if (const std::optional<Error> fault = model_.service.fault())
      throw Failure(503, fault->what());
    return R"({"status":"ok"})";
  }

  std::string ShowMetrics() {
    type_ = "text/plain; version=0.0.4; charset=utf-8";
    return shared_.metrics.Render(model_.service.stats());
  }

  std::string ShowPage(const PageFile& file) {
    route_ = "/";
    type_ = file.type();
    connection_.AddHeader("Content-Security-Policy", kPagePolicy);
    connection_.AddHeader("X-Content-Type-Options", "nosniff");
    connection_.AddHeader("Cache-Control", "no-cache");
    return std::string(file.text);
  }

  std::string ShowFiles() {
    connection_.AddHeader("Cache-Control", "no-store");
    return Dump(ShowContext(argument_, model_, admission_));
  }

  std::string ShowFileText() { return Dump(Extract({ReadJson(), {}}, admission_)); }

  std::string ShowModels() { return Dump(ListModels(model_)); }
  std::string ShowModel() { return Dump(DescribeModel(argument_, model_)); }

  // What SGLang's router and benchmark ask a worker.
  std::string Info() {
    return Dump({{"model_path", model_.name},
                 {"served_model_name", model_.name},
                 {"is_generation", true},
                 {"dp_size", 1}});
  }

  std::string ShowTokens() {
    const Json json = ReadJson();
    const Fields body(json, {});
    if (body.Find("messages") == nullptr) return Tokenize(body, model_.service);
    order_ = ReadChat(body, model_, admission_);
    return ListTokens(Prompt());
  }

  std::string ShowText() {
    const Json json = ReadJson();
    return Detokenize({json, {}}, model_.service, admission_);
  }

  // Of the chat that has been read into `order_`.
  std::vector<int32_t> Prompt() {
    NoticeSkipped();
    admission_.Admit(order_, [this] { connection_.Wait(std::chrono::milliseconds(20)); });
    return model_.service.PromptOf(std::move(order_.calls.front()));
  }

  std::string CountTokens() {
    order_ = ReadMessage({ReadJson(), {}}, model_, admission_);
    return Dump({{"input_tokens", Prompt().size()}});
  }

  template <auto kEncode>
  std::string Encode() {
    const Json json = ReadJson();
    return Dump(kEncode({json, {}}, model_, admission_, [this] { connection_.Wait({}); }));
  }

  void NoticeSkipped() {
    constexpr size_t kMostNoticeBytes = 600;
    std::vector<std::string>& notices = order_.notices;
    if (!order_.skipped.empty())
      notices.insert(notices.begin(), fmt::format("skipped what has these types: {}",
                                                  fmt::join(order_.skipped, ", ")));
    if (notices.empty()) return;
    std::string line = fmt::format("{}", fmt::join(notices, "; ")).substr(0, kMostNoticeBytes);
    std::ranges::replace_if(
        line, [](char byte) { return byte < ' ' || byte > '~'; }, '?');
    connection_.AddHeader("Longhaul-Notice", line);
    if (order_.skipped.empty()) return;
    shared_.log.Write(Log::Level::kWarning,
                      "a request had tools or items of types that are not supported, and they were "
                      "skipped; its reply's Longhaul-Notice header names them");
  }

  template <Order (*kRead)(const Fields&, const Model&, Admission&)>
  std::string Generate() {
    Delivery delivery;
    {
      const Json json = ReadJson();
      const Fields body(json, {});
      delivery = {body.Flag("stream"), body.Flag("return_progress")};
      if (delivery.progress && !delivery.stream)
        body.Refuse("return_progress", "needs stream to be true");
      order_ = kRead(body, model_, admission_);
      const Json* user = body.Find("user");
      const uint64_t client =
          user != nullptr && user->is_string() ? std::hash<Json>()(*user) : ++shared_.clients;
      for (Call& call : order_.calls) {
        call.store = body.Flag("store");
        call.client = client;
      }
    }
    NoticeSkipped();
    admission_.Admit(order_, [this] { connection_.Wait(std::chrono::milliseconds(20)); });
    return Respond(order_, delivery, model_.service, connection_,
                   [this](const longhaul::Answer& answer) { CountAnswer(answer); });
  }

  Shared& shared_;
  const Model& model_;
  Connection& connection_;
  std::string_view route_;
  std::string argument_;  // What the path has after that.
  std::string_view type_ = kJson;
  Clock::time_point began_ = Clock::now();
  int64_t answers_ = 0;
  int64_t prompt_tokens_ = 0;
  int64_t cached_tokens_ = 0;
  int64_t generated_tokens_ = 0;
  Order order_;
  Admission admission_{shared_.room, model_};
};

Routes::Routes(const Config& config, Service& service, std::string api_key, bool on_loopback,
               const Log& log)
    : shared_(new Shared{{NameOfModel(config), config, service, std::time(nullptr)},
                         std::move(api_key),
                         on_loopback,
                         log}) {}

Routes::~Routes() = default;

void Routes::Serve(Connection& connection, bool surplus) {
  if (surplus) connection.EndAfterReply();
  while (Exchange(*shared_, connection).Run(surplus)) {
  }
}

}  // namespace longhaul::server
