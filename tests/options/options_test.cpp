#include "options/options.h"

#include <gmock/gmock.h>

#include <cmath>
#include <fstream>
#include <set>

#include "base/error.h"
#include "options/flags.h"
#include "options/reference.h"
#include "options/values.h"

namespace hearth {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

Options parse(Command command, std::string_view line) { return parse_options(command, split_list(line, " ")); }

std::string refusal(Command command, std::string_view line) {
  try {
    parse(command, line);
  } catch (const Error& error) {
    return error.what();
  }
  return "accepted";
}

struct Variable {
  Variable(const char* name, const char* value) : name(name) { setenv(name, value, 1); }
  ~Variable() { unsetenv(name); }
  const char* name;
};

std::string file_with(std::string_view bytes) {
  const std::string path = testing::TempDir() + "hearth-options-test.txt";
  std::ofstream(path, std::ios::binary) << bytes;
  return path;
}

TEST(Options, ReadsAServerLineOfLlamaCpp) {
  const Options options = parse(
      kServe, "--host 0.0.0.0 --port 8000 --no-mmap -ngl all -fit off -c 32768 -hf unsloth/Qwen3.5-4B-GGUF:Q4_K_M");
  EXPECT_EQ(options.serve.host, "0.0.0.0");
  EXPECT_EQ(options.serve.port, 8000);
  EXPECT_EQ(options.load.gpu_layers, kAllLayers);
  EXPECT_FALSE(options.load.fit);
  EXPECT_EQ(options.load.context, 32768);
  EXPECT_EQ(options.models.back().name, "unsloth/Qwen3.5-4B-GGUF:Q4_K_M");
  EXPECT_TRUE(options.models.back().from_hub);
  EXPECT_TRUE(options.notes.empty());
}

TEST(Options, ReadsPlacement) {
  const Options options =
      parse(kRun, "-ngl 25 -ncmoe 3 -dev CUDA0,CUDA1 -mg 1 -fitt 512 -fitc 8192 --direct-io -ub 256");
  EXPECT_EQ(options.load.gpu_layers, 25);
  EXPECT_EQ(options.load.cpu_moe_layers, 3);
  EXPECT_THAT(*options.load.devices, ElementsAre("CUDA0", "CUDA1"));
  EXPECT_EQ(options.load.main_gpu, 1);
  EXPECT_EQ(options.load.fit_margin, size_t{512} << 20);
  EXPECT_EQ(options.load.fit_context, 8192);
  EXPECT_TRUE(options.direct_io);
  EXPECT_EQ(options.load.step_tokens, 256);

  EXPECT_FALSE(parse(kRun, "-ngl 3 -ngl auto").load.gpu_layers);
  EXPECT_TRUE(parse(kRun, "--device none").load.devices->empty());
  EXPECT_FALSE(parse(kRun, "--no-op-offload").load.stream);
  EXPECT_TRUE(parse(kRun, "-nopo 0").load.stream);
  EXPECT_EQ(parse(kRun, "--cpu-moe").load.cpu_moe_layers, kAllLayers);
  EXPECT_EQ(parse(kRun, "-b 128 -ub 512").load.step_tokens, 128);
  EXPECT_FALSE(parse(kRun, "-b 4096").load.step_tokens);
}

TEST(Options, TakesUnderscoresEqualsSignsAndOptionalValues) {
  const Options options = parse(kRun, "--top_k 3 --temp=0.25 -fa model.gguf -n -1 --reasoning off");
  EXPECT_EQ(options.sampling.top_k, 3);
  EXPECT_EQ(options.sampling.temperature, 0.25F);
  EXPECT_FALSE(options.sampling.top_p);
  EXPECT_EQ(options.chat.reasoning.enabled, false);
  EXPECT_THAT(options.arguments, ElementsAre("model.gguf"));
}

TEST(Options, AFlagBeatsItsVariable) {
  const Variable context("LLAMA_ARG_CTX_SIZE", "100"), key("LLAMA_API_KEY", "old"), threads("LLAMA_ARG_THREADS", "3");
  const Variable direct("LLAMA_ARG_DIO", "true"), not_direct("LLAMA_ARG_NO_DIO", "");
  const Options options = parse(kServe, "-c 200 --api-key new");
  EXPECT_EQ(options.load.context, 200);
  EXPECT_EQ(options.load.threads, 3);
  EXPECT_FALSE(options.direct_io);
  EXPECT_THAT(options.serve.api_keys, ElementsAre("new"));
  EXPECT_EQ(parse(kBench, "").load.threads, 0);
}

TEST(Options, NotesWhatHasNoEffectAndRefusesWhatWouldChangeResults) {
  EXPECT_THAT(parse(kServe, "--poll 3 --jinja -fa on -ctk f16 -sm layer --mirostat 0 --no-mmproj").notes,
              ElementsAre(HasSubstr("--poll has no effect")));
  EXPECT_THAT(refusal(kServe, "--yarn-ext-factor 0.5"), HasSubstr("--yarn-ext-factor 0.5 is not supported"));
  EXPECT_EQ(refusal(kServe, "--lora a.gguf"), "--lora is not supported");
  EXPECT_EQ(refusal(kServe, "--agent"), "--agent is not supported");
  const Variable factor("LLAMA_ARG_YARN_ATTN_FACTOR", "2");
  EXPECT_THAT(refusal(kServe, ""), HasSubstr("LLAMA_ARG_YARN_ATTN_FACTOR 2"));
}

TEST(Options, NamesTheFlagInEveryError) {
  EXPECT_EQ(refusal(kRun, "--frobnicate"), "invalid argument: --frobnicate");
  EXPECT_EQ(refusal(kRun, "--ctx-sise 5"), "invalid argument: --ctx-sise (did you mean --ctx-size?)");
  EXPECT_EQ(refusal(kRun, "-c 8k"), "-c: '8k' is not a whole number");
  EXPECT_EQ(refusal(kRun, "-c"), "-c needs a value: N");
  EXPECT_THAT(refusal(kRun, "--temp 0,7"), HasSubstr("--temp: '0,7'"));
  EXPECT_THAT(refusal(kRun, "--top-p 95"), HasSubstr("top_p"));
  EXPECT_THAT(refusal(kServe, "--port 70000"), HasSubstr("--port: 70000 is above"));
  EXPECT_THAT(refusal(kServe, "--chat-template alpaca"), HasSubstr("neither a Jinja template"));
  EXPECT_THAT(refusal(kBench, "-t 1,two"), HasSubstr("-t: 'two'"));
  EXPECT_THAT(refusal(kBench, "-p 1-9999999"), HasSubstr("more than 4096 values"));
}

TEST(Options, BenchListsAccumulateAndCombine) {
  const Options options = parse(kBench, "-m a,b -hf c/d -p 1-3,8-32*2 -p 0-10+5 -pg 4,2 -t 1,2 -ngl 0 -ngl all -dio 0");
  EXPECT_EQ(options.models.size(), 3U);
  EXPECT_THAT(options.bench.prompts, ElementsAre(1, 2, 3, 8, 16, 32, 0, 5, 10));
  EXPECT_EQ(options.bench.combined.at(0).generated, 2);
  std::vector<int> seen;
  for (const Options& variant : expand_sweeps(options))
    seen.insert(seen.end(), {variant.load.threads, *variant.load.gpu_layers});
  EXPECT_THAT(seen, ElementsAre(1, 0, 1, kAllLayers, 2, 0, 2, kAllLayers));
}

TEST(Options, ReadsFilesAsEditorsSaveThem) {
  EXPECT_THAT(parse(kServe, "--api-key-file " + file_with("\xEF\xBB\xBFone \r\n\r\n# old\r\ntwo")).serve.api_keys,
              ElementsAre("one", "two"));
  EXPECT_THAT(refusal(kServe, "--api-key-file " + file_with("\n")), HasSubstr("no key"));
  EXPECT_THAT(refusal(kRun, "-f " + file_with("\n")), HasSubstr("is empty"));
  EXPECT_EQ(parse(kRun, "-f " + file_with("\xEF\xBB\xBF"
                                          "a\r\nb\\n\r\n"))
                .run.prompt,
            "a\nb\\n");
  EXPECT_EQ(parse(kRun, "-f " + file_with({"\xFF\xFEh\0\xE9\0\r\0\n\0", 10})).run.prompt, "h\xC3\xA9");
  EXPECT_THAT(refusal(kRun, "-f " + file_with({"h\0i\0", 4})), HasSubstr("UTF-16"));
}

TEST(Options, ExpandsEscapesAndBiases) {
  EXPECT_EQ(unescape(R"(a\n\t\x41\\n\d\xZ\)"), "a\n\tA\\n\\d\\xZ\\");
  const Options options = parse(kRun, "-l 15+1.5 -l 7-inf");
  EXPECT_EQ(options.answer.biases.at(0).bias, 1.5F);
  EXPECT_EQ(options.answer.biases.at(1).token, 7);
  EXPECT_EQ(options.answer.biases.at(1).bias, -INFINITY);
}

TEST(Options, EachSpellingMeansOneThingAndIsInTheHelp) {
  for (const Command command : {kRun, kServe, kPlan, kBench, kCompare, kPerplexity, kQuantize, kShow}) {
    const std::vector<std::string> words = split_list(describe_flags(command), " ,\n");
    std::set<std::string> seen;
    for (const Flag* flag : flags_of(command)) {
      for (const std::string& name : split_list(flag->names, " !")) {
        EXPECT_TRUE(seen.insert(name).second) << name;
        EXPECT_TRUE(flag->help.empty() || std::ranges::count(words, name) > 0) << name;
      }
    }
  }
}

}  // namespace
}  // namespace hearth
