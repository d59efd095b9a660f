#pragma once

#include "cli/compare/run.h"

namespace hearth::compare {

// A model on a server that speaks OpenAI's API or Ollama's. Failures name the server.
class Peer {
 public:
  // A URL that ends in /v1 or /api says which API to use. Without `model`, the server must have only one.
  Peer(const std::string& url, std::string model, std::string api_key);

  const std::string& url() const { return shown_url_; }  // without any password
  const std::string& model() const { return model_; }
  bool speaks_ollama() const { return ollama_; }
  bool shares_cache_with(const Peer& other) const { return root_ == other.root_ && model_ == other.model_; }

  // Loads the model if need be, and finds out whether the server refuses what is not in OpenAI's own API.
  void warm_up(const Trial& trial, const std::string& prompt);

  // Several threads may call it. With `full_length`, the model may not end its answer early.
  Sample ask(const Trial& trial, const std::string& prompt, bool full_length) const;

  // What the server says of the loaded model, under llama-server's names.
  Settings settings() const;

  // Returns once the memory is free.
  void unload() const;

 private:
  Record get(const std::string& path) const;  // null if there is no such route
  Record post(const std::string& path, const Record& body) const;
  Record request_body(const Trial& trial, const std::string& prompt, bool full_length) const;
  Record listing(const std::string& path) const;  // the model's entry in a list, or null
  std::string only_model() const;
  void add_llama_settings(Settings& settings) const;
  void add_ollama_settings(Settings& settings) const;

  std::string root_, shown_url_, model_, api_key_;
  bool ollama_ = false;
  bool strict_ = false;
};

}  // namespace hearth::compare
