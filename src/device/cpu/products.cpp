#include "device/cpu/products.h"

#include <bit>
#include <cstring>

namespace hearth::cpu {
namespace {

constexpr int kMostTaskTokens = 256;
constexpr int kPrefetchBytes = 2048;
// A task of less than this many bytes times tokens is not worth claiming.
constexpr size_t kTaskWork = size_t{32} << 10;

// sums[token][row] = panel[row] . input[token]
void multiply_panel(const Kernels& kernels, const Matrix& matrix, const uint8_t* panel, const uint8_t* input,
                    size_t slab_stride, int tokens, float* sums) {
  const ProductKernels& product = matrix.product();
  const int columns = matrix.columns();
  const int height = kernels.tile_tokens;
  std::fill_n(sums, tokens * kernels.panel, 0.0F);
  const int tiles = tokens / height + std::popcount(static_cast<unsigned>(tokens % height));
  if (tiles == 1) {
    product.tile[std::countr_zero(static_cast<unsigned>(tokens))](
        {panel, input, slab_stride, columns, sums, panel + kPrefetchBytes, product.slab_bytes / 8});
    return;
  }

  // All tokens pass over a few slabs while those are in the L1 cache, and each tile fetches its share of the next few.
  alignas(64) uint8_t strip[kStripBytes];
  const bool unpacks = product.unpack != nullptr && tokens >= 3 * height;
  const int record_bytes = product.input.bytes();
  for (int first = 0; first < columns; first += product.strip_columns) {
    const uint8_t* weights = panel + static_cast<size_t>(first / kSlab) * product.slab_bytes;
    Tile tile{.slab_stride = slab_stride, .columns = std::min(product.strip_columns, columns - first)};
    tile.ahead = weights + tile.columns * product.slab_bytes / kSlab;
    tile.ahead_step = ceil_div(product.strip_columns * product.slab_bytes / 8, tiles * tile.columns);
    if (unpacks) product.unpack(weights, tile.columns, strip);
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

void run_task(const Context& context, const Cut& cut, int task, int thread, int input_tokens) {
  const ProductJob& job = *cut.job;
  const Kernels& kernels = context.kernels;
  const int panels = job.main->matrix->panels();
  const int rows = job.main->matrix->rows();
  const int first_panel = task % cut.panel_tasks * cut.task_panels;
  const size_t token = job.first_token + task / cut.panel_tasks * cut.task_tokens;
  const int tokens = std::min(cut.task_tokens, static_cast<int>(job.first_token + job.tokens - token));
  alignas(64) float sums[2][kMostTaskTokens * kMostPanel];

  for (int panel = first_panel; panel < std::min(panels, first_panel + cut.task_panels); ++panel) {
    const int row = panel * kernels.panel;
    const auto apply = [&](const Factor& factor, float* out) {
      const size_t record_bytes = factor.matrix->product().input.bytes();
      multiply_panel(kernels, *factor.matrix,
                     factor.matrix->panel(int64_t{job.expert} * panels + panel, context.own(thread, factor.buffer)),
                     context.scratch.at(factor.records + token * record_bytes), input_tokens * record_bytes, tokens,
                     out);
      return factor.bias != nullptr ? factor.bias + static_cast<size_t>(job.expert) * rows + row : nullptr;
    };
    Epilogue epilogue{.main = sums[0],
                      .main_bias = apply(*job.main, sums[0]),
                      .activation = job.activation,
                      .rows = std::min(kernels.panel, rows - row),
                      .tokens = tokens,
                      .out = job.out + token * job.out_stride + row,
                      .out_stride = job.out_stride};
    if (job.up != nullptr) {
      epilogue.up = sums[1];
      epilogue.up_stride = kernels.panel;
      epilogue.up_bias = apply(*job.up, sums[1]);
    } else if (job.partner != nullptr) {
      epilogue.up = job.partner + token * job.partner_stride + row;
      epilogue.up_stride = job.partner_stride;
    }
    kernels.finish_panel(epilogue);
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
  for (const ProductJob& job : jobs) panels += job.main->matrix->panels();
  // Tokens are split further only if there are too few panels to keep the threads evenly busy.
  const int wanted_splits = ceil_div(6 * (context.pool.size() - 1), panels);

  std::vector<Cut> cuts;
  cuts.reserve(jobs.size());
  int tasks = 0;
  for (const ProductJob& job : jobs) {
    const Matrix& matrix = *job.main->matrix;
    const int splits = std::max(ceil_div(job.tokens, kMostTaskTokens), std::min(wanted_splits, job.tokens / 32));
    const int task_tokens = round_up(ceil_div(job.tokens, splits), context.kernels.tile_tokens);
    const size_t panel_work = matrix.panel_bytes() * (job.up != nullptr ? 2 : 1) * ceil_div(job.tokens, 4);
    const auto task_panels = static_cast<int>(ceil_div(kTaskWork, panel_work));
    const int panel_tasks = ceil_div(matrix.panels(), task_panels);
    cuts.push_back({&job, tasks, task_panels, task_tokens, panel_tasks});
    tasks += panel_tasks * ceil_div(job.tokens, task_tokens);
  }
  context.pool.run(tasks, [&](int task, int thread) {
    const Cut& cut = *std::prev(std::ranges::upper_bound(cuts, task, {}, &Cut::first_task));
    run_task(context, cut, task - cut.first_task, thread, tokens);
  });
}

}  // namespace hearth::cpu
