#pragma once

#include "base/error.h"
#include "chat/chat.h"
#include "format/model_file.h"
#include "options/options.h"

// From a command line to a loaded model.
namespace hearth {

// Those of -m and -hf, then the bare arguments: a path if there is such a file, and otherwise owner/repo[:tag] if it
// looks like one. Fails if there is none.
std::vector<ModelSource> named_models(const Options& options);

// The one model that the command line names.
ModelSource named_model(const Options& options);

// A repository held a router's presets in place of a model.
class PresetsFound : public Error {
 public:
  PresetsFound(const std::string& repository, std::string path);

  std::string path;
};

// What open_model() takes. Downloads the model if need be.
std::string locate_model(const ModelSource& source, const Options& options);

ModelFile open_located(const std::string& location, const Options& options);

inline ModelFile open_named_model(const Options& options) {
  return open_located(locate_model(named_model(options), options), options);
}

// Its CPUs, NUMA nodes, priority and locking of memory.
void prepare_process(const MemoryOptions& memory);

// The load settings with the drafter that the options name, downloaded if need be, or else any beside the model.
LoadSettings with_located_drafter(const ModelFile& file, const std::string& location, const Options& options);

// Given the model's location, it also looks for a drafter there.
std::unique_ptr<Chat> load_chat(const ModelFile& file, const Options& options, const std::string& location = {});

}  // namespace hearth
