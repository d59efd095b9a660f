// A chat in the terminal: each line of input is a message.
#include <hearth/hearth.h>

#include <exception>
#include <iostream>

using hearth::LanguageModel;

int main(int argc, char** argv) try {
  if (argc < 2) {
    std::cerr << "usage: chat MODEL [FLAGS]\n";
    return 1;
  }
  const LanguageModel model(argv[1], {argv + 2, argv + argc});

  LanguageModel::Request request;
  for (std::string line; std::getline(std::cin, line);) {
    request.messages.push_back({LanguageModel::Role::user, line});
    const LanguageModel::Answer answer = model.chat(request, [](std::string_view text) {
      std::cout << text << std::flush;
      return true;  // false would end the answer
    });
    request.messages.push_back(answer.message);
    std::cout << '\n';
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
