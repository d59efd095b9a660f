#include "device/cpu/products.h"

#include <bit>
#include <cstring>

namespace hearth::cpu {
namespace {

constexpr int kMostTaskTokens = 256;  // counted once for each panel
constexpr int kPrefetchBytes = 1536;  // anything from 1 to 2 KiB does as well on Zen 3
// A small task is not worth claiming; a large one keeps the other threads waiting at the end.
constexpr size_t kTasksPerThread = 32;
constexpr size_t kLeastTaskWork = size_t{16} << 10;
constexpr size_t kMostTaskWork = size_t{256} << 10;

// In bytes of weights that one token could be multiplied by in the same time.
size_t panel_work(const ProductJob& job) {
  return job.main->matrix->band_bytes() * (job.up != nullptr ? 4 : 2) * ceil_div(job.tokens, 3);
}

// sums[token][row] += panel[row] . input[token]
void multiply_panel(const Kernels& kernels, const Matrix& matrix, Panel panel, const uint8_t* input, size_t slab_stride,
                    int tokens, float* sums) {
  const ProductKernels& product = matrix.product();
  const int columns = matrix.columns();
  const int height = kernels.tile_tokens;
  if (tokens <= height && std::has_single_bit(static_cast<unsigned>(tokens))) {
    product.tile[std::countr_zero(static_cast<unsigned>(tokens))](
        {panel.first_band, panel.second_band, input, slab_stride, columns, sums, panel.first_band + kPrefetchBytes,
         product.slab_bytes / 8});
    return;
  }

  // All tokens pass over a few slabs while those are in the L1 cache, and each tile fetches its share of the next few.
  alignas(64) uint8_t strip[kStripBytes];
  const bool unpacks = product.unpack != nullptr && tokens >= 3 * height;
  const int tiles = tokens / height + std::popcount(static_cast<unsigned>(tokens % height));
  const int record_bytes = product.input.bytes();
  for (int first = 0; first < columns; first += product.strip_columns) {
    const uint8_t* weights = panel.first_band + static_cast<size_t>(first / kSlab) * product.slab_bytes;
    Tile tile{.second_band = panel.second_band,
              .slab_stride = slab_stride,
              .columns = std::min(product.strip_columns, columns - first)};
    tile.ahead = weights + tile.columns * product.slab_bytes / kSlab;
    tile.ahead_step = ceil_div(product.strip_columns * product.slab_bytes / 8, tiles * tile.columns);
    for (int band = 0; unpacks && band < 2; ++band) {
      product.unpack(weights + band * panel.second_band, tile.columns, strip + band * kStripBytes / 2);
    }
    for (int token = 0, count = 0; token < tokens; token += count) {
      count = std::min<int>(height, std::bit_floor(static_cast<unsigned>(tokens - token)));
      const bool from_strip = unpacks && count == height;
      tile.weights = from_strip ? strip : weights;
      tile.input = input + first / kSlab * slab_stride + static_cast<size_t>(token) * record_bytes;
      tile.sums = sums + token * kernels.panel;
      (from_strip ? product.strip_tile : product.tile[std::countr_zero(static_cast<unsigned>(count))])(tile);
      tile.ahead += tile.ahead_step * tile.columns / 32;
    }
  }
}

// A job, cut into tasks of some panels and some tokens.
struct Cut {
  const ProductJob* job;
  int first_task;
  int task_panels;
  int task_tokens;
  int panel_tasks;
};

// Some panels and tokens of a job.
struct Task {
  const ProductJob& job;
  int first_panel, panels;
  size_t first_token;
  int tokens;
};

// sums[panel][token][row]
void apply(const Context& context, const Task& task, const Factor& factor, int thread, int input_tokens, float* sums) {
  const Matrix& matrix = *factor.matrix;
  const size_t record_bytes = matrix.product().input.bytes();
  const uint8_t* input = context.scratch.at(factor.records + task.first_token * record_bytes);
  const size_t slab_stride = input_tokens * record_bytes;
  uint8_t* buffer = context.own(thread, factor.buffer);
  const int panel_sums = task.tokens * context.kernels.panel;
  std::fill_n(sums, task.panels * panel_sums, 0.0F);
  const int64_t first = int64_t{task.job.expert} * matrix.panels() + task.first_panel;
  for (int64_t panel = first; panel < first + task.panels; ++panel, sums += panel_sums) {
    multiply_panel(context.kernels, matrix, matrix.panel(panel, buffer), input, slab_stride, task.tokens, sums);
  }
}

void run_task(const Context& context, const Task& task, int thread, int input_tokens) {
  const ProductJob& job = task.job;
  const int panel = context.kernels.panel;
  const int rows = job.main->matrix->rows();
  alignas(64) float sums[2][kMostTaskTokens * kMostPanel];
  apply(context, task, *job.main, thread, input_tokens, sums[0]);
  if (job.up != nullptr) apply(context, task, *job.up, thread, input_tokens, sums[1]);

  // One token's sums are a plain run of rows, and are finished at once.
  const int step = task.tokens == 1 ? task.panels : 1;
  for (int i = 0; i < task.panels; i += step) {
    const int row = (task.first_panel + i) * panel;
    const auto bias_of = [&](const Factor* factor) {
      return factor != nullptr && factor->bias != nullptr ? factor->bias + static_cast<size_t>(job.expert) * rows + row
                                                          : nullptr;
    };
    const bool partnered = job.partner != nullptr;
    context.kernels.finish_panel({.main = &sums[0][i * task.tokens * panel],
                                  .main_bias = bias_of(job.main),
                                  .up = partnered ? job.partner + task.first_token * job.partner_stride + row
                                                  : &sums[1][i * task.tokens * panel],
                                  .up_stride = partnered ? job.partner_stride : panel,
                                  .up_bias = bias_of(job.up),
                                  .activation = job.activation,
                                  .rows = std::min(step * panel, rows - row),
                                  .tokens = task.tokens,
                                  .out = job.out + task.first_token * job.out_stride + row,
                                  .out_stride = job.out_stride});
  }
}

}  // namespace

ProductInput::ProductInput(Plan& plan, size_t most_tokens, int columns)
    : most_tokens_(most_tokens), columns_(columns), normalised_(plan.thread_scratch.take<float>(columns)) {}

Factor ProductInput::add(Plan& plan, const Affine& affine) {
  const Matrix& matrix = plan.weights.add(affine.weight, plan.kernels);
  const InputFormat& format = matrix.product().input;
  auto found = std::ranges::find(formats_, format, &std::pair<InputFormat, size_t>::first);
  if (found == formats_.end()) {
    found =
        formats_.emplace(found, format, plan.scratch.take(most_tokens_ * ceil_div(columns_, kSlab) * format.bytes()));
  }
  return {&matrix, affine.bias.empty() ? nullptr : affine.bias.data(), found->second,
          plan.thread_scratch.take(matrix.buffer_bytes())};
}

void ProductInput::write(const Context& context, int thread, const Norm& norm, const float* x,
                         std::span<const int> places, int tokens) const {
  if (norm) {
    auto* normalised = context.own<float>(thread, normalised_);
    context.kernels.normalise(norm, x, columns_, normalised);
    x = normalised;
  }
  for (const auto& [format, offset] : formats_) {
    const size_t bytes = format.bytes();
    const auto record = [&, start = context.scratch.at(offset)](size_t slab, int place) {
      return start + (slab * tokens + place) * bytes;
    };
    context.kernels.write_records(format, x, columns_, record(0, places[0]), tokens * bytes);
    for (const int place : places.subspan(1)) {
      for (int slab = 0; slab * kSlab < columns_; ++slab) memcpy(record(slab, place), record(slab, places[0]), bytes);
    }
  }
}

void multiply(const Context& context, std::span<const ProductJob> jobs, int tokens) {
  int panels = 0;
  size_t work = 0;
  for (const ProductJob& job : jobs) {
    panels += job.main->matrix->panels();
    work += job.main->matrix->panels() * panel_work(job);
  }
  const size_t task_work = std::clamp(work / (kTasksPerThread * context.pool.size()), kLeastTaskWork, kMostTaskWork);
  // Tokens are split further only if there are too few panels to keep the threads evenly busy.
  const int wanted_splits = ceil_div(6 * (context.pool.size() - 1), panels);

  std::vector<Cut> cuts;
  cuts.reserve(jobs.size());
  int tasks = 0;
  for (const ProductJob& job : jobs) {
    const Matrix& matrix = *job.main->matrix;
    const int splits = std::max(ceil_div(job.tokens, kMostTaskTokens), std::min(wanted_splits, job.tokens / 32));
    const int task_tokens = round_up(ceil_div(job.tokens, splits), context.kernels.tile_tokens);
    const int task_panels =
        std::min(static_cast<int>(ceil_div(task_work, panel_work(job))), kMostTaskTokens / task_tokens);
    const int panel_tasks = ceil_div(matrix.panels(), task_panels);
    cuts.push_back({&job, tasks, task_panels, task_tokens, panel_tasks});
    tasks += panel_tasks * ceil_div(job.tokens, task_tokens);
  }
  context.pool.run(tasks, [&](int task, int thread) {
    const Cut& cut = *std::prev(std::ranges::upper_bound(cuts, task, {}, &Cut::first_task));
    const ProductJob& job = *cut.job;
    const int panel = (task - cut.first_task) % cut.panel_tasks * cut.task_panels;
    const int token = (task - cut.first_task) / cut.panel_tasks * cut.task_tokens;
    run_task(context,
             {job, panel, std::min(cut.task_panels, job.main->matrix->panels() - panel),
              static_cast<size_t>(job.first_token + token), std::min(cut.task_tokens, job.tokens - token)},
             thread, tokens);
  });
}

}  // namespace hearth::cpu
