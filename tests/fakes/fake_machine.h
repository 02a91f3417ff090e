#pragma once

#include <sys/types.h>

#include <filesystem>
#include <string>

namespace stoker {

// A machine with fake GPUs, for a C++ test. It needs no root: its device nodes are links to /dev/null.
// The description holds the fields of Description in fake_driver/machine.py, such as "gpus=2, model='H100'".
class FakeMachine {
 public:
  explicit FakeMachine(const std::string& description = "");
  FakeMachine(const FakeMachine&) = delete;
  FakeMachine& operator=(const FakeMachine&) = delete;
  ~FakeMachine();

  std::filesystem::path lib() const { return folder_ / "lib"; }
  std::filesystem::path dev() const { return folder_ / "dev"; }
  std::filesystem::path mig_minors() const { return folder_ / "mig-minors"; }

  // Makes a call of fake_driver/controls.py, such as "xid(0, 79)". Returns JSON, or throws.
  std::string ask(const std::string& call) const;

 private:
  std::string read_answer() const;

  std::filesystem::path folder_;
  int connection_ = -1;
  pid_t daemon_ = -1;
};

}  // namespace stoker
