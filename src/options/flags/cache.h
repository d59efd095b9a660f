#pragma once

namespace hearth {

struct CacheOptions {};

}  // namespace hearth
