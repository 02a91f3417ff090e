#include "platform/os/crypto.h"

#include <sodium.h>

#include <array>
#include <span>
#include <vector>

#include "base/result.h"

namespace stoker {
namespace {

constexpr std::string_view kDigestPrefix = "sha256:";

std::string to_hex(std::span<const unsigned char> bytes) {
  return fmt::format("{:02x}", fmt::join(bytes, ""));
}

void fill_random(void* buffer, std::size_t size) {
  CHECK(sodium_init() >= 0);
  randombytes_buf(buffer, size);
}

}  // namespace

std::string sha256(std::string_view data) {
  std::array<unsigned char, crypto_hash_sha256_BYTES> hash{};
  crypto_hash_sha256(hash.data(), reinterpret_cast<const unsigned char*>(data.data()), data.size());
  return to_hex(hash);
}

std::string random_hex(std::size_t bytes) {
  std::vector<unsigned char> buffer(bytes);
  fill_random(buffer.data(), buffer.size());
  return to_hex(buffer);
}

std::uint64_t random_seed() {
  std::uint64_t seed = 0;
  fill_random(&seed, sizeof seed);
  return seed;
}

std::string digest_of(std::string_view data) {
  return std::string(kDigestPrefix) + sha256(data);
}

bool is_digest(std::string_view text) {
  return text.size() == kDigestPrefix.size() + std::size_t{2} * crypto_hash_sha256_BYTES &&
         text.starts_with(kDigestPrefix) &&
         text.find_first_not_of("0123456789abcdef", kDigestPrefix.size()) == std::string_view::npos;
}

}  // namespace stoker
