#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace hearth {

enum class Pooling : uint8_t;

constexpr int kLlamaContextStep = 256;  // llama.cpp rounds contexts up to this

struct ServeOptions {
  std::string host = "127.0.0.1";
  int port = 8080;
  std::string path_prefix;
  std::string tls_key_file, tls_certificate_file;
  int timeout_seconds = 3600;
  int ping_seconds = 10;
  std::vector<std::string> api_keys;
  std::vector<std::string> cors_origins;
  bool page = true;
  std::string page_folder;

  std::string alias;                 // the first of them
  std::vector<std::string> aliases;  // all
  std::vector<std::string> tags;
  std::optional<bool> shares_context;  // false: each of -np requests has only its part
  bool stays_within_training = false;  // a request, unless flags stretch the positions
  bool metrics = false;
  bool slots = true;
  std::string slot_folder;
  std::optional<Pooling> pooling;
};

}  // namespace hearth
