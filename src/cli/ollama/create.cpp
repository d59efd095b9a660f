#include "base/environment.h"
#include "base/file.h"
#include "cli/ollama/client.h"
#include "cli/ollama/ollama.h"
#include "options/values.h"
#include "store/choice.h"
#include "store/hash.h"
#include "store/modelfile.h"

namespace hearth {
namespace {

namespace fs = std::filesystem;

// The files that a FROM line means; none if it names a model.
std::vector<std::string> files_of(const std::string& from, const fs::path& folder) {
  const fs::path path = from.starts_with("~/") ? fs::path(first_variable({"HOME"}) + from.substr(1)) : folder / from;
  if (fs::is_regular_file(path)) return parts_of(path);
  const bool is_path =
      from.starts_with('.') || from.starts_with('/') || from.starts_with('~') || from.ends_with(".gguf");
  std::vector<std::string> files;
  if (fs::is_directory(path)) {
    const bool is_checkpoint = holds_checkpoint(path);
    for (const fs::directory_entry& entry : fs::directory_iterator(path)) {
      const fs::path type = entry.path().extension();
      const bool is_needed =
          is_checkpoint ? type == ".safetensors" || type == ".json" || type == ".jinja" : type == ".gguf";
      if (is_needed && !entry.path().filename().string().starts_with('.')) files.push_back(entry.path());
    }
    if (!is_checkpoint && gguf_candidates(files).empty()) files.clear();
  }
  if (files.empty() && is_path) fail("FROM {}: there is no GGUF file or safetensors model at {}", from, path.string());
  return files;
}

std::string upload(OllamaClient& client, const fs::path& path) {
  log_info("copying file {}", path.string());
  Hasher hasher;
  hasher.add_file(path);
  const std::string digest = "sha256:" + hasher.finish();
  try {
    client.call({"HEAD", "/api/blobs/" + digest});
  } catch (const ApiError&) {
    client.call({"POST", "/api/blobs/" + digest, File(path).text()});
  }
  return digest;
}

}  // namespace

int create_command(const Options& options) {
  const std::string& name = arguments_of(options, 1, 1, "create MODEL [-f MODELFILE]")[0];
  const std::string& path = options.ollama.modelfile;
  const auto [sources, recipe] = parse_modelfile(read_text_file(path), path);
  JsonList messages;
  for (const auto& [role, content] : recipe.messages) messages.add(JsonObject{{"role", role}, {"content", content}});
  JsonObject body{{"model", name},
                  {"system", recipe.system},
                  {"template", recipe.chat_template},
                  {"parameters", JsonText::verbatim(recipe.parameters)},
                  {"messages", messages},
                  {"quantize", options.ollama.quantization}};
  if (!recipe.licenses.empty()) body.add("license", JsonText(recipe.licenses));
  for (const JsonValue config = JsonValue::parse_object(recipe.config); const JsonValue& entry : config.members()) {
    body.add(entry.name(), entry.text());
  }
  if (!recipe.chat_template.empty())
    log_warning("TEMPLATE is kept for Ollama; Hearth writes prompts by the model's own");

  OllamaClient client(options, OllamaClient::Needs::store);
  JsonObject uploads;
  for (const std::string& from : sources) {
    const std::vector<std::string> files = files_of(from, fs::path(path).parent_path());
    if (files.empty() && sources.size() > 1) fail("{}: a FROM line that names a model must be the only one", path);
    if (files.empty()) body.add("from", from);
    for (const fs::path file : files) uploads.add(file.filename().string(), upload(client, file));
  }
  client.post_with_progress("/api/create", body.add("files", uploads));
  return 0;
}

}  // namespace hearth
