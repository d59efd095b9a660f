#include <gmock/gmock.h>

#include "base/error.h"
#include "options/options.h"
#include "options/values.h"

namespace hearth {
namespace {

LoadSettings settings_of(std::string_view line) { return parse_options(kServe, split_list(line, " ")).load; }

TEST(CacheFlags, TakeTypesAndRopeSettings) {
  const LoadSettings load =
      settings_of("-ctk turbo3 --cache-type-v q4_1 --rope-scaling yarn --rope-freq-scale 0.25 --yarn-orig-ctx 32768");
  EXPECT_EQ(load.cache.keys, CacheType::turbo3);
  EXPECT_EQ(load.cache.values, CacheType::iq4_nl);
  EXPECT_EQ(load.rope.scaling, "yarn");
  EXPECT_EQ(load.rope.factor, 4);
  EXPECT_EQ(load.rope.original_context, 32768);
}

TEST(CacheFlags, LlamaCppsDefaultsLeaveTheModelsValues) {
  const RopeSettings rope =
      settings_of("--rope-freq-base 0 --rope-freq-scale 0 --yarn-orig-ctx 0 --yarn-beta-fast -1").rope;
  EXPECT_FALSE(rope.base || rope.factor || rope.original_context || rope.beta_fast);
}

TEST(CacheFlags, BadValuesAreRefused) {
  for (const char* line :
       {"-ctk q6_k", "--rope-scaling ntk", "--rope-scale -2", "--rope-freq-base 1", "--yarn-attn-factor 2"}) {
    EXPECT_THROW(settings_of(line), Error) << line;
  }
}

}  // namespace
}  // namespace hearth
