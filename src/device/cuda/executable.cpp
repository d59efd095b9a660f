#include "device/cuda/executable.h"

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "device/cuda/mixer_planner.h"

namespace hearth::cuda {
namespace {

// A generous guess at what the driver keeps on the card for each kernel of a graph.
constexpr size_t kBytesInGraph = size_t{8} << 10;

// The launches between two meetings.
std::span<const Launch> run_of(const PassPlan& plan, size_t run) {
  const size_t first = run == 0 ? 0 : plan.meetings[run - 1].launches_before;
  const size_t end = run == plan.meetings.size() ? plan.launches.size() : plan.meetings[run].launches_before;
  return std::span(plan.launches).subspan(first, end - first);
}

}  // namespace

CudaExecutable::CudaExecutable(Program program, const Capacity& capacity, const GpuInfo& info, const Tuning& tuning)
    : program_(std::move(program)),
      gpu_(open_gpu(info, tuning.overlap)),
      workspace_(program_, capacity, info, tuning),
      rollback_(program_, capacity.sequences) {
  workspace_.allocate(*gpu_);
}

void CudaExecutable::run(int stage, const Step& step, Exchange& exchange) {
  check_step(step, workspace_.capacity);
  const Stage& ops = program_.stages[stage];
  std::vector<Piece> spans;
  int rows = 0, outputs = 0;
  Queued queued{StepResult(step.spans.size()), {}, results_ % 2 * kNarrowRows * workspace_.capacity.sequences};
  queued.pinned = workspace_.returned_logits(results_ % 2);
  for (const Span& span : step.spans) {
    const int index = static_cast<int>(spans.size());
    spans.push_back({&span, index, 0, static_cast<int>(span.tokens.size()), rows, outputs, replayed_by(span)});
    rows += spans.back().count;
    outputs += span.outputs;
    if (span.sampling) queued.picking.push_back(index);
    if (span.sampling && span.guesses > 0) queued.result[index].picks.resize(span.outputs);
  }
  if (!ops.exports.empty()) exchange.resize(program_.values.size());
  for (const int id : ops.exports) {
    const ValueShape& shape = program_.values[id];
    exchange[id].resize(static_cast<size_t>(shape.rows == Rows::outputs ? outputs : rows) * shape.width);
  }

  if (ops.stream_bytes != 0) {
    for (Piece piece : spans) run_pass({stage, PassKind::prompt, piece.count}, {&piece, 1}, exchange, queued);
    return;
  }

  std::vector<Piece> generated;
  int room = kNarrowRows;
  const auto run_generated = [&] {
    Pass pass{.stage = stage, .rows = kNarrowRows - room, .whole_vocabulary = step.whole_vocabulary};
    pass.guesses = workspace_.state.bytes() > 0 && !ops.drafts &&
                   std::ranges::any_of(
                       generated, [](const Piece& piece) { return piece.span->guesses > 0 || piece.replayed > 0; });
    if (!generated.empty()) run_pass(pass, generated, exchange, queued);
    generated.clear();
    room = kNarrowRows;
  };
  for (Piece piece : spans) {
    const int end = piece.count;
    if (piece.span->role == Role::prompt) {
      run_pass({stage, PassKind::prompt, end}, {&piece, 1}, exchange, queued);
      for (piece.first = end - piece.span->outputs; piece.first < end; piece.first += piece.count) {
        piece.count = std::min(kNarrowRows, end - piece.first);
        run_pass({stage, PassKind::tail, piece.count, 0, piece.first}, {&piece, 1}, exchange, queued);
      }
      continue;
    }
    if (piece.span->guesses >= room) run_generated();  // they need the state that only their first token's pass has
    for (; piece.first < end; piece.first += piece.count) {
      piece.count = std::min(room, end - piece.first);
      generated.push_back(piece);
      room -= piece.count;
      if (room == 0) run_generated();
    }
  }
  run_generated();
  rollback_.stage_has_run(stage, step);

  if (!has_logits(ops)) return;
  queued.done = queued.waiting.empty() ? table_in_use_[(passes_ + 1) % 2] : gpu_->mark();
  queued_.push_back(std::move(queued));
  ++results_;
}

// The kernels of prompts replay nothing.
int CudaExecutable::replayed_by(const Span& span) {
  if (span.role == Role::draft && span.draft_depth > 0) return workspace_.capacity.guesses + 1;  // the drafts' own row
  if (span.role == Role::prompt && span.position > 0) settle(span.sequence);
  return rollback_.owed(span);
}

void CudaExecutable::settle(int sequence) {
  if (rollback_.owed(sequence) == 0) return;
  queue_replay(workspace_, *gpu_, sequence, rollback_.owed(sequence));
  rollback_.commit(sequence, 0);
}

void CudaExecutable::run_pass(Pass pass, std::span<const Piece> pieces, Exchange& exchange, Queued& queued) {
  const Stage& stage = program_.stages[pass.stage];
  pass.table = passes_++ % 2;
  pass.spans = pass.kind != PassKind::prompt && pass.rows > std::ssize(pieces);
  const Planned& work = planned(pass);
  gpu_->wait(table_in_use_[pass.table]);
  write_step_table(workspace_, pieces, queued.first_pick, workspace_.host_table(pass.table));
  if (!stage.imports.empty()) {
    gpu_->wait(table_in_use_[1 - pass.table]);
    transfer(pass, pieces, exchange, true);
  }
  stage.stream_bytes != 0 ? queue_streamed(work.plan) : queue_runs(work);
  table_in_use_[pass.table] = gpu_->mark();
  if (!stage.exports.empty()) {
    gpu_->wait(table_in_use_[pass.table]);
    transfer(pass, pieces, exchange, false);
  }
  if (pass.kind != PassKind::prompt && has_logits(stage)) return_logits(pieces, queued);
}

// Passes of generated tokens come in few shapes, which are all kept, and recorded while there is room. Of the others
// only the latest is, which serves every further piece of a long prompt.
const CudaExecutable::Planned& CudaExecutable::planned(const Pass& pass) {
  if (workspace_.tuning.trace) traced_[pass.kind].latest = pass;
  if (const auto known = plans_.find(pass); known != plans_.end()) return known->second;

  Planned made{plan_pass(workspace_, pass)};
  if (workspace_.tuning.trace) add_traces(pass.kind, made.plan.launches);
  const size_t with_graphs = graph_bytes_ + made.plan.launches.size() * kBytesInGraph;
  if (pass.kind != PassKind::generated) {
    std::erase_if(plans_, [&](const auto& entry) {
      return entry.first.stage == pass.stage && entry.first.kind == pass.kind && entry.first.table == pass.table;
    });
  } else if (pass.rows == 1 || with_graphs <= workspace_.graph_bytes()) {
    for (size_t run = 0; run <= made.plan.meetings.size(); ++run)
      made.graphs.push_back(gpu_->record(run_of(made.plan, run)));
    graph_bytes_ = with_graphs;
  }
  return plans_[pass] = std::move(made);
}

void CudaExecutable::add_traces(PassKind kind, std::vector<Launch>& launches) {
  Memory& traces = traced_[kind].traces;
  if (!traces) traces = gpu_->allocate(launches.size() * 4 * sizeof(Trace));  // later passes may be longer
  for (size_t i = 0; i < launches.size(); ++i) {
    const uint8_t* trace = traces.get() + i * sizeof(Trace);
    std::memcpy(launches[i].arguments.data(), static_cast<const void*>(&trace), sizeof trace);
  }
}

void CudaExecutable::queue_streamed(const PassPlan& plan) {
  auto slice = plan.slices.begin();
  for (const Launch& launch : plan.launches) {
    if (launch.weight_bytes != 0) workspace_.stream.fill(*gpu_, *slice++);
    gpu_->launch(launch);
  }
}

// A rank fills an outbox again only after a later meeting, and every pass starts with the first of the two.
void CudaExecutable::queue_runs(const Planned& pass) {
  const std::vector<Meeting>& meetings = pass.plan.meetings;
  for (size_t run = 0; run <= meetings.size(); ++run) {
    if (pass.graphs.empty()) {
      for (const Launch& launch : run_of(pass.plan, run)) gpu_->launch(launch);
    } else {
      gpu_->replay(pass.graphs[run]);
    }
    if (run < meetings.size()) workspace_.outboxes.meet(static_cast<int>(run % 2), meetings[run].bytes_by_rank);
  }
  if (meetings.size() % 2 == 1) workspace_.outboxes.meet(1, std::vector<size_t>(meetings[0].bytes_by_rank.size()));
}

// A pass has a row for each of its tokens, and the exchange may have rows for the outputs only.
void CudaExecutable::transfer(const Pass& pass, std::span<const Piece> pieces, Exchange& exchange, bool inward) {
  const Stage& stage = program_.stages[pass.stage];
  for (const int id : inward ? stage.imports : stage.exports) {
    if (!pass_has(program_, pass, id)) continue;
    const size_t width = program_.values[id].width;
    const bool all = program_.values[id].rows != Rows::outputs;
    float* mailbox = workspace_.mailbox(pass.stage, id);
    for (const Piece& piece : pieces) {
      for (int i = 0; i < piece.count; ++i, mailbox += width) {
        if (!all && piece.output_of(i) < 0) {
          std::fill_n(mailbox, width, 0.0F);
          continue;
        }
        float* row =
            &exchange[id][(all ? piece.first_row + piece.first + i : piece.first_output + piece.output_of(i)) * width];
        std::copy_n(inward ? row : mailbox, width, inward ? mailbox : row);
      }
    }
  }
}

// The first rows go to pinned memory and are picked up by collect(), so that the host can queue the next step.
void CudaExecutable::return_logits(std::span<const Piece> pieces, Queued& queued) {
  const size_t vocabulary = workspace_.vocabulary;
  const float* logits = workspace_.logits();
  for (const Piece& piece : pieces) {
    const int skipped = std::max(0, -piece.output_of(0));
    if (piece.span->return_logits && skipped < piece.count) {
      std::vector<float>& out = queued.result[piece.index].logits;
      out.resize(piece.span->outputs * vocabulary);
      const std::span to(&out[piece.output_of(skipped) * vocabulary], (piece.count - skipped) * vocabulary);
      const bool can_wait = to.size() <= queued.pinned.size();
      gpu_->copy(can_wait ? queued.pinned.data() : to.data(), logits + skipped * vocabulary, to.size_bytes());
      if (can_wait) {
        queued.waiting.emplace_back(queued.pinned.data(), to);
        queued.pinned = queued.pinned.subspan(to.size());
      } else {
        gpu_->finish();
      }
    }
    logits += piece.count * vocabulary;
  }
}

StepResult CudaExecutable::collect() {
  if (queued_.empty()) fail("no step is waiting to be collected");
  Queued queued = std::move(queued_.front());
  queued_.pop_front();
  gpu_->wait(queued.done);
  for (const auto& [from, to] : queued.waiting) std::copy_n(from, to.size(), to.begin());
  for (const int span : queued.picking) {
    SpanResult& result = queued.result[span];
    const Token* picks = workspace_.picks() + queued.first_pick + span * kNarrowRows;
    std::copy_n(picks, result.picks.size(), result.picks.begin());
    if (result.picks.empty()) result.picked = *picks;
  }
  return std::move(queued.result);
}

std::vector<Executable::Extent> CudaExecutable::extents(Unit unit) const {
  std::vector<Extent> all;
  const Region& state = workspace_.state;
  if (unit == Unit::state && state.bytes() > 0) all.push_back({state.at(0), state.bytes(), state.bytes()});
  for (const auto& [id, bytes] : workspace_.page_bytes) {
    const KvCache& cache = program_.caches[id];
    if (unit_of(cache) == unit) all.push_back({workspace_.cache.find(&cache), bytes, bytes});
  }
  return all;
}

void CudaExecutable::retune(const Tuning& tuning) {
  workspace_.tuning = tuning;
  plans_.clear();
  graph_bytes_ = 0;
}

std::vector<KernelTime> CudaExecutable::times(PassKind kind) {
  const Traced& traced = traced_.at(kind);
  const std::vector<Launch>& launches = plans_.at(traced.latest).plan.launches;
  std::vector<Trace> traces(launches.size());
  gpu_->copy(traces.data(), traced.traces.get(), traces.size() * sizeof(Trace));
  gpu_->finish();
  std::vector<KernelTime> times;
  for (size_t i = 0; i < traces.size(); ++i) times.push_back({launches[i], traces[i]});
  return times;
}

}  // namespace hearth::cuda
