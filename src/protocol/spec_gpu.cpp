#include "protocol/spec_gpu.h"

#include <algorithm>
#include <cctype>

#include "base/text.h"
#include "base/unit_text.h"
#include "protocol/suggestion.h"

namespace stoker {
namespace {

using doc::Format;
using doc::Input;

constexpr int kMaxGpus = 1024;
constexpr std::size_t kMaxModels = 64;
constexpr std::size_t kMaxModelLength = 63;
constexpr Bytes kLeastGpuMemory = mebibytes(16);
constexpr Bytes kMostGpuMemory = gibibytes(1 << 20);
constexpr std::string_view kForms = "2, 0.25, A100, H100:2 or {memory: 10Gi}";

// In capitals, so that another letter case makes no new revision.
Result<std::string> read_model(const Input& input, std::string_view written) {
  std::string model;
  for (const unsigned char letter : trim(written)) {
    model += letter == ' ' ? '-' : static_cast<char>(std::toupper(letter));
  }
  const auto is_allowed = [](unsigned char letter) { return std::isalnum(letter) != 0 || letter == '-'; };
  if (model.empty() || model.size() > kMaxModelLength || model.starts_with('-') ||
      !std::ranges::all_of(model, is_allowed)) {
    return input.refuse("{} is not a GPU model, such as A100 or H100-80GB", quote(written));
  }
  return model;
}

Format<std::vector<std::string>> models_format() {
  const auto read = [](const Input& input) -> Result<std::string> {
    return read_model(input, TRY(input.text()));
  };
  return doc::one_or_more({read, doc::text});
}

Format<MilliGpu> part_format() {
  const auto read = [](const Input& input) -> Result<MilliGpu> {
    const std::string written = TRY(input.text());
    const MilliGpu part = TRY(input.blame(parse_gpus(written)));
    // A bare 1 could be all of it or one per cent.
    if (part.value == 0 || part > kWholeGpu || (part == kWholeGpu && !written.contains('%'))) {
      return input.refuse("{} is not a part of a GPU; write it like 25% or 0.25", quote(written));
    }
    return part;
  };
  return {read, [](MilliGpu part) { return doc::text(to_text(part * 100) + "%"); }};
}

doc::Fields fields_of(GpuRequest& request) {
  const auto memory = doc::maybe(doc::size(kLeastGpuMemory, kMostGpuMemory));
  return {
      doc::field("count", request.count, doc::whole_number(0, kMaxGpus)),
      doc::field("models", request.models, models_format()),
      doc::field("min_memory", request.min_memory, memory),
      doc::field("fraction", request.fraction, doc::maybe(part_format())),
      doc::field("memory", request.memory, memory),
      doc::field("compute", request.compute, doc::maybe(part_format())),
      doc::unsupported("mig"),
  };
}

Result<GpuRequest> read_amount(const Input& input, std::string_view written) {
  const Result<MilliGpu> amount = parse_gpus(written);
  if (amount && amount->value > 0 && *amount < kWholeGpu) {
    return GpuRequest{.count = 1, .fraction = *amount};
  }
  if (!amount || amount->value % kWholeGpu.value != 0 || *amount > kWholeGpu * kMaxGpus) {
    return input.refuse("{} is neither a count up to {} nor a fraction below 1; write it like {}",
                        quote(written), kMaxGpus, kForms);
  }
  return GpuRequest{.count = static_cast<int>(amount->value / kWholeGpu.value)};
}

Result<GpuRequest> read_short_form(const Input& input) {
  const std::string lower = to_lower(trim(input.value.text));
  if (lower == "none") {
    return GpuRequest{};
  }
  if (lower.empty() || doc::truth().read(input)) {
    return input.refuse("say how many GPUs or which, as in {}", kForms);
  }
  auto [model, amount] = cut(lower, ':');
  if (!lower.contains(':')) {
    // As --simulate-gpus spells it: 2xA100.
    const auto [count, rest] = cut(lower, 'x');
    if (parse_integer(trim(count)) && !rest.empty()) {
      model = rest;
      amount = count;
    } else if (std::isalpha(static_cast<unsigned char>(lower.front())) != 0) {
      amount = "1";
    } else {
      return read_amount(input, lower);
    }
  }
  GpuRequest request = TRY(read_amount(input, amount));
  if (model != "any") {
    request.models = {TRY(read_model(input, model))};
  }
  return request;
}

Result<> check_request(const Input& input, const GpuRequest& request) {
  if (request.count == 0 && request != GpuRequest{}) {
    return input.refuse("it describes GPUs but its count is 0; raise the count, or remove gpu");
  }
  if (request.models.size() > kMaxModels) {
    return input.refuse("it names more than {} models; leave them out to take any", kMaxModels);
  }
  if (request.fraction && (request.memory || request.compute)) {
    return input.refuse("fraction sets both memory and compute; give either it or them");
  }
  if (request.min_memory && request.is_share()) {
    return input.refuse(
        "min_memory picks whole GPUs, and memory, compute or fraction a share; keep one kind");
  }
  return {};
}

Result<GpuRequest> read_request(const Input& input) {
  GpuRequest request{.count = 1};
  if (input.value.kind == doc::Kind::Scalar) {
    request = TRY(read_short_form(input));
  } else if (input.value.items.empty()) {
    return input.refuse("it is empty; remove it, or write it like {}", kForms);
  } else if (input.value.kind == doc::Kind::List) {
    request.models = TRY(models_format().read(input));
  } else {
    TRY(doc::read_fields(input, fields_of(request)));
  }
  TRY(check_request(input, request));
  return request;
}

doc::Value write_request(GpuRequest request) {
  if (request.count == 0) {
    return {};
  }
  doc::Value written = doc::write_fields(fields_of(request));
  std::erase_if(written.items,
                [](const doc::Value& item) { return item.kind != doc::Kind::Scalar && item.items.empty(); });
  return written;
}

}  // namespace

Format<GpuRequest> gpu_format() {
  return {read_request, write_request};
}

}  // namespace stoker
