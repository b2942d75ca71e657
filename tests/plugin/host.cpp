// Usage: PROGRAM PLUGIN unload|share
#include <dlfcn.h>

#include <cstdio>
#include <string_view>
#include <thread>
#include <tickloop/tickloop.hpp>

int main(int argc, char** argv) {
  void* plugin = argc == 3 ? dlopen(argv[1], RTLD_NOW) : nullptr;
  if (plugin == nullptr) return 2;
  if (std::string_view(argv[2]) == "unload") {
    std::thread([&] {
      reinterpret_cast<void (*)()>(dlsym(plugin, "use_own_loop"))();
      dlclose(plugin);
      if (dlopen(argv[1], RTLD_NOW | RTLD_NOLOAD) == nullptr) std::puts("unloaded");
    }).join();
    std::puts("ended");
    return 0;
  }
  tickloop::Loop loop;
  try {
    reinterpret_cast<void (*)(tickloop::Loop&)>(dlsym(plugin, "use_hosts_loop"))(loop);
    loop.run();
  } catch (const std::logic_error& error) {
    std::puts(error.what());
  }
}
