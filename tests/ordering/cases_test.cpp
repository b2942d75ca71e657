#include <nlohmann/json.hpp>

#include "ordering/interpreter.hpp"
#include "support/fixtures.hpp"

namespace {

void expect_recorded_traces(const std::string& name, int count) {
  std::ifstream file(std::string(ORDERING_CASES) + "/" + name + ".jsonl");
  int seen = 0;
  for (std::string line; std::getline(file, line); ++seen) {
    const auto test_case = nlohmann::json::parse(line);
    EXPECT_EQ(ordering::run_case(test_case, tl::Clock::simulated),
              test_case.at("trace").get<std::vector<std::string>>())
        << "node tests/ordering/tools/to_js.js tests/ordering/cases/" << name << ".jsonl "
        << test_case.at("id");
  }
  EXPECT_EQ(seen, count);
}

TEST(RecordedCases, Chromium) { expect_recorded_traces("browser", 500); }
TEST(RecordedCases, Node20) { expect_recorded_traces("node", 500); }
TEST(RecordedCases, Node10) { expect_recorded_traces("node10", 500); }
TEST(RecordedCases, ClassicPuzzles) { expect_recorded_traces("classic", 38); }

}  // namespace
