#include "store/catalogue.h"

#include <random>
#include <set>

#include "base/file.h"
#include "scratch.h"
#include "store/hash.h"
#include "store/local.h"

namespace hearth {
namespace {

namespace fs = std::filesystem;

using testing::ElementsAre;
using testing::UnorderedElementsAre;

class Shelves : public testing::Test {
 protected:
  Shelves() {
    setenv("OLLAMA_MODELS", (scratch_ / "ollama").c_str(), 1);
    setenv("LLAMA_CACHE", (scratch_ / "hub").c_str(), 1);
  }

  fs::path cache(const std::string& commit, const std::string& path, const std::string& content) const {
    const fs::path link = scratch_ / ("hub/models--Own--Repo-GGUF/snapshots/" + commit + "/" + path);
    fs::create_directories(link.parent_path());
    fs::create_symlink(scratch_.write("hub/models--Own--Repo-GGUF/blobs/" + sha256_of(content), content), link);
    return link;
  }

  static void store(const std::string& name, const std::string& weights, const std::string& system = "") {
    const OllamaLayer layer{"model", sha256_of(weights), weights.size()};
    receive_blob(layer.hash, [&](const auto& take) { take(weights); });
    const NewManifest made = compose_manifest({layer}, {.system = system});
    ASSERT_TRUE(save_model(OllamaName::parse_or_fail(name), made.manifest, made.small_blobs));
  }

  static std::vector<std::string> names(const std::string& folder = {}) {
    std::vector<std::string> found;
    for (const CatalogueEntry& entry : list_catalogue(folder)) found.push_back(entry.name);
    return found;
  }

  // Empty if the name finds nothing.
  static std::string content_of(const std::string& name) {
    const std::vector<CatalogueEntry> entries = list_catalogue();
    const CatalogueEntry* entry = find_by_name(entries, name);
    return entry ? read_file(entry->path) : "";
  }

  static void remove(const std::string& name) { remove_entry(*find_by_name(list_catalogue(), name, kSameName)); }

  std::set<fs::path> blobs() const { return {fs::directory_iterator(scratch_ / "ollama/blobs"), {}}; }

  Scratch scratch_;
};

TEST(OllamaNames, HaveDefaultsAndNeverLeaveTheStore) {
  EXPECT_EQ(OllamaName::parse("gemma4")->whole(), "registry.ollama.ai/library/gemma4:latest");
  EXPECT_EQ(OllamaName::parse("https://ollama.com/library/qwen3.5:4b")->brief(), "qwen3.5:4b");
  EXPECT_EQ(OllamaName::parse("hf.co/Own/Repo-GGUF:Q4_K_M")->brief(), "hf.co/Own/Repo-GGUF:Q4_K_M");
  EXPECT_EQ(OllamaName::parse("localhost:5000/own/x")->host, "localhost:5000");
  for (const char* bad : {"", "a:", "../x", "a/../b", "a:..", "/x", "a/b/c/d", "a b", "x?y", "-x", "a//b"}) {
    EXPECT_FALSE(OllamaName::parse(bad)) << bad;
  }
}

TEST_F(Shelves, AFolderHasLooseFilesAndSubfolders) {
  for (const char* path : {"x-Q4_0.gguf", "mmproj-x.gguf", "notes.txt", "two/a-Q8_0.gguf", "two/a-Q4_K_M.gguf",
                           "y-00001-of-00002.gguf", "y-00002-of-00002.gguf", "half-00001-of-00002.gguf"}) {
    scratch_.write(std::string("own/snapshot/") + path, "abc");
  }
  const std::vector<CatalogueEntry> entries = list_catalogue(scratch_ / "own/snapshot");
  EXPECT_THAT(names(scratch_ / "own/snapshot"), ElementsAre("two", "x-Q4_0", "y"));
  EXPECT_EQ(entries[0].path.filename(), "a-Q4_K_M.gguf");
  EXPECT_EQ(find_by_name(entries, "Y:latest")->bytes, 6);
  EXPECT_THAT([&] { remove_entry(entries[1]); }, FailsWith("is no download"));
  EXPECT_THAT(names(scratch_ / "own:Q4_0/snapshot"), ElementsAre("x-Q4_0"));
  EXPECT_THAT([&] { names(scratch_ / "none:Q4_0"); }, FailsWith("there is no folder"));
}

TEST_F(Shelves, TheHubsFilesGoByTheirLabels) {
  cache("1", "r-Q4_K_M.gguf", "plain");
  cache("1", "r-UD-Q4_K_M.gguf", "dynamic");
  cache("2", "big/r-UD-Q5_K_XL.gguf", "big");
  cache("2", "r-BF16.gguf", "float");
  EXPECT_THAT(names(), UnorderedElementsAre("Own/Repo-GGUF:Q4_K_M", "Own/Repo-GGUF:UD-Q4_K_M", "Own/Repo-GGUF:Q5_K_XL",
                                            "Own/Repo-GGUF:BF16"));
  EXPECT_EQ(content_of("own/repo-gguf"), "plain");
  EXPECT_EQ(content_of("hf.co/Own/Repo-GGUF:ud-q4_k_m"), "dynamic");
  EXPECT_EQ(content_of("Own/Repo-GGUF:UD-Q5_K_XL"), "big");
  EXPECT_EQ(content_of("Own/Repo-GGUF:F16"), "");
}

TEST_F(Shelves, RemovingADownloadKeepsABlobThatAnotherFileLinksTo) {
  const fs::path blob = fs::canonical(cache("1", "r-Q4_0.gguf", "same"));
  cache("2", "r-Q4_0.gguf", "same");
  cache("2", "r-Q8_0.gguf", "same");
  remove("Own/Repo-GGUF:Q4_0");
  EXPECT_THAT(names(), ElementsAre("Own/Repo-GGUF:Q8_0"));
  remove("Own/Repo-GGUF:Q8_0");
  EXPECT_FALSE(fs::exists(blob));
}

TEST_F(Shelves, ADrafterIsOfTheSameSnapshotOrNamedAfterItsModel) {
  const fs::path model = cache("1", "Q4_0/r-Q4_0.gguf", "model");
  for (const char* path : {"mtp-r-BF16.gguf", "mtp-r-Q8_0.gguf", "other/mtp-r-Q4_0.gguf"}) cache("1", path, path);
  EXPECT_EQ(drafter_beside(model).filename(), "mtp-r-Q8_0.gguf");
  scratch_.write("own/mtp-big-Q8_0.gguf", "");
  EXPECT_EQ(drafter_beside(scratch_.write("own/big-UD-Q4_K_M.gguf", "")).filename(), "mtp-big-Q8_0.gguf");
  EXPECT_EQ(drafter_beside(scratch_.write("own/small-Q8_0.gguf", "")), "");
}

TEST_F(Shelves, AfterAnyChangesTheStoreHoldsExactlyTheBlobsInUse) {
  std::mt19937 random(3);
  std::map<std::string, std::string> expected;
  for (int turn = 0; turn < 60; ++turn) {
    const std::string name = "m:" + std::to_string(random() % 4), weights = "w" + std::to_string(random() % 3);
    if (random() % 3 == 0 && expected.erase(name) != 0) {
      remove(name);
    } else {
      store(random() % 2 == 0 ? name : "M" + name.substr(1), expected[name] = weights, std::to_string(random() % 2));
    }
    std::set<fs::path> used;
    for (const OllamaModel& model : ollama_models()) {
      for (const OllamaLayer& layer : model.manifest.layers) used.insert(blob_path(model.root, layer.hash));
    }
    ASSERT_EQ(blobs(), used);
    ASSERT_EQ(names().size(), expected.size());
    for (const auto& [each, content] : expected) ASSERT_EQ(content_of(each), content);
  }
}

TEST_F(Shelves, AManifestThatCannotBeReadKeepsEveryBlob) {
  store("a", "weights");
  const auto before = blobs();
  scratch_.write("ollama/manifests/registry.ollama.ai/library/future/latest", R"({"schemaVersion":9})");
  remove("a");
  EXPECT_THAT(names(), ElementsAre());
  EXPECT_EQ(blobs(), before);
}

TEST_F(Shelves, ALaterOllamasListOfManifestsIsFollowed) {
  store("a", "new weights");
  const std::string text = ollama_models()[0].manifest.text, hash = sha256_of(text);
  scratch_.write("ollama/blobs/sha256-" + hash, text);
  store("b", "old weights");
  scratch_.write("ollama/manifests-v2/ollama.com/library/b/latest",
                 R"({"manifests":[{"runner":"mlx","digest":"sha256:)" + sha256_of("") +
                     R"("},{"runner":"llamacpp","digest":"sha256:)" + hash + R"("}]})");
  remove("a");
  EXPECT_EQ(content_of("b"), "new weights");
  remove("b");
  EXPECT_THAT(blobs(), ElementsAre());
}

TEST_F(Shelves, NothingUnverifiedOrIncompleteGetsAName) {
  EXPECT_THAT([] { receive_blob(sha256_of("a"), [](const auto& take) { take("b"); }); }, FailsWith("digest mismatch"));
  EXPECT_THAT(blobs(), ElementsAre());
  EXPECT_FALSE(save_model({.model = "a"}, {.layers = {{"model", sha256_of("a"), 1}}}));
  EXPECT_THAT(names(), ElementsAre());
}

}  // namespace
}  // namespace hearth
