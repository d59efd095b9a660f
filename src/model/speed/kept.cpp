#include "model/speed/kept.h"

#include <fmt/format.h>

#include "base/environment.h"
#include "base/error.h"
#include "base/file.h"
#include "base/log.h"

namespace hearth {
namespace {

// Empty if the user has no home.
std::filesystem::path folder() {
  const std::filesystem::path cache = first_variable({"XDG_CACHE_HOME"}), home = first_variable({"HOME"});
  return cache.is_absolute() ? cache / "hearth/measured" : home.empty() ? home : home / ".cache/hearth/measured";
}

}  // namespace

// The file is the heading's line, and the figures as they lie in memory.
void measure_once(const std::string& name, const std::string& heading, std::span<std::byte> figures,
                  const std::function<void()>& measure) {
  const std::filesystem::path path = folder() / name;
  const std::string line = heading + '\n';
  char* const bytes = reinterpret_cast<char*>(figures.data());
  std::error_code missing;
  if (!folder().empty() && std::filesystem::file_size(path, missing) == line.size() + figures.size()) {
    const std::string saved = read_file(path);
    if (saved.starts_with(line)) return void(saved.copy(bytes, figures.size(), line.size()));
  }
  measure();
  try {
    if (folder().empty()) fail("neither XDG_CACHE_HOME nor HOME is set");
    std::filesystem::create_directories(folder(), missing);  // writing the file says why not
    const AtomicFile file(path);
    file.write(line + std::string(bytes, figures.size()));
    file.commit();
  } catch (const Error& error) {
    log_warning("a measurement is not kept for the next start: {}", error.what());
  }
}

double first_link_seconds(const std::string& devices, double seconds_now) {
  measure_once(fmt::format("link-{:016x}", std::hash<std::string>()(devices)), "version 1: " + devices,
               std::as_writable_bytes(std::span(&seconds_now, 1)), [] {});
  return seconds_now;
}

void forget_measurements() {
  std::error_code missing;
  if (!folder().empty()) std::filesystem::remove_all(folder(), missing);
}

}  // namespace hearth
