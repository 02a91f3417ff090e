#include "platform/http/buffer.h"

#include <algorithm>
#include <utility>

namespace stoker::http {
namespace {

constexpr std::size_t kMinCapacity = 256;
constexpr std::size_t kMaxIdleCapacity = 4096;

}  // namespace

void Buffer::shrink() {
  if (empty() && capacity_ > kMaxIdleCapacity) {
    data_.reset();
    capacity_ = 0;
  }
}

void Buffer::make_room(std::size_t added) {
  const std::string_view kept = view();
  const std::size_t needed = kept.size() + added;
  if (needed <= capacity_) {
    std::memmove(data_.get(), kept.data(), kept.size());
    begin_ = 0;
    end_ = kept.size();
    return;
  }
  capacity_ = std::max({needed, 2 * capacity_, kMinCapacity});
  const auto old_data = std::exchange(data_, std::make_unique_for_overwrite<char[]>(capacity_));
  clear();
  copy_in(kept);
}

}  // namespace stoker::http
