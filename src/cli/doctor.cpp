#include "cli/doctor.h"

#include <algorithm>

#include "cli/console.h"
#include "protocol/document.h"
#include "roles/agent/requirements.h"

namespace stoker::cli {
namespace {

std::string_view word_for(Verdict verdict) {
  switch (verdict) {
    case Verdict::Good:
      return "good";
    case Verdict::Warning:
      return "warning";
    case Verdict::Bad:
      return "bad";
  }
  std::unreachable();
}

std::string as_json(const std::vector<Finding>& findings) {
  doc::Value list = doc::list();
  for (const Finding& finding : findings) {
    doc::Value& entry = list.items.emplace_back(doc::mapping());
    entry.add("name", doc::text(finding.subject));
    entry.add("verdict", doc::text(word_for(finding.verdict)));
    entry.add("detail", doc::text(finding.detail));
    entry.add("next_step", doc::text(finding.next_step));
  }
  return doc::write_json(list);
}

std::string as_text(const std::vector<Finding>& findings) {
  std::string text;
  for (const Finding& finding : findings) {
    text += fmt::format("{:<9}{}: {}\n", word_for(finding.verdict), finding.subject, finding.detail);
    text += indented(finding.next_step, std::string(9, ' '));
  }
  return text;
}

}  // namespace

Result<> run_doctor(const DoctorOptions& options) {
  const std::vector<Finding> findings = examine_machine(options.data_dir, options.sandbox_subnet);
  TRY(options.json ? print_json(as_json(findings)) : print_result(as_text(findings)));
  if (std::ranges::count(findings, Verdict::Bad, &Finding::verdict) > 0) {
    return fail(ErrorCode::Unsatisfiable,
                "this machine cannot run sandboxes until what is marked bad is mended");
  }
  return {};
}

}  // namespace stoker::cli
