#include "options/flags/table.h"

namespace hearth {
namespace {

using namespace flag_table;

// An empty list would leave the server open.
void append_keys(O& o, std::vector<std::string> keys) {
  if (keys.empty()) fail("there is no key in it");
  o.serve.api_keys.insert(o.serve.api_keys.end(), keys.begin(), keys.end());
}

std::vector<std::string> read_key_file(V path) {
  std::vector<std::string> keys = split_list(read_text_file(std::string(path)), "\n\r");
  std::erase_if(keys, [](const std::string& line) { return line.starts_with('#'); });
  return keys;
}

// clang-format off
constexpr Flag kFlags[] = {
  {"--host", "ADDRESS", "LLAMA_ARG_HOST", kServe, "Where to listen (default: 127.0.0.1)",
   [](O& o, V v) { o.serve.host = v; }},
  {"--port", "N", "LLAMA_ARG_PORT", kServe, "0: any free one (default: 8080)",
   [](O& o, V v) { o.serve.port = to_int(v, 0, 65535); }},
  {"-a --alias", "NAME", "LLAMA_ARG_ALIAS", kServe, "The model's name in the API (default: as given to -m or -hf)",
   [](O& o, V v) { o.serve.alias = v.substr(0, v.find(',')); }},
  {"--api-key", "KEY,...", "LLAMA_API_KEY", kServe, "Keys, of which a request needs one",
   [](O& o, V v) { append_keys(o, split_list(v)); }},
  {"--api-key-file", "FILE", "LLAMA_ARG_API_KEY_FILE", kServe, "Likewise, one on each line",
   [](O& o, V v) { append_keys(o, read_key_file(v)); }},
  {"--cors-origins", "ORIGIN,...", "LLAMA_ARG_CORS_ORIGINS", kServe, "Web pages that may call it, beside local ones",
   [](O& o, V v) { o.serve.cors_origins = split_list(v); }},
  {"--ui --webui !--no-ui !--no-webui", "", "LLAMA_ARG_UI", kServe, "there is no web page", nullptr, "off"},
  {"--metrics", "", "LLAMA_ARG_ENDPOINT_METRICS", kServe, "there is no /metrics", nullptr, "off"},
  {"--slots !--no-slots", "", "LLAMA_ARG_ENDPOINT_SLOTS", kServe, "there is no /slots", nullptr, "off"},
  {"-to --timeout", "N", "LLAMA_ARG_TIMEOUT", kServe, "an answer may take any time", nullptr},
  {"--threads-http", "N", "LLAMA_ARG_THREADS_HTTP", kServe, "the server sizes its own pool", nullptr, "-1"},
  {"--pooling --slot-save-path --api-prefix --ssl-key-file --ssl-cert-file", "VALUE", "", kServe, "", nullptr},
  {"--embedding --embeddings --rerank --reranking", "", "", kServe, "", nullptr},
};
// clang-format on

}  // namespace

std::span<const Flag> server_flags() { return kFlags; }

}  // namespace hearth
