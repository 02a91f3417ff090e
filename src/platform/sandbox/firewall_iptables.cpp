#include "platform/sandbox/firewall_iptables.h"

#include <algorithm>
#include <string>
#include <vector>

#include "base/text.h"
#include "platform/os/log.h"
#include "platform/os/process.h"

namespace stoker {
namespace {

constexpr const char* kLockWaitSeconds = "10";
constexpr std::string_view kRuleStart = "-A FORWARD ";

struct ForwardChain {
  std::string program;
  bool drops_by_policy = false;
  std::vector<std::string> rules;
};

// As `iptables -S` prints them.
std::vector<std::string> exceptions_for(std::string_view prefix) {
  return {fmt::format("-i {}+ -j ACCEPT", prefix),
          fmt::format("-o {}+ -m conntrack --ctstate RELATED,ESTABLISHED -j ACCEPT", prefix)};
}

Result<std::string> run_iptables(const std::string& program, std::string_view words) {
  std::vector<std::string> arguments{program, "-w", kLockWaitSeconds};
  for (const std::string_view word : split(words, ' ')) {
    arguments.emplace_back(word);
  }
  return run_program(arguments);
}

// The kernel has two implementations, and both may hold rules.
std::vector<std::string> programs_in_use() {
  if (!find_program("iptables-nft")) {
    return {"iptables"};
  }
  // Merely listing a legacy table would create it.
  const Result<std::string> legacy_tables = read_file("/proc/thread-self/net/ip_tables_names");
  if (legacy_tables && legacy_tables->contains("filter")) {
    return {"iptables-nft", "iptables-legacy"};
  }
  return {"iptables-nft"};
}

std::vector<ForwardChain> read_forward_chains() {
  std::vector<ForwardChain> chains;
  for (const std::string& program : programs_in_use()) {
    const Result<std::string> listing = run_iptables(program, "-S FORWARD");
    if (!listing) {
      if (listing.error().code != ErrorCode::NotFound) {
        log::warning("cannot tell whether iptables blocks sandboxes' traffic: {}", listing.error().message);
      }
      continue;
    }
    ForwardChain& chain = chains.emplace_back(program);
    for (const std::string_view line : split(*listing, '\n')) {
      if (line == "-P FORWARD DROP") {
        chain.drops_by_policy = true;
      } else if (line.starts_with(kRuleStart)) {
        chain.rules.emplace_back(line.substr(kRuleStart.size()));
      }
    }
  }
  return chains;
}

bool refuses_the_rest(std::string_view rule) {
  return rule == "-j DROP" || rule.starts_with("-j REJECT");
}

// From here on, ufw logs packets as blocked and may reject them.
bool is_end_of_ufw(std::string_view rule) {
  return rule == "-j ufw-after-logging-forward";
}

bool has_rule(const ForwardChain& chain, const std::string& rule) {
  return std::ranges::find(chain.rules, rule) != chain.rules.end();
}

}  // namespace

Result<> allow_in_iptables(std::string_view prefix) {
  for (const ForwardChain& chain : read_forward_chains()) {
    if (!chain.drops_by_policy && std::ranges::none_of(chain.rules, refuses_the_rest)) {
      continue;
    }
    // As late as possible, so that the administrator's rules, and those that guard Docker's containers, hold.
    const auto end = std::ranges::find_if(
        chain.rules, [](const std::string& rule) { return refuses_the_rest(rule) || is_end_of_ufw(rule); });
    const auto position = end - chain.rules.begin() + 1;
    for (const std::string& rule : exceptions_for(prefix)) {
      if (!has_rule(chain, rule)) {
        TRY(run_iptables(chain.program, fmt::format("-I FORWARD {} {}", position, rule)));
        log::info("{} drops forwarded packets, so this rule was added: FORWARD {}", chain.program, rule);
      }
    }
  }
  return {};
}

Result<> remove_from_iptables(std::string_view prefix) {
  for (const ForwardChain& chain : read_forward_chains()) {
    for (const std::string& rule : exceptions_for(prefix)) {
      if (has_rule(chain, rule)) {
        TRY(run_iptables(chain.program, fmt::format("-D FORWARD {}", rule)));
      }
    }
  }
  return {};
}

}  // namespace stoker
