#pragma once

#include "device/host_executable.h"

namespace hearth::reference {

size_t page_bytes(const KvCache& cache);
size_t cache_bytes(const KvCache& cache, const Capacity& capacity);

void attention(const Attention& op, const HostExecutable& values, const Pages& cache);

}  // namespace hearth::reference
