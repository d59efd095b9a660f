#include "text/pre_tokenizer.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>

#include "base/error.h"
#include "format/metadata.h"
#include "text/utf8.h"

namespace hearth {
namespace {

// The patterns are those that the models' makers publish in tokenizer.json.
std::vector<std::pair<std::vector<std::string_view>, Splitting>> known_splittings() {
  const std::string blank = R"(\t-\r\x85\p{Z})";  // Unicode's White_Space; PCRE2's \s also takes U+180E
  const std::string space = "[" + blank + "]";
  const std::string spaces_but_last = space + "+(?![^" + blank + "])";
  const std::string spaces = space + R"(*[\r\n]+|)" + spaces_but_last + "|" + space + "+";
  const std::string clitic = "'(?:s|t|re|ve|m|ll|d)", any_clitic = "(?i:" + clitic + ")";
  const std::string lead = R"([^\r\n\p{L}\p{N}]?)";
  const std::string upper = R"([\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}])", lower = R"([\p{Ll}\p{Lm}\p{Lo}\p{M}])";
  const std::string digit = R"(\p{N})", digits = R"(\p{N}{1,3})", letter = R"(\p{L})";
  const auto signs = [&](const std::string& letters) { return " ?[^" + blank + letters + digit + "]+"; };
  const auto caseless = [&](const std::string& letters, const std::string& number) {
    return any_clitic + "|" + lead + "[" + letters + "]+|" + number + "|" + signs(letters) + R"([\r\n]*|)" + spaces;
  };
  const auto cased = [&](const std::string& ending, const std::string& number) {
    return lead + upper + "*" + lower + "+" + ending + "|" + lead + upper + "+" + lower + "*" + ending + "|" + number +
           "|" + signs(letter) + R"([\r\n/]*|)" + spaces;
  };
  const std::string gpt2 = clitic + R"(| ?\p{L}+| ?\p{N}+|)" + signs(letter) + "|" + spaces_but_last;
  return {
      {{"llama-bpe", "llama3", "llama-v3", "lfm2", "falcon3", "pixtral"}, {{caseless(letter, digits)}, true, true}},
      {{"dbrx", "smaug-bpe"}, {{caseless(letter, digits)}}},
      {{"qwen2", "deepseek-r1-qwen"}, {{caseless(letter, digit)}}},
      {{"qwen35"}, {{caseless(R"(\p{L}\p{M})", digit)}}},
      {{"tekken"}, {{cased("", digit)}, true, true}},
      {{"gpt-4o"}, {{cased(any_clitic + "?", digits)}}},
      {{"smollm", "starcoder", "refact"}, {{digit, gpt2}}},
      {{"gpt-2", "olmo"}, {{gpt2}}},
      // What llama.cpp does with a file that names none.
      {{"default"}, {{R"([\p{P}$+<=>^~|]+)", gpt2, R"(\p{N}+)", "[0-9]{3}"}}},
  };
}

template <auto release>
struct Releaser {
  void operator()(auto* object) const { release(object); }
};

}  // namespace

Splitting find_splitting(const Metadata& metadata, TokenizerModel model) {
  if (model == TokenizerModel::sentence_piece) return {};
  if (model == TokenizerModel::gemma4) return {{R"(\n+)"}};
  const std::string_view name = metadata.text("tokenizer.ggml.pre", "default");
  for (const auto& [names, splitting] : known_splittings()) {
    if (std::ranges::count(names, name) > 0) return splitting;
  }
  fail("the pre-tokenizer {:?} is not supported", name);
}

class PreTokenizer::Pattern {
 public:
  explicit Pattern(const std::string& source) {
    int error = 0;
    size_t offset = 0;
    code_.reset(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(source.data()), source.size(), PCRE2_UTF | PCRE2_UCP, &error,
                              &offset, nullptr));
    if (code_) error = pcre2_jit_compile(code_.get(), PCRE2_JIT_COMPLETE);
    if (error != 0) fail("PCRE2 cannot compile the tokenizer's pattern to machine code (error {})", error);
  }

  const pcre2_code* code() const { return code_.get(); }

 private:
  std::unique_ptr<pcre2_code, Releaser<pcre2_code_free>> code_;
};

class PreTokenizer::Search {
 public:
  Search(const std::vector<Pattern>& patterns, const Receiver& receive) : patterns_(patterns), receive_(receive) {
    pcre2_set_match_limit(context_.get(), UINT32_MAX);  // these patterns step back over a run only once
  }

  // `text` is valid UTF-8.
  void split(std::string_view text, size_t level) const {
    if (!text.empty() && level == patterns_.size()) return receive_(text);
    while (!text.empty()) {
      const int found = pcre2_jit_match(patterns_[level].code(), reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(),
                                        0, 0, match_.get(), context_.get());
      if (found == PCRE2_ERROR_NOMATCH) return split(text, level + 1);
      if (found < 0) fail("PCRE2 cannot split the text (error {})", found);
      const size_t begin = bounds_[0], end = bounds_[1];
      split(text.substr(0, begin), level + 1);
      split(text.substr(begin, end - begin), level + 1);
      text.remove_prefix(end);
    }
  }

 private:
  const std::vector<Pattern>& patterns_;
  const Receiver& receive_;
  std::unique_ptr<pcre2_match_data, Releaser<pcre2_match_data_free>> match_{pcre2_match_data_create(1, nullptr)};
  std::unique_ptr<pcre2_match_context, Releaser<pcre2_match_context_free>> context_{
      pcre2_match_context_create(nullptr)};
  const size_t* bounds_ = pcre2_get_ovector_pointer(match_.get());
};

PreTokenizer::PreTokenizer(const std::vector<std::string>& patterns) : patterns_(patterns.begin(), patterns.end()) {}

PreTokenizer::~PreTokenizer() = default;

void PreTokenizer::split(std::string_view text, const Receiver& receive) const {
  const Search search(patterns_, receive);
  size_t start = 0;
  for (size_t at = 0; at < text.size();) {
    const Character next = first_character(text.substr(at));
    if (!next.valid) {
      search.split(text.substr(start, at - start), 0);
      receive(text.substr(at, next.bytes));
      start = at + next.bytes;
    }
    at += next.bytes;
  }
  search.split(text.substr(start), 0);
}

}  // namespace hearth
