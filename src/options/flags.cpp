#include "options/flags.h"

#include "options/flags/table.h"

namespace hearth {

std::vector<Spelling> spellings_of(const Flag& flag) {
  std::vector<Spelling> spellings;
  for (const std::string& name : split_list(flag.names, " ")) {
    const bool negates = name[0] == '!';
    spellings.push_back({&flag, name.substr(negates ? 1 : 0), negates});
  }
  return spellings;
}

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
      {"Another machine, and output", plan_flags()},
      {"Tests and output", bench_flags()},
      {"Comparing servers", compare_flags()},
      {"Scoring", perplexity_flags()},
      {"Quantising", quantize_flags()},
      {"Help and logging", logging_flags()},
  };
  return all;
}

std::vector<const Flag*> flags_of(int commands) {
  std::vector<const Flag*> taken;
  for (const Topic& topic : topics()) {
    for (const Flag& flag : topic.flags) {
      if ((flag.commands & commands) != 0) taken.push_back(&flag);
    }
  }
  return taken;
}

}  // namespace hearth
