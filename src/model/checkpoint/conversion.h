#pragma once

#include <set>

#include "format/model_file.h"
#include "model/checkpoint/rearrange.h"

namespace hearth {

// A checkpoint on its way to GGUF's terms. What most families share is done first; the family then does the rest. Keys
// are named without the architecture's prefix, and tensors without "blk.N.".
class Conversion {
 public:
  Conversion(const Metadata& config, const SafeTensors& tensors, std::string_view architecture);

  const Metadata& config() const { return config_; }
  int64_t config_size(std::string_view key) const;  // must be 1 or more
  // Fails unless config.json meets this; `what` is the setting that would not be honoured.
  static void require(bool supported, std::string_view what);

  int layers() const { return layers_; }
  Tensor layer_tensor(int layer, std::string_view name) const;  // an empty handle if there is none

  Metadata& metadata() { return file_.metadata; }
  std::string key(std::string_view name) const { return prefix_ + std::string(name); }
  int64_t head_size() const { return file_.metadata.integer(key("attention.key_length")); }
  void set_head_size(int64_t size, int64_t rotated, std::string_view suffix = "");
  // These do nothing where config.json lacks the key.
  void copy_count(std::string_view config_key, std::string_view name);
  void copy_number(std::string_view config_key, std::string_view name);

  // Renames `from`, and "from.weight" and its like, in every layer and outside them.
  void rename(std::string_view from, std::string_view to);
  // Replaces each tensor that rename() would find under `stem`.
  void change(std::string_view stem, const std::function<Tensor(const Tensor&)>& replacement);
  // Replaces it by two.
  void split(std::string_view from, std::string_view first, std::string_view second,
             const std::function<Tensor(const Tensor&, int part)>& part_of);
  void add_vector(std::string name, const std::vector<float>& numbers);

  // Puts the two dimensions that RoPE turns together next to each other, in attn_q and attn_k.
  void make_rotated_pairs_adjacent();

  // Fails if a tensor of a layer still has the checkpoint's name. Others that do, such as a vision tower's, are
  // dropped.
  ModelFile finish() &&;

 private:
  void import_tensors(const SafeTensors& tensors);
  void convert_sizes();
  void convert_rope();
  std::vector<std::string> names_under(std::string_view stem) const;
  void put(std::string name, Tensor tensor);

  const Metadata& config_;
  std::string prefix_;
  int layers_;
  ModelFile file_;
  std::set<std::string> unconverted_;
};

}  // namespace hearth
