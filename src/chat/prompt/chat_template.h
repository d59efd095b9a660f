#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "chat/prompt/turn.h"

namespace hearth {

namespace jinja {
class Template;
}

// What a template renders whole and in order. Each is found by trying it.
struct TemplateTraits {
  bool system = false;
  bool late_system = false;
  bool any_order = false;  // the user need not begin, nor take turns with the assistant
  bool tools = false;
  bool calls = false;
  bool results = false;
  bool several_calls = false;
  bool text_with_calls = false;
  bool any_ids = false;   // else an id has nine letters or digits
  bool thoughts = false;  // those of a tool loop
};

// A Jinja template under the conventions that transformers has for chats. Any thread may render it.
class ChatTemplate {
 public:
  // A template that does not parse fails only in render(), so that the model can still complete plain prompts.
  ChatTemplate(std::string_view source, std::string_view bos, std::string_view eos);
  ~ChatTemplate();

  // `tools` is a list, or none.
  std::string render(std::span<const Turn> turns, const jinja::Value& tools, jinja::Dict variables,
                     bool open_answer) const;

  const std::string& syntax_error() const { return syntax_error_; }
  const TemplateTraits& traits() const { return traits_; }
  const std::string& user_opening() const { return user_opening_; }  // what comes just before a user's text

 private:
  std::string try_to_render(const std::vector<Turn>& turns, const jinja::Value& tools) const;
  void find_traits();

  std::unique_ptr<const jinja::Template> template_;
  std::string syntax_error_;
  std::string bos_, eos_;
  jinja::Value no_tools_ = jinja::Value::none();  // an empty list for templates that loop over them unasked
  TemplateTraits traits_;
  std::string user_opening_;
};

jinja::Value tool_value(std::string_view name, std::string_view description, jinja::Value schema);

}  // namespace hearth
