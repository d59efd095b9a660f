#include "device/cuda/step_table.h"

#include <algorithm>
#include <cstring>

#include "base/error.h"

namespace hearth::cuda {
namespace {

class TableWriter {
 public:
  TableWriter(int* table, size_t room, int rows)
      : table_(table), room_(room), end_(kFirstRowWord + rows * sizeof(RowInfo) / sizeof(int)) {}

  // Returns the word offset.
  template <class T>
  int append(std::span<const T> items) {
    const size_t offset = end_;
    end_ += items.size_bytes() / sizeof(int);
    if (end_ + 4 > room_) fail("a step's pages, penalty windows and logit biases exceed the room planned for them");
    std::ranges::copy(std::as_bytes(items), reinterpret_cast<std::byte*>(table_ + offset));
    table_[0] = static_cast<int>(end_);
    return static_cast<int>(offset);
  }

  void set_row(int index, const RowInfo& row) { reinterpret_cast<RowInfo*>(table_ + kFirstRowWord)[index] = row; }

 private:
  int* table_;
  size_t room_;
  size_t end_;
};

// The SamplingInfo of each of the span's picks. They share one list of recent tokens and guesses.
std::vector<int> append_samplings(TableWriter& writer, const Span& span, int first_pick) {
  const Sampling& sampling = *span.sampling;
  const bool penalises =
      sampling.repeat_penalty != 1 || sampling.presence_penalty != 0 || sampling.frequency_penalty != 0;
  writer.append(std::span(sampling.recent).first(penalises ? sampling.recent.size() : 0));
  const int first_guess = writer.append(std::span(span.tokens).last(span.guesses));
  SamplingInfo info{.seed_low = static_cast<uint32_t>(sampling.seed),
                    .seed_high = static_cast<uint32_t>(sampling.seed >> 32),
                    .temperature = sampling.temperature,
                    .top_k = sampling.top_k,
                    .top_p = sampling.top_p,
                    .min_p = sampling.min_p,
                    .repeat_penalty = sampling.repeat_penalty,
                    .presence_penalty = sampling.presence_penalty,
                    .frequency_penalty = sampling.frequency_penalty,
                    .biases = writer.append(std::span(sampling.biases)),
                    .bias_count = static_cast<int>(sampling.biases.size())};
  std::vector<int> offsets;
  for (int guesses = 0; guesses <= span.guesses; ++guesses) {
    info.recent_count = penalises ? static_cast<int>(recent_after(span, guesses).size()) : 0;
    info.recent = first_guess + guesses - info.recent_count;
    info.position = picked_position(span, guesses);
    info.pick = first_pick + guesses;
    offsets.push_back(writer.append(std::span<const SamplingInfo>(&info, 1)));
  }
  return offsets;
}

}  // namespace

void write_step_table(const Workspace& workspace, std::span<const Piece> pieces, int first_pick, int* table) {
  int rows = 0;
  for (const Piece& piece : pieces) rows += piece.count;
  TableWriter writer(table, workspace.table_words(), rows);
  int row = 0;
  for (const Piece& piece : pieces) {
    const Span& span = *piece.span;
    const int position = first_position(workspace.program, span) + piece.first;
    const size_t used = ceil_div(position + piece.count, kPageTokens);
    const int pages = writer.append(std::span(span.pages).first(std::min(used, span.pages.size())));
    const int window_pages =
        writer.append(std::span(span.window_pages).first(std::min(used, span.window_pages.size())));
    const bool picks = span.sampling && piece.first + piece.count == std::ssize(span.tokens);
    const std::vector<int> samplings =
        picks ? append_samplings(writer, span, first_pick + piece.index * kNarrowRows) : std::vector<int>();
    const int first_picking = piece.count - static_cast<int>(samplings.size());
    for (int i = 0; i < piece.count; ++i) {
      writer.set_row(
          row++, {span.tokens[piece.first + i], position + i, static_cast<int16_t>(span.sequence),
                  static_cast<uint8_t>(piece.first == 0 ? piece.replayed : 0), static_cast<uint8_t>(span.guesses), i,
                  piece.count, pages, window_pages, i >= first_picking ? samplings[i - first_picking] : 0});
    }
  }
}

}  // namespace hearth::cuda
