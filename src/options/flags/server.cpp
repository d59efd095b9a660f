#include <filesystem>

#include "engine/engine.h"
#include "options/flags/table.h"

namespace hearth {
namespace {

using namespace flag_table;

constexpr int kLongestWait = 1'000'000;  // seconds; poll() takes an int of milliseconds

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

void set_aliases(O& o, V names) {
  o.serve.aliases = split_list(names);
  o.serve.alias = o.serve.aliases.empty() ? "" : o.serve.aliases[0];
}

void set_path_prefix(O& o, V prefix) {
  while (prefix.ends_with('/')) prefix.remove_suffix(1);
  o.serve.path_prefix = prefix.empty() || prefix.starts_with('/') ? std::string(prefix) : "/" + std::string(prefix);
}

V existing_folder(V folder) {
  if (std::error_code unreadable; !std::filesystem::is_directory(folder, unreadable))
    fail("'{}' is not a folder", folder);
  return folder;
}

// clang-format off
constexpr Flag kFlags[] = {
  {"--host", "ADDRESS", "LLAMA_ARG_HOST", kServe, "Where to listen; a path that ends in .sock is a Unix socket (default: 127.0.0.1)",
   [](O& o, V v) { o.serve.host = v; }},
  {"--port", "N", "LLAMA_ARG_PORT", kServe, "0: any free one (default: 8080)",
   [](O& o, V v) { o.serve.port = to_int(v, 0, 65535); }},
  {"--api-prefix", "/PATH", "LLAMA_ARG_API_PREFIX", kServe, "Put every route under this path", set_path_prefix},
  {"--ssl-key-file", "FILE", "LLAMA_ARG_SSL_KEY_FILE", kServe, "Speak HTTPS with this private key, in PEM form",
   [](O& o, V v) { o.serve.tls_key_file = v; }},
  {"--ssl-cert-file", "FILE", "LLAMA_ARG_SSL_CERT_FILE", kServe, "That key's certificate chain",
   [](O& o, V v) { o.serve.tls_certificate_file = v; }},
  {"-to --timeout", "SECONDS", "LLAMA_ARG_TIMEOUT", kServe, "Drop a client that stalls in sending or reading; an answer may take any time (default: 3600)",
   [](O& o, V v) { const int seconds = to_int(v, -1); o.serve.timeout_seconds = seconds < 1 ? kLongestWait : std::min(seconds, kLongestWait); }},
  {"--sse-ping-interval", "SECONDS", "LLAMA_ARG_SSE_PING_INTERVAL", kServe, "Ping a stream that has been silent for so long; -1: never (default: 10)",
   [](O& o, V v) { o.serve.ping_seconds = std::max(to_int(v, -1), 0); }},
  {"-a --alias", "NAME,...", "LLAMA_ARG_ALIAS", kServe, "The model's names in the API (default: as given to -m or -hf)", set_aliases},
  {"--tags", "TAG,...", "LLAMA_ARG_TAGS", kServe, "Words to show beside it in the model list",
   [](O& o, V v) { o.serve.tags = split_list(v); }},
  {"--api-key", "KEY,...", "LLAMA_API_KEY", kServe, "Keys, of which a request needs one",
   [](O& o, V v) { append_keys(o, split_list(v)); }},
  {"--api-key-file", "FILE", "LLAMA_ARG_API_KEY_FILE", kServe, "Likewise, one on each line",
   [](O& o, V v) { append_keys(o, read_key_file(v)); }},
  {"--cors-origins", "ORIGIN,...", "LLAMA_ARG_CORS_ORIGINS", kServe, "Web pages that may call it, beside its own and local ones; * stands for any text",
   [](O& o, V v) { o.serve.cors_origins = split_list(v); }},
  {"--metrics", "", "LLAMA_ARG_ENDPOINT_METRICS", kServe, "Serve /metrics for Prometheus",
   [](O& o, V v) { o.serve.metrics = to_bool(v); }},
  {"--slots !--no-slots", "", "LLAMA_ARG_ENDPOINT_SLOTS", kServe, "Serve /slots (default: on)",
   [](O& o, V v) { o.serve.slots = to_bool(v); }},
  {"--slot-save-path", "FOLDER", "LLAMA_ARG_SLOT_SAVE_PATH", kServe, "Let clients save slots there, and restore them",
   [](O& o, V v) { o.serve.slot_folder = existing_folder(v); }},
  {"--embedding --embeddings", "", "LLAMA_ARG_EMBEDDINGS", kServing, "Give embeddings in place of text (default: if the file names a pooling)",
   [](O& o, V v) { o.load.embeddings = to_bool(v); }},
  {"--pooling", "none|mean|cls|last", "LLAMA_ARG_POOLING", kServing, "How tokens make one embedding (default: the file's, or last)",
   [](O& o, V v) { o.serve.pooling = static_cast<Pooling>(to_choice(v, "none mean cls last")); }},
  {"--ui --webui !--no-ui !--no-webui", "", "LLAMA_ARG_UI", kServe, "Give browsers a chat page at / (default: on)",
   [](O& o, V v) { o.serve.page = to_bool(v); }},
  {"--path", "FOLDER", "LLAMA_ARG_STATIC_PATH", kServe, "Serve this folder's files, to anyone, in place of that page",
   [](O& o, V v) { o.serve.page_folder = existing_folder(v); }},
  {"--threads-http", "N", "LLAMA_ARG_THREADS_HTTP", kServe, "each connection has a thread", nullptr, "-1"},
  {"--props", "", "LLAMA_ARG_ENDPOINT_PROPS", kServe, "/props can only be read", nullptr, "off"},
  {"--cors-methods", "LIST", "LLAMA_ARG_CORS_METHODS", kServe, "an allowed origin may use every method", nullptr},
  {"--cors-headers", "LIST", "LLAMA_ARG_CORS_HEADERS", kServe, "an allowed origin may send any header", nullptr, "*"},
  {"--cors-credentials !--no-cors-credentials", "", "LLAMA_ARG_CORS_CREDENTIALS", kServe, "keys come in headers, never in cookies", nullptr, "off"},
  {"--media-path", "FOLDER", "", kServe, "the server takes text only", nullptr},
  {"--embd-normalize", "N", "", kServe, "", nullptr, "2"},
  {"--reuse-port", "", "LLAMA_ARG_REUSE_PORT", kServe, "", nullptr, "off"},
  {"--spm-infill", "", "", kServe, "", nullptr},
  {"--rerank --reranking", "", "LLAMA_ARG_RERANKING", kServe, "", nullptr, "off"},
  {"--tools", "NAME,...", "LLAMA_ARG_TOOLS", kServe, "", nullptr},
  {"--mcp-servers-config", "FILE", "LLAMA_ARG_MCP_SERVERS_CONFIG", kServe, "", nullptr},
  {"--mcp-servers-json", "JSON", "LLAMA_ARG_MCP_SERVERS_JSON", kServe, "", nullptr},
  {"-ag --agent !-no-ag !--no-agent", "", "LLAMA_ARG_AGENT", kServe, "", nullptr, "off"},
  {"--ui-mcp-proxy --webui-mcp-proxy !--no-ui-mcp-proxy !--no-webui-mcp-proxy", "", "LLAMA_ARG_UI_MCP_PROXY", kServe, "", nullptr, "off"},
  {"--ui-config --webui-config --ui-config-file --webui-config-file", "VALUE", "", kServe, "these are settings of llama-server's web page", nullptr},
  {"-e --escape !--no-escape", "", "", kServe, "prompts come in requests", nullptr, "on off"},
  {"-r --reverse-prompt", "TEXT", "", kServe, "", nullptr},
};
// clang-format on

}  // namespace

std::span<const Flag> server_flags() { return kFlags; }

}  // namespace hearth
