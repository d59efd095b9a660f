#include "options/flags/table.h"

namespace hearth {
namespace {

using namespace flag_table;

void append_models(O& o, V list, bool from_hub) {
  for (const std::string& name : split_list(list)) o.models.push_back({name, from_hub});
}

KeyOverride to_override(V text) {
  const size_t equals = text.find('='), colon = text.find(':', equals);
  if (equals == 0 || colon == V::npos) fail("'{}' is not KEY=TYPE:VALUE, such as llama.context_length=int:8192", text);
  const std::string key(text.substr(0, equals)), value(text.substr(colon + 1));
  const int type = to_choice(text.substr(equals + 1, colon - equals - 1), "int float bool str");
  if (type == 0) return {key, to_int64(value, INT64_MIN, INT64_MAX)};
  if (type == 1) return {key, to_float(value)};
  return type == 2 ? KeyOverride{key, to_bool(value)} : KeyOverride{key, value};
}

// A comma inside a text is part of it, unless another override follows.
void append_overrides(O& o, V list) {
  size_t start = 0;
  for (size_t comma = list.find(','); comma != V::npos; comma = list.find(',', comma + 1)) {
    const V next = list.substr(comma + 1, list.find(',', comma + 1) - comma - 1);
    if (next.find(':', next.find('=')) == V::npos) continue;
    o.key_overrides.push_back(to_override(list.substr(start, comma - start)));
    start = comma + 1;
  }
  o.key_overrides.push_back(to_override(list.substr(start)));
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
  {"-cl --cache-list", "", "", kOpening, "Print the models that are already downloaded",
   [](O& o, V) { o.errand = Errand::cached_models; }},
  {"--override-kv", "KEY=TYPE:VALUE,...", "", kSized | kQuantize,
   "Replace a value of the model's metadata; the types are int, float, bool and str", append_overrides},
  {"--check-tensors", "", "", kSized, "Refuse a model that has a weight which is not finite",
   [](O& o, V) { o.check_tensors = true; }},
  {"--mmproj-auto !--no-mmproj !--no-mmproj-auto", "", "LLAMA_ARG_MMPROJ_AUTO", kChatting | kShow, "images are not read", nullptr, "off"},
  {"--mmproj-offload !--no-mmproj-offload", "", "LLAMA_ARG_MMPROJ_OFFLOAD", kChatting, "images are not read", nullptr, "off"},
  {"--image-min-tokens --image-max-tokens --mtmd-batch-max-tokens", "N", "", kChatting, "images are not read", nullptr},
  {"-mm --mmproj", "FILE", "LLAMA_ARG_MMPROJ", kChatting, "images are not read", nullptr},
  {"-mmu --mmproj-url", "URL", "LLAMA_ARG_MMPROJ_URL", kChatting, "images are not read", nullptr},
  {"--image --audio --video", "FILE", "", kRun, "", nullptr},
  {"--lora --lora-scaled --control-vector --control-vector-scaled --control-vector-layer-range", "VALUE", "", kSized, "", nullptr},
  {"-mu --model-url", "URL", "LLAMA_ARG_MODEL_URL", kSized | kShow, "", nullptr},
  {"-dr --docker-repo", "NAME", "LLAMA_ARG_DOCKER_REPO", kSized | kShow, "", nullptr},
  {"--gpt-oss-20b-default --gpt-oss-120b-default --vision-gemma-4b-default --vision-gemma-12b-default", "", "", kChatting, "", nullptr},
  {"--embd-gemma-default --fim-qwen-1.5b-default --fim-qwen-3b-default --fim-qwen-7b-default --fim-qwen-7b-spec "
   "--fim-qwen-14b-spec --fim-qwen-30b-default", "", "", kServing, "", nullptr},
  {"--lora-init-without-apply --tts-use-guide-tokens", "", "", kServing, "", nullptr},
  {"-mv --model-vocoder -hfv -hfrv --hf-repo-v -hffv --hf-file-v", "MODEL", "", kSized, "", nullptr},
};
// clang-format on

}  // namespace

std::span<const Flag> model_flags() { return kFlags; }

}  // namespace hearth
