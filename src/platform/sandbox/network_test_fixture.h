#pragma once

#include <arpa/inet.h>
#include <fcntl.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sched.h>
#include <sys/socket.h>

#include <string>
#include <vector>

#include "platform/os/file.h"
#include "platform/os/process.h"
#include "platform/sandbox/network.h"
#include "platform/sandbox/socket_address.h"

namespace stoker {

// Runs each test in a network namespace of its own, which plays the machine. Needs root.
class NetworkFixture : public testing::Test {
 protected:
  static constexpr timeval kPatience{.tv_sec = 20};

  void SetUp() override {
    original_ = current_namespace();
    ASSERT_EQ(unshare(CLONE_NEWNET), 0) << "these tests need root";
    run({"ip", "link", "set", "lo", "up"});
  }

  void TearDown() override { setns(original_.get(), CLONE_NEWNET); }

  template <typename T>
  static T must(Result<T> result) {
    if (!result) {
      throw std::runtime_error(result.error().message);
    }
    return *std::move(result);
  }

  static Fd current_namespace() { return must(open_file("/proc/thread-self/ns/net", O_RDONLY)); }

  static Fd new_namespace() {
    const Fd home = current_namespace();
    CHECK(unshare(CLONE_NEWNET) == 0);
    Fd made = current_namespace();
    CHECK(setns(home.get(), CLONE_NEWNET) == 0);
    return made;
  }

  static std::string run(const std::vector<std::string>& command) { return must(run_program(command)); }

  static std::string run_in(const Fd& network, const std::vector<std::string>& command) {
    const Fd home = current_namespace();
    CHECK(setns(network.get(), CLONE_NEWNET) == 0);
    Result<std::string> output = run_program(command);
    CHECK(setns(home.get(), CLONE_NEWNET) == 0);
    return must(std::move(output));
  }

  // It blocks, but not for ever.
  static Fd open_socket(const Fd& network, const std::string& host, int type) {
    Fd made = must(socket_in(network, SocketAddress::parse(host, 0)->family(), type));
    fcntl(made.get(), F_SETFL, 0);
    setsockopt(made.get(), SOL_SOCKET, SO_RCVTIMEO, &kPatience, sizeof kPatience);
    setsockopt(made.get(), SOL_SOCKET, SO_SNDTIMEO, &kPatience, sizeof kPatience);
    return made;
  }

  static Fd serve(const Fd& network, const std::string& host, int port, int type = SOCK_STREAM) {
    Fd made = open_socket(network, host, type);
    const SocketAddress address = *SocketAddress::parse(host, port);
    must(check_call(bind(made.get(), address.get(), address.size), "bind {}", host));
    must(check_call(type == SOCK_STREAM ? listen(made.get(), SOMAXCONN) : 0, "listen"));
    return made;
  }

  static Result<> connect_to(const Fd& socket, const std::string& host, int port) {
    const SocketAddress address = *SocketAddress::parse(host, port);
    return check_call(connect(socket.get(), address.get(), address.size), "connect");
  }

  static Result<Fd> dial(const Fd& network, const std::string& host, int port, int type = SOCK_STREAM) {
    Fd made = open_socket(network, host, type);
    TRY(connect_to(made, host, port));
    return made;
  }

  static Fd accept_from(const Fd& listener) {
    return must(take_fd(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC), "accept"));
  }

  static std::string peer_of(const Fd& connection) {
    sockaddr_in peer{};
    socklen_t size = sizeof peer;
    getpeername(connection.get(), reinterpret_cast<sockaddr*>(&peer), &size);
    return inet_ntoa(peer.sin_addr);
  }

  static std::string receive(const Fd& socket, SocketAddress* sender = nullptr) {
    std::string data(65536, '\0');
    const ssize_t count = recvfrom(socket.get(), data.data(), data.size(), 0,
                                   sender ? sender->get() : nullptr, sender ? &sender->size : nullptr);
    must(check_call(count, "receive"));
    data.resize(static_cast<std::size_t>(count));
    return data;
  }

  template <typename T>
  static std::string failure_of(const Result<T>& result) {
    return result ? "no failure" : result.error().message;
  }

 private:
  Fd original_;
};

}  // namespace stoker
