#include "engine/slot_file.h"

#include <algorithm>
#include <cstring>
#include <ranges>
#include <utility>

#include "base/file.h"
#include "device/noise.h"

// Version 1, little-endian, where a list is a u64 count and its items:
//   "HEARTHSL", u32 version, the model's name as a list of bytes, a list of i32 tokens, a list of i32 checkpoints,
//   u64 fingerprint, i32 number of tokens that have blocks, the blocks, and a u64 hash of those tokens, the checkpoints
//   and the blocks.
// For each page in turn the blocks are: the page; u8 1 and its window page, or 0; the state at each of its checkpoints.
namespace hearth {
namespace {

constexpr std::string_view kMagic = "HEARTHSL";
constexpr uint32_t kVersion = 1;

std::string_view text_of(const auto& items) {
  return {reinterpret_cast<const char*>(std::data(items)), std::size(items) * sizeof *std::data(items)};
}

std::span<const uint8_t> bytes_in(std::string_view text) {
  return {reinterpret_cast<const uint8_t*>(text.data()), text.size()};
}

void add_to_hash(uint64_t& hash, std::string_view bytes) {
  hash = mix_bits(hash + std::hash<std::string_view>()(bytes));
}

uint64_t hash_of(std::span<const Token> tokens, std::span<const int> checkpoints) {
  uint64_t hash = 0;
  add_to_hash(hash, text_of(tokens));
  add_to_hash(hash, text_of(checkpoints));
  return hash;
}

class Writer {
 public:
  Writer(const std::filesystem::path& path, const Runner& runner, uint64_t hash)
      : file_(path), runner_(runner), hash_(hash) {}

  void put(std::string_view bytes) {
    file_.write(bytes);
    size_ += bytes.size();
  }
  void put_number(auto number) { put(text_of(std::span(&number, 1))); }
  void put_list(const auto& items) {
    put_number(uint64_t{std::size(items)});
    put(text_of(items));
  }
  void put_block(const Block& block, Unit unit) {
    buffer_.resize(runner_.bytes_of(unit));
    if (block.held()) block.save(buffer_);
    add_to_hash(hash_, text_of(buffer_));
    put(text_of(buffer_));
  }
  size_t finish() {
    put_number(hash_);
    file_.commit();
    return size_;
  }

 private:
  AtomicFile file_;
  const Runner& runner_;
  std::vector<uint8_t> buffer_;
  size_t size_ = 0;
  uint64_t hash_;
};

class Reader {
 public:
  explicit Reader(const File& file) : name_(file.path().filename().string()), rest_(file.text()) {}

  std::string_view get(size_t count, size_t item_bytes = 1) {
    if (count > rest_.size() / item_bytes) fail("the slot file {} is cut short", name_);
    return std::exchange(rest_, rest_.substr(count * item_bytes)).substr(0, count * item_bytes);
  }
  template <class T>
  T get_number() {
    T number;
    std::memcpy(&number, get(sizeof number).data(), sizeof number);
    return number;
  }
  template <class T>
  std::vector<T> get_list() {
    const std::string_view bytes = get(get_number<uint64_t>(), sizeof(T));
    std::vector<T> items(bytes.size() / sizeof(T));
    std::ranges::copy(bytes, reinterpret_cast<char*>(items.data()));
    return items;
  }

 private:
  std::string name_;
  std::string_view rest_;
};

struct StoredPage {
  std::string_view page, window;
  std::vector<std::pair<int, std::string_view>> states;  // by offset
};

// Nothing if the blocks are damaged.
std::vector<StoredPage> list_pages(Reader& reader, std::span<const Token> tokens, std::span<const int> checkpoints,
                                   const Runner& runner) {
  uint64_t hash = hash_of(tokens, checkpoints);
  const auto get_block = [&](Unit unit) {
    const std::string_view bytes = reader.get(runner.bytes_of(unit));
    add_to_hash(hash, bytes);
    return bytes;
  };
  std::vector<StoredPage> pages(pages_for(static_cast<int>(tokens.size())));
  auto checkpoint = checkpoints.begin();
  int start = 0;
  for (StoredPage& page : pages) {
    page.page = get_block(Unit::page);
    if (reader.get_number<uint8_t>() != 0) page.window = get_block(Unit::window_page);
    for (; checkpoint != checkpoints.end() && *checkpoint <= start + kPageTokens; ++checkpoint) {
      page.states.emplace_back(*checkpoint - start, get_block(Unit::state));
    }
    start += kPageTokens;
  }
  if (reader.get_number<uint64_t>() != hash) pages.clear();
  return pages;
}

void add_pages(std::span<const StoredPage> pages, std::span<const Token> tokens, PrefixTree& tree) {
  BlockStore& store = tree.store();
  const auto fill = [&](Block& block, Unit unit, std::string_view bytes) {
    if (store.available(unit) == 0) return;
    block.pin();
    block.place();
    store.runner().restore(unit, block.id(), bytes_in(bytes));
    block.want(true);
    block.unpin();
  };
  std::vector<PrefixNode*> nodes;
  for (const StoredPage& page : pages) {
    auto node = std::make_unique<PrefixNode>(store);
    const auto own = tokens.subspan(nodes.size() * kPageTokens) | std::views::take(kPageTokens);
    node->tokens.assign(own.begin(), own.end());
    fill(node->page, Unit::page, page.page);
    if (!page.window.empty()) fill(node->window, Unit::window_page, page.window);
    for (const auto& [offset, bytes] : page.states) {
      Block& state = node->checkpoints.try_emplace(offset, store, Unit::state).first->second;
      if (!bytes.empty()) fill(state, Unit::state, bytes);
    }
    nodes.push_back(&tree.attach(nodes.empty() ? nullptr : nodes.back(), std::move(node)));
    nodes.back()->page.pin();
  }
  for (PrefixNode* node : nodes | std::views::reverse) node->page.unpin();
}

}  // namespace

uint64_t cache_fingerprint(PrefixTree& tree) {
  Runner& runner = tree.store().runner();
  const RunnerShape& shape = tree.shape();
  PrefixNode scratch(tree.store());
  Span span{.tokens = std::vector<Token>(std::min({kPageTokens, shape.capacity.context, shape.capacity.step_tokens}))};
  for (size_t i = 0; i < span.tokens.size(); ++i) span.tokens[i] = static_cast<Token>(mix_bits(i) % shape.vocabulary);
  const auto take = [](Block& block) {
    block.pin();
    block.place();
    return block.id();
  };
  span.pages = {take(scratch.page)};
  std::vector<std::pair<Unit, int>> units{{Unit::page, span.pages[0]}, {Unit::state, span.sequence}};
  if (shape.window > 0) units.emplace_back(Unit::window_page, span.window_pages.emplace_back(take(scratch.window)));

  for (const auto& [unit, id] : units) runner.restore(unit, id, std::vector<uint8_t>(runner.bytes_of(unit)));
  runner.submit({{span}});
  runner.collect();
  uint64_t hash = shape.window;
  for (const auto& [unit, id] : units) {
    std::vector<uint8_t> bytes(runner.bytes_of(unit));
    runner.save(unit, id, bytes);
    add_to_hash(hash, text_of(bytes));
  }
  return hash;
}

SlotFile write_slot_file(const std::filesystem::path& path, const SlotOwner& owner, PrefixTree& tree,
                         std::span<const Token> tokens) {
  const Prefix prefix = tree.longest(tokens);
  std::vector<int32_t> checkpoints;
  for (size_t page = 0; page < prefix.nodes.size(); ++page) {
    for (const auto& [offset, state] : prefix.nodes[page]->checkpoints) {
      const int position = static_cast<int>(page) * kPageTokens + offset;
      if (position <= prefix.length && (state.held() || !tree.shape().recurrent)) checkpoints.push_back(position);
    }
  }
  Writer writer(path, tree.store().runner(), hash_of(tokens.first(prefix.length), checkpoints));
  writer.put(kMagic);
  writer.put_number(kVersion);
  writer.put_list(owner.model);
  writer.put_list(tokens);
  writer.put_list(checkpoints);
  writer.put_number(owner.fingerprint);
  writer.put_number(int32_t{prefix.length});
  auto checkpoint = checkpoints.begin();
  int start = 0;
  for (const PrefixNode* node : prefix.nodes) {
    writer.put_block(node->page, Unit::page);
    const bool has_window = node->window.held() && node->window.wanted();
    writer.put_number(static_cast<uint8_t>(has_window));
    if (has_window) writer.put_block(node->window, Unit::window_page);
    for (; checkpoint != checkpoints.end() && *checkpoint <= start + kPageTokens; ++checkpoint) {
      writer.put_block(node->checkpoints.at(*checkpoint - start), Unit::state);
    }
    start += kPageTokens;
  }
  return {static_cast<int>(tokens.size()), writer.finish()};
}

RestoredSlot read_slot_file(const std::filesystem::path& path, const SlotOwner& owner, PrefixTree& tree) {
  const File file(path);
  const std::string name = path.filename().string();
  if (!file.text().starts_with(kMagic)) fail("{} is not a slot file of Hearth's", name);
  Reader reader(file);
  reader.get(kMagic.size());
  if (const auto version = reader.get_number<uint32_t>(); version != kVersion) {
    fail("the slot file {} has version {}, which needs a newer Hearth", name, version);
  }
  if (const auto model = reader.get_list<char>(); text_of(model) != owner.model) {
    fail("the slot file {} belongs to another model: {}", name, text_of(model).substr(0, 200));
  }
  RestoredSlot slot{reader.get_list<Token>(), reader.get_list<int32_t>(), file.size()};
  const RunnerShape& shape = tree.shape();
  if (std::ssize(slot.tokens) > shape.capacity.context) {
    fail("the slot file {} holds {} tokens, and the context only {}", name, slot.tokens.size(), shape.capacity.context);
  }
  const bool suits = reader.get_number<uint64_t>() == owner.fingerprint;
  const auto cached = reader.get_number<int32_t>();
  const auto is_known = [&](Token token) { return token >= 0 && token < shape.vocabulary; };
  const auto is_inside = [&](int position) { return position > 0 && position <= cached; };
  if (cached < 0 || cached > std::ssize(slot.tokens) || !std::ranges::all_of(slot.tokens, is_known) ||
      !std::ranges::all_of(slot.checkpoints, is_inside) || !std::ranges::is_sorted(slot.checkpoints)) {
    fail("the slot file {} is damaged", name);
  }
  if (!suits) return slot;
  const auto tokens = std::span(slot.tokens).first(cached);
  const std::vector<StoredPage> pages = list_pages(reader, tokens, slot.checkpoints, tree.store().runner());
  add_pages(pages, tokens, tree);
  slot.is_cached = !pages.empty();
  return slot;
}

}  // namespace hearth
