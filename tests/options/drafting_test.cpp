#include <gmock/gmock.h>

#include "base/error.h"
#include "options/options.h"

namespace hearth {
namespace {

using Use = DrafterSettings::Use;

Options parsed(const std::vector<std::string>& words, Command command = kServe) {
  return parse_options(command, words);
}

TEST(DraftingFlags, DraftingIsOnForCommandsThatAnswer) {
  for (const Command command : {kRun, kServe}) {
    const Options options = parsed({}, command);
    EXPECT_EQ(options.load.guesses, 63);
    EXPECT_EQ(options.load.least_guesses, 0);
    EXPECT_EQ(options.load.drafter.use, Use::if_free);
    EXPECT_TRUE(options.hub.with_drafter && options.engine.drafting.match_suffixes && !options.engine.drafting.insist);
  }
  for (const Options& off : {parsed({}, kBench), parsed({"--spec-type", "none", "-md", "small.gguf"})}) {
    EXPECT_EQ(off.load.guesses, 0);
    EXPECT_EQ(off.load.drafter.use, Use::none);
    EXPECT_FALSE(off.hub.with_drafter);
  }
}

TEST(DraftingFlags, NamedDraftersAlwaysDraft) {
  const Options mtp = parsed({"--spec-type", "draft-mtp", "--spec-draft-n-max", "2"});
  EXPECT_EQ(mtp.load.drafter.use, Use::always);
  EXPECT_EQ(mtp.load.least_guesses, 2);
  EXPECT_EQ(mtp.engine.drafting.most, 2);
  EXPECT_TRUE(mtp.engine.drafting.insist && !mtp.engine.drafting.match_suffixes && mtp.hub.with_drafter);

  for (const char* name : {"ngram-simple", "ngram-mod", "ngram-map-k", "ngram-map-k4v", "ngram-cache"}) {
    const Options ngram = parsed({"--spec-type", name});
    EXPECT_EQ(ngram.load.drafter.use, Use::none);
    EXPECT_TRUE(ngram.engine.drafting.insist && ngram.engine.drafting.match_suffixes);
  }

  const Options both = parsed({"--spec-type", "ngram-mod", "--spec-type", "draft-simple", "-hfd", "a/b", "-ngld", "0"});
  EXPECT_EQ(both.load.drafter.use, Use::always);
  EXPECT_EQ(both.load.drafter.gpu_layers, 0);
  EXPECT_TRUE(both.drafting.drafter.value_or(ModelSource{}).from_hub && both.engine.drafting.match_suffixes);
}

TEST(DraftingFlags, WhatCannotDraftIsRefused) {
  for (const auto& [type, reason] :
       {std::pair{"draft-simple", "-md"}, {"draft-eagle3", "not supported"}, {"mtp", "draft-mtp"}}) {
    EXPECT_THAT([type] { parsed({"--spec-type", type}); }, testing::ThrowsMessage<Error>(testing::HasSubstr(reason)));
  }
}

}  // namespace
}  // namespace hearth
