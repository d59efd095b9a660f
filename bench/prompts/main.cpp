// hearth_prompts MODEL TEXT_FILE TEMPLATE...
// Times the way from a request to tokens and a grammar. A template is a built-in name or a file.

#include <fmt/format.h>

#include <algorithm>
#include <ctime>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "chat/translator.h"
#include "model/load.h"

namespace {

using namespace hearth;

std::string contents(const std::filesystem::path& path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

// 200 different tools, a system message of 32 KB, and 20 calls with results of 4 KB.
Conversation agent(const std::string& text) {
  Conversation conversation{{{Speaker::system, text.substr(0, 32768)}, {Speaker::user, "Fix the bug."}}};
  for (int i = 0; i < 200; ++i) {
    conversation.tools.push_back({fmt::format("tool_{}", i), text.substr(i * 200, 200),
                                  fmt::format(R"({{"type": "object", "required": ["path{0}"], "properties": {{
           "path{0}": {{"type": "string", "description": "The file to work on."}},
           "mode": {{"type": "string", "enum": ["read", "write", "mode{0}"]}},
           "lines": {{"type": "array", "items": {{"type": "integer", "minimum": 1}}}}}}}})",
                                              i)});
  }
  for (int i = 0; i < 20; ++i) {
    conversation.messages.push_back({Speaker::assistant, "", "I need it.", {{"c", "tool_1", R"({"path1": "a.txt"})"}}});
    conversation.messages.push_back({Speaker::tool, text.substr(32768 + i * 4096, 4096)});
  }
  return conversation;
}

// Medians of the CPU time for a first request, and for the same with one more turn.
std::string milliseconds(const ModelFile& file, const std::string& chat_template, const Conversation& conversation) {
  constexpr int kRounds = 5;
  Conversation next = conversation;
  next.messages.insert(next.messages.end(), {{Speaker::assistant, "Done."}, {Speaker::user, "Go on."}});
  const Request requests[] = {{conversation}, {next}};
  std::vector<double> times[2];
  size_t tokens = 0;
  for (int round = 0; round < kRounds; ++round) {
    const Tokenizer tokenizer(file);
    const Translator translator(file.metadata, tokenizer, {chat_template});
    for (int turn = 0; turn < 2; ++turn) {
      const std::clock_t start = std::clock();
      tokens = translator.translate(requests[turn], 1 << 24).tokens.prompt.size();
      times[turn].push_back(1000.0 * static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC);
    }
  }
  for (std::vector<double>& each : times) std::ranges::sort(each);
  return fmt::format("{} | {:.1f} | {:.1f}", tokens, times[0][kRounds / 2], times[1][kRounds / 2]);
}

}  // namespace

int main(int count, char** words) try {
  if (count < 4) fail("usage: hearth_prompts MODEL TEXT_FILE TEMPLATE...");
  const ModelFile file = open_model(words[1]);
  const std::string text = contents(words[2]).substr(0, 1'000'000);
  if (text.size() < 1'000'000) fail("{} has less than 1 MB of text", words[2]);
  fmt::println("| Template | Agent: tokens | first, ms | next, ms | 1 MB: tokens | first, ms | next, ms |");
  fmt::println("|---|---|---|---|---|---|---|");
  for (const std::filesystem::path name : std::span(words + 3, words + count)) {
    const std::string source = std::filesystem::exists(name) ? contents(name) : name.string();
    fmt::println("| {} | {} | {} |", name.filename().string(), milliseconds(file, source, agent(text)),
                 milliseconds(file, source, {{{Speaker::user, text}}}));
  }
} catch (const Error& error) {
  fmt::println(stderr, "error: {}", error.what());
  return 1;
}
