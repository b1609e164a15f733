#include "engine/settings/table.h"

namespace longhaul {

std::vector<Setting> SettingsOf(Config& config) {
  ModelSettings& model = config.model;
  AttentionSettings& attention = config.attention;
  CacheSettings& cache = config.cache;
  SpeculationSettings& speculation = config.speculation;
  SamplingSettings& sampling = config.sampling;
  ServerSettings& server = config.server;
  return {
      {"model.path", ModelPathField(model.path), "The model to run."},
      {"model.device", DeviceField(model.device),
       "Where the model runs. auto takes the first GPU, or says why it takes the CPU. Several GPUs "
       "each take some of the layers."},
      {"model.weights", ChoiceField(model.weights, {"auto", "q8", "q4"}),
       "The weights' type in memory. auto keeps them as stored. q8 and q4 quantise them while they "
       "load."},
      {"model.threads", CountField(model.threads, 0, 1024),
       "Threads for arithmetic. 0 takes the cores that the process may use."},
      {"model.isa",
       ChoiceField(model.isa, {"auto", "portable", "avx2", "avx2_vnni", "avx512", "avx512_vnni",
                               "avx512_bf16", "amx", "neon"}),
       "The instruction set of the CPU kernels. auto takes the best that the CPU has, short of "
       "amx."},
      {"model.thinking",
       ChoiceField(model.thinking, {"auto", "on", "off", "low", "medium", "high"}),
       "Whether, and how hard, a model that can think does so. auto is its template's own choice."},

      {"attention.exact_tokens", ExactTokensField(attention.exact_tokens),
       "Attention is the model's own up to this length. trained is throughout a text that fits the "
       "trained length, and for at most 8192 tokens of a longer one. auto is the same, but a small "
       "model is asked about any text as about a longer one. all never retrieves."},
      {"attention.block_tokens", CountChoiceField(attention.block_tokens, {16, 32, 64, 128}),
       "Tokens in a block, the unit of retrieval, caching and disk reads."},
      {"attention.sink_tokens", CountField(attention.sink_tokens, 0),
       "The first tokens of the text, which every token attends to."},
      {"attention.window_tokens", CountField(attention.window_tokens, 16),
       "The latest tokens, which every token attends to. At least one block."},
      {"attention.top_k", CountField(attention.top_k, 0),
       "Blocks retrieved per token and KV head. 0 leaves only the sink and the window."},
      {"attention.tail_tokens", CountField(attention.tail_tokens, 1),
       "The last tokens of a raw prompt, which retrieve as a question does."},
      {"attention.reread_tokens", CountField(attention.reread_tokens, 0),
       "The most tokens of found passages to read again just before a question. 0 is off."},
      {"attention.read", ChoiceField(attention.read, {"window", "retrieve"}),
       "What a document's tokens attend to as it is read. window is the sink and the window. "
       "retrieve adds top_k blocks, and is slower."},
      {"attention.copy_heads", RealField(attention.copy_heads, 0, 1),
       "The share of KV heads whose index has a key per token. The rest have one per block."},
      {"attention.carry", RealField(attention.carry, 0, 1, Ends::kLowOnly),
       "The share of a selected block's votes that it keeps for the next token."},
      {"attention.far_heads", ChoiceField(attention.far_heads, {"copy", "all"}),
       "The KV heads that attend to retrieved blocks, and so keep them. With copy_heads at 0, all "
       "do."},
      {"attention.retrieve", ChoiceField(attention.retrieve, {"unmatched", "always"}),
       "When an answer attends to retrieved blocks. unmatched is unless the search has found "
       "passages that match well."},

      {"search.embedder", SearchModelField(config.search.embedder),
       "The model that finds passages by their meaning. auto chooses by the text's language."},
      {"search.reranker", SearchModelField(config.search.reranker),
       "The cross-encoder that orders the best passages. auto chooses by the text's language."},

      {"cache.device", CapacityField(cache.device, false),
       "The block cache on each GPU. It has no effect on the CPU."},
      {"cache.host", CapacityField(cache.host, false), "The block cache in RAM."},
      {"cache.disk", CapacityField(cache.disk, true),
       "The most that cache.dir may hold. 0 is none, and keeps nothing."},
      {"cache.dir", FolderField(cache.dir),
       "Where the block store lives. Empty is longhaul/ in XDG_CACHE_HOME, or in ~/.cache."},
      {"cache.io", ChoiceField(cache.io, {"auto", "uring", "threads"}),
       "How the disk is read. auto tries io_uring, then falls back to threads."},
      {"cache.kv", ChoiceField(cache.kv, {"auto", "q8"}),
       "The type of stored keys and values. auto is 16 bits, and q8 half that."},
      {"cache.persist", FlagField(cache.persist),
       "Keeps every read on disk, for later runs. With false, nothing is left behind."},
      {"cache.experts", CountField(cache.experts, 0),
       "For a mixture of experts, how many of each layer stay in memory. The others are read from "
       "the model's files as they are needed. 0 is as many as fit."},

      {"speculation.mode", ChoiceField(speculation.mode, {"auto", "off", "lookup", "draft"}),
       "Who guesses tokens ahead. auto uses every drafter, as far as it pays. lookup and draft "
       "always use that kind. The answer is the same."},
      {"speculation.drafts", ModelListField(speculation.drafts),
       "Small models with the same tokenizer, to draft with."},
      {"speculation.depth", CountField(speculation.depth, 0, 63),
       "The most tokens to guess ahead. 0 is 31 for auto, 8 for lookup and 4 for draft."},

      {"batch.size", CountField(config.batch.size, 1),
       "The most questions or prompts to run together. Fewer do when memory is short."},

      {"sampling.temperature",
       OrAuto(sampling.temperature, RealField(sampling.temperature, 0, 100)),
       "Divides the logits. 0 always picks the likeliest token. auto is the model's own, or 0."},
      {"sampling.max_tokens", OrAuto(sampling.max_tokens, CountField(sampling.max_tokens, 0)),
       "The most tokens in an answer. auto is 512, or 8192 through the server or if the model may "
       "think."},
      {"sampling.top_p", OrAuto(sampling.top_p, RealField(sampling.top_p, 0, 1, Ends::kHighOnly)),
       "Keeps the fewest likeliest tokens that hold this much probability. 1 is off. auto is the "
       "model's own, or off."},
      {"sampling.top_k", OrAuto(sampling.top_k, CountField(sampling.top_k, 0)),
       "Keeps this many of the likeliest tokens. 0 is off. auto is the model's own, or off."},
      {"sampling.min_p", OrAuto(sampling.min_p, RealField(sampling.min_p, 0, 1)),
       "Drops tokens whose probability is below this share of the likeliest's. 0 is off. auto is "
       "the model's own, or off."},
      {"sampling.repetition_penalty",
       OrAuto(sampling.repetition_penalty, RealField(sampling.repetition_penalty, 0.01, 100)),
       "Divides the logit of a token already in the answer, or multiplies it if negative. 1 is "
       "off. auto is the model's own, or off."},
      {"sampling.presence_penalty", RealField(sampling.presence_penalty, -100, 100),
       "Taken once from the logit of a token already in the answer."},
      {"sampling.frequency_penalty", RealField(sampling.frequency_penalty, -100, 100),
       "Taken from a token's logit for each time that it is in the answer."},
      {"sampling.seed", SeedField(sampling.seed), "The same seed gives the same answer."},
      {"sampling.stop", TextListField(sampling.stop),
       "The answer ends just before the first of these strings."},
      {"sampling.ignore_eos", FlagField(sampling.ignore_eos),
       "Goes on past the model's end tokens."},
      {"sampling.stop_loops", FlagField(sampling.stop_loops),
       "Stops an answer of ask or chat that only repeats itself, unless ignore_eos is set."},
      {"sampling.thinking_tokens",
       OrAuto(sampling.thinking_tokens, CountField(sampling.thinking_tokens, 0)),
       "Ends the model's thinking after so many tokens. auto follows model.thinking."},

      {"server.host", TextField(server.host), "The address to listen on. 0.0.0.0 is every one."},
      {"server.port", CountField(server.port, 0, 65535),
       "The port to listen on. 0 takes a free one."},
      {"server.model_name", TextField(server.model_name),
       "The model's name in replies. Empty is its Hugging Face id, or the last part of its path."},
      {"server.queue", CountField(server.queue, 1),
       "The most answers that may be waiting or under way. Further requests get a 429."},
      {"server.connections", CountField(server.connections, 1, 10000),
       "The most connections. Further ones get a 429."},
      {"server.body_mib", CountField(server.body_mib, 1, 4096),
       "The largest request, in MiB, and the most that all large ones may hold together."},
      {"server.timeout_s", RealField(server.timeout_s, 0.1, 86400),
       "How long a client may idle, or fall behind 64 KiB/s as it sends or receives."},
      {"server.drain_s", RealField(server.drain_s, 0, 86400),
       "How long requests may go on after SIGTERM or SIGINT."},
      {"server.kept_prompts", CountField(server.kept_prompts, 0, 1024),
       "The most earlier prompts that stay open for reuse."},
      {"server.persist", FlagField(server.persist),
       "Keeps every client's prompt on disk, for later runs. With false, only those of requests "
       "that have \"store\": true are kept."},
      {"server.log_level",
       ChoiceField(server.log_level, {"debug", "info", "warning", "error", "off"}),
       "The least that the log shows. info has a line for each request, and debug adds those for "
       "/health and /metrics."},
  };
}

}  // namespace longhaul
