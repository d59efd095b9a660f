#pragma once

#include "cli/plan/machine.h"
#include "cli/records.h"
#include "model/planned_model.h"
#include "model/speed/forecast.h"

namespace hearth {

// What would become of one model under one set of flags.
struct Verdict {
  PlannedModel planned;  // if it does not start, the least that was tried
  std::string problem;   // empty if it fits
  bool starts = false;
  Forecast speed;  // if it fits

  bool fits() const { return problem.empty(); }
  // Every layer and expert is on the GPUs, or there are none.
  bool is_whole(const Machine& machine) const;
};

Verdict judge(const WantedModel& wanted, const LoadSettings& settings, Machine& machine);

// The commands' two forms.
void print_plan(const ModelFile& file, const Options& options, Machine& machine);
void print_survey(const std::string& repo, const std::vector<HubGguf>& files, const Options& options, Machine& machine);

// A header with made-up small tensors, which is all that planning reads.
ModelFile with_stand_ins(ModelFile header);

}  // namespace hearth
