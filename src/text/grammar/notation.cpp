#include "text/grammar/notation.h"

namespace hearth::grammar {

Expr space(Builder& builder) {
  constexpr uint32_t kMaxIndentation = 40;
  const Expr line_break = builder.choice({builder.text("\n"), builder.text("\r\n")});
  const Expr indentation = builder.repeat(builder.choice({builder.text(" "), builder.text("\t")}), 0, kMaxIndentation);
  return builder.choice({kEmpty, builder.text(" "), builder.sequence({builder.repeat(line_break, 1, 2), indentation})});
}

Notation json_notation(Builder& builder) {
  const Expr gap = space(builder);
  const auto opening = [&](std::string_view mark) { return builder.sequence({builder.text(mark), gap}); };
  const auto closing = [&](std::string_view mark) { return builder.sequence({gap, builder.text(mark)}); };
  const Quoting quoted{builder.text("\""), builder.text("\""), Escapes::json};
  return {.strings = {quoted},
          .keys = {quoted},
          .null = builder.text("null"),
          .yes = builder.text("true"),
          .no = builder.text("false"),
          .object_open = opening("{"),
          .colon = opening(":"),
          .comma = opening(","),
          .object_close = closing("}"),
          .empty_object = builder.sequence({builder.text("{"), closing("}")}),
          .array_open = opening("["),
          .array_close = closing("]"),
          .empty_array = builder.sequence({builder.text("["), closing("]")})};
}

Notation python_notation(Builder& builder) {
  Notation python = json_notation(builder);
  python.strings = {{builder.text("\""), builder.text("\""), Escapes::python_double_quoted},
                    {builder.text("'"), builder.text("'"), Escapes::python_single_quoted}};
  python.keys = python.strings;
  python.null = builder.choice({python.null, builder.text("None")});
  python.yes = builder.choice({python.yes, builder.text("True")});
  python.no = builder.choice({python.no, builder.text("False")});
  return python;
}

}  // namespace hearth::grammar
