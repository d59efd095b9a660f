#include "base/pages.h"

#include <sys/mman.h>

#include "base/error.h"
#include "base/portable.h"

namespace hearth {

Pages::Pages(size_t bytes, Size size) {
  constexpr size_t kHugePage = size_t{2} << 20;
  const size_t length = bytes + kHugePage;
  void* address = mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (address == MAP_FAILED) fail("out of memory: cannot allocate {} MiB", bytes >> 20);
  mapping_ = {address, [length](void* start) { munmap(start, length); }};
  const auto place = reinterpret_cast<size_t>(address);
  start_ = static_cast<uint8_t*>(address) + (round_up(place, kHugePage) - place);
  if (size == Size::huge) madvise(start_, bytes, MADV_HUGEPAGE);
}

}  // namespace hearth
