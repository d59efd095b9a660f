#include "options/flags/table.h"

namespace hearth {
namespace {

using namespace flag_table;

// clang-format off
constexpr Flag kFlags[] = {
  {"--allow-requantize", "", "", kQuantize, "Accept weights that are already quantised",
   [](O& o, V) { o.quantize.requantize = true; }},
  {"--pure", "", "", kQuantize, "Give every matrix the same format", [](O& o, V) { o.quantize.pure = true; }},
  {"--output-tensor-type", "FORMAT", "", kQuantize, "The format of the head", [](O& o, V v) { o.quantize.head_type = v; }},
  {"--token-embedding-type", "FORMAT", "", kQuantize, "The format of the embedding",
   [](O& o, V v) { o.quantize.embedding_type = v; }},
  {"--dry-run", "", "", kQuantize, "Print the size and write nothing", [](O& o, V) { o.quantize.dry_run = true; }},
  {"--imatrix --tensor-type --tensor-type-file --prune-layers --override-kv", "VALUE", "", kQuantize, "", nullptr},
  {"--keep-split --leave-output-tensor", "", "", kQuantize, "", nullptr},
};
// clang-format on

}  // namespace

std::span<const Flag> quantize_flags() { return kFlags; }

}  // namespace hearth
