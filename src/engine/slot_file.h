#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

#include "engine/engine.h"
#include "engine/prefix_tree.h"

// A cached sequence in a file. Its tokens are enough to compute the rest again, so a file outlives any change in how
// pages are laid out. These use sequence 0 and need the whole cache, so no request may be running.
namespace hearth {

// Tells apart runners whose pages or states differ in any way, by what a fixed prompt leaves in them.
uint64_t cache_fingerprint(PrefixTree& tree);

struct SlotOwner {
  std::string_view model;
  uint64_t fingerprint = 0;
};

// Writes `tokens` and what the tree holds for them.
SlotFile write_slot_file(const std::filesystem::path& path, const SlotOwner& owner, PrefixTree& tree,
                         std::span<const Token> tokens);

struct RestoredSlot {
  std::vector<Token> tokens;
  std::vector<int> checkpoints;
  size_t bytes = 0;
  bool is_cached = false;  // otherwise the file's pages did not suit, and the tokens have to be processed
};

RestoredSlot read_slot_file(const std::filesystem::path& path, const SlotOwner& owner, PrefixTree& tree);

}  // namespace hearth
