// Which file of a repository on the hub an id means. The choice is made among all of its files, so
// it doesn't depend on which of them are cached, and a model that is cached needs no network.
#pragma once

#include <string>

#include "io/file_source.h"
#include "io/notice.h"

namespace longhaul {

// Whether it has GGUF models, and no safetensors to go before them. Where the hub refuses to say,
// the cache decides, and opening the model then gives the reason.
bool HoldsOnlyGguf(FileSource& source);

// The first part of the model that `tag` picks. With no tag, that is the only model, or Q4_K_M.
// Throws kBadInput with the choices. `repo` is for messages.
std::string ChooseGguf(FileSource& source, const std::string& repo, const std::string& tag,
                       const NoticeFn& notice);

}  // namespace longhaul
