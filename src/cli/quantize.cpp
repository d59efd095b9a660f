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
#include "options/pattern.h"
#include "options/values.h"

namespace hearth {
namespace {

namespace fs = std::filesystem;

std::atomic<bool> stop_asked = false;

struct Order {
  ModelSource source;
  fs::path output;  // empty: the default
  std::string_view type;
  std::optional<Recipe> recipe;  // none: COPY
  int threads = 0;
};

std::optional<WeightType> writable_type(std::string_view name) {
  if (name.empty()) return {};
  for (const WeightInfo& info : weight_types()) {
    if (lower_case(info.name) == lower_case(name)) return info.type;
  }
  fail("'{}' is not a weight format that Hearth writes", name);
}

TypeRule to_rule(const std::string& text) {
  const size_t equals = text.rfind('=');
  if (equals == text.npos || equals == 0 || text.ends_with('=')) fail("'{}' is not a rule such as attn_q=q8_0", text);
  return {to_pattern("(?i)" + text.substr(0, equals)), *writable_type(text.substr(equals + 1))};
}

Recipe recipe_for(const Mix& mix, const QuantizeOptions& asked) {
  Recipe recipe{mix, asked.pure, writable_type(asked.head_type), writable_type(asked.embedding_type)};
  recipe.leave_head = asked.leave_head;
  std::ranges::transform(asked.tensor_types, std::back_inserter(recipe.rules), to_rule);
  if (!asked.importance_file.empty()) recipe.importance = read_importance(asked.importance_file);
  std::erase_if(recipe.importance, [&](const auto& entry) {
    const auto is_in_name = [&](const std::string& part) { return entry.first.find(part) != std::string::npos; };
    return std::ranges::any_of(asked.excluded, is_in_name) ||
           (!asked.included.empty() && std::ranges::none_of(asked.included, is_in_name));
  });
  return recipe;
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
  const auto is_type = [](const std::string& word) { return find_mix(word) || lower_case(word) == "copy"; };
  // A type may be a number too.
  if (words.size() > model_words + 1 && words.back().find_first_not_of("0123456789") == std::string::npos &&
      (is_type(words[words.size() - 2]) || !is_type(words.back()) || words.size() > model_words + 2)) {
    order.threads = to_int(take_last(), 0, 4096);
  }
  if (order.threads == 0) order.threads = default_thread_count();
  if (words.size() <= model_words) fail("usage: hearth quantize MODEL [OUTPUT] TYPE, with one of {}", mix_names());
  const std::string type = take_last();
  const std::optional<Mix> mix = find_mix(type);
  if (!is_type(type)) fail("'{}' is not a type that Hearth writes; these are: {}, COPY", type, mix_names());
  order.type = mix ? mix->name : "COPY";
  if (mix) order.recipe = recipe_for(*mix, options.quantize);
  if (words.size() > model_words) order.output = take_last();
  order.source = named_model(options);
  return order;
}

// Beside a local file, as llama-quantize does. Otherwise here, since the source may lie in a shared cache.
fs::path default_output(const Order& order) {
  const std::string_view type = order.type;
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

using Parts = std::vector<std::pair<fs::path, ModelFile>>;

// Of about equal size. The first has the metadata.
Parts split_into(int count, const ModelFile& model, const fs::path& output) {
  const SplitName name{(output.extension() == ".gguf" ? output.parent_path() / output.stem() : output).string(), 1,
                       count};
  Parts parts(count);
  parts[0].second.metadata = model.metadata;
  for (int number = 0; auto& [path, part] : parts) {
    part.metadata.set_integer("split.no", number++, ValueType::u16);
    part.metadata.set_integer("split.count", count, ValueType::u16);
    part.metadata.set_integer("split.tensors.count", std::ssize(model.tensors), ValueType::i32);
    path = name.name_of_part(number);
  }
  const size_t total = model.tensor_bytes();
  for (size_t before = 0; const auto& [key, tensor] : model.tensors) {
    parts[before * count / total].second.add(tensor);
    before += tensor.bytes();
  }
  return parts;
}

void refuse_overwriting(const std::string& input, const fs::path& output) {
  const std::optional<SplitName> split = SplitName::parse(input);
  for (int part = 1; part <= (split ? split->parts : 1); ++part) {
    if (std::error_code absent; fs::equivalent(split ? split->name_of_part(part) : input, output, absent)) {
      fail("{} is the input; name another output", output.string());
    }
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
  const ModelFile model = open_located(location, options);
  if (model.tensors.empty()) fail("{} has no weights", location);
  const ModelFile result = order.recipe ? quantized(model, *order.recipe, order.threads) : model;
  if (!options.quantize.requantize) refuse_requantising(model, result);
  const std::optional<SplitName> split = options.quantize.keep_split ? SplitName::parse(location) : std::nullopt;
  const Parts parts = split ? split_into(split->parts, result, output) : Parts{{output, result}};
  for (const auto& [path, part] : parts) refuse_overwriting(location, path);
  for (const auto& [path, part] : parts) {
    if (!options.quantize.dry_run) write_with_progress(part, path);
  }

  const auto bytes = static_cast<double>(result.tensor_bytes());
  fmt::print("{}{}: {}, {:.2f} bits per weight, from {}\n", parts[0].first.string(),
             options.quantize.dry_run ? " (not written)" : "", format_bytes(bytes),
             8 * bytes / static_cast<double>(result.parameter_count()),
             format_bytes(static_cast<double>(model.tensor_bytes())));
  return 0;
}

}  // namespace hearth
