// Prints the token ids of a file as `llama-tokenize --ids --no-bos` does, so that both can be timed from outside.
#include <fmt/ranges.h>

#include "base/file.h"
#include "format/gguf.h"
#include "text/tokenizer.h"

int main(int count, char** arguments) {
  if (count != 3) {
    fmt::println(stderr, "usage: hearth_tokenize MODEL.gguf TEXT_FILE");
    return 2;
  }
  const hearth::Tokenizer tokenizer(hearth::read_gguf(arguments[1]));
  fmt::println("{}", tokenizer.encode(hearth::read_file(arguments[2]), hearth::Controls::as_tokens));
}
