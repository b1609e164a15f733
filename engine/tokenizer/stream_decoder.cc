#include "engine/tokenizer/stream_decoder.h"

#include "engine/common/utf8.h"

namespace longhaul {

StreamDecoder::StreamDecoder(const Tokenizer& tokenizer, bool starts_text)
    : tokenizer_(&tokenizer), strip_space_(starts_text && tokenizer.strips_leading_space()) {}

std::string StreamDecoder::Push(int32_t id) {
  if (tokenizer_->IsSpecial(id)) return {};
  pending_ += tokenizer_->TokenBytes(id);
  if (strip_space_ && !pending_.empty()) {
    if (pending_[0] == ' ') pending_.erase(0, 1);
    strip_space_ = false;
  }
  return TakeUtf8(pending_, /*at_end=*/false);
}

std::string StreamDecoder::Finish() { return TakeUtf8(pending_, /*at_end=*/true); }

}  // namespace longhaul
