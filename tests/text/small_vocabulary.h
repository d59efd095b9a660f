#pragma once

#include <fmt/format.h>

#include <string>
#include <vector>

#include "format/model_file.h"
#include "text/vocabulary.h"

namespace hearth {

using ExtraTokens = std::vector<std::pair<std::string, TokenKind>>;

// A Gemma 4 vocabulary without merges: token b is the byte b, 256 is <bos>, 257 is <eos>, and `extra` follow.
inline ModelFile small_vocabulary(const ExtraTokens& extra = {}) {
  std::vector<std::string> tokens;
  for (int byte = 0; byte < 256; ++byte) tokens.push_back(fmt::format("<0x{:02X}>", byte));
  tokens.insert(tokens.end(), {"<bos>", "<eos>"});
  std::vector<int64_t> kinds(256, static_cast<int>(TokenKind::byte));
  kinds.resize(258, static_cast<int>(TokenKind::control));
  for (const auto& [spelling, kind] : extra) {
    tokens.push_back(spelling);
    kinds.push_back(static_cast<int>(kind));
  }
  ModelFile file;
  file.metadata.set_text("tokenizer.ggml.model", "gemma4");
  file.metadata.set_texts("tokenizer.ggml.tokens", tokens);
  file.metadata.set_integers("tokenizer.ggml.token_type", kinds);
  file.metadata.set_texts("tokenizer.ggml.merges", {});
  file.metadata.set_integer("tokenizer.ggml.bos_token_id", 256);
  file.metadata.set_integer("tokenizer.ggml.eos_token_id", 257);
  return file;
}

}  // namespace hearth
