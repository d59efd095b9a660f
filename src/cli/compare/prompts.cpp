#include <fmt/format.h>

#include <random>

#include "cli/compare/run.h"
#include "options/values.h"

namespace hearth::compare {
namespace {

// A sentence takes one choice from each.
constexpr std::string_view kParts[] = {
    "At dawn,Late that winter,After the flood,On market day,Years earlier,Before the storm,That same night,In spring",
    "the ferryman,a young surveyor,the baker's widow,an old soldier,the harbour clerk,a travelling doctor,the twins",
    "found,mended,sold,buried,borrowed,painted,lost,measured,hid,carried off",
    "a brass compass,the parish ledger,two grey horses,an unsigned letter,the last barrel of salt,a map of the marsh",
    "behind the mill,near the lighthouse,on the north road,under the bridge,at the inn,in the orchard,by the quarry"};

// The standard fixes mt19937's numbers, so a saved run's prompts can be made again on any machine.
std::vector<std::string> made_up_words(std::mt19937& random, size_t count) {
  std::vector<std::string> words;
  while (words.size() < count) {
    for (const std::string_view part : kParts) {
      const std::vector<std::string> choices = split_list(part);
      for (std::string& word : split_list(choices[random() % choices.size()], " ")) words.push_back(std::move(word));
    }
    words.back() += '.';
  }
  return words;
}

// From a random word on, with its own spacing, and from the start again if it runs out.
std::string passage_of(const std::string& text, std::mt19937& random, int words) {
  const auto is_blank = [&](size_t at) { return static_cast<uint8_t>(text[at % (text.size() + 1)]) <= ' '; };
  size_t at = random() % text.size();
  while (!is_blank(at)) ++at;
  std::string passage;
  for (++at; words > 0; ++at) {
    const size_t place = at % (text.size() + 1);
    passage += place == text.size() ? '\n' : text[place];
    words -= !is_blank(at) && is_blank(at + 1) ? 1 : 0;
  }
  return passage;
}

}  // namespace

std::string make_prompt(const Trial& trial, int number, int copy) {
  std::seed_seq seeds{trial.seed, number};
  std::mt19937 random(seeds);
  const std::string heading = fmt::format("{}{:07}\n\n", copy, random() % 10'000'000);
  if (!trial.text.empty()) {
    return heading + passage_of(trial.text, random, trial.prompt_words) + "\n\nExplain the text above at length.";
  }
  const std::vector<std::string> words = made_up_words(random, trial.prompt_words);
  std::string notes;
  for (int i = 0; i < trial.prompt_words; ++i) notes.append(i == 0 ? "" : " ").append(words[i]);
  return heading + notes + "\n\nWrite a long story, in many chapters, that uses these notes.";
}

}  // namespace hearth::compare
