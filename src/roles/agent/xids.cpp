#include "roles/agent/xids.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

namespace stoker {
namespace {

// The agent's own helpers keep the GPU open, and the driver resets none that is.
constexpr std::string_view kReset =
    "Stop the node's agent with SIGTERM, reset the GPU with `nvidia-smi --gpu-reset`, start the agent";
constexpr std::string_view kRestart = "Restart the machine";

struct Row {
  int first = 0;
  int last = 0;
  XidKind kind = XidKind::Unclear;
  std::string_view meaning;
  std::string_view remedy;
};

using enum XidKind;

constexpr std::string_view kProgramsFault = "a program's work on the GPU failed";
constexpr std::string_view kNeedsNothing = "a notice that calls for no action";

// The kinds follow the actions in NVIDIA's Xid catalog.
constexpr auto kRows = std::to_array<Row>({
    {8, 8, Application, "a program's work ran for too long"},
    {13, 13, Application, "a kernel raised an exception, as by an index out of range"},
    {31, 31, Application, "a program used an address that is not mapped"},
    {32, 32, Application, "a program's command stream was corrupt"},
    {43, 43, Application, "a program's work was stopped after its own fault"},
    {68, 68, Application, "the video decoder raised an exception"},
    {94, 94, Application, "a memory error was contained to one program"},
    {11, 11, Application, kProgramsFault},
    {25, 25, Application, kProgramsFault},
    {39, 41, Application, kProgramsFault},
    {60, 60, Application, kProgramsFault},
    {69, 72, Application, kProgramsFault},
    {75, 77, Application, kProgramsFault},
    {80, 80, Application, kProgramsFault},
    {82, 86, Application, kProgramsFault},
    {88, 89, Application, kProgramsFault},
    {96, 105, Application, kProgramsFault},
    {126, 135, Application, kProgramsFault},
    {139, 139, Application, kProgramsFault},

    {45, 45, Notice, "the driver cleared up after a program that was killed or had failed"},
    {63, 63, Notice, "a bad row of memory will be replaced at the next reset"},
    {92, 92, Notice, "many single-bit memory errors were corrected"},
    {37, 38, Notice, kNeedsNothing},
    {44, 44, Notice, kNeedsNothing},
    {66, 67, Notice, kNeedsNothing},
    {93, 93, Notice, kNeedsNothing},
    {106, 107, Notice, kNeedsNothing},
    {121, 121, Notice, kNeedsNothing},
    {137, 137, Notice, kNeedsNothing},
    {141, 141, Notice, kNeedsNothing},
    {152, 153, Notice, kNeedsNothing},
    {157, 157, Notice, kNeedsNothing},
    {160, 161, Notice, kNeedsNothing},

    {54, 54, Unclear, "a power cable may be loose"},
    {144, 150, Unclear, "an NVLink reported an error"},
    {154, 154, Unclear, "the driver's advice on recovery has changed"},

    // NVIDIA's catalog says to reset the GPU, and its device plugin blames the program.
    {109, 109, Stuck, "a program's work would not give way to the next"},

    {46, 46, Hardware, "the GPU has stopped working", kReset},
    {48, 48, Hardware, "a double-bit memory error", kReset},
    {62, 62, Hardware, "one of its microcontrollers has halted", kReset},
    {64, 64, Hardware, "a bad row of memory could not be replaced", kReset},
    {74, 74, Hardware, "an NVLink has failed", kReset},
    {79, 79, Hardware, "the GPU has fallen off the bus", kRestart},
    {95, 95, Hardware, "a memory error could not be contained", kReset},
    {110, 110, Hardware, "a security fault", kReset},
    {119, 120, Hardware, "its GSP firmware has failed", kReset},
    {136, 136, Hardware, "a link could not be trained", kReset},
    {140, 140, Hardware, "a memory error could not be recovered from", kReset},
    {143, 143, Hardware, "the GPU could not be initialised", kReset},
    {151, 151, Hardware, "its keys could not be rotated", kRestart},
    {155, 155, Hardware, "an NVLink was taken down", kReset},
    {156, 156, Hardware, "a failing part of the GPU will be retired at the next reset", kReset},
    {158, 158, Hardware, "the GPU has timed out for good", kReset},
});

}  // namespace

Xid look_up_xid(int code) {
  const auto* const row = std::ranges::find_if(
      kRows, [code](const Row& candidate) { return code >= candidate.first && code <= candidate.last; });
  if (row == kRows.end()) {
    return {code, Unclear, "see NVIDIA's Xid catalog"};
  }
  return {code, row->kind, row->meaning, row->remedy};
}

std::string describe(const Xid& xid) {
  return fmt::format("Xid {} ({})", xid.code, xid.meaning);
}

}  // namespace stoker
