#include <algorithm>
#include <cstdlib>

#include "chat/reading/answer_reader.h"
#include "chat/request.h"
#include "text/small_vocabulary.h"
#include "text/special_tokens.h"
#include "text/utf8.h"

namespace hearth {
namespace {

const Dialect* const kDialects[] = {&kGemma4Dialect, &kGraniteDialect, &kHarmony, &kHermes,
                                    &kLfm2Dialect,   &kLlama3,         &kMistral, &kQwenXml};

Vocabulary with_markers() {
  ExtraTokens extra;
  for (const Dialect* dialect : kDialects) {
    for (const std::string_view spelling : dialect->markers) {
      const ExtraTokens::value_type token(spelling,
                                          spelling.ends_with("|>") ? TokenKind::control : TokenKind::user_defined);
      if (!spelling.empty() && std::ranges::count(extra, token) == 0) extra.push_back(token);
    }
  }
  return Vocabulary(small_vocabulary(extra).metadata);
}

// The first byte chooses the dialect and how the answer is read; the rest is the answer.
void read(unsigned choices, std::string_view answer) {
  static const Vocabulary marked = with_markers(), bare(small_vocabulary().metadata);
  static const SpecialTokens specials(marked, {TokenKind::control, TokenKind::user_defined});
  static const auto tools = std::make_shared<const Toolset>(std::vector<Tool>{
      {"f", "",
       R"({"properties": {"s": {"type": "string"}, "n": {"type": ["integer", "null"]}, "l": {"type": "array"}}})"}});
  const Dialect* dialect = kDialects[choices % 8];
  const bool spelled = choices & 8;
  const Markers markers(dialect->markers, spelled ? bare : marked);
  AnswerReader reader({dialect, &markers, choices & 16 ? std::make_shared<const Toolset>() : tools,
                       choices & 32 ? AnswerPlace::thought : AnswerPlace::boundary, true, (choices & 64) != 0});
  std::vector<std::string> arguments;
  const auto check = [&](const std::vector<AnswerPiece>& pieces) {
    for (const auto& [part, text] : pieces) {
      if (text.empty() || !is_valid_utf8(text) || (part == Part::arguments && arguments.empty())) std::abort();
      if (part == Part::call) arguments.emplace_back();
      if (part == Part::arguments) arguments.back() += text;
    }
  };
  while (!answer.empty()) {
    const SpecialTokens::Match special = spelled ? SpecialTokens::Match{answer.size()} : specials.find(answer);
    for (const uint8_t byte : answer.substr(0, special.at)) check(reader.add(byte));
    if (special.bytes > 0) check(reader.add(special.token));
    answer.remove_prefix(special.at + special.bytes);
  }
  check(reader.finish(choices & 128));
  for (int call = 0; call < reader.calls(); ++call) jinja::from_json(arguments.at(call)).as_dict();  // must not throw
}

}  // namespace
}  // namespace hearth

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  if (size > 0) hearth::read(data[0], {reinterpret_cast<const char*>(data) + 1, size - 1});
  return 0;
}
