#include "options/flags.h"

#include "options/flags/table.h"

namespace hearth {

std::span<const Topic> topics() {
  static const Topic all[] = {
      {"The model", model_flags()},
      {"Memory and devices", memory_flags()},
      {"The cache and positions", cache_flags()},
      {"Drafting", drafting_flags()},
      {"Requests at once, and reuse of prompts", engine_flags()},
      {"Sampling and grammars", sampling_flags()},
      {"Templates and reasoning", chat_flags()},
      {"The server", server_flags()},
      {"Several models", router_flags()},
      {"The terminal", run_flags()},
      {"Tests and output", bench_flags()},
      {"Scoring", perplexity_flags()},
      {"Quantising", quantize_flags()},
      {"Help and logging", logging_flags()},
  };
  return all;
}

std::vector<const Flag*> flags_of(Command command) {
  std::vector<const Flag*> taken;
  for (const Topic& topic : topics()) {
    for (const Flag& flag : topic.flags) {
      if ((flag.commands & command) != 0) taken.push_back(&flag);
    }
  }
  return taken;
}

}  // namespace hearth
