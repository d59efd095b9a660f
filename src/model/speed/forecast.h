#pragma once

#include <functional>
#include <optional>

#include "model/devices.h"
#include "model/speed/cpu_rates.h"

namespace hearth {

// Tokens a second for one request, without drafting.
struct Speeds {
  double prompt = 0;
  double generation = 0;
};

struct Forecast {
  Speeds empty, full;  // at the start of the context, and at its end
};

// `cpu` is called only if a CPU has a part.
Forecast forecast_speed(const Plan& plan, const Hardware& hardware, const std::function<const CpuRates&()>& cpu);

}  // namespace hearth
