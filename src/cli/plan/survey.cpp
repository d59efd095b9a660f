// Every quantisation of a repository against context and cache type.
#include <fmt/format.h>
#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "cli/plan/verdict.h"
#include "device/cache_code.h"

namespace hearth {
namespace {

constexpr int kUsualContext = 32768;
constexpr int kContexts[] = {8192, kUsualContext, 131072};

struct Cell {
  CacheSettings cache;
  int context = 0;
  bool fits = false;
  bool is_whole = false;
  int gpu_layers = 0;
  Forecast speed;
};

struct Entry {
  const HubGguf* file;
  std::string problem;  // why Hearth cannot run it
  double bits = 0;
  std::vector<Cell> cells;
};

std::string cache_name(const CacheSettings& cache) {
  return cache.keys == cache.values ? std::string(name_of(cache.keys))
                                    : fmt::format("{}/{}", name_of(cache.keys), name_of(cache.values));
}

std::string_view speed_mark(double rate) { return rate < 30 ? "-" : rate < 60 ? "+" : rate < 120 ? "++" : "+++"; }

// A label comes from a file's name.
std::string shell_word(const std::string& text) {
  if (text.find_first_not_of("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+.,:/") ==
      std::string::npos)
    return text;
  std::string quoted = "'";
  for (const char letter : text) quoted += letter == '\'' ? std::string("'\\''") : std::string(1, letter);
  return quoted + "'";
}

class Survey {
 public:
  Survey(const std::string& repo, const std::vector<HubGguf>& files, const Options& options, Machine& machine)
      : repo_(repo), settings_(options.load), machine_(machine), caches_{settings_.cache} {
    if (last_given(options, "-ctk") == nullptr && last_given(options, "-ctv") == nullptr) {
      caches_ = {{}, {CacheType::q8_0, CacheType::q8_0}, {CacheType::turbo4, CacheType::turbo4}};
    }
    // These take only what is left over.
    settings_.most_sequences = 1;
    settings_.guesses = settings_.least_guesses;
    settings_.stream = false;
    for (const HubGguf& file : files) entries_.push_back(examine(file));
    std::ranges::stable_sort(entries_, std::greater(), &Entry::bits);
    if (entries_[0].cells.empty()) fail("{}: {}", entries_[0].file->path, entries_[0].problem);
    recommend();
  }

  void print_text() const {
    for (size_t type = 0; type < caches_.size(); ++type) {
      std::vector<Cells> table{{"Cache " + cache_name(caches_[type]), "GiB", "Bits"}};
      for (const int context : contexts_) table[0].push_back(fmt::format("-c {}", context));
      for (const Entry& entry : entries_) {
        if (entry.cells.empty()) continue;
        Cells& row = table.emplace_back(Cells{entry.file->label,
                                              fmt::format("{:.1f}", static_cast<double>(entry.file->bytes) / 0x1p30),
                                              fmt::format("{:.2f}", entry.bits)});
        for (const Cell& cell : std::span(entry.cells).subspan(type * contexts_.size(), contexts_.size())) {
          const double rate = cell.speed.full.generation;
          row.push_back(cell.fits ? fmt::format("{}{:.0f} {:<3}", cell.is_whole ? "" : "*", rate, speed_mark(rate))
                                  : "no    ");
        }
      }
      fmt::print("{}\n", markdown_table(table, 1));
    }
    fmt::print("Generated tokens a second with the context full: - under 30, + under 60, ++ under 120, +++ more.\n");
    fmt::print("{}no: does not fit.\n", machine_.hardware().devices[kGpu] ? "*: partly on the CPU. " : "");
    if (!basis_.empty()) fmt::print("Speeds are for one request without drafting, {}.\n", basis_);
    for (const Entry& entry : entries_) {
      if (!entry.problem.empty()) fmt::print("{} is left out: {}\n", entry.file->path, entry.problem);
    }
    if (best_ == nullptr) return fmt::print("\nNo file fits with a context of {}.\n", wanted_context_);
    fmt::print("\n{} for a context of {} is {}, at {:.2f} bits a weight:\n\n  {}\n",
               best_cell_->is_whole ? "The most accurate file that fits" : "No file fits the GPUs. The fastest",
               wanted_context_, best_->file->label, best_->bits, command());
  }

  void print_json() const {
    Record json{{"repo", repo_},         {"fits", best_ != nullptr}, {"context", wanted_context_},
                {"speed_basis", basis_}, {"recommended", Record()},  {"files", Record::array()}};
    if (best_ != nullptr)
      json["recommended"] = {{"label", best_->file->label},
                             {"path", best_->file->path},
                             {"bits_per_weight", best_->bits},
                             {"command", command()}};
    for (const Entry& entry : entries_) {
      Record plans = Record::array();
      for (const Cell& cell : entry.cells) {
        plans.push_back({{"cache", cache_name(cell.cache)},
                         {"context", cell.context},
                         {"fits", cell.fits},
                         {"gpu_layers", cell.gpu_layers},
                         {"partly_on_cpu", !cell.is_whole},
                         {"decode_tokens_per_second", cell.speed.empty.generation},
                         {"decode_tokens_per_second_when_full", cell.speed.full.generation}});
      }
      json["files"].push_back({{"label", entry.file->label},
                               {"path", entry.file->path},
                               {"bytes", entry.file->bytes},
                               {"bits_per_weight", entry.bits},
                               {"problem", entry.problem.empty() ? Record() : Record(entry.problem)},
                               {"plans", plans}});
    }
    fmt::print("{}\n", json_text(json, 2));
  }

 private:
  void choose_contexts(int trained) {
    wanted_context_ = !settings_.context        ? std::min(kUsualContext, trained)
                      : *settings_.context == 0 ? trained
                                                : *settings_.context;
    std::set<int> contexts{wanted_context_, trained};
    for (const int context : kContexts) contexts.insert(std::min(context, trained));
    contexts_.assign(contexts.begin(), contexts.end());
  }

  Entry examine(const HubGguf& file) try {
    const ModelFile header = with_stand_ins(file.read_header());
    Entry entry{.file = &file,
                .bits = 8 * static_cast<double>(header.tensor_bytes()) / static_cast<double>(header.parameter_count())};
    LoadSettings settings = settings_;
    for (const CacheSettings& cache : caches_) {
      settings.cache = cache;
      const WantedModel wanted{wanted_model(header, settings).model};
      if (contexts_.empty()) choose_contexts(wanted.model.facts.trained_context);
      for (const int context : contexts_) {
        settings.context = context;
        const Verdict verdict = judge(wanted, settings, machine_);
        const Plan& plan = verdict.planned.plan;
        entry.cells.push_back(
            {cache, context, verdict.fits(), verdict.is_whole(machine_), plan.placement.gpu_layers, verdict.speed});
        if (verdict.fits() && (basis_.empty() || !machine_.was_measured(plan))) basis_ = machine_.basis(plan);
      }
    }
    return entry;
  } catch (const Error& error) {
    return {&file, error.what()};
  }

  // More bits in the weights count for more than a cache of over 8 bits. One of fewer is left to the user.
  void recommend() {
    for (const Entry& entry : entries_) {
      for (const Cell& cell : entry.cells) {
        if (!cell.fits || cell.context != wanted_context_ ||
            (caches_.size() > 1 && cell.cache.keys == CacheType::turbo4))
          continue;
        if (best_ != nullptr && (best_cell_->is_whole ||
                                 (!cell.is_whole && cell.speed.full.generation <= best_cell_->speed.full.generation)))
          continue;
        best_ = &entry;
        best_cell_ = &cell;
      }
    }
  }

  std::string command() const {
    const HubGguf& file = *best_->file;
    const bool is_unique = !file.label.empty() && std::ranges::count(entries_, file.label, [](const Entry& each) {
                                                    return each.file->label;
                                                  }) == 1;
    std::string line = fmt::format(
        "hearth serve -hf {} -c {}",
        is_unique ? shell_word(repo_ + ':' + file.label) : shell_word(repo_) + " -hff " + shell_word(file.path),
        wanted_context_);
    const CacheSettings& cache = best_cell_->cache;
    if (cache.keys != CacheType::f16 || cache.values != CacheType::f16)
      line += fmt::format(" -ctk {} -ctv {}", name_of(cache.keys), name_of(cache.values));
    return line;
  }

  const std::string& repo_;
  LoadSettings settings_;
  Machine& machine_;
  std::vector<CacheSettings> caches_;
  std::vector<int> contexts_;
  int wanted_context_ = 0;
  std::vector<Entry> entries_;  // most bits first
  std::string basis_;
  const Entry* best_ = nullptr;
  const Cell* best_cell_ = nullptr;
};

}  // namespace

void print_survey(const std::string& repo, const std::vector<HubGguf>& files, const Options& options,
                  Machine& machine) {
  const Survey survey(repo, files, options, machine);
  options.plan.json ? survey.print_json() : survey.print_text();
}

}  // namespace hearth
