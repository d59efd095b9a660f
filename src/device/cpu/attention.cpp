#include <cmath>
#include <limits>

#include "device/cpu/kernels/attention.h"
#include "device/cpu/operation.h"

namespace hearth::cpu {
namespace {

constexpr int kTaskQueries = 32;  // that share a segment while it is in the L2 cache
constexpr int kSplitRows = 4;     // at the longest context; more fit at shorter ones

// A head's floats are too short a run for the processor to fetch them unasked.
void prefetch(const float* head, int size) {
  for (int i = 0; i < size; i += 16) __builtin_prefetch(head + i);
}

// Cosines and sines for each row of a step. Layers that rotate alike share them, so they are computed once a step.
class Turns {
 public:
  Turns(const Rope& rope, Plan& plan) : rope_(rope), pairs_(static_cast<int>(rope.frequencies.size())) {
    const auto found = std::ranges::find_if(plan.ropes, [&](const auto& known) {
      return known.first->frequencies == rope.frequencies && known.first->adjacent == rope.adjacent &&
             known.first->magnitude == rope.magnitude;
    });
    offset_ =
        found != plan.ropes.end()
            ? found->second
            : plan.ropes.emplace_back(&rope, plan.tables.take<float>(plan.capacity.step_tokens * stride())).second;
  }

  void update(const Context& context, std::span<const TokenRow> rows) const {
    // Each row ends with the position that it was made for, plus one.
    const auto label = [&](size_t row) { return reinterpret_cast<int*>(of(context, row) + 4 * pairs_); };
    size_t fresh = 0;
    while (fresh < rows.size() && *label(fresh) == rows[fresh].position + 1) ++fresh;
    if (fresh == rows.size() || pairs_ == 0) return;
    context.for_each_row(rows.size(), 32 * pairs_, [&](int row, int /*thread*/) {
      fill(rows[row].position, of(context, row));
      *label(row) = rows[row].position + 1;
    });
  }

  void rotate(const Context& context, int row, float* head) const {
    context.kernels.attention->rotate(of(context, row), pairs_, rope_.adjacent, head);
  }

 private:
  size_t stride() const { return 4 * pairs_ + 16; }
  float* of(const Context& context, size_t row) const { return context.tables.at<float>(offset_) + row * stride(); }

  void fill(int position, float* cosines) const {
    float* sines = cosines + 2 * pairs_;
    for (int pair = 0; pair < pairs_; ++pair) {
      const float angle = static_cast<float>(position) * rope_.frequencies[pair];
      const int first = rope_.adjacent ? 2 * pair : pair;
      const int second = rope_.adjacent ? first + 1 : first + pairs_;
      cosines[first] = cosines[second] = std::cos(angle) * rope_.magnitude;
      sines[second] = std::sin(angle) * rope_.magnitude;
      sines[first] = -sines[second];
    }
  }

  const Rope& rope_;
  int pairs_;
  size_t offset_ = 0;
};

class AttentionOperation final : public Operation {
 public:
  AttentionOperation(const Attention& op, Plan& plan)
      : op_(op),
        shape_(plan.program.caches[op.cache]),
        size_(shape_.head_size),
        group_(op.heads / shape_.heads),
        task_rows_(std::max(kTaskQueries / group_, 1)),
        stride_(partial_floats(size_)),
        turns_(op.rope, plan) {
    const size_t pages = shape_.window != 0 ? plan.capacity.window_pages : plan.capacity.pages;
    if (!plan.caches.contains(op.cache)) {
      const size_t page_bytes = sizeof(uint16_t) * shape_.heads * 2 * kPageTokens * size_;
      plan.caches[op.cache] = {plan.cache.take(pages * page_bytes), page_bytes};
    }
    cache_ = plan.caches[op.cache].offset;
    const int most_keys = shape_.window != 0 ? std::min(shape_.window, plan.capacity.context) : plan.capacity.context;
    most_split_partials_ = static_cast<size_t>(kSplitRows) * op.heads * (ceil_div(most_keys, kSegmentKeys) + 1);
    split_partials_ = plan.scratch.take<float>(most_split_partials_ * stride_);
    const size_t queries = std::max(task_rows_ * group_, 2);
    queries_ = plan.thread_scratch.take<float>(queries * size_);
    partials_ = plan.thread_scratch.take<float>(queries * stride_);
    totals_ = plan.thread_scratch.take<float>(queries * stride_);
    visible_ = plan.thread_scratch.take<KeyRange>(queries);
  }

  void run(const Context& context) override {
    const auto rows = context.values.rows(op_.q);
    turns_.update(context, rows);
    if (op_.k) append(context, rows);

    std::vector<Block> blocks;
    size_t partials = 0;
    int segments = 0;
    const std::vector<RowRun> runs = runs_of(rows, task_rows_);
    for (int head = 0; head < shape_.heads; ++head) {
      for (const RowRun run : runs) {
        const int first = first_visible(rows[run.first].position) / kSegmentKeys;
        const int count = rows[run.first + run.count - 1].position / kSegmentKeys + 1 - first;
        blocks.push_back({run, head, first, count, segments, partials});
        segments += count;
        partials += static_cast<size_t>(count) * run.count * group_;
      }
    }
    const auto count = static_cast<int>(blocks.size());
    const int threads = context.pool.size();
    if (threads > 1 && count < 4 * threads && segments > count && partials <= most_split_partials_) {
      attend_by_segment(context, blocks, segments);
      return;
    }
    context.pool.run(count, [&](int task, int thread) {
      const Block& block = blocks[task];
      prepare_queries(context, block, thread);
      finish(context, block, thread, [&](int segment) {
        return attend(context, block, segment, thread, context.own<float>(thread, partials_));
      });
    });
  }

 private:
  // The queries of some rows that share a key head.
  struct Block {
    RowRun rows;
    int head;
    int first_segment;
    int segments;
    int first_task;  // when each segment is a task
    size_t first_partial;
  };

  int first_visible(int position) const { return shape_.window != 0 ? std::max(position + 1 - shape_.window, 0) : 0; }

  uint16_t* page_of(const Context& context, const Span& span, int position, int head) const {
    const size_t page = (shape_.window != 0 ? span.window_pages : span.pages)[position / kPageTokens];
    return context.cache.at<uint16_t>(cache_) + (page * shape_.heads + head) * 2 * kPageTokens * size_;
  }

  void append(const Context& context, std::span<const TokenRow> rows) const {
    const Kernels& kernels = context.kernels;
    const auto count = static_cast<int>(rows.size());
    const int pieces = ceil_div(count, kPageTokens);
    context.pool.run(shape_.heads * pieces, [&](int task, int thread) {
      const int head = task / pieces;
      const int first = task % pieces * kPageTokens;
      auto* key = context.own<float>(thread, queries_);
      float* value = key + size_;
      for (int row = first; row < std::min(count, first + kPageTokens); ++row) {
        for (const Value next : {op_.k, op_.v})
          prefetch(context.values.row(next, std::min(row + 2, count - 1)) + head * size_, size_);
        kernels.normalise(op_.k_norm, context.values.row(op_.k, row) + head * size_, size_, key);
        kernels.normalise(op_.v_norm, context.values.row(op_.v, row) + head * size_, size_, value);
        turns_.rotate(context, row, key);
        const int position = rows[row].position;
        kernels.attention->append(key, value, size_, position % kPageTokens,
                                  page_of(context, *rows[row].span, position, head));
      }
    });
  }

  // Few rows over many keys: threads take segments, and the same merges follow.
  void attend_by_segment(const Context& context, const std::vector<Block>& blocks, int tasks) const {
    const auto partials_of = [&](const Block& block, int segment) {
      const size_t index = block.first_partial + static_cast<size_t>(segment) * block.rows.count * group_;
      return context.scratch.at<float>(split_partials_) + index * stride_;
    };
    context.pool.run(tasks, [&](int task, int thread) {
      const Block& block = *std::prev(std::ranges::upper_bound(blocks, task, {}, &Block::first_task));
      prepare_queries(context, block, thread);
      attend(context, block, task - block.first_task, thread, partials_of(block, task - block.first_task));
    });
    context.pool.run(static_cast<int>(blocks.size()), [&](int task, int thread) {
      finish(context, blocks[task], thread, [&](int segment) { return partials_of(blocks[task], segment); });
    });
  }

  // Calls body(query, row, head) for each query of the block.
  template <class Body>
  void for_each_query(const Block& block, const Body& body) const {
    for (int row = 0, query = 0; row < block.rows.count; ++row) {
      for (int i = 0; i < group_; ++i) body(query++, block.rows.first + row, block.head * group_ + i);
    }
  }

  const float* query_of(const Context& context, int row, int head) const {
    return context.values.row(op_.q, row) + head * size_ * (op_.gated ? 2 : 1);
  }

  void prepare_queries(const Context& context, const Block& block, int thread) const {
    for_each_query(block, [&](int /*query*/, int row, int head) { prefetch(query_of(context, row, head), size_); });
    for_each_query(block, [&](int query, int row, int head) {
      float* out = context.own<float>(thread, queries_) + query * size_;
      context.kernels.normalise(op_.q_norm, query_of(context, row, head), size_, out);
      turns_.rotate(context, row, out);
      float scale = op_.scale;
      if (op_.temperature != 0) {
        const int spans = context.values.rows(op_.q)[row].position / op_.temperature_span;
        scale *= 1 + op_.temperature * std::log1p(static_cast<float>(spans));
      }
      context.kernels.scale(out, scale, size_, out);
    });
  }

  const float* attend(const Context& context, const Block& block, int segment, int thread, float* partials) const {
    const auto rows = context.values.rows(op_.q);
    const int start = (block.first_segment + segment) * kSegmentKeys;
    auto* visible = context.own<KeyRange>(thread, visible_);
    for_each_query(block, [&](int query, int row, int /*head*/) {
      visible[query] = {std::clamp(first_visible(rows[row].position) - start, 0, kSegmentKeys),
                        std::clamp(rows[row].position + 1 - start, 0, kSegmentKeys)};
    });
    const int queries = block.rows.count * group_;
    Segment job{{}, size_, queries, context.own<float>(thread, queries_), visible, partials};
    for (int page = visible[0].first / kPageTokens; page * kPageTokens < visible[queries - 1].end; ++page) {
      job.pages[page] = page_of(context, *rows[block.rows.first].span, start + page * kPageTokens, block.head);
    }
    context.kernels.attention->attend(job);
    return partials;
  }

  // Merges the segments from left to right, and writes the output.
  template <class Partials>
  void finish(const Context& context, const Block& block, int thread, const Partials& partials_of) const {
    auto* totals = context.own<float>(thread, totals_);
    for_each_query(block, [&](int query, int /*row*/, int head) {
      float* total = totals + query * stride_;
      std::fill_n(total, size_, 0.0F);
      total[size_] = op_.sinks.empty() ? std::numeric_limits<float>::lowest() : op_.sinks[head];
      total[size_ + 1] = op_.sinks.empty() ? 0 : 1;
    });
    for (int segment = 0; segment < block.segments; ++segment) {
      const float* partials = partials_of(segment);
      for (int query = 0; query < block.rows.count * group_; ++query) {
        context.kernels.attention->merge(partials + query * stride_, size_, totals + query * stride_);
      }
    }
    for_each_query(block, [&](int query, int row, int head) {
      const float* total = totals + query * stride_;
      float* out = context.values.row(op_.out, row) + head * size_;
      context.kernels.scale(total, 1 / total[size_ + 1], size_, out);
      if (op_.gated) context.kernels.gate(out, query_of(context, row, head) + size_, size_, out);
    });
  }

  const Attention& op_;
  KvCache shape_;
  int size_;
  int group_;  // query heads for each key head
  int task_rows_;
  int stride_;  // between partials
  Turns turns_;
  size_t cache_ = 0;
  size_t most_split_partials_ = 0;
  size_t split_partials_ = 0;
  size_t queries_ = 0, partials_ = 0, totals_ = 0, visible_ = 0;  // each thread's own
};

}  // namespace

std::unique_ptr<Operation> prepare(const Attention& op, Plan& plan) {
  return std::make_unique<AttentionOperation>(op, plan);
}

}  // namespace hearth::cpu
