// Shows the oracle tests what Hearth makes of a model.
//
//   model_probe logits MODEL OUT DEVICE PIECE <ids   writes [token][vocabulary] floats, from steps of PIECE tokens;
//                                                    DEVICE is reference, cpu or auto
//   model_probe states MODEL OUT DEVICE PIECE <ids   the same for final hidden states
//   model_probe drafts MODEL OUT DEVICE DEPTH DRAFTER <ids   the drafter's logits for the last DEPTH tokens
//   model_probe gguf MODEL OUT                       writes the model as it is opened
#include <algorithm>
#include <fstream>
#include <iostream>
#include <iterator>

#include "base/error.h"
#include "device/cpu/cpu_device.h"
#include "device/reference/reference_device.h"
#include "format/gguf.h"
#include "model/drafters/drafter.h"
#include "model/harness.h"
#include "model/load.h"

namespace hearth {
namespace {

std::unique_ptr<Runner> load_on(const std::string& device, const ModelFile& file, int context, int piece, bool states) {
  if (device == "reference") return run_on(make_reference_device(), build_model(file), context);
  LoadSettings settings{.context = context, .step_tokens = context, .step_outputs = piece, .embeddings = states};
  if (device == "cpu") settings.gpu_layers = 0;
  return load_runner(file, settings);
}

std::vector<float> draft_logits(const std::vector<std::string>& arguments, const std::vector<Token>& tokens) {
  const ModelFile file = open_model(arguments[1]), side = open_model(arguments[5]);
  const Model model = with_drafter(build_model(file), file, arguments[5] == arguments[1] ? file : side, {});
  const int count = static_cast<int>(tokens.size()), seen = count - std::stoi(arguments[4]);
  const auto runner = run_on(arguments[3] == "cpu" ? make_cpu_device(1) : make_reference_device(), model, count);
  Span prompt = span_of(*runner, 0, 0, {tokens.begin(), tokens.begin() + seen});
  prompt.outputs = 1;
  run_span(*runner, prompt);
  std::vector<float> logits;
  for (int position = seen; position < count; ++position) {
    Span span = span_of(*runner, 0, position, {tokens[position]});
    span.role = Role::draft;
    span.draft_depth = position - seen;
    std::ranges::copy(run_span(*runner, span).logits, std::back_inserter(logits));
  }
  return logits;
}

void probe(const std::vector<std::string>& arguments) {
  if (arguments.size() == 3 && arguments[0] == "gguf") return write_gguf(open_model(arguments[1]), arguments[2]);
  const bool drafts = arguments.size() == 6 && arguments[0] == "drafts";
  if (!drafts && arguments.size() != 5) fail("see the top of main.cpp for the arguments");
  const std::vector<Token> tokens(std::istream_iterator<Token>(std::cin), {});
  const int context = static_cast<int>(tokens.size()), piece = std::stoi(arguments[4]);
  const std::vector<float> logits =
      drafts ? draft_logits(arguments, tokens)
             : all_logits(*load_on(arguments[3], open_model(arguments[1]), context, piece, arguments[0] == "states"),
                          tokens, piece);
  std::ofstream(arguments[2], std::ios::binary)
      .write(reinterpret_cast<const char*>(logits.data()), std::ssize(logits) * sizeof(float));
}

}  // namespace
}  // namespace hearth

int main(int count, char** words) try {
  hearth::probe({words + 1, words + count});
  return 0;
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
