#include "server/api/infill.h"

#include "chat/chat.h"
#include "format/model_file.h"
#include "server/errors.h"

namespace hearth::api {
namespace {

// The token that the file names for `role`, or else the one that has any of the usual spellings.
std::optional<Token> find_marker(const ServedModel& model, const std::string& role,
                                 std::initializer_list<std::string_view> spellings) {
  const int64_t named = model.file->metadata.integer("tokenizer.ggml." + role + "_token_id", -1);
  if (named >= 0) return static_cast<Token>(named);
  for (const std::string_view spelling : spellings) {
    const std::vector<Token> tokens = model.chat->tokenizer().encode(spelling, Controls::as_tokens);
    if (tokens.size() == 1) return tokens[0];
  }
  return std::nullopt;
}

}  // namespace

std::vector<Token> infill_prompt(const ServedModel& model, const Gap& gap) {
  const auto prefix = find_marker(model, "fim_pre", {"<|fim_prefix|>", "<fim_prefix>", "<fim-prefix>"});
  const auto suffix = find_marker(model, "fim_suf", {"<|fim_suffix|>", "<fim_suffix>", "<fim-suffix>"});
  const auto middle = find_marker(model, "fim_mid", {"<|fim_middle|>", "<fim_middle>", "<fim-middle>"});
  const auto project = find_marker(model, "fim_rep", {"<|repo_name|>", "<|fim_repo|>", "<reponame>"});
  const auto next_file = find_marker(model, "fim_sep", {"<|file_sep|>"});
  if (!prefix || !suffix || !middle) throw ApiError(501, "this model has no tokens for filling in before a suffix");

  const Tokenizer& tokenizer = model.chat->tokenizer();
  std::vector<Token> prompt;
  const auto add = [&](std::optional<Token> marker, std::string_view text) {
    if (marker) prompt.push_back(*marker);
    const std::vector<Token> tokens = tokenizer.encode(text, Controls::as_text);
    prompt.insert(prompt.end(), tokens.begin(), tokens.end());
  };
  const bool names_files = project && next_file && !gap.other_files.empty();
  if (names_files) add(project, "project\n");
  for (const auto& [name, text] : gap.other_files) {
    if (names_files) add(next_file, std::string(name) + "\n");
    add({}, text);
    if (!text.ends_with('\n')) add({}, "\n");
  }
  if (names_files) add(next_file, "file\n");
  add(prefix, gap.prefix);
  add(suffix, gap.suffix);
  add(middle, gap.begun);
  tokenizer.add_bos(prompt);
  return prompt;
}

}  // namespace hearth::api
