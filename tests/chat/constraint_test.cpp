#include <gmock/gmock.h>

#include <random>

#include "chat/model.h"

namespace hearth {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;
using Mode = ToolChoice::Mode;
using Kind = ResponseFormat::Kind;

const std::string kHue =
    R"({"type":"object","properties":{"hue":{"enum":["teal","rust"]}},"required":["hue"],"additionalProperties":false})";

// Random weights, with a liking for what ends things. Some words reach across the end of a spelled marker.
const Strings kWords = {
    ">\n", ">x", "\",", "\"}", "}}", "</", "\n<", "\n</parameter>\n</", "\n</parameter>\n<p", "<|\"|>,", "<|\"|>}"};

TestModel::Logits noise(const TestModel& model, std::mt19937& random) {
  return [&](Token, std::span<float> logits) {
    for (Token token = 0; token < std::ssize(logits); ++token) {
      const bool liked =
          token > 255 || std::string_view("\"'}])").find(static_cast<char>(token)) != std::string_view::npos;
      const bool used = model.tokenizer.vocabulary().piece(token) != "<bos>";
      logits[token] = used ? static_cast<float>(random() % 1000) * (liked ? 1.05F : 1) : 0;
    }
  };
}

class EveryFamily : public testing::TestWithParam<std::tuple<std::string, Spelled>> {
 protected:
  const TestModel model{std::get<0>(GetParam()), kWords, std::get<1>(GetParam())};
  std::mt19937 random{11};
};

TEST_P(EveryFamily, S7_ANamedToolIsCalledOnceWithArgumentsThatFit) {
  const Request request = asking(kTools, {Mode::required, {"put"}, false}, {.budget = 6});
  for (int round = 0; round < 4; ++round) {
    const Said answer = model.generate(request, noise(model, random), 3000);
    ASSERT_EQ(answer.finish, Finish::tool_calls) << model.tokenizer.decode(answer.tokens);
    ASSERT_EQ(answer.message.tool_calls.size(), 1) << model.tokenizer.decode(answer.tokens);
    EXPECT_EQ(answer.message.content, "");
    EXPECT_EQ(answer.message.tool_calls[0].name, "put");
    const jinja::Value arguments = jinja::from_json(answer.message.tool_calls[0].arguments);
    EXPECT_TRUE(member(arguments, "path").is_string() && member(arguments, "text").is_string()) << answer.summary();
  }
}

TEST_P(EveryFamily, S6_TheTextFitsASchemaOrGrammarWhetherOrNotItThinks) {
  for (int round = 0; round < 8; ++round) {
    Request request = asking({}, {}, {.enabled = round % 2 == 0, .budget = 20, .format = ThoughtFormat::in_text});
    request.format = {Kind::json_schema, kHue};
    const Said answer = model.generate(request, noise(model, random), 500);
    ASSERT_EQ(answer.finish, Finish::end_of_turn) << model.tokenizer.decode(answer.tokens);
    const jinja::Value hue = member(jinja::from_json(answer.message.content), "hue");
    EXPECT_TRUE(hue.as_string() == "teal" || hue.as_string() == "rust") << answer.summary();
    if (round % 2 == 1) {
      EXPECT_EQ(answer.message.reasoning, "");
    }
    request.format = {Kind::gbnf, R"(root ::= "\n" [0-9]{3} "<think>")"};
    EXPECT_THAT(model.generate(request, noise(model, random), 500).message.content,
                testing::MatchesRegex("\n[0-9]{3}<think>"));
  }
}

TEST_P(EveryFamily, S7_NoneGivesNoCall) {
  for (int round = 0; round < 4; ++round) {
    const Said answer = model.generate(asking(kTools, {Mode::none}), noise(model, random), 60);
    EXPECT_TRUE(answer.message.tool_calls.empty());
  }
}

INSTANTIATE_TEST_SUITE_P(Constraints, EveryFamily,
                         testing::Combine(testing::ValuesIn(kFamilies), testing::Values(Spelled::no, Spelled::yes)));

TEST(Constraints, S7_NoneKeepsThePromptAndBansTheMarker) {
  const TestModel model("granite-4.1");
  const Translation none = model.translator.translate(asking(kTools, {Mode::none}), 4096);
  EXPECT_EQ(none.tokens.prompt, model.translator.translate(asking(), 4096).tokens.prompt);
  ASSERT_EQ(none.tokens.biases.size(), 1);
  EXPECT_EQ(none.tokens.biases[0].token, model.tokens({"<tool_call>"})[0]);
}

TEST(Constraints, WhatCannotBeMetIsRefusedByName) {
  const TestModel model("qwen3");
  const auto refuses = [&](const Request& request, const char* words) {
    EXPECT_THAT([&] { model.translator.translate(request, 4096); }, ThrowsMessage<Error>(HasSubstr(words)));
  };
  refuses(asking(kTools, {Mode::required, {"poke"}}), "\"poke\"");
  refuses(asking({}, {Mode::required}), "no tools");
  refuses(asking({{"a>b"}}), "\"a>b\"");
  refuses(asking({{"f", "", "[]"}}), "\"f\" must be a JSON object");
  Request request = asking({});
  request.format = {Kind::json_schema, R"({"properties": {"code": {"type": "string", "pattern": "(["}}})"};
  refuses(request, "code");
}

TEST(Constraints, S5_AwkwardToolsCompileAndLeaveProseFree) {
  std::vector<Tool> tools;
  for (int i = 0; i < 200; ++i) {
    tools.push_back({"tool" + std::to_string(i), "",
                     R"({"type":"object","properties":{"body":{"type":"string","maxLength":90000},)"
                     R"("code":{"type":"string","pattern":"\\d-\\w"}}})"});
  }
  const TestModel model("granite-4.1");
  const auto constraint = model.translator.translate(asking(tools), 1 << 20).tokens.constraint;
  for (const Token token : model.tokens({"Some prose."})) {
    EXPECT_FALSE(constraint->binds());
    constraint->accept(token);
  }
  const auto call = [&](const std::string& code) {
    return model.say({R"(<tool_call>{"name": "tool137", "arguments": {"code":")" + code + "\"}}</tool_call>"},
                     asking(tools));
  };
  EXPECT_EQ(call("x7-ay").summary(), R"(||tool137{"code":"x7-ay"})");
  EXPECT_EQ(call("x7-ay").refusals, 0);
  EXPECT_GT(call("none").refusals, 0);
}

TEST(Constraints, S8_TheBudgetClosesAThoughtAndItsMarkerNeverShows) {
  for (const char* family : {"qwen3.5", "gemma4", "gpt-oss", "mistral-reasoning"}) {
    const TestModel model(family);
    const ThoughtSyntax& syntax = model.translator.format().dialect->thought;
    const std::string opening(model.translator.format().dialect == &kQwenXml ? "" : syntax.opening);
    const std::string again(model.translator.format().dialect == &kHarmony ? "" : syntax.closing);
    const Said answer =
        model.say({opening + "Sandwiches, then lemonade" + again + "."}, asking({}, {}, {.budget = 16}));
    EXPECT_LE(answer.thought_tokens, 16);
    EXPECT_TRUE(answer.message.reasoning.starts_with("Sandwiches, the")) << answer.summary();
    EXPECT_THAT(answer.message.content, testing::MatchesRegex("n? lemonade\n?\\.")) << family;
  }
}

TEST(Constraints, ReasoningOffHoldsEvenWhereTheTemplateHasNoSwitch) {
  const Request off = asking({}, {}, {.enabled = false});
  EXPECT_EQ(TestModel("mistral-reasoning").say({"[THINK]Four."}, off).summary(), "|Four.|");
  const TestModel opens("{{ messages[0].content }}<think>\n{# the end #}");
  EXPECT_EQ(opens.translator.prompt_text(std::get<Conversation>(off.prompt)), "Go.<think>\n\n</think>\n\n");
  EXPECT_THAT(TestModel("gpt-oss").translator.prompt_text(std::get<Conversation>(off.prompt)),
              HasSubstr("Reasoning: low"));
}

TEST(Constraints, AFormatLeavesRoomForCallsAndGoesOnFromBegunText) {
  const TestModel model("qwen3");
  Request request = asking();
  request.format = {Kind::json_schema, kHue};
  const std::string call = "<tool_call>\n{\"name\": \"peek\", \"arguments\": {\"path\": \"a\"}}\n</tool_call>";
  EXPECT_EQ(model.say({"<think>\nHm.\n</think>\n\n" + call}, request).summary(), R"(Hm.||peek{"path":"a"})");
  EXPECT_EQ(model.say({R"({"hue":"rust"})"}, request).summary(), R"(|{"hue":"rust"}|)");
  std::get<Conversation>(request.prompt).messages.push_back({Speaker::assistant, R"({"hue": "r)"});
  EXPECT_EQ(model.say({""}, request).message.content, "ust\"}");
}

TEST(Constraints, APlainPromptHasAGrammarToo) {
  const Request request{.prompt = std::vector<Token>{'a'}, .format = {Kind::gbnf, R"(root ::= "yes")"}};
  EXPECT_EQ(TestModel("chatml").say({""}, request).message.content, "yes");
}

}  // namespace
}  // namespace hearth
