// The part of `with_scope` that does not depend on its types. Loop thread only.
#pragma once

#include <memory>

#include "tickloop/promise.hpp"

namespace tickloop {

class Scope;
struct ScopeOptions;

namespace detail {

/// The function of a `with_scope`, which lives as long as the scope's work.
struct ScopeBody : OnLoopHeap {
  virtual ~ScopeBody() = default;
  virtual Handle<PromiseState> start(Scope& scope, Site site) = 0;
};

void start_scope(std::unique_ptr<ScopeBody> body, ScopeOptions options, PromiseState& result,
                 PassOutcome pass, bool is_void, Site site);

}  // namespace detail
}  // namespace tickloop
