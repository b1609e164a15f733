#pragma once

#include <memory>

#include "io/file_source.h"
#include "io/hub/options.h"
#include "io/model_files.h"

namespace longhaul {

// The files of one commit of a model: the commit that the cache has for the revision, or else the
// one that the hub names first. The network is used only for what the cache can't answer.
std::unique_ptr<FileSource> OpenHubSource(HubId id, HubOptions options, FetchCallbacks callbacks);

}  // namespace longhaul
