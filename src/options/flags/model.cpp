#include "options/flags/table.h"

namespace hearth {
namespace {

using namespace flag_table;

void append_models(O& o, V list, bool from_hub) {
  for (const std::string& name : split_list(list)) o.models.push_back({name, from_hub});
}

// clang-format off
constexpr Flag kFlags[] = {
  {"-m --model", "PATH", "LLAMA_ARG_MODEL", kOpening & ~kBench,
   "A GGUF file, a safetensors folder, or random:NAME[:TYPE] for random weights in a published shape",
   [](O& o, V v) { o.models.push_back({std::string(v)}); }},
  {"-m --model", "PATH,...", "", kBench, "GGUF files, safetensors folders, or random:NAME[:TYPE]",
   [](O& o, V v) { append_models(o, v, false); }},
  {"-hf -hfr --hf-repo", "OWNER/REPO[:TAG]", "LLAMA_ARG_HF_REPO", kOpening,
   "A Hugging Face repository, downloaded once; the tag names a quantisation (default: Q4_K_M)",
   [](O& o, V v) { append_models(o, v, true); }},
  {"-hff --hf-file", "FILE", "LLAMA_ARG_HF_FILE", kOpening, "The file in that repository, in place of a tag",
   [](O& o, V v) { o.hub.file = v; }},
  {"-hft --hf-token", "TOKEN", "", kOpening, "For a private or gated repository (default: HF_TOKEN, or the saved login)",
   [](O& o, V v) { o.hub.token = v; }},
  {"--offline", "", "LLAMA_ARG_OFFLINE", kOpening, "Use only what is already downloaded",
   [](O& o, V v) { o.hub.offline = to_bool(v); }},
  {"--mmproj-auto !--no-mmproj !--no-mmproj-auto", "", "LLAMA_ARG_MMPROJ_AUTO", kChatting, "images are not read", nullptr, "off"},
  {"--override-kv --lora --lora-scaled --control-vector -mm --mmproj --image", "VALUE", "", kSized, "", nullptr},
};
// clang-format on

}  // namespace

std::span<const Flag> model_flags() { return kFlags; }

}  // namespace hearth
