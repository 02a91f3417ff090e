#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "platform/http/buffer.h"
#include "platform/http/poller.h"
#include "platform/os/fd.h"

namespace stoker::http {

// A non-blocking socket that wakes its owner when its state changes. It remembers that state, and so makes no
// system call that it knows would block. Readiness is reported once: an owner that leaves a stream
// `readable` must come back to it by itself.
class Stream {
 public:
  static constexpr std::size_t kMaxRead = 64 * 1024;

  // The socket may still be connecting.
  Stream(Actor& owner, Fd socket);
  ~Stream() { release(); }
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;

  void set_owner(Actor& owner) { owner_ = &owner; }
  int descriptor() const { return socket_.get(); }
  Fd release();

  // Adds up to `limit` bytes to `input`, and says whether there were any.
  bool receive(std::size_t limit = kMaxRead);
  // Sends what it can of `output`, and says whether that was anything. After a failure it discards `output`.
  bool send();
  void end_output();
  // Closing will reset the connection, so that the peer cannot take what it got for a whole message.
  void reset_on_close();

  bool readable() const { return readable_; }
  // The peer has closed or half-closed, though there may be bytes left to receive.
  bool hung_up() const { return hung_up_; }
  // The connection was reset, or is closed both ways.
  bool dead() const { return dead_; }
  bool input_ended() const { return input_ended_; }
  bool output_failed() const { return output_failed_; }
  int error() const { return error_; }  // the first errno, or 0

  // Whether a peer that has closed did so before it got any of the last `count` bytes sent. False if unknown.
  bool closed_before(std::size_t count) const;
  std::uint64_t bytes_sent() const { return bytes_sent_; }

  Buffer input;
  Buffer output;

 private:
  friend class Poller;

  void note(std::uint32_t events);
  void subscribe(int operation, std::uint32_t events);
  void note_error(int error);

  Poller& poller_;
  Actor* owner_;
  Fd socket_;
  std::uint64_t bytes_sent_ = 0;
  int error_ = 0;
  bool readable_ = false;
  bool writable_ = true;
  bool watches_writes_ = false;
  bool hung_up_ = false;
  bool dead_ = false;
  bool input_ended_ = false;
  bool output_failed_ = false;
  bool output_ended_ = false;
};

// Numeric, or "unknown" if the socket has none.
std::string peer_address(int socket);

}  // namespace stoker::http
