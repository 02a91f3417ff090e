#include "protocol/spec_gpu.h"

#include <algorithm>
#include <cctype>
#include <map>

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

// Compute slices and memory, and perhaps a variant: 1g.10gb, or 1g.10gb+me.
bool is_mig_profile(std::string_view name) {
  const auto [compute, rest] = cut(name, '.');
  const auto [memory, variant] = cut(rest, 'b');
  const auto is_amount = [](std::string_view text) {
    return text.ends_with('g') && !text.starts_with('0') && !text.starts_with('-') &&
           parse_integer(text.substr(0, text.size() - 1)).has_value();
  };
  const bool is_variant =
      (variant.starts_with('+') || variant.starts_with('-')) && variant.size() > 1 &&
      variant.find_first_not_of("abcdefghijklmnopqrstuvwxyz.", 1) == std::string_view::npos;
  return name.size() <= kMaxModelLength && is_amount(compute) && is_amount(memory) && rest.contains('b') &&
         (variant.empty() || is_variant);
}

Result<std::string> read_mig(const Input& input) {
  std::string name = to_lower(trim(TRY(input.text())));
  if (name != kAutoMig && !is_mig_profile(name)) {
    return input.refuse("{} is not a MIG profile; write it like 1g.10gb, or give memory and say auto",
                        quote(input.value.text));
  }
  return name;
}

doc::Fields fields_of(GpuRequest& request, Bytes most_memory) {
  const auto memory = doc::maybe(doc::size(kLeastGpuMemory, most_memory));
  return {
      doc::field("count", request.count, doc::whole_number(0, kMaxGpus)),
      doc::field("models", request.models, models_format()),
      doc::field("min_memory", request.min_memory, memory),
      doc::field("fraction", request.fraction, doc::maybe(part_format())),
      doc::field("memory", request.memory, memory),
      doc::field("compute", request.compute, doc::maybe(part_format())),
      doc::field("mig", request.mig, doc::maybe(Format<std::string>{read_mig, doc::text})),
  };
}

// The tables are kept, since making one costs more than using it.
Result<GpuRequest> read_long_form(const Input& input, Bytes most_memory) {
  thread_local GpuRequest target;
  thread_local std::map<Bytes, doc::Fields> tables;
  if (!tables.contains(most_memory)) {
    tables.emplace(most_memory, fields_of(target, most_memory));
  }
  target = {.count = 1};
  TRY(doc::read_fields(input, tables.at(most_memory)));
  return std::move(target);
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
  if (is_mig_profile(lower)) {
    return GpuRequest{.count = 1, .mig = lower};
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

Result<> check_slice(const Input& input, const GpuRequest& request) {
  if (request.count != 1) {
    return input.at("count").refuse("a replica or worker can use only one slice; remove count");
  }
  if (request.fraction || request.compute || request.min_memory) {
    return input.refuse("a slice's profile sets its size; remove fraction, compute and min_memory");
  }
  if (request.mig == kAutoMig && !request.memory) {
    return input.at("mig").refuse(
        "auto picks a slice by its memory; write it like {{memory: 10Gi, mig: auto}}");
  }
  if (request.mig != kAutoMig && request.memory) {
    return input.at("memory").refuse("the profile sets the slice's memory; remove it, or say mig: auto");
  }
  return {};
}

Result<> check_request(const Input& input, const GpuRequest& request) {
  if (request.count == 0 && request != GpuRequest{}) {
    return input.refuse("it describes GPUs but its count is 0; raise the count, or remove gpu");
  }
  if (request.models.size() > kMaxModels) {
    return input.refuse("it names more than {} models; leave them out to take any", kMaxModels);
  }
  if (request.mig) {
    return check_slice(input, request);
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

Result<GpuRequest> read_request(const Input& input, Bytes most_memory) {
  GpuRequest request{.count = 1};
  if (input.value.kind == doc::Kind::Scalar) {
    request = TRY(read_short_form(input));
  } else if (input.value.items.empty()) {
    return input.refuse("it is empty; remove it, or write it like {}", kForms);
  } else if (input.value.kind == doc::Kind::List) {
    request.models = TRY(models_format().read(input));
  } else {
    request = TRY(read_long_form(input, most_memory));
  }
  TRY(check_request(input, request));
  return request;
}

doc::Value write_request(GpuRequest request, Bytes most_memory) {
  if (request.count == 0) {
    return {};
  }
  doc::Value written = doc::write_fields(fields_of(request, most_memory));
  std::erase_if(written.items,
                [](const doc::Value& item) { return item.kind != doc::Kind::Scalar && item.items.empty(); });
  return written;
}

}  // namespace

Format<GpuRequest> gpu_format(Bytes most_memory) {
  return {[=](const Input& input) { return read_request(input, most_memory); },
          [=](const GpuRequest& request) { return write_request(request, most_memory); }};
}

}  // namespace stoker
