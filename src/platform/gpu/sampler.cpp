#include "platform/gpu/sampler.h"

#include <algorithm>

#include "platform/os/clock.h"

namespace stoker {

void Sampler::sample(GpuDriver::Done<std::vector<GpuSample>> done) {
  waiting_.push_back(std::move(done));
  const Time asked = now();
  for (Source& source : sources_) {
    if (!source.asked) {
      source.asked = asked;
      source.awaited = !source.failing;
      source.helper->ask(helper::Sample{}, limits_.call,
                         std::bind_front(&Sampler::heard, this, std::ref(source)));
    }
  }
  if (!patience_.pending()) {
    patience_.after(limits_.sample, [this] {
      for (Source& source : sources_) {
        source.awaited = false;
      }
      deliver_if_due();
    });
  }
}

void Sampler::heard(Source& source, Result<helper::Sampled> answer) {
  const Time asked = *std::exchange(source.asked, std::nullopt);
  source.awaited = false;
  source.failing = !answer;
  if (answer) {
    source.hangs = 0;
    last_answered_question_ = std::max(last_answered_question_, asked);
    std::erase_if(answer->sample.processes,
                  [&](const GpuProcess& process) { return is_errand_(process.pid, asked); });
    source.fresh = std::move(answer->sample);
  } else {
    last_error_ = answer.error();
  }
  if (!answer && answer.error().code == ErrorCode::Timeout) {
    // Starting NVML touches every GPU, so a hang there is not the first evidence against this one.
    const bool its_own =
        last_answered_question_ > asked && (source.hangs > 0 || !source.helper->hung_while_starting());
    source.hangs = its_own ? source.hangs + 1 : 0;
  }
  deliver_if_due();
}

void Sampler::deliver_if_due() {
  const auto any = [&](auto predicate) { return std::ranges::any_of(sources_, predicate); };
  const bool has_samples = any([](const Source& source) { return source.fresh.has_value(); });
  const bool has_hope =
      any([](const Source& source) { return source.asked && !source.failing; }) ||
      (patience_.pending() && any([](const Source& source) { return source.asked.has_value(); }));
  if (waiting_.empty() || any(&Source::awaited) || (!has_samples && has_hope)) {
    return;
  }
  Result<std::vector<GpuSample>> samples = Failure(last_error_);
  if (has_samples) {
    samples.emplace();
    for (Source& source : sources_) {
      if (source.fresh) {
        samples->push_back(*std::exchange(source.fresh, std::nullopt));
      } else if (source.hangs >= kHangsForFault) {
        samples->push_back({.reading = {.uuid = source.uuid},
                            .fault =
                                "the driver hangs when asked about it, and not about other GPUs; see what "
                                "`dmesg` says, reboot the machine, then release it"});
      }
    }
  }
  patience_.cancel();
  for (auto& done : std::exchange(waiting_, {})) {
    done(samples);
  }
}

}  // namespace stoker
