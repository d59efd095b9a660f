// Shows the oracle tests what Hearth makes of a model.
//
//   model_probe logits MODEL OUT DEVICE PIECE <ids   writes [token][vocabulary] floats, from steps of PIECE tokens;
//                                                    DEVICE is reference, cpu or auto
//   model_probe gguf MODEL OUT                       writes the model as it is opened
#include <fstream>
#include <iostream>
#include <iterator>

#include "base/error.h"
#include "device/reference/reference_device.h"
#include "format/gguf.h"
#include "model/harness.h"
#include "model/load.h"

namespace hearth {
namespace {

std::unique_ptr<Runner> load_on(const std::string& device, const ModelFile& file, int context, int piece) {
  if (device == "reference") return run_on(make_reference_device(), build_model(file), context);
  LoadSettings settings{.context = context, .step_tokens = context, .step_outputs = piece};
  if (device == "cpu") settings.gpu_layers = 0;
  return load_runner(file, settings);
}

void probe(const std::vector<std::string>& arguments) {
  if (arguments.size() == 3 && arguments[0] == "gguf") return write_gguf(open_model(arguments[1]), arguments[2]);
  if (arguments.size() != 5 || arguments[0] != "logits") fail("see the top of main.cpp for the arguments");
  const std::vector<Token> tokens(std::istream_iterator<Token>(std::cin), {});
  const int piece = std::stoi(arguments[4]);
  const auto runner = load_on(arguments[3], open_model(arguments[1]), static_cast<int>(tokens.size()), piece);
  const std::vector<float> logits = all_logits(*runner, tokens, piece);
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
