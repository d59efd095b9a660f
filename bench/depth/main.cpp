// Hearth at depth, on the CPU. The cache is filled with copies of a page that was really computed.
#include <numeric>

#include "base/error.h"
#include "device/cache_code.h"
#include "method.h"
#include "model/load.h"

namespace hearth::bench {
namespace {

void run(const DepthArguments& arguments) {
  LoadSettings settings{.context = arguments.context(),
                        .step_tokens = std::max(arguments.prompt, kPageTokens),
                        .threads = arguments.threads};
  settings.devices.emplace();
  settings.cache.keys = settings.cache.values = cache_type_named(arguments.type);
  settings.report = [](const std::string& /*line*/) {};
  const auto runner = load_runner(open_model(arguments.model), settings);
  const Capacity& capacity = runner->shape().capacity;

  Span span{.pages = std::vector<int32_t>(capacity.pages), .outputs = 1, .sampling = Sampling{}};
  std::iota(span.pages.begin(), span.pages.end(), 0);
  for (const int32_t page : span.pages) span.window_pages.push_back(page % std::max(capacity.window_pages, 1));
  const auto feed = [&](const std::vector<Token>& tokens) {
    span.tokens = tokens;
    runner->submit({{span}});
    runner->collect();
    span.position += static_cast<int>(tokens.size());
  };
  std::vector<Token> first_page(kPageTokens);
  std::iota(first_page.begin(), first_page.end(), 0);
  feed(first_page);
  for (int page = 1; page < capacity.pages; ++page) runner->copy(Unit::page, 0, page);
  for (int page = 1; page < capacity.window_pages; ++page) runner->copy(Unit::window_page, 0, page);
  time_depths(arguments, [&](int position) { span.position = position; }, feed);
}

}  // namespace
}  // namespace hearth::bench

int main(int count, char** words) try {
  using hearth::bench::DepthArguments;
  if (count < DepthArguments::kLeastWords)
    hearth::fail("usage: hearth_depth MODEL TYPE THREADS PROMPT GENERATED DEPTH...");
  hearth::bench::run(DepthArguments({words, words + count}));
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
