#include "device/cpu/products.h"

#include <cstring>

namespace hearth::cpu {
namespace {

constexpr int kMostTaskTokens = 256;
// Many tokens meet this many panels in turn, a strip at a time, so that their records come from the L2 cache.
constexpr int kSharingPanels = 4;
constexpr int kSumsFloats = kMostTaskTokens * kSharingPanels * kMostPanel;
constexpr int kLeastSharingTokens = 32;
constexpr int kMostStripColumns = 512;  // leaves room in the L1 cache for the records and the next weights
constexpr int kPrefetchBytes = 1536;    // anything from 1 to 2 KiB does as well on Zen 3
constexpr size_t kMostExpectedBytes = size_t{96} << 10;  // of each band; the L2 cache keeps them until they are used
// A small task is not worth claiming; a large one keeps the other threads waiting if its own is slow.
constexpr size_t kLeastTaskWork = size_t{24} << 10;
constexpr size_t kMostTaskWork = size_t{512} << 10;

// In bytes of weights that one token could be multiplied by in the same time.
size_t panel_work(const ProductJob& job) {
  return job.main->matrix->band_bytes() * (job.up != nullptr ? 4 : 2) * ceil_div(job.tokens, 3);
}

// Where a panel's results will go. A token's run of them is too short for the processor to fetch unasked.
struct Destination {
  const float* first = nullptr;  // null: nothing is to be fetched
  size_t stride = 0;
};

void prefetch_results(Destination out, int first_token, int tokens, int rows) {
  for (int t = first_token; t < first_token + tokens; ++t) {
    for (int row = 0; row < rows; row += 16) prefetch_to_write(out.first + t * out.stride + row);
  }
}

// All tokens pass over some columns of a panel while those are in the L1 cache, and each tile fetches its share of as
// many `ahead`.
void multiply_strip(const Kernels& kernels, const ProductKernels& product, Tile tile, int tokens, Destination out) {
  alignas(64) uint8_t strip[kStripBytes];
  tile.strip = strip;
  const bool unpacks = product.unpacking_tile != nullptr && tokens > kernels.tile_tokens;
  const TileKernels& tiles = unpacks ? product.strip_tiles : product.tiles;
  const size_t record_bytes = product.input.bytes();
  for (int count = std::min(tokens, kMostTileTokens), done = 0; done < tokens; --count) {
    if (tiles[count] == nullptr) continue;
    tile.ahead_step = ceil_div(product.slab_bytes / 8 * count, tokens);
    for (; done + count <= tokens; done += count) {
      if (out.first != nullptr) prefetch_results(out, done, count, kernels.panel);
      (unpacks && done == 0 ? product.unpacking_tile : tiles[count])(tile);
      tile.ahead += tile.ahead_step * tile.columns / 32;
      tile.input += count * record_bytes;
      tile.sums += count * kernels.panel;
    }
  }
}

// The same for indices, which fetch their successors as they are looked up.
void multiply_indexed_strip(const Kernels& kernels, const ProductKernels& product, Tile tile, int tokens,
                            Destination out) {
  alignas(64) uint8_t bands[2][kStripBytes / 2];
  for (const int band : {0, 1}) product.look_up(tile.weights + band * tile.second_band, tile.columns, bands[band]);
  tile.ahead = tile.weights = bands[0];
  tile.second_band = sizeof bands[0];
  multiply_strip(kernels, product, tile, tokens, out);
}

// Some panels and tokens of a job.
struct Task {
  const ProductJob& job;
  int first_panel, panels;
  size_t first_token;
  int tokens;
  float* out;  // for its first token and row
};

// One tile takes all tokens, so resident panels are read straight through.
void stream_panels(const Matrix& matrix, int64_t first_panel, const Task& task, Tile tile, int panel_rows) {
  const auto multiply_tile = matrix.product().tiles[task.tokens];
  const size_t band_bytes = matrix.band_bytes();
  const Panel panel = matrix.panel(first_panel, nullptr);
  tile.weights = panel.first_band;
  tile.second_band = panel.second_band;
  tile.columns = matrix.columns();
  tile.ahead_step = matrix.product().slab_bytes / 8;
  for (int i = 0; i < task.panels; ++i, tile.weights += band_bytes, tile.sums += task.tokens * panel_rows) {
    tile.ahead = tile.weights + kPrefetchBytes;
    prefetch_results({task.out + i * panel_rows, task.job.out_stride}, 0, task.tokens, panel_rows);
    multiply_tile(tile);
  }
}

// sums[panel][token][row]
void apply(const Context& context, const Task& task, const Factor& factor, int thread, int input_tokens, float* sums) {
  const Matrix& matrix = *factor.matrix;
  const ProductKernels& product = matrix.product();
  const size_t record_bytes = product.input.bytes();
  const uint8_t* input = context.scratch.at(factor.records + task.first_token * record_bytes);
  const int panel_sums = task.tokens * context.kernels.panel;
  const int64_t first_panel = int64_t{task.job.expert} * matrix.panels() + task.first_panel;
  std::fill_n(sums, task.panels * panel_sums, 0.0F);
  Tile tile{.table = &product.table, .input = input, .slab_stride = input_tokens * record_bytes, .sums = sums};
  if (matrix.resident() && !matrix.indexed() && task.tokens <= kMostTileTokens &&
      product.tiles[task.tokens] != nullptr) {
    return stream_panels(matrix, first_panel, task, tile, context.kernels.panel);
  }

  const int columns = matrix.columns();
  const int widest = std::min(product.strip_columns, kMostStripColumns);
  const int width = round_up(ceil_div(columns, ceil_div(columns, widest)), kSlab);
  const int sharing = matrix.resident() && task.tokens >= kLeastSharingTokens ? kSharingPanels : 1;
  const size_t band_bytes = matrix.band_bytes();
  for (int done = 0; done < task.panels; done += sharing) {
    const int count = std::min(sharing, task.panels - done);
    const Panel panel = matrix.panel(first_panel + done, context.own(thread, factor.buffer));
    tile.second_band = panel.second_band;
    for (int first = 0; first < columns; first += width) {
      const int end = std::min(first + width, columns);
      const uint8_t* next_strip = panel.first_band + (end < columns ? matrix.bytes_of(end) : count * band_bytes);
      tile.input = input + first / kSlab * tile.slab_stride;
      tile.columns = end - first;
      for (int i = 0; i < count; ++i) {
        tile.weights = panel.first_band + i * band_bytes + matrix.bytes_of(first);
        tile.ahead = i + 1 < count ? tile.weights + band_bytes : next_strip;
        tile.sums = sums + (done + i) * panel_sums;
        const Destination out{end == columns ? task.out + (done + i) * context.kernels.panel : nullptr,
                              task.job.out_stride};
        (matrix.indexed() ? multiply_indexed_strip : multiply_strip)(context.kernels, product, tile, task.tokens, out);
      }
    }
  }
}

void run_task(const Context& context, const Task& task, int thread, int input_tokens) {
  const ProductJob& job = task.job;
  const size_t panel = context.kernels.panel;
  const size_t rows = job.main->matrix->rows();
  const size_t row = task.first_panel * panel;
  const auto product_with = [&](const Factor& factor, int place) -> PanelSums {
    float* sums = context.own<float>(thread, factor.sums) + place * kSumsFloats;
    apply(context, task, factor, thread, input_tokens, sums);
    return {sums, panel, task.tokens * panel, factor.bias != nullptr ? factor.bias + job.expert * rows + row : nullptr};
  };
  Epilogue epilogue{.main = product_with(*job.main, 0),
                    .activation = job.activation,
                    .rows = static_cast<int>(std::min(task.panels * panel, rows - row)),
                    .tokens = task.tokens,
                    .out = task.out,
                    .out_stride = job.out_stride};
  if (job.up != nullptr) epilogue.up = product_with(*job.up, 1);
  if (job.partner != nullptr) {
    epilogue.up = {job.partner + task.first_token * job.partner_stride + row, job.partner_stride, panel};
  }
  context.kernels.finish_panel(epilogue);
}

int panels_of(std::span<const ProductJob> jobs) {
  int panels = 0;
  for (const ProductJob& job : jobs) panels += job.main->matrix->panels();
  return panels;
}

// Where a thread begins if these jobs have few tokens.
ThreadPool::Expected first_weights(std::span<const ProductJob> jobs, int thread, int threads) {
  const int64_t panels = panels_of(jobs);
  int64_t panel = panels * thread / threads;
  for (const ProductJob& job : jobs) {
    const Matrix& matrix = *job.main->matrix;
    if (panel < matrix.panels() && matrix.resident()) {
      const auto [first, second] = matrix.panel(int64_t{job.expert} * matrix.panels() + panel, nullptr);
      const size_t own_panels = std::min(panels / threads, matrix.panels() - panel);
      return {first, second, std::min(own_panels * matrix.band_bytes(), kMostExpectedBytes)};
    }
    panel -= matrix.panels();
    if (panel < 0) break;
  }
  return {};
}

}  // namespace

ProductInput::ProductInput(Plan& plan, size_t most_tokens, int columns)
    : most_tokens_(most_tokens),
      columns_(columns),
      normalised_(plan.thread_scratch.take<float>(columns)),
      sums_(plan.thread_scratch.take<float>(2 * kSumsFloats)) {}

Factor ProductInput::add(Plan& plan, const Affine& affine) {
  const Matrix& matrix = plan.weights.add(affine.weight, plan.kernels);
  const InputFormat& format = matrix.product().input;
  auto found = std::ranges::find(formats_, format, &std::pair<InputFormat, size_t>::first);
  if (found == formats_.end()) {
    found =
        formats_.emplace(found, format, plan.scratch.take(most_tokens_ * ceil_div(columns_, kSlab) * format.bytes()));
  }
  return {&matrix, affine.bias.empty() ? nullptr : affine.bias.data(), found->second,
          plan.thread_scratch.take(matrix.buffer_bytes()), sums_};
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

void multiply(const Context& context, std::span<const ProductJob> jobs, int tokens, std::span<const ProductJob> next) {
  // The pool's indices are panels: job after job, and again for each part of a job's tokens.
  struct Part {
    const ProductJob* job;
    int first_index, first_token, tokens;
  };
  std::vector<Part> parts;
  parts.reserve(jobs.size());
  // Tokens are split further only if there are too few panels to keep the threads evenly busy.
  const int wanted_splits = ceil_div(6 * (context.pool->size() - 1), panels_of(jobs));
  int count = 0;
  size_t work = 0;
  for (const ProductJob& job : jobs) {
    const int splits = std::max(ceil_div(job.tokens, kMostTaskTokens), std::min(wanted_splits, job.tokens / 32));
    const int step = round_up(ceil_div(job.tokens, splits), context.kernels.tile_tokens);
    for (int token = 0; token < job.tokens; token += step, count += job.main->matrix->panels()) {
      parts.push_back({&job, count, job.first_token + token, std::min(step, job.tokens - token)});
    }
    work += job.main->matrix->panels() * panel_work(job);
  }
  const auto panels_for = [&](size_t task_work) { return static_cast<int>(ceil_div(task_work * count, work)); };
  const ThreadPool::Grain grain{panels_for(kLeastTaskWork), std::max(panels_for(kMostTaskWork), kSharingPanels)};

  context.pool->run_ranges(count, grain, [&](int index, int end, int thread) {
    while (index < end) {
      const Part& part = *std::prev(std::ranges::upper_bound(parts, index, {}, &Part::first_index));
      const int panel = index - part.first_index;
      const int panels =
          std::min({end - index, part.job->main->matrix->panels() - panel, kSumsFloats / kMostPanel / part.tokens});
      const size_t token = part.first_token;
      float* out = part.job->out + token * part.job->out_stride + panel * context.kernels.panel;
      run_task(context, {*part.job, panel, panels, token, part.tokens, out}, thread, tokens);
      index += panels;
    }
    context.pool->expect(thread, first_weights(next, thread, context.pool->size()));
  });
}

}  // namespace hearth::cpu
