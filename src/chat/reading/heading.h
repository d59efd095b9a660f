#pragma once

#include <string>
#include <string_view>

#include "chat/reading/symbols.h"

namespace hearth {

// What some symbols that begin with a marker announce.
struct Heading {
  enum class Kind : uint8_t {
    undecided,
    none,      // the marker is out of place
    boundary,  // a message has ended, and another may begin
    text,
    thought,
    call,  // its arguments follow
  };

  Kind kind = Kind::none;
  size_t size = 0;     // in symbols
  std::string name;    // of a call's tool
  bool marked = true;  // false: only the name of a declared tool tells this call from text
};

// Matches a heading from left to right. After a step that fails or runs out of symbols, the later ones do nothing.
class HeadingMatch {
 public:
  explicit HeadingMatch(std::string_view symbols) : symbols_(symbols) {}

  bool accept(std::string_view expected);  // passes it if it is next
  bool accept(char expected) { return accept({&expected, 1}); }
  HeadingMatch& expect(std::string_view expected);
  HeadingMatch& expect(char expected) { return expect({&expected, 1}); }
  HeadingMatch& look_at(std::string_view any);  // expects one of these symbols without passing it
  HeadingMatch& skip(std::string_view any = " \n\t\r");
  std::string name(std::string_view ends);  // at least one symbol, up to a marker, a line's end or one of `ends`

  Heading as(Heading::Kind kind, std::string name = {}) const;

 private:
  void stop(Heading::Kind why);

  std::string_view symbols_;
  size_t at_ = 0;
  bool stopped_ = false;
  Heading::Kind why_ = Heading::Kind::none;
};

// {"name": "tide", "arguments": and so on, up to the brace that opens the arguments.
Heading read_json_heading(HeadingMatch match);

}  // namespace hearth
