// Runs a script on a loop. What a script can see is written in JavaScript, in `globals/`. Those
// files share one object, `host`, whose functions are defined by the `add_` calls below and lead
// straight to tickloop's.
#pragma once

#include <optional>
#include <string>
#include <tickloop/tickloop.hpp>
#include <unordered_map>

#include "engine.hpp"
#include "story.hpp"

namespace script {

using Arguments = Engine::Arguments;

struct HostOptions {
  std::string file;
  tl::LoopOptions loop;
  bool monitors = false;
  bool explains = false;
  /// For `process.argv`.
  std::vector<std::string> arguments;
};

class Host {
 public:
  explicit Host(HostOptions options);

  /// Runs the script until the loop is empty or the script exits, and gives the exit status.
  int run(const std::string& source);

  void define(const char* name, Engine::Native native) const;
  /// Calls one of the functions that `globals/` has put in the shared object.
  Value call(const char* name, std::initializer_list<Value> arguments = {}) const;

 private:
  // The engine comes first, so that it outlives every value.
  HostOptions options_;
  Engine engine_;

 public:
  Story story{[this] { halt(0); }};
  tl::Loop loop;
  tl::Io io{loop};

 private:
  /// What a report needs. It is emptied afterwards, so that the promise can be collected.
  struct Rejected {
    Value promise;
    ScriptError reason;
  };
  struct Rejection {
    std::shared_ptr<Rejected> details;
    tl::ForeignRejection report;
  };

  void run_to_end();
  void add_story();
  void add_scripts();
  void add_process();
  void add_error_hooks();
  void track_rejection(std::uint64_t id, Rejected rejected, bool handled);
  void report(const ScriptError& error) const;
  void halt(int status);

  Value shared_;
  std::unordered_map<std::uint64_t, Rejection> rejections_;
  int status_ = 0;
};

void add_scheduling(Host& host);
void add_files(Host& host);
void add_fetch(Host& host);

}  // namespace script
