#include "store/ollama_transfers.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>

#include "base/error.h"
#include "base/file.h"
#include "store/download.h"
#include "store/hash.h"
#include "store/ollama_registry.h"
#include "store/ollama_store.h"

namespace hearth {
namespace {

using Clock = std::chrono::steady_clock;

// Tells of one blob's progress, but not too often.
class BlobReport {
 public:
  BlobReport(const std::string& verb, const OllamaLayer& layer, const TransferReport& report)
      : progress_{verb + ' ' + layer.hash.substr(0, 12), layer.hash, layer.size}, report_(report) {}

  void update(size_t done) {
    if (Clock::now() < due_ && done < progress_.total) return;
    due_ = Clock::now() + std::chrono::milliseconds(50);
    progress_.completed = done;
    report_(progress_);
  }

 private:
  TransferProgress progress_;
  const TransferReport& report_;
  Clock::time_point due_;
};

OllamaManifest fetch_manifest(Registry& registry) {
  const std::string url = registry.url("manifests/" + registry.name().tag), name = registry.name().brief();
  std::string text;
  const HttpReply reply = registry.ask([&](HttpClient& client) {
    return client.get_page(url, Registry::kPatienceSeconds, text, {fmt::format("Accept: {}", kManifestType)});
  });
  if (reply.status == 404) fail("pull model manifest: file does not exist: there is no {} at {}", name, url);
  registry.check(reply, "pull");
  OllamaManifest manifest = OllamaManifest::parse(std::move(text), "the manifest of " + name);
  if (!manifest.find("model")) fail("{} has no GGUF weights; it may be a cloud or MLX model", name);
  return manifest;
}

void fetch_blob(Registry& registry, const OllamaLayer& layer, BlobReport report) {
  const Download source{"blob " + layer.hash.substr(0, 12) + " of " + registry.name().brief(),
                        registry.url("blobs/sha256:" + layer.hash), layer.size, layer.hash};
  provide_blob(layer.hash, layer.size, [&](const std::filesystem::path& path) {
    const auto watcher = [&](const Download&, size_t done) { report.update(done); };
    registry.check(registry.ask([&](HttpClient& client) { return download(client, source, path, watcher); }), "pull");
  });
  report.update(layer.size);
}

std::string next_upload_url(const HttpReply& reply) {
  const std::string own = reply.header("docker-upload-location");
  std::string url = own.empty() ? reply.header("location") : own;
  if (url.empty()) fail("the registry did not say where to upload to");
  return url;
}

// In parts, each of which the registry may send on to its storage. That wants the hash of the parts' hashes.
void send_blob(Registry& registry, const File& file, const std::string& hash, BlobReport& report) {
  constexpr long kPatienceSeconds = 600;  // the registry may check gigabytes before it answers
  const std::string content_type = "Content-Type: application/octet-stream";
  const size_t part_bytes = std::clamp<size_t>(file.size() / 16, 100'000'000, 1'000'000'000);
  HttpReply reply = registry.send({"POST", registry.url("blobs/uploads/"), {content_type}});
  registry.check(reply, "push");
  Hasher of_parts(Hasher::Kind::md5);
  int parts = 0;
  for (size_t first = 0; first < file.size(); first += part_bytes, ++parts) {
    const std::string_view part = file.text().substr(first, part_bytes);
    const auto on_progress = [&](size_t sent) { report.update(std::min(first + sent, file.size() - 1)); };
    const std::string range = fmt::format("Content-Range: {}-{}", first, first + part.size() - 1);
    reply = registry.send(
        {"PATCH", next_upload_url(reply), {content_type, "X-Redirect-Uploads: 1", range}, part, on_progress},
        kPatienceSeconds);
    registry.check(reply.status != 307
                       ? reply
                       : registry.send({"PUT", reply.header("location"), {content_type}, part, on_progress}),
                   "push");
    Hasher of_part(Hasher::Kind::md5);
    of_part.add(part);
    of_parts.add(of_part.finish_as_bytes());
  }
  std::string url = next_upload_url(reply);
  url += fmt::format("{}digest=sha256%3A{}&etag={}-{}", url.find('?') == url.npos ? '?' : '&', hash, of_parts.finish(),
                     parts);
  registry.check(registry.send({"PUT", url, {content_type}}, kPatienceSeconds), "push");
}

}  // namespace

void pull_model(std::string_view name, bool insecure, const TransferReport& report) {
  constexpr int kMostTries = 3;
  Registry registry(name, insecure);
  report({"pulling manifest"});
  const OllamaManifest manifest = fetch_manifest(registry);
  const auto is_the_services_copy = [&](const OllamaModel& model) {
    return model.root != ollama_root() && model.name == registry.name() && model.manifest.text == manifest.text;
  };
  if (std::ranges::any_of(ollama_models(), is_the_services_copy)) return;
  for (int tries = 0; tries < kMostTries; ++tries) {
    for (const OllamaLayer& layer : manifest.layers) fetch_blob(registry, layer, {"pulling", layer, report});
    report({"verifying sha256 digest"});  // done as the bytes came, but clients wait for the line
    report({"writing manifest"});
    if (save_model(registry.name(), manifest)) return;
  }
  fail("the blobs of {} keep vanishing from {}", registry.name().brief(), ollama_root().string());
}

void push_model(std::string_view name, bool insecure, const TransferReport& report) {
  Registry registry(name, insecure);
  report({"retrieving manifest"});
  const std::vector<OllamaModel> models = ollama_models();
  const auto model = std::ranges::find(models, registry.name(), &OllamaModel::name);
  if (model == models.end()) fail("model '{}' not found; `cp` gives a model that name", registry.name().brief());
  for (const OllamaLayer& layer : model->manifest.layers) {
    BlobReport of_blob("pushing", layer, report);
    const HttpReply held = registry.send({"HEAD", registry.url("blobs/sha256:" + layer.hash)});
    if (held.status == 404) {
      send_blob(registry, File(blob_path(model->root, layer.hash)), layer.hash, of_blob);
    } else {
      registry.check(held, "push");
    }
    of_blob.update(layer.size);
  }
  report({"pushing manifest"});
  const HttpCall call{"PUT",
                      registry.url("manifests/" + registry.name().tag),
                      {fmt::format("Content-Type: {}", kManifestType)},
                      model->manifest.text};
  registry.check(registry.send(call), "push");
}

}  // namespace hearth
