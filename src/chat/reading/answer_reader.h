#pragma once

#include <memory>
#include <string>
#include <vector>

#include "chat/dialects/dialect.h"
#include "chat/part.h"
#include "chat/reading/markers.h"
#include "chat/toolset.h"

namespace hearth {

// Where in its answer a model is.
enum class AnswerPlace : uint8_t { boundary, thought, text, arguments };

// How one answer is to be read.
struct Reading {
  const Dialect* dialect = nullptr;
  const Markers* markers = nullptr;
  std::shared_ptr<const Toolset> tools;       // those that may be called
  AnswerPlace start = AnswerPlace::boundary;  // where the prompt leaves off
  bool thinks = false;                        // the model is one that does, so that a thought's markers are never text
  bool literal = false;  // once the text has begun, nothing in it is a marker: a grammar governs it
};

struct AnswerPiece {
  Part part = Part::text;
  std::string text;  // not empty
};

// Splits an answer into text, thoughts and calls, token by token. The result does not depend on how ordinary text is
// divided into tokens, and nothing is taken back.
class AnswerReader {
 public:
  explicit AnswerReader(Reading reading);

  std::vector<AnswerPiece> add(Token token);
  std::vector<AnswerPiece> finish(bool cut_off);  // what was held back

  AnswerPlace place() const { return place_; }
  int boundaries() const { return boundaries_; }  // passed since the start
  int calls() const { return calls_; }            // that are complete

  // The symbols of the call that is open, or that a marker outside a thought has announced. Empty if there is none.
  std::string_view open_call() const;
  std::string pending() const { return symbols_.pending(); }

 private:
  void read(std::string symbols);
  void read_plain(char symbol);
  std::string read_arguments(char symbol);
  bool begins_heading(char symbol) const;
  Heading read_heading() const;
  Heading read_common_heading() const;
  std::string follow(const Heading& heading);
  void move_to(AnswerPlace place);
  void emit(Part part, std::string_view text);

  Reading reading_;
  SymbolReader symbols_;
  AnswerPlace place_;
  std::string heading_;  // from a marker on, until it is clear what that announces
  std::string call_;     // the open call's symbols
  std::unique_ptr<ArgumentsReader> arguments_;
  size_t newlines_ = 0;          // held back, because those around a thought or call are only layout
  size_t skipped_newlines_ = 0;  // how many more may be dropped before a thought or text begins
  bool has_text_ = false;
  int boundaries_ = 0, calls_ = 0;
  std::vector<AnswerPiece> pieces_;
};

}  // namespace hearth
