#include <gmock/gmock.h>

#include <random>

#include "chat/model.h"
#include "text/utf8.h"

namespace hearth {
namespace {

struct Sample {
  const char* name;
  std::string family, output, summary;
  bool fits_grammar = true;
};

void PrintTo(const Sample& sample, std::ostream* out) { *out << sample.name; }

const std::string kPeek = R"(peek{"path":"a.txt"})";

// clang-format off
const Sample kSamples[] = {
  {"P1_CallBeforeTheThoughtIsClosed", "qwen3.5",
   "I should look first.\n<tool_call>\n<function=peek>\n<parameter=path>\na.txt\n</parameter>\n</function>\n</tool_call>",
   "I should look first.||" + kPeek},
  {"P1_TalkOfTheMarker", "qwen3.5", "A <tool_call> tag is not needed.\n</think>\n\nFour.",
   "A <tool_call> tag is not needed.|Four.|"},
  {"P2_OptionalParameterFirst", "qwen3.5",
   "</think>\n\n<tool_call>\n<function=peek>\n<parameter=lines>\n5\n</parameter>\n<parameter=path>\n2024\n</parameter>\n"
   "</function>\n</tool_call>", R"(||peek{"lines":5,"path":"2024"})"},
  {"P3_Indentation", "qwen3.5",
   "</think>\n\n<tool_call>\n<function=put>\n<parameter=path>\nm.yml\n</parameter>\n<parameter=text>\n  depth: 2\n\n"
   "</parameter>\n</function>\n</tool_call>", R"(||put{"path":"m.yml","text":"  depth: 2\n"})"},
  {"QwenXmlInAValueAndTwoCalls", "qwen3.5",
   "Hm.\n</think>\n\nBoth.\n\n<tool_call>\n<function=put>\n<parameter=path>\n\n</parameter>\n<parameter=text>\n"
   "<parameter>é</parameter>\n  <b/>\n</parameter>\n<parameter=append>\nTrue\n</parameter>\n</function>\n</tool_call>\n"
   "<tool_call>\n<function=peek>\n<parameter=path>\na.txt</parameter>\n</function>\n</tool_call>",
   R"(Hm.|Both.|put{"path":"","text":"<parameter>é</parameter>\n  <b/>","append":true})" + kPeek},
  {"P5_DoubleQuotes", "gemma4", R"(<|tool_call>call:peek{path: "a.txt"}<tool_call|>)", "||" + kPeek, false},
  {"P5_EqualsSign", "gemma4", "<|tool_call>call:peek{path='a.txt'}<tool_call|>", "||" + kPeek, false},
  {"P5_HalfQuoted", "gemma4", R"(<|tool_call>call:peek{path:a.txt<|"|>}<tool_call|>)", "||" + kPeek, false},
  {"P6_QuotesAndBraces", "gemma4",
   "<|tool_call>call:put{path:<|\"|>x.js<|\"|>,text:<|\"|>f({k:\"v\",n:1})\n<|\"|>}<tool_call|>",
   R"(||put{"path":"x.js","text":"f({k:\"v\",n:1})\n"})"},
  {"GemmaThoughtTextAndTwoCalls", "gemma4",
   "<|channel>thought\nNeed it.\n<channel|>Well.<|tool_call>call:peek{lines:2,path:<|\"|>c:\\n<|\"|>}<tool_call|>"
   "<|tool_call>call:peek{path:<|\"|>a.txt<|\"|>}<tool_call|>", R"(Need it.|Well.|peek{"lines":2,"path":"c:\\n"})" + kPeek},
  {"P8_RecipientFirst", "gpt-oss", R"( to=functions.peek<|channel|>commentary json<|message|>{"path":"a.txt"})", "||" + kPeek},
  {"P8_CallInAnalysis", "gpt-oss", R"(<|channel|>analysis to=functions.peek<|message|>{"path":"a.txt"})", "||" + kPeek},
  {"P8_GarbledHeader", "gpt-oss", "<|channel|>hmm wait<|end|><|start|>assistant<|channel|>final<|message|>Ready.",
   "|Ready.|", false},
  {"HarmonyThoughtPreambleAndCall", "gpt-oss",
   "<|channel|>analysis<|message|>Need it.<|end|><|start|>assistant<|channel|>commentary<|message|>Opening.<|end|>"
   R"(<|start|>assistant<|channel|>commentary to=functions.peek <|constrain|>json<|message|>{"path":"a.txt"})",
   "Need it.|Opening.|" + kPeek},
  {"HarmonyFinal", "gpt-oss", "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>final<|message|>to=you €\n",
   "Hm.|to=you €\n|"},
  {"P9_PythonLiterals", "lfm2",
   R"(<|tool_call_start|>[put(path='n.txt', text='it\'s\nlate', append=True), peek(path="n.txt")]<|tool_call_end|>)",
   R"(||put{"path":"n.txt","text":"it's\nlate","append":true}peek{"path":"n.txt"})"},
  {"LfmNestingAndTextAfterwards", "lfm2",
   R"(<think>Hm.</think><|tool_call_start|>[peek(path={'a': [1, None, (2.5e3,)], "b": '\d\x41'})]<|tool_call_end|>Looking.)",
   R"(Hm.|Looking.|peek{"path":{"a":[1,null,[2.5e3]],"b":"\\dA"}})", false},
  {"P10_CallInTheThought", "mistral-reasoning", R"([THINK]The file will tell.[TOOL_CALLS]peek[ARGS]{"path":"a.txt"})",
   "The file will tell.||" + kPeek},
  {"MistralTwoCalls", "mistral-reasoning",
   R"([THINK]Hm.[/THINK]So.[TOOL_CALLS]peek[ARGS]{"path": "a.txt"}[TOOL_CALLS]peek[CALL_ID]a1b2c3d4e[ARGS]{"path": "a.txt"})",
   "Hm.|So.|" + kPeek + kPeek},
  {"HermesThoughtAndTwoCalls", "qwen3",
   "<think>\nOne.\n\nTwo.\n</think>\n\n<tool_call>\n{\"name\": \"peek\", \"arguments\": {\"path\": \"a.txt\"}}\n</tool_call>\n"
   "<tool_call>\n{\"name\": \"peek\", \"arguments\": {\"path\": \"}\\\"\\ud83d\\ude00\\u00e9\"}}\n</tool_call>",
   "One.\n\nTwo.||" + kPeek + R"(peek{"path":"}\"😀é"})"},
  {"HermesMarkerInAString", "qwen3",
   "<tool_call>\n{\"name\": \"peek\", \"arguments\": {\"path\": \"</tool_call>\\ud83d\n\"}}\n</tool_call>",
   "||peek{\"path\":\"</tool_call>\uFFFD\\n\"}", false},
  {"GraniteTextAndCall", "granite-4.1",
   "Let me see.\n<tool_call>\n{\"name\": \"peek\", \"arguments\": {\"path\": \"a.txt\"}}\n</tool_call>", "|Let me see.|" + kPeek},
  {"GraniteUnknownTool", "granite-4.1", "<tool_call>\n{\"name\": \"poke\"}\n</tool_call>", "||poke{}", false},
  {"GraniteMarkerThatOpensNothing", "granite-4.1", "\n a < b\n\n\n\n\n<tool_call> no\n", "|\n a < b\n\n\n\n\n<tool_call> no\n|", false},
  {"LlamaCall", "llama3", R"({"name": "peek", "parameters": {"path": "a.txt"}})", "||" + kPeek},
  {"LlamaTaggedCall", "llama3", R"(<|python_tag|>{"type": "function", "name": "peek", "parameters": {"path": "a.txt"}})", "||" + kPeek},
  {"LlamaJsonThatIsNoCall", "llama3", R"({"name": "Ada", "parameters": {}})", R"(|{"name": "Ada", "parameters": {}}|)"},
  {"GenericCall", "chatml", "<tool_call>\n{\"name\": \"peek\", \"arguments\": {\"path\": \"a.txt\"}}\n</tool_call>", "||" + kPeek},
};
// clang-format on

class Output : public testing::TestWithParam<Sample> {};

// With the markers as tokens, and then in a vocabulary that has to spell them.
TEST_P(Output, IsReadAlikeWholeInBytesAndSplitAtEveryPoint) {
  const Sample& sample = GetParam();
  for (const Spelled spelled : {Spelled::no, Spelled::yes}) {
    const TestModel bytes(sample.family, {}, spelled);
    Strings stretches = {""}, words;  // markers, and the text between them
    std::vector<Strings> splits;
    for (const Token token : bytes.tokens({sample.output})) {
      if (token > 255) stretches.insert(stretches.end(), {bytes.tokenizer.decode({&token, 1}), ""});
      if (token <= 255) stretches.back() += static_cast<char>(token);
    }
    for (size_t i = 0; i < stretches.size(); i += 2) {
      for (size_t at = 0; at < stretches[i].size(); ++at) {
        Strings& split = splits.emplace_back(stretches);
        split[i].resize(at);
        words.push_back(*split.insert(split.begin() + static_cast<std::ptrdiff_t>(i) + 1, stretches[i].substr(at)));
        if (at > 0) words.push_back(split[i]);
      }
    }
    const TestModel model(sample.family, words, spelled);
    std::vector<std::vector<Token>> ways = {bytes.tokens({sample.output})};
    for (const Strings& split : splits) ways.push_back(model.tokens(split));
    for (const std::vector<Token>& tokens : ways) {
      const Said answer = model.read(tokens);
      ASSERT_EQ(answer.summary(), sample.summary) << testing::PrintToString(tokens);
      ASSERT_EQ(answer.finish, answer.message.tool_calls.empty() ? Finish::end_of_turn : Finish::tool_calls);
      ASSERT_EQ(std::ranges::count_if(answer.events, [](const Event& e) { return e.token.has_value(); }),
                tokens.size());
      for (const Event& event : answer.events) ASSERT_TRUE(is_valid_utf8(event.text));
    }
  }
}

TEST_P(Output, IsNeverTakenBackWhereverTheLimitFalls) {
  const TestModel model(GetParam().family);
  std::vector<Token> tokens = model.tokens({GetParam().output});
  const Message whole = model.read(tokens).message;
  for (; !tokens.empty(); tokens.pop_back()) {
    const Said cut = model.read(tokens, asking(), true);
    Message sent;  // before the end was known
    for (const Event& event : cut.events) {
      append(sent, event);
      if (event.token && std::none_of(&event + 1, &cut.events.back() + 1, [](const Event& e) { return e.token; }))
        break;
    }
    ASSERT_EQ(cut.finish, Finish::max_tokens);
    ASSERT_TRUE(whole.content.starts_with(sent.content) && whole.reasoning.starts_with(sent.reasoning))
        << cut.summary();
    for (size_t i = 0; i < sent.tool_calls.size(); ++i) {
      ASSERT_TRUE(whole.tool_calls.at(i).arguments.starts_with(sent.tool_calls[i].arguments)) << cut.summary();
    }
  }
}

TEST_P(Output, PassesTheGrammarIfItIsWellFormed) {
  for (const Spelled spelled : {Spelled::no, Spelled::yes}) {
    const Said answer = TestModel(GetParam().family, {}, spelled).say({GetParam().output});
    EXPECT_EQ(answer.refusals == 0, GetParam().fits_grammar) << answer.summary();
  }
}

INSTANTIATE_TEST_SUITE_P(Dialects, Output, testing::ValuesIn(kSamples),
                         [](const auto& info) { return info.param.name; });

TEST(Reading, P4_AMarkerSpelledInOrdinaryTokensIsText) {
  const TestModel model("qwen3.5", {"Split on ", "</", "think"});
  EXPECT_EQ(model.read(model.tokens({"Split on ", "</", "think", ">", " first.", "</think>", "Done."})).summary(),
            "Split on </think> first.|Done.|");
}

TEST(Reading, P7_ThePromptSaysWhetherAThoughtIsOpen) {
  const std::string opens = R"({{ tools | tojson }}{# <|tool_call> #}{{ '<|channel>thought\n' }})";
  const TestModel model(opens);
  EXPECT_EQ(model.read(model.tokens({"One word only.<channel|>It says alpha."})).summary(),
            "One word only.|It says alpha.|");
}

TEST(Reading, StrayAndRepeatedThoughtMarkersAreSwallowed) {
  const TestModel model("gemma4");
  EXPECT_EQ(model.read(model.tokens({"<|channel>thought\n<|channel>thought\nHm.<channel|><channel|>A<channel|>\nB"}))
                .summary(),
            "Hm.|A\nB|");
}

TEST(Reading, WithoutToolsACallIsText) {
  const std::string output = "<tool_call>\n{\"name\": \"peek\", \"arguments\": {}}\n</tool_call>";
  const TestModel model("granite-4.1");
  EXPECT_EQ(model.read(model.tokens({output}), asking({})).message.content, output);
}

TEST(Reading, P11_BytesThatAreNoUtf8) {
  const TestModel model("qwen3.5");
  EXPECT_EQ(model.read(model.tokens({"a\xE2\x82</think>ok\xFF\xF7!"})).summary(), "a\uFFFD|ok\uFFFD\uFFFD!|");
  EXPECT_EQ(model.read(model.tokens({"</think>ok\xE2\x82"}), asking(), true).summary(), "|ok\uFFFD|");
}

TEST(Reading, P12_StopStringsEndOnlyTheText) {
  const TestModel model("qwen3.5");
  Request request = asking();
  request.stop = {"@@END"};
  const Said stopped = model.read(model.tokens({"Finish with @@END.\n</think>\n\nred@@END blue"}), request);
  EXPECT_EQ(stopped.summary(), "Finish with @@END.|red|");
  EXPECT_EQ(stopped.finish, Finish::stop_string);
  const std::string call =
      "<tool_call>\n<function=peek>\n<parameter=path>\n@@END\n</parameter>\n</function>\n</tool_call>";
  EXPECT_EQ(model.read(model.tokens({"</think>red @@" + call}), request).summary(), R"(|red @@|peek{"path":"@@END"})");
}

TEST(Reading, P13_ALongCallFlowsAndIsNotClosedForTheModel) {
  const std::pair<const char*, const char*> openings[] = {
      {"granite-4.1", "<tool_call>\n{\"name\": \"put\", \"arguments\": {\"path\": \"big.txt\", \"text\": \""},
      {"qwen3.5", "<tool_call>\n<function=put>\n<parameter=text>\n"},
      {"gemma4", "<|tool_call>call:put{text:<|\"|>"},
      {"lfm2", "<|tool_call_start|>[put(text='"}};
  for (const auto& [family, opening] : openings) {
    const TestModel model(family, {"row "});
    Strings pieces(2001, "row ");
    pieces[0] = opening;
    const Said answer = model.read(model.tokens(pieces), asking(), true);
    EXPECT_EQ(answer.finish, Finish::max_tokens);
    EXPECT_EQ(std::ranges::count_if(answer.events, [](const Event& e) { return e.text.ends_with("row "); }), 2000)
        << family;
    EXPECT_TRUE(answer.message.tool_calls.at(0).arguments.ends_with("row "));
    EXPECT_EQ(model.read(model.tokens(pieces)).finish, Finish::max_tokens);  // nor if the model ends its turn there
  }
}

TEST(Reading, QwenValuesTakeTheirTypesFromTheSchema) {
  const TestModel model("qwen3.5");
  const auto value = [&](const std::string& schema, const std::string& text) {
    const Tool tool{"f", "", R"({"$defs": {"n": {"type": "number"}}, "properties": {"a": )" + schema + "}}"};
    const auto tokens =
        model.tokens({"<tool_call>\n<function=f>\n<parameter=a>\n" + text + "\n</parameter>\n</function>"});
    const std::string json = model.read(tokens, asking({tool})).message.tool_calls.at(0).arguments;
    return json.substr(5, json.size() - 6);
  };
  EXPECT_EQ(value(R"({"type": ["string", "null"]})", "12"), R"("12")");
  EXPECT_EQ(value(R"({"anyOf": [{"type": "string"}, {"type": "null"}]})", "None"), "null");
  EXPECT_EQ(value(R"({"$ref": "#/$defs/n"})", "-1.5"), "-1.5");
  EXPECT_EQ(value(R"({"enum": ["1", "2"]})", "1"), R"("1")");
  EXPECT_EQ(value(R"({"type": "string"})", R"({"b": true})"), R"("{\"b\": true}")");
  EXPECT_EQ(value(R"({"type": "array"})", R"([{"b": "</parameter>"}, 2])"), R"([{"b":"</parameter>"},2])");
  EXPECT_EQ(value(R"({"type": "integer"})", "007"), R"("007")");
  EXPECT_EQ(value("{}", "[1, 2]"), "[1, 2]");
  EXPECT_EQ(value("{}", "[1, 2"), R"("[1, 2")");
}

TEST(Reading, ThoughtsCanStayInTheTextAndComeBackFromThere) {
  const TestModel model("qwen3.5");
  const auto read = [&](ThoughtFormat format) {
    return model.read(model.tokens({"Hm.\n</think>\n\nFour."}), asking({}, {}, {.format = format}));
  };
  EXPECT_EQ(read(ThoughtFormat::in_text).summary(), "|<think>\nHm.\n</think>\n\nFour.|");
  EXPECT_EQ(read(ThoughtFormat::both).summary(), "Hm.|<think>\nHm.\n</think>\n\nFour.|");
  const auto next_prompt = [&](ThoughtFormat format) {
    return model.translator.prompt_tokens({{{Speaker::user, "A"}, read(format).message, {Speaker::user, "B"}}});
  };
  EXPECT_EQ(next_prompt(ThoughtFormat::in_text), next_prompt(ThoughtFormat::separate));
}

TEST(Reading, WhateverAModelWritesACompleteCallHasAJsonObject) {
  const Strings scraps = {"{",
                          "}",
                          "[",
                          "]",
                          "(",
                          ")",
                          "\"",
                          "'",
                          "\\",
                          ":",
                          "=",
                          ",",
                          "a",
                          "1",
                          "\n",
                          " ",
                          "\\u",
                          "d8",
                          "<|\"|>",
                          "</tool_call>",
                          "<tool_call|>",
                          "<parameter=lines>",
                          "<parameter=x>",
                          "\xE2",
                          "</parameter>\n",
                          "</function>",
                          "<|tool_call_end|>",
                          "<think>"};
  const std::pair<const char*, const char*> openings[] = {{"qwen3", R"(<tool_call>{"name":"peek","arguments":{)"},
                                                          {"qwen3.5", "<tool_call><function=peek>"},
                                                          {"gemma4", "<|tool_call>call:peek{"},
                                                          {"lfm2", "<|tool_call_start|>[peek("}};
  std::mt19937 random(5);
  int complete = 0;
  for (const auto& [family, opening] : openings) {
    const TestModel model(family);
    for (int round = 0; round < 400; ++round) {
      std::string output = opening;
      for (int i = 0; i < 24; ++i) output += scraps[random() % scraps.size()];
      const Said answer = model.read(model.tokens({output}));
      if (answer.finish != Finish::tool_calls) continue;
      ++complete;
      for (const ToolCall& call : answer.message.tool_calls) {
        ASSERT_NO_THROW(jinja::from_json(call.arguments).as_dict()) << output << "\n" << call.arguments;
      }
    }
  }
  EXPECT_GT(complete, 400);
}

}  // namespace
}  // namespace hearth
