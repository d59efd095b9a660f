#include "cli/records.h"

#include <fmt/format.h>

#include <algorithm>
#include <ctime>
#include <nlohmann/json.hpp>

namespace hearth {
namespace {

std::string markdown_cell(std::string_view text) {
  std::string cell;
  for (const char c : text) {
    if (c == '|' || c == '<' || c == '\\' || c == '[') cell += '\\';
    cell += static_cast<uint8_t>(c) < ' ' ? ' ' : c;
  }
  return cell;
}

std::string in_quotes(const Record& value, char quote) {
  std::string cell(1, quote);
  for (const char c : value.is_boolean() ? (value ? "1" : "0") : text_of(value)) cell.append(c == quote ? 2 : 1, c);
  return cell + quote;
}

template <class Write>
std::string joined(const Record& record, std::string_view separator, Write write) {
  std::string line;
  for (const auto& item : record.items()) {
    if (!item.value().is_array()) line.append(line.empty() ? "" : separator).append(write(item.key(), item.value()));
  }
  return line;
}

std::string key_alone(const std::string& key, const Record& /*value*/) { return key; }

}  // namespace

std::string markdown_row(const Cells& cells, const std::vector<int>& widths) {
  std::string row = "|";
  for (size_t i = 0; i < cells.size(); ++i) {
    const std::string cell = markdown_cell(cells[i]);
    row += widths[i] < 0 ? fmt::format(" {:<{}} |", cell, -widths[i]) : fmt::format(" {:>{}} |", cell, widths[i]);
  }
  return row + '\n';
}

std::string markdown_rule(const std::vector<int>& widths) {
  std::string rule = "|";
  for (const int width : widths) rule += fmt::format(" {:->{}} |", width < 0 ? '-' : ':', std::abs(width));
  return rule + '\n';
}

std::string markdown_table(const std::vector<Cells>& rows, size_t text_columns) {
  std::vector<int> widths;
  for (size_t i = 0; i < rows[0].size(); ++i) {
    int width = 3;
    for (const Cells& row : rows) {
      const auto starts_character = [](char c) { return (c & 0xC0) != 0x80; };
      width = std::max(width, static_cast<int>(std::ranges::count_if(markdown_cell(row[i]), starts_character)));
    }
    widths.push_back(i < text_columns ? -width : width);
  }
  std::string table = markdown_row(rows[0], widths) + markdown_rule(widths);
  for (size_t i = 1; i < rows.size(); ++i) table += markdown_row(rows[i], widths);
  return table;
}

std::string csv_header(const Record& record) { return joined(record, ",", key_alone) + '\n'; }

std::string csv_row(const Record& record) {
  const auto cell = [](const std::string& /*key*/, const Record& value) {
    // A spreadsheet would run these as formulas, quoted or not.
    const bool is_formula = value.is_string() && text_of(value).find_first_of("=+-@\t\r") == 0;
    return in_quotes(is_formula ? Record('\'' + text_of(value)) : value, '"');
  };
  return joined(record, ",", cell) + '\n';
}

std::string sql_table(std::string_view table, const Record& record) {
  const auto column = [](const std::string& key, const Record& value) {
    return fmt::format("  {} {}", key, value.is_string() ? "TEXT" : value.is_number_float() ? "REAL" : "INTEGER");
  };
  return fmt::format("CREATE TABLE IF NOT EXISTS {} (\n{}\n);\n\n", table, joined(record, ",\n", column));
}

std::string sql_row(std::string_view table, const Record& record) {
  const auto cell = [](const std::string& /*key*/, const Record& value) { return in_quotes(value, '\''); };
  return fmt::format("INSERT INTO {} ({}) VALUES ({});\n", table, joined(record, ", ", key_alone),
                     joined(record, ", ", cell));
}

std::string json_text(const Record& record, int indent) {
  return record.dump(indent, ' ', false, Record::error_handler_t::replace);
}

Record parse_record(std::string_view text) {
  constexpr int kDeepest = 64;
  bool too_deep = false;
  const auto keeps = [&](int depth, Record::parse_event_t, const Record&) { return !(too_deep |= depth > kDeepest); };
  Record record = Record::parse(text, keeps, false);
  return too_deep || record.is_discarded() ? Record() : std::move(record);
}

const Record& field(const Record& record, std::string_view path) {
  static const Record null;
  const Record::json_pointer pointer{std::string(path)};
  return record.contains(pointer) ? record.at(pointer) : null;
}

std::string text_of(const Record& value) {
  if (value.is_null()) return "";
  return value.is_string() ? value.get<std::string>() : json_text(value);
}

std::string utc_time_now() {
  const std::time_t now = std::time(nullptr);
  char text[32];
  return {text, std::strftime(text, sizeof text, "%FT%TZ", std::gmtime(&now))};
}

}  // namespace hearth
