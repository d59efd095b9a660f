#include "chat/prompt/history.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <map>
#include <set>
#include <utility>

namespace hearth {
namespace {

using enum Speaker;

constexpr std::string_view kNoResult = "(no result)";
constexpr std::string_view kNoAnswer = "(interrupted)";
constexpr std::string_view kOrphanLead = "The result of an earlier call:\n";  // or Qwen would see no user's turn in it

// Stands on both sides of a preface's number, in front of a call's name. It is never part of UTF-8.
constexpr char kPrefaceMark = '\xFD';

void join(std::string& text, std::string_view more, std::string_view separator = "\n\n") {
  text.append(text.empty() || more.empty() ? "" : separator).append(more);
}

bool ends_with(const std::vector<Turn>& turns, Speaker speaker) {
  return !turns.empty() && turns.back().speaker == speaker;
}

std::string wrapped_result(const Turn& result) { return "<tool_response>\n" + result.content + "\n</tool_response>"; }

// Clients send one turn's thought, text and calls as several messages.
std::vector<Turn> with_whole_answers(std::vector<Turn> turns) {
  std::vector<Turn> whole;
  for (Turn& turn : turns) {
    if (turn.speaker == assistant && ends_with(whole, assistant)) {
      join(whole.back().thought, turn.thought);
      join(whole.back().content, turn.content);
      std::ranges::move(turn.calls, std::back_inserter(whole.back().calls));
      continue;
    }
    whole.push_back(std::move(turn));
  }
  std::erase_if(
      whole, [](const Turn& turn) { return turn.speaker == assistant && turn.content.empty() && turn.calls.empty(); });
  return whole;
}

// For each call its result, which is taken out of `results`: by id, or else by name, or else the first that is left.
std::vector<Turn*> match_results(const std::vector<Turn::Call>& calls, std::vector<Turn*>& results) {
  std::vector<Turn*> matched(calls.size());
  const auto match_by = [&](auto call_key, auto result_key, bool even_empty) {
    std::multimap<std::string_view, Turn**> left;
    for (Turn*& result : results) {
      if (result && (even_empty || !result_key(*result).empty())) left.emplace(result_key(*result), &result);
    }
    for (size_t i = 0; i < calls.size(); ++i) {
      const auto found = left.lower_bound(call_key(calls[i]));
      if (matched[i] || found == left.end() || found->first != call_key(calls[i])) continue;
      matched[i] = std::exchange(*found->second, nullptr);
      left.erase(found);
    }
  };
  const auto nothing = [](const auto&) { return std::string_view(); };
  match_by(std::mem_fn(&Turn::Call::id), std::mem_fn(&Turn::call_id), false);
  match_by(std::mem_fn(&Turn::Call::name), std::mem_fn(&Turn::tool_name), false);
  match_by(nothing, nothing, true);
  return matched;
}

bool is_short_id(std::string_view id) {
  return id.size() == 9 && std::ranges::all_of(id, [](unsigned char byte) { return std::isalnum(byte); });
}

}  // namespace

History::History(std::vector<Turn> turns, const Style& style)
    : dialect_(style.dialect), turns_(with_whole_answers(std::move(turns))) {
  const TemplateTraits& traits = style.traits;
  pair_results(traits.any_ids);
  if (style.inline_thoughts) inline_thoughts(style);
  if (!traits.calls) {
    inline_calls(style);
  } else {
    if (!traits.several_calls) split_calls();
    if (!traits.text_with_calls) move_prefaces();
  }
  place_systems(style);
  if (!traits.any_order || turns_.empty()) alternate();
}

// Afterwards each call is followed by one result, in the order of the calls, since many templates do not label them.
void History::pair_results(bool any_ids) {
  std::vector<Turn> paired;
  for (size_t at = 0; at < turns_.size();) {
    Turn turn = turns_[at].speaker == tool ? Turn{tool} : std::move(turns_[at++]);
    std::vector<Turn*> results;
    for (; at < turns_.size() && turns_[at].speaker == tool; ++at) results.push_back(&turns_[at]);
    const std::vector<Turn*> matched = match_results(turn.calls, results);
    std::vector<Turn> answers;
    std::set<std::string_view> ids;
    for (size_t i = 0; i < matched.size(); ++i) {
      Turn::Call& call = turn.calls[i];
      if (call.id.empty() || ids.contains(call.id) || !(any_ids || is_short_id(call.id))) {
        call.id = fmt::format("c{:08}", paired.size() + i);
      }
      ids.insert(call.id);
      answers.push_back({.speaker = tool,
                         .content = matched[i] ? std::move(matched[i]->content) : std::string(kNoResult),
                         .call_id = call.id,
                         .tool_name = call.name});
    }
    if (turn.speaker != tool) paired.push_back(std::move(turn));
    std::ranges::move(answers, std::back_inserter(paired));
    for (const Turn* orphan : results) {
      if (orphan) paired.push_back({user, std::string(kOrphanLead) + wrapped_result(*orphan)});
    }
  }
  turns_ = std::move(paired);
}

void History::inline_thoughts(const Style& style) {
  const auto& [opening, closing, gap] = dialect_.thought;
  for (auto turn = turns_.rbegin(); turn != turns_.rend() && (style.all_thoughts || turn->speaker != user); ++turn) {
    if (turn->thought.empty()) continue;
    turn->content = fmt::format("{}{}{}{}{}", opening, std::exchange(turn->thought, {}), closing, gap, turn->content);
  }
}

void History::inline_calls(const Style& style) {
  const CallWriter write_call = dialect_.write_call ? dialect_.write_call : kGeneric.write_call;
  std::vector<Turn> inlined;
  bool after_result = false;
  for (Turn& turn : turns_) {
    for (const Turn::Call& call : std::exchange(turn.calls, {})) write_call(turn.content, call.name, call.arguments);
    const bool wrapped = turn.speaker == tool && !style.traits.results;
    if (wrapped && after_result) {
      join(inlined.back().content, wrapped_result(turn), "\n");
    } else {
      inlined.push_back(wrapped ? Turn{user, wrapped_result(turn)} : std::move(turn));
    }
    after_result = wrapped;
  }
  turns_ = std::move(inlined);
}

void History::split_calls() {
  std::vector<Turn> split;
  for (size_t at = 0; at < turns_.size();) {
    Turn turn = std::move(turns_[at++]);
    std::vector<Turn::Call> calls = std::exchange(turn.calls, {});
    if (calls.empty()) split.push_back(std::exchange(turn, {}));
    for (Turn::Call& call : calls) {
      turn.calls = {std::move(call)};
      split.push_back(std::exchange(turn, {assistant}));
      split.push_back(std::move(turns_[at++]));
    }
  }
  turns_ = std::move(split);
}

void History::move_prefaces() {
  std::vector<Turn> moved;
  for (Turn& turn : turns_) {
    if (!turn.calls.empty() && !turn.content.empty()) {
      if (dialect_.call_start.empty()) {
        moved.push_back({assistant, std::exchange(turn.content, {}), std::exchange(turn.thought, {})});
      } else {
        turn.calls[0].name.insert(0, fmt::format("{0}{1}{0}", kPrefaceMark, prefaces_.size()));
        prefaces_.push_back(std::exchange(turn.content, {}));
      }
    }
    moved.push_back(std::move(turn));
  }
  turns_ = std::move(moved);
}

// A late system message joins the message before it. Moving it to the top would cost the cache in every turn, and a
// user's turn of its own would make templates drop the thoughts of a running tool loop.
void History::place_systems(const Style& style) {
  std::vector<Turn> placed;
  for (Turn& turn : turns_) {
    const bool joins = !placed.empty() && (style.traits.late_system ? placed.size() == 1 && ends_with(placed, system)
                                                                    : !ends_with(placed, assistant));
    if (turn.speaker == system && joins) {
      join(placed.back().content, turn.content);
      continue;
    }
    if (turn.speaker == system && !placed.empty() && !style.traits.late_system) turn.speaker = user;
    placed.push_back(std::move(turn));
  }
  turns_ = std::move(placed);
  const bool has_system = !turns_.empty() && turns_[0].speaker == system;
  if (!style.tool_listing.empty()) {
    join((has_system ? turns_[0] : *turns_.insert(turns_.begin(), {system})).content, style.tool_listing);
  }
  if (!style.traits.system && !turns_.empty() && turns_[0].speaker == system) turns_[0].speaker = user;
}

// The user begins, and has the word again only after a text from the assistant.
void History::alternate() {
  std::vector<Turn> ordered;
  bool user_has_begun = false;
  for (Turn& turn : turns_) {
    if (turn.speaker != system && !std::exchange(user_has_begun, true) && turn.speaker != user)
      ordered.push_back({user});
    if (turn.speaker == user && ends_with(ordered, user)) {
      join(ordered.back().content, turn.content);
      continue;
    }
    if (turn.speaker == user && ends_with(ordered, tool)) ordered.push_back({assistant, std::string(kNoAnswer)});
    ordered.push_back(std::move(turn));
  }
  if (!user_has_begun) ordered.push_back({user});
  turns_ = std::move(ordered);
}

// A template may write a call's name again with its result; only the first counts.
std::string History::complete(std::string rendered) const {
  if (prefaces_.empty()) return rendered;
  std::string whole;
  std::string_view rest = rendered;
  size_t next = 0;
  for (size_t mark; (mark = rest.find(kPrefaceMark)) != rest.npos;) {
    whole += rest.substr(0, mark);
    size_t number = 0;
    rest.remove_prefix(std::from_chars(rest.data() + mark + 1, rest.data() + rest.size(), number).ptr - rest.data());
    rest.remove_prefix(rest.starts_with(kPrefaceMark));
    if (number < next || number >= prefaces_.size()) continue;
    next = number + 1;
    whole.insert(std::min(whole.rfind(dialect_.call_start), whole.size()),
                 fmt::format("{}{}{}", dialect_.preface_opening, prefaces_[number], dialect_.preface_closing));
  }
  return whole.append(rest);
}

}  // namespace hearth
