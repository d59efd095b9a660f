#include "options/flags/table.h"

namespace hearth {
namespace {

using namespace flag_table;

void append_rules(O& o, V path) {
  for (const std::string& line : split_list(read_text_file(std::string(path)), "\r\n")) {
    std::ranges::move(split_list(line.substr(0, line.find('#')), " \t"), std::back_inserter(o.quantize.tensor_types));
  }
}

// clang-format off
constexpr Flag kFlags[] = {
  {"--allow-requantize", "", "", kQuantize, "Accept weights that are already quantised",
   [](O& o, V) { o.quantize.requantize = true; }},
  {"--pure", "", "", kQuantize, "Give every matrix the same format", [](O& o, V) { o.quantize.pure = true; }},
  {"--output-tensor-type", "FORMAT", "", kQuantize, "The format of the head", [](O& o, V v) { o.quantize.head_type = v; }},
  {"--token-embedding-type", "FORMAT", "", kQuantize, "The format of the embedding",
   [](O& o, V v) { o.quantize.embedding_type = v; }},
  {"--dry-run", "", "", kQuantize, "Print the size and write nothing", [](O& o, V) { o.quantize.dry_run = true; }},
  {"--leave-output-tensor", "", "", kQuantize, "Keep the head in the format that it has",
   [](O& o, V) { o.quantize.leave_head = true; }},
  {"--tensor-type", "REGEX=FORMAT", "", kQuantize, "The format of matrices whose names match; may be repeated",
   [](O& o, V v) { o.quantize.tensor_types.emplace_back(v); }},
  {"--tensor-type-file", "FILE", "", kQuantize, "Such rules, separated by spaces or lines", append_rules},
  {"--imatrix", "FILE", "", kQuantize, "Round most carefully the weights that llama-imatrix found to matter",
   [](O& o, V v) { o.quantize.importance_file = v; }},
  {"--include-weights", "NAME", "", kQuantize, "Use --imatrix only for tensors whose names hold this; may be repeated",
   [](O& o, V v) { o.quantize.included.emplace_back(v); }},
  {"--exclude-weights", "NAME", "", kQuantize, "Do not use it for those whose names hold this; may be repeated",
   [](O& o, V v) { o.quantize.excluded.emplace_back(v); }},
  {"--keep-split", "", "", kQuantize, "Write as many parts as the input has", [](O& o, V) { o.quantize.keep_split = true; }},
  {"--prune-layers", "N,...", "", kQuantize, "", nullptr},
};
// clang-format on

}  // namespace

std::span<const Flag> quantize_flags() { return kFlags; }

}  // namespace hearth
