#include "cli/plan/verdict.h"
#include <fmt/format.h>
#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

#include "cli/commands.h"
#include "cli/loading.h"
#include "model/ollama_dialect.h"

namespace hearth {
namespace {

// Every try copies the model's small tensors. With malloc's usual ways, page faults take half of the time.
void keep_a_heap_of_huge_pages() {
  constexpr int kBytes = 128 << 20;
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 2 * kBytes);
  mallopt(M_TOP_PAD, kBytes);
  void* const start = sbrk(0);
  ::operator delete(::operator new(1 << 20));  // makes the heap grow
  madvise(start, kBytes, MADV_HUGEPAGE);
}

}  // namespace

bool Verdict::is_whole(const Machine& machine) const {
  const Placement& placement = planned.plan.placement;
  return !machine.hardware().devices[kGpu] ||
         (placement.gpu_layers > planned.model.facts.layers && placement.cpu_moe_layers == 0);
}

Verdict judge(const WantedModel& wanted, const LoadSettings& settings, Machine& machine) try {
  Verdict verdict{.planned = plan_model(wanted, settings, machine.hardware()), .starts = true};
  const Plan& plan = verdict.planned.plan;
  if (const size_t lacking = weights_left_in_file(plan); lacking > 0) {
    verdict.problem = fmt::format(
        "it starts, but {} MiB of weights do not fit in RAM and are read from the file at every step", mib(lacking));
  } else {
    verdict.speed = forecast_speed(plan, machine.hardware(), [&]() -> const CpuRates& { return machine.cpu_rates(); });
  }
  return verdict;
} catch (const Misfit& misfit) {
  return {{wanted.model, *misfit.plan}, misfit.what()};
}

ModelFile with_stand_ins(ModelFile header) {
  for (auto& [name, tensor] : header.tensors) {
    std::vector<float> row(tensor.type == WeightType::F32 ? tensor.columns : 0, 1);
    // The size of Gemma 4's cache depends on this: all but a quarter of a global head's pairs stand still.
    if (name == "rope_freqs.weight" && header.metadata.text("general.architecture", "") == "gemma4") {
      std::fill(row.begin() + std::ssize(row) / 4, row.end(), 1e30F);
    }
    tensor.read_rows = [row, bytes = tensor.row_bytes()](int64_t /*first*/, int64_t count, uint8_t* out) {
      std::fill_n(out, count * bytes, 0);
      for (int64_t i = 0; i < count; ++i)
        std::ranges::copy(std::as_bytes(std::span(row)), reinterpret_cast<std::byte*>(out + i * bytes));
    };
  }
  translate_ollama_dialect(header);
  return header;
}

int plan_command(const Options& options) {
  keep_a_heap_of_huge_pages();
  const ModelSource source = named_model(options);
  Machine machine(options);
  const auto print_with_drafter = [&](const ModelFile& file, const std::string& location) {
    Options located = options;
    located.load = with_located_drafter(file, location, options);
    print_plan(file, located, machine);
  };
  if (!source.from_hub || is_offline(options.hub)) {
    const std::string location = locate_model(source, options);
    print_with_drafter(open_located(location, options), location);
    return 0;
  }
  HfRequest request = options.hub;
  request.repo = source.name;
  const std::vector<HubGguf> files = list_hub_ggufs(request);
  if (source.name.find(':') == std::string::npos && request.file.empty()) {
    print_survey(source.name, files, options, machine);
  } else {
    print_with_drafter(with_stand_ins(files[0].read_header()), "");
  }
  return 0;
}

}  // namespace hearth
