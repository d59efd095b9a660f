#include <cmath>
#include <limits>
#include <utility>

#include "device/cpu/cache_coder.h"
#include "device/cpu/turns.h"

namespace hearth::cpu {
namespace {

constexpr int kTaskFloats = 96 * 128;  // of the queries in a task, whose sums then stay in the L2 cache
constexpr int kMostTaskQueries = 96;
constexpr int kSplitRows = 64;       // the most rows whose segments are shared among threads
constexpr int kSplitPartials = 256;  // for each query head, that wait to be merged

// A head's floats are too short a run for the processor to fetch them unasked.
void prefetch(const float* head, int size) {
  for (int i = 0; i < size; i += 16) __builtin_prefetch(head + i);
}

// Consecutive rows of one span.
struct RowRun {
  int first = 0;
  int count = 0;
};

std::vector<RowRun> cut(const std::vector<RowRun>& runs, int most) {
  std::vector<RowRun> pieces;
  for (const auto [first, count] : runs) {
    for (int done = 0; done < count; done += most) pieces.push_back({first + done, std::min(most, count - done)});
  }
  return pieces;
}

class AttentionOperation final : public Operation {
 public:
  AttentionOperation(const Attention& op, Plan& plan)
      : op_(op),
        cache_(plan.program.caches[op.cache]),
        head_bytes_(lay_out(cache_).bytes()),
        size_(cache_.head_size),
        group_(op.heads / cache_.heads),
        task_rows_(std::max(std::min(kTaskFloats / size_, kMostTaskQueries) / std::max(group_, 1), 1)),
        stride_(partial_floats(size_)),
        outputs_only_(plan.read_at_outputs.contains(op.out.id)),
        turns_(op.rope, plan) {
    const size_t pages = cache_.window != 0 ? plan.capacity.window_pages : plan.capacity.pages;
    if (!plan.caches.contains(op.cache)) {
      const size_t page_bytes = cache_.heads * head_bytes_;
      plan.caches[op.cache] = {plan.cache.take(pages * page_bytes), page_bytes};
    }
    pages_ = plan.caches[op.cache].offset;
    const size_t partial_of_each_head = static_cast<size_t>(op.heads) * stride_;
    split_partials_ = plan.scratch.take<float>(kSplitPartials * partial_of_each_head);
    split_totals_ = plan.scratch.take<float>(kSplitRows * partial_of_each_head);
    const size_t queries = std::max(task_rows_ * group_, 2);
    queries_ = plan.thread_scratch.take<float>(queries * kQueryStride);
    shorts_ = plan.thread_scratch.take<int16_t>(queries * kQueryStride);
    steps_ = plan.thread_scratch.take<float>(queries);
    visible_ = plan.thread_scratch.take<KeyRange>(queries);
    scores_ = plan.thread_scratch.take<float>(queries * kQueryStride);
    unpacked_ = plan.thread_scratch.take<int8_t>(static_cast<size_t>(kPageTokens) * size_);
    partials_ = plan.thread_scratch.take<float>(queries * stride_);
    totals_ = plan.thread_scratch.take<float>(queries * stride_);
  }

  void run(const Context& context) override {
    if (!coder_) coder_ = std::make_unique<CacheCoder>(cache_, context.kernels);
    const auto rows = context.values.rows(op_.q ? op_.q : op_.k);
    turns_.update(context, rows, op_.ahead);
    if (!op_.q) return append_all(context);

    const std::vector<RowRun> spans = attending(rows);
    int wanted = 0;
    for (const RowRun span : spans) wanted += span.count;
    const int threads = context.pool->size();
    const bool may_split = threads > 1 && wanted <= kSplitRows;
    const int rows_for_all_threads = ceil_div(wanted * cache_.heads, 4 * threads);
    const std::vector<RowRun> runs = cut(spans, may_split ? task_rows_ : std::min(task_rows_, rows_for_all_threads));
    std::vector<Block> blocks;
    int segments = 0, queries = 0;
    for (int head = 0; head < cache_.heads; ++head) {
      for (const RowRun run : runs) {
        const int first = first_visible(rows[run.first].position) / kSegmentKeys;
        blocks.push_back({run, head, first, rows[run.first + run.count - 1].position / kSegmentKeys + 1, queries});
        segments += blocks.back().end_segment - first;
        queries += queries_in(blocks.back());
      }
    }
    const auto count = static_cast<int>(blocks.size());
    // Sharing costs a second round of tasks, which is worth it for idle threads or for an even end of long work.
    const bool shares = may_split && segments > (count < 4 * threads ? count : 8 * count);
    // A block that has all the rows of its span reads nothing that another one writes. Nor does its last segment, if
    // they all lie there.
    const auto in_last_segment = [&](const Block& block) {
      return rows[block.rows.first].position / kSegmentKeys + 1 == block.end_segment;
    };
    const bool blocks_append = op_.k && wanted == std::ssize(rows) && runs.size() == spans.size() &&
                               (!shares || std::ranges::all_of(blocks, in_last_segment));
    if (op_.k && !blocks_append) append_all(context);
    if (shares) return share_segments(context, blocks, blocks_append);
    context.pool->run(count, [&](int task, int thread) {
      if (blocks_append) append(context, blocks[task].rows, blocks[task].head, thread);
      attend_alone(context, blocks[task], thread);
    });
  }

 private:
  // The queries of some rows that share a key head.
  struct Block {
    RowRun rows;
    int head;
    int first_segment, end_segment;
    int first_query;  // counted through the blocks
  };

  // Some of a block's segments, each of which is a task.
  struct Piece {
    const Block* block;
    int first_segment, end_segment;
    int first_task;
    int first_partial;
  };

  // Of each span, the rows whose result is read.
  std::vector<RowRun> attending(std::span<const TokenRow> rows) const {
    std::vector<RowRun> runs;
    for (int first = 0, end = 0; first < std::ssize(rows); first = end) {
      while (end < std::ssize(rows) && rows[end].span == rows[first].span) ++end;
      const int count = outputs_only_ ? rows[first].span->outputs : end - first;
      if (count > 0) runs.push_back({end - count, count});
    }
    return runs;
  }

  int first_visible(int position) const {
    return cache_.window != 0 ? std::max(position + op_.ahead + 1 - cache_.window, 0) : 0;
  }
  int queries_in(const Block& block) const { return block.rows.count * group_; }
  int row_of(const Block& block, int query) const { return block.rows.first + query / group_; }
  int head_of(const Block& block, int query) const { return block.head * group_ + query % group_; }

  uint8_t* page_of(const Context& context, const Span& span, int position, int head) const {
    const size_t page = (cache_.window != 0 ? span.window_pages : span.pages)[position / kPageTokens];
    return context.cache.at(pages_) + (page * cache_.heads + head) * head_bytes_;
  }

  // A task has a page to itself, because positions share bytes.
  void append_all(const Context& context) const {
    const auto rows = context.values.rows(op_.k);
    std::vector<RowRun> runs;
    for (int row = 0; row < std::ssize(rows); ++row) {
      if (row == 0 || rows[row].span != rows[row - 1].span || rows[row].position % kPageTokens == 0)
        runs.push_back({row});
      ++runs.back().count;
    }
    const auto count = static_cast<int>(runs.size());
    context.pool->run(cache_.heads * count,
                      [&](int task, int thread) { append(context, runs[task % count], task / count, thread); });
  }

  void append(const Context& context, RowRun run, int head, int thread) const {
    auto* key = context.own<float>(thread, queries_);
    float* value = key + size_;
    const float* centre = of_head(cache_.centre, head, size_);
    for (int row = run.first, end = row + run.count; row < end; ++row) {
      const TokenRow& token = context.values.rows(op_.k)[row];
      uint8_t* page = page_of(context, *token.span, token.position, head);
      if (centre != nullptr && token.position % kPageTokens == 0) {
        std::copy_n(centre, size_, key);
        std::copy_n(centre, size_, value);
        turns_.rotate_to(context, centre_position(token.position), key);
        coder_->store_centre(head, key, page);
      }
      for (const Value next : {op_.k, op_.v})
        prefetch(context.values.row(next, std::min(row + 2, end - 1)) + head * size_, size_);
      context.kernels.normalise(op_.k_norm, context.values.row(op_.k, row) + head * size_, size_, key);
      context.kernels.normalise(op_.v_norm, context.values.row(op_.v, row) + head * size_, size_, value);
      turns_.rotate(context, row, key);
      coder_->store(head, token.position, key, page);
    }
  }

  void attend_alone(const Context& context, const Block& block, int thread) const {
    auto* totals = context.own<float>(thread, totals_);
    auto* partials = context.own<float>(thread, partials_);
    const int queries = queries_in(block);
    prepare_queries(context, block, thread);
    for (int query = 0; query < queries; ++query) start_total(head_of(block, query), totals + query * stride_);
    for (int segment = block.first_segment; segment < block.end_segment; ++segment) {
      attend(context, block, segment, thread, partials);
      for (int query = 0; query < queries; ++query) {
        context.kernels.attention->merge(partials + query * stride_, size_, totals + query * stride_);
      }
    }
    for (int query = 0; query < queries; ++query) {
      const float* soon = output_of(context, block, std::min(query + 4, queries - 1));
      for (int i = 0; i < size_; i += 16) prefetch_to_write(soon + i);
      write_output(context, block, query, totals + query * stride_);
    }
  }

  // Few rows over many keys: threads take segments, as many at a time as there is room for, and the same merges follow.
  void share_segments(const Context& context, const std::vector<Block>& blocks, bool appends) const {
    std::vector<Piece> pieces;
    int tasks = 0, partials = 0;
    for (const Block& block : blocks) {
      for (int segment = block.first_segment; segment < block.end_segment;) {
        const int room = (kSplitPartials * op_.heads - partials) / queries_in(block);
        const int count = std::min(block.end_segment - segment, room);
        if (count == 0) {
          run_pieces(context, std::exchange(pieces, {}), std::exchange(tasks, 0), appends);
          partials = 0;
          continue;
        }
        pieces.push_back({&block, segment, segment + count, tasks, partials});
        segment += count;
        tasks += count;
        partials += count * queries_in(block);
      }
    }
    run_pieces(context, pieces, tasks, appends);
  }

  void run_pieces(const Context& context, const std::vector<Piece>& pieces, int tasks, bool appends) const {
    const auto partials_of = [&](const Piece& piece, int segment) {
      const size_t index = piece.first_partial + (segment - piece.first_segment) * queries_in(*piece.block);
      return context.scratch.at<float>(split_partials_) + index * stride_;
    };
    std::vector<const Block*> prepared(context.pool->size());
    context.pool->run(tasks, [&](int task, int thread) {
      const Piece& piece = *std::prev(std::ranges::upper_bound(pieces, task, {}, &Piece::first_task));
      const int segment = piece.first_segment + task - piece.first_task;
      if (appends && segment + 1 == piece.block->end_segment) {
        append(context, piece.block->rows, piece.block->head, thread);
        prepared[thread] = nullptr;  // that took the queries' room
      }
      if (prepared[thread] != piece.block) prepare_queries(context, *(prepared[thread] = piece.block), thread);
      attend(context, *piece.block, segment, thread, partials_of(piece, segment));
    });
    const int slices = ceil_div(context.pool->size(), static_cast<int>(pieces.size()));
    context.pool->run(slices * static_cast<int>(pieces.size()), [&](int task, int /*thread*/) {
      const Piece& piece = pieces[task / slices];
      const Block& block = *piece.block;
      for (int query = task % slices; query < queries_in(block); query += slices) {
        float* total = context.scratch.at<float>(split_totals_) + (block.first_query + query) * stride_;
        if (piece.first_segment == block.first_segment) start_total(head_of(block, query), total);
        for (int segment = piece.first_segment; segment < piece.end_segment; ++segment) {
          context.kernels.attention->merge(partials_of(piece, segment) + query * stride_, size_, total);
        }
        if (piece.end_segment == block.end_segment) write_output(context, block, query, total);
      }
    });
  }

  const float* given_query(const Context& context, const Block& block, int query) const {
    return context.values.row(op_.q, row_of(block, query)) + head_of(block, query) * size_ * (op_.gated ? 2 : 1);
  }

  Queries own_queries(const Context& context, const Block& block, int thread) const {
    return {queries_in(block), context.own<float>(thread, queries_), context.own<int16_t>(thread, shorts_),
            context.own<float>(thread, steps_)};
  }

  void prepare_queries(const Context& context, const Block& block, int thread) const {
    const Queries queries = own_queries(context, block, thread);
    for (int query = 0; query < queries.count; ++query) {
      prefetch(given_query(context, block, std::min(query + 4, queries.count - 1)), size_);
      const int row = row_of(block, query);
      float* out = queries.floats + query * kQueryStride;
      context.kernels.normalise(op_.q_norm, given_query(context, block, query), size_, out);
      turns_.rotate(context, row, out);
      float scale = op_.scale;
      if (op_.temperature != 0) {
        const int spans = (context.values.rows(op_.q)[row].position + op_.ahead) / op_.temperature_span;
        scale *= 1 + op_.temperature * std::log1p(static_cast<float>(spans));
      }
      context.kernels.scale(out, scale, size_, out);
      coder_->mix_query(block.head, queries, query);
    }
  }

  void attend(const Context& context, const Block& block, int segment, int thread, float* partials) const {
    const auto rows = context.values.rows(op_.q).subspan(block.rows.first, block.rows.count);
    const int start = segment * kSegmentKeys;
    auto* visible = context.own<KeyRange>(thread, visible_);
    for (int row = 0; row < block.rows.count; ++row) {
      const int position = rows[row].position;
      const KeyRange range{std::clamp(first_visible(position) - start, 0, kSegmentKeys),
                           std::clamp(position + 1 - start, 0, kSegmentKeys)};
      std::fill_n(visible + row * group_, group_, range);
    }
    Segment job{.layout = &coder_->layout(),
                .first_centre = segment == 0 ? coder_->first_centre(block.head) : nullptr,
                .queries = own_queries(context, block, thread),
                .visible = visible,
                .partials = partials,
                .scores = context.own<float>(thread, scores_),
                .unpacked = context.own<int8_t>(thread, unpacked_)};
    const int last_page = std::min((rows.back().position - start) / kPageTokens, kSegmentPages);
    for (int page = visible[0].first / kPageTokens; page <= last_page; ++page) {
      job.pages[page] = page_of(context, *rows[0].span, start + page * kPageTokens, block.head);
    }
    context.kernels.attention->attend(job);
  }

  void start_total(int head, float* total) const {
    std::fill_n(total, size_, 0.0F);
    total[size_] = op_.sinks.empty() ? std::numeric_limits<float>::lowest() : op_.sinks[head];
    total[size_ + 1] = op_.sinks.empty() ? 0 : 1;
  }

  float* output_of(const Context& context, const Block& block, int query) const {
    return context.values.row(op_.out, row_of(block, query)) + head_of(block, query) * size_;
  }

  void write_output(const Context& context, const Block& block, int query, const float* total) const {
    float* out = output_of(context, block, query);
    context.kernels.scale(total, 1 / total[size_ + 1], size_, out);
    coder_->unmix_output(out);
    if (op_.gated) context.kernels.gate(out, given_query(context, block, query) + size_, size_, out);
  }

  const Attention& op_;
  const KvCache& cache_;
  size_t head_bytes_;                  // in a page
  std::unique_ptr<CacheCoder> coder_;  // made at the first run, which spares planning its tables
  int size_;
  int group_;  // query heads for each key head
  int task_rows_;
  int stride_;         // between partials
  bool outputs_only_;  // in the last layer, other tokens need only their keys and values
  Turns turns_;
  size_t pages_ = 0;
  size_t split_partials_ = 0, split_totals_ = 0;
  // Each thread's own.
  size_t queries_ = 0, shorts_ = 0, steps_ = 0, visible_ = 0, scores_ = 0, unpacked_ = 0, partials_ = 0, totals_ = 0;
};

}  // namespace

std::unique_ptr<Operation> prepare(const Attention& op, Plan& plan) {
  return std::make_unique<AttentionOperation>(op, plan);
}

}  // namespace hearth::cpu
