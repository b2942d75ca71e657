#include <QCoreApplication>
#include <QEventLoop>
#include <QSocketNotifier>
#include <QTimer>
#include <tickloop/tickloop.hpp>

namespace tl = tickloop;

class Host {
 public:
  explicit Host(tl::Loop& loop) : notifier_(loop.descriptor(), QSocketNotifier::Read) {
    QObject::connect(&notifier_, &QSocketNotifier::activated, [this, &loop] {
      ++steps;
      loop.run_for(std::chrono::milliseconds(2), tl::WhenIdle::leave);
    });
  }

  void run() { main_.exec(); }
  void quit() { main_.quit(); }
  void after(std::chrono::milliseconds length, const std::function<void()>& callback) {
    QTimer::singleShot(length, &main_, callback);
  }
  void run_modal(std::chrono::milliseconds length) {
    QEventLoop dialog;
    after(length, [&] { dialog.quit(); });
    dialog.exec();
  }

  int steps = 0;

 private:
  int argument_count_ = 0;
  QCoreApplication application_{argument_count_, nullptr};
  QEventLoop main_;
  QSocketNotifier notifier_;
};

#include "suite.hpp"
