#pragma once

#include <cstdint>

#include "base/portable.h"
#include "device/program.h"
#include "device/step.h"

// What the host hands to each kernel. Pointers are the card's. Every set of arguments begins with its Trace.
namespace hearth::cuda {

constexpr int kNarrowRows = 16;  // tokens in one pass of the generation kernels

constexpr int kTracedBlocks = 256;

// Nanoseconds on the card's clock, written only while profiling.
struct Trace {
  uint64_t released;  // the kernel before it has finished
  uint64_t prepared;  // its input is ready
  uint64_t multiplied;
  uint64_t finished;
  struct Block {
    uint64_t multiprocessor, started, finished;
  } blocks[kTracedBlocks];  // the first of the grid
};

// Halves are stored for a product to read, so each run of 32 columns is in the order that it wants: see half_column().
enum class Storage : uint8_t { f32, narrow_f16, wide_f16 };

struct View {
  void* data;  // null: absent
  int stride;  // in elements
  Storage storage;
};

// The step table is an array of 32-bit words: its length, from kFirstRowWord a RowInfo for each token, and then
// whatever those point to by word offset.
constexpr int kFirstRowWord = 8;

struct alignas(16) RowInfo {
  Token token;
  int position;
  int16_t sequence;
  uint8_t replayed;  // entries of the sequence's log that its stored state lacks
  uint8_t guesses;   // the last rows of the span
  int index_in_span;
  int span_rows;
  int pages;
  int window_pages;
  int sampling;  // a SamplingInfo, or 0
};

struct SamplingInfo {
  uint32_t seed_low, seed_high;
  float temperature;
  int top_k;
  float top_p, min_p;
  float repeat_penalty, presence_penalty, frequency_penalty;
  int recent, recent_count;  // tokens
  int biases, bias_count;    // LogitBias
  int position;              // of the new token
  int pick;                  // index into PickArgs::picks
};

struct FetchArgs {
  Trace* trace;
  const int* host_table;
  int* table;
};

// Grid: (runs of 256 columns, rows).
constexpr int kMostSummands = 16;

struct SumArgs {
  Trace* trace;
  View out;
  int width;
  int count;
  View in[kMostSummands];
};

struct CopyArgs {
  Trace* trace;
  View from, to;
  int width;
};

// A matrix in the tiles of tiling.h.
struct MatrixArgs {
  const uint8_t* data;
  const void* grid;  // of a grid format
  WeightType type;
  int columns;
  int tiles;  // in each matrix of the tensor
  int tile_bytes;
  int unit_bytes;
};

// Stored rows to tiles. With `up`, a tile is eight rows of each.
struct RepackArgs {
  Trace* trace;
  const uint8_t* main;
  const uint8_t* up;
  WeightType stored_type;
  int rows;
  int row_bytes;
  MatrixArgs matrix;
  uint8_t* out;
};

struct EmbedArgs {
  Trace* trace;
  const int* table;
  const Token* last_picks;  // [sequences]
  MatrixArgs matrix;
  float scale;
  View out;
};

struct NormArgs {
  const float* weight;  // null: ones
  float epsilon;
  bool on;
  int stash;  // where in shared memory the weight waits, in bytes; 0: it is read in place
};

struct TermArgs {
  View value, gate;
  NormArgs norm;
};

// A Combine, if there is a base, or else first.value; then the norm of the product that reads it.
struct RowArgs {
  TermArgs first, second;
  View base;
  int base_stash;  // as NormArgs::stash; set only if the kernel before this one does not write the base
  NormArgs branch_norm;
  float branch_scale, out_scale;
  View combined;
  NormArgs norm;
  int width;
};

constexpr int kRowThreads = 512;
constexpr int kMaxRowWidth = 16 * kRowThreads;
constexpr int kRowScratchBytes = 256;  // the start of shared memory, for sums over the block

// Grid: (runs of row.width columns, rows).
struct PrepareArgs {
  Trace* trace;
  RowArgs row;
  View out;
};

struct RouteArgs {
  View logits;
  const float* scale;
  int experts, used;
};

constexpr int kMaxExperts = 512;

enum class Routing : uint8_t {
  none,
  spread,  // one input row for a token, an output row for each of its experts
  gather,  // an input row for each expert
};

struct ProductArgs {
  MatrixArgs matrix;
  const float* bias;
  const float* up_bias;
  int outputs;
  bool paired;  // tiles hold main and up rows
  Activation activation;
  Routing routing;
  View partner, out;
};

constexpr int kMaxProducts = 6;  // in one launch

constexpr int kNarrowWarps = kRowThreads / 32;
constexpr int kBlockUnits = 32 * kNarrowWarps;  // a lane keeps the address of one unit
constexpr int kBlockTiles = 32;

struct NarrowProduct {
  ProductArgs product;
  RowArgs input;
  int first_block;
  int pieces, longer_blocks;      // tiles of each block, or when gathering tiles of all ranks; the first have one more
  int input_offset, ring_offset;  // in shared memory, in bytes
  int slots;                      // units in the ring
  int grid_bytes;
  int slot_bytes;
  int early_slots;  // the others hold the input's stash at first
  bool paced;       // the early slots fill a round at a time, to leave memory responsive to the mixer that still runs
  int prefetch_units;  // asked of the L2 cache at the start, after those of the early slots
  int release_units;   // the next kernel may start once so few are left to multiply
};

// A slot of the ring holds whole cache lines, which the copy engine moves faster.
constexpr int kLineBytes = 128;

// What the narrow product keeps at the start of shared memory. A format's grid follows.
constexpr int kRouteOffset = kRowScratchBytes;
constexpr int kSignalsOffset = kRouteOffset + 256;
constexpr int kAddressesOffset = kSignalsOffset + 8 * kBlockUnits;
constexpr int kPartialsOffset = kAddressesOffset + 4 * kBlockUnits;
constexpr int partials_end(int rows) { return kPartialsOffset + (kBlockTiles + kNarrowWarps) * 16 * rows * 4; }
// Turing has no room for the largest grids beside the sums of 16 tokens.
HEARTH_PORTABLE constexpr bool stages_grid(int rows, bool has_ring) { return has_ring || rows < kNarrowRows; }

struct NarrowArgs {
  Trace* trace;
  int count;
  int rows;
  RouteArgs route;
  const uint16_t* zeros;   // [32]
  int ends[kMaxProducts];  // of each product's blocks
  NarrowProduct products[kMaxProducts];
};

constexpr int kWideTokens = 128;
constexpr int kWideTiles = 16;
constexpr int kWideSharedBytes = 4 * kWideTokens * 64 * 2;

// Up to kWideTokens (token, rank) pairs that chose one expert.
struct alignas(16) ExpertBatch {
  int expert, first, count;
};

struct Choice {
  int expert;
  float weight;
};

struct GroupArgs {
  Trace* trace;
  RouteArgs route;
  int rows;
  int max_batches;
  Choice* choices;  // [rows][used]
  int* pairs;       // row * used + rank, by expert
  ExpertBatch* batches;
};

struct MixArgs {
  Trace* trace;
  const Choice* choices;
  int used, width;
  View in, out;
};

struct WideProduct {
  ProductArgs product;
  View input;
  int first_block;
};

// Grid: (batches of tokens, blocks of kWideTiles tiles).
struct WideArgs {
  Trace* trace;
  int count;
  int rows;
  int used;
  const int* pairs;
  const ExpertBatch* batches;
  WideProduct products[kMaxProducts];
};

constexpr int kMaxTaps = 4;

struct ConvolutionArgs {
  const float* weight;
  int taps;
  float* history;        // of sequence 0: [channels][kMaxTaps]
  int64_t state_floats;  // from one sequence to the next
};

// What a span's guesses would add to a state. An entry for each guess.
struct LogArgs {
  float* entries;  // of sequence 0
  int64_t floats;  // from one sequence to the next
  // For the kernels that only replay.
  int sequence, replayed;
};

struct ShortConvolutionArgs {
  Trace* trace;
  const int* table;
  ConvolutionArgs convolution;
  View in, out;
  int channels, rows;
  int run;      // rows for each block
  LogArgs log;  // an entry: [channels] inputs
};

constexpr int kDeltaSize = 128;
constexpr int kDeltaChunk = 16;
// What the scan reads for a chunk of tokens. Key head: k, q and k transposed. Value head: v, two 16 x 16 matrices,
// decays.
constexpr int kKeyRecordBytes = 3 * kDeltaChunk * kDeltaSize * 2;
constexpr int kValueRecordBytes = kDeltaChunk * kDeltaSize * 2 + 2 * 512 + 2 * kDeltaChunk * 4;
constexpr int kDeltaStepSharedBytes = (3 + 2 * 16 + 2) * kDeltaSize * 4;
constexpr int kDeltaChunkSharedBytes = (2 * kDeltaChunk * (kDeltaSize + 4) + 10 * 256) * 4;
constexpr int kDeltaScanSharedBytes = 2 * (kKeyRecordBytes + kValueRecordBytes + kDeltaChunk * (kDeltaSize + 4) * 4);

// An entry of the log, for one value head: the inputs of its convolution, and the update state = decay * state + key x
// change.
struct alignas(16) DeltaEntry {
  float inputs[3 * kDeltaSize];
  float key[kDeltaSize], change[kDeltaSize];
  float decay;
};

struct DeltaArgs {
  Trace* trace;
  const int* table;
  ConvolutionArgs convolution;  // each value head has its own history of its q, k and v channels
  float* state;                 // of sequence 0: [value head][key][value]
  View qkv, z, alpha, beta, out;
  int key_heads, value_heads;
  const float* decay;
  const float* alpha_bias;
  NormArgs norm;
  int rows;
  uint8_t* key_records;    // [chunk][key head]
  uint8_t* value_records;  // [chunk][value head]
  LogArgs log;             // an entry: [value heads] DeltaEntry
};

// Grid: (runs of 256 columns, rows). The drafts' own row follows the entries of the log.
struct CarryArgs {
  Trace* trace;
  const int* table;
  View in, out;
  int width;
  float* state;  // of sequence 0
  int64_t state_floats;
  LogArgs log;
  int draft_entry;  // -1 in the model's stage
};

constexpr int kLogitRun = 256;  // logits of which one best is kept
constexpr int kLogitBlock = 8 * kLogitRun;
constexpr int kPickSharedBytes = 6144;

struct PickArgs {
  Trace* trace;
  const int* table;
  View in;
  float scale, cap;
  int vocabulary;
  float* logits;         // [row][vocabulary]
  float* adjusted;       // [row][vocabulary], after biases and penalties
  uint64_t* bests;       // [row][runs]
  uint64_t* candidates;  // [row][vocabulary]
  Token* last_picks;
  Token* picks;            // in host memory
  const int32_t* columns;  // as Logits::columns
};

// What one lane gives to each primitive, and what it gets back.
struct alignas(16) PrimitiveLane {
  uint32_t a[4], b[2], selector, unused;
  float product[4];
  uint32_t matrices[4], transposed[4], copied[4];
  uint32_t permuted, masked, fused, packed, shuffled, least, padding[2];
};

struct PrimitivesArgs {
  Trace* trace;
  PrimitiveLane* lanes;  // [32]
};

struct ReadArgs {
  Trace* trace;
  const uint8_t* data;
  int64_t bytes;
  uint32_t* sink;
};

}  // namespace hearth::cuda
