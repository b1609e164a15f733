#include "engine/model/tensor_names.h"

#include <fmt/core.h>

#include <utility>

#include "io/model_files.h"

namespace longhaul {

std::string TensorNames::FromGguf(const std::string& name) const {
  using Names = std::pair<std::string_view, std::string_view>;
  const size_t last_dot = name.rfind('.');
  if (last_dot == std::string::npos) return name;
  const std::string stem = name.substr(0, last_dot);
  for (const auto& [theirs, ours] : {Names{"token_embd", kEmbedding},
                                     Names{"output_norm", kFinalNorm}, Names{"output", kHead}}) {
    if (stem == theirs) return std::string(ours) + name.substr(last_dot);
  }
  if (!stem.starts_with("blk.")) return name;
  const size_t dot = stem.rfind('.');
  for (const auto& [theirs, ours] :
       {Names{"attn_norm", attention_norm}, Names{fused_qkv() ? "attn_qkv" : "attn_q", qkv[0]},
        Names{"attn_k", qkv[1]}, Names{"attn_v", qkv[2]}, Names{"attn_q_norm", query_norm},
        Names{"attn_k_norm", key_norm}, Names{"attn_output", output},
        Names{"post_attention_norm", attention_post_norm}, Names{"ffn_norm", mlp_norm},
        Names{fused_gate_up() ? "ffn_up" : "ffn_gate", gate_up[0]}, Names{"ffn_up", gate_up[1]},
        Names{"ffn_down", down}, Names{"post_ffw_norm", mlp_post_norm},
        Names{"ffn_gate_inp", router}, Names{"ffn_gate_exps", experts_gate_up[0]},
        Names{"ffn_up_exps", experts_gate_up[1]}, Names{"ffn_gate_up_exps", experts_fused},
        Names{"ffn_down_exps", experts_down}}) {
    if (ours.empty() || stem.substr(dot + 1) != theirs) continue;
    return fmt::format("model.layers{}.{}{}", stem.substr(3, dot - 3), ours, name.substr(last_dot));
  }
  return name;
}

// Published files put the whole text model under "language_model". Those that are saved as
// transformers holds them in memory put its body under "model.language_model".
std::string NameInMultimodal(ModelFiles& files, const std::string& name) {
  constexpr std::string_view kBody = "model.";
  std::string inner =
      name.starts_with(kBody) ? "model.language_model." + name.substr(kBody.size()) : name;
  return files.Tensor(inner) != nullptr ? inner : "language_model." + name;
}

bool IsVisionTensor(std::string_view name) {
  if (name.starts_with("model.")) name.remove_prefix(name.find('.') + 1);
  return name.starts_with("vision_tower.") || name.starts_with("multi_modal_projector.");
}

}  // namespace longhaul
