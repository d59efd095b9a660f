#pragma once

#include <optional>

#include "server/server.h"

// The web page.
namespace hearth {

// The page or one of its files, if that is what a GET asks for. They hold no secret, and so need no key.
std::optional<HttpResponse> page_file(const HttpRequest& request, const ServerSettings& settings);

constexpr std::string_view kMarkdownPath = "/page/markdown";

// Takes {"text"}. Gives the HTML of its last block as "open", that of the others as "settled", and the number of
// their lines as "settled_lines". HTML in the text stays text, and an image becomes a link.
HttpResponse render_markdown(const HttpRequest& request);

}  // namespace hearth
