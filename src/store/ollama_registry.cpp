#include "store/ollama_registry.h"

#include <algorithm>
#include <chrono>

#include "base/environment.h"
#include "base/error.h"
#include "store/download.h"
#include "store/ollama_store.h"

namespace hearth {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int kMostTries = 3;
constexpr long kPatienceSeconds = 30;
constexpr std::chrono::milliseconds kReportInterval(50);

std::string registry_of(const OllamaName& name, bool insecure) {
  std::string mirror = first_variable({"HEARTH_OLLAMA_REGISTRY"});
  if (name.host != kOllamaRegistry || mirror.empty()) return (insecure ? "http://" : "https://") + name.host;
  if (mirror.ends_with('/')) mirror.pop_back();
  return mirror;
}

class Pull {
 public:
  Pull(OllamaName name, bool insecure, const std::function<void(const PullProgress&)>& report)
      : name_(std::move(name)),
        registry_(registry_of(name_, insecure)),
        repository_(registry_ + "/v2/" + name_.owner + '/' + name_.model),
        report_(report) {}

  void run() {
    report_({"pulling manifest"});
    const OllamaManifest manifest = fetch_manifest();
    if (is_in_services_store(manifest)) return;
    for (int tries = 1;; ++tries) {
      for (const OllamaLayer& layer : manifest.layers) fetch(layer);
      report_({"verifying sha256 digest"});  // done as the bytes came, but clients wait for the line
      report_({"writing manifest"});
      if (save_model(name_, manifest)) break;
      if (tries == kMostTries) fail("the blobs of {} keep vanishing from {}", name_.brief(), ollama_root().string());
    }
  }

 private:
  OllamaManifest fetch_manifest() const {
    std::string text;
    const HttpReply reply =
        HttpClient("", kManifestType).get_page(repository_ + "/manifests/" + name_.tag, kPatienceSeconds, text);
    if (reply.status == 404) fail("pull model manifest: file does not exist: {} has no {}", registry_, name_.brief());
    check(reply);
    OllamaManifest manifest = OllamaManifest::parse(std::move(text), "the manifest of " + name_.brief());
    if (!manifest.find("model")) fail("{} has no GGUF weights; it may be a cloud or MLX model", name_.brief());
    return manifest;
  }

  bool is_in_services_store(const OllamaManifest& manifest) const {
    return std::ranges::any_of(ollama_models(), [&](const OllamaModel& model) {
      return model.root != ollama_root() && model.name == name_ && model.manifest.text == manifest.text;
    });
  }

  void fetch(const OllamaLayer& layer) {
    const std::string short_hash = layer.hash.substr(0, 12);
    const auto report = [&](size_t done) { report_({"pulling " + short_hash, layer.hash, layer.size, done}); };
    provide_blob(layer.hash, layer.size, [&](const std::filesystem::path& path) {
      const Download source{"blob " + short_hash + " of " + name_.brief(), repository_ + "/blobs/sha256:" + layer.hash,
                            layer.size, layer.hash};
      check(download(client_, source, path, [&, due = Clock::now()](const Download&, size_t done) mutable {
        if (Clock::now() < due) return;
        due = Clock::now() + kReportInterval;
        report(done);
      }));
    });
    report(layer.size);
  }

  void check(const HttpReply& reply) const {
    if (reply.ok()) return;
    if (!reply.fault.empty()) fail("cannot get {} from {}: {}", name_.brief(), registry_, reply.fault);
    if (reply.status == 401 || reply.status == 403) {
      fail("{} wants a login for {}, and Hearth pulls only public models", registry_, name_.brief());
    }
    fail("cannot get {} from {}: HTTP status {}", name_.brief(), registry_, reply.status);
  }

  const OllamaName name_;
  const std::string registry_, repository_;
  const std::function<void(const PullProgress&)>& report_;
  HttpClient client_{""};
};

}  // namespace

void pull_model(std::string_view name, bool insecure, const std::function<void(const PullProgress&)>& report) {
  Pull(OllamaName::parse_or_fail(name), insecure || name.starts_with("http://"), report).run();
}

}  // namespace hearth
