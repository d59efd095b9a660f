#include <cmark-gfm-core-extensions.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <mutex>

#include "base/error.h"
#include "server/json_text.h"
#include "server/json_value.h"
#include "server/page.h"

namespace hearth {
namespace {

constexpr size_t kMaxTextBytes = size_t{256} << 10;
constexpr size_t kMaxCells = 200'000;
constexpr int kOptions = CMARK_OPT_HARDBREAKS | CMARK_OPT_VALIDATE_UTF8 | CMARK_OPT_STRIKETHROUGH_DOUBLE_TILDE;

template <class T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

// The parser pads each row of a table to the width of its head, so a short text can ask for a huge one. A table ends
// at a blank line.
bool has_modest_tables(std::string_view text) {
  size_t cells = 0, widest = 0, bars = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    bars += text[i] == '|';
    if (text[i] != '\n' && text[i] != '\r') continue;
    widest = text.substr(i).starts_with("\n\n") ? 0 : std::max(widest, bars);
    cells += widest;
    bars = 0;
  }
  return cells <= kMaxCells;
}

// The library would drop HTML, where a reader wants to see it.
void defuse(cmark_node* document) {
  std::vector<cmark_node*> found;
  const Owned<cmark_iter> walk(cmark_iter_new(document), cmark_iter_free);
  for (cmark_event_type event; (event = cmark_iter_next(walk.get())) != CMARK_EVENT_DONE;) {
    if (event == CMARK_EVENT_ENTER) found.push_back(cmark_iter_get_node(walk.get()));
  }
  for (cmark_node* node : found) {
    const cmark_node_type type = cmark_node_get_type(node);
    if (type != CMARK_NODE_HTML_BLOCK && type != CMARK_NODE_HTML_INLINE && type != CMARK_NODE_IMAGE) continue;
    cmark_node* harmless = cmark_node_new(type == CMARK_NODE_HTML_BLOCK    ? CMARK_NODE_CODE_BLOCK
                                          : type == CMARK_NODE_HTML_INLINE ? CMARK_NODE_TEXT
                                                                           : CMARK_NODE_LINK);
    if (type == CMARK_NODE_IMAGE) {
      cmark_node_set_url(harmless, cmark_node_get_url(node));
      cmark_node* label = cmark_node_new(CMARK_NODE_TEXT);
      cmark_node_set_literal(label, cmark_node_first_child(node) != nullptr ? "Image: " : "Image");
      cmark_node_append_child(harmless, label);
      while (cmark_node* child = cmark_node_first_child(node)) {
        if (cmark_node_append_child(harmless, child) == 0) fail("cannot render an image's description");
      }
    } else {
      cmark_node_set_literal(harmless, cmark_node_get_literal(node));
    }
    cmark_node_free(cmark_node_replace(node, harmless) != 0 ? node : harmless);
  }
}

}  // namespace

HttpResponse render_markdown(const HttpRequest& request) {
  const JsonValue body = JsonValue::parse_object(request.body);
  const std::string& text = body["text"].text();
  if (text.size() > kMaxTextBytes) fail("\"text\" is longer than {} bytes", kMaxTextBytes);

  // Extensions mark their characters in a table that all parsers share.
  static std::mutex one_at_a_time;
  const std::scoped_lock lock(one_at_a_time);
  cmark_gfm_core_extensions_ensure_registered();
  const Owned<cmark_parser> parser(cmark_parser_new(kOptions), cmark_parser_free);
  for (const std::string_view name : {"table", "strikethrough", "autolink", "tasklist"}) {
    if (name == "table" && !has_modest_tables(text)) continue;
    cmark_parser_attach_syntax_extension(parser.get(), cmark_find_syntax_extension(name.data()));
  }
  cmark_parser_feed(parser.get(), text.data(), text.size());
  const Owned<cmark_node> document(cmark_parser_finish(parser.get()), cmark_node_free);

  // A block may yet turn out to continue the one before, as "2" does a list, until its first line is whole.
  const auto whole_lines = static_cast<int>(std::ranges::count(text, '\n'));
  size_t settled_blocks = 0, blocks = 0;
  int settled_lines = 0;
  for (cmark_node* block = cmark_node_first_child(document.get()); block != nullptr; block = cmark_node_next(block)) {
    const int line = cmark_node_get_start_line(block);
    cmark_node* before = cmark_node_previous(block);
    // The lines of a table and of the paragraph above its head are not told apart.
    const bool is_apart =
        before != nullptr && cmark_node_get_start_line(before) > 0 && line > cmark_node_get_start_line(before);
    if (is_apart && line <= whole_lines) settled_blocks = blocks, settled_lines = line - 1;
    ++blocks;
  }
  defuse(document.get());
  std::string html[2];
  blocks = 0;
  for (cmark_node* block = cmark_node_first_child(document.get()); block != nullptr; block = cmark_node_next(block)) {
    const Owned<void> rendered(cmark_render_html(block, kOptions, cmark_parser_get_syntax_extensions(parser.get())),
                               std::free);
    html[blocks++ >= settled_blocks] += static_cast<const char*>(rendered.get());
  }
  return {.body = JsonObject{{"settled", html[0]}, {"open", html[1]}, {"settled_lines", settled_lines}}.str()};
}

}  // namespace hearth
