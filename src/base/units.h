#pragma once

#include <chrono>
#include <compare>
#include <cstdint>

namespace stoker {

// An integer amount that mixes with no other kind.
template <typename Tag>
struct Quantity {
  std::int64_t value = 0;

  auto operator<=>(const Quantity&) const = default;
  constexpr Quantity operator+(Quantity other) const { return {value + other.value}; }
  constexpr Quantity operator-(Quantity other) const { return {value - other.value}; }
  constexpr Quantity operator*(std::int64_t factor) const { return {value * factor}; }
  constexpr Quantity operator/(std::int64_t divisor) const { return {value / divisor}; }
  constexpr Quantity& operator+=(Quantity other) { return *this = *this + other; }
  constexpr Quantity& operator-=(Quantity other) { return *this = *this - other; }
};

using Bytes = Quantity<struct BytesTag>;
using MilliCpu = Quantity<struct MilliCpuTag>;
using MilliGpu = Quantity<struct MilliGpuTag>;

constexpr MilliCpu kOneCpu{1000};
constexpr MilliGpu kWholeGpu{1000};

constexpr Bytes kibibytes(std::int64_t count) {
  return {count << 10};
}
constexpr Bytes mebibytes(std::int64_t count) {
  return {count << 20};
}
constexpr Bytes gibibytes(std::int64_t count) {
  return {count << 30};
}

using Duration = std::chrono::microseconds;
using Time = std::chrono::sys_time<Duration>;

using std::chrono_literals::operator""h;
using std::chrono_literals::operator""min;
using std::chrono_literals::operator""s;
using std::chrono_literals::operator""ms;
using std::chrono_literals::operator""us;

}  // namespace stoker
