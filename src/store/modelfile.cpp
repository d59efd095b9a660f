#include "store/modelfile.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/ascii.h"
#include "base/error.h"
#include "base/log.h"

namespace hearth {
namespace {

using nlohmann::json;

constexpr std::string_view kBlanks = " \t";
constexpr std::string_view kTripleQuote = R"(""")";
constexpr std::string_view kWholeNumbers =
    " num_ctx num_batch num_gpu main_gpu num_thread num_keep num_predict draft_num_predict seed top_k repeat_last_n ";
constexpr std::string_view kFractions =
    " temperature top_p min_p typical_p repeat_penalty presence_penalty frequency_penalty ";
constexpr std::string_view kRetired =
    " penalize_newline low_vram f16_kv logits_all vocab_only use_mlock mirostat mirostat_tau mirostat_eta tfs_z numa ";
constexpr std::string_view kConfigKeys = " renderer parser requires ";

bool is_among(std::string_view words, const std::string& word) { return words.find(' ' + word + ' ') != words.npos; }

template <class Number>
Number to_number(const std::string& name, std::string_view text) {
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size() || !std::isfinite(number)) {
    fail("{} takes a {}number, not {:?}", name, std::is_integral_v<Number> ? "whole " : "", text);
  }
  return number;
}

void set_parameter(json& parameters, const std::string& name, const std::string& value) {
  const std::string plain = lower_case(trimmed(value.substr(0, value.find('#'))));
  if (name == "stop") {
    parameters[name].push_back(value);
  } else if (is_among(kWholeNumbers, name)) {
    parameters[name] = to_number<int64_t>(name, plain);
  } else if (is_among(kFractions, name)) {
    parameters[name] = to_number<double>(name, plain);
  } else if (name == "use_mmap") {
    if (!is_among(" true false 1 0 ", plain)) fail("use_mmap takes true or false, not {:?}", value);
    parameters[name] = plain == "true" || plain == "1";
  } else if (is_among(kRetired, name)) {
    log_warning("the parameter {} is left out: Ollama has retired it", name);
  } else {
    fail("unknown parameter {:?}", name);
  }
}

class Parser {
 public:
  explicit Parser(std::string_view text) : text_(text), rest_(text) {}

  Modelfile parse() {
    while (skip(" \t\n"), !rest_.empty()) {
      instruction_ = text_.size() - rest_.size();
      if (rest_.front() == '#') {
        take_until("\n");
      } else {
        read_instruction(word());
      }
    }
    file_.recipe.parameters = parameters_.dump();
    file_.recipe.config = config_.dump();
    return std::move(file_);
  }

  auto line() const { return std::ranges::count(text_.substr(0, instruction_), '\n') + 1; }

 private:
  void read_instruction(const std::string& name) {
    OllamaRecipe& recipe = file_.recipe;
    if (name == "from") {
      file_.from.push_back(value());
    } else if (name == "system") {
      recipe.system = value();
    } else if (name == "template") {
      recipe.chat_template = value();
    } else if (name == "license") {
      recipe.licenses.push_back(value());
    } else if (name == "parameter") {
      const std::string parameter = word();
      set_parameter(parameters_, parameter, value());
    } else if (name == "message") {
      const std::string role = word();
      if (!is_among(" system user assistant ", role)) fail("a MESSAGE is from system, user or assistant");
      recipe.messages.push_back({role, value()});
    } else if (is_among(kConfigKeys, name)) {
      config_[name] = value();
    } else if (name == "adapter" || name == "draft") {
      fail("Hearth cannot create a model with {}", name == "draft" ? "a DRAFT" : "an ADAPTER");
    } else {
      fail("{:?} is none of FROM, PARAMETER, SYSTEM, TEMPLATE, MESSAGE, LICENSE, RENDERER, PARSER and REQUIRES",
           name.substr(0, 40));
    }
  }

  void skip(std::string_view letters) { rest_.remove_prefix(std::min(rest_.find_first_not_of(letters), rest_.size())); }

  std::string_view take_until(std::string_view letters) {
    const std::string_view taken = rest_.substr(0, rest_.find_first_of(letters));
    rest_.remove_prefix(taken.size());
    return taken;
  }

  std::string word() {
    skip(kBlanks);
    return lower_case(take_until(" \t\n"));
  }

  // A quoted value runs to the first line that ends in the same quotes, perhaps with a comment after them.
  std::string value() {
    skip(kBlanks);
    if (rest_.empty() || rest_.front() == '\n') fail("a value is missing");
    if (rest_.front() != '"') return std::string(trimmed(take_until("\n")));
    const std::string_view quote = rest_.starts_with(kTripleQuote) ? kTripleQuote : "\"";
    rest_.remove_prefix(quote.size());
    const char* first = rest_.data();
    for (; !rest_.empty(); skip("\n")) {
      std::string_view line = trimmed(take_until("\n"));
      if (!line.ends_with(quote)) {
        const size_t last = line.rfind(quote);
        if (last == line.npos || !line.substr(last + quote.size()).starts_with(" # ")) continue;
        line = line.substr(0, last + quote.size());
      }
      return {first, line.data() + line.size() - quote.size()};
    }
    fail("the quotes are never closed");
  }

  std::string_view text_, rest_;
  size_t instruction_ = 0;  // where the one being read starts
  Modelfile file_;
  json parameters_ = json::object(), config_ = json::object();
};

std::string as_value(const std::string& value) {
  if (!value.empty() && trimmed(value) == value && value.front() != '"' && value.find('\n') == value.npos) return value;
  return fmt::format("{0}{1}{0}", value.find('"') == value.npos ? "\"" : kTripleQuote, value);
}

template <class Visit>
void for_each_parameter(const OllamaRecipe& recipe, const Visit& visit) {
  const json parameters = json::parse(recipe.parameters);
  for (const auto& [name, values] : parameters.items()) {
    for (const json& value : values) {
      visit(name, value.is_number_float() ? fmt::to_string(value.get<float>()) : value.dump(), value);
    }
  }
}

}  // namespace

Modelfile parse_modelfile(std::string_view text, std::string_view origin) {
  Parser parser(text);
  Modelfile file;
  try {
    file = parser.parse();
  } catch (const Error& error) {
    fail("{}, line {}: {}", origin, parser.line(), error.what());
  } catch (const json::exception&) {
    fail("{} is not UTF-8 text", origin);
  }
  if (file.from.empty()) fail("{} has no FROM line", origin);
  return file;
}

std::string write_modelfile(const Modelfile& modelfile) {
  const OllamaRecipe& recipe = modelfile.recipe;
  std::string text;
  const auto write = [&](const std::string& instruction, const std::string& value) {
    text += instruction + ' ' + as_value(value) + '\n';
  };
  for (const std::string& from : modelfile.from) write("FROM", from);
  if (!recipe.chat_template.empty()) write("TEMPLATE", recipe.chat_template);
  if (!recipe.system.empty()) write("SYSTEM", recipe.system);
  const json config = json::parse(recipe.config);
  for (const std::string instruction : {"RENDERER", "PARSER", "REQUIRES"}) {
    const auto found = config.find(lower_case(instruction));
    if (found != config.end() && found->is_string()) write(instruction, *found);
  }
  for_each_parameter(recipe, [&](const std::string& name, const std::string& written, const json& value) {
    write("PARAMETER " + name, value.is_string() ? value.get<std::string>() : written);
  });
  for (const auto& [role, content] : recipe.messages) write("MESSAGE " + role, content);
  for (const std::string& license : recipe.licenses) write("LICENSE", license);
  return text;
}

std::string describe_parameters(const OllamaRecipe& recipe) {
  std::string text;
  for_each_parameter(recipe, [&](const std::string& name, const std::string& written, const json&) {
    text += fmt::format("{}{:<30} {}", text.empty() ? "" : "\n", name, written);
  });
  return text;
}

}  // namespace hearth
