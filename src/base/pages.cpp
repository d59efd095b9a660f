#include "base/pages.h"

#include <sys/mman.h>

#include <atomic>

#include "base/error.h"
#include "base/log.h"
#include "base/portable.h"
#include "base/process.h"

namespace hearth {
namespace {

std::atomic<bool> locking = false;

}  // namespace

void lock_new_pages(bool lock) { locking = lock; }

Pages::Pages(size_t bytes, Size size) {
  constexpr size_t kHugePage = size_t{2} << 20;
  const size_t length = bytes + kHugePage;
  void* address = mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (address == MAP_FAILED) fail("out of memory: cannot allocate {} MiB", bytes >> 20);
  mapping_ = {address, [length](void* start) { munmap(start, length); }};
  const auto place = reinterpret_cast<size_t>(address);
  start_ = static_cast<uint8_t*>(address) + (round_up(place, kHugePage) - place);
  if (size == Size::huge) madvise(start_, bytes, MADV_HUGEPAGE);
  if (locking && mlock2(start_, bytes, MLOCK_ONFAULT) != 0 && locking.exchange(false)) {
    log_warning("cannot lock {} MiB more in RAM; `ulimit -l` sets the limit", ceil_div(bytes, size_t{1} << 20));
  }
}

}  // namespace hearth
