#include "chat/answer_grammars.h"

#include <algorithm>

#include "chat/dialects/call_grammar.h"
#include "chat/request.h"
#include "chat/toolset.h"
#include "text/grammar/gbnf.h"
#include "text/grammar/schema.h"

namespace hearth {

grammar::Grammar AnswerGrammars::recall(std::string key, const std::function<grammar::Grammar()>& build) const {
  std::unique_lock lock(mutex_);
  if (const auto found = std::ranges::find(kept_, key, &decltype(kept_)::value_type::first); found != kept_.end()) {
    kept_.splice(kept_.begin(), kept_, found);
    return found->second;
  }
  lock.unlock();
  grammar::Grammar built = build();
  lock.lock();
  if (key.size() <= kMaxKeyBytes) kept_.emplace_front(std::move(key), built);
  if (kept_.size() > kKept) kept_.pop_back();
  return built;
}

grammar::Grammar AnswerGrammars::calls(const Toolset& tools, bool parallel) const {
  std::string key = parallel ? "calls" : "one call";
  for (const DeclaredTool& tool : tools) key.append(1, '\0').append(tool.name).append(1, '\0').append(tool.schema_text);
  return recall(std::move(key), [&] {
    CallGrammar builder(markers_, tools, parallel);
    const grammar::Expr root = dialect_.calls(builder);
    return std::move(builder).finish(root);
  });
}

grammar::Grammar AnswerGrammars::text(const ResponseFormat& format) const {
  const bool is_gbnf = format.kind == ResponseFormat::Kind::gbnf;
  return recall((is_gbnf ? "gbnf " : "schema ") + format.source, [&] {
    grammar::Builder builder;
    const std::string_view schema = format.source.empty() ? R"({"type": "object"})" : std::string_view(format.source);
    const grammar::Expr root = is_gbnf ? grammar::parse_gbnf(builder, format.source, markers_.vocabulary())
                                       : grammar::schema_values(builder, schema, grammar::json_notation(builder));
    return std::move(builder).finish(root);
  });
}

}  // namespace hearth
