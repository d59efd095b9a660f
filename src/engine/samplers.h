#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string_view>

#include "engine/sampling_settings.h"

namespace hearth {

// The bytes that a token stands for.
using TokenText = std::function<std::string_view(Token)>;

// Every sampler, for one answer. Where needs_host() is false it picks what a device would.
class HostSampler {
 public:
  // `resolved` includes the biases. Without `text`, DRY knows no sequence breakers.
  explicit HostSampler(ResolvedSampling resolved, TokenText text = {});
  ~HostSampler();

  // The token that follows `history`, which is the prompt and the answer so far. It may be asked again for the same
  // position, as with masked logits.
  Token pick(std::span<const float> logits, std::span<const Token> history);

  // The logits that the last pick was drawn from, with minus infinity for the tokens that were out.
  std::vector<float> last_logits(size_t vocabulary) const;

  // Is told every token of the answer, in order.
  void accept(Token token);

 private:
  class Chain;
  std::unique_ptr<Chain> chain_;
};

}  // namespace hearth
