// The subjects and workloads that the command line can name.
#pragma once

#include <string>
#include <tickloop/lab.hpp>
#include <vector>

namespace tickloop::lab {

class Catalogue {
 public:
  /// Throws a `UsageError` for a name that cannot be used.
  explicit Catalogue(const Additions& additions = {});

  /// The program's, and then the lab's own.
  [[nodiscard]] std::vector<std::string> subject_names() const;
  [[nodiscard]] std::vector<std::string> workload_names() const;
  [[nodiscard]] const Subject& subject_named(const std::string& name) const;
  /// Null if there is none.
  [[nodiscard]] const Workload* workload_named(const std::string& name) const;

 private:
  std::vector<Subject> subjects_;
  std::vector<Workload> workloads_;
  Subject floor_;
};

}  // namespace tickloop::lab
