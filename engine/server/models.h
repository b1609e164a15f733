// /v1/models: the model, and each named context as if it were one.
#pragma once

#include <string>

#include "engine/server/dialect.h"

namespace longhaul::server {

// The name that replies give the model.
std::string NameOfModel(const Config& config);

// The context that a request's `model` stands for, or nothing.
std::string ContextOf(const std::string& id, const Model& model);

Json ListModels(const Model& model);
// Any id that is no context's is the model's.
Json DescribeModel(const std::string& id, const Model& model);

}  // namespace longhaul::server
