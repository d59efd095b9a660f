#include "base/file.h"

#include <cmath>
#include <random>

#include "base/half.h"
#include "base/progress.h"
#include "scratch.h"

namespace hearth {
namespace {

TEST(File, CachedAndDirectReadsGiveAnyRange) {
  const Scratch scratch;
  std::mt19937 random(1);
  std::string pattern(4099, '\0');
  for (char& c : pattern) c = static_cast<char>(random());
  std::string content;
  while (content.size() < 9'000'000) content += pattern;  // more than two direct reads
  for (const ReadMode mode : {ReadMode::cached, ReadMode::direct}) {
    const File file(scratch.write("data", content), mode);
    EXPECT_TRUE(file.text() == content);
    for (int trial = 0; trial < 20; ++trial) {
      const size_t offset = trial == 0 ? 1 : random() % content.size();
      std::string piece(trial < 3 ? content.size() - offset : random() % 9000 % (content.size() - offset), '\0');
      file.read(offset, piece.size(), reinterpret_cast<uint8_t*>(piece.data()));
      EXPECT_EQ(content.compare(offset, piece.size(), piece), 0) << offset << " " << piece.size();
    }
    uint8_t byte = 0;
    EXPECT_THAT([&] { file.read(content.size(), 1, &byte); }, FailsWith("cut short"));
  }
}

TEST(File, NamesWhyItCannotBeOpened) {
  const Scratch scratch;
  EXPECT_THAT([&] { File(scratch / "absent"); }, FailsWith("absent: No such file"));
  EXPECT_THAT([&] { return File(scratch.path()).size(); }, FailsWith("not a regular file"));
}

TEST(AtomicFile, ChangesNothingUntilCommitted) {
  const Scratch scratch;
  const auto path = scratch.write("model", "old");
  AtomicFile(path).write("abandoned");
  EXPECT_EQ(read_file(path), "old");
  EXPECT_EQ(scratch.file_count(), 1);

  const AtomicFile file(path);
  file.write("new");
  EXPECT_EQ(read_file(path), "old");
  file.commit();
  EXPECT_EQ(read_file(path), "new");
  EXPECT_THAT([&] { AtomicFile(scratch.path()).commit(); }, FailsWith("not a regular file"));
}

TEST(Half, EveryValueFollowsTheStandardAndRoundsToEven) {
  for (uint16_t bits = 0; bits < 0x7C00; ++bits) {
    const float value = bits < 1024 ? std::ldexp(bits, -24) : std::ldexp(1024 + bits % 1024, bits / 1024 - 25);
    ASSERT_EQ(f16_to_float(bits), value);
    ASSERT_EQ(float_to_f16(-value), bits | 0x8000);
    const float middle = (value + (bits == 0x7BFF ? 65536 : f16_to_float(bits + 1))) / 2;
    ASSERT_EQ(float_to_f16(middle), bits + bits % 2);
    ASSERT_EQ(float_to_f16(std::nextafter(middle, 0.0F)), bits);
    ASSERT_EQ(float_to_f16(std::nextafter(middle, INFINITY)), bits + 1);
  }
  EXPECT_EQ(f16_to_float(0xFC00), -INFINITY);
  EXPECT_TRUE(std::isnan(f16_to_float(float_to_f16(NAN))));
  EXPECT_EQ(bf16_to_float(float_to_bf16(1 + 0x1p-8F)), 1);
  EXPECT_EQ(bf16_to_float(float_to_bf16(1 + 0x3p-8F)), 1 + 0x1p-6F);
  EXPECT_TRUE(std::isnan(bf16_to_float(float_to_bf16(float_from_bits(0x7FFFFFFF)))));
}

TEST(Progress, FormatsBytes) {
  EXPECT_EQ(format_bytes(1023), "1023 B");
  EXPECT_EQ(format_bytes(1.25 * (1 << 30)), "1.25 GiB");
  EXPECT_EQ(format_bytes(269060552), "256.6 MiB");
}

}  // namespace
}  // namespace hearth
