#include "chat/dialects/dialect.h"

#include <algorithm>

namespace hearth {
namespace {

// The first that recognises a model is its dialect.
constexpr const Dialect* kDialects[] = {
    &kHarmony, &kGemma4Dialect, &kQwenXml, &kMistral, &kGraniteDialect, &kHermes, &kLlama3, &kLfm2Dialect,
};

}  // namespace

bool Evidence::has_token(std::string_view spelling) const {
  return std::ranges::find(tokens, spelling) != tokens.end();
}

std::unique_ptr<ArgumentsReader> read_literals(const Spellings& spellings, const DeclaredTool* /*tool*/) {
  return std::make_unique<LiteralReader>(spellings);
}

const Dialect& recognise_dialect(const Evidence& evidence) {
  for (const Dialect* dialect : kDialects) {
    if (dialect->recognises(evidence)) return *dialect;
  }
  return kGeneric;
}

}  // namespace hearth
