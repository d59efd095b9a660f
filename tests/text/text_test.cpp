// What no oracle can judge. tests/oracle compares token ids and rendered templates with other implementations.
#include <gmock/gmock.h>

#include <random>

#include "base/error.h"
#include "text/jinja/template.h"
#include "text/merger.h"
#include "text/shield.h"
#include "text/small_vocabulary.h"
#include "text/tokenizer.h"

namespace hearth {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using Tokens = std::vector<Token>;
constexpr TokenKind kControl = TokenKind::control, kNormal = TokenKind::normal, kUser = TokenKind::user_defined;

std::string error_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

TEST(Tokenizer, AnyBytesComeBack) {
  const Tokenizer tokenizer(small_vocabulary());
  std::mt19937 random(1);
  for (int round = 0; round < 300; ++round) {
    std::string bytes(random() % 40, ' ');
    for (char& byte : bytes) byte = "a \n\0\xC3\xA9\xF0\x9F\xFF\xED"[random() % 10];
    EXPECT_EQ(tokenizer.decode(tokenizer.encode(bytes, Controls::as_text)), bytes);
  }
}

TEST(Tokenizer, ControlsAreParsedOnRequestAndUserDefinedTokensAlways) {
  const Tokenizer tokenizer(small_vocabulary({{"<a>", kUser}, {"<a>b", kUser}, {"[", kControl}}));
  EXPECT_THAT(tokenizer.encode("<a>b<a>[<a", Controls::as_tokens), ElementsAre(259, 258, 260, '<', 'a'));
  EXPECT_THAT(tokenizer.encode("<a>b[", Controls::as_text), ElementsAre(259, '['));
}

TEST(Tokenizer, ShieldedTextNeverBecomesAControlToken) {
  const Tokenizer tokenizer(small_vocabulary({{"<<", kControl}, {"é<", kControl}, {"s><", kControl}, {"<e", kUser}}));
  const std::string_view controls[] = {"<bos>", "<eos>", "<<", "é<", "s><"};
  const Shield shield(controls);
  const std::string parts[] = {"<", "<eos>", "<bos", ">", "é", "s>", " "};
  std::mt19937 random(2);
  for (int round = 0; round < 500; ++round) {
    std::string text;
    for (int i = 0; i < 6; ++i) text += parts[random() % std::size(parts)];
    const Tokens tokens = tokenizer.encode_shielded("<bos>." + shield(text) + ".<eos>");
    EXPECT_EQ(std::ranges::count_if(tokens, [&](Token token) { return tokenizer.vocabulary().is_control(token); }), 2);
    EXPECT_EQ(tokenizer.decode(tokens), "<bos>." + text + ".<eos>");
  }
  EXPECT_EQ(shield("a\xFF"), "a\uFFFD");
}

TEST(Tokenizer, AVeryLongWordIsMergedInParts) {
  ModelFile file = small_vocabulary({{"a", kNormal}, {"aa", kNormal}});
  file.metadata.set_texts("tokenizer.ggml.merges", {"a a"});
  EXPECT_EQ(Tokenizer(file).encode(std::string(2 * Merger::kMaxRun, 'a'), Controls::as_text),
            Tokens(Merger::kMaxRun, 259));
}

TEST(Vocabulary, TheBosIsAddedAsTheFileOrElseItsFamilySays) {
  const auto wants_bos = [](const char* model, const char* pre, std::optional<bool> stated) {
    Metadata metadata = small_vocabulary().metadata;
    metadata.set_text("tokenizer.ggml.model", model);
    metadata.set_text("tokenizer.ggml.pre", pre);
    if (stated) metadata.set_flag("tokenizer.ggml.add_bos_token", *stated);
    return Vocabulary(metadata).wants_bos();
  };
  for (const char* pre : {"llama-bpe", "lfm2", "tekken"}) EXPECT_TRUE(wants_bos("gpt2", pre, {})) << pre;
  for (const char* pre : {"qwen2", "qwen35", "dbrx", "smollm", "gpt-4o"})
    EXPECT_FALSE(wants_bos("gpt2", pre, {})) << pre;
  EXPECT_FALSE(wants_bos("gpt2", "llama-bpe", false));
  EXPECT_TRUE(wants_bos("gpt2", "qwen2", true));
  EXPECT_TRUE(wants_bos("gemma4", "", false));
}

TEST(Vocabulary, EndTokensAreFoundBySpellingAndByKey) {
  Metadata gemma =
      small_vocabulary({{"<turn|>", kControl}, {"</s>", kUser}, {"<|tool_response>", kUser}, {"x", kNormal}}).metadata;
  gemma.set_integer("tokenizer.ggml.eot_token_id", 261);
  EXPECT_THAT(Vocabulary(gemma).end_tokens(), ElementsAre(257, 258, 260, 261));

  const Vocabulary phi(small_vocabulary({{"<|end|>", kControl}}).metadata);
  EXPECT_THAT(phi.end_tokens(), ElementsAre(257, 258));
  EXPECT_EQ(phi.shown_piece(258), "");

  const Vocabulary harmony(small_vocabulary({{"<|end|>", kControl}, {"<|return|>", kControl}}).metadata);
  EXPECT_THAT(harmony.end_tokens(), ElementsAre(257, 259));
  EXPECT_EQ(harmony.shown_piece(258), "<|end|>");
}

TEST(Vocabulary, WhatIsWrongWithAFileIsNamed) {
  const auto refusal = [](const std::function<void(Metadata&)>& spoil) {
    ModelFile file = small_vocabulary();
    spoil(file.metadata);
    return error_of([&] { Tokenizer{file}; });
  };
  EXPECT_THAT(refusal([](Metadata& m) { m.set_text("tokenizer.ggml.model", "bert"); }), HasSubstr("\"bert\""));
  EXPECT_THAT(refusal([](Metadata& m) { m.set_text("tokenizer.ggml.model", "llama"); }), HasSubstr("scores"));
  EXPECT_THAT(refusal([](Metadata& m) { m.erase("tokenizer.ggml.merges"); }), HasSubstr("merges"));
  EXPECT_THAT(refusal([](Metadata& m) { m.erase("tokenizer.ggml.tokens"); }), HasSubstr("no vocabulary"));
  EXPECT_THAT(refusal([](Metadata& m) { m.set_integers("tokenizer.ggml.token_type", {1}); }), HasSubstr("token_type"));
  EXPECT_THAT(refusal([](Metadata& m) {
                m.set_text("tokenizer.ggml.model", "gpt2");
                m.set_text("tokenizer.ggml.pre", "new");
              }),
              HasSubstr("\"new\""));
}

std::string refusal_of(const std::string& source) {
  const jinja::Limits limits{.steps = 1'000'000, .string_bytes = 1 << 16, .memory_bytes = 1 << 22};
  return error_of([&] { jinja::Template(source).render({}, limits); });
}

std::string repeated(const std::string& text, int times) {
  std::string all;
  while (times-- > 0) all += text;
  return all;
}

TEST(Jinja, StepsDepthOutputAndMemoryAreLimited) {
  const auto iterating = [](const std::string& start, const std::string& step, int times, const char* end = "") {
    return refusal_of(
        fmt::format("{{% set s = namespace(x={}) %}}{{% for i in range({}) %}}{{% set s.x = {} %}}{{% endfor %}}{}",
                    start, times, step, end));
  };
  EXPECT_THAT(
      refusal_of(
          "{% for i in range(9999) %}{% for j in range(9999) %}{% if i == j %}{% endif %}{% endfor %}{% endfor %}"),
      HasSubstr("steps"));
  EXPECT_THAT(iterating("1", "[s.x, s.x]", 90, "{{ s.x == s.x }}"), HasSubstr("steps"));
  EXPECT_THAT(refusal_of("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}"), HasSubstr("levels deep"));
  EXPECT_THAT(iterating("1", "[s.x]", 9999), HasSubstr("nested"));
  EXPECT_THAT(iterating("1", "[s.x].count", 9999), HasSubstr("nested"));
  EXPECT_THAT(refusal_of("{% for i in range(9999) %}0123456789{% endfor %}"), HasSubstr("a text of more than"));
  EXPECT_THAT(refusal_of("{{ 'a' * 10 ** 15 }}"), HasSubstr("a text of more than"));
  EXPECT_THAT(iterating("'a'", "s.x + s.x", 99), HasSubstr("a text of more than"));
  EXPECT_THAT(refusal_of("{{ [1] * 10 ** 15 }}"), HasSubstr("memory"));
  EXPECT_THAT(iterating("[]", "s.x + [('a' * 250) * 250]", 9999), HasSubstr("memory"));
  EXPECT_THAT(refusal_of("{{ 10 ** 19 }}"), HasSubstr("64 bits"));
}

TEST(Jinja, GatheringTextAndSearchingWithAFlagTakeLinearSteps) {
  const auto rendered = [](const char* source) { return jinja::Template(source).render({}, {.steps = 5'000'000}); };
  EXPECT_EQ(rendered("{% set s = namespace(x='') %}{% for i in range(9999) %}{% set s.x = s.x + 'a' * 99 ~ 'b' %}"
                     "{% endfor %}{{ s.x|length }}"),
            "999900");
  EXPECT_EQ(rendered("{% for i in range(9999) %}{% set s = namespace(found=false) %}{% for j in range(i, -1, -1) %}"
                     "{% if not s.found %}{% set s.found = j % 2 == 0 %}.{% endif %}{% endfor %}{% endfor %}")
                .size(),
            5000U + 2 * 4999);
}

TEST(Jinja, TheSourceIsLimited) {
  for (const char* opening : {"(", "[", "-", "not ", "f(", "1 + ", "a|trim ~ ", "1 if 1 else "}) {
    EXPECT_THAT(refusal_of("{{ " + repeated(opening, 5000) + "1" + repeated(")", 5000) + " }}"), HasSubstr("nested"))
        << opening;
  }
  EXPECT_THAT(refusal_of(repeated("{% if 1 %}", 5000)), HasSubstr("nested"));
  EXPECT_THAT(refusal_of(std::string(jinja::kMaxSourceBytes + 1, ' ')), HasSubstr("longer than"));
}

TEST(Jinja, AnErrorIsOneLineThatNamesItsPlace) {
  EXPECT_EQ(refusal_of("a\n\n{{ 1 + }}"), "line 3: expected an expression, found \"}}\"");
  EXPECT_EQ(refusal_of("a\n{{ user.name }}"), "line 2: user is undefined");
  EXPECT_EQ(refusal_of("{{ raise_exception('roles must\\nalternate') }}"), "line 1: roles must alternate");
}

}  // namespace
}  // namespace hearth
