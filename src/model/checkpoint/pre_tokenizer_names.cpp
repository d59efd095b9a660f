#include "model/checkpoint/pre_tokenizer_names.h"

#include "base/error.h"

namespace hearth {

std::string pre_tokenizer_name(const std::vector<std::string>& patterns, bool whole_pieces) {
  const auto is = [&](const std::vector<std::string>& known) { return patterns == known; };
  if (is({kByteLevelSplitter})) return "gpt-2";
  if (is({kDigitsSplitter, kByteLevelSplitter})) return "smollm";

  const std::string suffix = "(?i:'s|'t|'re|'ve|'m|'ll|'d)";
  const std::string lead = R"([^\r\n\p{L}\p{N}]?)";
  const std::string spaces = R"(|\s*[\r\n]+|\s+(?!\S)|\s+)";
  const std::string signs = R"(| ?[^\s\p{L}\p{N}]+)";
  const std::string words = suffix + '|' + lead;
  if (is({words + R"(\p{L}+|\p{N}{1,3})" + signs + R"([\r\n]*)" + spaces})) return whole_pieces ? "llama-bpe" : "dbrx";
  if (is({words + R"(\p{L}+|\p{N})" + signs + R"([\r\n]*)" + spaces})) return "qwen2";
  if (is({words + R"([\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*)" + spaces})) return "qwen35";

  const std::string upper = lead + R"([\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}])";
  const std::string lower = R"([\p{Ll}\p{Lm}\p{Lo}\p{M}])";
  const auto cased = [&](const std::string& ending, const char* digits) {
    return upper + '*' + lower + '+' + ending + '|' + upper + '+' + lower + '*' + ending + '|' + digits + signs +
           R"([\r\n/]*)" + spaces;
  };
  if (is({cased("", R"(\p{N})")})) return "tekken";
  if (is({cased(suffix + '?', R"(\p{N}{1,3})")})) return "gpt-4o";
  fail("its pre_tokenizer splits text in a way that Hearth does not know");
}

}  // namespace hearth
