// A BERT-type model, as its configuration files describe it.
#pragma once

#include <cstdint>
#include <string>

#include "io/model_files.h"

namespace longhaul {

struct EncoderSpec {
  // What is made of the last layer.
  enum class Head {
    kMean,   // An embedding: the mean of the tokens.
    kFirst,  // An embedding: the first token.
    kScore,  // A cross-encoder's logit.
  };

  int64_t layers = 0;
  int64_t hidden = 0;
  int64_t intermediate = 0;
  int64_t heads = 0;
  int64_t vocab = 0;
  int64_t most_tokens = 0;  // Of an input.
  int64_t positions = 0;
  int64_t token_types = 0;
  int64_t first_position = 0;  // RoBERTa counts from past its padding's id.
  float norm_epsilon = 0;
  bool roberta = false;
  Head head = Head::kMean;
  // What an embedding model wants before each kind of text.
  std::string query_prefix;
  std::string passage_prefix;
};

// Reads config.json and, for an embedding model, the files of Sentence Transformers. Throws
// kBadInput, also if the model is of the other kind.
EncoderSpec LoadEncoderSpec(ModelFiles& files, bool cross_encoder);

}  // namespace longhaul
