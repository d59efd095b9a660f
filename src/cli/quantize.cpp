#include "format/quantize/quantize.h"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <csignal>

#include "base/ascii.h"
#include "base/cpu_topology.h"
#include "base/progress.h"
#include "cli/commands.h"
#include "cli/loading.h"
#include "format/gguf.h"
#include "format/quantize/encode.h"
#include "options/values.h"

namespace hearth {
namespace {

namespace fs = std::filesystem;

std::atomic<bool> stop_asked = false;

struct Order {
  ModelSource source;
  fs::path output;  // empty: the default
  Recipe recipe;
  int threads = 0;
};

std::optional<WeightType> writable_type(std::string_view name) {
  if (name.empty()) return {};
  for (const WeightInfo& info : weight_types()) {
    if (lower_case(info.name) == lower_case(name) && can_encode(info.type)) return info.type;
  }
  fail("'{}' is not a weight format that Hearth writes", name);
}

// MODEL [OUTPUT] TYPE [THREADS], without MODEL after -m or -hf.
Order read_order(Options options) {
  std::vector<std::string>& words = options.arguments;
  const auto take_last = [&] {
    std::string word = std::move(words.back());
    words.pop_back();
    return word;
  };
  const size_t model_words = options.models.empty() ? 1 : 0;
  Order order{.threads = options.load.threads};
  if (words.size() > model_words + 1 && words.back().find_first_not_of("0123456789") == std::string::npos) {
    order.threads = to_int(take_last(), 0, 4096);
  }
  if (order.threads == 0) order.threads = default_thread_count();
  if (words.size() <= model_words) fail("usage: hearth quantize MODEL [OUTPUT] TYPE, with one of {}", mix_names());
  const std::string type = take_last();
  const std::optional<Mix> mix = find_mix(type);
  if (!mix) fail("'{}' is not a type that Hearth writes; these are: {}", type, mix_names());
  const QuantizeOptions& asked = options.quantize;
  order.recipe = {*mix, asked.pure, writable_type(asked.head_type), writable_type(asked.embedding_type)};
  if (words.size() > model_words) order.output = take_last();
  order.source = named_model(options);
  return order;
}

// Beside a local file, as llama-quantize does. Otherwise here, since the source may lie in a shared cache.
fs::path default_output(const Order& order) {
  const std::string_view type = order.recipe.mix.name;
  const fs::path source = order.source.name;
  if (!order.source.from_hub && fs::is_regular_file(source))
    return source.parent_path() / fmt::format("ggml-model-{}.gguf", type);
  const std::string name = (fs::absolute(source) / "").lexically_normal().parent_path().filename();
  return fmt::format("{}-{}.gguf", name.substr(0, name.find(':')), type);
}

void refuse_requantising(const ModelFile& model, const ModelFile& result) {
  for (const auto& [name, tensor] : model.tensors) {
    if (weight_info(tensor.type).block_weights == 1 || result.find(name).type == tensor.type) continue;
    fail("tensor {} is already {}, and errors add up; start from the float model, or pass --allow-requantize", name,
         weight_info(tensor.type).name);
  }
}

// A signal only asks to stop, so that the unfinished file is removed.
void write_with_progress(const ModelFile& model, const fs::path& path) {
  for (const int number : {SIGINT, SIGTERM}) std::signal(number, [](int) { stop_asked = true; });
  Progress progress("writing " + path.string(), model.tensor_bytes());
  write_gguf(model, path, [&](size_t written) {
    if (stop_asked) fail("interrupted; {} was not written", path.string());
    progress.update(written);
  });
}

}  // namespace

int quantize_command(const Options& options) {
  const Order order = read_order(options);
  const std::string location = locate_model(order.source, options);
  const fs::path output = order.output.empty() ? default_output(order) : order.output;
  if (std::error_code absent; fs::equivalent(location, output, absent)) {
    fail("{} is the input; name another output", output.string());
  }
  const ModelFile model = open_located(location, options);
  if (model.tensors.empty()) fail("{} has no weights", location);
  const ModelFile result = quantized(model, order.recipe, order.threads);
  if (!options.quantize.requantize) refuse_requantising(model, result);
  if (!options.quantize.dry_run) write_with_progress(result, output);

  const auto bytes = static_cast<double>(result.tensor_bytes());
  fmt::print("{}{}: {}, {:.2f} bits per weight, from {}\n", output.string(),
             options.quantize.dry_run ? " (not written)" : "", format_bytes(bytes),
             8 * bytes / static_cast<double>(result.parameter_count()),
             format_bytes(static_cast<double>(model.tensor_bytes())));
  return 0;
}

}  // namespace hearth
