// Times grammars and the host's samplers on a model's vocabulary. Each figure is the median of several rounds.
#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <random>

#include "engine/samplers.h"
#include "format/gguf.h"
#include "text/grammar/matcher.h"
#include "text/grammar/schema.h"
#include "text/tokenizer.h"

using namespace hearth;
using namespace hearth::grammar;

namespace {

constexpr std::string_view kEditTool = R"({"type":"object","properties":{"path":{"type":"string"},
  "edits":{"type":"array","items":{"type":"object","properties":{"line":{"type":"integer","minimum":1},
  "text":{"type":"string"},"mode":{"enum":["insert","replace"]}},"required":["line","text"]}}},"required":["path"]})";
constexpr std::string_view kAwkwardTool = R"({"type":"object","properties":{
  "body":{"type":"string","maxLength":90000},"code":{"type":"string","pattern":"\\d-\\w"}}})";
constexpr std::string_view kProse = "The tide at Brest turns shortly after noon, and the harbour dries by evening. ";

void report(std::string_view name, const std::function<void()>& prepare, const std::function<void()>& run,
            size_t per = 1) {
  std::vector<double> micros(9);
  for (double& taken : micros) {
    prepare();
    const auto start = std::chrono::steady_clock::now();
    run();
    taken = std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count();
  }
  std::ranges::sort(micros);
  fmt::println("{:<56}{:>12.2f} us", name, micros[micros.size() / 2] / static_cast<double>(per));
}

Grammar tools(std::string_view schema, int count = 1) {
  Builder builder;
  const Notation json = json_notation(builder);
  std::vector<Expr> calls;
  for (int i = 0; i < count; ++i) {
    calls.push_back(builder.sequence({builder.text(fmt::format("tool{}", i)), tool_arguments(builder, schema, json)}));
  }
  const Expr any = builder.choice(calls);
  return std::move(builder).finish(any);
}

void time_grammars(const Tokenizer& tokenizer, std::vector<float> logits) {
  const auto nothing = [] {};
  report("build the vocabulary's trie", nothing, [&] { TokenTrie(tokenizer.vocabulary()).layout(); });
  report("compile one tool", nothing, [] { tools(kEditTool); });
  report("compile 200 tools with a pattern", nothing, [] { tools(kAwkwardTool, 200); });

  const TokenTrie trie(tokenizer.vocabulary());
  std::optional<Matcher> matcher;
  const auto starting = [&](std::string_view schema, std::string text) {
    return [&matcher, &trie, grammar = tools(schema), text] {
      matcher.emplace(grammar, trie).accept_text("tool0" + text);
    };
  };
  const auto follow = [&](std::string_view name, std::string_view schema, std::string start, std::string_view part) {
    std::string text;
    for (int i = 0; i < 50; ++i) text += part;
    const std::vector<Token> tokens = tokenizer.encode(text, Controls::as_text);
    const auto run = [&] {
      for (const Token token : tokens) matcher->accept(matcher->allows(token) ? token : -1);
    };
    report(name, starting(schema, std::move(start)), run, tokens.size());
  };
  follow("check and take a token: nested objects", kEditTool, R"({"edits": [)",
         fmt::format(R"({{"line": 120, "mode": "insert", "text": "{}"}}, )", kProse));
  follow("check and take a token: string with maxLength", kAwkwardTool, R"({"body": ")", kProse);

  const auto mask = [&] { matcher->mask(logits); };
  report("first mask: before a key", starting(kEditTool, "{"), mask);
  report("repeated mask: before a key", nothing, mask);
  report("first mask: in a string", starting(kEditTool, R"({"path": ")"), mask);
  report("repeated mask: in a string", nothing, mask);
  report("first mask: in a string with maxLength", starting(kAwkwardTool, R"({"body": ")"), mask);
}

void time_samplers(const Vocabulary& vocabulary, const std::vector<float>& logits) {
  std::mt19937 random(1);
  std::vector<Token> history(32768);
  for (Token& token : history) token = static_cast<Token>(300 + random() % 500);
  for (const auto& [name, settings] : std::vector<std::pair<std::string_view, SamplingSettings>>{
           {"typical", {.typical_p = 0.9F}},
           {"typical without top-k", {.top_k = 0, .typical_p = 0.9F}},
           {"top-n-sigma", {.top_n_sigma = 1.0F}},
           {"XTC and dynamic temperature", {.dynatemp_range = 0.5F, .xtc_probability = 1.0F}},
           {"DRY", {.dry_multiplier = 0.8F}},
           {"DRY over 32,768 tokens", {.dry_multiplier = 0.8F, .dry_penalty_last_n = -1}},
           {"Mirostat 1", {.mirostat = 1}},
           {"Mirostat 2", {.mirostat = 2}}}) {
    HostSampler sampler(resolve_sampling(settings), [&](Token token) { return vocabulary.piece(token); });
    report(fmt::format("pick: {}", name), [] {}, [&] { sampler.pick(logits, history); });
  }
}

}  // namespace

int main(int count, char** arguments) {
  if (count != 2) {
    fmt::println(stderr, "usage: hearth_grammar MODEL.gguf");
    return 2;
  }
  const Tokenizer tokenizer(read_gguf(arguments[1]));
  std::mt19937 random(1);
  std::vector<float> logits(tokenizer.vocabulary().size());
  for (float& logit : logits) logit = std::normal_distribution(0.0F, 4.0F)(random);
  fmt::println("{} tokens", logits.size());
  time_grammars(tokenizer, logits);
  time_samplers(tokenizer.vocabulary(), logits);
}
