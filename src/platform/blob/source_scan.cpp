#include "platform/blob/source_scan.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <map>

#include "base/text.h"
#include "base/unit_text.h"
#include "platform/blob/gitignore.h"
#include "platform/os/crypto.h"
#include "protocol/text_file.h"

namespace stoker {
namespace {

constexpr Bytes kMaxIgnoreFileSize = mebibytes(1);
// A scan goes this far past the limit on files, to learn which folders to blame.
constexpr std::size_t kOvershoot = 4;
constexpr std::size_t kEntriesToBlame = 5;

bool is_always_left_out(std::string_view name) {
  return name == ".git" || name == ".venv" || name == ".env" || name == "__pycache__";
}

bool is_environment(const Path& folder) {
  return path_exists(folder / "pyvenv.cfg") || path_exists(folder / "conda-meta");
}

bool is_data_folder(const Path& folder) {
  return path_exists(folder / "admin.token") || path_exists(folder / "stoker.db");
}

Result<> add_ignore_file(IgnoreRules& rules, const Path& folder, const Path& file) {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(file, ignored)) {
    return {};
  }
  const std::string bytes = TRY(read_file(file, kMaxIgnoreFileSize));
  // PowerShell writes UTF-16, which Git takes for no patterns at all.
  rules.add(folder.native(), bytes.contains('\0') ? TRY(decode_text_file(bytes, file.native())) : bytes);
  return {};
}

// The rules that a repository sets for a folder within it, and that folder's path in the repository.
struct Repository {
  IgnoreRules rules;
  Path prefix;
};

Result<Repository> repository_around(const Path& folder) {
  Path top = folder;
  while (!path_exists(top / ".git")) {
    if (top == top.root_path()) {
      return Repository{};
    }
    top = top.parent_path();
  }
  Repository repository;
  TRY(add_ignore_file(repository.rules, "", top / ".git/info/exclude"));
  for (const Path& name : top == folder ? Path() : folder.lexically_relative(top)) {
    TRY(add_ignore_file(repository.rules, repository.prefix, top / repository.prefix / ".gitignore"));
    repository.prefix /= name;
    // Whoever names an ignored folder, such as a build's output, means to have it.
    if (repository.rules.ignores(repository.prefix.native(), true)) {
      return Repository{};
    }
  }
  return repository;
}

class Walk {
 public:
  Walk(SourceScan& scan, const ScanOptions& options, Path prefix)
      : scan_(scan), options_(options), prefix_(std::move(prefix)) {}

  bool stopped_early() const { return scan_.manifest.files.size() > options_.max_files * kOvershoot; }

  Result<> visit_folder(const Path& path, IgnoreRules rules) {
    TRY(add_ignore_file(rules, prefix_ / path, scan_.folder / path / ".gitignore"));
    for (const std::string& name : TRY(list_folder(scan_.folder / path))) {
      const bool is_wanted = !options_.top_level_python_only || name.ends_with(".py");
      if (is_wanted && !is_always_left_out(name) && !stopped_early()) {
        TRY(visit(path / name, rules));
      }
    }
    return {};
  }

 private:
  Result<> visit(const Path& path, const IgnoreRules& rules) {
    const Path full = scan_.folder / path;
    struct stat status{};
    TRY(check_call(lstat(full.c_str(), &status), "examine {}", full));
    if (rules.ignores((prefix_ / path).native(), S_ISDIR(status.st_mode))) {
      return {};
    }
    if (to_valid_utf8(path.native()) != path.native()) {
      return fail(ErrorCode::InvalidInput, "the name {:?} is not UTF-8; rename it, or add it to .gitignore",
                  full.native());
    }
    if (S_ISREG(status.st_mode)) {
      add_file(path, status);
      return {};
    }
    if (is_environment(full) || is_data_folder(full)) {
      note(path, is_environment(full) ? "left out: it is a Python environment"
                                      : "left out: it is a data folder of Stoker's");
      return {};
    }
    if (S_ISLNK(status.st_mode)) {
      return visit_link(path);
    }
    return S_ISDIR(status.st_mode) && !options_.top_level_python_only ? visit_folder(path, rules)
                                                                      : Result<>();
  }

  Result<> visit_link(const Path& path) {
    const Path full = scan_.folder / path;
    std::error_code error;
    const Path target = std::filesystem::canonical(full, error);
    struct stat status{};
    if (error || stat(target.c_str(), &status) != 0) {
      note(path, "left out: it is a broken link");
    } else if (*target.lexically_relative(scan_.folder).begin() != ".." && !options_.top_level_python_only) {
      scan_.manifest.files.push_back({.path = path, .link = target.lexically_relative(full.parent_path())});
    } else if (S_ISDIR(status.st_mode)) {
      return fail(ErrorCode::InvalidInput,
                  "{} links to the folder {}, outside the source; copy that folder in, or add the link to "
                  ".gitignore",
                  full, target);
    } else if (S_ISREG(status.st_mode)) {
      note(path, fmt::format("uploaded as a copy of {}, which it links to", target));
      add_file(path, status);
    }
    return {};
  }

  void add_file(const Path& path, const struct stat& status) {
    const Bytes size{status.st_size};
    scan_.manifest.files.push_back(
        {.path = path, .executable = (status.st_mode & S_IXUSR) != 0, .size = size});
    scan_.size += size;
  }

  void note(const Path& path, std::string_view what) {
    scan_.notes.push_back(fmt::format("{} is {}", path, what));
  }

  SourceScan& scan_;
  const ScanOptions& options_;
  Path prefix_;
};

void note_links_to_nothing(SourceScan& scan) {
  const std::vector<SourceFile>& files = scan.manifest.files;
  for (const SourceFile& file : files) {
    if (!file.link) {
      continue;
    }
    const std::string target = (Path(file.path).parent_path() / *file.link).lexically_normal();
    const std::string inside = target.ends_with('/') ? target : target + "/";
    const auto first_inside = std::ranges::lower_bound(files, inside, {}, &SourceFile::path);
    if (target != "." && !std::ranges::binary_search(files, target, {}, &SourceFile::path) &&
        (first_inside == files.end() || !first_inside->path.starts_with(inside))) {
      scan.notes.push_back(fmt::format("{} links to {}, which is left out", file.path, target));
    }
  }
}

// "data/ (3.1 GiB), model.bin (900 MiB)"
std::string biggest_entries(const SourceManifest& manifest, bool by_count) {
  std::map<std::string, std::int64_t> amounts;
  for (const SourceFile& file : manifest.files) {
    const std::size_t slash = file.path.find('/');
    amounts[file.path.substr(0, slash == std::string::npos ? slash : slash + 1)] +=
        by_count ? 1 : file.size.value;
  }
  std::vector<std::pair<std::string, std::int64_t>> sorted(amounts.begin(), amounts.end());
  std::ranges::sort(sorted, {}, [](const auto& entry) { return std::pair(-entry.second, entry.first); });
  sorted.resize(std::min(sorted.size(), kEntriesToBlame));
  std::string text;
  for (const auto& [name, amount] : sorted) {
    text += fmt::format("{}{} ({})", text.empty() ? "" : ", ", name,
                        by_count ? std::to_string(amount) : to_rough_text(Bytes{amount}));
  }
  return text;
}

Result<> check_limits(const SourceScan& scan, const ScanOptions& options) {
  if (scan.manifest.files.size() > options.max_files) {
    return fail(
        ErrorCode::TooLarge,
        "{} has more files than the limit of {}. Most are in {}. Add what the endpoint does not need to "
        ".gitignore, or name a smaller folder as its source",
        scan.folder, options.max_files, biggest_entries(scan.manifest, true));
  }
  if (scan.size > options.max_size) {
    return fail(
        ErrorCode::TooLarge,
        "{} holds {}, over the limit of {}. The biggest entries are {}. Add what the endpoint does not "
        "need to .gitignore, and download weights and data into a volume",
        scan.folder, to_rough_text(scan.size), to_rough_text(options.max_size),
        biggest_entries(scan.manifest, false));
  }
  return {};
}

Failure changed(const Path& path) {
  return fail(ErrorCode::Conflict,
              "{} changed while it was being read; deploy again, or add it to .gitignore", path);
}

Result<std::string> read_part(const Path& folder, const SourceFile& file, std::size_t index) {
  const Path path = folder / file.path;
  const Fd fd = TRY(open_file(path, O_RDONLY | O_NONBLOCK));
  const Bytes offset = kSourceChunkSize * static_cast<std::int64_t>(index);
  std::string part(static_cast<std::size_t>(std::min(kSourceChunkSize, file.size - offset).value), '\0');
  for (std::size_t done = 0; done < part.size();) {
    const ssize_t count = TEMP_FAILURE_RETRY(
        pread(fd.get(), part.data() + done, part.size() - done, offset.value + static_cast<off_t>(done)));
    TRY(check_call(count, "read {}", path));
    if (count == 0) {
      return changed(path);
    }
    done += static_cast<std::size_t>(count);
  }
  return part;
}

}  // namespace

Result<SourceScan> scan_source(const Path& folder, const ScanOptions& options) {
  std::error_code error;
  SourceScan scan{.folder = std::filesystem::canonical(folder, error)};
  if (error || !std::filesystem::is_directory(scan.folder, error)) {
    return fail(ErrorCode::InvalidInput,
                "{} is not a folder; name the one that holds the code, as in source: .", folder);
  }
  if (is_data_folder(scan.folder) && !options.top_level_python_only) {
    return fail(ErrorCode::InvalidInput,
                "{} holds admin.token or stoker.db, which must not be uploaded; move the code to a folder of "
                "its own",
                scan.folder);
  }
  Repository repository = TRY(repository_around(scan.folder));
  TRY(Walk(scan, options, repository.prefix).visit_folder("", std::move(repository.rules)));
  TRY(check_limits(scan, options));
  std::ranges::sort(scan.manifest.files, {}, &SourceFile::path);
  note_links_to_nothing(scan);
  return scan;
}

Result<> add_chunks(const Path& folder, SourceFile& file) {
  file.chunks.clear();
  while (kSourceChunkSize * std::ssize(file.chunks) < file.size) {
    file.chunks.push_back(digest_of(TRY(read_part(folder, file, file.chunks.size()))));
  }
  return {};
}

Result<std::string> read_chunk(const Path& folder, const SourceFile& file, std::size_t index) {
  std::string chunk = TRY(read_part(folder, file, index));
  if (digest_of(chunk) != file.chunks.at(index)) {
    return changed(folder / file.path);
  }
  return chunk;
}

}  // namespace stoker
