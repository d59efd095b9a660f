#include "server/page.h"

#include <algorithm>
#include <filesystem>

#include "base/ascii.h"
#include "base/file.h"

namespace hearth {
namespace {

using namespace std::string_view_literals;
using Row = std::pair<std::string_view, std::string_view>;

constexpr std::string_view kFolder = "/page/";

constexpr Row kFiles[] = {
#include "page_files.inc"
};

constexpr Row kTypes[] = {{".html", "text/html; charset=utf-8"},
                          {".css", "text/css; charset=utf-8"},
                          {".js", "text/javascript; charset=utf-8"},
                          {".mjs", "text/javascript; charset=utf-8"},
                          {".txt", "text/plain; charset=utf-8"},
                          {".json", "application/json"},
                          {".wasm", "application/wasm"},
                          {".svg", "image/svg+xml"},
                          {".png", "image/png"},
                          {".jpg", "image/jpeg"},
                          {".jpeg", "image/jpeg"},
                          {".webp", "image/webp"},
                          {".ico", "image/x-icon"},
                          {".woff2", "font/woff2"}};

// Nothing is loaded from elsewhere and nothing inline runs, whatever a model writes.
constexpr const char* kPolicy =
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'";

HttpResponse file_response(const std::filesystem::path& name, std::string bytes) {
  const Row* type = std::ranges::find(kTypes, lower_case(name.extension().string()), &Row::first);
  return {.body = std::move(bytes),
          .content_type = std::string(type != std::end(kTypes) ? type->second : "application/octet-stream"),
          .headers = {{"X-Content-Type-Options", "nosniff"}, {"Cache-Control", "no-cache"}, {"Vary", "Accept"}}};
}

std::optional<HttpResponse> built_in_file(std::string_view path, const std::string& prefix) {
  if (path != "/" && !path.starts_with(kFolder)) return std::nullopt;
  const Row* file = std::ranges::find(kFiles, path == "/" ? "index.html" : path.substr(kFolder.size()), &Row::first);
  if (file == std::end(kFiles)) return std::nullopt;
  HttpResponse response = file_response(file->first, std::string(file->second));
  // Its links are relative, which would miss from "/prefix" without a last slash.
  for (size_t at = 0; path == "/" && (at = response.body.find("=\"page/", at)) != std::string::npos; at += 7) {
    if (!prefix.empty()) response.body.insert(at + 2, prefix + "/");
  }
  response.headers.emplace_back("Content-Security-Policy", kPolicy);
  response.headers.emplace_back("Referrer-Policy", "same-origin");
  return response;
}

// Never what lies above the folder, nor a hidden file such as .env or .git.
std::optional<HttpResponse> users_file(const std::string& path, const std::string& folder) {
  if (!path.starts_with('/') || path.find("/.") != std::string::npos || path.find('\0') != std::string::npos) {
    return std::nullopt;
  }
  const std::filesystem::path file = folder + path + (path.ends_with('/') ? "index.html" : "");
  if (std::error_code unreadable; !std::filesystem::is_regular_file(file, unreadable)) return std::nullopt;
  return file_response(file, read_file(file));
}

}  // namespace

std::optional<HttpResponse> page_file(const HttpRequest& request, const ServerSettings& settings) {
  if (!settings.has_page || request.method != "GET") return std::nullopt;
  if (request.path == "/" && request.header("Accept").find("text/html") == std::string::npos) return std::nullopt;
  return settings.page_folder.empty() ? built_in_file(request.path, settings.http.path_prefix)
                                      : users_file(request.path, settings.page_folder);
}

}  // namespace hearth
