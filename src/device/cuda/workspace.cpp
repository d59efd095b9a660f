#include "device/cuda/workspace.h"

#include <algorithm>
#include <ranges>

#include "base/environment.h"
#include "base/error.h"
#include "device/cuda/planner.h"

namespace hearth::cuda {
namespace {

// The driver hands out memory in pages of this size, and keeps some for each graph.
constexpr size_t kDriverPage = size_t{2} << 20;
constexpr size_t kGraphBytes = size_t{32} << 20;

size_t in_pages(size_t bytes) { return round_up(bytes, kDriverPage); }

bool may_write_halves(const Op& op, Value out) {
  if (const auto* linear = std::get_if<Linear>(&op)) {
    return std::ranges::any_of(linear->products, [&](const Product& product) {
      return product.out.id == out.id && product.activation != Activation::none;
    });
  }
  return std::holds_alternative<Attention>(op) || std::holds_alternative<DeltaRule>(op) ||
         std::holds_alternative<ShortConvolution>(op);
}

}  // namespace

Workspace::Workspace(const Program& program, const Capacity& capacity, GpuInfo gpu, Tuning tuning)
    : program(program), capacity(capacity), gpu(std::move(gpu)), tuning(tuning) {
  if (capacity.guesses >= kNarrowRows) fail("the CUDA kernels take up to {} guesses in a span", kNarrowRows - 1);
  choose_storage();
  for (int stage = 0; stage < std::ssize(program.stages); ++stage) {
    mailbox_floats_ = std::max(mailbox_floats_, mailbox_offset(stage, -1));
    for (const Op& op : program.stages[stage].ops) {
      if (const auto* logits = std::get_if<Logits>(&op)) vocabulary = logits->vocabulary();
    }
  }
  const bool has_two_heads = std::ranges::count(program.values, Head::whole, &ValueShape::head) > 0;
  // Beside a drafter, the model never runs in a step that chooses a head. A small draft model does.
  const bool has_drafter = std::ranges::any_of(program.stages, &Stage::drafts);
  for (int stage = 0; stage < std::ssize(program.stages); ++stage) {
    for (const PassKind kind : {PassKind::generated, PassKind::prompt, PassKind::tail}) {
      if (program.stages[stage].stream_bytes != 0 && kind != PassKind::prompt) continue;
      if (program.stages[stage].drafts && kind != PassKind::generated) continue;
      // The largest pass asks for the most shared memory, so what a card cannot run fails here.
      for (const int rows : {1, kNarrowRows}) {
        lay_out({.stage = stage, .kind = kind, .rows = rows, .spans = rows > 1});
        if (has_two_heads && kind == PassKind::generated && program.stages[stage].drafts == has_drafter)
          lay_out({.stage = stage, .rows = rows, .whole_vocabulary = true});
      }
    }
  }
  host_table(0), host_table(1), picks(), returned_logits(0);
  arena_offset_ = scratch.place("arenas", arena_bytes_ + tail_arena_bytes_) - scratch.at(0);
}

void Workspace::lay_out(const Pass& pass) {
  if (layouts_.contains(key_of(pass))) return;
  const ArenaLayout& layout = layouts_[key_of(pass)] = lay_out_arena(plan_pass(*this, pass).buffers);
  size_t& bytes = pass.kind == PassKind::tail ? tail_arena_bytes_ : arena_bytes_;
  bytes = std::max(bytes, layout.bytes);
}

void Workspace::choose_storage() {
  is_half.resize(program.values.size());
  std::vector<bool> needs_floats(program.values.size());
  for (const Stage& stage : program.stages | std::views::reverse) {
    for (const int id : stage.exports) needs_floats[id] = true;
    for (const Op& op : stage.ops | std::views::reverse) {
      for (const Value out : outputs_of(op)) is_half[out.id] = !needs_floats[out.id] && may_write_halves(op, out);
      const std::vector<Value> inputs = inputs_of(op);
      const auto* linear = std::get_if<Linear>(&op);
      const auto* keep = std::get_if<KeepOutputs>(&op);
      const bool takes_halves =
          (linear != nullptr && !linear->norm) || (keep != nullptr && !needs_floats[keep->out.id]);
      for (size_t i = 0; i < inputs.size(); ++i) {
        if (i > 0 || !takes_halves || inputs[i].offset % 32 != 0) needs_floats[inputs[i].id] = true;
      }
    }
    for (const int id : stage.imports) is_half[id] = !needs_floats[id];  // converted on its way in
  }
  for (const Stage& stage : program.stages) {
    for (const Op& op : stage.ops) {
      if (const auto* keep = std::get_if<KeepOutputs>(&op)) is_half[keep->out.id] = is_half[keep->in.id];
    }
  }
}

// Guesses bring more kinds of pass, and a tensor split cuts each into many graphs.
size_t Workspace::graph_bytes() const {
  return kGraphBytes * (1 + (capacity.guesses > 0 ? 1 : 0) + (outboxes.bytes(program.rank) > 0 ? 2 : 0));
}

Footprint Workspace::footprint() const {
  return {.weights = in_pages(weights.bytes()),
          .cache = in_pages(cache.bytes()) + in_pages(state.bytes() * capacity.sequences),
          .scratch = in_pages(std::max(scratch.bytes(), weights.staging_bytes())) + in_pages(stream.bytes()) +
                     in_pages(log.bytes() * capacity.running) + in_pages(outboxes.bytes(program.rank)) + graph_bytes()};
}

void Workspace::allocate(Gpu& card) {
  weights.upload(card);
  stream.allocate(card);
  if (cache.bytes() > 0) cache.back_with(card.allocate(cache.bytes()));
  if (state.bytes() > 0) state.back_with(card.allocate(state.bytes() * capacity.sequences));
  if (log.bytes() > 0) log.back_with(card.allocate(log.bytes() * capacity.running));
  scratch.back_with(card.allocate(scratch.bytes()));
  host.back_with(card.allocate_host(host.bytes()));
  outboxes.allocate(card, gpu.index, program.rank, program.collective, first_variable({"HEARTH_PEER_ACCESS"}) != "0");
}

int Workspace::most_rows(const Pass& pass) const {
  return pass.kind == PassKind::prompt ? capacity.step_tokens : pass.rows > 1 ? kNarrowRows : 1;
}

uint8_t* Workspace::buffer(const Pass& pass, int index) const {
  const auto layout = layouts_.find(key_of(pass));
  if (layout == layouts_.end() || layout->second.offsets.empty()) return scratch.at(0);
  return scratch.at(arena_offset_ + (pass.kind == PassKind::tail ? arena_bytes_ : 0) + layout->second.offsets[index]);
}

size_t Workspace::table_words() const {
  constexpr size_t kFetchedAtOnce = 16 * 1024;
  const size_t rows = std::max(capacity.step_tokens, kNarrowRows);
  const size_t pages = ceil_div(capacity.context, kPageTokens);
  const size_t for_span = 2 * pages + sizeof(SamplingInfo) / 4 + capacity.context + size_t{2} * vocabulary;
  return kFetchedAtOnce + rows * sizeof(RowInfo) / 4 + std::min(capacity.sequences, kNarrowRows) * for_span;
}

size_t Workspace::mailbox_offset(int stage, int value) const {
  size_t offset = 0;
  for (const auto* list : {&program.stages[stage].imports, &program.stages[stage].exports}) {
    for (const int id : *list) {
      if (id == value) return offset;
      offset += static_cast<size_t>(std::max(capacity.step_tokens, kNarrowRows)) * program.values[id].width;
    }
  }
  return offset;
}

float* Workspace::mailbox(int stage, int value) {
  return host.place<float>("mailbox", mailbox_floats_) + mailbox_offset(stage, value);
}

}  // namespace hearth::cuda
