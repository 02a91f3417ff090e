#include "platform/blob/source_scan.h"

#include <gmock/gmock.h>
#include <sys/stat.h>

#include <algorithm>
#include <random>

#include "base/text.h"
#include "platform/os/crypto.h"
#include "platform/os/process.h"

namespace stoker {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using Paths = std::vector<std::string>;

class SourceScanTest : public testing::Test {
 protected:
  void write(const Path& path, std::string_view contents = "x", mode_t mode = 0644) {
    ASSERT_TRUE(make_folder((root / path).parent_path()));
    ASSERT_TRUE(replace_file(root / path, contents, mode));
  }

  void link(const Path& path, const Path& target) { std::filesystem::create_symlink(target, root / path); }

  Paths scanned(const Path& folder = "", const ScanOptions& options = {}) {
    Paths paths;
    const SourceScan scan = scan_source(root / folder, options).value();
    for (const SourceFile& file : scan.manifest.files) {
      paths.push_back(file.link ? file.path + " -> " + *file.link : file.path);
    }
    return paths;
  }

  std::string git(const Path& folder, const Paths& arguments) {
    Paths command{"git", "-C", root / folder, "-c", "core.excludesFile=/dev/null"};
    command.insert(command.end(), arguments.begin(), arguments.end());
    const Result<std::string> output = run_program(command);
    EXPECT_TRUE(output) << output.error().message;
    return output.value_or("");
  }

  Paths kept_by_git(const Path& folder = "") {
    const std::string output = git(folder, {"ls-files", "-z", "--others", "--exclude-standard"});
    const std::vector<std::string_view> names = split(output, '\0');
    Paths paths(names.begin(), names.end());
    std::ranges::sort(paths);
    return paths;
  }

  void make_repository() {
    git("", {"init", "-q"});
    for (const char* folder : {"", "a/", "a/b/", "a/b/a/", "b/", "b/c.log/", "doc/a/"}) {
      for (const char* name : {"x.log", "x.py", "ab", ".hidden", "#x", "!x", "x ", "é.py", "[x]"}) {
        write(std::string(folder) + name);
      }
    }
    write("doc/b");
  }

  TempFolder scratch = TempFolder::make().value();
  Path root = scratch.path() / "source";
};

TEST_F(SourceScanTest, IgnoresWhatGitIgnores) {
  write("x.py");
  make_repository();
  const Paths patterns{"*.log",    "*.log/",
                       "/x.py",    "a",
                       "a/",       "/a/b",
                       "b/",       "a/*",
                       "a/**",     "**/b",
                       "**/a/",    "a/**/a",
                       "a/**/",    "**",
                       "*",        "*/",
                       "/*",       "*/x.py",
                       "a**",      "a/***/ab",
                       "?b",       "[a-b]",
                       "[!a]b",    "#x",
                       "\\#x",     "\\!x",
                       "x\\ ",     "ab  ",
                       "é.*",      "\\[x]",
                       ".*",       "doc/b/",
                       "ab\r",     "/",
                       "a//b",     " ab",
                       "**/**/ab", "[[:alpha:]].py",
                       "ab\\"};
  for (const std::string& pattern : patterns) {
    write(".gitignore", "\uFEFF" + pattern + "\n");
    ASSERT_EQ(scanned(), kept_by_git()) << pattern;
  }

  std::mt19937 random(1);
  const auto some_patterns = [&] {
    std::string text;
    for (std::size_t count = random() % 5; count > 0; --count) {
      text += (random() % 2 == 0 ? "!" : "") + patterns[random() % patterns.size()] + "\n";
    }
    return text;
  };
  for (int round = 0; round < 150; ++round) {
    const Paths files{some_patterns(), some_patterns(), some_patterns()};
    write(".git/info/exclude", files[0]);
    write(".gitignore", files[1]);
    write("a/.gitignore", files[2]);
    ASSERT_EQ(scanned(), kept_by_git()) << testing::PrintToString(files);
  }
}

TEST_F(SourceScanTest, AFolderInARepositoryFollowsItsRulesUnlessItIsIgnoredItself) {
  write("x.py");
  make_repository();
  write(".gitignore", "*.log\n/a/b/ab\n/doc/\n");
  write("a/.gitignore", "b/x.py\n");

  EXPECT_EQ(scanned("a/b"), kept_by_git("a/b"));
  EXPECT_THAT(scanned("doc"), testing::Contains("a/x.log"));
}

TEST_F(SourceScanTest, AGitignoreFromPowerShellCounts) {
  write(".gitignore", std::string_view("\xff\xfe*\0.\0k\0\r\0\n\0", 12));
  write("private.k");
  EXPECT_THAT(scanned(), ElementsAre(".gitignore"));
}

TEST_F(SourceScanTest, LeavesOutWhatIsPrivateOrIsNoFile) {
  for (const char* path : {"app.py", "lib/.env", ".git/config", ".venv/x", "lib/__pycache__/x.pyc",
                           "env/pyvenv.cfg", "data/admin.token", "state/stoker.db", "lib/x.py", "lib.py"}) {
    write(path);
  }
  ASSERT_EQ(mkfifo((root / "pipe").c_str(), 0600), 0);

  EXPECT_THAT(scanned(), ElementsAre("app.py", "lib.py", "lib/x.py"));
  EXPECT_THAT(scan_source(root)->notes, testing::Contains("env is left out: it is a Python environment"));
  EXPECT_THAT(scanned("", {.top_level_python_only = true}), ElementsAre("app.py", "lib.py"));
  EXPECT_THAT(scan_source(root / "data").error().message, HasSubstr("must not be uploaded"));
  EXPECT_THAT(scan_source(root / "app.py").error().message, HasSubstr("is not a folder"));
}

TEST_F(SourceScanTest, NoLinkLeavesTheFolder) {
  write("lib/x.py");
  write(".env");
  write("../outside/weights", "12345");
  link("absolute", root / "lib/x.py");
  link("folder", "lib");
  link("lib/top", "..");
  link("private", ".env");
  link("weights", "../outside/weights");
  link("broken", "nothing");
  link("loop", "loop");

  EXPECT_THAT(scanned(), ElementsAre("absolute -> lib/x.py", "folder -> lib", "lib/top -> ..", "lib/x.py",
                                     "private -> .env", "weights"));
  EXPECT_EQ(scan_source(root)->size, Bytes{6});
  EXPECT_THAT(scan_source(root)->notes, ElementsAre(HasSubstr("broken link"), HasSubstr("broken link"),
                                                    HasSubstr("weights is uploaded as a copy"),
                                                    "private links to .env, which is left out"));

  link("everything", "../outside");
  EXPECT_THAT(scan_source(root).error().message, HasSubstr("everything links to the folder"));
}

TEST_F(SourceScanTest, ANameThatJsonCannotHoldIsRefused) {
  write("caf\xe9");
  EXPECT_THAT(scan_source(root).error().message, HasSubstr("is not UTF-8"));
}

TEST_F(SourceScanTest, ALimitNamesTheBiggestEntries) {
  write("model.bin", std::string(2048, 'x'));
  write("data/1");
  write("data/2");

  EXPECT_TRUE(scan_source(root, {.max_size = Bytes{2050}, .max_files = 3}));
  EXPECT_THAT(scan_source(root, {.max_size = Bytes{2049}}).error().message,
              HasSubstr("model.bin (2.0 KiB), data/ (2 B)"));
  EXPECT_THAT(scan_source(root, {.max_files = 2}).error().message, HasSubstr("data/ (2), model.bin (1)"));
}

TEST_F(SourceScanTest, FilesAreCutIntoChunksThatAreCheckedWhenReadAgain) {
  const std::string whole_chunk(kSourceChunkSize.value, 'a');
  write("big", whole_chunk + "b", 0755);
  write("empty", "");
  SourceScan scan = scan_source(root).value();
  SourceFile& big = scan.manifest.files.at(0);
  SourceFile& empty = scan.manifest.files.at(1);

  ASSERT_TRUE(add_chunks(root, big));
  ASSERT_TRUE(add_chunks(root, empty));

  EXPECT_THAT(big.chunks, ElementsAre(digest_of(whole_chunk), digest_of("b")));
  EXPECT_TRUE(empty.chunks.empty());
  EXPECT_TRUE(big.executable && !empty.executable);
  EXPECT_EQ(read_chunk(root, big, 1), "b");
  for (const std::string& contents : {whole_chunk + "c", whole_chunk}) {
    write("big", contents);
    EXPECT_THAT(read_chunk(root, big, 1).error().message, HasSubstr("changed while it was being read"));
  }
}

}  // namespace
}  // namespace stoker
