#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <map>

#include "base/text.h"
#include "platform/gpu/discovery.h"
#include "platform/os/crypto.h"
#include "platform/os/log.h"
#include "platform/os/process.h"

namespace stoker {
namespace {

// How the names of the libraries for compute and video start. Those for graphics are as large again.
constexpr std::array<std::string_view, 15> kLibraryPrefixes{"libcuda.",           "libcudadebugger.",
                                                            "libnvcuvid.",        "libnvidia-allocator.",
                                                            "libnvidia-cfg.",     "libnvidia-compiler.",
                                                            "libnvidia-encode.",  "libnvidia-gpucomp.",
                                                            "libnvidia-ml.",      "libnvidia-nvvm",
                                                            "libnvidia-opencl.",  "libnvidia-opticalflow.",
                                                            "libnvidia-pkcs11",   "libnvidia-ptxjitcompiler.",
                                                            "libnvidia-tileiras."};

// The one library that has no driver version in its name.
constexpr std::string_view kUnversionedLibrary = "libnvidia-nvvm70.so.4";

// Programs link to these, or load them, without a version: Triton builds its launchers with -lcuda.
constexpr std::array<std::string_view, 5> kUnversionedLinks{
    "libcuda.so", "libnvidia-ml.so", "libnvcuvid.so", "libnvidia-encode.so", "libnvidia-opticalflow.so"};

bool is_wanted(std::string_view name, std::string_view version) {
  const auto starts_it = [&](std::string_view prefix) { return name.starts_with(prefix); };
  return name == kUnversionedLibrary ||
         (name.ends_with(fmt::format(".so.{}", version)) && std::ranges::any_of(kLibraryPrefixes, starts_it));
}

// By file name.
Result<std::map<std::string, Path>> find_libraries(const GpuInventory& inventory) {
  std::vector<Path> folders{inventory.driver_folder};
  // Debian keeps most in LIB/nvidia/current, and the rest in LIB.
  if (inventory.driver_folder.parent_path().filename() == "nvidia") {
    folders.push_back(inventory.driver_folder.parent_path().parent_path());
  }
  std::map<std::string, Path> libraries;
  for (const Path& folder : folders) {
    const std::vector<std::string> names = TRY(list_folder(folder));
    for (const std::string& name : names) {
      if (is_wanted(name, inventory.driver_version) && path_exists(folder / name)) {
        libraries.emplace(name, folder / name);
      }
    }
  }
  const std::string cuda = fmt::format("libcuda.so.{}", inventory.driver_version);
  if (!libraries.contains(cuda)) {
    return fail(ErrorCode::Unavailable,
                "the NVIDIA driver's {} is not in {}; install the driver's compute libraries (libcuda1 on "
                "Debian, libnvidia-compute-{} on Ubuntu)",
                cuda, inventory.driver_folder, cut(inventory.driver_version, '.').first);
  }
  return libraries;
}

// Either way the file outlives a driver upgrade, which replicas that are running need.
Result<> link_or_copy(const Path& source, const Path& target) {
  std::error_code error;
  const Path real = std::filesystem::canonical(source, error);
  struct stat status{};
  TRY(check_call(stat(real.c_str(), &status), "read {}", source));
  const mode_t needed = target.parent_path().filename() == "bin" ? S_IROTH | S_IXOTH : S_IROTH;
  if ((status.st_mode & needed) == needed && link(real.c_str(), target.c_str()) == 0) {
    return {};
  }
  if (!std::filesystem::copy_file(real, target, error)) {
    return errno_failure(error.value(), fmt::format("copy {} to {}", source, target));
  }
  return check_call(chmod(target.c_str(), 0755), "set the mode of {}", target);
}

Result<> fill(const Path& folder, const std::map<std::string, Path>& libraries) {
  const Path lib = folder / "lib64";
  TRY(make_folder(lib));
  TRY(make_folder(folder / "bin"));
  for (const auto& [name, source] : libraries) {
    TRY(link_or_copy(source, lib / name));
  }
  // With -n it makes the links in this folder and touches nothing else.
  TRY(run_program({"ldconfig", "-n", lib}));
  for (const std::string_view name : kUnversionedLinks) {
    const std::string soname = fmt::format("{}.1", name);
    if (path_exists(lib / soname)) {
      TRY(check_call(symlink(soname.c_str(), (lib / name).c_str()), "make the link {}", lib / name));
    }
  }
  if (const std::optional<Path> smi = find_program("nvidia-smi")) {
    TRY(link_or_copy(*smi, folder / "bin/nvidia-smi"));
  }
  return {};
}

}  // namespace

Result<Path> stage_driver_files(const GpuInventory& inventory, const Path& parent) {
  if (inventory.driver_version.empty()) {
    return fail(ErrorCode::NotFound, "this machine has no NVIDIA driver whose files a sandbox could use");
  }
  Path folder = parent / inventory.driver_version;
  if (path_exists(folder)) {
    return folder;
  }
  const std::map<std::string, Path> libraries = TRY(find_libraries(inventory));
  const Path draft = parent / fmt::format(".draft-{}", random_hex(8));
  Result<> made = fill(draft, libraries);
  if (made) {
    made = check_call(rename(draft.c_str(), folder.c_str()), "make {}", folder);
  }
  if (!made) {
    log::if_failed(remove_tree(draft));
    if (!path_exists(folder)) {  // otherwise another thread got there first
      return Failure(made.error());
    }
  }
  return folder;
}

}  // namespace stoker
