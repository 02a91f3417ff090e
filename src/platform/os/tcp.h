#pragma once

#include <optional>
#include <string>

#include "base/units.h"
#include "platform/os/fd.h"

// TCP's options, which other kinds of socket refuse harmlessly, and this machine's IPv4 addresses.
namespace stoker {

constexpr Duration kSilenceLimit = 15s;

void send_without_delay(const Fd& socket);

// Closing will reset the connection, so that the peer cannot mistake a failure for the end of the data.
void reset_on_close(const Fd& socket);

// The connection fails once its peer has been silent for kSilenceLimit, whether or not there is data to send.
void notice_silent_peer(const Fd& socket);

// Undoes that for while there is data to send, since the kernel also counts a peer that is slow to read.
void allow_slow_reader(const Fd& socket);

// The address that this machine would use to reach `host`, if that is by IPv4. Nothing is sent to it.
std::optional<std::string> local_address_towards(const std::string& host);

// That of the link with the default route, or else loopback's.
std::string default_local_address();

}  // namespace stoker
