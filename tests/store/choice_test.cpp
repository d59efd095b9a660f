#include "store/choice.h"

#include "format/gguf.h"
#include "scratch.h"
#include "store/local.h"

namespace hearth {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

std::vector<std::string> ranked(std::string_view tag) {
  return rank_by_tag(gguf_candidates({"BF16/m-BF16-00002-of-00002.gguf", "BF16/m-BF16-00001-of-00002.gguf", "README.md",
                                      "m-F16.gguf", "m-MTP-Q4_K_M.gguf", "m-UD-Q4_K_M.gguf", "m-Q4_K_M.gguf",
                                      "m-UD-Q5_K_XL.gguf", "m.q8_0.gguf", "m_q4_0-it.gguf", "m-IQ4_XS.gguf",
                                      "mmproj-F16.gguf", "mtp-m-Q8_0.gguf", "imatrix_unsloth.gguf"}),
                     tag);
}

TEST(Tags, MatchWholeLabelsInAnyCase) {
  EXPECT_THAT(ranked("Q4_K_M"), ElementsAre("m-Q4_K_M.gguf", "m-MTP-Q4_K_M.gguf", "m-UD-Q4_K_M.gguf"));
  EXPECT_THAT(ranked("ud-q4_k_m"), ElementsAre("m-UD-Q4_K_M.gguf"));
  EXPECT_THAT(ranked("Q5_K_XL"), ElementsAre("m-UD-Q5_K_XL.gguf"));
  EXPECT_THAT(ranked("F16"), ElementsAre("m-F16.gguf"));
  EXPECT_THAT(ranked("BF16"), ElementsAre("BF16/m-BF16-00001-of-00002.gguf"));
  EXPECT_THAT(ranked("Q8_0"), ElementsAre("m.q8_0.gguf"));
  EXPECT_THAT(ranked("Q4_0"), ElementsAre("m_q4_0-it.gguf"));
  for (const char* tag : {"Q4_K", "Q4_XS", "Q._0", "00001"}) EXPECT_THAT(ranked(tag), IsEmpty()) << tag;
}

TEST(Tags, NoneMeansQ4KMThenQ8ThenTheFirst) {
  EXPECT_EQ(ranked("").front(), "m-Q4_K_M.gguf");
  EXPECT_THAT(rank_by_tag({"m-Q2_K.gguf", "m-Q6_K.gguf", "m-Q8_0.gguf"}, ""),
              ElementsAre("m-Q8_0.gguf", "m-Q2_K.gguf", "m-Q6_K.gguf"));
}

std::filesystem::path write_model(const Scratch& scratch, const std::string& name, const char* architecture = "llama") {
  ModelFile model;
  model.metadata.set_text("general.architecture", architecture);
  model.add(tensor_of_floats("blk.0.attn_norm.weight", 1, {1}));
  write_gguf(model, scratch.write(name, ""));
  return scratch / name;
}

TEST(Local, ATagPicksAFullModelInASnapshot) {
  const Scratch scratch;
  const auto model = write_model(scratch, "snapshots/0a/gemma-qat-Q4_1.gguf");
  write_model(scratch, "snapshots/0a/small-Q4_1.gguf", "gemma4-assistant");
  EXPECT_EQ(resolve_local(scratch / "snapshots/0a/gemma-it-GGUF:Q4_1"), model);
  EXPECT_EQ(resolve_local(scratch / "snapshots/0a:q4_1"), model);
  EXPECT_EQ(resolve_local(scratch / "snapshots/0a"), model);
  EXPECT_THAT([&] { resolve_local(scratch / "snapshots/0a/gemma:Q8_0"); },
              FailsWith("tagged Q8_0; its GGUF files are: gemma-qat-Q4_1.gguf, small-Q4_1.gguf"));

  const auto literal = write_model(scratch, "snapshots/0a/gemma-it-GGUF:Q4_1");
  EXPECT_EQ(resolve_local(literal), literal);
}

TEST(Local, ElsewhereTheNameMustMatchToo) {
  const Scratch scratch;
  write_model(scratch, "a-Q8_0.gguf");
  const auto model = write_model(scratch, "Qwen-Q8_0.gguf");
  EXPECT_EQ(resolve_local(scratch / "qwen-GGUF:Q8_0"), model);
  EXPECT_EQ(resolve_local(scratch / "llama:Q8_0"), scratch / "llama:Q8_0");
  scratch.write("model.safetensors", "");
  EXPECT_EQ(resolve_local(scratch.path()), scratch.path());
}

}  // namespace
}  // namespace hearth
