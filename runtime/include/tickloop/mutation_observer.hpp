// The DOM's `MutationObserver`, on a set of attributes. Loop thread only.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "tickloop/detail/base/access.hpp"
#include "tickloop/detail/promise/invoke.hpp"
#include "tickloop/site.hpp"

namespace tickloop {

/// Named strings whose changes can be observed.
class Attributes {
 public:
  Attributes() = default;
  Attributes(const Attributes&) = delete;
  Attributes& operator=(const Attributes&) = delete;

  /// Returns the attribute's value, or nothing if it is not set.
  [[nodiscard]] std::optional<std::string> get(const std::string& name) const;
  /// Sets the attribute. This counts as a change even if the value is the same.
  void set(const std::string& name, std::string value, Site site = Site::current());
  /// Removes the attribute.
  void remove(const std::string& name, Site site = Site::current());

 private:
  friend class MutationObserver;

  void forget_gone_observers();
  void record(const std::string& name, Site site);

  std::map<std::string, std::string> values_;
  /// By order of creation. Some may have been destroyed.
  std::map<std::uint64_t, std::weak_ptr<detail::ObserverData>> observers_;
  std::size_t observers_after_sweep_ = 0;
};

struct MutationRecord {
  /// Use this only to tell targets apart: the target may have been destroyed since.
  const Attributes* target;
  std::string name;
  std::optional<std::string> old_value;
};

using MutationRecords = std::vector<MutationRecord>;

/// One microtask delivers all new records, to observers in the order of their creation.
/// Destroying an observer disconnects it.
class MutationObserver {
 public:
  /// `callback` may take the `MutationRecords`.
  template <class F>
    requires(!std::is_same_v<std::remove_cvref_t<F>, MutationObserver>)
  explicit MutationObserver(F&& callback, Site site = Site::current()) {
    create(detail::to_shared_function<MutationRecords>(site, std::forward<F>(callback)));
  }
  MutationObserver(MutationObserver&&) = default;
  MutationObserver& operator=(MutationObserver&&) = default;

  /// Starts recording the changes of `target`.
  void observe(Attributes& target);
  /// Stops observing every target, and drops the records that were not delivered.
  void disconnect();
  /// Returns the records that have not been delivered, and removes them from the queue.
  MutationRecords take_records();

 private:
  void create(std::function<void(MutationRecords)> callback);

  std::shared_ptr<detail::ObserverData> observer_;
};

}  // namespace tickloop
