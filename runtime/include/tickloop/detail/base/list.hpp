// An intrusive, circular, doubly linked list. One thread.
#pragma once

#include <array>
#include <cstddef>

#include "tickloop/detail/base/assert.hpp"

namespace tickloop::detail {

/// An object that is in several lists at once has a link with a different `Tag` for each.
template <class Tag>
class LinkFor {
 public:
  // NOLINTBEGIN(bugprone-crtp-constructor-accessibility): `Tag` is only a name
  LinkFor() = default;
  LinkFor(const LinkFor&) = delete;
  // NOLINTEND(bugprone-crtp-constructor-accessibility)
  LinkFor& operator=(const LinkFor&) = delete;
  ~LinkFor() { TICKLOOP_ASSERT(!linked()); }

  [[nodiscard]] bool linked() const noexcept { return next_ != nullptr; }

  /// Removes this link from its list.
  void unlink() noexcept {
    TICKLOOP_ASSERT(linked() && previous_->next_ == this && next_->previous_ == this);
    previous_->next_ = next_;
    next_->previous_ = previous_;
    next_ = nullptr;
  }
  void try_unlink() noexcept {
    if (linked()) unlink();
  }

 private:
  template <class T, class ListTag>
  friend class List;

  LinkFor* next_ = nullptr;
  /// Meaningful only while linked.
  LinkFor* previous_;
};

using Link = LinkFor<void>;

/// `T` derives from `LinkFor<Tag>`. The list owns nothing.
template <class T, class Tag = void>
class List {
  using Link = LinkFor<Tag>;

 public:
  List() noexcept { end_.next_ = end_.previous_ = &end_; }
  ~List() {
    TICKLOOP_ASSERT(empty());
    end_.next_ = nullptr;
  }

  [[nodiscard]] bool empty() const noexcept { return end_.next_ == &end_; }
  [[nodiscard]] T& front() const noexcept {
    TICKLOOP_ASSERT(!empty());
    return static_cast<T&>(*end_.next_);
  }
  [[nodiscard]] T& back() const noexcept {
    TICKLOOP_ASSERT(!empty());
    return static_cast<T&>(*end_.previous_);
  }

  void push_back(T& item) noexcept {
    TICKLOOP_ASSERT(!static_cast<Link&>(item).linked());
    append(item, item);
  }

  /// Takes `item` out of the list that it is in, if any, and appends it to this one.
  void move_to_back(T& item) noexcept {
    static_cast<Link&>(item).try_unlink();
    append(item, item);
  }

  void push_front(T& item) noexcept {
    Link& link = item;
    TICKLOOP_ASSERT(!link.linked());
    link.next_ = end_.next_;
    link.previous_ = &end_;
    end_.next_ = end_.next_->previous_ = &link;
  }

  T& pop_front() noexcept {
    TICKLOOP_ASSERT(!empty());
    Link* first = end_.next_;
    end_.next_ = first->next_;
    first->next_->previous_ = &end_;
    first->next_ = nullptr;
    return static_cast<T&>(*first);
  }

  /// Moves all of `other` to the end of this list.
  void splice(List& other) noexcept {
    if (other.empty()) return;
    append(*other.end_.next_, *other.end_.previous_);
    other.end_.next_ = other.end_.previous_ = &other.end_;
  }

  /// `visit` may unlink the item that it is given, but no other item.
  template <class F>
  void for_each(const F& visit) const {
    for (Link* link = end_.next_; link != &end_;) {
      TICKLOOP_ASSERT(link != nullptr);
      T& item = static_cast<T&>(*link);
      link = link->next_;
      visit(item);
    }
  }

  template <class F>
  [[nodiscard]] bool any_of(const F& test) const {
    Link* link = end_.next_;
    while (link != &end_ && !test(static_cast<T&>(*link))) link = link->next_;
    return link != &end_;
  }

  /// A merge sort, which allocates nothing.
  template <class F>
  void sort(const F& comes_first) noexcept {
    if (end_.next_->next_ == &end_) return;
    std::array<List, 2> halves;
    for (std::size_t count = 0; !empty(); ++count) halves[count % 2].push_back(pop_front());
    for (List& half : halves) half.sort(comes_first);
    while (!halves[0].empty() && !halves[1].empty())
      push_back(halves[comes_first(halves[1].front(), halves[0].front()) ? 1 : 0].pop_front());
    for (List& half : halves) splice(half);
  }

 private:
  void append(Link& first, Link& last) noexcept {
    // This order keeps the compiler from merging two of the stores into one vector store, which
    // would stall the next load.
    Link* tail = end_.previous_;
    last.next_ = &end_;
    tail->next_ = &first;
    end_.previous_ = &last;
    first.previous_ = tail;
  }

  Link end_;
};

}  // namespace tickloop::detail
