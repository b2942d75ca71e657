// Offers the interpreter to tools/check.js: cases in as JSON Lines, traces out.
#include <iostream>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

#include "ordering/interpreter.hpp"

int main(int argc, char** argv) {
  const bool real_time = argc == 2 && std::string_view(argv[1]) == "--real-time";
  if (argc > 1 && !real_time) {
    std::cerr << "usage: ordering-runner [--real-time] < CASES.jsonl\n";
    return 2;
  }
  int number = 0;
  int status = 0;
  for (std::string line; std::getline(std::cin, line);) {
    ++number;
    if (line.find_first_not_of(" \t\r") == std::string::npos) continue;
    try {
      const auto test_case = nlohmann::json::parse(line);
      const auto trace = ordering::run_case(
          test_case, real_time ? tickloop::Clock::steady : tickloop::Clock::simulated);
      std::cout << nlohmann::json{{"id", test_case.at("id")}, {"trace", trace}} << '\n';
    } catch (const std::exception& error) {
      std::cerr << "ordering-runner: line " << number << ": " << error.what() << '\n';
      status = 2;
    } catch (...) {
      std::cerr << "ordering-runner: line " << number << ": a throw outside a promise's body\n";
      status = 2;
    }
  }
  return status;
}
