#include "server/router/ollama_changes.h"

#include "server/api/requests.h"
#include "server/router/creation.h"
#include "server/router/ollama_lists.h"
#include "store/hash.h"
#include "store/ollama_transfers.h"

namespace hearth {
namespace {

constexpr std::string_view kBlobsPath = "/api/blobs/";

// Lines of progress, or with "stream": false only the last. The work stops when its client hangs up.
HttpResponse with_progress(const HttpRequest& request, const JsonValue& body,
                           std::function<void(const TransferReport&)> work) {
  auto run = [work = std::move(work), hung_up = request.hung_up](const Send& send) {
    work([&](const TransferProgress& progress) {
      JsonObject line{{"status", progress.status}};
      if (!progress.hash.empty()) {
        line.add("digest", "sha256:" + progress.hash).add("total", progress.total).add("completed", progress.completed);
      }
      if (is_stopping() || hung_up() || !send(line.str() + '\n')) throw ApiError(503, "the request was cancelled");
    });
  };
  constexpr const char* kSuccess = "{\"status\":\"success\"}\n";
  if (body["stream"].flag() == false) {
    run([](std::string_view) { return true; });
    return {.body = kSuccess};
  }
  return {.content_type = kJsonLinesType, .stream = [run = std::move(run)](const Send& send) {
            try {
              run(send);
              send(kSuccess);
            } catch (const std::exception& error) {
              send(stream_error(Protocol::ollama, error));
            }
          }};
}

std::string hash_in(std::string_view digest) {
  const bool is_sha256 = digest.starts_with("sha256:") || digest.starts_with("sha256-");
  if (!is_sha256 || !is_hash(digest.substr(7), 64)) fail("invalid digest format: '{:.80}'", digest);
  return std::string(digest.substr(7));
}

HttpResponse blob(const HttpRequest& request) {
  const std::string hash = hash_in(std::string_view(request.path).substr(kBlobsPath.size()));
  const bool is_there = std::filesystem::exists(blob_path(ollama_root(), hash));
  if (request.method == "GET") {
    if (!is_there) throw ApiError(404, "blob sha256:" + hash + " not found");
    return {};
  }
  bool is_read = false;
  receive_blob(hash, [&](const auto& take) {
    is_read = true;
    if (!request.read_body([&](std::string_view bytes) { return take(bytes), true; })) fail("the upload broke off");
  });
  if (!is_read) request.read_body([](std::string_view) { return true; });  // or its sender would see a broken pipe
  return {.status = is_there ? 200 : 201};
}

OllamaRecipe recipe_in(const JsonValue& body) {
  OllamaRecipe recipe{.system = body["system"].text(), .chat_template = body["template"].text()};
  for (const JsonValue& license : body["license"].one_or_more()) recipe.licenses.push_back(license.text());
  for (const JsonValue& message : body["messages"].items()) {
    const JsonValue& role = message["role"];
    if (!role.is("system") && !role.is("user") && !role.is("assistant")) role.must_be("system, user or assistant");
    recipe.messages.push_back({role.text(), message["content"].text()});
  }
  if (const JsonValue& parameters = body["parameters"]; !parameters.members().empty()) {
    Request trial;  // a bad one would fail every later load
    api::read_ollama_options(parameters, trial);
    check_sampling(trial.sampling);
    parameters["num_ctx"].integer();
    recipe.parameters = parameters.dump();
  }
  JsonObject config;
  for (const char* key : {"renderer", "parser", "requires"}) {
    if (!body[key].text().empty()) config.add(key, body[key].text());
  }
  recipe.config = config.str();
  return recipe;
}

HttpResponse create(const HttpRequest& request, const JsonValue& body, ModelList& models,
                    const std::function<void()>& on_change) {
  if (!body["adapters"].members().empty()) fail("Hearth cannot apply LoRA adapters");
  Creation order{.name = OllamaName::parse_or_fail(model_named_in(body)),
                 .changes = recipe_in(body),
                 .quantization = body["quantize"].or_else(body["quantization"]).text()};
  for (const JsonValue& file : body["files"].members()) order.files[file.name()] = hash_in(file.text());
  const std::string& from = body["from"].text();
  if (from.empty() == order.files.empty()) fail(R"(a model is created either "from" another or of "files")");
  return with_progress(request, body, [=, &models, &on_change](const TransferReport& report) mutable {
    if (!from.empty() && !models.find(from)) pull_model(from, false, report);
    if (!from.empty()) order.base = *models.get(from, Protocol::ollama);
    create_model(order, [&](const std::string& status) { report({status}); });
    on_change();
  });
}

}  // namespace

bool is_ollama_change(const HttpRequest& request) {
  const std::string& path = request.path;
  if (request.method == "DELETE") return path == "/api/delete";
  if (path.starts_with(kBlobsPath)) return request.method == "GET" || request.method == "POST";
  return request.method == "POST" &&
         (path == "/api/pull" || path == "/api/create" || path == "/api/copy" || path == "/api/push");
}

void refuse_ollama_change() {
  throw ApiError(501, "this server has one fixed model; one started without -m and -hf manages models");
}

HttpResponse change_for_ollama(const HttpRequest& request, ModelList& models, const std::function<void()>& on_change) {
  if (request.path.starts_with(kBlobsPath)) return blob(request);
  const JsonValue body = JsonValue::parse_object(request.body);
  if (request.path == "/api/create") return create(request, body, models, on_change);
  if (const bool pushes = request.path == "/api/push"; pushes || request.path == "/api/pull") {
    const std::string name = model_named_in(body);
    const bool insecure = body["insecure"].flag() == true;
    OllamaName::parse_or_fail(name);
    return with_progress(request, body, [=, &on_change](const TransferReport& report) {
      if (pushes) return push_model(name, insecure, report);
      pull_model(name, insecure, report);
      on_change();
    });
  }
  if (request.path == "/api/copy") {
    const OllamaName name = OllamaName::parse_or_fail(body["destination"].text());
    copy_model(*models.get(body["source"].text(), Protocol::ollama), name);
  } else {
    remove_entry(*models.get(model_named_in(body), Protocol::ollama, kSameName));
  }
  on_change();
  return {};
}

}  // namespace hearth
