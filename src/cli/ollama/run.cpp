#include <fmt/format.h>
#include <fmt/ranges.h>
#include <algorithm>

#include "base/ascii.h"
#include "cli/dialogue.h"
#include "cli/ollama/client.h"
#include "cli/ollama/ollama.h"
#include "cli/terminal.h"
#include "options/values.h"
#include "server/router/times.h"
#include "store/modelfile.h"
#include "store/ollama_manifest.h"

namespace hearth {
namespace {

void print_timings(const JsonValue& last) {
  const auto count = [&](const std::string& name) { return last[name].long_integer().value_or(0); };
  const auto print = [](const std::string& label, const std::string& value) {
    fmt::print(stderr, "{:<22}{}\n", label + ':', value);
  };
  const auto duration = [&](const std::string& name) { return std::chrono::nanoseconds(count(name + "_duration")); };
  const auto print_stage = [&](const std::string& label, const std::string& name) {
    const int64_t cached = count(name + "_cached_count"), tokens = count(name + "_count");
    const double seconds = Seconds(duration(name)).count();
    print(label + " count", fmt::format("{} token(s)", tokens));
    if (cached > 0) print(label + " cached", fmt::format("{} token(s)", cached));
    print(label + " duration", to_go_duration(duration(name)));
    print(label + " rate",
          fmt::format("{:.2f} tokens/s", seconds > 0 ? static_cast<double>(tokens - cached) / seconds : 0));
  };
  print("total duration", to_go_duration(duration("total")));
  print("load duration", to_go_duration(duration("load")));
  print_stage("prompt eval", "prompt_eval");
  print_stage("eval", "eval");
}

class Session {
 public:
  explicit Session(const Options& options)
      : client_(options, OllamaClient::Needs::store), settings_(options.ollama), model_(options.arguments[0]) {
    client_.gives_up = [this] { return is_interrupted_ |= take_interrupt(); };
    try {
      description_ = client_.post("/api/show", {{"model", model_}});
    } catch (const ApiError& error) {
      if (error.status != 404) throw;
      client_.post_with_progress("/api/pull", {{"model", model_}, {"insecure", settings_.insecure}});
      description_ = client_.post("/api/show", {{"model", model_}});
    }
    set_log_level(LogLevel::error);  // a router within this process is no business of the user's
  }

  bool gives_embeddings() const {
    return std::ranges::any_of(description_["capabilities"].items(),
                               [](const JsonValue& each) { return each.is("embedding"); });
  }

  void print_embedding(const std::string& text) {
    JsonObject body = request().add("input", text).add("truncate", settings_.truncate);
    if (settings_.dimensions > 0) body.add("dimensions", settings_.dimensions);
    const JsonValue answer = client_.post("/api/embed", body);
    for (const JsonValue& embedding : answer["embeddings"].items()) print_text(embedding.dump() + '\n');
  }

  void load() { client_.post("/api/chat", request()); }

  Message answer(const Conversation& conversation, bool truncate) {
    JsonList messages;
    if (!recipe_.system.empty()) messages.add(JsonObject{{"role", "system"}, {"content", recipe_.system}});
    for (const Message& each : conversation.messages) {
      messages.add(
          JsonObject{{"role", each.speaker == Speaker::user ? "user" : "assistant"}, {"content", each.content}});
    }
    AnswerPrinter printer({settings_.hide_thinking ? nullptr : stdout, "Thinking...", "...done thinking."});
    Message message{Speaker::assistant};
    JsonValue last;
    try {
      client_.call({"POST", "/api/chat", request().add("messages", messages).add("truncate", truncate).str()},
                   [&](JsonValue line) {
                     const std::string &thought = line["message"]["thinking"].text(),
                                       &text = line["message"]["content"].text();
                     if (!thought.empty()) printer.print_thought(thought);
                     if (!text.empty()) printer.print_answer(text);
                     message.content += text;
                     last = std::move(line);
                   });
    } catch (const ApiError&) {
      if (!is_interrupted_) throw;
    }
    printer.finish();
    print_text("\n");
    if (!std::exchange(is_interrupted_, false) && settings_.verbose) print_timings(last);
    return message;
  }

  // Ollama's own commands in a chat. Gives whether the line is one.
  bool obey(const std::string& line) {
    const std::vector<std::string> words = split_list(line, " \t\n");
    const std::string what = words.size() > 1 ? words[1] : "";
    if (words[0] == "/load" || words[0] == "/save")
      fail("{} is not supported; `ollama create` makes a model", words[0]);
    if (words[0] == "/set") {
      set(what, std::string(trimmed(line.substr(line.find(what, words[0].size()) + what.size()))));
    } else if (words[0] != "/show") {
      return false;
    } else if (description_[what].is_text()) {
      print_text(description_[what].text() + '\n');
    } else {
      print_description(description_, false);
    }
    return true;
  }

 private:
  void set(const std::string& what, const std::string& value) {
    if (what == "verbose" || what == "quiet") {
      settings_.verbose = what == "verbose";
    } else if (what == "think" || what == "nothink") {
      settings_.think = what == "nothink" ? "false" : value.empty() ? "true" : value;
    } else if (what == "format" || what == "noformat") {
      settings_.format = value;
    } else if (what == "system" || what == "parameter") {
      recipe_ = inherit(recipe_, parse_modelfile(fmt::format("{} {}\nFROM {}", what, value, model_), "/set").recipe);
    } else {
      fail("/set takes system, parameter, think, nothink, format, noformat, verbose or quiet");
    }
    print_text(fmt::format("Set '{}'.\n", what));
  }

  JsonObject request() const {
    const std::string &think = settings_.think, &format = settings_.format;
    JsonObject body{{"model", model_}, {"options", JsonText::verbatim(recipe_.parameters)}};
    if (!think.empty()) body.add("think", as_bool(think) ? JsonText(to_bool(think)) : JsonText(think));
    if (format.starts_with('{')) {
      body.add("format", JsonText::verbatim(JsonValue::parse_object(format, "--format").dump()));
    } else if (!format.empty()) {
      body.add("format", format);
    }
    if (!settings_.keep_alive.empty()) {
      const Seconds time = parse_keep_alive(settings_.keep_alive);
      body.add("keep_alive", time == kForever ? -1.0 : time.count());
    }
    return body;
  }

  OllamaClient client_;
  OllamaOptions settings_;
  std::string model_;
  JsonValue description_;
  OllamaRecipe recipe_;  // what /set has changed
  bool is_interrupted_ = false;
};

}  // namespace

int ollama_run_command(const Options& options) {
  const auto words = std::span(arguments_of(options, 1, SIZE_MAX, "run MODEL [PROMPT]")).subspan(1);
  std::string prompt = fmt::to_string(fmt::join(words, " "));
  if (!input_is_terminal()) prompt = piped_prompt(prompt);
  if (words.empty() && prompt.ends_with("\n\n")) prompt.resize(prompt.size() - 2);  // nothing follows the piped text
  Session session(options);
  if (session.gives_embeddings()) {
    if (prompt.empty()) fail("a model for embeddings needs a text");
    session.print_embedding(prompt);
  } else if (!trimmed(prompt).empty()) {
    session.answer({.messages = {{Speaker::user, prompt}}}, false);
  } else {
    session.load();
    if (!words.empty() || !input_is_terminal()) return 0;  // scripts preload a model with `ollama run MODEL ""`
    converse(
        [&](const Conversation& conversation) {
          return session.obey(conversation.messages.back().content) ? Message() : session.answer(conversation, true);
        },
        {});
  }
  return 0;
}

}  // namespace hearth
