#include "server/router/model_card.h"

#include <fmt/format.h>

#include <algorithm>

#include "chat/settings.h"
#include "format/safetensors.h"
#include "model/families/families.h"
#include "model/load.h"
#include "server/api/service.h"
#include "server/json_value.h"
#include "store/choice.h"

namespace hearth {
namespace {

namespace fs = std::filesystem;

// By the number in general.file_type, as llama.cpp defines them.
constexpr std::string_view kFileTypes[] = {
    "F32",    "F16",    "Q4_0",   "Q4_1",    "",       "",       "",       "Q8_0",   "Q5_0",  "Q5_1",
    "Q2_K",   "Q3_K_S", "Q3_K_M", "Q3_K_L",  "Q4_K_S", "Q4_K_M", "Q5_K_S", "Q5_K_M", "Q6_K",  "IQ2_XXS",
    "IQ2_XS", "Q2_K_S", "IQ3_XS", "IQ3_XXS", "IQ1_S",  "IQ4_NL", "IQ3_S",  "IQ3_M",  "IQ2_S", "IQ2_M",
    "IQ4_XS", "IQ1_M",  "BF16",   "",        "",       "",       "TQ1_0",  "TQ2_0",  "MXFP4"};

std::vector<std::string> capabilities_of(const Metadata& metadata) {
  const ChatCapabilities chat = chat_capabilities(metadata);
  std::vector<std::string> words{"completion"};
  if (chat.tools) words.emplace_back("tools");
  if (chat.thinking) words.emplace_back("thinking");
  return words;
}

std::string heaviest(const std::map<std::string, size_t>& bytes) {
  return bytes.empty() ? "" : std::ranges::max_element(bytes, {}, [](const auto& each) { return each.second; })->first;
}

JsonValue read_object(const fs::path& path) {
  return fs::exists(path) ? JsonValue::parse_object(read_file(path), path.string()) : JsonValue();
}

ModelCard card_of_checkpoint(const fs::path& folder) {
  const JsonValue whole = read_object(folder / kConfigName);
  ModelCard card{"safetensors", std::string(family_of_model_type(whole["model_type"].text()).architecture)};
  card.trained_context = whole["text_config"].or_else(whole)["max_position_embeddings"].integer().value_or(0);
  int64_t parameters = 0;
  std::map<std::string, size_t> bytes;
  for (const auto& [name, tensor] : read_safetensors(folder)) {
    int64_t count = 1;
    for (const int64_t extent : tensor.shape) count *= extent;
    parameters += count;
    bytes[tensor.dtype] += tensor.bytes;
  }
  card.parameter_size = in_ollamas_words(parameters);
  card.quantization = heaviest(bytes);

  Metadata metadata;
  metadata.set_text("general.architecture", card.family);
  if (const fs::path jinja = folder / "chat_template.jinja"; fs::exists(jinja)) {
    metadata.set_text("tokenizer.chat_template", read_file(jinja));
  } else if (const JsonValue text = read_object(folder / "tokenizer_config.json"); text["chat_template"].is_text()) {
    metadata.set_text("tokenizer.chat_template", text["chat_template"].text());
  }
  card.capabilities = capabilities_of(metadata);
  return card;
}

}  // namespace

std::string in_ollamas_words(int64_t parameters) {
  const auto count = static_cast<double>(parameters);
  if (count >= 1e9) return fmt::format("{:.1f}B", count / 1e9);
  return count >= 1e6 ? fmt::format("{:.2f}M", count / 1e6) : fmt::format("{:.0f}K", count / 1e3);
}

std::string quantization_of(const ModelFile& file) {
  const auto number = static_cast<size_t>(file.metadata.integer("general.file_type", -1));
  if (number < std::size(kFileTypes) && !kFileTypes[number].empty()) return std::string(kFileTypes[number]);
  std::map<std::string, size_t> bytes;
  for (const auto& [name, tensor] : file.tensors) bytes[std::string(weight_info(tensor.type).name)] += tensor.bytes();
  return heaviest(bytes);
}

ModelCard card_of(const ModelFile& file) {
  const std::string family(file.metadata.text("general.architecture"));
  return {.family = family,
          .parameter_size = in_ollamas_words(file.parameter_count()),
          .quantization = quantization_of(file),
          .trained_context = static_cast<int>(file.metadata.integer(family + ".context_length", 0)),
          .capabilities =
              is_embedding_model(file) ? std::vector<std::string>{"embedding"} : capabilities_of(file.metadata)};
}

ModelCard read_card(const fs::path& path) {
  return fs::is_directory(path) ? card_of_checkpoint(path) : card_of(open_model(path));
}

}  // namespace hearth
