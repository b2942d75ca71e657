// An intrusive, circular, doubly linked list. One thread.
#pragma once

namespace tickloop::detail {

class Link {
 public:
  Link() = default;
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;

  [[nodiscard]] bool linked() const noexcept { return next_ != nullptr; }

  /// Leaves the list that this is in.
  void unlink() noexcept {
    previous_->next_ = next_;
    next_->previous_ = previous_;
    next_ = nullptr;
  }

 private:
  template <class T>
  friend class List;

  Link* next_ = nullptr;
  /// Meaningful only while linked.
  Link* previous_;
};

/// `T` derives from `Link`. The list owns nothing.
template <class T>
class List {
 public:
  List() noexcept { end_.next_ = end_.previous_ = &end_; }

  [[nodiscard]] bool empty() const noexcept { return end_.next_ == &end_; }
  [[nodiscard]] T& front() const noexcept { return static_cast<T&>(*end_.next_); }

  void push_back(T& item) noexcept { append(item, item); }

  void push_front(T& item) noexcept {
    Link& link = item;
    link.next_ = end_.next_;
    link.previous_ = &end_;
    end_.next_ = end_.next_->previous_ = &link;
  }

  T& pop_front() noexcept {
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

  /// `visit` must not change the list.
  template <class F>
  void for_each(const F& visit) const {
    for (Link* link = end_.next_; link != &end_; link = link->next_) visit(static_cast<T&>(*link));
  }

  template <class F>
  [[nodiscard]] bool any_of(const F& test) const {
    Link* link = end_.next_;
    while (link != &end_ && !test(static_cast<T&>(*link))) link = link->next_;
    return link != &end_;
  }

 private:
  void append(Link& first, Link& last) noexcept {
    // In this order a compiler cannot join two of the stores into one of a vector, which the next
    // load would have to wait for.
    Link* tail = end_.previous_;
    last.next_ = &end_;
    tail->next_ = &first;
    end_.previous_ = &last;
    first.previous_ = tail;
  }

  Link end_;
};

}  // namespace tickloop::detail
