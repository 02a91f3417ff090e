#include "roles/agent/unreported.h"

#include <gtest/gtest.h>

namespace stoker {
namespace {

constexpr SandboxId kSandbox{3};
constexpr ReplicaId kWorker{4};

LogBatch batch_of(std::int64_t number, std::string text) {
  return {TenantId{1}, OwnerId{2}, kSandbox, {{.number = number, .text = std::move(text)}}};
}

class UnreportedTest : public testing::Test {
 protected:
  void save_a_success() const {
    Unreported earlier(file_);
    earlier.add(batch_of(1, "done"));
    earlier.add(ReplicaStatus{.replica = kWorker, .exit = Exit{ExitKind::Succeeded, 0}});
    ASSERT_TRUE(earlier.save());
  }

  TempFolder folder_ = TempFolder::make().value();
  Path file_ = folder_.path() / "unreported.jsonl";
};

TEST_F(UnreportedTest, TheFileStaysUntilTheServerHasAllOfIt) {
  save_a_success();

  Unreported next(file_);
  EXPECT_EQ(next.exits().at(kWorker).exit.value().kind, ExitKind::Succeeded);
  EXPECT_EQ(next.logs().at(0).batch.lines.at(0).text, "done");
  next.confirm(kWorker);
  next.confirm(LogsStored{SandboxId{9}, 1});
  EXPECT_TRUE(path_exists(file_));
  next.confirm(LogsStored{kSandbox, 1});
  EXPECT_FALSE(path_exists(file_));
}

TEST_F(UnreportedTest, AFileThatIsCutShortKeepsItsExits) {
  save_a_success();
  std::filesystem::resize_file(file_, std::filesystem::file_size(file_) - 10);

  const Unreported next(file_);

  EXPECT_TRUE(next.exits().contains(kWorker));
  EXPECT_TRUE(next.logs().empty());
}

TEST_F(UnreportedTest, TheOldestLinesGoAtTheLimit) {
  Unreported kept(file_);
  for (int number = 1; number <= 3; ++number) {
    kept.add(batch_of(number, std::string(Unreported::kMaxLogs.value * 2 / 5, 'x')));
  }

  ASSERT_EQ(kept.logs().size(), 2);
  EXPECT_EQ(kept.logs().front().batch.lines.front().number, 2);
}

}  // namespace
}  // namespace stoker
