#include "engine/server/models.h"

#include <filesystem>
#include <string_view>
#include <system_error>

#include "engine/server/failure.h"

namespace longhaul::server {
namespace {

constexpr std::string_view kPrefix = "context:";

}  // namespace

std::string NameOfModel(const Config& config) {
  if (!config.server.model_name.empty()) return config.server.model_name;
  std::error_code absent;
  const std::filesystem::path path = config.model.path;
  if (!std::filesystem::exists(path, absent)) return path;
  const std::filesystem::path whole = std::filesystem::absolute(path, absent).lexically_normal();
  return (whole.has_filename() ? whole : whole.parent_path()).filename();
}

std::string ContextOf(const std::string& id, const Model& model) {
  if (id == kPrefix) throw Failure(400, "model has no name after \"context:\"", "model");
  if (id.starts_with(kPrefix)) return id.substr(kPrefix.size());
  return id != model.name && model.service.HasContext(id) ? id : "";
}

Json DescribeModel(const std::string& id, const Model& model) {
  // The two names of the length are vLLM's and OpenRouter's.
  Json json = {{"id", model.name},
               {"object", "model"},
               {"created", model.started},
               {"owned_by", "longhaul"},
               {"max_model_len", model.service.most_tokens()},
               {"context_length", model.service.most_tokens()}};
  if (!ContextOf(id, model).empty()) json.update({{"id", id}, {"parent", model.name}});
  return json;
}

Json ListModels(const Model& model) {
  Json list = Json::array({DescribeModel(model.name, model)});
  for (const std::string& name : model.service.ContextNames()) {
    const bool is_plain = name != model.name && !name.starts_with(kPrefix);
    list.push_back(DescribeModel(is_plain ? name : std::string(kPrefix) + name, model));
  }
  return {{"object", "list"}, {"data", std::move(list)}};
}

}  // namespace longhaul::server
