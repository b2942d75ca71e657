#pragma once

#include <string>
#include <system_error>

#include "promise/errors.hpp"
#include "tickloop/timeout.hpp"

namespace tickloop::detail {

/// As `with_timeout`, but the error of a timeout begins with `what`.
template <class F>
auto with_named_timeout(F&& start, Duration limit, std::string what, const std::stop_token& stop,
                        Site site) {
  auto limited = with_timeout(std::forward<F>(start), limit, stop, site);
  using T = typename decltype(limited)::value_type;
  auto step = [what = std::move(what)](StateOf<T>& source, StateOf<T>& result, Site /*site*/) {
    if (code_of(source.reason()) == std::errc::timed_out)
      return result.reject(failure_of(ETIMEDOUT, [&] { return what; }));
    pass_on(source, result);
  };
  return react<Promise<T>>(Access::state(limited), site, std::move(step));
}

}  // namespace tickloop::detail
