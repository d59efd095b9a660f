#include <gmock/gmock.h>

#include "base/error.h"
#include "options/options.h"
#include "options/values.h"

namespace hearth {
namespace {

using testing::ElementsAre;

Options parse(std::string_view line) { return parse_options(kServe, split_list(line, " ")); }

TEST(SamplingFlags, TakeListsAsLlamaCppDoes) {
  EXPECT_THAT(*parse("--samplers top_k;temp").sampling.samplers, ElementsAre("top_k", "temp"));
  EXPECT_THAT(*parse("--sampling-seq mt").sampling.samplers, ElementsAre("min_p", "temperature"));
  EXPECT_THAT(*parse("--dry-sequence-breaker \\n --dry-sequence-breaker ;").sampling.dry_sequence_breakers,
              ElementsAre("\n", ";"));
  EXPECT_THAT(*parse("--dry-sequence-breaker none").sampling.dry_sequence_breakers, ElementsAre());
  EXPECT_THROW(parse("--samplers top_q"), Error);
}

TEST(SamplingFlags, KeepTheLastConstraint) {
  const Options options = parse("--grammar root::=. -j {}");
  EXPECT_EQ(options.answer.grammar, "");
  EXPECT_EQ(options.answer.json_schema, "{}");
  EXPECT_THROW(parse("--grammar-file /dev/null"), Error);
}

}  // namespace
}  // namespace hearth
