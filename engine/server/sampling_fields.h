#pragma once

#include <initializer_list>
#include <string_view>

#include "engine/server/fields.h"
#include "longhaul/config.h"

namespace longhaul::server {

// The fields that every API here spells alike, over the server's own settings. A request with no
// seed gets a new one, unless the server has one.
SamplingSettings ReadSampling(const Fields& fields, SamplingSettings settings,
                              std::initializer_list<std::string_view> max_tokens_keys,
                              std::string_view seed_key);

}  // namespace longhaul::server
