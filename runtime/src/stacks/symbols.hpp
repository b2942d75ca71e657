// The function, file and line of an address. One thread at a time.
#pragma once

#include <elfutils/libdwfl.h>

#include <map>
#include <unordered_map>
#include <vector>

#include "stacks/modules.hpp"
#include "tickloop/monitor.hpp"

namespace tickloop::detail {

class Symbols {
 public:
  /// Returns a frame for each function that is inlined at `address`, and one for the function that
  /// contains them, innermost first. The result is valid until `forget`.
  const std::vector<StackFrame>& frames_at(Word address, const Modules& modules);
  /// Called when `Modules::generation` changes.
  void forget() noexcept {
    frames_.clear();
    functions_.clear();
  }

 private:
  struct Function {
    Dwarf_Addr end;
    Dwarf_Die entry;
  };
  /// Keyed by the start address of each of a function's ranges.
  using Functions = std::map<Dwarf_Addr, Function>;

  static void add_functions(Dwarf_Die& parent, Functions& functions);
  /// Returns the function at `address` and the functions inlined there, outermost first.
  std::vector<Dwarf_Die> functions_at(Dwarf_Die& unit, Dwarf_Addr address);
  std::vector<StackFrame> describe(Word address, Dwfl_Module* module);

  std::unordered_map<Word, std::vector<StackFrame>> frames_;
  /// For each compilation unit that has been searched.
  std::unordered_map<const void*, Functions> functions_;
};

}  // namespace tickloop::detail
