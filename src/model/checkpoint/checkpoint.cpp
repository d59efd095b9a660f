#include "model/checkpoint/checkpoint.h"

#include "base/error.h"
#include "model/checkpoint/conversion.h"
#include "model/checkpoint/settings_files.h"
#include "model/families/families.h"

namespace hearth {
namespace {

// The folder's name, or for models--OWNER--NAME/snapshots/COMMIT the repository's.
std::string model_name(const std::filesystem::path& folder) {
  const std::filesystem::path whole = std::filesystem::canonical(folder);
  const std::string repository = whole.parent_path().parent_path().filename().string();
  return repository.starts_with("models--") ? repository.substr(repository.rfind("--") + 2) : whole.filename().string();
}

ModelFile convert(const std::filesystem::path& folder, const Metadata& config, const SafeTensors& tensors) try {
  const Family& family = family_of_model_type(config.text("model_type"));
  Conversion conversion(config, tensors, family.architecture);
  family.convert(conversion);
  return std::move(conversion).finish();
} catch (const Error& error) {
  fail("{}: {}", folder.string(), error.what());
}

}  // namespace

ModelFile open_checkpoint(const std::filesystem::path& folder, ReadMode mode) {
  const Metadata config = read_config(folder);
  ModelFile file = convert(folder, config, read_safetensors(folder, mode));
  file.metadata.set_text("general.type", "model");
  file.metadata.set_text("general.name", model_name(folder));
  const Tensor embedding = file.find("token_embd.weight");
  if (!embedding) fail("{} lacks the tensor embed_tokens.weight", folder.string());
  if (embedding.rows > kLargestCount)
    fail("{} has a vocabulary of more than {} tokens", folder.string(), kLargestCount);
  add_text_settings(folder, config, embedding.rows, file.metadata);
  return file;
}

}  // namespace hearth
