#pragma once

#include <mutex>
#include <optional>

#include "model/devices.h"
#include "model/speed/cpu_rates.h"
#include "options/options.h"

namespace hearth {

// What `hearth plan` plans for: this machine, or this machine with the cards and RAM that the flags describe.
class Machine {
 public:
  explicit Machine(const Options& options);

  const Hardware& hardware() const { return hardware_; }

  // Measured once for each build, processor and number of threads, and kept in the user's cache folder.
  const CpuRates& cpu_rates();

  // What a forecast for those devices rests on.
  bool was_measured(const Plan& plan) const;
  std::string basis(const Plan& plan) const;

 private:
  Hardware hardware_;
  int threads_;
  bool cards_are_guessed_;  // only their memory was given
  std::once_flag once_;
  CpuRates rates_;
};

}  // namespace hearth
