#include "model/checkpoint/settings_files.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <unordered_map>

#include "base/error.h"
#include "base/file.h"
#include "format/json_file.h"
#include "model/checkpoint/pre_tokenizer_names.h"
#include "text/vocabulary.h"

namespace hearth {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

// Null where there is no such member.
const Json& member(const Json& object, const char* key) {
  static const Json kNothing;
  const auto found = object.find(key);
  return found == object.end() ? kNothing : *found;
}

// Calls `use` on a file's content, and names the file in any error.
void with_json(const fs::path& path, const std::function<void(const Json&)>& use) {
  const Json json = read_json(path);
  if (!json.is_object()) fail("{} should hold a JSON object", path.string());
  try {
    use(json);
  } catch (const Json::exception& error) {
    const std::string_view message = error.what();
    fail("{}: {}", path.string(), message.substr(message.find(' ') + 1));
  } catch (const Error& error) {
    fail("{}: {}", path.string(), error.what());
  }
}

void with_optional_json(const fs::path& path, const std::function<void(const Json&)>& use) {
  if (fs::exists(path)) with_json(path, use);
}

void flatten(const Json& object, const std::string& prefix, Metadata& flat) {
  for (const auto& [name, value] : object.get_ref<const Json::object_t&>()) {
    const std::string key = prefix + (name == "rope_scaling" ? "rope_parameters" : name);
    if (value.is_object()) flatten(value, key + '.', flat);
    if (value.is_boolean()) flat.set_flag(key, value.get<bool>());
    if (value.is_number_integer()) flat.set_integer(key, value.get<int64_t>(), ValueType::i64);
    if (value.is_number_float()) flat.set_number(key, value.get<double>());
    if (value.is_string()) flat.set_text(key, value.get<std::string>());
    if (!value.is_array() || value.empty()) continue;
    if (std::ranges::all_of(value, &Json::is_number_integer)) flat.set_integers(key, value.get<std::vector<int64_t>>());
    if (std::ranges::all_of(value, &Json::is_string)) flat.set_texts(key, value.get<std::vector<std::string>>());
  }
}

// The steps of a normalizer, pre-tokenizer or post-processor, which may be a sequence of them under `list`.
std::vector<const Json*> steps_of(const Json& part, const char* list) {
  if (part.is_null()) return {};
  if (!part.contains(list)) return {&part};
  std::vector<const Json*> steps;
  for (const Json& step : part.at(list)) steps.push_back(&step);
  return steps;
}

bool is_type(const Json* step, const char* type) { return member(*step, "type") == type; }

class TextSettings {
 public:
  TextSettings(size_t vocabulary, Metadata& metadata)
      : metadata_(metadata),
        architecture_(metadata.text("general.architecture")),
        tokens_(vocabulary),
        kinds_(vocabulary, static_cast<int64_t>(TokenKind::unused)) {}

  void read_tokenizer(const Json& tokenizer) {
    const Json& model = tokenizer.at("model");
    if (!model.contains("merges")) fail("only BPE vocabularies are supported");
    const bool byte_fallback = member(model, "byte_fallback") == true;
    read_tokens(tokenizer, byte_fallback);
    if (!byte_fallback) {
      metadata_.set_text("tokenizer.ggml.model", "gpt2");
      metadata_.set_text("tokenizer.ggml.pre", name_pre_tokenizer(tokenizer));
      metadata_.set_texts("tokenizer.ggml.merges", merges_of(model));
    } else if (architecture_ == "gemma4") {
      metadata_.set_text("tokenizer.ggml.model", "gemma4");
      metadata_.set_texts("tokenizer.ggml.merges", merges_of(model));
      metadata_.set_flag("tokenizer.ggml.add_space_prefix", false);
    } else {
      describe_sentence_piece(tokenizer);
    }
    const auto adds_bos = [](const Json* step) {
      return is_type(step, "TemplateProcessing") && step->at("single").at(0).contains("SpecialToken");
    };
    metadata_.set_flag("tokenizer.ggml.add_bos_token",
                       std::ranges::any_of(steps_of(member(tokenizer, "post_processor"), "processors"), adds_bos));
  }

  void read_token_ids(const Metadata& config) {
    for (const auto& [key, role] :
         {std::pair{"bos_token_id", "bos"}, {"eos_token_id", "eos"}, {"pad_token_id", "padding"}}) {
      if (const std::span<const int64_t> ids = config.integers(key); !ids.empty()) set_role(role, ids[0]);
    }
  }

  // tokenizer_config.json, special_tokens_map.json and chat_template.json
  void read_tokenizer_config(const Json& config) {
    for (const auto& [key, role] :
         {std::pair{"bos_token", "bos"}, {"eos_token", "eos"}, {"unk_token", "unknown"}, {"pad_token", "padding"}}) {
      const Json& token = member(config, key);
      const Json& spelling = token.is_object() ? token.at("content") : token;
      if (spelling.is_string())
        set_role(role, std::ranges::find(tokens_, spelling.get<std::string>()) - tokens_.begin());
    }
    if (const Json& adds = member(config, "add_bos_token"); adds.is_boolean()) {
      metadata_.set_flag("tokenizer.ggml.add_bos_token", adds.get<bool>());
    }
    const Json& chat = member(config, "chat_template");
    if (chat.is_string()) metadata_.set_text("tokenizer.chat_template", chat.get<std::string>());
    if (!chat.is_array()) return;
    for (const Json& entry : chat) {
      const auto name = entry.at("name").get<std::string>();
      metadata_.set_text("tokenizer.chat_template" + (name == "default" ? "" : '.' + name),
                         entry.at("template").get<std::string>());
    }
  }

  void read_generation_config(const Json& json) {
    Metadata config;
    flatten(json, "", config);
    for (const auto& [key, name] : {std::pair{"temperature", "temp"},
                                    {"top_p", "top_p"},
                                    {"min_p", "min_p"},
                                    {"repetition_penalty", "penalty_repeat"}}) {
      if (config.has(key)) metadata_.set_number(std::string("general.sampling.") + name, config.number(key));
    }
    if (config.has("top_k")) metadata_.set_integer("general.sampling.top_k", config.integer("top_k"), ValueType::i32);
    if (const std::span<const int64_t> ids = config.integers("suppress_tokens"); !ids.empty()) {
      metadata_.set_integers("tokenizer.ggml.suppress_tokens", {ids.begin(), ids.end()});
    }
    // GGUF has room for two more tokens that end an answer.
    std::vector<const char*> free_roles{"eom", "eot"};
    for (const int64_t id : config.integers("eos_token_id")) {
      if (free_roles.empty() || id == metadata_.integer("tokenizer.ggml.eos_token_id", -1)) continue;
      set_role(free_roles.back(), id);
      free_roles.pop_back();
    }
  }

  void finish() && {
    metadata_.set_texts("tokenizer.ggml.tokens", std::move(tokens_));
    metadata_.set_integers("tokenizer.ggml.token_type", std::move(kinds_));
  }

 private:
  void set_role(const std::string& role, int64_t id) {
    if (id >= 0 && id < std::ssize(tokens_)) metadata_.set_integer("tokenizer.ggml." + role + "_token_id", id);
  }

  // Tokens beyond the head's rows, such as an image's, can be neither read nor written.
  void set_token(const Json& id, const std::string& spelling, TokenKind kind) {
    const auto index = id.get<size_t>();
    if (index >= tokens_.size()) return;
    tokens_[index] = spelling;
    kinds_[index] = static_cast<int64_t>(kind);
  }

  TokenKind kind_of_added(const Json& token, std::string_view spelling) const {
    // Parsers of Gemma's answers look for these in the text.
    constexpr std::array kVisible{"<|channel>",       "<channel|>",       "<|tool_call>", "<tool_call|>",
                                  "<|tool_response>", "<tool_response|>", "<|\"|>"};
    if (architecture_ == "gemma4" && std::ranges::count(kVisible, spelling) != 0) return TokenKind::user_defined;
    const bool looks_special = spelling.starts_with("<|") && spelling.ends_with("|>");
    return member(token, "special") == true || looks_special ? TokenKind::control : TokenKind::user_defined;
  }

  void read_tokens(const Json& tokenizer, bool byte_fallback) {
    for (const auto& [spelling, id] : tokenizer.at("model").at("vocab").get_ref<const Json::object_t&>()) {
      const bool is_byte =
          byte_fallback && spelling.size() == 6 && spelling.starts_with("<0x") && spelling.back() == '>';
      set_token(id, spelling, is_byte ? TokenKind::byte : TokenKind::normal);
    }
    for (const Json& token : member(tokenizer, "added_tokens")) {
      const auto spelling = token.at("content").get<std::string>();
      set_token(token.at("id"), spelling, kind_of_added(token, spelling));
    }
    for (size_t id = 0; id < tokens_.size(); ++id) {
      if (tokens_[id].empty()) tokens_[id] = "[PAD" + std::to_string(id) + ']';
    }
  }

  static std::vector<std::string> merges_of(const Json& model) {
    std::vector<std::string> merges;
    for (const Json& merge : model.at("merges")) {
      merges.push_back(merge.is_string() ? merge.get<std::string>()
                                         : merge.at(0).get<std::string>() + ' ' + merge.at(1).get<std::string>());
    }
    return merges;
  }

  std::string name_pre_tokenizer(const Json& tokenizer) const {
    std::vector<std::string> patterns;
    for (const Json* step : steps_of(member(tokenizer, "pre_tokenizer"), "pretokenizers")) {
      if (is_type(step, "Split")) {
        patterns.push_back(step->at("pattern").value("Regex", ""));
      } else if (member(*step, "use_regex") != false) {
        patterns.push_back(step->at("type").get<std::string>());
      }
    }
    const std::string name = pre_tokenizer_name(patterns, member(tokenizer.at("model"), "ignore_merges") == true);
    return architecture_ == "lfm2" && name == "llama-bpe" ? "lfm2" : name;
  }

  // SentencePiece merges into the piece of highest score, and tokenizer.json lists its merges in that order.
  void describe_sentence_piece(const Json& tokenizer) {
    std::unordered_map<std::string, double> merged_scores;
    double score = 0;
    for (std::string& merge : merges_of(tokenizer.at("model"))) {
      if (const size_t space = merge.find(' ', 1); space != std::string::npos) merge.erase(space, 1);
      merged_scores.try_emplace(std::move(merge), --score);
    }
    std::vector<double> scores;
    for (const std::string& token : tokens_)
      scores.push_back(merged_scores.try_emplace(token, score - 1).first->second);
    const auto prepends = [](const Json* step) {
      return is_type(step, "Prepend") || (is_type(step, "Metaspace") && member(*step, "prepend_scheme") != "never");
    };
    metadata_.set_text("tokenizer.ggml.model", "llama");
    metadata_.set_numbers("tokenizer.ggml.scores", std::move(scores));
    metadata_.set_flag(
        "tokenizer.ggml.add_space_prefix",
        std::ranges::any_of(steps_of(member(tokenizer, "normalizer"), "normalizers"), prepends) ||
            std::ranges::any_of(steps_of(member(tokenizer, "pre_tokenizer"), "pretokenizers"), prepends));
  }

  Metadata& metadata_;
  std::string architecture_;
  std::vector<std::string> tokens_;
  std::vector<int64_t> kinds_;
};

}  // namespace

Metadata read_config(const fs::path& folder) {
  Metadata config;
  with_json(folder / "config.json", [&](const Json& json) {
    flatten(json, "", config);
    if (const Json& text = member(json, "text_config"); text.is_object()) flatten(text, "", config);
    // An assistant's text_config is that of an ordinary model.
    if (member(json, "model_type") == "gemma4_assistant") config.set_text("model_type", "gemma4_assistant");
  });
  config.rename("rope_theta", "rope_parameters.rope_theta");
  config.rename("partial_rotary_factor", "rope_parameters.partial_rotary_factor");
  config.rename("rope_parameters.type", "rope_parameters.rope_type");
  return config;
}

void add_text_settings(const fs::path& folder, const Metadata& config, size_t vocabulary, Metadata& metadata) {
  TextSettings settings(vocabulary, metadata);
  with_json(folder / "tokenizer.json", [&](const Json& json) { settings.read_tokenizer(json); });
  settings.read_token_ids(config);
  for (const char* name : {"special_tokens_map.json", "tokenizer_config.json", "chat_template.json"}) {
    with_optional_json(folder / name, [&](const Json& json) { settings.read_tokenizer_config(json); });
  }
  with_optional_json(folder / "generation_config.json",
                     [&](const Json& json) { settings.read_generation_config(json); });
  if (const fs::path path = folder / "chat_template.jinja"; fs::exists(path)) {
    const std::string text = read_file(path);
    metadata.set_text("tokenizer.chat_template", text.substr(text.starts_with("\xEF\xBB\xBF") ? 3 : 0));
  }
  std::move(settings).finish();
}

}  // namespace hearth
