#include "model/speed/forecast.h"

#include <algorithm>
#include <cmath>

#include "model/speed/cards.h"
#include "model/work.h"

namespace hearth {
namespace {

// For a token.
struct Seconds {
  double prompt = 0, generated = 0;
};

// Reading and computing overlap, but not perfectly where they take about as long.
double overlapped(double reading, double computing) {
  return std::sqrt(std::hypot(reading * reading, computing * computing));
}

Seconds on_cpu(const Work& work, const CpuRates& rates, int position, int step) {
  Seconds seconds{work.state_cells * rates.prompt_cell,
                  work.operations * rates.operation + overlapped(work.state_cells * sizeof(float) * rates.byte,
                                                                 work.state_cells * rates.generated_cell)};
  for (const Work::Matrix& matrix : work.matrices) {
    const CpuRates::Weights& type = rates.weights[static_cast<size_t>(matrix.type)];
    const double once = overlapped(matrix.bytes * type.growth * rates.byte, matrix.weights * type.generated);
    const double read_in_step = std::min(matrix.all_bytes, matrix.bytes * step) * type.growth * rates.byte;
    seconds.generated += once;
    seconds.prompt += matrix.for_all ? matrix.weights * type.prompt + read_in_step / step : once / step;
  }
  for (const Work::Reading& reading : work.readings) {
    const KvCache& cache = reading.cache;
    double generated = 0;
    for (const CacheType type : {cache.key_type, cache.value_type}) {
      const CpuRates::Keys& keys = rates.keys[static_cast<size_t>(type)];
      generated += cache.head_size * (cache.heads * keys.stored + reading.heads * keys.generated) / 2;
      if (reading.for_all)
        seconds.prompt += keys.prompt * reading.keys_at(position + step / 2) * cache.head_size * reading.heads / 2;
    }
    seconds.generated += reading.keys_at(position) * overlapped(reading.bytes_for_key() * rates.byte, generated);
  }
  return seconds;
}

// Fitted to Hearth's times on an H100.
Seconds on_gpu(const Work& work, const GpuInfo& gpu, int position, int step) {
  constexpr double kBandwidthShare = 0.88, kPeakShare = 0.47, kWeightsInCycle = 21;
  constexpr double kLayerSeconds = 14e-6, kRoutingSeconds = 10e-6;
  const CardPeaks peaks = peaks_of(gpu);
  const double byte = 1 / (kBandwidthShare * gpu.bytes_per_second), product = 1 / (kPeakShare * peaks.multiplications);
  Seconds seconds{
      0, work.mixers * kLayerSeconds + work.expert_layers * kRoutingSeconds + work.state_cells * sizeof(float) * byte};
  for (const Work::Matrix& matrix : work.matrices) {
    seconds.generated += std::max(matrix.bytes * byte, matrix.weights / (kWeightsInCycle * peaks.cycles));
    // An expert's tokens fill its tiles of 128 only in part.
    const double all_weights = matrix.weights * matrix.all_bytes / matrix.bytes;
    if (matrix.for_all) seconds.prompt += std::max(matrix.weights, all_weights * 128 / step) * product;
  }
  for (const Work::Reading& reading : work.readings) {
    seconds.generated += reading.keys_at(position) * reading.bytes_for_key() * byte;
    if (reading.for_all)
      seconds.prompt += 2 * product * reading.keys_at(position + step / 2) * reading.heads * reading.cache.head_size;
  }
  return seconds;
}

class Forecaster {
 public:
  Forecaster(const Plan& plan, const Hardware& hardware, const std::function<const CpuRates&()>& cpu)
      : plan_(plan), hardware_(hardware), cpu_(cpu) {
    const SplitProgram& split = plan.placed->split;
    for (const Program& program : split.programs) work_.emplace_back(program);
    first_gpu_ = split.first_gpu;
    legs_ = static_cast<int>(std::ranges::count(split.legs, false, &Leg::drafts));
  }

  Speeds at(int position, int step) const {
    constexpr double kHandOverSeconds = 30e-6;
    const std::vector<Side> gpus = gpus_of(plan_.placement);
    const bool by_tensor = plan_.placement.by_tensor;
    Seconds slowest, together;
    for (const Side side : gpus) {
      const Seconds own = of(side, position, step, static_cast<double>(gpus.size()));
      slowest = {std::max(slowest.prompt, own.prompt), std::max(slowest.generated, own.generated)};
      together = {together.prompt + own.prompt, together.generated + own.generated};
    }
    // In a layer split the first piece of a prompt and the last have the devices to themselves.
    Seconds total =
        by_tensor ? slowest : Seconds{slowest.prompt + (together.prompt - slowest.prompt) / 4, together.generated};
    const Seconds host = of(kHost, position, step, 1);
    total.prompt += plan_.streamed.empty() ? host.prompt : streaming_host_seconds(position, step);
    total.generated += host.generated + (legs_ - 1) * kHandOverSeconds;
    return {1 / total.prompt, 1 / total.generated};
  }

 private:
  Seconds of(Side side, int position, int step, double sharers) const {
    const Work& work = work_[side];
    if (work.matrices.empty() && work.mixers == 0) return {};
    const std::optional<GpuInfo>& gpu = hardware_.cards[side];
    const Seconds own = gpu ? on_gpu(work, *gpu, position, step) : on_cpu(work, cpu_(), position, step);
    if (!gpu) return {own.prompt * sharers, own.generated * sharers};  // each has a part of the threads
    return {own.prompt + work.gathered_bytes / kCopiedBytesPerSecond,
            own.generated + work.gathers * plan_.link_seconds};
  }

  // The streamed weights cost their copy and the card's time in place of the CPU's.
  double streaming_host_seconds(int position, int step) const {
    Work moved = work_[kHost];
    double all = 0, streamed = 0, copying = 0;
    for (const Work::Matrix& matrix : moved.matrices) all += matrix.for_all ? matrix.weights : 0;
    for (const StreamedRun& run : plan_.streamed) {
      streamed += run.work;
      copying += static_cast<double>(run.bytes) / kCopiedBytesPerSecond / step;
    }
    moved.readings.clear();
    moved.state_cells = 0;
    const double saved =
        on_cpu(moved, cpu_(), 0, step).prompt - on_gpu(moved, *hardware_.cards[first_gpu_], 0, step).prompt;
    return on_cpu(work_[kHost], cpu_(), position, step).prompt - saved * streamed / all + copying;
  }

  const Plan& plan_;
  const Hardware& hardware_;
  const std::function<const CpuRates&()>& cpu_;
  std::vector<Work> work_;  // by side
  Side first_gpu_;
  int legs_;
};

}  // namespace

Forecast forecast_speed(const Plan& plan, const Hardware& hardware, const std::function<const CpuRates&()>& cpu) {
  const Forecaster forecaster(plan, hardware, cpu);
  const int context = plan.capacity.context, step = std::min(plan.capacity.step_tokens, context);
  Forecast forecast{forecaster.at(0, step), forecaster.at(context - step, step)};
  forecast.full.generation = forecaster.at(context - 1, step).generation;
  return forecast;
}

}  // namespace hearth
