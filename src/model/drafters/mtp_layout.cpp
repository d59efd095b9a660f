#include "model/drafters/mtp_layout.h"

#include <fmt/format.h>

#include "base/error.h"
#include "base/log.h"
#include "model/checkpoint/rearrange.h"

namespace hearth {
namespace {

constexpr std::pair<std::string_view, std::string_view> kNames[] = {
    {"mtp.layers.0.", ""},
    {"mtp.fc.", "nextn.eh_proj."},
    {"mtp.pre_fc_norm_embedding.", "nextn.enorm."},
    {"mtp.pre_fc_norm_hidden.", "nextn.hnorm."},
    {"mtp.norm.", "nextn.shared_head_norm."},
    {"mtp.shared_head.norm.", "nextn.shared_head_norm."},
    {"mtp.shared_head.head.", "nextn.shared_head_head."},
    {"mtp.embed_tokens.", "nextn.embed_tokens."},
};

std::string key_of(const Metadata& metadata, std::string_view name) {
  return fmt::format("{}.{}", metadata.text("general.architecture"), name);
}

void stack_experts(ModelFile& file, int64_t layer, std::string_view part) {
  std::vector<Tensor> matrices;
  while (auto found =
             file.tensors.extract(fmt::format("blk.{}.mlp.experts.{}.{}_proj.weight", layer, matrices.size(), part))) {
    matrices.push_back(std::move(found.mapped()));
  }
  if (matrices.empty()) return;
  Tensor all = stacked(std::move(matrices));
  all.name = fmt::format("blk.{}.ffn_{}_exps.weight", layer, part);
  file.add(std::move(all));
}

}  // namespace

std::string name_as_layer(std::string_view name, int64_t layer) {
  for (const auto& [from, to] : kNames) {
    if (name.starts_with(from)) return fmt::format("blk.{}.{}{}", layer, to, name.substr(from.size()));
  }
  return std::string(name);
}

void count_mtp_layer(Metadata& metadata) {
  const int64_t layer = metadata.integer(key_of(metadata, "block_count"));
  metadata.set_integer(key_of(metadata, "block_count"), layer + 1);
  metadata.set_integer(key_of(metadata, "nextn_predict_layers"), 1);
  const std::string kinds_key = key_of(metadata, "attention.recurrent_layers");
  if (const std::span<const int64_t> given = metadata.integers(kinds_key); std::ssize(given) == layer) {
    std::vector<int64_t> kinds(given.begin(), given.end());
    kinds.push_back(0);
    metadata.set_integers(kinds_key, std::move(kinds), ValueType::boolean);
  }
}

void move_mtp_block_to_layer(ModelFile& file) try {
  if (!file.find(kMtpMarker) || file.metadata.integer(key_of(file.metadata, "nextn_predict_layers"), 0) != 0) return;
  const int64_t layer = file.metadata.integer(key_of(file.metadata, "block_count"));
  ModelFile moved = file;
  for (const auto& [name, tensor] : file.tensors) {
    if (!name.starts_with("mtp.")) continue;
    const std::string new_name = name_as_layer(name, layer);
    moved.rename(name, new_name);
    // These norms are stored as the checkpoint has them, which multiplies by 1 + w.
    if (new_name.ends_with("norm.weight")) moved.add(map_floats(moved.find(new_name), [](float w) { return 1 + w; }));
  }
  for (const char* part : {"gate", "up", "down"}) stack_experts(moved, layer, part);
  count_mtp_layer(moved.metadata);
  file = std::move(moved);
} catch (const Error& error) {
  log_warning("the file's MTP block is left out: {}", error.what());
}

}  // namespace hearth
