#include "lab/catalogue.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <set>

#include "lab/stress/subjects.hpp"
#include "lab/units.hpp"

namespace tickloop::lab {
namespace {

template <class Entry>
std::vector<std::string> names_of(const std::vector<Entry>& entries) {
  std::vector<std::string> names;
  for (const Entry& entry : entries) names.push_back(entry.name);
  return names;
}

/// A name goes into options, file names and CSV cells as it is. Options ignore its case.
void check_names(const char* kind, const std::vector<std::string>& names,
                 std::set<std::string> taken) {
  for (const std::string& name : names) {
    const auto is_plain = [](unsigned char letter) {
      return std::isalnum(letter) != 0 || letter == '_';
    };
    const auto is_allowed = [&](char letter) {
      return is_plain(static_cast<unsigned char>(letter)) ||
             std::string_view("-.+").find(letter) != std::string_view::npos;
    };
    if (name.empty() || name.size() > 24 || !is_plain(static_cast<unsigned char>(name[0])) ||
        !std::ranges::all_of(name, is_allowed)) {
      throw UsageError(fmt::format(
          "the {} '{}' needs a name of 1 to 24 letters, digits or '_', or after the first '-', "
          "'.' or '+'",
          kind, name));
    }
    if (!taken.insert(lower_case(name)).second)
      throw UsageError(fmt::format("the name of the {} '{}' is taken", kind, name));
  }
}

}  // namespace

Catalogue::Catalogue(const Additions& additions)
    : subjects_(additions.subjects), workloads_(additions.workloads), floor_(floor_subject()) {
  std::ranges::copy(built_in_subjects(), std::back_inserter(subjects_));
  check_names("subject", subject_names(), {"all", floor_.name});
  check_names("workload", workload_names(), {"none"});
}

std::vector<std::string> Catalogue::subject_names() const { return names_of(subjects_); }

std::vector<std::string> Catalogue::workload_names() const { return names_of(workloads_); }

const Subject& Catalogue::subject_named(const std::string& name) const {
  const auto found = std::ranges::find(subjects_, name, &Subject::name);
  return found == subjects_.end() ? floor_ : *found;
}

const Workload* Catalogue::workload_named(const std::string& name) const {
  const auto found = std::ranges::find(workloads_, name, &Workload::name);
  return found == workloads_.end() ? nullptr : &*found;
}

}  // namespace tickloop::lab
