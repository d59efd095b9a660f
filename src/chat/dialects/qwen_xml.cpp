// Qwen3.5, Qwen3.6 and Qwen3-Coder. Values are raw text, whose type only the tool's schema tells:
//   <tool_call>\n<function=tide>\n<parameter=port>\nBrest\n</parameter>\n</function>\n</tool_call>

#include <optional>
#include <utility>

#include "base/ascii.h"
#include "base/error.h"
#include "chat/dialects/call_grammar.h"
#include "chat/dialects/dialect.h"
#include "chat/toolset.h"

namespace hearth {
namespace {

// With the start of the next tag, so that a value can be an XML file that has such an element itself.
constexpr std::string_view kValueEnd = "\n</parameter>\n<";
constexpr std::string_view kBareValueEnd = kValueEnd.substr(1);
constexpr size_t kLongestScalar = 64;

bool recognises(const Evidence& evidence) {
  return evidence.mentions("<tool_call>") && evidence.mentions("<function=") && evidence.mentions("<parameter=");
}

Heading read_heading(std::string_view symbols) {
  HeadingMatch match(symbols);
  std::string name = match.expect(kCallOpen).skip().expect("<function=").name(">");
  return match.expect('>').as(Heading::Kind::call, std::move(name));
}

// Turns one parameter's text into a JSON value, as early as its type is certain.
class ValueWriter {
 public:
  explicit ValueWriter(ValueKinds kinds) : kinds_(kinds) {}

  void add(std::string_view text, std::string& json) {
    if (is_string_) return append_escaped(json, text);
    text_ += text;
    if (may_be_container_ || text.empty()) return;
    const std::string_view start = trimmed(text_).substr(0, 1);
    may_be_container_ = kinds_.container && (start == "{" || start == "[");
    const bool may_be_scalar = (kinds_.number || kinds_.boolean || kinds_.null) && text_.size() <= kLongestScalar;
    const bool undecided = may_be_scalar || (kinds_.container && start.empty() && text_.size() <= kLongestScalar);
    if (!may_be_container_ && !undecided) begin_string(json);
  }

  void finish(std::string& json) {
    if (const std::string_view value = is_string_ ? "" : other_than_string(); !value.empty()) {
      json += value;
      return;
    }
    if (!is_string_) begin_string(json);
    json += '"';
  }

  // Whether nothing but a list or object can come, which then need not be held back.
  bool awaits_container() const { return kinds_.container && !kinds_.string && !is_string_ && trimmed(text_).empty(); }

 private:
  void begin_string(std::string& json) {
    is_string_ = true;
    json += '"';
    append_escaped(json, text_);
  }

  std::string_view other_than_string() const {
    const std::string_view text = trimmed(text_);
    if (!may_be_container_) {
      const std::string_view scalar = json_scalar(text);
      const bool wanted = scalar == "null" ? kinds_.null : scalar.ends_with('e') ? kinds_.boolean : kinds_.number;
      return wanted || !kinds_.string ? scalar : "";
    }
    try {
      jinja::from_json(text);
      return text;
    } catch (const Error&) {
      return "";
    }
  }

  ValueKinds kinds_;
  std::string text_;  // until it is known to be a string
  bool is_string_ = false, may_be_container_ = false;
};

class ParameterReader final : public ArgumentsReader {
 public:
  ParameterReader(const Spellings& spellings, const DeclaredTool* tool) : spellings_(spellings), tool_(tool) {}

  bool add(char symbol, std::string& json) override {
    if (!std::exchange(begun_, true)) json += '{';
    if (container_) {
      if (container_->add(symbol, json)) container_.reset();
      return false;
    }
    if (!value_) return add_to_tag(symbol, json);
    if (std::exchange(at_value_start_, false) && symbol == '\n') return false;
    if ((symbol == '{' || symbol == '[') && trimmed(held_).empty() && value_->awaits_container()) {
      value_.reset();
      container_.emplace(spellings_, symbol).add(symbol, json);
      return false;
    }
    for (const char byte : spelled(symbol, spellings_)) add_to_value(byte, json);
    return false;
  }

 private:
  // Whatever is no tag of ours is passed over.
  bool add_to_tag(char symbol, std::string& json) {
    constexpr std::string_view kParameter = "<parameter=";
    if (symbol == '<') held_.clear();
    if (symbol != '>' && symbol != kCallClose) {
      held_ += spelled(symbol, spellings_);
      return false;
    }
    const std::string tag = std::exchange(held_, {});
    if (symbol == kCallClose || tag == "</function") {
      json += '}';
      return true;
    }
    if (!tag.starts_with(kParameter)) return false;
    const std::string key = tag.substr(kParameter.size());
    json += std::exchange(has_members_, true) ? ",\"" : "\"";
    append_escaped(json, key);
    json += "\":";
    value_.emplace(tool_ ? tool_->kinds_of(key) : DeclaredTool().kinds_of(key));
    at_value_start_ = true;
    return false;
  }

  void add_to_value(char byte, std::string& json) {
    held_ += byte;
    if (!value_) return;  // the value ended inside a marker's spelling
    size_t certain = 0;
    const auto may_end = [](std::string_view rest) {
      return kValueEnd.starts_with(rest) || kBareValueEnd.starts_with(rest);
    };
    while (!may_end(std::string_view(held_).substr(certain))) ++certain;
    value_->add(std::string_view(held_).substr(0, certain), json);
    held_.erase(0, certain);
    if (!held_.ends_with(kBareValueEnd)) return;
    value_->finish(json);
    value_.reset();
    held_ = "<";
  }

  const Spellings& spellings_;
  const DeclaredTool* tool_;
  std::optional<ValueWriter> value_;
  std::optional<LiteralReader> container_;
  std::string held_;  // a tag so far, or what may be the end of a value
  bool begun_ = false, has_members_ = false, at_value_start_ = false;
};

std::unique_ptr<ArgumentsReader> read_arguments(const Spellings& spellings, const DeclaredTool* tool) {
  return std::make_unique<ParameterReader>(spellings, tool);
}

grammar::Expr calls(CallGrammar& g) {
  grammar::Notation values = grammar::python_notation(g);  // the templates write True and None
  const auto json = std::make_shared<grammar::Notation>(grammar::json_notation(g));
  values.strings = {{.stops = {std::string(kBareValueEnd)}}};
  values.keys = json->keys;
  values.inner = json;
  const grammar::Notation parameters{
      .keys = {{g.text("<parameter="), g.text(">\n"), grammar::Escapes::none, {"<", ">", "\n"}}},
      .member_end = g.sequence({g.optional(g.text("\n")), g.text("</parameter>\n")}),
      .inner = std::make_shared<grammar::Notation>(std::move(values))};
  const grammar::Expr call =
      g.sequence({g.marker(kCallOpen), g.space(), g.text("<function="), g.named_arguments(g.text(">\n"), parameters),
                  g.text("</function>"), g.space(), g.marker(kCallClose)});
  return g.several(call, g.space());
}

}  // namespace

constinit const Dialect kQwenXml{.name = "qwen3.5",
                                 .recognises = recognises,
                                 .markers = {"<think>", "</think>", "<tool_call>", "</tool_call>"},
                                 .read_heading = read_heading,
                                 .read_arguments = read_arguments,
                                 .calls = calls};

}  // namespace hearth
