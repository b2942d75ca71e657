// Turns code that would hit either of two GCC 12 bugs into a compile error.
//
// GCC 12 corrupts memory when a `co_await` expression contains a `?:` that makes a temporary. A
// library cannot detect that, so on GCC 12 nothing can be awaited unless TICKLOOP_ALLOW_GCC12 is
// defined.
//
// GCC 12 also destroys twice the members of a temporary lambda or aggregate that is made in a
// `co_await` expression. A call that is passed such a temporary returns a `Marked` promise, which
// must be stored in a variable before it is awaited.
#pragma once

#include <initializer_list>
#include <type_traits>
#include <utility>

#include "tickloop/site.hpp"

namespace tickloop {

template <class T>
class Promise;

namespace detail {

#if defined(__GNUC__) && !defined(__clang__) && __GNUC__ < 13
inline constexpr bool destroys_temporaries_twice = true;
#else
inline constexpr bool destroys_temporaries_twice = false;
#endif

#ifdef TICKLOOP_ALLOW_GCC12
template <class Dependent>
constexpr bool may_await = true;
#else
template <class Dependent>
constexpr bool may_await = !destroys_temporaries_twice;
#endif

template <class T>
class Marked;

/// Whether GCC 12 could destroy an argument twice. `Arg` is deduced from a forwarding reference, so
/// a reference type means an lvalue. A closure with captures is recognised by not being assignable.
template <class Arg>
inline constexpr bool risky =
    destroys_temporaries_twice && std::is_class_v<Arg> && !std::is_trivially_destructible_v<Arg> &&
    (std::is_aggregate_v<Arg> || !std::is_move_assignable_v<std::remove_cv_t<Arg>>);
template <class T>
inline constexpr bool risky<Marked<T>> = true;

/// A constructor cannot return a `Marked` promise, so it has a default argument of this type
/// instead. GCC 12 rejects that inside a `co_await` expression with "array used as initializer".
using NotInsideAwait = std::initializer_list<const char*>;

template <class T>
class Marked : public Promise<T> {
 public:
  Marked(Promise<T> promise) noexcept : Promise<T>(std::move(promise)) {}

  auto operator co_await() const& { return Promise<T>::operator co_await(); }
  auto operator co_await() && {
    static_assert(!may_await<T>,
                  "GCC 12 destroys a temporary lambda or aggregate twice inside co_await. Name the "
                  "promise first: `auto job = io.offload([text] { ... }); co_await job;`");
    return Promise<T>::operator co_await();
  }

  using Promise<T>::then;
  using Promise<T>::catch_error;
  using Promise<T>::finally;

  template <class F>
  auto then(F&& handler, Site site = Site::current()) && {
    return mark(std::as_const(*this).then(std::forward<F>(handler), site));
  }
  template <class F, class G>
    requires(!std::is_convertible_v<G, Site>)
  auto then(F&& handler, G&& on_error, Site site = Site::current()) && {
    return mark(
        std::as_const(*this).then(std::forward<F>(handler), std::forward<G>(on_error), site));
  }
  template <class F>
  auto catch_error(F&& handler, Site site = Site::current()) && {
    return mark(std::as_const(*this).catch_error(std::forward<F>(handler), site));
  }
  template <class F>
  auto finally(F&& handler, Site site = Site::current()) && {
    return mark(std::as_const(*this).finally(std::forward<F>(handler), site));
  }

 private:
  template <class U>
  static Marked<U> mark(Promise<U> promise) noexcept {
    return promise;
  }
};

}  // namespace detail

/// `Promise<T>`, as returned by a call that takes `Args`. On GCC 12, if an argument is a temporary
/// that the compiler would destroy twice, it is a subclass that must be stored in a variable before
/// it is awaited.
template <class T, class... Args>
using PromiseFrom = std::conditional_t<(detail::risky<Args> || ...), detail::Marked<T>, Promise<T>>;

}  // namespace tickloop
