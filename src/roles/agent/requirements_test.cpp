#include "roles/agent/requirements.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <functional>
#include <thread>

#include "platform/gpu/test_machine.h"
#include "platform/os/process.h"
#include "platform/sandbox/cgroup.h"

namespace stoker {
namespace {

using testing::HasSubstr;
using testing::IsEmpty;
using testing::StartsWith;

constexpr const char* kSubnet = "10.9.0.0/16";

// Each test changes a machine of its own: a thread with its own mounts, network and user. Needs root.
class RequirementsTest : public testing::Test {
 protected:
  void on_own_machine(const std::function<void()>& test) {
    std::thread([&] {
      ASSERT_EQ(unshare(CLONE_NEWNS | CLONE_NEWNET), 0) << "these tests need root";
      ASSERT_EQ(mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr), 0);
      ASSERT_EQ(mount("tmpfs", disk.c_str(), "tmpfs", 0, "size=8m"), 0);
      test();
    }).join();
  }

  static Finding about(const std::vector<Finding>& findings, std::string_view subject) {
    const auto found = std::ranges::find(findings, subject, &Finding::subject);
    return found != findings.end() ? *found : Finding{"", Verdict::Bad, "not examined"};
  }

  TempFolder folder = TempFolder::make().value();
  Path disk = folder.path();
};

TEST_F(RequirementsTest, CgroupsWithoutAFreezerAreAWarning) {
  const auto verdict = [](const char* hierarchy) {
    return judge_cgroups(Cgroup(Cgroup::Folders{{hierarchy, "/sys/fs/cgroup"}})).verdict;
  };
  EXPECT_EQ(verdict("memory"), Verdict::Warning);
  EXPECT_EQ(verdict("freezer"), Verdict::Good);
  EXPECT_EQ(verdict(""), Verdict::Good);
}

TEST_F(RequirementsTest, AMachineThatRunsTheTestsPassesAndIsLeftAsItWas) {
  on_own_machine([&] {
    const std::string links = run_program({"ip", "link"}).value();

    const std::vector<Finding> findings = examine_machine(disk / "not, yet/made", kSubnet);

    for (const char* subject : {"root", "kernel", "crun", "nft", "cgroups", "user namespaces", "overlayfs",
                                "veth", "vxlan", "firewall", "subnet", "python"}) {
      EXPECT_EQ(about(findings, subject).verdict, Verdict::Good) << about(findings, subject).detail;
    }
    for (const Finding& finding : findings) {
      EXPECT_EQ(finding.next_step.empty(), finding.verdict == Verdict::Good) << finding.subject;
    }
    EXPECT_TRUE(check_requirements());
    EXPECT_THAT(list_folder(disk).value(), IsEmpty());
    EXPECT_EQ(run_program({"nft", "list", "ruleset"}).value(), "");
    EXPECT_EQ(run_program({"ip", "link"}).value(), links);
  });
}

TEST_F(RequirementsTest, FindsASmallDiskOnAnOverlayAndASubnetInUse) {
  on_own_machine([&] {
    for (const char* name : {"lower", "upper", "work", "merged"}) {
      ASSERT_TRUE(make_folder(disk / name));
    }
    const std::string layers = fmt::format("lowerdir={0}/lower,upperdir={0}/upper,workdir={0}/work", disk);
    ASSERT_EQ(mount("overlay", (disk / "merged").c_str(), "overlay", 0, layers.c_str()), 0);
    ASSERT_TRUE(run_program({"ip", "route", "add", "blackhole", "10.9.8.0/24"}));

    const std::vector<Finding> findings = examine_machine(disk / "merged", kSubnet);

    EXPECT_EQ(about(findings, "overlayfs").verdict, Verdict::Bad);
    EXPECT_THAT(about(findings, "overlayfs").next_step, HasSubstr("--data-dir"));
    EXPECT_EQ(about(findings, "disk").verdict, Verdict::Bad);
    EXPECT_THAT(about(findings, "subnet").detail, HasSubstr("10.9.8.0/24"));
    EXPECT_THAT(about(findings, "subnet").next_step, StartsWith("give --sandbox-subnet"));
    EXPECT_THAT(list_folder(disk / "merged").value(), IsEmpty());
  });
}

TEST_F(RequirementsTest, FindsAMissingRuntimeAndAnOldPython) {
  on_own_machine([&] {
    ASSERT_TRUE(replace_file(disk / "python", "#!/bin/sh\necho Python 3.9.18\n", 0755));
    ASSERT_EQ(mount((disk / "python").c_str(), "/usr/bin/python3", nullptr, MS_BIND, nullptr), 0);
    while (const std::optional<Path> crun = find_program("crun")) {
      ASSERT_EQ(mount("/dev/null", crun->c_str(), nullptr, MS_BIND, nullptr), 0);
    }

    EXPECT_EQ(about(examine_machine(disk, kSubnet), "python").detail, "Python 3.9.18 is too old");
    const Result<> checked = check_requirements();
    ASSERT_FALSE(checked);
    EXPECT_EQ(checked.error().message, "crun is not installed; run `sudo apt-get install crun`");
  });
}

TEST_F(RequirementsTest, WithoutRootItGivesTheCommandAndSaysWhatItCouldNotCheck) {
  on_own_machine([&] {
    constexpr uid_t kNobody = 65534;
    // The C library's function would change every thread.
    ASSERT_EQ(syscall(SYS_setresuid, kNobody, kNobody, kNobody), 0);

    const std::vector<Finding> findings = examine_machine(disk, kSubnet);

    EXPECT_EQ(about(findings, "overlayfs").verdict, Verdict::Warning);
    EXPECT_THAT(about(findings, "overlayfs").detail, StartsWith("not checked"));
    EXPECT_EQ(about(findings, "subnet").verdict, Verdict::Good);
    const Result<> checked = check_requirements();
    ASSERT_FALSE(checked);
    EXPECT_THAT(checked.error().message, StartsWith("a node needs root"));
    EXPECT_THAT(checked.error().message, HasSubstr(fmt::format("run `sudo {}", own_executable())));
  });
}

}  // namespace
}  // namespace stoker

int main(int argc, char** argv) {
  return stoker::run_tests_or_gpu_helper(argc, argv);
}
