#include <gmock/gmock.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file.h"
#include "device/reference/reference_device.h"
#include "format/gguf.h"
#include "model/harness.h"
#include "model/load.h"
#include "model/ollama_dialect.h"
#include "model/random/random_model.h"
#include "model/random/random_tensor.h"
#include "scratch.h"

namespace hearth {
namespace {

using testing::HasSubstr;

ModelFile tiny(const std::string& name) { return tiny_model("tiny-" + name, WeightType::Q8_0); }

std::string refusal(const ModelFile& file) {
  try {
    build_model(file);
  } catch (const Error& error) {
    return error.what();
  }
  return "accepted";
}

std::vector<float> logits_of(const ModelFile& file) {
  return all_logits(*run_on(make_reference_device(), build_model(file), 64), some_tokens(3, 600), 3);
}

void rename_in_layers(ModelFile& file, const std::string& from, const std::string& to) {
  for (const std::string layer : {"blk.0.", "blk.1.", "blk.2."}) file.rename(layer + from, layer + to);
}

TEST(Building, NamesAMissingOrMisshapenTensorWithItsShapes) {
  ModelFile file = tiny("qwen3moe");
  file.add(random_tensor("blk.1.ffn_up_exps.weight", WeightType::Q8_0, 256, 128, 8));
  EXPECT_EQ(refusal(file),
            "tensor blk.1.ffn_up_exps.weight has shape [256, 128, 8], but the model's header calls for [256, 256, 8]");
  file.tensors.erase("blk.0.attn_k_norm.weight");
  EXPECT_EQ(refusal(file), "the model lacks tensor blk.0.attn_k_norm.weight, of shape [128]");
}

TEST(Building, NamesAnUnknownArchitectureOrScaling) {
  ModelFile file = tiny("llama");
  file.metadata.set_text("llama.rope.scaling.type", "longrope");
  EXPECT_THAT(refusal(file), HasSubstr("'longrope' is not supported"));
  file.metadata.set_text("general.architecture", "mamba");
  EXPECT_THAT(refusal(file), HasSubstr("unknown model architecture 'mamba'; Hearth runs gemma4, "));
}

// Whatever one key of a header says, the model is refused with a message or runs.
TEST(Building, SurvivesAnyCountInTheHeader) {
  int refused = 0;
  for (const std::string& name : tiny_model_names()) {
    const ModelFile good = tiny_model(name, WeightType::Q8_0);
    for (const auto& [key, value] : good.metadata.entries()) {
      if (key.starts_with("tokenizer.") || key.starts_with("general.")) continue;
      for (const int64_t count : {int64_t{-1}, int64_t{0}, int64_t{3}, int64_t{1} << 24, int64_t{1} << 40}) {
        ModelFile file = good;
        file.metadata.set_integer(key, count, ValueType::i64);
        if (refusal(file) != "accepted") {
          ++refused;
        } else if (count == 0 || count == 3) {
          const auto runner = run_on(make_reference_device(), build_model(file), 64);
          EXPECT_GE(all_logits(*runner, {1}, 1).size(), 600) << key;
        }
      }
    }
  }
  EXPECT_GT(refused, 500);
}

TEST(Building, LeavesOutTheBlockForDrafting) {
  ModelFile file = tiny("qwen35");
  const std::vector<float> expected = logits_of(file);
  file.metadata.set_integer("qwen35.block_count", 4);
  file.metadata.set_integer("qwen35.nextn_predict_layers", 1);
  file.add(random_tensor("blk.3.nextn.eh_proj.weight", WeightType::Q8_0, 512, 256));
  EXPECT_EQ(logits_of(file), expected);
}

TEST(Building, RunsSharedLayersAndTheHeadOnlyWhereLogitsAreWanted) {
  const Model model = build_model(open_model("random:gemma-4-E4B"));
  const std::vector<Op>& ops = model.program.stages[0].ops;
  for (size_t i = 0; i + 1 < ops.size(); ++i) {
    if (model.op_layers[i] == 23) continue;  // the last that writes a cache
    EXPECT_EQ(model.program.values[outputs_of(ops[i])[0].id].rows, model.op_layers[i] < 23 ? Rows::all : Rows::outputs);
  }
  EXPECT_EQ(model.program.caches.size(), 24);
  EXPECT_EQ(std::get<Linear>(ops[ops.size() - 2]).products[0].main.weight.name, std::get<Embed>(ops[0]).table.name);
}

std::vector<Side> sides_of_legs(const SplitProgram& split) {
  std::vector<Side> sides;
  for (const Leg& leg : split.legs) sides.push_back(leg.side);
  return sides;
}

TEST(Splitting, StreamingAddsNoCopyToAStepThatDoesNotStream) {
  const Model model = build_model(tiny("qwen35moe"));
  const auto copies = [&](const Streaming& streaming, int twins) {
    const SplitProgram split = split_program(model, {.gpu_layers = 1, .streaming = streaming});
    EXPECT_EQ(std::ranges::count_if(split.legs, [](const Leg& leg) { return leg.twin.has_value(); }), twins);
    size_t count = 0;
    for (const Leg& leg : split.legs) {
      const Stage& stage = split.programs[leg.side].stages[leg.stage];
      count += stage.imports.size() + stage.exports.size();
    }
    return count;
  };
  EXPECT_EQ(copies({1 << 20, 2048}, 4), copies({}, 0));
}

TEST(Splitting, MovesOnlyTheExpertsOfTheFirstLayers) {
  const SplitProgram split = split_program(build_model(tiny("qwen35moe")), {3, 1, true});
  EXPECT_THAT(sides_of_legs(split), testing::ElementsAre(kGpu, kHost, kGpu));
  const Stage& stage = split.programs[kHost].stages[0];
  ASSERT_EQ(stage.ops.size(), 1);
  EXPECT_EQ(std::get<Experts>(stage.ops[0]).down.weight.name, "blk.0.ffn_down_exps.weight");
  EXPECT_EQ(stage.imports.size(), 2);
  EXPECT_EQ(stage.exports.size(), 1);
}

TEST(Splitting, CountsTheHeadAsALayer) {
  const SplitProgram split = split_program(build_model(tiny("llama")), {2});
  EXPECT_THAT(sides_of_legs(split), testing::ElementsAre(kHost, kGpu));
  EXPECT_EQ(std::get<Linear>(split.programs[kGpu].stages[0].ops[0]).products[0].main.weight.name,
            "blk.1.attn_q.weight");
}

class OllamaDialect : public testing::Test {
 protected:
  // Rewrites a standard file as Ollama has it, and expects the same logits from its translation.
  ModelFile translated(const std::string& name, const std::function<void(ModelFile&)>& as_ollama) {
    ModelFile file = tiny(name);
    const std::vector<float> expected = logits_of(file);
    as_ollama(file);
    const std::string blob = testing::TempDir() + "sha256-" + std::to_string(getpid());  // no extension
    write_gguf(file, blob);
    file = open_model(blob);
    std::filesystem::remove(blob);
    EXPECT_EQ(logits_of(file), expected);
    return file;
  }
};

TEST_F(OllamaDialect, Qwen35) {
  const ModelFile file = translated("qwen35", [](ModelFile& file) {
    file.metadata.set_integers("qwen35.attention.head_count_kv", {0, 1, 0});
    file.metadata.erase("qwen35.full_attention_interval");
    file.metadata.set_integers("qwen35.rope.dimension_sections", {11, 11, 10});
    rename_in_layers(file, "ssm_dt.bias", "ssm_dt");
    for (const char* name : {"v.blk.0.attn_q.weight", "mtp.fc.weight"})
      file.add(random_tensor(name, WeightType::F16, 32, 2));
  });
  EXPECT_EQ(file.tensors.size(), tiny("qwen35").tensors.size());
  EXPECT_EQ(file.metadata.integers("qwen35.rope.dimension_sections").size(), 4);
}

TEST_F(OllamaDialect, GptOss) {
  const ModelFile file = translated("gpt-oss", [](ModelFile& file) {
    file.metadata.erase("gpt-oss.rope.scaling.type");
    file.metadata.erase("gpt-oss.expert_feed_forward_length");
    const Metadata standard = file.metadata;
    for (const auto& [key, value] : standard.entries()) {
      if (key.starts_with("gpt-oss.")) file.metadata.rename(key, "gptoss" + key.substr(7));
    }
    file.metadata.set_text("general.architecture", "gptoss");
    rename_in_layers(file, "attn_output.weight", "attn_out.weight");
    rename_in_layers(file, "attn_output.bias", "attn_out.bias");
    rename_in_layers(file, "post_attention_norm.weight", "ffn_norm.weight");
    rename_in_layers(file, "attn_sinks.weight", "attn_sinks");
  });
  EXPECT_EQ(file.metadata.text("tokenizer.ggml.pre"), "gpt-4o");
}

// The rows of two tensors in turn, or their columns.
Tensor alternating(std::string name, const Tensor& gate, const Tensor& up, bool columns) {
  std::vector<uint8_t> parts[2] = {std::vector<uint8_t>(gate.bytes()), std::vector<uint8_t>(up.bytes())};
  gate.read_rows(0, gate.rows * gate.matrices, parts[0].data());
  up.read_rows(0, up.rows * up.matrices, parts[1].data());
  const size_t size = columns ? stored_bytes(gate.type, 1) : gate.row_bytes();
  std::vector<uint8_t> both;
  for (size_t at = 0; at < gate.bytes(); at += size) {
    for (const auto& part : parts) both.insert(both.end(), &part[at], &part[at] + size);
  }
  return tensor_in_memory(std::move(name), gate.type, gate.columns * (columns ? 2 : 1), gate.rows * (columns ? 1 : 2),
                          gate.matrices, both);
}

// MXFP4 as in OpenAI's checkpoint, where a byte holds two neighbours.
Tensor with_neighbours_packed(const Tensor& tensor) {
  std::vector<uint8_t> standard(tensor.bytes());
  tensor.read_rows(0, tensor.rows * tensor.matrices, standard.data());
  std::vector<uint8_t> bytes(standard.size());
  for (size_t block = 0; block < bytes.size(); block += 17) {
    bytes[block] = standard[block];
    for (int i = 0; i < 32; ++i)
      bytes[block + 1 + i / 2] |= (standard[block + 1 + i % 16] >> i / 16 * 4 & 15) << i % 2 * 4;
  }
  return tensor_in_memory(tensor.name, tensor.type, tensor.columns, tensor.rows, tensor.matrices, bytes);
}

TEST_F(OllamaDialect, GptOssAsFirstPublished) {
  ModelFile file = tiny_model("tiny-gpt-oss", WeightType::MXFP4);
  const std::vector<float> expected = logits_of(file);
  file.metadata.set_text("general.architecture", "gptoss");
  std::vector<std::string> experts;
  for (const std::string layer : {"blk.0.", "blk.1."}) {
    for (const std::string ending : {"_exps.weight", "_exps.bias"}) {
      const auto take = [&](const char* stem) { return file.tensors.extract(layer + stem + ending).mapped(); };
      file.add(alternating(layer + "ffn_gate_up" + ending, take("ffn_gate"), take("ffn_up"), ending == "_exps.bias"));
    }
    for (const char* name : {"ffn_gate_up_exps.weight", "ffn_down_exps.weight"}) {
      file.add(with_neighbours_packed(file.find(experts.emplace_back(layer + name))));
    }
  }
  const Scratch scratch;
  write_gguf(file, scratch.path() / "standard");
  std::string bytes(File(scratch.path() / "standard").text());
  for (const std::string& name : experts) {
    char& type = bytes[bytes.find(name) + name.size() + 4 + 3 * 8];  // after the three extents
    ASSERT_EQ(type, static_cast<char>(WeightType::MXFP4));
    type = 4;
  }
  scratch.write("blob", bytes);
  EXPECT_EQ(logits_of(open_model(scratch.path() / "blob")), expected);
}

TEST_F(OllamaDialect, Gemma4) {
  const ModelFile file = translated("gemma4-moe", [](ModelFile& file) {
    file.metadata.set_text("tokenizer.ggml.model", "llama");
    rename_in_layers(file, "ffn_down_exps.scale", "ffn_gate_inp.per_expert_scale");
  });
  EXPECT_EQ(file.metadata.text("tokenizer.ggml.model"), "gemma4");
}

TEST_F(OllamaDialect, Lfm2) {
  translated("lfm2", [](ModelFile& file) {
    file.metadata.set_integer("lfm2.feed_forward_length", 384);
    file.rename("token_embd_norm.weight", "output_norm.weight");
  });
}

TEST_F(OllamaDialect, Mistral3) {
  const ModelFile file = translated("mistral3", [](ModelFile& file) {
    file.metadata.rename("mistral3.rope.scaling.yarn_log_multiplier", "mistral3.rope.scaling.mscale_all_dim");
    file.metadata.rename("mistral3.attention.temperature_scale", "mistral3.rope.scaling_beta");
    file.metadata.set_text("tokenizer.ggml.pre", "default");
  });
  EXPECT_EQ(file.metadata.number("mistral3.attention.temperature_scale"), 0.1F);
  EXPECT_EQ(file.metadata.text("tokenizer.ggml.pre"), "tekken");
}

TEST_F(OllamaDialect, Llama3) {
  ModelFile file = tiny("llama");
  file.metadata.erase("tokenizer.ggml.pre");
  translate_ollama_dialect(file);
  EXPECT_FALSE(file.metadata.has("tokenizer.ggml.pre"));
  std::vector<std::string> tokens(128256);
  tokens[128009] = "<|eot_id|>";
  file.metadata.set_texts("tokenizer.ggml.tokens", tokens);
  translate_ollama_dialect(file);
  EXPECT_EQ(file.metadata.text("tokenizer.ggml.pre"), "llama-bpe");
}

}  // namespace
}  // namespace hearth
