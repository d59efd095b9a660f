#include <gmock/gmock.h>

#include <set>

#include "text/grammar/rig.h"
#include "text/utf8.h"

namespace hearth::grammar {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using Texts = std::vector<std::string>;
using enum Source;

void expect_language(const Grammar& grammar, const Texts& in, const Texts& out) {
  Matcher matcher(grammar, small_trie());
  for (const std::string& text : in) EXPECT_TRUE(matches(matcher, text)) << text.substr(0, 200);
  for (const std::string& text : out) EXPECT_FALSE(matches(matcher, text)) << text.substr(0, 200);
}

std::string refusal(Source source, std::string_view text) {
  try {
    compile(source, text);
  } catch (const Error& error) {
    return error.what();
  }
  return "accepted";
}

std::string times(int count, std::string_view text) {
  std::string all;
  while (count-- > 0) all += text;
  return all;
}

// Checks on the way that mask() and allows() agree, in a head that is padded beyond the vocabulary.
std::vector<Token> allowed(Matcher& matcher) {
  std::vector<float> logits(400, 1.5F);
  matcher.mask(logits);
  std::vector<Token> tokens;
  for (Token token = 0; token < std::ssize(logits); ++token) {
    EXPECT_EQ(logits[token], matcher.allows(token) ? 1.5F : -INFINITY) << token;
    if (logits[token] > 0) tokens.push_back(token);
  }
  return tokens;
}

TEST(Gbnf, ReadsTheNotation) {
  expect_language(compile(gbnf,
                          "\xEF\xBB\xBF# a list\r\nroot ::= item{1, 2} end? # or so\r\n\r\n"
                          "item ::= \"- \" ( [^\\n\\x00-\\x1F#]+ |\r\n \"#\" . ) \"\\n\"\r\n"
                          "end ::= | [é\\u3041-\\U00003043\\]-]{2,}"),
                  {"- a\n", "- a\n- #\n\n", "- 😀\né-]ぃ"},
                  {"", "- a", "- a\n- a\n- a\n", "- \x01\n", "- a\né", "- \xFF\n"});
}

TEST(Gbnf, NamesTheLineAndTheCause) {
  EXPECT_THAT(refusal(gbnf, "root ::= a\na ::= \"x\" missing"),
              AllOf(HasSubstr("line 2"), HasSubstr("missing is not")));
  EXPECT_THAT(refusal(gbnf, "a ::= \"x\""), HasSubstr("no rule named root"));
  EXPECT_THAT(refusal(gbnf, "root = \"x\""), HasSubstr("expected a rule"));
  EXPECT_THAT(refusal(gbnf, "root ::= \"x"), HasSubstr("not closed"));
  EXPECT_THAT(refusal(gbnf, "root ::= (\"x\""), HasSubstr("expected )"));
  EXPECT_THAT(refusal(gbnf, "root ::= \"\\q\""), HasSubstr("escape"));
  EXPECT_THAT(refusal(gbnf, "root ::= [z-a]"), HasSubstr("wrong order"));
  EXPECT_THAT(refusal(gbnf, "root ::= .{3,2}"), HasSubstr("wrong order"));
  EXPECT_THAT(refusal(gbnf, "root ::= <[9999]>"), HasSubstr("no token 9999"));
  EXPECT_THAT(refusal(gbnf, "root ::= <nothing>"), HasSubstr("no such token"));
  EXPECT_THAT(refusal(gbnf, "root ::= " + times(100'000, "(")), HasSubstr("nested"));
  EXPECT_THAT(refusal(gbnf, "root ::= ." + times(100'000, "{2}")), HasSubstr("nested"));
}

TEST(Gbnf, TakesAnyRecursion) {
  expect_language(compile(gbnf, R"(root ::= root "+" root | [(] root [)] | [0-9])"),
                  {"1" + times(100, "+2"), times(50'000, "(") + "1" + times(50'000, ")")}, {"1+", "(1))"});
  expect_language(compile(gbnf, R"(root ::= "a" root | "")"), {times(100'000, "a")}, {"b"});
  expect_language(compile(gbnf, R"(root ::= root "a" | "")"), {times(100'000, "a")}, {"b"});
  expect_language(compile(gbnf, "root ::= " + times(500, "x? ") + "\nx ::= \"a\""), {times(500, "a")},
                  {times(501, "a")});

  std::string doubling = "root ::= r0\nr5000 ::= \"a\"\n";  // 2^5000 ways down
  for (int i = 0; i < 5000; ++i) doubling += fmt::format("r{0} ::= r{1} \"x\" | r{1} \"y\"\n", i, i + 1);
  Matcher matcher(compile(gbnf, doubling), small_trie());
  EXPECT_TRUE(matcher.accept_text("axyyx"));
}

TEST(Gbnf, StaysSmallOnEverydayAmbiguity) {
  const std::string words = "\nword ::= letter+ \" \"?\nletter ::= [a-z]";
  expect_language(compile(gbnf, "root ::= sentence+\nsentence ::= word+ \".\"?" + words), {times(20'000, "tide ")},
                  {"."});
  expect_language(compile(gbnf, "root ::= word{1,200}" + words), {times(200, "low ")}, {times(201, "low ")});
}

TEST(Gbnf, FailsRatherThanHangsOrWritesNonsense) {
  Matcher stuck(compile(gbnf, "root ::= root \"a\""), small_trie());
  EXPECT_THROW(allowed(stuck), Error);
  Matcher cubic(compile(gbnf, "root ::= root root | \"a\""), small_trie());
  EXPECT_THROW(cubic.accept_text(times(100'000, "a")), Error);
}

// The texts of up to five letters of random grammars, against a fixed point over sets of texts.
TEST(Gbnf, AgreesWithEnumeration) {
  using Language = std::set<std::string>;
  constexpr size_t kLongest = 5;
  Texts all{""};
  for (size_t i = 0; all[i].size() < kLongest; ++i) all.insert(all.end(), {all[i] + "a", all[i] + "b"});
  std::mt19937 random(1);
  for (int round = 0; round < 150; ++round) {
    std::vector<std::pair<int, std::vector<int>>> productions;  // symbols 0 to 2 are rules
    std::string source = "root ::= r0";
    for (int rule = 0; rule < 3; ++rule) {
      source += fmt::format("\nr{} ::=", rule);
      for (int options = 1 + random() % 3; options-- > 0; source += options > 0 ? " |" : "") {
        auto& symbols = productions.emplace_back(rule, std::vector<int>(random() % 4)).second;
        for (int& symbol : symbols) {
          symbol = static_cast<int>(random() % 5);
          source += std::array{" r0", " r1", " r2", " \"a\"", " \"b\""}[symbol];
        }
      }
    }
    std::array<Language, 5> languages{{{}, {}, {}, {"a"}, {"b"}}};
    for (bool grew = true; std::exchange(grew, false);) {
      for (const auto& [rule, symbols] : productions) {
        Language heads{""};
        for (const int symbol : symbols) {
          for (const std::string& head : std::exchange(heads, {})) {
            for (const std::string& tail : languages[symbol]) {
              if (head.size() + tail.size() <= kLongest) heads.insert(head + tail);
            }
          }
        }
        for (const std::string& text : heads) grew |= languages[rule].insert(text).second;
      }
    }
    Matcher matcher(compile(gbnf, source), small_trie());
    for (const std::string& text : all)
      ASSERT_EQ(matches(matcher, text), languages[0].contains(text)) << source << text;
  }
}

TEST(Matcher, EndsOnlyWhereTheGrammarMay) {
  Matcher matcher(compile(gbnf, R"(root ::= "ab" "c"?)"), small_trie());
  EXPECT_THAT(allowed(matcher), ElementsAre('a', 262, 263, 264));
  EXPECT_THROW(matcher.accept('b'), Error);
  matcher.accept(263);
  EXPECT_THAT(allowed(matcher), ElementsAre('c', kEos, kCall));
  EXPECT_TRUE(matcher.can_end());
  matcher.accept('c');
  EXPECT_THAT(allowed(matcher), ElementsAre(kEos, kCall));
}

TEST(Matcher, KeepsControlTokensAndBrokenCharactersOutOfText) {
  Matcher matcher(compile(gbnf, "root ::= .* \"!\""), small_trie());
  EXPECT_TRUE(matcher.allows(kThink));
  for (const Token token : {kBos, kEos, kMarker, kCall, 261, 0x80, 0xC0, 0xF5, -1}) EXPECT_FALSE(matcher.allows(token));
  matcher.accept(0xED);  // after which A0 would begin a surrogate
  EXPECT_EQ(allowed(matcher).size(), 32);
  std::mt19937 random(1);
  for (int i = 0; i < 30; ++i) {
    const std::string text = random_text(matcher, random).value_or("");
    EXPECT_EQ(valid_utf8(text), text);
  }
}

TEST(Matcher, TakesTokensAsTerminals) {
  Matcher matcher(compile(gbnf, R"(root ::= <think> !<|mark|>* <[259]> .* <|call|>)"), small_trie());
  EXPECT_THAT(allowed(matcher), ElementsAre(kThink));
  matcher.accept(kThink);
  EXPECT_EQ(allowed(matcher).size(), small_trie().vocabulary().size() - 2);  // no end token
  for (const Token token : {264, kThink, kMarker}) matcher.accept(token);
  EXPECT_THAT(allowed(matcher), AllOf(testing::Contains(kCall), testing::Not(testing::Contains(kEos))));
  EXPECT_FALSE(matcher.allows(kThink));  // named, so no longer text

  Matcher ending(compile(gbnf, R"(root ::= !<think> | !<think> !<think> <|call|> | !<think> !<think> !<think>)"),
                 small_trie());
  EXPECT_FALSE(ending.allows(kCall));
  for (const Token token : {kBos, kBos}) ending.accept(token);
  EXPECT_TRUE(ending.allows(kCall) && !ending.allows(kEos));
}

TEST(Schema, EnforcesAResponseFormat) {
  expect_language(compile(schema, R"({"type":"object","properties":{"hue":{"enum":["teal","rust"]}},
                                      "required":["hue"],"additionalProperties":false})"),
                  {R"({"hue":"teal"})", "{\n  \"hue\": \"rust\"\n}"},
                  {"Once", "{}", R"({"hue":"red"})", R"({"hue":"teal","hue":"teal"})", R"({"hue":"teal"} )",
                   "{\n\n\n\"hue\":\"teal\"}", "{\n" + times(41, " ") + R"("hue":"teal"})"});
}

TEST(Schema, RefusesByKeywordAndPath) {
  const auto of_property = [](std::string_view keywords) {
    return refusal(schema, fmt::format(R"({{"properties":{{"code":{{{}}}}},"required":["code"]}})", keywords));
  };
  for (const auto& [keywords, name] : std::vector<std::pair<std::string, std::string>>{
           {R"("pattern":"([")", "pattern"},
           {R"("pattern":"(a)\\1")", "back references"},
           {R"("pattern":"\\bword")", "word boundaries"},
           {R"("contains":{})", "contains"},
           {R"("uniqueItems":true)", "uniqueItems"},
           {R"("unevaluatedProperties":false)", "unevaluatedProperties"},
           {R"("format":"regex")", "format"},
           {R"("type":"str")", "no type \"str\""},
           {R"("minLength":"3")", "minLength"},
           {R"("multipleOf":0)", "multipleOf"},
           {R"("minProperties":2)", "minProperties"},
           {R"("$ref":"other.json#/a")", "not in this schema"},
           {R"("$ref":"#/properties/code")", "nested"},
           {R"("type":"string","pattern":"^a{3}$","maxLength":2)", "no value"},
           {R"("type":"integer","minimum":0.2,"maximum":0.8)", "no value"}}) {
    EXPECT_THAT(of_property(keywords), AllOf(HasSubstr(name), HasSubstr("#/properties/code"))) << keywords;
  }
  EXPECT_THAT(refusal(schema, R"({"type":"object","properties":{"a":{"$ref":"#"}},"required":["a"]})"),
              HasSubstr("no value"));
  EXPECT_THAT(refusal(schema, "{"), HasSubstr("cannot read"));
  EXPECT_THAT(refusal(schema, times(5000, R"({"not":)") + "{}" + times(5000, "}")), HasSubstr("nested"));
  EXPECT_THAT(refusal(schema, R"({"allOf":[)" + times(60, R"({"anyOf":[{"minLength":1},{"minItems":1}]},)") + "{}]}"),
              HasSubstr("alternatives"));
}

TEST(Schema, KeepsTheOrderOfPropertiesExceptInTools) {
  const std::string text = R"({"properties":{"why":{},"extra":{},"answer":{}},"required":["answer","why"]})";
  const Texts never{R"({"why":1})", R"({"why":1,"answer":2,"other":3})", R"({"why":1,"why":1,"answer":2})", "1"};
  const std::string ordered = R"({"why":1,"answer":2})", turned = R"({"extra":[],"answer":2,"why":1})";
  expect_language(compile(schema, text), {ordered}, {turned});
  expect_language(compile(schema, text), {}, never);
  expect_language(compile(tool, text), {ordered, turned}, never);
}

TEST(Schema, TakesThousandsOfBranchesThatConstantsTellApart) {
  std::string constants = "false", tagged = R"({"properties":{"v":{},"kind":{"const":"a"}}})";
  for (int i = 0; i < 2000; ++i) {
    constants += fmt::format(R"(,{{"const":{},"title":"A number"}})", i);
    tagged += fmt::format(R"(,{{"properties":{{"kind":{{"enum":[{}]}}}}}})", i);
  }
  expect_language(compile(schema, R"({"oneOf":[)" + constants + "]}"), {"0", "1999"}, {"2000"});
  expect_language(compile(schema, R"({"type":"object","required":["kind"],"oneOf":[)" + tagged + "]}"),
                  {R"({"kind":1999})", R"({"kind":"a","v":1})"}, {R"({"kind":2000})", "{}"});
  expect_language(compile(schema, R"({"oneOf":[{"enum":[1,2]},{"enum":[2.0,3]}]})"), {"1", "3"}, {"2"});
  const std::string optional_tags = R"({"properties":{"k":{"const":1}}},{"properties":{"k":{"const":2}}})";
  expect_language(compile(schema, R"({"type":"object","oneOf":[)" + optional_tags + "]}"), {R"({"k":2})"}, {"{}"});
}

TEST(Schema, NeverLeadsIntoACorner) {
  Matcher matcher(compile(schema, R"({"pattern":"\\d-\\p{Lu}","maxLength":5})"), small_trie());
  ASSERT_TRUE(matcher.accept_text("\"ab"));
  EXPECT_FALSE(matcher.allows('c'));
  EXPECT_TRUE(matcher.accept_text("1-É\""));
}

TEST(Tools, CompileHoweverAwkward) {
  Builder builder;
  const Notation json = json_notation(builder);
  std::vector<Expr> calls;
  for (int i = 0; i < 200; ++i) {
    const Expr arguments = tool_arguments(builder, R"({"type":"object","properties":{
        "body":{"type":"string","maxLength":90000},"code":{"type":"string","pattern":"\\d-\\w"}}})",
                                          json);
    calls.push_back(builder.sequence({builder.text(fmt::format("tool{} ", i)), arguments}));
  }
  const Expr any = builder.choice(calls);
  const auto body = [](int length) { return R"(tool7 {"body":")" + times(length, "x") + "\"}"; };
  expect_language(std::move(builder).finish(any), {R"(tool199 {"code":"x7-ay"})", body(90'000)},
                  {R"(tool199 {"code":"x-ay"})", body(90'001)});

  expect_language(compile(tool, R"({"properties":{"a":{"type":"string","pattern":"(["},"b":{"$ref":"#/gone"},
                                    "c":{"type":"array","uniqueItems":true},"d":{"type":"integer","nullable":true}}})"),
                  {R"({"a":"","b":[1],"c":[1,1],"d":null})"}, {R"({"a":1})", R"({"c":1})"});
  for (const char* useless : {"", "{", "false", "7", R"({"type":"string"})", R"({"$ref":"#"})"}) {
    expect_language(compile(tool, useless), {"{}", R"({"a":[1]})"}, {"1"});
  }
}

TEST(Tools, AreWrittenInOtherNotations) {
  const auto in = [](auto notation_of) {
    Builder builder;
    const Expr arguments = tool_arguments(builder, R"({"properties":{"text":{"type":"string"},"mode":{"enum":["it's"]},
        "more":{"type":"object","additionalProperties":{"type":["boolean","string"]}}},"required":["text"]})",
                                          notation_of(builder));
    return std::move(builder).finish(arguments);
  };
  expect_language(in(python_notation), {R"({'mode': 'it\'s', "text": 'a"\n', 'more': {'k': True}})"},
                  {R"({'text': 'it's'})"});

  const Grammar tags = in([](Builder& builder) {
    Notation values = json_notation(builder);
    values.inner = std::make_shared<Notation>(values);
    values.strings = {{.stops = {"</p>"}}};
    return Notation{.keys = {{builder.text("<p="), builder.text(">")}},
                    .member_end = builder.text("</p>"),
                    .inner = std::make_shared<Notation>(values)};
  });
  expect_language(tags, {"<p=more>{\"k\": \"v\"}</p><p=text>\"a\n</p</p><p=mode>it's</p>"},
                  {"<p=text>a</p>b</p>", "<p=text>a</p><p=more>{\"k\": v}</p>"});

  Matcher marked(in([](Builder& builder) {
                   Notation notation = json_notation(builder);
                   notation.strings = {{builder.token(kThink), builder.token(kThink)}};
                   notation.keys = {{.stops = {":", "}"}}};
                   return notation;
                 }),
                 small_trie());
  for (const char* text : {"{text:", "f({k:\"v\"})\n", ",more:{k:", ""}) {
    ASSERT_TRUE(marked.accept_text(text)) << text;
    marked.accept(kThink);
  }
  EXPECT_TRUE(marked.accept_text("}}") && marked.can_end());
}

}  // namespace
}  // namespace hearth::grammar
