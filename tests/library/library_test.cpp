#include <gmock/gmock.h>
#include <hearth/hearth.h>

#include <stdexcept>
#include <thread>

namespace hearth {
namespace {

using Role = LanguageModel::Role;
using testing::HasSubstr;
using testing::ThrowsMessage;

class Library : public testing::Test {
 protected:
  LanguageModel model_{"random:tiny-llama", {"-t", "1", "-c", "2048", "-n", "12"}};
  LanguageModel::Request request_{.messages = {{Role::user, "Hello"}}, .seed = 7};
};

TEST_F(Library, StreamsWhatItReturns) {
  std::string heard;
  const LanguageModel::Answer answer = model_.chat(request_, [&](std::string_view text) {
    heard += text;
    return true;
  });
  EXPECT_NE(heard, "");
  EXPECT_EQ(answer.message.content, heard);
  EXPECT_EQ(answer.message.role, Role::assistant);
  EXPECT_EQ(answer.prompt_tokens, model_.count_tokens(request_));
  EXPECT_EQ(answer.generated_tokens, 12);
  EXPECT_FALSE(answer.is_whole);
  EXPECT_EQ(model_.context(), 2048);
}

TEST_F(Library, GivesThreadsTheSameTextForTheSameSeed) {
  std::string theirs;
  std::thread other([&] { theirs = model_.chat(request_).message.content; });
  const std::string mine = model_.chat(request_).message.content;
  other.join();
  EXPECT_EQ(mine, theirs);
  request_.seed = 8;
  EXPECT_NE(model_.chat(request_).message.content, mine);
}

TEST_F(Library, StopsWhenTheListenerSays) {
  std::vector<std::string> heard;
  const LanguageModel::Answer answer = model_.chat(request_, [&](std::string_view text) {
    heard.emplace_back(text);
    return false;
  });
  EXPECT_THAT(heard, testing::ElementsAre(answer.message.content));
  EXPECT_FALSE(answer.is_whole);
}

TEST_F(Library, FollowsASchemaBeyondTheFlagsLimit) {
  request_.json_schema = R"({"const": "a text that takes more than twelve tokens of so small a vocabulary as this"})";
  request_.max_tokens = 500;
  const LanguageModel::Answer answer = model_.chat(request_);
  EXPECT_THAT(answer.message.content, HasSubstr("vocabulary as this\""));
  EXPECT_TRUE(answer.is_whole);
}

TEST_F(Library, NamesWhatIsWrong) {
  EXPECT_THAT([] { LanguageModel("absent.gguf"); }, ThrowsMessage<std::runtime_error>(HasSubstr("absent.gguf")));
  EXPECT_THAT([&] { model_.chat({}); }, ThrowsMessage<std::runtime_error>(HasSubstr("at least one message")));
  request_.messages[0].content.assign(100'000, '~');
  EXPECT_THAT([&] { model_.chat(request_); }, ThrowsMessage<std::runtime_error>(HasSubstr("2048")));
}

}  // namespace
}  // namespace hearth
