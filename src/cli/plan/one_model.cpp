// The plan of one file.
#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "cli/plan/verdict.h"

namespace hearth {
namespace {

struct Row {
  Side side;
  Footprint model;  // without a drafter
  size_t drafter = 0, program = 0, prompts = 0;

  size_t total() const { return model.total() + drafter + program + prompts; }
};

class Report {
 public:
  Report(const ModelFile& file, const Options& options, Machine& machine)
      : settings_(options.load),
        machine_(machine),
        wanted_(wanted_model(file, settings_)),
        verdict_(judge(wanted_, settings_, machine)) {
    const auto& [model, plan, lines] = verdict_.planned;
    PerSide<Footprint> plain = plan.footprints;
    if (model.first_draft_op || model.companion) {
      LoadSettings without = settings_;
      without.drafter = {};
      const auto weigh = [&](const Model& alone) {
        return Scales(alone, machine.hardware().budgets).weigh(plan.placement, plan.capacity);
      };
      plain = wanted_.drafted ? weigh(wanted_.model) : weigh(wanted_model(file, without).model);
    }
    std::vector<Side> sides = gpus_of(plan.placement);
    sides.push_back(kHost);
    for (const Side side : sides) {
      rows_.push_back({side, plain[side],
                       plan.footprints[side].total() - std::min(plan.footprints[side].total(), plain[side].total())});
    }
    rows_.back().program = program_bytes(model.facts, plan);
    rows_.back().prompts = settings_.cache_ram ? plan.capacity.spill_bytes : 0;
    largest_context_ = find_largest_context();
  }

  void print_text() const {
    const auto& [model, plan, lines] = verdict_.planned;
    fmt::print("{}\n\n", verdict_.fits() ? "It fits." : "It does not fit: " + verdict_.problem);
    std::vector<Cells> table{{"MiB", "Holds", "Weights", "Cache", "Scratch", "Drafter", "Other", "Total", "Free"}};
    for (const Row& row : rows_) {
      const Budget& budget = machine_.hardware().budgets[row.side];
      Cells& cells =
          table.emplace_back(Cells{fmt::format("{} ({})", budget.device->name(), budget.device->description()),
                                   share_of(row.side, plan, model.facts)});
      for (const size_t bytes : {row.model.weights, row.model.cache, row.model.scratch, row.drafter,
                                 row.program + row.prompts, row.total(), budget.bytes}) {
        cells.push_back(std::to_string(mib(bytes)));
      }
    }
    fmt::print("{}\n", markdown_table(table, 2));
    for (const std::string& line : lines) {
      if (line.find(" scratch)") == std::string::npos) fmt::print("{}\n", line);  // the table has those
    }
    fmt::print("the largest context that fits{} is {}\n",
               verdict_.starts && plan.placement.gpu_layers > 0 ? " with these layers" : "", largest_context_);
    if (!verdict_.fits()) return;
    const auto cells = [](const char* name, double empty, double full) {
      return Cells{name, fmt::format("{:.0f}", empty), fmt::format("{:.{}f}", full, full < 10 ? 1 : 0)};
    };
    const auto& [empty, full] = verdict_.speed;
    fmt::print("\n{}\nSpeeds are for one request without drafting, {}.\n",
               markdown_table({{"Tokens a second", "Empty", "Full"},
                               cells("Prompt", empty.prompt, full.prompt),
                               cells("Generation", empty.generation, full.generation)},
                              1),
               machine_.basis(plan));
  }

  void print_json() const {
    const auto& [model, plan, lines] = verdict_.planned;
    const auto speed = [&](double rate) { return verdict_.fits() ? rate : 0; };
    Record json{{"fits", verdict_.fits()},
                {"starts", verdict_.starts},
                {"problem", verdict_.fits() ? Record() : Record(verdict_.problem)},
                {"context", plan.capacity.context},
                {"largest_context", largest_context_},
                {"gpu_layers", plan.placement.gpu_layers},
                {"cpu_moe_layers", plan.placement.cpu_moe_layers},
                {"split_mode", rows_.size() < 3           ? "none"
                               : plan.placement.by_tensor ? "tensor"
                                                          : "layer"},
                {"step_tokens", plan.capacity.step_tokens},
                {"parallel", plan.capacity.running},
                {"host_bytes", 0},
                {"cache_ram_bytes", plan.capacity.spill_bytes},
                {"host", Record()},
                {"devices", Record::array()},
                {"prompt_tokens_per_second", speed(verdict_.speed.empty.prompt)},
                {"decode_tokens_per_second", speed(verdict_.speed.empty.generation)},
                {"prompt_tokens_per_second_when_full", speed(verdict_.speed.full.prompt)},
                {"decode_tokens_per_second_when_full", speed(verdict_.speed.full.generation)},
                {"speed_is_measured", machine_.was_measured(plan)},
                {"speed_basis", machine_.basis(plan)},
                {"notes", lines}};
    size_t host_bytes = 0;
    for (const Row& row : rows_) {
      const Budget& budget = machine_.hardware().budgets[row.side];
      const Record device{{"name", budget.device->name()},
                          {"description", budget.device->description()},
                          {"holds", share_of(row.side, plan, model.facts)},
                          {"weights_bytes", row.model.weights},
                          {"cache_bytes", row.model.cache},
                          {"scratch_bytes", row.model.scratch},
                          {"drafter_bytes", row.drafter},
                          {"other_bytes", row.program + row.prompts},
                          {"total_bytes", row.total()},
                          {"free_bytes", budget.bytes}};
      if (row.side == kHost) json["host"] = device;
      if (budget.device->is_gpu()) json["devices"].push_back(device);
      if (!budget.device->is_gpu()) host_bytes += row.total();
    }
    json["host_bytes"] = host_bytes;
    fmt::print("{}\n", json_text(json, 2));
  }

 private:
  int find_largest_context() const {
    Plan plan = verdict_.planned.plan;
    const int fitting = verdict_.fits() ? plan.capacity.context : 0;
    if (verdict_.fits() && (!settings_.context || fitting >= wanted_.model.facts.trained_context)) return fitting;
    if (wanted_.drafted) plan.placed = nullptr;  // that drafter would give way
    return std::max(fitting, largest_context(wanted_.model, plan, settings_, machine_.hardware().budgets));
  }

  const LoadSettings& settings_;
  Machine& machine_;
  WantedModel wanted_;
  Verdict verdict_;
  std::vector<Row> rows_;  // the host's last
  int largest_context_ = 0;
};

}  // namespace

void print_plan(const ModelFile& file, const Options& options, Machine& machine) {
  const Report report(file, options, machine);
  options.plan.json ? report.print_json() : report.print_text();
}

}  // namespace hearth
