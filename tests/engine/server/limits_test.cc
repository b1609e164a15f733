#include <gmock/gmock.h>

#include <thread>

#include "engine/server/server.h"
#include "tests/engine/server/served.h"
#include "tests/support/errors.h"

namespace longhaul::testing {
namespace {

using ::testing::HasSubstr;
using Limits = Served;

constexpr const char* kLimitsText = "/v1/completions";

TEST_F(Limits, AFullQueueAnswers429UntilAClientLeaves) {
  config.server.queue = 2;
  config.batch.size = 1;
  std::optional<Client> running = Endless();
  std::optional<Client> queued = Endless();
  const Response refused = Post(kLimitsText, {{"prompt", "a"}});
  EXPECT_EQ(refused.status, 429);
  EXPECT_THAT(refused.head, HasSubstr("Retry-After: 1"));
  queued.reset();
  running.reset();
  AwaitMetric(R"(requests_total{route="/v1/completions",status="499"})", 2);
  AwaitMetric("answers_running", 0);
  EXPECT_EQ(Post(kLimitsText, {{"prompt", "a"}, {"n", 2}}).status, 200);
}

TEST_F(Limits, HealthAnswersDuringALongReadWhichEndsWithItsClient) {
  {
    const Client reader = Connect();
    reader.Post(kLimitsText, json{{"prompt", Prose(1'000'000)}}.dump());
    AwaitMetric("answers_running", 1);
    EXPECT_EQ(Get("/health").status, 200);
    EXPECT_EQ(Post(kLimitsText, {{"prompt", "a"}}).status, 200);
  }
  AwaitMetric("answers_running", 0);
  EXPECT_GE(Metric("kv_tokens"), 0);
  EXPECT_LT(Metric("kv_tokens"), 900'000);
}

TEST_F(Limits, ABodyOrHeadersThatAreTooLargeAreRefused) {
  config.server.body_mib = 1;
  const std::string large((1 << 20) + 1, ' ');
  EXPECT_EQ(Post(kLimitsText, large).status, 413);
  Client chunked = Connect();
  chunked.Send("POST /tokenize HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n100001\r\n" + large);
  EXPECT_EQ(chunked.Read().status, 413);
  EXPECT_EQ(Get("/health", "Filler: " + std::string(20000, 'x') + "\r\n").status, 431);
  Client other = Connect();
  other.Send("\x16\x03\x01 is TLS\r\n\r\n");
  EXPECT_EQ(other.Read().status, 400);
}

TEST_F(Limits, LargeBodiesShareOneLimitAndSmallOnesGetThrough) {
  config.server.body_mib = 1;
  const std::string padding(700'000, ' ');
  Client holder = Connect();
  holder.Post(kLimitsText, R"({"prompt": "a", "max_tokens": 500000, "stream": true})" + padding);
  ASSERT_EQ(holder.ReadHead().status, 200);
  EXPECT_EQ(Post(kLimitsText, {{"prompt", "a"}, {"filler", padding}}).status, 429);
  EXPECT_EQ(Post(kLimitsText, {{"prompt", "a"}}).status, 200);
}

TEST_F(Limits, ARequestThatHasBeenAnsweredHoldsNothingAgainstTheNext) {
  config.server.body_mib = 1;
  const std::string body = R"({"prompt": "a"})" + std::string((1 << 20) - 200, ' ');
  // The first request's thread may still be at work once its client has the reply.
  for (int i = 0; i < 20; ++i) {
    Client first = Connect();
    Client next = Connect();
    first.Post("/tokenize", body);
    ASSERT_EQ(first.Read().status, 200);
    next.Post("/tokenize", body);
    ASSERT_EQ(next.Read().status, 200);
  }
}

TEST_F(Limits, ALongReplyThatHasArrivedHoldsNothingAgainstTheNextRequest) {
  config.server.body_mib = 1;
  const std::string wordy = json{{"prompt", std::string(60'000, '7')}}.dump();
  const std::string largest = R"({"prompt": "a"})" + std::string((1 << 20) - 200, ' ');
  for (int i = 0; i < 20; ++i) {
    Client first = Connect();
    Client next = Connect();
    first.Post("/tokenize", wordy);
    ASSERT_GT(first.Read().body.size(), 150'000);
    next.Post("/tokenize", largest);
    ASSERT_EQ(next.Read().status, 200);
  }
}

TEST_F(Limits, ANamedContextCountsAsIfItHadBeenSent) {
  config.cache.persist = true;
  config.server.body_mib = 1;
  Engine(config, monitor).ReadAs("book", {dir.Write("book.txt", Prose(12'000))});
  const auto ask = [&](size_t padding) {
    return Post("/v1/chat/completions", {{"messages", {{{"role", "user"}, {"content", "Who?"}}}},
                                         {"context", "book"},
                                         {"filler", std::string(padding, ' ')}});
  };
  EXPECT_EQ(ask(0).status, 200);
  EXPECT_THAT(ask((1 << 20) - 200).Message(), HasSubstr("with its context"));

  Client holder = Connect();
  holder.Post(kLimitsText, R"({"prompt": "a", "max_tokens": 500000, "stream": true})" +
                               std::string((1 << 20) - 200, ' '));
  ASSERT_EQ(holder.ReadHead().status, 200);
  EXPECT_EQ(ask(9000).status, 429);
  EXPECT_EQ(Post(kLimitsText, {{"prompt", "a"}, {"filler", std::string(7000, ' ')}}).status, 200);
}

TEST_F(Limits, ANamedContextCountsOnceAndAChatThatNeedsItsOwnCopyWaits) {
  config.cache.persist = true;
  config.server.body_mib = 1;
  config.batch.size = 1;
  Engine(config, monitor).ReadAs("book", {dir.Write("book.txt", Prose(12'000))});
  // It has the one seat, and leaves room for one copy.
  std::optional<Client> holder = Connect();
  holder->Post(kLimitsText, R"({"prompt": "a", "max_tokens": 500000, "stream": true})" +
                                std::string((1 << 20) - 6000, ' '));
  ASSERT_EQ(holder->ReadHead().status, 200);
  std::vector<Client> clients;
  for (int i = 0; i < 12; ++i) {
    json messages = {{{"role", "user"}, {"content", "Who is " + std::to_string(i) + "?"}}};
    if (i >= 6)
      messages.insert(messages.begin(), json{{"role", "system"}, {"content", std::to_string(i)}});
    clients.push_back(Connect());
    clients.back().Post("/v1/chat/completions",
                        json{{"messages", messages}, {"context", "book"}}.dump());
    if (i == 5) AwaitMetric("answers_waiting", 6);
  }
  holder.reset();
  for (Client& client : clients) EXPECT_EQ(client.Read().status, 200);
}

TEST_F(Limits, AConnectionTooManyIsToldToComeBack) {
  config.server.connections = 1;
  const Client first = Endless();
  Client second = Connect();
  second.Send("GET /health HTTP/1.1\r\n\r\n");
  EXPECT_THAT(second.Read().Message(), HasSubstr("server.connections"));
  EXPECT_TRUE(second.IsClosed());
}

TEST_F(Limits, SilentAndTricklingClientsAreDropped) {
  config.server.timeout_s = 0.2;
  Client silent = Connect();
  Client slow = Connect();
  slow.Send("POST /tokenize HTTP/1.1\r\nContent-Length: 1000000\r\n\r\n");
  std::atomic<bool> answered = false;
  const std::jthread trickle([&] {
    for (; !answered; std::this_thread::sleep_for(std::chrono::milliseconds(20))) slow.Send(" ");
  });
  EXPECT_EQ(slow.Read().status, 408);
  answered = true;
  EXPECT_TRUE(silent.IsClosed());
}

TEST_F(Limits, AClientThatStopsReadingIsDropped) {
  config.server.timeout_s = 0.5;
  Client deaf = Connect();
  // Each event has all the text so far, which soon fills any socket.
  deaf.Post("/generate",
            R"({"text": "a", "sampling_params": {"max_new_tokens": 500000}, "stream": true})");
  AwaitMetric(R"(requests_total{route="/generate",status="499"})", 1);
  AwaitMetric("answers_running", 0);
  EXPECT_EQ(Metric("completion_tokens_total"), 0);
}

TEST_F(Limits, RequestsMayBePipelinedChunkedOrOld) {
  Client client = Connect();
  client.Send(
      "POST /tokenize HTTP/1.1\r\nExpect: 100-continue\r\nTransfer-Encoding: chunked\r\n\r\n");
  EXPECT_EQ(client.ReadHead().status, 100);
  client.Send("5\r\n{\"pro\r\n9\r\nmpt\":\"a\"}\r\n0\r\n\r\nHEAD /health HTTP/1.1\r\n\r\n");
  EXPECT_EQ(client.Read().Json()["tokens"], json({97}));
  EXPECT_EQ(client.ReadHead().status, 200);
  client.Send(
      "POST /v1/completions HTTP/1.0\r\nContent-Length: 28\r\n\r\n"
      R"({"prompt":"a","stream":true})");
  EXPECT_EQ(client.Read().Events().back()["choices"][0]["finish_reason"], "length");
}

TEST_F(Limits, AKeyIsNeededForAllButHealth) {
  api_key = "sesame";
  EXPECT_EQ(Get("/health").status, 200);
  for (const char* header :
       {"", "Authorization: Bearer sesam\r\n", "Authorization: Bearer sesamE\r\n"}) {
    EXPECT_EQ(Get("/metrics", header).status, 401);
    EXPECT_EQ(Post(kLimitsText, {{"prompt", "a"}}, header).status, 401);
  }
  const Response allowed = Post(kLimitsText, {{"prompt", "a"}},
                                "Authorization: bearer sesame\r\nOrigin: https://a.example\r\n");
  EXPECT_EQ(allowed.status, 200);
  EXPECT_THAT(allowed.head, HasSubstr("Access-Control-Allow-Origin: https://a.example"));
}

TEST_F(Limits, WithoutAKeyOnlyLocalPagesMayUseIt) {
  for (const std::string origin : {"https://a.example", "http://localhost.a.example", "null"}) {
    EXPECT_EQ(Get("/v1/models", "Origin: " + origin + "\r\n").status, 403) << origin;
  }
  EXPECT_EQ(Get("/v1/models", "Origin: http://localhost:3000\r\n").status, 200);
}

TEST_F(Limits, WithoutAKeyTheHostMustBeThisMachine) {
  const auto status = [&](const std::string& host) {
    Client client = Connect();
    client.Send("GET /v1/models HTTP/1.1\r\nHost: " + host + "\r\n\r\n");
    return client.Read().status;
  };
  for (const char* host : {"a.example:8080", "localhost.a.example", "127.0.0.1.a.example"}) {
    EXPECT_EQ(status(host), 403) << host;
  }
  for (const char* host : {"LocalHost:8080", "127.0.0.1", "[::1]:80", "host.docker.internal:80"}) {
    EXPECT_EQ(status(host), 200) << host;
  }
}

TEST_F(Limits, ADrainFinishesWhatIsUnderWayAndTakesNoMore) {
  config.batch.size = 1;
  config.server.drain_s = 600;
  Client idle = Connect();
  std::optional<Client> running = Endless();
  Client queued = Connect();
  queued.Post(kLimitsText, R"({"prompt": "b"})");
  AwaitMetric("answers_waiting", 1);
  BeginStop();
  EXPECT_TRUE(idle.IsClosed());
  EXPECT_THROW(Connect(), std::system_error);
  running.reset();
  const Response response = queued.Read();
  EXPECT_EQ(response.Json()["usage"]["completion_tokens"], kAnswerTokens);
  EXPECT_THAT(response.head, HasSubstr("Connection: close"));
}

TEST_F(Limits, WhatOutlastsADrainIsToldSo) {
  config.server.drain_s = 0;
  Client stream = Endless();
  BeginStop();
  std::string body;
  for (std::string chunk; !(chunk = stream.ReadChunk()).empty();) body += chunk;
  EXPECT_EQ(Response{.body = body}.Events().back()["error"]["message"], "the server is stopping");
}

TEST_F(Limits, APortThatIsTakenIsAnErrorThatNamesIt) {
  Connect();
  Config second = config;
  second.server.port = port();
  EXPECT_THAT([&] { server::Serve(second, {}, {}); },
              Fails(ErrorCode::kBadInput, std::to_string(port())));
}

}  // namespace
}  // namespace longhaul::testing
