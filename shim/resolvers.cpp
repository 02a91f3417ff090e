// Gives out the shim's functions to programs that look the driver's up, as the CUDA runtime does.

#include <dlfcn.h>

#include <array>
#include <atomic>
#include <cstring>
#include <string_view>

#include "shim/driver.h"
#include "shim/system.h"

namespace stoker::shim {
namespace {

struct Hook {
  std::string_view name;
  int since;
  Call call;
  void* (*address)();

  bool per_thread() const { return name.ends_with("_ptsz"); }

  // NVIDIA's names have an underscore only before a suffix.
  bool has_base(std::string_view base) const {
    return name.starts_with(base) && (name.size() == base.size() || name[base.size()] == '_');
  }
};

#define STOKER_ROW(name, since, ...) \
  Hook{#name, since, Call::name, [] { return reinterpret_cast<void*>(name); }},
constexpr std::array kHooks{STOKER_HOOKS(STOKER_ROW)};
#undef STOKER_ROW

const Hook* hook_named(const char* name) {
  if (std::strncmp(name, "cu", 2) != 0 && std::strncmp(name, "nvml", 4) != 0) {
    return nullptr;
  }
  for (const Hook& hook : kHooks) {
    if (hook.name == name) {
      return &hook;
    }
  }
  return nullptr;
}

void* find_hooked_symbol(void* library, const char* name) {
  const Hook& hook = *hook_named(name);
  void* real = real_address(hook.call);
  void* found = real_dlsym()(library, name);
  if (found == hook.address() && real == nullptr) {
    // A program that asks whether the driver has a call must not find ours. This sets dlerror too.
    return real_dlsym()(RTLD_NEXT, name);
  }
  return found != nullptr && found == real ? hook.address() : found;
}

// RTLD_NEXT and RTLD_DEFAULT depend on who calls, which dlsym reads from its return address. So ours must
// jump.
#if __has_cpp_attribute(clang::musttail)
#define STOKER_JUMP [[clang::musttail]] return
#else
#define STOKER_JUMP return  // which -O2 makes a jump
#endif

[[gnu::noinline]] SymbolFinder finder_for(void* library, const char* name) {
  return library != RTLD_NEXT && name != nullptr && hook_named(name) != nullptr ? find_hooked_symbol
                                                                                : real_dlsym();
}

// The variant that the driver's rules give for that version.
const Hook* hook_by_version(std::string_view base, int version, std::uint64_t flags) {
  const Hook* best = nullptr;
  for (const Hook& hook : kHooks) {
    const bool allowed = hook.since <= version && (!hook.per_thread() || (flags & kWantsPerThread) != 0);
    if (hook.has_base(base) && allowed && (best == nullptr || hook.since >= best->since)) {
      best = &hook;
    }
  }
  return best;
}

// What to give out in place of `found`, the driver's answer. A name alone never decides, since variants
// differ in their arguments and a newer driver may have one that we do not know.
void* substitute(void* found, const char* base, int version, std::uint64_t flags) {
  const Hook* expected = hook_by_version(base, version, flags);
  if (expected == nullptr) {
    return found;
  }
  if (found == real_address(expected->call)) {
    return expected->address();
  }
  for (const Hook& hook : kHooks) {
    if (hook.name.starts_with(base) && (found == real_address(hook.call) || found == hook.address())) {
      return hook.address();
    }
  }
  // A driver may hand out other addresses than it exports. It is then asked for the variant that we know.
  void* known = nullptr;
  REAL(cuGetProcAddress)(base, &known, expected->since, flags);
  if (known == found && real_address(expected->call) != nullptr) {
    return expected->address();
  }
  static std::atomic<bool> warned;
  if (!warned.exchange(true)) {
    warn(
        "this NVIDIA driver has a newer %s than Stoker knows, so the GPU share does not cover it; upgrade "
        "Stoker",
        base);
  }
  return found;
}

Status resolved(Status status, const char* base, void** function, int version, std::uint64_t flags) {
  if (ok(status) && base != nullptr && function != nullptr && *function != nullptr) {
    *function = substitute(*function, base, version, flags);
  }
  return status;
}

}  // namespace

extern "C" {

Status cuGetProcAddress(const char* base, void** function, int version, std::uint64_t flags) {
  return resolved(REAL(cuGetProcAddress)(base, function, version, flags), base, function, version, flags);
}

Status cuGetProcAddress_v2(const char* base, void** function, int version, std::uint64_t flags,
                           int* outcome) {
  return resolved(REAL(cuGetProcAddress_v2)(base, function, version, flags, outcome), base, function, version,
                  flags);
}

[[gnu::visibility("default")]] void* stoker_old_dlsym(void* library, const char* name) {
  STOKER_JUMP finder_for(library, name)(library, name);
}

[[gnu::visibility("default")]] void* stoker_new_dlsym(void* library, const char* name) {
  STOKER_JUMP finder_for(library, name)(library, name);
}

}  // extern "C"

// Neither is the default version. musl binds to no other, so there the program keeps its own dlsym.
#ifdef __x86_64__
asm(".symver stoker_old_dlsym, dlsym@GLIBC_2.2.5");
#else
asm(".symver stoker_old_dlsym, dlsym@GLIBC_2.17");
#endif
asm(".symver stoker_new_dlsym, dlsym@GLIBC_2.34");

}  // namespace stoker::shim
