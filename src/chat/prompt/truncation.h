#pragma once

#include <functional>
#include <vector>

#include "chat/request.h"

namespace hearth {

class Tokenizer;

// The conversation without its oldest turns, so that `fits` holds if anything can make it hold. It drops about `step`
// tokens at a time, counted from the start, so that a conversation that grows is mostly cut where it was cut before.
Conversation truncated(const Conversation& conversation, const Tokenizer& tokenizer, int step,
                       const std::function<bool(const Conversation&)>& fits);

}  // namespace hearth
