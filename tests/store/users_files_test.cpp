#include <random>

#include "scratch.h"
#include "store/modelfile.h"
#include "store/presets.h"

namespace hearth {
namespace {

TEST(Modelfiles, TakeEveryInstructionAndWayOfQuoting) {
  const Modelfile file = parse_modelfile(R"(# a comment

from ./a b.gguf
  Parameter Temperature 0.5 # warm
PARAMETER stop "<end> "
PARAMETER stop ###
PARAMETER num_ctx	4096
SYSTEM """
Say "yes"

# always
""" # done
MESSAGE User "one
two"
requires 0.20.0)",
                                         "Modelfile");
  EXPECT_EQ(file.from, std::vector<std::string>{"./a b.gguf"});
  EXPECT_EQ(file.recipe.parameters, R"({"num_ctx":4096,"stop":["<end> ","###"],"temperature":0.5})");
  EXPECT_EQ(file.recipe.system, "\nSay \"yes\"\n\n# always\n");
  EXPECT_EQ(file.recipe.messages.at(0).role + file.recipe.messages.at(0).content, "userone\ntwo");
  EXPECT_EQ(file.recipe.config, R"({"requires":"0.20.0"})");
}

TEST(Modelfiles, NameTheLineThatIsWrong) {
  const std::pair<const char*, const char*> cases[] = {
      {"SYSTEM hi", "M has no FROM line"},
      {"FROM a\n\nPARAMETER top_k 0.5", "M, line 3: top_k takes a whole number"},
      {"FROM a\nPARAMETER heat 1", "line 2: unknown parameter \"heat\""},
      {"FROM a\nSYSTEM \"\"\"open\n\n", "line 2: the quotes are never closed"},
      {"FROM\na", "line 1: a value is missing"},
      {"FROM a\nADAPTER b.gguf", "ADAPTER"},
      {"FROM a\nMESSAGE tool x", "line 2: a MESSAGE is from"},
      {"FROM a\nRUN make", "line 2: \"run\" is none of"}};
  for (const auto& [text, cause] : cases) EXPECT_THAT([&] { parse_modelfile(text, "M"); }, FailsWith(cause));
}

TEST(Modelfiles, ReadBackAsTheyWereWritten) {
  const std::vector<std::string> pieces{"a", " ", "\n", "\"", "#", "\t", "FROM b", "é"};
  std::mt19937 random(5);
  for (int turn = 0; turn < 2000; ++turn) {
    std::string text;
    for (int count = 1 + turn % 6; count > 0; --count) text += pieces[random() % pieces.size()];
    if (text.find(R"(""")") != std::string::npos) continue;  // the format has no escapes
    const Modelfile back = parse_modelfile(write_modelfile({{"a"}, {.system = text, .licenses = {text}}}), "M");
    ASSERT_EQ(back.recipe.system, text);
    ASSERT_EQ(back.recipe.licenses, std::vector{text});
  }
}

TEST(Presets, KeepWhatOnlyLooksLikeAComment) {
  std::string all;
  for (const Preset& preset : parse_presets(R"(version = 1
t = 2
[ Own/Repo:Q4_0 ] ; a model
  samplers = top_k;top_p # two
chat-template-kwargs={"a": "b ; c"}
[*]
metrics
[own/repo:q4_0]
model = "a b.gguf"
)",
                                            "P")) {
    for (const auto& [key, value, line] : preset.settings) all += preset.name + '|' + key + '|' + value + '\n';
  }
  EXPECT_EQ(all, R"(*|t|2
*|metrics|true
Own/Repo:Q4_0|samplers|top_k;top_p
Own/Repo:Q4_0|chat-template-kwargs|{"a": "b ; c"}
Own/Repo:Q4_0|model|a b.gguf
)");
  EXPECT_THAT([] { parse_presets("\n[open\n", "P"); }, FailsWith("P, line 2: a section"));
  EXPECT_THAT([] { parse_presets("ctx-size 4096", "P"); }, FailsWith("P, line 1: expected KEY = VALUE"));
}

}  // namespace
}  // namespace hearth
