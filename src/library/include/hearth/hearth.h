#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace hearth {

// A model loaded into this process. Any number of threads may call it at once, and their requests are batched.
// Whatever is wrong with a name, a flag or a request is thrown as a std::exception with one line that names the cause.
class __attribute__((visibility("default"))) LanguageModel {
 public:
  enum class Role : uint8_t { system, user, assistant, tool };

  struct Tool {
    std::string name;
    std::string description;
    std::string parameters;  // a JSON Schema
  };

  struct Call {
    std::string id;
    std::string name;
    std::string arguments;  // a JSON object
  };

  struct Message {
    Role role = Role::user;
    std::string content;
    std::string reasoning = {};    // an assistant's
    std::vector<Call> calls = {};  // an assistant's
    std::string call_id = {};      // a tool's: the call that it answers
  };

  // What is left unset falls to the flags, and then to the model's own recommendation.
  struct Request {
    std::vector<Message> messages;
    std::vector<Tool> tools = {};
    std::string json_schema = {};  // that the answer must follow
    std::vector<std::string> stop = {};
    std::optional<int> max_tokens = {};
    std::optional<float> temperature = {};
    std::optional<int64_t> seed = {};
  };

  struct Answer {
    Message message;
    bool is_whole = false;  // false: cut short by max_tokens, by a full context or by the listener
    int prompt_tokens = 0;
    int cached_tokens = 0;  // of the prompt
    int generated_tokens = 0;
  };

  // Hears the answer's content as it is made, in pieces of valid UTF-8. Returning false ends the answer.
  using Listener = std::function<bool(std::string_view text)>;

  // `name` is what `hearth run` takes: a GGUF file, a safetensors folder, a model in Ollama's store, or
  // OWNER/REPO[:TAG], which is downloaded if need be. `flags` are those of `hearth serve`, such as {"-c", "8192"}.
  explicit LanguageModel(const std::string& name, const std::vector<std::string>& flags = {});
  LanguageModel(LanguageModel&&) noexcept;
  LanguageModel& operator=(LanguageModel&&) noexcept;
  ~LanguageModel();

  // Returns once the answer has ended. The listener is called on the caller's thread.
  Answer chat(const Request& request, const Listener& listener = {}) const;

  int count_tokens(const Request& request) const;  // of its prompt
  int context() const;                             // tokens for a prompt and its answer

 private:
  struct Loaded;
  std::unique_ptr<const Loaded> loaded_;
};

}  // namespace hearth
