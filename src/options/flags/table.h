#pragma once

#include <algorithm>

#include "base/error.h"
#include "options/flags.h"
#include "options/values.h"

// What the files of this folder, one for each topic, write their rows with.
namespace hearth {

std::span<const Flag> model_flags();
std::span<const Flag> memory_flags();
std::span<const Flag> cache_flags();
std::span<const Flag> drafting_flags();
std::span<const Flag> engine_flags();
std::span<const Flag> sampling_flags();
std::span<const Flag> chat_flags();
std::span<const Flag> server_flags();
std::span<const Flag> router_flags();
std::span<const Flag> run_flags();
std::span<const Flag> plan_flags();
std::span<const Flag> bench_flags();
std::span<const Flag> compare_flags();
std::span<const Flag> perplexity_flags();
std::span<const Flag> quantize_flags();
std::span<const Flag> logging_flags();

namespace flag_table {

using O = Options;
using V = std::string_view;

constexpr int kServing = kServe | kPlan;
constexpr int kChatting = kRun | kServing;
constexpr int kSized = kChatting | kPerplexity;  // bench works out its own context
constexpr int kLoading = kSized | kBench;
constexpr int kOpening = kLoading | kQuantize | kShow;
constexpr int kManaging = kPull | kPush | kList | kPs | kStop | kRemove | kCopy | kCreate;
constexpr int kAny = kOpening | kCompare | kManaging;
constexpr int kMaxPositions = 1 << 24;
constexpr bool kSweeps = true;

inline Colours to_colours(V text) {
  return text == "auto" ? Colours::automatic : to_bool(text) ? Colours::on : Colours::off;
}

}  // namespace flag_table
}  // namespace hearth
