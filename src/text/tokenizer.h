#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/token.h"
#include "text/vocabulary.h"

namespace hearth {

class ModelFile;

// What becomes of text that spells a control token, such as "<|im_end|>".
enum class Controls : uint8_t { as_text, as_tokens };

// Text to tokens and back, from a file's tokenizer.ggml.* keys. It keeps no reference to the file. Any thread may call
// it.
class Tokenizer {
 public:
  explicit Tokenizer(const ModelFile& file);
  ~Tokenizer();

  const Vocabulary& vocabulary() const;

  // Adds no BOS. Takes any bytes; the time is linear in their number.
  std::vector<Token> encode(std::string_view text, Controls controls) const;

  // Puts a BOS in front if the model wants one and it is not there already.
  void add_bos(std::vector<Token>& tokens) const;

  // As encode() with Controls::as_tokens, except where a Shield left a mark. It remembers long stretches of text.
  std::vector<Token> encode_shielded(std::string_view text) const;

  // As encode() with Controls::as_tokens, for text that a model is to write: no blank is put in front.
  std::vector<Token> encode_continuation(std::string_view text) const;

  // The tokens' bytes, control tokens spelled out. Not always valid UTF-8. Fails on a token outside the vocabulary.
  std::string decode(std::span<const Token> tokens) const;

 private:
  struct Parts;
  std::unique_ptr<const Parts> parts_;
};

}  // namespace hearth
