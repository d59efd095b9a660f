#pragma once

#include "model/drafters/drafter.h"
#include "model/guessing.h"
#include "model/random/random_model.h"

namespace hearth {

// Descriptions of random models. Without a second, the first has its own drafter.
struct Pairing {
  std::string model, drafter;

  Model plain() const { return build_model(random_model(model)); }
  Model drafted(int vocabulary = 200) const {
    const ModelFile file = random_model(model);
    if (drafter.empty()) return with_drafter(plain(), file, file, {.vocabulary = vocabulary});
    return with_drafter(plain(), file, random_model(drafter), {.vocabulary = vocabulary});
  }

  friend std::ostream& operator<<(std::ostream& out, const Pairing& pairing) {
    return out << pairing.model << ' ' << pairing.drafter;
  }
};

// A round of draft spans from the text's token at `position`, each but the first on the pick before it.
inline std::vector<SpanResult> draft_round(Runner& runner, const Text& text, int position, int depth) {
  std::vector<SpanResult> results;
  for (int i = 0; i < depth; ++i) {
    Span span = text.span(runner, position);
    span.role = Role::draft;
    span.position += span.draft_depth = i;
    if (i > 0) span.tokens = {kLastPick};
    runner.submit({{span}});
    if (i > 0) results.push_back(runner.collect()[0]);
  }
  results.push_back(runner.collect()[0]);
  return results;
}

// Takes the text to `end` in spans of `guesses` guesses, of which `kept` are right, with a round of drafts before each.
inline void follow_text(Runner& runner, const Text& text, int end, int guesses, int kept) {
  run_span(runner, text.prompt(runner));
  for (int position = Text::kPrompt; position < end;) {
    if (position > Text::kPrompt) draft_round(runner, text, position, 2);
    const int right = std::min(kept, end - position - 1);
    Span span = text.span(runner, position);
    for (int i = 1; i <= guesses; ++i) span.tokens.push_back(i <= right ? text.tokens[position + i] : i);
    span.outputs += span.guesses = guesses;
    const std::vector<float> logits = run_span(runner, span).logits;
    ASSERT_TRUE(std::ranges::equal(std::span(logits).first(text.logits[position].size()), text.logits[position]));
    if (guesses > 0) runner.commit(text.sequence, right);
    position += right + 1;
  }
}

}  // namespace hearth
