#include "text/grammar/schema/formats.h"

#include <map>

namespace hearth::grammar {
namespace {

// RFC 3339, without leap seconds and the year 0, which many parsers refuse.
std::string date() {
  const std::string fourth = "(0[48]|[2468][048]|[13579][26])";
  const std::string day = R"(((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31))";
  return R"((?!0000)(\d{4}-)" + day + R"(|(\d\d)" + fourth + "|" + fourth + "00)-02-29)";
}

std::string time() { return R"(([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d{1,9})?(Z|[+-]([01]\d|2[0-3]):[0-5]\d))"; }

std::string duration() {
  const auto units = [](std::string_view names) {  // one or more neighbours out of three
    const auto unit = [&](int i) { return std::string(R"(\d{1,9})") + names[i]; };
    const std::string from_second = unit(1) + "(" + unit(2) + ")?";
    return "(" + unit(0) + "(" + from_second + ")?|" + from_second + "|" + unit(2) + ")";
  };
  const std::string clock = "T" + units("HMS");
  return "P(" + units("YMD") + "(" + clock + ")?|" + clock + R"(|\d{1,9}W))";
}

std::string ipv6() {
  const std::string group = "[0-9a-fA-F]{1,4}";
  const auto groups = [&](int least, int most) {
    return group + "(:" + group + "){" + std::to_string(least - 1) + "," + std::to_string(most - 1) + "}";
  };
  std::string forms = groups(8, 8);
  for (int before = 0; before <= 7; ++before) {
    forms += "|" + (before > 0 ? groups(before, before) : "") + "::";
    if (before < 7) forms += "(" + groups(1, 7 - before) + ")?";
  }
  return forms;
}

std::map<std::string_view, Format> all_formats() {
  const std::string octet = R"((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d))";
  const std::string label = "[a-zA-Z0-9](-?[a-zA-Z0-9]){0,30}";  // at most 61 characters
  const std::string host = "(" + label + R"(\.){0,3})" + label;
  const std::string atom = "[a-zA-Z0-9_%+'-]+";
  const std::string email = atom + R"((\.)" + atom + ")*@(" + label + R"(\.){1,3}[a-zA-Z]{2,24})";
  const std::string plain = R"([\w.~!$&'()*+,;=-]|%[0-9a-fA-F]{2})";
  const std::string segments = "(/(" + plain + "|[:@])*)*", query = "(" + plain + "|[:@/?])*";
  const std::string ending = R"((\?)" + query + ")?(#" + query + ")?";
  const std::string uri =
      "[a-zA-Z][a-zA-Z0-9+.-]{0,15}:(//(" + host + R"((:\d{1,5})?)?|()" + plain + "|[:@])+)" + segments + ending;
  const std::string reference = uri + "|(?!//)(" + plain + ")*" + segments + ending;
  const std::string pointer = "(/([^/~]|~[01])*)*";
  std::map<std::string_view, Format> formats{
      {"date", {date(), true}},
      {"time", {time(), true}},
      {"date-time", {date() + "T" + time(), true}},
      {"duration", {duration()}},
      {"uuid", {"[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}", true}},
      {"ipv4", {octet + R"((\.)" + octet + "){3}", true}},
      {"ipv6", {ipv6()}},
      {"hostname", {host}},
      {"idn-hostname", {host}},
      {"email", {email}},
      {"idn-email", {email}},
      {"uri", {uri}},
      {"iri", {uri}},
      {"uri-reference", {reference}},
      {"iri-reference", {reference}},
      {"json-pointer", {pointer}},
      {"relative-json-pointer", {R"((0|[1-9]\d{0,8})(#|)" + pointer + ")"}},
      {"uri-template", {}},
      {"regex", {}},
  };
  for (auto& [name, format] : formats) {
    if (!format.pattern.empty()) format.pattern = "^(" + format.pattern + ")$";
  }
  return formats;
}

}  // namespace

const Format* find_format(std::string_view name) {
  static const std::map<std::string_view, Format> kFormats = all_formats();
  const auto found = kFormats.find(name);
  return found != kFormats.end() ? &found->second : nullptr;
}

}  // namespace hearth::grammar
