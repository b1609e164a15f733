#include "engine/decode/read_context.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "engine/decode/likelihood_job.h"
#include "engine/decode/question.h"
#include "engine/decode/rereading.h"
#include "engine/decode/search_job.h"

namespace longhaul {
namespace {

// A caller's question may have a text of its own with it.
std::string Asked(std::string_view question) {
  return std::string(Slice(question, FindQuestion(question)));
}

// Tokenising it takes memory too.
std::shared_ptr<Prompter> MakePrompter(Runtime& runtime, Document document,
                                       std::optional<std::time_t> date) {
  runtime.RequireFit({.text_bytes = std::ssize(document.text())}, runtime.cached_tokens());
  return std::make_shared<Prompter>(PromptToolsOf(runtime), std::move(document), date);
}

}  // namespace

PromptTools PromptToolsOf(Runtime& runtime) {
  return {runtime.setup(), runtime.tokenizer(), runtime.chat_template(), runtime.reporter(),
          runtime.FindsSaved() ? &runtime.disk().folder() : nullptr};
}

ReadContext::ReadContext(Runtime& runtime, Document document, const ContextOptions& options)
    : runtime_(runtime),
      prompter_(MakePrompter(runtime, std::move(document), options.date)),
      reading_(std::make_shared<Reading>(Read(options))) {
  if (tokens() == 0 || runtime.setup().rules.reread_tokens == 0) return;
  Keep(runtime.searcher().Submit(OrderSearch()).Finish(runtime.reporter()));
}

ReadContext::ReadContext(Runtime& runtime, std::shared_ptr<const Prompter> prompter,
                         std::shared_ptr<const Reading> reading, std::shared_ptr<SearchMemo> memo,
                         bool stores)
    : runtime_(runtime),
      prompter_(std::move(prompter)),
      reading_(std::move(reading)),
      stores_(stores),
      memo_(std::move(memo)) {}

Reading ReadContext::Read(const ContextOptions& options) {
  const Rules& rules = runtime_.setup().rules;
  const std::span<const int32_t> head = prompter_->head();
  const auto whole = head.first(RoundDown(std::ssize(head), rules.block_tokens));
  if (tokens() > 0) runtime_.ReserveSearch();
  // With room for a question and its answer, so that a long read isn't followed by a refusal.
  Claim claim = {std::ssize(head) + rules.QuestionAllowance(std::ssize(head)),
                 runtime_.setup().answer_tokens(),
                 options.base != nullptr ? rules.SharedTokens(options.base->tokens, whole) : 0,
                 tokens() > 0 && runtime_.Saves(), std::ssize(prompter_->document().text())};
  DocumentOptions reading = {.base = options.base};
  std::optional<Run> earlier;
  if (tokens() > 0 && runtime_.FindsSaved()) {
    claim = runtime_.CreditSaved(claim, whole);
    reading.saving = {.label = prompter_->label(),
                      .spare_bytes = options.spare_bytes,
                      .adds = claim.saves,
                      .named = options.named};
    earlier = runtime_.disk().folder().LatestWithSource(prompter_->label());
  }
  reading.on_opened = [&](int64_t saved) {
    NoticeWhatIsSaved(options, earlier, saved, std::ssize(whole));
  };
  return ReadDocument(runtime_, whole, runtime_.Admit(claim), reading);
}

// `earlier` is the last read of the same files.
void ReadContext::NoticeWhatIsSaved(const ContextOptions& options,
                                    const std::optional<Run>& earlier, int64_t saved,
                                    int64_t total) const {
  if (saved == total) return;
  const Rules& rules = runtime_.setup().rules;
  Reporter& reporter = runtime_.reporter();
  if (!options.why_unsaved.empty()) {
    return reporter.Notice(fmt::format("{}, so {} of its {} tokens are read again",
                                       options.why_unsaved, total - saved, total));
  }
  // Any fewer are just the start of a chat template.
  if (saved >= 4 * rules.block_tokens) {
    reporter.Notice(
        fmt::format("going on from an earlier read, which has {} of {} tokens", saved, total));
  }
  if (options.named || !earlier || !earlier->header || total <= rules.exact_tokens) return;
  const int64_t earlier_tokens =
      (earlier->header->first_stripe + earlier->stripes) * rules.block_tokens;
  const int64_t file_tokens = prompter_->LongestFileTokens(saved, saved + rules.block_tokens);
  if (earlier_tokens <= saved || 2 * file_tokens > total - saved) return;
  reporter.Notice(fmt::format(
      "these files or the settings have changed, so {} of the {} tokens are read again\n  longhaul "
      "read --name NAME then reads nothing more, and after a change read --name NAME --refresh "
      "reads only the changed files: about {} tokens for the first that differs here",
      total - saved, total, file_tokens));
}

int64_t ReadContext::cached_tokens() const {
  if (reading_->cached_tokens == 0) return 0;
  return std::max<int64_t>(0, tokens() - (std::ssize(reading_->tokens) - reading_->cached_tokens));
}

void ReadContext::Mend() {
  const int64_t tokens = std::ssize(reading_->tokens);
  runtime_.Admit({tokens, runtime_.setup().rules.block_tokens, tokens});
  longhaul::Mend(runtime_, *reading_);
}

Continuation ReadContext::Continue(const Prompt& prompt,
                                   std::shared_ptr<const Reading> reading) const {
  Continuation continuation(runtime_, std::move(reading), prompt.tokens, prompt.question_begin);
  continuation.retired = prompter_->retired_blocks();
  return continuation;
}

// Some places, such as the starts of chapters, get votes whatever is asked. So only those count
// that a blank question doesn't give them.
std::unique_ptr<Job> ReadContext::Discount(std::vector<float> votes, Completion& completion,
                                           const VoteJob::NextStage& next) {
  if (memo_->blank_votes) {
    for (size_t i = 0; i < std::min(votes.size(), memo_->blank_votes->size()); ++i)
      votes[i] -= (*memo_->blank_votes)[i];
    return next(std::move(votes));
  }
  const Prompt& blank = prompter_->blank();
  return std::make_unique<VoteJob>(
      runtime_, completion, Continue(blank, reading_), blank.question_end,
      [this, votes = std::move(votes), &completion, next](std::vector<float> blank_votes) {
        memo_->blank_votes = std::move(blank_votes);
        return Discount(votes, completion, next);
      });
}

std::unique_ptr<Job> ReadContext::MakeAnswerJob(const Prompt& prompt, Continuation continuation,
                                                Completion& completion) {
  const ReadState& read = completion.read();
  completion.answer().cached_tokens =
      std::max<int64_t>(0, std::ssize(continuation.text.shared) - (read.total - read.cached));
  completion.answer().stats.read_tokens_per_s = reading_->tokens_per_s;
  return std::make_unique<AnswerJob>(runtime_, completion, std::move(continuation),
                                     prompt.passages_begin);
}

SearchOrder ReadContext::OrderSearch() const {
  if (memo_->index != nullptr) return {memo_->index};
  return {nullptr, {prompter_, &prompter_->document()}, SearchFilesOf(*reading_)};
}

void ReadContext::Keep(std::shared_ptr<const SearchIndex> index) {
  memo_->index = std::move(index);
  if (stores_ && !std::exchange(memo_->index_saved, true)) SaveSearchIndex();
}

void ReadContext::SaveSearchIndex() const {
  if (memo_->index == nullptr || !runtime_.Saves()) return;
  longhaul::SaveSearchIndex(runtime_, *reading_, *memo_->index);
}

std::unique_ptr<Job> ReadContext::MakeRankJob(const Asking& asking, std::span<const float> votes) {
  // Shared with the searcher's thread, which may outlive the request.
  const auto rankings = std::make_shared<std::vector<Ranking>>();
  SearchOrder order = OrderSearch();
  order.search = [rankings, query = Query{Asked(asking.question.text), asking.question.earlier,
                                          prompter_->Locate(votes)}](const SearchIndex& index,
                                                                     const SearchModels& models) {
    *rankings = Rank(index, models, query);
  };
  const auto settle = [this, asking, rankings](std::shared_ptr<const SearchIndex> index) {
    Keep(std::move(index));
    return MakeLikelihoodJob(asking, std::move(*rankings));
  };
  return std::make_unique<SearchJob>(runtime_, *asking.completion, asking.claim, std::move(order),
                                     settle);
}

std::unique_ptr<Job> ReadContext::MakeLikelihoodJob(const Asking& asking,
                                                    std::vector<Ranking> rankings) {
  const Passages& passages = memo_->index->passages();
  const Ranking& ranking = rankings.front();
  const size_t doubts = asking.out_of_reach ? CountDoubts(passages, ranking) : 0;
  std::vector<int64_t> places;
  for (const Candidate& candidate : std::span(ranking.candidates).first(doubts)) {
    if (const auto place = prompter_->TokensThrough(passages[candidate.passage].text)) {
      places.push_back(*place);
    }
  }
  if (doubts == 0 || places.size() < doubts) return MakeChoiceJob(asking, std::move(rankings));
  LikelihoodJob::Order order = {asking.claim,
                                reading_,
                                prompter_->blank().tokens.shared,
                                prompter_->retired_blocks(),
                                std::move(places),
                                ranking.wording};
  order.next = [this, asking,
                rankings = std::move(rankings)](std::span<const float> logprobs) mutable {
    Settle(logprobs, rankings.front());
    return MakeChoiceJob(asking, std::move(rankings));
  };
  return std::make_unique<LikelihoodJob>(runtime_, *asking.completion, std::move(order));
}

std::unique_ptr<Job> ReadContext::MakeChoiceJob(const Asking& asking,
                                                std::vector<Ranking> rankings) {
  const auto found = std::make_shared<Rereading>();
  SearchOrder order = OrderSearch();
  order.search = [found, prompter = prompter_, &runtime = runtime_,
                  turns = std::vector(asking.turns.begin(), asking.turns.end()),
                  question = asking.question, rankings = std::move(rankings),
                  exact = asking.completion->reach() == Reach::kExact](
                     const SearchIndex& index, const SearchModels& /*models*/) {
    *found = Reread(*prompter, runtime.setup().rules, runtime.tokenizer(), index.passages(),
                    Choose(index, rankings), turns, question, exact);
  };
  const auto answer = [this, asking, found](const std::shared_ptr<const SearchIndex>& /*index*/) {
    Answer& answer = asking.completion->answer();
    answer.sources = std::move(found->excerpts.sources);
    answer.weak_match = found->excerpts.weak;
    answer.omitted_sources = found->excerpts.omitted;
    Continuation continuation = Continue(found->prompt, asking.reading);
    continuation.reach = found->reach;
    // The blocks before the frame have to be in the index already.
    const int64_t framed = found->frame.first_stripe * runtime_.setup().rules.block_tokens;
    if (framed <= std::ssize(continuation.text.shared)) continuation.frame = found->frame;
    return MakeAnswerJob(found->prompt, std::move(continuation), *asking.completion);
  };
  return std::make_unique<SearchJob>(runtime_, *asking.completion, asking.claim, std::move(order),
                                     answer);
}

std::unique_ptr<Job> ReadContext::MakeJob(std::string_view question, Completion& completion) {
  return MakeJob({}, reading_, question, completion);
}

std::unique_ptr<Job> ReadContext::MakeJob(std::span<const Turn> turns,
                                          std::shared_ptr<const Reading> reading,
                                          std::string_view text, Completion& completion) {
  Prompter::CheckScoring(completion.scores_prompt());
  Prompter::CheckQuestion(text);
  Question question = {std::string(text)};
  for (const Turn& turn : turns.last(std::min(turns.size(), Query::kMostEarlier))) {
    question.earlier.insert(question.earlier.begin(), Asked(turn.question));
  }
  return MakeJob(turns, std::move(reading), question, prompter_->Plain(turns, question),
                 completion);
}

std::unique_ptr<Job> ReadContext::MakeJob(std::span<const Turn> turns,
                                          std::shared_ptr<const Reading> reading,
                                          const Question& question, const Prompt& prompt,
                                          Completion& completion) {
  const Rules& rules = runtime_.setup().rules;
  Continuation plain = Continue(prompt, reading);
  const bool in_reach = prompt.question_end <= rules.exact_tokens;
  if (rules.reread_tokens == 0 || tokens() == 0 || (in_reach && !question.about_text)) {
    plain.reach = completion.reach();
    return MakeAnswerJob(prompt, std::move(plain), completion);
  }
  const Asking asking = {turns,
                         std::move(reading),
                         question,
                         &completion,
                         plain.ClaimFor(completion, {}),
                         !in_reach && completion.reach() != Reach::kExact};
  if (!asking.out_of_reach) return MakeRankJob(asking, {});
  const auto search = [this, asking](const std::vector<float>& votes) {
    return MakeRankJob(asking, votes);
  };
  return std::make_unique<VoteJob>(runtime_, completion, std::move(plain), prompt.question_end,
                                   [this, &completion, search](std::vector<float> votes) {
                                     return Discount(std::move(votes), completion, search);
                                   });
}

Answer ReadContext::Ask(std::string_view question, const TextCallback& on_text,
                        const Options& options) {
  return RunAlone(runtime_, *this, question, on_text, options);
}

}  // namespace longhaul
