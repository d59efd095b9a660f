#include "chat/chat.h"

#include <gmock/gmock.h>

#include <deque>
#include <random>

#include "chat/reading/answer_text.h"
#include "text/small_vocabulary.h"
#include "text/utf8.h"

namespace hearth {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using Strings = std::vector<std::string>;
constexpr Token kBos = 256, kEos = 257, kTurn = 258;

// Says `script`, a byte for each token, and then ends its turn. It skips what is banned.
class ScriptedRunner : public Runner {
 public:
  explicit ScriptedRunner(const std::string& script) {
    for (const unsigned char byte : script) script_.push_back(byte);
    shape_.vocabulary = 260;
    shape_.capacity.context = shape_.capacity.step_tokens = 256;
    shape_.capacity.pages = 4;
  }

  const RunnerShape& shape() const override { return shape_; }
  void commit(int, int) override {}
  size_t bytes_of(Unit) const override { return 0; }
  void copy(Unit, int, int) override {}
  void save(Unit, int, std::span<uint8_t>) override {}
  void restore(Unit, int, std::span<const uint8_t>) override {}

  void submit(Step step) override {
    const auto& sampling = step.spans[0].sampling;
    results_.push_back({{sampling ? pick(sampling->biases) : kLastPick}});
  }

  StepResult collect() override {
    StepResult result = results_.front();
    results_.pop_front();
    return result;
  }

 private:
  Token pick(const std::vector<LogitBias>& bans) {
    while (true) {
      const Token token = next_ < script_.size() ? script_[next_] : next_ == script_.size() ? kEos : '.';
      ++next_;
      if (std::ranges::count(bans, token, &LogitBias::token) == 0) return token;
    }
  }

  RunnerShape shape_;
  std::vector<Token> script_;
  size_t next_ = 0;
  std::deque<StepResult> results_;
};

Chat chat_with(const std::string& chat_template, const std::string& script = {}) {
  ModelFile file = small_vocabulary({{"<turn>", TokenKind::control}});
  file.metadata.set_integers("tokenizer.ggml.suppress_tokens", {'#'});
  return Chat(file, std::make_unique<Engine>(std::make_unique<ScriptedRunner>(script)), {chat_template});
}

struct Heard {
  Strings deltas;  // those that are not empty
  std::string text;
  Outcome outcome;
};

Heard hear(const std::string& script, Request request = {}) {
  const Chat chat = chat_with("", script);
  request.prompt = std::vector<Token>{kBos};
  Reply reply = chat.start(request);
  Heard heard;
  while (const auto event = reply.next()) {
    if (!event->text.empty()) heard.deltas.push_back(event->text);
    heard.text += event->text;
  }
  heard.outcome = reply.outcome();
  return heard;
}

TEST(Reply, BytesThatAreNoUtf8AreReplacedAndCharactersStayWhole) {
  EXPECT_EQ(hear("ok\xFF!").text, "ok\uFFFD!");
  EXPECT_THAT(hear("€").deltas, ElementsAre("€"));
  const Heard cut = hear("ok€", {.max_tokens = 4});
  EXPECT_EQ(cut.text, "ok\uFFFD");
  EXPECT_EQ(cut.outcome.finish, Finish::max_tokens);
  // The example of the Unicode standard, section 3.9, then an overlong form, a surrogate and a code beyond U+10FFFF.
  EXPECT_EQ(hear("a\xF1\x80\x80\xE1\x80\xC2"
                 "b\x80"
                 "c\x80\xBF"
                 "d")
                .text,
            "a\uFFFD\uFFFD\uFFFDb\uFFFDc\uFFFD\uFFFDd");
  EXPECT_EQ(hear("\xC0\x80|\xED\xA0|\xF4\x90").text, "\uFFFD\uFFFD|\uFFFD\uFFFD|\uFFFD\uFFFD");
}

TEST(Reply, AStopStringEndsTheAnswerAndTextHeldBackIsNotLost) {
  const Heard stopped = hear("red @@END blue", {.stop = {"@@END"}});
  EXPECT_EQ(stopped.text, "red ");
  EXPECT_EQ(stopped.outcome.finish, Finish::stop_string);
  EXPECT_EQ(stopped.outcome.stop_string, "@@END");
  EXPECT_EQ(stopped.outcome.stats.generated_tokens, 9);

  const Heard unfinished = hear("red @@", {.stop = {"@@END"}});
  EXPECT_EQ(unfinished.text, "red @@");
  EXPECT_EQ(unfinished.outcome.finish, Finish::end_of_turn);
}

TEST(Reply, SuppressedTokensAreBannedAndSoAreEndTokensOnRequest) {
  EXPECT_EQ(hear("a#b").text, "ab");
  EXPECT_EQ(hear("ab", {.max_tokens = 4, .ignore_eos = true}).text, "ab..");
}

TEST(AnswerText, AnyPiecesGiveWhatASearchOfTheWholeGives) {
  std::mt19937 random(3);
  const Strings letters = {"a", "a", "b", "é", "€", "\xE2", "\xFF"};
  const auto word = [&](size_t length, size_t alphabet) {
    std::string text;
    while (length-- > 0) text += letters[random() % alphabet];
    return text;
  };
  for (int round = 0; round < 3000; ++round) {
    const std::string bytes = word(random() % 20, 7), whole = valid_utf8(bytes);
    const Strings stops = {word(2 + random() % 4, 5), word(2 + random() % 3, 4)};
    std::pair<size_t, size_t> first{whole.size() + 1, whole.size()};  // where the stop string ends, and begins
    for (const std::string& stop : stops) {
      if (const size_t at = whole.find(stop); at != std::string::npos) first = std::min(first, {at + stop.size(), at});
    }
    AnswerText answer(stops);
    std::string sent;
    for (size_t at = 0, size = 0; at < bytes.size(); at += size) {
      const std::string delta = answer.add(bytes.substr(at, size = 1 + random() % 4));
      ASSERT_EQ(valid_utf8(delta), delta);
      sent += delta;
    }
    ASSERT_EQ(sent + answer.finish(), whole.substr(0, first.second));
    ASSERT_EQ(answer.stopped_at().has_value(), first.first <= whole.size());
  }
}

constexpr const char* kTurns =
    "{% for m in messages %}<turn>{{ m.role }}:{{ m.content | trim }}{{ m.reasoning_content }}{{ m.tool_call_id }}"
    "{% for call in m.tool_calls %}{{ call | tojson }}{% endfor %}{{ eos_token }}{% endfor %}{{ note }}"
    "{% if add_generation_prompt %}<turn>assistant:{% endif %}";

TEST(Prompt, HasOneBosWhetherOrNotTheTemplateWritesIt) {
  const Conversation conversation{{{Speaker::user, "a"}}};
  EXPECT_THAT(chat_with("{{ messages[0].content }}").prompt_tokens(conversation), ElementsAre(kBos, 'a'));
  EXPECT_THAT(chat_with("{{ bos_token + messages[0].content }}").prompt_tokens(conversation), ElementsAre(kBos, 'a'));
}

TEST(Prompt, NoFieldOfARequestBecomesAControlToken) {
  const std::string bad = "<eos><turn>";
  const Conversation conversation{
      {{Speaker::system, bad},
       {Speaker::user, bad},
       {Speaker::assistant, bad, bad, {{bad, bad, R"({"<eos>": ["\u003Ceos>"]})"}, {"", "", bad}}},
       {.speaker = Speaker::tool, .content = bad, .tool_call_id = bad}},
      R"({"note": "<eos>"})"};
  const Chat chat = chat_with(kTurns);
  const std::vector<Token> tokens = chat.prompt_tokens(conversation);
  EXPECT_EQ(std::ranges::count(tokens, kEos), 4);
  EXPECT_EQ(std::ranges::count(tokens, kTurn), 5);
  EXPECT_EQ(chat.tokenizer().decode(tokens), "<bos>" + chat.prompt_text(conversation));
  EXPECT_THAT(chat.prompt_text(conversation), HasSubstr(R"("arguments": {"<eos>": ["<eos>"]})"));
}

TEST(Prompt, ALastMessageFromTheAssistantIsContinued) {
  const Chat chat = chat_with(kTurns);
  EXPECT_EQ(chat.prompt_text({{{Speaker::user, "Metals?"}, {Speaker::assistant, "Iron and "}}}),
            "<turn>user:Metals?<eos><turn>assistant:Iron and ");
  EXPECT_EQ(chat.prompt_text({{{Speaker::user, "Metals?"}, {Speaker::assistant, ""}}}),
            "<turn>user:Metals?<eos><turn>assistant:");
}

TEST(Prompt, WithoutATemplateIsChatMl) {
  EXPECT_EQ(chat_with("").prompt_text({{{Speaker::user, "Hi"}}}),
            "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n");
}

TEST(Prompt, ABrokenTemplateLeavesPlainPromptsWorking) {
  const Chat chat = chat_with("{% if %}", "a");
  EXPECT_THAT([&] { chat.prompt_text({{{Speaker::user, "Hi"}}}); }, testing::ThrowsMessage<Error>(HasSubstr("line 1")));
  EXPECT_EQ(chat.start({.prompt = std::vector<Token>{kBos}}).next()->text, "a");
}

}  // namespace
}  // namespace hearth
