#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "text/vocabulary.h"

namespace hearth {

// What tokenizer.ggml.pre stands for.
struct Splitting {
  std::vector<std::string> patterns;  // each cuts the parts that the one before it left, matched or not
  bool whole_words = false;           // a word that is a token is not merged from its bytes
  bool adds_bos = false;              // where the file does not say
};

Splitting find_splitting(const Metadata& metadata, TokenizerModel model);

// Cuts text into the words that merging may not cross.
class PreTokenizer {
 public:
  using Receiver = std::function<void(std::string_view word)>;

  explicit PreTokenizer(const std::vector<std::string>& patterns);
  ~PreTokenizer();

  void split(std::string_view text, const Receiver& receive) const;  // bytes that are no UTF-8 are words of their own

 private:
  class Pattern;
  class Search;

  std::vector<Pattern> patterns_;
};

}  // namespace hearth
