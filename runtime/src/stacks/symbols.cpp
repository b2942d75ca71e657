#include "stacks/symbols.hpp"

#include <cxxabi.h>
#include <dwarf.h>

#include <algorithm>
#include <cstring>
#include <filesystem>

#include "promise/await_text.hpp"

namespace tickloop::detail {
namespace {

template <class F>
void for_each_child(Dwarf_Die& parent, const F& visit) {
  Dwarf_Die child;
  for (int status = dwarf_child(&parent, &child); status == 0;
       status = dwarf_siblingof(&child, &child))
    visit(child);
}

void add_inlined(Dwarf_Die& parent, Dwarf_Addr address, std::vector<Dwarf_Die>& functions) {
  for_each_child(parent, [&](Dwarf_Die& child) {
    const int tag = dwarf_tag(&child);
    if (tag == DW_TAG_subprogram || dwarf_haspc(&child, address) <= 0) return;
    if (tag == DW_TAG_inlined_subroutine) functions.push_back(child);
    add_inlined(child, address, functions);
  });
}

std::string name_of_symbol(const char* symbol) {
  if (symbol == nullptr) return {};
  const std::string bare(symbol, std::strcspn(symbol, "@"));
  const std::unique_ptr<char, decltype(&std::free)> demangled(
      bare.starts_with("_Z") ? abi::__cxa_demangle(bare.c_str(), nullptr, nullptr, nullptr)
                             : nullptr,
      std::free);
  return demangled ? short_function_name(demangled.get()) : bare.substr(0, bare.find('.'));
}

/// `symbol` is null if the function was inlined.
std::string name_of(Dwarf_Die& function, const char* symbol) {
  Dwarf_Attribute attribute;
  const char* mangled =
      dwarf_formstring(dwarf_attr_integrate(&function, DW_AT_linkage_name, &attribute));
  if (symbol != nullptr || mangled != nullptr)
    return name_of_symbol(symbol != nullptr ? symbol : mangled);
  const std::string name = dwarf_diename(&function) != nullptr ? dwarf_diename(&function) : "";
  return name.starts_with("operator()") ? "lambda" : name.substr(0, name.find('<'));
}

Dwarf_Word number_of(Dwarf_Die& entry, unsigned name) noexcept {
  Dwarf_Attribute attribute;
  Dwarf_Word number = 0;
  dwarf_formudata(dwarf_attr(&entry, name, &attribute), &number);
  return number;
}

bool is_users(const StackFrame& frame) {
  if (belongs_to_the_system(frame.module)) return false;
  if (frame.file.empty()) {
    constexpr std::array spaces{"tickloop::",   "std::",          "__", "tbb::", "_start",
                                "operator new", "operator delete"};
    const std::string_view name = frame.function.starts_with("lambda in ")
                                      ? std::string_view(frame.function).substr(10)
                                      : frame.function;
    // Clang links a sanitizer into the program itself, and not all of its names are reserved ones.
    return frame.module.find("/libtickloop") == std::string::npos &&
           name.find("InterceptorCommon") == std::string_view::npos &&
           std::ranges::none_of(spaces, [&](const char* space) { return name.starts_with(space); });
  }
  // Our own sources have debug information in a debug build.
  constexpr std::string_view this_file = __FILE__;
  constexpr std::string_view project = this_file.substr(0, this_file.rfind("runtime/src/"));
  const std::string_view file = frame.file;
  const std::string_view inside = file.starts_with(project) ? file.substr(project.size()) : "";
  return !belongs_to_the_system(file) && file.find("include/tickloop/") == std::string_view::npos &&
         file.find("/libsanitizer/") == std::string_view::npos &&
         !inside.starts_with("runtime/src/") && !inside.starts_with("io/src/");
}

}  // namespace

// The body of a lambda or of a local class may be nested in any other DWARF entry.
void Symbols::add_functions(Dwarf_Die& parent, Functions& functions) {
  for_each_child(parent, [&](Dwarf_Die& child) {
    const int tag = dwarf_tag(&child);
    Dwarf_Addr base = 0;
    Dwarf_Addr start = 0;
    Dwarf_Addr end = 0;
    for (std::ptrdiff_t next = 0;
         tag == DW_TAG_subprogram && (next = dwarf_ranges(&child, next, &base, &start, &end)) > 0;)
      functions.try_emplace(start, Function{end, child});
    if (tag != DW_TAG_inlined_subroutine) add_functions(child, functions);
  });
}

std::vector<Dwarf_Die> Symbols::functions_at(Dwarf_Die& unit, Dwarf_Addr address) {
  const auto [known, is_new] = functions_.try_emplace(unit.addr);
  if (is_new) add_functions(unit, known->second);
  const auto after = known->second.upper_bound(address);
  if (after == known->second.begin() || address >= std::prev(after)->second.end) return {};
  Dwarf_Die outermost = std::prev(after)->second.entry;
  std::vector<Dwarf_Die> functions{outermost};
  add_inlined(outermost, address, functions);
  return functions;
}

std::vector<StackFrame> Symbols::describe(Word address, Dwfl_Module* module) {
  if (module == nullptr) return {{.offset = address}};
  Dwarf_Addr bias = 0;
  if (dwfl_module_getelf(module, &bias) == nullptr)
    dwfl_module_info(module, nullptr, &bias, nullptr, nullptr, nullptr, nullptr, nullptr);
  const char* symbol = dwfl_module_addrname(module, address);
  StackFrame frame{.function = name_of_symbol(symbol),
                   .module = dwfl_module_info(module, nullptr, nullptr, nullptr, nullptr, nullptr,
                                              nullptr, nullptr),
                   .offset = address - bias};
  // Clang writes no address index, so search every compilation unit.
  Dwarf_Die* unit = dwfl_module_nextcu(module, nullptr, &bias);
  while (unit != nullptr && dwarf_haspc(unit, address - bias) <= 0)
    unit = dwfl_module_nextcu(module, unit, &bias);
  Dwarf_Line* line = unit != nullptr ? dwarf_getsrc_die(unit, address - bias) : nullptr;
  Dwarf_Files* files = nullptr;
  if (line == nullptr || dwarf_getsrcfiles(unit, &files, nullptr) != 0) return {frame};

  const auto move_to = [&frame](const char* file, Dwarf_Word number) {
    frame.file = file != nullptr ? std::filesystem::path(file).lexically_normal().native() : "";
    frame.line = static_cast<std::uint32_t>(number);
  };
  int number = 0;
  dwarf_lineno(line, &number);
  move_to(dwarf_linesrc(line, nullptr, nullptr), static_cast<Dwarf_Word>(number));
  // With -gsplit-dwarf, the functions are in a file beside the object file.
  Dwarf_Die split{};
  dwarf_cu_info(unit->cu, nullptr, nullptr, nullptr, &split, nullptr, nullptr, nullptr);
  std::vector<Dwarf_Die> functions =
      functions_at(split.addr != nullptr ? split : *unit, address - bias);
  if (functions.empty()) return {frame};
  std::vector<StackFrame> frames;
  for (; !functions.empty(); functions.pop_back()) {
    Dwarf_Die& function = functions.back();
    frame.function = name_of(function, functions.size() == 1 ? symbol : nullptr);
    frames.push_back(frame);
    move_to(dwarf_filesrc(files, number_of(function, DW_AT_call_file), nullptr, nullptr),
            number_of(function, DW_AT_call_line));
  }
  return frames;
}

const std::vector<StackFrame>& Symbols::frames_at(Word address, const Modules& modules) {
  if (const auto known = frames_.find(address); known != frames_.end()) return known->second;
  std::vector<StackFrame> frames = describe(address, modules.at(address));
  for (StackFrame& frame : frames) frame.is_users = !frame.module.empty() && is_users(frame);
  return frames_.try_emplace(address, std::move(frames)).first->second;
}

}  // namespace tickloop::detail
