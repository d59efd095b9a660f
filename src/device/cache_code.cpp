#include "device/cache_code.h"

#include <array>

#include "base/error.h"

namespace hearth {
namespace {

struct NamedCode {
  std::string_view name;
  CacheCode code;
};

// The uneven levels come from Lloyd's algorithm on Gaussian numbers, with the search over trials in its loop. They are
// lopsided because the peak always lands on the negative side.
// clang-format off
constexpr std::array<NamedCode, 10> kCodes{{  // in the order of CacheType
  {"f16", {16}},
  {"bf16", {16}},
  {"f32", {32}},
  {"q8_0", {8, 128, 1, 127}},
  {"q5_0", {5, 32, 8, 110, 4, {-126, -115, -101, -90, -79, -70, -62, -54, -47, -40, -34, -28, -22, -16, -11, -6,
                               0, 5, 11, 16, 22, 28, 34, 41, 47, 54, 61, 68, 77, 86, 97, 108}}},
  {"iq4_nl", {4, 32, 8, 104, 5, {-126, -102, -78, -61, -46, -33, -21, -10, 1, 12, 23, 36, 49, 63, 80, 101}}},
  {"q4_0", {4, 32, 1, 128, 0, {-128, -112, -96, -80, -64, -48, -32, -16, 0, 16, 32, 48, 64, 80, 96, 112}}},
  {"turbo4", {4, 64, 8, 104, 6, {-126, -99, -78, -61, -46, -33, -22, -10, 1, 12, 23, 36, 49, 64, 82, 105}}},
  {"turbo3", {3, 128, 8, 100, 10, {-108, -66, -39, -16, 5, 27, 52, 87}}},
  {"turbo2", {2, 128, 4, 110, 23, {-81, -26, 19, 70}}},
}};
// clang-format on

}  // namespace

const CacheCode& cache_code(CacheType type) { return kCodes.at(static_cast<size_t>(type)).code; }

std::string_view name_of(CacheType type) { return kCodes.at(static_cast<size_t>(type)).name; }

CacheType cache_type_named(std::string_view name) {
  if (name == "q4_1") return CacheType::iq4_nl;
  if (name == "q5_1") return CacheType::q5_0;
  std::string known;
  for (size_t type = 0; type < kCodes.size(); ++type) {
    if (kCodes[type].name == name) return static_cast<CacheType>(type);
    known.append(kCodes[type].name).append(", ");
  }
  fail("'{}' is no cache type; there are {}q4_1 and q5_1", name, known);
}

float bits_of(CacheType type) {
  const CacheCode& code = cache_code(type);
  return static_cast<float>(code.bits) + (code.quantised() ? 16 / static_cast<float>(code.group) : 0);
}

}  // namespace hearth
