// This file finds module and debug files itself, because libdw's standard callbacks would query
// debuginfod servers, and leave descriptors open for a child process to inherit.
#include "stacks/modules.hpp"

#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/stat.h>

#include <algorithm>
#include <climits>
#include <cstring>
#include <filesystem>
#include <span>
#include <sstream>

namespace tickloop::detail {
namespace {

constexpr const char* vdso_name = "[vdso]";

/// The kernel's own module, which has `clock_gettime`. Its section headers come last.
std::span<char> vdso() noexcept {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the kernel gives it as a number
  auto* start = reinterpret_cast<char*>(getauxval(AT_SYSINFO_EHDR));
  if (start == nullptr) return {};
  const auto& header = *reinterpret_cast<const Elf64_Ehdr*>(start);
  return {start, header.e_shoff + std::size_t{header.e_shnum} * header.e_shentsize};
}

int find_module(Dwfl_Module* module, void** files, const char* name, Dwarf_Addr start,
                char** file_name, Elf** elf) noexcept try {
  if (std::strcmp(name, vdso_name) == 0) {
    // libelf may write to the image.
    static auto& image = *new std::vector<char>(vdso().begin(), vdso().end());
    *elf = elf_memory(image.data(), image.size());
    return -1;
  }
  // An upgrade may have replaced the file, whose name then ends in " (deleted)".
  std::error_code error;
  const char* own = "/proc/self/exe";
  const bool is_own = std::filesystem::read_symlink(own, error) == name;
  if (is_own || !std::string_view(name).ends_with(" (deleted)"))
    return static_cast<OpenedFiles*>(*files)->open(is_own ? own : name).release();
  // For a name of this form, libdw reads the loaded image, which is enough to unwind through.
  const std::string in_memory = "[vdso: " + std::to_string(getpid()) + "]";
  return dwfl_linux_proc_find_elf(module, files, in_memory.c_str(), start, file_name, elf);
} catch (const std::bad_alloc&) {
  return -1;
}

bool has_build_id(const Descriptor& file, std::span<const unsigned char> wanted) noexcept {
  const std::unique_ptr<Elf, decltype(&elf_end)> elf(
      elf_begin(file.get(), ELF_C_READ_MMAP, nullptr), elf_end);
  const void* id = nullptr;
  return dwelf_elf_gnu_build_id(elf.get(), &id) == std::ssize(wanted) &&
         std::memcmp(id, wanted.data(), wanted.size()) == 0;
}

// Skips the debug files of system libraries, which are slow to read and contain no user code.
int find_debug_file(Dwfl_Module* module, void** files, const char* name, Dwarf_Addr /*start*/,
                    const char* /*file_name*/, const char* link, GElf_Word checksum,
                    char** /*found_name*/) noexcept try {
  const unsigned char* bytes = nullptr;
  GElf_Addr address = 0;
  const int size = dwfl_module_build_id(module, &bytes, &address);
  // A link without a checksum asks for a file that dwz has split off, which libdw finds itself.
  if (size < 2 || belongs_to_the_system(name) || (link != nullptr && checksum == 0)) return -1;
  const std::span id(bytes, static_cast<std::size_t>(size));
  std::string by_id = "/usr/lib/debug/.build-id/";
  for (const unsigned char& byte : id) {
    by_id += {"0123456789abcdef"[byte / 16], "0123456789abcdef"[byte % 16]};
    if (&byte == id.data()) by_id += '/';
  }
  const std::filesystem::path folder = std::filesystem::path(name).parent_path();
  const char* linked = link != nullptr ? link : "";
  for (const auto& path :
       {std::filesystem::path(by_id + ".debug"), folder / linked, folder / ".debug" / linked}) {
    if (Descriptor file = static_cast<OpenedFiles*>(*files)->open(path);
        file.valid() && has_build_id(file, id))
      return file.release();
  }
  return -1;
} catch (const std::bad_alloc&) {
  return -1;
}

void report_module(Dwfl* session, const char* name, Word start, Word end, OpenedFiles& files) {
  void** argument = nullptr;
  dwfl_module_info(dwfl_report_module(session, name, start, end), &argument, nullptr, nullptr,
                   nullptr, nullptr, nullptr, nullptr);
  if (argument != nullptr) *argument = &files;
}

/// Reports each file's code to libdw. libdw's own parser would merge a module with libdw's mapping
/// of the same file, if the two were adjacent.
void report_mappings(Dwfl* session, FILE* maps, OpenedFiles& files) {
  std::string file;
  Word base = 0;
  Word previous_end = 0;
  Word code_end = 0;
  const auto report = [&] {
    if (code_end != 0)
      report_module(session, file.c_str(), base, std::exchange(code_end, 0), files);
  };
  for (std::array<char, PATH_MAX + 128> line{}; fgets(line.data(), line.size(), maps) != nullptr;) {
    std::istringstream fields(line.data());
    Word start = 0;
    Word end = 0;
    Word offset = 0;
    std::string rights;
    std::string path;
    (fields >> std::hex >> start).ignore() >> end >> rights >> offset >> path >> path >> std::ws;
    if (!std::getline(fields, path) || !path.starts_with('/')) continue;
    // A second segment has the offset 0 too if it begins in the file's first page.
    const bool goes_on =
        path == file && (offset != 0 || (start == previous_end && start - base == 4096));
    if (!goes_on) {
      report();
      file = path;
      base = start;
    }
    previous_end = end;
    if (rights.find('x') != std::string::npos) code_end = end;
  }
  report();
}

}  // namespace

bool belongs_to_the_system(std::string_view path) noexcept {
  const auto has = [path](const char* part) { return path.find(part) != std::string_view::npos; };
  for (const std::string_view folder : {"/lib/", "/lib64/", "/usr/lib/", "/usr/lib64/"}) {
    // A service may be installed in a directory of its own there.
    if (path.starts_with(folder))
      return has(".so") || has("/gcc/") || has("/clang/") || has("/include/");
  }
  return path == vdso_name || path.starts_with("/usr/include/") || has("/include/c++/");
}

Descriptor OpenedFiles::open(const std::filesystem::path& path) {
  const std::optional<Version> version = version_of(path);
  if (!version) return {};
  Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  lacked_a_descriptor_ =
      lacked_a_descriptor_ || (!file.valid() && (errno == EMFILE || errno == ENFILE));
  if (file.valid()) versions_.insert_or_assign(path, *version);
  return file;
}

bool OpenedFiles::are_stale() const noexcept {
  return lacked_a_descriptor_ || std::ranges::any_of(versions_, [](const auto& each) {
           const std::optional<Version> now = version_of(each.first);
           return now && now->front() == each.second.front() && *now != each.second;
         });
}

std::optional<OpenedFiles::Version> OpenedFiles::version_of(
    const std::filesystem::path& path) noexcept {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  return Version{static_cast<std::int64_t>(status.st_ino), status.st_size, status.st_mtim.tv_sec,
                 status.st_mtim.tv_nsec};
}

bool Modules::refresh() {
  static constexpr Dwfl_Callbacks files{find_module, find_debug_file, nullptr, nullptr};
  static constexpr Dwfl_Thread_Callbacks threads{
      .next_thread = [](Dwfl*, void* self, void** thread) -> pid_t {
        return std::exchange(*thread, self) == nullptr ? 1 : 0;
      },
      .memory_read =
          [](Dwfl*, Dwarf_Addr address, Dwarf_Word* result, void* self) {
            const StackCopy& copy = *static_cast<Modules*>(self)->copy_;
            const Word index = (address - copy.address) / sizeof(Word);
            if (index < copy.words.size()) *result = copy.words[index];
            return index < copy.words.size();
          },
      .set_initial_registers =
          [](Dwfl_Thread* thread, void* argument) {
            const Modules& self = *static_cast<Modules*>(argument);
            const Word* values = self.copy_->registers.data();
            const auto set = [&](unsigned number, const Word* value) {
              return dwfl_thread_state_registers(thread, static_cast<int>(number), 1, value);
            };
            if (!self.copy_->was_blocked) return dwfl_thread_state_registers(thread, 0, 17, values);
            return set(StackCopy::stack_pointer, values + StackCopy::stack_pointer) &&
                   set(StackCopy::program_counter, values + StackCopy::program_counter) &&
                   (self.frame_pointer_ == 0 ||
                    set(StackCopy::frame_pointer, &self.frame_pointer_));
          }};

  std::unique_ptr<FILE, int (*)(FILE*)> maps(fopen("/proc/self/maps", "re"), fclose);
  if (!maps) {
    say_why_not("some stalls", "/proc/self/maps could not be opened");
    return false;
  }
  bool has_lost_one = !session_ || files_.are_stale();
  if (has_lost_one) {
    session_.reset(dwfl_begin(&files));
    files_ = {};
    is_attached_ = false;
  }
  dwfl_report_begin(session_.get());
  report_mappings(session_.get(), maps.get(), files_);
  maps.reset();
  if (const auto start = reinterpret_cast<Word>(vdso().data()); start != 0)
    report_module(session_.get(), vdso_name, start, start + vdso().size(), files_);
  const auto on_removed = [](Dwfl_Module*, void*, const char*, Dwarf_Addr, void* flag) {
    *static_cast<bool*>(flag) = true;
    return 0;
  };
  dwfl_report_end(session_.get(), on_removed, &has_lost_one);

  // The session keeps the architecture of a module, so that must be one which stays loaded.
  Dwarf_Addr bias = 0;
  if (!is_attached_) {
    Elf* own = dwfl_module_getelf(at(reinterpret_cast<Word>(&find_module)), &bias);
    is_attached_ = dwfl_attach_state(session_.get(), own, 1, &threads, this);
  }
  if (has_lost_one) ++generation_;
  return true;
}

Dwfl_Module* Modules::at(Word address) const noexcept {
  Dwfl_Module* module = dwfl_addrmodule(session_.get(), address);
  Dwarf_Addr start = 0;
  Dwarf_Addr end = 0;
  dwfl_module_info(module, nullptr, &start, &end, nullptr, nullptr, nullptr, nullptr);
  return address >= start && address < end ? module : nullptr;
}

std::vector<Word> Modules::walk(Word frame_pointer) {
  constexpr std::size_t most_frames = 256;
  frame_pointer_ = frame_pointer;
  std::vector<Word> addresses;
  addresses.reserve(most_frames);
  const auto add = [](Dwfl_Frame* frame, void* argument) -> int {
    auto& found = *static_cast<std::vector<Word>*>(argument);
    Dwarf_Addr address = 0;
    bool is_exact = false;
    if (!dwfl_frame_pc(frame, &address, &is_exact)) return DWARF_CB_ABORT;
    // An inexact address is a return address, which may belong to the next line.
    found.push_back(is_exact ? address : address - 1);
    return found.size() == most_frames ? DWARF_CB_ABORT : DWARF_CB_OK;
  };
  dwfl_getthread_frames(session_.get(), 1, add, &addresses);
  return addresses;
}

bool Modules::follows_call_to(Word return_address, Word function) const noexcept {
  constexpr Word call_size = 5;
  Dwarf_Addr offset = return_address - call_size;
  Dwarf_Addr bias = 0;
  Dwfl_Module* module = at(offset);
  const Elf_Data* code =
      module != nullptr ? elf_getdata(dwfl_module_address_section(module, &offset, &bias), nullptr)
                        : nullptr;
  if (code == nullptr || code->d_buf == nullptr || offset + call_size > code->d_size) return false;
  const auto* call = static_cast<const unsigned char*>(code->d_buf) + offset;
  std::int32_t distance = 0;
  std::memcpy(&distance, call + 1, sizeof distance);
  return call[0] == 0xE8 && return_address + static_cast<Word>(distance) == function;
}

std::vector<Word> Modules::unwind(const StackCopy& copy, Word outermost_return) {
  copy_ = &copy;
  const auto is_whole = [&](const std::vector<Word>& addresses) {
    return !addresses.empty() && addresses.back() + 1 == outermost_return;
  };
  std::vector<Word> certain = walk(0);
  if (!copy.was_blocked || certain.empty() || is_whole(certain) || at(certain.back()) == nullptr)
    return certain;

  // The last frame needs the frame pointer, which /proc does not provide, so search the stack. A
  // frame pointer points to the caller's saved frame pointer, followed by the return address. Calls
  // that have returned leave such pairs too, so prefer a pair made by a call to this function.
  GElf_Off offset = 0;
  GElf_Sym symbol;
  dwfl_module_addrinfo(at(certain.back()), certain.back(), &offset, &symbol, nullptr, nullptr,
                       nullptr);
  std::vector<Word> best;
  for (std::size_t index = 0, tries = 0; index + 1 < copy.words.size() && tries < 256; ++index) {
    const Word place = copy.address + index * sizeof(Word);
    if (place < copy.registers[StackCopy::stack_pointer] || place % 16 != 0 ||
        at(copy.words[index + 1]) == nullptr)
      continue;
    ++tries;
    std::vector<Word> addresses = walk(place);
    if (addresses.size() <= certain.size()) continue;
    if (follows_call_to(addresses[certain.size()] + 1, certain.back() - offset) &&
        (is_whole(addresses) || copy.words.size() == StackCopy::most_words))
      return addresses;
    if (best.empty() && is_whole(addresses)) best = std::move(addresses);
  }
  return best.empty() ? certain : best;
}

}  // namespace tickloop::detail
