#pragma once

#include <string>
#include <string_view>

// The key by which a registry knows Ollama's user: ~/.ollama/id_ed25519, in OpenSSH's format.
namespace hearth {

class OllamaKey {
 public:
  // Makes the key if there is none, as Ollama does.
  OllamaKey();

  std::string public_line() const;  // "ssh-ed25519 AAAA...", which the user adds to an account
  // The Authorization header of a GET without a body.
  std::string authorize(std::string_view url) const;

 private:
  std::string seed_, public_;  // 32 bytes each
};

std::string random_nonce();

}  // namespace hearth
