#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace hearth {

// How a value is stored. The numbers are GGUF's.
enum class ValueType : uint8_t { u8, i8, u16, i16, u32, i32, f32, boolean, string, array, u64, i64, f64 };

// A scalar, which is held as a list of one, or an array.
struct MetadataValue {
  ValueType type = ValueType::u32;  // of each element
  bool is_array = false;
  std::vector<int64_t> integers;  // booleans too
  std::vector<double> numbers;
  std::vector<std::string_view> texts;
  std::shared_ptr<const void> text_owner;

  size_t size() const { return integers.size() + numbers.size() + texts.size(); }
};

// Typed values under GGUF's keys. A getter fails, naming the key, where the value is of another kind, or is missing and
// has no fallback. Views last until their key is set again or the last copy of the Metadata is gone.
class Metadata {
 public:
  using Entries = std::map<std::string, MetadataValue, std::less<>>;

  bool has(std::string_view key) const { return find(key) != nullptr; }
  const MetadataValue* find(std::string_view key) const;
  const Entries& entries() const { return entries_; }

  int64_t integer(std::string_view key) const;
  int64_t integer(std::string_view key, int64_t fallback) const;
  float number(std::string_view key) const;  // takes an integer too
  float number(std::string_view key, float fallback) const;
  bool flag(std::string_view key, bool fallback) const;
  std::string_view text(std::string_view key) const;
  std::string_view text(std::string_view key, std::string_view fallback) const;

  // Empty for a missing key; one element for a scalar. Booleans count as integers.
  std::span<const int64_t> integers(std::string_view key) const;
  std::span<const double> numbers(std::string_view key) const;
  std::span<const std::string_view> texts(std::string_view key) const;

  // The default types are those that llama.cpp expects of nearly every key.
  void set_integer(std::string_view key, int64_t value, ValueType type = ValueType::u32);
  void set_number(std::string_view key, double value);
  void set_flag(std::string_view key, bool value);
  void set_text(std::string_view key, std::string value);
  void set_integers(std::string_view key, std::vector<int64_t> values, ValueType type = ValueType::i32);
  void set_numbers(std::string_view key, std::vector<double> values);
  void set_texts(std::string_view key, std::vector<std::string> values);
  void set(std::string_view key, MetadataValue value);

  void erase(std::string_view key);
  // Does nothing if `from` is missing.
  void rename(std::string_view from, std::string_view to);

 private:
  Entries entries_;
};

}  // namespace hearth
