#pragma once

#include <list>
#include <mutex>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/token.h"

namespace hearth {

// The tokens of the long texts that were encoded last, since each turn of a conversation repeats all before it. Any
// thread may call it.
class TokenMemo {
 public:
  static constexpr size_t kLeastBytes = 256;            // of a text that is worth remembering
  static constexpr size_t kMaxBytes = size_t{8} << 20;  // of all texts and their tokens

  bool append(std::string_view text, std::vector<Token>& tokens);  // false if it is not known
  void remember(std::string_view text, std::span<const Token> tokens);

 private:
  struct Entry {
    std::string text;
    std::vector<Token> tokens;
  };

  std::mutex mutex_;
  std::list<Entry> entries_;  // the latest first
  std::unordered_map<std::string_view, std::list<Entry>::iterator> index_;
  size_t bytes_ = 0;
};

}  // namespace hearth
