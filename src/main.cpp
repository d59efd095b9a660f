#include <pwd.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>

#include "cli/commands.h"

namespace {

// Before any thread starts: the home that `env -i` leaves out, and where a package keeps its descriptions of terminals.
void complete_environment() {
  if (std::getenv("HOME") == nullptr) {
    if (const passwd* user = getpwuid(getuid())) setenv("HOME", user->pw_dir, 1);
  }
  std::error_code unknown;
  const std::filesystem::path root = std::filesystem::canonical("/proc/self/exe", unknown).parent_path().parent_path();
  const char* given = std::getenv("TERMINFO_DIRS");
  setenv("TERMINFO_DIRS", ((root / "lib/hearth/terminfo:").string() + (given != nullptr ? given : "")).c_str(), 1);
}

}  // namespace

int main(int argc, char** argv) {
  complete_environment();
  return hearth::run_program(argv[0], {argv + 1, argv + argc});
}
