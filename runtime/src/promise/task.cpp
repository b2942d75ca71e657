#include "tickloop/detail/promise/task.hpp"

namespace tickloop::detail {

void Task::emplace_in_box(TaskInit inner) {
  struct Free {
    void operator()(Task* task) const noexcept { ::operator delete(task); }
  };
  using Box = std::unique_ptr<Task, Free>;
  static constexpr Operations boxed{
      [](Task& task) { Box(task.callable<Task*>())->run(); },
      [](Task& task) { task.callable<Task*>()->call(); },
      [](Task& task) noexcept { Box(task.callable<Task*>())->destroy(); }, size_of<Task*>};

  operations_ = &blank<size_of<Task*>>;
  Box box(::new (::operator new(inner.size())) Task);
  inner.fill(*box, site);
  ::new (storage<Task*>()) Task*(box.release());
  operations_ = &boxed;
}

}  // namespace tickloop::detail
