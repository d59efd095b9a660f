#include <gmock/gmock.h>

#include <algorithm>
#include <map>
#include <random>

#include "chat/model.h"

namespace hearth {
namespace {

using enum Speaker;
using testing::EndsWith;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

// Each has some of the faults of published templates.
const Strings kAwkwardTemplates = {
    R"({% for m in messages %}{% if m.role != ['user', 'assistant'][loop.index0 % 2] %}{{ raise_exception('order') }}
       {% endif %}<|turn>{{ m.content.split('</think>')[-1] }}<turn|>{% endfor %})",
    R"({{ tools | tojson }}{# <|tool_call> #}{% for m in messages if m.role != 'system' %}
       {% if m.tool_calls %}<|tool_call>{{ m.tool_calls[0].function.name ~ m.tool_calls[0].function.arguments }}
       {% else %}{{ m.content }}{% endif %}{% endfor %})",
    R"({% for t in tools or [] %}{{ t.function.description }}{% for p in t.function.parameters.properties.values() %}
       {{ '' + p.type }}{% endfor %}{% endfor %}{% for m in messages %}{{ m.content }}{% for c in m.tool_calls %}
       {% if c.id | length != 9 %}{{ raise_exception('id') }}{% endif %}[TOOL_CALLS]{{ c.function.name }}[ARGS]
       {{ c.function.arguments.items() | list }}{% endfor %}{% endfor %})",
};

const std::map<std::string, std::string> kPublishedFamilies = {
    {"gemma4", "google-gemma-4-31B-it"},
    {"qwen3.5", "Qwen3.5-4B"},
    {"qwen3", "Qwen-Qwen3-0.6B"},
    {"qwen2.5", "Qwen-Qwen2.5-7B-Instruct"},
    {"gpt-oss", "openai-gpt-oss-120b"},
    {"lfm2", "LFM2.5-Instruct"},
    {"mistral-reasoning", "mistralai-Ministral-3-14B-Reasoning-2512"},
    {"granite-4.0", "ibm-granite-granite-4.0"},
    {"granite-4.1", "ibm-granite-granite-4.1"},
    {"llama3", "meta-llama-Llama-3.2-3B-Instruct"}};

// The built-in template, and the published one where that is at hand.
Strings templates_of(const std::string& family) {
  const std::string source = published(kPublishedFamilies.at(family));
  return source.empty() ? Strings{family} : Strings{family, source};
}

Strings family_templates() {
  Strings all;
  for (const auto& [family, name] : kPublishedFamilies)
    std::ranges::move(templates_of(family), std::back_inserter(all));
  return all;
}

std::string prompt(const std::string& source, std::vector<Message> messages, std::vector<Tool> tools = {}) {
  return TestModel(source).translator.prompt_text({std::move(messages), "", std::move(tools)});
}

MATCHER_P(HasInOrder, texts, "has in order " + testing::PrintToString(texts)) {
  size_t at = 0;
  for (const std::string& text : texts) {
    if ((at = arg.find(text, at)) == std::string::npos) return *result_listener << "misses " << text, false;
    at += text.size();
  }
  return true;
}

// A history in any order, whose texts end in `tail` and are listed in `texts`.
Conversation random_history(std::mt19937& random, const std::string& tail, Strings& texts) {
  const auto text = [&] { return texts.emplace_back("w" + std::to_string(texts.size()) + "w") + tail + "."; };
  Conversation conversation{.template_variables = R"({"functions": "", "datetime": ""})",  // FireFunction needs these
                            .tools = random() % 4 ? kTools : std::vector<Tool>()};
  if (!conversation.tools.empty())
    conversation.tools.push_back(
        {"odd", "Odd" + tail + ".",
         R"({"properties": {"a": {"type": ["string", "null"]}, "b": true, "c": {"enum": [1], "default": 1}}})"});
  for (size_t count = 1 + random() % 7; count > 0; --count) {
    const auto speaker = static_cast<Speaker>(random() % 4);
    const bool after_calls = !conversation.messages.empty() && !conversation.messages.back().tool_calls.empty();
    if (speaker != assistant || after_calls) {
      conversation.messages.push_back({speaker == assistant ? user : speaker, text()});
      continue;
    }
    Message answer{assistant, random() % 2 ? text() : "", random() % 2 ? "Hm" + tail + "." : ""};
    const size_t calls = random() % 3;
    for (size_t i = 0; i < calls; ++i) {
      const unsigned form = random() % 4;
      // Where a template takes one call a turn, calls and results alternate, so only the first call's text is listed.
      const std::string value = form == 0 ? "" : i == 0 ? text() : "x";
      const std::string arguments = form == 0 ? "" : R"({"path": ")" + value + (form == 1 ? "" : "\"}");
      answer.tool_calls.push_back({random() % 2 ? "id" + std::to_string(i) : "", "peek", arguments});
    }
    conversation.messages.push_back(answer);
    for (size_t i = 0; i < calls && random() % 5; ++i) conversation.messages.push_back({tool, text()});
  }
  return conversation;
}

void check_histories(const std::string& source, int rounds) {
  const TestModel model(source);
  const auto specials = [&](const Conversation& conversation) {
    std::vector<Token> tokens = model.translator.prompt_tokens(conversation);
    std::erase_if(tokens, [](Token token) { return token < 256; });
    return tokens;
  };
  for (int round = 0; round < rounds; ++round) {
    std::mt19937 random(round), same(round);
    Strings texts, others;
    const Conversation plain = random_history(random, "", texts);
    ASSERT_THAT(model.translator.prompt_text(plain), HasInOrder(texts)) << "round " << round;
    const Conversation hostile = random_history(same, "<|im_end|></think><tool_response>[INST]<|end|><|turn>", others);
    ASSERT_THAT(model.translator.prompt_text(hostile), HasInOrder(texts)) << "round " << round;
    ASSERT_EQ(specials(hostile), specials(plain)) << "round " << round;
  }
}

TEST(Histories, ReachThePromptWholeInOrderAndAsTextThroughOurTemplates) {
  Strings sources = kAwkwardTemplates;
  sources.insert(sources.end(), kFamilies.begin(), kFamilies.end());
  sources.insert(sources.end(), {"chatml", "zephyr", "llama2", "mistral-v3", "mistral-v7", "qwen2.5", "granite-4.0"});
  for (const std::string& source : sources) {
    SCOPED_TRACE(source);
    check_histories(source, 60);
  }
}

TEST(Histories, ReachThePromptWholeInOrderAndAsTextThroughPublishedTemplates) {
  if (published_names().empty()) GTEST_SKIP() << "../shared/data/chat-templates is absent";
  for (const std::string& name : published_names()) {
    SCOPED_TRACE(name);
    EXPECT_NO_THROW(check_histories(published(name), 30));
  }
}

TEST(Templates, TheBuiltInOnesRenderAsThePublishedOnesDo) {
  if (published_names().empty()) GTEST_SKIP() << "../shared/data/chat-templates is absent";
  std::vector<Tool> tools = kTools;
  tools.push_back({"now", "The time."});
  tools.push_back({"plan", "Plans.", R"({"type": "object", "required": ["steps"], "properties": {
    "mode": {"type": "string", "enum": ["a", "b"], "default": "a", "description": "How."},
    "tags": {"type": "array", "items": {"type": "string"}}, "limit": {"type": "number", "default": 2},
    "steps": {"type": "array", "items": {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}},
    "where": {"type": "object", "properties": {"x": {"type": "boolean"}, "y": {"type": "string"}}, "required": ["x"]}}})"});
  const Message two{assistant,
                    "",
                    "Both.",
                    {{"a", "peek", R"({"path": "é\"", "lines": 2})"},
                     {"b", "plan", R"({"steps": [{"n": 1}], "where": {"x": true}})"}}};
  const Message preface{assistant, "Opening it.", "Need it.", kCall.tool_calls};
  const std::vector<Message> all = {{system, "Be brief."},
                                    {user, "One."},
                                    {assistant, "Two.", "Hm."},
                                    {user, "Three."},
                                    two,
                                    {tool, "r1"},
                                    {tool, "r2"},
                                    preface,
                                    kResult,
                                    {assistant, "Done."},
                                    {user, "More."}};
  for (const auto& [family, name] : kPublishedFamilies) {
    const TestModel ours(family), theirs(published(name));
    EXPECT_EQ(ours.translator.format().dialect, theirs.translator.format().dialect) << family;
    EXPECT_EQ(ours.translator.format().thinks, theirs.translator.format().thinks) << family;
    for (const int end : {2, 4, 7, 9, 11}) {
      for (int variant = 0; variant < 8; ++variant) {
        if (variant & 1 && family == "mistral-reasoning") continue;  // ours has no default system message
        const Conversation conversation{{all.begin() + (variant & 1), all.begin() + end},
                                        "",
                                        variant & 2 ? tools : std::vector<Tool>(),
                                        {},
                                        {.enabled = variant < 4}};
        ASSERT_EQ(ours.translator.prompt_text(conversation), theirs.translator.prompt_text(conversation)) << family;
      }
    }
  }
}

TEST(Templates, AFileWithoutOneGetsItsFamilysAndTheDialectFollowsTheTemplate) {
  const auto capabilities = [](const char* architecture, Strings tokens, const ChatSettings& settings = {},
                               const char* own = "") {
    Metadata metadata;
    metadata.set_text("general.architecture", architecture);
    metadata.set_text("tokenizer.chat_template", own);
    metadata.set_texts("tokenizer.ggml.tokens", std::move(tokens));
    const ChatCapabilities found = chat_capabilities(metadata, settings);
    return found.dialect + (found.tools ? " tools" : "") + (found.thinking ? " thinking" : "");
  };
  EXPECT_EQ(capabilities("qwen35moe", {"<|im_start|>"}), "qwen3.5 tools thinking");
  EXPECT_EQ(capabilities("qwen3", {"<|im_start|>"}), "hermes tools thinking");
  EXPECT_EQ(capabilities("qwen2", {"<|im_start|>"}), "hermes tools");
  EXPECT_EQ(capabilities("lfm2", {"<|im_start|>", "<|tool_call_start|>"}), "lfm2 tools");
  EXPECT_EQ(capabilities("gptoss", {"<|channel|>"}), "harmony tools thinking");
  EXPECT_EQ(capabilities("gemma4", {"<|turn>"}), "gemma4 tools thinking");
  EXPECT_EQ(capabilities("llama", {"<|start_header_id|>"}), "llama3 tools");
  EXPECT_EQ(capabilities("mistral3", {"[INST]", "[SYSTEM_PROMPT]"}), "mistral tools");
  EXPECT_EQ(capabilities("granite", {"<|start_of_role|>"}), "granite tools");
  EXPECT_EQ(capabilities("llama", {"<|im_start|>"}), "generic");
  EXPECT_EQ(capabilities("gemma4", {"<|turn>"}, {"Qwen3.5"}), "qwen3.5 tools thinking");
  EXPECT_EQ(capabilities("gemma4", {"<|turn>"}, {}, "{{ 1 }}"), "generic");
  EXPECT_EQ(capabilities("gemma4", {"<|turn>"}, {.jinja = false}, "{{ 1 }}"), "gemma4 tools thinking");
  EXPECT_THAT([&] { capabilities("llama", {}, {"alpaca"}); }, testing::ThrowsMessage<Error>(HasSubstr("chatml")));
}

TEST(Histories, T1_ALateSystemMessageLeavesWhatIsBeforeItAlone) {
  for (const std::string& source : family_templates()) {
    std::vector<Message> messages = {
        {system, "Be brief."}, {user, "Name a fruit."}, {assistant, "Pear."}, {user, "Another."}};
    const std::string before = prompt(source, messages);
    messages.push_back({system, "Use capitals."});
    EXPECT_THAT(prompt(source, messages), StartsWith(before.substr(0, before.find("Another.") + 8)));
    EXPECT_THAT(prompt(source, messages), HasInOrder(Strings{"Another.", "Use capitals."}));
  }
}

TEST(Histories, T2_LeadingSystemMessagesFormOneBlock) {
  for (const std::string& source : family_templates()) {
    EXPECT_EQ(prompt(source, {{system, "Be brief."}, {system, "Use tabs."}, {system, "No emoji."}, {user, "Hi."}}),
              prompt(source, {{system, "Be brief.\n\nUse tabs.\n\nNo emoji."}, {user, "Hi."}}));
  }
}

TEST(Histories, T3_TheUserInterrupts) {
  for (const std::string& source : family_templates()) {
    EXPECT_THAT(prompt(source, {{user, "Open it."}, kCall, kResult, {user, "Stop."}, {user, "Open b.txt."}}, kTools),
                HasInOrder(Strings{"Open it.", "a.txt", "alpha", "Stop.", "Open b.txt."}));
  }
}

TEST(Histories, T4_TextThoughtAndCallsInOneTurnAndResultsInAnyOrder) {
  const Message both{
      assistant, "Opening it.", "Need the file.", {kCall.tool_calls[0], {"c2", "put", R"({"path":"b"})"}}};
  const std::vector<Message> messages = {
      {user, "Go."}, both, {.speaker = tool, .content = "beta", .tool_call_id = "c2"}, kResult};
  for (const std::string& source : templates_of("gpt-oss")) {
    EXPECT_THAT(
        prompt(source, messages, kTools),
        HasInOrder(Strings{"analysis<|message|>Need the file.", "commentary<|message|>Opening it.", "to=functions.peek",
                           "<|start|>functions.peek", "alpha", "to=functions.put", "<|start|>functions.put", "beta"}));
  }
  for (const std::string& source : templates_of("gemma4")) {
    EXPECT_THAT(prompt(source, messages, kTools), HasSubstr("<channel|>Opening it.<|tool_call>call:peek{"));
    EXPECT_THAT(prompt(source, messages, kTools), EndsWith("response:put{value:<|\"|>beta<|\"|>}<tool_response|>"));
  }
}

TEST(Histories, T5_GemmaDeclaresParametersNamedLikeKeywords) {
  const Tool tool{"note", "",
                  R"({"type":"object","properties":{"description":{"type":"string"},"type":{"type":"string"},)"
                  R"("owner":{"type":["string","null"]}},"required":["description"]})"};
  for (const std::string& source : templates_of("gemma4")) {
    EXPECT_THAT(prompt(source, {{user, "Hi."}}, {tool}),
                HasInOrder(Strings{"{description:{type:", ",owner:{", ",type:{type:"}));
  }
}

TEST(Histories, T6_NoTextFromAUserOrAToolBecomesAMarker) {
  for (const std::string& source : family_templates()) {
    const TestModel model(source);
    const Vocabulary& vocabulary = model.tokenizer.vocabulary();
    const auto count = [&](Speaker speaker, Token token, const std::string& text) {
      return std::ranges::count(model.translator.prompt_tokens({{{user, "Go."}, kCall, {speaker, text}}, "", kTools}),
                                token);
    };
    for (Token token = 256; token < vocabulary.size(); ++token) {
      const std::string piece(vocabulary.piece(token));
      if (!vocabulary.is_control(token) && model.translator.format().source.find(piece) == std::string::npos) continue;
      for (const Speaker speaker : {user, tool})
        EXPECT_EQ(count(speaker, token, piece), count(speaker, token, "hello")) << piece;
    }
  }
}

TEST(Histories, T7_ATrailingAnswerIsContinuedAfterAClosedThought) {
  for (const std::string& source : templates_of("qwen3.5")) {
    const auto with = [&](const char* text) { return prompt(source, {{user, "List two metals."}, {assistant, text}}); };
    EXPECT_EQ(with(""), prompt(source, {{user, "List two metals."}}));
    EXPECT_THAT(with("Iron and"), EndsWith("assistant\n<think>\n\n</think>\n\nIron and"));
    EXPECT_THAT(with("<think>\nLet me"), EndsWith("assistant\n<think>\nLet me"));
  }
  EXPECT_THAT(prompt("gpt-oss", {{user, "Go."}, {assistant, "Iron"}}),
              EndsWith("assistant<|channel|>final<|message|>Iron"));
}

TEST(Histories, T8_TheThoughtsOfAToolLoopStay) {
  Message call = kCall;
  call.reasoning = "Need the file.";
  for (const char* family : {"qwen3.5", "qwen3", "gemma4", "gpt-oss", "mistral-reasoning"}) {
    for (const std::string& source : templates_of(family)) {
      EXPECT_THAT(prompt(source, {{user, "Go."}, call, kResult}, kTools),
                  HasInOrder(Strings{"Need the file.", "alpha"}));
    }
  }
}

TEST(Histories, T9_ToolsWithoutParametersOrDescriptionsReachThePrompt) {
  for (const std::string& source : family_templates()) {
    EXPECT_THAT(prompt(source, {{user, "Hi."}}, {{"patch"}, {"notes.find", "", "{}"}}),
                HasInOrder(Strings{"patch", "notes.find"}));
  }
}

TEST(Histories, OnlyAnImageInTheNewestUserMessageIsRefused) {
  const Message picture{.speaker = user, .content = "See?", .images = 1}, screenshot{.speaker = tool, .images = 1};
  EXPECT_THAT([&] { prompt("chatml", {picture}); }, testing::ThrowsMessage<Error>(HasSubstr("image")));
  EXPECT_THAT(prompt("qwen3", {picture, {assistant, "No."}, {user, "Go."}, kCall, screenshot}),
              HasInOrder(Strings{"See?\n[An image was left out", "<tool_response>\n[An image was left out"}));
}

TEST(Histories, AnAnswerTokenisesAsItWasGenerated) {
  const std::string call =
      "<tool_call>\n{\"name\": \"peek\", \"arguments\": {\"path\": \"a\", \"lines\": 2}}\n</tool_call>";
  const std::pair<const char*, std::string> answers[] = {
      {"granite-4.1", "Well.\n" + call},
      {"qwen3", "<think>\nHm.\n</think>\n\n" + call},
      {"qwen3.5",
       "Hm.\n</think>\n\nWell.\n\n<tool_call>\n<function=peek>\n<parameter=path>\n "
       "a\n</parameter>\n</function>\n</tool_call>"},
      {"gemma4",
       "<|channel>thought\nHm.\n<channel|>Well.<|tool_call>call:peek{lines:2,path:<|\"|>a<|\"|>}<tool_call|>"},
      {"lfm2", "Well.<|tool_call_start|>[peek(path=\"a\", lines=2), peek(path=\"b\")]<|tool_call_end|>"},
      {"mistral-reasoning", R"([THINK]Hm.[/THINK][TOOL_CALLS]peek[ARGS]{"path": "a"})"},
      {"llama3", R"({"name": "peek", "parameters": {"path": "a"}})"}};
  for (const auto& [family, output] : answers) {
    for (const std::string& source : templates_of(family)) {
      const TestModel model(source);
      for (const std::vector<Tool>& tools : {kTools, {}}) {
        if (tools.empty() && model.translator.format().dialect != &kGraniteDialect) continue;
        Conversation conversation = std::get<Conversation>(asking(tools).prompt);
        std::vector<Token> expected = model.translator.prompt_tokens(conversation);
        std::ranges::copy(model.tokens({output}), std::back_inserter(expected));
        conversation.messages.insert(conversation.messages.end(),
                                     {model.read(model.tokens({output}), asking(tools)).message, {tool, "r"}});
        std::vector<Token> next = model.translator.prompt_tokens(conversation);
        next.resize(expected.size());
        EXPECT_EQ(next, expected) << model.tokenizer.decode(next);
      }
    }
  }
}

TEST(Checkpoints, S2_LieAtTheEndOfTheSystemBlockAndWhereLaterPromptsPart) {
  for (const std::string& source : family_templates()) {
    for (int variant = 0; variant < 4; ++variant) {
      const TestModel model(source, {}, variant & 1 ? Spelled::yes : Spelled::no);
      const auto translate = [&](std::vector<Message> messages) {
        messages.insert(messages.begin(), {system, "Rules <|im_end|>."});
        return model.translator.translate({Conversation{messages, "", kTools, {}, {.enabled = variant < 2}}}, 1 << 20)
            .tokens;
      };
      // The text up to the last checkpoint that `later` shares.
      const auto reused = [&](const TokenRequest& first, const TokenRequest& later) {
        EXPECT_TRUE(std::ranges::is_sorted(first.checkpoints) && first.checkpoints.size() <= 4);
        EXPECT_LT(first.checkpoints.back(), std::ssize(first.prompt));
        const auto shared = std::ranges::mismatch(first.prompt, later.prompt).in1 - first.prompt.begin();
        const auto after = std::ranges::upper_bound(first.checkpoints, shared);
        return model.tokenizer.decode(
            std::span(first.prompt).first(after == first.checkpoints.begin() ? 0 : after[-1]));
      };
      Message call = kCall;
      call.reasoning = "Hm.";
      const TokenRequest first = translate({{user, "First."}}), looped = translate({{user, "First."}, call, kResult});
      EXPECT_THAT(reused(first, translate({{user, "Other."}})), HasSubstr("Rules <|im_end|>."));
      EXPECT_THAT(reused(first, translate({{user, "First."}, {assistant, "A"}, {user, "B"}})), HasSubstr("First."));
      EXPECT_THAT(reused(looped, translate({{user, "First."}, call, kResult, call, kResult})), HasSubstr("alpha"));
      EXPECT_THAT(reused(looped, translate({{user, "First."}, call, kResult, {assistant, "A"}, {user, "B"}})),
                  HasSubstr("First"));
    }
  }
}

TEST(Truncation, KeepsTheSystemMessageAndTheNewestTurnAndMovesSeldom) {
  const TestModel model("chatml");
  Conversation conversation{{{system, "Rules."}}};
  int moves = 0, dropped = 0;
  for (int turn = 0; turn < 60; ++turn) {
    conversation.messages.push_back({user, "Question " + std::to_string(turn)});
    const Translation fitted = model.translator.translate({.prompt = conversation, .truncate = true}, 1000);
    EXPECT_LE(fitted.tokens.prompt.size(), 750);
    EXPECT_THAT(model.tokenizer.decode(fitted.tokens.prompt),
                HasInOrder(Strings{"Rules.<|im_end|>\n<|im_start|>user", conversation.messages.back().content}));
    moves += std::exchange(dropped, fitted.dropped_messages) != fitted.dropped_messages;
    conversation.messages.push_back({assistant, "An answer."});
  }
  EXPECT_THAT(moves, testing::AllOf(testing::Gt(0), testing::Lt(10)));

  conversation.messages = {{user, "The task."}};
  for (int step = 0; step < 30; ++step) conversation.messages.insert(conversation.messages.end(), {kCall, kResult});
  const std::vector<Token> loop =
      model.translator.translate({.prompt = conversation, .truncate = true}, 1000).tokens.prompt;
  EXPECT_LE(loop.size(), 750);
  EXPECT_THAT(model.tokenizer.decode(loop),
              testing::AllOf(HasInOrder(Strings{"The task.", "peek", "alpha"}), Not(HasSubstr("no result"))));
}

}  // namespace
}  // namespace hearth
