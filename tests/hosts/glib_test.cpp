#include <glib-unix.h>

#include <tickloop/tickloop.hpp>

namespace tl = tickloop;

class Host {
 public:
  explicit Host(tl::Loop& loop)
      : loop_(loop), source_(g_unix_fd_add(loop.descriptor(), G_IO_IN, step, this)) {
    // GLib would otherwise keep the source out of a nested loop by itself.
    g_source_set_can_recurse(g_main_context_find_source_by_id(nullptr, source_), TRUE);
  }
  Host(const Host&) = delete;
  Host& operator=(const Host&) = delete;
  ~Host() { g_source_remove(source_); }

  void run() const { run_until(quit_); }
  void quit() { quit_ = true; }
  void after(std::chrono::milliseconds length, std::function<void()> callback) {
    timeout_ = std::move(callback);
    g_timeout_add_once(
        static_cast<guint>(length.count()),
        [](gpointer self) { static_cast<Host*>(self)->timeout_(); }, this);
  }
  void run_modal(std::chrono::milliseconds length) {
    bool closed = false;
    after(length, [&] { closed = true; });
    run_until(closed);
  }

  int steps = 0;

 private:
  static gboolean step(gint /*descriptor*/, GIOCondition /*condition*/, gpointer self) {
    Host& host = *static_cast<Host*>(self);
    ++host.steps;
    host.loop_.run_for(std::chrono::milliseconds(2), tl::WhenIdle::leave);
    return G_SOURCE_CONTINUE;
  }

  static void run_until(const bool& done) {
    // NOLINTNEXTLINE(bugprone-infinite-loop): a callback sets it
    while (!done) g_main_context_iteration(nullptr, TRUE);
  }

  tl::Loop& loop_;
  guint source_;
  bool quit_ = false;
  std::function<void()> timeout_;
};

#include "suite.hpp"
