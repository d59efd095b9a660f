#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

// Results as lines of Markdown, CSV, JSON and SQL. Whatever a name holds, it stays text.
namespace hearth {

using Record = nlohmann::ordered_json;
using Cells = std::vector<std::string>;

// Each cell is padded to its width: on the left, or on the right where the width is negative.
std::string markdown_row(const Cells& cells, const std::vector<int>& widths);
std::string markdown_rule(const std::vector<int>& widths);
// The first row has the titles, and the first `text_columns` are aligned left.
std::string markdown_table(const std::vector<Cells>& rows, size_t text_columns);

// These leave out a record's arrays.
std::string csv_header(const Record& record);
std::string csv_row(const Record& record);
std::string sql_table(std::string_view table, const Record& record);
std::string sql_row(std::string_view table, const Record& record);

std::string json_text(const Record& record, int indent = -1);

// Null if the text is not JSON, or is nested too deeply.
Record parse_record(std::string_view text);

// The value at a path such as "/usage/prompt_tokens", or null.
const Record& field(const Record& record, std::string_view path);

// A text as it is, nothing for null, and anything else as JSON.
std::string text_of(const Record& value);

std::string utc_time_now();  // RFC 3339

}  // namespace hearth
