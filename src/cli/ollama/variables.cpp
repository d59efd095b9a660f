#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/ascii.h"
#include "base/environment.h"
#include "base/error.h"
#include "cli/ollama/address.h"
#include "cli/ollama/ollama.h"
#include "options/values.h"
#include "server/access.h"
#include "server/router/times.h"
#include "store/paths.h"

namespace hearth {
namespace {

using Words = std::vector<std::string>;
using Text = const std::string&;

Words address_flags(Text text) {
  const OllamaAddress address = OllamaAddress::parse(text);
  return {"--host", address.host, "--port", std::to_string(address.port)};
}

// -1: for ever.
std::string whole_seconds(Text duration) {
  const double seconds = std::ceil(parse_keep_alive(duration).count());
  return seconds > std::numeric_limits<int>::max() ? "-1" : fmt::format("{:.0f}", seconds);
}

Words margin_flags(Text bytes) {
  const size_t margin = LoadSettings().fit_margin + to_int64(bytes, 0, int64_t{1} << 48);
  return {"--fit-target", std::to_string(margin >> 20)};
}

struct Variable {
  const char* name;
  const char* fallback;
  Words (*flags)(Text value);
};

constexpr Variable kVariables[] = {
    {"OLLAMA_HOST", "127.0.0.1", address_flags},
    {"OLLAMA_KEEP_ALIVE", "5m", [](Text v) { return Words{"--sleep-idle-seconds", whole_seconds(v)}; }},
    {"OLLAMA_LOAD_TIMEOUT", "5m", [](Text v) { return Words{"--models-stall-seconds", whole_seconds(v)}; }},
    {"OLLAMA_MAX_LOADED_MODELS", "3", [](Text v) { return Words{"--models-max", v == "0" ? "3" : v}; }},
    {"OLLAMA_MAX_QUEUE", "", [](Text v) { return Words{"--models-queue", v}; }},
    {"OLLAMA_CONTEXT_LENGTH", "", [](Text v) { return Words{"--models-ctx", v}; }},
    {"OLLAMA_NUM_PARALLEL", "", [](Text v) { return Words{"--parallel", v == "0" ? "-1" : v}; }},
    {"OLLAMA_KV_CACHE_TYPE", "", [](Text v) { return Words{"-ctk", lower_case(v), "-ctv", lower_case(v)}; }},
    {"OLLAMA_FLASH_ATTENTION", "", [](Text v) { return Words{"--flash-attn", to_bool(v) ? "on" : "off"}; }},
    {"OLLAMA_GPU_OVERHEAD", "", margin_flags},
    {"OLLAMA_SCHED_SPREAD", "", [](Text v) { return to_bool(v) ? Words{"--split-mode", "layer"} : Words(); }},
    {"OLLAMA_ORIGINS", "", [](Text v) { return Words{"--cors-origins", v}; }},
    {"OLLAMA_DEBUG", "", [](Text v) { return as_bool(v) == false ? Words() : Words{"--verbose"}; }},
};

}  // namespace

OllamaAddress OllamaAddress::parse(std::string_view text) {
  OllamaAddress address;
  text = unquoted(text);
  if (text == "ollama.com") text = "https://ollama.com";
  if (const size_t end = text.find("://"); end != text.npos) {
    address.scheme = lower_case(text.substr(0, end));
    if (address.scheme != "http" && address.scheme != "https") fail("'{}' is no HTTP address", text);
    address.port = address.scheme == "http" ? 80 : 443;
    text.remove_prefix(end + 3);
  }
  while (text.ends_with('/')) text.remove_suffix(1);
  std::string_view host = text.substr(0, text.find('/'));
  address.path = text.substr(host.size());
  const size_t colon = host.rfind(':');
  if (colon != host.npos && (colon == host.find(':') || host[colon - 1] == ']')) {
    address.port = to_int(host.substr(colon + 1), 0, 65535);
    host = host.substr(0, colon);
  }
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  if (!host.empty()) address.host = host;
  return address;
}

bool OllamaAddress::is_local() const { return is_loopback(host) || host == "0.0.0.0" || host == "::"; }

std::string OllamaAddress::url() const {
  const std::string name = host == "0.0.0.0" ? "127.0.0.1" : host == "::" ? "::1" : host;
  return fmt::format("{}://{}:{}{}", scheme, name.find(':') == name.npos ? name : '[' + name + ']', port, path);
}

Words flags_from_ollamas_variables() {
  Words all;
  for (const Variable& variable : kVariables) {
    std::string value(unquoted(first_variable({variable.name})));
    if (value.empty()) value = variable.fallback;
    if (value.empty()) continue;
    try {
      const Words words = variable.flags(value);
      parse_options(kServe, words);
      all.insert(all.end(), words.begin(), words.end());
    } catch (const Error& error) {
      fail("{}: {}", variable.name, error.what());
    }
  }
  return all;
}

}  // namespace hearth
