#include "engine/prefix_tree.h"

#include <algorithm>
#include <ranges>
#include <utility>

namespace hearth {
namespace {

void remove(const PrefixNode& node) {
  auto& siblings = node.parent->children;
  siblings.erase(std::ranges::find(siblings, &node, &std::unique_ptr<PrefixNode>::get));
}

void move_checkpoints(PrefixNode& from, PrefixNode& to) {
  std::erase_if(to.checkpoints,
                [&](const auto& each) { return !each.second.held() && from.checkpoints.contains(each.first); });
  to.checkpoints.merge(from.checkpoints);
}

}  // namespace

// Without recursion, which a long sequence would take thousands of levels deep.
PrefixNode::~PrefixNode() {
  while (!children.empty()) {
    const std::unique_ptr<PrefixNode> last = std::move(children.back());
    children.pop_back();
    std::ranges::move(last->children, std::back_inserter(children));
    last->children.clear();
  }
}

PrefixTree::PrefixTree(Runner& runner) : shape_(runner.shape()), store_(runner), root_(store_) {}

int PrefixTree::first_visible_page(int position) const {
  return std::max(position - shape_.window + 1, 0) / kPageTokens;
}

Prefix PrefixTree::longest(std::span<const Token> tokens) {
  return best_end(tokens, [](const Prefix& shared) { return shared.length; });
}

Prefix PrefixTree::resumable(std::span<const Token> tokens) {
  return best_end(tokens, [&](const Prefix& shared) {
    int position = shared.length - shared.length % shape_.prompt_alignment;
    if (shape_.recurrent) {
      const int start = static_cast<int>(shared.nodes.size() - 1) * kPageTokens;
      const int limit = std::exchange(position, 0);
      for (const auto& [offset, state] : shared.nodes.back()->checkpoints) {
        if (start + offset <= limit && state.held()) position = start + offset;
      }
    }
    return holds_window(shared, position) ? position : 0;
  });
}

PrefixNode& PrefixTree::attach(PrefixNode* parent, std::unique_ptr<PrefixNode> node) {
  node->parent = parent != nullptr ? parent : &root_;
  auto& siblings = node->parent->children;
  const auto twin = std::ranges::find(siblings, node->tokens, &PrefixNode::tokens);
  if (twin != siblings.end()) {
    (*twin)->page.absorb(node->page);
    (*twin)->window.absorb(node->window);
    move_checkpoints(*node, **twin);
    return **twin;
  }
  std::erase_if(siblings, [&](const std::unique_ptr<PrefixNode>& sibling) {
    const bool is_outgrown = shared_length(sibling->tokens, node->tokens) == std::ssize(sibling->tokens) &&
                             (node->window.held() || !sibling->window.held());
    if (!is_outgrown) return false;
    if (sibling->window.wanted()) node->window.want(true);
    move_checkpoints(*sibling, *node);
    return true;
  });
  node->page.on_loss = [lost = node.get()] { remove(*lost); };
  return *siblings.emplace_back(std::move(node));
}

void PrefixTree::forget(std::span<const Token> tokens) {
  const Prefix prefix = longest(tokens);
  for (const PrefixNode* node : prefix.nodes | std::views::reverse) {
    if (!node->children.empty() || node->page.pinned()) return;
    remove(*node);
  }
}

std::vector<PrefixNode*> PrefixTree::full_pages(std::span<const Token> tokens) {
  std::vector<PrefixNode*> nodes;
  for (const PrefixNode* node = &root_; tokens.size() >= kPageTokens; tokens = tokens.subspan(kPageTokens)) {
    const auto next = std::ranges::find_if(
        node->children, [&](const auto& child) { return shared_length(child->tokens, tokens) == kPageTokens; });
    if (next == node->children.end()) break;
    node = nodes.emplace_back(next->get());
  }
  return nodes;
}

// The last node of the result may be a sibling at any depth, because a checkpoint can lie just before a fork.
Prefix PrefixTree::best_end(std::span<const Token> tokens, const std::function<int(const Prefix&)>& usable_length) {
  Prefix shared{full_pages(tokens)};
  while (true) {
    const int start = static_cast<int>(shared.nodes.size()) * kPageTokens;
    PrefixNode* best = nullptr;
    int best_length = start;
    for (const auto& child : (shared.nodes.empty() ? &root_ : shared.nodes.back())->children) {
      shared.length = start + shared_length(child->tokens, tokens.subspan(start));
      if (shared.length <= best_length) continue;
      shared.nodes.push_back(child.get());
      if (const int length = usable_length(shared); length > best_length) {
        best = child.get();
        best_length = length;
      }
      shared.nodes.pop_back();
    }
    if (best != nullptr) {
      shared.nodes.push_back(best);
      return {std::move(shared.nodes), best_length};
    }
    if (shared.nodes.empty()) return {};
    shared.nodes.pop_back();
  }
}

bool PrefixTree::holds_window(const Prefix& prefix, int position) const {
  if (shape_.window == 0) return true;
  return std::all_of(prefix.nodes.begin() + first_visible_page(position), prefix.nodes.begin() + pages_for(position),
                     [](const PrefixNode* node) { return node->window.held(); });
}

}  // namespace hearth
