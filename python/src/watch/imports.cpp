#include "imports.hpp"

#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <span>

#include <strideguard/error.hpp>

namespace strideguard::python {
namespace {

template <class Visit>
void for_each_library(Visit visit) {
  const auto call = [](dl_phdr_info* library, std::size_t, void* its_visit) {
    (*static_cast<Visit*>(its_visit))(*library);
    return 0;
  };
  dl_iterate_phdr(call, &visit);
}

/// A loaded library's segments.
struct Image {
  std::uintptr_t base = 0;
  std::span<const Elf64_Phdr> segments;

  const Elf64_Phdr* segment_at(std::uintptr_t address, Elf64_Word type) const {
    for (const Elf64_Phdr& each : segments) {
      if (each.p_type == type && address - base - each.p_vaddr < each.p_memsz) return &each;
    }
    return nullptr;
  }

  /// A value of the dynamic section, or 0. The loader has added `base` to those that are addresses.
  std::uintptr_t dynamic(Elf64_Sxword tag) const {
    for (const Elf64_Phdr& segment : segments) {
      if (segment.p_type != PT_DYNAMIC || (segment.p_flags & PF_W) == 0) continue;
      for (const auto* each = reinterpret_cast<const Elf64_Dyn*>(base + segment.p_vaddr);
           each->d_tag != DT_NULL; ++each) {
        if (each->d_tag == tag) return each->d_un.d_val;
      }
    }
    return 0;
  }

  std::span<const Elf64_Rela> relocations(Elf64_Sxword table, Elf64_Sxword size) const {
    return {reinterpret_cast<const Elf64_Rela*>(dynamic(table)),
            dynamic(size) / sizeof(Elf64_Rela)};
  }

  /// The loader makes the whole pages of one segment read-only once it has filled them in.
  void store(void** entry, void* value) const {
    const auto page_bytes = static_cast<std::uintptr_t>(sysconf(_SC_PAGESIZE));
    const auto address = reinterpret_cast<std::uintptr_t>(entry);
    const std::uintptr_t page = address & -page_bytes;
    const Elf64_Phdr* sealed = segment_at(address, PT_GNU_RELRO);
    const bool is_sealed =
        sealed != nullptr && page + page_bytes <= base + sealed->p_vaddr + sealed->p_memsz;
    if (is_sealed &&
        mprotect(reinterpret_cast<void*>(page), page_bytes, PROT_READ | PROT_WRITE) != 0)
      throw Error("its table of imports cannot be changed");
    *entry = value;
    if (is_sealed) mprotect(reinterpret_cast<void*>(page), page_bytes, PROT_READ);
  }
};

bool holds_an_address(const Elf64_Rela& relocation) {
  const auto type = ELF64_R_TYPE(relocation.r_info);
#ifdef __aarch64__
  return type == R_AARCH64_JUMP_SLOT || type == R_AARCH64_GLOB_DAT;
#else
  return type == R_X86_64_JUMP_SLOT || type == R_X86_64_GLOB_DAT;
#endif
}

}  // namespace

std::vector<std::string> loaded_libraries() {
  std::vector<std::string> paths;
  for_each_library([&](const dl_phdr_info& each) { paths.emplace_back(each.dlpi_name); });
  return paths;
}

std::string library_at(const void* address) {
  Dl_info place{};
  return dladdr(address, &place) != 0 ? place.dli_fname : "";
}

void replace_imports(const std::string& library,
                     const std::function<void*(std::string_view, void*)>& choose) {
  // The handle is never closed, so that the library stays where its hooks expect it.
  void* const handle = dlopen(library.empty() ? nullptr : library.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  if (handle == nullptr) return;
  Image image;
  for_each_library([&](const dl_phdr_info& each) {
    if (library == each.dlpi_name) image = {each.dlpi_addr, {each.dlpi_phdr, each.dlpi_phnum}};
  });
  const auto* symbols = reinterpret_cast<const Elf64_Sym*>(image.dynamic(DT_SYMTAB));
  const auto* names = reinterpret_cast<const char*>(image.dynamic(DT_STRTAB));
  for (const auto table :
       {image.relocations(DT_JMPREL, DT_PLTRELSZ), image.relocations(DT_RELA, DT_RELASZ)}) {
    for (const Elf64_Rela& relocation : table) {
      const Elf64_Sym& symbol = symbols[ELF64_R_SYM(relocation.r_info)];
      if (!holds_an_address(relocation) || symbol.st_shndx != SHN_UNDEF) continue;
      const char* name = names + symbol.st_name;
      auto** entry = reinterpret_cast<void**>(image.base + relocation.r_offset);
      // Until a lazy import is first called, its entry points into the library itself.
      const bool is_lazy =
          image.segment_at(reinterpret_cast<std::uintptr_t>(*entry), PT_LOAD) != nullptr;
      void* const function = is_lazy ? dlsym(handle, name) : *entry;
      if (function == nullptr) continue;
      if (void* hook = choose(name, function)) image.store(entry, hook);
    }
  }
}

}  // namespace strideguard::python
