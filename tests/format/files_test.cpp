#include <numeric>
#include <random>

#include "format/gguf.h"
#include "format/gguf_header.h"
#include "format/safetensors.h"
#include "scratch.h"

namespace hearth {
namespace {

using testing::ElementsAre;

constexpr std::string_view kLfsPointer = "version https://git-lfs.github.com/spec/v1\r\noid sha256:0123\r\nsize 1\r\n";

template <class T>
std::string bytes_of(T value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

Tensor counting(const std::string& name, int64_t columns, int64_t rows, int64_t matrices = 1) {
  std::vector<float> values(columns * rows * matrices);
  std::iota(values.begin(), values.end(), 0.0F);
  Tensor tensor = tensor_of_floats(name, columns, values);
  tensor.rows = rows;
  tensor.matrices = matrices;
  return tensor;
}

TEST(Tensor, SlicesTakeRowsOfEachMatrix) {
  const Tensor slice = slice_rows(counting("t", 1, 4, 3), 1, 2);
  EXPECT_THAT(read_floats(slice), ElementsAre(1, 2, 5, 6, 9, 10));
  EXPECT_EQ(slice.mapped, nullptr);
  std::array<float, 3> across{};
  slice.read_rows(1, 3, reinterpret_cast<uint8_t*>(across.data()));
  EXPECT_THAT(across, ElementsAre(2, 5, 6));

  const Tensor matrix = counting("t", 2, 4);
  EXPECT_EQ(slice_rows(matrix, 3, 1).mapped, matrix.mapped + 24);
  EXPECT_NE(slice_rows(matrix, 0, 2).name, slice_rows(matrix, 2, 2).name);
  EXPECT_THAT([&] { slice_rows(matrix, 3, 2); }, FailsWith("has 4 rows"));
}

class Gguf : public testing::Test {
 protected:
  Gguf() {
    model_.metadata.set_text("name", "tiny");
    model_.metadata.set_integer("count", -3, ValueType::i16);
    model_.metadata.set_number("epsilon", 0.5);
    model_.metadata.set_flag("on", true);
    model_.metadata.set_texts("tokens", {"a", "", "\n"});
    model_.metadata.set_integers("types", {1, -2});
    model_.add(counting("experts", 3, 2, 2));
    model_.add(counting("norm", 8, 1));
    write_gguf(model_, scratch_ / "whole");
    bytes_ = read_file(scratch_ / "whole");
  }

  auto opening(const std::string& content) {
    return [this, content] { read_gguf(scratch_.write("damaged", content)); };
  }

  // Overwrites the file's bytes that lie `skip` after `marker`.
  auto opening_with(std::string_view marker, size_t skip, const std::string& patch) {
    return opening(std::string(bytes_).replace(bytes_.find(marker) + marker.size() + skip, patch.size(), patch));
  }

  std::filesystem::path write_part(int number) {
    ModelFile part{.metadata = number == 1 ? model_.metadata : Metadata{}};
    part.metadata.set_integer("split.no", number - 1, ValueType::u16);
    part.metadata.set_integer("split.count", 3, ValueType::u16);
    part.metadata.set_integer("split.tensors.count", 2, ValueType::i32);
    if (number > 1) part.add(model_.find(number == 2 ? "experts" : "norm"));
    const auto path = scratch_ / SplitName{"t", 1, 3}.name_of_part(number);
    write_gguf(part, path);
    return path;
  }

  Scratch scratch_;
  ModelFile model_;
  std::string bytes_;
};

TEST_F(Gguf, ReadsWhatWasWritten) {
  const ModelFile file = read_gguf(scratch_ / "whole");
  const Metadata& metadata = file.metadata;
  EXPECT_EQ(metadata.text("name"), "tiny");
  EXPECT_EQ(metadata.integer("count"), -3);
  EXPECT_EQ(metadata.number("count"), -3);
  EXPECT_EQ(metadata.number("epsilon"), 0.5);
  EXPECT_TRUE(metadata.flag("on", false));
  EXPECT_THAT(metadata.texts("tokens"), ElementsAre("a", "", "\n"));
  EXPECT_THAT(metadata.integers("types"), ElementsAre(1, -2));
  EXPECT_EQ(metadata.integer("absent", 7), 7);
  EXPECT_THAT([&] { metadata.integer("absent"); }, FailsWith("lacks absent"));
  EXPECT_THAT([&] { metadata.integer("name", 0); }, FailsWith("name should be one integer"));
  EXPECT_THAT([&] { metadata.texts("types"); }, FailsWith("types should hold strings"));

  const Tensor experts = file.find("experts");
  EXPECT_EQ(std::tuple(experts.columns, experts.rows, experts.matrices), std::tuple(3, 2, 2));
  EXPECT_EQ(read_floats(experts), read_floats(model_.find("experts")));
  EXPECT_EQ(reinterpret_cast<const float*>(file.find("norm").mapped)[7], 7);
  EXPECT_NO_THROW(opening_with("GGUF", 0, bytes_of(2))());
}

TEST_F(Gguf, NamesWhatStandsInPlaceOfAModel) {
  EXPECT_THAT(opening(""), FailsWith("is empty"));
  EXPECT_THAT(opening(std::string(kLfsPointer)), FailsWith("Git LFS pointer"));
  EXPECT_THAT(opening("\xEF\xBB\xBF\n<!DOCTYPE html><html>"), FailsWith("web page"));
  EXPECT_THAT(opening("PK\3\4"), FailsWith("not a GGUF file"));
  EXPECT_THAT(opening(bytes_of<uint64_t>(7) + "{\"a\":1}"), FailsWith("is a safetensors file"));
  EXPECT_THAT(opening_with("GGUF", 0, bytes_of(1)), FailsWith("version 1"));
  EXPECT_THAT(opening_with("GGUF", 0, bytes_of(3 << 24)), FailsWith("big-endian"));
}

TEST_F(Gguf, EveryPrefixIsCutShort) {
  for (size_t length = 1; length < bytes_.size(); ++length) {
    ASSERT_THAT([&] { parse_gguf_header(bytes_.substr(0, length), "f"); }, FailsWith("cut short")) << length;
  }
}

TEST_F(Gguf, ChecksSizesBeforeUsingThem) {
  const std::string huge = bytes_of(uint64_t{1} << 62);
  EXPECT_THAT(opening_with("GGUF", 4, huge), FailsWith("tensors, and the limit"));
  EXPECT_THAT(opening_with("GGUF", 12, huge), FailsWith("keys, and the limit"));
  EXPECT_THAT(opening_with("name", 4, huge), FailsWith("cut short"));
  EXPECT_THAT(opening_with("tokens", 8, huge), FailsWith("array elements"));
  EXPECT_THAT(opening_with("tokens", 8, bytes_of(1 << 20)), FailsWith("cut short"));
  EXPECT_THAT(opening_with("tokens", 4, bytes_of(9)), FailsWith("array of arrays"));
  EXPECT_THAT(opening_with("experts", 12, huge), FailsWith("impossibly large"));
  EXPECT_THAT(opening_with("norm", 12, bytes_of(34)), FailsWith("norm in weight format TQ1_0"));
  EXPECT_THAT(opening_with("norm", 12, bytes_of(2)), FailsWith("blocks of 32"));
  EXPECT_THAT(opening_with("norm", 16, bytes_of(32)), FailsWith("out of place"));
  EXPECT_THAT(opening_with("nor", 0, "\n"), FailsWith("unprintable"));
}

TEST_F(Gguf, DamagedBytesAreRefusedOrStayWithinTheFile) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 2000; ++trial) {
    std::string damaged = bytes_;
    for (int i = 0; i <= trial % 3; ++i) damaged[random() % damaged.size()] = static_cast<char>(random());
    try {
      for (const auto& [shape, offset] : parse_gguf_header(damaged, "f").tensors) {
        ASSERT_LE(offset + shape.bytes(), damaged.size());
      }
    } catch (const Error& error) {
      ASSERT_EQ(std::string_view(error.what()).find('\n'), std::string_view::npos);
    }
  }
}

TEST_F(Gguf, AnyPartOpensASplitFile) {
  const std::array parts = {write_part(1), write_part(2), write_part(3)};
  for (const auto& part : parts) {
    write_gguf(read_gguf(part), scratch_ / "joined");
    EXPECT_EQ(read_file(scratch_ / "joined"), bytes_);
  }
  const auto open_first = [&] { read_gguf(parts[0]); };
  EXPECT_THAT(opening(read_file(parts[0])), FailsWith("one of 3 parts"));
  scratch_.write(parts[1], read_file(parts[0]));
  EXPECT_THAT(open_first, FailsWith("is not part 2 of 3"));
  std::filesystem::remove(parts[1]);
  EXPECT_THAT(open_first, FailsWith("part 2 of 3 is missing: " + parts[1].string()));
  scratch_.write(parts[0], kLfsPointer);
  EXPECT_THAT(open_first, FailsWith("Git LFS pointer"));
}

TEST_F(Gguf, AFailedWriteKeepsTheOldFile) {
  model_.tensors["norm"].read_rows = [](int64_t, int64_t, uint8_t*) { fail("the source is gone"); };
  EXPECT_THAT([&] { write_gguf(model_, scratch_ / "whole"); }, FailsWith("gone"));
  model_.metadata.set_integer("count", -1);
  EXPECT_THAT([&] { write_gguf(model_, scratch_ / "whole"); }, FailsWith("does not fit"));
  EXPECT_EQ(read_file(scratch_ / "whole"), bytes_);
  EXPECT_EQ(scratch_.file_count(), 1);
}

std::string safetensors(const std::string& header, const std::string& data = "12345678") {
  return bytes_of<uint64_t>(header.size()) + header + data;
}

std::string entry(const std::string& name, const std::string& dtype, const std::string& shape,
                  const std::string& offsets) {
  return '"' + name + R"(":{"dtype":")" + dtype + R"(","shape":[)" + shape + R"(],"data_offsets":[)" + offsets + "]}";
}

TEST(Safetensors, ReadsShardsThatAnIndexNames) {
  const Scratch scratch;
  scratch.write("a", safetensors(R"({"__metadata__":{},)" + entry("w", "BF16", "2,1,2", "0,8") + "}  ",
                                 bytes_of(uint64_t{0x4080404040003F80})));
  scratch.write("b", safetensors("{" + entry("codes", "U8", "1,2,2,2", "0,8") + "}"));
  const std::string index(kSafetensorsIndexName);
  scratch.write(index, "\xEF\xBB\xBF{\r\n\"weight_map\": {\"w\": \"a\", \"codes\": \"b\"}}\r\n");
  const SafeTensors tensors = read_safetensors(scratch.path());

  const Tensor w = tensors.at("w").tensor();
  EXPECT_EQ(std::tuple(w.columns, w.rows, w.matrices), std::tuple(2, 1, 2));
  EXPECT_THAT(read_floats(w), ElementsAre(1, 2, 3, 4));
  const SafeTensor& codes = tensors.at("codes");
  EXPECT_THAT(codes.shape, ElementsAre(1, 2, 2, 2));
  std::array<uint8_t, 2> bytes{};
  codes.read(6, 2, bytes.data());
  EXPECT_THAT(bytes, ElementsAre('7', '8'));
  EXPECT_THAT([&] { codes.read(7, 2, bytes.data()); }, FailsWith("smaller"));
  EXPECT_THAT([&] { codes.tensor(); }, FailsWith("stored as U8"));

  const auto open = [&] { read_safetensors(scratch.path()); };
  std::filesystem::remove(scratch / "b");
  EXPECT_THAT(open, FailsWith("/b: No such file"));
  scratch.write(index, R"({"weight_map": {"w": "../a"}})");
  EXPECT_THAT(open, FailsWith("outside its folder"));
}

TEST(Safetensors, NamesWhatIsWrong) {
  const auto parsing = [](const std::string& content) { return [content] { parse_safetensors(content, "f"); }; };
  const auto with = [&](const std::string& entries) { return parsing(safetensors("{" + entries + "}")); };
  EXPECT_THAT(parsing(""), FailsWith("is empty"));
  EXPECT_THAT(parsing(std::string(kLfsPointer)), FailsWith("Git LFS pointer"));
  EXPECT_THAT(parsing("<html><body>Sign in"), FailsWith("web page"));
  EXPECT_THAT(parsing(bytes_of(~uint64_t{0}) + "{}"), FailsWith("claims a header"));
  EXPECT_THAT(parsing(bytes_of(uint64_t{100}) + "{}"), FailsWith("cut short"));
  EXPECT_THAT(with("oops"), FailsWith("not JSON"));
  EXPECT_THAT(with("\"w\":" + std::string(100000, '[')), FailsWith("nests deeper"));
  EXPECT_THAT(with("\"w\":1"), FailsWith("lacks a dtype"));
  EXPECT_THAT(with(entry("w", "F32", "-2", "0,8")), FailsWith("lacks a dtype, a shape"));
  EXPECT_THAT(with(entry("w", "F32", "3", "0,8")), FailsWith("do not match"));
  EXPECT_THAT(with(entry("w", "F32", "4", "0,16")), FailsWith("cut short"));
  EXPECT_THAT(with(entry("w", "U8", "4294967296,4294967296", "0,0")), FailsWith("impossibly large"));
  EXPECT_THAT(with(entry("v", "F32", "2", "0,8") + "," + entry("w", "F32", "2", "0,8")), FailsWith("overlap"));
}

}  // namespace
}  // namespace hearth
