// Runs a script on tickloop. docs/javascript.md is its manual.
#include <CLI/CLI.hpp>
#include <cstdio>
#include <map>

#include "host.hpp"

namespace {

namespace tl = tickloop;

/// Runs one operation on a file, on a loop of its own.
template <class F>
auto with_files(const F& operation) {
  tl::Loop loop;
  tl::Io io(loop);
  return loop.run_until(operation(io));
}

std::string read_script(const std::string& file) {
  std::string source = with_files([&](tl::Io& io) { return io.read_file(file); });
  if (source.starts_with("\xFF\xFE") || source.starts_with("\xFE\xFF") ||
      source.starts_with(std::string(1, '\0')) || (source.size() > 1 && source[1] == '\0'))
    throw std::runtime_error(file + " is in UTF-16; save it as UTF-8");
  if (source.starts_with("\xEF\xBB\xBF")) source.erase(0, 3);
  return source;
}

int run(const script::HostOptions& options, const std::string& page_file) {
  const std::string source = read_script(options.file);
  std::string page;
  int status = 0;
  {
    script::Host host(options);
    status = host.run(source);
    if (!options.explains) return status;
    if (host.story.was_cut())
      static_cast<void>(std::fputs(
          "tickloop-js: the script was cut short, since a page holds no more steps\n", stderr));
    page = host.story.page(options.file, source);
  }
  with_files([&](tl::Io& io) { return io.write_file(page_file, std::move(page)); });
  return status;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    const std::map<std::string, tl::Profile> profiles{{"browser", tl::Profile::browser},
                                                      {"node", tl::Profile::node},
                                                      {"node10", tl::Profile::node10}};
    script::HostOptions options;
    std::string profile = "node";
    std::string clock;
    std::string page_file;
    const auto is_page = [](const std::string& name) {
      return name.ends_with(".html") ? "" : "the page's name must end in .html";
    };
    CLI::App app("Runs a script on tickloop, in the order of Node.js or of a browser.");
    app.add_option("SCRIPT", options.file, "The file to run")->required();
    app.add_option("ARGUMENTS", options.arguments, "For process.argv");
    app.add_option("--profile", profile, "Whose order to follow")
        ->check(CLI::IsMember(profiles))
        ->capture_default_str();
    app.add_option("--clock", clock, "The default is steady, or simulated with --explain")
        ->check(CLI::IsMember({"steady", "simulated"}));
    app.add_flag("--monitor", options.monitors, "Says which line held up which callback");
    app.add_option("--explain", page_file, "Writes a page that shows the queues, step by step")
        ->check(is_page)
        ->type_name("FILE.html");
    try {
      app.parse(argc, argv);
    } catch (const CLI::ParseError& error) {
      return app.exit(error) == 0 ? 0 : 2;
    }
    options.explains = !page_file.empty();
    const bool is_simulated = clock.empty() ? options.explains : clock == "simulated";
    options.loop = {.profile = profiles.at(profile),
                    .clock = is_simulated ? tl::Clock::simulated : tl::Clock::steady};
    return run(options, page_file);
  } catch (const std::exception& error) {
    static_cast<void>(std::fprintf(stderr, "tickloop-js: %s\n", error.what()));
    return 1;
  }
}
