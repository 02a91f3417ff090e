#include "platform/blob/source_tree.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include "platform/blob/blob_folder.h"
#include "platform/os/crypto.h"
#include "protocol/json.h"

namespace stoker {
namespace {

constexpr TenantId kAda{1};

class SourceTree : public testing::Test {
 protected:
  std::string upload(const std::string& contents) {
    EXPECT_TRUE(blobs_.put(kAda, digest_of(contents), contents));
    return digest_of(contents);
  }
  SourceFile file(const std::string& path, const std::string& contents = "x") {
    return {path, false, Bytes{std::ssize(contents)}, {upload(contents)}};
  }
  Result<> write(std::vector<SourceFile> files) {
    const auto fetch = [this](const std::string& digest) { return blobs_.get(kAda, digest); };
    return write_source_tree(upload(to_json(SourceManifest{std::move(files)})), fetch, tree_, getuid());
  }

  TempFolder folder_ = TempFolder::make().value();
  BlobFolder blobs_{folder_.path() / "blobs"};
  Path tree_ = folder_.path() / "out/tree";
};

TEST_F(SourceTree, JoinsChunksAndKeepsLinksAndModes) {
  ASSERT_EQ(
      write({{"bin/run", true, Bytes{4}, {upload("ab"), upload("cd")}}, {.path = "run", .link = "bin/run"}}),
      Result<>());
  EXPECT_EQ(read_file(tree_ / "run").value(), "abcd");
  EXPECT_EQ(access((tree_ / "run").c_str(), X_OK), 0);
}

TEST_F(SourceTree, NoPathLeavesTheFolder) {
  for (const char* path : {"../x", "/x", "a/../../x", "a//b", "./a", "", "a/"}) {
    EXPECT_FALSE(write({file(path)})) << path;
  }
  EXPECT_FALSE(write({{.path = "up", .link = ".."}, file("up/x")}));
  EXPECT_FALSE(write({{.path = "a", .link = "../x"}, file("a")}));
  EXPECT_FALSE(path_exists(folder_.path() / "out/x"));
  EXPECT_FALSE(path_exists(tree_));
}

TEST_F(SourceTree, AFileThatIsNotItsStatedSizeLeavesNothing) {
  SourceFile lying = file("b", "long contents");
  lying.size = Bytes{1};
  EXPECT_FALSE(write({file("a"), lying}));
  EXPECT_THAT(list_folder(tree_.parent_path()).value(), testing::IsEmpty());
}

TEST_F(SourceTree, BlobsAreCheckedAndBelongToOneTenant) {
  const std::string digest = upload("weights");
  EXPECT_EQ(blobs_.get(TenantId{2}, digest).error().code, ErrorCode::NotFound);
  EXPECT_FALSE(blobs_.put(kAda, digest, "other"));
  EXPECT_EQ(blobs_.has(kAda, "sha256:../../x").error().code, ErrorCode::InvalidInput);

  const std::string hex = sha256("weights");
  ASSERT_TRUE(replace_file(folder_.path() / "blobs" / kAda.text() / hex.substr(0, 2) / hex, "rotten"));
  EXPECT_THAT(blobs_.get(kAda, digest).error().message, testing::HasSubstr("damaged"));
  EXPECT_FALSE(blobs_.has(kAda, digest).value());
}

}  // namespace
}  // namespace stoker
