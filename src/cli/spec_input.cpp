#include "cli/spec_input.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <map>

#include "base/embedded_sdk.h"
#include "base/text.h"
#include "cli/console.h"
#include "cli/upload.h"
#include "platform/os/process.h"
#include "protocol/spec_endpoint.h"
#include "protocol/spec_job.h"

namespace stoker::cli {
namespace {

constexpr std::size_t kMaxNotesShown = 10;

Failure as_bad_input(const Error& error) {
  return Failure(Error{ErrorCode::InvalidInput, error.message});
}

// `unpack` would flush each file to the disk, which takes longer than the rest of a deploy.
Result<> write_sdk(const Path& folder) {
  for (const EmbeddedFile& file : embedded_sdk()) {
    TRY(make_folder((folder / file.path).parent_path()));
    TRY(replace_file(folder / file.path, file.contents));
  }
  return {};
}

Result<std::vector<doc::Value>> documents_of_python(const Path& file) {
  const std::optional<Path> python = find_program("python3");
  if (!python) {
    return fail(ErrorCode::NotFound,
                "reading {} takes python3, which is not on PATH; install Python 3.10 or later", file);
  }
  const TempFolder scratch = TRY(TempFolder::make());
  TRY(write_sdk(scratch.path()));
  const Path output = scratch.path() / "specs.json";
  const int code = wait_for_exit(TRY(spawn({
      .program = *python,
      .arguments = {*python, scratch.path() / "stoker/_describe.py", file, output},
      .descriptors = {STDIN_FILENO, STDERR_FILENO, STDERR_FILENO},  // the file's prints are not our result
  })));
  if (code == 1 || code == 2) {
    return silent_failure(code == 2 ? ErrorCode::InvalidInput : ErrorCode::Internal);
  }
  if (code != 0 || !path_exists(output)) {
    return fail(ErrorCode::Internal,
                "Python ended with code {} while it imported {}; try it with: python3 {}", code, file, file);
  }
  doc::Value specs = TRY(doc::parse_json(TRY(read_file(output, doc::kMaxSize)), file.native()));
  // The lines of that JSON mean nothing to the user.
  for (doc::Value& spec : specs.items) {
    const doc::Value* name = spec.find("name");
    spec.set_place(name != nullptr ? fmt::format("{} ({})", file, name->text) : file.native());
  }
  return std::vector{std::move(specs)};
}

Result<std::vector<doc::Value>> documents_of(const Path& file, std::string_view what_to_name) {
  std::error_code error;
  if (!path_exists(file) || std::filesystem::is_directory(file, error)) {
    return fail(ErrorCode::InvalidInput, "{} {}; name {}", file,
                path_exists(file) ? "is a folder" : "does not exist", what_to_name);
  }
  if (file.extension() == ".py") {
    return documents_of_python(file);
  }
  // UTF-32 takes four bytes for a letter.
  const Result<std::string> bytes = read_file(file, doc::kMaxSize * 4);
  return bytes ? doc::parse_file(*bytes, file.native()) : as_bad_input(bytes.error());
}

// A folder that holds far more than one program, much of it private.
bool is_general_purpose(const Path& folder) {
  const auto is_it = [&](const char* other) {
    std::error_code ignored;
    return other != nullptr && std::filesystem::equivalent(folder, other, ignored);
  };
  return is_it("/") || is_it("/tmp") || is_it("/var/tmp") || is_it(std::getenv("TMPDIR")) ||
         is_it(std::getenv("HOME"));
}

Result<SourceScan> scan_and_tell(const Path& folder, bool python_only) {
  SourceScan scan = TRY(scan_source(folder, {.top_level_python_only = python_only}));
  if (python_only) {
    print_progress(
        fmt::format("Only the *.py files directly in {} are uploaded. To send more, move the code to a "
                    "folder of its own.",
                    scan.folder));
  }
  for (std::size_t i = 0; i < std::min(scan.notes.size(), kMaxNotesShown); ++i) {
    print_progress(scan.notes[i]);
  }
  if (scan.notes.size() > kMaxNotesShown) {
    print_progress(fmt::format("... and {} more like these", scan.notes.size() - kMaxNotesShown));
  }
  return scan;
}

Result<> check_module_is_uploaded(const PythonEntry& python, const SourceScan& scan) {
  std::string path(cut(python.entry, ':').first);
  std::ranges::replace(path, '.', '/');
  path += ".py";
  const auto is_or_leads_to_it = [&](const SourceFile& file) {
    return file.path == path || (file.link && path.starts_with(file.path + "/"));
  };
  if (path_exists(scan.folder / path) && std::ranges::none_of(scan.manifest.files, is_or_leads_to_it)) {
    return fail(ErrorCode::InvalidInput,
                "{} would not be uploaded; take it out of .gitignore, or move it to a folder of its own",
                scan.folder / path);
  }
  return {};
}

// `base` is what a relative `source` starts from, and `origin` says in a message where it was written.
template <typename Spec>
Result<LocalSpecs<Spec>> scan_sources(std::vector<Spec> specs, const Path& base, std::string_view origin) {
  LocalSpecs<Spec> locals;
  std::map<std::pair<Path, bool>, std::shared_ptr<SourceScan>> scans;
  for (Spec& spec : specs) {
    LocalSpec<Spec>& local = locals.emplace_back(std::move(spec));
    Workload& workload = local.spec.workload;
    if (!workload.source) {
      continue;
    }
    const Path folder = base / *workload.source;
    const bool python_only = workload.python && is_general_purpose(folder);
    std::shared_ptr<SourceScan>& scan = scans[{folder, python_only}];
    if (!scan) {
      scan = std::make_shared<SourceScan>(TRY(scan_and_tell(folder, python_only).context(origin)));
    }
    if (workload.python) {
      TRY(check_module_is_uploaded(*workload.python, *scan));
    }
    local.scan = scan;
    workload.source = scan->folder;
  }
  return locals;
}

template <typename Spec>
Result<LocalSpecs<Spec>> read_kind(const Path& file, const SpecOverrides& overrides,
                                   std::string_view what_to_name) {
  auto read = TRY(read_specs<Spec>(TRY(documents_of(file, what_to_name)), file.native(), overrides));
  if (!read.left.empty()) {
    print_progress(read.left);
  }
  return scan_sources(std::move(read.specs), file.parent_path(), fmt::format("{}: source", file));
}

doc::Value document_of(const EndpointSpec& spec) {
  return write_endpoint_spec(spec);
}

doc::Value document_of(const JobSpec& spec) {
  return write_job_spec(spec);
}

}  // namespace

Result<LocalSpecs<EndpointSpec>> read_endpoints(const Path& file, const SpecOverrides& overrides) {
  return read_kind<EndpointSpec>(file, overrides,
                                 "a Python file or a spec file, as in: stoker deploy app.py");
}

Result<LocalSpecs<JobSpec>> read_jobs(const Path& file, const SpecOverrides& overrides) {
  if (file.extension() == ".py") {
    return fail(ErrorCode::InvalidInput,
                "submit takes a spec file. To run {0} as a job: stoker run --source {1} -- python3 {2}\n"
                "To deploy its endpoints: stoker deploy {0}",
                file, file.has_parent_path() ? file.parent_path() : ".", file.filename());
  }
  return read_kind<JobSpec>(file, overrides, "a spec file, as in: stoker submit job.yaml");
}

Result<LocalSpecs<JobSpec>> with_source_scanned(JobSpec spec) {
  return scan_sources(std::vector{std::move(spec)}, {}, "--source");
}

template <typename Spec>
Result<> print_dry_run(const LocalSpecs<Spec>& locals, bool json) {
  doc::Value specs = doc::list();
  std::string yaml;
  for (const auto& [spec, scan] : locals) {
    specs.items.push_back(document_of(spec));
    yaml += (yaml.empty() ? "" : "---\n") + doc::write_yaml(specs.items.back());
    if (scan) {
      print_progress(fmt::format("{} would upload {} ({})", spec.name, scan->folder, describe_size(*scan)));
    }
  }
  return json ? print_json(doc::write_json(specs)) : print_result(yaml);
}

template <typename Spec>
Result<> upload_sources(ApiClient& server, LocalSpecs<Spec>& locals) {
  std::map<const SourceScan*, std::string> digests;
  for (auto& [spec, scan] : locals) {
    if (scan) {
      std::string& digest = digests[scan.get()];
      digest = digest.empty() ? TRY(upload_source(server, *scan)) : digest;
      spec.workload.source = digest;
    }
  }
  return {};
}

template Result<> print_dry_run(const LocalSpecs<EndpointSpec>&, bool);
template Result<> print_dry_run(const LocalSpecs<JobSpec>&, bool);
template Result<> upload_sources(ApiClient&, LocalSpecs<EndpointSpec>&);
template Result<> upload_sources(ApiClient&, LocalSpecs<JobSpec>&);

}  // namespace stoker::cli
